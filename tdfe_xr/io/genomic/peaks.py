"""The peaks to measure: one set as it is, or the consensus of several."""

from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import Genome, merge_spans
from tdfe_xr.io.genomic.bed import SUMMIT
from tdfe_xr.io.genomic.intervals import NAME, Intervals, clipped, describe, read_intervals


def peak_table(
    genome: Genome, peaks: Any, format: str | None, min_samples: int, summit_width: int | None
) -> pd.DataFrame:
    """``chrom``, ``start`` and ``end``; for one set its names as ``peak``, and for a list ``n_called``."""
    several = isinstance(peaks, list | tuple | pd.Series)
    sets = [_read(genome, source, format) for source in (peaks if several else [peaks])]
    if not sets:
        raise ValueError("peaks= is an empty list. Give it at least one file, or leave it out for bins.")
    if min_samples > len(sets):
        raise ValueError(
            f"min_samples={min_samples} is more than the {len(sets)} peak sets. Give peaks= a list, with one "
            "set for each sample."
        )
    found = _consensus(sets, min_samples) if several else sets[0]
    starts, ends, summits = (found.pop(name).to_numpy() for name in (schema.START, schema.END, SUMMIT))
    if summit_width:
        starts = summits - summit_width // 2
        starts, ends = (
            clipped(starts, summits, genome),
            clipped(starts + summit_width - 1, summits, genome) + 1,
        )
    table = genome.table(starts, ends).assign(**{name: column.to_numpy() for name, column in found.items()})
    return table.sort_values([schema.CHROM, schema.START], ignore_index=True) if several else table


def _read(genome: Genome, source: Intervals, format: str | None) -> pd.DataFrame:
    """One set, with loci for positions."""
    given = read_intervals(source, format)
    starts, ends = genome.spans(given)
    genome.check_ends(ends, describe(source))
    if (starts == ends).any():
        raise ValueError(f"A peak in {describe(source)} has no width. BED ends lie one past the last base.")
    widths = ends - starts
    offsets = (given.get(SUMMIT, np.nan) - given[schema.START]).to_numpy(float)
    offsets = np.where((offsets >= 0) & (offsets < widths), offsets, widths // 2).astype(np.int64)
    table = pd.DataFrame({schema.START: starts, schema.END: ends, SUMMIT: starts + offsets})
    is_named = NAME in given and not given[NAME].isin(["", "."]).all()
    return table.assign(peak=given[NAME].to_numpy()) if is_named else table


def _consensus(sets: list[pd.DataFrame], min_samples: int) -> pd.DataFrame:
    called = pd.concat([table.assign(source=number) for number, table in enumerate(sets)], ignore_index=True)
    starts, ends = merge_spans(called[schema.START].to_numpy(), called[schema.END].to_numpy())
    grouped = called.groupby(np.searchsorted(starts, called[schema.START], "right") - 1)
    # The lower median is a summit that was called, where the mean of two might lie in the valley between.
    by_summit, sizes = np.sort(called[SUMMIT]), grouped.size().to_numpy()
    summits = by_summit[np.cumsum(sizes) - sizes + (sizes - 1) // 2]
    counts = grouped["source"].nunique().to_numpy()
    if counts.max() < min_samples:
        raise ValueError(
            f"No peak is in {min_samples} of the sets; the most is {counts.max()}. Lower min_samples=."
        )
    table = pd.DataFrame({schema.START: starts, schema.END: ends, SUMMIT: summits, "n_called": counts})
    return table[counts >= min_samples]
