"""bedMethyl: ENCODE's eleven columns, and the counts that modkit and modbam2bed add.

https://www.encodeproject.org/data-standards/wgbs/
https://nanoporetech.github.io/modkit/intro_pileup.html
https://github.com/epi2me-labs/modbam2bed
"""

import re

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import Head
from tdfe_xr.io.genomic.callers.layout import (
    Layout,
    are_numeric,
    context_of,
    counts_explain,
    holds_only,
    in_order,
    lists_sites,
)

_BED = in_order("chrom start end modification _ strand")
_CODES = {"5mc": "m", "c": "m", "5hmc": "h", "6ma": "a"}
_MOTIF = re.compile(r"[^,]+,([A-Za-z]+),(\d{1,3})")  # a code, a motif and the modified base's place in it


def modification_of(name: str) -> str:
    """A modification's code, from any of its spellings."""
    code = name.split(",")[0].lower()
    return _CODES.get(code, code)


def _context_of_motif(name: str) -> str:
    motif = _MOTIF.fullmatch(name)
    bases = motif[1][int(motif[2]) :].upper() if motif else ""
    # A row that is not known to be a cytosine has no context to be left out for.
    return context_of(bases) if bases.startswith("C") else "CG"


def _is_bedmethyl(head: Head) -> bool:
    return lists_sites(head) and holds_only(head, 5, "+-.") and are_numeric(head, 6, 7, 9, 10)


def _with_counts(head: Head, counts: dict[str, int]) -> Layout:
    motifs = {"context": 3} if any(map(_MOTIF.fullmatch, head.texts(3))) else {}
    # A site is listed once for each motif, and again for stray calls on the other strand.
    return Layout(
        _BED | motifs | counts,
        merged=holds_only(head, 5, "."),
        repeats_sites=True,
        context_of=_context_of_motif,
    )


def _modbam2bed_counts(head: Head) -> dict[str, int]:
    # Its coverage includes reads without a call, so the depth is the sum of these.
    return {"methylated": 12, "unmethylated": 11} | ({"other": 15} if head.width >= 16 else {})


def _is_modbam2bed(head: Head) -> bool:
    counts = _modbam2bed_counts(head).values()
    return 14 <= head.width <= 16 and _is_bedmethyl(head) and counts_explain(head, 10, *counts)


def _is_encode(head: Head) -> bool:
    # gemBS adds two genotypes and their quality.
    return (head.width == 11 or (head.width == 14 and not head.is_numeric(11))) and _is_bedmethyl(head)


def _encode(head: Head) -> Layout:
    places = _BED | {"depth": 9, "percent": 10}
    if not set(map(modification_of, head.texts(3))) <= set(_CODES.values()):
        del places["modification"]  # the fourth column may be any name
    return Layout(places, repeats_sites=True)


MODKIT: Format[Head, Layout] = Format(
    lambda head: head.width >= 18 and _is_bedmethyl(head) and counts_explain(head, 10, 11, 12, 13),
    lambda head: _with_counts(head, {"depth": 9, "methylated": 11}),
)
MODBAM2BED = Format(_is_modbam2bed, lambda head: _with_counts(head, _modbam2bed_counts(head)))
ENCODE = Format(_is_encode, _encode)
