"""A tree's results across its layers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree import multiomics
from tdfe_xr.adapters.tree.components import patterns_of, variance_explained
from tdfe_xr.adapters.tree.layers import assemble, layers_of, one_layer, root_of
from tdfe_xr.methods.significance import Settings
from tdfe_xr.steps import results
from tdfe_xr.steps.permutation import count_hits, question_of
from tdfe_xr.steps.readout.normalised import normalised as normalised_layer
from tdfe_xr.steps.stored import state


def table(
    tree: xr.DataTree, selected_only: bool = False, *, confidence: float = 0.95, means: bool = True
) -> pd.DataFrame:
    """One long table of every layer's features, strongest first.

    Parameters
    ----------
    tree
        After `optimize_sd` or `select`.
    selected_only, confidence, means
        As for one array.

    Returns
    -------
    pandas.DataFrame
        Indexed by feature, with ``layer``, the statistics and the annotations of all layers.
    """
    tables = {
        name: results.table(layer, selected_only, confidence=confidence, means=means)
        for name, layer in layers_of(tree).items()
    }
    long = pd.concat([part for part in tables.values() if len(part)] or list(tables.values()))
    names = np.repeat(np.arange(len(tables)), list(map(len, tables.values())))
    long = long.rename(columns={schema.LAYER: f"{schema.FEATURE}_{schema.LAYER}"})
    long.insert(0, schema.LAYER, pd.Categorical.from_codes(names, list(tables)))
    for name in long.columns.intersection([schema.START, schema.END]):
        if pd.api.types.is_float_dtype(long[name]):  # layers without positions made them floats
            long[name] = long[name].convert_dtypes()
    return long.take(results.strongest_first(long[schema.NEG_LOG10_P].to_numpy()))


def subset(tree: xr.DataTree) -> xr.DataTree:
    """Each layer's data, cut to its selected features.

    Parameters
    ----------
    tree
        After `select`.

    Returns
    -------
    xarray.DataTree
        One child a layer, holding ``data``.
    """
    return _of_data(tree, results.subset)


def normalised(
    tree: xr.DataTree, *, remove_covariates: bool = False, remove_hidden: bool = False
) -> xr.DataTree:
    """Each layer's values on the scale that they are compared on.

    Parameters
    ----------
    tree
        After `decompose`, or to remove anything, `optimize_sd`.
    remove_covariates, remove_hidden
        As for one array.

    Returns
    -------
    xarray.DataTree
        One child a layer, holding ``data``.
    """
    return _of_data(
        tree, partial(normalised_layer, remove_covariates=remove_covariates, remove_hidden=remove_hidden)
    )


def _of_data(tree: xr.DataTree, data_of: Callable[[xr.Dataset], xr.DataArray]) -> xr.DataTree:
    layers = {name: data_of(layer).to_dataset(name=schema.DATA) for name, layer in layers_of(tree).items()}
    if tree.attrs[schema.SHARED] == schema.SHARED_FEATURES:
        return assemble(xr.Dataset(), layers)
    root = root_of(tree)[[schema.PRESENT]]
    root.attrs = {schema.SHARED: schema.SHARED_SAMPLES}
    return assemble(root, layers)


def summary(tree: xr.DataTree) -> results.Summary:
    """What was done so far, layer by layer.

    Parameters
    ----------
    tree
        After any step.

    Returns
    -------
    str
    """
    entry = state.after(tree, schema.DECOMPOSE)
    parts = [f"[{name}]\n{results.summary(layer)}" for name, layer in layers_of(tree).items()]
    lines = [
        f"Strategy: {entry['strategy']}, on shared {entry['share']}"
        + "; varimax" * bool(entry.get("rotated"))
    ]
    shares = variance_explained(tree).iloc[:5, 1:]
    lines += [f"Variance of {name}: {results.describe_shares(own.dropna())}" for name, own in shares.items()]
    return results.Summary("\n\n".join(["\n".join(lines), *parts]))


def permutation_check(node: xr.DataTree, n: int = 20, *, seed: int = 0) -> pd.DataFrame:
    """As for one array, on one layer of a tree, whose statistic may rest on the other layers."""
    fit = one_layer(node)
    if node.parent is None or "feature_component" in state.after(fit, schema.OPTIMIZE_SD):
        return count_hits(fit, n, seed, None)
    return count_hits(fit, n, seed, partial(_rescored_in_tree, node.parent, str(node.name)))


def _rescored_in_tree(tree: xr.DataTree, name: str, order: np.ndarray) -> xr.Dataset:
    patterns, layers = patterns_of(tree), layers_of(tree)
    questions = {other: question_of(layer) for other, layer in layers.items()}
    for moved in layers if patterns.on_samples else [name]:
        questions[moved] = replace(questions[moved], shuffle=order)
    settings = {name: Settings.from_record(state.after(layers[name], schema.OPTIMIZE_SD))}
    return multiomics.scored_layers(patterns, questions, settings)[name]
