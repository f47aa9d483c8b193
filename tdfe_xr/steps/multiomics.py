"""The three steps on a tree of layers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import StaleFit, check_choice, check_count, listing
from tdfe_xr.methods.significance import Scores, Settings
from tdfe_xr.numerics import hosvd, strategies
from tdfe_xr.numerics.blocks import map_rows
from tdfe_xr.numerics.lazy import compute
from tdfe_xr.numerics.linear import Model
from tdfe_xr.steps import choice as choose
from tdfe_xr.steps import state
from tdfe_xr.steps.decompose import component_variables, factorized
from tdfe_xr.steps.design import Question
from tdfe_xr.steps.layers import assemble, layers_of, root_of
from tdfe_xr.steps.optimize import with_statistics
from tdfe_xr.steps.scoring import calibrated_scores, model_for, published_scores
from tdfe_xr.steps.select import select as select_layer

KERNEL, STACKED, PRODUCT, SUMMED = "kernel", "stacked", "product", "summed"
_STRATEGIES = {
    schema.SHARED_SAMPLES: (KERNEL, STACKED, PRODUCT, SUMMED),
    schema.SHARED_FEATURES: (STACKED, PRODUCT, SUMMED),
}
_STACKED_RANK = 10


def decompose(
    tree: xr.DataTree,
    method: str = schema.CALIBRATED,
    n_components: int = 10,
    *,
    strategy: str | None = None,
    rank: int | None = None,
    kind: Mapping[str, str] | None = None,
    size_factors: Mapping[str, Any] | None = None,
) -> xr.DataTree:
    """Decompose the layers together.

    The calibrated method transforms each layer, centres its features and gives it a total variance
    of 1. The published method takes the values as they are, with 0 for those that are missing.

    Parameters
    ----------
    tree
        From `combine`.
    method, n_components
        As for one array.
    strategy
        ``"kernel"`` (the default for shared samples), ``"stacked"`` (the default for shared features),
        or for two layers ``"product"`` or ``"summed"``.
    rank
        How many vectors of each layer are stacked. By default 10, or half of the samples if that is fewer.
    kind, size_factors
        As for one array, by layer name.

    Returns
    -------
    xarray.DataTree
        For shared samples the root gains ``sample_vectors``, ``explained_variance`` and ``layer_weight``,
        and for the kernel and stacked strategies ``layer_vectors`` and ``core``. For shared features,
        each cohort gains its own ``sample_vectors``.
    """
    check_count("n_components", n_components)
    layers, share = layers_of(tree), tree.attrs[schema.SHARED]
    strategy = strategy or _STRATEGIES[share][0]
    check_choice("strategy", strategy, _STRATEGIES[share])
    if strategy in (PRODUCT, SUMMED) and len(layers) != 2:
        raise ValueError(f"strategy={strategy!r} takes two layers, not {len(layers)}. Combine just two.")
    if rank is not None and (strategy != STACKED or rank < 1):
        raise ValueError("rank= is a number of 1 or more, for strategy='stacked'.")
    kind, size_factors = _by_layer("kind", kind, layers), _by_layer("size_factors", size_factors, layers)
    for name, layer in layers.items():
        with _in_layer(name):
            options = {"kind": kind.get(name), "size_factors": size_factors.get(name)}
            layers[name] = factorized(layer[schema.DATA], method, **options, as_layer=True)
    fewest = min(int(layer[schema.PRESENT].sum()) for layer in layers.values())
    entry = {
        "method": method,
        "strategy": strategy,
        "share": share,
        "rank": rank or min(_STACKED_RANK, max(fewest // 2, 2)),
    }
    joint = _joint(layers, entry)

    root = tree.to_dataset()
    root = root.drop_vars([name for name in root.variables if name in schema.ROOT_NAMES - {schema.LAYER}])
    if share == schema.SHARED_SAMPLES:
        root = root.assign(_root_variables(joint, layers, n_components))
    else:
        for name, own in zip(layers, joint.roots, strict=True):
            layers[name] = layers[name].assign(_sample_variables(own, n_components))
    return assemble(state.extend(root, schema.DECOMPOSE, entry, {}), layers)


def optimize_sd(
    tree: xr.DataTree,
    contrast: Any = None,
    component: Any = None,
    *,
    within: Mapping[str, Any] | None = None,
    covariates: str | Sequence[str] | None = None,
    min_effect: float | Mapping[str, float] = 0.0,
    hidden_factors: int | Mapping[str, int] | None = None,
    sd: Any = None,
    bins: int = 100,
    p0: float = 0.01,
) -> xr.DataTree:
    """Score each layer's features along one shared pattern, with an SD for each layer.

    Parameters
    ----------
    tree
        After `decompose`.
    contrast, component
        As for one array. Cohorts that share features may each have their own, in a mapping by name.
    within, covariates, bins, p0
        As for one array.
    min_effect, hidden_factors, sd
        As for one array, or a mapping by layer name.

    Returns
    -------
    xarray.DataTree
        Each layer gains what one array does.
    """
    entry, layers = state.after(tree, schema.DECOMPOSE), layers_of(tree)
    on_samples = entry["share"] == schema.SHARED_SAMPLES
    if on_samples and isinstance(component, Mapping):
        component = component.get(schema.SAMPLE, component)
    if on_samples and (isinstance(contrast, Mapping) or isinstance(component, Mapping)):
        raise ValueError("Layers that share samples take one contrast, or one component, for all.")
    contrasts, components = _each("contrast", contrast, layers), _each("component", component, layers)
    sds, min_effects = _each("sd", sd, layers), _each("min_effect", min_effect, layers)
    factors = _each("hidden_factors", hidden_factors, layers)
    questions = {name: Question.of(contrasts[name], components[name], within, covariates) for name in layers}
    settings = {
        name: Settings(sds[name], bins, p0, factors[name], min_effects[name] or 0.0) for name in layers
    }
    root = root_of(tree)
    for name, layer in layers.items():
        asked = questions[name].contrast
        if on_samples and asked is not None and asked[0] in layer.coords and asked[0] not in root.coords:
            raise ValueError(
                f"The layers disagree on the samples' {asked[0]!r}. Correct it, and combine again."
            )
    layers = scored_layers(layers, entry, questions, settings)
    record = {name: state.after(layer, schema.OPTIMIZE_SD)["sd"] for name, layer in layers.items()}
    return assemble(state.extend(root, schema.OPTIMIZE_SD, {"sd": record}, {}), layers)


def scored_layers(
    layers: Mapping[str, xr.Dataset],
    entry: Mapping[str, Any],
    questions: Mapping[str, Question],
    settings: Mapping[str, Settings],
) -> dict[str, xr.Dataset]:
    """`optimize_sd` for the layers that have ``settings``. All of them shape the shared pattern."""
    models: dict[str, Model | None] = dict.fromkeys(layers)
    for name, layer in layers.items():
        state.check_fresh(layer)
        if questions[name].contrast is not None:
            with _in_layer(name):
                models[name] = model_for(layer, questions[name])

    calibrated = entry["method"] == schema.CALIBRATED
    choices: dict[str, choose.Choice] = {}
    if not calibrated or None in models.values():
        joint = _joint(layers, entry)
        choices = _choices(joint, layers, questions, entry)
    scored = {}
    for name in settings:
        layer, place = layers[name], list(layers).index(name)
        with _in_layer(name):
            model = models[name] or model_for(layer, questions[name], choices[name])
            if calibrated and model is not None:
                # Logged layers get no trend over their mean, so centring them changes nothing.
                trend = state.transform_of(layer).kind != schema.LOGGED
                scores = calibrated_scores(layer, model, settings[name], trend=trend)
            else:
                scores = _published(layer, joint, place, list(choices.values()), model, entry)
            scored[name] = with_statistics(layer, scores, questions[name], settings[name], choices.get(name))
    return scored


def select(tree: xr.DataTree, fdr: float = 0.01) -> xr.DataTree:
    """Select in each layer, at its own false discovery rate.

    Parameters
    ----------
    tree
        After `optimize_sd`.
    fdr
        The false discovery rate.

    Returns
    -------
    xarray.DataTree
        Each layer gains ``padj`` and ``selected``.
    """
    state.after(tree, schema.OPTIMIZE_SD)
    layers = {name: select_layer(layer, fdr) for name, layer in layers_of(tree).items()}
    counts = {name: state.after(layer, schema.SELECT)["n_selected"] for name, layer in layers.items()}
    return assemble(
        state.extend(tree.to_dataset(), schema.SELECT, {"fdr": fdr, "n_selected": counts}, {}), layers
    )


@contextmanager
def _in_layer(name: str) -> Iterator[None]:
    try:
        yield
    except StaleFit as error:
        raise StaleFit(f"in layer {name!r}, {error.args[0]}") from None
    except ValueError as error:
        raise ValueError(f"Layer {name!r}: {error}") from error


def _by_layer(option: str, given: Any, layers: Mapping[str, Any]) -> Mapping[str, Any]:
    if given is not None and (not isinstance(given, Mapping) or not set(given) <= set(layers)):
        raise ValueError(f"{option}= takes a mapping by layer name. The layers are: {listing(layers)}.")
    return given or {}


def _each(option: str, given: Any, layers: Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return {name: _by_layer(option, given, layers).get(name) for name in layers}
    return dict.fromkeys(layers, given)


def _prepared(layer: xr.Dataset) -> np.ndarray:
    """A cohort's prepared values, in memory."""
    rows = state.rows_of(layer[schema.DATA])
    project = partial(state.preparation_of(layer).project, np.eye(rows.shape[1]))
    return np.nan_to_num(compute(map_rows(rows, project, rows.shape[1], "Reading"), "Reading")).astype(
        float, copy=False
    )


