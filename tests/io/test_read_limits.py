"""Inputs that would fill the memory, and paths under the home folder."""

import gzip
import tracemalloc

import pandas as pd
import pytest

import tdfe_xr as tx
from tdfe_xr.io.genomic.intervals import read_intervals
from tdfe_xr.io.sheets import read_sheet


def listing(path):
    return pd.DataFrame({"sample": ["a"], "path": [path]})


@pytest.fixture
def peak_memory():
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


READERS = {
    "table": tx.read_table,
    "sheet": read_sheet,
    "intervals": read_intervals,
    "quantifications": lambda path: tx.read_quantifications(listing(path)),
    "methylation": lambda path: tx.read_methylation(listing(path)),
    "coverage": lambda path: tx.read_coverage(listing(path)),
}


@pytest.mark.parametrize("rows", [0, 600], ids=["first line", "far down"])
@pytest.mark.parametrize("reader", READERS)
def test_a_line_of_two_gigabytes_is_refused_early(tmp_path, reader, rows, peak_memory):
    head = "".join(f"chr1\t{row}\t{row + 1}\t50\n" for row in range(rows)).encode()
    path = tmp_path / "endless.gz"
    path.write_bytes(gzip.compress(head) + gzip.compress(b"a" * 2**23) * 2**8)
    with pytest.raises(ValueError, match=r"endless\.gz has a line longer than the limit of 16 MiB"):
        READERS[reader](path)
    assert peak_memory() < 2**27


def test_the_limit_is_on_lines_and_not_on_files(tmp_path):
    note = "x" * 2**20  # far above the csv module's own limit on a cell
    (tmp_path / "t.csv").write_text("gene,note,a\n" + "".join(f"G{row},{note},{row}\n" for row in range(20)))
    assert tx.read_table(tmp_path / "t.csv").values.ravel().tolist() == list(range(20))


@pytest.mark.parametrize("chrom_sizes", [None, {"chr1": 3_100_000_000}])
def test_single_bases_of_a_human_genome_are_refused_early(tmp_path, chrom_sizes, peak_memory):
    (tmp_path / "a.bg").write_text("chr1\t0\t3100000000\t1\n")
    with pytest.raises(ValueError, match="3,100,000,000 bins, and the limit is 500,000,000"):
        tx.read_coverage(listing(tmp_path / "a.bg"), 1, chrom_sizes=chrom_sizes)
    assert peak_memory() < 2**27


def test_a_path_may_start_at_the_home_folder(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "counts.csv").write_text("gene,a\nG,7\n")
    (tmp_path / "sheet.csv").write_text("sample,path\na,counts.csv\n")
    assert tx.read_table("~/counts.csv", "~/sheet.csv").item() == 7
    assert tx.read_quantifications("~/sheet.csv").item() == 7
