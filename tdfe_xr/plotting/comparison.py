"""Plots that set a collection's results side by side."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import check_choice, check_count
from tdfe_xr.plotting import canvas, features, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, GREY, SMALL, UP, literal, wrapped
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import FitsByLevel, common_rows, label_of, summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Keys = Sequence[Any] | None
_MOST_PANELS = 48
_MOST_LABELS = 60  # rows or columns that can still be named
_MOST_COUNTS = 12  # results whose overlaps can still be written in their cells


def overview(fits: FitsByLevel, label: str | None = None, *, figure: "Figure | None" = None) -> "Figure":
    """One page: the hits of each result, the overlap of their lists, and the strongest features' effects.

    Parameters
    ----------
    fits
        A collection of results.
    label
        The feature annotation that names the strongest features.
    figure
        An empty figure to fill; by default, a new one.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = canvas.page(figure, overview_size(fits))
    left, right = figure.subfigures(1, 2, squeeze=False)[0]
    above, below = left.subplots(2, height_ratios=(2, 3))
    hits(fits, ax=above)
    overlap(fits, ax=below)
    heatmap(fits, label, ax=right.subplots())
    return figure


def overview_size(fits: FitsByLevel) -> tuple[float, float]:
    """Inches that leave room for the results' names."""
    extra = max(min(len(fits) + len(fits.skipped), _MOST_LABELS) - 8, 0)
    return 14 + 0.2 * extra, 8 + 0.3 * extra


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
    fits = _chosen(fits, keys)
    table = summary(fits).reindex(columns=["selected", "up", "down"])
    selected, up, down = table.astype("Float64").to_numpy(float, na_value=np.nan).T
    ax = canvas.axes(ax, (7, 1.6 + 0.3 * min(len(table), _MOST_LABELS)))
    bars = {
        "down": (-down, DOWN),
        "up": (up, UP),
        "either way": (np.where(np.isnan(up), selected, np.nan), DARK),
    }
    bars = {name: bar for name, bar in bars.items() if not np.isnan(bar[0]).all()}
    for name, (counts, colour) in bars.items():
        rows = np.flatnonzero(~np.isnan(counts))
        ax.barh(rows, counts[rows], 0.7, color=colour)
        for row in rows if len(table) <= _MOST_LABELS else ():
            _beside(ax, f"{abs(counts[row]):,.0f}", counts[row], row, is_left=name == "down")
    for row in np.flatnonzero(np.isnan(selected)) if len(table) <= _MOST_LABELS else ():
        _beside(ax, "not tested", 0, row, is_left=False)
    low, high = np.nanmax([0, *down]), np.nanmax([1, *up, *selected[np.isnan(up)]])
    ax.axvline(0, color=DARK, lw=0.6)
    ax.set(xlim=(-low - 0.14 * (low + high), high + 0.14 * (low + high)), ylim=(len(table) - 0.4, -0.6))
    ax.locator_params("x", nbins=6, integer=True)
    ax.xaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
    ax.set_xlabel(f"Features selected{_at_fdr(fits)}")
    _name_results(ax.yaxis, [*fits, *fits.skipped])
    place = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0, "handletextpad": 0}
    canvas.legend(ax, [(name, colour) for name, (_, colour) in bars.items()], ncols=3, **place)
    return ax


def _beside(ax: "Axes", text: str, x: float, y: Any, is_left: bool) -> None:
    offset, side = ((-3, 0), "right") if is_left else ((3, 0), "left")
    ax.annotate(text, (x, y), offset, textcoords="offset points", ha=side, va="center", fontsize=SMALL)


def volcano(
    fits: FitsByLevel,
    label: str | None = None,
    n: int = 5,
    *,
    keys: Keys = None,
    ncols: int | None = None,
    figure: "Figure | None" = None,
) -> "Figure":
    """A volcano plot of each result. Those whose effects are of one kind share their axes.

    Parameters
    ----------
    fits
        A collection of results.
    label
        The feature annotation that names the strongest features; by default, their ids.
    n
        How many selected features to name in each panel.
    keys
        The results to show, in order; by default, all. There may be 48.
    ncols
        Panels in a row; by default, as many as fill a page.
    figure
        An empty figure to fill; by default, a new one.

    Returns
    -------
    matplotlib.figure.Figure
    """
    fits = _chosen(fits, keys)
    labels = _labels(fits, label)
    named = {key: features.named_points(fit, labels[key], n) for key, fit in fits.items()}
    figure, panels = _panels(fits, ncols, figure)
    highest: dict[Any, float] = {}
    for fit in fits.values():
        own = np.fmax.reduce(reading.values(fit, schema.NEG_LOG10_P))
        highest[_units(fit)] = np.fmax(highest.get(_units(fit), 1), own)
    for key, fit in fits.items():
        ax, top = panels[key], highest[_units(fit)]
        features.scale_strength(ax, top)
        features.strength_cloud(ax, fit, reading.values(fit, schema.EFFECT))
        ax.set(
            xlabel=reading.effect_label(fit), ylim=(0, top * (1.08 if ax.get_yscale() == "linear" else 1.4))
        )
    for key, ax in panels.items():  # names go where there is room on the final axes
        canvas.name_points(ax, *named[key])
    return _titled(figure, panels)


