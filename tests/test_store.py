"""Saving and loading lose nothing, whatever goes wrong."""

import json
import subprocess
import sys
from datetime import date

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import CONTRAST, METHODS, assert_same_statistics, awkward, gaussian, run

import tdfe_xr as tx
from tdfe_xr.io import encoding, store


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
    assert plain.attrs["tdfe_format"] == 1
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
    pathlib.Path.rename = lambda self, to: os._exit(9) if "partial" in self.name else rename(self, to)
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
    (path / ".zattrs").write_text(json.dumps({**attrs, "tdfe_format": 2}))
    with pytest.raises(ValueError, match=r"format version 2.*Upgrade"):
        tx.load(path)
    with pytest.raises(ValueError, match="open_zarr"):
        tx.load(tmp_path)
    with pytest.raises(FileNotFoundError):
        tx.load(tmp_path / "none.zarr")
