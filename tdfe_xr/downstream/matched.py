"""The exact test of a gene set's overlap, among genes that have about as many features.

A gene with 100 probes is more often selected by chance than one with 3, and some sets are rich in such
genes. So genes are put in strata by their number of features, and chance keeps the number of selected genes
in each stratum. The overlap is then a sum of independent hypergeometric counts. No curve is fitted, and with
one stratum this is Fisher's test.

References
----------
Geeleher et al. (2013). Gene-set analysis is severely biased when applied to genome-wide methylation data.
Bioinformatics 29, 1851-1857.
"""

from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from scipy import special

STRATUM_RATIO = 1.25  # the most by which the genes of a stratum differ in their features; ablated


def strata_of(features: np.ndarray) -> np.ndarray:
    """A number from 0 for each gene's stratum."""
    return np.unique((np.log(features) / np.log(STRATUM_RATIO)).astype(int), return_inverse=True)[1]


@dataclass(frozen=True)
class Urns:
    """The genes in each stratum, and how many of them are selected."""

    totals: np.ndarray
    selected: np.ndarray

    def expected(self, sizes: np.ndarray) -> np.ndarray:
        """The mean overlap of sets with this many genes in each stratum."""
        return sizes @ (self.selected / self.totals)

    def log_tail(self, overlap: int, sizes: np.ndarray) -> float:
        """The log of the chance of this overlap or more, finite even where the chance is 0 as a float."""
        if overlap <= np.maximum(sizes + self.selected - self.totals, 0).sum():
            return 0.0
        # Tilted toward the overlap, the terms that matter are near 1. The tilt cancels exactly.
        mean, size = self.expected(sizes), sizes.sum()
        tilt = max(np.log(overlap / mean * (size - mean + 0.5) / (size - overlap + 0.5)), 0)
        tilt += np.log(max((self.selected.sum() - mean + 0.5) / (self.selected.sum() - overlap + 0.5), 1))
        parts = [
            _log_chances(*urn)
            for urn in np.column_stack([self.totals, self.selected, sizes]).tolist()
            if all(urn)
        ]
        parts = [part + tilt * np.arange(len(part)) for part in parts]
        peaks = [part.max() for part in parts]
        tail = reduce(np.convolve, (np.exp(part - peak) for part, peak in zip(parts, peaks, strict=True)))[
            overlap:
        ]
        total = max(tail @ np.exp(-tilt * np.arange(len(tail))), np.finfo(float).tiny)
        return min(float(np.log(total) + sum(peaks) - tilt * overlap), 0.0)


@lru_cache(maxsize=2**12)
def _log_chances(total: int, selected: int, size: int) -> np.ndarray:
    counts = np.arange(min(size, selected) + 1)
    return (
        _log_choose(size, counts)
        + _log_choose(total - size, selected - counts)
        - _log_choose(total, selected)
    )


def _log_choose(n: int, k: Any) -> np.ndarray:
    return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)
