"""Splits of real cohorts in which the truth is known: no feature differs, or a spiked tenth does."""

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np
from common import read

import tdfe_xr as tx


class Draw(NamedTuple):
    values: np.ndarray
    group: np.ndarray
    truth: np.ndarray
    pair: np.ndarray | None = None
    depth: np.ndarray | None = None


@cache
def cohort(name):
    if name == "yeast":
        sheet = read("yeast48/samples.tsv").query("genotype == 'WT' and not bad_replicate")
        return read("yeast48/counts.tsv.gz")[sheet.index].to_numpy()
    if name == "pickrell":
        return read("pickrell/counts.tsv.gz").to_numpy()
    if name == "methylation":
        sheet = read("dlpfc_450k/samples.tsv").query("CellType == 'NeuN_pos'")
        return read("dlpfc_450k/beta.tsv.gz")[sheet.index].to_numpy()
    if name == "h3k27ac":
        return read("manorm2_h3k27ac/H3K27Ac.tsv.gz").filter(like="read_cnt").to_numpy()
    return read("helas3_bins/counts.tsv.gz").iloc[:, 2:].to_numpy()


def _changes(rng, features, spiked):
    truth = (rng.random(features) < 0.1) & spiked
    return truth, truth * rng.uniform(0.5, 2.5, features) * rng.choice([-1, 1], features)


def _spike_counts(rng, counts, spiked, pair=None):
    counts = counts[counts.mean(axis=1) >= 5]
    group = np.repeat([0, 1], counts.shape[1] // 2)
    truth, changes = _changes(rng, len(counts), spiked)
    kept = 2.0 ** np.minimum(changes[:, None] * (2 * group - 1), 0)
    return Draw(rng.binomial(counts, kept), group, truth, pair)


def _pick(rng, name, n):
    return cohort(name)[:, rng.choice(cohort(name).shape[1], 2 * n, replace=False)]


def counts(rng, n, spiked, name):
    return _spike_counts(rng, _pick(rng, name, n), spiked)


def paired(rng, n, spiked, name):
    """Samples paired at random; thinning gives each pair its own level of each gene."""
    picked, pair = _pick(rng, name, n), np.tile(np.arange(n), 2)
    kept = 2.0 ** -np.abs(rng.normal(0, 1, (len(picked), n)))
    return _spike_counts(rng, rng.binomial(picked, kept[:, pair]), spiked, pair)


def tpm(rng, n, spiked, name):
    draw = counts(rng, n, spiked, name)
    rates = draw.values / rng.lognormal(0.7, 0.7, (len(draw.values), 1))  # lengths in kb
    return draw._replace(values=rates / rates.sum(axis=0) * 1e6)


def methylation(rng, n, spiked, name, strength=1):
    """Array levels, spiked on the log2 odds."""
    levels, group = _pick(rng, name, n), np.repeat([0, 1], n)
    truth, changes = _changes(rng, len(levels), spiked)
    odds = 2.0 ** (strength * changes[:, None] * group)
    return Draw(levels * odds / (levels * odds + 1 - levels), group, truth)


def chip_replicates(rng, n, spiked, name):
    """Real ChIP replicates: the two of each cell line or mark go to the two groups at random."""
    twins = cohort(name)[:, -2 * n :]
    if len(twins) > 20_000:
        twins = twins[rng.choice(len(twins), 20_000, replace=False)]
    first = 2 * np.arange(n) + rng.integers(0, 2, n)
    return _spike_counts(rng, twins[:, np.r_[first, first ^ 1]], spiked, np.tile(np.arange(n), 2))


def chip_cohort(rng, n, spiked, name):
    """No ChIP cohort is at hand, so one is drawn with real peaks' means and spread between cell lines."""
    lines = cohort(name)[rng.choice(len(cohort(name)), 10_000, replace=False)][:, [0, 1, 3]]
    lines = lines / lines.mean(axis=0) * lines.mean()
    mean = lines.mean(axis=1, keepdims=True) + 0.1
    dispersion = np.maximum((lines.var(axis=1, ddof=1, keepdims=True) - mean) / mean**2, 0.02)
    rates = rng.gamma(1 / dispersion, mean * dispersion, (len(mean), 2 * n))
    return _spike_counts(rng, rng.poisson(rates * rng.lognormal(0, 0.3, 2 * n)), spiked)


def bisulfite(rng, n, spiked, name):
    """Reads drawn from array levels, at depths that differ between sites and threefold between samples."""
    draw = methylation(rng, n, spiked, name, strength=2)
    depth = rng.poisson(rng.gamma(2, 8, (len(draw.values), 1)) * rng.uniform(0.5, 1.5, 2 * n))
    return draw._replace(values=rng.binomial(depth, draw.values), depth=depth)


def bisulfite_simulated(rng, n, spiked, name):
    x = tx.datasets.methylation(10_000, n, share=0.1 * spiked, depth=15, seed=rng.integers(2**32))
    reads = np.rint(x.fillna(0) * x.depth).values
    return Draw(reads, (x.group == "case").values.astype(int), x.truth.values, depth=x.depth.values)


SETTINGS = {
    **{f"{name} {n}v{n}": (counts, name, n) for name in ("yeast", "pickrell") for n in (3, 5, 10)},
    **{
        f"paired {name} {n}v{n}": (paired, name, n)
        for name, n in (("yeast", 3), ("pickrell", 5), ("yeast", 10))
    },
    **{
        f"tpm {name} {n}v{n}": (tpm, name, n) for name, n in (("pickrell", 3), ("yeast", 5), ("pickrell", 10))
    },
    **{f"methylation {n}v{n}": (methylation, "methylation", n) for n in (3, 5, 10)},
    "chip h3k27ac 2 pairs": (chip_replicates, "h3k27ac", 2),
    "chip helas3 3 pairs": (chip_replicates, "helas3", 3),
    **{f"chip drawn {n}v{n}": (chip_cohort, "h3k27ac", n) for n in (3, 5, 10)},
    **{f"bisulfite simulated {n}v{n}": (bisulfite_simulated, None, n) for n in (3, 5, 10)},
    "bisulfite from arrays 5v5": (bisulfite, "methylation", 5),
}


def draw(setting, seed, spiked):
    make, name, n = SETTINGS[setting]
    return make(np.random.default_rng([seed, spiked, zlib.crc32(setting.encode())]), n, spiked, name)