def _joint(layers: Mapping[str, xr.Dataset], entry: Mapping[str, Any]) -> strategies.Joint:
    strategy, rank, calibrated = entry["strategy"], entry["rank"], entry["method"] == schema.CALIBRATED
    loadings = [state.flat(layer, schema.LOADINGS) for layer in layers.values()]
    sizes = [np.linalg.norm(w) if calibrated else 1.0 for w in loadings]
    loadings = [w / size for w, size in zip(loadings, sizes, strict=True)]
    leading = [w[:, :rank] for w in loadings]
    if entry["share"] == schema.SHARED_FEATURES:
        cohorts = [_prepared(layer) / size for layer, size in zip(layers.values(), sizes, strict=True)]
        if strategy != STACKED:
            return (strategies.product_features if strategy == PRODUCT else strategies.summed_features)(
                *cohorts
            )
        # The calibrated method keeps each vector's length, so that weak ones do not count as much as strong.
        weights = map(hosvd.unit_columns if calibrated else hosvd.feature_weights, leading)
        return strategies.stacked_features(cohorts, [x @ w for x, w in zip(cohorts, weights, strict=True)])
    if strategy == STACKED:
        return strategies.stacked_samples(leading if calibrated else list(map(hosvd.unit_columns, leading)))
    if strategy != KERNEL:
        return (strategies.product_samples if strategy == PRODUCT else strategies.summed_samples)(*loadings)
    if calibrated:
        return strategies.kernel(loadings)
    roots_of_means = [np.linalg.norm(w.mean(axis=0)) for w in loadings]
    if centred := [
        name
        for name, w, root in zip(layers, loadings, roots_of_means, strict=True)
        if root < 1e-6 * np.abs(w).max()
    ]:
        raise ValueError(
            f"Layer {listing(centred)} has centred features, so the mean of its kernel, which the published "
            "method divides by, is 0. Use method='calibrated', or the values before centring."
        )
    return strategies.kernel([w / root for w, root in zip(loadings, roots_of_means, strict=True)])


