"""A features x samples table as a labelled array."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io.cells import is_whole
from tdfe_xr.io.columns import Matrix, is_annotation, split_columns
from tdfe_xr.io.geo import describe_samples
from tdfe_xr.io.grid import Grid, read_grid
from tdfe_xr.io.positions import UNPLACED, locate, position_columns
from tdfe_xr.io.sheets import Sheet, read_feature_table, read_sheet
from tdfe_xr.io.text import PathLike
from tdfe_xr.messages import check_choice, listing, warn
from tdfe_xr.steps.matrix import from_matrix, match_features, match_sheet

_VERSION = r"^((?:ENS[A-Z]+|[NX][MR]_)\d+)\.\d+"
_POSITION = list(schema.POSITION)  # pandas takes a tuple for one label


def read_table(
    path: PathLike,
    samples: Sheet | None = None,
    features: Sheet | None = None,
    *,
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
        featureCounts output; or a GEO series matrix.
    samples
        A sample sheet, as a path or a DataFrame, matched by id. It must list every sample.
    features
        A table of feature annotations or a probe manifest, as a path or a DataFrame, joined by id.
    depth
        A second table, of total reads. ``path`` then holds methylated reads, and the result is levels
        from 0 to 1, NaN where there are no reads.
    annotations
        Columns of numbers that describe the features, beyond those known by name, such as ``Length``.
    one_based
        Whether starts count from 1. By default bins that tile a chromosome settle it; otherwise a table
        that starts with chromosome, start and end is zero-based, like BED, and any other is one-based.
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
    declared = [annotations] if isinstance(annotations, str) else list(annotations)

    def open_grid(source: PathLike) -> Grid:
        return read_grid(
            source,
            may_be_numbers=lambda name: decimal != "," and name not in declared and not is_annotation(name),
            worksheet=worksheet,
        )

    def split(source: PathLike, grid: Grid) -> tuple[Matrix, pd.DataFrame | None]:
        described, own = describe_samples(source, grid)
        _shorten_paths(grid, listed)
        known = listed if described is None else {*listed, *described.index}
        matrix = split_columns(source, grid, known, declared + own, decimal)
        bed_like = isinstance(matrix.features.index, pd.RangeIndex)
        matrix.features = locate(matrix.features, one_based, source, bed_like=bed_like)
        if bed_like and (unplaced := matrix.features[schema.CHROM].isna()).any():
            raise ValueError(f"Row {unplaced.argmax() + 1} of {source} has no position. Mend or remove it.")
        return matrix, described

    grid = open_grid(path)
    for name in declared:
        check_choice("annotations", name, grid.header)
    sheet = None if samples is None else read_sheet(samples, _possible_ids(grid))
    listed = _listed(sheet, grid)
    matrix, described = split(path, grid)
    del grid  # as large as the values
    values, reads = matrix.values, None
    if depth is not None:
        values, reads = _levels(matrix, split(depth, open_grid(depth))[0], path, depth)
    notes = matrix.features if features is None else join_features(matrix.features, features, one_based)
    return from_matrix(values, _annotate(path, matrix.samples, sheet, described), notes, depth=reads)


def without_versions(ids: Any) -> Any:
    """Ensembl and RefSeq ids without their versions. Other ids, such as AT1G01010.1, need their suffix."""
    return ids.astype(str).str.replace(_VERSION, r"\1", regex=True)


def join_features(notes: pd.DataFrame, source: Sheet, one_based: bool | None = None) -> pd.DataFrame:
    """Add the columns of a feature table, by id."""
    where = "the feature table" if isinstance(source, pd.DataFrame) else source
    if isinstance(notes.index, pd.RangeIndex):
        raise ValueError(f"The data have positions but no ids, so {where} cannot be joined. Drop features=.")
    table, ids = read_feature_table(source), notes.index
    if ids[:100].str.match("ENS|[NX][MR]_").any():
        ids = without_versions(ids)
        table = table.set_axis(_comparable(table.index, ids)).apply(_comparable, args=[ids])
    adds_positions = position_columns(table.columns) and not position_columns(notes.columns)
    if adds_positions:
        table = locate(table, one_based, where, bed_like=position_columns(table)[0] == table.columns[0])
    elif schema.CHROM in notes:
        table = table.drop(columns=position_columns(table.columns))
    extra = match_features(table, ids).set_axis(notes.index)
    if extra.shape[1] and 2 * (blank := extra.isna().all(axis=1)).sum() > len(extra):
        warn(
            f"{blank.sum()} of {len(extra)} features, such as {listing(notes.index[blank][:3])}, are not in "
            f"{where}. Check that it is for the same platform or release."
        )
    if adds_positions:
        for name in (schema.START, schema.END):
            extra[name] = extra[name].fillna(UNPLACED).astype(np.int64)
    return pd.concat([notes, extra.drop(columns=notes.columns, errors="ignore")], axis=1)


def _comparable(labels: Any, ids: pd.Index) -> Any:
    """An index or a column without versions, if it holds these ids; otherwise as it is."""
    if not any(re.match(_VERSION, str(label)) for label in labels.array[:100]):
        return labels
    return plain if (plain := without_versions(labels)).isin(ids).any() else labels


def _stems(name: str) -> list[str]:
    """What a sheet may call the column /data/a.sorted.bam: a.sorted.bam, a.sorted or a."""
    parts = re.split(r"[/\\]", name)[-1].split(".")
    is_alignment = parts[-1].lower() in ("bam", "sam", "cram", "bw", "bigwig")
    return [".".join(parts[:size]) for size in range(len(parts), 0, -1)] if is_alignment else []


def _possible_ids(grid: Grid) -> set[str]:
    names = [name for name in grid.header[1:] if name and not is_annotation(name)]
    return {stem for name in names for stem in (name, *_stems(name))}


def _listed(sheet: pd.DataFrame | None, grid: Grid) -> set[str]:
    """The ids in a sheet: its index or the column that names most of the table's columns."""
    if sheet is None:
        return set()
    names = _possible_ids(grid) | set(grid.header[:1])
    choices = [set(column.astype(str)) - {""} for column in (*(c for _, c in sheet.items()), sheet.index)]
    return max(choices, key=lambda ids: len(ids & names))


def _shorten_paths(grid: Grid, listed: Collection[str]) -> None:
    """Give the columns that are named after alignment files the names that the sheet uses."""
    grid.header = [next((s for s in (name, *_stems(name)) if s in listed), name) for name in grid.header]


def _annotate(
    path: PathLike, ids: pd.Index, sheet: pd.DataFrame | None, described: pd.DataFrame | None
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
            if "twice" in str(error):
                raise
            raise ValueError(
                f"{error} If that column of {path} is no sample, name it in annotations=."
            ) from None
    if described is None:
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
    if not is_whole(reads) or reads.min() < 0:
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
