import gzip

import anndata as ad
import decoupler as dc
import gseapy
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import stats

import tdfe_xr as tx
from tdfe_xr.downstream.enrich import as_sets

CONTRAST = ("group", "case", "control")


@pytest.fixture(scope="module")
def fit():
    x = tx.datasets.counts(3000)
    x[-100:] = 0
    return x.tdfe.decompose().tdfe.optimize_sd(CONTRAST).tdfe.select()


@pytest.fixture(scope="module")
def sets(fit):
    symbols, effects = fit["symbol"].values, fit["true_effect"].values
    return {
        "up": list(symbols[effects > 0]),
        "down": list(symbols[effects < 0]),
        "last": list(symbols[-400:]),
    }


def test_enrichment_matches_fishers_test_on_the_tested_background(fit, sets):
    table, result = fit.tdfe.table().query("tested"), fit.tdfe.enrich(sets, by="symbol")
    for name, genes in sets.items():
        counts = pd.crosstab(table["symbol"].isin(genes), table["selected"])
        assert result.loc[name, "pvalue"] == pytest.approx(
            stats.fisher_exact(counts, "greater").pvalue, 1e-8, 0
        )
        assert result.loc[name, "genes"] == ";".join(table.query("selected and symbol in @genes")["symbol"])
    np.testing.assert_allclose(result["padj"], stats.false_discovery_control(result["pvalue"]))
    assert result.loc["last", "set_size"] <= 300


@pytest.mark.parametrize("direction", ["up", "down"])
def test_direction_takes_one_side(fit, sets, direction):
    result = fit.tdfe.enrich(sets, "symbol", direction)
    assert result.query("padj < 0.05").index.tolist() == [direction]


def test_the_log_of_p_stays_finite(fit):
    half = fit.assign(selected=fit["tested"] & (np.arange(3000) < 1500))
    row = half.tdfe.enrich({"all": fit["feature"].values[:1500]}).iloc[0]
    expected = stats.hypergeom.logpmf(row.overlap, row.n_tested, row.overlap, row.overlap) / -np.log(10)
    assert row["pvalue"] == 0 and row["neg_log10_p"] == pytest.approx(expected)


def test_an_empty_selection_enriches_nothing(fit, sets):
    result = fit.assign(selected=fit["selected"] & False).tdfe.enrich(sets, "symbol")
    assert (result["pvalue"] == 1).all() and (result["overlap"] == 0).all()


@pytest.mark.parametrize("token", ["{}", "{},1.5", '"{},1.5"', " {} "])
def test_gmt_files_and_networks_equal_the_dict(fit, sets, tmp_path, token):
    lines = [
        "\t".join([name, "", *(token.format(gene.title()) for gene in genes), ""])
        for name, genes in sets.items()
    ]
    (tmp_path / "sets.gmt.gz").write_bytes(gzip.compress("\r\n\r\n".join(lines).encode("utf-8-sig")))
    expected = fit.tdfe.enrich(sets, "symbol")
    pd.testing.assert_frame_equal(fit.tdfe.enrich(tmp_path / "sets.gmt.gz", "symbol"), expected)
    pd.testing.assert_frame_equal(fit.tdfe.enrich(network(sets), "symbol"), expected)


def network(sets):
    return pd.DataFrame([(name, gene) for name in sets for gene in sets[name]], columns=["source", "target"])


@pytest.mark.parametrize(
    ("text", "message"), [("a,,G1,G2\n", "between tabs"), ("a\t\tG1\na\t\tG2\n", "Line 2")]
)
def test_a_bad_gmt_file_is_named(fit, tmp_path, text, message):
    (tmp_path / "sets.gmt").write_text(text)
    with pytest.raises(ValueError, match=message):
        fit.tdfe.enrich(tmp_path / "sets.gmt")


def test_names_of_another_kind_are_refused(fit):
    with pytest.raises(ValueError, match="by="):
        fit.tdfe.enrich({"set": ["TP53", "EGFR"]})


