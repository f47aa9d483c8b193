"""Text files of coverage: signal in a bedGraph, or reads in a BED file.

https://genome.ucsc.edu/goldenPath/help/bedgraph.html
https://genome.ucsc.edu/FAQ/FAQformat.html#format1
"""

from tdfe_xr import schema
from tdfe_xr.io.formats import Format, recognise, unknown_layout
from tdfe_xr.io.genomic.bed_like import Columns, Head
from tdfe_xr.io.genomic.intervals import interval_columns

VALUE = "value"


def _positions(head: Head) -> Columns:
    return {name: column for name, column in interval_columns(head).items() if name in schema.POSITION}


def _fourth(head: Head) -> int:
    """The place after the end, which a column of row names may have moved."""
    return _positions(head)[schema.END][0] + 1


def _has_intervals(head: Head) -> bool:
    return all(head.is_numeric(_positions(head)[name][0]) for name in (schema.START, schema.END))


def _is_bedgraph(head: Head) -> bool:
    return _has_intervals(head) and head.width == _fourth(head) + 1 and head.is_numeric(_fourth(head))


def _lists_peaks(head: Head) -> bool:
    """Whether this is narrowPeak or broadPeak, with a signal where BED repeats the start."""
    return head.width in (9, 10) and head.is_numeric(6) and not head.numbers(6).equals(head.numbers(1))


def _lists_reads(head: Head) -> bool:
    """Whether there is a strand, or else a name or nothing, where other tables have values."""
    if not _has_intervals(head) or _lists_peaks(head) or "bedgraph" in "".join(head.preamble).lower():
        return False
    name = _fourth(head)
    if head.width > name + 2:
        is_bedmethyl = head.width >= name + 8 and bool((head.numbers(2) - head.numbers(1)).max() <= 2)
        return set(head.texts(name + 2)) <= set("+-.*") and not is_bedmethyl
    return not head.is_numeric(name)


FORMATS: dict[str, Format[Head, Columns]] = {
    "bedgraph": Format(_is_bedgraph, lambda head: {**_positions(head), VALUE: (_fourth(head), float)}),
    "bed": Format(_lists_reads, _positions),
}


def columns_of(head: Head, format: str | None) -> Columns:
    """The columns to read: the position, and the value unless the rows are reads."""
    if name := format or recognise(FORMATS, head):
        return FORMATS[name].layout(head)
    if _lists_peaks(head):
        raise ValueError(f"{head.path} lists peaks, not reads or signal. Pass it as peaks=.")
    raise unknown_layout(
        head.path,
        head.rows[0],
        FORMATS,
        "bigWig and BAM need no name. Use read_table for counts, and read_methylation for methylation.",
    )
