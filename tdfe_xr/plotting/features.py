"""Plots of the features' statistics: MA, volcano and heatmap."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.plotting import canvas, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, GREY, SMALL, UP, literal
from tdfe_xr.steps.labelled.labels import column_of
from tdfe_xr.steps.results import strongest_rows
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINEAR_STRENGTH = 80
_MOST_LABELS = 60  # rows or columns of a heatmap that can still be named


def ma(fit: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """Each feature's effect against its mean signal; for signal that all samples share, its z-score.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    shared = reading.is_shared_signal(fit)
    ax = canvas.axes(ax)
    y = reading.values(fit, schema.ZSCORE if shared else schema.EFFECT)
    feature_cloud(ax, fit, reading.values(fit, schema.MEAN), y)
    ax.axhline(0, color=DARK, lw=0.6)
    ax.set(xlabel=reading.scale(fit).mean, ylabel="z-score" if shared else reading.effect_label(fit))
    return ax


def volcano(fit: xr.Dataset, label: str | None = None, n: int = 10, *, ax: "Axes | None" = None) -> "Axes":
    """Each feature's -log10 P against its effect.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`.
    label
        The feature annotation that names the strongest features; by default, their ids.
    n
        How many selected features to name. A name that finds no room is left out.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    xlabel, (points, names) = reading.effect_label(fit), named_points(fit, label, n)
    ax = canvas.axes(ax)
    strength_cloud(ax, fit, reading.values(fit, schema.EFFECT))
    ax.set_xlabel(xlabel)
    canvas.name_points(ax, points, names)
    return ax


def named_points(fit: xr.Dataset, label: str | None, n: int) -> tuple[np.ndarray, list[str]]:
    """Where the strongest selected features lie in a volcano plot, and their names."""
    rows = strongest(fit, n) if schema.SELECTED in fit else np.arange(0)
    places = [reading.values(fit, name)[rows] for name in (schema.EFFECT, schema.NEG_LOG10_P)]
    return np.column_stack(places), reading.feature_names(fit, rows, label)


def feature_cloud(ax: "Axes", fit: xr.Dataset, x: np.ndarray, y: np.ndarray, pale: Any = False) -> None:
    """All features in grey, or a lighter grey where ``pale``, under the selected ones in colour."""
    pixels = canvas.grid_pixels(x, ax.yaxis.get_transform().transform(y))
    selected = reading.values(fit, schema.SELECTED) if schema.SELECTED in fit else False
    canvas.cloud(ax, x, y, np.where(selected, -1, pixels), np.broadcast_to(pale, len(x)), [GREY, "#dedede"])
    ax.set_title(reading.title(fit), fontsize=10, pad=20)
    ax.locator_params("x", nbins=6)
    if schema.SELECTED not in fit:
        return
    lower = reading.values(fit, schema.ZSCORE) < 0
    canvas.cloud(ax, x, y, np.where(selected, pixels, -1), lower, [UP, DOWN])
    selection_legend(ax, fit)


def selection_legend(ax: "Axes", fit: xr.Dataset) -> None:
    """Say above the axes how many features are selected."""
    total, up = state.count(fit, schema.SELECTED), state.count_up(fit)
    keys = [(f"{up:,} up", UP), (f"{total - up:,} down", DOWN)]
    keys = keys if reading.asked(fit)["n_directions"] == 1 else [(f"{total:,} selected", UP)]
    fdr = state.after(fit, schema.SELECT)["fdr"]
    canvas.legend(ax, [*keys, (f"FDR {fdr:g}", "none")], ncols=3, columnspacing=0.5, **canvas.ABOVE)


def strength_cloud(ax: "Axes", fit: xr.Dataset, x: np.ndarray, pale: Any = False) -> None:
    """`feature_cloud` of -log10 P, whose axis turns logarithmic where a few features dwarf the rest."""
    strength = reading.values(fit, schema.NEG_LOG10_P)
    scale_strength(ax, np.fmax.reduce(strength))
    feature_cloud(ax, fit, x, strength, pale)
    ax.set(ylabel="-log10 P", ymargin=0.08)
    ax.set_ylim(bottom=0)


def scale_strength(ax: "Axes", highest: float) -> None:
    """Choose the scale of an axis of -log10 P."""
    if highest > _LINEAR_STRENGTH:
        ax.set_yscale("symlog", linthresh=10)
        ax.yaxis.set_major_formatter("{x:,.0f}")


def strongest(fit: xr.Dataset, n: int) -> np.ndarray:
    """The rows of the ``n`` strongest selected features."""
    rows = np.flatnonzero(reading.values(fit, schema.SELECTED))
    return rows[strongest_rows(reading.values(fit, schema.NEG_LOG10_P)[rows], n)]


def heatmap(
    fit: xr.Dataset,
    by: str | Sequence[str] | None = None,
    label: str | None = None,
    n: int = 40,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """The strongest selected features in each sample, transformed, and standardised row by row.

    Parameters
    ----------
    fit
        The result of `select`.
    by
        Sample annotations that order the columns and colour them; by default, the contrast's.
    label
        The feature annotation that names the rows; by default, their ids.
    n
        The most features to show.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    from matplotlib import colormaps

    table, samples = reading.compared_samples(fit)
    state.after(fit, schema.SELECT)
    total = state.count(fit, schema.SELECTED)
    by = reading.default_annotation(fit, table) if by is None else by
    columns = [column_of(table, name) for name in ([by] if isinstance(by, str) else by or ())]
    rows = strongest(fit, n)
    rows = rows[np.argsort(reading.values(fit, schema.ZSCORE)[rows] < 0, kind="stable")]
    names = reading.feature_names(fit, rows, label)
    ax = canvas.axes(ax, (7.5, 2.6 + 0.12 * min(len(rows), _MOST_LABELS)))
    if not len(rows):
        return canvas.note(ax, "No feature is selected")

    order = np.lexsort([np.arange(len(table)), *(canvas.groups(column)[0] for column in columns[::-1])])
    levels = pd.DataFrame(Fit(fit).transform.apply(reading.data_rows(fit, rows))[:, samples[order]].T)
    standard = ((levels - levels.mean()) / levels.std(ddof=0).replace(0, 1)).to_numpy().T
    scale = colormaps["RdBu_r"].with_extremes(bad=GREY)
    image = ax.imshow(standard, cmap=scale, vmin=-2.5, vmax=2.5, aspect="auto", interpolation="nearest")
    ids = [literal(name, 24) for name in table.index[order]]
    for axis, texts, rotation in ((ax.yaxis, names, 0), (ax.xaxis, ids, 90)):
        texts = texts if len(texts) <= _MOST_LABELS else []
        axis.set_ticks(range(len(texts)), texts, fontsize=SMALL - 1, rotation=rotation)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.04, 0, 0.025, 0.22)))
    bar.set_label("Row z-score", fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
    top = _annotation_strips(ax, [column.iloc[order] for column in columns], len(rows))
    ax.set_title(f"{len(rows):,} of {total:,} selected; {reading.title(fit)}", fontsize=10, y=top)
    return ax


def _annotation_strips(ax: "Axes", columns: list[pd.Series], rows: int) -> float:
    """A band of colours above the heatmap for each annotation. Returns where the bands end."""
    from matplotlib.colors import to_rgba_array

    height = 1 / np.clip(rows + 2, 10, 40)
    keys: list[tuple[str, Any]] = []
    for at, column in enumerate(columns):
        codes, own = canvas.groups(column, skip=len(keys))
        strip = ax.inset_axes((0, 1 + height * (at + 0.3), 1, height * 0.9))
        colours = to_rgba_array([colour for _, colour in own])
        strip.imshow(colours[codes][None], aspect="auto", interpolation="nearest")
        strip.set_xticks([])
        strip.set_yticks([0], [literal(column.name, 24)], fontsize=SMALL)
        strip.tick_params(length=0)
        strip.spines[:].set_visible(False)
        shown = own[:: -(-len(own) // 4)] if canvas.is_continuous(column) else own
        keys += [(f"{column.name}: {name}" if columns[1:] else name, colour) for name, colour in shown]
    if keys:
        canvas.legend(ax, keys)
    return 1 + height * (len(columns) + 0.3)
