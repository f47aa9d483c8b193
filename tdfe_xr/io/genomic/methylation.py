"""Per-sample methylation calls as one matrix of levels, with their depths."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_BITS, POSITION_MASK, Genome, run_starts
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.genomic.callers.layout import CONTEXTS
from tdfe_xr.io.genomic.calls import Calls, read_calls
from tdfe_xr.io.sheets import read_file_sheet
from tdfe_xr.io.store.workspace import Workspace, workspace
from tdfe_xr.messages import check_choice, listing, progress, warn
from tdfe_xr.steps.labelled.matrix import from_matrix
from tdfe_xr.steps.stored.warned import keeps_warnings

_PIECE = 2**13


@keeps_warnings()
def read_methylation(
    sheet: Any,
    *,
    format: str | Sequence[str] | None = None,
    min_depth: int = 1,
    pool_strands: bool = False,
    context: str = "CG",
    modification: str = "m",
    percent: bool | str | None = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> xr.DataArray:
    """Read one file of methylation calls for each sample, over the union of their sites.

    The files may come from Bismark, MethylDackel, modkit, modbam2bed, pb-CpG-tools, BISCUIT, BSMAP,
    methylKit or DSS, or be bedMethyl, ALLC, CGmap, bedGraph or a plain table, and may be compressed.

    Parameters
    ----------
    sheet
        A sample sheet, as a file or a DataFrame, with a ``path`` column relative to the sheet. Its other
        columns become sample annotations.
    format
        The format of every file, such as ``"dss"``, or the columns of a plain table from left to right, such
        as ``["chrom", "pos", "methylated", "unmethylated"]``. By default each file is recognised by its
        content, and refused if that does not settle it.
    min_depth
        A site with fewer reads in a sample, after any pooling, is missing there.
    pool_strands
        Add up the two strands of each CpG. Where files state no strand, adjacent sites are paired over all
        samples together. Needed where some files hold whole CpGs and others single strands.
    context
        The sites to take from files that state a context: ``"CG"``, ``"CHG"``, ``"CHH"`` or ``"all"``.
    modification
        The code to take from modkit and modbam2bed files: ``"m"`` for 5mC, ``"h"`` for 5hmC, and so on.
    percent
        Whether four-column bedGraphs hold percentages, or a column of the sheet that says so for each file.
        By default they do if each has a value above 1, and do not if none has.
    store
        Stream into this Zarr store, in memory that does not grow with the samples, and open it lazily.
    overwrite
        Replace the store if it exists.

    Returns
    -------
    xarray.DataArray
        Levels from 0 to 1 as ``(feature, sample)``, NaN where uncovered. The sites are in genomic order,
        with ``chrom``, ``start`` and ``end`` (zero-based, half-open). If every file has read counts, the
        coordinate ``depth`` holds them, with 0 where the level is missing.
    """
    check_choice("context", context, (*CONTEXTS, "all"))
    if pool_strands and context != "CG":
        raise ValueError("Only CpGs have two strands to pool. Leave out pool_strands= or context=.")
    samples, paths = read_file_sheet(sheet)
    genome, cohort = Genome(), _Cohort(min_depth, pool_strands)
    in_percent = _in_percent(samples, percent)
    with workspace(store, overwrite) as work:
        for sample, path in enumerate(progress(paths, "Reading")):
            work.put(
                sample,
                cohort.add(read_calls(path, genome, context, modification, format), path, in_percent[sample]),
            )
        cohort.warn_of_lost_depths()
        if pool_strands:
            cohort.pool(work)
        loci = cohort.loci
        if not len(loci):
            raise ValueError(f"No site has {min_depth} or more reads in any sample. Lower min_depth.")
        order = _genomic_order(loci, genome)
        shape = (len(loci), len(paths))
        levels = work.matrix(schema.DATA, shape, np.float32)
        depth_type = np.uint16 if cohort.deepest <= np.iinfo(np.uint16).max else np.uint32
        depths = None if cohort.without_depth else work.matrix(schema.DEPTH, shape, depth_type)
        for sample in progress(range(len(paths)), "Joining"):
            calls = work.take(sample)
            rows = _search(loci, calls["loci"])
            level = np.divide(calls["methylated"], calls["depth"], dtype=np.float32)
            levels[:, sample] = _scatter(level, rows, np.full(len(loci), np.nan, np.float32))[order]
            if depths is not None:
                depths[:, sample] = _scatter(calls["depth"], rows, np.zeros(len(loci), depth_type))[order]
        widths = 1 + _is_among(loci, cohort.cpgs) if pool_strands else min(cohort.widths)
        sites = genome.table(loci[order], (loci + widths)[order])
        return work.deliver(from_matrix(levels, samples, sites, depth=depths))


def _in_percent(samples: pd.DataFrame, percent: bool | str | None) -> list[bool | None]:
    """For each file, whether it is said to hold percentages."""
    if not isinstance(percent, str):
        return [percent] * len(samples)
    check_choice("percent", percent, samples.columns)
    if not pd.api.types.is_bool_dtype(samples[percent]):
        raise ValueError(
            f"percent= names the column {percent!r}, which must hold TRUE or FALSE for each file."
        )
    return [None if pd.isna(flag) else bool(flag) for flag in samples[percent]]


class _Cohort:
    """What is remembered of all files while they are read one at a time."""

    def __init__(self, min_depth: int, pool_strands: bool) -> None:
        self.min_depth, self.pool_strands = min_depth, pool_strands
        self.loci = self.cpgs = self.unstranded = np.empty(0, np.int64)
        self.deepest = 0
        self.widths: list[int] = []
        self.without_depth: list[PathLike] = []
        self.scales: dict[bool, PathLike] = {}  # a bedGraph in percent, and one in fractions
        self.merged: dict[bool, PathLike] = {}  # a file of whole CpGs, and one of single cytosines

    def add(self, calls: Calls, path: PathLike, percent: bool | None) -> dict[str, np.ndarray]:
        """Take note of a file, and return what to keep of it."""
        if not len(calls.loci):
            raise ValueError(f"{path} has no covered site. Remove it from the sample sheet.")
        if not calls.has_depth:
            self._scale(calls, path, percent)
        self.widths.append(calls.width)
        self.merged[calls.merged] = path
        if len(self.merged) > 1 and not self.pool_strands:
            raise ValueError(
                f"{self.merged[True]} holds whole CpGs and {self.merged[False]} single positions. "
                "Pass pool_strands=True to compare like with like."
            )
        arrays = {"loci": calls.loci, "methylated": calls.methylated, "depth": calls.depth}
        if not self.pool_strands:
            return self._admit(arrays)
        if ((calls.strand < 0) & (calls.loci & POSITION_MASK == 0)).any():
            raise ValueError(
                f"{path} has a reverse-strand call on a chromosome's first base, where no CpG can end. "
                "If its positions count from 0, list its columns in format=."
            )
        arrays["loci"] = calls.loci - (calls.strand < 0)
        arrays["unstranded"] = unstranded = calls.strand == 0
        self.cpgs = _union(self.cpgs, arrays["loci"][~unstranded])
        self.unstranded = _union(self.unstranded, calls.loci[unstranded])
        return arrays

    def _scale(self, calls: Calls, path: PathLike, percent: bool | None) -> None:
        if self.min_depth > 1:
            raise ValueError(f"{path} has no read counts, so min_depth cannot be applied. Leave it out.")
        self.without_depth.append(path)
        highest = calls.methylated.max()
        if percent is False and highest > 1:
            raise ValueError(f"{path} has levels up to {highest:g}, which are not fractions. Drop percent=.")
        if percent or highest > 1:
            calls.methylated /= 100
        if percent is None and highest > 0:
            self.scales[bool(highest > 1)] = path
        if len(self.scales) > 1:
            raise ValueError(
                f"{self.scales[True]} holds percentages, and {self.scales[False]}, with no value above 1, "
                "could hold those or fractions. If all hold percentages, pass percent=True. Otherwise give "
                "the sheet a column of TRUE and FALSE, and name it in percent=."
            )

    def _admit(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        if self.min_depth > 1:
            deep = arrays["depth"] >= self.min_depth
            arrays = {name: values[deep] for name, values in arrays.items()}
        self.loci = _union(self.loci, arrays["loci"])
        self.deepest = max(self.deepest, int(arrays["depth"].max(initial=0)))
        return arrays

    def warn_of_lost_depths(self) -> None:
        """Say if some files' read counts go unused."""
        if 0 < len(self.without_depth) < len(self.widths):
            warn(
                f"There are no read counts in {listing(self.without_depth, 3)}, so no sample keeps its depth."
            )

    def pool(self, work: Workspace) -> None:
        """Move every reverse-strand call to the C of its CpG, and add up what meets there."""
        unknown = self.unstranded[~_is_among(self.unstranded, self.cpgs)]
        self.cpgs = _union(self.cpgs, _pair_neighbours(unknown[~_is_among(unknown - 1, self.cpgs)]))
        for sample in progress(range(len(self.widths)), "Pooling"):
            calls = work.take(sample)
            loci = calls["loci"] - (calls["unstranded"] & _is_among(calls["loci"] - 1, self.cpgs))
            first = run_starts(loci)
            sums = {name: np.add.reduceat(calls[name], first) for name in ("methylated", "depth")}
            work.put(sample, self._admit({"loci": loci[first], **sums}))


