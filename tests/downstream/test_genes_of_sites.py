"""Gene sets and gene tables for features of which a gene has many."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom

import tdfe_xr as tx
from tdfe_xr.downstream.matched import Urns

CASE = ("group", "case", "control")
NAMES = np.array([f"g{number}" for number in range(400)], dtype=object)
SETS = {"large": NAMES[:50], "small": NAMES[300:340], "mixed": NAMES[::7]}


@pytest.fixture(scope="module")
def fit():
    """The first 100 genes have 30 sites each, and the others 3."""
    genes = NAMES.repeat(np.where(np.arange(400) < 100, 30, 3))
    x = tx.datasets.methylation(len(genes), 3).assign_coords(gene=("feature", genes))
    return x.tdfe.decompose().tdfe.optimize_sd(CASE).tdfe.select()


def selecting(fit, rows):
    return fit.assign(selected=("feature", np.isin(np.arange(fit.sizes["feature"]), rows)))


def test_random_sites_enrich_no_set_of_large_genes_and_a_planted_set_is_found(fit):
    rng = np.random.default_rng(0)
    draws = [rng.choice(3900, 100, replace=False) for _ in range(20)]
    assert sum(selecting(fit, rows).tdfe.enrich(SETS)["padj"].min() < 0.05 for rows in draws) <= 2
    assert selecting(fit, draws[0]).tdfe.enrich(SETS, match_sites=False).loc["large", "padj"] < 1e-3
    best = selecting(fit, [*draws[0], *range(3600, 3660, 3)]).tdfe.enrich(SETS).iloc[0]
    assert best.name == "small" and best["padj"] < 1e-5
    assert best["fold_enrichment"] == pytest.approx(best["overlap"] / best["expected"])


def test_the_matched_test_is_a_sum_of_hypergeometric_counts():
    urns, sizes = Urns(np.array([50, 30, 9, 7]), np.array([5, 20, 9, 0])), np.array([10, 15, 2, 3])
    chances = np.convolve(hypergeom.pmf(np.arange(11), 50, 5, 10), hypergeom.pmf(np.arange(16), 30, 20, 15))
    for overlap in range(2, 23):
        assert urns.log_tail(overlap, sizes) == pytest.approx(np.log(chances[overlap - 2 :].sum()), abs=1e-9)
    large = Urns(np.array([9000, 9000]), np.array([900, 900]))
    assert large.log_tail(1800, np.array([900, 900])) == pytest.approx(
        2 * hypergeom.logpmf(900, 9000, 900, 900)
    )


def test_one_probe_of_a_gene_family_is_one_piece_of_evidence(fit):
    genes = fit["gene"].values.copy()
    genes[3600] = ";".join(NAMES[300:320])
    row = selecting(fit.assign_coords(gene=("feature", genes)), [3600]).tdfe.enrich(SETS).loc["small"]
    assert row["overlap"] == 20 and row["pvalue"] > 0.5


def test_regions_are_enriched_by_the_genes_of_their_sites(fit):
    regions = fit.tdfe.regions()
    up = set(";".join(regions.query("direction == 'up'")["genes"]).split(";"))
    table = fit.tdfe.enrich({"up": up, "other": NAMES[::3]}, direction="up", regions=True)
    assert table.index[0] == "up" and set(table["genes"].iloc[0].split(";")) == up
    assert table["padj"].iloc[0] < 1e-4 and table["n_selected"].iloc[0] == len(up)
    assert fit.tdfe.to_anndata().tdfe.enrich(SETS, regions=regions[:0])["pvalue"].eq(1).all()
    with pytest.raises(ValueError, match="takes True, or a table"):
        fit.tdfe.enrich(SETS, regions="regions.bed")


@pytest.fixture(scope="module")
def layers():
    return tx.datasets.layers(600)


def fitted(layers):
    return tx.combine(layers).tdfe.decompose().tdfe.optimize_sd(CASE).tdfe.select()


def simes(pvalues):
    pvalues = np.sort(pd.Series(pvalues).dropna())
    return (pvalues * len(pvalues) / np.arange(1, len(pvalues) + 1)).min()


def test_a_gene_has_one_p_value_that_allows_for_its_sites(layers):
    tree = fitted(layers)
    genes, sites = tree.tdfe.gene_table(), tree["methylation"].tdfe.table().query("tested").groupby("gene")
    np.testing.assert_allclose(genes["methylation_pvalue"], sites["pvalue"].agg(simes)[genes.index])
    np.testing.assert_array_equal(genes["methylation_sites"], sites.size()[genes.index])
    combined = genes[["pvalue", "methylation_pvalue", "histone_pvalue"]].apply(simes, axis=1)
    np.testing.assert_allclose(genes["combined_pvalue"], combined)
    assert (genes["combined_pvalue"][~genes["truth"]] < 0.05).mean() < 0.07
    assert (genes["combined_padj"][genes["truth"]] < 0.01).all()


def test_each_site_has_its_correlation_with_expression(layers):
    tree = fitted(layers | {"methylation": layers["methylation"][:, :0:-1].chunk(feature=700)})
    pairs, genes = tree.tdfe.gene_table(sites=True), tree.tdfe.gene_table()
    rna, levels = tree["rna"], tree["methylation"]["data"].compute()
    for gene, row in pairs.query("layer == 'methylation'")[::150].iterrows():
        expressed = np.log2(rna["data"].sel(feature=gene) / rna["size_factor"] + 1).to_series()
        site = levels[((levels["chrom"] == row["chrom"]) & (levels["start"] == row["start"])).values][0]
        assert row["correlation"] == pytest.approx(expressed.corr(site.to_series()))
    assert pairs.index[0] == genes.index[0] and len(pairs) == genes.filter(like="_sites").sum().sum()
    assert genes["methylation_correlation"][:10].max() < -0.6 < 0.6 < genes["histone_correlation"][:10].min()
    with pytest.raises(ValueError, match="annotate_genes"):
        tree.tdfe.gene_table(max_distance=0)
