"""Questions about the components of many samples, and about all components that exceed noise."""

from dataclasses import replace
from functools import partial

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.messages import inform, warn
from tdfe_xr.methods.choice import CONSTANT, Choice
from tdfe_xr.methods.leading import following
from tdfe_xr.methods.leading.matrix import transformed
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.significance import Scores, Settings
from tdfe_xr.steps.components.spectrum import Spectrum
from tdfe_xr.steps.design import Question, model_for
from tdfe_xr.steps.design.question import ABOVE_NOISE
from tdfe_xr.steps.stored.fit import Fit

_MANY_ZEROS = 0.01  # other logs, as of arrays, have next to none


def resolved(fit: Fit, question: Question) -> Question:
    """With many samples, a call that names nothing asks for all that exceeds noise.

    The published method takes that as the decomposition's own components.
    """
    is_open = question.contrast is None and question.component is None and question.design is None
    if is_open and fit.is_truncated and fit.x.ndim == 2 and not question.block:
        inform(f"No contrast or component was given, so component={ABOVE_NOISE!r} is used.")
        question = replace(question, component=ABOVE_NOISE)
    if not question.asks_above_noise:
        return question
    if fit.x.ndim > 2 or question.block:
        raise ValueError(
            f"component={ABOVE_NOISE!r} is for a matrix of independent samples, such as cells. For a "
            "tensor or a block, use .tdfe.select_components(), which tests each such component."
        )
    if fit.method.models_noise:
        return replace(question, block=False)
    vectors = fit.vectors[fit.unit_mode][:, : fit.dataset.sizes[schema.component(fit.unit_mode)]]
    if not len(places := np.flatnonzero(Spectrum.of(fit).evidence(fit.unit_mode, vectors).above)):
        warn(following.NONE_ABOVE_NOISE)
        places = np.flatnonzero(hosvd.constancy(vectors) <= CONSTANT)[:1]
    return replace(question, component=(places + 1).tolist())


def on_all_above_noise(fit: Fit, question: Question, settings: Settings) -> Scores:
    """The default method's scores for ``component="above_noise"``."""
    if settings.hidden_factors or settings.min_effect:
        raise ValueError(
            f"hidden_factors= and min_effect= need one direction, and component={ABOVE_NOISE!r} has several. "
            "Leave them out, or name a contrast or a component."
        )
    # The model gives the samples and the covariates. The component that it is built on is not used.
    stand_in = fit.method.named(
        {fit.unit_mode: hosvd.unit_columns(fit.loadings[:, :2])}, 2, str(fit.x.dims[0]), fit.loadings.shape[1]
    )
    model = model_for(fit, question, stand_in)
    assert model is not None
    return following.above_noise(fit.arrays, model, settings, _base_of_counts(fit))


def _base_of_counts(fit: Fit) -> float | None:
    """For counts or their log1p, the base of that; None for other data. Zeros give away unmarked logs."""
    base, kind = fit.x.attrs.get(schema.LOG_BASE), fit.transform.kind
    is_marked = base is not None and (fit.transform.unit != 1 or base == 2)
    are_logs = kind == schema.LOGGED and (is_marked or (fit.entry.get("log1p_zeros") or 0) > _MANY_ZEROS)
    return (base or np.e) if kind == schema.ABUNDANCE or are_logs else None


def needs_no_rows(fit: Fit, model: Model, settings: Settings) -> bool:
    """Whether a model is of components of many independent samples, for which some products suffice."""
    is_many = fit.is_truncated and fit.x.ndim == 2 and fit.method.models_noise
    return is_many and model.is_fitted and not model.nesting.n_random and not settings.hidden_factors


def on_components(fit: Fit, model: Model, choice: Choice, settings: Settings) -> Scores:
    """The default method's scores on components of a truncated decomposition."""
    if settings.min_effect and len(choice.picks) > 1:
        raise ValueError("min_effect= needs one signed effect. Name one component.")
    key = (following.Centred, model.samples.tobytes())
    if key not in fit.memo:
        fit.memo[key] = following.Centred.of(fit.arrays, model.samples, partial(transformed, fit.transform))
    overlaps = hosvd.unit_columns(fit.loadings).T @ model.directions(len(fit.present))
    rates = fit.entry["echo_rates"] @ np.square(overlaps) / np.square(overlaps).sum(axis=0)
    echoes = np.outer(fit.dataset.variables[schema.NOISE].values, rates)
    is_real = Spectrum.of(fit).evidence(fit.unit_mode, choice.directions).above.all()
    return following.on_components(fit.arrays, fit.memo[key], model, echoes, {"above_noise": bool(is_real)})
