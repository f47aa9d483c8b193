"""Sets of genomic intervals: peaks, regions, genes and chromosome lengths."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.genomic import gff
from tdfe_xr.io.genomic.bed_like import Head, find_column, read_blocks, read_head
from tdfe_xr.io.genomic.gff import ID, NAME
from tdfe_xr.io.positions import CHROM_NAMES, END_NAMES, START_NAMES, counts_from_one
from tdfe_xr.io.sheets import plain_name
from tdfe_xr.messages import listing

Intervals: TypeAlias = PathLike | pd.DataFrame

_COLUMNS = {
    schema.CHROM: (CHROM_NAMES, str),
    schema.START: (START_NAMES, int),
    schema.END: (END_NAMES, int),
    NAME: (("genename", "symbol", "externalgenename", "hgncsymbol", "gene", "name2", "name"), str),
    ID: (("geneid", "genestableid", "ensgene", "ensemblgeneid", "id"), str),
}
_POSITION = list(schema.POSITION)  # pandas takes a tuple for one label


def read_intervals(source: Intervals) -> pd.DataFrame:
    """``chrom``, ``start`` and ``end`` (zero-based, half-open), with ``name`` and ``id`` where given.

    The source is a table, a BED-like file, or a GTF or GFF3 file, of which the genes are taken. Tables
    count from 0, unless they have the headings of a format that counts from 1.
    """
    if isinstance(source, pd.DataFrame):
        return _from_table(source)
    if gff.recognises(source):
        return _checked(gff.read_genes(source), source)
    head = read_head(source)
    table = pd.concat(interval_blocks(head, interval_columns(head)), ignore_index=True)
    return table.astype({name: object for name in (NAME, ID) if name in table})


def describe(source: Any) -> str:
    """A source of intervals or lengths, as a message names it."""
    return "the given table" if isinstance(source, pd.DataFrame | pd.Series | Mapping) else str(source)


def _named_columns(header: list[str]) -> dict[str, tuple[int, type]]:
    places = {name: (find_column(header, aliases), kind) for name, (aliases, kind) in _COLUMNS.items()}
    return {name: (place, kind) for name, (place, kind) in places.items() if place is not None}


def interval_columns(head: Head) -> dict[str, tuple[int, type]]:
    """Where a file holds its intervals: as its header says, or else as in BED."""
    columns = _named_columns(head.header)
    if all(name in columns for name in _POSITION):
        return columns
    names = [*_POSITION, NAME][: max(head.width, 3)]
    return {name: (place, _COLUMNS[name][1]) for place, name in enumerate(names)}


def interval_blocks(head: Head, columns: Mapping[str, tuple[int, type]]) -> Iterator[pd.DataFrame]:
    """A file's intervals, in blocks."""
    return (_checked(_zero_based(block, head.header), head.path) for block in read_blocks(head, columns))


def _zero_based(table: pd.DataFrame, header: Iterable[Any]) -> pd.DataFrame:
    return table.assign(**{schema.START: table[schema.START] - 1}) if counts_from_one(header) else table


def _checked(table: pd.DataFrame, source: Intervals) -> pd.DataFrame:
    if not len(table):
        raise ValueError(f"There are no intervals in {describe(source)}.")
    if (wrong := (table[schema.END] < table[schema.START]) | (table[schema.START] < 0)).any():
        chrom, start, end = table.loc[wrong, _POSITION].iloc[0]
        raise ValueError(
            f"{chrom}:{start}-{end} in {describe(source)} is not an interval. The columns must be "
            "chromosome, start and end, with start <= end. A start is at least 0, or 1 in a one-based format."
        )
    return table


def _from_table(source: pd.DataFrame) -> pd.DataFrame:
    table = source.reset_index(allow_duplicates=True)
    columns = _named_columns([plain_name(name) for name in table.columns])
    if missing := [name for name in _POSITION if name not in columns]:
        raise ValueError(
            f"The table of intervals lacks {listing(missing)}. It has {listing(source.columns)}."
        )
    table = pd.DataFrame({name: table.iloc[:, place] for name, (place, _) in columns.items()})
    if NAME not in table and pd.api.types.is_string_dtype(source.index):
        table[NAME] = source.index.to_numpy()
    table = table.dropna(subset=_POSITION).reset_index(drop=True)
    table = table.astype({schema.CHROM: str, schema.START: "int64", schema.END: "int64"})
    return _checked(_zero_based(table, source.columns), source)


def read_lengths(source: PathLike | Mapping[str, int]) -> dict[str, int]:
    """Chromosome lengths from a mapping, a chrom.sizes file or a FASTA index."""
    if isinstance(source, Mapping | pd.Series):
        lengths = {str(name): int(length) for name, length in source.items()}
    else:
        table = pd.concat(read_blocks(read_head(source), {schema.CHROM: (0, str), "length": (1, int)}))
        lengths = dict(zip(table[schema.CHROM], table["length"].tolist(), strict=True))
    if min(lengths.values(), default=0) < 1:
        raise ValueError(f"chrom_sizes needs a name and a length above 0 in each row of {describe(source)}.")
    return lengths
