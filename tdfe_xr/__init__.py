"""PCA- and tensor-decomposition-based feature extraction with an optimised SD."""

import gc

# Loading the libraries makes many objects and no garbage, so collecting meanwhile only costs time.
_was_collecting = gc.isenabled()
gc.disable()
try:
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
finally:
    if _was_collecting:
        gc.enable()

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
