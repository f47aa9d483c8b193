"""Plots that set a collection's results side by side."""

from typing import TYPE_CHECKING

from tdfe_xr.plotting import canvas
from tdfe_xr.plotting.comparison.effects import compare, heatmap
from tdfe_xr.plotting.comparison.lists import hits, overlap, upset
from tdfe_xr.plotting.comparison.panels import ma, volcano
from tdfe_xr.plotting.comparison.shared import MOST_LABELS
from tdfe_xr.steps.stored.collection import FitsByLevel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = [
    "DARK",
    "DOWN",
    "GREY",
    "SMALL",
    "UP",
    "Keys",
    "at_fdr",
    "check_choice",
    "check_count",
    "chosen_fits",
    "common_rows",
    "compare",
    "features",
    "finish_matrix",
    "heatmap",
    "hits",
    "label_of",
    "labels_of",
    "literal",
    "ma",
    "name_results",
    "overlap",
    "overview",
    "overview_size",
    "reading",
    "schema",
    "state",
    "summary",
    "upset",
    "volcano",
    "wrapped",
]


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
    extra = max(min(len(fits) + len(fits.skipped), MOST_LABELS) - 8, 0)
    return 14 + 0.2 * extra, 8 + 0.3 * extra
