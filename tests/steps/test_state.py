"""A fit stays tied to its samples and features, and is refused once their values change."""

import anndata as ad
import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import CONTRAST, METHODS, assert_same_statistics, gaussian, hits, negative_binomial, run
from scipy import sparse

import tdfe_xr as tx
from tdfe_xr.engine import blocks, threads

both = pytest.mark.parametrize("method", METHODS)
PAIRED = {"fold": "group", "replicate": "donor"}


def counts():
    """Samples of very different depths, in an order that sorting their labels would change."""
    x = negative_binomial(1500, true=80, depths=np.geomspace(0.3, 3, 10))
    return x[:, [8, 6, 9, 5, 7, 3, 1, 4, 0, 2]].astype(float)


def finish(fit):
    done = fit.tdfe.optimize_sd(CONTRAST).tdfe.select()
    return done.tdfe.to_xarray() if isinstance(done, ad.AnnData) else done


def written(adata, folder):
    adata.write_h5ad(folder / "a.h5ad")
    return ad.read_h5ad(folder / "a.h5ad")


def plotted(adata, _):
    sc.pl.embedding(adata, "X_tdfe", color="donor", show=False)
    plt.close("all")
    return adata


def recategorised(adata, _):
    for name in ("donor", "group"):
        adata.obs[name] = adata.obs[name].astype("category")
        adata.obs[name] = adata.obs[name].cat.reorder_categories(np.roll(adata.obs[name].cat.categories, 1))
    return adata


def shuffled(adata, _):
    return adata[[3, 9, 0, 5, 1, 8, 2, 7, 4, 6]].copy()


@both
@pytest.mark.parametrize("fold", [{}, {"fold": "group"}, PAIRED])
@pytest.mark.parametrize("operation", [written, plotted, recategorised, shuffled])
def test_the_order_of_samples_and_categories_does_not_matter(method, fold, operation, tmp_path):
    adata = counts().tdfe.to_anndata().tdfe.decompose(method, **fold)
    expected = finish(adata.copy())
    assert expected.selected.sum() > 20
    assert_same_statistics(finish(operation(adata, tmp_path)), expected)


@both
@pytest.mark.parametrize("asked", [{"contrast": CONTRAST}, {"component": 2}])
def test_a_reordered_xarray_result_goes_on(method, asked):
    fit = counts().tdfe.fold("group", replicate="donor").tdfe.decompose(method)
    expected = fit.tdfe.optimize_sd(**asked).tdfe.select()
    for moved in (fit.sortby(["donor", "group"]), fit.transpose(), fit.isel(feature=slice(None, None, -1))):
        result = moved.tdfe.optimize_sd(**asked).transpose().tdfe.select()
        assert_same_statistics(result.sel(feature=expected.feature), expected)
    assert fit.transpose().tdfe.decompose(method).has_signal.dims == ("feature",)


def test_a_factor_with_one_sample_a_level_keeps_its_samples():
    adata = gaussian(600).tdfe.to_anndata()
    adata.obs["time"] = np.arange(10)[::-1]
    flat = adata.tdfe.decompose(copy=True)
    np.testing.assert_allclose(
        adata.tdfe.decompose(fold="time").obsm["X_tdfe"], flat.obsm["X_tdfe"], atol=1e-8
    )


def test_changed_labels_are_refused():
    adata = counts().tdfe.to_anndata().tdfe.decompose(**PAIRED)
    adata.obs["donor"] = adata.obs["donor"].to_numpy()[[1, 0, *range(2, 10)]]
    with pytest.raises(ValueError, match=r"stale.*'donor'"):
        finish(adata)
    adata.tdfe.decompose().tdfe.optimize_sd(CONTRAST)
    adata.obs["group"] = adata.obs["group"].map({"a": "b", "b": "a"})
    with pytest.raises(ValueError, match=r"stale.*'group'.*optimize_sd"):
        adata.tdfe.select()
    with pytest.raises(ValueError, match=r"stale.*'s08'"):
        adata[1:].tdfe.table()


def normalise(adata):
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_scanpy_cannot_rewrite_the_other_side_of_a_conversion(form):
    x = counts()
    fit = x.tdfe.decompose()
    for source in (x, fit, x.chunk().persist()):
        normalise(source.tdfe.to_anndata())
        np.testing.assert_array_equal(source["data"] if source is fit else source, counts())

    adata = x.tdfe.to_anndata()
    adata.X = form(adata.X)
    data, tree = (
        adata.tdfe.to_xarray(),
        tx.combine({"a": adata[np.argsort(adata.obs_names)].copy(), "b": adata}),
    )
    converted = adata.tdfe.decompose().tdfe.to_xarray()
    normalise(adata)
    np.testing.assert_array_equal(data, counts())
    np.testing.assert_array_equal(tree["b"]["data"], counts().sortby("sample"))
    np.testing.assert_allclose(adata.varm["tdfe"], fit.feature_vectors, atol=1e-9)
    assert_same_statistics(finish(converted), finish(fit))
    assert np.shares_memory(x.tdfe.to_anndata(copy=False).X, x.values)


