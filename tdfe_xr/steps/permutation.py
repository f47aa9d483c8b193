"""How many features a user's own data give when the labels mean nothing."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import TdfeWarning, progress
from tdfe_xr.numerics.linear import Model
from tdfe_xr.steps import state
from tdfe_xr.steps.design import Question
from tdfe_xr.steps.fold import take_samples
from tdfe_xr.steps.labels import held_names, sample_table
from tdfe_xr.steps.optimize import optimize_sd
from tdfe_xr.steps.scoring import model_for
from tdfe_xr.steps.select import select


def permutation_check(fit: xr.Dataset, n: int = 20, *, seed: int = 0) -> pd.DataFrame:
    """Repeat the analysis with the contrast's labels shuffled, and count the hits.

    Labels move only within blocks: a tensor's other modes, and covariates that are groups. Shuffles
    that repeat the true grouping, or each other, are left out, so a small design may give fewer.

    Parameters
    ----------
    fit
        The result of `select`, by either method, for a contrast.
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
    chosen, asked = state.after(fit, schema.SELECT), state.after(fit, schema.OPTIMIZE_SD)
    if asked["contrast"] is None:
        raise ValueError("There are no labels to shuffle. Call .tdfe.optimize_sd(contrast=...) first.")
    question = Question.of(asked["contrast"], None, asked["within"], asked["covariates"])
    options = {name: asked[name] for name in ("within", "covariates", "bins", "p0")}
    rows = []
    model = model_for(fit, question)
    assert model is not None
    for shuffle, overlap in progress(model.shuffles(n, np.random.default_rng(seed), 1.0), "Permuting"):
        order = _sample_order(model, shuffle, fit[schema.PRESENT].size)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TdfeWarning)  # shuffled labels are meant to fit badly
            shuffled = optimize_sd(
                _reordered(fit, order, question), question.contrast, sd=asked["sd_request"], **options
            )
        hits = state.after(select(shuffled, chosen["fdr"]), schema.SELECT)["n_selected"]
        rows.append({"hits": hits, "observed": chosen["n_selected"], "overlap": overlap})
    if not rows:
        raise ValueError(
            "No shuffle within blocks gives another grouping. That needs more samples, or n above 0."
        )
    return pd.DataFrame(rows, index=pd.RangeIndex(1, len(rows) + 1, name=schema.PERMUTATION))


def _sample_order(model: Model, shuffle: np.ndarray, total: int) -> np.ndarray:
    """Where samples go so that fixed labels act as shuffled ones. A pooled donor moves whole."""
    members = (
        model.samples[:, None] if model.pool is None else [model.samples[unit > 0] for unit in model.pool.T]
    )
    order = np.arange(total)
    for source, target in enumerate(shuffle):
        order[members[target]] = members[source]
    return order


def _reordered(fit: xr.Dataset, order: np.ndarray, question: Question) -> xr.Dataset:
    """The samples, with their covariates, moved under fixed labels. The decomposition moves with them."""
    x = fit[schema.DATA]
    modes, grid = x.dims[1:], order.reshape(x.shape[1:])
    moved = {
        name: (fit[name].transpose(*modes, ...).dims, state.flat(fit, name)[grid])
        for name in (schema.LOADINGS, schema.SIZE_FACTOR, schema.SAMPLE_MEAN, schema.SAMPLE_SCALE)
    }
    rows, table = state.rows_of(x), sample_table(x)
    moved[schema.DATA] = (x.dims, take_samples(rows.values, grid))
    names = [held_names(x).get(name, name) for name in question.covariates]
    coords: dict[str, Any] = {
        name: (modes, table[name].to_numpy()[grid], x[name].attrs) for name in names if name not in modes
    }
    if rows.depth is not None:
        coords[schema.DEPTH] = (x.dims, take_samples(rows.depth, grid))
    return fit.drop_vars(list(coords)).assign(moved).assign_coords(coords)
