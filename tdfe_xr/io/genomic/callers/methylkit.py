"""methylKit's text files, and the columns of its tabix files and of ``getData``. All are one-based.

https://bioconductor.org/packages/methylKit/
"""

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import Head
from tdfe_xr.io.genomic.callers.layout import Layout, are_numeric, holds_only, in_order, lists_sites

_STRANDS = "FR+-*"
_TEXT_FIELDS = {"chr": "chrom", "base": "start", "strand": "strand", "coverage": "depth", "freqc": "percent"}
_TABIX_FIELDS = {
    "chr": "chrom",
    "start": "start",
    "end": "end",
    "strand": "strand",
    "coverage": "depth",
    "numcs": "methylated",
}


def _is_text(head: Head) -> bool:
    if set(_TEXT_FIELDS) <= set(head.header):
        return True
    # The first column joins the next two.
    return (
        head.width == 7
        and holds_only(head, 3, _STRANDS)
        and are_numeric(head, 2, 4, 5, 6)
        and all(row[0].startswith(row[1]) and row[0].endswith(row[2]) for row in head.rows if len(row) > 2)
    )


def _is_tabix(head: Head) -> bool:
    if set(_TABIX_FIELDS) <= set(head.header):
        return True
    # The counts are rounded from percentages, which leave out reads with neither C nor T.
    unexplained = head.numbers(4) - head.numbers(5) - head.numbers(6)
    return (
        head.width == 7
        and lists_sites(head, 0)
        and holds_only(head, 3, _STRANDS)
        and bool((unexplained.abs() <= 1 + head.numbers(4) / 10).mean() > 0.9)
    )


def _layout(head: Head, fields: dict[str, str], bare: str) -> Layout:
    if set(fields) <= set(head.header):
        return Layout({field: head.header.index(name) for name, field in fields.items()}, one_based=True)
    return Layout(in_order(bare), one_based=True)


TEXT = Format(_is_text, lambda head: _layout(head, _TEXT_FIELDS, "_ chrom start strand depth percent"))
TABIX = Format(
    _is_tabix, lambda head: _layout(head, _TABIX_FIELDS, "chrom start end strand depth methylated")
)
