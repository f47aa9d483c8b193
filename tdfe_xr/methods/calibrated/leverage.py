"""Unbalanced designs, in which a few samples decide the effect and the others decide the pooled variance.

Two things then go wrong, which cancel in a balanced design.

A feature may be noisy in the small group alone, as in tumours against many normal tissues. So the
residuals are weighted by c, their samples' weight in the effect, and their sum of squares is moderated a
second time, toward the same feature's variance in the rest. If the groups' variances keep one ratio, that
gives back the pooled variance. If not, it tends to Welch's.

The mean of a few skewed values is skewed. The weighted residuals' third moments give the skewness of b, and
on its long side the variance is raised by the factor 1 + skewness t / 3. That is the Cornish-Fisher
correction to first order, in the form of Bernstein's inequality.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdfe_xr.methods.calibrated import constants
from tdfe_xr.methods.calibrated.moderation import Prior, Strata, Variance, fit_prior
from tdfe_xr.methods.calibrated.rotation import Rotated
from tdfe_xr.methods.linear.solver import Solver


@dataclass(frozen=True)
class Leverage:
    """c, the share of the degrees of freedom that it keeps, and the prior of the ratio to the rest.

    ``skewness`` is that of b, at the prior's knots.
    """

    weights: np.ndarray
    df_share: float
    ratio: Prior
    skewness: np.ndarray

    def correct(self, variance: Variance, rotated: Rotated, pooled: Variance) -> Variance:
        """The variance of b, from one that rests on the ``pooled`` residuals."""
        squares, df, rest = _parts(rotated, pooled, self.weights, self.df_share)
        own = _moderated(squares, df, rest, self.ratio.at(rotated.means))
        value = variance.value * own.value / pooled.value
        skewed = (
            rotated.along[:, 0] / np.sqrt(value) * np.interp(rotated.means, self.ratio.knots, self.skewness)
        )
        return Variance(
            value * (1 + np.fmax(skewed, 0) / 3), 1 / (1 / variance.df + 1 / own.df - 1 / pooled.df)
        )


def fit_leverage(rotated: Rotated, pooled: Variance, solver: Solver) -> Leverage | None:
    """None for a balanced design. Rows come in ascending order of their means."""
    free = solver.residual_shares
    has_residual = free > 1e-6
    weights = np.where(has_residual, solver.tested_shares / np.maximum(free, 1e-6), 0)
    if weights.max() < 1e-9 or np.allclose(weights[has_residual], weights.max()):
        return None
    weights /= weights.max()
    df_share = float(weights @ free / free.sum())
    squares, df, rest = _parts(rotated, pooled, weights, df_share)
    ratio = fit_prior(squares / rest.value, df, rotated.means, rest.df)

    # A residual from the mean of n samples keeps (1 - 1 / n) (1 - 2 / n) of a sample's third moment.
    kept = weights @ (free * np.maximum(2 * free - 1, 0))
    skewness = np.zeros(len(ratio.knots))
    if solver.n_directions == 1 and kept > 1e-6:
        variances = _moderated(squares, df, rest, ratio.at(rotated.means)).value
        cubes = (np.square(rotated.residuals) * rotated.residuals) @ weights / variances**1.5
        strata = Strata.of(rotated.means, constants.ROWS_A_DF)
        of_samples = np.interp(ratio.knots, strata.average(rotated.means), strata.average(cubes)) / kept
        skewness = of_samples * np.sum(solver.basis[:, -1] ** 3)
    return Leverage(weights, df_share, ratio, skewness)


def _parts(
    rotated: Rotated, pooled: Variance, weights: np.ndarray, df_share: float
) -> tuple[np.ndarray, Any, Variance]:
    """The weighted sum of squares, its degrees of freedom, and the moderated variance without it."""
    squares, df = np.square(rotated.residuals) @ weights, rotated.df * df_share
    rest_df = pooled.df - df
    return squares, df, Variance(np.maximum(pooled.value * pooled.df - squares, 1e-300) / rest_df, rest_df)


def _moderated(squares: np.ndarray, df: Any, rest: Variance, ratio: Variance) -> Variance:
    return Variance(ratio.value * rest.value, np.minimum(ratio.df, rest.df)).updated(squares, df)
