"""A result that was filtered or cut is read rightly by every method, or refused."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import METHODS, assert_same_statistics, run

import tdfe_xr as tx

CASE = ("group", "case", "control")
CUTS = {
    "where": lambda fit, kept: fit.where(kept),
    "where and drop": lambda fit, kept: fit.where(kept, drop=True),
    "where with zeros": lambda fit, kept: fit.where(kept, 0),
    "where and transpose": lambda fit, kept: fit.where(kept).transpose(),
    "isel": lambda fit, kept: fit.isel(feature=kept.values),
    "anndata": lambda fit, kept: fit.tdfe.to_anndata()[:, kept.values],
}
every_cut = pytest.mark.parametrize("cut", CUTS.values(), ids=CUTS)


@pytest.fixture(scope="module", params=METHODS)
def fit(request):
    x = tx.datasets.histones(3000)
    x = x.assign_coords(feature=[f"bin{number}" for number in range(3000)])
    return run(
        x.tdfe.fold("group", replicate="donor") if request.param == "published" else x, request.param, CASE
    )


@pytest.fixture(scope="module")
def kept(fit):
    """Some of the hits, and some other features."""
    kept = (fit.effect > 0.5).reset_coords(drop=True)
    assert 0 < (kept & fit.selected).sum() < min(kept.sum(), fit.selected.sum())
    return kept


@every_cut
def test_the_rows_that_are_left_are_counted(fit, kept, cut, tmp_path):
    part, whole = cut(fit, kept), fit.tdfe.table()
    left = whole[whole["effect"] > 0.5]
    chosen = left[left["selected"]]
    pd.testing.assert_frame_equal(part.tdfe.table(), left, check_index_type=False)
    pd.testing.assert_frame_equal(part.tdfe.table(selected_only=True), chosen, check_index_type=False)
    subset = part.tdfe.subset()
    assert set(subset.feature.values if isinstance(subset, xr.DataArray) else subset.var_names) == set(
        chosen.index
    )
    summary = part.tdfe.summary()
    assert f"{len(left):,} feature" in summary and "cut from 3,000" in summary
    assert f"Tested:     {len(left):,} " in summary
    assert f"Selected:   {len(chosen)} at an FDR of 0.01 ({len(chosen)} up, 0 down)" in summary
    assert set(part.tdfe.rankings().columns) == set(left.index)
    assert set(part.tdfe.rank_genes_groups()["names"]["case"]) == set(left.index)
    components = part.tdfe.components(resamples=5)
    assert components.pop("above_noise").isna().all()  # the hits alone cannot show the noise
    pd.testing.assert_frame_equal(components, fit.tdfe.components(resamples=5).drop(columns="above_noise"))
    assert len(part.tdfe.tucker().factors[0]) == len(left)
    part.tdfe.to_bed(tmp_path / "hits.bed")
    assert len((tmp_path / "hits.bed").read_text().splitlines()) == len(chosen)
    part.tdfe.save(tmp_path / "part.zarr")
    assert tx.load(tmp_path / "part.zarr").tdfe.summary() == summary


def test_plots_count_the_rows_that_are_left(fit, kept):
    part, chosen = fit.where(kept), int((kept & fit.selected).sum())
    assert f"of {chosen} selected" in part.tdfe.pl.heatmap().get_title()
    assert f"{int(kept.sum())} features tested" in part.tdfe.pl.overview().get_suptitle()
    assert f"{chosen} up" in [text.get_text() for text in part.tdfe.pl.manhattan().get_legend().get_texts()]
    plt.close("all")


@every_cut
def test_what_needs_every_feature_is_refused(fit, kept, cut):
    part, spans = cut(fit, kept), pd.DataFrame({"chrom": ["chr1"], "start": [0], "end": [10**5]})
    calls = (
        lambda: part.tdfe.enrich({"a": fit.feature.values[:99]}),
        lambda: part.tdfe.overlap(spans),
        part.tdfe.regions,
    )
    for call in calls:
        with pytest.raises(ValueError, match=r"background.*whole result"):
            call()
    for call in (part.tdfe.select, part.tdfe.optimize_sd, part.tdfe.permutation_check):
        with pytest.raises(ValueError, match="stale"):
            call()


def test_a_narrower_selection_keeps_the_background(fit, kept):
    narrow = fit.assign(selected=fit.selected & kept)
    for result in (narrow, narrow.where(narrow.tested, drop=True)):
        row = result.tdfe.enrich({"a": fit.feature.values[:999]}).iloc[0]
        assert (row["n_selected"], row["n_tested"]) == (narrow.selected.sum(), fit.tested.sum())


@every_cut
def test_a_cut_that_keeps_all_or_nothing(fit, kept, cut):
    again = cut(fit, kept | True).tdfe.optimize_sd(CASE).tdfe.select()
    assert_same_statistics(again if isinstance(again, xr.Dataset) else again.tdfe.to_xarray(), fit)
    nothing = cut(fit, kept & False)
    assert nothing.tdfe.table().empty and "Selected:   0 " in nothing.tdfe.summary()
    assert not nothing.tdfe.subset().shape[0 if isinstance(nothing, xr.Dataset) else 1]


def test_cut_samples(fit):
    dim = fit["data"].dims[1]
    wanted = fit[dim] != fit[dim][0].item()
    for part in (fit.isel({dim: slice(1, None)}), fit.where(wanted), fit.where(wanted, drop=True)):
        pd.testing.assert_frame_equal(part.tdfe.table(), fit.tdfe.table(means=False))
        np.testing.assert_array_equal(part.tdfe.subset(), fit.tdfe.subset()[:, 1:])
        for call in (part.tdfe.components, part.tdfe.tucker, part.tdfe.to_anndata, part.tdfe.optimize_sd):
            with pytest.raises(ValueError, match="stale"):
                call()


def test_what_cannot_be_read_is_refused(fit, kept):
    for part in (fit.where(fit["data"] > 3), fit.where(kept, 1)):
        with pytest.raises(ValueError, match="Mask whole features"):
            part.tdfe.table()
    with pytest.raises(ValueError, match="single feature"):
        fit.isel(feature=0).tdfe.table()
    with pytest.raises(ValueError, match="stale"):
        fit.isel(rank=slice(2)).tdfe.optimize_sd(CASE)


def test_a_masked_layer_of_a_tree():
    tree = run(tx.combine(tx.datasets.layers(1000)), contrast=CASE)
    whole = tree["rna"].tdfe.table()
    rna = tree["rna"].to_dataset(inherit=False)
    tree["rna"] = rna.where(rna.effect > 1)
    table = tree.tdfe.table(selected_only=True)
    assert set(table.index[table["layer"] == "rna"]) == set(
        whole.index[whole["selected"] & (whole["effect"] > 1)]
    )
