"""Labelled arrays and results as AnnData, and back.

scanpy rewrites a matrix in place, so the two objects never share one that is in memory.
"""

from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert, slots
from tdfe_xr.steps.labelled.labels import annotations, empty_cells, features_first, free_name, sample_table
from tdfe_xr.steps.stored import marks, state


def to_xarray(
    adata: ad.AnnData, layer: str | list[str] | None = None, key: str = schema.KEY, *, copy: bool = True
) -> xr.DataArray | xr.Dataset:
    """An AnnData as labelled features x samples.

    Parameters
    ----------
    adata
        In memory, backed or lazy; dense or sparse.
    layer
        Give this layer's data alone, whatever results there are. A list of layers, such as several
        marks on the same bins, becomes the dimension ``layer``.
    key
        Where the results are.
    copy
        False shares values that are in memory, so that scanpy's changes to one object reach the other.

    Returns
    -------
    xarray.DataArray or xarray.Dataset
        The result so far if `decompose` has run, and otherwise the data.
    """
    if layer is None and slots.recorded(adata, key):
        return slots.read_fit(adata, key, copy=copy)
    if layer is None or isinstance(layer, str):
        layout = {**slots.layout_of(adata, key), "layer": layer}
        return convert.labelled(adata, layout, key, annotated=True, copy=copy)
    parts = [features_first(state.data_of(to_xarray(adata, name, key, copy=False))) for name in layer]
    stacked = xr.Variable.concat([part.variable for part in parts], schema.LAYER).transpose(..., schema.LAYER)
    coords = parts[0].drop_vars(schema.DEPTH, errors="ignore").coords
    return xr.DataArray(stacked, coords).assign_coords({schema.LAYER: list(layer)})


def to_anndata(obj: xr.DataArray | xr.Dataset, *, copy: bool = True) -> ad.AnnData:
    """Data, or a result at any step, as samples x features.

    Parameters
    ----------
    obj
        A tensor's samples are unfolded, and its modes become columns of ``obs``.
    copy
        False shares values that are in memory, so that scanpy's changes to one object reach the other.

    Returns
    -------
    anndata.AnnData
        With every annotation, any read depth as ``layers["depth"]``, and results where the steps on an
        AnnData write them. Genomic features without ids are named ``chrom:start-end``.
    """
    x = features_first(state.data_of(obj))
    dim, *modes = map(str, x.dims)
    rows = state.rows_of(x)
    filled = ~empty_cells(x)
    obs, var = sample_table(x), annotations(x, [dim])
    var.index = convert.feature_names(var, dim)
    if len(modes) == 1 or schema.SAMPLE not in modes:  # the ids are the index
        obs = obs.drop(columns=[modes[0] if len(modes) == 1 else schema.SAMPLE], errors="ignore")
    obs, var = (_storable(frame, x, keep=modes) for frame in (obs, var))

    def unfolded(values: Any) -> Any:
        if not filled.all():
            return values.reshape(rows.shape)[:, filled].T
        return (convert.own_copy(values) if copy else values).reshape(rows.shape).T

    layers = {} if rows.depth is None else {schema.DEPTH: unfolded(rows.depth)}
    adata = ad.AnnData(unfolded(rows.values), obs[filled].copy(), var, layers=layers)
    if schema.LOG_BASE in x.attrs:
        adata.uns["log1p"] = {"base": x.attrs[schema.LOG_BASE]}
    layout = slots.layout_of(adata, schema.KEY)
    if len(modes) > 1:
        roles = {mode: x[mode].attrs.get(schema.ROLE) for mode in modes}
        layout |= {"fold": modes, "roles": roles, "kept": True}
        slots.write_layout(adata, schema.KEY, layout)
    if isinstance(obj, xr.Dataset) and state.params(obj):
        state.check_all_samples(obj)
        marks.check_before_copying(obj)
        slots.write_fit(adata, schema.KEY, _with_usual_names(obj), layout, new=True)
    return adata


def _with_usual_names(fit: xr.Dataset) -> xr.Dataset:
    dim, *modes = state.dims_of(fit)
    names = {dim: schema.FEATURE}
    if len(modes) == 1:
        names[modes[0]] = schema.SAMPLE
    elif schema.SAMPLE in modes:  # as a column of obs it is read back under a prefixed name
        names[schema.SAMPLE] = free_name(schema.SAMPLE, schema.SAMPLE, fit.dims)
    names = {old: new for old, new in names.items() if old != new}
    for old, new in list(names.items()):
        names |= {schema.vectors(old): schema.vectors(new), schema.component(old): schema.component(new)}
    return fit.drop_vars([new for new in names.values() if new in fit.coords]).rename(names)


def _storable(frame: pd.DataFrame, x: xr.DataArray, keep: list[str]) -> pd.DataFrame:
    """Columns under the names that they came with. A mode's levels keep their order as categories."""
    for name in frame.columns.intersection(keep):
        if not frame[name].is_monotonic_increasing and pd.api.types.is_numeric_dtype(frame[name]):
            levels = frame[name].unique()
            frame[name] = frame[name] if (np.diff(levels) > 0).all() else pd.Categorical(frame[name], levels)
        elif isinstance(frame[name].dtype, pd.CategoricalDtype) and len(keep) > 1:
            levels = list(frame[name].unique())
            if levels != [level for level in frame[name].cat.categories if level in levels]:
                frame[name] = frame[name].cat.set_categories(levels)
    originals = {name: x[name].attrs.get(schema.ORIGINAL_NAME, name) for name in frame if name in x.coords}
    return frame.rename(columns={name: old for name, old in originals.items() if old not in frame})
