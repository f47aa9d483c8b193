"""From single cells to the genes that a treatment changes in each cell type, and their gene sets.

Writes single_cell_genes.tsv and single_cell.png in the current folder.
"""

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import sparse

import tdfe_xr as tx

# Six donors, each treated and not. All cell types share one response, and monocytes have a second.
rng = np.random.default_rng(0)
n_cells, genes = 4000, pd.Index([f"GENE{number}" for number in range(1200)])
obs = pd.DataFrame(
    {
        "donor": rng.choice([f"donor{number}" for number in range(1, 7)], n_cells),
        "cell_type": rng.choice(["T cell", "B cell", "Monocyte"], n_cells, p=[0.5, 0.2, 0.3]),
        "condition": rng.choice(["control", "treated"], n_cells),
    },
    index=[f"cell{number}" for number in range(n_cells)],
)
log_means = np.tile(rng.normal(-1, 1, len(genes)), (n_cells, 1))
for columns, spread in ((["cell_type"], 0.6), (["donor"], 0.2), (list(obs), 0.1)):
    groups = obs.groupby(columns).ngroup().to_numpy()
    log_means += rng.normal(0, spread, (groups.max() + 1, len(genes)))[groups]
treated = (obs["condition"] == "treated").to_numpy()
log_means[treated, :40] += 1
log_means[treated & (obs["cell_type"] == "Monocyte").to_numpy(), 40:80] += 1
cells = ad.AnnData(sparse.csr_matrix(rng.poisson(np.exp(log_means))), obs, pd.DataFrame(index=genes))
gene_sets = {"Shared response": genes[:50], "Monocyte response": genes[40:90]}
gene_sets |= {f"Random set {number}": rng.choice(genes, 50, replace=False) for number in range(1, 9)}

bulk = tx.pseudobulk(cells, "cell_type", "condition", replicate="donor")
fits = bulk.tdfe.decompose().tdfe.select_within("cell_type", ("condition", "treated", "control"), fdr=0.05)
print(fits, end="\n\n")
fits.tdfe.table(selected_only=True).to_csv("single_cell_genes.tsv", sep="\t")

enriched = fits.tdfe.enrich(gene_sets, direction="up")
print(enriched.query("padj < 0.05")[["overlap", "set_size", "padj"]])

# After this, sc.pl.rank_genes_groups_dotplot(cells) shows the top genes of each cell type.
fits.tdfe.rank_genes_groups(cells)

figure, (left, middle, right) = plt.subplots(1, 3, figsize=(15, 4.2), layout="constrained")
monocytes = fits["Monocyte"].tdfe.pl
monocytes.samples(by="cell_type", ax=left)
monocytes.volcano(ax=middle)
monocytes.enrichment(enriched.loc["Monocyte"], ax=right)
figure.savefig("single_cell.png", dpi=120)
print("\nWrote single_cell_genes.tsv and single_cell.png")
