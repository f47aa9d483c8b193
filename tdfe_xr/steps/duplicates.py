"""Samples that are copies of each other. They agree exactly, which would make the noise look too small."""

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import Rows, scan, scattered
from tdfe_xr.messages import warn
from tdfe_xr.steps.labelled.labels import sample_table
from tdfe_xr.steps.stored.fit import Fit

_BY_CHANCE = 10  # features, or distinct values, on which different samples can agree
_SURVEY_ROWS, _TELLING = 4096, 10


def marked(fit: Fit, as_layer: bool) -> Fit:
    """The decomposition, with ``duplicate_set`` and a warning if it has duplicates."""
    if not (pairs := _pairs(fit, as_layer)):
        return fit
    ids = sample_table(fit.x).index
    named = "; ".join(f"{ids[a]!r} and {ids[b]!r}" for a, b in pairs[:6])
    once = fit.method.models_noise
    outcome = "so only the first by id counts" if once else "which makes the noise look too small"
    warn(f"Samples {named} are duplicates, {outcome}. Drop one of each.")
    sets = np.zeros(len(ids), int)
    for number, pair in enumerate(map(list, pairs), 1):
        sets[pair] = sets[pair].max() or number  # the pairs of one set follow each other, as a chain
    return Fit(fit.dataset.assign({schema.DUPLICATE_SET: (fit.x.dims[1:], sets.reshape(fit.x.shape[1:]))}))


def surplus(fit: Fit, samples: np.ndarray) -> np.ndarray:
    """Which samples repeat another of ``samples``. A copy whose twin is not compared still counts."""
    copies = np.zeros(len(fit.present), bool)
    if schema.DUPLICATE_SET in fit.per_sample and fit.method.models_noise:
        sets, ids = fit.per_sample[schema.DUPLICATE_SET], sample_table(fit.x).index
        by_id = samples[np.argsort(ids[samples])]
        copies[by_id] = sets[by_id] > 0
        copies[by_id[np.unique(sets[by_id], return_index=True)[1]]] = False
    return copies


def _pairs(fit: Fit, as_layer: bool) -> list[tuple[int, int]]:
    present = np.flatnonzero(fit.present)
    # A truncated decomposition is in single precision, and a few of its components tell samples apart.
    loadings, precision = (fit.loadings[:, 1:_TELLING], 1e-5) if fit.is_truncated else (fit.loadings, 1e-7)
    found = hosvd.duplicate_pairs(loadings[present], precision)
    pairs = [(int(present[a]), int(present[b])) for a, b in found]
    if not pairs or len(rows := np.flatnonzero(fit.arrays.has_signal)) <= _BY_CHANCE:
        return []
    if as_layer:  # in a layer of mutations or copy numbers, different samples often agree
        survey = scan(Rows(fit.rows.values), pick=rows[scattered(len(rows), _SURVEY_ROWS)]).picked.values
        return [pair for pair in pairs if len(np.unique(survey[:, pair[0]])) > _BY_CHANCE]
    return pairs
