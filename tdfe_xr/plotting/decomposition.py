"""Plots of the decomposition: samples, vectors, explained variance, core and layer weights."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.messages import check_choice
from tdfe_xr.methods.choice import CONSTANT, positions
from tdfe_xr.plotting import canvas, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, SMALL, UP, literal
from tdfe_xr.steps.labelled.labels import annotations, column_of, sample_table
from tdfe_xr.steps.stored import state

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS, _MOST_COLUMNS, _MOST_NAMED = 20, 12, 12


def samples(
    fit: xr.Dataset,
    by: str | None = None,
    components: Sequence[int] | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """The samples on two components, coloured by an annotation.

    Parameters
    ----------
    fit
        The result of `decompose`. A tensor's samples are placed on its feature components.
    by
        A sample annotation; by default, the contrast's.
    components
        Two numbers; by default, the first two components that are not the same in all samples.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    state.check_all_samples(fit)
    table, places = _sample_places(fit)
    by = reading.default_annotation(fit, table) if by is None else by
    column = None if by is None else column_of(table, by)
    if components is None:
        pair = list(np.argsort(hosvd.constancy(places) > CONSTANT, kind="stable")[:2])
    elif len(pair := positions(components, places.shape[1], "The decomposition")) != 2:
        raise ValueError(f"components takes two different numbers, such as (2, 3), not {components!r}.")
    ax = canvas.axes(ax)
    x, y = places[:, pair[0]], places[:, pair[1]] if pair[1:] else np.zeros(len(places))
    canvas.dots(ax, x, y, column, float(np.clip(3000 / len(x), 6, 60)))
    if len(x) <= _MOST_NAMED:
        ax.margins(0.12)
        canvas.name_points(ax, np.column_stack([x, y]), [literal(name, 20) for name in table.index])
    shares = _shares(fit)
    for axis, at in zip((ax.xaxis, ax.yaxis), pair, strict=False):
        share = f" ({_percent(shares[at])})" if at < len(shares) else ""
        axis.set_label_text(f"Component {at + 1}{share}")
    ax.set_title("Samples", fontsize=10)
    return ax


def _sample_places(fit: xr.Dataset) -> tuple[pd.DataFrame, np.ndarray]:
    """The samples' annotations and components. A tensor, and a layer of a tree, have only their loadings."""
    if schema.DATA not in fit:
        table = annotations(fit, _modes(fit))
        return table.set_axis(table[schema.SAMPLE]), reading.values(fit, schema.vectors(schema.SAMPLE))
    present = state.flat(fit, schema.PRESENT)
    is_cohort = schema.vectors(schema.SAMPLE) in fit and schema.CORE not in fit
    places = state.flat(fit, schema.vectors(schema.SAMPLE) if is_cohort else schema.LOADINGS)
    return sample_table(fit[schema.DATA])[present], hosvd.unit_columns(places)[present]


def _shares(fit: xr.Dataset) -> np.ndarray:
    """The explained variance; for a layer of a tree, that of its own components."""
    if schema.EXPLAINED in fit or schema.LOADINGS not in fit:
        _modes(fit)
        return reading.values(fit, schema.EXPLAINED)
    power = hosvd.lengths(state.flat(fit, schema.LOADINGS)) ** 2
    return power[:10] / power.sum()


def _modes(fit: xr.Dataset) -> list[str]:
    """The sample modes. The root of a tree has their vectors, but no data."""
    modes = list(state.dims_of(fit)[1:]) if schema.DATA in fit else [schema.SAMPLE]
    if schema.vectors(modes[0]) not in fit:
        raise ValueError(
            "There are no sample vectors here. Layers that share samples have them in tree.tdfe.pl, and "
            "cohorts that share features in tree[name].tdfe.pl."
        )
    return modes


