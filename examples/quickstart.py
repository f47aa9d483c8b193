"""Simulated RNA-seq counts to a table of genes and a figure. It runs offline."""

import tdfe_xr as tx

counts = tx.datasets.counts()  # 10,000 genes x 12 samples; 500 genes truly differ

fit = (
    counts.tdfe.fold("group", replicate="donor")
    .tdfe.decompose()
    .tdfe.optimize_sd(contrast=("group", "case", "control"))
    .tdfe.select(fdr=0.01)
)
genes = fit.tdfe.table(selected_only=True)

print(fit.tdfe.summary())
print(genes[["symbol", "effect", "true_effect", "padj"]].head())
print(f"{genes['truth'].sum()} of the {len(genes)} selected genes truly differ.")

fit.tdfe.pl.overview().savefig("quickstart.png", dpi=80)
print("The figure is in quickstart.png.")
