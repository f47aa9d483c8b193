"""Samples that are copies of each other. They agree exactly, which would make the noise look too small."""

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import warn
from tdfe_xr.numerics import hosvd
from tdfe_xr.numerics.blocks import Rows, scan, spread
from tdfe_xr.steps import state
from tdfe_xr.steps.labels import sample_table

_BY_CHANCE = 10  # features, or distinct values, on which different samples can agree
_SURVEY_ROWS = 4096


def marked(fit: xr.Dataset, as_layer: bool) -> xr.Dataset:
    """The decomposition, with ``duplicate_set`` and a warning if it has duplicates."""
    if not (pairs := _pairs(fit, as_layer)):
        return fit
    x = fit[schema.DATA]
    ids = sample_table(x).index
    named = "; ".join(f"{ids[a]!r} and {ids[b]!r}" for a, b in pairs[:6])
    outcome = (
        "so only the first by id counts" if _counts_once(fit) else "which makes the noise look too small"
    )
    warn(f"Samples {named} are duplicates, {outcome}. Drop one of each.")
    sets = np.zeros(len(ids), int)
    for number, pair in enumerate(map(list, pairs), 1):
        sets[pair] = sets[pair].max() or number  # the pairs of one set follow each other, as a chain
    return fit.assign({schema.DUPLICATE_SET: (x.dims[1:], sets.reshape(x.shape[1:]))})


def surplus(fit: xr.Dataset, samples: np.ndarray) -> np.ndarray:
    """Which samples repeat another of ``samples``. A copy whose twin is not compared still counts."""
    copies = np.zeros(fit.variables[schema.PRESENT].size, bool)
    if schema.DUPLICATE_SET in fit.data_vars and _counts_once(fit):
        sets, ids = state.flat(fit, schema.DUPLICATE_SET), sample_table(fit[schema.DATA]).index
        by_id = samples[np.argsort(ids[samples])]
        copies[by_id] = sets[by_id] > 0
        copies[by_id[np.unique(sets[by_id], return_index=True)[1]]] = False
    return copies


def _counts_once(fit: xr.Dataset) -> bool:
    return state.after(fit, schema.DECOMPOSE)["method"] == schema.CALIBRATED


def _pairs(fit: xr.Dataset, as_layer: bool) -> list[tuple[int, int]]:
    present = np.flatnonzero(state.flat(fit, schema.PRESENT))
    found = hosvd.duplicate_pairs(state.flat(fit, schema.LOADINGS)[present])
    pairs = [(int(present[a]), int(present[b])) for a, b in found]
    if not pairs or len(rows := np.flatnonzero(fit.variables[schema.HAS_SIGNAL].values)) <= _BY_CHANCE:
        return []
    if as_layer:  # in a layer of mutations or copy numbers, different samples often agree
        values = Rows(state.rows_of(fit[schema.DATA]).values)
        survey = scan(values, pick=rows[spread(len(rows), _SURVEY_ROWS)]).picked.values
        return [pair for pair in pairs if len(np.unique(survey[:, pair[0]])) > _BY_CHANCE]
    return pairs
