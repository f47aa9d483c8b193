"""A table's position columns as zero-based, half-open coordinates."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_MASK, chrom_key
from tdfe_xr.io.sheets import plain_name

# Plain names, best first
CHROM_NAMES = (
    "chrom",
    "chr",
    "chromosome",
    "chromosomename",
    "chromosomescaffoldname",
    "seqnames",
    "seqname",
    "contig",
    "cpgchrm",
)
START_NAMES = ("start", "chromstart", "startposition", "genestartbp", "cpgbeg", "txstart")
END_NAMES = ("end", "chromend", "stop", "endposition", "geneendbp", "cpgend", "txend")
SITE_NAMES = ("pos", "position", "mapinfo")
POSITION_NAMES = {schema.CHROM: CHROM_NAMES, schema.START: START_NAMES, schema.END: END_NAMES}
UNPLACED = -1  # start and end of a feature without a position

# Sets of plain headings, any of which gives a format away
_HEADING_MARKS = {
    # https://genome.ucsc.edu/FAQ/FAQformat.html, and https://zwdzwd.github.io/InfiniumAnnotation
    "bed": [{"chromstart"}, {"txstart"}, {"cpgbeg"}],
    # https://bioconductor.org/packages/GenomicRanges/
    "granges": [{"seqnames"}],
    # https://macs3-project.github.io/MACS/docs/callpeak.html; the second is from before MACS 2
    "macs": [{"length", "pileup"}, {"length", "summit", "tags"}],
    # https://www.ensembl.org/info/data/biomart/; the others are biomaRt's and annotables' exports
    "biomart": [{"genestartbp"}, {"chromosomename", "startposition"}, {"ensgene", "entrez", "chr", "start"}],
    # and featureCounts: https://subread.sourceforge.net
    "saf": [{"geneid", "chr", "start", "end", "strand"}],
}


def marked_format(names: Iterable[Any]) -> str | None:
    """The format that these headings give away."""
    plain = set(map(plain_name, names))
    return next((name for name, marks in _HEADING_MARKS.items() if any(map(plain.issuperset, marks))), None)


def counts_from_one(names: Iterable[Any]) -> bool | None:
    """Whether the format with these headings counts positions from 1; None if the format is not known."""
    name = marked_format(names)
    return None if name is None else name != "bed"


def find_columns(names: Iterable[Any], aliases: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """The place of each field that the headings have, by the first of its plain names."""
    plain = list(map(plain_name, names))
    found = {field: [name for name in choices if name in plain] for field, choices in aliases.items()}
    return {field: plain.index(present[0]) for field, present in found.items() if present}


def position_columns(names: Iterable[Any]) -> list[Any]:
    """The columns that give chromosome, start and end, or chromosome and site; otherwise none."""
    names = list(names)
    places = find_columns(names, {**POSITION_NAMES, "site": SITE_NAMES})
    for fields in (schema.POSITION, (schema.CHROM, "site"), (schema.CHROM, schema.START)):
        if set(fields) <= set(places):
            return [names[places[field]] for field in fields]
    return []


def with_positions(
    table: pd.DataFrame, one_based: bool | None, where: Any, *, bed_like: bool
) -> pd.DataFrame:
    """The table with ``chrom``, ``start`` and ``end`` in place of its own position columns.

    ``one_based`` decides the base, or else the format. Where neither does and the numbers prove nothing,
    intervals are zero-based in a ``bed_like`` table, and everything else is one-based.
    """
    if not (names := position_columns(table.columns)):
        return table
    chrom, start, end = table[names[0]], table[names[1]], table[names[-1]]
    if pd.api.types.is_numeric_dtype(chrom):
        chrom = chrom.astype("category").map("{:.15g}".format, na_action="ignore").astype(object)
    if _lists_exons(chrom, start, end):
        chrom, start, end = _span_exons(chrom, start, end)
    starts, ends = _to_positions(start, where), _to_positions(end, where)
    codes, chroms = pd.factorize(chrom.astype(object))
    # Illumina puts a probe that it could not map at position 0, mostly of chromosome 0.
    on_zero = np.isin(codes, np.flatnonzero([chrom_key(name) == "0" for name in chroms]))
    unmapped = (ends == 0) & (on_zero | (plain_name(names[1]) == "mapinfo"))
    placed = (codes >= 0) & ~np.isnan(starts + ends) & ~unmapped
    codes, chroms = pd.factorize(chrom.astype(object).where(placed))
    if one_based is None:
        one_based = plain_name(names[1]) in SITE_NAMES or counts_from_one([table.index.name, *table])
    if one_based is not None:
        shift = (int(one_based), 0)
    elif len(names) == 2:
        shift = (int(not (starts[placed] == 0).any()), 0)
    else:
        shift = _infer_shift(codes[placed], starts[placed], ends[placed]) or (int(not bed_like), 0)
    starts = starts - shift[0]
    ends = starts + 1 if len(names) == 2 else ends + shift[1]
    if (wrong := placed & ((starts < 0) | (ends <= starts))).any():
        row = int(wrong.argmax())
        raise ValueError(
            f"{where} has the position {' '.join(str(table[name].iloc[row]) for name in names)}, which "
            f"cannot be {'one' if shift[0] else 'zero'}-based. Check the row, and one_based=."
        )
    located = table.drop(columns=names)
    located.insert(0, schema.CHROM, pd.Categorical.from_codes(codes, chroms), allow_duplicates=True)
    for at, (name, values) in enumerate([(schema.START, starts), (schema.END, ends)], 1):
        located.insert(at, name, np.where(placed, values, UNPLACED).astype(np.int64), allow_duplicates=True)
    return located


def _to_positions(column: pd.Series, where: Any) -> np.ndarray:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    is_position = (numbers == np.rint(numbers)) & (np.abs(numbers) < POSITION_MASK)
    if (wrong := column.notna().to_numpy() & ~is_position).any():
        raise ValueError(
            f"Column {column.name!r} of {where} has {str(column[wrong].iloc[0])!r}, which is not a position. "
            "Write whole numbers, with no separators."
        )
    return numbers


def _lists_exons(chrom: pd.Series, start: pd.Series, end: pd.Series) -> bool:
    if pd.api.types.is_numeric_dtype(start):
        return False
    sizes = np.array([column.map(str).str.count(";") for column in (chrom, start, end)])
    return bool(sizes.any() and (sizes == sizes[0]).all())


def _span_exons(chrom: pd.Series, start: pd.Series, end: pd.Series) -> tuple[pd.Series, ...]:
    """featureCounts lists every exon; a gene spans those on its first chromosome."""
    exons = pd.concat([column.astype(str).str.split(";") for column in (chrom, start, end)], axis=1)
    exons = exons.reset_index(drop=True).explode(list(exons.columns))
    first = exons[chrom.name].groupby(level=0).first()
    exons = exons[exons[chrom.name].to_numpy() == first.to_numpy()[exons.index]]
    starts, ends = (pd.to_numeric(exons[c.name], errors="coerce").groupby(level=0) for c in (start, end))
    return first, starts.min(), ends.max()


def _infer_shift(chrom: np.ndarray, start: np.ndarray, end: np.ndarray) -> tuple[int, int] | None:
    """What to take from starts and add to ends, where the intervals prove it."""
    order = np.lexsort((start, chrom))
    chrom, start, end = chrom[order], start[order], end[order]
    gaps = (start[1:] - end[:-1])[chrom[1:] == chrom[:-1]]
    if not len(gaps):
        return (0, 0) if (start == 0).any() else (1, 0) if (start == end).any() else None
    width = np.median(end - start) + 1
    # Bins run 0-1000, 1000-2000; or 1-1000, 1001-2000; or 0-999, 1000-1999. Some may be filtered out.
    if width > 2:
        if (start % (width - 1) == 0).all():
            return 0, 0
        if (start % width == 1).all():
            return 1, 0
        if (start % width == 0).all() and not (gaps == 0).any():
            return 0, 1
    if (start == 0).any():
        return 0, 0
    if (start == end).any() or (width > 2 and (gaps == 1).mean() > 0.5):
        return 1, 0
    return (0, 0) if (gaps == 0).mean() > 0.5 else None
