"""What the plots of a collection share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tdfe_xr import schema
from tdfe_xr.plotting.canvas import SMALL, literal, wrapped
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import FitsByLevel, label_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Keys = Sequence[Any] | None
MOST_LABELS = 60  # rows or columns that can still be named


def chosen_fits(fits: FitsByLevel, keys: Keys) -> FitsByLevel:
    """The results that ``keys`` names, in that order."""
    if keys is not None:
        chosen = FitsByLevel(fits.names)
        for key in [keys] if isinstance(keys, str) or (isinstance(keys, tuple) and keys in fits) else keys:
            chosen[key] = fits[key]
        fits = chosen
    if not fits:
        raise ValueError("There are no results to plot. Name at least one in keys=.")
    return fits


def labels_of(fits: FitsByLevel, label: str | None) -> dict[Any, str | None]:
    """Layers that lack the annotation go by their ids. If all do, it is asked for, which is an error."""
    having = {key for key, fit in fits.items() if label in fit.coords}
    return {key: label if key in having or not having else None for key in fits}


def at_fdr(fits: FitsByLevel) -> str:
    """The words for the false discovery rate, if all results have the same."""
    rates = {state.after(fit, schema.SELECT)["fdr"] for fit in fits.values()}
    return f" at an FDR of {rates.pop():g}" if len(rates) == 1 else ""


def name_results(axis: Any, keys: list[Any]) -> None:
    """Put the keys along an axis."""
    if len(keys) > MOST_LABELS:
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


def finish_matrix(ax: "Axes", image: Any, label: str, extend: str) -> None:
    """Give a matrix its colour bar, and no frame."""
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    bar = ax.figure.colorbar(image, ax=ax, shrink=0.5, extend=extend)
    bar.set_label(label, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
