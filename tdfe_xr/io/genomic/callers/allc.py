"""ALLC, from methylpy and ALLCools: one-based, with the bases from each cytosine on as its context.

https://github.com/yupenghe/methylpy#output-format
"""

from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import fixed


def _recognises(file: BedLike) -> bool:
    # --add-snp-info adds two columns.
    return (
        file.width in (7, 9)
        and file.holds(2, "[+-]")
        and file.holds(3, "C[A-Z]+")
        and file.is_numeric(4, 5)
        and file.holds(6, "[01]")
    )


ALLC = fixed(_recognises, "chrom start strand context methylated depth", one_based=True)
