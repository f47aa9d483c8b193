"""The two passes: one fits what the features share on a bounded sample of rows, and one scores every row."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns, Rows, Tile, in_small_tiles, scan, scattered
from tdfe_xr.methods.calibrated import constants, null
from tdfe_xr.methods.calibrated.moderation import Prior, Variance, fit_prior
from tdfe_xr.methods.calibrated.normalisation import common_shift, nearest_peak
from tdfe_xr.methods.calibrated.observations import Observed, Observer
from tdfe_xr.methods.calibrated.repeats import Borrowing, fit_borrowing, with_fitted_ratios
from tdfe_xr.methods.calibrated.rotation import Rotated, fit_dispersion, rotate, sum_of_squares
from tdfe_xr.methods.calibrated.statistic import Statistic, fit_statistic
from tdfe_xr.methods.components import held_out, noise
from tdfe_xr.methods.factorize import MOST_DENSE_SAMPLES, rows_within
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.linear.columns import indicators
from tdfe_xr.methods.linear.nested import solver_for
from tdfe_xr.methods.linear.nesting import Nesting
from tdfe_xr.methods.linear.solver import Solver
from tdfe_xr.methods.significance import Scores, Scoring, Settings, score_together
from tdfe_xr.methods.transform import GIVEN, RATIOS, Transform, fit_transform


def score(
    rows: Rows, has_signal: np.ndarray, model: Model, transform: Transform, settings: Settings, *, trend: bool
) -> Scores:
    """Both passes, for one question."""
    sample = sample_of(rows, has_signal)
    return score_together([scoring(rows, sample, model, transform, settings, trend=trend)])[0]


class Sample(NamedTuple):
    """The rows that the shared parts are fitted on, their numbers, and the precisions found so far."""

    tile: Tile
    rows: np.ndarray
    precisions: dict[bytes, np.ndarray]


def sample_of(rows: Rows, has_signal: np.ndarray) -> Sample:
    """A bounded number of the rows that have signal."""
    if rows.shape[1] > MOST_DENSE_SAMPLES:
        raise ValueError(
            f"A contrast, a block or a rotation takes up to {MOST_DENSE_SAMPLES:,} samples, and there are "
            f"{rows.shape[1]:,}. If they are cells, sum them with tx.pseudobulk, or for a component pass "
            "block=False."
        )
    candidates = np.flatnonzero(has_signal)
    most = rows_within(rows.shape[1], constants.FIT_VALUES, *constants.FIT_ROWS)
    candidates = candidates[scattered(len(candidates), most)]
    return Sample(scan(rows, pick=candidates, label="Fitting the noise").picked, candidates, {})


def scoring(
    rows: Rows, sample: Sample, model: Model, transform: Transform, settings: Settings, *, trend: bool = True
) -> Scoring:
    """The pass that gives every feature its score, effect, standard error and mean signal.

    ``trend`` lets the noise depend on the mean.
    """
    _check(model, settings)
    observer, is_plain = _fit_observer(sample.tile, model, transform), settings.hidden_factors == 0
    observed = observer(sample.tile)
    model = with_fitted_ratios(model, observed)
    if model.is_fitted:
        model = replace(model, precisions=_precisions(model, observed, sample, is_plain))
    solver = model.solver
    rotated = _testable_by_mean(rotate(observed, model, sample.rows, trend))

    prior, variance = _moderated(rotated, is_plain)
    if transform.takes_logs and transform.factors_from != GIVEN:
        # Factors from a sparse background rest on features that are not tested, and so are not seen here.
        find = common_shift if transform.factors_from == RATIOS else nearest_peak
        shift = find(rotated.along, variance.value)
        centred = model.contrasts - model.contrasts.mean(axis=0)
        observer = replace(observer, offsets=model.spread(centred) @ solver.to_effects @ shift)
        rotated = rotated._replace(along=rotated.along - shift)
    if borrowing := None if is_plain else fit_borrowing(rotated):
        rotated = borrowing.rescale(rotated)
        prior, variance = _moderated(rotated, is_plain)
    statistic, lead = fit_statistic(rotated, prior, solver, settings.hidden_factors)
    statistic = Statistic(prior) if is_plain else statistic

    # Even pure noise varies most along a direction that was fitted to it, by the Marchenko-Pastur edge.
    is_circular = model.overfit == np.inf
    overfit = 1.0 if is_circular else model.overfit or 1 + np.sqrt(model.df / len(rotated.means))
    trust = [] if statistic.hidden is None else statistic.hidden.trust.tolist()
    record = {
        **model.record,
        "n_samples": len(model.samples),
        "block_correlation": _correlation(model.nesting),
        "hidden_factors": len(trust),
        "factor_trust": trust,
        "residual_df": model.df - len(trust),
        "prior_df": float(np.median(statistic.prior.df)),
    }
    exponent = null.tail_exponent(rotated, variance, solver, model.blocks)
    lead += constants.UNSEEN_LEAD / model.df**2

    def finish(columns: Columns) -> null.CalibratedScores:
        directions, df = model.directions(rows.shape[1]), columns[schema.EFFECT_DF]
        return null.CalibratedScores(
            columns, directions, solver.n_directions, record, df, lead, exponent, is_circular
        )

    visit = partial(in_small_tiles, _Scorer(observer, model, borrowing, statistic, trend, overfit))
    names = (schema.SCORE, schema.EFFECT, schema.EFFECT_SE, schema.MEAN, schema.EFFECT_DF)
    return Scoring(rows, visit, dict.fromkeys(names, rows.float_dtype), finish)


def _precisions(model: Model, observed: Observed, sample: Sample, is_plain: bool) -> np.ndarray:
    """A component turns toward the noisiest samples, so each must be weighed by its own noise."""
    size, rows = len(model.contrasts), sample.rows
    if is_plain:
        return np.ones(size)
    seen = np.ones(observed.values.shape, bool) if observed.weights is None else observed.weights > 0
    values = observed.values * (1 if observed.weights is None else np.sqrt(observed.weights))
    values = noise.double_centred(np.where(seen, values, np.nan)[observed.testable])
    folds = (rows if model.folds is None else model.folds.of_rows[rows])[observed.testable] % held_out.FOLDS
    nuisance = model.whole_nuisance
    key = hashlib.sha256(b"".join(part.tobytes() for part in (values, folds, nuisance))).digest()
    if key not in sample.precisions:  # most components of one fit share them
        fitted = noise.fit_noise(
            [noise.Part(values, np.arange(size), folds)], nuisance, constants.MOST_FACTORS
        )
        sample.precisions[key] = fitted.precisions() if fitted.parts else np.ones(size)
    return sample.precisions[key]


def _moderated(rotated: Rotated, one_df: bool) -> tuple[Prior, Variance]:
    squares = sum_of_squares(rotated.residuals)
    prior = fit_prior(squares, rotated.df, rotated.means, rotated.most_prior_df, one_df=one_df)
    return prior, prior.moderate(squares, rotated.df, rotated.means)


def _correlation(nesting: Nesting) -> float | None:
    """Of two samples of the narrowest unit, beyond what is fixed."""
    ratio = sum(nesting.ratios[: nesting.n_random])
    return ratio / (1 + ratio) if nesting.n_random else None


def _check(model: Model, settings: Settings) -> None:
    if model.df <= 0:
        counted = f"{len(model.samples)} samples"
        if model.record.get("unit"):
            counted = f"{model.record['n_units']} units of {model.record['unit']!r}"
        raise ValueError(
            f"The design leaves no replicates among its {counted}, and the calibrated "
            "method measures noise on replicates. Use decompose(method='published'), or fewer covariates."
        )
    if (settings.hidden_factors or 0) >= model.df:
        raise ValueError(
            f"hidden_factors={settings.hidden_factors} leaves no replicates: the design has {model.df:.3g} "
            f"residual degrees of freedom. Ask for at most {int(np.ceil(model.df)) - 1}."
        )
    if settings.min_effect and model.contrasts.shape[1] > 1:
        raise ValueError(
            "min_effect= needs one signed effect, and this question tests several directions. "
            "Compare two levels, as in contrast=(column, a, b)."
        )


def _fit_observer(sample: Tile, model: Model, transform: Transform) -> Observer:
    factors = transform.size_factors[model.samples]
    if (
        transform.takes_logs
        and transform.factors_from == RATIOS
        and len(model.samples) < sample.values.shape[1]
    ):
        refitted = fit_transform(sample.values[:, model.samples], transform.kind).size_factors
        factors = refitted * np.exp(np.log(factors).mean())
    observer = Observer(model.samples, replace(transform, size_factors=factors), pool=model.pool)
    if transform.kind != schema.METHYLATION or sample.depth is None:
        return observer
    absorbed = model.nesting.absorbed
    fixed = solver_for(
        model.nuisance, model.contrasts, Nesting() if absorbed is None else Nesting((absorbed,), (np.inf,))
    )
    if model.pool is not None:
        fixed = Solver(indicators(model.pool.parts), model.spread(model.contrasts))
    levels = np.clip(sample.values[:, model.samples] / transform.full_level, 0, 1)
    dispersion = fit_dispersion(levels, sample.depth[:, model.samples], fixed)
    return replace(observer, dispersion=dispersion)


def _testable_by_mean(rotated: Rotated) -> Rotated:
    testable = np.flatnonzero(~np.isnan(rotated.along[:, 0]))
    if len(testable) < 3:
        raise ValueError(
            "Fewer than 3 features have enough signal, and replicates, in the samples compared. "
            "Compare more samples, or use decompose(method='published')."
        )
    return rotated.rows(testable[np.argsort(rotated.means[testable])])


@dataclass(frozen=True)
class _Scorer:
    observe: Observer
    model: Model
    borrowing: Borrowing | None
    statistic: Statistic
    trend: bool
    overfit: float

    def __call__(self, tile: Tile, out: Columns) -> None:
        observed = self.observe(tile)
        rotated = rotate(observed, self.model, slice(tile.start, tile.start + len(tile.values)), self.trend)
        rotated = rotated if self.borrowing is None else self.borrowing.rescale(rotated)
        t, df, effect, error = self.statistic(rotated)
        if self.model.profile is not None:
            effect, error = np.ptp(self.model.profile @ rotated.effects.T, axis=0), np.nan * t
        # Bisulfite levels were fitted as fractions, and go back to the user's units.
        units = t * 0 + (
            1 if observed.reads is None else self.observe.transform.full_level
        )  # NaN if untested
        out[schema.SCORE][:] = t / self.overfit
        out[schema.EFFECT][:] = effect * units
        out[schema.EFFECT_SE][:] = error * self.overfit * units
        out[schema.MEAN][:] = (observed.levels or observed).means * units
        out[schema.EFFECT_DF][:] = df
