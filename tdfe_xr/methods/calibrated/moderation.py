"""Empirical Bayes variances, with a prior that follows the features' mean signal.

A feature's variance has a scaled inverse chi-square prior, of scale s0^2 on d0 degrees of freedom. With a
residual sum of squares SS on d degrees of freedom, the moderated variance is

    s^2 = (SS + d0 s0^2) / (d + d0),

and an effect over s is Student's t on d + d0 degrees of freedom. SS / (d s0^2) is then F(d, d0), and
s0^2 and d0 maximise that likelihood among features of a like mean. Unlike the moments of log SS, it is not
swayed by the ties of small counts. d0 follows the mean too, since the variances of small counts are all
alike, and those of large counts are not.

References
----------
Smyth (2004). Linear models and empirical Bayes methods for assessing differential expression in
microarray experiments. Statistical Applications in Genetics and Molecular Biology 3, article 3.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tdfe_xr.methods.calibrated import constants


class Variance(NamedTuple):
    """Each feature's variance, and the degrees of freedom that it rests on."""

    value: np.ndarray
    df: np.ndarray

    def updated(self, squares: np.ndarray, df: Any) -> "Variance":
        """As a prior: the posterior after these sums of squares."""
        total_df = self.df + df
        return Variance((squares + self.df * self.value) / total_df, total_df)


@dataclass(frozen=True)
class Strata:
    """Runs of rows that ascend by mean. They are shorter at both ends, where trends bend most."""

    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, means: np.ndarray, typical_size: float) -> "Strata":
        rows = len(means)
        count = int(np.clip(rows // typical_size, 1, constants.MOST_KNOTS)) if means[0] < means[-1] else 1
        even = np.arange(count) / count
        starts = np.unique((rows * (even + 2 * (1 - np.cos(np.pi * even))) / 5).astype(int))
        return cls(starts, np.diff(starts, append=rows))

    def average(self, values: np.ndarray) -> np.ndarray:
        """The mean of each run's rows. One number stands for the same in all."""
        if not np.ndim(values):
            return np.full(len(self.sizes), values)
        return (np.add.reduceat(values, self.starts).T / self.sizes).T


@dataclass(frozen=True)
class Prior:
    """log s0^2 and d0 at some knots over the mean."""

    knots: np.ndarray
    log_scales: np.ndarray
    df: np.ndarray

    def at(self, means: np.ndarray) -> Variance:
        """s0^2 and d0 for features with these means."""
        both = np.interp(means, self.knots, self.log_scales + 1j * self.df)  # one search for both trends
        return Variance(np.exp(both.real), both.imag)

    def moderate(self, squares: np.ndarray, df: Any, means: np.ndarray) -> Variance:
        """The variances of features with these residual sums of squares."""
        return self.at(means).updated(squares, df)


def fit_prior(
    squares: np.ndarray, df: Any, means: np.ndarray, most_df: Any = np.inf, *, one_df: bool = False
) -> Prior:
    """Maximise the likelihood of the sums of squares. Rows come in ascending order of ``means``.

    ``most_df`` bounds d0, for each row.
    """
    fine = Strata.of(means, constants.ROWS_A_SCALE)
    coarse = Strata.of(means, np.inf if one_df else constants.ROWS_A_DF)
    knots, variances = fine.average(means), squares / df
    # Where most rows are tied, the scale would fall without end.
    medians = [
        np.partition(run, len(run) // 2)[len(run) // 2] for run in np.split(variances, fine.starts[1:])
    ]
    lowest = np.log(max((max(medians) or variances.mean()) * constants.LEAST_SCALE, 1e-200))
    log_scales = np.maximum(np.log(np.maximum(medians, 1e-200)), lowest)

    def with_best_scales(log_scales: np.ndarray, prior_df: np.ndarray) -> np.ndarray:
        row_df = np.repeat(prior_df, fine.sizes)
        for _ in range(constants.SCALE_ROUNDS):
            scaled = squares * np.exp(-np.interp(means, knots, log_scales))
            log_scales = np.maximum(log_scales + _scale_step(scaled, df, row_df, fine)[0], lowest)
        return log_scales

    scaled = squares * np.exp(-np.interp(means, knots, log_scales))
    prior_df = np.interp(knots, coarse.average(means), _likeliest_df(scaled, df, coarse))
    prior_df = np.minimum(prior_df, np.broadcast_to(df, means.shape).sum())
    prior_df = np.minimum(prior_df, fine.average(most_df))
    return Prior(knots, with_best_scales(log_scales, prior_df), prior_df)


def _scale_step(scaled: np.ndarray, df: Any, prior_df: Any, strata: Strata) -> tuple[np.ndarray, np.ndarray]:
    """Newton's step in each run's log scale, and what it gains in twice the mean log likelihood."""
    share = scaled / (scaled + prior_df)
    pull = (df + prior_df) * share
    slope, curvature = strata.average(pull - df), strata.average(pull * (1 - share))
    step = np.clip(slope / np.maximum(curvature, 1e-300), -1, 1)
    return step, step * (slope - step * curvature / 2)


def _likeliest_df(scaled: np.ndarray, df: Any, strata: Strata) -> np.ndarray:
    """Each run's d0, from the profile likelihood of the F distribution on a grid."""
    (distinct_df, which), typical_df = np.unique(df, return_inverse=True), strata.average(df)
    # Single precision has fast logarithms, and its errors average out over a run.
    scaled, df = np.minimum(scaled, 1e25).astype(np.float32), np.float32(df)
    grid = np.geomspace(0.5, constants.MOST_PRIOR_DF, constants.DF_GRID_SIZE)
    log_scale = np.zeros(len(strata.sizes))
    profile: list[np.ndarray] = []
    for prior_df in grid.tolist():  # upward, since a small d0 is proof against a poor start
        for _ in range(1 if profile else constants.SCALE_ROUNDS):
            rescaled = scaled * np.repeat(np.exp(-log_scale, dtype=np.float32), strata.sizes)
            step, gain = _scale_step(rescaled, df, prior_df, strata)
            log_scale, before = log_scale + step, log_scale
        beta = strata.average(special.betaln(distinct_df / 2, prior_df / 2)[which.reshape(df.shape)])
        cost = strata.average((df + prior_df) * np.log(1 + rescaled / prior_df)) + 2 * beta
        profile.append(gain - cost - typical_df * (before + np.log(prior_df)))
    # The vertex of the parabola through the best point and its neighbours
    best = np.clip(np.argmax(profile, axis=0), 1, len(grid) - 2)
    left, middle, right = (np.array(profile)[best + side, np.arange(len(best))] for side in (-1, 0, 1))
    offset = np.clip((right - left) / np.maximum(2 * (2 * middle - left - right), 1e-300), -1, 1)
    return grid[best] * (grid[1] / grid[0]) ** offset
