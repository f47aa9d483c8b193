"""Plots that say whether to trust a result: the SD fit, shuffled labels, and an overview."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.plotting import canvas, decomposition, features, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, GREY, SMALL, UP
from tdfe_xr.steps import results
from tdfe_xr.steps.permutation import permutation_check
from tdfe_xr.steps.stored import state

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def sd(fit: xr.Dataset, *, ax: "Sequence[Axes] | None" = None) -> "tuple[Axes, Axes]":
    """The objective against the SD, and the histogram of 1 - P that the SD was fitted to.

    The histogram is that of the Gaussian null. It should be flat but for its last bin, which holds the
    features that differ. Where the SD in use is not the flattest one, both are drawn.

    Parameters
    ----------
    fit
        The result of `optimize_sd`.
    ax
        Two axes, for the curve and the histogram; by default, a new figure. One is split in two.

    Returns
    -------
    tuple of matplotlib.axes.Axes
        The curve's and the histogram's.
    """
    entry = reading.asked(fit)
    left, right = _two_axes(ax)
    reason = {None: "bounded", "naive": "naive"}.get(entry["sd_request"], "fixed")
    marks = [(f"flattest, {entry['flattest_sd']:.3g}", entry["flattest_sd"], DOWN)]
    if entry["sd"] != entry["flattest_sd"]:
        marks.append((f"used ({reason}), {entry['sd']:.3g}", entry["sd"], UP))
    _curve(left, fit, marks)
    _histogram(right, reading.values(fit, schema.HISTOGRAM)[: len(marks)], marks)
    return left, right


def _two_axes(ax: Any) -> "list[Axes]":
    if ax is None:
        ax = canvas.axes(None, (9.5, 3.8))
    pair = list(np.ravel(ax))
    if len(pair) == 1 and (place := pair[0].get_subplotspec()) is not None:
        halves = place.subgridspec(1, 2)
        pair[0].set_subplotspec(halves[0])
        pair.append(pair[0].figure.add_subplot(halves[1]))
    if len(pair) != 2:
        raise ValueError(f"This plot has two panels, so ax= takes two axes, not {len(pair)}.")
    return [canvas.axes(half) for half in pair]


def _curve(ax: "Axes", fit: xr.Dataset, marks: list[tuple[str, float, str]]) -> None:
    from matplotlib import ticker

    entry = reading.asked(fit)
    ax.plot(reading.values(fit, schema.CANDIDATE_SD), reading.values(fit, schema.SIGMA_H), color=DARK, lw=1.2)
    keys = [(label, ax.axvline(value, color=colour, ls="--", lw=1.2)) for label, value, colour in marks]
    canvas.legend(ax, keys, loc="best")
    is_calibrated = entry["statistic"] == schema.CALIBRATED
    objective = "Roughness of the histogram" if is_calibrated else "SD of the bin counts"
    ax.set(xscale="log", xlabel="SD", ylabel=objective, ylim=(0, None))
    decades = np.ptp(np.log10(ax.get_xlim()))
    ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    title = "The SD fit failed" if entry["sd_fit_failed"] else f"SD: {results.describe_sd(entry)}"
    if (outstanding := results.standing_out(fit)) is not None:
        selected = state.count(fit, schema.SELECTED)
        title += f"\n{outstanding:,} of {selected:,} selected stand out at the flattest SD"
    ax.set_title(title, fontsize=10)


def _histogram(ax: "Axes", counts: np.ndarray, marks: list[tuple[str, float, str]]) -> None:
    edges = np.linspace(0, 1, counts.shape[1] + 1)
    # The last bin can hold most of the features, and would flatten the rest, which is what matters.
    top = 1.6 * max(counts[0, :-1].max(), np.quantile(counts[-1, :-1], 0.95), 1)
    keys = []
    for at, ((label, _, colour), row) in enumerate(zip(marks, counts, strict=True)):
        steps = ax.stairs(row, edges, fill=not at, color=colour, alpha=1 if at else 0.55)
        keys.append((f"{label.split(',')[0]}: last bin {row[-1]:,}", steps))
    ax.axhline(counts[0, :-1].mean(), color=DARK, lw=0.8, ls=":")
    canvas.legend(ax, keys, loc="upper left")
    ax.set(xlabel="1 - P", ylabel="Features", xlim=(0, 1.005), ylim=(0, top))
    ax.set_title("Histogram of 1 - P", fontsize=10)


def permutations(fit: xr.Dataset, table: pd.DataFrame | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """The hits with shuffled labels, against those with the true ones.

    Parameters
    ----------
    fit
        The result of `select`.
    table
        What `permutation_check` returned; by default it is run.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    table = permutation_check(fit) if table is None else table
    if not {"hits", "observed", "overlap"} <= set(getattr(table, "columns", ())) or table.empty:
        raise ValueError("This plot takes the table from .tdfe.permutation_check().")
    hits, observed = table["hits"].to_numpy(), int(table["observed"].iloc[0])
    # Shuffles with the same overlap are set side by side, so that each can be seen.
    alike = table.groupby([table["overlap"].round(2), "hits"])["hits"]
    count = alike.transform("size")
    x = table["overlap"] + (alike.cumcount() - (count - 1) / 2) * np.minimum(0.012, 0.08 / count)
    ax = canvas.axes(ax)
    ax.scatter(x, hits, s=30, color=GREY, edgecolors=DARK, linewidths=0.5, zorder=3)
    ax.scatter([1], [observed], s=60, color=UP, zorder=3)
    ax.axhline(observed, color=UP, lw=0.8, ls="--")
    keys = [(f"true labels: {observed:,}", UP), (f"{len(hits)} shuffles: median {np.median(hits):,g}", GREY)]
    canvas.legend(ax, keys, loc="best")
    ax.set_yscale("symlog", linthresh=1, linscale=0.4)
    ax.yaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlim=(-0.06, 1.05), ylim=(-0.3, 2 * max(observed, hits.max(), 5)))
    ax.set(xlabel="Overlap with the true labels", ylabel="Features selected")
    ax.set_title(reading.title(fit), fontsize=10)
    return ax


def overview(
    fit: xr.Dataset, by: str | None = None, label: str | None = None, *, figure: "Figure | None" = None
) -> "Figure":
    """One page: samples, explained variance, the SD fit, the MA plot and the volcano plot.

    Combined layers get the samples, the variance and the layer weights.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`.
    by
        The sample annotation to colour by; by default, the contrast's.
    label
        The feature annotation that names the strongest features.
    figure
        An empty figure to fill; by default, a new one.

    Returns
    -------
    matplotlib.figure.Figure
    """
    entry, is_root = state.after(fit, schema.DECOMPOSE), schema.LAYER_WEIGHT in fit
    if not is_root:
        reading.asked(fit)
    figure = canvas.page(figure, (14, 4 if is_root else 8))
    panels = figure.subplots(1 if is_root else 2, 3, squeeze=False)
    decomposition.samples(fit, by, ax=panels[0, 0])
    decomposition.variance(fit, ax=panels[0, 1])
    if is_root:
        decomposition.layers(fit, ax=panels[0, 2])
        return figure
    features.ma(fit, ax=panels[0, 2])
    sd(fit, ax=list(panels[1, :2]))
    features.volcano(fit, label, ax=panels[1, 2])
    n_tested = state.count(fit, schema.TESTED)
    heading = f"{entry['method']} method; {entry['kind']} data; {n_tested:,} features tested"
    figure.suptitle(heading.capitalize(), fontsize=SMALL + 4)
    return figure
