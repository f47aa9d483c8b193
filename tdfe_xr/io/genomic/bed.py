"""BED and its relatives: as intervals, such as peaks, as signal in a bedGraph, or as reads.

https://genome.ucsc.edu/goldenPath/help/bedgraph.html
https://genome.ucsc.edu/FAQ/FAQformat.html#format1
"""

from typing import NamedTuple

from tdfe_xr import schema
from tdfe_xr.io.formats import Format, places_of
from tdfe_xr.io.genomic.bed_like import BedLike, Columns
from tdfe_xr.io.genomic.gff import ID, NAME, STRAND
from tdfe_xr.io.positions import POSITION_NAMES, counts_from_one, find_columns, marked_format

VALUE = "value"
SUMMIT, SUMMIT_OFFSET = (
    "summit",
    "summit_offset",
)  # MACS gives a position, and narrowPeak bases from the start
HEADINGS = {
    **POSITION_NAMES,
    NAME: ("genename", "symbol", "externalgenename", "hgncsymbol", "gene", "name2", "name"),
    ID: ("geneid", "genestableid", "ensgene", "ensemblgeneid", "id"),
    STRAND: ("strand",),
    SUMMIT: ("abssummit",),
}
_BED_ORDER = (*schema.POSITION, NAME)


class Layout(NamedTuple):
    """The columns to read, and how their starts count."""

    columns: Columns
    one_based: bool


def _columns(file: BedLike, order: tuple[str, ...] = _BED_ORDER) -> Columns:
    """Where a file holds its intervals: as its header says, or else in this order."""
    places = find_columns(file.header, HEADINGS)
    if not set(schema.POSITION) <= set(places):
        places = places_of(
            [name for name in order if name in schema.POSITION or file.width > order.index(name)]
        )
        if STRAND not in places and file.width > 5 and file.holds(5, "[+.*-]"):
            places[STRAND] = 5
        if file.width == 10 and lists_peaks(file):
            places[SUMMIT_OFFSET] = 9
    kinds = {schema.START: int, schema.END: int, SUMMIT: float, SUMMIT_OFFSET: float}
    return {name: (at, kinds.get(name, str)) for name, at in places.items()}


def _one_based(name: str, order: tuple[str, ...] = _BED_ORDER) -> Format[BedLike, Layout]:
    return Format(
        lambda file: marked_format(file.header) == name, lambda file: Layout(_columns(file, order), True)
    )


def _is_bed(file: BedLike) -> bool:
    """Whether there is no header, or one with BED's names or in BED's order."""
    places = find_columns(file.header, POSITION_NAMES)
    if len(places) < 3:
        return (not file.header or file.follows_remark) and file.is_numeric(1, 2)
    first = int(file.header[0] == "")  # after R's row names
    in_order = list(places.values()) == [first, first + 1, first + 2]
    return in_order or schema.CHROM in file.header or marked_format(file.header) == "bed"


def _track(file: BedLike, **columns: tuple[int, type]) -> Layout:
    positions = {name: _columns(file)[name] for name in schema.POSITION}
    return Layout(positions | columns, bool(counts_from_one(file.header)))


def _fourth(file: BedLike) -> int:
    """The place after the end, which a column of row names may have moved."""
    return _columns(file)[schema.END][0] + 1


def _has_intervals(file: BedLike) -> bool:
    return file.is_numeric(_columns(file)[schema.START][0], _columns(file)[schema.END][0])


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


GRANGES, MACS, BIOMART = map(_one_based, ("granges", "macs", "biomart"))
SAF = _one_based("saf", (ID, *schema.POSITION, STRAND))
INTERVALS: Format[BedLike, Layout] = Format(_is_bed, lambda file: Layout(_columns(file), False))
BEDGRAPH: Format[BedLike, Layout] = Format(
    _is_bedgraph, lambda file: _track(file, value=(_fourth(file), float))
)
READS = Format(_lists_reads, _track)


def with_strands(file: BedLike, layout: Layout) -> Layout:
    """The layout of reads that are to be extended."""
    place = _columns(file).get(STRAND, (_fourth(file) + 2,))[0]
    if not file.holds(place, "[+-]"):
        raise ValueError(
            f"extend= needs each read's strand, and {file.path} has no column of + and -. Give BED with six "
            "columns, or leave out extend= if these are whole fragments."
        )
    return layout._replace(columns={**layout.columns, STRAND: (place, str)})
