"""Sample sheets and feature tables."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.parsing import ID_NAME, is_missing, is_number, matches, tidy, to_annotation, to_labels
from tdfe_xr.io.raw_table import RawTable, is_row_numbers, read_raw_table
from tdfe_xr.messages import listing, warn

Sheet: TypeAlias = PathLike | pd.DataFrame

_PATH = "path"
_SAMPLE_NAMES = ("sample", "sampleid", "samplename", "id", "name", "run")  # best first
_HEADINGS = (*_SAMPLE_NAMES, _PATH, "file", "group", "condition")
_OF_A_LANE = re.compile(r"(fastq|md5|lane|run|flowcell|experiment|read(group|count)|basecount).*")


def plain_name(name: Any) -> str:
    """A column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", str(name).lower())


def read_sheet(source: Sheet, ids: Collection[str] = ()) -> pd.DataFrame:
    """Read a sample sheet.

    Parameters
    ----------
    source
        A text table, an Excel workbook or a DataFrame.
    ids
        The samples that the sheet should list, if known. They tell a first sample from a header.

    Returns
    -------
    pandas.DataFrame
        One row a sample. Ids and numbers with leading zeros are text; other numbers are numbers.
    """
    if isinstance(source, pd.DataFrame):
        sheet = source.rename(columns=_strip, index=None if _is_counted(source) else _strip)
        for at, (_, column) in enumerate(source.items()):
            if pd.api.types.infer_dtype(column) == "string":
                sheet.isetitem(at, column.str.strip().array)
        return _merge_lanes(sheet, "the sample sheet")
    raw = read_raw_table(source)
    if name := _heading_beside_row_names(raw, ids):
        raw.demote_header()
        raw.header = ["", name]
    elif _lacks_header(raw, ids):
        raw.demote_header()
        raw.header = [schema.SAMPLE, "group", *[""] * len(raw.header)][: len(raw.header)]
        raw.header = _names(raw)
        warn(f"{source} has no header, so its columns are called {listing(raw.header)}. Add a header.")
    if ids:
        raw.take(~matches(raw.columns[0], "(?i:totals?:?)") | np.isin(raw.columns[0].to_pylist(), list(ids)))
    sheet = _to_frame(raw, schema.SAMPLE)
    for name, column in zip(sheet.columns[1:], raw.columns[1:], strict=True):
        where = f"Column {name!r} of {source}"
        if sheet[name].dtype == float and (alike := _equal_as_numbers(column, sheet[name])):
            sheet[name] = to_labels(column, is_missing(column))
            warn(
                f"{where} is read as labels, to keep {listing(alike)} apart. "
                "If they are one, spell them alike."
            )
        elif sheet[name].dtype == object and plain_name(name) != _PATH and not ID_NAME.search(name):
            _check_levels(where, sheet[name].dropna(), has_na=matches(column, "NA")[sheet[name].isna()].any())
    return _merge_lanes(sheet, source)


def _equal_as_numbers(column: Any, numbers: pd.Series) -> list[str]:
    """Labels such as 1.1 and 1.10, which one number would merge. 1 and 1.0 are that number."""
    spellings = pd.DataFrame({"text": column.to_pylist(), "number": numbers}).dropna().drop_duplicates()
    spellings = spellings[spellings["text"].str.fullmatch(r"[1-9]\d*[.,]\d*[1-9]0*")]
    return spellings.loc[spellings["number"].duplicated(keep=False), "text"].tolist()


