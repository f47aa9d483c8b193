"""Per-sample coverage as one matrix over genome bins or peaks."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.io.chromosomes import POSITION_BITS, POSITION_MASK, Genome
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.genomic.intervals import Intervals, describe, read_lengths
from tdfe_xr.io.genomic.peaks import peak_table
from tdfe_xr.io.genomic.tracks import Features, Text, Track, open_track
from tdfe_xr.io.registry import INTERVALS, TRACKS
from tdfe_xr.io.sheets import read_file_sheet
from tdfe_xr.io.store.workspace import workspace
from tdfe_xr.messages import check_choice, check_count, progress, warn
from tdfe_xr.steps.labelled.matrix import from_matrix
from tdfe_xr.steps.stored.warned import keeps_warnings

MOST_BINS = 500_000_000  # a human genome at 10 bases has 310 million
_WIDEST_BIN = POSITION_MASK // 2
_MOST_PROCESSES = 8  # each holds a column


@keeps_warnings()
def read_coverage(
    sheet: Any,
    bin_size: int = 1000,
    *,
    format: str | None = None,
    peaks: Intervals | Sequence[Intervals] | None = None,
    peaks_format: str | None = None,
    min_samples: int = 1,
    summit_width: int | None = None,
    chrom_sizes: PathLike | Mapping[str, int] | None = None,
    min_mapq: int = 0,
    extend: int | None = None,
    store: PathLike | None = None,
    overwrite: bool = False,
) -> xr.DataArray:
    """Read one coverage file for each sample, over genome bins or given peaks.

    bigWig and bedGraph files give the mean signal, with uncovered bases as 0. BED and BAM files give the
    number of reads whose midpoint is inside. Each file is recognised by its content.

    Parameters
    ----------
    sheet
        A sample sheet, as a file or a DataFrame, with a ``path`` column relative to the sheet. Its other
        columns become sample annotations.
    bin_size
        Bases in a bin. A chromosome's last bin is shorter if its length is known. More than 500 million
        bins are refused.
    format
        ``"bedgraph"`` or ``"bed"``, for text files whose content does not settle it.
    peaks
        Measure these in place of bins: a BED, narrowPeak or broadPeak file, or a DataFrame with ``chrom``,
        ``start`` and ``end``. They keep their order, and their names as ``peak``. The peaks of a list of
        such sets are merged where they overlap.
    peaks_format
        The format of the peaks, where their headings do not settle it: ``"bed"`` counts from 0, and
        ``"granges"``, ``"macs"``, ``"biomart"`` and ``"saf"`` from 1.
    min_samples
        For a list of peak sets, one a sample: keep the merged peaks that at least this many of them have.
    summit_width
        Give every peak this width, around the median of its summits in narrowPeak or MACS's ``peaks.xls``.
        A peak without a summit gives its middle.
    chrom_sizes
        The chromosomes to bin and their lengths, as a mapping or a chrom.sizes file. By default they come
        from the files; bedGraph and BED state none, so bins then end with the last signal.
    min_mapq
        The lowest mapping quality of a BAM read that counts. Duplicates and secondary, supplementary and
        failed alignments never count, and a pair counts once if either mate does.
    extend
        The fragments' length. A single-end read in BAM or BED then counts at the middle of a fragment this
        long from its 5' end. Proper pairs keep their own length.
    store
        Stream into this Zarr store, in memory that does not grow with the samples, and open it lazily.
    overwrite
        Replace the store if it exists.

    Returns
    -------
    xarray.DataArray
        ``(feature, sample)`` in float32, with ``chrom``, ``start`` and ``end`` (zero-based, half-open).
    """
    if not isinstance(bin_size, Real) or not 1 <= float(bin_size) <= _WIDEST_BIN or bin_size % 1:
        raise ValueError(f"bin_size={bin_size!r} must be a whole number of bases, such as 1000.")
    check_choice("format", format, (None, *TRACKS))
    check_choice("peaks_format", peaks_format, (None, *INTERVALS))
    for option, value in {"min_samples": min_samples, "summit_width": summit_width, "extend": extend}.items():
        check_count(option, 1 if value is None and option != "min_samples" else value)
    if peaks is None and (min_samples > 1 or summit_width):
        raise ValueError(
            "min_samples= and summit_width= shape peaks. Give those as peaks=, or leave them out."
        )
    samples, paths = read_file_sheet(sheet)
    with workspace(store, overwrite) as work:
        genome, tracks = Genome(), [open_track(path, min_mapq, format, extend) for path in paths]
        if extend and (signal := [track.path for track in tracks if not track.counts_reads]):
            raise ValueError(f"extend= lengthens reads, and {signal[0]} holds signal. Leave it out.")
        if len(kinds := {track.counts_reads: track.path for track in tracks}) > 1:
            warn(f"{kinds[True]} gives read counts and {kinds[False]} mean signal, which differ in scale.")
        if chrom_sizes is not None:
            genome.add_lengths(read_lengths(chrom_sizes), describe(chrom_sizes))
        chosen = list(genome.lengths)
        for track in tracks:
            genome.add_lengths(track.lengths, track.path)
        if peaks is None:
            lengths = {code: genome.lengths[code] for code in chosen}
            table = _bins(genome, lengths or _extents(genome, tracks, int(bin_size)), int(bin_size))
        else:
            table = peak_table(genome, peaks, peaks_format, min_samples, summit_width)
        starts, ends = genome.spans(table)
        order = np.argsort(starts, kind="stable")
        features = Features(genome, starts[order], ends[order], tiled=peaks is None)
        values = work.matrix(schema.DATA, (len(table), len(tracks)), np.float32)

        def fill(sample: int) -> None:
            column = np.empty(len(table), np.float32)
            column[order] = tracks[sample].measure(features)
            values[:, sample] = column

        # Text is parsed in threads already, and may add chromosomes to the genome.
        in_processes = any(track.in_own_process for track in tracks) and all(
            track.lengths for track in tracks
        )
        filled = in_threads(fill, range(len(tracks)), most=_MOST_PROCESSES if in_processes else 1)
        list(progress(filled, "Reading", len(tracks)))
        return work.deliver(from_matrix(values, samples, table))


def _extents(genome: Genome, tracks: list[Track], bin_size: int) -> dict[int, int]:
    """Each chromosome's stated length, or else the end of the last bin that a file reaches."""
    reach = np.zeros(0, np.int64)
    for track in progress([track for track in tracks if isinstance(track, Text)], "Finding chromosomes"):
        for _, ends, _ in track.spans(genome):
            reach = np.pad(reach, (0, len(genome.names) - len(reach)))
            np.maximum.at(reach, ends >> POSITION_BITS, ends & POSITION_MASK)
    return dict(enumerate((-(-reach // bin_size) * bin_size).tolist())) | genome.lengths


def _bins(genome: Genome, lengths: dict[int, int], bin_size: int) -> pd.DataFrame:
    if (count := sum(-(-length // bin_size) for length in lengths.values())) > MOST_BINS:
        raise ValueError(
            f"bin_size={bin_size} gives {count:,} bins, and the limit is {MOST_BINS:,}. Use wider bins, "
            "or name fewer chromosomes in chrom_sizes=."
        )
    starts, ends = [], []
    for code in genome.order().tolist():
        origin, length = code << POSITION_BITS, lengths.get(code, 0)
        starts.append(np.arange(0, length, bin_size) + origin)
        ends.append(np.minimum(starts[-1] + bin_size, origin + length))
    return genome.table(np.concatenate(starts), np.concatenate(ends))
