"""Empirical Bayes variances with a trend over mean signal (Smyth 2004)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

_MOST_KNOTS, _ROWS_A_KNOT = 24, 150
_DF_GRID = np.geomspace(0.2, 500, 400)


@dataclass(frozen=True)
class Prior:
    """What a feature's variance is believed to be before its residuals are seen, and how firmly."""

    knots: np.ndarray
    log_variances: np.ndarray
    df: float

    def variance(self, means: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(means, self.knots, self.log_variances))

    def posterior(self, squares: np.ndarray, df: Any, means: np.ndarray) -> np.ndarray:
        """The variances of features with these residual sums of squares."""
        return (squares + self.df * self.variance(means)) / (df + self.df)


def fit_prior(squares: np.ndarray, df: Any, means: np.ndarray, trend: bool, most_df: float) -> Prior:
    """Match the mean and spread of log variances. Rows come in ascending order of ``means``."""
    values, where = np.unique(df, return_inverse=True)
    df = np.broadcast_to(df, squares.shape)
    variances = squares / df
    count = int(np.clip(len(means) // _ROWS_A_KNOT, 1, _MOST_KNOTS)) if trend else 1
    # Knots crowd at both ends, where the trend bends most.
    even = np.arange(count) / count
    starts = np.unique((len(means) * (0.2 * even + 0.4 * (1 - np.cos(np.pi * even)))).astype(int))
    sizes = np.diff(starts, append=len(means))
    knots = np.add.reduceat(means, starts) / sizes

    # Ties make some variances exactly 0, which would dominate the logs.
    floor = np.maximum(
        np.repeat([np.median(part) for part in np.split(variances, starts[1:])], sizes),
        variances.mean() * 1e-6,
    )
    lowest = (special.chdtri(values, 0.995) / special.chdtri(values, 0.5))[where] * 0.05
    bias = (special.digamma(values / 2) - np.log(values / 2))[where]
    logs = np.log(np.maximum(variances, np.maximum(floor * lowest, 1e-300))) - bias
    levels = np.add.reduceat(logs, starts) / sizes
    scatter = np.sum((logs - np.interp(means, knots, levels)) ** 2) / max(len(logs) - len(knots), 1)
    excess = scatter - np.mean(special.polygamma(1, values / 2)[where])
    prior_df = float(np.interp(-excess, -special.polygamma(1, _DF_GRID / 2), _DF_GRID))
    prior_df = min(prior_df, most_df, float(df.sum()) / 4)
    return Prior(knots, levels + special.digamma(prior_df / 2) - np.log(prior_df / 2), prior_df)
