"""Weighted least squares of many rows on one design."""

from typing import Any, NamedTuple

import numpy as np

SWEEP_VALUES = 2**18


class RowFit(NamedTuple):
    """Each row's fit. ``along`` holds the tested effects, scaled to have the noise's variance.

    ``unit`` is the last effect's size where ``along`` is 1. ``residuals`` have ``df`` degrees of freedom, and
    ``weights`` is 0 where one is missing. The fitted values, with and without the tested columns, are there
    if they were asked for. Strata that say nothing of the effect leave ``other_squares`` on ``other_df``.
    ``whole_squares``, on ``whole_df``, are those of the strata that count in full, and have no part in them.
    """

    along: np.ndarray
    effects: np.ndarray
    unit: Any
    residuals: np.ndarray
    df: Any
    weights: np.ndarray | None = None
    fitted: Any = None
    fitted_without: Any = None
    other_squares: Any = 0.0
    other_df: Any = 0.0
    whole_squares: Any = 0.0
    whole_df: Any = 0.0


class Cholesky:
    """The factors of many small Gram matrices. A column that a row's samples cannot show is passed over.

    ``upper[i]`` holds row i of every matrix from the diagonal on, and is overwritten. ``sizes`` are the
    columns' squared lengths, beside which a pivot may be negligible.
    """

    def __init__(self, upper: list[np.ndarray], sizes: np.ndarray) -> None:
        self.upper = upper
        self.inverses: np.ndarray = np.empty(upper[0].shape)
        for at, row in enumerate(upper):
            for earlier in range(at):
                row -= upper[earlier][at - earlier] * upper[earlier][at - earlier :]
            used = row[0] > 1e-9 * sizes[at] + 1e-20
            self.inverses[at] = used / np.sqrt(np.where(used, row[0], 1.0))
            row *= self.inverses[at]

    def coordinates(self, products: np.ndarray) -> np.ndarray:
        """The values' coordinates on the orthonormal columns, from their products with the design's."""
        found = products.copy()
        for at in range(len(found)):
            found[at] *= self.inverses[at]
            found[at + 1 :] -= self.upper[at][1:] * found[at]
        return found

    def coefficients(self, coordinates: np.ndarray) -> np.ndarray:
        """Of the design's leading columns, as many as there are coordinates."""
        found = coordinates.copy()
        for at in range(len(found) - 1, -1, -1):
            later = (self.upper[at][1 : len(found) - at] * found[at + 1 :]).sum(axis=0)
            found[at] = (found[at] - later) * self.inverses[at]
        return found

    def tested(self, coordinates: np.ndarray, count: int) -> np.ndarray:
        """Rows x the last ``count`` coordinates; NaN where a row cannot show them all."""
        return np.where(self.inverses[-count:].all(axis=0), coordinates[-count:], np.nan).T


