"""The second step: score the features along a direction, and fit the SD of their null."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.methods.significance import Scores, SdRequest, Settings, assess
from tdfe_xr.numerics import hosvd
from tdfe_xr.numerics.threads import blas_for
from tdfe_xr.steps import choice as choose
from tdfe_xr.steps import marks, state
from tdfe_xr.steps.decompose import factorized, mode_roots
from tdfe_xr.steps.design import Question
from tdfe_xr.steps.scoring import calibrated_scores, component_scores, model_for


def optimize_sd(
    fit: xr.Dataset,
    contrast: Any = None,
    component: Any = None,
    *,
    within: Mapping[str, Any] | None = None,
    covariates: str | Sequence[str] | None = None,
    min_effect: float = 0.0,
    hidden_factors: int | None = None,
    sd: SdRequest = None,
    bins: int = 100,
    p0: float = 0.01,
) -> xr.Dataset:
    """Score every feature along a direction among the samples, and optimise the SD of the scores.

    With neither ``contrast`` nor ``component``, the direction is the last mode's leading vector that is
    not constant, with the most constant vector of each other mode.

    Parameters
    ----------
    fit
        The result of `decompose`.
    contrast
        ``("column", "a", "b")`` is a against b, and effects are positive where a is higher.
        ``("column", "a")`` is a against the rest. ``"column"`` is any difference among its levels, or
        a trend if it is numeric. The published method takes the sample vectors that match best.
    component
        Sample vectors by number, using no labels: ``2`` for the last mode, ``{"celltype": 1, "dex": 2}``,
        or lists for several at once. Under the published method, the feature dimension's name picks
        feature vectors too.
    within
        Keep the contrast to the samples with these levels, as in ``{"tissue": "liver"}``. Without a
        contrast, it is that level against the rest.
    covariates
        Sample annotations to account for. Text, categories and whole numbers that all repeat are groups;
        other numbers are linear trends. A tensor's other modes are always accounted for.
    min_effect
        Test whether the true ``effect`` is larger than this, either way. It is in the effect's own units:
        log2 for abundances, and a difference in level for methylation.
    hidden_factors
        How many hidden factors to account for. By default, those that exceed noise. 0 takes all samples
        to be independent and equally noisy, and with ``sd=1`` gives the plain moderated t.
    sd
        ``None`` optimises the SD, within the bounds of chance under the calibrated method. ``"flattest"``
        lifts the bounds, for the paper's short list of features that also stand out from the others.
        ``"naive"`` takes the scores' plain SD, and a number fixes it.
    bins, p0
        The histogram's bins, and the adjusted P below which a feature is left out of the null.

    Returns
    -------
    xarray.Dataset
        ``fit``, with:

        - ``score``, ``zscore``, ``pvalue``, ``neg_log10_p``, ``effect``, ``mean_signal`` and ``tested``
          (feature), and under the calibrated method ``effect_se``; untested features have NaN
        - ``sd``, the objective ``sigma_h`` (``candidate_sd``), and the ``histogram`` of 1 - P
        - ``direction`` (samples): the unit vector that was tested, or the first of several
    """
    state.check_fresh(fit)
    question = Question.of(contrast, component, within, covariates)
    return answer(fit, question, Settings(sd, bins, p0, hidden_factors, min_effect))


def answer(fit: xr.Dataset, question: Question, settings: Settings) -> xr.Dataset:
    """`optimize_sd`, for options that have been read."""
    with blas_for(fit.variables[schema.PRESENT].size):
        scores, chosen = _scores(fit, question, settings)
        return with_statistics(fit, scores, question, settings, chosen)


def _scores(fit: xr.Dataset, question: Question, settings: Settings) -> tuple[Scores, choose.Choice | None]:
    entry = state.after(fit, schema.DECOMPOSE)
    calibrated = entry["method"] == schema.CALIBRATED
    model = None if question.contrast is None else model_for(fit, question)
    if calibrated and model is not None:
        return calibrated_scores(fit, model, settings), None

    feature_dim, *modes = state.dims_of(fit)
    vectors = dict(zip(modes, map(hosvd.unit_columns, mode_roots(fit)), strict=True))
    loadings, component, features = state.flat(fit, schema.LOADINGS), question.component, None
    if model is not None:
        choice = choose.matching(vectors, model.directions(len(loadings)), loadings)
        return component_scores(fit, choice, model, None), choice
    if isinstance(component, Mapping) and feature_dim in component and not calibrated:
        features = choose.positions(component[feature_dim], loadings.shape[1], feature_dim)
        component = {mode: number for mode, number in component.items() if mode != feature_dim}
        if not component and len(modes) == 1:  # a matrix's sample and feature vectors share their numbers
            component = question.component[feature_dim]
    choice = choose.named(vectors, component)
    model = model_for(fit, question, choice)
    if not calibrated:
        return component_scores(fit, choice, model, features), choice
    if model is not None:
        return calibrated_scores(fit, model, settings), choice
    # A constant direction compares nothing, so shared signal is always found by the published statistic.
    raw = factorized(fit[schema.DATA], schema.PUBLISHED, kind=entry["kind"])
    raw = state.with_checksums_of(fit, raw)
    return component_scores(raw, choice, None, None), choice


def with_statistics(
    fit: xr.Dataset, scores: Scores, question: Question, settings: Settings, choice: choose.Choice | None
) -> xr.Dataset:
    """The result of this step, for these scores."""
    search, histograms, columns, record = assess(scores, settings)
    data = fit.variables[schema.DATA]
    entry = {
        **asdict(question),
        "chosen_component": choice and choice.labels,
        "fit": choice and choice.fit,
        marks.RECORD: marks.of_scores(fit, asdict(question)),
        **record,
    }
    variables: dict[str, Any] = {name: (data.dims[:1], values) for name, values in columns.items()}
    variables |= {
        schema.SD: ((), record["sd"]),
        schema.CANDIDATE_SD: search.candidates,
        schema.SIGMA_H: (schema.CANDIDATE_SD, search.objective),
        schema.HISTOGRAM: (schema.HISTOGRAM_DIMS, histograms),
        schema.DIRECTION: (data.dims[1:], scores.directions[:, 0].reshape(data.shape[1:])),
    }
    return state.extend(fit, schema.OPTIMIZE_SD, entry, variables)
