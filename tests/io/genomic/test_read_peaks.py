"""Consensus peaks, summits, and reads that are extended to fragments."""

import numpy as np
import pandas as pd
import pytest

import tdfe_xr as tx

SIZES = {"chr1": 1000}


def sheet(path):
    return pd.DataFrame({"sample": ["a"], "path": [path]})


@pytest.fixture
def reads(tmp_path):
    rows = [(0, 20, "-"), (100, 120, "+"), (100, 120, "-"), (480, 500, "-"), (970, 990, "+")]
    (tmp_path / "a.bed").write_text("".join(f"chr1\t{a}\t{b}\tread\t0\t{strand}\n" for a, b, strand in rows))
    return tmp_path / "a.bed"


@pytest.fixture
def peaks(tmp_path):
    def narrow(*rows):
        return "".join(
            f"chr1\t{start}\t{end}\t.\t0\t.\t5.5\t-1\t-1\t{summit}\n" for start, end, summit in rows
        )

    texts = {
        "a.narrowPeak": narrow((0, 60, 10), (300, 350, 20), (360, 400, 20), (700, 750, 5), (900, 1000, 90)),
        "b.narrowPeak": narrow((20, 80, -1), (340, 380, 30)),
        "c.xls": "chr\tstart\tend\tlength\tabs_summit\tpileup\n"
        "chr1\t31\t90\t60\t41\t9\nchr1\t951\t1000\t50\t996\t9\n",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    return [tmp_path / name for name in texts]


def spans(x):
    return np.column_stack([x["start"], x["end"]]).tolist()


def test_a_consensus_peak_needs_enough_samples(reads, peaks):
    assert tx.read_coverage(sheet(reads), peaks=peaks)["n_called"].values.tolist() == [3, 2, 1, 2]
    assert spans(tx.read_coverage(sheet(reads), peaks=peaks, min_samples=2)) == [
        [0, 90],
        [300, 400],
        [900, 1000],
    ]
    # Two peaks of one sample are one vote.
    assert spans(tx.read_coverage(sheet(reads), peaks=peaks, min_samples=3)) == [[0, 90]]


def test_peaks_are_recentred_on_their_summits_within_the_chromosome(reads, peaks):
    x = tx.read_coverage(sheet(reads), peaks=peaks, min_samples=2, summit_width=101, chrom_sizes=SIZES)
    assert spans(x) == [[0, 91], [320, 421], [940, 1000]] and x.values.ravel().tolist() == [1, 0, 1]
    assert spans(tx.read_coverage(sheet(reads), peaks=peaks[1], summit_width=1)) == [[50, 51], [370, 371]]


@pytest.mark.parametrize("form", ["bed", "bam"])
def test_single_reads_count_at_the_middle_of_their_fragments(reads, form):
    path = reads
    if form == "bam":
        pysam, path = pytest.importorskip("pysam"), reads.with_suffix(".bam")
        with pysam.AlignmentFile(path, "wb", reference_names=["chr1"], reference_lengths=[1000]) as file:
            rows = [line.split() for line in reads.read_text().splitlines()]
            lines = [f"r {16 * (row[5] == '-')} chr1 {int(row[1]) + 1} 60 20M * 0 0 * *" for row in rows]
            for line in [*lines, "p 99 chr1 601 60 20M = 631 50 * *", "p 147 chr1 631 60 20M = 601 -50 * *"]:
                file.write(pysam.AlignedSegment.fromstring(line.replace(" ", "\t"), file.header))
    counts = tx.read_coverage(sheet(path), 1, chrom_sizes=SIZES, extend=200).values.ravel()
    assert np.flatnonzero(counts).tolist() == [0, 20, 200, 400, *[625] * (form == "bam"), 999]


def test_options_that_do_not_apply_are_refused(reads, peaks, tmp_path):
    (tmp_path / "plain.bed").write_text("chr1\t0\t20\n")
    (tmp_path / "signal.bedGraph").write_text("chr1\t0\t20\t1.5\n")
    for path, options, message in [
        (reads, {"min_samples": 2}, "as peaks="),
        (reads, {"peaks": peaks[0], "min_samples": 2}, "one set for each sample"),
        (reads, {"extend": -1}, "whole number"),
        (tmp_path / "plain.bed", {"extend": 200}, "strand"),
        (tmp_path / "signal.bedGraph", {"extend": 200}, "holds signal"),
    ]:
        with pytest.raises(ValueError, match=message):
            tx.read_coverage(sheet(path), **options)
