"""Splits of one group of a real cohort, with signal of a known shape added."""

import zlib
from functools import cache

import numpy as np
import peers
from cohorts import ARRAY, BISULFITE, COUNTS, LOGS, TPM, Study, autosomal, study
from common import read

import tdfe_xr as tx

SHAPES = ("null", "rare", "sparse", "dense", "copied")
SIZES = (3, 5, 10)
FEWEST_READS = 5  # a sample, on average: every method gets the same features


@cache
def real_changes(name):
    """Each feature's log2 change in the cohort's own contrast, where limma is sure of it."""
    found = peers.run("limma", [study(name)])[0]
    return np.where(found.padj < 0.01, found.effect, 0)


def changes(rng, shape, features, name=None):
    signs, chance = rng.choice([-1, 1], features), rng.random(features)
    if shape == "copied":
        return real_changes(name)[autosomal(name)]
    return {
        "null": np.zeros(features),
        "rare": (chance < 0.005) * signs * rng.uniform(1, 3, features),
        "sparse": (chance < 0.1) * signs * rng.uniform(0.5, 2.5, features),
        "dense": (chance < 0.5) * rng.laplace(0, 0.5, features),
    }[shape]


def spiked(rng, kind, values, truth, pair=None):
    """Counts are thinned, levels move on the log odds, and logs are added to."""
    group = np.repeat([0, 1], values.shape[1] // 2)
    if kind == LOGS:
        return Study(kind, values + truth[:, None] * group, group, pair, truth)
    if kind == ARRAY:
        odds = 2.0 ** (truth[:, None] * group)
        return Study(kind, values * odds / (values * odds + 1 - values), group, pair, truth)
    rows = values.mean(axis=1) >= FEWEST_READS
    kept = 2.0 ** np.minimum(truth[rows, None] * (2 * group - 1), 0)
    return Study(kind, rng.binomial(values[rows].astype(int), kept), group, pair, truth[rows])


def pick(rng, name, n):
    cohort = study(name)
    return cohort.values[:, rng.choice(np.flatnonzero(cohort.group == 0), 2 * n, replace=False)][
        autosomal(name)
    ]


def plain(rng, n, shape, name, strength=1):
    values = pick(rng, name, n)
    return spiked(rng, study(name).kind, values, strength * changes(rng, shape, len(values), name))


def paired(rng, n, shape, name):
    """Samples paired at random; thinning gives each pair its own level of each gene."""
    values, pair = pick(rng, name, n), np.tile(np.arange(n), 2)
    kept = 2.0 ** -np.abs(rng.normal(0, 1, (len(values), n)))
    values = rng.binomial(values, kept[:, pair])
    return spiked(rng, COUNTS, values, changes(rng, shape, len(values), name), pair)


def tpm(rng, n, shape, name):
    draw = plain(rng, n, shape, name)
    rates = draw.values / rng.lognormal(0.7, 0.7, (len(draw.values), 1))  # lengths in kb
    return draw._replace(kind=TPM, values=rates / rates.sum(axis=0) * 1e6)


@cache
def chip(name):
    if name == "h3k27ac":
        return read("manorm2_h3k27ac/H3K27Ac.tsv.gz").filter(like="read_cnt").to_numpy()
    return read("helas3_bins/counts.tsv.gz").iloc[:, 2:].to_numpy()


def chip_replicates(rng, n, shape, name):
    """Real ChIP replicates: the two of each cell line or mark go to the two groups at random."""
    twins = chip(name)[:, -2 * n :]
    if len(twins) > 20_000:
        twins = twins[rng.choice(len(twins), 20_000, replace=False)]
    first = 2 * np.arange(n) + rng.integers(0, 2, n)
    values = twins[:, np.r_[first, first ^ 1]]
    return spiked(rng, COUNTS, values, changes(rng, shape, len(values)), np.tile(np.arange(n), 2))


def chip_cohort(rng, n, shape, name):
    """No ChIP cohort is at hand, so one is drawn with real peaks' means and spread between cell lines."""
    lines = chip(name)[rng.choice(len(chip(name)), 10_000, replace=False)][:, [0, 1, 3]]
    lines = lines / lines.mean(axis=0) * lines.mean()
    mean = lines.mean(axis=1, keepdims=True) + 0.1
    dispersion = np.maximum((lines.var(axis=1, ddof=1, keepdims=True) - mean) / mean**2, 0.02)
    rates = rng.gamma(1 / dispersion, mean * dispersion, (len(mean), 2 * n))
    values = rng.poisson(rates * rng.lognormal(0, 0.3, 2 * n))
    return spiked(rng, COUNTS, values, changes(rng, shape, len(values)))


def bisulfite(rng, n, shape, name):
    """Reads drawn from array levels, at depths that differ between sites and threefold between samples."""
    draw = plain(rng, n, shape, name, strength=2)
    depth = rng.poisson(rng.gamma(2, 8, (len(draw.values), 1)) * rng.uniform(0.5, 1.5, 2 * n))
    return draw._replace(kind=BISULFITE, values=rng.binomial(depth, draw.values), depth=depth)


def bisulfite_simulated(rng, n, shape, name):
    share = {"null": 0, "sparse": 0.1}[shape]
    x = tx.datasets.methylation(10_000, n, share=share, depth=15, seed=rng.integers(2**32))
    reads, group = np.rint(x.fillna(0) * x.depth).values, (x.group == "case").values.astype(int)
    return Study(BISULFITE, reads, group, None, x.true_effect.values, x.depth.values)


DEVELOPED_ON = ("yeast", "pickrell", "covid", "cortex", "breast")
HELD_OUT = ("lung", "dendritic", "T cells")
COHORTS = {f"{name} {n}v{n}": (plain, name, n) for name in (*DEVELOPED_ON, *HELD_OUT) for n in SIZES}
DESIGNS = {
    **{
        f"paired {name} {n}v{n}": (paired, name, n)
        for name, n in (("yeast", 3), ("pickrell", 5), ("yeast", 10))
    },
    **{
        f"tpm {name} {n}v{n}": (tpm, name, n) for name, n in (("pickrell", 3), ("yeast", 5), ("pickrell", 10))
    },
    "chip h3k27ac 2 pairs": (chip_replicates, "h3k27ac", 2),
    "chip helas3 3 pairs": (chip_replicates, "helas3", 3),
    **{f"chip drawn {n}v{n}": (chip_cohort, "h3k27ac", n) for n in SIZES},
    **{f"bisulfite simulated {n}v{n}": (bisulfite_simulated, None, n) for n in SIZES},
    "bisulfite from arrays 5v5": (bisulfite, "cortex", 5),
}
SETTINGS = COHORTS | DESIGNS


def shapes_of(setting):
    if setting in DESIGNS:
        return ("null", "sparse")
    # Pickrell's own contrast is sex, whose features are left out.
    return SHAPES[:-1] if setting.startswith("pickrell") else SHAPES


def generator(*names):
    return np.random.default_rng([zlib.crc32(str(name).encode()) for name in names])


def draw(setting, shape, seed):
    make, name, n = SETTINGS[setting]
    return make(generator(setting, shape, seed), n, shape, name)


def split(name, n, seed):
    """n against n from a two-group cohort, and all its other samples. No donor is in both."""
    cohort, rng = study(name), generator(name, n, seed)
    if cohort.kind == COUNTS:
        cohort = cohort._replace(values=cohort.values[cohort.values.mean(axis=1) >= FEWEST_READS])
    donors = np.arange(len(cohort.group)) if cohort.pair is None else cohort.pair
    drawn = np.empty(0, int)
    for group in (0, 1):
        free = np.flatnonzero((cohort.group == group) & ~np.isin(donors, donors[drawn]))
        drawn = np.r_[drawn, rng.choice(free, n, replace=False)]
    return cohort.samples(drawn)._replace(pair=None), cohort.samples(~np.isin(donors, donors[drawn]))
