"""One panel for each result."""

from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import check_count
from tdfe_xr.plotting import canvas, features, reading
from tdfe_xr.plotting.canvas import wrapped
from tdfe_xr.plotting.comparison.shared import Keys, chosen_fits, labels_of
from tdfe_xr.steps.stored.collection import FitsByLevel, label_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 48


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
    fits = chosen_fits(fits, keys)
    labels = labels_of(fits, label)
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
    fits = chosen_fits(fits, keys)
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
