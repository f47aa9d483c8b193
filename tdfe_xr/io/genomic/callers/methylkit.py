"""methylKit's text files, and the columns of its tabix files and of ``getData``. All are one-based.

https://bioconductor.org/packages/methylKit/
"""

from collections.abc import Callable

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import Layout, in_order, lists_sites

_STRANDS = "[FR+*-]"
_TEXT_HEADINGS = ["chr", "base", "strand", "coverage", "freqc"]
_TABIX_HEADINGS = ["chr", "start", "end", "strand", "coverage", "numcs"]


def _is_text(file: BedLike) -> bool:
    # The first column joins the next two.
    return (
        file.width == 7
        and file.holds(3, _STRANDS)
        and file.is_numeric(2, 4, 5, 6)
        and all(row[0].startswith(row[1]) and row[0].endswith(row[2]) for row in file.rows if len(row) > 2)
    )


def _is_tabix(file: BedLike) -> bool:
    # The counts are rounded from percentages, which leave out reads with neither C nor T.
    unexplained = file.numbers(4) - file.numbers(5) - file.numbers(6)
    return (
        file.width == 7
        and lists_sites(file, 0)
        and file.holds(3, _STRANDS)
        and bool((unexplained.abs() <= 1 + file.numbers(4) / 10).mean() > 0.9)
    )


def _format(evidence: Callable[[BedLike], bool], headings: list[str], fields: str) -> Format[BedLike, Layout]:
    """A format whose fields are under these headings, or else in this order."""

    def has_headings(file: BedLike) -> bool:
        return set(headings) <= set(file.header)

    def layout(file: BedLike) -> Layout:
        places = in_order(fields)
        if has_headings(file):
            places = dict(zip(places, map(file.header.index, headings), strict=True))
        return Layout(places, one_based=True)

    return Format(lambda file: has_headings(file) or evidence(file), layout)


TEXT = _format(_is_text, _TEXT_HEADINGS, "_ chrom start strand depth percent")
TABIX = _format(_is_tabix, _TABIX_HEADINGS, "chrom start end strand depth methylated")
