"""Names of points, chosen features, and two contrasts."""

from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import factorial, run, three_groups

import tdfe_xr as tx

B, C = ("group", "b", "a"), ("group", "c", "a")


@pytest.fixture(scope="module")
def fits():
    return three_groups().tdfe.decompose().tdfe.select_contrasts({"b": B, "c": C, "any": "group"})


def assert_names_are_clear(ax, fewest):
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts if text.get_visible()]
    assert len(boxes) >= fewest and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    for box in boxes:
        assert ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max)
        for dots in ax.collections:
            centres = ax.transData.transform(dots.get_offsets())
            gaps = np.hypot(*(centres - np.clip(centres, box.min, box.max)).T)
            assert gaps.min() > np.sqrt(dots.get_sizes().max()) / 2 * ax.figure.dpi / 72


def test_names_cover_neither_points_nor_each_other_at_any_size(fits):
    ax = run(tx.datasets.counts(4000, share=0.2), contrast="group").tdfe.pl.volcano("symbol", 25)
    assert_names_are_clear(ax, 18)
    ax.figure.set(size_inches=(3.2, 3), dpi=170)
    assert_names_are_clear(ax, 8)
    for panel in fits.tdfe.pl.volcano().axes:
        assert_names_are_clear(panel, 5)
    assert_names_are_clear(fits.tdfe.pl.compare(["b", "c"]), 10)


def test_profiles_join_each_donors_values(fits):
    fit = fits["b"]
    figure = fit.tdfe.pl.profiles(["g40", "g3"])
    for ax, name in zip(figure.axes, ["g40", "g3"], strict=True):
        expected = fit.tdfe.normalised().sel(feature=name).values
        lines, dots = ax.collections[-2:]
        assert ax.get_title().startswith(f"{name}\nadjusted P")
        np.testing.assert_allclose(dots.get_offsets()[:, 1], expected)
        np.testing.assert_allclose([line[:, 1] for line in lines.get_segments()], expected.reshape(8, 3))
    assert not fit.tdfe.pl.profiles("g3", pairs=False).axes[0].collections[-2].get_segments()
    by_donor = fit.tdfe.pl.profiles(n=1, by="donor").axes[0]
    assert [text.get_text() for text in by_donor.get_legend().get_texts()] == ["a", "b", "c"]
    assert len(by_donor.collections[-2].get_segments()) == 8
    with pytest.raises(ValueError, match=r"no feature 'TP53'.*label="):
        fit.tdfe.pl.profiles(["g3", "TP53"])


def test_profiles_over_time_follow_each_groups_means():
    x = factorial(strain=["wild", "mutant"], time=[0, 10, 60], repeat=[1, 2])
    ax = (
        x.tdfe.decompose()
        .tdfe.pl.profiles(x.feature.values[:1], "time", color="strain", figure=plt.figure())
        .axes[0]
    )
    assert [list(line.get_xdata()) for line in ax.lines] == [[0, 10, 60]] * 2
    np.testing.assert_allclose([line.get_ydata() for line in ax.lines], x.values[0].reshape(2, 3, 2).mean(2))


def test_two_contrasts_are_matched_by_feature(fits):
    first, second = fits["b"], fits["c"]
    shuffled = type(fits)("contrast")
    shuffled.update({"b": first, "c": second.isel(feature=slice(None, None, -1))})
    ax = shuffled.tdfe.pl.compare()
    both = (first.selected & second.selected).values
    assert ax.get_legend().get_texts()[0].get_text() == f"both: {both.sum()}"
    expected = np.column_stack([first.effect[both], second.effect[both]])
    assert set(map(tuple, ax.collections[-1].get_offsets())) == set(map(tuple, expected))
    with pytest.raises(ValueError, match="two results"):
        fits.tdfe.pl.compare()
