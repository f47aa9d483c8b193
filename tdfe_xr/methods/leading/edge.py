"""How far noise reaches, when each feature and each sample has a variance of its own.

If entry (i, j) has the variance d_i e_j, a singular value z lies beyond those of noise exactly if

    a = sum_j e_j / (z - e_j b),    b = sum_i d_i / (z - d_i a)

has a positive solution. The least such z is the edge; for equal variances it is Marchenko and Pastur's. The
variances are those that the components found so far leave, so a component of one noisy feature does not pass.

The same solution says how much a feature has helped to build a component: of its product with the samples'
vector, the share d_i a / z is its own echo.

References
----------
Dobriban and Owen (2019). Deterministic parallel analysis: an improved method for selecting factors and
principal components. Journal of the Royal Statistical Society B 81, 163-183.

Ding and Yang (2021). Spiked separable covariance matrices and principal components. Annals of Statistics 49,
1113-1138.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdfe_xr.engine.streams import Sides
from tdfe_xr.methods.components.noise import edge_of

_RUNS, _GRID, _HALVINGS = 128, 256, 20  # bounds on work


def _in_runs(variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and sizes of runs of like variances. The largest, which set the edge, stand alone."""
    ordered = -np.sort(-variances)
    starts = np.unique(np.geomspace(1, len(ordered), _RUNS).astype(int)) - 1
    sizes = np.diff(starts, append=len(ordered))
    return np.add.reduceat(ordered, starts) / sizes, sizes


@dataclass(frozen=True)
class Noise:
    """From the sums of squares of each feature's noise, and of each sample's."""

    squares: Sides

    @cached_property
    def _variances(self) -> Sides:
        """d and e, in units in which each adds up to 1."""
        return Sides(*(side / max(side.sum(), 1e-300) for side in self.squares))

    @cached_property
    def _runs(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return list(map(_in_runs, self._variances))

    @cached_property
    def total(self) -> float:
        return float(min(side.sum() for side in self.squares))

    def _solution(self, z: float) -> float | None:
        """The least a that solves the equations, if any does."""
        (d, d_sizes), (e, e_sizes) = self._runs
        a = z / d[0] * (np.arange(_GRID) / _GRID) ** 2
        b = d / (z - np.outer(a, d)) @ d_sizes
        a, b = a[b * e[0] < z], b[b * e[0] < z]
        back = e / (z - np.outer(b, e)) @ e_sizes
        if not len(passed := np.flatnonzero(back <= a)):
            return None
        pair = slice(passed[0] - 1, passed[0] + 1)
        return float(np.interp(0, (a - back)[pair], a[pair]))

    @cached_property
    def _edge(self) -> float:
        low, high = 0.0, 1.1 * sum(np.sqrt(runs[0][0]) for runs in self._runs)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            low, high = (middle, high) if self._solution(middle) is None else (low, middle)
        return high

    @cached_property
    def edge(self) -> float:
        """The eigenvalue that noise passes once in a hundred times."""
        if not self.total > 0:
            return 0.0
        rows, dims = (1 / np.square(side).sum() for side in self._variances)
        return self.total * self._edge**2 * edge_of(rows, dims) / (1 + np.sqrt(dims / rows)) ** 2

    def echo_rates(self, power: np.ndarray) -> np.ndarray:
        """For components of these eigenvalues: a feature's echo over its sum of squares."""
        if not self.total > 0:
            return np.zeros(len(power))
        places = np.maximum(np.sqrt(power / self.total), self._edge)
        return np.array([(self._solution(z) or 0.0) / z for z in places]) / self.squares.features.sum()


def above_noise(squares: Sides, power: np.ndarray, vectors: Sides) -> tuple[int, Noise]:
    """How many leading components pass the edge of what the earlier ones leave, and the noise beside them.

    A side whose unit ``vectors`` are None loses an even share of its sums of ``squares``.
    """
    count = 0
    while True:
        left = [
            side * (1 - power[:count].sum() / max(side.sum(), 1e-300))
            if own is None
            else side - np.einsum("ij,ij,j->i", own[:, :count], own[:, :count], power[:count])
            for side, own in zip(squares, vectors, strict=True)
        ]
        noise = Noise(Sides(*(np.maximum(side, 0) for side in left)))
        if (passing := int(np.count_nonzero(power > noise.edge))) <= count:
            return count, noise
        count = passing
