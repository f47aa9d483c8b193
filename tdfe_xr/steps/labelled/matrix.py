"""A matrix and its annotation tables as one labelled array."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.lazy import as_array
from tdfe_xr.messages import listing
from tdfe_xr.steps.labelled.labels import as_coords, to_variable


def from_matrix(values: Any, samples: Any = None, features: Any = None, *, depth: Any = None) -> xr.DataArray:
    """Label a features x samples matrix.

    Parameters
    ----------
    values
        A DataFrame, or a NumPy, Dask, Zarr or SciPy sparse array. Nothing is copied or made dense.
        A DataFrame's text columns become feature annotations.
    samples, features
        A table of annotations, or a list of ids. Tables are matched to a DataFrame by id (their
        index, or the column that holds the ids), and to a bare array by position. Features without
        ids, such as genomic sites, get no index.
    depth
        For methylation levels, the reads behind each value, in the same shape.

    Returns
    -------
    xarray.DataArray
        Dimensions ``(feature, sample)``, with every annotation as a coordinate.
    """
    if isinstance(values, pd.DataFrame):
        if isinstance(depth, pd.DataFrame):
            depth = _same_labels(depth, values)
        values, samples, features = _split_frame(values, samples, features)
    values = as_array(values)
    if values.ndim != 2:
        raise ValueError(f"from_matrix takes features x samples, not an array of shape {values.shape}.")
    samples = _by_position(samples, values.shape[1], schema.SAMPLE)
    features = _by_position(features, values.shape[0], schema.FEATURE)
    _refuse_repeats(samples.index, "the data")

    coords = as_coords(samples, schema.SAMPLE, [schema.FEATURE])
    coords |= as_coords(features, schema.FEATURE, [schema.SAMPLE, *coords])
    coords[schema.SAMPLE] = to_variable(samples.index, schema.SAMPLE)
    if not _is_unlabelled(features.index):
        coords[schema.FEATURE] = to_variable(features.index, schema.FEATURE)
    dims = (schema.FEATURE, schema.SAMPLE)
    if depth is not None:
        depth = as_array(depth)
        if depth.shape != values.shape:
            raise ValueError(f"depth has shape {depth.shape}, but the values have {values.shape}.")
        coords[schema.DEPTH] = xr.Variable(dims, depth)
    # Through a Dataset, because the DataArray constructor copies every coordinate.
    return xr.Dataset({schema.DATA: (dims, values)}, coords)[schema.DATA].rename(None)


def _same_labels(depth: pd.DataFrame, values: pd.DataFrame) -> np.ndarray:
    samples = values.select_dtypes("number").columns
    if not depth.index.equals(values.index) or not samples.isin(depth.columns).all():
        raise ValueError("depth must have the same rows and samples as the values; reindex it to match.")
    return depth[samples].to_numpy()


def _is_unlabelled(index: pd.Index) -> bool:
    return isinstance(index, pd.RangeIndex) and index.start == 0 and index.step == 1


def _refuse_repeats(ids: pd.Index, where: str) -> None:
    if ids.has_duplicates:
        repeated = ids[ids.duplicated()].unique()
        raise ValueError(f"Sample {listing(repeated)} is listed twice in {where}. Give each its own id.")


def _by_position(table: Any, size: int, dim: str) -> pd.DataFrame:
    if table is None:
        return pd.DataFrame(index=pd.RangeIndex(size))
    if isinstance(table, pd.Series):
        table = table.to_frame()
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(table) if isinstance(table, dict) else pd.DataFrame(index=pd.Index(table))
    if len(table) != size:
        raise ValueError(
            f"The matrix has {size} {dim}s, but {len(table)} are annotated. It must be features x samples."
        )
    if isinstance(table.index, pd.MultiIndex):
        return table.reset_index()
    return table.set_index(dim) if dim in table and _is_unlabelled(table.index) else table


def _split_frame(frame: pd.DataFrame, samples: Any, features: Any) -> tuple[np.ndarray, Any, Any]:
    _refuse_repeats(frame.columns, "the data")
    numeric = np.array([pd.api.types.is_numeric_dtype(dtype) for dtype in frame.dtypes], dtype=bool)
    numbers, notes = (frame if numeric.all() else frame.loc[:, numeric]), frame.loc[:, ~numeric]
    if isinstance(samples, pd.Series | dict):
        samples = pd.DataFrame(samples)
    if isinstance(samples, pd.DataFrame):
        listed = _indexed_by(samples, frame.columns).index.astype(str)
        if len(text := notes.columns[notes.columns.astype(str).isin(listed)]):
            raise ValueError(
                f"Sample {listing(text)} holds text, not numbers. Convert it with pd.to_numeric."
            )
        samples = match_sheet(samples, numbers.columns)
    elif samples is None:
        samples = numbers.columns
    if isinstance(features, pd.DataFrame):
        extra = match_features(features, frame.index)
        features = pd.concat([notes, extra], axis=1) if notes.shape[1] else extra
    else:
        features = notes if features is None else notes.set_axis(pd.Index(features))
    plain = all(isinstance(dtype, np.dtype) and dtype.kind != "b" for dtype in set(numbers.dtypes))
    return (numbers.to_numpy() if plain else numbers.to_numpy(float, na_value=np.nan)), samples, features


def _indexed_by(table: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """The table, indexed by whichever of its index and columns holds most of the ids."""
    wanted = ids.astype(str)
    best, found = None, wanted.isin(table.index.astype(str)).sum()
    # Row numbers match ids such as 1, 2, 3 by accident, so any column that does as well wins.
    found -= 0.5 * _is_unlabelled(table.index)
    enough = len(wanted) if len(table) < 10_000 else len(wanted) / 2  # scanning a manifest's columns is slow
    for name in table.columns:
        if found < enough and (count := wanted.isin(table[name].astype(str)).sum()) > max(found, 0):
            best, found = name, count
    if best is None:
        return table
    named = table.index.name is not None and table.index.name not in table
    return (table.reset_index() if named else table).set_index(best)


def match_sheet(sheet: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """A sample sheet's rows for these samples, in their order. Rows for other samples are ignored."""
    sheet = _indexed_by(sheet, ids)
    listed, wanted = sheet.index.astype(str), ids.astype(str)
    used = listed.isin(wanted)
    _refuse_repeats(listed[used], "the sample sheet")
    if len(missing := wanted[~wanted.isin(listed)]):
        _refuse_respelt(missing, listed[~used] if used.any() else [*listed, *sheet.to_numpy().ravel()])
        raise ValueError(
            f"Sample {listing(missing)} is not in the sample sheet, which lists {listing(listed, 6)}. "
            "Add it to the sheet, or drop it from the data."
        )
    return sheet[used].iloc[listed[used].get_indexer(wanted)].set_axis(ids)


def _refuse_respelt(missing: pd.Index, listed: Any) -> None:
    """Show both spellings of ids that differ only in case, in punctuation, or by the X that R puts first."""

    def letters(name: Any) -> str:
        return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]", "", str(name).casefold()))

    spellings = {letters(name): str(name) for name in listed}
    if respelt := [name for name in missing if letters(name) in spellings]:
        raise ValueError(
            f"Sample {listing(respelt, 6)} in the data is spelt "
            f"{listing((spellings[letters(name)] for name in respelt), 6)} in the sample sheet. Spell them "
            "alike; R changes names unless it reads with check.names = FALSE."
        )


def match_features(table: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """A feature table's rows for these features; missing where it has none, the first of several."""
    if table.index.equals(ids):
        return table
    table = _indexed_by(table, ids)
    table = table.set_axis(table.index.astype(str))
    if not ids.astype(str).isin(table.index).any():
        raise ValueError(
            f"The feature table has none of the data's ids, such as {listing(ids[:3])}. "
            "Give it a column of the same kind of id."
        )
    return table[~table.index.duplicated()].reindex(ids.astype(str)).set_axis(ids)
