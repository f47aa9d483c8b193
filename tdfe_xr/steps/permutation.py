"""How many features a user's own data give when the labels mean nothing."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import TdfeWarning, progress
from tdfe_xr.methods.significance import Settings
from tdfe_xr.steps.design import Question, model_for
from tdfe_xr.steps.optimize import answer
from tdfe_xr.steps.select import select
from tdfe_xr.steps.stored import marks, state
from tdfe_xr.steps.stored.fit import Fit


def permutation_check(fit: xr.Dataset, n: int = 20, *, seed: int = 0) -> pd.DataFrame:
    """Repeat the analysis with the contrast's labels shuffled, and count the hits.

    Labels move only within blocks: a tensor's other modes, and covariates that are groups. A donor's
    samples keep their label together. Shuffles that repeat the true grouping, or each other, are left
    out, so a small design may give fewer.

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
    if asked["contrast"] is None and not asked.get("tested_term"):
        raise ValueError("There are no labels to shuffle. Call .tdfe.optimize_sd(contrast=...) first.")
    read = Fit.fresh(fit)
    marks.check_labels(read)
    if rescore is None and asked["statistic"] == schema.PUBLISHED and "feature_component" not in asked:
        raise ValueError(
            "This layer's statistic rests on the other layers. Call tree[name].tdfe.permutation_check()."
        )
    question, settings, rows = question_of(fit), Settings.from_record(asked), []
    model = model_for(read, question)
    assert model is not None
    shuffles = model.shuffles(n, len(read.present), np.random.default_rng(seed))
    for order, overlap in progress(shuffles, "Permuting"):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TdfeWarning)  # shuffled labels are meant to fit badly
            shuffled = rescore(order) if rescore else answer(read, replace(question, shuffle=order), settings)
        hits = state.after(select(shuffled, chosen["fdr"]), schema.SELECT)["n_selected"]
        rows.append({"hits": hits, "observed": chosen["n_selected"], "overlap": overlap})
    if not rows:
        raise ValueError(
            "No shuffle within blocks gives another grouping. That needs more samples, or n above 0."
        )
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name=schema.PERMUTATION))


def question_of(fit: xr.Dataset) -> Question:
    """What a result was asked."""
    return Question.from_record(state.after(fit, schema.OPTIMIZE_SD))
