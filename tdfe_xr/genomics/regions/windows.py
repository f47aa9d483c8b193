"""The candidates for regions: windows of several widths, laid out from the sites' positions alone."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.engine.blocks import scattered
from tdfe_xr.genomics.loci import BLOCK, spread
from tdfe_xr.genomics.regions import constants


class Level(NamedTuple):
    """The windows that share one fit of the noise, as rows of a first place and one past the last.

    ``typical`` is an even sample of them, whatever their signal, and ``promising`` all that could pass.
    ``weight`` is that of all ``count`` windows.
    """

    typical: np.ndarray
    promising: np.ndarray
    count: int
    weight: float


def weights(sizes: Any) -> Any:
    """Each window's share of the error rate, where a single site has 1."""
    return sizes**constants.WEIGHT_POWER


def levels(edges: np.ndarray, z: np.ndarray | None, min_sites: int) -> list[Level]:
    """The windows of the clusters between these ``edges``. Without ``z``, every one is promising."""
    sizes, narrower = np.diff(edges), (1, *constants.WIDTHS)
    # The last of several windows ends with its cluster, and a short cluster is one window.
    counts = {
        width: np.where(
            (sizes > below) & (np.minimum(sizes, width) >= min_sites),
            np.maximum(-((width - sizes) // (width // 2)), 0) + 1,
            0,
        ).astype(np.int32)
        for below, width in zip(narrower, constants.WIDTHS, strict=False)
    }
    totals = {width: int(count.sum()) for width, count in counts.items() if count.any()}
    picks = {width: scattered(total, constants.FIT_WINDOWS) for width, total in totals.items()}
    parts: dict[int, list[Level]] = {width: [] for width in totals}
    for clusters in _blocks(edges):
        origin = edges[clusters.start]
        sums = None if z is None else _running_sums(z[origin : edges[clusters.stop]])
        for width in totals:
            spans = _laid_out(edges[clusters], sizes[clusters], counts[width][clusters], width)
            own, picks[width] = np.split(picks[width], [np.searchsorted(picks[width], len(spans))])
            picks[width] -= len(spans)
            promising = spans if sums is None else spans[_could_pass(spans - origin, *sums)]
            parts[width].append(Level(spans[own], promising, len(spans), weights(np.diff(spans)).sum()))

    # The widest windows are few, so they share the fit of the next narrower ones.
    found: list[Level] = []
    for width in reversed(totals):
        few = [found.pop()] if found and found[-1].count < constants.FEWEST_WINDOWS else []
        found.append(_joined(parts[width] + few))
    if len(found) > 1 and found[-1].count < constants.FEWEST_WINDOWS:
        found.append(_joined([found.pop(), found.pop()]))
    return found


def _blocks(edges: np.ndarray) -> Iterator[slice]:
    """Runs of whole clusters."""
    cuts = np.unique(np.append(np.searchsorted(edges, np.arange(0, edges[-1], BLOCK)), len(edges) - 1))
    return map(slice, cuts[:-1], cuts[1:])


def _laid_out(firsts: np.ndarray, sizes: np.ndarray, counts: np.ndarray, width: int) -> np.ndarray:
    """Windows that overlap by half."""
    stop = np.repeat(firsts + width, counts) + spread(np.zeros_like(counts), counts) * (width // 2)
    np.minimum(stop, np.repeat(firsts + sizes, counts), out=stop)
    return np.column_stack([np.maximum(stop - width, np.repeat(firsts, counts)), stop])


def _running_sums(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    tested = z == z
    return np.cumsum(np.append(0.0, np.where(tested, z, 0))), np.cumsum(np.append(False, tested))


def _could_pass(spans: np.ndarray, sums: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Neighbours that vary together only weaken a window, so the sum of its z scores bounds its test.

    Sites with too few reads to be tested say nothing, and together they may have enough.
    """
    first, stop = spans.T
    count = tested[stop] - tested[first]
    return ((sums[stop] - sums[first]) ** 2 > constants.SCREEN**2 * count) | (2 * count <= stop - first)


def _joined(parts: list[Level]) -> Level:
    typical, promising, counts, weight = zip(*parts, strict=True)
    return Level(np.concatenate(typical), np.concatenate(promising), sum(counts), sum(weight))
