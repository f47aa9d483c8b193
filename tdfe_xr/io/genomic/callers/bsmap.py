"""The table of BSMAP's methratio.py, one-based. Its depth and ratio are corrected for C/T variants.

https://github.com/zyndagj/BSMAPz
"""

from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import fixed, states_level


def _recognises(file: BedLike) -> bool:
    return (
        file.width == 12
        and file.holds(2, "[+-]")
        and file.holds(3, "CG|CHG|CHH")
        and file.is_numeric(4, 5, 6)
        and states_level(file.numbers(4), (file.numbers(6) / file.numbers(5)).clip(upper=1))
    )


BSMAP = fixed(_recognises, "chrom start strand context fraction effective_depth", one_based=True)