def _merge_lanes(sheet: pd.DataFrame, where: Any) -> pd.DataFrame:
    """One row a sample, where a sheet has one for each FASTQ file, as nf-core's do.

    https://nf-co.re/rnaseq/docs/usage#samplesheet-input
    """
    names = {plain_name(name): name for name in sheet.columns}
    if not {schema.SAMPLE, "fastq1"} <= set(names):
        return sheet
    key = names[schema.SAMPLE]
    if not sheet[key].duplicated().any() or sheet.duplicated([key, names["fastq1"]]).any():
        return sheet
    samples, merged = sheet.groupby(key, sort=False, dropna=False, observed=True), sheet.drop_duplicates(key)
    for name in sheet.columns.drop(key):
        if (differs := samples[name].nunique(dropna=False) > 1).any():
            if not _OF_A_LANE.fullmatch(plain_name(name)):
                raise ValueError(
                    f"Sample {listing(differs.index[differs])} is listed twice in {where}, with different "
                    f"values of {name!r}. Make its lanes agree, or remove that column."
                )
            lanes = samples[name].agg(lambda column: ";".join(map(str, column.dropna())))
            merged = merged.assign(**{name: lanes.to_numpy()})
    return merged.reset_index(drop=_is_counted(sheet))


def _check_levels(where: str, labels: pd.Series, has_na: bool) -> None:
    """Warn of the slips that would change a design in silence."""
    levels = pd.Series(labels.unique(), dtype=object)
    folded = levels.astype(str).str.normalize("NFKC").str.casefold().str.rstrip(".")
    if len(alike := levels[folded.duplicated(keep=False)]):
        warn(f"{where} has {listing(alike)} as separate levels. If they are one, spell them alike.")
    if has_na and len(levels) and all(re.fullmatch("[A-Z]{2,3}", str(level)) for level in levels):
        warn(
            f"{where} has NA beside the codes {listing(levels)}. It is read as missing, so those samples "
            "drop out of a contrast. If it is a level, rename it; if not, empty its cells."
        )
    words = [level for level in levels if not is_number(level)]
    if 0 < 2 * len(words) < len(levels) and not any(re.match(r"0\d", level) for level in levels):
        warn(
            f"{where} is read as labels, because of {listing(words)}. If it is a quantity, empty such cells."
        )


def read_feature_table(source: Sheet) -> pd.DataFrame:
    """Read a table of feature annotations, such as a probe manifest."""
    if isinstance(source, pd.DataFrame):
        return source
    return _to_frame(read_raw_table(source), schema.FEATURE)


def read_file_sheet(source: Sheet) -> tuple[pd.DataFrame, list[Path]]:
    """Read a sheet that names one file a sample.

    Parameters
    ----------
    source
        A sheet with a column ``path``. Paths are relative to the sheet, or for a DataFrame to the
        working directory.

    Returns
    -------
    samples : pandas.DataFrame
        The other columns, indexed by sample id.
    paths : list of pathlib.Path
        Each sample's file, which exists.
    """
    sheet = read_sheet(source)
    in_memory = isinstance(source, pd.DataFrame)
    where, folder = ("the sample sheet", Path()) if in_memory else (source, Path(source).expanduser().parent)
    columns = {plain_name(name): name for name in reversed(sheet.columns)}
    if _PATH not in columns:
        raise ValueError(
            f"There is no column 'path' in {where}, only {listing(sheet.columns)}. "
            "Add one that gives each sample's file."
        )
    if sheet.empty:
        raise ValueError(f"There are no samples in {where}. Give it one row a sample.")
    files = sheet.pop(columns[_PATH])
    if schema.SAMPLE in columns or _is_counted(sheet):
        named = [columns[name] for name in _SAMPLE_NAMES if name in columns] or list(sheet.columns)
        if not named:
            raise ValueError(f"There are no sample ids in {where}. Add a column 'sample'.")
        sheet = sheet.set_index(named[0])
    ids = pd.Index([str(name) for name in sheet.index], dtype=object, name=schema.SAMPLE)
    if (blank := sheet.index.isna() | (ids == "")).any():
        raise ValueError(f"File {listing(files[blank])} has no sample id in {where}. Give it one.")
    if ids.has_duplicates:
        raise ValueError(
            f"Sample {listing(ids[ids.duplicated()].unique())} is listed twice in {where}. "
            "Give each its own id, in a column 'sample'."
        )
    if (blank := (files.isna() | (files == "")).to_numpy()).any():
        raise ValueError(f"Sample {listing(ids[blank])} has no path in {where}. Add it, or remove the row.")
    # Windows writes a relative path with backslashes.
    paths = [folder / os.path.expanduser(str(file).replace("\\", "/")) for file in files]
    if absent := [path for path in paths if not os.path.exists(path)]:
        base = "the working directory" if in_memory else "the sheet"
        raise ValueError(
            f"There is no file {listing(absent)}, which {where} lists. Paths are relative to {base}."
        )
    if (shared := pd.Index([path.resolve() for path in paths]).duplicated(keep=False)).any():
        raise ValueError(
            f"Samples {listing(ids[shared])} share the file {listing(files[shared].unique())} in {where}. "
            "Give each its own."
        )
    return sheet.set_axis(ids), paths


