"""Components without labels: their error rate, their number, and what they explain."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    assert_equal_up_to_sign,
    assert_same_statistics,
    donor_tensor,
    false_share,
    hits,
    power,
    programmes,
    run,
)

import tdfe_xr as tx

SECOND = {"donor": 2}
HARD = [{}, {"holes": 0.2}, {"noisy": 3}]


def on_component(x, component=SECOND, **options):
    return run(x, contrast=None, component=component, fdr=0.05, **options)


def facts(fit, mode="donor", **options):
    table = fit.tdfe.components(**options)
    return table[table["mode"] == mode].drop_duplicates("component").set_index("component")


def correlation(a, b):
    return abs(np.corrcoef(a, b)[0, 1])


@pytest.mark.parametrize("options", HARD)
def test_without_a_programme_nothing_is_selected(options):
    fits = [on_component(donor_tensor(0, seed=seed, **options)) for seed in range(4)]
    assert sum(len(hits(fit)) for fit in fits) <= 1
    assert "the component does not exceed noise" in fits[0].tdfe.summary()
    assert fits[0].tdfe.params["optimize_sd"]["residual_df"] <= 14


@pytest.mark.parametrize("options", HARD)
def test_a_programmes_genes_are_found(options):
    fit = on_component(donor_tensor(**options))
    assert power(fit) > 0.95 and false_share(fit) < 0.1
    assert "Unit:       donor (16)" in fit.tdfe.summary()


def test_a_matrix_of_few_features_is_not_tested_on_its_own_noise():
    x = programmes(0, donors=120, types=1, genes=600)
    fit = on_component(x, 2)
    assert not hits(fit) and float(fit.score.std()) == pytest.approx(1, abs=0.12)


def test_neighbours_on_the_genome_are_held_out_together():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(150, 40)).repeat(20, axis=0) + 0.3 * rng.normal(size=(3000, 40))
    starts = np.arange(3000) // 20 * 170_000 + np.arange(3000) % 20
    x = tx.from_matrix(values + rng.normal(8, 3, (3000, 1)), None, pd.DataFrame({"start": starts}))
    fit = on_component(x, 2)
    assert not fit.selected.any() and not facts(fit, "sample")["above_noise"].any()
    assert_same_statistics(on_component(x.tdfe.to_anndata(), 2).tdfe.to_xarray(), fit)


def test_every_backing_and_order_gives_one_result():
    x = programmes(holes=0.1)
    fit, rows = (
        on_component(x.tdfe.fold("type", replicate="donor")),
        np.random.default_rng(0).permutation(len(x)),
    )
    others = [
        on_component(x.chunk(feature=700).tdfe.fold("type", replicate="donor")),
        on_component(x.tdfe.to_anndata().tdfe.fold("type", replicate="donor")).tdfe.to_xarray(),
        on_component(x[rows, ::-1].tdfe.fold("type", replicate="donor")).isel(feature=np.argsort(rows)),
    ]
    for other in others:
        assert_same_statistics(other, fit, rtol=1e-3)


@pytest.mark.parametrize("options", HARD)
@pytest.mark.parametrize("count", [0, 1, 3])
def test_the_planted_components_exceed_noise_and_are_stable(count, options):
    table = facts(donor_tensor(count, **options).tdfe.decompose(), resamples=20)
    assert table["above_noise"].sum() == count and not table["above_noise"][1]
    if count == 1 and not options:
        assert table["stability"][2] > 0.99 > 0.85 > table["stability"][4:].max()


def test_a_factors_components_are_judged_against_its_replicates():
    x = programmes(0)
    noise = x.copy(data=np.random.default_rng(1).normal(size=x.shape) + x.mean("sample").values[:, None])
    found = [facts(data.tdfe.fold("type", replicate="donor").tdfe.decompose(), "type") for data in (x, noise)]
    assert list(found[0]["above_noise"]) == [False, True, True, True]
    assert not found[1]["above_noise"].any()


@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_variance_is_a_share_of_that_around_the_features_means(method):
    tensor = donor_tensor()
    fit = tensor.tdfe.decompose(method, n_components=16)
    standard = ((tensor - tensor.mean("feature")) / tensor.std("feature", ddof=1)).values
    centred = standard - standard.mean(axis=1, keepdims=True)
    along = np.square(np.einsum("idt,dk->ikt", centred, fit.donor_vectors.values)).sum(axis=0)
    table = fit.tdfe.variance_explained()
    np.testing.assert_allclose(
        table[list(tensor.type.values)], along / np.square(centred).sum(axis=(0, 1)), atol=1e-9
    )
    np.testing.assert_allclose(table["all"], facts(fit, resamples=0)["explained_variance"])
    assert table["all"].sum() == pytest.approx(1) and table["all"][1] < 0.001
    assert f"donor components 2: {table['all'][2]:.1%}" in fit.tdfe.summary()
    assert fit.explained_variance[0] < 0.001 < 0.1 < fit.explained_variance[1]


def test_holes_leave_the_vectors_as_they_were():
    whole, holed = (
        donor_tensor(2, holes=holes, size=1).tdfe.decompose(n_components=3) for holes in (0, 0.25)
    )
    overlap = whole.donor_vectors.values.T @ holed.donor_vectors.sel(donor=whole.donor).values
    assert np.linalg.svd(overlap, compute_uv=False).min() > 0.995


def test_annotations_are_tested_at_the_level_of_the_donor():
    x = programmes(0, donors=12, types=5)
    x = x - x.groupby("type").mean().sel(type=x.type).drop_vars("type") + x.mean("sample")
    x = x.assign_coords(arm=("sample", np.repeat(["a", "b"], 30)))
    fit = x.tdfe.decompose()
    assert fit.tdfe.components("arm", resamples=0)["pvalue"][1:].min() > 0.005
    assert fit.tdfe.components("arm", resamples=0, block=False)["pvalue"][1:].min() < 1e-4


def test_rotation_gives_each_programme_its_own_component():
    fit = donor_tensor(3).tdfe.decompose(rotation="varimax")
    for key, result in fit.tdfe.select_components(fdr=0.05).items():
        found = np.bincount(result.programme.values[result.selected.values], minlength=4)
        assert found.max() > 145 and found.sum() - found.max() < 20
        assert correlation(fit.donor_vectors.sel(donor_component=key), fit[f"score_{found.argmax()}"]) > 0.99
    assert (facts(fit, resamples=10)["stability"][[2, 3, 4]] > 0.98).all()
    assert "varimax, of components 2, 3, 4" in fit.tdfe.summary()


def test_a_rotated_matrix_keeps_its_factors_and_its_embedding():
    adata = (
        programmes(2, donors=30, types=1)
        .tdfe.to_anndata()
        .tdfe.decompose(n_components=30, rotation="varimax")
    )
    fit = adata.tdfe.to_xarray()
    assert_equal_up_to_sign(
        adata.obsm["X_tdfe"] / np.linalg.norm(adata.obsm["X_tdfe"], axis=0), fit.sample_vectors
    )
    standard = (fit.data - fit.sample_mean) / fit.sample_scale
    np.testing.assert_allclose(fit.tdfe.tucker().to_tensor(), standard, atol=1e-7)


@pytest.mark.parametrize("features", [300, "chosen"])
def test_components_from_some_features_are_tested_on_all(features):
    x = programmes(2).assign_coords(chosen=("feature", np.arange(2000) % 300 < 60))
    x[:150] = x[:150] * 1.5
    fit = x.tdfe.fold("type", replicate="donor").tdfe.decompose(features=features)
    assert fit.decomposed.sum() == (300 if features == 300 else 420)
    result = fit.tdfe.optimize_sd(component=SECOND).tdfe.select()
    assert result.tested.all() and result.selected[:150].mean() > 0.95
    adata = x.tdfe.to_anndata().tdfe.decompose(features=features, fold="type", replicate="donor")
    assert_same_statistics(adata.tdfe.optimize_sd(component=SECOND).tdfe.select().tdfe.to_xarray(), result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["g1", "g2"]}, "isin"),
        ({"features": 2}, "too few"),
        ({"features": "programme"}, "True or False"),
        ({"rotation": "ica"}, "varimax"),
        ({"rotation": "varimax", "method": "published"}, "no part of the published"),
    ],
)
def test_bad_options_of_a_decomposition(options, message):
    with pytest.raises(ValueError, match=message):
        programmes(genes=200).tdfe.decompose(**options)


def test_a_programme_of_one_cell_type_is_found_within_it():
    x, plain = programmes(size=2), programmes(size=0)
    tensor = plain.copy(data=np.where(x.type == "t1", x, plain)).tdfe.fold("type", replicate="donor")
    fit = tensor.tdfe.decompose()
    fits = fit.tdfe.select_components("donor", within="type", fdr=0.05)
    assert list(fits) == [(2, f"t{at}") for at in range(4)] and fits.by == ("component", "type")
    assert power(fits[2, "t1"]) > 0.95 and fits.tdfe.summary()["selected"].drop((2, "t1")).max() <= 2
    assert_same_statistics(fits[2, "t1"], on_component(tensor, within={"type": "t1"}))
    shares = fit.tdfe.variance_explained().loc[2]
    assert shares["t1"] > 3 * shares["t0"]


def test_no_component_gives_an_empty_collection():
    with pytest.warns(tx.TdfeWarning, match="No component exceeds noise"):
        fits = donor_tensor(0).tdfe.decompose().tdfe.select_components()
    assert not fits and fits.tdfe.table().empty and fits.tdfe.summary().empty


def test_components_share_their_passes():
    reads = []

    def counted(block):
        reads.append(block.size)
        return block

    tensor = donor_tensor(3)
    fit = tensor.copy(
        data=tensor.chunk().data.map_blocks(counted, meta=tensor.values[:0, :0, :0])
    ).tdfe.decompose()
    counts = []
    for components in ([2], [2, 3, 4]):
        reads.clear()
        fit.tdfe.select_components(within="type", components=components)
        counts.append(sum(reads) / tensor.size)
    assert counts[0] == counts[1] <= 4


@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_shuffling_each_feature_leaves_no_programme(method):
    fit = run(donor_tensor(holes=0.1), method, None, component=SECOND)
    chance = fit.tdfe.permutation_check(3)
    assert len(chance) == 3 and (chance["observed"] == len(hits(fit))).all()
    assert chance["hits"].max() <= 1 if method == "calibrated" else (chance["overlap"] == 0).all()


def test_levels_and_reads_are_tested_on_components_too():
    x = tx.datasets.methylation(4000, 8, depth=20)
    sheet = pd.DataFrame({"donor": np.tile(np.arange(16), 2), "tissue": np.repeat(["a", "b"], 16)})
    other = tx.datasets.methylation(4000, 8, depth=20, share=0, seed=1)
    depth = np.hstack([x.depth, other.depth])
    both = tx.from_matrix(np.hstack([x, other]), sheet, pd.DataFrame({"truth": x.truth.values}), depth=depth)
    for data, component in ((x, 2), (both.tdfe.fold("tissue", replicate="donor"), SECOND)):
        fit = on_component(data, component)
        assert power(fit) > 0.6 and false_share(fit) < 0.1
        assert fit.tdfe.permutation_check(1)["hits"].max() <= 2


def test_the_first_component_says_what_it_finds():
    summary = run(tx.datasets.counts(2000), contrast=None, component=1).tdfe.summary()
    assert "signal that all of them share; padj is then a ranking" in summary