def _sample_variables(root: np.ndarray, n_components: int) -> dict[str, Any]:
    power = hosvd.lengths(root) ** 2
    return component_variables(
        {schema.SAMPLE: hosvd.unit_columns(root[:, :n_components])}, None, power / power.sum()
    )


def _root_variables(
    joint: strategies.Joint, layers: Mapping[str, xr.Dataset], n_components: int
) -> dict[str, Any]:
    variables = _sample_variables(joint.roots[0], n_components)
    weights = np.full(len(layers), len(layers) ** -0.5)  # a product treats its two layers alike
    if joint.tensor is not None:
        roots = hosvd.mode_roots(joint.tensor, [None] * 3)
        vectors = [hosvd.unit_columns(root[:, :n_components]) for root in roots]
        dims = [schema.component(dim) for dim in (schema.SAMPLE, schema.INNER, schema.LAYER)]
        variables |= {dim: np.arange(1, part.shape[1] + 1) for dim, part in zip(dims, vectors, strict=True)}
        variables[schema.CORE] = (dims, hosvd.contract(joint.tensor, vectors))
        variables[schema.vectors(schema.LAYER)] = ((schema.LAYER, dims[2]), vectors[2])
        weights = np.abs(vectors[2][:, 0])
    return {**variables, schema.LAYER_WEIGHT: (schema.LAYER, weights)}


