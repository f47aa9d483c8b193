"""Plots along the genome: Manhattan, and one region's signal by group."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import Genome, chrom_key
from tdfe_xr.messages import listing
from tdfe_xr.plotting import canvas, reading
from tdfe_xr.plotting.canvas import DOWN, SMALL, literal
from tdfe_xr.plotting.features import strength_cloud
from tdfe_xr.steps.labelled.labels import column_of
from tdfe_xr.steps.stored import state

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WINDOWS = 300  # a region with more features is averaged in this many windows
_READ_VALUES = 2**22
_MOST_POINTS = 6000


def manhattan(fit: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """Each feature's -log10 P along the genome.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`, for features with ``chrom`` and ``start``.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    codes, names, starts = _positions(fit)
    placed = codes >= 0
    first, last = np.full(len(names), np.inf), np.zeros(len(names))
    np.minimum.at(first, codes[placed], starts[placed])
    np.maximum.at(last, codes[placed], starts[placed])
    widths = np.maximum(last - first, 0) + 1
    lefts = np.cumsum(widths + widths.sum() * min(0.004, 0.1 / len(names))) - widths
    x = starts + (lefts - first)[codes] if len(names) > 1 else starts

    ax = canvas.axes(ax, (10, 3.6))
    strength_cloud(ax, fit, np.where(placed, x, np.nan), pale=codes % 2 == 1)
    ax.margins(x=0.01)
    if len(names) == 1:
        _label_positions(ax, names[0])
        return ax
    centres, named, reach = lefts + widths / 2, [], -np.inf
    labels = [literal(chrom_key(name), 12) for name in names]
    letter = lefts[-1] + widths[-1]
    letter *= 0.62 * SMALL / (ax.bbox.width * 72 / ax.figure.dpi)
    for at, label in enumerate(labels):
        half = letter * (len(label) + 0.4) / 2
        if centres[at] - half > reach and widths[at] > half:
            named.append(at)
            reach = centres[at] + half
    ax.set_xticks(centres[named], [labels[at] for at in named], fontsize=SMALL)
    ax.set_xlabel("Chromosome")
    return ax


def _positions(fit: xr.Dataset) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Each feature's chromosome code (-1 if it has no place), the names in natural order, and starts."""
    reading.asked(fit)
    if schema.CHROM not in fit.coords or schema.START not in fit.coords:
        raise ValueError(
            "This plot needs the feature annotations 'chrom' and 'start'. Add them with features=."
        )
    codes, found = pd.factorize(reading.values(fit, schema.CHROM))
    starts = pd.Series(reading.values(fit, schema.START)).to_numpy(float, na_value=np.nan)
    genome = Genome()
    own, order = genome.codes(found), genome.order()
    names, ranks = [genome.names[code] for code in order], np.append(np.argsort(order)[own], -1)
    codes = np.where(starts >= 0, ranks[codes], -1)
    if not (codes >= 0).any():
        raise ValueError("No feature has a position. Check the annotations 'chrom' and 'start'.")
    return codes, names, starts


