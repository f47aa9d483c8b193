"""What a result holds between steps, and how a step reads and extends it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Rows
from tdfe_xr.engine.lazy import as_array
from tdfe_xr.messages import StaleFit
from tdfe_xr.methods.factorize import BadValue
from tdfe_xr.steps.labelled.labels import sample_table


def params(fit: xr.Dataset | xr.DataTree | xr.DataArray) -> dict[str, Any]:
    """What each step so far was asked, and what it chose, by step."""
    return json.loads(fit.attrs.get(schema.KEY, "{}"))


def require(recorded: Mapping[str, Any], step: str) -> dict[str, Any]:
    """A step's record, or an error that names the call to make."""
    if step not in recorded:
        first = next(name for name in schema.STEPS if name not in recorded)
        raise ValueError(f"This needs the result of {step}. Call .tdfe.{first}() first.")
    return recorded[step]


def after(fit: Any, step: str) -> dict[str, Any]:
    """`require` for a result."""
    return require(params(fit), step)


def count(fit: xr.Dataset, flag: str) -> int:
    """How many of the features that are left have a flag. The record counts those that there were."""
    return int(np.count_nonzero(fit.variables[flag].values))


def count_up(fit: xr.Dataset) -> int:
    """How many of the selected features have a positive score."""
    return int(
        np.count_nonzero(fit.variables[schema.SELECTED].values & (fit.variables[schema.ZSCORE].values > 0))
    )


def is_cut(fit: xr.Dataset) -> tuple[bool, bool]:
    """Whether the features, and whether the samples, are no longer as many as were decomposed."""
    shape, now = after(fit, schema.DECOMPOSE)["shape"], list(fit.variables[schema.DATA].shape)
    return shape[0] != now[0], sorted(shape[1:]) != sorted(now[1:])


def check_fresh(fit: xr.Dataset) -> None:
    """Refuse a result that was cut after it was decomposed. `Fit.rows` sees to its values."""
    entry = after(fit, schema.DECOMPOSE)
    if any(is_cut(fit)):
        now = list(fit.variables[schema.DATA].shape)
        raise StaleFit(f"it was made on data of shape {entry['shape']}, and they are now {now}")
    if fit.sizes.get(schema.RANK) != entry.get("rank", fit.sizes.get(schema.RANK)):
        raise StaleFit(f"its {schema.LOADINGS} were cut")


def check_all_features(fit: xr.Dataset, action: str) -> None:
    """Refuse a result that has lost tested features, for an action that counts on them all."""
    n_tested, left = after(fit, schema.OPTIMIZE_SD)["n_tested"], count(fit, schema.TESTED)
    if left != n_tested:
        raise ValueError(
            f"{action} needs all {n_tested:,} tested features as its background, and this result was cut to "
            f"{left:,}. Use the whole result. To narrow its selection, set 'selected' to False for the rest."
        )


def check_all_samples(fit: xr.Dataset) -> None:
    """Refuse a result that has lost samples, for an action that reads whole sample vectors."""
    after(fit, schema.DECOMPOSE)
    if schema.DATA in fit and is_cut(fit)[1]:
        check_fresh(fit)


def record(recorded: Mapping[str, Any], step: str, entry: dict[str, Any]) -> str:
    """The parameters with this step's entry, and without those of the steps after it."""
    earlier = {name: recorded[name] for name in schema.STEPS[: schema.STEPS.index(step)]}
    return json.dumps(
        {**earlier, step: entry},
        default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value),
    )


def amend(fit: xr.Dataset, step: str, **changes: Any) -> xr.Dataset:
    """The result with some items of a step's record changed, and the other steps' records as they are."""
    return fit.assign_attrs({schema.KEY: json.dumps({**params(fit), step: after(fit, step) | changes})})


def extend(fit: xr.Dataset, step: str, entry: dict[str, Any], variables: Mapping[str, Any]) -> xr.Dataset:
    """A new result with this step's variables, cleared of its own earlier run and of later steps."""
    later = schema.STEPS[schema.STEPS.index(step) :]
    stale = [
        name for later_step in later for name in schema.ADDED_BY.get(later_step, ()) if name in fit.variables
    ]
    attrs = {**fit.attrs, schema.KEY: record(params(fit), step, entry)}
    return with_variables(fit.drop_vars(stale) if stale else fit, variables, attrs)


def with_variables(fit: xr.Dataset, variables: Mapping[str, Any], attrs: Mapping[Any, Any]) -> xr.Dataset:
    """`assign` for plain variables, which need no aligning."""
    return xr.Dataset(
        {**{name: fit.variables[name] for name in fit.data_vars}, **variables}, fit.coords, attrs
    )


def data_of(obj: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """The labelled data that a result carries, or the data themselves."""
    if isinstance(obj, xr.DataArray):
        return obj
    if schema.DATA in obj.data_vars:
        # A result knows its features, however it was transposed.
        marked = obj.variables.get(schema.HAS_SIGNAL)
        features = marked.dims if marked is not None and marked.ndim == 1 else ()
        x = obj[schema.DATA]
        return x if x.dims[: len(features)] == features else x.transpose(*features, ...)
    if len(obj.data_vars) != 1:
        raise ValueError(
            f"Choose the variable to analyse, as in ds[name].tdfe; there are {list(obj.data_vars)}."
        )
    return obj[next(iter(obj.data_vars))]


def dims_of(obj: xr.Dataset | xr.DataArray) -> tuple[str, ...]:
    """The feature dimension, then the sample modes."""
    return tuple(map(str, data_of(obj).dims))


def rows_of(x: xr.DataArray) -> Rows:
    """The data as the engine reads them."""
    depth = x.coords.variables.get(schema.DEPTH)
    has_depth = depth is not None and depth.ndim == x.ndim
    return Rows(_backing(x.variable), _backing(depth.transpose(*x.dims)) if has_depth else None)


def _backing(variable: xr.Variable) -> Any:
    if variable.chunks is None:
        # Slices of an array in memory are views of it, and each slice of a file is read anew.
        first, second = variable[:0].data, variable[:0].data
        if isinstance(first, np.ndarray) and (first.base is None or first.base is not second.base):
            variable = variable.chunk({variable.dims[0]: "auto"})  # or else it would be read whole
    return as_array(variable.data)


def flat(fit: xr.Dataset, name: str) -> np.ndarray:
    """A per-sample variable in the order of the flattened data; further dimensions stay."""
    modes = fit.variables[schema.DATA].dims[1:]
    values = fit.variables[name].transpose(*modes, ...).values
    return values.reshape(-1, *values.shape[len(modes) :])


@contextmanager
def naming_bad_values(x: xr.DataArray) -> Iterator[None]:
    """Give the labels of a value that the engine refused."""
    try:
        yield
    except BadValue as error:
        problem, row, column = error.args
        feature = x[x.dims[0]].values[row] if x.dims[0] in x.coords else f"number {row}"
        sample = sample_table(x).index[column]
        raise ValueError(f"The value of feature '{feature}' in sample '{sample}' is {problem}.") from None
