"""Groups that are not equally noisy.

A shallow or a mixed group varies more than the other. A pooled variance then misjudges the effect's, most
of all when that group is small. So each sample gets a relative variance v: the fit of the samples' log
residual variances on the tested columns, among features of a like mean. R is divided by the root of v,
and b by the root of its own variance, sum(q^2 v), for the tested direction q. That is never taken to be
below the pooled one, since a few samples can be alike by luck while their mean is off.

Samples get no weights of their own, since samples that happen to be alike would flatter each other. An
outlying sample is a hidden factor instead.

References
----------
You et al. (2023). Modeling group heteroscedasticity in single-cell RNA-seq pseudo-bulk data. Genome
Biology 24, 107.
"""

from dataclasses import dataclass

import numpy as np

from tdfe_xr.methods.calibrated import constants
from tdfe_xr.methods.calibrated.moderation import Prior, Strata
from tdfe_xr.methods.calibrated.observations import interpolation
from tdfe_xr.methods.calibrated.rotation import Rotated
from tdfe_xr.methods.linear.solver import Solver

_STEPS_A_KNOT = 16  # of a table over the mean


@dataclass(frozen=True)
class GroupNoise:
    """For equal steps of the mean from ``lowest`` on, what multiplies each column of R and of b."""

    lowest: float
    step: float
    residual_gains: np.ndarray
    along_gains: np.ndarray

    def even_out(self, rotated: Rotated) -> Rotated:
        """The rows as if all groups were equally noisy."""
        steps = ((rotated.means - self.lowest) / self.step).astype(np.intp)
        residuals = self.residual_gains.take(steps, axis=0, mode="clip")
        residuals *= rotated.residuals
        gains = self.along_gains.take(steps, mode="clip")
        return rotated._replace(
            along=rotated.along * gains[:, None], residuals=residuals, unit=rotated.unit / gains
        )


def fit_group_noise(rotated: Rotated, prior: Prior, solver: Solver) -> GroupNoise:
    """Rows come in ascending order of their means."""
    strata, free = Strata.of(rotated.means, constants.ROWS_A_DF), solver.residual_shares
    squares = np.square(rotated.residuals)
    expected = free * (1.0 if rotated.weights is None else strata.average(np.sign(rotated.weights)))
    columns = np.column_stack([np.ones(len(free)), solver.labels])
    to_slopes = np.linalg.pinv(columns * np.sqrt(free)[:, None]) * np.sqrt(free)
    one_row = 1 / strata.sizes[:, None]  # of average noise, for samples that have no residuals
    runs, relative = np.split(squares, strata.starts[1:]), np.ones((len(strata.sizes), len(free)))
    before = prior.at(rotated.means)
    for _ in range(constants.GROUP_ROUNDS):  # each row's own variance depends on the groups' in turn
        evened = np.concatenate([run @ (1 / v) for run, v in zip(runs, relative, strict=True)])
        precisions = np.split(1 / before.updated(evened, rotated.df).value, strata.starts[1:])
        found = np.array([precision @ run for precision, run in zip(precisions, runs, strict=True)])
        found *= expected.sum(axis=-1, keepdims=True) / np.maximum(found.sum(axis=1, keepdims=True), 1e-300)
        relative = np.exp(np.log((found + one_row) / (expected + one_row)) @ to_slopes.T @ columns.T)
        relative /= (relative @ free / free.sum())[:, None]

    knots = strata.average(rotated.means)
    steps = _STEPS_A_KNOT * (len(knots) - 1) + 1
    step = max(np.ptp(knots), 1e-9) / steps
    relative = interpolation(knots[0] + (np.arange(steps) + 0.5) * step, knots).T @ relative
    return GroupNoise(knots[0], step, relative**-0.5, np.maximum(relative @ solver.tested_shares, 1) ** -0.5)
