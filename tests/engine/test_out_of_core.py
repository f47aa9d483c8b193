"""Every backing gives the in-memory result, in a fixed number of passes."""

import io
import sys
import threading
import time
import tracemalloc

import anndata as ad
import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from helpers import CONTRAST, METHODS, assert_same_statistics, gaussian, negative_binomial, run
from scipy import sparse

import tdfe_xr as tx
from tdfe_xr import messages
from tdfe_xr.engine import lazy

both = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(autouse=True)
def small_bands(monkeypatch):
    """Makes a few thousand rows span several bands."""
    monkeypatch.setattr(lazy, "BAND_VALUES", 2**13)
    monkeypatch.setattr(lazy, "_LARGEST_BAND", 2**14)


def zarr_array(values, folder):
    return zarr.create_array(folder / "plain.zarr", data=values, chunks=(700, 4))


BACKINGS = {
    "one chunk": lambda v, _: da.from_array(v, chunks=-1),
    "ragged": lambda v, _: da.from_array(v, chunks=((1, 2500, 0, 7, 1492), (3, 7))),
    "by sample": lambda v, _: da.from_array(v, chunks=(-1, 1)),
    "zarr": zarr_array,
    "csr": lambda v, _: sparse.csr_matrix(v),
    "csc array": lambda v, _: sparse.csc_array(v),
    "coo": lambda v, _: sparse.coo_array(v),
    "sparse blocks": lambda v, _: da.from_array(v, chunks=(3000, 3)).map_blocks(sparse.csr_matrix),
}


@both
@pytest.mark.parametrize("backing", BACKINGS)
def test_any_backing(method, backing, tmp_path):
    x = negative_binomial(4000)
    other = tx.from_matrix(BACKINGS[backing](x.values, tmp_path), x.tdfe.to_anndata().obs, x.feature.values)
    for fold in (lambda a: a, lambda a: a.tdfe.fold("group", replicate="donor")):
        fit, expected = (fold(a).tdfe.decompose(method) for a in (other, x))
        assert isinstance(fit.feature_vectors.data, da.Array)
        np.testing.assert_allclose(fit.feature_vectors, expected.feature_vectors, atol=1e-9)
        assert_same_statistics(*(f.tdfe.optimize_sd(component=2).tdfe.select() for f in (fit, expected)))


@both
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
@pytest.mark.parametrize("opened", ["memory", "backed", "lazy h5ad", "lazy zarr"])
def test_any_anndata(method, form, opened, tmp_path):
    x = gaussian(4000)
    adata = x.tdfe.to_anndata()
    adata.X = form(adata.X)
    if opened == "lazy zarr":
        adata.write_zarr(tmp_path / "a.zarr")
        adata = ad.experimental.read_lazy(tmp_path / "a.zarr")
    elif opened != "memory":
        adata.write_h5ad(tmp_path / "a.h5ad")
        reader = (
            ad.experimental.read_lazy if "lazy" in opened else lambda path: ad.read_h5ad(path, backed="r")
        )
        adata = reader(tmp_path / "a.h5ad")
    expected = run(x, method)
    assert_same_statistics(run(adata, method).tdfe.to_xarray(), expected)
    assert adata.tdfe.table()["truth"].head(50).all()
    assert adata.tdfe.subset().shape == (10, expected.selected.sum())


def test_gaps_and_depth_in_chunks():
    x = tx.datasets.methylation(5000, 3, depth=8)
    contrast = ("group", "case", "control")
    assert_same_statistics(run(x.chunk(feature=777, sample=2), contrast=contrast), run(x, contrast=contrast))


def test_a_file_that_xarray_opened_without_dask_stays_on_disk(tmp_path):
    x = gaussian(4000)
    x.tdfe.save(tmp_path / "x.zarr")
    fit = run(xr.open_zarr(tmp_path / "x.zarr", chunks=None)["data"])
    assert isinstance(fit.feature_vectors.data, da.Array)
    assert_same_statistics(fit, run(x))


class Counted:
    """An array that counts the values read from it."""

    def __init__(self, values):
        self.values, self.reads = values, []
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, key):
        self.reads.append(self.values[key].size)
        return self.values[key]


