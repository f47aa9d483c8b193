"""Every figure of docs/validation-epigenomics.md.

python benchmarks/epigenomics.py [regions experiments ablation sets overlap genes marks layers genome]

Without a name, all but `ablation` and `genome` run. --seed 0 gives the draws that were used in development.
"""

import argparse
import json
import re
import tempfile
import time
import warnings
from functools import cache
from itertools import combinations, pairwise, product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import spiked_regions as spiked
from common import DATA, has_r, in_fresh_process, peak_gib, read, sheet_of, show

import tdfe_xr as tx
from tdfe_xr.downstream import matched
from tdfe_xr.downstream.enrich import as_sets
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


def ours(fits, fdr=FDR):
    found = [spiked.matched(fit, fit.tdfe.regions(fdr=fdr)) for fit in fits]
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
                for level in (0.2, 0.4, 0.6):
                    own = ours(fits, level)
                    peer.append(
                        {"shape": shape, "our fdr": level, "false": own["false"], "found": own["found"]}
                    )
    show(f"Regions at 5%, of 40 changes; means of {len(seeds)} draws", rows)
    show("DSS with smoothing on the same biseq_rrbs draws", peer)


def experiments(seeds):
    x, contrast = spiked.rrbs(), ("group", "APL", "control")
    table = fitted(x, contrast).tdfe.regions()
    show(
        f"biseq_rrbs: {len(table)} regions",
        table.assign(rank=table.index + 1).query("chrom == 'chr2' and end > 46206 and start < 46498"),
    )
    ratio = h3k36me3(5000)[0].tdfe.over_input(("assay", "Input"), "source_id")
    kidney = fitted(ratio, ("cell_type", "kidney", "bcell")).tdfe.regions(fdr=1)
    show("H3K36me3 over input, 2 kidneys against 2 B cells", kidney[:2])
    # Every split of 5 against 5 that has two or three of the leukaemias on each side
    is_case, counts = (x["group"] == "APL").values, []
    for side in combinations(range(1, 10), 4):
        in_b = np.isin(np.arange(10), [0, *side])
        if is_case[in_b].sum() in (2, 3):
            counts.append(
                len(fitted(x.assign_coords(group=("sample", np.where(in_b, "b", "a")))).tdfe.regions())
            )
    show("Mixed labels", [{"splits": len(counts), "with no region": counts.count(0), "most": max(counts)}])


