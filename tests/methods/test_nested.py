"""Strata against generalised least squares on the whole covariance matrix."""

import numpy as np
import pytest

from tdfe_xr.methods.linear.columns import basis, crossed, indicators, within_groups
from tdfe_xr.methods.linear.nested import NestedSolver
from tdfe_xr.methods.linear.nesting import Nesting
from tdfe_xr.methods.linear.solver import Solver


def sheet(rng):
    donors = np.repeat(np.arange(9), rng.integers(1, 6, 9))
    treated = (rng.random(len(donors)) < 0.5).astype(int)
    nuisance = basis(np.column_stack([np.ones(len(donors)), rng.normal(size=len(donors))]))
    return donors, treated, nuisance


def rows(rng, samples):
    weights = rng.uniform(0.2, 3, (12, samples)) * (rng.random((12, samples)) > 0.1)
    weights[:3] = 1
    return rng.normal(size=weights.shape), weights


@pytest.mark.parametrize("seed", range(5))
def test_random_units_give_the_generalised_fit(seed):
    rng = np.random.default_rng(seed)
    donors, treated, nuisance = sheet(rng)
    nesting = Nesting((crossed(donors, treated), donors), (0.4, 1.7))
    values, weights = rows(rng, len(donors))
    fit = NestedSolver(nuisance, treated[:, None] * 1.0, nesting).fit(values, weights)
    shared = sum(
        ratio * (units[:, None] == units)
        for units, ratio in zip(*(nesting.units, nesting.ratios), strict=True)
    )
    for row, seen in enumerate(weights > 0):
        root = np.linalg.inv(np.linalg.cholesky(np.diag(1 / weights[row, seen]) + shared[np.ix_(seen, seen)]))
        design = root @ np.column_stack([nuisance, treated])[seen]
        coefficients, squares = np.linalg.lstsq(design, root @ values[row, seen])[:2]
        assert fit.effects[row, 0] == pytest.approx(coefficients[-1])
        assert fit.unit[row] ** 2 == pytest.approx(np.linalg.inv(design.T @ design)[-1, -1])
        assert fit.residuals[row] @ fit.residuals[row] + fit.other_squares[row] == pytest.approx(squares[0])
        assert fit.df[row] + fit.other_df[row] == pytest.approx(seen.sum() - 3)


@pytest.mark.parametrize("seed", range(5))
def test_absorbed_units_give_the_fit_with_their_columns(seed):
    rng = np.random.default_rng(seed)
    donors, _, nuisance = sheet(rng)
    tested, (values, weights) = rng.normal(size=(len(donors), 2)), rows(rng, len(donors))
    absorbing = NestedSolver(basis(within_groups(nuisance, donors)), tested, Nesting((donors,), (np.inf,)))
    plain = Solver(basis(np.hstack([indicators(donors), nuisance])), tested)
    np.testing.assert_allclose(absorbing.residual_shares, plain.residual_shares, atol=1e-9)
    found, expected = (solver.fit(values, weights, with_fitted=True) for solver in (absorbing, plain))
    for name in ("along", "effects", "unit", "residuals", "df"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=1e-8, err_msg=name)
    for name in ("fitted", "fitted_without"):
        np.testing.assert_allclose(
            getattr(found, name) * weights, getattr(expected, name) * weights, atol=1e-8
        )


@pytest.mark.parametrize("between", [0, 1, 30])
def test_the_residuals_measure_the_effects_variance_whatever_the_ratio(between):
    rng = np.random.default_rng(0)
    donors = np.r_[np.repeat(np.arange(6), 2), 6:18]
    values = rng.normal(size=(40_000, 24)) + np.sqrt(between) * rng.normal(size=(40_000, 18))[:, donors]
    solver = NestedSolver(
        np.full((24, 1), 24**-0.5), np.arange(24)[:, None] % 2.0, Nesting((donors,), (1.0,))
    )
    fit = solver.fit(values, None)
    assert np.square(fit.residuals).sum(axis=1).mean() / fit.df == pytest.approx(fit.along.var(), rel=0.2)
