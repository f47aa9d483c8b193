"""BISCUIT's BED files of one sample: from ``vcf2bed``, with or without ``-e``, and from ``mergecg``.

https://huishenlab.github.io/biscuit/docs/methylextraction.html
"""

import re

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import Head
from tdfe_xr.io.genomic.callers.layout import CONTEXTS, Layout, holds_only, in_order, lists_sites


def _is_merged(head: Head) -> bool:
    """Whether the last column gives the two strands that were merged, as in C:0.750:4,G:.:0."""
    return head.width == 6 and all(text.startswith("C:") for text in head.texts(5))


def _has_contexts(head: Head) -> bool:
    return head.width == 9 and holds_only(head, 3, "CG") and holds_only(head, 4, (*CONTEXTS, "CN"))


def _layout(head: Head) -> Layout:
    if _has_contexts(head):
        return Layout(in_order("chrom start end strand context _ _ fraction depth"))
    return Layout(in_order("chrom start end fraction depth"), merged=_is_merged(head))


def _recognises(head: Head) -> bool:
    if not (lists_sites(head) and (head.width == 5 or _is_merged(head) or _has_contexts(head))):
        return False
    places = _layout(head).places
    fraction, depth = head.numbers(places["fraction"]), head.numbers(places["depth"])
    reads = (fraction * depth).dropna()
    # Without decimals, a column of 0 and 1 could as well count reads.
    return (
        any(re.fullmatch(r"[01][.,]\d+", text) for text in head.texts(places["fraction"]))
        and len(reads) > 0
        and bool(fraction.max() <= 1 and ((reads - reads.round()).abs() <= depth[reads.index] / 100).all())
    )


BISCUIT = Format(_recognises, _layout)
