"""CGmap, from BS-Seeker2 and CGmapTools: one-based, with a G for a cytosine on the reverse strand.

https://github.com/BSSeeker/BSseeker2
"""

from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import fixed, states_level


def _recognises(file: BedLike) -> bool:
    return (
        file.width == 8
        and file.holds(1, "[CG]")
        and file.holds(3, "CG|CHG|CHH|--")
        and file.is_numeric(6, 7)
        and states_level(file.numbers(5), file.numbers(6) / file.numbers(7))
    )


CGMAP = fixed(_recognises, "chrom strand start context _ _ methylated depth", one_based=True)
