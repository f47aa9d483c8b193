"""Every format, under its name in ``format=``. Those of one reader are tried from top to bottom."""

from tdfe_xr.io.genomic import bed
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
from tdfe_xr.io.tables import count_files, gct, genomestudio, geo, layout, maxquant

# read_table
TABLES = {
    "gct": gct.GCT,
    "geo": geo.SERIES_MATRIX,
    "genomestudio": genomestudio.GENOMESTUDIO,
    "maxquant": maxquant.MAXQUANT,
    "plain": layout.PLAIN,
}

# read_quantifications
COUNT_FILES = {
    "salmon": count_files.SALMON,
    "kallisto": count_files.KALLISTO,
    "rsem_isoforms": count_files.RSEM_ISOFORMS,
    "rsem": count_files.RSEM,
    "gdc": count_files.GDC,
    "featurecounts": count_files.FEATURECOUNTS,
    "star": count_files.STAR,
    "htseq": count_files.HTSEQ,
}

# read_methylation. Formats whose columns confirm each other come before a plain header, and the header
# outweighs those that go by their looks.
CALLS = {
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

# read_coverage, for files that are text
TRACKS = {"bedgraph": bed.BEDGRAPH, "bed": bed.READS}

# peaks=, annotate_genes and overlap
INTERVALS = {
    "granges": bed.GRANGES,
    "macs": bed.MACS,
    "biomart": bed.BIOMART,
    "saf": bed.SAF,
    "bed": bed.INTERVALS,
}
