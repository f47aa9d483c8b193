"""Where the features of any labelled object lie."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_BITS, Genome, merge_spans
from tdfe_xr.io.genomic.intervals import Intervals, describe
from tdfe_xr.messages import listing
from tdfe_xr.steps.labelled.labels import to_column

BLOCK = 2**20  # features whose positions are worked on at once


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
    return _located([obj.coords.variables[name] for name in schema.POSITION], genome, wanted)


def _located(
    variables: list[xr.Variable], genome: Genome, wanted: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    chrom, start, end = (pd.Series(to_column(variable), copy=False) for variable in variables)
    placed = (chrom.notna() & (start >= 0) & end.notna()).to_numpy(bool, na_value=False)
    rows = np.flatnonzero(placed if wanted is None else placed & wanted)
    kept = slice(None) if len(rows) == len(placed) else rows
    chrom = pd.Categorical(chrom.array[kept])
    # Coded as they come, the loci ascend in any data that are sorted within each chromosome.
    genome.codes(chrom.categories[pd.unique(chrom.codes)])
    origins = genome.origins(chrom)
    starts, ends = (origins + np.asarray(column.array[kept], np.int64) for column in (start, end))
    return rows, starts, np.maximum(ends, starts + 1)


@dataclass(frozen=True)
class Sites:
    """The features that have a position, in genomic order. A site's number in that order is its *place*.

    ``rows`` has each site's row in the data, and is None if that is its place, as in a whole genome.
    """

    genome: Genome
    rows: np.ndarray | None
    starts: np.ndarray
    widths: np.ndarray

    @classmethod
    def of(cls, obj: xr.DataArray | xr.Dataset, wanted: np.ndarray | None = None) -> "Sites":
        genome, size = Genome(), obj.sizes[feature_dim(obj)]
        starts, widths, placed, count = np.empty(size, np.int64), [], np.zeros(size, bool), 0
        for at in range(0, max(size, 1), BLOCK):
            block = slice(at, at + BLOCK)
            variables = [obj.coords.variables[name][block] for name in schema.POSITION]
            rows, first, last = _located(variables, genome, None if wanted is None else wanted[block])
            placed[rows + at], starts[count : count + len(rows)] = True, first
            last -= first
            widths.append(last.astype(np.min_scalar_type(-last.max(initial=1) - 1)))
            count += len(rows)
        starts, width = starts[:count], np.concatenate(widths)
        if (starts[1:] >= starts[:-1]).all():
            return cls(genome, None if count == size else np.flatnonzero(placed), starts, width)
        order = np.argsort(starts, kind="stable")
        return cls(genome, np.flatnonzero(placed)[order], starts[order], width[order])

    def __len__(self) -> int:
        return len(self.starts)

    def ends(self, places: Any = slice(None)) -> np.ndarray:
        return self.starts[places] + self.widths[places]

    def rows_at(self, places: np.ndarray) -> np.ndarray:
        return places if self.rows is None else self.rows[places]

    def column(self, fit: xr.Dataset, name: str) -> np.ndarray:
        """A per-feature variable, by place."""
        values = fit.variables[name].values
        return values if self.rows is None else values[self.rows]

    def within(self, lefts: np.ndarray, rights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each interval, the first place that starts in it, and one past the last."""
        return np.searchsorted(self.starts, lefts), np.searchsorted(self.starts, rights)

    def cluster_edges(self, max_gap: int) -> np.ndarray:
        """The first place of each chain of sites with no wider gap, and last the number of sites."""
        edges, reach = [], -max_gap - 1
        for at in range(0, len(self), BLOCK):
            block = slice(at, at + BLOCK)
            reached = np.maximum.accumulate(np.append(reach, self.ends(block)))
            edges.append(at + np.flatnonzero(self.starts[block] - reached[:-1] > max_gap))
            reach = reached[-1]
        return np.concatenate([*edges, [len(self)]])


def spread(first: np.ndarray, stop: np.ndarray) -> np.ndarray:
    """The numbers of all these ranges, one range after another."""
    sizes = stop - first
    return np.arange(sizes.sum()) + np.repeat(stop - np.cumsum(sizes), sizes)


def touching(starts: np.ndarray, ends: np.ndarray, lefts: np.ndarray, rights: np.ndarray) -> np.ndarray:
    """Which features share a base with any of the intervals."""
    if not len(lefts):
        return np.zeros(len(starts), bool)
    lefts, rights = merge_spans(lefts, rights)
    return np.append(lefts, np.iinfo(np.int64).max).take(np.searchsorted(rights, starts, "right")) < ends


def require_shared(genome: Genome, features: np.ndarray, others: np.ndarray, source: Intervals) -> None:
    """Refuse intervals that lie on none of the features' chromosomes."""
    ours, theirs = (np.flatnonzero(np.bincount(loci >> POSITION_BITS)) for loci in (features, others))
    if not np.isin(ours, theirs).any():
        names = np.array(genome.names, dtype=object)
        raise ValueError(
            f"The features lie on {listing(names[ours], 4)}, and the intervals of {describe(source)} on "
            f"{listing(names[theirs], 4)}. Use intervals on the same chromosomes, named alike."
        )
