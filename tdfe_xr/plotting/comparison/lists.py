"""The results' lists of features: their sizes and their overlaps."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tdfe_xr import schema
from tdfe_xr.messages import check_count
from tdfe_xr.plotting import canvas, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, SMALL, UP
from tdfe_xr.plotting.comparison.shared import (
    MOST_LABELS,
    Keys,
    at_fdr,
    chosen_fits,
    finish_matrix,
    name_results,
)
from tdfe_xr.steps.stored.collection import FitsByLevel, common_rows, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_COUNTS = 12  # results whose overlaps can still be written in their cells


def hits(fits: FitsByLevel, *, keys: Keys = None, ax: "Axes | None" = None) -> "Axes":
    """How many features each result selects, up and down. A test of several levels has no direction.

    Parameters
    ----------
    fits
        A collection of results.
    keys
        The results to show, in order; by default, all.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    fits = chosen_fits(fits, keys)
    table = summary(fits).reindex(columns=["selected", "up", "down"])
    selected, up, down = table.astype("Float64").to_numpy(float, na_value=np.nan).T
    ax = canvas.axes(ax, (7, 1.6 + 0.3 * min(len(table), MOST_LABELS)))
    bars = {
        "down": (-down, DOWN),
        "up": (up, UP),
        "either way": (np.where(np.isnan(up), selected, np.nan), DARK),
    }
    bars = {name: bar for name, bar in bars.items() if not np.isnan(bar[0]).all()}
    for name, (counts, colour) in bars.items():
        rows = np.flatnonzero(~np.isnan(counts))
        ax.barh(rows, counts[rows], 0.7, color=colour)
        for row in rows if len(table) <= MOST_LABELS else ():
            _beside(ax, f"{abs(counts[row]):,.0f}", counts[row], row, is_left=name == "down")
    for row in np.flatnonzero(np.isnan(selected)) if len(table) <= MOST_LABELS else ():
        _beside(ax, "not tested", 0, row, is_left=False)
    low, high = np.nanmax([0, *down]), np.nanmax([1, *up, *selected[np.isnan(up)]])
    ax.axvline(0, color=DARK, lw=0.6)
    ax.set(xlim=(-low - 0.14 * (low + high), high + 0.14 * (low + high)), ylim=(len(table) - 0.4, -0.6))
    ax.locator_params("x", nbins=6, integer=True)
    ax.xaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
    ax.set_xlabel(f"Features selected{at_fdr(fits)}")
    name_results(ax.yaxis, [*fits, *fits.skipped])
    canvas.legend(ax, [(name, colour) for name, (_, colour) in bars.items()], ncols=3, **canvas.ABOVE)
    return ax


def _beside(ax: "Axes", text: str, x: float, y: Any, is_left: bool) -> None:
    offset, side = ((-3, 0), "right") if is_left else ((3, 0), "left")
    ax.annotate(text, (x, y), offset, textcoords="offset points", ha=side, va="center", fontsize=SMALL)


def overlap(fits: FitsByLevel, *, keys: Keys = None, ax: "Axes | None" = None) -> "Axes":
    """How many selected features each pair of results has in common, shaded by their share of both lists.

    Parameters
    ----------
    fits
        A collection of results. Layers are matched by their features' ids.
    keys
        The results to show, in order; by default, all.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    fits = chosen_fits(fits, keys)
    members = _members(fits)
    common = (members @ members.T).toarray()
    either = np.add.outer(common.diagonal(), common.diagonal()) - common
    shares = common / np.maximum(either, 1)
    side = 0.5 * min(len(fits), _MOST_COUNTS) + 0.12 * min(len(fits), MOST_LABELS)
    ax = canvas.axes(ax, (4.5 + side, 2.5 + side))
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    for (row, column), count in np.ndenumerate(common) if len(fits) <= _MOST_COUNTS else ():
        colour = "white" if shares[row, column] > 0.55 else DARK
        ax.text(column, row, f"{count:,}", ha="center", va="center", fontsize=SMALL - 1, color=colour)
    for axis in (ax.xaxis, ax.yaxis):
        name_results(axis, list(fits))
    finish_matrix(ax, image, "Share of the union (Jaccard)", "neither")
    ax.set_title("Features selected in both", fontsize=10)
    return ax


def upset(fits: FitsByLevel, n: int = 20, *, keys: Keys = None, figure: "Figure | None" = None) -> "Figure":
    """An UpSet plot: how many features are selected in exactly each combination of the results.

    Parameters
    ----------
    fits
        A collection of results. Layers are matched by their features' ids.
    n
        How many of the largest combinations to show.
    keys
        The results to show, in order; by default, all.
    figure
        An empty figure to fill; by default, a new one.

    Returns
    -------
    matplotlib.figure.Figure
    """
    check_count("n", n)
    fits = chosen_fits(fits, keys)
    members = _members(fits).astype(bool)
    sets, counts = np.unique(members.T.toarray(), axis=0, return_counts=True)
    largest, height = np.argsort(-counts, kind="stable")[:n], 0.4 + 0.3 * min(len(fits), MOST_LABELS)
    figure = canvas.page(figure, (4 + 0.35 * min(len(largest), MOST_LABELS), 3 + height))
    if not len(largest):
        canvas.note(canvas.axes(figure.subplots()), "No feature is selected")
        return figure
    above, below = map(canvas.axes, figure.subplots(2, sharex=True, height_ratios=(2.6, height)))
    bars = above.bar(range(len(largest)), counts[largest], 0.7, color=DARK)
    above.bar_label(bars, fmt="{:,.0f}", fontsize=SMALL - 1)
    above.set_ylabel("Features in exactly these")
    above.set_title(f"{len(largest):,} of {len(counts):,} combinations{at_fdr(fits)}", fontsize=10)
    for at, inside in enumerate(sets[largest]):
        below.plot([at] * len(fits), range(len(fits)), "o", color="#dedede")
        below.plot([at] * inside.sum(), np.flatnonzero(inside), "o-", color=DARK)
    below.set(xticks=[], ylim=(len(fits) - 0.5, -0.5))
    name_results(below.yaxis, list(fits))
    below.tick_params(length=0)
    below.spines[:].set_visible(False)
    return figure


def _members(fits: FitsByLevel) -> Any:
    """A sparse matrix of the results x the features that any of them selects."""
    from scipy import sparse

    numbers = common_rows(fits.values())
    lists = [
        own[reading.values(fit, schema.SELECTED)] for fit, own in zip(fits.values(), numbers, strict=True)
    ]
    union, columns = np.unique(np.concatenate(lists), return_inverse=True)
    rows = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    return sparse.csr_array((np.ones(len(rows), int), (rows, columns)), (len(lists), len(union)))
