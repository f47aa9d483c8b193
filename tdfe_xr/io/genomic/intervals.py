"""Sets of genomic intervals: peaks, regions, genes and chromosome lengths."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_BITS, POSITION_MASK, Genome
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.formats import layout_of
from tdfe_xr.io.genomic import bed, gff
from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.gff import ID, NAME, STRAND
from tdfe_xr.io.positions import find_columns, marked_format
from tdfe_xr.io.registry import INTERVALS
from tdfe_xr.messages import check_choice, listing

Intervals: TypeAlias = PathLike | pd.DataFrame

_REMEDY = "For peaks, that is peaks_format=. 'bed' counts from 0, and the others from 1."
_STRANDS = {"+": 1, "1": 1, "+1": 1, "-": -1, "-1": -1}
_POSITION = list(schema.POSITION)  # pandas takes a tuple for one label


def read_intervals(source: Intervals, format: str | None = None) -> pd.DataFrame:
    """``chrom``, ``start`` and ``end`` (zero-based, half-open), with whichever of these are given:
    ``name``, ``id``, ``strand`` and ``summit``.

    The source is a DataFrame, a BED-like file, or a GTF or GFF3 file, of which the genes are taken. A
    DataFrame counts from 0, unless ``format`` or its headings are those of a format that counts from 1.
    """
    check_choice("format", format, (None, *INTERVALS))
    if isinstance(source, pd.DataFrame):
        return _from_table(source, format)
    if gff.recognises(source):
        return _checked(gff.read_genes(source), source)
    file = BedLike(source)
    table = pd.concat(interval_blocks(file, layout_of(INTERVALS, file, format, _REMEDY)), ignore_index=True)
    return table.astype({name: object for name in (NAME, ID, STRAND) if name in table})


def strands(table: pd.DataFrame) -> np.ndarray:
    """1 for the forward strand, -1 for the reverse, and 0 where it is not known."""
    if STRAND not in table:
        return np.zeros(len(table), np.int8)
    codes, levels = pd.factorize(table[STRAND])
    signs = [
        _STRANDS.get(str(level).strip().removesuffix(".0").replace("\u2212", "-"), 0) for level in levels
    ]
    return np.array([*signs, 0], np.int8)[codes]


def clipped(loci: np.ndarray, near: np.ndarray, genome: Genome) -> np.ndarray:
    """Loci that were moved from ``near``, kept on its chromosome."""
    codes = near >> POSITION_BITS
    lengths = np.array([genome.lengths.get(code, POSITION_MASK) for code in range(len(genome.names))])
    return np.clip(loci, codes << POSITION_BITS, (codes << POSITION_BITS) + lengths[codes] - 1)


def describe(source: Any) -> str:
    """A source of intervals or lengths, as a message names it."""
    return "the given table" if isinstance(source, pd.DataFrame | pd.Series | Mapping) else str(source)


def interval_blocks(file: BedLike, layout: bed.Layout) -> Iterator[pd.DataFrame]:
    """A file's intervals, in blocks."""
    return (_checked(block, file.path, layout.one_based) for block in file.blocks(layout.columns))


def _checked(table: pd.DataFrame, source: Intervals, one_based: bool = False) -> pd.DataFrame:
    """The intervals as zero-based ones."""
    if one_based:
        table[schema.START] = table[schema.START] - 1
    if bed.SUMMIT in table:
        table[bed.SUMMIT] = table[bed.SUMMIT] - one_based
    if bed.SUMMIT_OFFSET in table:  # -1 where none was called
        offsets = table.pop(bed.SUMMIT_OFFSET)
        table[bed.SUMMIT] = table[schema.START] + offsets.where(offsets >= 0)
    if not len(table):
        raise ValueError(f"There are no intervals in {describe(source)}.")
    if (wrong := (table[schema.END] < table[schema.START]) | (table[schema.START] < 0)).any():
        chrom, start, end = table.loc[wrong, _POSITION].iloc[0]
        raise ValueError(
            f"{chrom}:{start}-{end} in {describe(source)} is not an interval. The columns must be "
            "chromosome, start and end, with start <= end. A start is at least 0, or 1 in a one-based format."
        )
    return table


def _from_table(source: pd.DataFrame, format: str | None) -> pd.DataFrame:
    table = source.reset_index(allow_duplicates=True)
    places = find_columns(table.columns, bed.HEADINGS)
    if missing := [name for name in _POSITION if name not in places]:
        raise ValueError(
            f"The table of intervals lacks {listing(missing)}. It has {listing(source.columns)}."
        )
    table = pd.DataFrame({name: table.iloc[:, place] for name, place in places.items()})
    if NAME not in table and pd.api.types.is_string_dtype(source.index):
        table[NAME] = source.index.to_numpy()
    table = table.dropna(subset=_POSITION).reset_index(drop=True)
    table = table.astype({schema.CHROM: str, schema.START: "int64", schema.END: "int64"})
    format = format or marked_format(source.columns)
    return _checked(table, source, one_based=format not in (None, "bed"))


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
