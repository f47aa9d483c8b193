"""How many features a user's own data give when the labels mean nothing."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import TdfeWarning, progress
from tdfe_xr.methods.components.shuffling import shuffled
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.significance import Settings
from tdfe_xr.steps.decompose import decompose
from tdfe_xr.steps.design import Question, model_for
from tdfe_xr.steps.labelled.roles import grid_of
from tdfe_xr.steps.optimize import answer
from tdfe_xr.steps.select import select
from tdfe_xr.steps.stored import marks, state
from tdfe_xr.steps.stored.fit import Fit


def permutation_check(fit: xr.Dataset, n: int = 20, *, seed: int = 0) -> pd.DataFrame:
    """Repeat the analysis with the labels shuffled, and count the hits.

    Labels move only within blocks: a tensor's other modes, and covariates that are groups. A donor's
    samples keep their label together. Shuffles that repeat the true grouping, or each other, are left
    out, so a small design may give fewer.

    For a component, each feature's values are shuffled on their own, which leaves no programme, and the
    decomposition is repeated too. In a tree, the layer is shuffled against the others.

    Parameters
    ----------
    fit
        The result of `select`, by either method. For a tree, one of its layers.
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

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> fit = tx.datasets.counts(2000).tdfe.decompose().tdfe.optimize_sd("group").tdfe.select()
    >>> int(fit.tdfe.permutation_check(5)["hits"].median())
    0
    """
    return count_hits(fit, n, seed, None)


def count_hits(
    fit: xr.Dataset, n: int, seed: int, rescore: Callable[[np.ndarray], xr.Dataset] | None
) -> pd.DataFrame:
    """`permutation_check`, where ``rescore`` scores shuffled labels if ``fit`` alone cannot."""
    chosen, asked = state.after(fit, schema.SELECT), state.after(fit, schema.OPTIMIZE_SD)
    if asked.get("is_constant"):
        raise ValueError("A constant component compares nothing, so there are no labels to shuffle.")
    read = Fit.fresh(fit)
    marks.check_labels(read)
    is_layer = schema.SAMPLE_SUM in fit.data_vars
    question, settings, rng = question_of(fit), Settings.from_record(asked), np.random.default_rng(seed)
    model = model_for(read, question)
    if is_layer and model is None and asked["statistic"] == schema.PUBLISHED:
        raise ValueError(
            "A published tree's component has no labels to shuffle. "
            "Give a contrast, or use method='calibrated'."
        )
    rests_on_others = model is None or (
        asked["statistic"] == schema.PUBLISHED and "feature_component" not in asked
    )
    if is_layer and rescore is None and rests_on_others:
        raise ValueError(
            "This layer's statistic rests on the other layers. Call tree[name].tdfe.permutation_check()."
        )

    def rescored(order: np.ndarray) -> xr.Dataset:
        if model is None and rescore is None:
            return answer(_without_programmes(read, asked, int(rng.integers(2**32))), question, settings)
        return rescore(order) if rescore else answer(read, replace(question, shuffle=order), settings)

    rows = []
    for order, overlap in progress(_shuffles(read, model, n, rng), "Permuting"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TdfeWarning)  # shuffled labels are meant to fit badly
            hits = state.after(select(rescored(order), chosen["fdr"]), schema.SELECT)["n_selected"]
        rows.append(
            {"hits": hits, "observed": chosen["n_selected"], "overlap": overlap if model or rescore else 0.0}
        )
    if not rows:
        raise ValueError(
            "No shuffle within blocks gives another grouping. That needs more samples, or n above 0."
        )
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name=schema.PERMUTATION))


def _shuffles(
    fit: Fit, model: Model | None, n: int, rng: np.random.Generator
) -> list[tuple[np.ndarray, float]]:
    """Of a contrast's labels, or else of the direction that was tested."""
    if model is None:
        samples = np.flatnonzero(fit.present)
        constant, direction = (
            np.full((len(samples), 1), len(samples) ** -0.5),
            fit.per_sample[schema.DIRECTION],
        )
        model = Model(samples, constant, direction[samples, None], np.zeros(len(samples), int))
    return model.shuffles(n, len(fit.present), rng)


def _without_programmes(fit: Fit, asked: dict[str, Any], seed: int) -> Fit:
    """The decomposition of data in which every feature has its own order along the component's mode."""
    x, entry, varying = fit.x, fit.entry, asked.get("varying_modes") or [fit.unit_mode]
    grid = grid_of(x, fit.unit_mode if fit.unit_mode in varying else varying[-1])
    values, *depth = shuffled(fit.rows, grid, fit.present, seed)
    moved = x.copy(deep=False, data=values)
    moved = moved.assign_coords({schema.DEPTH: (x.dims, depth[0])}) if depth else moved
    count = fit.dataset.sizes[schema.component(fit.unit_mode)]
    options = {"kind": entry["kind"], "rotation": entry.get("rotation")}
    features = fit.decomposed if entry.get("n_decomposed") else None
    return Fit(decompose(moved, entry["method"], count, features=features, **options))


def question_of(fit: xr.Dataset) -> Question:
    """What a result was asked."""
    return Question.from_record(state.after(fit, schema.OPTIMIZE_SD))
