"""Annotations reach the result whole, and mistakes in them are named."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import (
    CONTRAST,
    METHODS,
    assert_same_statistics,
    awkward,
    gaussian,
    hits,
    negative_binomial,
    power,
    run,
)

import tdfe_xr as tx

both = pytest.mark.parametrize("method", METHODS)


def frames():
    x = gaussian(2000)
    return x.to_pandas(), pd.DataFrame({"id": x["sample"].values, "group": x.group.values})


@both
def test_sheet_order_does_not_matter(method):
    values, sheet = frames()
    assert_same_statistics(*(run(tx.from_matrix(values, s), method) for s in (sheet, sheet[::-1])))


def test_samples_missing_or_listed_twice_are_named():
    values, sheet = frames()
    with pytest.raises(ValueError, match="'s03' is not in the sample sheet"):
        tx.from_matrix(values, sheet.drop(3))
    with pytest.raises(ValueError, match="'s03' is listed twice"):
        tx.from_matrix(values, pd.concat([sheet, sheet[3:4]]))
    with pytest.raises(ValueError, match="features x samples"):
        tx.from_matrix(values.values.T, sheet)


@both
def test_misspellings_list_the_real_names(method):
    fit = gaussian(2000).tdfe.decompose(method)
    with pytest.raises(ValueError, match=r"'grup'.*'group', 'donor'"):
        fit.tdfe.optimize_sd(("grup", "b", "a"))
    with pytest.raises(ValueError, match=r"'B'.*'a', 'b'"):
        fit.tdfe.optimize_sd(("group", "B", "a"))
    with pytest.raises(ValueError, match="components 1 to 10"):
        fit.tdfe.optimize_sd(component=0)


@both
@pytest.mark.parametrize(("replicate", "cell"), [("donor", "d3_b"), (None, "4_b")])
def test_a_cell_without_a_sample_is_absent(method, replicate, cell, tmp_path):
    x = gaussian(2000, 4, shift=8)[:, :7]
    tensor = x.tdfe.fold("group", replicate=replicate)
    assert tensor.shape == (2000, 4, 2) and tensor[:, 3, 1].isnull().all()
    assert tensor["sample"].values[3, 1] is None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "No component matches")
        fit = run(tensor, method)
        others = [
            run(data, method) for data in (x.chunk(feature=500).tdfe.fold("group", replicate=replicate),)
        ]
        adata = run(x.tdfe.to_anndata().tdfe.fold("group", replicate=replicate), method)
    assert f"'{cell}'" in fit.tdfe.summary() and power(fit) > 0.8
    unfolded = fit.tdfe.to_anndata()
    assert sorted(unfolded.obs_names) == sorted(x["sample"].values) and not np.isnan(unfolded.X).any()
    for other in (*others, adata.tdfe.to_xarray(), unfolded[::-1].copy().tdfe.to_xarray()):
        assert_same_statistics(other, fit)
    fit.tdfe.save(tmp_path / "fit.zarr")
    assert tx.load(tmp_path / "fit.zarr").tdfe.summary() == fit.tdfe.summary()


def test_crowded_and_mostly_empty_folds_explain_themselves():
    x = gaussian(100, 4)
    twice = x.assign_coords(donor=("sample", ["d0", "d0", "d2", "d3", "d0", "d1", "d2", "d3"]))
    for modes, replicate in ((["group"], "donor"), (["donor", "group"], None)):
        with pytest.raises(ValueError, match=r"(?s)donor=d0, group=a\) has 2.*flat matrix"):
            twice.tdfe.fold(*modes, replicate=replicate)
    unpaired = x.assign_coords(donor=x["sample"].variable.to_base_variable())
    with pytest.raises(ValueError, match=r"(?s)mostly empty.*donor=s00, group=b\) is empty.*flat matrix"):
        unpaired.tdfe.fold("group", replicate="donor")


@both
def test_a_confounded_covariate_is_named(method):
    x = gaussian(2000)
    x = x.assign_coords(lab=("sample", list("xxyyyzzzzz")), dose=("sample", np.repeat([0.5, 2.0], 5)))
    for name in ("lab", "dose"):
        with pytest.raises(ValueError, match=f"'{name}' is confounded"):
            run(x, method, covariates=["donor", name])


def test_fold_goes_by_annotation():
    x = gaussian(50, 4)[:, [5, 0, 3, 6, 1, 7, 2, 4]]
    for data in (x, x.chunk(sample=3), x.T):
        tensor = data.tdfe.fold("group", replicate="donor", feature_dim="feature")
        assert tensor.dims == ("feature", "donor", "group")
        cell = tensor.sel(donor="d2", group="b")
        assert cell["sample"] == "s06"
        np.testing.assert_array_equal(cell, x.sel(sample="s06"))


@both
@pytest.mark.parametrize("folded", [False, True])
def test_annotations_survive_every_step_and_a_store(method, folded, tmp_path):
    x, sheet, genes = awkward()
    stages = [x.tdfe.fold("group", replicate="donor") if folded else x]
    stages.append(stages[-1].tdfe.decompose(method))
    stages.append(stages[-1].tdfe.optimize_sd(CONTRAST))
    stages.append(stages[-1].tdfe.select())
    for number, stage in enumerate(stages):
        stage.tdfe.save(tmp_path / f"{number}.zarr")
        loaded = tx.load(tmp_path / f"{number}.zarr")
        xr.testing.assert_identical(loaded, stage)
        adata = loaded.tdfe.to_anndata()
        pd.testing.assert_frame_equal(
            adata.obs.loc[sheet.index, sheet.columns], sheet, check_index_type=False
        )
        pd.testing.assert_frame_equal(adata.var[genes.columns], genes, check_index_type=False)
    table = loaded.tdfe.table()
    pd.testing.assert_frame_equal(
        table.loc[genes.index, genes.columns], genes, check_index_type=False, check_names=False
    )
    assert set(loaded.tdfe.subset().coords) == set(stages[0].coords)
    pd.testing.assert_frame_equal(loaded.tdfe.table(selected_only=True), table[table["selected"]])


def test_any_dataarray_works():
    x = gaussian(2000)
    plain = xr.DataArray(x.values.T, dims=("well", "probe"), coords={"score": ("probe", np.arange(2000))})
    plain = plain.assign_coords(group=("well", pd.Categorical(x.group.values)))
    fit = plain.tdfe.decompose(feature_dim="probe").tdfe.optimize_sd(CONTRAST).tdfe.select()
    assert_same_statistics(fit, run(x))
    table = fit.tdfe.table()
    assert fit.well_vectors.dims == ("well", "well_component")
    np.testing.assert_array_equal(table["feature_score"], table.index)
    assert fit.tdfe.to_anndata().tdfe.select(0.05).var["tdfe_selected"].sum() >= fit.selected.sum()


def test_steps_clear_later_ones_and_name_skipped_ones():
    x = gaussian(2000)
    fit = run(x)
    assert "selected" not in fit.tdfe.optimize_sd(component=2)
    assert "pvalue" not in fit.tdfe.decompose()
    assert "selected" in fit
    assert np.shares_memory(fit["data"].values, x.values)
    with pytest.raises(ValueError, match=r"\.tdfe\.decompose\(\)"):
        x.tdfe.optimize_sd()
    with pytest.raises(ValueError, match=r"\.tdfe\.optimize_sd\(\)"):
        x.tdfe.decompose().tdfe.select()
    with pytest.raises(ValueError, match="stale"):
        fit.isel(sample=slice(8)).tdfe.optimize_sd(CONTRAST)


@both
@pytest.mark.parametrize("fold", [{}, {"fold": "group"}, {"fold": "group", "replicate": "donor"}])
def test_anndata_gives_the_xarray_result(method, fold, tmp_path):
    x, sheet, genes = awkward()
    adata = x.tdfe.to_anndata()
    assert adata.tdfe.decompose(method, **fold).tdfe.optimize_sd(CONTRAST).tdfe.select() is adata
    expected = run(x.tdfe.fold("group", replicate=fold.get("replicate")) if fold else x, method)
    assert_same_statistics(adata.tdfe.to_xarray(), expected)
    pd.testing.assert_frame_equal(adata.obs, sheet, check_index_type=False)
    pd.testing.assert_frame_equal(adata.var[genes.columns], genes, check_index_type=False)
    assert set(adata.tdfe.subset().var_names) == hits(expected)
    assert adata.obsm["X_tdfe"].shape == (8, 8)
    assert np.ptp(adata.obsm["X_tdfe"][:, 1] * np.repeat([1, -1], 4)) < 0.3 * np.ptp(
        adata.obsm["X_tdfe"][:, 1]
    )

    del adata.obs["mg/kg"]  # anndata itself refuses the name
    with ad.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(tmp_path / "a.h5ad")
        adata.write_zarr(tmp_path / "a.zarr")
    for back in (ad.read_h5ad(tmp_path / "a.h5ad"), ad.read_zarr(tmp_path / "a.zarr")):
        assert_same_statistics(back.tdfe.to_xarray(), expected)
        assert_same_statistics(back.tdfe.optimize_sd(CONTRAST).tdfe.select().tdfe.to_xarray(), expected)


def test_a_folded_result_goes_on_as_anndata():
    tensor = gaussian(2000).tdfe.fold("group", replicate="donor").sortby("donor", ascending=False)
    adata = tensor.tdfe.decompose().tdfe.to_anndata()
    assert_same_statistics(adata.tdfe.optimize_sd(CONTRAST).tdfe.select().tdfe.to_xarray(), run(tensor))
    adata = gaussian(2000).tdfe.to_anndata().tdfe.fold("group", replicate="donor")
    assert adata.tdfe.decompose().tdfe.to_xarray()["data"].dims == tensor.dims


def test_a_changed_anndata_is_stale():
    adata = gaussian(2000).tdfe.to_anndata().tdfe.decompose()
    logged = adata.copy()
    logged.X = logged.X / 2
    for changed in (adata[:8], adata[:, :1500], logged):
        with pytest.raises(ValueError, match="stale"):
            changed.tdfe.optimize_sd(CONTRAST)
    view = adata[:8]
    view.tdfe.decompose()
    assert adata.tdfe.params["decompose"]["shape"] == [2000, 10]


def test_layer_key_and_copy():
    adata = negative_binomial(3000).tdfe.to_anndata()
    adata.layers["counts"], adata.X = adata.X, np.log1p(adata.X)
    logs = adata.tdfe.decompose(copy=True).tdfe.params["decompose"]
    assert (logs["layer"], logs["kind"], logs["transform"]) == (None, "logged", "none")
    assert not adata.uns
    adata.tdfe.decompose(layer="counts", key_added="raw").tdfe.optimize_sd(CONTRAST, key_added="raw")
    counts = adata.tdfe.to_xarray(key="raw").tdfe.params["decompose"]
    assert (counts["layer"], counts["transform"]) == ("counts", "log2(x / size_factor + 1)")
    assert "layers['counts']" in adata.tdfe.summary(key="raw")
    assert "raw_pvalue" in adata.var and "X_raw" in adata.obsm
    with pytest.raises(ValueError, match=r"'count'.*'counts'"):
        adata.tdfe.decompose(layer="count")


def test_obs_and_var_may_share_a_name():
    adata = gaussian(2000).tdfe.to_anndata()
    adata.obs["total"], adata.var["total"] = 1.0, 2.0
    back = adata.tdfe.to_xarray().tdfe.to_anndata()
    assert (back.obs["total"] == 1).all() and (back.var["total"] == 2).all()


def test_annotations_named_like_results_answer_to_their_own_names():
    adata = negative_binomial(3000).tdfe.to_anndata()
    adata.obs = adata.obs.rename(columns={"donor": "sample", "group": "direction"}).assign(size_factor=1.0)
    question = {"contrast": ("direction", "b", "a")}
    paired = run(adata.copy(), covariates="sample", **question)
    adata.tdfe.decompose(fold="direction", replicate="sample").tdfe.optimize_sd(**question).tdfe.select()
    assert adata.var["tdfe_selected"].equals(paired.var["tdfe_selected"])
    assert paired.tdfe.permutation_check(3)["hits"].median() == 0
    assert list(adata.tdfe.to_xarray().tdfe.to_anndata().obs) == list(adata.obs)
    assert (adata.tdfe.decompose(size_factors="size_factor").tdfe.to_xarray()["size_factor"] == 1).all()


def test_repeated_and_missing_feature_ids_are_kept(tmp_path):
    values, sheet = frames()
    ids = ["TP53", "TP53", None, *values.index[3:]]
    run(tx.from_matrix(values.set_axis(ids), sheet)).tdfe.save(tmp_path / "fit.zarr")
    table = tx.load(tmp_path / "fit.zarr").tdfe.table()
    assert (len(table), len(table.loc["TP53"]), table.index.isna().sum()) == (2000, 2, 1)


def test_levels_of_an_annotation_named_sample_are_its_own():
    x = gaussian(2000, n=6)
    sheet = pd.DataFrame({"group": x.group.values, "sample": ["u", "v"] * 6}, x["sample"].values)
    fits = tx.from_matrix(x.values, sheet).tdfe.decompose().tdfe.select_within("sample", CONTRAST)
    assert list(fits) == ["u", "v"]
    assert fits["u"].tdfe.pl.heatmap().images[0].get_array().shape[1] == 6
