"""Each method's scores for one decomposed array."""

from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.methods import published
from tdfe_xr.methods.calibrated import passes
from tdfe_xr.methods.significance import Scores, Settings
from tdfe_xr.numerics import hosvd
from tdfe_xr.numerics.blocks import verifying_on_error
from tdfe_xr.numerics.linear import Model
from tdfe_xr.steps import duplicates, state
from tdfe_xr.steps.choice import Choice
from tdfe_xr.steps.design import Question, contrast_model, direction_model, mode_roles
from tdfe_xr.steps.labels import design_table


def model_for(fit: xr.Dataset, question: Question, choice: Choice | None = None) -> Model | None:
    """The linear model of a contrast, or else of chosen vectors. Constant vectors have none."""
    present = state.flat(fit, schema.PRESENT)
    model = _model_among(fit, present, question, choice)
    if model is not None and (copies := duplicates.surplus(fit, model.samples)).any():
        return _model_among(fit, present & ~copies, question, choice)
    return model


def _model_among(
    fit: xr.Dataset, used: np.ndarray, question: Question, choice: Choice | None
) -> Model | None:
    x = fit[schema.DATA]
    context = (design_table(x), mode_roles(x), used)
    if question.contrast is not None:
        return contrast_model(*context, question)
    assert choice is not None
    if not choice.varying:
        return None
    return direction_model(*context, choice.comparisons, choice.varying, question.covariates)


def calibrated_scores(fit: xr.Dataset, model: Model, settings: Settings, *, trend: bool = True) -> Scores:
    """Moderated t for each feature."""
    rows, transform = state.checked_rows(fit), state.transform_of(fit)
    has_signal = fit.variables[schema.HAS_SIGNAL].values
    with verifying_on_error(rows):
        return passes.score(rows, has_signal, model, transform, settings, trend=trend)


def published_scores(
    fit: xr.Dataset,
    weights: np.ndarray,
    directions: np.ndarray,
    model: Model | None,
    record: dict[str, Any],
    *,
    standardise: bool = False,
) -> Scores:
    """The prepared data times ``weights``, signed to be positive where the model's effect is.

    ``standardise`` gives each product a mean of 0 and an SD of 1 over the features.
    """
    rows = state.checked_rows(fit)
    groups, step = _compared_groups(model, rows.shape[1])
    if (
        model is not None
        and weights.shape[1] == 1
        and (directions.T @ model.directions(rows.shape[1]))[0, 0] < 0
    ):
        weights, directions = -weights, -directions
    preparation = state.preparation_of(fit)
    offsets = np.zeros(weights.shape[1])
    if standardise:
        count = int(fit[schema.HAS_SIGNAL].sum())
        offsets = state.flat(fit, schema.SAMPLE_SUM) @ weights / count
        squares = hosvd.lengths(state.flat(fit, schema.LOADINGS).T @ weights) ** 2
        sds = np.sqrt((squares - count * offsets**2) / (count - 1))
        weights, offsets = weights / sds, offsets / sds
    scorer = published.Scorer(preparation, weights, offsets, state.transform_of(fit), groups, step)
    columns = published.score(rows, scorer)
    flat = columns.pop(published.FLAT)
    return published.PublishedScores(
        columns, directions, weights.shape[1], record, None if model is None else flat
    )


def component_scores(
    fit: xr.Dataset, choice: Choice, model: Model | None, features: list[int] | None
) -> Scores:
    """The paper's scores: the feature vectors named, or those that the core ties to the choice."""
    loadings, directions = state.flat(fit, schema.LOADINGS), choice.directions
    features = features or hosvd.strongest_components(loadings, directions)
    weights = hosvd.feature_weights(loadings[:, features])
    if len(features) == 1 and directions[:, 0] @ weights[:, 0] < 0:
        weights = -weights
    record = {"feature_component": [at + 1 for at in features] if len(features) > 1 else features[0] + 1}
    return published_scores(fit, weights, directions, model, record)


def _compared_groups(model: Model | None, samples: int) -> tuple[np.ndarray, float]:
    """Columns that average the groups whose levels the effect compares, and the step between two."""
    if model is None:
        return np.full((samples, 1), 1 / samples), 1.0
    tested = model.tested - model.tested.mean(axis=0)
    if tested.shape[1] > 1 and np.isin(model.tested, (0, 1)).all():
        sides = np.column_stack([model.tested, 1 - model.tested.sum(axis=1)])
    else:
        sides = np.hstack([np.maximum(tested, 0), np.maximum(-tested, 0)])
    step = float(tested[:, 0] @ (sides[:, 0] / sides[:, 0].sum() - sides[:, 1] / sides[:, 1].sum()))
    groups = model.over_samples(sides, samples)
    return groups / groups.sum(axis=0), step