CHANGES = {
    "one scaled": lambda values: values * np.where(np.arange(10) == 4, 1.01, 1)[:, None],
    "two swapped": lambda values: values[[0, 1, 2, 3, 5, 4, 6, 7, 8, 9]],
    "log1p": np.log1p,
}
BACKINGS = {
    "dense": np.array,
    "float32": lambda values: values.astype(np.float32),
    "sparse": sparse.csr_matrix,
    "dask": lambda values: da.from_array(values, chunks=(3, 400)),
}


@both
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("backing", [*BACKINGS, "once backed"])
def test_changed_values_are_stale_on_every_backing(method, change, backing, tmp_path):
    adata = counts().tdfe.to_anndata()
    changed, form = CHANGES[change](adata.X), BACKINGS.get(backing, np.array)
    adata.X = form(adata.X)
    if backing == "once backed":
        adata.write_h5ad(tmp_path / "a.h5ad")
        adata = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")
    adata.tdfe.decompose(method).tdfe.optimize_sd(CONTRAST)
    adata = adata.to_memory() if adata.isbacked else adata
    adata.X = form(changed)
    for step in (lambda: adata.tdfe.optimize_sd(CONTRAST), adata.tdfe.select, adata.tdfe.table):
        with pytest.raises(ValueError, match=r"stale.*'s07'"):
            step()


@both
@pytest.mark.parametrize("chunked", [False, True])
def test_the_scoring_pass_itself_checks_the_values(method, chunked, monkeypatch, tmp_path):
    monkeypatch.setattr(blocks, "_CHEAP_CHECK", 0)
    x = counts().chunk(feature=400) if chunked else counts()
    fit = x.tdfe.decompose(method)
    changed = fit.assign(data=fit["data"].where(fit["sample"] != "s03", fit["data"] + 1))
    for asked in ({"contrast": CONTRAST}, {"component": 1}, {"component": 2}):
        with pytest.raises(ValueError, match=r"stale: the values of sample 's03' changed"):
            changed.tdfe.optimize_sd(**asked)
    with pytest.raises(ValueError, match=r"^The fit is stale"):
        changed.assign_coords(run=("sample", [1] * 10)).tdfe.select_within("run", CONTRAST)
    with pytest.raises(ValueError, match="stale"):
        finish(fit.assign(data=fit["data"] * 0))  # which breaks the noise fit before the scoring pass
    edited = fit.tdfe.optimize_sd(CONTRAST).assign(data=changed["data"])
    for call in (edited.tdfe.select, edited.tdfe.to_anndata, lambda: edited.tdfe.save(tmp_path / "a.zarr")):
        with pytest.raises(ValueError, match="stale"):
            call()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_changes_that_keep_every_sum_are_stale(dtype):
    x = gaussian(5000, 30)
    ranks = x.values.argsort(axis=0).argsort(axis=0)
    x = x.copy(data=np.sort(x.values, axis=0).mean(axis=1)[ranks].astype(dtype))  # quantile normalised
    fit = x.tdfe.decompose("published")
    for first in range(0, 59, 6):
        order = np.arange(60)
        order[[first, first + 1]] = first + 1, first
        with pytest.raises(ValueError, match="stale"):
            finish(fit.assign(data=(x.dims, x.values[:, order])))
    x[::50, 3] = np.nan
    with pytest.raises(ValueError, match="stale"):
        finish(x.tdfe.decompose("published").fillna({"data": 0}))


@pytest.mark.filterwarnings("ignore::tdfe_xr.TdfeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(200_000, 4), (3000, 200), (40, 300)])
def test_rounding_is_never_taken_for_a_change(dtype, shape):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=shape)
    floor = np.where(rng.random((shape[0], 1)) < 0.1, 3 + noise, 0.1)
    for values in (
        noise,
        noise + 1e4,
        np.exp(4 * rng.normal(size=(shape[0], 1)) + noise / 100),
        floor,
        np.where(noise > 1, np.nan, noise),
    ):
        fit = tx.from_matrix(values.astype(dtype)).tdfe.decompose("published", kind="logged")
        moved = fit.isel(feature=np.argsort(values[:, 0]), sample=rng.permutation(shape[1]))
        moved["data"] = moved["data"].copy(data=np.asfortranarray(moved["data"]))
        assert moved.tdfe.optimize_sd(component=1).tested.sum() == fit.has_signal.sum()


