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
from tdfe_xr.steps.components.spectrum import variance_of_samples
from tdfe_xr.steps.components.table import by_component, variance_explained
from tdfe_xr.steps.labelled.labels import annotations, column_of, sample_table
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS, _MOST_COLUMNS, _MOST_NAMED = 20, 12, 12


def samples(
    fit: xr.Dataset,
    by: str | None = None,
    components: Sequence[int] | None = None,
    *,
    mode: str | None = None,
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
    mode
        A tensor's mode, such as the donor, to place its levels on its own components instead.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    state.check_all_samples(fit)
    whose, table, places, shares = _sample_places(fit, mode)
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
    for axis, at in zip((ax.xaxis, ax.yaxis), pair, strict=False):
        axis.set_label_text(f"Component {at + 1} of {literal(whose)} ({reading.percent(shares[at])})")
    ax.set_title(literal(mode or "Samples"), fontsize=10)
    return ax


def _sample_places(fit: xr.Dataset, mode: str | None) -> tuple[str, pd.DataFrame, np.ndarray, np.ndarray]:
    """Whose components, the annotations, the components and their explained variance.

    A tensor's samples, and those of a layer of a tree, have only their loadings.
    """
    if (
        mode is not None
        or schema.DATA not in fit
        or (fit[schema.DATA].ndim == 2 and schema.vectors(state.dims_of(fit)[1]) in fit)
    ):
        mode, vectors, shares = reading.mode_components(fit, mode)
        table = annotations(fit, [mode])
        table = table.set_axis(table[mode]) if mode in table else table
        present = (
            state.flat(fit, schema.PRESENT)
            if schema.DATA in fit and fit[schema.DATA].ndim == 2
            else slice(None)
        )
        return mode, table[present], vectors[present], shares
    read = Fit(fit)
    count = fit.sizes.get(schema.component(str(read.x.dims[0])), 10)
    return (
        str(read.x.dims[1]) if read.x.ndim == 2 else "all samples",
        sample_table(read.x)[read.present],
        hosvd.unit_columns(read.loadings[:, :count])[read.present],
        variance_of_samples(read, count),
    )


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
    tables = {mode: annotations(fit, [mode]) for mode in reading.sample_modes(fit)}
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


def variance(
    fit: xr.Dataset, by: str | None = None, *, mode: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """The share of the variation around the features' means that each component explains.

    Parameters
    ----------
    fit
        The result of `decompose`.
    by
        An annotation or a mode, such as the cell type, or ``"layer"`` for a tree: the share in each level.
    mode
        Whose components. By default the feature components, but with ``by`` the replicates'.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    state.check_all_samples(fit)
    if by is not None:
        return _variance_by_level(
            variance_explained(fit, mode, by) if schema.DATA in fit else _of_layers(fit, by), ax
        )
    whose, _, _, shares = _sample_places(fit, mode)
    numbers = np.arange(1, len(shares := shares[:_MOST_BARS]) + 1)
    ax = canvas.axes(ax)
    bars = ax.bar(numbers, 100 * shares, color=DOWN)
    labels = list(map(reading.percent, shares))
    ax.bar_label(bars, labels, fontsize=SMALL - 1, padding=2, rotation=90 * (len(shares) > 10))
    ax.set(
        xticks=numbers, xlabel=f"Component of {literal(whose)}", ylabel="Explained variance (%)", ymargin=0.1
    )
    return ax


def _of_layers(root: xr.Dataset, by: str) -> pd.DataFrame:
    check_choice("by", by, [schema.LAYER])
    if schema.LAYER_EXPLAINED not in root:
        raise ValueError(
            "This tree has no variance by layer. Decompose layers that share samples, or do so again."
        )
    shares = root[schema.LAYER_EXPLAINED].transpose(..., schema.LAYER).values
    return by_component(
        np.column_stack([shares.mean(axis=1), shares]), schema.SAMPLE, by, root[by].values.tolist()
    )


def _variance_by_level(table: pd.DataFrame, ax: "Axes | None") -> "Axes":
    shares = 100 * table.iloc[:_MOST_BARS].to_numpy().T
    ax = canvas.axes(ax, (3 + 0.45 * shares.shape[1], min(1.4 + 0.32 * len(shares), 12)))
    image = ax.imshow(shares, cmap="Blues", vmin=0, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Explained variance (%)")
    for (row, column), share in np.ndenumerate(shares) if len(shares) <= 2 * _MOST_BARS else ():
        colour = "white" if share > 0.6 * np.nanmax(shares) else DARK
        ax.text(
            column,
            row,
            f"{share:.0f}" * bool(share == share),
            ha="center",
            va="center",
            fontsize=SMALL,
            color=colour,
        )
    ax.axhline(0.5, color="white", lw=3)
    ax.set_xticks(range(shares.shape[1]), list(map(str, table.index[:_MOST_BARS])))
    ax.set_yticks(range(len(shares)), [literal(level, 24) for level in table.columns], fontsize=SMALL)
    ax.set_xlabel(f"Component of {literal(str(table.index.name).removesuffix(schema.component('')))}")
    ax.set_ylabel(literal(table.columns.name))
    return ax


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