def test_features_may_share_a_gene_have_several_or_have_none(fit):
    rows = fit.indexes["feature"].get_indexer(fit.tdfe.table().index[[0, 5, 1000, 1001]])
    genes, entrez = np.full(3000, None, dtype=object), np.full(3000, np.nan)
    genes[rows], entrez[rows] = ["A;B", "A", "C /// A", ""], [7157, 7157, 1956, np.nan]
    named, z = (
        fit.assign_coords(gene=("feature", genes), entrez=("feature", entrez)),
        fit["zscore"].values[rows],
    )
    assert named.tdfe.ranking("gene").to_dict() == {"A": z[0], "B": z[0], "C": z[2]}
    row = named.tdfe.enrich({"set": [7157]}, "entrez", min_size=1).iloc[0]
    assert (row.overlap, row.n_selected, row.n_tested) == (1, 1, 2)


def test_decoupler_and_gseapy_take_the_rankings(fit, sets):
    activity, _ = dc.mt.ulm(fit.tdfe.rankings("symbol"), network(sets))
    assert activity.loc["case", "up"] > 10 and activity.loc["case", "down"] < -10
    result = gseapy.prerank(fit.tdfe.ranking("symbol"), sets, permutation_num=20, threads=1).res2d.set_index(
        "Term"
    )
    assert result.loc["up", "ES"] > 0.9 and result.loc["down", "ES"] < -0.9


def test_scanpy_reads_the_result_after_a_round_trip(fit, tmp_path):
    adata = fit.tdfe.to_anndata()
    adata.tdfe.rank_genes_groups()
    adata.write_h5ad(tmp_path / "a.h5ad")
    adata = ad.read_h5ad(tmp_path / "a.h5ad")
    theirs = sc.get.rank_genes_groups_df(adata, "case").set_index("names")
    ours = fit.tdfe.table().query("tested").sort_values("zscore", ascending=False)
    tested = theirs.index.isin(ours.index)
    assert theirs.index[tested].tolist() == ours.index.tolist()
    assert len(theirs) == adata.n_vars and (theirs["pvals_adj"][~tested] == 1).all()
    np.testing.assert_allclose(theirs[tested], ours[["zscore", "effect", "pvalue", "padj"]], rtol=1e-6)
    assert sc.pl.rank_genes_groups(adata, show=False)[0].get_title() == "case vs. control"
    assert sc.pl.rank_genes_groups_dotplot(adata, n_genes=3, show=False)
    plt.close("all")


def test_scanpy_finds_neighbours_on_the_components(fit):
    adata = fit.tdfe.to_anndata()
    sc.pp.neighbors(adata, n_neighbors=3, n_pcs=2, use_rep="X_tdfe", method="gauss")
    rows, columns = adata.obsp["distances"].nonzero()
    assert (adata.obs["group"].to_numpy()[rows] == adata.obs["group"].to_numpy()[columns]).all()


@pytest.mark.parametrize(
    ("by", "contrast", "message"),
    [
        ("group", CONTRAST, "another annotation"),
        ("donor", ("group", "cas"), "'case'"),
        ("donor", CONTRAST, "replicates"),
    ],
)
def test_select_within_refuses_what_no_level_can_answer(fit, by, contrast, message):
    with pytest.raises(ValueError, match=message):
        fit.tdfe.select_within(by, contrast)


def test_kang_cells_give_an_interferon_response_in_each_cell_type(shared):
    cells = ad.read_h5ad(shared / "data/kang2018/kang2018_subset.h5ad")
    bulk = tx.pseudobulk(cells, "cluster_id", "group_id", replicate="donor")
    fits = bulk.tdfe.decompose().tdfe.select_within("cluster_id", ("group_id", "stim", "ctrl"), fdr=0.05)
    hallmarks = shared / "data/genesets/MSigDB_Hallmark_2020.gmt"
    best = fits.tdfe.enrich(hallmarks).groupby("cluster_id").head(1).reset_index()
    assert (
        len(best) == 5 and best["gene_set"].str.startswith("Interferon").all() and (best["padj"] < 0.01).all()
    )
    activity, _ = dc.mt.ulm(fits.tdfe.rankings(), network(as_sets(hallmarks)))
    assert activity.idxmax(axis=1).str.startswith("Interferon").all()

    fits.tdfe.rank_genes_groups(cells)
    plot = sc.pl.rank_genes_groups_dotplot(
        cells, n_genes=5, values_to_plot="logfoldchanges", dendrogram=False, return_fig=True
    )
    assert plot.dot_color_df.notna().all(axis=None) and (plot.dot_color_df["ISG15"] > 2).all(axis=None)
