"""Labelled arrays and results as AnnData, and back."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import listing
from tdfe_xr.numerics.blocks import spread
from tdfe_xr.numerics.lazy import band_rows, is_lazy, is_sparse
from tdfe_xr.steps import state
from tdfe_xr.steps.fold import fold
from tdfe_xr.steps.labels import annotations, features_first, sample_table
from tdfe_xr.steps.matrix import from_matrix

_PER_FEATURE = (*schema.STATISTICS, schema.HAS_SIGNAL)
# Parts of uns[key]. The last two are JSON, because uns cannot hold tuples or None.
_ARRAYS, _PARAMS, _LAYOUT = "arrays", "params", "layout"


def frame_of(annotation: Any) -> pd.DataFrame:
    """``obs`` or ``var`` as a DataFrame, which those of a lazy AnnData are not."""
    return annotation if isinstance(annotation, pd.DataFrame) else annotation.to_memory()


def matrix_of(adata: ad.AnnData, layer: str | None) -> Any:
    """``X`` or a layer, samples x features: in memory as it is, and from a file as a Dask array."""
    layers = [name for name in adata.layers if name is not None]
    if isinstance(layer, list | tuple):
        raise ValueError(
            "Several layers make a tensor: use adata.tdfe.to_xarray(layer=[...]).tdfe.decompose()."
        )
    if layer is not None and layer not in layers:
        raise ValueError(f"There is no layer {layer!r}. The layers are: {listing(layers)}.")
    values = adata.X if layer is None else adata.layers[layer]
    if values is None:
        raise ValueError(f"This AnnData has no X. Pass layer=, one of: {listing(layers)}.")
    if isinstance(values, ad.abc.CSRDataset | ad.abc.CSCDataset):
        return ad.experimental.read_elem_lazy(values.group)
    if isinstance(values, np.ndarray) or is_sparse(values) or is_lazy(values):
        return values
    import dask.array as da

    return da.from_array(values, chunks=(-1, band_rows(values.shape[::-1])), name=False)


def labelled(adata: ad.AnnData, layout: Mapping[str, Any], key: str, annotated: bool) -> xr.DataArray:
    """The data, folded as ``layout`` says. The steps need no feature annotations, which can be long."""
    features = pd.DataFrame(index=adata.var_names)
    if annotated:
        results = [schema.var_column(key, name) for name in _PER_FEATURE]
        features = frame_of(adata.var).drop(columns=results, errors="ignore")
    has_depth = schema.DEPTH in adata.layers and layout["layer"] != schema.DEPTH
    depth = matrix_of(adata, schema.DEPTH).T if has_depth else None
    x = from_matrix(matrix_of(adata, layout["layer"]).T, frame_of(adata.obs), features, depth=depth)
    if not layout["fold"]:
        return x
    x = fold(x, *layout["fold"], replicate=layout["replicate"])
    roles = layout.get("roles", {})  # of a tensor that came from xarray
    for mode, role in roles.items():
        x[mode].attrs[schema.ROLE] = role
    return x


def layout_of(adata: ad.AnnData, key: str) -> dict[str, Any]:
    """How the data were read for the fit under ``key``: the layer and the folding."""
    stored = json.loads(adata.uns.get(key, {}).get(_LAYOUT, "{}"))
    return {"layer": None, "fold": [], "replicate": None, **stored}


def recorded(adata: ad.AnnData, key: str) -> dict[str, Any]:
    """The parameters of the fit under ``key``."""
    return json.loads(adata.uns.get(key, {}).get(_PARAMS, "{}"))


def to_xarray(
    adata: ad.AnnData, layer: str | list[str] | None = None, key: str = schema.KEY
) -> xr.DataArray | xr.Dataset:
    """An AnnData as labelled features x samples, without copying its values unless they are folded.

    Parameters
    ----------
    adata
        In memory, backed or lazy; dense or sparse.
    layer
        Give this layer's data alone, whatever results there are. A list of layers, such as several
        marks on the same bins, becomes the dimension ``layer``.
    key
        Where the results are.

    Returns
    -------
    xarray.DataArray or xarray.Dataset
        The result so far if `decompose` has run, and otherwise the data.
    """
    if layer is None and recorded(adata, key):
        return read_fit(adata, key)
    if layer is None or isinstance(layer, str):
        return labelled(adata, {**layout_of(adata, key), "layer": layer}, key, annotated=True)
    parts = [features_first(state.data_of(to_xarray(adata, name, key))) for name in layer]
    stacked = xr.Variable.concat([part.variable for part in parts], schema.LAYER).transpose(..., schema.LAYER)
    coords = parts[0].drop_vars(schema.DEPTH, errors="ignore").coords
    return xr.DataArray(stacked, coords).assign_coords({schema.LAYER: list(layer)})


def read_fit(adata: ad.AnnData, key: str, *, annotated: bool = True, with_data: bool = True) -> xr.Dataset:
    """The result that `write_fit` stored, unless the AnnData has changed under it."""
    state.require(recorded(adata, key), schema.DECOMPOSE)
    layout, stored = layout_of(adata, key), adata.uns[key]
    if changed := [
        part
        for part, mark in _fingerprint(adata, layout).items()
        if layout["fingerprint"][part] != mark and mark and layout["fingerprint"][part]
    ]:
        raise ValueError(
            f"The fit is stale: the AnnData's {' and '.join(changed)} changed after it was decomposed. "
            "Call .tdfe.decompose() again."
        )
    if with_data:
        x = labelled(adata, layout, key, annotated)
    else:
        shape = recorded(adata, key)[schema.DECOMPOSE]["shape"]
        x = xr.DataArray(np.broadcast_to(0.0, shape), dims=(schema.FEATURE, *layout["modes"]))
    names = dict(zip(layout["modes"], x.dims[1:], strict=True))
    variables: dict[str, Any] = {
        name: ([names.get(dim, dim) for dim in dims], np.asarray(stored[_ARRAYS][f"v{number}"]))
        for number, (name, dims) in enumerate(layout["arrays"].items())
    }
    for name in _PER_FEATURE:
        if (column := schema.var_column(key, name)) in adata.var.columns:
            variables[name] = ([schema.FEATURE], np.asarray(adata.var[column]))
    if key in adata.varm:
        dims = [schema.FEATURE, schema.component(schema.FEATURE)]
        variables[schema.vectors(schema.FEATURE)] = (dims, adata.varm[key])
    return x.to_dataset(name=schema.DATA).assign(variables).assign_attrs({schema.KEY: stored[_PARAMS]})


def write_layout(adata: ad.AnnData, key: str, layout: Mapping[str, Any]) -> None:
    """Clear the fit under ``key``, and note how the next one is to read the data."""
    _write_columns(adata, key, {})
    adata.varm.pop(key, None)
    adata.obsm.pop(schema.obsm_key(key), None)
    adata.uns[key] = {_LAYOUT: json.dumps(layout)}


def write_fit(adata: ad.AnnData, key: str, fit: xr.Dataset, layout: Mapping[str, Any], *, new: bool) -> None:
    """Store a result in ``var``, ``varm``, ``obsm`` and ``uns``. A ``new`` one brings its decomposition."""
    dim, *modes = state.dims_of(fit)
    _write_columns(adata, key, {name: fit.variables[name].values for name in _PER_FEATURE if name in fit})
    counters = [
        name for name in (schema.CANDIDATE_SD, *map(schema.component, (dim, *modes))) if name in fit.coords
    ]
    small = [name for name in [*fit.data_vars, *counters] if dim not in fit.variables[name].dims]
    layout = {**layout, "modes": modes, "arrays": {name: fit.variables[name].dims for name in small}}
    if new:
        layout["fingerprint"] = _fingerprint(adata, layout)
        shown = fit.sizes[schema.component(dim)]
        scores = state.flat(fit, schema.LOADINGS)[:, :shown] / np.sqrt(fit.sizes[dim])
        ids = sample_table(fit[schema.DATA]).index
        adata.obsm[schema.obsm_key(key)] = scores[ids.get_indexer(adata.obs_names)]
        adata.varm[key] = fit.variables[schema.vectors(dim)].transpose(dim, ...).data
    arrays = {f"v{number}": fit.variables[name].values for number, name in enumerate(small)}
    # The whole entry is replaced: changing part of it would reach into a view's parent.
    adata.uns[key] = {_PARAMS: fit.attrs[schema.KEY], _LAYOUT: json.dumps(layout), _ARRAYS: arrays}


def _write_columns(adata: ad.AnnData, key: str, columns: Mapping[str, np.ndarray]) -> None:
    if adata.is_view:
        if adata.isbacked:
            raise ValueError("A view of a backed AnnData cannot hold results. Call .to_memory() on it first.")
        adata._init_as_actual(adata.copy())  # what anndata does when a view is written to
    var = frame_of(adata.var)
    ours = {schema.var_column(key, name) for name in _PER_FEATURE}
    kept = {name: var[name] for name in var.columns if name not in ours}
    added = {schema.var_column(key, name): values for name, values in columns.items()}
    # Built in one go and set directly, since adding columns copies each, and the setter rescans the names.
    adata._var = pd.DataFrame(
        {**{name: column.array for name, column in kept.items()}, **added}, var.index, copy=False
    )


def _fingerprint(adata: ad.AnnData, layout: Mapping[str, Any]) -> dict[str, str]:
    """Marks of what a fit rests on. Results in ``var`` follow their rows, so a few names suffice."""
    obs, probes = frame_of(adata.obs), spread(adata.n_vars, 256)
    modes = [name for name in (*layout["fold"], layout["replicate"]) if name in obs]
    parts: dict[str, Any] = {
        "samples": [list(obs.index), *(pd.factorize(obs[name])[0].tolist() for name in modes)],
        "features": [adata.n_vars, *adata.var_names[probes]],
    }
    marks = {name: hashlib.sha256(str(part).encode()).hexdigest()[:16] for name, part in parts.items()}
    values = matrix_of(adata, layout["layer"])
    marks["values"] = ""  # those on disk do not change
    if not is_lazy(values):
        corner = values[spread(adata.n_obs, 16)[:, None], probes]
        corner = corner.toarray() if is_sparse(corner) else np.asarray(corner)
        marks["values"] = f"{np.nansum(corner, dtype=float):.12g}"
    return marks


def to_anndata(obj: xr.DataArray | xr.Dataset) -> ad.AnnData:
    """Data, or a result at any step, as samples x features.

    Parameters
    ----------
    obj
        A tensor's samples are unfolded, and its modes become columns of ``obs``.

    Returns
    -------
    anndata.AnnData
        With every annotation, any read depth as ``layers["depth"]``, and results where the steps on an
        AnnData write them. Genomic features without ids are named ``chrom:start-end``.
    """
    x = features_first(state.data_of(obj))
    dim, *modes = map(str, x.dims)
    rows = state.rows_of(x)
    obs, var = sample_table(x), annotations(x, [dim])
    var.index = feature_names(var, dim)
    obs = obs.drop(columns=[modes[0] if len(modes) == 1 else schema.SAMPLE], errors="ignore")
    obs, var = (_storable(frame, x, keep=modes) for frame in (obs, var))
    layers = {} if rows.depth is None else {schema.DEPTH: rows.depth.reshape(rows.shape).T}
    adata = ad.AnnData(rows.values.reshape(rows.shape).T, obs, var, layers=layers)
    layout = layout_of(adata, schema.KEY)
    if len(modes) > 1:
        roles = {mode: x[mode].attrs.get(schema.ROLE) for mode in modes}
        layout |= {"fold": modes, "roles": roles, "kept": True}
        write_layout(adata, schema.KEY, layout)
    if isinstance(obj, xr.Dataset) and state.params(obj):
        state.check_fresh(obj)
        write_fit(adata, schema.KEY, _with_usual_names(obj), layout, new=True)
    return adata


def _with_usual_names(fit: xr.Dataset) -> xr.Dataset:
    dim, *modes = state.dims_of(fit)
    names = {dim: schema.FEATURE} | ({modes[0]: schema.SAMPLE} if len(modes) == 1 else {})
    names = {old: new for old, new in names.items() if old != new}
    for old, new in list(names.items()):
        names |= {schema.vectors(old): schema.vectors(new), schema.component(old): schema.component(new)}
    return fit.drop_vars([new for new in names.values() if new in fit.coords]).rename(names)


def feature_names(var: pd.DataFrame, dim: str) -> pd.Index:
    """Features as text: their ids, which are taken out of the table, or else their positions."""
    if dim in var:
        names = var.pop(dim)
    elif set(schema.POSITION) <= set(var):
        chrom, start, end = (var[name].astype(str) for name in schema.POSITION)
        names = chrom + ":" + start + "-" + end
    else:
        names = var.index
    return pd.Index([str(name) for name in names], dtype=object)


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
