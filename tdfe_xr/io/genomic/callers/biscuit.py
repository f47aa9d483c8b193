"""BISCUIT's BED files of one sample: from ``vcf2bed``, with or without ``-e``, and from ``mergecg``.

https://huishenlab.github.io/biscuit/docs/methylextraction.html
"""

import re

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import Layout, in_order, lists_sites


def _is_merged(file: BedLike) -> bool:
    """Whether the last column gives the two strands that were merged, as in C:0.750:4,G:.:0."""
    return file.width == 6 and file.holds(5, "C:.*")


def _has_contexts(file: BedLike) -> bool:
    return file.width == 9 and file.holds(3, "[CG]") and file.holds(4, "CG|CHG|CHH|CN")


def _layout(file: BedLike) -> Layout:
    if _has_contexts(file):
        return Layout(in_order("chrom start end strand context _ _ fraction depth"))
    return Layout(in_order("chrom start end fraction depth"), merged=_is_merged(file))


def _recognises(file: BedLike) -> bool:
    if not (lists_sites(file) and (file.width == 5 or _is_merged(file) or _has_contexts(file))):
        return False
    places = _layout(file).places
    fraction, depth = file.numbers(places["fraction"]), file.numbers(places["depth"])
    reads = (fraction * depth).dropna()
    # Without decimals, a column of 0 and 1 could as well count reads.
    return (
        any(re.fullmatch(r"[01][.,]\d+", text) for text in file.texts(places["fraction"]))
        and len(reads) > 0
        and bool(fraction.max() <= 1 and ((reads - reads.round()).abs() <= depth[reads.index] / 100).all())
    )


BISCUIT = Format(_recognises, _layout)
