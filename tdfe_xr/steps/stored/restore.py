"""A result that xarray has transposed or masked, back in the form that every method reads.

``where`` turns booleans into floats and spreads each variable along the condition's dimensions. Once
that is undone, a masked result is simply one that was cut, as by ``isel``.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.steps.stored import state

_OVERALL = (schema.CORE, schema.EXPLAINED, schema.SD, schema.SIGMA_H, schema.HISTOGRAM)
_UNREADABLE = (
    "This result was masked value by value, or filled in, so its rows no longer mean anything. Mask whole "
    "features, as in fit.where(abs(fit.effect) > 2), or whole samples."
)


def restored(obj: Any) -> Any:
    """A result with features first, plain flags and no masked rows. Anything else is returned as it is."""
    if not isinstance(obj, xr.Dataset) or not {schema.DATA, schema.HAS_SIGNAL} <= set(obj.data_vars):
        return obj
    entry = state.params(obj).get(schema.DECOMPOSE)
    if entry is None:
        return obj
    marked, dims = obj.variables[schema.HAS_SIGNAL], obj.variables[schema.DATA].dims
    if not marked.ndim:
        raise ValueError(
            "This is a single feature of a result. Pick it with a list, as in sel(feature=[id])."
        )
    feature = marked.dims[0] if marked.ndim == 1 else _feature_dim(obj)
    modes = [dim for dim in dims if dim != feature]
    if set(modes) == set(entry.get("modes", ())):
        modes = entry["modes"]
    if marked.dtype != bool or marked.ndim > 1:
        obj = _unmasked(obj, feature, modes)
    if dims != (feature, *modes):
        obj = obj.transpose(feature, *modes, *schema.HISTOGRAM_DIMS, ..., missing_dims="ignore")
    return obj


def _feature_dim(fit: xr.Dataset) -> Hashable:
    """The one dimension of the data that a mask over samples has not added to the per-sample variables."""
    own = set(fit.variables[schema.DATA].dims) - set(fit.variables[schema.SAMPLE_SCALE].dims)
    if len(own) != 1:
        raise ValueError(_UNREADABLE)
    return own.pop()


def _unmasked(fit: xr.Dataset, feature: Hashable, modes: list[Hashable]) -> xr.Dataset:
    marked, scale = fit.variables[schema.HAS_SIGNAL], fit.variables[schema.SAMPLE_SCALE]
    # A scale is always above 0, so it shows the mask whether that put NaN or 0 in its place.
    by_feature = feature in scale.dims
    kept = scale > 0 if by_feature or marked.ndim > 1 else marked.notnull()
    along = [feature] if feature in kept.dims else modes
    fit = fit.isel({dim: np.flatnonzero(kept.any([d for d in kept.dims if d != dim])) for dim in along})
    scale = fit.variables[schema.SAMPLE_SCALE]
    filled = by_feature and scale.size and (scale != scale.isel({feature: 0})).any()
    if filled or not (scale > 0).all():
        raise ValueError(_UNREADABLE)

    own_dims: dict[str, list[Hashable]] = {name: [feature] for name in schema.PER_FEATURE}
    own_dims |= {name: modes for name in schema.PER_SAMPLE} | {name: [] for name in _OVERALL}
    own_dims |= {schema.vectors(str(dim)): [dim] for dim in (feature, *modes)}
    variables = {}
    for name in own_dims.keys() & fit.data_vars.keys():
        variable = fit.variables[name]
        for dim in {feature, *modes}.intersection(variable.dims).difference(own_dims[name]):
            # Where no row is left, the value is lost, and padding gives NaN.
            variable = (variable if variable.sizes[dim] else variable.pad({dim: (0, 1)})).isel({dim: 0})
        variables[name] = variable != 0 if name in schema.FLAGS else variable
    return fit.assign(variables)
