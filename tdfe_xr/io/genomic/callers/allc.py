"""ALLC, from methylpy and ALLCools: one-based, with the bases from each cytosine on as its context.

https://github.com/yupenghe/methylpy#output-format
"""

import re

from tdfe_xr.io.formats import Format
from tdfe_xr.io.genomic.bed_like import Head
from tdfe_xr.io.genomic.callers.layout import Layout, are_numeric, holds_only, in_order


def _recognises(head: Head) -> bool:
    # --add-snp-info adds two columns.
    return (
        head.width in (7, 9)
        and holds_only(head, 2, "+-")
        and all(re.fullmatch("C[A-Z]+", text.upper()) for text in head.texts(3))
        and are_numeric(head, 4, 5)
        and holds_only(head, 6, "01")
    )


ALLC = Format(
    _recognises, lambda _: Layout(in_order("chrom start strand context methylated depth"), one_based=True)
)
