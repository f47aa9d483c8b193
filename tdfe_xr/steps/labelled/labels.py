"""Annotations as coordinates, and back.

xarray cannot chunk, fold or store pandas' own types, so coordinates hold plain NumPy arrays, and
their attributes say which type to give back.
"""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import check_choice, listing, warn

Labelled = TypeVar("Labelled", xr.DataArray, xr.Dataset)


def to_variable(column: Any, dim: str) -> xr.Variable:
    """A pandas column or index as a plain variable that remembers its type."""
    attrs: dict[str, Any] = {}
    if isinstance(column.dtype, np.dtype):
        values = np.asarray(getattr(column, "values", column))  # of a Series, it would hash the whole index
    elif isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Categorical(column)
        attrs = {schema.CATEGORIES: column.categories.tolist(), schema.ORDERED: bool(column.ordered)}
        values = decode_categories(column.codes, attrs[schema.CATEGORIES])
    else:
        attrs = {} if str(column.dtype) == "str" else {schema.PANDAS_DTYPE: str(column.dtype)}
        values = column.to_numpy(dtype=object, na_value=None)
    # Without fastpath xarray scans every object for dates, and turns None into NaN.
    return xr.Variable(dim, values, attrs, fastpath=values.dtype == object)


def decode_categories(codes: np.ndarray, categories: Sequence[Any]) -> np.ndarray:
    """Integer codes as their categories; -1 is missing."""
    return np.fromiter([*categories, None], dtype=object)[codes]


def to_column(variable: xr.Variable) -> Any:
    """A variable, flattened, with the pandas type that it came with."""
    values, attrs = np.asarray(variable.values).ravel(), variable.attrs
    if schema.CATEGORIES in attrs:
        codes = pd.Index(attrs[schema.CATEGORIES]).get_indexer(pd.Index(values, values.dtype, copy=False))
        # Values that were assigned since then are kept, not blanked.
        if pd.isna(values[codes < 0]).all():
            return pd.Categorical.from_codes(codes, attrs[schema.CATEGORIES], attrs[schema.ORDERED])
        return pd.Categorical(values)
    if schema.PANDAS_DTYPE in attrs:
        return pd.array(values, dtype=attrs[schema.PANDAS_DTYPE])
    return values.astype(object) if values.dtype.kind in "UT" else values


def free_name(name: str, prefix: str, taken: Collection[Hashable]) -> str:
    """The name, prefixed until it is neither taken nor reserved."""
    while name in taken or name in schema.RESERVED:
        name = f"{prefix}_{name}"
    return name


def as_coords(frame: pd.DataFrame, dim: str, taken: Collection[Hashable] = ()) -> dict[str, xr.Variable]:
    """A table's columns as coordinates along ``dim``. A name in use gets ``dim`` as a prefix."""
    coords: dict[str, xr.Variable] = {}
    for name, column in frame.items():
        free = free_name(str(name), dim, {dim, *taken, *coords})
        coords[free] = to_variable(column, dim)
        if free != str(name):
            coords[free].attrs[schema.ORIGINAL_NAME] = str(name)
    return coords


def with_plain_coords(x: Labelled) -> Labelled:
    """Rewrite the coordinates that a hand-built object holds in pandas' own types."""
    stacked = [dim for dim in x.dims if isinstance(x.indexes.get(dim), pd.MultiIndex)]
    x = x.reset_index(stacked) if stacked else x
    for name, variable in list(x.coords.variables.items()):
        if not isinstance(variable.dtype, np.dtype):
            plain = to_variable(variable.to_index(), str(variable.dims[0]))
            plain.attrs = {**variable.attrs, **plain.attrs}
            x = x.drop_vars([name]).assign_coords({name: plain})
    return x


def features_first(x: xr.DataArray, feature_dim: str | None = None) -> xr.DataArray:
    """Any DataArray in the form that the steps expect: features first, with plain coordinates."""
    if x.ndim < 2 or 0 in x.shape:
        raise ValueError(f"The data need features and samples, but their sizes are {dict(x.sizes)}.")
    if x.dtype.kind not in "biuf":
        raise ValueError(f"The data must be numbers, not {x.dtype}. Move text columns to the annotations.")
    if feature_dim is not None:
        check_choice("feature_dim", feature_dim, x.dims)
        x = x.transpose(feature_dim, ...)
    x = with_plain_coords(x)
    for name in schema.RESERVED.intersection([*x.coords, *x.dims]):
        if name == schema.DEPTH and x[name].ndim == x.ndim:
            continue
        free = free_name(name, schema.FEATURE if x.dims[0] in x[name].dims else schema.SAMPLE, x.coords)
        x = x.rename({name: free})
        x = x.assign_coords({free: x[free].assign_attrs({schema.ORIGINAL_NAME: name}).variable})
    return x


