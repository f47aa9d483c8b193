"""A region's depth, genes and gaps, and the QQ plot."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2

import tdfe_xr as tx

GENES = pd.DataFrame(
    [("1", 100, 900, "$A$", "+"), ("1", 500, 5000, "B", "-"), ("1", 10**7, 10**8, "FAR", "+")],
    columns=["chrom", "start", "end", "gene", "strand"],
)


@pytest.fixture(scope="module")
def fit():
    x = tx.datasets.methylation(1500).drop_isel(feature=range(2, 9))
    return x.tdfe.decompose().tdfe.optimize_sd(("group", "case", "control")).tdfe.select()


def test_a_region_shows_depth_and_genes_and_no_line_crosses_a_gap(fit):
    ax = fit.tdfe.pl.region("chr1:0-1000", genes=GENES)
    ax.figure.canvas.draw()
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), [0.5, 100.5, np.nan, 900.5])
    control = fit["data"][:3].sel(sample=fit["group"] == "control")
    means = (control * control["depth"]).sum("sample") / control["depth"].sum("sample")
    np.testing.assert_allclose(ax.lines[0].get_ydata()[[0, 1, 3]], means)
    depth, genes = ax.child_axes
    heights = [segment[1, 1] for segment in depth.collections[0].get_segments()]
    np.testing.assert_allclose(heights, control["depth"].mean("sample"))
    assert [text.get_text() for text in genes.texts] == [r"\$A\$", "B"]
    assert [line.get_marker() for line in genes.lines[1::2]] == ["4", "3"]
    assert not np.isnan(fit.tdfe.pl.region("chr1:0-1000", max_gap=800).lines[0].get_xdata()).any()


def test_the_line_passes_over_a_site_of_very_few_reads(fit):
    x = fit["data"].copy(deep=True)
    x["depth"].values[1] = 1
    thin = x.tdfe.decompose().tdfe.optimize_sd("group")
    line = thin.tdfe.pl.region("chr1:0-1000").lines[0]
    np.testing.assert_array_equal(line.get_xdata(), [0.5, np.nan, 900.5])


def test_a_row_of_regions_is_shaded_and_annotated_genes_are_named(fit):
    row = fit.tdfe.regions().iloc[0]
    ax = fit.tdfe.to_anndata().tdfe.pl.region(row)
    assert (ax.patches[0].get_x(), ax.patches[0].get_width()) == (row["start"], row["end"] - row["start"])
    named = fit.tdfe.annotate_genes(GENES).tdfe.pl.region("chr1:4000-9000")
    assert [text.get_text() for text in named.child_axes[1].texts] == ["B"]
    with pytest.raises(ValueError, match="same assembly"):
        fit.tdfe.pl.region("chr2:0-1000", genes=GENES)


def test_the_qq_plot_has_every_top_p_value_and_the_inflation_factor(fit):
    pvalues, ax = np.sort(fit["pvalue"].dropna("feature")), fit.tdfe.pl.qq()
    expected = -np.log10([(np.arange(50) + 0.5) / len(pvalues), pvalues[:50]]).T
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:50], expected, rtol=1e-5)
    assert ax.texts[0].get_text().endswith(f"{np.median(chi2.isf(pvalues, 1)) / chi2.median(1):.2f}")
