"""A tree's results across its layers."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata.convert import feature_names
from tdfe_xr.adapters.tree import multiomics
from tdfe_xr.adapters.tree.components import patterns_of, variance_explained
from tdfe_xr.adapters.tree.layers import assemble, layers_of, one_layer, root_of
from tdfe_xr.messages import check_choice, listing
from tdfe_xr.methods.significance import Settings
from tdfe_xr.steps import results
from tdfe_xr.steps.labelled.gene_names import GENE_SEPARATOR, without_versions
from tdfe_xr.steps.labelled.labels import column_of
from tdfe_xr.steps.permutation import count_hits, question_of
from tdfe_xr.steps.stored import state


def table(tree: xr.DataTree, selected_only: bool = False) -> pd.DataFrame:
    """One long table of every layer's features, strongest first.

    Parameters
    ----------
    tree
        After `optimize_sd` or `select`.
    selected_only
        Give the selected features alone.

    Returns
    -------
    pandas.DataFrame
        Indexed by feature, with ``layer``, the statistics and the annotations of all layers.
    """
    tables = {name: results.table(layer, selected_only) for name, layer in layers_of(tree).items()}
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
    layers = {
        name: results.subset(layer).to_dataset(name=schema.DATA) for name, layer in layers_of(tree).items()
    }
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


def gene_table(
    tree: xr.DataTree,
    expression: str | None = None,
    *,
    by: str | None = None,
    max_distance: int | None = None,
) -> pd.DataFrame:
    """Each gene's expression result, beside the selected sites and bins that are annotated to it.

    Parameters
    ----------
    tree
        After `select`.
    expression
        The layer whose features are genes; by default the first.
    by
        The other layers' annotation that names genes, as ids or symbols, with ``;`` or ``///`` between.
        By default ``gene_id`` or ``gene``, which `annotate_genes` adds. Layers without it are left out.
    max_distance
        Count only features whose ``gene_distance`` is at most this.

    Returns
    -------
    pandas.DataFrame
        The expression layer's table, and for each other layer ``<layer>_up`` and ``<layer>_down`` (counts
        of selected features), ``<layer>_effect`` (their mean) and ``<layer>_features`` (their names).
    """
    state.after(tree, schema.SELECT)
    layers = layers_of(tree)
    expression = expression or next(iter(layers))
    check_choice("expression", expression, layers)
    genes = results.table(layers.pop(expression))
    keys = [genes.index, *(genes[name] for name in genes if not pd.api.types.is_numeric_dtype(genes[name]))]
    keys = [without_versions(pd.Series(np.asarray(key, dtype=object)).astype("string")) for key in keys]
    columns = [by] if by else [schema.GENE_ID, schema.GENE]
    annotated = {
        name: layer for name, layer in layers.items() if any(column in layer.coords for column in columns)
    }
    if not annotated:
        raise ValueError(
            f"No other layer has the annotation {listing(columns)}. Call .tdfe.annotate_genes(...) on each "
            "before combining, or pass by=."
        )
    for name, layer in annotated.items():
        hits = results.table(layer, selected_only=True)
        if max_distance is not None:
            hits = hits[column_of(hits, schema.GENE_DISTANCE, "feature").abs() <= max_distance]
        genes = genes.assign(**_beside(name, hits, columns, keys, schema.FEATURE in layer.coords))
    return genes


def _listed_genes(lists: pd.Series) -> pd.Series:
    """One row for each gene that a feature names."""
    genes = lists.astype("string").str.strip().str.split(GENE_SEPARATOR, regex=True).explode().dropna()
    return without_versions(genes[genes != ""].astype("string"))


def _beside(
    layer: str, hits: pd.DataFrame, columns: list[str], keys: list[pd.Series], has_ids: bool
) -> dict[str, np.ndarray]:
    """One layer's columns of the gene table, joined on whichever ids match best."""
    names = feature_names(hits.reset_index(drop=not has_ids), schema.FEATURE)
    hits = hits.reset_index(drop=True)
    links = [_listed_genes(hits[column]) for column in columns if column in hits]
    link, key = max(
        ((link, key) for link in links for key in keys), key=lambda pair: pair[0].isin(pair[1]).sum()
    )
    if len(link) > 10 and not link.isin(key).any():
        raise ValueError(
            f"The genes of layer {layer!r}, such as {listing(link[:3])}, are not among the expression "
            "layer's ids or annotations. Annotate the expression layer with the same kind of id."
        )
    rows = link.index.to_numpy(int)
    effect = hits[schema.EFFECT].to_numpy()[rows]
    linked = pd.DataFrame(
        {
            "gene": link.array,
            "row": rows,
            "up": effect > 0,
            "down": effect < 0,
            "effect": effect,
            "features": names[rows],
        }
    )
    grouped = linked.drop_duplicates(["gene", "row"]).groupby("gene")
    found = grouped.agg({"up": "sum", "down": "sum", "effect": "mean", "features": "; ".join}).reindex(key)
    found[["up", "down"]] = found[["up", "down"]].fillna(0).astype(int)
    return {f"{layer}_{name}": column.to_numpy() for name, column in found.items()}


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
