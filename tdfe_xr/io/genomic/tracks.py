"""One sample's coverage over a set of features, from bigWig, bedGraph, BED or BAM."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_BITS, POSITION_MASK, Genome
from tdfe_xr.io.files import damaged, open_bytes
from tdfe_xr.io.formats import layout_of
from tdfe_xr.io.genomic import bed, bigwig_worker
from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.fragments import midpoints
from tdfe_xr.io.genomic.intervals import clipped, interval_blocks, strands
from tdfe_xr.io.registry import TRACKS
from tdfe_xr.messages import listing, require

_BIGWIG_MAGIC = (b"\x26\xfc\x8f\x88", b"\x88\x8f\xfc\x26")
_BAM_MAGIC = b"BAM\x01"
_CRAM_MAGIC = b"CRAM"
_READS_AT_ONCE = 2**19
_WORTH_A_PROCESS = 2**25  # bytes of bigWig that take longer to read than Python takes to start


class Features:
    """Bins or peaks as loci, sorted by their start. Bins are `tiled`: they cover their chromosomes evenly."""

    def __init__(self, genome: Genome, starts: np.ndarray, ends: np.ndarray, tiled: bool) -> None:
        self.genome, self.starts, self.ends, self.tiled = genome, starts, ends, tiled

    @cached_property
    def _reach(self) -> np.ndarray:
        return np.maximum.accumulate(self.ends)

    def near(self, first: int, last: int) -> slice:
        """The stretch of features that holds all those with a locus from ``first`` to ``last``."""
        return slice(
            np.searchsorted(self._reach, first, "right"), np.searchsorted(self.starts, last, "right")
        )

    def on(self, chrom: str) -> slice:
        """The features of a chromosome."""
        origin = int(self.genome.codes([chrom])[0]) << POSITION_BITS
        return self.near(origin, origin + POSITION_MASK)

    def stretches(self, chrom: str) -> np.ndarray:
        """A chromosome's features as rows of start, end and number, with all bins but the last in one."""
        starts, ends = (loci[self.on(chrom)] & POSITION_MASK for loci in (self.starts, self.ends))
        if self.tiled and len(starts) > 1:
            return np.array([[0, starts[-1], len(starts) - 1], [starts[-1], ends[-1], 1]])
        return np.column_stack([starts, ends, np.ones_like(starts)])

    def count(self, loci: np.ndarray, totals: np.ndarray) -> None:
        """Add to each feature's total the loci that it holds."""
        loci = np.sort(loci)
        rows = self.near(loci[0], loci[-1])
        totals[rows] += np.searchsorted(loci, self.ends[rows]) - np.searchsorted(loci, self.starts[rows])


class Track:
    """A sample's file."""

    counts_reads = False
    in_own_process = False
    lengths: dict[str, int]  # of the chromosomes, if the file states them

    def __init__(self, path: Path) -> None:
        self.path = path

    def measure(self, features: Features) -> np.ndarray:
        """The mean signal, or the number of reads, in each feature."""
        raise NotImplementedError

    def _require_shared(self, features: Features, chroms: Any) -> None:
        if not any(len(features.starts[features.on(chrom)]) for chrom in chroms):
            raise ValueError(
                f"{self.path} has the chromosomes {listing(chroms, 4)}, and none of them has a bin or peak. "
                "Give it the same names as peaks= or chrom_sizes= has."
            )


def open_track(path: Path, min_mapq: int, format: str | None, extend: int | None = None) -> Track:
    """Recognise a file by its content. ``format`` is for those that are text."""
    with open_bytes(path) as stream:
        magic = stream.read(4)
    if magic in _BIGWIG_MAGIC:
        return BigWig(path)
    if magic == _CRAM_MAGIC:
        raise ValueError(
            f"{path} is a CRAM file, which needs its reference to be decoded. Convert it to BAM with "
            "samtools view -b -T reference.fa."
        )
    return Bam(path, min_mapq, extend) if magic == _BAM_MAGIC else Text(path, format, extend)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Name the file in a library's failure. A panic in Rust is not even an Exception."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError, ImportError):
        raise
    except BaseException as error:
        raise damaged(path, error) from error


