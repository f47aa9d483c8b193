import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import tdfe_xr as tx
from tdfe_xr.engine import threads
from tdfe_xr.io import delimited
from tdfe_xr.io.genomic import tracks

pybigtools = pytest.importorskip("pybigtools")


def sheet_of(*paths):
    return pd.DataFrame({"sample": [f"s{n}" for n in range(len(paths))], "path": paths})


def bigwig(path, lengths, rows):
    pybigtools.open(str(path), "w").write(lengths, ((*row[:3], float(row[3])) for row in rows))
    return path


def text(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    return path


def peak_table(*rows):
    return pd.DataFrame(rows, columns=["chrom", "start", "end"])


SIGNAL = [("chr1", 0, 500, 10.0), ("chr1", 2000, 2250, 8.0)]


def test_uncovered_bases_count_and_a_short_bin_has_its_own_width(tmp_path):
    sheet = sheet_of(bigwig(tmp_path / "a.bw", {"chr1": 2500}, SIGNAL), text(tmp_path / "b", SIGNAL))
    x = tx.read_coverage(sheet, 1000)
    assert x.values.tolist() == [[5, 5], [0, 0], [4, 4]]
    assert x["end"].values.tolist() == [1000, 2000, 2500] and "feature" not in x.coords
    assert tx.read_coverage(sheet[1:]).values.ravel().tolist() == [5, 0, 2]
    sizes = text(tmp_path / "sizes", [("1", 2500)])
    assert tx.read_coverage(sheet[1:], chrom_sizes=sizes).values.ravel().tolist() == [5, 0, 4]


def test_chromosomes_are_matched_joined_and_chosen(tmp_path):
    first = bigwig(
        tmp_path / "a.bw", {"chr10": 100, "chr2": 100}, [("chr10", 0, 100, 1), ("chr2", 0, 100, 2)]
    )
    second = bigwig(tmp_path / "b.bw", {"2": 100, "X": 50}, [("2", 0, 100, 3), ("X", 0, 50, 4)])
    sheet = sheet_of(first, second.rename(tmp_path / "no_ending"))
    x = tx.read_coverage(sheet)
    assert x["chrom"].values.tolist() == ["chr2", "chr10", "chrX"]
    assert x.values.tolist() == [[2, 3], [1, 0], [0, 4]]
    assert tx.read_coverage(sheet, chrom_sizes={"chr2": 100}).values.tolist() == [[2, 3]]
    with pytest.raises(ValueError, match=r"a\.bw has the chromosomes"):
        tx.read_coverage(sheet, chrom_sizes={"X": 50})


def test_two_assemblies_are_refused_by_name(tmp_path):
    first = bigwig(tmp_path / "old.bw", {"chr1": 2500}, SIGNAL)
    with pytest.raises(ValueError, match=r"2,500 .*old\.bw and 2,600 .*new\.bw"):
        tx.read_coverage(sheet_of(first, bigwig(tmp_path / "new.bw", {"1": 2600}, [("1", 0, 9, 1)])))
    with pytest.raises(ValueError, match=r"new\.bg reaches chr1:2,600.*old\.bw"):
        tx.read_coverage(sheet_of(first, text(tmp_path / "new.bg", [("chr1", 2400, 2600, 1)])))
    with pytest.raises(ValueError, match=r"reaches chr1:2,600.*old\.bw"):
        tx.read_coverage(sheet_of(first), peaks=peak_table(("chr1", 0, 2600)))


def test_peaks_keep_their_order_and_several_sets_merge(tmp_path):
    sheet = sheet_of(bigwig(tmp_path / "a.bw", {"chr1": 2500}, SIGNAL))
    rows = [("1", 2000, 2500, "late", 0, ".", 5.5, 3, 2, 9), ("1", 400, 600, "early", 0, ".", 1.5, 3, 2, 9)]
    x = tx.read_coverage(sheet, peaks=text(tmp_path / "a.narrowPeak", rows))
    assert x["peak"].values.tolist() == ["late", "early"] and x.values.ravel().tolist() == [4, 5]
    x = tx.read_coverage(sheet, peaks=[tmp_path / "a.narrowPeak", peak_table(("chr1", 500, 900))])
    assert x["end"].values.tolist() == [900, 2500] and x.values.ravel().tolist() == [2, 4]


def test_each_read_of_a_bed_file_counts_once(tmp_path):
    reads = [("chr1", start, start + 50, "r", 0, "+") for start in (1990, 10, 974, 975, 10)]
    x = tx.read_coverage(sheet_of(text(tmp_path / "a", reads), text(tmp_path / "b", [r[:3] for r in reads])))
    assert x.values.tolist() == [[3, 3], [1, 1], [1, 1]]
    with pytest.warns(tx.TdfeWarning, match="differ in scale"):
        tx.read_coverage(sheet_of(tmp_path / "a", text(tmp_path / "c", SIGNAL)))


def test_reads_with_numbers_for_names_need_their_format(tmp_path):
    sheet = sheet_of(text(tmp_path / "a", [("chr1", 0, 50, 1), ("chr1", 20, 70, 2)]))
    with pytest.raises(ValueError, match="format='bed'"):
        tx.read_coverage(sheet)
    assert tx.read_coverage(sheet, format="bed").item() == 2


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("chr1", 0, 9, "p", 0, ".", 5.5, 3, 2, 4)], "Pass it as peaks="),
        ([("chr1", 5, 5, 50, 1, 1)], "unknown layout.*'bedgraph', 'bed'"),
        ([("chr1", 0, 9, 1.5, 2.5)], "unknown layout"),
        ([("chr1", 5, 6, "m", 4, "+", 5, 6, "255,0,0", 4, 75)], "unknown layout"),
        ([("chr1", 0, 9, 1), ("chr1", 5, 12, 2)], "intervals overlap"),
        ([("chr1", 0, 9, 1), ("chr1", 9, 12, "inf")], "infinite"),
        ([("chr1", 9, 2, 1)], "not an interval"),
        ([("chr1", 0, 9, 1), ("chr1", 9, 12, 1), ("chr1", 12, 20, "high")], "line 3"),
    ],
)
def test_bad_text_is_named(tmp_path, rows, message):
    with pytest.raises(ValueError, match=rf"bad\.txt.*{message}"):
        tx.read_coverage(sheet_of(text(tmp_path / "bad.txt", rows)))


