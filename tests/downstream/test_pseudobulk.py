import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import tdfe_xr as tx
from tdfe_xr.downstream import aggregation

CONTRAST = ("condition", "stim", "ctrl")


def make_cells(paired=True, n_cells=900, n_genes=600):
    rng = np.random.default_rng(0)
    donor, cell_type, stim = (rng.integers(size, size=n_cells) for size in (6, 3, 2))
    stim = stim if paired else donor % 2
    obs = {
        "donor": pd.Categorical([f"d{at}" for at in donor], [f"d{at}" for at in range(7)]),
        "cell_type": pd.Categorical.from_codes(cell_type, ["B", "T/NK", "Mono"]),
        "condition": np.array(["ctrl", "stim"])[stim],
        "age": 30 + donor,
        "lane": donor * 2 + stim,
        "umis": rng.random(n_cells),
    }
    means = rng.lognormal(0, 0.7, n_genes) * rng.lognormal(0, 0.15, (6, n_genes))[donor]
    means[(stim == 1) & (cell_type == 0), :20] *= 6
    var = pd.DataFrame({"symbol": [f"G{at}" for at in range(n_genes)]}, [f"g{at}" for at in range(n_genes)])
    return ad.AnnData(
        sparse.csr_matrix(rng.poisson(means), dtype="f4"), pd.DataFrame(obs).rename(index=str), var
    )


def bulk_of(cells, **options):
    return tx.pseudobulk(cells, "cell_type", "condition", replicate="donor", **options)


@pytest.fixture(scope="module")
def cells():
    return make_cells()


def test_sums_match_scanpy(cells):
    bulk, theirs = bulk_of(cells), sc.get.aggregate(cells, ["donor", "cell_type", "condition"], "sum")
    assert bulk.dims == ("feature", "donor", "cell_type", "condition") and bulk.shape[1:] == (6, 3, 2)
    for labels, row in zip(
        theirs.obs[list(bulk.dims[1:])].to_dict("records"), theirs.layers["sum"], strict=True
    ):
        np.testing.assert_array_equal(bulk.sel(labels), row)
    assert bulk["n_cells"].sum() == cells.n_obs


def test_annotations_follow_where_they_are_constant(cells):
    bulk = bulk_of(cells)
    assert bulk["age"].dims == ("donor",) and bulk["age"].values.tolist() == list(range(30, 36))
    assert bulk["lane"].sel(donor="d2", condition="stim").values.tolist() == [5, 5, 5]
    assert "umis" not in bulk.coords and bulk["symbol"].dims == ("feature",)


@pytest.mark.parametrize("form", ["csr", "csc", "dense"])
@pytest.mark.parametrize("backing", ["memory", "dask", "backed", "lazy", "h5ad", "zarr"])
def test_every_backing_gives_the_same_sums(form, backing, tmp_path, monkeypatch):
    cells = make_cells(n_cells=300, n_genes=40)
    expected = bulk_of(cells, min_cells=1)
    monkeypatch.setattr(aggregation, "_READ_VALUES", 2000)
    monkeypatch.setattr(aggregation, "_PIECE_VALUES", 300)
    cells.X = cells.X.toarray() if form == "dense" else cells.X.asformat(form)
    path = tmp_path / ("cells.zarr" if backing == "zarr" else "cells.h5ad")
    cells.write_zarr(path) if backing == "zarr" else cells.write_h5ad(path)
    opened = {
        "memory": lambda: cells,
        "dask": lambda: ad.AnnData(da.from_array(cells.X, (70, 25), asarray=False), cells.obs, cells.var),
        "backed": lambda: ad.read_h5ad(path, backed="r"),
        "lazy": lambda: ad.experimental.read_lazy(path),
    }.get(backing, lambda: path)()
    np.testing.assert_array_equal(bulk_of(opened, min_cells=1), expected)