def _strip(label: Any) -> Any:
    return tidy(label) if isinstance(label, str) else label


def _is_counted(sheet: pd.DataFrame) -> bool:
    """Whether the index holds row numbers, perhaps filtered or shuffled, rather than ids."""
    return sheet.index.name is None and pd.api.types.is_integer_dtype(sheet.index)


def _heading_beside_row_names(raw: RawTable, ids: Collection[str]) -> str | None:
    """The one heading that R's write.table puts above two columns, which looks like a title."""
    above = raw.notes[-1] if raw.notes else []
    if len(raw.header) != 2 or len(above) != 1 or not re.fullmatch(r"\w[\w.]*", name := above[0].strip()):
        return None
    is_heading = plain_name(name) in _HEADINGS and not set(map(plain_name, raw.header)) & set(_HEADINGS)
    return name if is_heading or _lacks_header(raw, ids) else None


def _lacks_header(raw: RawTable, ids: Collection[str]) -> bool:
    """Whether the first row is a sample: it has a known id, or it looks like the rows below."""
    headings = [cell for cell in raw.header if plain_name(cell) in _HEADINGS]
    if any(cell in ids and cell not in headings for cell in raw.header):
        return True
    if headings or not raw.header[0]:
        return False
    columns = [column.to_pylist() for column in raw.columns]
    if any(cell in ids for column in columns for cell in column):
        return False
    shapes = [re.sub(r"\d+", "0", cell) for cell in (raw.header[0], *columns[0])]
    pairs = zip(raw.header, columns, strict=True)
    return shapes[0] in shapes[1:] or any(
        cell and (cell in column or is_number(cell)) for cell, column in pairs
    )


def _names(raw: RawTable) -> list[str]:
    return [name or f"column_{at + 1}" for at, name in enumerate(raw.header)]


def _to_frame(raw: RawTable, dim: str) -> pd.DataFrame:
    if len(raw.header) > 1 and is_row_numbers(raw.header[0], raw.columns[0]) and _holds_ids(raw, dim):
        del raw.header[0], raw.columns[0]
    raw.header[0] = raw.header[0] or ("" if dim in raw.header else dim)
    names = pd.Index(_names(raw))
    if names.has_duplicates:
        raise ValueError(
            f"{raw.path} has two columns called {listing(names[names.duplicated()].unique())}. "
            "Give it one header row, with a name for each column."
        )
    if not len(raw.columns[0]):
        raise ValueError(f"{raw.path} has a header but no rows. Export it again.")
    if unnamed := [name for name, given in zip(names[1:], raw.header[1:], strict=True) if not given]:
        warn(f"{raw.path} has columns with no name, now {listing(unnamed)}. Give it one full header row.")
    columns = {}
    is_unique = len(raw.columns[0].unique()) == len(raw.columns[0])
    first_holds_ids = is_unique and dim not in map(plain_name, names)
    for name, column in zip(names, raw.columns, strict=True):
        if plain_name(name) in (_PATH, dim) or (name == names[0] and first_holds_ids):
            columns[name] = to_labels(column)
        else:
            columns[name] = to_annotation(name, column, genes=dim == schema.FEATURE)
    return pd.DataFrame(columns, copy=False)


def _holds_ids(raw: RawTable, dim: str) -> bool:
    """Whether the second column can stand in for row numbers, which may otherwise be the ids."""
    return dim == schema.SAMPLE and plain_name(raw.header[1]) in (*_SAMPLE_NAMES, _PATH)
