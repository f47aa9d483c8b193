"""Samples within units, and units within wider ones, as strata that are independent of each other.

Each unit adds an effect of its own to its samples, of ``ratio`` times their variance. Members of total
weight W then have a weighted mean m of weight W / (1 + ratio W). So the values split into

    sqrt(w) (value - m)    for the samples within each unit,

the same for the units' means within the next wider unit, and last the widest units' means themselves. Least
squares on these parts is generalised least squares on the values, in time linear in the samples. An infinite
ratio is a fixed effect of each unit, which leaves its mean no weight: the unit is absorbed.

References
----------
Nelder (1965). The analysis of randomized experiments with orthogonal block structure. Proceedings of the
Royal Society of London A 283, 147-178.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from tdfe_xr.methods.linear.columns import first_members


@dataclass(frozen=True)
class Nesting:
    """For each level, narrowest first: every sample's unit, and the ratio. Only the last may be infinite."""

    units: tuple[np.ndarray, ...] = ()
    ratios: tuple[float, ...] = ()

    @property
    def absorbed(self) -> np.ndarray | None:
        """The units that are fixed effects, if any."""
        return self.units[-1] if self.units and np.isinf(self.ratios[-1]) else None

    @property
    def n_random(self) -> int:
        return len(self.units) - (self.absorbed is not None)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """For each stratum, which of its members each sample belongs to."""
        return [np.arange(len(self.units[0])), *self.units[: self.n_random]]

    @cached_property
    def parents(self) -> list[np.ndarray]:
        """For each level, the unit of each member of the stratum below it."""
        return [
            units[first_members(members)] for members, units in zip(self.members, self.units, strict=False)
        ]

    @cached_property
    def strata(self) -> list[slice]:
        """Where each stratum lies among the parts."""
        ends = np.cumsum([0, *(members.max() + 1 for members in self.members)])
        return [slice(start, end) for start, end in pairwise(ends)]

    @cached_property
    def adders(self) -> list[Any]:
        """For each level, the sparse matrix that sums each unit's members."""
        from scipy import sparse

        return [sparse.csr_array((np.ones(len(of)), (of, np.arange(len(of))))) for of in self.parents]


class Splitter:
    """Splits values (samples x rows) that have these weights (samples x rows, or x 1) into their parts."""

    def __init__(self, nesting: Nesting, weights: np.ndarray) -> None:
        self.nesting, self.weights, self.inverse_totals = nesting, [weights], []
        for add, ratio in zip(nesting.adders, nesting.ratios, strict=True):
            totals = add @ self.weights[-1]
            self.inverse_totals.append((totals > 0) / np.maximum(totals, 1e-300))
            if np.isfinite(ratio):
                self.weights.append(totals / (1 + ratio * totals))
        self.roots = [np.sqrt(weight) for weight in self.weights]

    def __call__(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parts, and the widest units' means."""
        nesting = self.nesting
        parts = np.empty((nesting.strata[-1].stop, max(values.shape[1], self.weights[0].shape[1])))
        for level, stratum in enumerate(nesting.strata):
            if level == len(nesting.units):
                np.multiply(values, self.roots[level], out=parts[stratum])
                break
            means = nesting.adders[level] @ (values * self.weights[level])
            means *= self.inverse_totals[level]
            np.subtract(values, means.take(nesting.parents[level], axis=0), out=parts[stratum])
            parts[stratum] *= self.roots[level]
            values = means
        return parts, values

    def ranks(self) -> np.ndarray:
        """Strata x rows: how many independent values each stratum holds."""
        counts = [np.count_nonzero(seen, axis=0) for seen in (self.weights[0], *self.inverse_totals)]
        return -np.diff([*counts, 0 * counts[0]], axis=0)[: len(self.weights)]

    def free_shares(self) -> np.ndarray:
        """For each part, the share of a value's variance that its unit's mean leaves it."""
        levels = zip(self.weights, self.inverse_totals, self.nesting.parents, strict=False)
        shares = [1 - weight * inverse[parents] for weight, inverse, parents in levels]
        return np.vstack([*shares, *map(np.ones_like, self.weights[len(shares) :])])