def test_a_view_sums_its_own_cells_and_genes(cells, tmp_path):
    cells.copy().write_h5ad(tmp_path / "cells.h5ad")
    kept = (cells.obs["umis"] > 0.2).to_numpy()
    expected = bulk_of(cells[kept, 5:50].copy())
    for parent in (cells, ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")):
        np.testing.assert_array_equal(bulk_of(parent[kept, 5:50]), expected)


@pytest.mark.parametrize(("value", "dtype"), [(2**23 + 1, "f4"), (2**30, "i8"), (200, "u1")])
@pytest.mark.parametrize("piece", [1, 1000])
def test_large_sums_are_exact(value, dtype, piece, monkeypatch):
    monkeypatch.setattr(aggregation, "_PIECE_VALUES", piece)
    values = sparse.csr_matrix(np.full((31, 1), value, dtype))
    assert aggregation.group_sums(values, np.zeros(31, int), 1).item() == 31 * value


@pytest.mark.parametrize("value", [0.5, -1, np.nan, np.inf])
def test_one_value_that_is_no_count_is_refused(cells, value):
    changed = cells.copy()
    changed.layers["counts"] = cells.X.copy()
    changed.X.data[12345] = value
    with pytest.raises(ValueError, match=r"layer=.*'counts'"):
        bulk_of(changed)
    np.testing.assert_array_equal(bulk_of(changed, layer="counts"), bulk_of(cells))


def test_a_thin_cell_type_is_absent_and_skipped(cells):
    obs = cells.obs
    thin = cells[
        (obs["cell_type"] != "Mono") | (obs["donor"] == "d0") | ((obs["umis"] < 0.1) & (obs["donor"] != "d1"))
    ]
    bulk = bulk_of(thin)
    np.testing.assert_array_equal(bulk.isnull().all("feature"), bulk["n_cells"] < 10)
    assert bulk["age"].dims == ("donor",) and (bulk["n_cells"] == 0).any()
    with pytest.warns(tx.TdfeWarning, match="'Mono' could not be tested"):
        fits = bulk.tdfe.decompose().tdfe.select_within("cell_type", CONTRAST)
    assert list(fits) == ["B", "T/NK"] and "replicates" in fits.tdfe.summary().loc["Mono", "skipped"]
    with pytest.raises(KeyError, match="replicates"):
        fits["Mono"]


@pytest.mark.parametrize("paired", [True, False])
def test_the_response_is_found_in_its_cell_type_alone(paired):
    bulk = bulk_of(make_cells(paired))
    assert bulk["condition"].dims == (("condition",) if paired else ("donor",)) and bulk.notnull().all()
    found = bulk.tdfe.decompose().tdfe.select_within("cell_type", CONTRAST).tdfe.table(selected_only=True)
    assert set(found.index) == {("B", f"g{at}") for at in range(20)} and (found["effect"] > 1).all()


def test_an_unpaired_study_of_one_cell_type_is_a_matrix():
    bulk = tx.pseudobulk(make_cells(paired=False), "condition", replicate="donor")
    assert bulk.dims == ("feature", "sample") and bulk["condition"].values.tolist() == ["ctrl", "stim"] * 3


def test_a_study_with_few_pairs_uses_every_donor():
    cells = make_cells(paired=False)
    cells.obs["donor"] = cells.obs["donor"].astype(str).replace("d1", "d0")
    asked = bulk_of(cells).tdfe.decompose().tdfe.optimize_sd("condition").tdfe.params["optimize_sd"]
    assert (asked["unit"], asked["n_units"], asked["n_paired"]) == ("donor", 5, 1)


def test_unlabelled_cells_are_left_out(cells):
    changed = cells.copy()
    changed.obs.loc[changed.obs_names[:7], "cell_type"] = np.nan
    with pytest.warns(tx.TdfeWarning, match="7 cells have no 'cell_type'"):
        np.testing.assert_array_equal(bulk_of(changed), bulk_of(cells[7:].copy()))


@pytest.mark.parametrize(
    "names", [{"donor": "sample"}, {"condition": "sample"}, {"cell_type": "data"}, {"umis": "n_cells"}]
)
def test_columns_may_have_names_that_results_use(cells, names):
    changed = cells.copy()
    changed.obs = changed.obs.rename(columns=names)
    donor, cell_type, condition = (names.get(name, name) for name in ("donor", "cell_type", "condition"))
    np.testing.assert_array_equal(
        tx.pseudobulk(changed, cell_type, condition, replicate=donor), bulk_of(cells)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicate": "patient"}, "'donor'"),
        ({"replicate": "cell_type"}, "once"),
        ({"replicate": "donor", "layer": "raw"}, "no layer 'raw'"),
        ({"replicate": "donor", "min_cells": 500}, "Lower min_cells"),
        ({"replicate": "donor", "min_cells": 0}, "whole number"),
    ],
)
def test_bad_requests_name_the_remedy(cells, options, message):
    with pytest.raises(ValueError, match=message):
        tx.pseudobulk(cells, "cell_type", **options)


def test_a_damaged_matrix_is_refused(cells):
    changed = cells.copy()
    changed.X.indices[5] = 10**8
    with pytest.raises(ValueError, match="damaged"):
        bulk_of(changed)
