"""From overlapping windows to separate regions with a false discovery rate.

Each region has its own windows, and their Simes combination of P / weight. At a level t of that, chance
gives at most t W false regions, where W is the weight of all windows. With R(t) regions in all, the false
discovery rate is at most t W / R(t). That is Benjamini-Hochberg's rule, with every window counted as a test
and only regions as discoveries.

References
----------
Siegmund, Zhang and Yakir (2011). False discovery rate for scanning statistics. Biometrika 98, 979-985.

Lun and Smyth (2014). De novo detection of differentially bound regions for ChIP-seq data using peaks and
windows: controlling error rates correctly. Nucleic Acids Research 42, e95.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd

from tdfe_xr.engine.threads import in_threads
from tdfe_xr.genomics.loci import BLOCK, Sites
from tdfe_xr.genomics.regions import constants
from tdfe_xr.genomics.regions.scoring import Pieces
from tdfe_xr.io.chromosomes import run_starts

Evidence = Callable[[np.ndarray], np.ndarray]  # a z score for each place; NaN if it was not tested
_VALUES_AT_ONCE, _FEWEST_A_ROUND, _ROUND_SHARE = 2**16, 2**12, 48  # bounds on work
_TIE = np.float32(0.01)  # keeps untested sites inside a window, and out of its margins


def adjusted(strength: np.ndarray, weight: float) -> np.ndarray:
    """The least false discovery rate at which each passes."""
    order = np.argsort(strength, kind="stable")
    rates = np.empty(len(order))
    rates[order] = np.minimum.accumulate(weight * np.exp(-strength[order]) / np.arange(len(order), 0, -1))
    return np.minimum(rates, 1)


def passing(pieces: Pieces, weight: float, fdr: float) -> Pieces:
    """Those whose `adjusted` P is at most ``fdr``, found without sorting them."""
    kept, count = np.ones(len(pieces.first), bool), len(pieces.first) + 1
    while fdr < 1 and 0 < np.count_nonzero(kept) < count:
        count = int(np.count_nonzero(kept))
        kept = pieces.strength >= np.log(weight / (fdr * count))
    return pieces.take(kept)


def with_ends(evidence: Evidence, sites: Sites, edges: np.ndarray, max_gap: int, pieces: Pieces) -> Pieces:
    """The windows, with their ends moved to where the change ends. One that holds two changes is dropped."""
    sizes = pieces.stop - pieces.first
    first, stop, whole = pieces.first.copy(), pieces.stop.copy(), np.ones(len(sizes), bool)
    batches = []
    for below, width in pairwise((1, *constants.WIDTHS)):
        rows, step = np.flatnonzero((sizes > below) & (sizes <= width)), _VALUES_AT_ONCE // width
        batches += [(rows[at : at + step], width) for at in range(0, len(rows), step)]

    def move(batch: tuple[np.ndarray, int]) -> None:
        own, width = batch
        first[own], stop[own], whole[own] = _ends(pieces.take(own), width, evidence, sites, edges, max_gap)

    list(in_threads(move, batches))
    return pieces._replace(first=first, stop=stop).take(whole)


def _ends(
    pieces: Pieces, width: int, evidence: Evidence, sites: Sites, edges: np.ndarray, max_gap: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The likeliest stretch whose z scores have the window's mean m, between others of mean 0.

    Its log likelihood ratio is m times the sum of z - m / 2.
    """
    origin, steps, each = pieces.first - width // 2, np.arange(2 * width), np.arange(len(pieces.first))
    places, cluster = origin[:, None] + steps, np.searchsorted(edges, pieces.first, "right")
    outside = (places < edges[cluster - 1, None]) | (places >= edges[cluster, None])
    z = evidence(np.clip(places, 0, len(sites) - 1))
    tested = (z == z) & ~outside
    z = np.where(tested, z, 0) * pieces.sign[:, None]
    low, high = pieces.first - origin, pieces.stop - origin
    inside = (steps >= low[:, None]) & (steps < high[:, None])
    ties, strongest = np.where(inside, _TIE, -_TIE), np.where(inside, z, -np.inf).argmax(axis=1)
    running = np.zeros((3, len(each), 2 * width + 1), np.float32)
    for total, part in zip(running, (z, tested, ties), strict=True):
        np.cumsum(part, axis=1, dtype=np.float32, out=total[:, 1:])
    sums, counts, ties = running
    for _ in range(constants.TRIM_ROUNDS):
        mean = (sums[each, high] - sums[each, low]) / np.maximum(counts[each, high] - counts[each, low], 1)
        walk = (sums - mean[:, None] / 2 * counts) * (mean[:, None] > 0) + ties
        low, high, _ = _steepest_rise(walk)
    # A window may pass for one site alone, and its P then says nothing of a stretch without that site.
    whole = (low <= strongest) & (strongest < high)

    # Level at its ends, the walk shows only the falls within the stretch.
    np.copyto(walk, walk[each, low, None], where=np.arange(2 * width + 1) < low[:, None])
    np.copyto(walk, walk[each, high, None], where=np.arange(2 * width + 1) > high[:, None])
    before, after, fall = _steepest_rise(-walk)
    broken = np.flatnonzero(mean * fall > constants.CLEAR_BREAK)
    whole[broken] &= (
        sites.starts[(origin + after)[broken]] - sites.ends((origin + before - 1)[broken]) <= max_gap
    )
    return origin + low, origin + high, whole


