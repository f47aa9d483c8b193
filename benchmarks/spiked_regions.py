"""Regions of a known change, added to real samples that are split at random, and a list's score."""

import hashlib
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, OUT, read, run_r
from scipy import special

import tdfe_xr as tx

CONTRAST = ("group", "b", "a")
DSS_THRESHOLDS = (1e-12, 1e-8, 1e-5, 1e-4, 1e-3, 1e-2, 0.05)  # 1e-5 is its default


# The sites in a change, and its size as a multiple of the cohort's unit
SHAPES = {
    "null": None,
    "wide, 1/2": ((8, 40), 1 / 2),
    "wide, 3/4": ((8, 40), 3 / 4),
    "wide, 1": ((8, 40), 1),
    "narrow, 3": ((2, 5), 3),
}
# The samples in each group, and the unit of change in log2 odds or reads
COHORTS = {
    "ad_chr22": (10, 10, 0.25),
    "dlpfc_450k": (5, 5, 0.5),
    "biseq_rrbs": (2, 3, 4),
    "input bins": (2, 2, 0.7),
}


@cache
def probes():
    table = read("annotation/450k_probes.hg19.tsv.gz")
    return table.assign(chrom=table["chr"], start=table["pos"] - 1, end=table["pos"]).sort_values(
        ["chrom", "start"]
    )[["chrom", "start", "end", "symbol"]]


@cache
def rrbs():
    return tx.read_methylation(DATA / "biseq_rrbs/samples.tsv")


@cache
def cohort(name):
    """Samples of one condition, with their features in genomic order."""
    if name == "biseq_rrbs":
        x = rrbs().sel(sample=rrbs()["group"] == "control")
        return x[(x["depth"] > 0).any("sample").values]
    if name == "input bins":
        x = tx.read_coverage(DATA / "h3k36me3_bigwig/samples.tsv", 1000)
        x = x.sel(sample=x["assay"] == "Input")
        return x[(x > 0).any("sample").values]
    beta = read(f"{name}/beta.tsv.gz")
    places = probes()[probes().index.isin(beta.index)]
    if name == "ad_chr22":
        return tx.from_matrix(beta.loc[places.index], features=places)
    # These probes are scattered over the genome and have few neighbours, so they take those of chr1's.
    neurons = read(f"{name}/samples.tsv").query("CellType == 'NeuN_pos'").index
    beta = beta.loc[places.query("chrom not in ['chrX', 'chrY']").index, neurons]
    return tx.from_matrix(beta, features=probes().query("chrom == 'chr1'")[: len(beta)].set_axis(beta.index))


def draw(name, shape, seed):
    """A split with changes in group b. ``change`` numbers them from 1, with the sign of each."""
    rng, x, (n_a, n_b, unit) = np.random.default_rng(seed), cohort(name), COHORTS[name]
    x = x.isel(sample=rng.permutation(x.sizes["sample"])[: n_a + n_b])
    x = x.assign_coords(group=("sample", ["a"] * n_a + ["b"] * n_b))
    values, change = x.values.astype(float), np.zeros(len(x), int)
    if SHAPES[shape] is not None:
        is_bins = name == "input bins"
        levels = None if is_bins else x.mean("sample").values
        change = _changes(rng, x, SHAPES[shape][0], levels)
        shifts = np.sign(change)[:, None] * unit * SHAPES[shape][1]
        if is_bins:
            values[:, n_a:] *= 2**shifts
        elif "depth" in x.coords:
            values[:, n_a:] = _converted(rng, values[:, n_a:], x["depth"].values[:, n_a:], levels, shifts)
        else:
            values[:, n_a:] = special.expit(special.logit(values[:, n_a:]) + shifts * np.log(2))
    return x.copy(data=values).assign_coords(change=("feature", change))


def _changes(rng, x, sites, levels, count=40):
    """Stretches within clusters, with ten sites between. Levels move toward the middle."""
    starts, chroms = x["start"].values, x["chrom"].values
    cluster = np.cumsum(
        np.append(True, (starts[1:] - x["end"].values[:-1] > 500) | (chroms[1:] != chroms[:-1]))
    )
    change, number = np.zeros(len(x), int), 0
    for first in rng.permutation(len(x) - sites[1]):
        stop = first + rng.integers(sites[0], sites[1] + 1)
        stop = first + np.count_nonzero(cluster[first:stop] == cluster[first])
        if stop - first >= sites[0] and not change[max(first - 10, 0) : stop + 10].any():
            number += 1
            sign = rng.choice([-1, 1]) if levels is None else 1 - 2 * (np.nanmean(levels[first:stop]) > 0.5)
            change[first:stop] = sign * number
            if number == count:
                break
    return change


def _converted(rng, values, depth, levels, log2_odds):
    """Single reads change their call, as many as move each site's mean level by these odds."""
    levels = np.clip(levels, 0.05, 0.95)[:, None]
    moved = special.expit(special.logit(levels) + log2_odds * np.log(2)) - levels
    reads = depth.astype(int)
    methylated = np.rint(np.nan_to_num(values) * reads).astype(int)
    gained = rng.binomial(reads - methylated, np.maximum(moved, 0) / (1 - levels))
    lost = rng.binomial(methylated, np.maximum(-moved, 0) / levels)
    return (methylated + gained - lost) / np.where(reads > 0, reads, np.nan)


def matched(x, table):
    """For each region: the changes of its own sign that it overlaps, its sites, and those that changed."""
    chroms, starts, change = x["chrom"].values.astype(str), x["start"].values, x["change"].values
    on = {chrom: np.flatnonzero(chroms == chrom) for chrom in np.unique(chroms)}
    rows = []
    for chrom, start, end, effect in table[["chrom", "start", "end", "mean_effect"]].itertuples(index=False):
        inside = change[on[chrom][slice(*np.searchsorted(starts[on[chrom]], [start, end]))]]
        right = inside[inside * effect > 0]
        rows.append((frozenset(right), len(inside), len(right)))
    return pd.DataFrame(rows, columns=["changes", "sites", "changed"])


def outcome(found):
    """The false share of a matched list, and how many changes it finds."""
    false = (found["changed"] == 0).mean() if len(found) else 0.0
    return false, len(frozenset().union(*found["changes"]))


def dss(draws):
    """DSS's regions for each draw, kept in benchmarks/out."""
    paths = [OUT / "DSS regions" / f"{hashlib.sha1(x.values.tobytes()).hexdigest()}.csv" for x in draws]
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        for path, x in zip(paths, draws, strict=True):
            if not path.exists():
                ids, depth = [f"{group}{at}" for at, group in enumerate(x["group"].values)], x["depth"].values
                parts = [pd.DataFrame({"chr": x["chrom"].values, "pos": x["start"].values + 1})]
                for prefix, counts in (("M_", np.rint(np.nan_to_num(x.values) * depth)), ("N_", depth)):
                    parts.append(pd.DataFrame(counts.astype(int), columns=ids).add_prefix(prefix))
                pd.concat(parts, axis=1).to_csv(Path(folder, f"{path.stem}.tsv"), sep="\t", index=False)
        if any(Path(folder).iterdir()):
            run_r("regions.R", folder, *DSS_THRESHOLDS)
        for result in Path(folder).glob("*.csv"):
            (paths[0].parent / result.name).write_bytes(result.read_bytes())
    return [pd.read_csv(path) for path in paths]
