"""The two passes: one fits what the features share on a bounded sample of rows, and one scores every row."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns, Rows, Tile, in_small_tiles, scan, scattered
from tdfe_xr.methods.calibrated import constants, null
from tdfe_xr.methods.calibrated.moderation import fit_prior
from tdfe_xr.methods.calibrated.normalisation import common_shift, nearest_peak
from tdfe_xr.methods.calibrated.observations import Observer
from tdfe_xr.methods.calibrated.rotation import Rotated, fit_dispersion, rotate, sum_of_squares
from tdfe_xr.methods.calibrated.statistic import Statistic, fit_statistic
from tdfe_xr.methods.linear import Model, Solver
from tdfe_xr.methods.significance import Settings
from tdfe_xr.methods.transform import GIVEN, RATIOS, Transform, fit_transform

_DF = "df"


def score(
    rows: Rows,
    has_signal: np.ndarray,
    model: Model,
    transform: Transform,
    settings: Settings,
    *,
    trend: bool = True,
) -> null.CalibratedScores:
    """Score, effect, standard error and mean signal of every feature.

    ``trend`` lets the noise depend on the mean.
    """
    _check(model, settings)
    candidates = np.flatnonzero(has_signal)
    most = int(np.clip(constants.FIT_VALUES // rows.shape[1], *constants.FIT_ROWS))
    candidates = candidates[scattered(len(candidates), most)]
    sample = scan(rows, pick=candidates, label="Fitting the noise").picked
    solver, is_plain = Solver.of(model.nuisance, model.contrasts), settings.hidden_factors == 0
    observer = _fit_observer(sample, model, transform)
    rotated = _testable_by_mean(rotate(observer(sample), solver, trend))

    squares = sum_of_squares(rotated.residuals)
    prior = fit_prior(squares, rotated.df, rotated.means, one_df=is_plain)
    variance = prior.moderate(squares, rotated.df, rotated.means)
    if transform.takes_logs and transform.factors_from != GIVEN:
        # Factors from a sparse background rest on features that are not tested, and so are not seen here.
        find = common_shift if transform.factors_from == RATIOS else nearest_peak
        shift = find(rotated.along, variance.value)
        observer = replace(observer, offsets=solver.basis[:, -solver.n_directions :] @ shift)
        rotated = rotated._replace(along=rotated.along - shift)
    statistic, lead = fit_statistic(rotated, prior, solver, settings.hidden_factors)
    statistic = Statistic(prior) if is_plain else statistic
    exponent = null.tail_exponent(rotated, variance, solver, model.blocks)

    # Even pure noise varies most along a direction that was fitted to it, by the Marchenko-Pastur edge.
    overfit = 1 + np.sqrt(model.df / len(rotated.means)) if model.is_fitted else 1.0
    visit = partial(in_small_tiles, _Scorer(observer, solver, statistic, trend, overfit))
    specs = dict.fromkeys((schema.SCORE, schema.EFFECT, schema.EFFECT_SE, schema.MEAN, _DF), rows.float_dtype)
    columns = scan(rows, visit, specs, label="Scoring").columns
    trust = [] if statistic.hidden is None else statistic.hidden.trust.tolist()
    record = {
        "n_samples": len(model.samples),
        "hidden_factors": len(trust),
        "factor_trust": trust,
        "residual_df": model.df - len(trust),
        "prior_df": float(np.median(statistic.prior.df)),
    }
    directions, df = model.directions(rows.shape[1]), columns.pop(_DF)
    return null.CalibratedScores(
        columns,
        directions,
        solver.n_directions,
        record,
        df,
        lead + constants.UNSEEN_LEAD / model.df**2,
        exponent,
    )


def _check(model: Model, settings: Settings) -> None:
    if model.df < 1:
        raise ValueError(
            f"The design leaves no replicates among its {len(model.contrasts)} samples, and the calibrated "
            "method measures noise on replicates. Use decompose(method='published'), or fewer covariates."
        )
    if (settings.hidden_factors or 0) >= model.df:
        raise ValueError(
            f"hidden_factors={settings.hidden_factors} leaves no replicates: the design has {model.df} "
            f"residual degrees of freedom. Ask for at most {model.df - 1}."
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
    observer = Observer(model, replace(transform, size_factors=factors))
    if transform.kind != schema.METHYLATION or sample.depth is None:
        return observer
    design = [part if model.pool is None else model.pool @ part for part in (model.nuisance, model.contrasts)]
    levels = np.clip(sample.values[:, model.samples] / transform.full_level, 0, 1)
    dispersion = fit_dispersion(levels, sample.depth[:, model.samples], Solver.of(*design))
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
    solver: Solver
    statistic: Statistic
    trend: bool
    overfit: float

    def __call__(self, tile: Tile, out: Columns) -> None:
        observed = self.observe(tile)
        rotated = rotate(observed, self.solver, self.trend)
        t, df, effect, error = self.statistic(rotated)
        if self.solver.n_directions > 1:
            effect, error = np.ptp(rotated.effects @ self.observe.model.contrasts.T, axis=1), np.nan * t
        # Bisulfite levels were fitted as fractions, and go back to the user's units.
        units = t * 0 + (
            1 if observed.reads is None else self.observe.transform.full_level
        )  # NaN if untested
        out[schema.SCORE][:] = t / self.overfit
        out[schema.EFFECT][:] = effect * units
        out[schema.EFFECT_SE][:] = error * self.overfit * units
        out[schema.MEAN][:] = (observed.levels or observed).means * units
        out[_DF][:] = df
