"""Bismark's coverage files and cytosine reports, and MethylDackel's zero-based form of the former.

https://felixkrueger.github.io/Bismark/bismark/methylation_extraction/
https://github.com/dpryan79/MethylDackel#single-cytosine-methylation-metrics-extraction
"""

import re

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import Head
from tdfe_xr.io.genomic.callers.layout import (
    CONTEXTS,
    Layout,
    are_numeric,
    counts_explain,
    holds_only,
    in_order,
    lists_sites,
    spans,
)

_COVERAGE = in_order("chrom start end _ methylated unmethylated")


def _has_counts(head: Head) -> bool:
    return head.width == 6 and lists_sites(head, 0) and head.is_numeric(3) and counts_explain(head, 3, 4, 5)


def _is_merged(head: Head) -> bool:
    # Merged CpGs run from C to G, one-based. Only their six decimals tell them from zero-based sites.
    return (
        _has_counts(head)
        and bool((spans(head) == 1).all())
        and all(re.fullmatch(r"\d+[.,]\d{6}", text) for text in head.texts(3))
        and not (head.numbers(1).diff() == 1).any()
    )


def _is_report(head: Head) -> bool:
    # --ffs adds three columns of longer contexts.
    return (
        7 <= head.width <= 10
        and holds_only(head, 2, "+-")
        and are_numeric(head, 3, 4)
        and holds_only(head, 5, (*CONTEXTS, "CpG"))
    )


COVERAGE: Format[Head, Layout] = Format(
    lambda head: _has_counts(head) and bool((spans(head) == 0).all()),
    lambda _: Layout(_COVERAGE, one_based=True),
)
MERGED = Format(_is_merged, lambda _: Layout(_COVERAGE, one_based=True, merged=True))
ZERO_BASED: Format[Head, Layout] = Format(
    lambda head: _has_counts(head) and lists_sites(head), lambda _: Layout(_COVERAGE)
)
REPORT = Format(
    _is_report,
    lambda _: Layout(in_order("chrom start strand methylated unmethylated context"), one_based=True),
)
