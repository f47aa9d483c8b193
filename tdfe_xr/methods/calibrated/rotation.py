"""Each feature as coordinates along the tested directions, b, and residuals, R.

Both have the variance of the feature's noise, and everything after this step reads nothing else. So this
is the one place that knows of missing values, reads and the scale of the effect.

Reads
-----
A level near 0 or 1 varies less than one near a half. So for bisulfite levels, R holds Pearson residuals,
and b is the signed root of the binomial deviance between the fits with and without the tested columns.
Their variance is then the quasi-binomial dispersion. The deviance keeps its distribution at one or two
reads a sample, where a difference of means does not.

References
----------
Wedderburn (1974). Quasi-likelihood functions, generalized linear models, and the Gauss-Newton method.
Biometrika 61, 439-447.
"""

from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.methods.calibrated.observations import Observed
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.linear.solver import RowFit, Solver


class Rotated(NamedTuple):
    """Rows of b (``along``, NaN if untestable) and of R, which has ``df`` degrees of freedom.

    ``effects`` are the tested columns' coefficients on the user's scale, and ``unit`` is the first one's
    size at b = 1. ``other_squares`` and ``whole_squares`` are as in `RowFit`, and ``most_prior_df`` says how
    well the first can foretell a variance. ``least_variance`` is that of reads which vary only as coin tosses
    do.
    """

    along: np.ndarray
    residuals: np.ndarray
    df: Any
    means: np.ndarray
    effects: np.ndarray
    unit: Any
    weights: np.ndarray | None
    other_squares: Any = 0.0
    other_df: Any = 0.0
    whole_squares: Any = 0.0
    whole_df: Any = 0.0
    most_prior_df: Any = np.inf
    least_variance: Any = 1e-300

    def rows(self, index: np.ndarray) -> "Rotated":
        parts: tuple[Any, ...] = self
        return Rotated(*(part[index] if np.ndim(part) else part for part in parts))


def rotate(observed: Observed, model: Model, rows: Any, trend: bool) -> Rotated:
    """Fit these rows by weighted least squares. Without ``trend``, all rows are given one mean."""
    fit = model.fit(rows, observed.values, observed.weights, with_fitted=observed.reads is not None)
    fit.along[~(observed.testable & (fit.df > 0))] = np.nan
    means, other = observed.means * trend, (fit.other_squares, fit.other_df, fit.whole_squares, fit.whole_df)
    rotated = Rotated(fit.along, fit.residuals, fit.df, means, fit.effects, fit.unit, fit.weights, *other)
    if observed.reads is not None:
        return _as_binomial(rotated, observed, fit, model.is_fitted)
    if (levels := observed.levels) is None:
        return rotated
    level_per_m = np.sqrt(sum_of_squares(levels.values) / np.maximum(sum_of_squares(observed.values), 1e-300))
    effects = model.fit(rows, levels.values, levels.weights).effects
    return rotated._replace(effects=effects, unit=fit.unit * level_per_m)


def sum_of_squares(rows: np.ndarray) -> np.ndarray:
    """The squared length of each row."""
    return np.einsum("ij,ij->i", rows, rows)


def _as_binomial(rotated: Rotated, observed: Observed, fit: RowFit, has_precisions: bool) -> Rotated:
    weights, means = observed.weights, observed.means[:, None]
    assert weights is not None and observed.reads is not None
    total = np.maximum(weights @ np.ones(weights.shape[1]), 1e-300)
    # A fit of exactly 0 or 1 would have no variance. These reads cannot tell it from half a read more.
    edge = (0.5 / (total + 1))[:, None]
    full = np.clip(fit.fitted + means, 1e-12, 1 - 1e-12)
    reduced = np.clip(fit.fitted_without + means, edge, 1 - edge)
    deviance = full * np.log(full / reduced) + (1 - full) * np.log((1 - full) / (1 - reduced))
    deviance = 2 * np.einsum("ij,ij->i", weights, deviance)
    np.clip(full, edge, 1 - edge, out=full)
    coin_variance = np.einsum("ij,ij->i", weights, full * (1 - full)) / total
    coin_sd = np.sqrt(np.maximum(coin_variance, 1e-300))
    squares = sum_of_squares(rotated.along)
    if has_precisions or np.any(fit.other_df):  # b then weighs the samples otherwise than the deviance does
        squares = np.einsum("ij,ij->i", weights, np.square(fit.fitted - fit.fitted_without))
    # Rounding can leave no deviance beside a tiny effect.
    effect_sd = np.maximum(np.sqrt(squares / np.maximum(deviance, 1e-9)), coin_sd)
    return rotated._replace(
        along=rotated.along / effect_sd[:, None],
        residuals=rotated.residuals / coin_sd[:, None],
        unit=rotated.unit * effect_sd,
        other_squares=rotated.other_squares / coin_sd**2,
        whole_squares=rotated.whole_squares / coin_sd**2,
        least_variance=total / np.maximum(observed.reads, total),
    )


def fit_dispersion(levels: np.ndarray, reads: np.ndarray, solver: Solver) -> float:
    """How much replicates' true levels differ, as a share of level (1 - level).

    For a level p from n reads, p (1 - p) + Var p estimates level (1 - level), and p (1 - p) n / (n - 1)
    estimates that times 1 - dispersion.
    """
    used = (reads > 1) & ~np.isnan(levels)
    levels, weights = np.where(used, levels, 0.0), used.astype(float)
    fit = solver.fit(levels, weights)
    rows = fit.df > 0
    scatter = sum_of_squares(fit.residuals)[rows] * used[rows].sum(axis=1) / fit.df[rows]
    tosses, reads = (levels * (1 - levels))[rows], np.maximum(reads[rows], 2, dtype=float)
    within = np.nansum(tosses * reads / (reads - 1))
    return float(np.clip(1 - within / max(tosses.sum() + scatter.sum(), 1e-300), 0, 1))
