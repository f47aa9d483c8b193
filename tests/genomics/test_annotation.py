"""Promoters, manifests, dropped features, overlaps and browser tracks."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdfe_xr as tx

GENES = pd.DataFrame(
    [("1", 10_000, 90_000, "HOST", "+"), ("1", 40_000, 50_000, "BACK", "-"), ("2", 0, 9, "ELSEWHERE", "+")],
    columns=["chrom", "start", "end", "gene", "strand"],
)


def sites(*starts, **columns):
    features = {"chrom": ["chr1"] * len(starts), "start": starts, "end": np.add(starts, 1), **columns}
    return tx.from_matrix(np.ones((len(starts), 2)), features=features)


def described(x):
    return list(
        zip(*(x[name].values.tolist() for name in ("gene", "gene_part", "tss_distance")), strict=True)
    )


@pytest.mark.parametrize("as_file", [False, True])
def test_a_promoter_comes_before_a_gene_body(tmp_path, as_file):
    GENES.assign(score=0).iloc[:, [0, 1, 2, 3, 5, 4]].to_csv(
        tmp_path / "g.bed", sep="\t", header=False, index=False
    )
    x = sites(8499, 8500, 45_000, 49_999, 51_499, 51_500)
    assert described(x.tdfe.annotate_genes(tmp_path / "g.bed" if as_file else GENES)) == [
        ("HOST", "intergenic", -1501),
        ("HOST", "promoter", -1500),
        ("BACK", "body", 4999),
        ("BACK", "promoter", 0),
        ("BACK", "promoter", -1500),
        ("HOST", "body", 41_500),
    ]


@given(
    st.lists(
        st.tuples(st.integers(0, 99), st.integers(1, 30), st.sampled_from("+-")), min_size=1, max_size=6
    ),
    st.tuples(st.integers(0, 20), st.integers(0, 20)),
)
def test_promoters_match_a_search_of_all_pairs(genes, promoter):
    rows = [("1", start, start + size, str(at), strand) for at, (start, size, strand) in enumerate(genes)]
    named = sites(*range(140)).tdfe.annotate_genes(
        pd.DataFrame(rows, columns=GENES.columns), promoter=promoter
    )
    for site, (gene, part, distance) in enumerate(described(named)):
        away = [site - start if strand == "+" else end - 1 - site for _, start, end, _, strand in rows]
        inside = [abs(bases) for bases in away if -promoter[0] <= bases <= promoter[1]]
        assert distance == away[int(gene)] and (part == "promoter") == bool(inside)
        assert not inside or abs(distance) == min(inside)


def test_illuminas_genes_are_used_where_they_are_given():
    x = sites(
        *(49_999, 49_998, 70_001, 70_000, 5000),
        UCSC_RefGene_Name=["HOST;HOST", "HOST;BACK", "HOST;NEW", "", None],
        UCSC_RefGene_Group=["Body;3'UTR", "Body;1stExon", "Body;TSS200", "", None],
    )
    named = x.tdfe.annotate_genes(GENES)
    assert named["gene"].values.tolist() == ["HOST", "BACK", "NEW", "HOST", "HOST"]
    assert named["gene_part"].values.tolist() == ["body", "promoter", "promoter", "body", "intergenic"]
    np.testing.assert_array_equal(named["tss_distance"], [39_999, 1, np.nan, 60_000, -5000])
    assert x.tdfe.annotate_genes(GENES, manifest=False)["gene"][0] == "BACK"
    alone = x.drop_vars(["chrom", "start", "end"]).tdfe.annotate_genes()
    assert alone["gene"].values.tolist() == ["HOST", "HOST", "NEW", None, None]
    assert x.tdfe.to_anndata().tdfe.annotate_genes(GENES).var["gene"].tolist() == list(named["gene"].values)
    empty = x[3:].tdfe.annotate_genes(GENES)
    assert empty["gene"].values.tolist() == ["HOST", "HOST"]


def test_bad_annotations_name_the_remedy():
    for options, message in [
        ({}, "Give a file of genes"),
        ({"genes": GENES, "promoter": 2000}, "upstream and downstream"),
        ({"manifest": "Symbol"}, "choose from"),
    ]:
        with pytest.raises(ValueError, match=message):
            sites(5).tdfe.annotate_genes(**options)


@pytest.fixture
def probes():
    ids = ["cg01", "cg02_TC21", "cg02_BC11", "cg03", "cg04", "cg05", "rs06"]
    starts = np.array([5, 6, 7, 10, 20, 5, -1])
    table = pd.DataFrame({"chrom": [*["chr1"] * 5, "chrX", None], "start": starts, "end": starts + 1}, ids)
    return tx.from_matrix(np.ones((7, 2)), features=table)


@pytest.mark.parametrize("form", ["xarray", "lazy", "anndata"])
def test_features_are_dropped_by_region_id_and_chromosome(probes, form, tmp_path, caplog):
    (tmp_path / "black.bed").write_text("1\t10\t20\tHigh Signal Region\n")
    (tmp_path / "cross.csv").write_text('"","TargetID"\r\n"1","cg02"\r\n"2","cg99"\r\n')
    x = {"xarray": probes, "lazy": probes.chunk(feature=2), "anndata": probes.tdfe.to_anndata()}[form]
    kept = x.tdfe.drop_features(
        regions=tmp_path / "black.bed", ids=tmp_path / "cross.csv", chromosomes=["X", "Y"]
    )
    assert list(kept.var_names if form == "anndata" else kept["feature"].values) == ["cg01", "cg04", "rs06"]
    assert "Dropped 4 of 7 features: 1 in the regions, 2 by id, 1 by chromosome" in caplog.text
    assert form != "lazy" or kept.chunks


def test_a_filter_that_cannot_be_meant_is_named(probes):
    for options in ({"ids": ["TP53"]}, {"chromosomes": 23}):
        with pytest.warns(tx.TdfeWarning, match="cg01|chrX"):
            assert len(probes.tdfe.drop_features(**options)) == 7
    fit = tx.datasets.histones(600).tdfe.decompose()
    for x, options, message in [
        (probes, {}, "Say what to drop"),
        (probes, {"ids": probes["feature"].values}, "No feature would be left"),
        (probes, {"regions": GENES.assign(chrom="NC_1")}, "named alike"),
        (sites(1), {"ids": ["a"]}, "no ids"),
        (fit, {"chromosomes": "1"}, "before decompose"),
        (fit.tdfe.to_anndata(), {"chromosomes": "1"}, "before decompose"),
    ]:
        with pytest.raises(ValueError, match=message):
            x.tdfe.drop_features(**options)


@pytest.fixture(scope="module")
def fit():
    return tx.datasets.histones(3000).tdfe.decompose().tdfe.optimize_sd("group").tdfe.select()


def test_an_overlaps_p_value_holds_when_neighbours_are_selected_together(fit):
    rng, table, rows = np.random.default_rng(0), fit["data"][:, 0].to_dataframe(), []
    for _ in range(60):
        chosen, inside = (np.roll(rng.random(100).repeat(30) < 0.2, rng.integers(30)) for _ in range(2))
        rows.append(fit.assign(selected=("feature", chosen)).tdfe.overlap(table[inside]))
    shares = (pd.concat(rows)[["pvalue", "fisher_pvalue"]] < 0.05).mean()
    assert shares["pvalue"] <= 0.1 and shares["fisher_pvalue"] > 0.5
    assert fit.tdfe.overlap(table[table["truth"]])["pvalue"].item() < 0.002


def test_an_overlap_counts_every_rotation(fit):
    table = fit.tdfe.table().query("tested").sort_index()
    inside = table["start"].to_numpy() % 70_000 < 20_000
    counts = np.array([(np.roll(table["selected"], by) & inside).sum() for by in range(len(table))])
    for alternative, share in (("greater", counts >= counts[0]), ("less", counts <= counts[0])):
        assert fit.tdfe.overlap(table[inside], alternative)["pvalue"].item() == share.mean()


def test_effects_as_bedgraph_and_bigwig(fit, tmp_path):
    expected = fit.tdfe.table().query("tested").sort_index()
    fit.isel(feature=slice(None, None, -1)).tdfe.to_track(tmp_path / "effect.bedGraph.gz")
    written = pd.read_csv(
        tmp_path / "effect.bedGraph.gz", sep="\t", names=["chrom", "start", "end", "effect"]
    )
    np.testing.assert_array_equal(written.iloc[:, :3], expected[["chrom", "start", "end"]])
    np.testing.assert_allclose(written["effect"], expected["effect"], rtol=1e-6)
    bigwig = pytest.importorskip("pyBigWig")
    pytest.importorskip("pybigtools")
    fit.tdfe.to_anndata().tdfe.to_track(tmp_path / "z.BigWig", "zscore", chrom_sizes={"2": 2_000_000})
    with bigwig.open(str(tmp_path / "z.BigWig")) as file:
        assert file.chroms() == {"chr1": 10**6, "chr2": 2 * 10**6, "chr3": 10**6}
        own = expected.query("chrom == 'chr2'")[["start", "end", "zscore"]]
        np.testing.assert_allclose(file.intervals("chr2"), own, rtol=1e-6)


def test_a_track_has_no_overlaps_and_is_never_half_written(fit, tmp_path):
    fit.assign_coords(end=fit["end"] + 500).tdfe.to_track(tmp_path / "wide.bg.gz")
    rows = gzip.decompress((tmp_path / "wide.bg.gz").read_bytes()).decode().split("\n")
    assert [row.split("\t")[1:3] for row in rows[:2]] == [["0", "1500"], ["1500", "2500"]]
    for name, options, message in [
        ("a.txt", {}, "must end in"),
        ("a.bw", {"value": "selected"}, "'effect'"),
        ("a.bw", {"chrom_sizes": {"chr1": 10}}, "one assembly"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.tdfe.to_track(tmp_path / name, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["wide.bg.gz"]
