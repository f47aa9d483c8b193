"""CGmap, from BS-Seeker2 and CGmapTools: one-based, with a G for a cytosine on the reverse strand.

https://github.com/BSSeeker/BSseeker2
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
        head.width == 8
        and holds_only(head, 1, "CG")
        and holds_only(head, 3, (*CONTEXTS, "--"))
        and are_numeric(head, 6, 7)
        and states_level(head.numbers(5), head.numbers(6) / head.numbers(7))
    )


CGMAP = Format(
    _recognises, lambda _: Layout(in_order("chrom strand start context _ _ methylated depth"), one_based=True)
)
