"""pb-CpG-tools' BED files. A row is a whole CpG, at the position of its C.

https://github.com/PacificBiosciences/pb-CpG-tools
"""

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import Head
from tdfe_xr.io.genomic.callers.layout import Layout, are_numeric, holds_only, in_order, lists_sites


def _recognises(head: Head) -> bool:
    # The model's pileup has nine columns, and the count's has ten.
    return (
        head.width in (9, 10)
        and lists_sites(head)
        and holds_only(head, 4, ("Total", "hap1", "hap2"))
        and are_numeric(head, 5, 6, 7)
    )


PB_CPG = Format(_recognises, lambda _: Layout(in_order("chrom start end _ _ depth methylated"), merged=True))
