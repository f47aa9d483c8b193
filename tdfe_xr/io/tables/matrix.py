"""A features x samples table as a labelled array."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.formats import layout_of
from tdfe_xr.io.parsing import is_whole
from tdfe_xr.io.positions import with_positions
from tdfe_xr.io.raw_table import RawTable, read_raw_table
from tdfe_xr.io.registry import TABLES
from tdfe_xr.io.sheets import Sheet, read_sheet
from tdfe_xr.io.tables.columns import Matrix, is_annotation, split_columns
from tdfe_xr.io.tables.features import join_features
from tdfe_xr.io.tables.layout import Layout
from tdfe_xr.messages import check_choice, listing
from tdfe_xr.steps.labelled.matrix import from_matrix, match_sheet
from tdfe_xr.steps.stored.warned import keeps_warnings

_POSITION = list(schema.POSITION)  # pandas takes a tuple for one label


@keeps_warnings()
def read_table(
    path: PathLike,
    samples: Sheet | None = None,
    features: Sheet | None = None,
    *,
    format: str | None = None,
    depth: PathLike | None = None,
    annotations: Sequence[str] = (),
    one_based: bool | None = None,
    decimal: str | None = None,
    worksheet: str | None = None,
) -> xr.DataArray:
    """Read a features x samples table.

    Parameters
    ----------
    path
        A text table with any common separator, plain or compressed; an Excel workbook; GCT;
        featureCounts output; a GEO series matrix; a GenomeStudio report; or MaxQuant's protein groups.
    samples
        A sample sheet, as a path or a DataFrame, matched by id. It must list every sample.
    features
        A table of feature annotations or a probe manifest, as a path or a DataFrame, joined by id.
    format
        ``"gct"``, ``"geo"``, ``"genomestudio"``, ``"maxquant"`` or ``"plain"``. By default a table is plain
        unless it has the marks of another.
    depth
        A second table, of total reads. ``path`` then holds methylated reads, and the result is levels
        from 0 to 1, NaN where there are no reads.
    annotations
        Columns of numbers that describe the features, beyond those known by name, such as ``Length``.
    one_based
        Whether starts count from 1. By default the headings of a known format settle it, or else bins that
        tile a chromosome; otherwise a table that starts with chromosome, start and end is zero-based, like
        BED, and any other is one-based.
    decimal
        The decimal mark, ``"."`` or ``","``. Needed only where every number is like ``1,234``.
    worksheet
        The worksheet of a workbook; by default the first that holds a table.

    Returns
    -------
    xarray.DataArray
        Dimensions ``(feature, sample)``, with every annotation as a coordinate; integers if every value
        is whole. Positions become ``chrom``, ``start`` and ``end``, zero-based and half-open.
    """
    check_choice("decimal", decimal, (None, ".", ","))
    check_choice("format", format, (None, *TABLES))
    declared = [annotations] if isinstance(annotations, str) else list(annotations)

    def open_table(source: PathLike) -> RawTable:
        return read_raw_table(
            source,
            may_be_numbers=lambda name: decimal != "," and name not in declared and not is_annotation(name),
            worksheet=worksheet,
        )

    def split(raw: RawTable, layout: Layout) -> Matrix:
        source = raw.path
        own = [_sample_id(name, layout, listed) for name in layout.samples]
        raw.header = [_sample_id(name, layout, listed) for name in raw.header]
        matrix = split_columns(raw, {*listed, *own}, declared + layout.annotations, decimal)
        if layout.not_measured is not None and (absent := matrix.values == layout.not_measured).any():
            matrix.values = np.where(absent, np.nan, matrix.values)
        bed_like = isinstance(matrix.features.index, pd.RangeIndex)
        matrix.features = with_positions(matrix.features, one_based, source, bed_like=bed_like)
        if bed_like and (unplaced := matrix.features[schema.CHROM].isna()).any():
            raise ValueError(f"Row {unplaced.argmax() + 1} of {source} has no position. Mend or remove it.")
        return matrix

    raw = open_table(path)
    for name in declared:
        check_choice("annotations", name, raw.header)
    layout = layout_of(TABLES, raw, format)
    sheet = None if samples is None else read_sheet(samples, _possible_ids(raw, layout))
    listed = _listed(sheet, _possible_ids(raw, layout) | set(raw.header))
    matrix = split(raw, layout)
    del raw  # as large as the values
    values, reads = matrix.values, None
    if depth is not None:
        totals = split(raw := open_table(depth), layout_of(TABLES, raw, None))
        del raw
        values, reads = _levels(matrix, totals, path, depth)
    notes = matrix.features if features is None else join_features(matrix.features, features, one_based)
    described = layout.sample_table().rename(index=lambda name: _sample_id(name, layout, listed))
    return from_matrix(values, _annotate(path, matrix.samples, sheet, listed, described), notes, depth=reads)


def _stems(name: str) -> list[str]:
    """What a sheet may call the column /data/a.sorted.bam: a.sorted.bam, a.sorted or a."""
    parts = re.split(r"[/\\]", name)[-1].split(".")
    is_alignment = parts[-1].lower() in ("bam", "sam", "cram", "bw", "bigwig")
    return [".".join(parts[:size]) for size in range(len(parts), 0, -1)] if is_alignment else []


def _possible_ids(raw: RawTable, layout: Layout) -> set[str]:
    names = layout.samples or [name for name in raw.header[1:] if name and not is_annotation(name)]
    return {id for name in names for id in (name, layout.samples.get(name, name), *_stems(name))}


def _listed(sheet: pd.DataFrame | None, names: set[str]) -> set[str]:
    """The ids in a sheet: its index or the column that has most of these names."""
    if sheet is None:
        return set()
    choices = [set(column.astype(str)) - {""} for column in (*(c for _, c in sheet.items()), sheet.index)]
    return max(choices, key=lambda ids: len(ids & names))


def _sample_id(heading: str, layout: Layout, listed: Collection[str]) -> str:
    """A column's name: the one that the sheet uses, or else the one that the format gives."""
    return next(
        (name for name in (heading, *_stems(heading)) if name in listed), layout.samples.get(heading, heading)
    )


