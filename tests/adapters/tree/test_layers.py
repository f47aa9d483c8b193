"""Several layers or cohorts in one analysis."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import (
    METHODS,
    assert_equal_up_to_sign,
    assert_same_statistics,
    false_share,
    gaussian,
    power,
    read_set,
    run,
)
from tensorly.decomposition import tucker

import tdfe_xr as tx

CASE = ("group", "case", "control")
small = pytest.mark.filterwarnings("ignore::tdfe_xr.TdfeWarning", "ignore:Trying to compute SVD")


@pytest.fixture(scope="module")
def layers():
    return tx.datasets.layers(1000)


def hosvd(tensor):
    ranks = [min(size, tensor.size // size) for size in tensor.shape]
    return tucker(tensor, rank=ranks, init="svd", n_iter_max=0)


def pair(shapes, share, strategy, **options):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(1, 1, shape) for shape in shapes)
    frames = {
        name: pd.DataFrame(m).rename(index="f{:02}".format, columns="s{}".format)
        for name, m in (("a", a), ("b", b))
    }
    return a, b, tx.combine(frames, share=share).tdfe.decompose("published", strategy=strategy, **options)


def standardised(scores):
    return (scores - scores.mean()) / scores.std(ddof=1)


@small
@pytest.mark.parametrize("strategy", ["kernel", "stacked"])
def test_kernel_and_stacked_samples_match_dense(strategy):
    a, b, tree = pair(
        [(30, 7), (20, 7)], "samples", strategy, **({"rank": 3} if strategy == "stacked" else {})
    )
    parts = [
        m.T @ m / (m.T @ m).mean() if strategy == "kernel" else np.linalg.svd(m)[2][:3].T for m in (a, b)
    ]
    core, factors = hosvd(np.stack(parts, axis=-1))
    assert_equal_up_to_sign(tree["sample_vectors"].values[:, :4], factors[0][:, :4])
    if strategy == "kernel":
        np.testing.assert_allclose(np.abs(tree["core"]), np.abs(core), atol=1e-8)
    tree = tree.tdfe.optimize_sd(component=2)
    for name, m in (("a", a), ("b", b)):
        assert_equal_up_to_sign(tree[name]["score"].values, standardised(m @ factors[0][:, 1]))


@small
def test_product_on_samples_matches_dense():
    a, b, tree = pair([(30, 7), (20, 7)], "samples", "product")
    core, factors = hosvd(np.einsum("ij,kj->jik", a, b))
    assert_equal_up_to_sign(tree["sample_vectors"].values, factors[0])
    best = np.unravel_index(np.abs(core[2]).argmax(), core.shape[1:])
    tree = tree.tdfe.optimize_sd(component=3)
    for name, factor, at in zip("ab", factors[1:], best, strict=True):
        assert_equal_up_to_sign(tree[name]["score"].values, factor[:, at])


@small
def test_summed_on_samples_matches_dense():
    a, b, tree = pair([(30, 7), (20, 7)], "samples", "summed")
    left, _, right = np.linalg.svd(a @ b.T)
    tree = tree.tdfe.optimize_sd(component=2)
    assert_equal_up_to_sign(tree["a"]["score"].values, left[:, 1])
    assert_equal_up_to_sign(tree["b"]["score"].values, right[1])


@small
@pytest.mark.parametrize("features", [15, 90])
@pytest.mark.parametrize("numbers", [(1, 1), (2, 3), (5, 2)])
def test_product_on_features_matches_dense(features, numbers):
    a, b, tree = pair([(features, 6), (features, 5)], "features", "product")
    core, factors = hosvd(np.einsum("ij,ik->ijk", a, b))
    tree = tree.tdfe.optimize_sd(component=dict(zip("ab", numbers, strict=True)))
    best = np.abs(core[:, numbers[0] - 1, numbers[1] - 1]).argmax()
    for name, factor in zip("ab", factors[1:], strict=True):
        assert_equal_up_to_sign(tree[name]["sample_vectors"].values, factor)
        assert_equal_up_to_sign(tree[name]["score"].values, factors[0][:, best])


@small
def test_stacked_and_summed_on_features_match_dense():
    a, b, tree = pair([(40, 6), (40, 5)], "features", "stacked", rank=3)
    factors = hosvd(np.stack([np.linalg.svd(m)[0][:, :3] for m in (a, b)], axis=-1))[1]
    assert_equal_up_to_sign(tree.tdfe.optimize_sd(component=2)["b"]["score"].values, factors[0][:, 1])

    a, b, tree = pair([(40, 6), (40, 5)], "features", "summed")
    left, _, right = np.linalg.svd(a.T @ b)
    tree = tree.tdfe.optimize_sd(component=2)
    assert_equal_up_to_sign(tree["a"]["score"].values, a @ left[:, 1])
    assert_equal_up_to_sign(tree["b"]["score"].values, b @ right[1])


@pytest.mark.parametrize("strategy", ["stacked", "product", "summed"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore:No component matches")
def test_cohorts_each_have_their_own_contrast(strategy, method):
    drug = (gaussian(3000, n=4, shift=-6) - 8).rename(group="dose")
    cohorts = {"disease": gaussian(3000, seed=1, shift=6) - 8, "drug": drug[::-1]}
    cohorts = {name: x - x.mean("sample") for name, x in cohorts.items()}
    tree = tx.combine(cohorts, share="features").tdfe.decompose(method, strategy=strategy)
    tree = tree.tdfe.optimize_sd({"disease": ("group", "b", "a"), "drug": ("dose", "b", "a")}).tdfe.select()
    for layer in tree.children.values():
        assert power(layer) > 0.9
    assert (tree["disease"].effect * tree["drug"].effect).where(tree["drug"].truth).max() < 0


@pytest.mark.parametrize("strategy", ["kernel", "stacked"])
@pytest.mark.parametrize("contrast", [CASE, None])
def test_false_share_in_each_layer_and_a_layer_of_noise(strategy, contrast):
    shares, noise_hits = [], 0
    for seed in range(4):
        layers = tx.datasets.layers(1000, seed=seed, share=0.1)
        noise = np.random.default_rng(seed).normal(size=(600, 12))
        layers["noise"] = tx.from_matrix(noise, layers["rna"]["sample"].values)
        tree = (
            tx.combine(layers).tdfe.decompose(strategy=strategy).tdfe.optimize_sd(contrast).tdfe.select(0.05)
        )
        noise_hits += int(tree["noise"].selected.sum())
        assert min(power(tree[name]) for name in ("rna", "methylation", "histone")) > 0.5
        shares.append([false_share(tree[name]) for name in ("rna", "methylation", "histone")])
    assert noise_hits == 0
    assert np.mean(shares, axis=0).max() <= 0.05
    assert strategy != "kernel" or tree["layer_weight"].idxmin() == "noise"


@small
@pytest.mark.parametrize("method", METHODS)
def test_sample_order_and_laziness_change_nothing(layers, method):
    def analyse(given):
        return tx.combine(given).tdfe.decompose(method).tdfe.optimize_sd(component=2).tdfe.select()

    expected = analyse(layers)
    other = analyse(
        {**layers, "rna": layers["rna"][:, ::-1], "histone": layers["histone"].chunk(feature=700)}
    )
    np.testing.assert_allclose(other["sample_vectors"], expected["sample_vectors"], atol=1e-8)
    for name in layers:
        assert_same_statistics(other[name], expected[name])


@pytest.mark.parametrize("contrast", [CASE, None])
def test_rescaling_and_centring_change_nothing(layers, contrast):
    plain = {
        "rna": layers["rna"],
        "logs": np.log2(layers["histone"] + 1),
        "beta": layers["methylation"].drop_vars("depth"),
    }
    centred = {"logs": plain["logs"] - plain["logs"].mean("sample")}
    rescaled = {name: (100 if name == "beta" else 1000) * x for name, x in plain.items()}
    expected = run(tx.combine(plain), contrast=contrast)
    for changed in (rescaled, {**plain, **centred}):
        tree = run(tx.combine(changed), contrast=contrast)
        np.testing.assert_allclose(
            tree["sample_vectors"][:, :3], expected["sample_vectors"][:, :3], atol=1e-8
        )
        for name in plain:
            np.testing.assert_allclose(tree[name].zscore, expected[name].zscore, atol=1e-6)
            np.testing.assert_array_equal(tree[name].selected, expected[name].selected)


def test_samples_that_a_layer_lacks(layers, caplog):
    partial = {"rna": layers["rna"][:, 2:], "methylation": layers["methylation"][:, :-1]}
    tree = run(tx.combine(partial), contrast=CASE)
    assert "rna lacks 2, methylation lacks 1" in caplog.text
    assert tree["present"].sum("sample").values.tolist() == [10, 11]
    np.testing.assert_allclose(tree["rna"].score, run(partial["rna"], contrast=CASE).score, atol=1e-4)
    assert tx.combine(partial, join="inner").sizes["sample"] == 9


def test_mistakes_are_named(layers):
    rna, sites = layers["rna"], layers["methylation"]
    with pytest.raises(ValueError, match="shares no sample"):
        tx.combine({"rna": rna, "sites": sites.assign_coords(sample=np.arange(12))})
    with pytest.raises(ValueError, match="disagree on the samples' 'group'"):
        run(
            tx.combine({"rna": rna, "sites": sites.assign_coords(group=sites.group.variable[::-1])}),
            contrast=CASE,
        )
    with pytest.raises(ValueError, match="takes two layers"):
        tx.combine(layers).tdfe.decompose(strategy="product")
    with pytest.raises(ValueError, match=r"\.tdfe\.decompose\(\)"):
        tx.combine(layers).tdfe.select()
    with pytest.raises(ValueError, match=r"tree\[name\]"):
        tx.combine(layers).tdfe.regions()


def test_tables_and_the_gene_view(layers):
    tree = run(tx.combine(layers), contrast=CASE)
    long = tree.tdfe.table(selected_only=True)
    assert long["layer"].value_counts().to_dict() == tree.tdfe.params["select"]["n_selected"]
    assert tree.tdfe.subset()["rna"].sizes["feature"] == len(tree["rna"].tdfe.table(selected_only=True))
    assert tree.tdfe.components().query("component == 1 and annotation == 'group'")["fit"].item() > 0.9
    assert "[histone]" in tree.tdfe.summary()
    assert len(tree["methylation"].tdfe.regions()) > 30
    assert "selected" not in tree.tdfe.decompose(n_components=2)["rna"]

    genes = tree.tdfe.gene_table()
    top = genes.head(20)
    assert (np.sign(top["methylation_effect"]) == -np.sign(top["effect"])).all()
    assert (top["histone_up"] > 0).equals(top["effect"] > 0)
    assert genes[["methylation_up", "methylation_down"]].sum().sum() == tree["methylation"].selected.sum()
    assert top["histone_features"].str.match(r"chr\d:\d+-\d+").all()


def test_a_saved_tree_goes_on(layers, tmp_path):
    tree = tx.combine({"z rna": layers["rna"], "methylation": layers["methylation"][:, 1:]}).tdfe.decompose()
    tree.tdfe.save(tmp_path / "tree.zarr")
    loaded = tx.load(tmp_path / "tree.zarr")
    assert list(loaded.children) == ["z rna", "methylation"]
    xr.testing.assert_identical(loaded, tree)
    assert set(xr.open_datatree(tmp_path / "tree.zarr", engine="zarr").children) == {"z_rna", "methylation"}
    for name in tree.children:
        assert_same_statistics(*(t.tdfe.optimize_sd().tdfe.select()[name] for t in (loaded, tree)))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata_both_ways(layers):
    pytest.importorskip("mudata")
    tree = run(tx.combine({**layers, "rna": layers["rna"][:, 1:]}), contrast=CASE)
    joined = tree.tdfe.to_mudata()
    assert joined["rna"].n_obs == 11 and joined.obsm["X_tdfe"].shape == (12, 10)
    back = run(tx.combine(joined), contrast=CASE)
    for name in layers:
        np.testing.assert_array_equal(joined[name].var["tdfe_selected"], tree[name].selected)
        assert_same_statistics(back[name], tree[name])


def test_anndata_layers_become_a_dimension():
    adata = gaussian(2000).tdfe.to_anndata()
    adata.layers["first"], adata.layers["second"] = adata.X, gaussian(2000, true=0, seed=1).values.T
    x = adata.tdfe.to_xarray(layer=["first", "second"])
    assert x.dims == ("feature", "sample", "layer")
    assert power(run(x, within={"layer": "first"})) > 0.85
    assert not run(x, within={"layer": "second"}).selected.any()
    unfolded = x.tdfe.decompose().tdfe.to_anndata()
    unfolded.tdfe.optimize_sd(("group", "b", "a"), within={"layer": "first"}).tdfe.select()
    assert_same_statistics(unfolded.tdfe.to_xarray(), run(x, within={"layer": "first"}))


@small
def test_breast_tcga(shared):
    layers = {
        name: read_set(shared, "breast_tcga/train", f"{name}.tsv.gz") for name in ("mrna", "mirna", "protein")
    }
    tree = tx.combine(layers).tdfe.decompose()
    assert tree.tdfe.components(by="subtype")["fit"].iloc[0] > 0.7
    for contrast in ("subtype", None):
        assert (
            min(tree.tdfe.optimize_sd(contrast).tdfe.select().tdfe.params["select"]["n_selected"].values())
            >= 10
        )


@small
@pytest.mark.parametrize("method", METHODS)
def test_cohorts_with_gaps_run(shared, method):
    cll = {name: read_set(shared, "cll_partial", f"cll_{name}.csv") for name in ("drugs", "mutations")}
    names = ("rna_expression", "met_promoters", "met_enhancers", "met_cpg_islands")
    scmt = {name: read_set(shared, "scmt", f"{name}.tsv.gz") for name in names}
    for layers, contrast in ((cll, None), (scmt, "culture")):
        tree = run(tx.combine(layers), method, contrast)
        assert all(layer.tested.mean() > 0.4 for layer in tree.children.values())
        assert tree.tdfe.table()["selected"].any()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("method", METHODS)
def test_a_written_mudata_has_its_results(method, layers, tmp_path):
    mudata = pytest.importorskip("mudata")
    rna = layers["rna"][:, 1:].assign_coords({"mg/kg": ("sample", np.arange(11))})
    with warnings.catch_warnings(action="ignore", category=tx.TdfeWarning):
        tree = run(tx.combine({**layers, "rna": rna}), method, CASE)
    tree.tdfe.to_mudata().write(tmp_path / "a.h5mu")
    back = mudata.read(tmp_path / "a.h5mu")
    for name in layers:
        assert_same_statistics(back[name].tdfe.to_xarray(), tree[name])
        assert len(back[name].tdfe.table(selected_only=True)) == tree[name].selected.sum()
        assert back[name].tdfe.summary().splitlines()[-1] == tree[name].tdfe.summary().splitlines()[-1]
    assert (
        back["rna"].copy()[:, ::-1].tdfe.select(0.2).var["tdfe_selected"].sum() > tree["rna"].selected.sum()
    )


def test_an_annotation_with_a_slash_is_kept(layers, tmp_path):
    dose = ("sample", (layers["rna"].group.values == "case") * 2.5)
    rna = layers["rna"].assign_coords({"mg/kg": dose, "GC/AT": ("feature", np.arange(1000))})
    tx.combine({**layers, "rna": rna}).tdfe.decompose().tdfe.save(tmp_path / "tree.zarr")
    tree = tx.load(tmp_path / "tree.zarr").tdfe.optimize_sd(("mg/kg", 2.5, 0)).tdfe.select()
    assert_same_statistics(tree["rna"], run(tx.combine(layers), contrast=CASE)["rna"])
    assert list(tree["rna"].tdfe.table().loc[rna.feature.values, "GC/AT"]) == list(range(1000))
    np.testing.assert_array_equal(tree["mg_kg"].sel(sample=rna["sample"]), dose[1])


@small
@pytest.mark.parametrize("method", METHODS)
def test_a_layer_is_permuted_under_the_statistic_that_it_had(method, layers):
    layers = {name: x[:, [0, 1, 2, 6, 7, 8]] for name, x in layers.items()}
    tree = run(tx.combine(layers), method, CASE, fdr=0.3)
    expected = []
    for others in combinations(range(1, 6), 2):  # each other split into three and three
        group = ("sample", np.where(np.isin(np.arange(6), [0, *others]), "control", "case"))
        relabelled = tx.combine({name: x.assign_coords(group=group) for name, x in layers.items()})
        expected.append(int(run(relabelled, method, CASE, fdr=0.3)["rna"].selected.sum()))
    assert sorted(tree["rna"].tdfe.permutation_check(200)["hits"]) == sorted(expected[1:])
    if method == "published":
        with pytest.raises(ValueError, match="rests on the other layers"):
            tree["rna"].to_dataset().tdfe.permutation_check()


def test_changed_or_duplicated_samples_in_a_layer(layers):
    tree = tx.combine(layers).tdfe.decompose()
    with pytest.raises(ValueError, match="stale"):
        tree.isel(sample=slice(10)).tdfe.components()
    tree["rna"]["data"] = tree["rna"]["data"] * 2
    with pytest.raises(ValueError, match="stale: in layer 'rna'"):
        tree.tdfe.optimize_sd(CASE)
    rna = layers["rna"].copy()
    rna[:, 1] = rna.values[:, 0]
    with pytest.warns(tx.TdfeWarning, match="'donor1_control' and 'donor2_control' are duplicates"):
        tree = run(tx.combine({**layers, "rna": rna}), contrast=CASE)
    assert [tree[name].tdfe.params["optimize_sd"]["n_samples"] for name in layers] == [11, 12, 12]
