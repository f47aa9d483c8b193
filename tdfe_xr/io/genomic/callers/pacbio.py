"""pb-CpG-tools' BED files. A row is a whole CpG, at the position of its C.

https://github.com/PacificBiosciences/pb-CpG-tools
"""

from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import fixed, lists_sites


def _recognises(file: BedLike) -> bool:
    # The model's pileup has nine columns, and the count's has ten.
    return (
        file.width in (9, 10)
        and lists_sites(file)
        and file.holds(4, "Total|hap1|hap2")
        and file.is_numeric(5, 6, 7)
    )


PB_CPG = fixed(_recognises, "chrom start end _ _ depth methylated", merged=True)