def _annotate(
    path: PathLike, ids: pd.Index, sheet: pd.DataFrame | None, listed: set[str], described: pd.DataFrame
) -> pd.DataFrame:
    if ids.has_duplicates:
        raise ValueError(
            f"{path} has two columns called {listing(ids[ids.duplicated()].unique())}. "
            "Give it one header row, with a name for each sample."
        )
    table = pd.DataFrame(index=ids)
    if sheet is not None:
        try:
            table = match_sheet(sheet, ids)
        except ValueError as error:
            if ids.isin(listed).all():
                raise
            raise ValueError(
                f"{error} If that column of {path} is no sample, name it in annotations=."
            ) from None
    if described.columns.empty:
        return table
    return table.join(described.drop(columns=table.columns, errors="ignore"))


def _row_keys(matrix: Matrix) -> pd.Index:
    if isinstance(matrix.features.index, pd.RangeIndex):
        return pd.MultiIndex.from_frame(matrix.features[_POSITION].astype({schema.CHROM: object}))
    return matrix.features.index


def _label(key: Any) -> str:
    return "{}:{}-{}".format(*key) if isinstance(key, tuple) else repr(key)


def _levels(matrix: Matrix, totals: Matrix, path: PathLike, depth: PathLike) -> tuple[np.ndarray, np.ndarray]:
    """Methylation levels, and the reads behind them in the same order."""
    if len(absent := matrix.samples.difference(totals.samples)) or totals.samples.has_duplicates:
        raise ValueError(f"{depth} needs one column for each sample of {path}; it lacks {listing(absent)}.")
    reads = totals.values[:, totals.samples.get_indexer(matrix.samples)]
    keys, theirs = _row_keys(matrix), _row_keys(totals)
    if not keys.equals(theirs):
        rows = theirs.get_indexer(keys) if theirs.is_unique else np.full(len(keys), -1)
        if (rows < 0).any():
            raise ValueError(
                f"{depth} lacks or repeats rows of {path}, such as {_label(keys[rows.argmin()])}. "
                "Give both tables the same features."
            )
        reads = reads[rows]
    reads = np.where(np.isnan(matrix.values), 0, np.nan_to_num(reads, posinf=-1))
    if not is_whole(reads) or not 0 <= reads.min() <= reads.max() < 2**31:
        raise ValueError(f"{depth} does not hold whole numbers of reads. Pass the table of totals as depth=.")
    values = np.nan_to_num(matrix.values)
    are_reads = is_whole(values)
    if (wrong := (values < 0) | (values > (reads if are_reads else 1))).any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"Sample {matrix.samples[column]!r} has {values[row, column]:g} in {path} and "
            f"{reads[row, column]:g} in {depth}, at {_label(keys[row])}. The first must hold methylated "
            "reads, or levels from 0 to 1, and depth= the total reads."
        )
    levels = np.divide(values, reads if are_reads else 1, out=np.full(values.shape, np.nan), where=reads > 0)
    return levels, reads.astype(np.int32)