@pytest.mark.parametrize("mode", ["r", "r+"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_a_backed_result_is_written_whole(mode, form, tmp_path):
    adata = counts().tdfe.to_anndata()
    adata.X = form(adata.X)
    adata.write_h5ad(tmp_path / "a.h5ad")
    backed = run(ad.read_h5ad(tmp_path / "a.h5ad", backed=mode))
    target = tmp_path / ("a.h5ad" if mode == "r+" else "b.h5ad")
    backed.write_h5ad(target)
    backed.file.close()
    back, expected = ad.read_h5ad(target).tdfe.to_xarray(), run(counts())
    assert_same_statistics(back, expected)
    np.testing.assert_array_equal(back["data"], expected["data"])
    np.testing.assert_allclose(back.feature_vectors, expected.feature_vectors, atol=1e-9)


def test_later_steps_branch_off_under_another_key():
    adata = counts().tdfe.to_anndata().tdfe.decompose()
    adata.tdfe.optimize_sd(CONTRAST, key_added="b").tdfe.select(key_added="b")
    assert_same_statistics(adata.tdfe.to_xarray(key="b"), run(counts()))
    assert list(adata.tdfe.params) == ["decompose"] and "tdfe_pvalue" not in adata.var
    assert adata.tdfe.params(key="b")["optimize_sd"]["contrast"] == list(CONTRAST)
    adata.tdfe.select(0.2, key="b", key_added="loose")
    assert_same_statistics(adata.tdfe.to_xarray(key="loose"), run(counts(), fdr=0.2))

    adata.tdfe.decompose("published").tdfe.optimize_sd(CONTRAST, key_added="b")
    assert adata.tdfe.params(key="b")["decompose"]["method"] == "published"
    with pytest.raises(ValueError, match=r"'c'.*'b'"):
        adata.tdfe.params(key="c")
    alone = counts().tdfe.to_anndata().tdfe.decompose(key_added="b")
    assert alone.tdfe.params["decompose"]["shape"] == [1500, 10]


def test_a_duplicated_sample_counts_once():
    x = gaussian(2000, 3)
    doubled = x[:, [*range(6), 1, 4, 4]].assign_coords(sample=[*x["sample"].values, "t1", "t4", "u4"])
    with pytest.warns(tx.TdfeWarning, match="'s01' and 't1'"):
        fit = doubled.tdfe.decompose()
    for order in (slice(None), slice(None, None, -1)):
        assert_same_statistics(finish(fit.isel(sample=order)), run(x))


def test_a_control_that_two_batches_share_counts_in_each():
    x = gaussian(2000, 3)
    other = gaussian(2000, 3, seed=1).assign_coords(sample=[f"t{number}" for number in range(6)])
    other[:, 0] = x.values[:, 0]
    values = pd.concat([x.to_pandas(), other.to_pandas()], axis=1)
    sheet = pd.DataFrame({"group": [*x.group.values] * 2, "batch": np.repeat([1, 2], 6)}, values.columns)
    with pytest.warns(tx.TdfeWarning, match="'s00' and 't0'"):
        fit = tx.from_matrix(values, sheet).tdfe.decompose()
    assert hits(fit.tdfe.optimize_sd(CONTRAST, within={"batch": 2}).tdfe.select()) == hits(run(other))


@both
def test_no_sample_leaves_a_contrast_unannounced(method, tmp_path):
    x = gaussian(2000)
    adata = x.assign_coords(region=("sample", ["EU"] * 5 + ["NA"] * 5)).tdfe.to_anndata()
    named = run(written(adata, tmp_path), method, ("region", "NA", "EU"))
    assert_same_statistics(named.tdfe.to_xarray(), run(x, method))

    adata.obs["site"] = ["u"] * 9 + [None]
    adata.obs.loc["s00", "region"] = None
    fit = adata.tdfe.decompose(method).tdfe.to_xarray()
    with pytest.warns(tx.TdfeWarning) as caught:
        fit.tdfe.optimize_sd(("region", "NA"), within={"site": "u"})
    said = " ".join(str(warning.message) for warning in caught)
    assert "'s00' has no 'region'" in said and "'s09' has no 'site'" in said


def test_threads_where_no_blas_is_found(monkeypatch):
    nothing = threads.ThreadpoolController().select(user_api="none")
    monkeypatch.setattr(threads, "_blas", lambda: nothing)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    with threads.single_blas_thread():
        assert threads.allowed_threads() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    assert threads.allowed_threads() == 3
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "2")
    assert threads.allowed_threads() == 2
