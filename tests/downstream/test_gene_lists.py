"""Results that are joined to gene names: lists of genes, and scanpy's table of every gene."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc
from helpers import CONTRAST, gaussian, negative_binomial

import tdfe_xr as tx


@pytest.mark.parametrize("spelling", ["g0;g1", "g0; g1", "g0 /// g1", " g0;g1;g0;"])
def test_a_probe_counts_for_each_of_its_genes(spelling):
    probes = gaussian(1000, shift=8, seed=1)
    probes = probes.assign_coords(gene=("feature", np.array([spelling, *[None] * 999], dtype=object)))
    tree = tx.combine({"rna": gaussian(1000), "probes": probes})
    counts = tree.tdfe.decompose().tdfe.optimize_sd(CONTRAST).tdfe.select().tdfe.gene_table()["probes_up"]
    assert counts[counts > 0].to_dict() == {"g0": 1, "g1": 1}


def test_scanpys_dotplot_takes_genes_that_were_not_tested():
    x = negative_binomial(600, n=6, true=30)
    x[100] = 0
    x = x.assign_coords(tissue=("sample", ["liver", "lung"] * 6))
    adata = x.tdfe.to_anndata()
    adata.obs["tissue"] = adata.obs["tissue"].astype("category")
    fits = x[:-1].tdfe.decompose().tdfe.select_within("tissue", CONTRAST)
    fits.tdfe.rank_genes_groups(adata)
    table = sc.get.rank_genes_groups_df(adata, "lung").set_index("names")
    assert sorted(table.index) == sorted(adata.var_names)
    assert table.loc[["g100", "g599"], ["scores", "pvals_adj"]].values.tolist() == [[0, 1], [0, 1]]
    plot = sc.pl.rank_genes_groups_dotplot(
        adata, n_genes=4, values_to_plot="logfoldchanges", dendrogram=False, return_fig=True
    )
    best = table.index[0]
    effect = fits["lung"]["effect"].sel(feature=best).item()
    np.testing.assert_allclose(plot.dot_color_df.loc["lung", best], effect, rtol=1e-6)
    plt.close("all")
