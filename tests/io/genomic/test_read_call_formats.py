"""Each format of methylation calls: its evidence, its values, and what is refused."""

import numpy as np
import pytest
from call_files import FORMATS, bed9, sites, write

import tdfe_xr as tx
from tdfe_xr.io import registry
from tdfe_xr.io.genomic import bed_like


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_calls(tmp_path, name):
    x = tx.read_methylation(write(tmp_path, FORMATS[name]))
    assert sites(x) == [("chr1", 100), ("chr1", 200)]
    assert x.values.ravel().tolist() == [0.75, 0]
    assert x["depth"].values.ravel().tolist() == [4, 10]
    assert x.dtype == np.float32 and "feature" not in x.coords


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("chr1 101 4 3\nchr1 201 10 0\n", "dss"),
        ("chr1 101 3 1\nchr1 201 0 10\n", ["chrom", "pos", "methylated", "unmethylated"]),
        ("c p M U\nchr1 101 3 1\nchr1 201 0 10\n", ["chrom", "pos", "methylated", "unmethylated"]),
        ("chr start N X\nchr1 100 4 3\nchr1 200 10 0\n", ("chrom", "start", "depth", "methylated")),
        ("a chr1 100 75 4\nb chr1 200 0 10\n", ["_", "chrom", "start", "percent", "depth"]),
        ("chr1 100 101 3 4\nchr1 200 201 0 10\n", ["chrom", "start", "end", "methylated", "depth"]),
    ],
)
def test_an_ambiguous_layout_is_refused_until_it_is_named(tmp_path, text, format):
    sheet = write(tmp_path, text)
    with pytest.raises(ValueError, match=r"s0\.txt has an unknown layout.*'bismark'.*'allc'.*format="):
        tx.read_methylation(sheet)
    x = tx.read_methylation(sheet, format=format)
    assert sites(x) == [("chr1", 100), ("chr1", 200)]
    assert x.values.ravel().tolist() == [0.75, 0] and x["depth"].values.ravel().tolist() == [4, 10]


def test_a_named_format_settles_the_base(tmp_path):
    resaved = write(tmp_path, "chr1 101 102 75 3 1\n")
    assert sites(tx.read_methylation(resaved, format="bismark_merged")) == [("chr1", 100)]
    assert sites(tx.read_methylation(resaved, format="methyldackel")) == [("chr1", 101)]


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "spreadsheet"])
def test_no_file_is_evidence_for_two_formats_that_read_it_differently(tmp_path, name):
    head = bed_like.BedLike(write(tmp_path, FORMATS[name])["path"][0])
    claims = {name for name, form in registry.CALLS.items() if form.recognises(head)}
    assert len(claims - {"plain"}) <= 1 or claims == {"bismark_merged", "methyldackel"}


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("bismarck", "choose from 'methylkit'"),
        (["chrom", "pos", "reads"], "'reads' is not known"),
        (["chrom", "pos", "depth", "depth"], "'depth' twice"),
        (["chrom", "pos", "methylated"], "but needs"),
        ("plain", "needs a header"),
        ("modkit", "has 4 columns"),
    ],
)
def test_a_wrong_format_is_refused(tmp_path, format, message):
    with pytest.raises(ValueError, match=message):
        tx.read_methylation(write(tmp_path, "chr1 101 4 3\n"), format=format)


def test_modkits_motifs_are_contexts(tmp_path):
    motifs = {10: "m,CG,0", 20: "m,CHH,0", 30: "m,CHG,0", 40: "m,GCG,1", 50: "m,GC,1", 60: "a,GATC,1"}
    rows = [f"{bed9(start, name)} 10 90.00 9 1 0 0 0 0 0\n" for start, name in motifs.items()]
    sheet = write(tmp_path, "".join(rows))
    for context, starts in {"CG": [10, 40], "CHH": [20], "CHG": [30], "all": [10, 20, 30, 40, 50]}.items():
        assert tx.read_methylation(sheet, context=context)["start"].values.tolist() == starts
    assert tx.read_methylation(sheet, modification="6mA")["start"].values.tolist() == [60]


@pytest.mark.parametrize(
    "text",
    [
        "chr1 C 11 CG CG 0.75 3 4\nchr1 G 12 CG CG 0.0 0 6\n",
        "chr1 11 + CGA 3 4 1\nchr1 12 - CGT 0 6 1\n",
        "chr1 11 11 + 4 3 1\nchr1 12 12 - 6 0 6\n",
        "chr1 10 11 30.0 Total 10 3 7 30.0\n",
    ],
    ids=["cgmap", "allc", "methylkit", "pb-cpg"],
)
def test_stated_strands_pool_to_the_c(tmp_path, text):
    x = tx.read_methylation(write(tmp_path, text), pool_strands=True)
    assert (x["start"].item(), x["end"].item(), x["depth"].item()) == (10, 12, 10)
    assert x.item() == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no rows"),
        ("chr1 100 200 peak 0 +\n", {}, "unknown layout"),
        ("chr1 101 101 75 3 4\n", {}, "unknown layout"),
        ('track~description="CpG~methylation~counts"\nchr1 100 101 7\n', {}, "depths, not levels"),
        ("chr1 100 1100 0.5\n", {}, "unknown layout"),
        ("chr1 100 1100 0.5\n", {"format": "bedgraph"}, "not a single site"),
        ("chr1 100 101 1 2\n", {}, "unknown layout"),
        ("chr1 100 101 0.750 4 0.500 2\n", {}, "unknown layout"),
        ("chr1 101 + ACGT 3 4 1\n", {}, "unknown layout"),
        ("chr1 101 + CG 3 4 0.75 4.0 2 2 M AACGT\n", {}, "unknown layout"),
        ("chr1 100 900 gene 0 + 100 900 0 1 80 0\n", {}, "unknown layout"),
        ("chr1 100 101 -2.5\n", {}, "neither a fraction nor a percentage"),
        ("chr1 100 101 50\n", {"min_depth": 5}, "no read counts"),
        ("chr1 100 101 50\n", {"percent": False}, "not fractions"),
        ("chr pos N X\nchr1 101 3 4\n", {}, "chr1:101: the methylated reads"),
        ("chr pos N X\nchr1 0 4 3\n", {}, "counts positions from 1"),
        ("chr pos N X\nchr1 7 0 0\n", {}, "no covered site"),
        (FORMATS["dss"] + "chr1 101 5 5\n", {}, "chr1:101 twice"),
        (FORMATS["dss"] + "chr1 301 1,005 5\n", {}, "line 4: the depth '1,005'"),
        (FORMATS["bismark"] + "chr1 301 30", {}, "line 3: the field 'methylated' is empty"),
        (FORMATS["bismark"], {"context": "CHH"}, "does not state each site's context"),
        (FORMATS["modkit"], {"modification": "a"}, "one of 'h', 'm'"),
    ],
)
def test_bad_files_are_named(tmp_path, text, options, message):
    with pytest.raises(ValueError, match=rf"s0\.txt.*{message}"):
        tx.read_methylation(write(tmp_path, text), **options)