ABLATIONS = [
    {},
    {"WIDTHS": (4, 16, 64, 256)},
    {"WIDTHS": (2, 4, 8, 16, 32, 64, 128, 256)},
    *({"WEIGHT_POWER": value} for value in (0, 1)),
    *({"FEWEST_WINDOWS": value} for value in (30, 300)),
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
    return (
        x.tdfe.decompose(method, kind="abundance")
        .tdfe.optimize_sd(component=1)
        .tdfe.select()["selected"]
        .values
    )


def jaccard(a, b):
    return (a & b).sum() / max((a | b).sum(), 1)


@cache
def ctcf(bin_size):
    sheet = pd.DataFrame({"sample": ["whole"], "path": [DATA / "ctcf_bam/GM12878_hg38_CTCF_r1.chr21.bam"]})
    return tx.read_coverage(sheet, bin_size, chrom_sizes={"chr21": 46_709_983})


@cache
def h3k36me3(bin_size):
    """The coverage, and the bins wholly in the peaks and the empty stretches that its authors labelled."""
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
        x = tx.from_matrix(
            np.hstack([values, control]), sheet, whole[:, 0].to_dataframe("reads")[["chrom", "start", "end"]]
        )
        found.append(
            marked(
                x.tdfe.over_input(("assay", "input"), as_reads=with_input == "as reads")
                if with_input
                else x[:, :-1],
                method,
            )
        )
    return {
        "whole": found[0].sum(),
        "two halves": found[1].sum(),
        "Jaccard": jaccard(found[0], found[1]),
        "one half": found[2].sum(),
        "its Jaccard": jaccard(found[0], found[2]),
        "with the best cut-off": max(jaccard(found[0], half[:, 0] >= least) for least in range(1, 200)),
    }


def broad_marks(bin_size):
    x, peaks, empty = h3k36me3(bin_size)
    inputs = x.sel(sample=x["assay"] == "Input")
    row = {"bins": len(x)}
    for name, data in (
        ("ChIP", x.drop_sel(sample=inputs["sample"])),
        ("as reads", x.tdfe.over_input(("assay", "Input"), "source_id", as_reads=True)),
        ("ratio", x.tdfe.over_input(("assay", "Input"), "source_id")),
    ):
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
            *product((200, 1000, 5000), ("", "as reads", "ratio"), ["calibrated"]),
            (1000, "", "published"),
        ]
    ]
    show("ctcf_bam: marked bins at 1%, means of 10 splits", rows)
    show(
        "H3K36me3: shares of labelled bins, and bins of inputs",
        [{"bin": size} | broad_marks(size) for size in (1000, 5000)],
    )
    rows = []
    for changes in (
        {"FITTED_SHARE": 0.5},
        {"FITTED_SHARE": 0.9},
        {"LEAST_SPREAD": 0.01},
        {"LEAST_SPREAD": 0.5},
    ):
        with mock.patch.dict(vars(background), changes):
            rows.append({"change": str(changes), "CTCF bins": marked(ctcf(1000)).sum()} | broad_marks(5000))
    show("The constants of the background, at 5 kb", rows)


def with_genes(features):
    """A result on these features, whose selection a benchmark then sets."""
    values = np.random.default_rng(0).normal(size=(len(features), 4))
    return fitted(tx.from_matrix(values, {"group": list("aabb")}, features))


def selecting(fit, rows):
    selected = np.zeros(fit.sizes["feature"], bool)
    selected[rows] = True
    return fit.assign(selected=("feature", selected))