def vectors(fit: xr.Dataset, by: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Every vector of one sample mode, side by side, to choose ``component=`` by eye.

    Parameters
    ----------
    fit
        The result of `decompose`.
    by
        A tensor's mode, or an annotation that lies along one; by default, the contrast's.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    state.after(fit, schema.DECOMPOSE)
    tables = {mode: annotations(fit, [mode]) for mode in _modes(fit)}
    owners = {name: mode for mode, table in tables.items() for name in table}
    if by is None:
        by = reading.default_annotation(fit, pd.concat(tables.values(), axis=1))
    else:
        check_choice("by", by, owners)
    mode = owners.get(by, list(tables)[-1])
    entries = fit[schema.vectors(mode)].transpose(mode, ...).values[:, :_MOST_BARS]
    size, count = entries.shape
    column = None if by is None else tables[mode][by]
    codes = np.zeros(size) if column is None else canvas.groups(column)[0]
    ranks = np.argsort(np.argsort(codes, kind="stable"))
    x = np.arange(1, count + 1) + ((ranks + 0.5) / size - 0.5)[:, None] * 0.75

    ax = canvas.axes(ax, (7, 3.6))
    repeated = None if column is None else column.repeat(count)
    canvas.dots(ax, x.ravel(), entries.ravel(), repeated, float(np.clip(400 / size, 4, 50)))
    for number in range(2, count + 1, 2):
        ax.axvspan(number - 0.5, number + 0.5, color="#f2f2f2", lw=0)
    ax.axhline(0, color=DARK, lw=0.6)
    ax.set(xticks=range(1, count + 1), xlim=(0.5, count + 0.5), xlabel=f"Component of {literal(mode)}")
    ax.set_ylabel("Entry in the vector")
    return ax


def variance(fit: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """The share of the variance that each component explains, on a log scale if the first dwarfs the rest.

    Parameters
    ----------
    fit
        The result of `decompose`.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    state.after(fit, schema.DECOMPOSE)
    shares = _shares(fit)[:_MOST_BARS]
    numbers = np.arange(1, len(shares) + 1)
    ax = canvas.axes(ax)
    bars = ax.bar(numbers, 100 * shares, color=DOWN, log=bool(shares.max() > 20 * np.median(shares)))
    labels = list(map(_percent, shares))
    ax.bar_label(bars, labels, fontsize=SMALL - 1, padding=2, rotation=90 * (len(shares) > 10))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set(xticks=numbers, xlabel="Component", ylabel="Explained variance (%)", ymargin=0.1)
    return ax


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else f"{100 * share:.1g}%"


def core(fit: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """How strongly each feature component is tied to the strongest sets of sample components.

    The entry that the published method used is outlined.

    Parameters
    ----------
    fit
        The result of `decompose`.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    from matplotlib.patches import Rectangle

    state.after(fit, schema.DECOMPOSE)
    if schema.CORE not in fit:
        raise ValueError(
            "There is no core here. A tree has one at its root, by the kernel or stacked strategy."
        )
    dims = state.dims_of(fit) if schema.DATA in fit else (schema.SAMPLE, schema.INNER, schema.LAYER)
    sizes = np.abs(fit[schema.CORE].transpose(*map(schema.component, dims)).values)[:_MOST_BARS]
    combinations = list(product(*(range(1, size + 1) for size in sizes.shape[1:])))
    sizes = sizes.reshape(len(sizes), -1)
    entry = state.params(fit).get(schema.OPTIMIZE_SD, {})
    used = np.zeros(len(combinations), dtype=bool)
    if "feature_component" in entry:
        chosen = set(product(*(np.atleast_1d(entry["chosen_component"][mode]) for mode in dims[1:])))
        used = np.array([numbers in chosen for numbers in combinations])
    shown = np.sort(np.lexsort([-sizes.max(axis=0), ~used])[:_MOST_COLUMNS])

    ax = canvas.axes(ax)
    low, high = sizes.max() / 1000, sizes.max()
    image = ax.imshow(sizes[:, shown].clip(low), cmap="Blues", norm="log", vmin=low, vmax=high, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="|G|")
    for column in np.flatnonzero(used[shown]):
        for number in np.atleast_1d(entry["feature_component"]):
            ax.add_patch(Rectangle((column - 0.5, number - 1.5), 1, 1, fill=False, ec=UP, lw=2))
    labels = [", ".join(map(str, combinations[at])) for at in shown]
    ax.set_xticks(range(len(shown)), labels, rotation=90 * (len(dims) > 2))
    ax.set_yticks(range(len(sizes)), list(map(str, range(1, len(sizes) + 1))))
    ax.set(xlabel=f"Component of {literal(', '.join(dims[1:]))}", ylabel=f"Component of {literal(dims[0])}")
    ax.set_title("Core", fontsize=10)
    return ax


def layers(fit: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """Each layer's weight in the shared decomposition.

    Parameters
    ----------
    fit
        Combined layers, after `decompose`.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    state.after(fit, schema.DECOMPOSE)
    if schema.LAYER_WEIGHT not in fit:
        raise ValueError(
            "There are no layer weights here. They are at the root of layers that combine joined by sample."
        )
    weights = fit[schema.LAYER_WEIGHT]
    ax = canvas.axes(ax, (5.6, 1.4 + 0.35 * weights.size))
    bars = ax.barh(range(weights.size), weights.values, color=DOWN)
    ax.bar_label(bars, fmt="%.2f", fontsize=SMALL, padding=2)
    ax.set_yticks(range(weights.size), [literal(name, 30) for name in weights[schema.LAYER].values])
    ax.set(xlabel="Layer weight", xmargin=0.12, ylim=(weights.size - 0.4, -0.6))
    return ax
