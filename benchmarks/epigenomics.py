"""Every figure of docs/validation-epigenomics.md.

python benchmarks/epigenomics.py [regions leukaemia ablation sets overlap genes marks layers genome]

Without a name, all but `ablation` and `genome` run. --seed 0 gives the draws that were used in development.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
import spiked_regions as spiked
from common import has_r, show

import tdfe_xr as tx

FDR = 0.05
RUN_LEVELS = (1e-4, 1e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3)


def fitted(x, contrast=spiked.CONTRAST):
    return x.tdfe.decompose().tdfe.optimize_sd(contrast).tdfe.select(FDR)


@cache
def spiked_fit(name, shape, seed):
    return fitted(spiked.draw(name, shape, seed))


def best_within(outcomes, false_share):
    """The most changes found by any one setting whose mean false share is no higher."""
    means = [np.mean(each, axis=0) for each in outcomes.values()]
    return max((found for false, found in means if false <= false_share), default=0.0)


def ours(fits):
    found = [spiked.matched(fit, fit.tdfe.regions()) for fit in fits]
    false, count = np.mean([spiked.outcome(each) for each in found], axis=0)
    true = pd.concat(found).query("changed > 0")
    size = sum(
        np.isin(fit["change"], list(frozenset().union(*each["changes"]))).sum()
        for fit, each in zip(fits, found, strict=True)
    )
    return {
        "any region": np.mean([len(each) > 0 for each in found]),
        "false": false,
        "found": count,
        "sites right": true["changed"].sum() / max(true["sites"].sum(), 1),
        "sites covered": true["changed"].sum() / max(size, 1),
    }


def runs(fits):
    """Runs of selected sites, at each level for the sites and each least length."""
    outcomes = {}
    for fit in fits:
        for level in RUN_LEVELS:
            table = fit.tdfe.select(level).tdfe.regions(test=False)
            found = spiked.matched(fit, table)
            for least in (1, 2, 3):
                long = found[table["n_sites"].to_numpy() >= least]
                outcomes.setdefault((level, least), []).append(spiked.outcome(long))
    return outcomes


def dss(fits):
    outcomes = {}
    for fit, table in zip(fits, spiked.dss([fit["data"] for fit in fits]), strict=True):
        for level in spiked.DSS_THRESHOLDS:
            found = spiked.matched(fit, table[table["threshold"] == level])
            outcomes.setdefault(level, []).append(spiked.outcome(found))
    return outcomes


def regions(seeds):
    rows, peer = [], []
    for name in spiked.COHORTS:
        for shape in spiked.SHAPES:
            fits = [spiked_fit(name, shape, seed) for seed in seeds]
            rows.append(row := {"cohort": name, "shape": shape, **ours(fits)})
            if shape == "null":
                continue
            outcomes = runs(fits)
            row["runs false"], row["runs found"] = np.mean(outcomes[FDR, 1], axis=0)
            plain = {key: each for key, each in outcomes.items() if key[1] == 1}
            row["runs at 5%"], row["tuned runs at 5%"] = best_within(plain, FDR), best_within(outcomes, FDR)
            row["tuned runs at ours"] = best_within(outcomes, row["false"])
            if name == "biseq_rrbs" and has_r("DSS"):
                for level, each in dss(fits).items():
                    false, found = np.mean(each, axis=0)
                    peer.append({"shape": shape, "threshold": level, "false": false, "found": found})
    show(f"Regions at 5%, of 40 changes; means of {len(seeds)} draws", rows)
    show("DSS with smoothing on the same biseq_rrbs draws", peer)


def leukaemia(seeds):
    x, contrast = spiked.rrbs(), ("group", "APL", "control")
    table = fitted(x, contrast).tdfe.regions()
    show(f"biseq_rrbs: {len(table)} regions", table.assign(rank=table.index + 1).query("chrom == 'chr2' and end > 46206 and start < 46498"))
    # Every split of 5 against 5 that has two or three of the leukaemias on each side
    from itertools import combinations

    is_case, counts = (x["group"] == "APL").values, []
    for side in combinations(range(1, 10), 4):
        in_b = np.isin(np.arange(10), [0, *side])
        if is_case[in_b].sum() in (2, 3):
            counts.append(len(fitted(x.assign_coords(group=("sample", np.where(in_b, "b", "a")))).tdfe.regions()))
    show("Mixed labels", [{"splits": len(counts), "with no region": counts.count(0), "most": max(counts)}])


PARTS = {part.__name__: part for part in (regions, leukaemia)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seed", type=int, default=4000, help="the first")
    parser.add_argument("--draws", type=int, default=40)
    options = parser.parse_args()
    warnings.simplefilter("ignore", tx.TdfeWarning)
    for part in options.parts or [name for name in PARTS if name not in ("ablation", "genome")]:
        PARTS[part](range(options.seed, options.seed + options.draws))
