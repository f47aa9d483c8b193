"""Programmes in sorted blood cells (GEO series GSE60424), found and named without labels.

python examples/blood.py FOLDER, where the folder holds gse60424/counts.tsv.gz, gse60424/samples.tsv,
annotation/ensembl_grch38.tsv.gz and genesets/MSigDB_Hallmark_2020.gmt. See docs/tutorials/blood.md.
"""

import sys
from pathlib import Path

import tdfe_xr as tx

if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])

x = tx.read_table(
    folder / "gse60424/counts.tsv.gz",
    samples=folder / "gse60424/samples.tsv",
    features=folder / "annotation/ensembl_grch38.tsv.gz",
)
fit = x.tdfe.fold("cell_type", replicate="donor").tdfe.decompose()
stable = fit.tdfe.components(by="disease").query("mode == 'donor' and above_noise and stability >= 0.9")
fits = fit.tdfe.select_components(components=stable["component"], fdr=0.05)
sets = fits.tdfe.enrich(folder / "genesets/MSigDB_Hallmark_2020.gmt", by="symbol", direction="up")

print(stable[["component", "explained_variance", "stability"]].to_string(index=False))
print(sets.groupby("component").head(3)[["padj"]])
fits.tdfe.table(selected_only=True).to_csv("blood_genes.csv")
fit.tdfe.pl.scores(by=["disease", "sex"], components=[2, 3, 4, 5]).savefig("blood-scores.png", dpi=100)
fit.tdfe.pl.variance(by="cell_type").figure.savefig("blood-variance.png", dpi=100)
fits[max(fits)].tdfe.pl.programme(label="symbol", n=25).figure.savefig("blood-programme.png", dpi=100)
print("Wrote blood_genes.csv and three figures.")
