"""More than 1,024 samples: the leading components alone, on data that stay as they are stored."""

import tracemalloc

import anndata as ad
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import tdfe_xr as tx
from tdfe_xr.engine import blocks, krylov, lazy
from tdfe_xr.engine.streams import Sides
from tdfe_xr.methods.calibrated import factors
from tdfe_xr.methods.leading import constants
from tdfe_xr.methods.leading.edge import Noise
from tdfe_xr.steps import truncation


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(blocks, "_SPARSE_TILE_VALUES", 2**17)


@pytest.fixture(scope="module")
def counts():
    return tx.datasets.cells(1200, 1500, shares=(0.5, 0.3, 0.185, 0.015), reads=700)


@pytest.fixture(scope="module")
def logged(counts):
    logged = counts.copy()
    logged.X = sparse.csr_matrix(counts.X.multiply(1000 / counts.X.sum(axis=1)), dtype="f4").log1p()
    logged.uns["log1p"] = {"base": None}
    return logged


@pytest.fixture(scope="module")
def fitted(logged):
    return chain(logged.copy())


def chain(data, method="calibrated", **options):
    return data.tdfe.decompose(method).tdfe.optimize_sd(**options).tdfe.select(0.05)


def cosines(a, b):
    return np.abs((a * b).sum(axis=0)) / np.linalg.norm(a, axis=0) / np.linalg.norm(b, axis=0)


def cohort(features=1200, samples=1300, seed=0):
    """Logs with one factor, and a contrast in the first 60 features."""
    rng, group = np.random.default_rng(seed), np.arange(samples) % 2
    values = rng.normal(8, 2, (features, 1)) + rng.normal(size=(features, samples))
    values += np.outer(rng.normal(size=features) * (np.arange(features) % 3 == 0), rng.normal(size=samples))
    values[:60] += 0.4 * np.outer(rng.choice([-1, 1], 60), group)
    sheet = pd.DataFrame({"group": np.array(["a", "b"])[group], "donor": np.arange(samples) // 2})
    return tx.from_matrix(values, sheet.astype(str))


@pytest.mark.parametrize("rank", [3, 300])
def test_the_iteration_finds_the_leading_eigenvectors(rank):
    root = np.random.default_rng(0).normal(size=(300, rank)) * 0.8 ** np.arange(rank)
    gram = root @ root.T
    for found, _ in zip(
        krylov.estimates(gram.__matmul__, krylov.random_block(300, 8), 3), range(6), strict=False
    ):
        last = found
    values, vectors = (part[..., :-4:-1] for part in np.linalg.eigh(gram))
    np.testing.assert_allclose(last.values, values, rtol=1e-5)
    assert (cosines(last.vectors, vectors) > 1 - 1e-5).all()


@pytest.mark.parametrize("spread", [0, 0.4])
def test_the_edge_is_where_uneven_noise_ends(spread):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(500, 900)) * rng.lognormal(0, spread, (500, 1)) * rng.lognormal(0, spread, 900)
    squares = np.square(noise)
    edge = Noise(Sides(squares.sum(axis=1), squares.sum(axis=0))).edge
    assert 0.85 * edge < np.linalg.norm(noise, 2) ** 2 < edge


def test_the_components_are_the_mean_and_then_a_pca(logged, fitted):
    values = logged.X.toarray().astype(float) / np.log(2)
    left, sizes, right = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    table = fitted.tdfe.components(by="cell_type", resamples=3)
    count = table["above_noise"].sum()
    assert count >= 3 and not table["above_noise"].iloc[0]
    scores, vectors = fitted.obsm["X_tdfe"], np.nan_to_num(fitted.varm["tdfe"])
    assert np.ptp(scores[:, 0]) == 0 and cosines(vectors[:, 0], values.mean(axis=0)) > 1 - 1e-6
    assert (cosines(scores[:, 1 : count + 1], left[:, :count]) > 0.999).all()
    assert (cosines(vectors[:, 1 : count + 1], right[:count].T) > 0.999).all()
    shares = sizes[:count] ** 2 / (sizes**2).sum()
    np.testing.assert_allclose(table["explained_variance"][1 : count + 1], shares, rtol=1e-3)
    assert "leading" in fitted.tdfe.summary()


def test_the_three_calls_select_the_markers_from_logs_or_counts(counts, fitted):
    for result in (fitted, chain(counts.copy())):
        selected, truth = result.var["tdfe_selected"], result.var["truth"]
        assert truth[selected].mean() > 0.9 and selected[truth].mean() > 0.85
        assert len(result.tdfe.params["optimize_sd"]["component_sds"]) == 3  # the rare type too
    assert "all 3 that exceed noise" in fitted.tdfe.summary()


@pytest.mark.parametrize("reads", [700, 20_000])
def test_cells_that_differ_only_in_depth_give_nothing(reads):
    alike = tx.datasets.cells(1200, 1100, shares=(1,), reads=reads).tdfe.decompose()
    with pytest.warns(tx.TdfeWarning, match="No component exceeds noise"):
        alike.tdfe.optimize_sd().tdfe.select(0.05)
    assert not alike.var["tdfe_selected"].any()
    assert 0.02 < (alike.var["tdfe_pvalue"].dropna() < 0.05).mean() < 0.08


def test_covariates_are_left_out_of_the_search(fitted):
    with pytest.warns(tx.TdfeWarning, match="No component exceeds noise"):
        result = fitted.tdfe.optimize_sd(covariates="cell_type", copy=True).tdfe.select(0.05)
    assert result.var["tdfe_selected"].sum() <= 1


def test_a_feature_is_not_tested_on_its_own_echo():
    x = cohort()
    fit = x.tdfe.decompose()
    real, noise = (fit.tdfe.optimize_sd(component=number).tdfe.select(0.05) for number in (2, 4))
    follows = np.arange(len(x)) % 3 == 0
    assert follows[real.selected].mean() > 0.93 and real.selected[follows].mean() > 0.85
    assert noise.selected.sum() <= 1 and 0.85 < noise.zscore.std() < 1.1
    slopes = np.polyfit(fit.sample_vectors[:, 1], x.values.T, 1)[0]
    assert np.corrcoef(slopes, real.effect)[0, 1] > 0.999
    assert 2 in fit.tdfe.select_components()


def in_file(adata, folder, reader):
    adata.write_h5ad(folder / "cells.h5ad")
    return reader(folder / "cells.h5ad")


def with_matrix(adata, form):
    adata.X = form(adata.X)
    return adata


BACKINGS = {
    "csc": lambda a, _: with_matrix(a, sparse.csc_array),
    "dense": lambda a, _: with_matrix(a, lambda values: values.toarray()),
    "dense chunks": lambda a, _: with_matrix(a, lambda values: da.from_array(values.toarray(), (1500, 500))),
    "backed": lambda a, folder: in_file(a, folder, lambda path: ad.read_h5ad(path, backed="r")),
    "lazy": lambda a, folder: in_file(a, folder, ad.experimental.read_lazy),
}


@pytest.mark.parametrize("backing", BACKINGS)
def test_any_backing(backing, logged, fitted, tmp_path):
    other = chain(BACKINGS[backing](logged.copy(), tmp_path))
    np.testing.assert_allclose(other.obsm["X_tdfe"][:, :3], fitted.obsm["X_tdfe"][:, :3], atol=2e-3)
    np.testing.assert_allclose(other.var["tdfe_score"], fitted.var["tdfe_score"], atol=0.3, rtol=0.02)


def test_cells_on_disk_are_never_all_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy, "BAND_VALUES", 2**18)
    monkeypatch.setattr(constants, "SURVEY_VALUES", 2**16)
    values = sparse.csr_matrix(np.maximum(np.random.default_rng(0).standard_normal((4000, 1000), "f4"), 0))
    backed = in_file(ad.AnnData(values), tmp_path, lambda path: ad.read_h5ad(path, backed="r"))
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        backed.tdfe.decompose(kind="logged")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (values.data.nbytes + values.indices.nbytes)


