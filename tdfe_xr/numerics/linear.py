"""One linear model, fitted to every row."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

_NEGLIGIBLE = 1e-7
_SWEEP_VALUES = 2**18
_TRIES = 10  # draws for each shuffle asked, before a small design is taken to have no more


def basis(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis for columns whose entries are of order 1."""
    if not columns.size:
        return columns
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > _NEGLIGIBLE * max(values[0] * 1e-3, 1e-2)]


def residual(columns: np.ndarray, orthonormal: np.ndarray) -> np.ndarray:
    """What is left of the columns outside an orthonormal basis."""
    return columns - orthonormal @ (orthonormal.T @ columns)


def extended(orthonormal: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis, with what these columns add to it."""
    return np.hstack([orthonormal, basis(residual(columns, orthonormal))])


@dataclass(frozen=True)
class Model:
    """Which samples take part, what is accounted for (orthonormal), and what is tested.

    Labels could be swapped between observations of the same ``blocks``. ``pool`` (samples x
    observations), if any, marks samples that are averaged into one observation.
    """

    samples: np.ndarray
    nuisance: np.ndarray
    tested: np.ndarray
    blocks: np.ndarray
    pool: np.ndarray | None = None
    is_fitted: bool = False  # whether the tested direction came from the data themselves

    @property
    def df(self) -> int:
        return len(self.tested) - self.nuisance.shape[1] - self.tested.shape[1]

    def over_samples(self, columns: np.ndarray, total: int) -> np.ndarray:
        """Columns over the observations, as columns over all ``total`` samples."""
        spread = np.zeros((total, columns.shape[1]))
        spread[self.samples] = columns if self.pool is None else self.pool @ columns
        return spread

    def directions(self, total: int) -> np.ndarray:
        """The unit directions in sample space that are tested; a single one points up its effect."""
        vectors, triangle = np.linalg.qr(self.over_samples(residual(self.tested, self.nuisance), total))
        return vectors * np.sign(np.diagonal(triangle))

    def shuffles(
        self, count: int, rng: np.random.Generator, most_overlap: float
    ) -> list[tuple[np.ndarray, float]]:
        """Up to ``count`` different orders of ``tested`` within blocks, and each one's overlap with it."""
        tested = self.tested.shape[1]
        seen, found = [basis(residual(self.tested, self.nuisance))], []
        # Taken in an order set by the design, so that the order of the samples matters little.
        places = np.lexsort((*self.tested.T, self.blocks))
        for _ in range(count * _TRIES):
            order = np.empty_like(places)
            order[places] = np.lexsort((rng.random(len(places)), self.blocks))
            moved = basis(residual(self.tested[order], self.nuisance))
            overlaps = (
                np.square(moved.T @ np.hstack(seen)).reshape(-1, len(seen), tested).sum(axis=(0, 2)) / tested
            )
            if moved.shape[1] == tested and overlaps[0] <= most_overlap and overlaps.max() < 1 - 1e-9:
                seen.append(moved)
                found.append((order, float(overlaps[0])))
            if len(found) == count:
                break
        return found


class RowFit(NamedTuple):
    """Each row's fit. ``along`` holds the tested effects, scaled to have the noise's variance."""

    along: np.ndarray
    effects: np.ndarray
    squares: np.ndarray  # of the residuals
    df: Any


@dataclass(frozen=True)
class Solver:
    """Weighted least squares on a design whose last ``tested`` columns are of interest."""

    design: np.ndarray
    tested: int
    sample_weights: np.ndarray
    basis: np.ndarray  # orthonormal, of the design times the roots of the sample weights
    projector: np.ndarray
    to_effects: np.ndarray

    @classmethod
    def of(cls, nuisance: np.ndarray, tested: np.ndarray, sample_weights: np.ndarray) -> "Solver":
        design, count = np.hstack([nuisance, tested]), tested.shape[1]
        root = np.sqrt(sample_weights)[:, None]
        vectors, triangle = np.linalg.qr(design * root)
        flip = np.sign(np.diagonal(triangle))
        to_effects = np.linalg.inv((triangle * flip[:, None])[-count:, -count:])
        return cls(design, count, sample_weights, vectors * flip, vectors * flip * root, to_effects)

    def fit(self, values: np.ndarray, weights: np.ndarray | None) -> RowFit:
        """Fit rows that are centred, and 0 where their weight is. Rows of weight 1 share one solution."""
        parts = values @ self.projector
        squares = np.square(values) @ self.sample_weights - np.square(parts) @ np.ones(parts.shape[1])
        along = parts[:, -self.tested :]
        fit = RowFit(
            along, along @ self.to_effects.T, np.maximum(squares, 0), len(self.design) - parts.shape[1]
        )
        if weights is None:
            return fit
        fit = fit._replace(df=np.full(len(values), fit.df))
        uneven = np.flatnonzero((weights != 1) @ np.ones(weights.shape[1]))
        step = max(_SWEEP_VALUES // (parts.shape[1] + 1) ** 2, 32)
        for at in range(0, len(uneven), step):
            rows = uneven[at : at + step]
            for whole, part in zip(fit, self._sweep(values[rows], weights[rows]), strict=True):
                whole[rows] = part
        return fit

    def _sweep(self, values: np.ndarray, weights: np.ndarray) -> RowFit:
        """Cholesky on every row at once. A column that a row's samples cannot show is passed over."""
        design, size = self.design, self.design.shape[1]
        weights = weights * self.sample_weights
        weighted = values * weights
        upper = [(design[:, at:] * design[:, at, None]).T @ weights.T for at in range(size)]
        scale = [row[0].copy() for row in upper]
        right, used = design.T @ weighted.T, np.empty((size, len(values)), dtype=bool)
        for at, row in enumerate(upper):
            for earlier in range(at):
                row -= upper[earlier][at - earlier] * upper[earlier][at - earlier :]
                right[at] -= upper[earlier][at - earlier] * right[earlier]
            used[at] = row[0] > 1e-9 * scale[at] + 1e-20
            inverse = used[at] / np.sqrt(np.where(used[at], row[0], 1.0))
            row *= inverse
            right[at] *= inverse
        squares = np.einsum("ij,ij->i", weighted, values) - np.einsum("ji,ji->i", right, right)
        first = size - self.tested
        along = np.where(used[first:].all(axis=0), right[first:], np.nan)
        effects = along.copy()
        for at in range(self.tested - 1, -1, -1):
            row = upper[first + at]
            effects[at] = (effects[at] - (row[1:] * effects[at + 1 :]).sum(axis=0)) / np.where(
                row[0], row[0], 1
            )
        df = ((weights > 0) @ np.ones(len(design))).astype(int) - used.sum(axis=0)
        return RowFit(along.T, effects.T, np.maximum(squares, 0), df)
