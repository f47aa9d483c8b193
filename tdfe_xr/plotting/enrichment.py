"""Bars of the most over-represented gene sets."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.plotting import canvas, reading
from tdfe_xr.plotting.canvas import GREY, SMALL, UP, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NOTABLE = 0.05  # adjusted P


def enrichment(fit: xr.Dataset, table: pd.DataFrame, n: int = 12, *, ax: "Axes | None" = None) -> "Axes":
    """The strongest gene sets, each with how many of its tested genes are selected.

    Parameters
    ----------
    fit
        The result that was enriched.
    table
        What `enrich` returned.
    n
        The most sets to show.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not {schema.NEG_LOG10_P, schema.PADJ, "overlap", "set_size"} <= set(getattr(table, "columns", ())):
        raise ValueError("This plot takes the table from .tdfe.enrich(gene_sets).")
    best = table[table["overlap"] > 0].nlargest(n, schema.NEG_LOG10_P)
    ax = canvas.axes(ax, (8, 1.6 + 0.26 * len(best)))
    if best.empty:
        return canvas.note(ax, "No gene set holds a selected gene")
    notable = best[schema.PADJ].to_numpy() < _NOTABLE
    bars = ax.barh(range(len(best)), best[schema.NEG_LOG10_P], color=list(np.where(notable, UP, GREY)))
    shares = [f"{found} of {size}" for found, size in zip(best["overlap"], best["set_size"], strict=True)]
    ax.bar_label(bars, shares, fontsize=SMALL - 1, padding=3)
    names = [": ".join(map(str, name)) if isinstance(name, tuple) else name for name in best.index]
    ax.set_yticks(range(len(best)), [literal(name, 54) for name in names], fontsize=SMALL)
    ax.set(xlabel=f"-log10 P (red: adjusted P below {_NOTABLE})", xmargin=0.18, ylim=(len(best) - 0.4, -0.6))
    ax.set_title(reading.title(fit) if best.index.nlevels == 1 else "", fontsize=10)
    return ax
