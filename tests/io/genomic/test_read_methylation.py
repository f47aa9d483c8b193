import gzip
import tracemalloc

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from call_files import FORMATS, sites, write
from hypothesis import given
from hypothesis import strategies as st

import tdfe_xr as tx
from tdfe_xr.engine import lazy
from tdfe_xr.io import delimited
from tdfe_xr.io.genomic import methylation


def test_a_site_without_reads_is_missing_not_zero(tmp_path):
    x = tx.read_methylation(
        write(tmp_path, FORMATS["bismark"], "chr1 101 + 0 0 CG CGA\nchr1 201 + 0 5 CG CGA\n")
    )
    np.testing.assert_array_equal(x, [[0.75, np.nan], [0, 0]])
    np.testing.assert_array_equal(x["depth"], [[4, 0], [10, 5]])


def test_files_in_any_order_and_spelling_keep_every_site(tmp_path):
    first = "chrX 5 5 100 1 0\nchr10 9 9 0 0 1\nchr10 3 3 50 1 1\nchrM 7 7 0 0 2\n"
    x = tx.read_methylation(write(tmp_path, first, "MT 7 7 100 2 0\n2 4 4 25 1 3\n10 9 9 100 1 0\n"))
    assert sites(x) == [("chr2", 3), ("chr10", 2), ("chr10", 8), ("chrX", 4), ("chrM", 6)]
    np.testing.assert_array_equal(x, [[np.nan, 0.25], [0.5, np.nan], [0, 1], [1, np.nan], [0, 1]])


def test_one_based_and_zero_based_files_share_a_feature(tmp_path):
    with pytest.warns(tx.TdfeWarning, match="no read counts in .*s1.txt"):
        x = tx.read_methylation(write(tmp_path, "chr1 101 101 75 3 1\n", "chr1 100 101 50\n"))
    assert x.values.tolist() == [[0.75, 0.5]] and x["end"].item() == 101 and "depth" not in x.coords


def test_bedgraph_percentages_and_fractions(tmp_path):
    high, low = "chr1 1 2 80\nchr1 5 6 0.5\nchr1 7 8 NA\n", "chr1 1 2 0.8\nchr1 5 6 0.5\n"
    np.testing.assert_allclose(tx.read_methylation(write(tmp_path, high)), [[0.8], [0.005]])
    np.testing.assert_allclose(tx.read_methylation(write(tmp_path, low)), [[0.8], [0.5]])
    with pytest.raises(ValueError, match=r"s0\.txt holds percentages, and .*s1\.txt.*percent=True"):
        tx.read_methylation(write(tmp_path, high, low))
    stated = write(tmp_path, high, low).assign(scale=[True, False])
    np.testing.assert_allclose(tx.read_methylation(stated, percent="scale")[0], [0.8, 0.8])
    np.testing.assert_allclose(tx.read_methylation(write(tmp_path, high, low), percent=True)[0], [0.8, 0.008])


def test_contexts_and_modifications_are_chosen(tmp_path):
    report = write(tmp_path, FORMATS["report"])
    assert sites(tx.read_methylation(report, context="CHH")) == [("chr1", 149)]
    assert len(tx.read_methylation(report, context="all")) == 3
    assert tx.read_methylation(write(tmp_path, FORMATS["modkit"]), modification="5hmC").item() == 0.25


def test_strands_are_pooled_before_the_minimum_depth(tmp_path):
    sheet = write(
        tmp_path, "chr1 11 + 3 1 CG CGA\nchr1 12 - 0 6 CG CGT\nchr1 22 - 1 1 CG CGT\n", "1 12 - 5 0 CG CGT\n"
    )
    x = tx.read_methylation(sheet, pool_strands=True, min_depth=5)
    assert sites(x) == [("chr1", 10)] and x["end"].item() == 12
    np.testing.assert_allclose(x, [[0.3, 1]])
    assert x["depth"].values.tolist() == [[10, 5]]


def test_strands_are_inferred_from_all_samples_together(tmp_path):
    def cov(*positions):
        return "".join(f"chr1 {position} {position} 50 1 1\n" for position in positions)

    # CGCG at 11 to 14: the first sample alone would suggest that 12 and 13 are one CpG.
    x = tx.read_methylation(write(tmp_path, cov(12, 13, 30), cov(11, 14, 21, 22)), pool_strands=True)
    assert x["start"].values.tolist() == [10, 12, 20, 29] and x["end"].values.tolist() == [12, 14, 22, 30]
    assert x["depth"].values.tolist() == [[2, 2], [2, 2], [0, 4], [2, 0]]
    with pytest.warns(tx.TdfeWarning, match="3 of 3 sites were not pooled"):
        assert len(tx.read_methylation(write(tmp_path, cov(11, 12, 13)), pool_strands=True)) == 3
    mixed = write(tmp_path, cov(102), FORMATS["bismark merged"])
    assert tx.read_methylation(mixed, pool_strands=True)["depth"].values.tolist() == [[2, 4], [0, 10]]
    with pytest.raises(ValueError, match=r"s1\.txt holds whole CpGs.*pool_strands=True"):
        tx.read_methylation(mixed)


def test_depth_does_not_overflow(tmp_path):
    sheet = write(tmp_path, "chr1 11 + 40000 0 CG CGA\nchr1 12 - 0 40000 CG CGT\n")
    assert tx.read_methylation(sheet)["depth"].dtype == np.uint16
    assert tx.read_methylation(sheet, pool_strands=True)["depth"].item() == 80_000


