"""Every figure of docs/validation-epigenomics.md.

python benchmarks/epigenomics.py [regions leukaemia ablation sets overlap genes marks layers genome]

Without a name, all but `ablation` and `genome` run. --seed 0 gives the draws that were used in development.
"""

import argparse
import re
import warnings
from functools import cache
from itertools import combinations, pairwise, product
from unittest import mock

import numpy as np
import pandas as pd
import spiked_regions as spiked
from common import DATA, has_r, show

import tdfe_xr as tx
from tdfe_xr.genomics.regions import constants
from tdfe_xr.methods.marks import background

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
            row["runs at ours"] = best_within(plain, row["false"])
            row["site z"] = np.nanmedian([abs(fit["zscore"][fit["change"] != 0]).median() for fit in fits])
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
    is_case, counts = (x["group"] == "APL").values, []
    for side in combinations(range(1, 10), 4):
        in_b = np.isin(np.arange(10), [0, *side])
        if is_case[in_b].sum() in (2, 3):
            counts.append(len(fitted(x.assign_coords(group=("sample", np.where(in_b, "b", "a")))).tdfe.regions()))
    show("Mixed labels", [{"splits": len(counts), "with no region": counts.count(0), "most": max(counts)}])


ABLATIONS = [
    {},
    {"WIDTHS": (4, 16, 64, 256)},
    {"WIDTHS": (2, 4, 8, 16, 32, 64, 128, 256)},
    *({"WEIGHT_POWER": value} for value in (0, 1)),
    *({"FEWEST_WINDOWS": value} for value in (30, 300)),
    *({"LARGEST_Z": value} for value in (2, 100)),
    *({"CLEAR_BREAK": value} for value in (3, np.inf)),
    *({"JOIN_FDR": value} for value in (0.01, 0.2)),
    {"SCREEN": 0},
]


def ablation(seeds):
    rows = []
    for changes in ABLATIONS:
        with mock.patch.dict(vars(constants), changes):
            scores = {
                shape: pd.DataFrame(
                    ours([spiked_fit(name, shape, seed) for seed in seeds]) for name in spiked.COHORTS
                ).mean()
                for shape in spiked.SHAPES
            }
        null = scores.pop("null")
        rows.append(
            {"change": str(changes or "none"), "null splits with a region": null["any region"]}
            | {f"found: {shape}": each["found"] for shape, each in scores.items()}
            | dict(pd.DataFrame(scores).mean(axis=1)[["false", "sites right", "sites covered"]])
        )
    show("The constants of the region test; means over the cohorts", rows)


def marked(x, method="calibrated"):
    return x.tdfe.decompose(method, kind="abundance").tdfe.optimize_sd(component=1).tdfe.select()["selected"].values


def jaccard(a, b):
    return (a & b).sum() / max((a | b).sum(), 1)


@cache
def ctcf(bin_size):
    sheet = pd.DataFrame({"sample": ["whole"], "path": [DATA / "ctcf_bam/GM12878_hg38_CTCF_r1.chr21.bam"]})
    return tx.read_coverage(sheet, bin_size, chrom_sizes={"chr21": 46_709_983})


@cache
def h3k36me3(bin_size):
    """The coverage, and the bins wholly in the peaks, and in the empty stretches, that its authors labelled."""
    x = tx.read_coverage(DATA / "h3k36me3_bigwig/samples.tsv", bin_size)
    x = x[(x > 0).any("sample").values]
    text = (DATA / "h3k36me3_bigwig/kidney_bcell_labels.txt").read_text().replace(",", "")
    labels = re.findall(r":(\d+)-(\d+) (\w+) ?(.*)", text)
    peaks = [(a[1], b[0]) for a, b in pairwise(labels) if (a[2], a[3]) == ("peakStart", "bcell kidney")]
    empty = [(start, end) for start, end, kind, _ in labels if kind == "noPeaks"]
    inside = [
        np.any([(x["start"] >= int(start)) & (x["end"] <= int(end)) for start, end in spans], axis=0)
        for spans in (peaks, empty)
    ]
    return x, *inside


def halved(bin_size, seed, with_input, method="calibrated"):
    """The bins of one file, of its reads as two samples, and of one half alone."""
    rng, whole = np.random.default_rng(seed), ctcf(bin_size)
    reads = whole.values.astype(int)
    half = rng.binomial(reads, 0.5)
    # There is no input for this file. This one is as deep, and even wherever reads can be mapped.
    mappable = np.convolve(reads[:, 0], np.ones(20_000 // bin_size), "same") > 0
    control = rng.poisson(mappable * reads.sum() / mappable.sum())[:, None]
    found = []
    for values in (reads, np.hstack([half, reads - half]), half):
        sheet = {"assay": ["ChIP"] * values.shape[1] + ["input"]}
        x = tx.from_matrix(np.hstack([values, control]), sheet, whole[:, 0].to_dataframe("reads")[["chrom", "start", "end"]])
        found.append(marked(x.tdfe.over_input(("assay", "input")) if with_input else x[:, :-1], method))
    return {
        "whole": found[0].sum(),
        "two halves": found[1].sum(),
        "Jaccard": jaccard(found[0], found[1]),
        "one half": found[2].sum(),
        "its Jaccard": jaccard(found[0], found[2]),
    }


def broad_marks(bin_size):
    x, peaks, empty = h3k36me3(bin_size)
    inputs = x.sel(sample=x["assay"] == "Input")
    row = {"bins": len(x)}
    for name, data in (("ChIP", x.drop_sel(sample=inputs["sample"])), ("ratio", x.tdfe.over_input(("assay", "Input"), "source_id"))):
        found = marked(data)
        row |= {f"{name}: peaks": found[peaks].mean(), f"{name}: empty": found[empty].mean()}
    over = [inputs.tdfe.over_input(("source_id", name)) for name in inputs["source_id"].values]
    return row | {
        "4 inputs": marked(inputs).sum(),
        "1 input, most": max(marked(inputs[:, [at]]).sum() for at in range(4)),
        "input over input, most": max(marked(each).sum() for each in over),
    }


def marks(seeds):
    rows = [
        {"bin": size, "input": with_input, "method": method}
        | dict(pd.DataFrame(halved(size, seed, with_input, method) for seed in seeds[:10]).mean())
        for size, with_input, method in [
            *product((200, 1000, 5000), (False, True), ["calibrated"]),
            (1000, False, "published"),
        ]
    ]
    show("ctcf_bam: marked bins at 1%, means of 10 splits", rows)
    show("H3K36me3: shares of labelled bins, and bins of inputs", [{"bin": size} | broad_marks(size) for size in (1000, 5000)])
    rows = []
    for changes in ({"FITTED_SHARE": 0.5}, {"FITTED_SHARE": 0.9}, {"LEAST_SPREAD": 0.01}, {"LEAST_SPREAD": 0.5}):
        with mock.patch.dict(vars(background), changes):
            rows.append({"change": str(changes), "CTCF bins": marked(ctcf(1000)).sum()} | broad_marks(5000))
    show("The constants of the background, at 5 kb", rows)


PARTS = {part.__name__: part for part in (regions, leukaemia, ablation, marks)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seed", type=int, default=4000, help="the first")
    parser.add_argument("--draws", type=int, default=40)
    options = parser.parse_args()
    warnings.simplefilter("ignore", tx.TdfeWarning)
    for part in options.parts or [name for name in PARTS if name not in ("ablation", "genome")]:
        PARTS[part](range(options.seed, options.seed + options.draws))
