"""Dexamethasone in airway smooth muscle (Himes et al. 2014), from two CSV files to genes and a figure.

python examples/airway.py FOLDER, where the folder holds airway_rawcounts.csv and airway_metadata.csv
from the data folder of github.com/bioconnector/workshops.
"""

import sys
from pathlib import Path

import tdfe_xr as tx

if len(sys.argv) != 2:
    sys.exit(__doc__)
folder = Path(sys.argv[1])

counts = tx.read_table(folder / "airway_rawcounts.csv", samples=folder / "airway_metadata.csv")
fit = (
    counts.tdfe.fold("dex", replicate="celltype")
    .tdfe.decompose()
    .tdfe.optimize_sd(contrast=("dex", "treated", "control"))
    .tdfe.select(fdr=0.01)
)

print(fit.tdfe.summary())
fit.tdfe.table().to_csv("airway_genes.csv")
fit.tdfe.pl.overview().savefig("airway.png", dpi=100)
print("Wrote airway_genes.csv and airway.png.")