def ma(
    fits: FitsByLevel, *, keys: Keys = None, ncols: int | None = None, figure: "Figure | None" = None
) -> "Figure":
    """An MA plot of each result. Those whose effects are of one kind share their axes.

    Parameters
    ----------
    fits
        A collection of results.
    keys, ncols, figure
        As for `volcano`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    fits = _chosen(fits, keys)
    figure, panels = _panels(fits, ncols, figure)
    for key, ax in panels.items():
        features.ma(fits[key], ax=ax)
    return _titled(figure, panels)


def _units(fit: xr.Dataset) -> tuple[reading.Scale, bool]:
    return reading.scale(fit), reading.is_shared_signal(fit)


def _panels(
    fits: FitsByLevel, ncols: int | None, figure: "Figure | None"
) -> tuple["Figure", dict[Any, "Axes"]]:
    if len(fits) > _MOST_PANELS:
        raise ValueError(f"{len(fits):,} panels are too many. Choose at most {_MOST_PANELS} with keys=.")
    if ncols is None:
        ncols = len(fits) if len(fits) <= 3 else int(np.ceil(np.sqrt(len(fits))))
    check_count("ncols", ncols)
    nrows = -(-len(fits) // ncols)
    figure = canvas.page(figure, (3.8 * ncols, 3.4 * nrows))
    grid, panels = figure.add_gridspec(nrows, ncols), {}
    first: dict[Any, Axes] = {}
    for at, (key, fit) in enumerate(fits.items()):
        like = first.get(_units(fit))
        panels[key] = canvas.axes(figure.add_subplot(grid[at], sharex=like, sharey=like))
        first.setdefault(_units(fit), panels[key])
    return figure, panels


def _titled(figure: "Figure", panels: dict[Any, "Axes"]) -> "Figure":
    for key, ax in panels.items():
        ax.set_title(wrapped(label_of(key), 40), fontsize=10, pad=20)
    return figure


def heatmap(
    fits: FitsByLevel,
    label: str | None = None,
    n: int = 40,
    statistic: Literal["effect", "zscore"] = schema.EFFECT,
    *,
    keys: Keys = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The effects, in every result, of each one's strongest features. A dot marks where one is selected.

    Parameters
    ----------
    fits
        A collection of results.
    label
        The feature annotation that names the rows; by default, their ids.
    n
        The most features to show. The results take turns to choose one.
    statistic
        ``"effect"``, or ``"zscore"``, which also compares layers whose effects have different units.
    keys
        The results to show, in order; by default, all.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    from matplotlib import colormaps

    check_choice("statistic", statistic, (schema.EFFECT, schema.ZSCORE))
    check_count("n", n)
    fits = _chosen(fits, keys)
    numbers = common_rows(fits.values())
    shown, names = _top_features(fits, numbers, label, n)
    width, height = (min(count, _MOST_LABELS) for count in (len(fits), len(shown)))
    ax = canvas.axes(ax, (4.5 + 0.35 * width, 3 + 0.12 * height))
    if not len(shown):
        return canvas.note(ax, "No feature is selected")
    values, selected = np.full((len(shown), len(fits)), np.nan), np.zeros((len(shown), len(fits)), bool)
    for column, (fit, own) in enumerate(zip(fits.values(), numbers, strict=True)):
        _, places, rows = np.intersect1d(shown, own, assume_unique=True, return_indices=True)
        values[places, column] = reading.values(fit, statistic)[rows]
        selected[places, column] = reading.values(fit, schema.SELECTED)[rows]
    limit = np.percentile(np.abs(values[selected]), 95)
    is_signed = any(reading.asked(fit)["n_directions"] == 1 for fit in fits.values())
    scale = colormaps["RdBu_r" if is_signed else "Reds"].with_extremes(bad=GREY)
    image = ax.imshow(
        values, scale, vmin=-limit * is_signed, vmax=limit, aspect="auto", interpolation="nearest"
    )
    if max(values.shape) <= _MOST_LABELS:
        rows, columns = np.nonzero(selected)
        ax.scatter(columns, rows, s=5, c=np.where(np.abs(values[selected]) > 0.6 * limit, "white", DARK))
    names = names if len(names) <= _MOST_LABELS else []
    ax.set_yticks(range(len(names)), names, fontsize=SMALL - 1)
    _name_results(ax.xaxis, list(fits))
    units = {reading.effect_label(fit) for fit in fits.values()}
    effect = units.pop() if len(units) == 1 else "Effect, in each result's units"
    _finish_matrix(
        ax, image, effect if statistic == schema.EFFECT else "z-score", "both" if is_signed else "max"
    )
    ax.set_title(
        f"Dots: selected{_at_fdr(fits)}" + "; grey: not tested" * bool(np.isnan(values).any()), size=10
    )
    return ax


def _top_features(
    fits: FitsByLevel, numbers: list[np.ndarray], label: str | None, n: int
) -> tuple[np.ndarray, list[str]]:
    """The features' common numbers and their names, grouped by the result that chose them."""
    labels = _labels(fits, label)
    chooser: dict[int, tuple[int, int]] = {}
    for turn in zip_longest(*(features.strongest(fit, n) for fit in fits.values())):
        for at, row in enumerate(turn):
            if row is not None and len(chooser) < n:
                chooser.setdefault(numbers[at][row], (at, row))
    shown, names = [], []
    for at, (key, fit) in enumerate(fits.items()):
        if len(rows := np.array([row for by, row in chooser.values() if by == at], np.intp)):
            rows = rows[np.argsort(reading.values(fit, schema.ZSCORE)[rows] < 0, kind="stable")]
            shown += numbers[at][rows].tolist()
            names += reading.feature_names(fit, rows, labels[key])
    return np.array(shown, np.intp), names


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
    fits = _chosen(fits, keys)
    members = _members(fits)
    common = (members @ members.T).toarray()
    either = np.add.outer(common.diagonal(), common.diagonal()) - common
    shares = common / np.maximum(either, 1)
    side = 0.5 * min(len(fits), _MOST_COUNTS) + 0.12 * min(len(fits), _MOST_LABELS)
    ax = canvas.axes(ax, (4.5 + side, 2.5 + side))
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="nearest")
    for (row, column), count in np.ndenumerate(common) if len(fits) <= _MOST_COUNTS else ():
        colour = "white" if shares[row, column] > 0.55 else DARK
        ax.text(column, row, f"{count:,}", ha="center", va="center", fontsize=SMALL - 1, color=colour)
    for axis in (ax.xaxis, ax.yaxis):
        _name_results(axis, list(fits))
    _finish_matrix(ax, image, "Share of the union (Jaccard)", "neither")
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
    fits = _chosen(fits, keys)
    members = _members(fits).astype(bool)
    sets, counts = np.unique(members.T.toarray(), axis=0, return_counts=True)
    largest, height = np.argsort(-counts, kind="stable")[:n], 0.4 + 0.3 * min(len(fits), _MOST_LABELS)
    figure = canvas.page(figure, (4 + 0.35 * min(len(largest), _MOST_LABELS), 3 + height))
    if not len(largest):
        canvas.note(canvas.axes(figure.subplots()), "No feature is selected")
        return figure
    above, below = map(canvas.axes, figure.subplots(2, sharex=True, height_ratios=(2.6, height)))
    bars = above.bar(range(len(largest)), counts[largest], 0.7, color=DARK)
    above.bar_label(bars, fmt="{:,.0f}", fontsize=SMALL - 1)
    above.set_ylabel("Features in exactly these")
    above.set_title(f"{len(largest):,} of {len(counts):,} combinations{_at_fdr(fits)}", fontsize=10)
    for at, inside in enumerate(sets[largest]):
        below.plot([at] * len(fits), range(len(fits)), "o", color="#dedede")
        below.plot([at] * inside.sum(), np.flatnonzero(inside), "o-", color=DARK)
    below.set(xticks=[], ylim=(len(fits) - 0.5, -0.5))
    _name_results(below.yaxis, list(fits))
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


