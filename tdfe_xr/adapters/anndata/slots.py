"""A result in an AnnData's ``var``, ``varm``, ``obsm`` and ``uns``.

Per-feature results follow their rows. Nothing keeps ``uns`` in step with ``obs``, so its arrays are
stored with the ids of their samples, and are matched by those when they are read.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert, old_slots
from tdfe_xr.engine.lazy import compute, is_lazy
from tdfe_xr.engine.verifying import verify
from tdfe_xr.messages import StaleFit, listing
from tdfe_xr.steps.labelled.labels import empty_cells, sample_table
from tdfe_xr.steps.labelled.matrix import from_matrix
from tdfe_xr.steps.stored import marks, state
from tdfe_xr.steps.stored.fit import Fit

# Parts of uns[key]. The last two are JSON, because uns cannot hold tuples or None.
_ARRAYS, _PARAMS, _LAYOUT = "arrays", "params", "layout"
_MOST_IN_PLACE = 80  # columns of var; pandas warns once 100 were added one by one


def layout_of(adata: ad.AnnData, key: str) -> dict[str, Any]:
    """How the data were read for the fit under ``key``: the layer and the folding."""
    stored = json.loads(adata.uns.get(key, {}).get(_LAYOUT, "{}"))
    return {"layer": None, "fold": [], "replicate": None, **stored}


def recorded(adata: ad.AnnData, key: str) -> dict[str, Any]:
    """The parameters of the fit under ``key``."""
    return json.loads(adata.uns.get(key, {}).get(_PARAMS, "{}"))


def fitted_keys(adata: ad.AnnData) -> list[str]:
    """The keys that hold a fit."""
    parts = {_ARRAYS, _PARAMS, _LAYOUT}
    return [key for key, entry in adata.uns.items() if isinstance(entry, Mapping) and parts <= set(entry)]


def read_fit(
    adata: ad.AnnData,
    key: str,
    *,
    annotated: bool = True,
    with_data: bool = True,
    copy: bool = False,
    check_values: bool = True,
) -> xr.Dataset:
    """The result that `write_fit` stored, unless the AnnData has changed under it.

    Without its data, the result has zeros in their place. A step that goes on to score the data checks
    them as it does so, and can do without ``check_values``.
    """
    if not recorded(adata, key) and (others := fitted_keys(adata)):
        raise ValueError(f"There is no result under {key!r}. Pass key=, one of: {listing(others)}.")
    entry = state.require(recorded(adata, key), schema.DECOMPOSE)
    layout, uncut = layout_of(adata, key), adata.n_vars == entry["shape"][0]
    arrays = {
        name: np.asarray(adata.uns[key][_ARRAYS][f"v{number}"])
        for number, name in enumerate(layout["arrays"])
    }
    if old_slots.MARKS in layout:
        old_slots.check_marks(adata, layout, uncut)
    ids = layout.get("samples") or old_slots.sample_ids(adata, key, layout, arrays[schema.LOADINGS])
    grid = _places(adata.obs_names, ids).reshape(arrays[schema.PRESENT].shape)
    unsure = check_values and uncut and _mark(adata, layout) not in (None, layout.get("mark"))
    if with_data or unsure:
        x = convert.labelled(adata, layout, key, annotated, grid=grid, copy=copy)
    else:
        x = _without_values(adata, layout, grid)

    names = dict(zip(layout["modes"], x.dims[1:], strict=True))
    variables = {
        name: xr.Variable([names.get(dim, dim) for dim in dims], arrays[name])
        for name, dims in layout["arrays"].items()
    }
    # A matrix stays in the order of obs, so that it need not be copied.
    if not convert.is_folded(layout) and (np.diff(grid) < 0).any():
        order = {schema.SAMPLE: np.argsort(grid)}
        variables = {name: old.isel(order, missing_dims="ignore") for name, old in variables.items()}
    variables |= _per_feature(adata, key)
    fit = state.with_variables(
        x.to_dataset(name=schema.DATA), variables, {schema.KEY: adata.uns[key][_PARAMS]}
    )
    if unsure:
        verify(Fit(fit).rows)
    return fit


def _places(obs_names: pd.Index, ids: Sequence[str | None]) -> np.ndarray:
    """The row of ``obs`` that each fitted sample now has; -1 for a cell that had none."""
    samples = [name for name in ids if name is not None]
    if obs_names.has_duplicates or set(obs_names) != set(samples):
        changed = pd.Index(samples).symmetric_difference(obs_names).union(obs_names[obs_names.duplicated()])
        raise StaleFit(f"sample {listing(changed, 6)} was added, dropped or renamed after decompose")
    return obs_names.get_indexer(ids)


def _without_values(adata: ad.AnnData, layout: Mapping[str, Any], grid: np.ndarray) -> xr.DataArray:
    """Zeros that take no memory, with the samples' annotations."""
    row = convert.folded(from_matrix(np.zeros((1, adata.n_obs)), convert.frame_of(adata.obs)), layout, grid)
    return xr.DataArray(np.broadcast_to(0.0, (adata.n_vars, *row.shape[1:])), row.coords, row.dims)


