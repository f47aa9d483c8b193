"""bedMethyl: ENCODE's eleven columns, and the counts that modkit and modbam2bed add.

https://www.encodeproject.org/data-standards/wgbs/
https://nanoporetech.github.io/modkit/intro_pileup.html
https://github.com/epi2me-labs/modbam2bed
"""

import re

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import Layout, context_of, counts_explain, in_order, lists_sites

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


def _is_bedmethyl(file: BedLike) -> bool:
    return lists_sites(file) and file.holds(5, "[+.-]") and file.is_numeric(6, 7, 9, 10)


def _with_counts(file: BedLike, counts: dict[str, int]) -> Layout:
    motifs = {"context": 3} if any(map(_MOTIF.fullmatch, file.texts(3))) else {}
    # A site is listed once for each motif, and again for stray calls on the other strand.
    return Layout(
        _BED | motifs | counts, merged=file.holds(5, "[.]"), repeats_sites=True, context_of=_context_of_motif
    )


def _modbam2bed_counts(file: BedLike) -> dict[str, int]:
    # Its coverage includes reads without a call, so the depth is the sum of these.
    return {"methylated": 12, "unmethylated": 11} | ({"other": 15} if file.width >= 16 else {})


def _is_modbam2bed(file: BedLike) -> bool:
    counts = _modbam2bed_counts(file).values()
    return 14 <= file.width <= 16 and _is_bedmethyl(file) and counts_explain(file, 10, *counts)


def _is_encode(file: BedLike) -> bool:
    # gemBS adds two genotypes and their quality.
    return (file.width == 11 or (file.width == 14 and not file.is_numeric(11))) and _is_bedmethyl(file)


def _encode(file: BedLike) -> Layout:
    places = _BED | {"depth": 9, "percent": 10}
    if not set(map(modification_of, file.texts(3))) <= set(_CODES.values()):
        del places["modification"]  # the fourth column may be any name
    return Layout(places, repeats_sites=True)


MODKIT: Format[BedLike, Layout] = Format(
    lambda file: file.width >= 18 and _is_bedmethyl(file) and counts_explain(file, 10, 11, 12, 13),
    lambda file: _with_counts(file, {"depth": 9, "methylated": 11}),
)
MODBAM2BED = Format(_is_modbam2bed, lambda file: _with_counts(file, _modbam2bed_counts(file)))
ENCODE = Format(_is_encode, _encode)
