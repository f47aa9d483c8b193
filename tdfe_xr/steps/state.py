"""What a result holds between steps, and how a step reads and extends it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.numerics.blocks import Rows
from tdfe_xr.numerics.factorize import BadValue, Preparation
from tdfe_xr.numerics.lazy import as_array
from tdfe_xr.numerics.transform import Transform
from tdfe_xr.steps.labels import sample_table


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
    if isinstance(fit, xr.Dataset) and schema.HAS_SIGNAL in fit.variables:
        dims = fit.variables[schema.HAS_SIGNAL].dims
        if dims != fit.variables[schema.DATA].dims[:1]:
            raise ValueError("A result needs its features first. Call .transpose(<feature dimension>, ...).")
    return require(params(fit), step)


def check_fresh(fit: xr.Dataset) -> None:
    """Refuse a result that was cut after it was decomposed."""
    shape, now = after(fit, schema.DECOMPOSE)["shape"], list(fit.variables[schema.DATA].shape)
    if shape != now:
        raise ValueError(
            f"The fit is stale: it was made on data of shape {shape}, and they are now {now}. "
            "Call .tdfe.decompose() again."
        )


def record(recorded: Mapping[str, Any], step: str, entry: dict[str, Any]) -> str:
    """The parameters with this step's entry, and without those of the steps after it."""
    earlier = {name: recorded[name] for name in schema.STEPS[: schema.STEPS.index(step)]}
    return json.dumps(
        {**earlier, step: entry},
        default=lambda value: value.tolist() if hasattr(value, "tolist") else str(value),
    )


def extend(fit: xr.Dataset, step: str, entry: dict[str, Any], variables: Mapping[str, Any]) -> xr.Dataset:
    """A new result with this step's variables, cleared of its own earlier run and of later steps."""
    later = schema.STEPS[schema.STEPS.index(step) :]
    stale = [
        name for later_step in later for name in schema.ADDED_BY.get(later_step, ()) if name in fit.variables
    ]
    extended = (fit.drop_vars(stale) if stale else fit).assign(variables)
    extended.attrs = {**fit.attrs, schema.KEY: record(params(fit), step, entry)}
    return extended


def data_of(obj: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """The labelled data that a result carries, or the data themselves."""
    if isinstance(obj, xr.DataArray):
        return obj
    if schema.DATA in obj.data_vars:
        return obj[schema.DATA]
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
    # What xarray opened from a file without Dask would otherwise be read whole.
    on_disk = (
        variable.chunks is None
        and not variable._in_memory
        and isinstance(variable._data, xr.core.indexing.ExplicitlyIndexed)
    )
    return as_array(variable.chunk({variable.dims[0]: "auto"}).data if on_disk else variable.data)


def flat(fit: xr.Dataset, name: str) -> np.ndarray:
    """A per-sample variable in the order of the flattened data; further dimensions stay."""
    modes = fit.variables[schema.DATA].dims[1:]
    values = fit.variables[name].transpose(*modes, ...).values
    return values.reshape(-1, *values.shape[len(modes) :])


def transform_of(fit: xr.Dataset) -> Transform:
    """The transform that decompose fitted."""
    entry = after(fit, schema.DECOMPOSE)
    return Transform(entry["kind"], flat(fit, schema.SIZE_FACTOR), entry["unit"])


def preparation_of(fit: xr.Dataset) -> Preparation:
    """What decompose did to the data before decomposing them."""
    entry = after(fit, schema.DECOMPOSE)
    transform = transform_of(fit) if entry["method"] == schema.CALIBRATED else None
    complete = entry["n_missing"] == 0 and bool(flat(fit, schema.PRESENT).all())
    mean, scale = flat(fit, schema.SAMPLE_MEAN), flat(fit, schema.SAMPLE_SCALE)
    return Preparation(transform, entry["centred_features"], mean, scale, complete)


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
