"""The second step: score the features along a direction, and fit the SD of their null."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any, TypedDict, TypeVar

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.threads import blas_for
from tdfe_xr.methods import choice as choose
from tdfe_xr.methods.interface import Method, Scorer
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.significance import Scores, Scoring, SdRequest, Settings, assess, score_together
from tdfe_xr.steps.components import many
from tdfe_xr.steps.components.held_out import with_folds
from tdfe_xr.steps.decompose import refitted
from tdfe_xr.steps.design import Block, Component, Contrast, Question, model_for
from tdfe_xr.steps.design.question import KEYWORDS
from tdfe_xr.steps.stored import marks, state
from tdfe_xr.steps.stored.fit import Fit
from tdfe_xr.steps.stored.warned import keeps_warnings

Key = TypeVar("Key")
Function = TypeVar("Function", bound=Callable[..., Any])


class SharedOptions(TypedDict, total=False):
    """The keywords of `optimize_sd` that are the same for all layers of a tree."""

    within: Mapping[str, Any] | None
    covariates: str | Sequence[str] | None
    block: Block
    interaction: Contrast | None
    design: str | None
    bins: int
    p0: float


class Options(SharedOptions, total=False):
    """All its keywords, for the functions that pass them on."""

    min_effect: float
    hidden_factors: int | None
    sd: SdRequest


@keeps_warnings(schema.OPTIMIZE_SD)
def optimize_sd(
    fit: xr.Dataset,
    contrast: Contrast | None = None,
    component: Component | None = None,
    *,
    within: Mapping[str, Any] | None = None,
    covariates: str | Sequence[str] | None = None,
    block: Block = None,
    interaction: Contrast | None = None,
    design: str | None = None,
    min_effect: float = 0.0,
    hidden_factors: int | None = None,
    sd: SdRequest = None,
    bins: int = 100,
    p0: float = 0.01,
) -> xr.Dataset:
    """Score every feature along a direction among the samples, and optimise the SD of the scores.

    With neither ``contrast`` nor ``component``, the direction is the last mode's leading vector that is
    not constant, with the most constant vector of each other mode. For a matrix of more than 1,024 samples,
    such as cells, it is ``component="above_noise"``.

    Parameters
    ----------
    fit
        The result of `decompose`.
    contrast
        ``("column", "a", "b")`` is a against b, and effects are positive where a is higher.
        ``("column", "a")`` is a against the rest. ``"column"`` is any difference among its levels, or
        a trend if it is numeric. ``("column", {"a": 1, "b": -0.5, "c": -0.5})`` weights the levels. A term
        of a formula, such as ``"genotype:time"``, is tested whole. The published method takes the sample
        vectors that match best.
    component
        Sample vectors by number, using no labels: ``2`` for the last mode, ``{"celltype": 1, "dex": 2}``,
        or lists for several at once. Under the published method, the feature dimension's name picks
        feature vectors too. ``"above_noise"`` tests a matrix's features on all that exceeds noise at once.
    within
        Keep the contrast to the samples with these levels, as in ``{"tissue": "liver"}``. With a
        component, the features are tested in those samples. Alone, it is that level against the rest.
    covariates
        Sample annotations to account for. Text, categories and numbers that are ids are groups, and other
        numbers are linear trends; `summary` shows which. A tensor's other modes are always accounted for.
    block
        The annotation, such as the donor, whose samples are not independent. The contrast may lie between
        donors, within them, or both. By default, it is an annotation that is nested in the compared groups,
        if the residuals show that its samples belong together. ``False`` does not look for one.
    interaction
        A second comparison, in any form that ``contrast`` takes. The test is then whether the contrast's
        effect differs: between two levels (a difference of differences), or among all.
    design
        A formula, such as ``"~ batch + bs(age, df=3) + treatment"``. Without a contrast, its last term is
        tested. A contrast's effect is averaged over whatever it interacts with.
    min_effect
        Test whether the true ``effect`` is larger than this, either way. It is in the effect's own units:
        log2 for abundances, and a difference in level for methylation.
    hidden_factors
        How many hidden factors to account for. By default, those that exceed noise. 0 also takes all
        groups to be equally noisy, and with ``sd=1`` gives the plain moderated t.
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

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> fit = tx.datasets.counts(2000).tdfe.decompose().tdfe.optimize_sd(("group", "case", "control"))
    >>> bool(fit.pvalue[fit.truth].median() < 0.001)
    True
    """
    question = Question.of(contrast, component, within, covariates, block, interaction, design)
    return answer(Fit.fresh(fit), question, Settings(sd, bins, p0, hidden_factors, min_effect))


def shows_options(function: Function) -> Function:
    """Make `help` name the keywords of `optimize_sd` that a function takes as ``**options``."""
    signature, keywords = inspect.signature(function), inspect.signature(optimize_sd).parameters
    own = [parameter for name, parameter in signature.parameters.items() if name != "options"]
    names = [name for name in Options.__annotations__ if name not in signature.parameters]
    vars(function)["__signature__"] = signature.replace(parameters=[*own, *map(keywords.__getitem__, names)])
    function.__doc__ = (function.__doc__ or "").replace("**options", ", ".join(names))
    return function


def read_options(contrast: Any, component: Any, options: Mapping[str, Any]) -> tuple[Question, Settings]:
    """The keywords of `optimize_sd`, as what to test and how."""
    asked = {name: value for name, value in options.items() if name in KEYWORDS}
    settings = {name: value for name, value in options.items() if name not in KEYWORDS}
    return Question.of(contrast, component, **asked), Settings(**settings)


def answer(fit: Fit, question: Question, settings: Settings) -> xr.Dataset:
    """`optimize_sd`, for options that have been read."""
    return answer_all(fit, {None: (question, settings)})[None]


def answer_all(
    fit: Fit,
    questions: Mapping[Key, tuple[Question, Settings]],
    context: Callable[[Key], AbstractContextManager[Any]] = nullcontext,
    model_and_choice: Callable[[Fit, Question], tuple[Model | None, choose.Choice | None]] | None = None,
) -> dict[Key, xr.Dataset]:
    """`answer` for several questions, which share their passes over the data.

    Each one's own work is done in its ``context``. One whose error that suppresses is left out. A tree brings
    its own ``model_and_choice``.
    """

    @cache
    def scorer(method: Method) -> Scorer:
        return method.scorer((fit if method is fit.method else refitted(fit, method.name)).arrays)

    def prepared(question: Question, settings: Settings) -> tuple[Scoring, choose.Choice | None]:
        if question.asks_above_noise and not model_and_choice:
            return _made(fit, many.on_all_above_noise(fit, question, settings)), None
        model, choice = (model_and_choice or tested_model)(fit, question)
        if model and choice and many.needs_no_rows(fit, model, settings):
            return _made(fit, many.on_components(fit, model, choice, settings)), choice
        return scorer(fit.method.for_model(model, is_coverage))(model, choice, settings), choice

    is_coverage = schema.CHROM in fit.x.coords and fit.entry["kind"] in (schema.ABUNDANCE, schema.LOGGED)
    with blas_for(len(fit.present)):
        scorings, choices, answers, asked = {}, {}, {}, {}
        for key, (question, settings) in questions.items():
            with context(key):
                question = question if model_and_choice else many.resolved(fit, question)
                asked[key], (scorings[key], choices[key]) = (question, settings), prepared(question, settings)
        for key, scores in zip(scorings, score_together(list(scorings.values())), strict=True):
            with context(key):
                answers[key] = with_statistics(fit, scores, *asked[key], choices[key])
        return answers


def _made(fit: Fit, scores: Scores) -> Scoring:
    return Scoring(fit.rows, None, {}, lambda _: scores)


def tested_model(fit: Fit, question: Question) -> tuple[Model | None, choose.Choice | None]:
    """The model that an array's features are tested with, and any vectors that it rests on."""
    model = model_for(fit, question)
    if model is None:
        choice = fit.method.named(fit.vectors, question.component, str(fit.x.dims[0]), fit.loadings.shape[1])
        model = model_for(fit, question, choice)
        if model is not None and fit.method.models_noise and not fit.is_truncated:
            model = with_folds(fit, question, choice, model)
        return model, choice
    if fit.method.needs_vectors(model):
        return model, choose.matching(fit.vectors, model.directions(len(fit.present)), fit.loadings)
    return model, None


def with_statistics(
    fit: Fit, scores: Scores, question: Question, settings: Settings, choice: choose.Choice | None
) -> xr.Dataset:
    """The result of this step, for these scores."""
    search, histograms, columns, record = assess(scores, settings)
    data = fit.x
    entry = {
        **question.recorded(),
        "chosen_component": choice and choice.labels,
        "fit": choice and choice.fit,
        "is_constant": choice is not None and not choice.varying,
        **record,
    }
    entry[marks.RECORD] = marks.of_scores(fit, entry)
    variables: dict[str, Any] = {name: (data.dims[:1], values) for name, values in columns.items()}
    variables |= {
        schema.SD: ((), record["sd"]),
        schema.CANDIDATE_SD: search.candidates,
        schema.SIGMA_H: (schema.CANDIDATE_SD, search.objective),
        schema.HISTOGRAM: (schema.HISTOGRAM_DIMS, histograms),
        schema.DIRECTION: (data.dims[1:], scores.directions[:, 0].copy().reshape(data.shape[1:])),
    }
    return state.extend(fit.dataset, schema.OPTIMIZE_SD, entry, variables)
