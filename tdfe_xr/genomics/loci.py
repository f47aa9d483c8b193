"""Where the features of any labelled object lie."""

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_BITS, Genome
from tdfe_xr.io.genomic.intervals import Intervals, describe
from tdfe_xr.messages import listing
from tdfe_xr.steps.labelled.labels import to_column


def feature_dim(obj: xr.DataArray | xr.Dataset) -> str:
    """The dimension that has genomic positions."""
    if missing := [name for name in schema.POSITION if name not in obj.coords]:
        raise ValueError(
            f"This needs each feature's position, but there is no coordinate {listing(missing)}. Give the "
            "features chrom, start and end, as with read_table(..., features=manifest)."
        )
    return str(obj.coords.variables[schema.CHROM].dims[0])


def locate(
    obj: xr.DataArray | xr.Dataset, genome: Genome, wanted: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that have a position, of all or of those wanted, with their start and end loci."""
    feature_dim(obj)
    variables = [obj.coords.variables[name] for name in schema.POSITION]
    chrom, start, end = (pd.Series(to_column(variable), copy=False) for variable in variables)
    placed = (chrom.notna() & (start >= 0) & end.notna()).to_numpy(bool, na_value=False)
    rows = np.flatnonzero(placed if wanted is None else placed & wanted)
    origins = genome.origins(chrom.array[rows])
    starts, ends = (origins + np.asarray(column.array[rows], np.int64) for column in (start, end))
    return rows, starts, np.maximum(ends, starts + 1)


def require_shared(genome: Genome, features: np.ndarray, others: np.ndarray, source: Intervals) -> None:
    """Refuse intervals that lie on none of the features' chromosomes."""
    ours, theirs = (np.flatnonzero(np.bincount(loci >> POSITION_BITS)) for loci in (features, others))
    if not np.isin(ours, theirs).any():
        names = np.array(genome.names, dtype=object)
        raise ValueError(
            f"The features lie on {listing(names[ours], 4)}, and the intervals of {describe(source)} on "
            f"{listing(names[theirs], 4)}. Use intervals on the same chromosomes, named alike."
        )
