import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

import tdfe_xr as tx
from tdfe_xr.genomics.bed import to_bed
from tdfe_xr.genomics.genes import annotate_genes
from tdfe_xr.genomics.overlap import overlap
from tdfe_xr.genomics.ratio import over_input
from tdfe_xr.genomics.regions import regions


def intervals(*rows):
    return pd.DataFrame(rows, columns=["chrom", "start", "end", "gene"][: len(rows[0])])


def placed(*rows):
    return tx.from_matrix(np.ones((len(rows), 2)), features=intervals(*rows))


GTF = """#!genome-build test
1\tsrc\tgene\t101\t1000\t.\t+\t.\tgene_id "G1"; gene_name "HOST; A"; level 2;
1\tsrc\texon\t101\t200\t.\t+\t.\tgene_id "G1"; gene_name "HOST; A";
1\tsrc\tgene\t401\t500\t.\t-\t.\tgene_id "G2";
"""
GENE_FILES = {
    "gtf": GTF,
    "gtf without genes": GTF.replace("\tgene\t101", "\texon\t901").replace("\tgene\t", "\texon\t"),
    "gff3": "##gff-version 3\n1\tsrc\tchromosome\t1\t9999\t.\t.\t.\tID=chromosome:1\n"
    "1\tsrc\tgene\t101\t1000\t.\t+\t.\tID=gene:G1;Name=HOST%3B A;gene_id=G1\n###\n"
    "1\tsrc\tncRNA_gene\t401\t500\t.\t-\t.\tID=G2\n##FASTA\n>1\nACGT\n",
    "table": "Gene_ID,Symbol,Chr,Start,End,Strand\nG1,HOST; A,1,100,1000,1\nG2,,1,400,500,-1\n",
}


@pytest.mark.parametrize("name", GENE_FILES)
def test_genes_from_every_format(tmp_path, name):
    (tmp_path / "genes").write_text(GENE_FILES[name])
    x = placed(
        *[("chr1", start, start + 1) for start in (99, 100, 400, 500, 1009)], ("chr2", 5, 6), (None, -1, -1)
    )
    named = annotate_genes(x, tmp_path / "genes", promoter=(0, 0), format="bed" if name == "table" else None)
    assert named["gene"].values.tolist() == ["HOST; A", "HOST; A", "G2", "HOST; A", "HOST; A", None, None]
    assert named["gene_id"].values.tolist() == ["G1", "G1", "G2", "G1", "G1", None, None]
    np.testing.assert_array_equal(named["gene_distance"], [1, 0, 0, 0, 10, np.nan, np.nan])
    np.testing.assert_array_equal(named["tss_distance"], [-1, 0, 99, 400, 909, np.nan, np.nan])
    assert "gene" not in x.coords


SPANS = st.lists(st.tuples(st.sampled_from("123"), st.integers(0, 60), st.integers(1, 25)), max_size=8)


