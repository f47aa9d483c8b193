"""Names of points, placed each time the axes are drawn, when their final size is known."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.transforms import IdentityTransform

from tdfe_xr.plotting.canvas import DARK, SMALL

# Lengths are in points. A name is tried on rings around its point, from the nearest outward.
_RINGS = np.array([4, 6, 9, 13, 18, 24, 31, 39, 48, 58, 70, 84, 100])
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_GAP = 1.0
_LINE = 1.2  # the height of a name, in font sizes
_NEAR = 6  # up to here a name needs no line to its point
_ALONG = np.linspace(0.05, 0.95, 64)[:, None, None]  # where a line is checked for crossings


class Names(Artist):
    """Comes before the names, moves each to the nearest free place, and draws any line to its point."""

    def __init__(self, ax: Axes, points: np.ndarray, names: list[str]) -> None:
        super().__init__()
        self.set(zorder=2.5, in_layout=False)
        self._ax = ax
        style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": SMALL - 1, "in_layout": False}
        self._texts = [
            ax.annotate(name, point, (0, 0), textcoords="offset points", **style)
            for point, name in zip(points, names, strict=True)
        ]

    def draw(self, renderer: Any) -> None:
        ax, scale = self._ax, renderer.points_to_pixels(1.0)

        def placed(points: Any) -> np.ndarray:
            return (ax.transData.transform(points) - ax.bbox.min) / scale

        taken = np.zeros(np.maximum(ax.bbox.size / scale, 1).astype(int), bool)
        for dots in ax.collections:
            if isinstance(dots, PathCollection):
                _mark_dots(taken, placed(dots.get_offsets()), np.sqrt(dots.get_sizes().max()) / 2)
        written, lines = np.zeros_like(taken), []
        for text in self._texts:
            plain, font = text.get_text().replace(r"\$", "$"), text.get_fontproperties()
            width = renderer.get_text_width_height_descent(plain, font, False)[0]
            half, point = np.array([width / scale, _LINE * font.get_size()]) / 2, placed([text.xy])[0]
            found = _nearest_room(taken, written, point, half + _GAP) if np.isfinite(point).all() else None
            text.set_visible(found is not None)
            if found is None:
                continue
            centre, end = found
            text.xyann = tuple(centre - point)
            if np.hypot(*(end - point)) > _NEAR + 0.1:
                lines.append(np.array([point, end]) * scale + ax.bbox.min)
            (left, low), (right, high) = (
                np.floor(centre - half).astype(int),
                np.ceil(centre + half).astype(int),
            )
            taken[left:right, low:high] = written[left:right, low:high] = True
            _mark_dots(taken, point + _ALONG[:, 0] * (end - point), 0)
        drawn = LineCollection(lines, colors=DARK, linewidths=0.4, transform=IdentityTransform())
        drawn.set_figure(ax.figure)
        drawn.draw(renderer)


def _cells(grid: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.moveaxis(np.clip(np.floor(places), 0, np.array(grid.shape) - 1).astype(int), -1, 0))


def _mark_dots(grid: np.ndarray, centres: np.ndarray, radius: float) -> None:
    centres = centres[((centres > -radius) & (centres < np.array(grid.shape) + radius)).all(axis=1)]
    steps = np.linspace(-radius, radius, int(np.ceil(2 * radius)) + 1)
    for offset in np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2):
        grid[_cells(grid, centres + offset)] = True


def _nearest_room(
    taken: np.ndarray, written: np.ndarray, point: np.ndarray, half: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """The centre of a free box, and the place on its edge that faces the point."""
    ways = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_RINGS), 1))
    reach = np.repeat(_RINGS, len(_ANGLES))
    ends = point + ways * reach[:, None]
    centres = ends + np.clip(2 * ways, -1, 1) * half
    low, high = np.floor(centres - half).astype(int), np.ceil(centres + half).astype(int)
    inside = ((low >= 0) & (high <= taken.shape)).all(axis=1)
    (left, bottom), (right, top) = (np.clip(corner, 0, taken.shape).T for corner in (low, high))
    sums = np.pad(taken, (1, 0)).cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)
    free = inside & (sums[right, top] - sums[left, top] - sums[right, bottom] + sums[left, bottom] == 0)
    line = _cells(taken, point + _ALONG * (ends - point))
    free &= ~written[line].any(axis=0)  # no line strikes through a name
    if not free.any():
        return None
    # Beside the point reads best, and a line should keep off the points and the other lines.
    cost = reach * (1 + 2 * taken[line].mean(axis=0)) + np.abs(ways[:, 1])
    best = np.argmin(np.where(free, cost, np.inf))
    return centres[best], ends[best]
