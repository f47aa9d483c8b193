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
    """Which samples take part, what is accounted for (orthonormal), and the ``contrasts`` to test.

    Labels could be swapped between observations of the same ``blocks``. ``pool`` (samples x
    observations), if any, marks samples that are averaged into one observation.
    """

    samples: np.ndarray
    nuisance: np.ndarray
    contrasts: np.ndarray
    blocks: np.ndarray
    pool: np.ndarray | None = None
    is_fitted: bool = False  # whether the tested direction came from the data themselves

    @property
    def df(self) -> int:
        return len(self.contrasts) - self.nuisance.shape[1] - self.contrasts.shape[1]

    def over_samples(self, columns: np.ndarray, total: int) -> np.ndarray:
        """Columns over the observations, as columns over all ``total`` samples."""
        placed = np.zeros((total, columns.shape[1]))
        placed[self.samples] = columns if self.pool is None else self.pool @ columns
        return placed

    def directions(self, total: int) -> np.ndarray:
        """The unit directions in sample space that are tested; a single one points up its effect."""
        vectors, triangle = np.linalg.qr(self.over_samples(residual(self.contrasts, self.nuisance), total))
        return vectors * np.sign(np.diagonal(triangle))

    def shuffles(self, count: int, rng: np.random.Generator) -> list[tuple[np.ndarray, float]]:
        """Up to ``count`` different orders of ``contrasts`` within blocks, and each one's overlap with it."""
        n_directions = self.contrasts.shape[1]
        seen, found = [basis(residual(self.contrasts, self.nuisance))], []
        # Taken in an order set by the design, so that the order of the samples matters little.
        places = np.lexsort((*self.contrasts.T, self.blocks))
        for _ in range(count * _TRIES):
            order = np.empty_like(places)
            order[places] = np.lexsort((rng.random(len(places)), self.blocks))
            moved = basis(residual(self.contrasts[order], self.nuisance))
            squares = np.square(moved.T @ np.hstack(seen)).reshape(-1, len(seen), n_directions)
            overlaps = squares.sum(axis=(0, 2)) / n_directions
            if moved.shape[1] == n_directions and overlaps.max() < 1 - 1e-9:
                seen.append(moved)
                found.append((order, float(overlaps[0])))
            if len(found) == count:
                break
        return found


class RowFit(NamedTuple):
    """Each row's fit. ``along`` holds the tested effects, scaled to have the noise's variance.

    ``unit`` is the last effect's size where ``along`` is 1.
    """

    along: np.ndarray
    effects: np.ndarray
    unit: Any
    fitted: np.ndarray
    df: Any


@dataclass(frozen=True)
class Solver:
    """Weighted least squares on a design whose last ``n_directions`` columns are of interest."""

    design: np.ndarray
    n_directions: int
    basis: np.ndarray  # orthonormal, column by column
    to_effects: np.ndarray

    @classmethod
    def of(cls, nuisance: np.ndarray, contrasts: np.ndarray) -> "Solver":
        design, count = np.hstack([nuisance, contrasts]), contrasts.shape[1]
        vectors, triangle = np.linalg.qr(design)
        flip = np.sign(np.diagonal(triangle))
        return cls(design, count, vectors * flip, np.linalg.inv((triangle * flip[:, None])[-count:, -count:]))

    @property
    def df(self) -> int:
        return len(self.design) - self.design.shape[1]

    @property
    def residual_shares(self) -> np.ndarray:
        """The share of each sample's variance that stays in its residual."""
        return np.maximum(1 - np.square(self.basis).sum(axis=1), 0)

    @property
    def tested_shares(self) -> np.ndarray:
        """Each sample's share of the variance of the tested effects."""
        return np.square(self.basis[:, -self.n_directions :]).mean(axis=1)

    def fit(self, values: np.ndarray, weights: np.ndarray | None) -> RowFit:
        """Fit rows that have no NaN. Rows of weight 1 share one solution."""
        parts = values @ self.basis
        along = parts[:, -self.n_directions :]
        fit = RowFit(along, along @ self.to_effects.T, self.to_effects[-1, -1], parts @ self.basis.T, self.df)
        if weights is None:
            return fit
        fit = fit._replace(unit=np.full(len(values), fit.unit), df=np.full(len(values), fit.df))
        uneven = np.flatnonzero((weights != 1) @ np.ones(weights.shape[1]))
        step = max(_SWEEP_VALUES // (parts.shape[1] + 1) ** 2, 32)
        for at in range(0, len(uneven), step):
            rows = uneven[at : at + step]
            for whole, part in zip(fit, self._sweep(values[rows], weights[rows]), strict=True):
                whole[rows] = part
        return fit

    def without_tested(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The fitted values of centred rows, from the nuisance columns alone."""
        nuisance = self.design[:, : -self.n_directions]
        if nuisance.shape[1] == 1:  # only the mean
            return np.zeros((len(values), 1))
        return Solver.of(nuisance[:, :-1], nuisance[:, -1:]).fit(values, weights).fitted

    def _sweep(self, values: np.ndarray, weights: np.ndarray) -> RowFit:
        """Cholesky on every row at once. A column that a row's samples cannot show is passed over."""
        design, size = self.design, self.design.shape[1]
        upper = [(design[:, at:] * design[:, at, None]).T @ weights.T for at in range(size)]
        scale = [row[0].copy() for row in upper]
        right, inverses = design.T @ (values * weights).T, np.empty((size, len(values)))
        for at, row in enumerate(upper):
            for earlier in range(at):
                row -= upper[earlier][at - earlier] * upper[earlier][at - earlier :]
                right[at] -= upper[earlier][at - earlier] * right[earlier]
            used = row[0] > 1e-9 * scale[at] + 1e-20
            inverses[at] = used / np.sqrt(np.where(used, row[0], 1.0))
            row *= inverses[at]
            right[at] *= inverses[at]
        first = size - self.n_directions
        along = np.where(inverses[first:].all(axis=0), right[first:], np.nan)
        for at in range(size - 1, -1, -1):  # the coefficients, in place
            right[at] = (right[at] - (upper[at][1:] * right[at + 1 :]).sum(axis=0)) * inverses[at]
        df = ((weights > 0) @ np.ones(len(design))).astype(int) - np.count_nonzero(inverses, axis=0)
        return RowFit(along.T, right[first:].T, inverses[-1], right.T @ design.T, df)
