"""Sets of genomic intervals: peaks, regions, genes and chromosome lengths."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.formats import places_of
from tdfe_xr.io.genomic import gff
from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.gff import ID, NAME
from tdfe_xr.io.positions import POSITION_NAMES, counts_from_one, find_columns
from tdfe_xr.messages import listing

Intervals: TypeAlias = PathLike | pd.DataFrame

_HEADINGS = {
    **POSITION_NAMES,
    NAME: ("genename", "symbol", "externalgenename", "hgncsymbol", "gene", "name2", "name"),
    ID: ("geneid", "genestableid", "ensgene", "ensemblgeneid", "id"),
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
    file = BedLike(source)
    table = pd.concat(interval_blocks(file, interval_columns(file)), ignore_index=True)
    return table.astype({name: object for name in (NAME, ID) if name in table})


def describe(source: Any) -> str:
    """A source of intervals or lengths, as a message names it."""
    return "the given table" if isinstance(source, pd.DataFrame | pd.Series | Mapping) else str(source)


def interval_columns(file: BedLike) -> dict[str, tuple[int, type]]:
    """Where a file holds its intervals: as its header says, or else as in BED."""
    places = find_columns(file.header, _HEADINGS)
    if not set(_POSITION) <= set(places):
        places = places_of([*_POSITION, NAME][: max(file.width, 3)])
    return {
        name: (place, int if name in (schema.START, schema.END) else str) for name, place in places.items()
    }


def interval_blocks(file: BedLike, columns: Mapping[str, tuple[int, type]]) -> Iterator[pd.DataFrame]:
    """A file's intervals, in blocks."""
    return (_checked(_zero_based(block, file.header), file.path) for block in file.blocks(columns))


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
    places = find_columns(table.columns, _HEADINGS)
    if missing := [name for name in _POSITION if name not in places]:
        raise ValueError(
            f"The table of intervals lacks {listing(missing)}. It has {listing(source.columns)}."
        )
    table = pd.DataFrame({name: table.iloc[:, place] for name, place in places.items()})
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
        table = pd.concat(BedLike(source).blocks({schema.CHROM: (0, str), "length": (1, int)}))
        lengths = dict(zip(table[schema.CHROM], table["length"].tolist(), strict=True))
    if min(lengths.values(), default=0) < 1:
        raise ValueError(f"chrom_sizes needs a name and a length above 0 in each row of {describe(source)}.")
    return lengths