@given(SPANS, SPANS)
def test_genes_match_a_search_of_all_pairs(features, genes):
    features, genes = ([(c, a, a + n) for c, a, n in [("2", 30, 1), *spans]] for spans in (features, genes))
    x = annotate_genes(placed(*features), intervals(*[(*gene, str(n)) for n, gene in enumerate(genes)]))
    for (chrom, start, end), name, distance in zip(
        features, x["gene"].values, x["gene_distance"].values, strict=True
    ):
        near = [(a, b) for c, a, b in genes if c == chrom]
        if not near:
            assert name is None and np.isnan(distance)
            continue
        _, left, right = genes[int(name)]
        assert distance == max(left - end + 1, start - right + 1, 0)
        assert distance == min(max(a - end + 1, start - b + 1, 0) for a, b in near)
        if holders := [b - a for a, b in near if a <= (start + end - 1) // 2 < b]:
            assert right - left == min(holders)


def test_genes_need_positions_names_and_shared_chromosomes():
    x = placed(("chr1", 5, 6))
    with pytest.raises(ValueError, match="no coordinate 'end'"):
        annotate_genes(x.drop_vars("end"), intervals(("1", 0, 9, "A")))
    with pytest.raises(ValueError, match="have no names"):
        annotate_genes(x, intervals(("1", 0, 9)))
    with pytest.raises(ValueError, match=r"'chr1'.*'NC_000001\.11'"):
        annotate_genes(x, intervals(("NC_000001.11", 0, 9, "A")))


@pytest.mark.parametrize(
    ("name", "site", "gene"),
    [
        ("gencode_human.gtf.gz", ("1", 11_900), "DDX11L1"),
        ("Homo_sapiens.GRCh37.75_subset.gtf", ("chr1", 11_250_000), "ANGPTL7"),  # in an intron of MTOR
        ("ensembl_grch38.tsv.gz", ("chrX", 100_630_000), "TSPAN6"),
        ("knownGene.hg18.chr21.bed", ("21", 9_930_000), "uc002yi"),
    ],
)
def test_real_gene_files(shared, name, site, gene):
    x = annotate_genes(placed((*site, site[1] + 1)), shared / "data/annotation" / name)
    assert x["gene"].item().startswith(gene) and x["gene_distance"] == 0


UP, DOWN = [10, 11, 13, 499, 500], [14, 15, 40]


@pytest.fixture(scope="module")
def fit():
    """Sites 100 bases apart on two chromosomes, shuffled. The last hundred are untested."""
    rng, numbers = np.random.default_rng(0), np.arange(1000)
    values = rng.normal(size=(1000, 12))
    values[UP, :6] += 12
    values[DOWN, :6] -= 12
    values[900:] = np.nan
    features = pd.DataFrame({"chrom": np.where(numbers < 500, "chr1", "chr2"), "start": numbers * 100})
    features = features.assign(end=features["start"] + 1).set_axis([f"site {n}" for n in numbers])
    x = tx.from_matrix(values, {"group": ["a"] * 6 + ["b"] * 6}, features)[rng.permutation(1000)]
    fit = x.tdfe.decompose().tdfe.optimize_sd(contrast=("group", "a", "b")).tdfe.select(fdr=0.001)
    assert sorted(fit["start"].values[fit["selected"].values] // 100) == sorted(UP + DOWN)
    return fit


@pytest.mark.parametrize("test", [True, False])
def test_regions_break_at_gaps_chromosomes_and_changes_of_direction(fit, test):
    table = regions(annotate_genes(fit, intervals(("1", 0, 1050, "A"), ("1", 1200, 9000, "B"))), test=test)
    assert table[["chrom", "start", "end", "direction", "n_selected", "n_tested"]][:2].values.tolist() == [
        ["chr1", 1000, 1301, "up", 3, 4],
        ["chr1", 1400, 1501, "down", 2, 2],
    ]
    assert len(table) == 5 and table["genes"][0] == "A;B"
    first = fit.sel(feature=["site 10", "site 11", "site 13", *["site 12"] * test])
    assert table["n_sites"][0] == first.sizes["feature"] and table["padj"].notna().all() == test
    assert table["mean_effect"][0] == pytest.approx(first["effect"].mean().item())
    assert table["min_padj"][0] == first["padj"].min()
    assert regions(fit, max_gap=99, min_sites=2, test=test)["end"].sort_values().tolist() == [
        1101,
        1501,
    ]
    assert len(regions(fit, max_gap=98, test=test)) == 8 and len(regions(fit, max_gap=10**9, test=test)) == 4


def test_a_contrast_among_several_levels_has_no_direction(fit):
    x = fit["data"].assign_coords(group=("sample", list("aaabbbcccddd")))
    table = regions(x.tdfe.decompose().tdfe.optimize_sd(contrast="group").tdfe.select(fdr=0.05))
    assert table.loc[0, ["direction", "n_selected"]].tolist() == ["any", 5]


def test_overlap_is_tested_against_the_tested_features(fit, tmp_path):
    (tmp_path / "open.bed").write_text("1\t1001\t2000\n1\t1500\t1600\n2\t85000\t100000\n")
    row = overlap(fit, tmp_path / "open.bed", alternative="greater").loc["open.bed"]
    assert row[["selected_inside", "n_selected", "tested_inside", "n_tested"]].tolist() == [4, 8, 59, 900]
    assert row["fisher_pvalue"] == pytest.approx(hypergeom.sf(3, 900, 59, 8))
    assert row["odds_ratio"] == pytest.approx(4 / 4 / (55 / 837))
    assert row["fold_enrichment"] == pytest.approx(4 / 8 / (59 / 900))
    several = overlap(fit, {"none": intervals(("1", 1, 2)), "one": intervals(("chr1", 1000, 1001))})
    assert several["selected_inside"].to_dict() == {"none": 0, "one": 1}


def test_bed_export(fit, tmp_path):
    to_bed(fit, tmp_path / "sites.bed.gz")
    rows = [
        line.split("\t")
        for line in gzip.decompress((tmp_path / "sites.bed.gz").read_bytes()).decode().splitlines()
    ]
    assert [row[3] for row in rows] == [f"site_{n}" for n in sorted(UP + DOWN)]
    score = min(round(-10 * np.log10(fit["padj"].sel(feature="site 10").item())), 1000)
    assert rows[0] == ["chr1", "1000", "1001", "site_10", str(score), "."]
    to_bed(fit, tmp_path / "regions.bed", max_gap=500)
    assert (tmp_path / "regions.bed").read_text().startswith("chr1\t1000\t1301\tup|+9.")
    named = annotate_genes(fit, intervals(("1", 0, 1050, "A B"), ("1", 1200, 9000, "C")))
    best = regions(named)[:1]
    to_bed(named, tmp_path / "regions.bed", regions=best)
    score = round(-10 * np.log10(best["padj"][0]))
    name = f"up|{best['mean_effect'][0]:+.3g}|A_B;C"
    assert (tmp_path / "regions.bed").read_text() == f"chr1\t1000\t1301\t{name}\t{score}\t.\n"


def test_a_failed_export_keeps_the_old_file(fit, tmp_path, monkeypatch):
    def fail(self, path, **options):
        path.write_text("half")
        raise OSError("disk full")

    (tmp_path / "sites.bed").write_text("old")
    monkeypatch.setattr(pd.DataFrame, "to_csv", fail)
    with pytest.raises(OSError, match="disk full"):
        to_bed(fit, tmp_path / "sites.bed")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_empty_selection_gives_empty_results(fit, tmp_path):
    empty = annotate_genes(fit, intervals(("1", 0, 9, "A"))).assign(selected=fit["selected"].variable & False)
    assert regions(empty, test=False).empty and "genes" in regions(empty, test=False)
    assert regions(empty, fdr=1e-300).empty and list(regions(empty, fdr=1e-300)) == list(regions(empty))
    to_bed(empty, tmp_path / "none.bed", regions=regions(empty, fdr=1e-300))
    assert (tmp_path / "none.bed").read_text() == ""
    assert overlap(empty, intervals(("1", 0, 999)))["pvalue"].item() == 1
    to_bed(empty, tmp_path / "none.bed")
    assert (tmp_path / "none.bed").read_text() == ""


def test_the_tools_work_on_a_stored_result_and_ask_for_missing_steps(fit, tmp_path):
    named = annotate_genes(fit, intervals(("1", 0, 1050, "A")))
    named.tdfe.save(tmp_path / "fit.zarr")
    pd.testing.assert_frame_equal(regions(tx.load(tmp_path / "fit.zarr").chunk(feature=300)), regions(named))
    with pytest.raises(ValueError, match="optimize_sd"):
        regions(fit["data"].tdfe.decompose())


@pytest.fixture
def chip():
    samples = pd.DataFrame(
        {"assay": ["ChIP", "input", "input", "ChIP"], "donor": list("abab")}, index=list("wxyz")
    )
    values = np.array([[4, 10, 0, 1], [1, 10, 2, 1], [1, 10, 1, 4], [0, 0, 0, 0]])
    return tx.from_matrix(values, samples, intervals(*[("1", n, n + 1) for n in range(4)]))


def test_a_ratio_is_matched_scaled_and_never_infinite(chip):
    ratio = over_input(chip, ("assay", "input"), "donor", pseudocount=0)
    np.testing.assert_allclose(ratio, [[np.nan, 0.5], [0.25, 0.5], [0.5, 2], [np.nan, np.nan]])
    assert ratio["sample"].values.tolist() == ["w", "z"] and "chrom" in ratio.coords
    damped = over_input(chip, ("assay", "input"), "donor")
    np.testing.assert_allclose(damped[:3, 0], [2.5 / 0.5, 1 / 2.5, 1 / 1.5])
    np.testing.assert_allclose(over_input(chip, ("assay", "input"), pseudocount=0)[0], [4, 1])
    lazy = over_input(chip.chunk(feature=3, sample=1), ("assay", "input"), ["donor"])
    assert lazy.chunks
    xr.testing.assert_identical(lazy.compute(), damped)


def test_a_ratio_refuses_what_it_cannot_divide(chip):
    with pytest.raises(ValueError, match="'z' has no input with the same 'donor'"):
        over_input(chip.drop_sel(sample="x"), ("assay", "input"), "donor")
    with pytest.raises(ValueError, match="levels are: 'ChIP', 'input'"):
        over_input(chip, ("assay", "Input"))
    with pytest.raises(ValueError, match="'y' is all zero"):
        over_input(chip * [1, 1, 0, 1], ("assay", "input"))
    with pytest.raises(ValueError, match="before fold"):
        over_input(chip.tdfe.fold("assay", replicate="donor"), ("assay", "input"))


def test_genes_are_written_to_an_anndata():
    x = tx.datasets.histones(300)
    genes = pd.DataFrame({"chrom": ["1", "2"], "start": [0, 5000], "end": [2000, 9000], "gene": ["A", "B"]})
    var = x.tdfe.to_anndata().tdfe.annotate_genes(genes).var
    assert list(var["gene"].dropna()) == ["A"] * 100 + ["B"] * 100
    np.testing.assert_array_equal(var["gene_distance"], x.tdfe.annotate_genes(genes)["gene_distance"])
