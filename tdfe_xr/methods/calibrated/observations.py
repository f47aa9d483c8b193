"""A tile as the linear model sees it: on the scale of its kind, centred, and with weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Tile
from tdfe_xr.methods.calibrated import constants
from tdfe_xr.methods.linear.pool import Pool
from tdfe_xr.methods.transform import Transform

_BIAS_STEP, _BIAS_ROWS = 0.05, 240  # a table over mean log2 counts from 0 to 12


class Observed(NamedTuple):
    """Centred values (0 where missing), their weights (None if all are 1), and each row's mean.

    ``reads`` is the reads behind each row of bisulfite levels. For array levels the values are M-values,
    and ``levels`` is the same rows as they were given.
    """

    values: np.ndarray
    weights: np.ndarray | None
    means: np.ndarray
    testable: np.ndarray
    reads: np.ndarray | None = None
    levels: "Observed | None" = None

    def pooled(self, pool: Pool) -> "Observed":
        """One value for each of the pool's units."""
        values, weights = pool(self.values, self.weights)
        reads = None if self.reads is None else self.reads * values.shape[1] / self.values.shape[1]
        varies = np.einsum("ij,ij->i", values, values) > 1e-24 * np.einsum(
            "ij,ij->i", self.values, self.values
        )
        return Observed(
            values,
            weights,
            self.means,
            self.testable & varies,
            reads,
            self.levels and self.levels.pooled(pool),
        )


@dataclass(frozen=True)
class Observer:
    """Transforms some samples. ``transform`` covers those samples alone.

    A level from n reads has the weight of n / (1 + dispersion (n - 1)) reads: past some depth more reads
    say no more about the group, because the samples themselves differ. ``offsets`` corrects the size factors.
    """

    samples: np.ndarray
    transform: Transform
    dispersion: float = 0.0
    offsets: np.ndarray | None = None
    pool: Pool | None = None

    def __call__(self, tile: Tile) -> Observed:
        observed = self._of_samples(tile)
        return observed if self.pool is None else observed.pooled(self.pool)

    def _of_samples(self, tile: Tile) -> Observed:
        samples, kind = self.samples, self.transform.kind
        chosen = slice(None) if len(samples) == tile.values.shape[1] else samples
        raw = tile.values[:, chosen]
        values = self.transform.apply(raw)
        if tile.depth is not None:
            values[~(tile.depth[:, chosen] > 0)] = np.nan
        weights = None
        if np.isnan(values.sum()):
            gaps = np.isnan(values)
            weights, values[gaps] = (~gaps).astype(float), 0
        has_signal = self.transform.has_signal(raw, complete=weights is None)

        if kind != schema.METHYLATION:
            observed = self._centred(values, weights, has_signal)
            if kind == schema.ABUNDANCE:
                steps = (observed.means / _BIAS_STEP).astype(np.intp)
                observed.values[...] -= self._shifts.take(steps, axis=0, mode="clip")
            elif self.offsets is not None:
                observed.values[...] -= self.offsets
            return observed
        fractions = values / self.transform.full_level
        np.clip(fractions, 0, 1, out=fractions)
        if tile.depth is None:
            odds = fractions + constants.LEVEL_OFFSET
            odds /= np.subtract(1 + constants.LEVEL_OFFSET, fractions, out=fractions)
            m_values = self._centred(np.log2(odds, out=odds), weights, has_signal)
            return m_values._replace(levels=self._centred(values, weights, has_signal))
        reads = tile.depth[:, chosen].astype(float)
        reads = reads if weights is None else np.where(weights > 0, reads, 0.0)
        weights = reads / (1 + self.dispersion * np.maximum(reads - 1, 0))
        observed = self._centred(fractions, weights, has_signal)
        return observed._replace(reads=reads @ np.ones(observed.values.shape[1]))

    def _centred(self, values: np.ndarray, weights: np.ndarray | None, has_signal: np.ndarray) -> Observed:
        """Take out each row's mean. Overwrites the values."""
        ones = np.ones(values.shape[1])
        if weights is None:
            means = values @ ones / len(ones)
        else:
            means = np.einsum("ij,ij->i", values, weights) / np.maximum(weights @ ones, 1e-300)
        values -= means[:, None]
        if weights is not None:
            values *= weights > 0
        varies = np.einsum("ij,ij->i", values, values) > len(ones) * (1e-14 * means) ** 2
        return Observed(values, weights, means, has_signal & varies)

    @cached_property
    def _shifts(self) -> np.ndarray:
        """What to subtract from each sample of an abundance, for each step of a feature's mean.

        The log of a small count is low on average, and more so in a shallow sample. Left in, that
        would set apart groups that were sequenced to different depths. The bias is that of Poisson
        counts: a sum for small rates, and the second-order term for large ones.
        """
        factors = self.transform.size_factors
        depths = np.geomspace(factors.min(), factors.max() * 1.001, 6)
        levels, reads = np.geomspace(0.01, 2**12, 40), np.arange(100)
        rates = np.outer(levels, depths)
        chances = np.exp(
            special.xlogy(reads, rates[..., None]) - rates[..., None] - special.gammaln(reads + 1)
        )
        exact = (chances * np.log2(reads / depths[:, None] + 1)).sum(axis=-1) - np.log2(levels + 1)[:, None]
        bias = np.where(rates < 50, exact, -(levels / (levels + 1) ** 2)[:, None] / depths / np.log(4))
        bias = bias @ interpolation(np.log(factors), np.log(depths))
        means = np.log2(levels + 1) + bias.mean(axis=1)
        shifts = interpolation((np.arange(_BIAS_ROWS) + 0.5) * _BIAS_STEP, means).T @ bias
        return shifts - shifts.mean(axis=1, keepdims=True) + (0 if self.offsets is None else self.offsets)


def interpolation(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The knots x points matrix that interpolates linearly."""
    return np.array([np.interp(points, knots, unit) for unit in np.eye(len(knots))])
