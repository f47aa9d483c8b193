"""A collection of results in one store."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import three_groups

import tdfe_xr as tx
from tdfe_xr.io import store
from tdfe_xr.steps.stored.collection import FitsByLevel

B = ("group", "b", "a")


@pytest.fixture(scope="module")
def fits():
    return three_groups().tdfe.decompose().tdfe.select_contrasts({"z/$": B, 2: "group"})


def assert_same(loaded, fits):
    assert isinstance(loaded, FitsByLevel) and (loaded.by, loaded.skipped) == (fits.by, fits.skipped)
    assert repr(list(loaded)) == repr(list(fits))
    for key, fit in fits.items():
        xr.testing.assert_identical(loaded[key], fit)


def test_keys_and_changed_results_come_back_and_the_data_stand_once(fits, tmp_path):
    odd, path = FitsByLevel(("when", "what")), tmp_path / "a.zarr"
    odd[pd.Timestamp("2020-01-02"), True] = fits[2]
    odd[1.5, "1"] = fits["z/$"].drop_vars("core").assign_coords(batch=("sample", np.arange(24)))
    odd.skipped[pd.Timedelta("2h"), 1] = "No replicates."
    odd.tdfe.save(path)
    assert_same(loaded := tx.load(path), odd)
    assert all(isinstance(fit["data"].data, da.Array) for fit in loaded.values())
    assert [len(list(path.rglob(name))) for name in ("data", "loadings", "feature", "padj")] == [1, 1, 1, 2]
    assert json.loads((path / ".zattrs").read_text())["tdfe_format"] == 3
    np.testing.assert_array_equal(xr.open_zarr(path, group="result_0")["padj"], fits[2]["padj"])


def test_saving_over_its_own_store_and_damage(fits, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_LARGEST_EAGER", 1000)
    monkeypatch.setattr(store, "_MOST_EAGER", 1)
    fits.tdfe.save(path := tmp_path / "a.zarr")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        fits.tdfe.save(path)
    loaded = tx.load(path)
    assert isinstance(loaded[2]["padj"].data, da.Array)  # together, the results are large
    del loaded["z/$"]
    loaded.tdfe.save(path, overwrite=True)
    assert len(list(path.rglob("data"))) == 1
    for each in (loaded, tx.load(path)):
        assert each.tdfe.table().loc[2].equals(fits[2].tdfe.table())
    (path / "result_0" / "padj" / "0").unlink()
    with pytest.raises(ValueError, match=r"is damaged: result_0.padj.0 is missing"):
        tx.load(path)


def test_a_trees_collection_has_each_layer_once(tmp_path):
    x = three_groups()
    fits = tx.combine({"a": x, "b": x[100:]}).tdfe.decompose().tdfe.select_within("tissue", B)
    fits.tdfe.save(tmp_path / "a.zarr")
    assert_same(tx.load(tmp_path / "a.zarr"), fits)
    assert len(list(tmp_path.rglob("data"))) == 2


def test_changed_values_are_refused_and_nothing_is_written(fits, tmp_path):
    stale = FitsByLevel("contrast")
    stale["b"] = fits[2].assign(data=fits[2]["data"] * 2)
    with pytest.raises(ValueError, match="stale"):
        stale.tdfe.save(tmp_path / "a.zarr")
    assert not list(tmp_path.iterdir())


def test_xarray_opens_a_tree_from_its_consolidated_metadata(tmp_path):
    x = three_groups(100)
    tx.combine({"a": x, "b": x[10:]}).tdfe.save(tmp_path / "a.zarr")
    tree = xr.open_datatree(tmp_path / "a.zarr", engine="zarr", consolidated=True)
    np.testing.assert_array_equal(tree["b"]["data"], x[10:])
