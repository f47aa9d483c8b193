"""An AnnData's matrices and tables as labelled data."""

from collections.abc import Mapping
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine import lazy
from tdfe_xr.engine.lazy import band_rows, is_in_memory, is_lazy
from tdfe_xr.engine.streams import MANY_SAMPLES
from tdfe_xr.messages import listing
from tdfe_xr.steps.fold import fold, refold
from tdfe_xr.steps.labelled.matrix import from_matrix


def frame_of(annotation: Any) -> pd.DataFrame:
    """``obs`` or ``var`` as a DataFrame, which those of a lazy AnnData are not."""
    return annotation if isinstance(annotation, pd.DataFrame) else annotation.to_memory()


def slot_of(adata: ad.AnnData, layer: str | None) -> Any:
    """``X`` or a layer, as the AnnData holds it."""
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
    return values


def own_copy(values: Any) -> Any:
    """A matrix that no other object can rewrite."""
    if isinstance(values, np.ndarray):
        return np.array(values, order="K", subok=np.ma.isMA(values))
    return values.copy() if is_in_memory(values) else values


def matrix_of(adata: ad.AnnData, layer: str | None, copy: bool = False) -> Any:
    """``X`` or a layer, samples x features: in memory as it is, and from a file as a Dask array."""
    values = slot_of(adata, layer)
    if isinstance(values, ad.abc.CSRDataset | ad.abc.CSCDataset):
        lines = values.shape[values.format == "csc"]
        step = max(lines * lazy.BAND_VALUES // max(values.group["data"].shape[0], 1), 1)
        chunks = (min(step, lines), -1) if values.format == "csr" else (-1, min(step, lines))
        return ad.experimental.read_elem_lazy(
            values.group, chunks if values.shape[0] > MANY_SAMPLES else None
        )
    if is_in_memory(values) or is_lazy(values):
        return own_copy(values) if copy else values
    import dask.array as da

    return da.from_array(values, chunks=(-1, band_rows(values.shape[::-1])), name=False)


def labelled(
    adata: ad.AnnData,
    layout: Mapping[str, Any],
    key: str,
    annotated: bool,
    *,
    grid: np.ndarray | None = None,
    copy: bool = False,
) -> xr.DataArray:
    """The data, `folded` as ``layout`` says. The steps need no feature annotations, which can be long."""
    if annotated:
        results = [schema.var_column(key, name) for name in schema.PER_FEATURE]
        features = frame_of(adata.var).drop(columns=results, errors="ignore")
    else:  # but neighbours are kept together by their starts
        starts = {name: adata.var[name].to_numpy() for name in adata.var.columns if name == schema.START}
        features = pd.DataFrame(starts, adata.var_names, copy=False)
    has_depth = schema.DEPTH in adata.layers and layout["layer"] != schema.DEPTH
    depth = matrix_of(adata, schema.DEPTH, copy).T if has_depth else None
    x = from_matrix(matrix_of(adata, layout["layer"], copy).T, frame_of(adata.obs), features, depth=depth)
    if "log1p" in adata.uns:
        x.attrs[schema.LOG_BASE] = float(adata.uns["log1p"].get("base") or np.e)
    return folded(x, layout, grid)


def is_folded(layout: Mapping[str, Any]) -> bool:
    return bool(layout["fold"] or layout.get("replicate"))


def folded(x: xr.DataArray, layout: Mapping[str, Any], grid: np.ndarray | None) -> xr.DataArray:
    """A matrix, folded if ``layout`` says so. ``grid`` gives each cell the sample that a fit had there."""
    if not is_folded(layout):
        return x
    factors, replicate = layout["fold"], layout["replicate"]
    x = fold(x, *factors, replicate=replicate) if grid is None else refold(x, factors, replicate, grid)
    roles = layout.get("roles", {})  # of a tensor that came from xarray
    for mode, role in roles.items():
        x[mode].attrs[schema.ROLE] = role
    return x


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
