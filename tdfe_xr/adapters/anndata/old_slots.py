"""AnnData results from version 0.1.0, which kept neither its samples' ids nor their checksums."""

import hashlib
from collections.abc import Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert
from tdfe_xr.engine.blocks import scattered
from tdfe_xr.engine.lazy import is_in_memory, is_sparse
from tdfe_xr.messages import StaleFit

MARKS = "fingerprint"  # the item of the layout that only these results have


def check_marks(adata: ad.AnnData, layout: Mapping[str, Any], uncut: bool) -> None:
    """Refuse an AnnData that differs from the marks that the result does have."""
    obs, probes = convert.frame_of(adata.obs), scattered(adata.n_vars, 256)
    modes = [name for name in (*layout["fold"], layout["replicate"]) if name in obs]
    marks = {"samples": _hash([list(obs.index), *(pd.factorize(obs[name])[0].tolist() for name in modes)])}
    if uncut:
        marks["features"] = _hash([adata.n_vars, *adata.var_names[probes]])
        values = convert.slot_of(adata, layout["layer"])
        if layout[MARKS]["values"] and is_in_memory(values):
            corner = values[scattered(adata.n_obs, 16)[:, None], probes]
            corner = corner.toarray() if is_sparse(corner) else np.asarray(corner)
            marks["values"] = f"{np.nansum(corner, dtype=float):.12g}"
    if changed := [part for part, mark in marks.items() if mark != layout[MARKS][part]]:
        raise StaleFit(f"the AnnData's {' and '.join(changed)} changed after it was decomposed")


def _hash(part: Any) -> str:
    return hashlib.sha256(str(part).encode()).hexdigest()[:16]


def sample_ids(adata: ad.AnnData, key: str, layout: Mapping[str, Any], loadings: np.ndarray) -> list[str]:
    """The samples in the order of the stored arrays.

    A tensor's order followed its categories, which saving has since sorted. But ``obsm`` holds each
    sample's loadings, scaled, and so still shows its cell.
    """
    if not layout["fold"]:
        return list(adata.obs_names)
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    if schema.obsm_key(key) not in adata.obsm:
        raise StaleFit(f"obsm has lost {schema.obsm_key(key)!r}, which ties it to its samples")
    scores = np.asarray(adata.obsm[schema.obsm_key(key)])
    stored = loadings.reshape(adata.n_obs, -1)[:, : scores.shape[1]]
    distances = cdist(stored / np.linalg.norm(stored), scores / np.linalg.norm(scores))
    return list(adata.obs_names[linear_sum_assignment(distances)[1]])
