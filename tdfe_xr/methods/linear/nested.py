"""Least squares within the strata of a `Nesting`.

The ratios are common to all rows, but each row has a variance of its own in each stratum. If the strata
hold the shares a of the tested direction, the effect's variance is sum(a variance). So a stratum's squared
residuals get a weight c in proportion to a / df, with 1 as the largest. Their sum then measures that very
variance, on sum(c df) degrees of freedom, however wrong the ratios are for the row. Between donors this is
the test on their means, and within them the paired test.
"""

from typing import Any

import numpy as np

from tdfe_xr.methods.linear.columns import crossed, first_members, group_means
from tdfe_xr.methods.linear.nesting import Nesting, Splitter
from tdfe_xr.methods.linear.solver import SWEEP_VALUES, Cholesky, RowFit, Solver, orthonormalised

_NEGLIGIBLE_SHARE = 0.01  # of the tested direction, in a stratum that is then not counted


def solver_for(
    nuisance: np.ndarray, contrasts: np.ndarray, nesting: Nesting, precisions: np.ndarray | None = None
) -> Solver:
    """The solver of this design."""
    return (
        NestedSolver(nuisance, contrasts, nesting, precisions)
        if nesting.units
        else Solver(nuisance, contrasts, precisions)
    )


class NestedSolver(Solver):
    """Its residuals are those of the narrowest stratum that bears on the effect, and of all wider ones."""

    def __init__(
        self,
        nuisance: np.ndarray,
        contrasts: np.ndarray,
        nesting: Nesting,
        precisions: np.ndarray | None = None,
    ) -> None:
        weights = np.ones(len(contrasts)) if precisions is None else precisions
        self.nesting, self._even = nesting, Splitter(nesting, weights[:, None])
        super().__init__(nuisance, contrasts, precisions)

    def _describe(self) -> None:
        strata = self.nesting.strata
        parts, self._design_means = self._even(self.design)
        self._whole_basis, self.to_coefficients = orthonormalised(parts)
        squares = np.square(self._whole_basis)
        self._shares = np.array([[squares[stratum, -self.n_directions :].sum()] for stratum in strata])
        self._shares /= self.n_directions
        self._dfs = self._even.ranks() - np.array([[squares[stratum].sum()] for stratum in strata])
        # A component differs a little between folds, whose residuals must yet be alike in shape.
        self._first = int(np.argmax(self._shares >= _NEGLIGIBLE_SHARE)) if self.precisions is None else 0
        self._kept = slice(strata[self._first].start, None)

        counted = self._counted(self._shares, self._dfs)
        free = np.maximum(self._even.free_shares()[:, 0] - squares.sum(axis=1), 0)
        self.df = float(np.sum(counted * self._dfs).round(9))
        self.residual_shares = (free * np.repeat(counted, [s.stop - s.start for s in strata]))[self._kept]
        self.basis = self._whole_basis[self._kept]
        self.labels = np.vstack([group_means(self.labels, of) for of in self.nesting.members])[self._kept]

    def _counted(self, shares: np.ndarray, dfs: np.ndarray) -> np.ndarray:
        """Strata x rows: c. It is 0 throughout where a stratum bears on the effect, but has no residuals."""
        counted = np.where(dfs > 1e-6, shares / np.maximum(dfs, 1e-6), 0)
        counted[: self._first] = 0
        counted *= ~((shares >= _NEGLIGIBLE_SHARE) & (dfs <= 1e-6)).any(axis=0)
        return counted / np.maximum(counted.max(axis=0), 1e-300)

    def exchangeable(self, blocks: np.ndarray) -> np.ndarray:
        nesting = self.nesting
        of_members = np.concatenate([blocks[first_members(members)] for members in nesting.members])
        parents = [*nesting.parents, np.zeros(nesting.units[-1].max() + 1, int)][: len(nesting.strata)]
        levels = np.repeat(np.arange(len(parents)), list(map(len, parents)))
        return crossed(of_members, np.concatenate(parents), levels)[self._kept]

    def _sweep_rows(self) -> int:
        return max(4 * SWEEP_VALUES // (len(self._whole_basis) * (self.design.shape[1] + 1)), 32)

    def by_stratum(self, values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Strata x rows: the residual sums of squares, and their degrees of freedom."""
        if weights is None:
            parts = self._even(np.ascontiguousarray(values.T))[0]
            parts -= self._whole_basis @ (self._whole_basis.T @ parts)
            return self._squares(parts), np.broadcast_to(self._dfs, (len(self._dfs), len(values)))
        sweep = _Sweep(self, values, weights)
        return self._squares(sweep.residuals), sweep.strata()[1]

    def _squares(self, parts: np.ndarray) -> np.ndarray:
        return np.array([np.einsum("ij,ij->j", parts[s], parts[s]) for s in self.nesting.strata])

    def _fit_even(self, values: np.ndarray, with_fitted: bool) -> RowFit:
        parts, means = self._even(np.ascontiguousarray(values.T))
        coordinates, count = self._whole_basis.T @ parts, self.n_directions
        parts -= self._whole_basis @ coordinates
        along = coordinates[-count:].T
        fit = RowFit(along, along @ self.to_effects.T, self.to_effects[-1, -1], parts, self.df)
        if with_fitted:
            both = self.to_coefficients @ coordinates, self.to_coefficients[:, :-count] @ coordinates[:-count]
            full, without = (self._fitted(of, means - self._design_means @ of) for of in both)
            fit = fit._replace(fitted=full, fitted_without=without)
        return self._weighted(fit, self._shares, self._dfs)

    def _fit_uneven(self, values: np.ndarray, weights: np.ndarray, with_fitted: bool) -> RowFit:
        sweep, count = _Sweep(self, values, weights), self.n_directions
        factors, seen = sweep.factors, sweep.split.weights[self._first :]
        along, effects = factors.tested(sweep.coordinates, count), sweep.coefficients[-count:].T
        fit = RowFit(along, effects, factors.inverses[-1], sweep.residuals, None, np.vstack(seen).T)
        if with_fitted:
            both = sweep.coefficients, factors.coefficients(sweep.coordinates[:-count])
            full, without = (self._fitted(of, sweep.unit_effects(of)) for of in both)
            fit = fit._replace(fitted=full, fitted_without=without)
        return self._weighted(fit, *sweep.strata())

    def _fitted(self, coefficients: np.ndarray, unit_effects: np.ndarray) -> np.ndarray:
        fitted = self.design[:, : len(coefficients)] @ coefficients
        if self.nesting.absorbed is not None:
            fitted += unit_effects.take(self.nesting.absorbed, axis=0)
        return fitted.T

    def _weighted(self, fit: RowFit, shares: np.ndarray, dfs: np.ndarray) -> RowFit:
        """The fit with each stratum's residuals (parts x rows) weighted, and the rest set beside them."""
        parts, counted = fit.residuals, self._counted(shares, dfs)
        df, other_df = (counted * dfs).sum(axis=0).round(9), ((1 - counted) * dfs).sum(axis=0)
        is_whole = counted > 1 - 1e-9
        whole_df = (is_whole * dfs).sum(axis=0)
        other: Any = 0.0
        whole: Any = 0.0
        if len(dfs) > 1:
            squares = self._squares(parts)
            other, whole = ((1 - counted) * squares).sum(axis=0), (is_whole * squares).sum(axis=0)
            for stratum, weight in list(zip(self.nesting.strata, counted, strict=True))[self._first :]:
                parts[stratum] *= np.sqrt(weight)
        if fit.weights is None:
            df, other_df, whole_df = df.item(), other_df.item(), whole_df.item()
        beside = {"other_squares": other, "other_df": other_df, "whole_squares": whole, "whole_df": whole_df}
        return fit._replace(residuals=parts[self._kept].T, df=df, **beside)


class _Sweep:
    """The fit of rows that each have their own weights, and so their own parts of the design."""

    def __init__(self, solver: NestedSolver, values: np.ndarray, weights: np.ndarray) -> None:
        self.count, strata = solver.n_directions, solver.nesting.strata
        self.split = Splitter(solver.nesting, np.ascontiguousarray(weights.T))
        columns, self.column_means = zip(
            *(self.split(column[:, None]) for column in solver.design.T), strict=True
        )
        self.grams = np.empty((len(strata), len(columns), len(columns), len(values)))
        for gram, stratum in zip(self.grams, strata, strict=True):
            for i, j in zip(*np.triu_indices(len(columns)), strict=True):
                gram[i, j] = gram[j, i] = np.einsum("ij,ij->j", columns[i][stratum], columns[j][stratum])
        upper = [row[at:] for at, row in enumerate(self.grams.sum(axis=0))]
        self.factors = Cholesky(upper, np.square(solver.design).T @ self.split.weights[0])

        self.residuals, self.means = self.split(np.ascontiguousarray(values.T))
        products = np.array([np.einsum("ij,ij->j", column, self.residuals) for column in columns])
        self.coordinates = self.factors.coordinates(products)
        self.coefficients = self.factors.coefficients(self.coordinates)
        for column, coefficient in zip(columns, self.coefficients, strict=True):
            column *= coefficient
            self.residuals -= column

    def unit_effects(self, coefficients: np.ndarray) -> np.ndarray:
        """What the widest units add to the fit of the leading columns."""
        return self.means - sum(
            means * of for means, of in zip(self.column_means, coefficients, strict=False)
        )

    def strata(self) -> tuple[np.ndarray, np.ndarray]:
        """Strata x rows: the shares of the tested direction, and the residual degrees of freedom."""
        inverses = self.factors.inverses
        if len(self.grams) == 1:
            return np.ones((1, inverses.shape[1])), self.split.ranks() - np.count_nonzero(inverses, axis=0)
        shares = []  # of each orthonormal column
        for unit in np.eye(len(inverses)):
            column = self.factors.coefficients(np.outer(unit, np.ones(inverses.shape[1])))
            shares.append(np.einsum("sir,ir->sr", np.einsum("sijr,jr->sir", self.grams, column), column))
        return np.mean(shares[-self.count :], axis=0), self.split.ranks() - np.sum(shares, axis=0)
