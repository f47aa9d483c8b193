"""Plots along the genome: Manhattan, its QQ plot, and one region's signal by group."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import Genome, chrom_key
from tdfe_xr.io.genomic.intervals import Intervals
from tdfe_xr.messages import listing
from tdfe_xr.plotting import canvas, gene_track, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, GREY, SMALL, UP, literal
from tdfe_xr.plotting.features import strength_cloud
from tdfe_xr.steps.labelled.labels import column_of
from tdfe_xr.steps.stored import state

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WINDOWS = 300  # a region with more features is averaged in this many windows
_READ_VALUES = 2**22
_MOST_POINTS = 6000
_FEWEST_READS = 10  # the usual least depth of a level, as in methylKit
_LEAST_MARGIN = 500  # bases beside a region
_DEPTH_HEIGHT, _GENES_HEIGHT = 0.14, 0.2  # shares of the axes
_QQ_POINTS = 1500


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


def qq(fit: xr.Dataset, *, ax: "Axes | None" = None) -> "Axes":
    """The P values against those that chance would give, with the inflation factor.

    The factor is the median P as a chi-square on 1 degree of freedom, over its median by chance. Many real
    differences raise it just as a batch does. The band holds 95% of independent features that do not differ.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`. It needs no positions.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    reading.asked(fit)
    state.check_all_features(fit, "A QQ plot")
    strengths = reading.values(fit, schema.NEG_LOG10_P)
    strengths = np.sort(strengths[strengths == strengths])[::-1]
    size = len(strengths)
    inflation = special.chdtri(1, 10.0 ** -float(np.median(strengths))) / special.chdtri(1, 0.5)
    # Every one of the first ranks, and then as many as the eye can tell apart
    ranks = np.unique(np.rint(np.geomspace(1, size, _QQ_POINTS)).astype(int))
    expected = -np.log10((ranks - 0.5) / size)
    band = -np.log10(special.betaincinv(ranks, size - ranks + 1, [[0.025], [0.975]]))
    ax = canvas.axes(ax, (4.6, 4.2))
    ax.fill_between(expected, *band, color=GREY, alpha=0.5, lw=0)
    ax.plot([0, expected[0]], [0, expected[0]], color=DARK, lw=0.8)
    selected = state.count(fit, schema.SELECTED) if schema.SELECT in state.params(fit) else 0
    ax.scatter(
        expected, strengths[ranks - 1], s=8, c=np.where(ranks <= selected, UP, DOWN), linewidths=0, zorder=3
    )
    ax.text(0.04, 0.96, f"Inflation factor \u03bb = {inflation:.2f}", transform=ax.transAxes, va="top")
    if selected:
        canvas.legend(ax, [(f"{selected:,} selected", UP)], loc="upper left", bbox_to_anchor=(0, 0.91))
    ax.set(xlabel="Expected -log10 P", ylabel="Observed -log10 P", xlim=(0, None), ylim=(0, None))
    ax.set_title(reading.title(fit), fontsize=10)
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


def region(
    fit: xr.Dataset,
    where: str | pd.Series,
    by: str | None = None,
    *,
    genes: Intervals | None = None,
    max_gap: int = 500,
    ax: "Axes | None" = None,
) -> "Axes":
    """The signal in one region: a line for each group's mean, and a point for each sample.

    Under the signal come marks for the selected features, each group's read depth, and the genes. With a
    depth, a point's area shows its reads, and means are weighted by them. A line passes over sites where its
    group has under 10 reads, and fewer than at its median site. A long region is averaged in windows.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`, for features with ``chrom`` and ``start``.
    where
        ``"chr1:1,000-2,000"``, zero-based and half-open like the features, or a whole chromosome. A row of
        `regions` is shaded, with its own width on either side.
    by
        The sample annotation that gives the groups; by default, the contrast's.
    genes
        Genes to draw with their strands, as `annotate_genes` takes them. By default, after that call, each
        gene is a dotted line over the features that lie in it.
    max_gap
        No line joins features that are more bases apart than this.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        That of the signal. The depth and the genes are its ``child_axes``.
    """
    shaded = None
    if isinstance(where, pd.Series):
        name, *shaded = where[[*schema.POSITION]]
        margin = max(shaded[1] - shaded[0], _LEAST_MARGIN)
        where = f"{name}:{max(shaded[0] - margin, 0):,}-{shaded[1] + margin:,}"
    chrom, rows, starts, ends, span = _locate(fit, where)
    table, samples = reading.compared_samples(fit)
    by = reading.default_annotation(fit, table) if by is None else by
    codes, keys = (
        (np.zeros(len(table)), [("all", DOWN)]) if by is None else canvas.groups(column_of(table, by))
    )
    shown = gene_track.features_genes(fit, rows) if genes is None else gene_track.read(genes, chrom, span)
    ax = canvas.axes(ax, (9, 4.2))
    if not len(rows):
        return canvas.note(ax, f"No feature lies in {literal(where)}")

    middles = (starts + ends) / 2
    windows = np.unique(middles, return_inverse=True)[1]
    if averaged := windows.max() >= _WINDOWS:
        windows = ((middles - middles.min()) * _WINDOWS / (np.ptp(middles) + 1)).astype(int)
    places = pd.DataFrame({"x": middles, "start": starts, "end": ends}).groupby(windows)
    x, reach = places["x"].mean().to_numpy(), places["end"].max().cummax().to_numpy()
    widest = max(max_gap, np.ptp(middles) / _WINDOWS * averaged)  # a gap inside a window cannot be seen
    firsts, sizes = places["start"].min().to_numpy(), places.size().to_numpy()
    signal, reads = (part if part is None else part[:, samples] for part in _window_means(fit, rows, windows))
    assert signal is not None
    weights = (signal == signal) * (1.0 if reads is None else reads)
    areas = 7 * weights if reads is None else 30 * np.minimum(reads / max(np.quantile(reads, 0.95), 1), 1) + 1
    for code, (_, colour) in enumerate(keys):
        own = codes == code
        if signal.size <= _MOST_POINTS:
            points = x.repeat(own.sum()), signal[:, own].ravel()
            ax.scatter(*points, s=areas[:, own].ravel(), color=colour, alpha=0.35, linewidths=0)
        total = weights[:, own].sum(axis=1)
        means = np.nansum(signal[:, own] * weights[:, own], axis=1) / np.where(total > 0, total, np.nan)
        on = np.arange(len(x)) if reads is None else _well_read(total * sizes)
        gaps = np.flatnonzero(firsts[on[1:]] - reach[on[:-1]] > widest) + 1
        line = np.insert(x[on], gaps, np.nan), np.insert(means[on], gaps, np.nan)
        ax.plot(*line, color=colour, lw=1.3, marker=".", ms=3, zorder=3)
    if shaded:
        ax.axvspan(*shaded, color=GREY, alpha=0.25, lw=0, zorder=0)
    pad = np.ptp(span) / 100
    ax.set(
        xlim=(min(span[0], x[0]) - pad, max(span[1], x[-1]) + pad),
        ylabel=reading.scale(fit).value,
        ymargin=0.09,
    )

    tracks, floor = _make_room(ax, _DEPTH_HEIGHT * (reads is not None), _GENES_HEIGHT * (shown is not None))
    if reads is not None:
        _draw_depth(
            tracks[0], x, [(reads[:, codes == code], colour) for code, (_, colour) in enumerate(keys)]
        )
    if shown is not None:
        gene_track.draw(tracks[-1], shown, ax.get_xlim())
    if schema.SELECTED in fit and (hit := reading.values(fit, schema.SELECTED)[rows]).any():
        marked = x[np.isin(np.unique(windows), windows[hit])]
        style: dict[str, Any] = {
            "marker": "|",
            "ls": "",
            "color": "black",
            "transform": ax.get_xaxis_transform(),
        }
        ticks = ax.plot(marked, np.full(len(marked), floor + 0.025), **style)[0]
        keys = [*keys, (f"{hit.sum():,} selected", ticks)]
    canvas.legend(ax, keys, by)
    ax.set_title(
        literal(where) + f", {len(rows):,} features in {len(x)} windows" * bool(averaged), fontsize=10
    )
    _label_positions(ax, chrom)
    return ax


def _well_read(reads: np.ndarray) -> np.ndarray:
    """The places whose mean is worth a line. One or two reads would give a spike to 0 or 1."""
    typical = np.median(reads[reads > 0]) if reads.any() else np.inf
    return np.flatnonzero(reads >= min(_FEWEST_READS, typical))


def _make_room(ax: "Axes", *heights: float) -> tuple[list["Axes"], float]:
    """Strips below the signal, top first, and their share of the axes. Inside, they suit any ``ax``."""
    low, high = ax.get_ylim()
    top = floor = sum(heights)
    ax.set_yticks([tick for tick in ax.get_yticks() if low <= tick <= high])
    ax.set_ylim(low - (high - low) * floor / (1 - floor), high)
    ax.yaxis.label.set_y((1 + floor) / 2)
    strips = []
    for height in filter(None, heights):
        top -= height
        strips.append(strip := ax.inset_axes((0, top, 1, height * 0.9), sharex=ax, facecolor="none"))
        strip.spines[["top", "right"]].set_visible(False)
        strip.tick_params(bottom=False, labelbottom=False, labelsize=SMALL - 1)
    return strips, floor


def _draw_depth(ax: "Axes", x: np.ndarray, groups: list[tuple[np.ndarray, Any]]) -> None:
    for reads, colour in groups:
        if reads.size:
            ax.vlines(x, 0, reads.mean(axis=1), color=colour, alpha=0.55, lw=1)
    ax.set_ylim(0, None)
    ax.locator_params("y", nbins=2)
    ax.set_ylabel("Reads", fontsize=SMALL)


def _locate(
    fit: xr.Dataset, where: str
) -> tuple[str, np.ndarray, np.ndarray, np.ndarray, tuple[float, float]]:
    """The chromosome, the rows that overlap the region, their starts and ends, and the region's limits."""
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
    return matches[0], rows[inside], starts[inside], ends[inside], span


def _window_means(
    fit: xr.Dataset, rows: np.ndarray, windows: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Windows x samples: values over their size factors, and any reads a site. A part is read at a time."""
    factors, depth = state.flat(fit, schema.SIZE_FACTOR), state.rows_of(fit[schema.DATA]).depth
    step, parts = max(_READ_VALUES // len(factors), 1), []
    for at in range(0, len(rows), step):
        own = rows[at : at + step]
        values = reading.data_rows(fit, own)
        weights = 1.0 if depth is None else np.nan_to_num(np.asarray(depth[own], float)).reshape(values.shape)
        weights = weights * (values == values)
        parts.append(
            pd.DataFrame(np.hstack([values * weights, weights])).groupby(windows[at : at + step]).sum()
        )
    sums, weights = np.hsplit(pd.concat(parts).groupby(level=0).sum().to_numpy(), 2)
    reads = weights / np.unique(windows, return_counts=True)[1][:, None]
    return sums / np.where(
        weights > 0, weights, np.nan
    ) / factors, reads if depth is not None and reads.any() else None