@pytest.mark.parametrize(("method", "passes"), [("published", [1, 2, 2]), ("calibrated", [2, 4, 4])])
@pytest.mark.parametrize("features", [4000, 40_000])
def test_the_number_of_passes(method, passes, features):
    x = gaussian(features)
    source = Counted(x.values)
    fit = x.copy(data=da.from_array(source, chunks=(900, 4), name=False)).tdfe.fold(
        "group", replicate="donor"
    )
    steps = [
        lambda f: f.tdfe.decompose(method),
        lambda f: f.tdfe.optimize_sd(CONTRAST),
        lambda f: f.tdfe.select(),
    ]
    for step, expected in zip(steps, passes, strict=True):
        fit = step(fit)
        assert sum(source.reads) == expected * x.size
    fit.tdfe.table(means=False), fit.tdfe.subset(), fit.tdfe.summary(), fit.tdfe.variance_explained()
    assert sum(source.reads) == passes[-1] * x.size
    fit.tdfe.components()  # which reads the features that it measures the noise on
    assert sum(source.reads) == (passes[-1] + 1) * x.size
    fit.tdfe.table(selected_only=True)  # whose means need only the chunks that hold selected features
    assert 0 < sum(source.reads) - (passes[-1] + 1) * x.size < x.size


@pytest.mark.filterwarnings("ignore::tdfe_xr.TdfeWarning")
def test_sparse_data_are_never_dense_whole(monkeypatch):
    monkeypatch.setattr(lazy, "BAND_VALUES", 2**18)
    monkeypatch.setattr(lazy, "_LARGEST_BAND", 2**18)
    values = sparse.random(100_000, 100, density=0.01, format="csr", random_state=0)
    tracemalloc.start()
    with dask.config.set(scheduler="synchronous"):
        fit = run(tx.from_matrix(values), "published", None, component=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.tested.sum() == (values.getnnz(axis=1) > 0).sum()
    assert peak < 100_000 * 100 * 8 / 2


def test_too_large_a_decomposition_is_refused_before_any_read():
    def never(block):
        raise AssertionError

    values = da.zeros((30_000, 200_000), chunks=(30_000, 1000)).map_blocks(never, meta=np.empty((0, 0)))
    with pytest.raises(ValueError, match=r"limit is 4 GiB.*n_components.*pseudobulk"):
        tx.from_matrix(values).tdfe.decompose(n_components=5000)
    with pytest.raises(ValueError, match=r"limit is 2 GiB for a layer.*pseudobulk"):
        tx.combine({"a": tx.from_matrix(values), "b": tx.from_matrix(values)}).tdfe.decompose()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
@pytest.mark.parametrize("chunked", [False, True])
def test_progress_shows_only_to_a_person(stream, chunked, monkeypatch):
    monkeypatch.setattr(messages, "_PROGRESS_DELAY", 0)
    monkeypatch.setattr(sys, "stderr", stream())
    x = gaussian(30_000)
    run(x.chunk(feature=5000) if chunked else x)
    assert ("Decomposing" in sys.stderr.getvalue()) == (stream is Terminal)
    assert stream is Terminal or not sys.stderr.getvalue()


def slowly(block):
    time.sleep(0.02)
    return block


@pytest.mark.filterwarnings("ignore:Port .* is already in use")
def test_on_a_cluster_that_loses_a_worker(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    x = gaussian(20_000)
    x.tdfe.save(tmp_path / "x.zarr")
    stored = tx.load(tmp_path / "x.zarr")
    slow = stored.copy(data=stored.data.map_blocks(slowly))
    expected = {method: run(stored, method) for method in METHODS}
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        victim, killed = next(iter(cluster.workers.values())), []

        def kill_once_busy():
            for _ in range(6000):
                if cluster.scheduler.workers[victim.worker_address].has_what:
                    killed.append(victim.process.process._process.kill())
                    return
                time.sleep(0.005)

        killer = threading.Thread(target=kill_once_busy, daemon=True)
        killer.start()
        for method in METHODS:
            assert_same_statistics(run(slow, method), expected[method], rtol=1e-12)
        assert killed

        monkeypatch.setattr(sys, "stderr", Terminal())
        monkeypatch.setattr(messages, "_PROGRESS_DELAY", 0)
        run(stored).tdfe.save(tmp_path / "fit.zarr")
        assert "Scoring" in sys.stderr.getvalue()
        assert client.status == "running"
    assert_same_statistics(tx.load(tmp_path / "fit.zarr"), expected["calibrated"])


def test_a_file_opened_without_dask_is_not_read_whole(tmp_path):
    x = xr.DataArray(np.random.default_rng(0).normal(size=(600, 6)), dims=("feature", "sample"), name="data")
    x.to_zarr(tmp_path / "x.zarr", consolidated=False)
    opened = xr.open_zarr(tmp_path / "x.zarr", chunks=None, consolidated=False)["data"]
    assert opened.tdfe.decompose().feature_vectors.chunks is not None
    assert opened.load().tdfe.decompose().feature_vectors.chunks is None