def sets(seeds):
    probes = spiked.probes()
    fit, go = with_genes(probes), as_sets(DATA / "genesets/enrichr.GO_Biological_Process_2021.gmt")
    symbols = probes["symbol"].reset_index(drop=True).str.upper()
    plantable = [name for name, genes in go.items() if 50 <= len(genes) <= 200]

    def enriched(rows, **options):
        table = selecting(fit, rows).tdfe.enrich(go, "symbol", **options)
        return table.index[table["padj"] < FDR]

    def in_runs(rng):
        return (rng.choice(len(probes) - 5, 600, replace=False)[:, None] + np.arange(5)).ravel()

    def scattered(rng):
        return rng.choice(len(probes), 3000, replace=False)

    rows, many = [], range(seeds[0], seeds[0] + len(seeds) * 5 // 2)
    for label, draw, ratio, draws in (
        ("3,000 probes", scattered, None, seeds[:10]),
        ("3,000 probes", scattered, matched.STRATUM_RATIO, many),
        ("600 runs of 5", in_runs, matched.STRATUM_RATIO, many),
        *(("3,000 probes", scattered, ratio, seeds) for ratio in (1.1, 4)),
    ):
        counts, found = [], []
        with mock.patch.object(matched, "STRATUM_RATIO", ratio):
            for seed in draws:
                rng = np.random.default_rng(seed)
                chance = draw(rng)
                counts.append(len(enriched(chance, match_sites=bool(ratio))))
                if seed in seeds[:20]:  # one more probe in 30% of one set's genes
                    name = rng.choice(plantable)
                    own = symbols[symbols.isin(go[name])].sample(frac=1, random_state=rng).drop_duplicates()
                    planted = own.sample(frac=0.3, random_state=rng).index
                    found.append(name in enriched([*chance, *planted], match_sites=bool(ratio)))
        rows.append(
            {"selected": label, "strata": ratio, "draws": len(draws), "with no term": counts.count(0)}
            | {"fewest": min(counts), "most": max(counts), "planted found": f"{sum(found)} of {len(found)}"}
        )
    show("GO terms at 5% for random 450K probes", rows)


def overlap(seeds):
    probes = spiked.probes().query("chrom == 'chr1'")
    fit, rows = with_genes(probes), []
    for run, share in product((1, 10, 50), (0, 0.2)):
        found = []
        for seed in range(seeds[0], seeds[0] + 10 * len(seeds)):
            rng = np.random.default_rng(seed)
            firsts = rng.choice(len(probes) - 100, 200)
            spans = probes.iloc[firsts].assign(end=probes["end"].to_numpy()[firsts + 19])
            starts = rng.choice(len(probes) - run, 2000 // run)
            starts[: int(share * len(starts))] = rng.choice(firsts, int(share * len(starts)))
            table = selecting(fit, (starts[:, None] + np.arange(run)).ravel()).tdfe.overlap(spans)
            found.append(table[["pvalue", "fisher_pvalue"]].iloc[0] < FDR)
        rows.append({"run": run, "share put inside": share, **pd.DataFrame(found).mean()})
    show(f"Share of {10 * len(seeds)} draws with an overlap at P < 0.05", rows)


def genes(seeds):
    probes, table = (
        spiked.probes(),
        read("annotation/ensembl_grch37.tsv.gz", index_col=None, dtype={"chrom": str}),
    )
    starts = table.assign(
        chrom="chr" + table["chrom"], tss=np.where(table["strand"] > 0, table["start"], table["end"] - 1)
    )
    own = probes.reset_index().assign(gene=probes["symbol"].str.split(";").to_numpy()).explode("gene")
    own = own.dropna(subset="gene").merge(starts[["chrom", "gene", "tss"]], on=["chrom", "gene"])
    own["away"] = (own["start"] - own["tss"]).abs()
    own = own.query("away <= 1500").sort_values("away").drop_duplicates("id").set_index("id")
    x = tx.from_matrix(np.zeros((len(own), 1)), features=own[["chrom", "start", "end", "symbol"]])
    rows = []
    for label, given, manifest in (
        ("no strands", table.drop(columns="strand"), False),
        ("positions", table, False),
        ("manifest", table, "symbol"),
    ):
        named = x.tdfe.annotate_genes(given, manifest=manifest)
        # The other gene's start is looked up here, not taken from the result.
        theirs = (
            starts.drop_duplicates("gene_id").set_index("gene_id")["tss"].reindex(named["gene_id"].values)
        )
        same = named["gene"].values == own["gene"].to_numpy()
        nearer = np.abs(theirs.to_numpy() - own["start"].to_numpy()) < own["away"].to_numpy()
        rows.append({"by": label, "probes": len(own), "% that gene": 100 * same.mean()})
        rows[-1]["% that or a nearer"] = round(100 * (same | nearer).mean(), 2)
    show("450K probes within 1.5 kb of their Illumina gene's start", pd.DataFrame(rows).round(2).astype(str))


def layers(seeds):
    """The probes of ad_chr22 with their genes, beside expression that follows the first probe of each."""
    x, rows = spiked.cohort("ad_chr22"), []
    first = x["symbol"].to_series().reset_index(drop=True).dropna().drop_duplicates()
    follows = x.values[first.index]
    follows = (follows - follows.mean(axis=1, keepdims=True)) / follows.std(axis=1, keepdims=True)
    for seed in seeds:
        rng = np.random.default_rng(seed)
        sites = x.assign_coords(group=("sample", rng.permutation(["a", "b"] * 10)))
        values = pd.DataFrame(rng.normal(size=follows.shape) - follows, first.to_numpy(), x["sample"].values)
        tree = fitted(tx.combine({"rna": tx.from_matrix(values), "sites": sites}))
        table = tree.tdfe.gene_table(by="symbol")
        pairs = tree.tdfe.gene_table(by="symbol", sites=True)
        rows.append(table.assign(best=pairs.groupby("gene")["pvalue"].min(), seed=seed))
    table = pd.concat(rows)
    sizes = pd.cut(table["sites_sites"], [0, 5, 20, 1000]).astype(str)
    shares = (table[["best", "sites_pvalue", "combined_pvalue"]] < FDR).groupby(sizes.to_numpy()).mean()
    show("Genes with P < 0.05 in null splits, by their number of probes", shares.reset_index())
    show("Null splits", [{"with a gene at 5%": (table.groupby("seed")["combined_padj"].min() < FDR).mean()}])


def write_genome(path, kind, size):
    """8 against 8 on 22 chromosomes, with 2% of the sites in changes of 20, or 40% in domains of 40,000."""
    import dask.array as da

    def block(block_info):
        (first, stop), _ = block_info[None]["array-location"]
        rng, places = np.random.default_rng(first), np.arange(first, stop)
        changed = places % 100_000 < 40_000 if kind == "bisulfite domains" else places % 1000 < 20
        shifts = np.outer(changed, np.arange(16) % 2)
        if kind == "bins":
            return rng.poisson(rng.gamma(4, 1.5, (len(places), 1)) * (1 + 2 * shifts)).astype("f4")
        depth = rng.poisson(10, shifts.shape)
        methylated = rng.binomial(depth, 0.7 * rng.beta(0.5, 0.5, (len(places), 1)) + 0.25 * shifts + 0.02)
        return (methylated / np.where(depth > 0, depth, np.nan) + 1j * depth).astype("c8")

    chunks = da.core.normalize_chunks((2**18, -1), (size, 16))
    both = da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0), "f4" if kind == "bins" else "c8"))
    gaps = np.full(size, 100) if kind == "bins" else np.random.default_rng(0).geometric(0.008, size) + 1
    starts = gaps.reshape(22, -1).cumsum(axis=1).ravel()
    chrom = pd.Categorical.from_codes(np.arange(22).repeat(size // 22), [f"chr{at + 1}" for at in range(22)])
    features = pd.DataFrame({"chrom": chrom, "start": starts, "end": starts + (100 if kind == "bins" else 1)})
    depth = None if kind == "bins" else both.imag.astype("u2")
    tx.from_matrix(both.real, sheet_of(8), features, depth=depth).tdfe.save(path)


def measure_genome(path):
    x, row = tx.load(path), {}

    def timed(name, work):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        row.update({f"{name} s": time.perf_counter() - wall, f"{name} CPU s": time.process_time() - cpu})
        row[f"{name} peak GiB"] = peak_gib()
        return result

    fit = timed("sites", lambda: fitted(x))
    found = timed("regions", fit.tdfe.regions)
    return row | {
        "ratio": row["regions s"] / row["sites s"],
        "CPU ratio": row["regions CPU s"] / row["sites CPU s"],
        "regions": len(found),
    }


def genome(seeds, size=22_000_000):
    """It needs Linux and 3 GB of disk."""
    rows = []
    for kind in ("bisulfite", "bins", "bisulfite domains"):
        with tempfile.TemporaryDirectory() as folder:
            write_genome(Path(folder, "data.zarr"), kind, size)
            rows.append({"data": kind} | in_fresh_process(__file__, "--store", Path(folder, "data.zarr")))
    show(f"{size:,} x 16 from a store, each in a fresh process", rows)


PARTS = {
    part.__name__: part
    for part in (regions, experiments, ablation, sets, overlap, genes, marks, layers, genome)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seed", type=int, default=4000, help="the first")
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--store", help="time the sites and the regions of this store alone")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown}")
    warnings.simplefilter("ignore", tx.TdfeWarning)
    if options.store:
        print(json.dumps(measure_genome(options.store)))
    else:
        for part in options.parts or [name for name in PARTS if name not in ("ablation", "genome")]:
            PARTS[part](range(options.seed, options.seed + options.draws))
