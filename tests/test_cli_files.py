"""The command on a sheet of per-sample files, and its regions."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tdfe_xr as tx
from tdfe_xr.cli import main

CASE = ("group", "case", "control")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_files(x, rows, header=False):
    sheet = x["group"].to_pandas().rename("group").to_frame().assign(path=lambda t: t.index + ".txt")
    sheet.to_csv("sheet.csv")
    for sample, path in sheet["path"].items():
        pd.DataFrame(rows(x.sel(sample=sample))).dropna().to_csv(path, sep="\t", index=False, header=header)


@pytest.fixture
def calls():
    def rows(one):
        depth = one["depth"].values.astype(int)
        reads = np.rint(np.nan_to_num(one.values) * depth).astype(int)
        return dict(enumerate([one.chrom, one.end, one.end, 100 * one.values, reads, depth - reads]))

    write_files(tx.datasets.methylation(3000), rows)


def command(arguments, question="-c group case control"):
    return main(shlex.split(f"sheet.csv {question} --fdr 0.05 --no-figure -o out.tsv {arguments}"))


def check(x):
    fit = x.tdfe.decompose().tdfe.optimize_sd(CASE).tdfe.select(0.05)
    table, expected = pd.read_csv("out.tsv", sep="\t", index_col=0), fit.tdfe.table()
    assert list(table.index) == list(expected.index) and table["selected"].any()
    np.testing.assert_allclose(table[["padj", "effect"]], expected[["padj", "effect"]], rtol=1e-5)
    return fit


def test_transcripts_are_summed_to_genes():
    def rows(one):
        length = np.random.default_rng(int(one.sum())).integers(500, 900, len(one))
        return {"Name": one.feature, "EffectiveLength": length, "NumReads": one.values}

    x = tx.datasets.counts(3000, 4)
    write_files(x, rows, header=True)
    pd.DataFrame({"tx": x.feature, "gene": [f"g{n // 2}" for n in range(3000)]}).to_csv(
        "map.csv", index=False
    )
    assert command("--files quantifications --transcripts map.csv --no-length-scaling") == 0
    check(tx.read_quantifications("sheet.csv", transcripts="map.csv", length_scaling=False))
    assert not Path("out.png").exists()


def test_methylation_gives_regions_with_genes(calls, capsys):
    Path("genes.bed").write_text("chr1\t0\t9000000\tHOST\t0\t+\n")
    options = "--min-depth 5 --genes genes.bed --regions regions.csv --min-sites 3 --max-gap 300"
    assert command(f"--files methylation --format chrom,pos,_,_,methylated,unmethylated {options}") == 0
    fit = check(tx.read_methylation("sheet.csv", min_depth=5).tdfe.annotate_genes("genes.bed"))
    regions, expected = pd.read_csv("regions.csv"), fit.tdfe.regions(300, 3)
    assert list(regions.columns) == list(expected.columns) and "HOST" in set(regions["genes"])
    assert list(regions["start"]) == list(expected["start"])
    assert f"Regions:    {len(expected)}\nWrote:      out.tsv and regions.csv" in capsys.readouterr().out


def test_several_contrasts_share_one_table_of_regions(calls):
    assert command("--files methylation --store s.zarr -c group control case --regions r.tsv") == 0
    regions = pd.read_csv("r.tsv", sep="\t")
    assert list(regions.columns[:2]) == ["contrast", "chrom"] and regions["contrast"].nunique() == 2
    assert tx.load("s.zarr").sizes["feature"] == len(pd.read_csv("out.tsv", sep="\t")) / 2


def test_coverage_in_bins_and_in_peaks():
    x = tx.datasets.histones(3000)
    write_files(x, lambda one: dict(enumerate([one.chrom, one.start, one.end, one.values])))
    width = int(x.end[0] - x.start[0])
    assert command(f"--files coverage --bin-size {width} --regions regions.bed --max-gap 0") == 0
    fit = check(tx.read_coverage("sheet.csv", width))
    fit.tdfe.to_bed("expected.bed", max_gap=0)
    assert Path("regions.bed").read_text() == Path("expected.bed").read_text() != ""
    peaks = pd.DataFrame({"chrom": x.chrom, "start": x.start, "end": x.end, "name": "p"})
    peaks[::2].to_csv("peaks.bed", sep="\t", header=False, index=False)
    assert command("--files coverage --peaks peaks.bed") == 0
    check(tx.read_coverage("sheet.csv", peaks="peaks.bed"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Say what they hold, with --files quantifications or --files methylation"),
        (
            "--files methylation --bin-size 50",
            "--bin-size is for --files coverage, not for --files methylation",
        ),
        ("--files methylation --min-mapq 0", "--min-mapq is for --files coverage"),
        ("--files methylation --min-depth 9999", "Lower --min-depth."),
        ("--files methylation --context CHH", "Leave out --context to read it all."),
        ("--files methylation --context CpA", "--context CpA is not known"),
        ("--files methylation --pool-strands --context all", "Leave out --pool-strands or --context."),
        ("--files quantifications", "as in --format id,_,count. Read a table of several samples as DATA"),
        ("--files coverage --summit-width 5", "--min-samples and --summit-width shape peaks"),
        ("--files coverage --format a,b", "takes a format's name"),
        ("--files methylation --regions out.tsv", "--output and --regions both name out.tsv"),
        ("--files methylation --regions case_1.txt", "would change the input case_1.txt"),
        ("--files methylation --regions r.bed --max-gap=-1", "--max-gap -1 must be a number of bases"),
        ("--files methylation --regions r.bed -c group", "A BED file holds one contrast's regions"),
    ],
)
def test_a_mistake_is_told_in_options_and_writes_nothing(calls, arguments, message, capsys):
    Path(pd.read_csv("sheet.csv")["path"][0]).rename("case_1.txt")
    sheet = pd.read_csv("sheet.csv")
    sheet.assign(path=["case_1.txt", *sheet["path"][1:]]).to_csv("sheet.csv", index=False)
    before = set(Path().iterdir())
    assert command(arguments) == 1
    assert message in capsys.readouterr().err and set(Path().iterdir()) == before


@pytest.mark.parametrize("arguments", ["--max-gap 5", "--overwrite", "--figure a.png", "--min-depth 0"])
def test_options_that_cannot_apply(arguments):
    with pytest.raises(SystemExit, match="2"):
        command(f"--files methylation {arguments}")
