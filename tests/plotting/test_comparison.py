"""The plots of a collection."""

import numpy as np
import pytest
from helpers import three_groups

import tdfe_xr as tx
from tdfe_xr.steps.stored.collection import FitsByLevel

B, C, ODD = ("group", "b", "a"), ("group", "c", "a"), r"_$\frac{$"


@pytest.fixture(scope="module")
def fits():
    fits = three_groups().tdfe.decompose().tdfe.select_contrasts({ODD: B, "c": C, "any": "group"})
    fits.skipped["thin"] = "No replicates."
    return fits


def texts(items):
    return [item.get_text() for item in items]


def test_hits_are_the_summarys(fits):
    ax, table = fits.tdfe.pl.hits(), fits.tdfe.summary()
    down, up, either = ([bar.get_width() for bar in bars] for bars in ax.containers)
    assert (down, up) == (list(-table["down"].dropna()), list(table["up"].dropna()))
    assert either == [table.loc["any", "selected"]] and "not tested" in texts(ax.texts)


@pytest.mark.parametrize("plot", ["volcano", "ma"])
def test_panels_share_axes_that_hold_every_point(fits, plot):
    figure = getattr(fits.tdfe.pl, plot)(keys=["c", ODD])
    figure.draw_without_rendering()  # fails if a name is taken for mathematics
    assert [ax.get_title() for ax in figure.axes] == ["c", ODD.replace("$", r"\$")]
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in figure.axes}) == 1
    for ax in figure.axes:
        points = np.vstack([cloud.get_offsets() for cloud in ax.collections])
        assert (points.min(0) >= ax.viewLim.min).all() and (points.max(0) <= ax.viewLim.max).all()


def test_the_heatmap_has_each_results_effects(fits):
    ax = fits.tdfe.pl.heatmap(n=9)
    names = texts(ax.get_yticklabels())
    expected = np.column_stack([fit.effect.sel(feature=names) for fit in fits.values()])
    np.testing.assert_allclose(ax.images[0].get_array(), expected)
    assert len(names) == 9 and {fit.tdfe.table().index[0] for fit in fits.values()} <= set(names)


def test_overlaps_match_layers_by_id():
    x = three_groups()
    fits = tx.combine({"all": x, "tail": x[:9:-1]}).tdfe.decompose().tdfe.select_contrasts({"b": B})
    first, second = (set(fit.feature.values[fit.selected]) for fit in fits.values())
    both = len(first & second)
    assert texts(fits.tdfe.pl.overlap().texts) == list(map(str, [len(first), both, both, len(second)]))
    bars = [bar.get_height() for bar in fits.tdfe.pl.upset().axes[0].patches]
    assert bars[:2] == [both, len(first - second)] and both >= 20


def test_nothing_selected_and_bad_keys(fits):
    empty = FitsByLevel("contrast")
    empty[ODD] = fits["c"].assign(selected=fits["c"].selected & False)
    for figure in (empty.tdfe.pl.overview(), empty.tdfe.pl.upset()):
        figure.draw_without_rendering()
        assert "No feature is selected" in [text for ax in figure.axes for text in texts(ax.texts)]
    with pytest.raises(KeyError, match="No replicates"):
        fits.tdfe.pl.ma(keys=["thin"])
    with pytest.raises(ValueError, match="no feature annotation 'symbol'"):
        fits.tdfe.pl.heatmap("symbol")


@pytest.mark.parametrize(
    ("asked", "title"),
    [
        (
            {"contrast": B, "interaction": ("tissue", "lung")},
            "group: b against a, by tissue: lung against the rest",
        ),
        ({"contrast": ("group", {"a": 1, "b": -0.5, "c": -0.5})}, "group: a - 0.5 b - 0.5 c"),
        ({"design": "~ tissue * group"}, "tissue:group"),
        ({"contrast": B, "within": {"tissue": "lung"}}, "group: b against a, in lung"),
    ],
)
def test_a_single_results_title_says_what_was_tested(fits, asked, title):
    assert fits["c"].tdfe.optimize_sd(**asked).tdfe.pl.ma().get_title() == title
