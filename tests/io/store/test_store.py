"""Saving and loading lose nothing, whatever goes wrong."""

import json
import subprocess
import sys
from datetime import date

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import CONTRAST, METHODS, assert_same_statistics, awkward, gaussian, run

import tdfe_xr as tx
from tdfe_xr.io import store
from tdfe_xr.io.store import encoding


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a [1] *.zarr"


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_result_goes_on(method, path):
    x = gaussian(3000).tdfe.fold("group", replicate="donor")
    x.chunk(feature=(1, 2000, 999)).tdfe.decompose(method).tdfe.save(path)
    tx.load(path).tdfe.optimize_sd(CONTRAST).tdfe.save(path, overwrite=True)
    fit = tx.load(path).tdfe.select()
    assert isinstance(fit["data"].data, da.Array)
    assert_same_statistics(fit, run(x, method))


def test_odd_annotations_come_back_exactly(path):
    sheet = pd.DataFrame(
        {
            "age band": pd.cut([1, 5, 9], 2),
            "Batch": pd.Categorical([2, 1, None]),
            "batch": ["", None, "é"],
            "../up": pd.array([True, None, False]),
            "seen": pd.to_datetime(["2020-01-01", None, "2021-02-03"]),
            "born": [date(1990, 1, 2), None, date(1991, 1, 2)],
            "mixed": [1, "1", 1.5],
            "text": pd.array(["a", None, "b"], dtype="string"),
        },
        index=["001", "1", "NA"],
    )
    x = tx.from_matrix(np.eye(3), sheet).assign_attrs(units="days since 2000-01-01", limits=np.arange(2))
    x.tdfe.save(path)
    xr.testing.assert_identical(tx.load(path), x)
    pd.testing.assert_frame_equal(tx.load(path).tdfe.to_anndata().obs, sheet, check_index_type=False)
    assert [item.name for item in path.parent.iterdir()] == [path.name]


def test_xarray_opens_the_store(path):
    fit = run(awkward()[0])
    fit.tdfe.save(path)
    plain = xr.open_zarr(path)
    assert plain.attrs["tdfe_format"] == 2
    np.testing.assert_array_equal(plain["padj"], fit["padj"])
    assert list(plain["group"].values) == list(fit["group"].values)


def test_a_genome_stays_lazy_and_has_no_index(path, monkeypatch):
    monkeypatch.setattr(store, "_LARGEST_EAGER", 1000)
    monkeypatch.setattr(encoding, "_LONGEST_TEXT", 1000)
    x = tx.datasets.methylation(5000)
    x.tdfe.save(path)
    tx.load(path).tdfe.save(path, overwrite=True)
    loaded = tx.load(path)
    assert isinstance(loaded.chrom.data, da.Array) and "feature" not in loaded.coords
    tables = (run(a, contrast=("group", "case")).tdfe.table(selected_only=True) for a in (loaded, x))
    pd.testing.assert_frame_equal(*tables)


def test_nothing_is_replaced_unless_asked(path, tmp_path):
    x = gaussian(100)
    x.tdfe.save(path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        (x + 1).tdfe.save(path)
    with pytest.raises(FileExistsError, match="not a Zarr store"):
        x.tdfe.save(tmp_path, overwrite=True)
    xr.testing.assert_identical(tx.load(path), x)


def test_saving_over_the_source_loses_nothing(path):
    x = gaussian(3000)
    x.tdfe.save(path)
    first = tx.load(path)
    first.tdfe.decompose().tdfe.save(path, overwrite=True)
    np.testing.assert_array_equal(first, x)

    folded = run(first[5:].tdfe.fold("group"))
    folded.tdfe.save(path, overwrite=True)
    for fit in (folded, tx.load(path)):
        np.testing.assert_array_equal(fit["data"], x[5:].tdfe.fold("group"))
    with pytest.raises(ValueError, match="replaced"):
        first.compute()


KILLED_SAVE = """
import os, pathlib, sys
import tdfe_xr as tx
x = tx.load(sys.argv[1]) + 1
if sys.argv[2] == "writing":
    x = x.copy(data=x.data.map_blocks(lambda block: os._exit(9), meta=x.data._meta))
else:
    rename = pathlib.Path.rename
    pathlib.Path.rename = lambda self, to: os._exit(9) if "partial" in self.parent.name else rename(self, to)
x.tdfe.save(sys.argv[1], overwrite=True)
"""


@pytest.mark.parametrize("moment", ["writing", "swapping"])
def test_a_killed_save_leaves_the_previous_store(moment, path):
    x = gaussian(100)
    x.tdfe.save(path)
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE, path, moment]).returncode == 9
    xr.testing.assert_identical(tx.load(path), x)