def _per_feature(adata: ad.AnnData, key: str) -> dict[str, xr.Variable]:
    columns = {name: schema.var_column(key, name) for name in schema.PER_FEATURE}
    last = {
        schema.DECOMPOSE: schema.HAS_SIGNAL,
        schema.OPTIMIZE_SD: schema.TESTED,
        schema.SELECT: schema.SELECTED,
    }
    if lost := [
        columns[last[step]] for step in recorded(adata, key) if columns[last[step]] not in adata.var.columns
    ]:
        raise StaleFit(f"var has lost its column {listing(lost)}")
    variables = {
        name: xr.Variable(schema.FEATURE, adata.var[column].to_numpy())
        for name, column in columns.items()
        if column in adata.var.columns
    }
    if key in adata.varm:
        dims = [schema.FEATURE, schema.component(schema.FEATURE)]
        variables[schema.vectors(schema.FEATURE)] = xr.Variable(dims, adata.varm[key])
    return variables


def _mark(adata: ad.AnnData, layout: Mapping[str, Any]) -> str | None:
    """`marks.of_values`, together with the ids that the matrix's rows have."""
    mark = marks.of_values(convert.slot_of(adata, layout["layer"]), feature_axis=1)
    return mark and hashlib.sha256(json.dumps([mark, *adata.obs_names]).encode()).hexdigest()[:16]


def write_layout(adata: ad.AnnData, key: str, layout: Mapping[str, Any]) -> None:
    """Clear the fit under ``key``, and note how the next one is to read the data."""
    _write_columns(adata, key, {})
    adata.varm.pop(key, None)
    adata.obsm.pop(schema.obsm_key(key), None)
    adata.uns[key] = {_LAYOUT: json.dumps(layout)}


def write_fit(adata: ad.AnnData, key: str, fit: xr.Dataset, layout: Mapping[str, Any], *, new: bool) -> None:
    """Store a result whose values are known to be the AnnData's. A ``new`` one brings its decomposition."""
    dim, *modes = state.dims_of(fit)
    x, vectors = fit[schema.DATA], fit.variables.get(schema.vectors(dim)) if new else None
    features = None if vectors is None else vectors.transpose(dim, ...).data
    if is_lazy(features) and not is_lazy(convert.slot_of(adata, layout["layer"])):
        # Left lazy, they would read a matrix that scanpy may rewrite, or a file that is closed to be saved.
        features = compute(features, "Feature vectors")
    named = schema.SAMPLE if convert.is_folded(layout) else modes[0]
    ids = pd.Index(x[named].values).astype(str) if x.ndim == 2 else sample_table(x).index

    _write_columns(
        adata, key, {name: fit.variables[name].values for name in schema.PER_FEATURE if name in fit}
    )
    if features is not None:
        fitted = state.after(fit, schema.DECOMPOSE)["shape"][0]
        scores = Fit(fit).sample_scores[ids.get_indexer(adata.obs_names), : features.shape[1]]
        scores /= np.sqrt(fitted)
        adata.obsm[schema.obsm_key(key)] = scores
        adata.varm[key] = features
    counters = [
        name for name in (schema.CANDIDATE_SD, *map(schema.component, (dim, *modes))) if name in fit.coords
    ]
    small = [name for name in [*fit.data_vars, *counters] if dim not in fit.variables[name].dims]
    ordered = {name: fit.variables[name].transpose(*modes, ..., missing_dims="ignore") for name in small}
    layout = {
        **layout,
        "modes": modes,
        "arrays": {name: variable.dims for name, variable in ordered.items()},
        "samples": [None if is_empty else name for name, is_empty in zip(ids, empty_cells(x), strict=True)],
        "mark": _mark(adata, layout),
    }
    arrays = {f"v{number}": variable.values for number, variable in enumerate(ordered.values())}
    # The whole entry is replaced: changing part of it would reach into a view's parent.
    adata.uns[key] = {_PARAMS: fit.attrs[schema.KEY], _LAYOUT: json.dumps(layout), _ARRAYS: arrays}


def _write_columns(adata: ad.AnnData, key: str, columns: Mapping[str, np.ndarray]) -> None:
    if adata.is_view and adata.isbacked:
        raise ValueError("A view of a backed AnnData cannot hold results. Call .to_memory() on it first.")
    ours = [schema.var_column(key, name) for name in schema.PER_FEATURE]
    added = {schema.var_column(key, name): values for name, values in columns.items()}
    var = adata.var
    if adata.is_view or not isinstance(var, pd.DataFrame) or var.shape[1] > _MOST_IN_PLACE:
        # The setter makes a view an AnnData of its own, and checks every name.
        var = convert.frame_of(var).drop(columns=ours, errors="ignore")
        adata.var = pd.concat([var, pd.DataFrame(added, var.index)], axis=1)
        return
    for name in set(ours).intersection(var.columns).difference(added):
        del var[name]
    for name, values in added.items():
        if name not in var.columns or not np.may_share_memory(var[name].to_numpy(), values):
            var[name] = values