def _choices(
    joint: strategies.Joint,
    layers: Mapping[str, xr.Dataset],
    questions: Mapping[str, Question],
    entry: Mapping[str, Any],
) -> dict[str, choose.Choice]:
    """Each layer's sample vectors. Where a component is common to all, the first layer that asks chooses."""
    on_samples = entry["share"] == schema.SHARED_SAMPLES
    vectors = {
        name: {schema.SAMPLE: hosvd.unit_columns(root)}
        for name, root in zip(layers, joint.roots, strict=True)
    }

    def own(name: str) -> choose.Choice:
        layer, question = layers[name], questions[name]
        if on_samples:
            layer = layer.assign({schema.PRESENT: xr.ones_like(layer[schema.PRESENT])})
        model = None if question.contrast is None else model_for(layer, question)
        if model is None:
            return choose.named(vectors[name], question.component)
        return choose.matching(vectors[name], model.directions(layer.sizes[schema.SAMPLE]))

    if not on_samples and entry["strategy"] != STACKED:
        return {name: own(name) for name in layers}
    asking = [name for name, asked in questions.items() if asked.contrast or asked.component is not None]
    common = own((asking or list(layers))[0])
    return {name: choose.Choice(vectors[name], common.picks, common.fit) for name in layers}


def _published(
    layer: xr.Dataset,
    joint: strategies.Joint,
    place: int,
    choices: list[choose.Choice],
    model: Model | None,
    entry: Mapping[str, Any],
) -> Scores:
    if len({len(choice.picks) for choice in choices}) > 1:
        raise ValueError("Name equally many components for each cohort.")
    found = [
        joint.scores([pick[0] for pick in picks]) for picks in zip(*(c.picks for c in choices), strict=True)
    ]
    directions, is_shared = choices[place].directions, isinstance(found[0], np.ndarray)
    weights = directions if is_shared else np.column_stack([part[place] for part in found])
    loadings = state.flat(layer, schema.LOADINGS)
    weights = weights * np.where(((directions.T @ loadings) * (weights.T @ loadings)).sum(axis=1) < 0, -1, 1)
    standardise = entry["share"] == schema.SHARED_SAMPLES and entry["strategy"] in (KERNEL, STACKED)
    scores = published_scores(layer, weights, directions, model, {}, standardise=standardise)
    if is_shared:
        own = scores.columns[schema.SCORE]
        shared = (
            np.linalg.norm(found, axis=0) if len(found) > 1 else found[0] * np.sign(np.nansum(found[0] * own))
        )
        own[:] = shared + own * 0  # features without signal stay NaN
    return scores
