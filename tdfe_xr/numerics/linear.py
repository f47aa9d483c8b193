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

    def shuffles(self, count: int, rng: np.random.Generator) -> list[tuple[np.ndarray, float]]:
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
            if moved.shape[1] == tested and overlaps.max() < 1 - 1e-9:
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
    """Weighted least squares on a design whose last ``tested`` columns are of interest."""

    design: np.ndarray
    tested: int
    basis: np.ndarray  # orthonormal, column by column
    to_effects: np.ndarray

    @classmethod
    def of(cls, nuisance: np.ndarray, tested: np.ndarray) -> "Solver":
        design, count = np.hstack([nuisance, tested]), tested.shape[1]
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
        return np.square(self.basis[:, -self.tested :]).mean(axis=1)

    def fit(self, values: np.ndarray, weights: np.ndarray | None) -> RowFit:
        """Fit rows that have no NaN. Rows of weight 1 share one solution."""
        parts = values @ self.basis
        along = parts[:, -self.tested :]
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
        nuisance = self.design[:, : -self.tested]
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
        first = size - self.tested
        along = np.where(inverses[first:].all(axis=0), right[first:], np.nan)
        for at in range(size - 1, -1, -1):  # the coefficients, in place
            right[at] = (right[at] - (upper[at][1:] * right[at + 1 :]).sum(axis=0)) * inverses[at]
        df = ((weights > 0) @ np.ones(len(design))).astype(int) - np.count_nonzero(inverses, axis=0)
        return RowFit(along.T, right[first:].T, inverses[-1], right.T @ design.T, df)