def _chosen(fits: FitsByLevel, keys: Keys) -> FitsByLevel:
    if keys is not None:
        chosen = FitsByLevel(fits.names)
        for key in [keys] if isinstance(keys, str) or (isinstance(keys, tuple) and keys in fits) else keys:
            chosen[key] = fits[key]
        fits = chosen
    if not fits:
        raise ValueError("There are no results to plot. Name at least one in keys=.")
    return fits


def _labels(fits: FitsByLevel, label: str | None) -> dict[Any, str | None]:
    """Layers that lack the annotation go by their ids. If all do, it is asked for, which is an error."""
    having = {key for key, fit in fits.items() if label in fit.coords}
    return {key: label if key in having or not having else None for key in fits}


def _at_fdr(fits: FitsByLevel) -> str:
    rates = {state.after(fit, schema.SELECT)["fdr"] for fit in fits.values()}
    return f" at an FDR of {rates.pop():g}" if len(rates) == 1 else ""


def _name_results(axis: Any, keys: list[Any]) -> None:
    if len(keys) > _MOST_LABELS:
        axis.set_ticks([])
        axis.set_label_text(f"{len(keys):,} results, in order")
        return
    labels = list(map(label_of, keys))
    # The annotation that starts every name, as for all pairs, is said once.
    head, colon, _ = labels[0].partition(": ")
    if colon and all(text.startswith(head + colon) for text in labels):
        labels = [text.removeprefix(head + colon) for text in labels]
        axis.set_label_text(literal(head, 40))
    texts = [wrapped(text, 30, 2) if len(keys) <= 8 else literal(text, 44) for text in labels]
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if axis.axis_name == "x" else {}
    axis.set_ticks(range(len(keys)), texts, fontsize=SMALL, **slant)


def _finish_matrix(ax: "Axes", image: Any, label: str, extend: str) -> None:
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.5, extend=extend)
    bar.set_label(label, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
