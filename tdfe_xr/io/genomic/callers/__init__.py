"""The formats of methylation calls."""

from collections.abc import Sequence

from tdfe_xr.io.formats import recognise, unknown_layout
from tdfe_xr.io.genomic.bed_like import Head
from tdfe_xr.io.genomic.callers import (
    allc,
    bedmethyl,
    biscuit,
    bismark,
    bsmap,
    cgmap,
    methylkit,
    pacbio,
    plain,
)
from tdfe_xr.io.genomic.callers.layout import Layout
from tdfe_xr.messages import check_choice

# In the order in which they are tried. Formats whose columns confirm each other come before a plain header,
# and the header outweighs those that go by their looks.
FORMATS = {
    "methylkit": methylkit.TEXT,
    "methylkit_tabix": methylkit.TABIX,
    "dss": plain.DSS,
    "bismark": bismark.COVERAGE,
    "bismark_merged": bismark.MERGED,
    "methyldackel": bismark.ZERO_BASED,
    "modkit": bedmethyl.MODKIT,
    "modbam2bed": bedmethyl.MODBAM2BED,
    "pb_cpg": pacbio.PB_CPG,
    "cgmap": cgmap.CGMAP,
    "bsmap": bsmap.BSMAP,
    "plain": plain.NAMED,
    "cytosine_report": bismark.REPORT,
    "bedmethyl": bedmethyl.ENCODE,
    "allc": allc.ALLC,
    "biscuit": biscuit.BISCUIT,
    "bedgraph": plain.BEDGRAPH,
}


def layout_of(head: Head, format: str | Sequence[str] | None) -> Layout:
    """How to read a file: as the named format, by the named columns, or as its content shows."""
    if format is not None and not isinstance(format, str):
        return plain.from_columns(format)
    name = format or recognise(FORMATS, head)
    if name is None:
        raise unknown_layout(
            head.path,
            head.rows[0],
            FORMATS,
            "For a plain table of single sites, list its columns, as in "
            "format=['chrom', 'pos', 'methylated', 'unmethylated'].",
        )
    check_choice("format", name, FORMATS)
    return FORMATS[name].layout(head)
