"""Expression, methylation and a histone mark of the same samples, to one table of genes."""

import tdfe_xr as tx

layers = tx.datasets.layers()  # on real data: read_table, read_methylation, read_coverage, annotate_genes

tree = tx.combine(layers).tdfe.decompose()
print(tree.tdfe.components(by="group").head(3))

tree = tree.tdfe.optimize_sd(contrast=("group", "case", "control")).tdfe.select(fdr=0.01)
print(tree.tdfe.params["select"]["n_selected"])

genes = tree.tdfe.gene_table()
columns = ["effect", "padj", "methylation_up", "methylation_down", "histone_up", "histone_down"]
print(genes[columns].head(10).to_string())

tree.tdfe.pl.samples(by="group").figure.savefig("multi_omics.png", dpi=100)