def _pair_neighbours(loci: np.ndarray) -> np.ndarray:
    """The first of each pair in runs of adjacent sites. A run of odd length, as in CGCG with one end
    uncovered, could be paired in two ways, so it is left alone."""
    steps = np.arange(len(loci))
    first = run_starts(loci - steps)
    lengths = np.diff(first, append=len(loci))
    if unclear := int(lengths[(lengths % 2 == 1) & (lengths > 1)].sum()):
        warn(
            f"{unclear:,} of {len(loci):,} sites were not pooled: the files state no strand, and their "
            "neighbours do not settle it. Cytosine reports (Bismark's coverage2cytosine) pool exactly."
        )
    return loci[np.repeat(lengths % 2 == 0, lengths) & ((steps - np.repeat(first, lengths)) % 2 == 0)]


def _union(known: np.ndarray, loci: np.ndarray) -> np.ndarray:
    """Sorted, distinct loci with these sorted ones added. After a few files, hardly any is new."""
    new = loci[~_is_among(loci, known)]
    new = new[run_starts(new)]
    return np.insert(known, np.searchsorted(known, new), new) if len(known) else new


def _search(known: np.ndarray, loci: np.ndarray) -> np.ndarray:
    """`numpy.searchsorted` for sorted loci, each piece within its own stretch, which stays in the cache."""
    rows = np.empty(len(loci), np.intp)
    bounds = pairwise([*np.searchsorted(known, loci[::_PIECE]).tolist(), len(known)])
    for at, (low, high) in zip(range(0, len(loci), _PIECE), bounds, strict=True):
        rows[at : at + _PIECE] = low + np.searchsorted(known[low:high], loci[at : at + _PIECE])
    return rows


def _is_among(loci: np.ndarray, known: np.ndarray) -> np.ndarray:
    if not len(known):
        return np.zeros(len(loci), bool)
    return known.take(_search(known, loci), mode="clip") == loci


def _scatter(values: np.ndarray, rows: np.ndarray, column: np.ndarray) -> np.ndarray:
    column[rows] = values
    return column


def _genomic_order(loci: np.ndarray, genome: Genome) -> np.ndarray | slice:
    """The rows that put sorted loci into the chromosomes' natural order."""
    codes = genome.order()
    if (np.diff(codes) > 0).all():
        return slice(None)
    bounds = np.searchsorted(loci, np.arange(len(codes) + 1) << POSITION_BITS).tolist()
    return np.concatenate([np.arange(bounds[code], bounds[code + 1]) for code in codes])
