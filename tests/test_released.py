"""Stores and AnnData results that version 0.1.0 saved open whole, and go on to the next step."""

import shutil
from pathlib import Path

import anndata as ad
import numpy as np
import pytest
import xarray as xr
from helpers import METHODS, assert_same_statistics, run
from released.make import CONTRAST, data

import tdfe_xr as tx

pytestmark = pytest.mark.filterwarnings("ignore::tdfe_xr.TdfeWarning")  # the data are very small
both = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def saved(tmp_path):
    shutil.unpack_archive(Path(__file__).parent / "released" / "saved.zip", tmp_path)
    return tmp_path


def assert_as_saved(fit, saved, method):
    with np.load(saved / f"{method}.npz") as expected:
        assert set(fit.data_vars) == set(expected)
        for name, values in expected.items():
            np.testing.assert_allclose(fit[name].values, values, rtol=1e-7, atol=1e-9, err_msg=name)


def assert_goes_on(fit, fresh):
    assert f"Selected:   {len(fit.tdfe.table(selected_only=True))} at" in fit.tdfe.summary()
    assert len(fit.tdfe.table().filter(like="mean_").dropna(axis=1, how="all").columns) == 3
    again = fit.tdfe.optimize_sd(CONTRAST).tdfe.select()
    assert_same_statistics(again.tdfe.to_xarray() if isinstance(again, ad.AnnData) else again, fresh)


def tensor():
    return data().tdfe.fold("group", replicate="donor")


def test_stored_data(saved):
    loaded = tx.load(saved / "data.zarr")
    xr.testing.assert_identical(loaded, data())
    loaded.tdfe.save(saved / "data.zarr", overwrite=True)
    xr.testing.assert_identical(tx.load(saved / "data.zarr"), data())


@both
def test_a_stored_result(method, saved):
    fit = tx.load(saved / f"{method}.zarr")
    assert_as_saved(fit, saved, method)
    xr.testing.assert_identical(fit["data"].rename(None), tensor())
    assert_goes_on(fit, run(tensor(), method, CONTRAST))
    assert_goes_on(fit.tdfe.to_anndata(), run(tensor(), method, CONTRAST))


def test_a_stored_tree(saved):
    tree = tx.load(saved / "tree.zarr")
    fresh = run(tx.combine({"one": data(), "two": data(1)}), "published", CONTRAST)
    for result in (tree, tree.tdfe.optimize_sd(CONTRAST).tdfe.select()):
        for name in ("one", "two"):
            assert_same_statistics(result[name], fresh[name])


@both
def test_a_folded_anndata_whose_categories_were_sorted_by_saving(method, saved):
    adata = ad.read_h5ad(saved / f"{method}.h5ad")
    assert list(adata.obs["donor"].cat.categories) == list("abcd")
    assert_as_saved(adata.tdfe.to_xarray(), saved, method)
    assert_goes_on(adata, run(tensor(), method, CONTRAST))


def test_a_flat_anndata(saved):
    adata = ad.read_h5ad(saved / "flat.h5ad")
    halved = adata.copy()
    halved.X = halved.X // 2
    for changed in (halved, adata[::-1].copy()):
        with pytest.raises(ValueError, match="stale"):
            changed.tdfe.optimize_sd(CONTRAST)
    assert_same_statistics(
        adata.tdfe.optimize_sd(CONTRAST).tdfe.select().tdfe.to_xarray(), run(data(), contrast=CONTRAST)
    )


def test_damage_to_a_version_1_store(saved, caplog):
    store = saved / "published.zarr"
    announced = set()
    for file in [file for file in store.rglob("[0-9]*") if file.is_file()]:
        content = file.read_bytes()
        file.write_bytes(content[: len(content) * 9 // 10])
        with pytest.raises(ValueError, match=r"published\.zarr is damaged"):
            tx.load(store).compute()
        file.unlink()
        try:
            tx.load(store).compute()
            announced.add(file.parent.name)
        except ValueError as error:
            assert "published.zarr is damaged" in str(error)
        file.write_bytes(content)
    # Only an annotation could have been blank, and then the gap is announced.
    assert announced == {"stage"} and "'stage', so they are read as blank" in caplog.text
