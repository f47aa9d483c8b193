"""Repeated samples of a unit, such as a donor: how alike they are, and what they say of the noise.

Ratios
------
If a level's variance ratio is right, each stratum's share of a feature's residual sum of squares has the
mean df / sum(df), whatever the feature's own variance. The ratios are those at which that holds on average.

Borrowing
---------
The effect's variance is measured in the strata that hold it (see `linear.nested`), and these may have few
degrees of freedom. A feature that varies much within donors tends to vary much between them too. So each
feature is divided by the root of

    (its moderated variance in the other strata / their trend) ^ slope,

before its own variance is moderated as usual. The slope maximises that prior's likelihood. If all features
share one correlation, it is 1, and the test has every residual degree of freedom, as with a common
correlation. If the strata are unrelated it is 0, and the test is that on the donors' means alone.

In a partly paired design both variances take a part of the same stratum, and so agree in part by chance. The
slope is therefore fitted to the strata that count in full, and the prior is no surer than it proves to be for
those. Nor can it be surer than the variance that it rests on: its degrees of freedom are at most that one's
over slope^2.

References
----------
Smyth, Michaud and Scott (2005). Use of within-array replicate spots for assessing differential expression in
microarray experiments. Bioinformatics 21, 2067-2075.
"""

from dataclasses import dataclass, replace

import numpy as np

from tdfe_xr.engine.blocks import scattered
from tdfe_xr.methods.calibrated import constants
from tdfe_xr.methods.calibrated.moderation import Prior, Variance, fit_prior
from tdfe_xr.methods.calibrated.observations import Observed
from tdfe_xr.methods.calibrated.rotation import Rotated
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.linear.nested import NestedSolver


def with_fitted_ratios(model: Model, observed: Observed) -> Model:
    """The model with the variance ratios that these rows show."""
    rows = np.flatnonzero(observed.testable)
    rows = rows[scattered(len(rows), max(constants.RATIO_VALUES // len(model.samples), constants.RATIO_ROWS))]
    values, weights = observed.values[rows], None if observed.weights is None else observed.weights[rows]
    n_random = model.nesting.n_random
    for _ in range(constants.RATIO_ROUNDS if n_random and len(rows) else 0):
        solver = model.solver
        assert isinstance(solver, NestedSolver)
        squares, dfs = solver.by_stratum(values, weights)
        found, expected = (
            (part / np.maximum(part.sum(axis=0), 1e-300)).sum(axis=1) for part in (squares, dfs)
        )
        levels = np.where(expected > 1e-6, (found + 1e-9) / np.maximum(expected, 1e-6), 1.0)
        excess = levels[1:] / levels[:-1]
        ratios = list(model.nesting.ratios)
        weight = 1.0 if weights is None else float(np.median(weights[weights > 0]))
        for level, parents in enumerate(model.nesting.parents[:n_random]):
            total = weight * len(parents) / (parents.max() + 1)  # of a typical unit's members
            ratios[level] = float(np.clip((ratios[level] + 1 / total) * excess[level] - 1 / total, 0, 1e6))
            weight = total / (1 + ratios[level] * total)
        is_settled = np.allclose(ratios[:n_random], model.nesting.ratios[:n_random], rtol=1e-3, atol=1e-6)
        model = replace(model, nesting=replace(model.nesting, ratios=tuple(ratios)))
        if is_settled:
            break
    return model


@dataclass(frozen=True)
class Borrowing:
    """The prior of the variances in the other strata, the slope of a feature's own on them, and its bound."""

    prior: Prior
    slope: float
    most_df: float = np.inf

    def surprise(self, rotated: Rotated) -> Variance:
        """The log of each row's moderated variance in the other strata over their trend, and its df."""
        before = self.prior.at(rotated.means)
        after = before.updated(rotated.other_squares, rotated.other_df)
        return Variance(np.log(after.value / before.value), after.df)

    def rescale(self, rotated: Rotated) -> Rotated:
        """The rows in units of the noise that the other strata lead one to expect."""
        surprise = self.surprise(rotated)
        gains = np.exp(surprise.value * (-self.slope / 2))
        return rotated._replace(
            along=rotated.along * gains[:, None],
            residuals=rotated.residuals * gains[:, None],
            unit=rotated.unit / gains,
            most_prior_df=np.minimum(surprise.df / max(self.slope**2, 1e-9), self.most_df),
            least_variance=rotated.least_variance * gains**2,
        )


def fit_borrowing(rotated: Rotated) -> Borrowing | None:
    """None if there are no other strata. Rows come in ascending order of their means."""
    has_other = np.flatnonzero(np.broadcast_to(rotated.other_df, rotated.means.shape) > 1e-3)
    if len(has_other) < 3 or not np.any(rotated.other_squares):
        return None
    rotated = rotated.rows(has_other)
    borrowing = Borrowing(fit_prior(rotated.other_squares, rotated.other_df, rotated.means), 0.0)
    surprise, squares, df = borrowing.surprise(rotated).value, rotated.whole_squares, rotated.whole_df
    own = fit_prior(squares, df, rotated.means).at(rotated.means)
    columns, line = np.column_stack([np.ones(len(surprise)), surprise - surprise.mean()]), np.zeros(2)
    for _ in range(constants.SLOPE_ROUNDS):  # Newton's steps on the likelihood of the F distribution
        scaled = squares / own.value * np.exp(-columns @ line)
        share = scaled / (scaled + own.df)
        pull = (df + own.df) * share
        curvature = (columns.T * (pull * (1 - share))) @ columns
        line += np.clip(np.linalg.lstsq(curvature, (pull - df) @ columns, rcond=None)[0], -1, 1)
        line[1] = np.clip(line[1], 0, 1)
    borrowing = replace(borrowing, slope=float(line[1]))
    if np.allclose(df, rotated.df):
        return borrowing
    left = fit_prior(squares * np.exp(-borrowing.slope * surprise), df, rotated.means)
    return replace(borrowing, most_df=float(np.median(left.df)))
