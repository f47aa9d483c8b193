"""The noise that features share, fitted on a bounded sample of rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.numerics import hidden
from tdfe_xr.numerics.linear import Model, RowFit, Solver
from tdfe_xr.numerics.moderation import Prior, fit_prior
from tdfe_xr.numerics.observations import Observed
from tdfe_xr.numerics.pvalues import Tail, fit_tail, student_log_tail

_MOST_FACTORS = 12
_FEW_READS = 30
_SHUFFLES, _SHUFFLED_DF = 12, 30
# Coin tosses hide how much the sites' own variances differ, so the prior is held less firmly for reads.
_MOST_PRIOR_DF = {False: 500, True: 40}


@dataclass(frozen=True)
class ModeratedTest:
    """A design and a prior: what turns observations into moderated t. ``binomial`` ones come from reads."""

    solver: Solver
    prior: Prior
    binomial: bool
    # Knots over the mean, and there the tested direction's SD over the residuals'
    excess: tuple[np.ndarray, np.ndarray] | None = None

    def noise(self, fit: RowFit, observed: Observed) -> np.ndarray:
        variances = self.prior.posterior(fit.squares, fit.df, observed.means)
        if self.binomial:  # reads vary at least as coin tosses do, however well a few of them agree
            assert observed.weights is not None
            tosses, reads = observed.means * (1 - observed.means), observed.weights.sum(axis=1)
            # Part of that is the difference itself, which counts as no noise once many reads show it.
            explained = np.nan_to_num(np.square(fit.along).sum(axis=1)) / (reads + _FEW_READS)
            variances = np.maximum(variances, tosses) * np.maximum(
                1 - explained / np.maximum(tosses, 1e-300), 0.25
            )
        return np.sqrt(np.maximum(variances, 1e-300))

    def __call__(self, observed: Observed) -> tuple[np.ndarray, RowFit]:
        """Student's t, or for several directions the length of their t values; NaN if untestable."""
        fit = self.solver.fit(observed.values, observed.weights)
        sizes = fit.along[:, 0] if self.solver.tested == 1 else np.linalg.norm(fit.along, axis=1)
        if self.excess is not None:
            sizes = sizes / np.interp(observed.means, *self.excess)
        return np.where(observed.testable & (fit.df > 0), sizes / self.noise(fit, observed), np.nan), fit


class NoiseModel(NamedTuple):
    """The final test, a correction of the size factors, and how far chance could take the scores."""

    test: ModeratedTest
    offsets: np.ndarray | None
    factors: int
    chance_sd: float
    tail: Tail


