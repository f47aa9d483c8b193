"""The candidates for regions: windows of several widths, laid out from the sites' positions alone."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.engine.blocks import scattered
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.genomics.loci import BLOCK, spread
from tdfe_xr.genomics.regions import constants


class Level(NamedTuple):
    """The windows that share one fit of the noise, as rows of a first place and one past the last.

    ``typical`` is an even sample of them, whatever their signal, and ``promising`` all that could pass.
    ``weight`` is that of all ``size`` windows.
    """

    typical: np.ndarray
    promising: np.ndarray
    size: int
    weight: float


def weights(sizes: Any) -> Any:
    """Each window's share of the error rate, where a single site has 1."""
    return sizes**constants.WEIGHT_POWER


def levels(edges: np.ndarray, signal: np.ndarray, z: np.ndarray | None, min_sites: int) -> list[Level]:
    """The windows of the clusters between these ``edges``. Without ``z``, every one is promising.

    ``signal`` is each site's share of what a test needs, and a window needs 1 in all.
    """
    blocks = list(in_threads(partial(_in_block, signal, z, min_sites), list(_blocks(edges))))

    # The widest windows are few, so they share the fit of the next narrower ones.
    found: list[Level] = []
    for _ in constants.WIDTHS:
        few = [found.pop()] if found and found[-1].size < constants.FEWEST_WINDOWS else []
        found.append(_joined([block.pop() for block in blocks] + few))
    if len(found) > 1 and found[-1].size < constants.FEWEST_WINDOWS:
        found.append(_joined([found.pop(), found.pop()]))
    return [level for level in found if level.size >= constants.FEWEST_TO_FIT]


def _blocks(edges: np.ndarray) -> Iterator[np.ndarray]:
    """The edges of runs of whole clusters."""
    cuts = np.unique(np.append(np.searchsorted(edges, np.arange(0, edges[-1], BLOCK)), len(edges) - 1))
    return (edges[low : high + 1] for low, high in pairwise(cuts))


def _in_block(signal: np.ndarray, z: np.ndarray | None, min_sites: int, edges: np.ndarray) -> list[Level]:
    """Some clusters' windows of each width."""
    origin, places, sizes, found = edges[0], slice(edges[0], edges[-1]), np.diff(edges), []
    amounts = _running(signal[places])
    sums = None if z is None else _evidence(z[places], signal[places])
    for below, width in pairwise((1, *constants.WIDTHS)):
        own = (sizes > below) & (np.minimum(sizes, width) >= min_sites)
        spans = _laid_out(edges[:-1][own] - origin, sizes[own], width)
        spans = spans.compress(amounts[spans[:, 1]] - amounts[spans[:, 0]] > 1 - 1e-6, axis=0)
        promising = spans if sums is None else spans.compress(_could_pass(spans, *sums), axis=0)
        typical, weight = spans[scattered(len(spans), constants.FIT_WINDOWS)], weights(np.diff(spans)).sum()
        found.append(
            Level(typical + origin, (promising + origin).astype(np.int32), len(spans), float(weight))
        )
    return found


def _laid_out(firsts: np.ndarray, sizes: np.ndarray, width: int) -> np.ndarray:
    """Windows that overlap by half. The last ends with its cluster, and a short cluster is one window."""
    counts = np.maximum(-((width - sizes) // (width // 2)), 0) + 1
    stop = np.repeat(firsts + width, counts) + spread(np.zeros_like(counts), counts) * (width // 2)
    np.minimum(stop, np.repeat(firsts + sizes, counts), out=stop)
    return np.column_stack([np.maximum(stop - width, np.repeat(firsts, counts)), stop])


def _running(values: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(values) + 1)
    np.cumsum(values, dtype=float, out=sums[1:])
    return sums


def _evidence(z: np.ndarray, signal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Running sums of the z scores, of the tested sites, and of the signal in the others."""
    tested = z == z
    return _running(np.where(tested, z, 0)), _running(tested), _running(signal * ~tested)


def _could_pass(spans: np.ndarray, sums: np.ndarray, tested: np.ndarray, unseen: np.ndarray) -> np.ndarray:
    """Neighbours that vary together only weaken a window, so the sum of its z scores bounds its test.

    That fails where bins that have too few reads to be tested hold much of the window's signal.
    """
    total, count, hidden = (part[spans[:, 1]] - part[spans[:, 0]] for part in (sums, tested, unseen))
    return (total**2 > constants.SCREEN**2 * count) | (2 * hidden > count)


def _joined(parts: list[Level]) -> Level:
    """Each part gives to the sample of typical windows by its share of all."""
    count = sum(part.size for part in parts)
    share = constants.FIT_WINDOWS / max(count, 1)
    typical = [part.typical[scattered(len(part.typical), int(np.ceil(part.size * share)))] for part in parts]
    promising = np.concatenate([part.promising for part in parts])
    return Level(np.concatenate(typical), promising, count, sum(part.weight for part in parts))