@pytest.mark.parametrize("bin_size", [0, 2.5, "1kb"])
def test_bin_size_is_a_whole_number(tmp_path, bin_size):
    with pytest.raises(ValueError, match="whole number of bases"):
        tx.read_coverage(sheet_of(text(tmp_path / "a", SIGNAL)), bin_size)


@pytest.fixture
def long_files(tmp_path):
    rows = [("chr1", 10 * n, 10 * n + 7, float(n % 13)) for n in range(20_000)]
    packed = tmp_path / "b.gz"
    packed.write_bytes(gzip.compress(text(tmp_path / "b", rows).read_bytes()))
    (tmp_path / "b").unlink()
    return bigwig(tmp_path / "a.bw", {"chr1": 200_500}, rows), packed


@pytest.mark.parametrize("damaged", [0, 1])
def test_a_truncated_file_leaves_no_store(tmp_path, long_files, damaged):
    path = long_files[damaged]
    path.write_bytes(path.read_bytes()[:30_000])
    with pytest.raises(ValueError, match=f"{path.name} is cut short"):
        tx.read_coverage(sheet_of(*long_files), store=tmp_path / "x.zarr")
    assert set(tmp_path.iterdir()) == set(long_files)


def test_a_store_small_blocks_and_processes_change_nothing(tmp_path, long_files, monkeypatch):
    sheet = sheet_of(*long_files)
    expected = tx.read_coverage(sheet)
    np.testing.assert_allclose(expected[:, 0], expected[:, 1], rtol=1e-6)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 50_000)
    monkeypatch.setattr(tracks, "_WORTH_A_PROCESS", 0)
    monkeypatch.setattr(threads, "allowed_threads", lambda: 2)
    stored = tx.read_coverage(sheet, store=tmp_path / "x.zarr")
    assert stored.chunks
    xr.testing.assert_identical(stored.compute(), expected)
    whole, twin = long_files[0].read_bytes(), tmp_path / "twin.bw"
    twin.write_bytes(whole)
    assert (tx.read_coverage(sheet_of(long_files[0], twin)).values == expected.values[:, :1]).all()
    twin.write_bytes(whole[:5000] + bytes(5000) + whole[10_000:])
    with pytest.raises(ValueError, match=r"twin\.bw is cut short or damaged"):
        tx.read_coverage(sheet_of(long_files[0], twin))


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30), st.integers(-3, 9)), min_size=1, max_size=12),
    st.integers(1, 90),
    st.lists(st.tuples(st.integers(0, 700), st.integers(1, 99)), min_size=1, max_size=5),
)
def test_means_equal_those_of_the_bases(tmp_path_factory, steps, bin_size, peaks):
    folder, bases, rows, end = tmp_path_factory.mktemp("track"), np.zeros(800), [], 0
    for gap, width, value in steps:
        end += gap + width
        bases[end - width : end] = value
        rows.append(("chr1", end - width, end, float(value)))
    sheet = sheet_of(bigwig(folder / "a.bw", {"chr1": 800}, rows), text(folder / "b", rows[::-1]))
    for options in ({"bin_size": bin_size}, {"peaks": peak_table(*[("1", a, a + n) for a, n in peaks])}):
        x = tx.read_coverage(sheet, **options)
        means = [[bases[a:b].mean()] * 2 for a, b in zip(x["start"].values, x["end"].values, strict=True)]
        np.testing.assert_allclose(x, means, atol=1e-5)