def _steepest_rise(walk: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each row's greatest rise starts and ends, and its height."""
    lowest, each = np.minimum.accumulate(walk, axis=1), np.arange(len(walk))
    high = (walk - lowest).argmax(axis=1)
    low = (lowest == lowest[each, high, None]).argmax(axis=1)
    return low, high, walk[each, high] - walk[each, low]


def separate(pieces: Pieces, size: int, trimmed: Callable[[Pieces], Pieces]) -> Pieces:
    """The strongest piece, then the strongest that overlaps none before it, and so on; in genomic order.

    Each has the `combined` strength of its pieces, whose ends ``trimmed`` finds. The strongest pieces go
    first, so that the many which they overshadow need no ends.
    """
    taken, regions, seen, least = bytearray(size), pieces.take(slice(0)), [], _FEWEST_A_ROUND
    while count := len(pieces.first):
        place = max(count - max(count // _ROUND_SHARE, least), 0)
        is_due = pieces.strength >= np.partition(pieces.strength, place)[place]
        seen.append(trimmed(pieces.take(is_due)))
        regions = Pieces.stacked([regions, _claimed(seen[-1], taken)])
        regions = regions.take(np.argsort(regions.first))
        pieces, least = pieces.take(~(is_due | _overshadowed(pieces, regions))), 2 * least
    return combined(regions, Pieces.stacked([pieces, *seen]))


def _claimed(pieces: Pieces, taken: bytearray) -> Pieces:
    """Those that find their sites free, when the strongest take theirs first."""
    order, marks, kept = np.argsort(-pieces.strength, kind="stable"), np.frombuffer(taken, bool), []
    for at in range(0, len(order), _VALUES_AT_ONCE):
        rows = order[at : at + _VALUES_AT_ONCE]
        rows = rows[~(marks[pieces.first[rows]] | marks[pieces.stop[rows] - 1])]
        for row, first, stop in zip(
            *(part.tolist() for part in (rows, pieces.first[rows], pieces.stop[rows])), strict=True
        ):
            if taken.find(1, first, stop) < 0:
                taken[first:stop] = b"\1" * (stop - first)
                kept.append(row)
    return pieces.take(np.array(kept, np.intp))


def _overshadowed(pieces: Pieces, regions: Pieces) -> np.ndarray:
    """Which lie within a region so much stronger that even the last rank in Simes' rule would not help."""
    most_ranks = (regions.stop - regions.first) * (2 * len(constants.WIDTHS) + 1)
    floors, stops = np.append(-np.inf, regions.strength - np.log(most_ranks)), np.append(0, regions.stop)

    def of_run(at: int) -> np.ndarray:
        run = pieces.take(slice(at, at + BLOCK))
        owners = np.searchsorted(regions.first, run.first, "right")
        return (run.stop <= stops[owners]) & (run.strength < floors[owners])

    return np.concatenate(list(in_threads(of_run, range(0, len(pieces.first), BLOCK))))


def combined(regions: Pieces, pieces: Pieces) -> Pieces:
    """Separate regions, each with Simes' combination of the pieces of its sign whose middle it holds."""
    middles, strengths = pieces.first + (pieces.stop - pieces.first - 1) // 2, np.empty(len(regions.first))
    cuts = np.searchsorted(regions.first, np.arange(0, regions.stop.max(initial=0) + BLOCK, BLOCK))
    for low, high in pairwise(np.unique(cuts)):
        near = np.flatnonzero((middles >= regions.first[low]) & (middles < regions.stop[high - 1]))
        owners = np.searchsorted(regions.first, middles[near], "right") - 1
        own = (middles[near] < regions.stop[owners]) & (pieces.sign[near] == regions.sign[owners])
        owners, strength = owners[own] - low, pieces.strength[near[own]]
        order = np.lexsort((-strength, owners))
        owners, heads = owners[order], run_starts(owners[order])
        ranks = np.arange(1, len(order) + 1) - heads[owners]
        strengths[low:high] = np.maximum.reduceat(strength[order] + np.log(ranks), heads)
    return regions._replace(strength=strengths)


def joined(pieces: Pieces, firm: np.ndarray, sites: Sites, max_gap: int) -> Pieces:
    """Separate pieces in genomic order, with each chain of firm neighbours of one sign as one piece."""
    weak, pieces = pieces.take(~firm), pieces.take(firm)
    if not len(pieces.first):
        return weak
    opens = np.append(True, pieces.sign[1:] != pieces.sign[:-1])
    # A long feature may reach past the short ones that follow it, but not into a chain of the other sign.
    reach = pd.Series(sites.ends(pieces.stop - 1)).groupby(opens.cumsum()).cummax().to_numpy()
    opens[1:] |= sites.starts[pieces.first[1:]] - reach[:-1] > max_gap
    heads, sizes = np.flatnonzero(opens), pieces.stop - pieces.first
    chains = Pieces(
        pieces.first[heads],
        np.maximum.reduceat(pieces.stop, heads),
        np.maximum.reduceat(pieces.strength, heads),
        pieces.sign[heads],
        np.add.reduceat(pieces.effect * sizes, heads) / np.add.reduceat(sizes, heads),
    )
    is_free = np.searchsorted(chains.first, weak.stop) == np.searchsorted(chains.stop, weak.first, "right")
    return Pieces.stacked([chains, weak.take(is_free)])
