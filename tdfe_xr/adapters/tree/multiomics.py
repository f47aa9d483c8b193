"""The three steps on a tree of layers."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from typing import Any, Unpack

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree.components import patterns_of
from tdfe_xr.adapters.tree.layers import assemble, layers_of, root_of
from tdfe_xr.adapters.tree.patterns import Patterns
from tdfe_xr.engine import hosvd
from tdfe_xr.messages import StaleFit, check_choice, check_count, kept_warnings, listing
from tdfe_xr.methods import choice as choose
from tdfe_xr.methods.interface import METHODS
from tdfe_xr.methods.joint import Pattern, Strategy
from tdfe_xr.methods.significance import SdRequest, Settings
from tdfe_xr.steps.components.options import Features, Rotation, check_rotation, rotation_of
from tdfe_xr.steps.components.spectrum import explained_variance
from tdfe_xr.steps.decompose import component_variables, factorized
from tdfe_xr.steps.design import Component, Contrast, Question, model_for
from tdfe_xr.steps.optimize import SharedOptions, read_options, shows_options, with_statistics
from tdfe_xr.steps.select import select as select_layer
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import turned
from tdfe_xr.steps.stored.warned import keeps_warnings, with_warnings

_STRATEGIES: dict[str, tuple[Strategy, ...]] = {
    schema.SHARED_SAMPLES: ("kernel", "stacked", "product", "summed"),
    schema.SHARED_FEATURES: ("stacked", "product", "summed"),
}
_STACKED_RANK = 10


@keeps_warnings(schema.DECOMPOSE)
def decompose(
    tree: xr.DataTree,
    method: schema.MethodName = schema.CALIBRATED,
    n_components: int = 10,
    *,
    strategy: Strategy | None = None,
    rank: int | None = None,
    kind: schema.Kind | Mapping[str, schema.Kind] | None = None,
    size_factors: Any = None,
    features: int | Mapping[str, Features] | None = None,
    rotation: Rotation = None,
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
    features, rotation
        As for one array, where the layers share samples. ``features`` is one number, or by layer name.

    Returns
    -------
    xarray.DataTree
        For shared samples the root gains ``sample_vectors``, ``layer_explained_variance`` (component,
        layer) with its mean ``explained_variance``, ``layer_weight``, and for the kernel and stacked
        strategies ``layer_vectors`` and ``core``. For shared features, each cohort gains its own
        ``sample_vectors``.
    """
    check_count("n_components", n_components)
    layers, share = layers_of(tree), tree.attrs[schema.SHARED]
    strategy = strategy or _STRATEGIES[share][0]
    check_choice("strategy", strategy, _STRATEGIES[share])
    if strategy in ("product", "summed") and len(layers) != 2:
        raise ValueError(f"strategy={strategy!r} takes two layers, not {len(layers)}. Combine just two.")
    if rank is not None and (strategy != "stacked" or rank < 1):
        raise ValueError("rank= is a number of 1 or more, for strategy='stacked'.")
    kinds, factors = _by_layer("kind", kind, layers), _by_layer("size_factors", size_factors, layers)
    check_rotation(rotation, method)
    if share != schema.SHARED_SAMPLES and (features is not None or rotation):
        raise ValueError("features= and rotation= are for layers that share samples. Cut the cohorts first.")
    fits, said, masks = {}, {}, _each("features", features, layers)
    for name, layer in layers.items():
        with _in_layer(name), kept_warnings() as said[name]:
            options = {"kind": kinds.get(name), "size_factors": factors.get(name), "features": masks[name]}
            fits[name] = factorized(layer[schema.DATA], method, **options, as_layer=True)
    fewest = min(int(fit.present.sum()) for fit in fits.values())
    entry: dict[str, Any] = {
        "method": method,
        "strategy": strategy,
        "share": share,
        "rank": rank or min(_STACKED_RANK, max(fewest // 2, 2)),
    }
    patterns = Patterns(fits, entry)
    layers = {name: with_warnings(fit.dataset, schema.DECOMPOSE, said[name]) for name, fit in fits.items()}
    if rotation is not None:
        vectors = patterns.shared_vectors[:, :n_components]
        above, rows = patterns.above_noise(vectors), patterns.rows_for_rotation
        entry |= rotation_of(vectors, above, rows, lambda own: patterns.explained(own).mean(axis=1))

    root = tree.to_dataset()
    root = root.drop_vars([name for name in root.variables if name in schema.ROOT_NAMES - {schema.LAYER}])
    if share == schema.SHARED_SAMPLES:
        root = root.assign(_root_variables(patterns, entry, n_components))
    else:
        for name, vectors in patterns.vectors.items():
            shares = explained_variance(fits[name], schema.SAMPLE, own := vectors[:, :n_components])
            layers[name] = layers[name].assign(component_variables({schema.SAMPLE: own}, None, shares))
    return assemble(state.extend(root, schema.DECOMPOSE, entry, {}), layers)


@shows_options
@keeps_warnings(schema.OPTIMIZE_SD)
def optimize_sd(
    tree: xr.DataTree,
    contrast: Contrast | Mapping[str, Contrast] | None = None,
    component: Component | None = None,
    *,
    min_effect: float | Mapping[str, float] = 0.0,
    hidden_factors: int | Mapping[str, int] | None = None,
    sd: SdRequest | Mapping[str, SdRequest] = None,
    **options: Unpack[SharedOptions],
) -> xr.DataTree:
    """Score each layer's features along one shared pattern, with an SD for each layer.

    Parameters
    ----------
    tree
        After `decompose`.
    contrast, component
        As for one array. Cohorts that share features may each have their own, in a mapping by name.
    min_effect, hidden_factors, sd
        As for one array, or a mapping by layer name.
    **options
        As for one array.

    Returns
    -------
    xarray.DataTree
        Each layer gains what one array does.
    """
    own = {"sd": sd, "hidden_factors": hidden_factors}
    asked = read_for_layers(tree, contrast, component, {**options, **own, "min_effect": min_effect})
    questions = {name: question for name, (question, _) in asked.items()}
    settings = {name: how for name, (_, how) in asked.items()}
    layers = scored_layers(patterns_of(tree), questions, settings)
    record = {name: state.after(layer, schema.OPTIMIZE_SD)["sd"] for name, layer in layers.items()}
    return assemble(state.extend(root_of(tree), schema.OPTIMIZE_SD, {"sd": record}, {}), layers)


def read_for_layers(
    tree: xr.DataTree, contrast: Any, component: Any, options: Mapping[str, Any]
) -> dict[str, tuple[Question, Settings]]:
    """`read_options` for each layer."""
    layers = tree.children
    on_samples = state.after(tree, schema.DECOMPOSE)["share"] == schema.SHARED_SAMPLES
    if on_samples and isinstance(component, Mapping):
        component = component.get(schema.SAMPLE, component)
    if on_samples and (isinstance(contrast, Mapping) or isinstance(component, Mapping)):
        raise ValueError("Layers that share samples take one contrast, or one component, for all.")
    contrasts, components = _each("contrast", contrast, layers), _each("component", component, layers)
    sds, min_effects, factors = (
        _each(option, options.get(option), layers) for option in ("sd", "min_effect", "hidden_factors")
    )
    read, root = {}, root_of(tree)
    for name, layer in layers_of(tree).items():
        own = {"sd": sds[name], "hidden_factors": factors[name], "min_effect": min_effects[name] or 0.0}
        read[name] = read_options(contrasts[name], components[name], {**options, **own})
        asked = read[name][0].contrast
        if on_samples and asked is not None and asked[0] in layer.coords and asked[0] not in root.coords:
            raise ValueError(
                f"The layers disagree on the samples' {asked[0]!r}. Correct it, and combine again."
            )
    return read


def scored_layers(
    patterns: Patterns,
    questions: Mapping[str, Question],
    settings: Mapping[str, Settings],
) -> dict[str, xr.Dataset]:
    """`optimize_sd` for the layers that have ``settings``. All of them shape the shared pattern."""
    fits, entry = patterns.fits, patterns.entry
    method, models = METHODS[entry["method"]], {}
    for name in fits:
        with _in_layer(name):
            models[name] = model_for(fits[name], questions[name])

    joint = patterns.joint if any(map(method.needs_vectors, models.values())) else None
    choices = _choices(patterns, questions) if joint else {}
    standardise = entry["share"] == schema.SHARED_SAMPLES and entry["strategy"] in ("kernel", "stacked")
    scored = {}
    for name in settings:
        with _in_layer(name), kept_warnings() as said:
            model = models[name] or patterns.model(name, questions[name], choices[name])
            pattern = Pattern(joint, choices, standardise, name) if joint else None
            scores = method.for_model(model).score_layer(fits[name].arrays, model, pattern, settings[name])
            scored[name] = with_statistics(
                fits[name], scores, questions[name], settings[name], choices.get(name)
            )
        scored[name] = with_warnings(scored[name], schema.OPTIMIZE_SD, said)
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


def _root_variables(patterns: Patterns, entry: dict[str, Any], n_components: int) -> dict[str, Any]:
    joint, shared = patterns.joint, turned(patterns.shared_vectors[:, :n_components], entry)
    shares = patterns.explained(shared)
    variables = component_variables({schema.SAMPLE: shared}, None, shares.mean(axis=1))
    variables[schema.LAYER_EXPLAINED] = ((schema.component(schema.SAMPLE), schema.LAYER), shares)
    weights = np.full(len(patterns.fits), len(patterns.fits) ** -0.5)  # a product treats its two layers alike
    if joint.tensor is not None:
        roots = hosvd.mode_roots(joint.tensor, [None] * 3)
        vectors = [shared, *(hosvd.unit_columns(root[:, :n_components]) for root in roots[1:])]
        dims = [schema.component(dim) for dim in (schema.SAMPLE, schema.INNER, schema.LAYER)]
        variables |= {dim: np.arange(1, part.shape[1] + 1) for dim, part in zip(dims, vectors, strict=True)}
        variables[schema.CORE] = (dims, hosvd.contract(joint.tensor, vectors))
        variables[schema.vectors(schema.LAYER)] = ((schema.LAYER, dims[2]), vectors[2])
        weights = np.abs(vectors[2][:, 0])
    return {**variables, schema.LAYER_WEIGHT: (schema.LAYER, weights)}


def _choices(patterns: Patterns, questions: Mapping[str, Question]) -> dict[str, choose.Choice]:
    """Each layer's sample vectors. Where a component is common to all, the first layer that asks chooses."""
    layers, on_samples = patterns.fits, patterns.on_samples
    vectors = {name: {schema.SAMPLE: own} for name, own in patterns.vectors.items()}

    def own(name: str) -> choose.Choice:
        layer, question = copy(layers[name]), questions[name]
        if on_samples:
            layer.present = np.ones_like(layer.present)
        model = model_for(layer, question)
        if model is None:
            return choose.named(vectors[name], question.component)
        return choose.matching(vectors[name], model.directions(len(layer.present)))

    if not on_samples and patterns.entry["strategy"] != "stacked":
        return {name: own(name) for name in layers}
    asking = [
        name
        for name, asked in questions.items()
        if asked.contrast or asked.design or asked.component is not None
    ]
    common = own((asking or list(layers))[0])
    return {name: choose.Choice(vectors[name], common.picks, common.fit) for name in layers}
