"""The SD at which the histogram of 1 - P is flattest, from scores that are sorted once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.engine.blocks import scattered
from tdfe_xr.engine.threads import sort_in_threads
from tdfe_xr.methods.pvalues import chi_tail, chi_threshold

_COARSE, _FINE, _REFINED = 160, 24, 5  # candidates in the first grid, and around each of its best few


class Search(NamedTuple):
    """The best SD, and the objective at every candidate."""

    sd: float
    candidates: np.ndarray
    objective: np.ndarray
    on_edge: bool = False


@dataclass(frozen=True)
class SortedScores:
    """Absolute scores in ascending order, each the length of ``df`` standard scores."""

    sizes: np.ndarray
    df: int = 1
    bins: int = 100
    p0: float = 0.01

    @classmethod
    def of(cls, scores: np.ndarray, df: int = 1, bins: int = 100, p0: float = 0.01) -> "SortedScores":
        sizes = np.abs(scores)
        sort_in_threads(sizes)
        return cls(sizes[: np.searchsorted(sizes, sizes.dtype.type(np.inf))], df, bins, p0)

    def _below(self, limits: np.ndarray, side: Any = "left") -> np.ndarray:
        # In the scores' own type, since NumPy would otherwise convert all of them.
        return np.searchsorted(self.sizes, limits.astype(self.sizes.dtype, copy=False), side=side)

    @cached_property
    def _edges(self) -> np.ndarray:
        return chi_threshold(1 - np.arange(1, self.bins) / self.bins, self.df)

    @cached_property
    def rms(self) -> float:
        return float(
            np.sqrt(np.einsum("i,i", self.sizes, self.sizes, dtype=float) / (len(self.sizes) * self.df))
        )

    def median_sd(self) -> float:
        """The SD that puts half of the P values below 0.5."""
        return float(self.sizes[len(self.sizes) // 2] / chi_threshold(np.array(0.5), self.df))

    def histograms(self, sds: np.ndarray) -> np.ndarray:
        """Counts of 1 - P in right-closed bins, one row for each SD."""
        # Searched bin by bin, so that neighbouring look-ups touch neighbouring scores.
        below = self._below(np.outer(self._edges, sds), "right")
        return np.diff(below, axis=0, prepend=0, append=len(self.sizes)).T

    def selected(self, sds: np.ndarray) -> np.ndarray:
        """How many features Benjamini-Hochberg selects at ``p0``, for each SD.

        That is the largest k with k scores past the threshold for rank k. Counting down from all
        features reaches it in a few binary searches.
        """
        total = len(self.sizes)
        counts, moving = np.full(len(sds), total), np.arange(len(sds))
        while len(moving):
            thresholds = sds[moving] * chi_threshold(counts[moving] * (self.p0 / total), self.df)
            passing = total - self._below(thresholds)
            changed = passing != counts[moving]
            counts[moving] = passing
            moving = moving[changed]
        return counts

    def sd_selecting(self, count: int) -> float:
        """The SD at which the score of rank ``count`` is just selected."""
        return float(self.sizes[-count] / chi_threshold(np.array(count * self.p0 / len(self.sizes)), self.df))

    def sigma_h(self, sds: np.ndarray) -> np.ndarray:
        """The published objective; NaN where half of the features or more are selected."""
        selected, total = self.selected(sds), len(self.sizes)
        top = 1 - chi_tail(self.sizes[np.maximum(total - selected - 1, 0)] / sds, self.df)[0]
        kept = np.arange(self.bins) / self.bins < top[:, None]
        counts, bins = self.histograms(sds) * kept, kept.sum(axis=1)
        deviations = (counts - counts.sum(axis=1, keepdims=True) / np.maximum(bins, 1)[:, None]) * kept
        sigma = np.sqrt((deviations**2).sum(axis=1) / np.maximum(bins - 1, 1))
        return np.where((2 * selected < total) & (bins > 1), sigma, np.nan)

    def roughness(self, sds: np.ndarray) -> np.ndarray:
        """The calibrated objective: the counts' SD over their mean, without the last bin."""
        counts = self.histograms(sds)[:, :-1]
        mean = counts.mean(axis=1)
        return counts.std(axis=1, ddof=1) / np.where(mean > 0, mean, np.nan)

    def search(self, objective: Callable[[np.ndarray], np.ndarray]) -> Search:
        """The objective's global minimum over the SDs that select fewer than half of the features."""
        highest = 3 * self.rms
        lowest = max(self.sd_selecting((len(self.sizes) + 1) // 2), highest * 1e-9)
        if self.is_tied():
            # Spikes make the histogram rough at every SD, so its minimum could lie anywhere.
            lowest = max(lowest, self.median_sd())
        sds = np.geomspace(min(lowest, highest / 2), highest, _COARSE)
        values = objective(sds)
        valid = sds[~np.isnan(values)]
        if not len(valid):
            return Search(self.rms, sds, values, on_edge=True)
        around = (sds[1] / sds[0]) ** np.linspace(-1, 1, _FINE + 2)[1:-1]
        fine = np.unique(np.clip(np.outer(sds[np.argsort(values)[:_REFINED]], around), sds[0], sds[-1]))
        sds, first = np.unique(np.concatenate([sds, fine]), return_index=True)
        values = np.concatenate([values, objective(fine)])[first]
        best = float(sds[np.nanargmin(values)])
        return Search(best, sds, values, not (valid[0] < best < valid[-1] or self.is_tied()))

    def is_tied(self) -> bool:
        """Whether most scores share their value with many others."""
        gap = max(len(self.sizes) // 500, 3)
        probes = scattered(max(len(self.sizes) - gap, 0), 200)
        tied = self.sizes[probes + gap] <= self.sizes[probes] * (1 + 1e-6)
        return bool(2 * tied.sum() > len(probes))

    def is_hollow(self, sd: float) -> bool:
        """Whether scores near zero are far rarer than a Gaussian null with this SD makes them."""
        near, within = self._below(min(sd, self.rms) * chi_threshold(np.array([0.8, 0.01]), self.df))
        return bool(within >= 100 and near < 0.2 * within / 4)
