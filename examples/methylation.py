"""Differentially methylated sites and regions, from Bismark files to genes."""

from pathlib import Path

import numpy as np
import pandas as pd

import tdfe_xr as tx

# Stand-ins for your own files: one Bismark coverage file a sample, a sample sheet and genes.
folder = Path("methylation_example")
folder.mkdir(exist_ok=True)
simulated = tx.datasets.methylation()
for name in simulated["sample"].values:
    sites = simulated.sel(sample=name).to_dataframe("level").query("depth > 0")
    methylated = np.rint(sites["level"] * sites["depth"]).astype(int)
    columns = [sites["chrom"], sites["start"] + 1, sites["start"] + 1, 100 * sites["level"]]
    columns += [methylated, sites["depth"] - methylated]
    pd.concat(columns, axis=1).to_csv(folder / f"{name}.cov", sep="\t", header=False, index=False)
sheet = simulated["group"].to_series().reset_index()
sheet.assign(path=sheet["sample"] + ".cov").to_csv(folder / "samples.csv", index=False)
genes = simulated[::100, 0].to_dataframe("level")[["chrom", "start"]]
genes = genes.assign(end=genes["start"] + 5000, name=[f"GENE{n}" for n in range(len(genes))])
genes.to_csv(folder / "genes.bed", sep="\t", header=False, index=False)

# The analysis
x = tx.read_methylation(folder / "samples.csv", min_depth=3).tdfe.annotate_genes(folder / "genes.bed")
fit = x.tdfe.decompose().tdfe.optimize_sd(contrast=("group", "case", "control")).tdfe.select(fdr=0.05)
print(fit.tdfe.summary())

regions = fit.tdfe.regions(min_sites=3)
print(regions.head().to_string())
print(fit.tdfe.overlap(folder / "genes.bed").to_string())

fit.tdfe.table(selected_only=True).to_csv(folder / "sites.csv")
fit.tdfe.to_bed(folder / "regions.bed", max_gap=500)
fit.tdfe.pl.manhattan().figure.savefig(folder / "manhattan.png")
best = regions.iloc[0]
where = f"{best['chrom']}:{max(best['start'] - 2000, 0)}-{best['end'] + 2000}"
fit.tdfe.pl.region(where, by="group").figure.savefig(folder / "region.png")