@pytest.mark.filterwarnings("ignore:Port .* is already in use")
def test_on_a_cluster(logged, fitted, tmp_path):
    distributed = pytest.importorskip("distributed")
    backed = BACKINGS["backed"](logged.copy(), tmp_path)
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster):
        chain(backed)
    np.testing.assert_allclose(backed.var["tdfe_score"], fitted.var["tdfe_score"], atol=0.05)


@pytest.mark.parametrize("form", [np.asarray, sparse.csc_matrix])
def test_the_published_method_is_the_whole_one_within_its_components(form, monkeypatch):
    x = cohort()
    found = chain(tx.from_matrix(form(x.values), x.tdfe.to_anndata().obs), "published", component=2)
    assert "the later steps search only these" in found.tdfe.summary()
    monkeypatch.setattr(truncation, "MANY_SAMPLES", 2000)
    whole = chain(x, "published", component=2)
    assert whole.sizes["rank"] > 1000 > found.sizes["rank"]
    for name in ("score", "effect", "mean_signal"):
        np.testing.assert_allclose(found[name], whole[name], atol=1e-4)
    np.testing.assert_allclose(found.explained_variance[:2], whole.explained_variance[:2], atol=1e-5)


def test_the_published_method_takes_the_components_above_noise(logged):
    result = chain(logged.copy(), "published")
    assert result.tdfe.params["optimize_sd"]["component"][:2] == [2, 3]
    assert result.var["tdfe_selected"][result.var["truth"]].mean() > 0.6


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_a_contrast_needs_only_the_leading_factors(gaps, monkeypatch):
    x = cohort()
    x = x.where(np.random.default_rng(1).random(x.shape) >= gaps)
    fit = chain(x, contrast=("group", "b", "a"))
    assert fit.selected[:60].sum() > 57 and fit.selected[60:].sum() < 10
    assert fit.tdfe.params["optimize_sd"]["hidden_factors"] > 0
    monkeypatch.setattr(factors, "MANY_SAMPLES", 2000)
    assert np.corrcoef(fit.score, fit.tdfe.optimize_sd(("group", "b", "a")).score)[0, 1] > 0.999