def test_a_bigwig_from_another_library_gives_that_librarys_means(tmp_path):
    libbigwig = pytest.importorskip("pyBigWig")
    rng = np.random.default_rng(0)
    starts = np.arange(0, 90_000, 30) + rng.integers(0, 10, 3000)
    with libbigwig.open(str(tmp_path / "a.bw"), "w") as file:
        file.addHeader([("chr1", 100_500)])
        file.addEntries("chr1", starts.tolist(), values=rng.gamma(2, size=3000).tolist(), span=17)
    x = tx.read_coverage(sheet_of(tmp_path / "a.bw"), 1000)
    with libbigwig.open(str(tmp_path / "a.bw")) as file:
        bases = np.nan_to_num(file.values("chr1", 0, 100_500))
    means = [bases[start : start + 1000].mean() for start in range(0, 100_500, 1000)]
    np.testing.assert_allclose(x.values.ravel(), means, rtol=1e-5)


def test_real_bigwigs_match_another_library(shared):
    libbigwig = pytest.importorskip("pyBigWig")
    data = shared / "data"
    paths = [
        *data.glob("h3k36me3_bigwig/*/*.bigwig"),
        *data.glob("h3k79me2_bigwig/*.bw"),
        *data.glob("formats/chip/*.bw"),
    ]
    assert len(paths) == 15
    for path in paths:
        x = tx.read_coverage(sheet_of(path), 5000)[:, 0]
        file = libbigwig.open(str(path))
        assert x["end"][-1] == file.chroms(x["chrom"].values[0])
        covered = np.flatnonzero(x.values)
        some = x[[0, -1, *covered[:: len(covered) // 40 + 1]]]
        spans = zip(
            some["chrom"].values, some["start"].values.tolist(), some["end"].values.tolist(), strict=True
        )
        np.testing.assert_allclose(
            some, [np.nan_to_num(file.values(*span)).mean() for span in spans], rtol=1e-5
        )


def test_real_reads_and_peaks_match_pandas(shared):
    folder = shared / "data/formats/chip"
    sheet = sheet_of(folder / "chipseq.bed", folder / "chipseq_background.bed")
    x = tx.read_coverage(sheet, 1_000_000)
    for column, path in enumerate(sheet["path"]):
        reads = pd.read_csv(path, sep="\t", header=None)
        expected = reads.groupby([reads[0], (reads[1] + reads[2]) // 2_000_000 * 1_000_000]).size()
        found = pd.Series(x.values[:, column], index=[x["chrom"].values, x["start"].values])
        assert found[found > 0].to_dict() == expected.to_dict()
    middles = {chrom: ((rows[1] + rows[2]) // 2).to_numpy() for chrom, rows in reads.groupby(0)}
    for path in folder.glob("*Peak*"):
        peaks = pd.read_csv(path, sep="\t", header=None)
        x = tx.read_coverage(sheet[1:], peaks=path)
        assert x["peak"].values.tolist() == peaks[3].tolist()
        inside = [
            ((a <= middles.get(c, np.empty(0))) & (middles.get(c, np.empty(0)) < b)).sum()
            for c, a, b in peaks[[0, 1, 2]].values
        ]
        assert x.values.ravel().tolist() == inside and sum(inside)
