"""Plain tables of calls: with named columns, DSS's, and bedGraph.

https://bioconductor.org/packages/DSS/
https://genome.ucsc.edu/goldenPath/help/bedgraph.html
"""

from collections.abc import Sequence
from dataclasses import replace

from tdfe_xr.io.formats import SKIPPED, Format, stated_places
from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import Layout, fixed, in_order, lists_sites
from tdfe_xr.io.positions import CHROM_NAMES, find_columns
from tdfe_xr.messages import listing

# The columns that can be named, with the plain names that a header may have for each
_HEADINGS = {
    "chrom": CHROM_NAMES,
    "pos": ("pos", "position", "base"),  # one-based
    "start": ("start", "chromstart"),  # zero-based
    "end": ("end", "chromend"),
    "strand": ("strand",),
    "context": ("context",),
    "depth": ("depth", "coverage", "n"),
    "methylated": ("methylated", "numcs", "x"),
    "unmethylated": ("unmethylated", "numts"),
    "fraction": ("fraction",),
    "percent": ("percent", "freqc"),
}
_MEASURES = (
    {"methylated", "unmethylated"},
    {"methylated", "depth"},
    {"fraction", "depth"},
    {"percent", "depth"},
)
_NEEDED = (
    "'chrom'; either 'pos' (from 1) or 'start' (from 0); and 'methylated' with 'unmethylated', or 'depth' "
    "with 'methylated', 'fraction' or 'percent'"
)


def _layout(places: dict[str, int]) -> Layout | None:
    """The layout of these named columns, if they give a position and a level."""
    measure = next((fields for fields in _MEASURES if fields <= set(places)), None)
    if measure is None or "chrom" not in places or ("pos" in places) == ("start" in places):
        return None
    unused = set().union(*_MEASURES) - measure
    used = {"start" if field == "pos" else field: at for field, at in places.items() if field not in unused}
    return Layout(used, one_based="pos" in places)


def from_columns(columns: Sequence[str]) -> Layout:
    """The layout that ``format=`` spells out."""
    if (layout := _layout(stated_places(columns, _HEADINGS))) is None:
        raise ValueError(
            f"format= lists the columns {listing(columns)}, but needs {_NEEDED}. "
            f"Write {SKIPPED!r} for the others."
        )
    return layout


def _from_header(file: BedLike) -> Layout | None:
    places = find_columns(file.header, _HEADINGS)
    layout = _layout(places)
    if layout is None or "pos" in places:
        return layout
    # People write "start" for either base. An end tells which: only one-based sites end where they start.
    if "end" not in places:
        return None
    return replace(
        layout, one_based=bool((file.numbers(places["start"]) == file.numbers(places["end"])).any())
    )


def _named(file: BedLike) -> Layout:
    if (layout := _from_header(file)) is None:
        raise ValueError(f"{file.path} needs a header with {_NEEDED}. Or list its columns in format=.")
    return layout


def _bedgraph(file: BedLike) -> Layout:
    if any("methylation counts" in line for line in file.preamble):
        raise ValueError(f"{file.path} holds depths, not levels. Run MethylDackel without --counts.")
    # Some write the one-based position twice, which no zero-based site can be.
    return Layout(in_order("chrom start end level"), one_based=bool((file.interval_widths() == 0).all()))


NAMED: Format[BedLike, Layout] = Format(lambda file: _from_header(file) is not None, _named)
# Without its header, DSS cannot be told from a table of methylated and unmethylated reads.
DSS = fixed(
    lambda file: file.header == ["chr", "pos", "n", "x"], "chrom start depth methylated", one_based=True
)
BEDGRAPH: Format[BedLike, Layout] = Format(
    lambda file: file.width == 4 and lists_sites(file, 0) and file.is_numeric(3), _bedgraph
)
