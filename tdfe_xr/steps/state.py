"""What a result holds between steps, and how a step reads and extends it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import StaleFit
from tdfe_xr.numerics.blocks import Rows
from tdfe_xr.numerics.checksums import PROBES, Checksums, Sums
from tdfe_xr.numerics.factorize import BadValue, Preparation
from tdfe_xr.numerics.lazy import as_array
from tdfe_xr.numerics.transform import GIVEN, RATIOS, Transform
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
    return require(params(fit), step)


def count(fit: xr.Dataset, flag: str) -> int:
    """How many of the features that are left have a flag. The record counts those that there were."""
    return int(np.count_nonzero(fit.variables[flag].values))


def is_cut(fit: xr.Dataset) -> tuple[bool, bool]:
    """Whether the features, and whether the samples, are no longer as many as were decomposed."""
    shape, now = after(fit, schema.DECOMPOSE)["shape"], list(fit.variables[schema.DATA].shape)
    return shape[0] != now[0], sorted(shape[1:]) != sorted(now[1:])


def check_fresh(fit: xr.Dataset) -> None:
    """Refuse a result that was cut after it was decomposed. `checked_rows` sees to its values."""
    entry = after(fit, schema.DECOMPOSE)
    if any(is_cut(fit)):
        now = list(fit.variables[schema.DATA].shape)
        raise StaleFit(f"it was made on data of shape {entry['shape']}, and they are now {now}")
    if fit.sizes.get(schema.RANK) != entry.get("rank", fit.sizes.get(schema.RANK)):
        raise StaleFit(f"its {schema.LOADINGS} were cut")


def check_all_features(fit: xr.Dataset, action: str) -> None:
    """Refuse a result that has lost tested features, for an action that counts on them all."""
    tested, left = after(fit, schema.OPTIMIZE_SD)["n_tested"], count(fit, schema.TESTED)
    if left != tested:
        raise ValueError(
            f"{action} needs all {tested:,} tested features as its background, and this result was cut to "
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
    extended = (fit.drop_vars(stale) if stale else fit).assign(variables)
    extended.attrs = {**fit.attrs, schema.KEY: record(params(fit), step, entry)}
    return extended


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


def checked_rows(fit: xr.Dataset) -> Rows:
    """A result's data for a scoring pass, which then refuses values that are not those decomposed."""
    x, entry = fit[schema.DATA], after(fit, schema.DECOMPOSE)
    if schema.CHECKSUM not in fit.data_vars:  # saved by version 0.1.0
        return rows_of(x)
    stored = flat(fit, schema.CHECKSUM)
    gaps = entry["n_nan"] + len(x) * np.count_nonzero(~flat(fit, schema.PRESENT))
    probes, expected = stored[:, :PROBES].astype(entry["precision"]), Sums(stored[:, PROBES:], gaps)
    return replace(rows_of(x), checksums=Checksums(probes, expected, lambda: sample_table(x).index))


def with_checksums_of(fit: xr.Dataset, refitted: xr.Dataset) -> xr.Dataset:
    """A second decomposition of a result's data, made to expect the values that the first one saw."""
    if schema.CHECKSUM not in fit.data_vars:
        return refitted
    entry = after(fit, schema.DECOMPOSE)
    refitted = refitted.assign({name: fit.variables[name] for name in (schema.CHECKSUM, schema.PRESENT)})
    return amend(refitted, schema.DECOMPOSE, precision=entry["precision"], n_nan=entry["n_nan"])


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
    # Version 0.1.0 did not record whether levels are percentages, but each sample's mean level shows it.
    full_level = entry.get("full_level") or (100.0 if _mean_level(fit) > 1 else 1.0)
    source = entry.get("size_factors_from", GIVEN if entry["size_factors_given"] else RATIOS)
    return Transform(entry["kind"], flat(fit, schema.SIZE_FACTOR), entry["unit"], full_level, source)


def _mean_level(fit: xr.Dataset) -> float:
    """The highest of the samples' means. A layer's features were centred, which leaves their spread."""
    spread = np.abs(flat(fit, schema.LOADINGS)).max() / np.sqrt(len(fit.variables[schema.HAS_SIGNAL]))
    return float(max(flat(fit, schema.SAMPLE_MEAN).max(), spread if schema.SAMPLE_SUM in fit else 0))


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