def many_sites(n, seed=0):
    rng = np.random.default_rng(seed)
    return "".join(f"chr1 {p} {p} 50 {d} {d}\n" for p, d in enumerate(rng.integers(1, 30, n), 1) if d > 2)


def test_a_truncated_gzip_leaves_no_store(tmp_path):
    whole = gzip.compress(many_sites(20_000).replace(" ", "\t").encode())
    sheet = write(tmp_path, FORMATS["bismark"], whole[:-200])
    with pytest.raises(ValueError, match=r"s1\.txt is cut short"):
        tx.read_methylation(sheet, store=tmp_path / "x.zarr")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s0.txt", "s1.txt"]


def test_a_store_holds_the_same_data_and_is_not_replaced_unasked(tmp_path, monkeypatch):
    sheet = write(tmp_path, many_sites(500), many_sites(700, 1), FORMATS["report"])
    expected = tx.read_methylation(sheet)
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(lazy, "BAND_VALUES", 600)
    monkeypatch.setattr(methylation, "_PIECE", 7)
    stored = tx.read_methylation(sheet, store=tmp_path / "out" / "x.zarr")
    assert len(stored.chunks[0]) > 1
    xr.testing.assert_identical(stored.compute(), expected)
    with pytest.raises(FileExistsError):
        tx.read_methylation(sheet, store=tmp_path / "out" / "x.zarr")
    assert tx.read_methylation(sheet[:1], store=tmp_path / "out" / "x.zarr", overwrite=True).shape[1] == 1
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["x.zarr"]


def test_streaming_memory_does_not_grow_with_the_samples(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2**20)
    monkeypatch.setattr(lazy, "BAND_VALUES", 2**17)
    sheet, peaks = write(tmp_path, *[many_sites(50_000)] * 20), []
    for n in (1, 4, 20):  # the first run pays for imports
        tracemalloc.start()
        with dask.config.set(scheduler="synchronous"):
            tx.read_methylation(sheet[:n], store=tmp_path / f"{n}.zarr")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


SITE = st.tuples(st.sampled_from(["1", "2", "10", "X"]), st.integers(1, 12))
COUNTS = st.tuples(st.integers(0, 5), st.integers(1, 5))


@given(st.lists(st.dictionaries(SITE, COUNTS, min_size=1), min_size=1, max_size=3), st.booleans())
def test_any_cohort_is_an_outer_join(tmp_path_factory, samples, pool):
    texts, expected = [], {}
    for n, calls in enumerate(samples):
        texts.append("".join(f"{c} {p} {'-+'[p % 2]} {m} {u} CG CGA\n" for (c, p), (m, u) in calls.items()))
        for (chrom, position), (m, u) in calls.items():
            start = position - 1 - (pool and position % 2 == 0)
            expected.setdefault((chrom, start), np.zeros((2, len(samples))))[:, n] += m, m + u
    x = tx.read_methylation(write(tmp_path_factory.mktemp("cohort"), *texts), pool_strands=pool)
    assert sorted(sites(x)) == sorted(expected)
    methylated, depth = np.stack([expected[site] for site in sites(x)], axis=1)
    np.testing.assert_array_equal(x["depth"], depth)
    np.testing.assert_allclose(x, methylated / np.where(depth, depth, np.nan), rtol=1e-6)


def expected_calls(path):
    """Start, level and depth by each file's own columns, through pandas."""
    name = path.name
    rows = pd.read_csv(path, sep="\t", header=0 if name.endswith(("CpG.txt", "_1.txt", "_2.txt")) else None)
    if "freqC" in rows:
        columns = rows["chr"], rows["base"] - 1, rows["freqC"] / 100, rows["coverage"]
    elif "N" in rows:
        columns = rows["chr"], rows["pos"] - 1, rows["X"] / rows["N"], rows["N"]
    elif "Report" in name:
        columns = rows[0], rows[1] - 1, rows[3] / (rows[3] + rows[4]), rows[3] + rows[4]
    elif ".cov" in name:
        columns = rows[0], rows[1] - 1, rows[3] / 100, rows[4] + rows[5]
    else:
        columns = rows[0], rows[1], rows[10] / 100, rows[9] if "HG002" in name else rows[11] + rows[12]
    table = pd.concat(columns, axis=1, keys=["chrom", "start", "level", "depth"])
    return table[table["depth"] > 0].set_index(["chrom", "start"])


@pytest.mark.parametrize(
    "pattern",
    [
        "dss/*.txt",
        "methylkit/*.txt",
        "bedmethyl/*.gz",
        "biseq_rrbs/APL1*",
        "formats/*/*HG002*",
        "formats/methylation/[!c]*",
    ],
)
def test_real_files_match_pandas(shared, pattern):
    paths = sorted((shared / "data").glob(pattern))
    x = tx.read_methylation(pd.DataFrame({"sample": [p.name for p in paths], "path": paths}), context="all")
    expected = pd.concat(map(expected_calls, paths), axis=1)
    assert len(x) == len(expected)
    expected = expected.loc[sites(x)]
    np.testing.assert_allclose(x, expected[["level"]], atol=1e-4)
    np.testing.assert_array_equal(x["depth"], expected[["depth"]].fillna(0))
