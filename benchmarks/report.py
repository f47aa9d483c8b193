"""The report: its size and time on a genome, and how well it flags swapped samples.

python benchmarks/report.py [FEATURES]    a store of 22 million sites x 16, which takes 1.5 GB of disk
python benchmarks/report.py swaps         public cohorts, as they are and with two labels exchanged
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import DATA, best_time, chain, in_fresh_process, lazy_gaussian, peak_gib, show

import tdfe_xr as tx
from tdfe_xr.engine.blocks import Tile
from tdfe_xr.report.excerpt import Survey, survey_rows
from tdfe_xr.report.quality import FLAGS, quality
from tdfe_xr.steps.stored.fit import Fit

COHORTS = {  # the table, and the design's annotations with the swapped one first
    "airway": ("airway_rawcounts.csv", ["dex", "celltype"]),
    "covid_blood": ("counts.tsv.gz", ["group"]),
    "gse60424": ("counts.tsv.gz", ["cell_type", "donor"]),
    "yeast48": ("counts.tsv.gz", ["genotype"]),
    "pickrell": ("counts.tsv.gz", ["gender"]),
    "fission": ("counts.tsv.gz", ["minute", "strain"]),
    "macrophage": ("counts.tsv.gz", ["condition", "donor"]),
    "tb_dendritic": ("counts.tsv.gz", ["treatment", "individual"]),
    "gse63310": ("counts.tsv.gz", ["group"]),
    "gse60450": ("counts.tsv.gz", ["status", "celltype"]),
    "arabidopsis": ("counts.tsv.gz", ["treat", "batch"]),
    "tcga_brca_pairs": ("expression.tsv.gz", ["tissue", "patient"]),
    "dlpfc_450k": ("beta.tsv.gz", ["CellType"]),
    "ubilength": ("lfq.tsv.gz", ["condition"]),
}
SWAPS = 20


def measure(folder):
    """One cold run of each, so the report pays for its imports as a user's would."""
    x, start = tx.load(Path(folder) / "data.zarr"), time.perf_counter()
    fit = chain(x, "calibrated")
    analysed = time.perf_counter()
    fit.tdfe.report(path := Path(folder) / "report.html")
    seconds = {"analysis s": analysed - start, "report s": time.perf_counter() - analysed}
    found = {**seconds, "MB": path.stat().st_size / 1e6, "peak GiB": peak_gib()}
    found["selected table s"] = best_time(lambda: fit.tdfe.table(selected_only=True), 1)
    return found | {"whole table s": best_time(fit.tdfe.table, 1), "with it, peak GiB": peak_gib()}


def genome(features):
    starts = np.arange(features, dtype=np.int32) % 1_000_000 * 100
    names = np.array([f"chr{number + 1}" for number in range(features // 1_000_000 + 1)], object)
    positions = {"chrom": names[np.arange(features) // 1_000_000], "start": starts, "end": starts + 1}
    x = lazy_gaussian(features, 8).assign_coords({name: ("feature", own) for name, own in positions.items()})
    x["chrom"].attrs.update(categories=names.tolist(), ordered=False)
    with tempfile.TemporaryDirectory() as folder:
        x.tdfe.save(Path(folder) / "data.zarr")
        show(f"{features:,} sites x 16", [in_fresh_process(__file__, "measure", folder)])


def swaps(seed=1000):
    rows, rng = [], np.random.default_rng(seed)
    for name, (file, design) in COHORTS.items():
        x = tx.read_table(DATA / name / file, samples=DATA / name / "samples.tsv")
        fit = Fit(x.tdfe.decompose())
        survey, known = (
            Survey(
                Tile(x.values[survey_rows(fit)]),
                np.nansum(x.values, axis=0) if fit.transform.takes_logs else None,
            ),
            fit.table.copy(),
        )
        flags, labels = quality(fit, survey, design).table[FLAGS], known[design[0]].to_numpy()
        called = flags.str.contains("swap").to_numpy()
        pairs = np.argwhere(np.triu(labels[:, None] != labels))
        found = []
        for pair in rng.permutation(pairs)[:SWAPS]:
            order = np.arange(len(known))
            order[pair] = pair[::-1]
            fit.table = known.iloc[order].set_axis(known.index)
            now = quality(fit, survey, design).table[FLAGS].str.contains("swap").to_numpy()
            found.append((now[pair].any(), now[pair].all(), np.delete(now & ~called, pair).sum()))
        one, both, others = np.sum(found, axis=0)
        rows.append(
            {"cohort": name, "samples": len(known), "swaps as given": called.sum()}
            | {"outliers": flags.str.contains("outlier").sum(), "shallow": flags.str.contains("depth").sum()}
            | {"planted": len(found), "one flagged": one, "both flagged": both, "others flagged": others}
        )
    show("Samples that the report flags", rows)


if __name__ == "__main__":
    if sys.argv[1:2] == ["measure"]:
        print(json.dumps(measure(sys.argv[2])))
    else:
        swaps() if sys.argv[1:] == ["swaps"] else genome(int(sys.argv[1]) if sys.argv[1:] else 22_000_000)
