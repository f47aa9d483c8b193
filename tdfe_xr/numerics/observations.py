"""A tile as the calibrated method's linear model sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from tdfe_xr.numerics.blocks import Tile
from tdfe_xr.numerics.linear import Model
from tdfe_xr.numerics.transform import Transform

_BIAS_STEP, _BIAS_ROWS = 0.05, 240  # a table over mean log2 counts from 0 to 12


class Observed(NamedTuple):
    """Centred values (0 where missing), their weights (None if all are 1), and each row's mean."""

    values: np.ndarray
    weights: np.ndarray | None
    means: np.ndarray
    testable: np.ndarray

    def rows(self, index: np.ndarray) -> "Observed":
        return Observed(*(None if part is None else part[index] for part in self))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Observer:
    """Transforms the model's samples. ``transform`` covers those samples alone.

    A level from n reads has the weight of n / (1 + dispersion * (n - 1)) reads: past some depth, more
    reads say no more about the group, because the samples themselves differ.
    """

    model: Model
    transform: Transform
    dispersion: float = 0.0
    offsets: np.ndarray | None = None

    @cached_property
    def _shifts(self) -> np.ndarray:
        """What to subtract from each observation of an abundance, for each step of a feature's mean.

        The log of a small count is low on average, and more so in a shallow sample. Left in, that
        would set apart groups that were sequenced to different depths.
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
        bias = bias @ _interpolation(np.log(factors), np.log(depths))
        if (pool := self.model.pool) is not None:
            bias = bias @ (pool / pool.sum(axis=0))
        means = np.log2(levels + 1) + bias.mean(axis=1)
        shifts = _interpolation((np.arange(_BIAS_ROWS) + 0.5) * _BIAS_STEP, means).T @ bias
        return shifts - shifts.mean(axis=1, keepdims=True) + (0 if self.offsets is None else self.offsets)

    def __call__(self, tile: Tile) -> Observed:
        samples = self.model.samples
        chosen = slice(None) if len(samples) == tile.values.shape[1] else samples
        raw = tile.values[:, chosen]
        ones = np.ones(len(samples))
        values = self.transform.apply(raw)
        sums = values @ ones
        weights = None
        if np.isnan(sums).any() or tile.depth is not None:
            seen = ~np.isnan(values)
            weights = seen.astype(float)
            if tile.depth is not None:
                reads = np.where(seen & (tile.depth[:, chosen] > 0), tile.depth[:, chosen], 0.0)
                weights = reads / (1 + self.dispersion * (reads - 1))
            values[weights == 0] = 0
        testable = self.transform.has_signal(raw, complete=weights is None)

        if (pool := self.model.pool) is not None:
            shares = pool / pool.sum(axis=0)
            if weights is None:
                values = values @ shares
            else:
                values, weights = (values * weights) @ shares, weights @ shares
                values /= np.where(weights > 0, weights, 1)
            ones = np.ones(pool.shape[1])
            sums = values @ ones
        means = (
            sums / len(ones)
            if weights is None
            else (values * weights) @ ones / np.maximum(weights @ ones, 1e-300)
        )
        values -= means[:, None]
        if weights is not None:
            values *= weights > 0
        testable &= np.einsum("ij,ij->i", values, values) > len(ones) * (1e-14 * means) ** 2
        if self.transform.is_abundance:
            values -= self._shifts.take((means / _BIAS_STEP).astype(np.intp), axis=0, mode="clip")
        return Observed(values, weights, means, testable)


def _interpolation(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The knots x points matrix that interpolates linearly."""
    return np.array([np.interp(points, knots, unit) for unit in np.eye(len(knots))])


def fit_dispersion(tile: Tile, model: Model) -> float:
    """How much replicates' true methylation levels differ, as a share of level * (1 - level)."""
    assert tile.depth is not None
    levels, reads = tile.values[:, model.samples], tile.depth[:, model.samples].astype(float)
    design = np.hstack([model.nuisance, model.tested])
    design = design if model.pool is None else model.pool @ design
    # Each sample against the one most like it in the design: a replicate, where it has one.
    design = np.linalg.qr(design)[0]
    if len(design) > 2000:
        design, levels, reads = design[:2000], levels[:, :2000], reads[:, :2000]
    closeness = 2 * design @ design.T - (design**2).sum(axis=1) - np.diag(np.full(len(design), np.inf))
    partner = closeness.argmax(axis=1)
    both = (reads > 1) & (reads[:, partner] > 1) & ~np.isnan(levels + levels[:, partner])
    a, b = levels[both].astype(float), levels[:, partner][both].astype(float)
    n, m = reads[both], reads[:, partner][both]
    total = a * (1 - b) + b * (1 - a)  # twice level * (1 - level), without bias
    sampling = a * (1 - a) * n / (n - 1) + b * (1 - b) * m / (m - 1)  # that, times 1 - dispersion
    weight = np.minimum(np.minimum(n, m), 10)
    return (
        float(np.clip(1 - (weight @ sampling) / max(weight @ total, 1e-300), 0.002, 0.5)) if len(a) else 0.05
    )
