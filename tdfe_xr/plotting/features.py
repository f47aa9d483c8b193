"""Plots of the features' statistics: MA, volcano and heatmap."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.plotting import canvas, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, GREY, SMALL, UP, literal
from tdfe_xr.steps import state
from tdfe_xr.steps.labels import column_of
from tdfe_xr.steps.results import strongest_first

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LABELS = 60  # rows or columns of a heatmap that can still be named


def ma(fit: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """Each feature's effect against its mean signal.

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
    labels = {"ylabel": reading.effect_label(fit), "xlabel": reading.signal_label(fit)}
    ax = canvas.axes(ax)
    feature_cloud(ax, fit, reading.values(fit, schema.MEAN), reading.values(fit, schema.EFFECT))
    ax.axhline(0, color=DARK, lw=0.6)
    ax.set(**labels)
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
    xlabel = reading.effect_label(fit)
    effect, strength = reading.values(fit, schema.EFFECT), reading.values(fit, schema.NEG_LOG10_P)
    rows = _strongest(fit, n) if schema.SELECTED in fit else np.arange(0)
    names = reading.feature_names(fit, rows, label)
    ax = canvas.axes(ax)
    feature_cloud(ax, fit, effect, strength)
    ax.set(xlabel=xlabel, ylabel="-log10 P")
    _name_points(ax, np.column_stack([effect[rows], strength[rows]]), names)
    return ax


def feature_cloud(ax: "Axes", fit: xr.Dataset, x: np.ndarray, y: np.ndarray, pale: Any = False) -> None:
    """All features in grey, or a lighter grey where ``pale``, under the selected ones in colour."""
    cells = canvas.grid_cells(x, y)
    selected = reading.values(fit, schema.SELECTED) if schema.SELECTED in fit else np.zeros(len(x), bool)
    canvas.cloud(ax, x, y, cells, ~(selected | pale), GREY)
    canvas.cloud(ax, x, y, cells, ~selected & pale, "#dedede")
    ax.set_title(reading.title(fit), fontsize=10, pad=20)
    if schema.SELECTED not in fit:
        return
    sides = [("selected", selected, UP)]
    if reading.asked(fit)["n_directions"] == 1:
        higher = reading.values(fit, schema.ZSCORE) > 0
        sides = [("up", selected & higher, UP), ("down", selected & ~higher, DOWN)]
    for _, shown, colour in sorted(sides, key=lambda side: -side[1].sum()):
        canvas.cloud(ax, x, y, cells, shown, colour)
    keys = [(f"{shown.sum():,} {name}", colour) for name, shown, colour in sides]
    keys.append((f"FDR {state.after(fit, schema.SELECT)['fdr']:g}", "none"))
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0, "handletextpad": 0}
    canvas.legend(ax, keys, ncols=3, columnspacing=0.5, **place)


def _strongest(fit: xr.Dataset, n: int) -> np.ndarray:
    rows = np.flatnonzero(reading.values(fit, schema.SELECTED))
    return rows[strongest_first(reading.values(fit, schema.NEG_LOG10_P)[rows])[: max(n, 0)]]


def _name_points(ax: "Axes", points: np.ndarray, names: list[str]) -> None:
    """Put each name at the first free place around its point. Sizes are in typographic points."""
    ax.autoscale_view()
    size = ax.bbox.size * 72 / ax.figure.dpi
    taken: list[tuple[float, float, float]] = []
    for point, (x, y), name in zip(points, ax.transLimits.transform(points) * size, names, strict=True):
        width = 0.66 * SMALL * len(name)
        for dx, dy in ((dx, dy) for dy in (0, 9, -9, 18, -18) for dx in (5, -5)):
            left, level = x + (dx if dx > 0 else dx - width), y + dy
            inside = 0 < left < size[0] - width and 0 < level < size[1] - 3
            if inside and not any(
                abs(level - at) < SMALL + 1 and a < left + width and left < b for a, b, at in taken
            ):
                taken.append((left, left + width, level))
                line = {"arrowstyle": "-", "lw": 0.4, "shrinkA": 0, "shrinkB": 1, "relpos": (dx < 0, 0.5)}
                style = {"ha": "left" if dx > 0 else "right", "va": "center", "fontsize": SMALL - 1}
                ax.annotate(
                    name,
                    point,
                    (dx, dy),
                    textcoords="offset points",
                    arrowprops=line if dy else None,
                    **style,
                )
                break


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
    total = state.after(fit, schema.SELECT)["n_selected"]
    by = reading.default_annotation(fit, table) if by is None else by
    columns = [column_of(table, name) for name in ([by] if isinstance(by, str) else by or ())]
    rows = _strongest(fit, n)
    rows = rows[np.argsort(reading.values(fit, schema.ZSCORE)[rows] < 0, kind="stable")]
    names = reading.feature_names(fit, rows, label)
    ax = canvas.axes(ax, (7.5, 2.6 + 0.12 * min(len(rows), _MOST_LABELS)))
    if not len(rows):
        return canvas.note(ax, "No feature is selected")

    order = np.lexsort([np.arange(len(table)), *(canvas.groups(column)[0] for column in columns[::-1])])
    levels = pd.DataFrame(state.transform_of(fit).apply(reading.data_rows(fit, rows))[:, samples[order]].T)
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