class BigWig(Track):
    """Signal in a bigWig."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.in_own_process = path.stat().st_size > _WORTH_A_PROCESS
        with self._open() as file:
            self.lengths = dict(file.chroms())

    @contextmanager
    def _open(self) -> Iterator[Any]:
        pybigtools = require("pybigtools", "bigwig")
        # Given a name, pybigtools goes by its ending.
        with _naming(self.path), self.path.open("rb") as stream, pybigtools.open(stream) as file:
            yield file

    def measure(self, features: Features) -> np.ndarray:
        self._require_shared(features, self.lengths)
        stretches = {chrom: rows for chrom in self.lengths if len(rows := features.stretches(chrom))}
        means = np.zeros(len(features.starts))
        for chrom, values in self._means(stretches).items():
            means[features.on(chrom)] = values
        return means

    def _means(self, stretches: bigwig_worker.Stretches) -> dict[str, np.ndarray]:
        if not self.in_own_process:
            with self._open() as file:
                return bigwig_worker.means(file, stretches)
        worker = subprocess.run(
            [sys.executable, "-P", bigwig_worker.__file__, self.path],
            input=pickle.dumps(stretches),
            capture_output=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        )
        if worker.returncode:
            cause = worker.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise damaged(self.path, cause or f"its reader ended with status {worker.returncode}")
        return pickle.loads(worker.stdout)


class Bam(Track):
    """Alignments, in any order and with no index. A pair counts once."""

    counts_reads = True

    def __init__(self, path: Path, min_mapq: int, extend: int | None) -> None:
        super().__init__(path)
        self.min_mapq, self.extend = min_mapq, extend
        with self._open() as file:
            self.lengths = dict(zip(file.references, file.lengths, strict=True))

    @contextmanager
    def _open(self) -> Iterator[Any]:
        pysam = require("pysam", "bam")
        with _naming(self.path), pysam.AlignmentFile(str(self.path.absolute()), check_sq=False) as file:
            yield file

    def measure(self, features: Features) -> np.ndarray:
        self._require_shared(features, self.lengths)
        counts = np.zeros(len(features.starts))
        with self._open() as file:
            origins = features.genome.origins(list(self.lengths)).tolist()
            middles = midpoints(file, origins, self.min_mapq, self.extend)
            while len(loci := np.fromiter(islice(middles, _READS_AT_ONCE), np.int64)):
                features.count(loci, counts)
        return counts


class Text(Track):
    """Signal in a bedGraph, or reads in a BED file."""

    def __init__(self, path: Path, format: str | None, extend: int | None) -> None:
        super().__init__(path)
        self.lengths, self.file = {}, BedLike(path)
        if format is None and bed.lists_peaks(self.file):
            raise ValueError(f"{path} lists peaks, not reads or signal. Pass it as peaks=.")
        remedy = (
            "bigWig and BAM need no name. Use read_table for counts, and read_methylation for methylation."
        )
        self.layout = layout_of(TRACKS, self.file, format, remedy)
        self.counts_reads = bed.VALUE not in self.layout.columns
        self.extend = extend
        if extend and self.counts_reads:
            self.layout = bed.with_strands(self.file, self.layout)

    def spans(self, genome: Genome) -> Iterator[tuple[np.ndarray, np.ndarray, Any]]:
        """Blocks of starts, ends and rows. A read is cut to its midpoint."""
        for rows in interval_blocks(self.file, self.layout):
            starts, ends = genome.spans(rows)
            if not self.counts_reads:
                genome.check_ends(ends, self.path)
                yield starts, ends, rows
                continue
            middles = starts + (ends - starts) // 2
            genome.check_ends(middles + 1, self.path)
            if self.extend:
                fragments = np.where(strands(rows) < 0, ends - self.extend, starts)
                middles = clipped(fragments + self.extend // 2, middles, genome)
            yield middles, middles + 1, rows

    def measure(self, features: Features) -> np.ndarray:
        totals, chroms = np.zeros(len(features.starts)), set()
        for starts, ends, rows in self.spans(features.genome):
            chroms.update(rows[schema.CHROM].cat.categories)
            if self.counts_reads:
                features.count(starts, totals)
            else:
                self._integrate(features, starts, ends, rows[bed.VALUE].to_numpy(), totals)
        self._require_shared(features, sorted(chroms))
        return totals if self.counts_reads else totals / (features.ends - features.starts)

    def _integrate(
        self, features: Features, starts: np.ndarray, ends: np.ndarray, values: np.ndarray, totals: np.ndarray
    ) -> None:
        order = np.argsort(starts, kind="stable")
        starts, ends, values = starts[order], ends[order], values[order]
        if (starts[1:] < ends[:-1]).any():
            raise ValueError(
                f"{self.path} has four columns like a bedGraph, but its intervals overlap. If they are "
                "reads, pass format='bed'."
            )
        if (np.abs(values) > np.finfo(np.float32).max).any():
            raise ValueError(
                f"{self.path} has values that are infinite, or too large for float32. Remove those rows."
            )
        values, widths = np.nan_to_num(values), ends - starts
        before = np.concatenate([[0], np.cumsum(values * widths)])

        def area_up_to(loci: np.ndarray) -> np.ndarray:
            last = np.maximum(np.searchsorted(starts, loci, "right") - 1, 0)
            return before[last] + values[last] * np.clip(loci - starts[last], 0, widths[last])

        rows = features.near(starts[0], ends[-1])
        totals[rows] += area_up_to(features.ends[rows]) - area_up_to(features.starts[rows])
