"""New samples, matched to a fit: their features, their parts of a tensor, and their scale."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import listing, warn
from tdfe_xr.methods.transform import GIVEN, Transform, fit_transform
from tdfe_xr.steps.labelled.labels import column_of
from tdfe_xr.steps.stored.fit import Fit

_MOST_SHARED, _FEWEST_SHARED = 0.9, 0.1  # of the decomposed features: below these, a warning and an error


def parts_of(fit: Fit, table: pd.DataFrame) -> np.ndarray:
    """Each new sample's combination of the modes other than the donors'."""
    parts = np.zeros(len(table), int)
    for mode in [str(dim) for dim in fit.x.dims[1:] if dim != fit.unit_mode]:
        levels = pd.Index(fit.x[mode].values.astype(str))
        column = column_of(table, mode).astype(str)
        if (unknown := (places := levels.get_indexer(column)) < 0).any():
            raise ValueError(
                f"The fit has no {mode} {listing(column[unknown].unique())}; it has {listing(levels)}. "
                "Drop those samples."
            )
        parts = parts * len(levels) + places
    return parts


def transform_for(fit: Fit, transform: Transform, survey: np.ndarray, given: np.ndarray | None) -> Transform:
    """The fit's transform, with size factors that put the new samples on its scale."""
    n_fitted = len(fit.present)
    new = survey[:, n_fitted:]
    check_scale(transform, new)
    if not transform.takes_logs or given is not None:
        return replace(transform, size_factors=np.ones(new.shape[1]) if given is None else given)
    if transform.factors_from == GIVEN:
        raise ValueError(
            "The fit was given its size factors. Give those of the new samples as size_factors=."
        )
    shared = survey[~np.isnan(new).all(axis=1)]
    factors = fit_transform(shared, transform.kind).size_factors
    scale = np.exp(np.log(transform.size_factors / factors[:n_fitted])[fit.present].mean())
    return replace(transform, size_factors=factors[n_fitted:] * scale)


def check_scale(transform: Transform, new: np.ndarray) -> None:
    """Refuse new values that are plainly of another kind than the fit's."""
    if transform.kind != schema.LOGGED and np.nanmean(new < 0) > 0.01:
        raise ValueError(
            f"The new samples have negative values, which the fit's, of kind {transform.kind!r}, have not. "
            "Give them on the same scale."
        )


def rows_in(fit: Fit, x: xr.DataArray) -> np.ndarray:
    """Each fitted feature's row in the new data, or -1."""
    own, other = (_feature_ids(data) for data in (fit.x, x))
    if own.equals(other):
        return np.arange(len(own))
    if isinstance(own, pd.RangeIndex) or isinstance(other, pd.RangeIndex):
        raise ValueError(
            f"The fit has {len(own):,} features and the new samples {len(other):,}, without ids to "
            "match them by. Give both the same features, or ids."
        )
    firsts = np.flatnonzero(~other.duplicated())
    found = other[firsts].get_indexer(own)
    share = (found[fit.decomposed] >= 0).mean()
    if share < _FEWEST_SHARED:
        raise ValueError(
            f"The new samples have {share:.0%} of the fit's features. Its ids are such as "
            f"{listing(own[:3])}, and theirs {listing(other[:3])}. Give them the same kind of id."
        )
    if share < _MOST_SHARED:
        warn(f"The new samples have only {share:.0%} of the fit's features, and are placed by those.")
    return np.where(found < 0, -1, firsts[found])


def _feature_ids(x: xr.DataArray) -> pd.Index:
    if x.dims[0] in x.coords:
        return pd.Index(x[x.dims[0]].values.astype(str), dtype=object)
    if all(name in x.coords for name in schema.POSITION):
        return pd.MultiIndex.from_arrays([x[name].values for name in schema.POSITION])
    return pd.RangeIndex(len(x))
