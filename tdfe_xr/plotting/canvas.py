"""What the plots share: axes, literal text, colours and clouds of any number of points."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tdfe_xr.steps.labelled.labels import is_numeric, levels_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

UP, DOWN, GREY, DARK = "#c8402f", "#2f6db0", "#b8b8b8", "#333333"
SMALL = 8  # points
ABOVE = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "borderaxespad": 0, "handletextpad": 0}
_GRID = (400, 260)  # pixels over a cloud, each about the size of a marker's centre
_FEW_NUMBERS = 8  # up to this many distinct numbers are shown as groups
_MOST_KEYS = 20


def axes(ax: "Axes | None", size: tuple[float, float] = (5.6, 4.2)) -> "Axes":
    """The user's axes, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def page(figure: "Figure | None", size: tuple[float, float]) -> "Figure":
    """The user's figure, or a new one."""
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure(figsize=size, layout="constrained")
    return figure


def literal(text: Any, longest: int = 60) -> str:
    """A user's text on one line, safe from matplotlib's mathematics, and cut in the middle if long."""
    text = " ".join(str(text).split())
    if len(text) > longest:
        text = f"{text[: longest * 2 // 3]}…{text[-(longest // 3 - 1) :]}"
    return text.replace("$", r"\$")


def wrapped(text: Any, width: int = 60, lines: int = 3) -> str:
    """`literal` on a few lines. What they cannot hold is cut from the middle of the last."""
    parts = textwrap.wrap(" ".join(str(text).split()), width, break_on_hyphens=False)
    parts[lines - 1 :] = [" ".join(parts[lines - 1 :])] * (len(parts) >= lines)
    return "\n".join(literal(part, width) for part in parts)


def note(ax: "Axes", text: str) -> "Axes":
    """Say why there is nothing to draw."""
    ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes, color=DARK)
    ax.set(xticks=[], yticks=[])
    return ax


def legend(ax: "Axes", keys: Sequence[tuple[Any, Any]], title: Any = None, **place: Any) -> Any:
    """A legend of (label, colour or artist), by default beside the axes, where it hides no data."""
    from matplotlib.artist import Artist
    from matplotlib.lines import Line2D

    if len(keys) > _MOST_KEYS:
        keys = [*keys[: _MOST_KEYS - 1], (f"and {len(keys) - _MOST_KEYS + 1} more", "none")]
    handles = [k if isinstance(k, Artist) else Line2D([], [], color=k, marker="o", ls="") for _, k in keys]
    place = place or {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    box = ax.legend(handles, ["-"] * len(keys), frameon=False, fontsize=SMALL, alignment="left", **place)
    box.set_title(title and literal(title, 24))
    box.get_title().set_fontsize(SMALL + 1)
    # Set afterwards, because a legend drops labels that start with an underscore.
    for text, (label, _) in zip(box.get_texts(), keys, strict=True):
        text.set_text(literal(label, 32))
    return box


def is_continuous(column: pd.Series) -> bool:
    """Whether an annotation needs a colour scale, not a colour for each level."""
    return is_numeric(column) and column.nunique() > _FEW_NUMBERS


def groups(column: pd.Series, skip: int = 0) -> tuple[np.ndarray, list[tuple[str, Any]]]:
    """Each sample's group, and each group's label and colour. Samples without a level come last."""
    from matplotlib import colormaps

    codes, levels = levels_of(column)
    if is_numeric(column) and len(levels) > 2:
        colours = list(colormaps["viridis"](np.linspace(0, 0.92, len(levels))))
    elif skip + len(levels) <= 18:
        # The strong colours and then the pale ones, without grey, which stands for missing.
        order = [at for at in (*range(0, 20, 2), *range(1, 20, 2)) if at not in (14, 15)]
        colours = list(colormaps["tab20"](order[skip : skip + len(levels)]))
    else:
        colours = list(colormaps["turbo"](np.linspace(0, 1, len(levels))))
    labels = [f"{level:g}" if isinstance(level, float) else str(level) for level in levels]
    keys = list(zip(labels, map(tuple, colours), strict=True))
    return np.where(codes < 0, len(levels), codes), keys + [("missing", GREY)] * bool((codes < 0).any())


def dots(ax: "Axes", x: np.ndarray, y: np.ndarray, column: pd.Series | None, size: float) -> None:
    """Samples as points, coloured by an annotation."""
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    style: dict[str, Any] = {"s": size, "edgecolors": "white", "linewidths": size / 100, "zorder": 3}
    if column is None:
        ax.scatter(x, y, color=DOWN, **style)
    elif is_continuous(column):
        scale = colormaps["viridis"].with_extremes(bad=GREY)
        values = column.to_numpy(float, na_value=np.nan)
        points = ax.scatter(x, y, c=values, cmap=scale, plotnonfinite=True, **style)
        ax.figure.colorbar(points, ax=ax, label=literal(column.name))
    else:
        codes, keys = groups(column)
        ax.scatter(x, y, c=to_rgba_array([colour for _, colour in keys])[codes], **style)
        legend(ax, keys, column.name)


def grid_pixels(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each point's cell in a fine grid over them all; -1 for a point that cannot be drawn."""
    finite = np.isfinite(x) & np.isfinite(y)
    pixels = np.zeros(len(x), dtype=np.intp)
    for values, size in zip((x, y), _GRID, strict=True) if finite.any() else ():
        low, high = values.min(where=finite, initial=np.inf), values.max(where=finite, initial=-np.inf)
        place = np.where(finite, values - low, 0) * ((size - 1) / ((high - low) or 1))
        pixels = pixels * size + place.astype(np.intp)
    return np.where(finite, pixels, -1)


def cloud(
    ax: "Axes", x: np.ndarray, y: np.ndarray, pixels: np.ndarray, kinds: np.ndarray, colours: list[str]
) -> None:
    """One point for each occupied cell, darker where it stands for more, so that no outlier is lost.

    ``kinds`` gives each point's colour. A point in cell -1 is left out.
    """
    from matplotlib.colors import to_rgba_array

    rows = np.flatnonzero(pixels >= 0)
    if not len(rows):
        return
    counts = np.bincount(pixels[rows])
    member = np.empty(len(counts), dtype=np.intp)
    member[pixels[rows]] = rows
    occupied = np.flatnonzero(counts)
    occupied = occupied[np.argsort(counts[occupied], kind="stable")]
    rows, crowding = member[occupied], np.log(counts[occupied]) / np.log(max(counts.max(), 30))
    shades = to_rgba_array(colours)[kinds[rows].astype(int), :3] * (1 - 0.6 * crowding[:, None])
    ax.scatter(x[rows], y[rows], s=14 if len(x) < 2000 else 5, c=shades, linewidths=0, rasterized=True)


def name_points(ax: "Axes", points: np.ndarray, names: list[str]) -> None:
    """Name points, clear of every point and of each other. A name that finds no room is hidden."""
    from tdfe_xr.plotting.names import Names  # it imports matplotlib

    if names:
        ax.add_artist(Names(ax, points, names))