def test_many_donors_are_found_as_the_block():
    x = cohort()
    x = x + np.random.default_rng(2).normal(size=(len(x), 650)).repeat(2, axis=1)
    fit = chain(x.assign_coords(arm=("sample", np.where(np.arange(1300) < 650, "x", "y"))), contrast="arm")
    assert fit.tdfe.params["optimize_sd"]["unit"] == "donor" and fit.selected.sum() <= 1


def test_a_tensor_too_large_for_its_gram_matrix_is_truncated(monkeypatch):
    monkeypatch.setattr(truncation, "has_room_for_gram", lambda *_: False)
    fit = chain(cohort().tdfe.fold("group", replicate="donor"), contrast=("group", "b", "a"))
    assert fit.sizes["rank"] < 100 and fit.selected[:60].all() and fit.selected[60:].sum() < 10
    assert fit.tdfe.components(resamples=0)["above_noise"].any()


@pytest.mark.parametrize(
    ("data", "options"),
    [
        ("counts", {}),
        ("logged", {"method": "published"}),
        ("logged", {"features": 400, "rotation": "varimax"}),
    ],
)
def test_fitted_cells_are_projected_onto_their_own_scores(data, options, request):
    cells = request.getfixturevalue(data)
    fit = cells.copy().tdfe.decompose(**options)
    own = fit.tdfe.to_xarray().sample_vectors.values[:50]
    np.testing.assert_allclose(fit.tdfe.project(cells[:50, ::-1].copy()), own, atol=1e-4)


def test_deep_counts_keep_their_median_ratios():
    rng, x = np.random.default_rng(0), cohort(600)
    depths = rng.lognormal(0, 0.5, x.shape[1])
    x = x.copy(data=rng.poisson(2 ** (x.values / 4 + 5) * depths))
    fit = x.tdfe.decompose()
    assert fit.tdfe.params["decompose"]["size_factors_from"] == "ratios"
    assert np.log(fit.size_factor / depths).std() < 0.03
    np.testing.assert_allclose(fit.tdfe.project(x[:, :200])[:, 1], fit.sample_vectors[:200, 1], atol=1e-3)


def test_changed_cells_are_refused(fitted):
    changed = fitted.copy()
    changed.X.data[changed.X.indptr[7] : changed.X.indptr[8]] *= 2
    with pytest.raises(ValueError, match="'cell8' changed"):
        changed.tdfe.optimize_sd()


@pytest.mark.parametrize(("value", "problem"), [(np.inf, "infinite"), (-1, "-1: negative")])
def test_a_bad_value_is_named(counts, value, problem):
    cells = counts.copy()
    cells.X.data[cells.X.indptr[1400]] = value
    gene = cells.var_names[cells.X.indices[cells.X.indptr[1400]]]
    with pytest.raises(ValueError, match=f"'{gene}' in sample 'cell1401' is {problem}"):
        cells.tdfe.decompose()


def test_an_empty_cell_is_named(counts):
    cells = counts.copy()
    cells.X.data[: cells.X.indptr[1]] = 0
    with pytest.raises(ValueError, match="'cell1' has the same value"):
        cells.tdfe.decompose()


def test_values_far_from_zero_and_a_duplicate():
    x = cohort(600)
    x[:, 9] = x.values[:, 700]
    with pytest.warns(tx.TdfeWarning, match="'9' and '700' are duplicates"):
        near, far = (data.tdfe.decompose() for data in (x, x + 1e9))
    np.testing.assert_allclose(far.sample_vectors[:, 1], near.sample_vectors[:, 1], atol=1e-4)


def test_a_result_is_stored_whole(fitted, tmp_path):
    fitted.tdfe.save(tmp_path / "fit.zarr")
    stored = tx.load(tmp_path / "fit.zarr")
    assert stored.tdfe.summary() == fitted.tdfe.summary()
    again = in_file(fitted.copy(), tmp_path, ad.read_h5ad).tdfe.optimize_sd(component=2)
    np.testing.assert_allclose(stored.tdfe.optimize_sd(component=2).score, again.var["tdfe_score"], atol=0.01)


def test_few_cells_can_ask_for_all_that_exceeds_noise(logged):
    result = chain(logged[:400].copy(), component="above_noise")
    assert result.var["truth"][result.var["tdfe_selected"]].mean() > 0.85
    assert result.var["tdfe_selected"].sum() > 80
    with pytest.raises(ValueError, match="select_components"):
        chain(tx.datasets.counts(500).tdfe.fold("group", replicate="donor"), component="above_noise")
