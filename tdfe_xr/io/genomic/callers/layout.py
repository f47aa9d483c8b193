"""What a format of methylation calls declares, and the evidence that several formats share."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from tdfe_xr.io.formats import Format, places_of
from tdfe_xr.io.genomic.bed_like import BedLike

_NOT_G = "[ACTHMWY]"  # in IUPAC's codes
CONTEXTS = {"CG": "CP?G", "CHG": f"C{_NOT_G}G", "CHH": f"C{_NOT_G}{_NOT_G}"}  # and how their bases start
WIDEST_SITE = 3  # both strands of a CHG
FIELD_TYPES: dict[str, type] = {
    "chrom": str,
    "start": int,
    "end": int,
    "strand": str,
    "context": str,
    "modification": str,
    "depth": int,
    "effective_depth": float,
    "methylated": int,
    "unmethylated": int,
    "other": int,  # reads with another modification
    "fraction": float,
    "percent": float,
    "level": float,  # a fraction or a percentage
}


def context_of(bases: str) -> str:
    """The context of the cytosine that these bases start with; the bases if they leave it open."""
    return next((name for name, pattern in CONTEXTS.items() if re.match(pattern, bases.upper())), bases)


@dataclass(frozen=True)
class Layout:
    """Where a file keeps each field, and what its rows mean."""

    places: dict[str, int]
    one_based: bool = False
    merged: bool = False  # each row is known to hold both strands of a CpG
    repeats_sites: bool = False
    context_of: Callable[[str], str] = context_of


def in_order(fields: str) -> dict[str, int]:
    """The places of fields that are written from left to right, with ``_`` for an unused column."""
    return places_of(fields.split())


def fixed(evidence: Callable[[BedLike], bool], fields: str, **traits: Any) -> Format[BedLike, Layout]:
    """A format whose fields are always in this order."""
    return Format(evidence, lambda _: Layout(in_order(fields), **traits))


def lists_sites(file: BedLike, narrowest: int = 1) -> bool:
    """Whether the second and third columns are the ends of single sites."""
    widths = file.interval_widths()
    return bool(len(widths) and widths.between(narrowest, WIDEST_SITE).mean() > 0.9)


def states_level(stated: pd.Series, level: pd.Series) -> bool:
    """Whether a column is this level, as a fraction or a percentage, up to rounding."""
    wrong = ((stated - 100 * level).abs() > 1) & ((stated - level).abs() > 0.01)
    return bool(wrong.mean() < 0.05)


def counts_explain(file: BedLike, stated: int, methylated: int, *others: int) -> bool:
    """Whether one column is the share of the methylated reads among the counts in these columns."""
    counts = [file.numbers(place) for place in (methylated, *others)]
    return file.is_numeric(methylated, *others) and states_level(
        file.numbers(stated), counts[0] / sum(counts)
    )
