"""The steps on an AnnData: each reads the slots, runs on xarray, and writes the slots."""

from collections.abc import Sequence
from typing import Any, Unpack

import anndata as ad
import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert, slots
from tdfe_xr.steps.components.options import Features, Rotation
from tdfe_xr.steps.decompose import decompose as decompose_array
from tdfe_xr.steps.design import Component, Contrast
from tdfe_xr.steps.fold import sample_grid
from tdfe_xr.steps.labelled.labels import column_of
from tdfe_xr.steps.optimize import Options, shows_options
from tdfe_xr.steps.optimize import optimize_sd as optimize_array
from tdfe_xr.steps.select import with_selection
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit


def _target(adata: ad.AnnData, copy: bool) -> ad.AnnData:
    if copy and adata.isbacked:
        raise ValueError(
            "A backed AnnData cannot be copied. Leave out copy=True, or call .to_memory() first."
        )
    return adata.copy() if copy else adata


def fold(
    adata: ad.AnnData,
    *factors: str,
    replicate: str | None = None,
    key_added: str = schema.KEY,
    copy: bool = False,
) -> ad.AnnData:
    """Have the later steps treat the samples as a tensor. The AnnData keeps its shape.

    Parameters
    ----------
    adata
        Samples x features.
    *factors, replicate
        Columns of ``obs``, as for xarray.
    key_added, copy
        As in scanpy.

    Returns
    -------
    anndata.AnnData
        With the folding in ``uns[key_added]``, and any earlier fit cleared.
    """
    sample_grid(convert.frame_of(adata.obs), factors, replicate)
    adata = _target(adata, copy)
    slots.write_layout(adata, key_added, {"fold": factors, "replicate": replicate, "kept": True})
    return adata


def decompose(
    adata: ad.AnnData,
    method: schema.MethodName = schema.CALIBRATED,
    n_components: int | None = None,
    *,
    kind: schema.Kind | None = None,
    size_factors: Any = None,
    features: Features = None,
    rotation: Rotation = None,
    layer: str | None = None,
    fold: str | Sequence[str] | None = None,
    replicate: str | None = None,
    key_added: str = schema.KEY,
    copy: bool = False,
) -> ad.AnnData:
    """Decompose ``X`` or a layer.

    Parameters
    ----------
    adata
        In memory, backed or lazy; dense or sparse. ``layers["depth"]``, if any, is read depth.
    method, n_components, kind, size_factors, features, rotation
        As for xarray. ``features="highly_variable"`` takes scanpy's choice.
    fold, replicate
        Columns of ``obs`` to fold by, for this fit.
    layer, key_added, copy
        As in scanpy. The later steps read the same layer.

    Returns
    -------
    anndata.AnnData
        With ``varm["tdfe"]`` (feature vectors), ``obsm["X_tdfe"]`` (the samples on those vectors),
        ``var["tdfe_has_signal"]`` and ``uns["tdfe"]``.
    """
    layout = slots.layout_of(adata, key_added)
    layout = {name: layout[name] for name in ("fold", "replicate", "roles", "kept") if name in layout}
    if fold is not None or replicate is not None or not layout.get("kept"):
        layout = {"fold": [fold] if isinstance(fold, str) else list(fold or ()), "replicate": replicate}
    layout["layer"] = layer
    x = convert.labelled(adata, layout, key_added, annotated=False)
    if isinstance(features, str):
        features = column_of(convert.frame_of(adata.var), features, "feature").to_numpy()
    fit = decompose_array(
        x, method, n_components, kind=kind, size_factors=size_factors, features=features, rotation=rotation
    )
    source = "X" if layer is None else f"layers[{layer!r}]"
    fit = state.amend(fit, schema.DECOMPOSE, layer=layer, source=source)
    adata = _target(adata, copy)
    slots.write_fit(adata, key_added, fit, layout, new=True)
    return adata


def _source(adata: ad.AnnData, step: str, key: str | None, key_added: str) -> str:
    """The key that a step reads. A result that branched off at this step goes back to where it came from."""
    if key is not None:
        return key
    if not slots.recorded(adata, key_added):
        return schema.KEY
    source = slots.layout_of(adata, key_added).get("branched", {}).get(step)
    return source if source is not None and slots.recorded(adata, source) else key_added


def _write(
    adata: ad.AnnData, fit: xr.Dataset, step: str, source: str, key_added: str, copy: bool
) -> ad.AnnData:
    layout = slots.layout_of(adata, source)
    layout["branched"] = {step: source} if source != key_added else layout.get("branched", {})
    adata = _target(adata, copy)
    slots.write_fit(adata, key_added, fit, layout, new=source != key_added)
    return adata


@shows_options
def optimize_sd(
    adata: ad.AnnData,
    contrast: Contrast | None = None,
    component: Component | None = None,
    *,
    key: str | None = None,
    key_added: str = schema.KEY,
    copy: bool = False,
    **options: Unpack[Options],
) -> ad.AnnData:
    """Score the features and optimise the SD.

    Parameters
    ----------
    adata
        After `decompose`.
    contrast, component, **options
        As for xarray.
    key
        The result to go on from. By default the one under ``key_added``, or if that is new, ``"tdfe"``.
    key_added, copy
        As in scanpy.

    Returns
    -------
    anndata.AnnData
        With ``var["tdfe_pvalue"]``, ``["tdfe_effect"]``, ``["tdfe_zscore"]`` and the other statistics.
    """
    source = _source(adata, schema.OPTIMIZE_SD, key, key_added)
    fit = slots.read_fit(adata, source, annotated=False, check_values=False)
    fit = optimize_array(fit, contrast, component, **options)
    return _write(adata, fit, schema.OPTIMIZE_SD, source, key_added, copy)


def select(
    adata: ad.AnnData,
    fdr: float = 0.01,
    *,
    key: str | None = None,
    key_added: str = schema.KEY,
    copy: bool = False,
) -> ad.AnnData:
    """Adjust the P values and select.

    Parameters
    ----------
    adata
        After `optimize_sd`.
    fdr
        The false discovery rate.
    key
        The result to go on from. By default the one under ``key_added``, or if that is new, ``"tdfe"``.
    key_added, copy
        As in scanpy.

    Returns
    -------
    anndata.AnnData
        With ``var["tdfe_padj"]`` and ``var["tdfe_selected"]``.
    """
    source = _source(adata, schema.SELECT, key, key_added)
    fit = slots.read_fit(adata, source, annotated=False, with_data=False)
    return _write(adata, with_selection(Fit.fresh(fit), fdr), schema.SELECT, source, key_added, copy)


def subset(adata: ad.AnnData, key: str = schema.KEY) -> ad.AnnData:
    """The AnnData cut to the selected features.

    Parameters
    ----------
    adata
        After `select`.
    key
        Where the results are.

    Returns
    -------
    anndata.AnnData
        A copy, with the statistics still in ``var``.
    """
    fit = slots.read_fit(adata, key, annotated=False, with_data=False)
    state.after(fit, schema.SELECT)
    view = adata[:, np.flatnonzero(fit[schema.SELECTED].values)]
    return view.to_memory() if adata.isbacked else view.copy()
