"""Marks of the labels and the values that were scored, for the steps that do not read the data again."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.blocks import scattered
from tdfe_xr.engine.lazy import is_in_memory, is_lazy, is_sparse
from tdfe_xr.engine.verifying import verify
from tdfe_xr.messages import listing
from tdfe_xr.steps.labelled.labels import held_names
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit
from tdfe_xr.steps.stored.restore import restored

RECORD = "marks"  # the item of optimize_sd's record
_MARKED_FEATURES, _FEWEST_MARKED, _MARKED_VALUES = 256, 16, 2**20


def of_scores(fit: Fit, asked: dict[str, Any]) -> dict[str, Any]:
    """What `check_labels` and `check_values` need."""
    return {"labels": _of_labels(fit, asked), "values": of_values(fit.rows.values)}


def of_values(values: Any, feature_axis: int = 0) -> str | None:
    """A hash of a spread of features in every sample, or a Dask graph's name. None is for a file.

    A mark that is the same spares a pass. One that differs proves nothing, and the checksums decide.
    """
    if is_lazy(values):
        return None if values.name.startswith(schema.TOKEN_PREFIX) else values.name
    if not is_in_memory(values):
        return None
    features = values.shape[feature_axis]
    count = np.clip(
        _MARKED_VALUES * features // max(np.prod(values.shape), 1), _FEWEST_MARKED, _MARKED_FEATURES
    )
    if getattr(values, "format", None) == ("csc", "csr")[feature_axis] and values.nnz:
        # Picking features would read every entry, so these are a spread of each sample's own.
        starts, sizes, mark = values.indptr[:-1], np.diff(values.indptr), hashlib.sha256()
        for share in np.arange(count) / count:
            places = starts + (sizes * share).astype(starts.dtype)
            for part in (values.data, values.indices):
                mark.update(part.take(places, mode="clip"))
        return mark.hexdigest()[:16]
    some = values[(*[slice(None)] * feature_axis, scattered(features, count))]
    content = np.asarray(some.toarray() if is_sparse(some) else some, float).tobytes()
    return hashlib.sha256(content).hexdigest()[:16]


def check_values(fit: Fit) -> None:
    """Refuse scores that were made from other values than the result holds now."""
    before = state.after(fit.dataset, schema.OPTIMIZE_SD).get(RECORD, {}).get("values")
    if of_values(fit.rows.values) not in (None, before):
        verify(fit.rows)


def check_before_copying(obj: xr.Dataset) -> None:
    """`check_values` for whatever goes into a store or an AnnData, where its values are taken on trust."""
    scored = schema.OPTIMIZE_SD in state.params(obj) and schema.DATA in obj and schema.HAS_SIGNAL in obj
    # One that was masked or cut can no longer be selected from.
    if scored and obj[schema.HAS_SIGNAL].dtype == bool and obj[schema.HAS_SIGNAL].ndim == 1:
        fit = restored(obj)
        if not any(state.is_cut(fit)):
            check_values(Fit(fit))


def _of_labels(fit: Fit, asked: dict[str, Any]) -> dict[str, dict[str, float]]:
    """For each annotation that was asked about: its groups, the members of named levels, and any trend.

    Reordering samples or categories and renaming levels leave these as they are.
    """
    if schema.CHECKSUM not in fit.per_sample:
        return {}
    levels: dict[str, list[Any]] = {name: [] for name in asked.get("annotations", asked["covariates"])}
    levels |= {name: [level] for name, level in asked["within"].items()}
    for name, *named in filter(None, (asked["contrast"], asked.get("interaction"))):
        levels[name] = list(named[0]) if named and isinstance(named[0], dict) else named
    x, present = fit.x, fit.present
    held, modes = held_names(x), dict(zip(x.dims[1:], x.shape[1:], strict=True))
    # A number of each sample's own, which follows it wherever it is moved.
    own = np.sin(1000 * fit.per_sample[schema.CHECKSUM][present, 0])
    found = {}
    for name, named in levels.items():
        variable = fit.dataset.variables.get(held.get(name, name))
        if variable is not None and set(variable.dims) <= set(modes):
            values = variable.to_base_variable().set_dims(modes).values.ravel()[present]
            found[name] = _of_column(values, named, own)
    return found


def _of_column(values: np.ndarray, named: list[Any], own: np.ndarray) -> dict[str, float]:
    codes, levels = pd.factorize(values)
    sums = np.bincount(codes + 1, own)[1:]
    wanted = set(map(str, named))
    found = {
        f"level {level}": total for level, total in zip(levels, sums, strict=True) if str(level) in wanted
    }
    if not named and values.dtype.kind in "iuf":
        found["trend"] = np.nansum(values * own)
    return {"groups": sums @ sums, **found}


def check_labels(fit: Fit) -> None:
    """Refuse scores that were made for other labels than the samples have now."""
    asked = state.after(fit.dataset, schema.OPTIMIZE_SD)
    before = asked.get(RECORD, {}).get("labels", {})
    if changed := [
        name
        for name, now in _of_labels(fit, asked).items()
        if any(not np.isclose(now.get(part, was), was, 1e-6) for part, was in before.get(name, {}).items())
    ]:
        raise ValueError(
            f"The scores are stale: the samples' {listing(changed)} changed after they were made. "
            "Call .tdfe.optimize_sd() again."
        )
