"""The same features' effects in several results."""

from itertools import zip_longest
from typing import TYPE_CHECKING, Literal

import numpy as np

from tdfe_xr import schema
from tdfe_xr.messages import check_choice, check_count, listing
from tdfe_xr.plotting import canvas, features, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, GREY, SMALL, wrapped
from tdfe_xr.plotting.comparison.shared import (
    MOST_LABELS,
    Keys,
    at_fdr,
    chosen_fits,
    finish_matrix,
    labels_of,
    name_results,
)
from tdfe_xr.steps.results import strongest_rows
from tdfe_xr.steps.stored.collection import FitsByLevel, common_rows, label_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BOTH = "#6a3d9a"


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
    fits = chosen_fits(fits, keys)
    numbers = common_rows(fits.values())
    shown, names = _top_features(fits, numbers, label, n)
    width, height = (min(count, MOST_LABELS) for count in (len(fits), len(shown)))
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
    if max(values.shape) <= MOST_LABELS:
        rows, columns = np.nonzero(selected)
        ax.scatter(columns, rows, s=5, c=np.where(np.abs(values[selected]) > 0.6 * limit, "white", DARK))
    names = names if len(names) <= MOST_LABELS else []
    ax.set_yticks(range(len(names)), names, fontsize=SMALL - 1)
    name_results(ax.xaxis, list(fits))
    units = {reading.effect_label(fit) for fit in fits.values()}
    effect = units.pop() if len(units) == 1 else "Effect, in each result's units"
    finish_matrix(
        ax, image, effect if statistic == schema.EFFECT else "z-score", "both" if is_signed else "max"
    )
    ax.set_title(
        f"Dots: selected{at_fdr(fits)}" + "; grey: not tested" * bool(np.isnan(values).any()), size=10
    )
    return ax


def _top_features(
    fits: FitsByLevel, numbers: list[np.ndarray], label: str | None, n: int
) -> tuple[np.ndarray, list[str]]:
    """The features' common numbers and their names, grouped by the result that chose them."""
    labels = labels_of(fits, label)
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


def compare(
    fits: FitsByLevel,
    keys: Keys = None,
    label: str | None = None,
    n: int = 10,
    statistic: Literal["effect", "zscore"] = schema.EFFECT,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Each feature's effect in one result against that in another, coloured by where it is selected.

    To be selected in only one is no evidence that the two effects differ: ``interaction=`` tests that. Two
    contrasts with a group in common share its noise, and so correlate even by chance.

    Parameters
    ----------
    fits
        A collection of results. Layers are matched by their features' ids.
    keys
        The two results, for x and y. A collection of two needs none.
    label
        The feature annotation that names the strongest features; by default, their ids.
    n
        How many selected features to name.
    statistic
        ``"effect"``, or ``"zscore"``, which also compares layers whose effects have different units.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_choice("statistic", statistic, (schema.EFFECT, schema.ZSCORE))
    if len(pair := chosen_fits(fits, keys)) != 2:
        raise ValueError(f"This plot compares two results. Name them in keys=, from: {listing(fits)}.")
    first, second = pair.values()
    numbers = common_rows([first, second])
    _, *rows = np.intersect1d(numbers[0], numbers[1], assume_unique=True, return_indices=True)

    def both(name: str) -> list[np.ndarray]:
        return [reading.values(fit, name)[own] for fit, own in zip(pair.values(), rows, strict=True)]

    (x, y), (in_x, in_y) = both(statistic), both(schema.SELECTED)
    ax = canvas.axes(ax, (6.8, 5))
    pixels = canvas.grid_pixels(x, y)
    if (shown := pixels >= 0).sum() < 2:
        return canvas.note(ax, "The two have no tested features in common")
    kinds, colours = in_x + 2 * in_y, [GREY, DOWN, "#e69f00", _BOTH]
    for kind, colour in enumerate(colours):
        canvas.cloud(ax, x, y, np.where(kinds == kind, pixels, -1), np.zeros(len(x), bool), [colour])
    counts = np.bincount(kinds[shown], minlength=4)
    where = [
        f"{name}: {count:,}"
        for name, count in zip(("neither", "x only", "y only", "both"), counts, strict=True)
    ]
    canvas.legend(ax, list(zip(where, colours, strict=True))[::-1], "Selected in")
    for draw in (ax.axhline, ax.axvline):
        draw(0, color=DARK, lw=0.5)
    if statistic == schema.ZSCORE or reading.effect_label(first) == reading.effect_label(second):
        ax.axline((0, 0), slope=1, color=DARK, lw=0.6, ls="--")
    for axis, (key, fit) in zip((ax.xaxis, ax.yaxis), pair.items(), strict=True):
        unit = reading.effect_label(fit) if statistic == schema.EFFECT else "z-score"
        axis.set_label_text(f"{wrapped(label_of(key), 56, 2)}\n{unit}")
    with np.errstate(invalid="ignore", divide="ignore"):
        ax.set_title(
            f"{shown.sum():,} features tested in both; r = {np.corrcoef(x[shown], y[shown])[0, 1]:.2f}",
            size=10,
        )
    top = strongest_rows(np.where(shown & (kinds > 0), np.fmax(*both(schema.NEG_LOG10_P)), np.nan), n)
    names = reading.feature_names(first, rows[0][top], next(iter(labels_of(pair, label).values())))
    canvas.name_points(ax, np.column_stack([x[top], y[top]]), names)
    return ax
