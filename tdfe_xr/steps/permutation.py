"""How many features a user's own data give when the labels mean nothing."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import TdfeWarning, progress
from tdfe_xr.methods.significance import Settings
from tdfe_xr.numerics.linear import Model
from tdfe_xr.steps import marks, multiomics, state
from tdfe_xr.steps.design import Question, model_for
from tdfe_xr.steps.fit import Fit
from tdfe_xr.steps.fold import take_samples
from tdfe_xr.steps.labels import held_names, sample_table
from tdfe_xr.steps.layers import layers_of, one_layer
from tdfe_xr.steps.optimize import answer
from tdfe_xr.steps.select import select


def permutation_check(fit: xr.Dataset | xr.DataTree, n: int = 20, *, seed: int = 0) -> pd.DataFrame:
    """Repeat the analysis with the contrast's labels shuffled, and count the hits.

    Labels move only within blocks: a tensor's other modes, and covariates that are groups. Shuffles
    that repeat the true grouping, or each other, are left out, so a small design may give fewer.

    Parameters
    ----------
    fit
        The result of `select`, by either method, for a contrast. For a tree, one of its layers.
    n
        How many shuffles to try.
    seed
        Fixes the shuffles.

    Returns
    -------
    pandas.DataFrame
        One row a shuffle: the ``hits`` expected by chance, the ``observed`` hits with the true labels,
        and the shuffle's ``overlap`` with the true contrast, from 0 to 1. A shuffle with much overlap
        keeps some real signal.
    """
    node, fit = (fit, one_layer(fit)) if isinstance(fit, xr.DataTree) else (None, fit)
    chosen, asked = state.after(fit, schema.SELECT), state.after(fit, schema.OPTIMIZE_SD)
    if asked["contrast"] is None:
        raise ValueError("There are no labels to shuffle. Call .tdfe.optimize_sd(contrast=...) first.")
    read = Fit.fresh(fit)
    marks.check_labels(read)
    rescore = _rescorer(read, asked, node)
    rows = []
    model = model_for(read, _question_of(fit))
    assert model is not None
    for shuffle, overlap in progress(model.shuffles(n, np.random.default_rng(seed)), "Permuting"):
        order = _sample_order(model, shuffle, len(read.present))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TdfeWarning)  # shuffled labels are meant to fit badly
            shuffled = rescore(order)
        hits = state.after(select(shuffled, chosen["fdr"]), schema.SELECT)["n_selected"]
        rows.append({"hits": hits, "observed": chosen["n_selected"], "overlap": overlap})
    if not rows:
        raise ValueError(
            "No shuffle within blocks gives another grouping. That needs more samples, or n above 0."
        )
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name=schema.PERMUTATION))


def _question_of(fit: xr.Dataset) -> Question:
    asked = state.after(fit, schema.OPTIMIZE_SD)
    return Question.of(asked["contrast"], asked["component"], asked["within"], asked["covariates"])


def _rescorer(
    fit: Fit, asked: dict[str, Any], node: xr.DataTree | None
) -> Callable[[np.ndarray], xr.Dataset]:
    """What gives the result's own statistic for its samples in another order."""
    if node is not None and node.parent is not None and "feature_component" not in asked:
        return partial(_rescored_in_tree, node.parent, str(node.name))
    if asked["statistic"] == schema.PUBLISHED and "feature_component" not in asked:
        raise ValueError(
            "This layer's statistic rests on the other layers. Call tree[name].tdfe.permutation_check()."
        )
    question, settings = _question_of(fit.dataset), Settings.from_record(asked)
    return lambda order: answer(Fit(_reordered(fit, order)), question, settings)


def _rescored_in_tree(tree: xr.DataTree, name: str, order: np.ndarray) -> xr.Dataset:
    entry, layers = state.after(tree, schema.DECOMPOSE), layers_of(tree)
    asked = state.after(layers[name], schema.OPTIMIZE_SD)
    questions = {other: _question_of(layer) for other, layer in layers.items()}
    if asked["statistic"] == schema.CALIBRATED:  # it needs no other layer
        layers = {name: layers[name]}
    for moved in layers if entry["share"] == schema.SHARED_SAMPLES else [name]:
        layers[moved] = _reordered(Fit(layers[moved]), order)
    settings = {name: Settings.from_record(asked)}
    return multiomics.scored_layers(layers, entry, questions, settings)[name]


def _sample_order(model: Model, shuffle: np.ndarray, total: int) -> np.ndarray:
    """Where samples go so that fixed labels act as shuffled ones. A pooled donor moves whole."""
    members = (
        model.samples[:, None] if model.pool is None else [model.samples[unit > 0] for unit in model.pool.T]
    )
    order = np.arange(total)
    for source, target in enumerate(shuffle):
        order[members[target]] = members[source]
    return order


def _reordered(fit: Fit, order: np.ndarray) -> xr.Dataset:
    """The samples, with their covariates, moved under fixed labels. The decomposition moves with them."""
    x, dataset = fit.x, fit.dataset
    modes, grid = x.dims[1:], order.reshape(x.shape[1:])
    moved = {
        name: (dataset[name].transpose(*modes, ...).dims, values[grid])
        for name, values in fit.per_sample.items()
    }
    rows, table = fit.rows, sample_table(x)
    moved[schema.DATA] = (x.dims, take_samples(rows.values, grid))
    names = [held_names(x).get(name, name) for name in _question_of(dataset).covariates]
    coords: dict[str, Any] = {
        name: (modes, table[name].to_numpy()[grid], x[name].attrs) for name in names if name not in modes
    }
    if rows.depth is not None:
        coords[schema.DEPTH] = (x.dims, take_samples(rows.depth, grid))
    return dataset.drop_vars(list(coords)).assign(moved).assign_coords(coords)
