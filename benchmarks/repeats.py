"""Repeated measures: false hits and power, beside limma with duplicateCorrelation on the same draws.

python benchmarks/repeats.py [simulated] [real] [--draws 10] [--seed 4000] [--methods named found limma]

``named`` passes block="donor", and ``found`` leaves the donor for the default to find.
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
import peers
from calibration import against_truth, decomposed, found_in
from cohorts import COUNTS, LOGS, Study, sex_linked
from common import read, show
from draws import FEWEST_READS, changes, generator

import tdfe_xr as tx

FEATURES = 2000  # duplicateCorrelation fits each on its own
CORRELATIONS = (0, 0.3, 0.6, 0.9)
COHORTS = {"tb_dendritic": ("individual", "treatment"), "gse60424": ("donor", "cell_type")}


def layout(rng, name, most):
    """Each donor's groups, one a sample. No donor has more than ``most`` samples."""
    kind, n = name.rsplit(" ", 1)
    sizes = rng.permutation(1 + np.arange(2 * int(n)) % most)
    return {
        "balanced": [[donor % 2] * most for donor in range(2 * int(n))],
        "uneven": [[donor % 2] * size for donor, size in enumerate(sizes)],
        "paired": [[0, 1]] * int(n),
        "uneven pairs": [[0, 1, *rng.integers(0, 2, max(size - 2, 0))] for size in sizes[: int(n)]],
        "partly paired": [[0, 1], [0], [1]] * int(n),
    }[kind]


LAYOUTS = (
    "balanced 3",
    "balanced 6",
    "uneven 5",
    "paired 4",
    "uneven pairs 6",
    "partly paired 3",
    "partly paired 5",
)


def flattened(donors):
    return np.repeat(np.arange(len(donors)), list(map(len, donors))), np.concatenate(donors).astype(int)


def simulated(rng, name, correlation, spread):
    """Logs whose features share one correlation, or have their own about it."""
    donor, group = flattened(layout(rng, name, 4))
    own = np.full((FEATURES, 1), float(correlation))
    if spread == "own":
        own = rng.beta(3 * correlation, 3 * (1 - correlation), own.shape)
    shared = rng.normal(size=(FEATURES, donor.max() + 1))[:, donor]
    noise = np.sqrt(own) * shared + np.sqrt(1 - own) * rng.normal(size=shared.shape)
    truth, sds = changes(rng, "sparse", FEATURES), np.sqrt(0.3 * 6 / rng.chisquare(6, own.shape))
    values = rng.normal(8, 2, own.shape) + sds * noise + truth[:, None] * group
    return Study(LOGS, values, group, truth=truth, donor=donor)


@cache
def cohort(folder):
    sheet, counts = read(f"{folder}/samples.tsv"), read(f"{folder}/counts.tsv.gz")
    if folder == "gse60424":  # the treated patients may be the untreated ones again
        sheet = sheet.query(
            "disease != 'MS posttreatment' and cell_type in ['CD4', 'CD8', 'B-cells', 'Monocytes']"
        )
    else:
        sheet = sheet.query("not author_outlier")
    sheet = sheet[list(COHORTS[folder])].set_axis(["donor", "kind"], axis=1)
    sheet = sheet[sheet.groupby("donor")["kind"].transform("size") == sheet["kind"].nunique()]
    counts = counts.loc[~counts.index.isin(sex_linked()), sheet.index].round()
    return counts[counts.mean(axis=1) >= 2 * FEWEST_READS], sheet


def real(rng, name, folder):
    """Real donors, whose samples (of other treatments or cell types, the covariate) get random groups."""
    counts, sheet = cohort(folder)
    kinds = sheet["kind"].unique()
    donors = layout(rng, name, len(kinds))
    donor, group = flattened(donors)
    people = rng.choice(sheet["donor"].unique(), len(donors), replace=False)
    for _ in range(200):  # until the covariate is about as common in both groups, if it can be
        kind = np.concatenate([rng.permutation(len(kinds))[: len(groups)] for groups in donors])
        if np.ptp(pd.crosstab(kind, group).to_numpy(), axis=1).max() <= 2:
            break
    ids = (
        sheet.reset_index()
        .set_index(["donor", "kind"])
        .loc[list(zip(people[donor], kinds[kind], strict=True))]
    )
    values = counts[ids.iloc[:, 0]].to_numpy(int)[rng.choice(len(counts), FEATURES, replace=False)]
    truth = changes(rng, "sparse", FEATURES)
    values = rng.binomial(values, 2.0 ** np.minimum(truth[:, None] * (2 * group - 1), 0))
    return Study(COUNTS, values, group, kind, truth, donor=donor)


def settings(part):
    if part == "real":
        return [(real, name, folder) for folder in COHORTS for name in LAYOUTS]
    noises = [(r, spread) for r in CORRELATIONS for spread in ("shared", "own") if r or spread == "shared"]
    return [(simulated, name, *noise) for name in LAYOUTS for noise in noises]


def run(method, studies):
    if method == "limma":
        return peers.run("limma", studies)
    return [found_in(decomposed(study), block="donor" if method == "named" else None) for study in studies]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["simulated", "real"])
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=4000)
    parser.add_argument("--methods", nargs="+", default=["named", "found", "limma"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", tx.TdfeWarning)
    seeds = range(options.seed, options.seed + options.draws)
    for part in options.parts:
        rows = []
        for make, name, *noise in settings(part):
            made = [make(generator(name, *noise, seed), name, *noise) for seed in seeds]
            labels = {"layout": name, "noise": " ".join(map(str, noise[::-1]))}
            rows += [
                {**labels, "method": method, **against_truth(found, study.truth)}
                for method in options.methods
                for found, study in zip(run(method, made), made, strict=True)
            ]
        for index in (["layout", "noise"], ["noise"], ["layout"]):
            means = pd.DataFrame(rows).groupby([*index, "method"], sort=False).mean(numeric_only=True)
            cells = means.apply(lambda row: " / ".join(f"{value:.3f}" for value in row), axis=1)
            show(f"{part}: false share / power", cells.unstack()[options.methods].reset_index())


if __name__ == "__main__":
    main()