def _label_positions(ax: "Axes", chrom: str) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(7, steps=(1, 2, 5, 10), integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlabel(f"Position on {literal(chrom)}")


def region(fit: xr.Dataset, where: str, by: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """The signal in one region: a line for each group's mean, and a point for each sample.

    Selected features are marked under the signal. A long region is averaged in windows.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`, for features with ``chrom`` and ``start``.
    where
        ``"chr1:1,000-2,000"``, zero-based and half-open like the features, or a whole chromosome.
    by
        The sample annotation that gives the groups; by default, the contrast's.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    chrom, rows, middles, span = _locate(fit, where)
    table, samples = reading.compared_samples(fit)
    by = reading.default_annotation(fit, table) if by is None else by
    codes, keys = (
        (np.zeros(len(table)), [("all", DOWN)]) if by is None else canvas.groups(column_of(table, by))
    )
    ax = canvas.axes(ax, (9, 3.6))
    if not len(rows):
        return canvas.note(ax, f"No feature lies in {literal(where)}")

    windows = np.unique(middles, return_inverse=True)[1]
    if averaged := windows.max() >= _WINDOWS:
        windows = ((middles - middles.min()) * _WINDOWS / (np.ptp(middles) + 1)).astype(int)
    x = pd.Series(middles).groupby(windows).mean().to_numpy()
    signal = _window_means(fit, rows, windows).iloc[:, samples]
    # A line is not drawn across a stretch without features.
    gaps = np.flatnonzero(np.diff(x) > max(np.ptp(span) / 20, 3 * np.median(np.diff(x, prepend=x[0])))) + 1
    for code, (_, colour) in enumerate(keys):
        own = signal.loc[:, codes == code]
        if signal.size <= _MOST_POINTS:
            ax.scatter(
                x.repeat(own.shape[1]), own.to_numpy().ravel(), s=7, color=colour, alpha=0.35, linewidths=0
            )
        line = np.insert(x, gaps, np.nan), np.insert(own.mean(axis=1).to_numpy(), gaps, np.nan)
        ax.plot(*line, color=colour, lw=1.3, marker=".", ms=3, zorder=3)
    if schema.SELECTED in fit and (hit := reading.values(fit, schema.SELECTED)[rows]).any():
        marked = x[np.isin(np.unique(windows), windows[hit])]
        style: dict[str, Any] = {
            "marker": "|",
            "ls": "",
            "color": "black",
            "transform": ax.get_xaxis_transform(),
        }
        keys = [*keys, (f"{hit.sum():,} selected", ax.plot(marked, np.full(len(marked), 0.025), **style)[0])]
    canvas.legend(ax, keys, by)
    ylabel = reading.scale(fit).value
    pad = np.ptp(span) / 100
    ax.set(xlim=(min(span[0], x[0]) - pad, max(span[1], x[-1]) + pad), ylabel=ylabel, ymargin=0.09)
    ax.set_title(
        literal(where) + f", {len(rows):,} features in {len(x)} windows" * bool(averaged), fontsize=10
    )
    _label_positions(ax, chrom)
    return ax


def _locate(fit: xr.Dataset, where: str) -> tuple[str, np.ndarray, np.ndarray, tuple[float, float]]:
    """The chromosome, the rows that overlap the region, their midpoints, and the region's limits."""
    codes, names, starts = _positions(fit)
    text = str(where).strip()
    parts = re.fullmatch(r"(.+):\s*(\d[\d,_]*)\s*(?:-|\u2013|\.\.)\s*(\d[\d,_]*)", text)
    chrom = parts[1].strip() if parts else text
    matches = [name for name in names if chrom_key(name) == chrom_key(chrom)]
    if not matches:
        raise ValueError(
            f"{where!r} is not a region, such as 'chr1:1000-2000', on any of {listing(names, 30)}."
        )
    low, high = (int(re.sub("[,_]", "", number)) for number in parts.groups()[1:]) if parts else (0, np.inf)
    if low >= high:
        raise ValueError(f"The region {where!r} must end after it starts.")
    rows = np.flatnonzero((codes == names.index(matches[0])) & (starts < high))
    starts = starts[rows]
    ends = fit.variables[schema.END][rows].values.astype(float) if schema.END in fit.coords else starts + 1
    inside = ends > low
    span = (low, high) if parts else (starts.min(initial=np.inf), ends.max(initial=0))
    return matches[0], rows[inside], (starts + ends)[inside] / 2, span


def _window_means(fit: xr.Dataset, rows: np.ndarray, windows: np.ndarray) -> pd.DataFrame:
    """Windows x samples, over their size factors. A whole chromosome is read a part at a time."""
    factors = state.flat(fit, schema.SIZE_FACTOR)
    step = max(_READ_VALUES // len(factors), 1)
    sums, counts = [], []
    for at in range(0, len(rows), step):
        part = pd.DataFrame(reading.data_rows(fit, rows[at : at + step])).groupby(windows[at : at + step])
        sums.append(part.sum())
        counts.append(part.count())
    return pd.concat(sums).groupby(level=0).sum() / pd.concat(counts).groupby(level=0).sum() / factors