def fit_noise(
    observed: Observed, model: Model, *, trend: bool, binomial: bool, with_offset: bool
) -> NoiseModel:
    """Weigh the samples, moderate the variances and remove hidden factors."""
    sample = _Sample.of(observed, model, trend, binomial)
    test, noise = sample.moderate(np.ones(len(model.tested)))
    weights = hidden.precisions(sample.residuals(test.solver) / noise, test.solver.basis, sample.seen)
    test, noise = sample.moderate(weights)

    solver, tested = test.solver, model.tested.shape[1]
    residuals, effects = sample.residuals(solver), sample.even @ solver.projector[:, -tested:]
    offsets = None
    if with_offset:
        # Changes in one direction bias a median of ratios, by about the noise at most.
        directions = solver.basis[:, -tested:] / np.sqrt(weights)[:, None]
        limits = 1.5 * np.median(noise) / np.ptp(directions, axis=0)
        shifts = np.clip([hidden.common_shift(along, noise[:, 0]) for along in effects.T], -limits, limits)
        effects, offsets = effects - shifts, directions @ shifts

    standard, most = residuals / noise, min(sample.df // 3, _MOST_FACTORS)
    factors, lead = hidden.leading_factors(standard, model.df, most)
    chance_sd, final, count = hidden.chance_sd(lead, model.df), test, 0
    if factors.size:
        is_wide = max(map(hidden.robust_sd, (effects / noise).T)) > chance_sd
        dense_sd = chance_sd if is_wide else np.inf
        # Features of a strong factor look noisy at first; once it is out they get their full weight.
        factors = hidden.leading_factors(residuals / sample.moderate(weights, factors)[1], model.df, most)[0]
        final, count = sample.remove_factors(test, residuals, effects, factors, dense_sd)

    knots, excess = hidden.excess_noise(standard, sample.observed.means, solver, sample.seen, trend)
    if model.is_fitted:  # even pure noise varies most along a direction that was fitted to it
        excess = excess * (1 + np.sqrt(model.df / len(standard)))
    return NoiseModel(
        replace(final, excess=(knots, excess)), offsets, count, chance_sd, sample.shuffled_tail(test)
    )


@dataclass(frozen=True)
class _Sample:
    """Testable rows in ascending order of their means.

    ``even`` is their values with gaps filled by the fit, and residuals scaled to one size in each row.
    ``seen`` is the share of rows that have each sample, and ``df`` a typical row's degrees of freedom.
    """

    observed: Observed
    even: np.ndarray
    seen: Any
    df: int
    model: Model
    trend: bool
    binomial: bool

    @classmethod
    def of(cls, observed: Observed, model: Model, trend: bool, binomial: bool) -> "_Sample":
        solver = Solver.of(model.nuisance, model.tested, np.ones(len(model.tested)))
        usable, df = observed.testable, model.df
        if observed.weights is not None:
            fit = solver.fit(observed.values, observed.weights)
            usable = usable & (fit.df > 0) & ~np.isnan(fit.along[:, 0])
            df = int(np.median(fit.df[usable])) if usable.any() else 0
        if np.count_nonzero(usable) < 3:
            raise ValueError(
                "Fewer than 3 features have enough signal, and replicates, in the samples compared. "
                "Compare more samples, or use decompose(method='published')."
            )
        observed = observed.rows(np.flatnonzero(usable)[np.argsort(observed.means[usable])])
        if observed.weights is None:
            return cls(observed, observed.values, 1.0, df, model, trend, binomial)
        values, weights = observed.values, observed.weights
        fitted, pull = np.zeros_like(values), weights / weights.max(axis=1, keepdims=True)
        for _ in range(8):  # converges on the weighted fit
            fitted = (fitted + pull * (values - fitted)) @ solver.basis @ solver.basis.T
        typical = weights.sum(axis=1, keepdims=True) / (weights > 0).sum(axis=1, keepdims=True)
        even = fitted * np.sqrt(typical) + (values - fitted) * np.sqrt(weights)
        return cls(observed, even, (weights > 0).mean(axis=0), df, model, trend, binomial)

    def _solver(self, weights: np.ndarray, factors: np.ndarray | None) -> Solver:
        nuisance = self.model.nuisance
        if factors is not None:
            nuisance = np.hstack([nuisance, factors / np.sqrt(weights)[:, None]])
        return Solver.of(nuisance, self.model.tested, weights)

    def moderate(
        self, weights: np.ndarray, factors: np.ndarray | None = None
    ) -> tuple[ModeratedTest, np.ndarray]:
        """The test that accounts for these factors too, and each row's noise under it, as a column."""
        solver = self._solver(weights, factors)
        fit = solver.fit(self.observed.values, self.observed.weights)
        free = np.broadcast_to(fit.df > 0, fit.squares.shape)
        df = fit.df[free] if np.ndim(fit.df) else fit.df
        prior = fit_prior(
            fit.squares[free], df, self.observed.means[free], self.trend, _MOST_PRIOR_DF[self.binomial]
        )
        test = ModeratedTest(solver, prior, self.binomial)
        return test, test.noise(fit, self.observed)[:, None]

    def residuals(self, solver: Solver) -> np.ndarray:
        """What the design leaves, scaled by each sample's precision."""
        residuals = self.even * np.sqrt(solver.sample_weights)
        residuals -= self.even @ solver.projector @ solver.basis.T
        return residuals

    def remove_factors(
        self,
        base: ModeratedTest,
        residuals: np.ndarray,
        effects: np.ndarray,
        factors: np.ndarray,
        dense_sd: float,
    ) -> tuple[ModeratedTest, int]:
        """The test net of the factors that chance set against the contrast, and their count.

        If the effects stay wider than ``dense_sd`` all the same, most features truly differ. Factors
        would then only absorb the difference, so none is removed.
        """
        weights, directions = base.solver.sample_weights, base.solver.basis[:, -base.solver.tested :]
        while count := factors.shape[1]:
            test, noise = self.moderate(weights, factors)
            loadings, df = residuals @ factors / noise, self.model.df - count + 1
            slopes = np.column_stack([hidden.imbalance(loadings, along, df) for along in (effects / noise).T])
            if max(map(hidden.robust_sd, (effects / noise - loadings @ slopes).T)) > dense_sd:
                break
            # A factor that follows the contrast more closely than chance allows is part of the difference.
            by_chance = np.abs(slopes).max(axis=1) <= hidden.chance_imbalance(df)
            if by_chance.all():
                return replace(test, solver=self._solver(weights, factors + directions @ slopes.T)), count
            factors = factors[:, by_chance]
        return base, 0

    def shuffled_tail(self, test: ModeratedTest) -> Tail:
        """How often shuffled labels give extreme P values.

        Among few samples, a feature with two states, such as a SNP, can split the groups by chance.
        """
        if self.df > _SHUFFLED_DF:
            return Tail()
        model, log_p = self.model, [np.empty(0)]
        for order, _ in model.shuffles(_SHUFFLES, np.random.default_rng(0), most_overlap=0.3):
            solver = Solver.of(model.nuisance, model.tested[order], test.solver.sample_weights)
            t, fit = replace(test, solver=solver)(self.observed)
            log_p.append(student_log_tail(t, solver.tested, np.maximum(fit.df, 0) + test.prior.df))
        return fit_tail(np.concatenate(log_p))
