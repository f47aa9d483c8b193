"""Text files of coverage: signal in a bedGraph, or reads in a BED file.

https://genome.ucsc.edu/goldenPath/help/bedgraph.html
https://genome.ucsc.edu/FAQ/FAQformat.html#format1
"""

from tdfe_xr import schema
from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import BedLike, Columns
from tdfe_xr.io.genomic.intervals import interval_columns

VALUE = "value"


def _positions(file: BedLike) -> Columns:
    return {name: column for name, column in interval_columns(file).items() if name in schema.POSITION}


def _fourth(file: BedLike) -> int:
    """The place after the end, which a column of row names may have moved."""
    return _positions(file)[schema.END][0] + 1


def _has_intervals(file: BedLike) -> bool:
    return file.is_numeric(_positions(file)[schema.START][0], _positions(file)[schema.END][0])


def _is_bedgraph(file: BedLike) -> bool:
    return _has_intervals(file) and file.width == _fourth(file) + 1 and file.is_numeric(_fourth(file))


def lists_peaks(file: BedLike) -> bool:
    """Whether this is narrowPeak or broadPeak, with a signal where BED repeats the start."""
    return file.width in (9, 10) and file.is_numeric(6) and not file.numbers(6).equals(file.numbers(1))


def _lists_reads(file: BedLike) -> bool:
    """Whether there is a strand, or else a name or nothing, where other tables have values."""
    if not _has_intervals(file) or lists_peaks(file) or "bedgraph" in "".join(file.preamble).lower():
        return False
    name = _fourth(file)
    if file.width > name + 2:
        is_bedmethyl = file.width >= name + 8 and bool((file.numbers(2) - file.numbers(1)).max() <= 2)
        return file.holds(name + 2, "[+.*-]") and not is_bedmethyl
    return not file.is_numeric(name)


BEDGRAPH: Format[BedLike, Columns] = Format(
    _is_bedgraph, lambda file: {**_positions(file), VALUE: (_fourth(file), float)}
)
READS = Format(_lists_reads, _positions)