class Solver:
    """For independent samples. The design is the nuisance columns, and then the tested ones.

    The arrays that describe it have one row for each residual: the orthonormal ``basis``, the tested columns
    as ``labels``, and the ``residual_shares`` of a value's variance that stay in its residual.
    ``precisions`` are weights that the samples have in every row.
    """

    def __init__(
        self, nuisance: np.ndarray, contrasts: np.ndarray, precisions: np.ndarray | None = None
    ) -> None:
        self.precisions = precisions
        self.design, self.n_directions = np.hstack([nuisance, contrasts]), contrasts.shape[1]
        self.labels = contrasts
        self._describe()

    def _describe(self) -> None:
        roots = 1.0 if self.precisions is None else np.sqrt(self.precisions)[:, None]
        self.basis, self.to_coefficients = orthonormalised(self.design * roots)
        self.df: float = len(self.design) - self.design.shape[1]
        self.residual_shares = np.maximum(1 - np.square(self.basis).sum(axis=1), 0)

    @property
    def to_effects(self) -> np.ndarray:
        """What turns ``along`` into the tested columns' coefficients."""
        return self.to_coefficients[-self.n_directions :, -self.n_directions :]

    @property
    def tested_shares(self) -> np.ndarray:
        """Each value's share of the variance of the tested effects."""
        return np.square(self.basis[:, -self.n_directions :]).mean(axis=1)

    def exchangeable(self, blocks: np.ndarray) -> np.ndarray:
        """Groups of residuals that could change places, given such groups of samples."""
        return blocks

    def fit(self, values: np.ndarray, weights: np.ndarray | None, with_fitted: bool = False) -> RowFit:
        """Fit rows that have no NaN. Rows of weight 1 share one solution."""
        if weights is None:
            return self._fit_even(values, with_fitted)
        uneven = np.flatnonzero((weights != 1) @ np.ones(weights.shape[1]))
        weights = weights if self.precisions is None else weights * self.precisions
        step = self._sweep_rows()
        if len(uneven) == len(values):
            pieces = [slice(at, at + step) for at in range(0, len(values), step)]
            fits = [self._fit_uneven(values[rows], weights[rows], with_fitted) for rows in pieces]
            return fits[0] if len(fits) == 1 else joined(fits)
        fit = for_each_row(self._fit_even(values, with_fitted))
        fit = fit._replace(weights=np.ones(fit.residuals.shape))
        for at in range(0, len(uneven), step):
            rows = uneven[at : at + step]
            swept = self._fit_uneven(values[rows], weights[rows], with_fitted)
            for whole, part in zip(fit, swept, strict=True):
                if whole is not None:
                    whole[rows] = part
        return fit

    def _sweep_rows(self) -> int:
        return max(SWEEP_VALUES // (self.design.shape[1] + 1) ** 2, 32)

    def _fit_even(self, values: np.ndarray, with_fitted: bool) -> RowFit:
        values = values if self.precisions is None else values * np.sqrt(self.precisions)
        coordinates, count = values @ self.basis, self.n_directions
        along, residuals = coordinates[:, -count:], coordinates @ -self.basis.T
        residuals += values
        fit = RowFit(along, along @ self.to_effects.T, self.to_effects[-1, -1], residuals, self.df)
        if not with_fitted:
            return fit
        plain = self.design @ self.to_coefficients  # the basis, without the precisions
        without = coordinates[:, :-count] @ self._nuisance(plain).T
        return fit._replace(fitted=coordinates @ plain.T, fitted_without=without)

    def _fit_uneven(self, values: np.ndarray, weights: np.ndarray, with_fitted: bool) -> RowFit:
        design, count = self.design, self.n_directions
        upper = [(design[:, at:] * design[:, at, None]).T @ weights.T for at in range(design.shape[1])]
        factors = Cholesky(upper, np.array([row[0] for row in upper]))
        coordinates = factors.coordinates(design.T @ (values * weights).T)
        coefficients = factors.coefficients(coordinates)
        fitted = coefficients.T @ design.T
        residuals = values - fitted
        residuals *= np.sqrt(weights)
        df = (weights > 0) @ np.ones(len(design)) - np.count_nonzero(factors.inverses, axis=0)
        along, effects = factors.tested(coordinates, count), coefficients[-count:].T
        fit = RowFit(along, effects, factors.inverses[-1], residuals, df, weights)
        if not with_fitted:
            return fit
        without = factors.coefficients(coordinates[:-count]).T @ self._nuisance(design).T
        return fit._replace(fitted=fitted, fitted_without=without)

    def _nuisance(self, columns: np.ndarray) -> np.ndarray:
        """The nuisance columns. Where that is the mean alone, one sample stands for all."""
        nuisance = columns[:, : -self.n_directions]
        return nuisance[:1] if nuisance.shape[1] == 1 else nuisance


def orthonormalised(design: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal columns, made one after the other, and what turns coordinates on them into coefficients."""
    vectors, triangle = np.linalg.qr(design)
    flip = np.sign(np.diagonal(triangle))
    return vectors * flip, np.linalg.inv(triangle * flip[:, None])


def for_each_row(fit: RowFit) -> RowFit:
    """The fit with a number for each row where they all shared one."""
    parts: tuple[Any, ...] = fit
    return RowFit(
        *(part if part is None or np.ndim(part) else np.full(len(fit.along), part, float) for part in parts)
    )


def _stacked(parts: tuple[Any, ...]) -> Any:
    return np.concatenate(parts) if np.ndim(parts[0]) else parts[0]


def joined(fits: list[RowFit]) -> RowFit:
    """The fits of several runs of rows, as one. What is not given for each row must be the same in all."""
    return RowFit(*map(_stacked, zip(*fits, strict=True)))
