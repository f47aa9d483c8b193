"""Both histone questions, from bedGraph files: bins that differ, and bins enriched in all samples."""

from pathlib import Path

import tdfe_xr as tx

# Stand-ins for your own files: one bedGraph a sample (bigWig, BED and BAM work alike) and a sample sheet.
folder = Path("histones_example")
folder.mkdir(exist_ok=True)
simulated = tx.datasets.histones()
for name in simulated["sample"].values:
    bins = simulated.sel(sample=name).to_dataframe("reads")[["chrom", "start", "end", "reads"]]
    bins.to_csv(folder / f"{name}.bedGraph", sep="\t", header=False, index=False)
sheet = simulated["group"].to_series().reset_index()
sheet.assign(path=sheet["sample"] + ".bedGraph").to_csv(folder / "samples.csv", index=False)

x = tx.read_coverage(folder / "samples.csv", bin_size=1000)

# Which bins differ between the conditions?
differ = x.tdfe.decompose().tdfe.optimize_sd(contrast=("group", "case", "control")).tdfe.select(fdr=0.05)
print(differ.tdfe.summary())
print(differ.tdfe.regions().head().to_string())
differ.tdfe.to_bed(folder / "differential.bed")
differ.tdfe.pl.manhattan().figure.savefig(folder / "manhattan.png")

# Which bins carry the mark in all samples?
enriched = x.tdfe.decompose(method="published").tdfe.optimize_sd(component=1).tdfe.select()
print(enriched.tdfe.summary())
enriched.tdfe.to_bed(folder / "enriched.bed", max_gap=0)
