"""The table of BSMAP's methratio.py, one-based. Its depth and ratio are corrected for C/T variants.

https://github.com/zyndagj/BSMAPz
"""

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import Head
from tdfe_xr.io.genomic.callers.layout import (
    CONTEXTS,
    Layout,
    are_numeric,
    holds_only,
    in_order,
    states_level,
)


def _recognises(head: Head) -> bool:
    return (
        head.width == 12
        and holds_only(head, 2, "+-")
        and holds_only(head, 3, CONTEXTS)
        and are_numeric(head, 4, 5, 6)
        and states_level(head.numbers(4), (head.numbers(6) / head.numbers(5)).clip(upper=1))
    )


BSMAP = Format(
    _recognises,
    lambda _: Layout(in_order("chrom start strand context fraction effective_depth"), one_based=True),
)