def annotations(x: xr.DataArray | xr.Dataset, dims: Sequence[str]) -> pd.DataFrame:
    """Every coordinate on these dimensions, as a table with one row for each of their cells."""
    sizes = {dim: x.sizes[dim] for dim in dims}
    columns = {}
    for name, variable in x.coords.variables.items():
        if variable.dims and set(variable.dims) <= set(dims):
            broadcast = (
                variable if variable.dims == tuple(dims) else variable.to_base_variable().set_dims(sizes)
            )
            columns[str(name)] = to_column(broadcast)
    return pd.DataFrame(columns, index=pd.RangeIndex(int(np.prod(list(sizes.values())))), copy=False)


def sample_table(x: xr.DataArray) -> pd.DataFrame:
    """The samples' annotations, modes included, in the order of the flattened data and indexed by id."""
    dims = [str(dim) for dim in x.dims[1:]]
    table = annotations(x, dims)
    for dim, positions in zip(dims, np.indices(x.shape[1:]), strict=True):
        if dim not in table:
            table[dim] = positions.ravel()
    if len(dims) == 1:
        ids = table[dims[0]].astype(str).to_numpy(object)
    else:
        has_ids = schema.SAMPLE in x.coords and x.coords[schema.SAMPLE].ndim == len(dims)
        ids = (
            table[schema.SAMPLE].astype(str).to_numpy(object, copy=True)
            if has_ids
            else np.empty(len(table), object)
        )
        unnamed = empty_cells(x) if has_ids else np.ones(len(table), bool)
        cells = zip(*(table[dim][unnamed] for dim in dims), strict=True)
        ids[unnamed] = ["_".join(map(str, cell)) for cell in cells]
    table.index = pd.Index(ids)
    return table


def empty_cells(x: xr.DataArray) -> np.ndarray:
    """Which cells of the flattened data `fold` found no sample for."""
    ids = x.coords.variables.get(schema.SAMPLE)
    if ids is None or x.ndim < 3 or ids.ndim != x.ndim - 1:
        return np.zeros(int(np.prod(x.shape[1:])), bool)
    return pd.isna(ids.transpose(*x.dims[1:]).values.ravel())


def held_names(x: xr.DataArray) -> dict[str, str]:
    """The sample annotations that are held under a prefixed name, by the name that they came with."""
    return {
        variable.attrs[schema.ORIGINAL_NAME]: str(name)
        for name, variable in x.coords.variables.items()
        if schema.ORIGINAL_NAME in variable.attrs and variable.dims and x.dims[0] not in variable.dims
    }


def design_table(x: xr.DataArray) -> pd.DataFrame:
    """`sample_table`, in which a prefixed annotation also answers to the name that it came with."""
    table = sample_table(x)
    for original, held in held_names(x).items():
        table[original] = table[held]
    return table


def column_of(table: pd.DataFrame, name: Any, what: str = "sample") -> pd.Series:
    """One annotation, or an error that lists the real ones."""
    if not isinstance(name, str) or name not in table:
        raise ValueError(f"There is no {what} annotation {name!r}. There are: {listing(table.columns, 40)}.")
    return table[name]


def warn_of_unlabelled(column: pd.Series) -> None:
    """Name the samples that a comparison by this annotation leaves out, because they lack it."""
    if (missing := column.isna()).any():
        warn(
            f"Sample {listing(column.index[missing])} has no {column.name!r}, and is left out of the "
            "comparison. Fill it in, or drop the sample."
        )


def is_numeric(column: pd.Series) -> bool:
    """Whether an annotation is a quantity, not a set of groups."""
    return pd.api.types.is_numeric_dtype(column) and not pd.api.types.is_bool_dtype(column)


def levels_of(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Codes (-1 where missing) and levels: categories in their order, numbers ascending, text as met."""
    ranked = isinstance(column.dtype, pd.CategoricalDtype) or is_numeric(column)
    codes, levels = pd.factorize(column, sort=ranked)
    return codes, levels.tolist()


def has_level(column: pd.Series, level: Any) -> np.ndarray:
    """Which samples have this level, given as the value or as its text."""
    codes, levels = levels_of(column)
    for code, known in enumerate(levels):
        texts = (str(known), f"{known:g}") if isinstance(known, float) else (str(known),)
        if known == level or str(level) in texts:
            return codes == code
    raise ValueError(f"{column.name!r} has no level {level!r}. Its levels are: {listing(levels, 40)}.")
