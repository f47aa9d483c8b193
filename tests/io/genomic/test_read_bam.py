"""Fragments in BAM files."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdfe_xr as tx

pysam = pytest.importorskip("pysam")


def bam(folder, reads, order="unsorted", mode="wb"):
    """A sheet for reads of SAM's first nine fields, less the CIGAR."""
    header = {"HD": {"VN": "1.6", "SO": order}, "SQ": [{"SN": name, "LN": 2500} for name in "12"]}
    options = [b"no_ref=1"] if mode == "wc" else []
    with pysam.AlignmentFile(folder / "a.bam", mode, header=header, format_options=options) as file:
        for read in reads:
            fields = [*read[:5], "50M", *read[5:], "*", "*"]
            file.write(pysam.AlignedSegment.fromstring("\t".join(map(str, fields)), file.header))
    return pd.DataFrame({"sample": ["a"], "path": [folder / "a.bam"]})


def counts(sheet, **options):
    return tx.read_coverage(sheet, **options).values.ravel().tolist()


def test_fragments_are_counted_and_flagged_reads_skipped(tmp_path):
    # flag, position, quality, mate's position, template length
    reads = [(0, 100, 30, 0, 0), (16, 200, 5, 0, 0), (99, 900, 30, 1200, 350), (147, 1200, 30, 900, -350)]
    reads += [(83, 2150, 30, 1700, -500), (163, 1700, 30, 2150, 500), (137, 2300, 30, 2300, 0)]
    reads += [(flag, 100, 30, 0, 0) for flag in (4, 256, 512, 1024, 2048)]
    sheet = bam(tmp_path, [("r", f, 1, at, q, "=" if mate else "*", mate, n) for f, at, q, mate, n in reads])
    assert counts(sheet)[:3] == [2, 2, 1]
    assert counts(sheet, min_mapq=10)[:3] == [1, 2, 1]
    path = sheet["path"][0]
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(ValueError, match=r"a\.bam is cut short"):
        tx.read_coverage(sheet)


def test_second_mates_count_without_their_first(tmp_path):
    sheet = bam(tmp_path, [(f"r{n}", 147, 1, 1100, 60, "=", 700, -450) for n in range(10)])
    assert counts(sheet) == [10, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(("first", "second", "count"), [(60, 0, 1), (0, 60, 1), (60, 60, 1), (0, 0, 0)])
def test_either_mates_quality_admits_a_pair(tmp_path, first, second, count):
    pair = [("r", 99, 1, 100, first, "=", 300, 250), ("r", 147, 1, 300, second, "=", 100, -250)]
    assert counts(bam(tmp_path, pair), min_mapq=30) == [count, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("names", [("*", "*"), ("SRR1.7.1", "SRR1.7.2")])
def test_mates_need_not_share_a_name(tmp_path, names):
    reads = [(names[0], 99, 1, 100, 60, "=", 300, 250)] * 2 + [
        (names[1], 147, 1, 300, 60, "=", 100, -250)
    ] * 2
    assert counts(bam(tmp_path, reads)) == [2, 0, 0, 0, 0, 0]


PLACE = st.tuples(st.integers(1, 2), st.sampled_from([100, 1100, 2100]))


@given(st.lists(st.tuples(PLACE, PLACE, st.sampled_from(["12", "1", "2"])), min_size=1), st.booleans())
def test_each_discordant_pair_counts_once_in_any_order(tmp_path_factory, pairs, is_sorted):
    reads, expected = [], [0] * 6
    for name, (first, second, present) in enumerate(pairs):
        mates = {
            "1": (f"{name}/1", 65, *first, 60, *second, 0),
            "2": (f"{name}/2", 129, *second, 60, *first, 0),
        }
        reads += [mates[mate] for mate in present]
        chrom, position = first if "1" in present else second
        expected[3 * (chrom - 1) + position // 1000] += 1
    reads = sorted(reads, key=lambda read: read[2:4]) if is_sorted else reads[::-1]
    sheet = bam(tmp_path_factory.mktemp("pairs"), reads, "coordinate" if is_sorted else "unsorted")
    assert counts(sheet) == expected


def test_cram_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"a\.bam is a CRAM file.*samtools view -b"):
        tx.read_coverage(bam(tmp_path, [("r", 0, 1, 100, 60, "*", 0, 0)], mode="wc"))
