"""Sets of genomic intervals: peaks, regions, genes and chromosome lengths."""

import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any, TypeAlias
from urllib.parse import unquote

import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.positions import CHROM_NAMES, END_NAMES, START_NAMES
from tdfe_xr.io.records import Head, find_column, read_blocks, read_head
from tdfe_xr.io.sheets import plain_name
from tdfe_xr.io.text import PathLike, open_text
from tdfe_xr.messages import listing

Intervals: TypeAlias = PathLike | pd.DataFrame

NAME, ID = "name", "id"
_COLUMNS = {
    schema.CHROM: (CHROM_NAMES, str),
    schema.START: ((*START_NAMES, "txstart"), int),
    schema.END: ((*END_NAMES, "txend"), int),
    NAME: (("genename", "symbol", "gene", "name2", "name"), str),
    ID: (("geneid", "genestableid", "ensgene", "id"), str),
}
_POSITION = list(schema.POSITION)  # pandas takes a tuple for one label
_GFF_ROW = re.compile(r"([^\t]*\t){3}\d+\t\d+\t[^\t]*\t[-+.?]\t[012.]\t")
_GFF_ATTRIBUTE = re.compile(r'([^\s=;"]+)(?:=([^;]*)|\s+"+([^"]*)"|\s+([^;]*))')


def read_intervals(source: Intervals) -> pd.DataFrame:
    """``chrom``, ``start`` and ``end`` (zero-based, half-open), with ``name`` and ``id`` where given.

    The source is a table, a BED-like file, or a GTF or GFF3 file, of which the genes are taken.
    """
    if isinstance(source, pd.DataFrame):
        return _from_table(source)
    with open_text(source) as stream:
        is_gff = any(map(_GFF_ROW.match, islice((line for line in stream if line[0] != "#"), 20)))
    if is_gff:
        return _checked(_read_genes(source), source)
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
    return (_checked(block, head.path) for block in read_blocks(head, columns))


def _checked(table: pd.DataFrame, source: Intervals) -> pd.DataFrame:
    if not len(table):
        raise ValueError(f"There are no intervals in {describe(source)}.")
    if (wrong := (table[schema.END] < table[schema.START]) | (table[schema.START] < 0)).any():
        chrom, start, end = table.loc[wrong, _POSITION].iloc[0]
        raise ValueError(
            f"{chrom}:{start}-{end} in {describe(source)} is not an interval. The columns must be "
            "chromosome, start and end, with 0 <= start <= end."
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
    return _checked(table.astype({schema.CHROM: str, schema.START: "int64", schema.END: "int64"}), source)


def _read_genes(path: PathLike) -> pd.DataFrame:
    genes = pd.DataFrame(_gff_records(path, genes_only=True), columns=[*_POSITION, NAME, ID])
    if len(genes):
        return genes
    # Some files list only transcripts or exons; a gene then spans its parts.
    parts = pd.DataFrame(_gff_records(path, genes_only=False), columns=genes.columns)
    parts[ID] = parts[ID].fillna(parts[NAME]).fillna(parts.index.to_series().astype(str))
    spans = {schema.START: "min", schema.END: "max", NAME: "first"}
    return parts.groupby([schema.CHROM, ID], sort=False).agg(spans).reset_index()


def _gff_records(path: PathLike, genes_only: bool) -> Iterator[tuple[Any, ...]]:
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if line.startswith("##FASTA"):
                return
            if line.startswith(("#", "track ", "browser ")) or not line.strip():
                continue
            fields = line.split("\t")
            if len(fields) < 9 or not (fields[3].isdecimal() and fields[4].isdecimal()):
                raise ValueError(
                    f"{path}, line {number}, is not a GTF or GFF3 row: {line[:80]!r}. Remove it."
                )
            if genes_only and not fields[2].lower().endswith("gene"):  # also ncRNA_gene and pseudogene
                continue
            found = _GFF_ATTRIBUTE.findall(fields[8].strip())
            tags = {tag: unquote(escaped) or quoted or bare for tag, escaped, quoted, bare in found}
            name = tags.get("gene_name") or tags.get("Name") or tags.get("gene")
            identifier = tags.get("gene_id") or tags.get("ID") or tags.get("Parent")
            yield fields[0], int(fields[3]) - 1, int(fields[4]), name, identifier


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
