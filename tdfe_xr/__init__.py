"""PCA- and tensor-decomposition-based feature extraction with an optimised SD."""

from tdfe_xr import accessors, datasets
from tdfe_xr.adapters.tree.layers import combine
from tdfe_xr.downstream.pseudobulk import pseudobulk
from tdfe_xr.io.genomic.coverage import read_coverage
from tdfe_xr.io.genomic.methylation import read_methylation
from tdfe_xr.io.store import load
from tdfe_xr.io.tables.matrix import read_table
from tdfe_xr.io.tables.quantifications import read_quantifications
from tdfe_xr.messages import TdfeWarning
from tdfe_xr.steps.labelled.matrix import from_matrix

__all__ = [
    "TdfeWarning",
    "accessors",
    "combine",
    "datasets",
    "from_matrix",
    "load",
    "pseudobulk",
    "read_coverage",
    "read_methylation",
    "read_quantifications",
    "read_table",
]