def test_a_failed_save_leaves_nothing(path):
    with pytest.raises(ValueError, match="cannot be saved"):
        gaussian(100).assign_attrs(odd=object()).tdfe.save(path)
    assert not list(path.parent.iterdir())


def test_other_stores_get_clear_errors(path, tmp_path):
    gaussian(100).tdfe.save(path)
    attrs = json.loads((path / ".zattrs").read_text())
    (path / ".zattrs").write_text(json.dumps({**attrs, "tdfe_format": 4}))
    with pytest.raises(ValueError, match=r"format version 4.*Upgrade"):
        tx.load(path)
    with pytest.raises(ValueError, match="open_zarr"):
        tx.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        tx.load(tmp_path / "none.zarr")


@pytest.mark.parametrize("kind", ["result", "tree"])
def test_damage_to_any_file_is_an_error_or_changes_nothing(kind, path, monkeypatch):
    monkeypatch.setattr(store, "_LARGEST_EAGER", 400)  # several chunks, read lazily
    x = gaussian(600, 3).assign_coords(zero=("sample", np.zeros(6, int)))
    saved = run(x) if kind == "result" else tx.combine({"a": x, "b": x[:500] * 2})
    saved.tdfe.save(path)
    harmless = set()
    for file in [file for file in path.rglob("*") if file.is_file()]:
        content = file.read_bytes()
        for kept in (None, 0, len(content) * 9 // 10):
            file.unlink() if kept is None else file.write_bytes(content[:kept])
            try:
                loaded = tx.load(path).compute()
            except ValueError as error:
                assert str(path) in str(error) and "is damaged" in str(error)
            else:
                xr.testing.assert_identical(loaded, saved)
                harmless.add(file.name)
        file.write_bytes(content)
    assert harmless <= {".zgroup", ".zmetadata", ".zattrs"}


@pytest.mark.parametrize("damage", ["deleted", "cut", "one bit"])
def test_a_chunk_that_is_damaged_after_loading(damage, path):
    gaussian(600).tdfe.save(path)
    x, chunk = tx.load(path), path / "data" / "0.0"
    content = chunk.read_bytes()
    chunk.unlink()
    if damage != "deleted":
        chunk.write_bytes(content[:-1] + (b"" if damage == "cut" else bytes([content[-1] ^ 1])))
    with pytest.raises(ValueError, match=r"\.zarr is damaged: data.0\.0"):
        x.tdfe.decompose()


def test_a_damaged_store_can_be_replaced(path):
    gaussian(100).tdfe.save(path)
    (path / ".zattrs").write_text("{")
    gaussian(200).tdfe.save(path, overwrite=True)
    xr.testing.assert_identical(tx.load(path), gaussian(200))


def test_any_slice_of_a_stored_array(path, monkeypatch):
    monkeypatch.setattr(store, "_LARGEST_EAGER", 30)
    x = gaussian(100).tdfe.fold("group", replicate="donor")
    x.tdfe.save(path)
    loaded = tx.load(path)
    for key in (np.s_[95], np.s_[25:70:7, 1], np.s_[::-3, :, 0], np.s_[40:40], np.s_[[99, 0, 31]]):
        xr.testing.assert_identical(loaded[key].compute(), x[key])


RACING_SAVE = """
import pathlib, sys, time
import dask.array as da, tdfe_xr as tx
path, me = pathlib.Path(sys.argv[1]), sys.argv[2]
def once_both_are_writing(block):
    path.with_name(me).touch()
    for _ in range(6000):
        if path.with_name("1").exists() and path.with_name("2").exists():
            return block
        time.sleep(0.01)
values = da.full((5, 2), int(me))
try:
    tx.from_matrix(values.map_blocks(once_both_are_writing, meta=values._meta)).tdfe.save(path)
except FileExistsError:
    sys.exit(17)
"""


def test_of_two_saves_to_one_new_path_one_is_refused(path):
    savers = [subprocess.Popen([sys.executable, "-c", RACING_SAVE, path, me]) for me in "12"]
    codes = [saver.wait() for saver in savers]
    assert sorted(codes) == [0, 17]
    assert (tx.load(path) == codes.index(0) + 1).all()
    assert not list(path.parent.glob(".*"))


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
def test_an_anndata_store_is_never_replaced(tmp_path):
    adata = run(gaussian(600).tdfe.to_anndata())
    adata.write_zarr(tmp_path / "a.zarr")
    with pytest.raises(FileExistsError, match=r"not a Zarr store from tdfe\.save"):
        adata.tdfe.save(tmp_path / "a.zarr", overwrite=True)
    np.testing.assert_array_equal(ad.read_zarr(tmp_path / "a.zarr").X, adata.X)
