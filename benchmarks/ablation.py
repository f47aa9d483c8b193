"""What each part and each constant of the calibrated method buys: the default, with one thing changed.

python benchmarks/ablation.py [PATTERN], for the changes whose names match. It runs on the cohorts and seeds
that the method was developed on.
"""

import re
import sys
import warnings
from contextlib import ExitStack
from unittest import mock

import calibration
import cohorts
import draws
import numpy as np
import pandas as pd
import peers
from common import show

import tdfe_xr as tx
from tdfe_xr.methods.calibrated import constants, factors, groups, null, passes, statistic


def without_group_noise(rotated, prior, solver):
    return groups.GroupNoise(0, 1, np.ones((1, len(solver.design))), np.ones(1))


def full_trust(measured, along, df, student_df):
    return factors.robust_slopes(measured, along, df), np.ones(measured.shape[1])


PARTS = {
    "no hidden factors": (factors, "count_factors", lambda *_: 0),
    "factors always removed": (factors, "fit_imbalance", full_trust),
    "loadings taken as exact": (factors.LoadingPrior, "real_share", lambda _, squares: 0 * squares + 1),
    "no common shift": (passes, "common_shift", lambda along, _: 0 * along[0]),
    "no group noise": (statistic, "fit_group_noise", without_group_noise),
    "no leverage": (statistic, "fit_leverage", lambda *_: None),
    "no far tail": (null, "tail_exponent", lambda *_: 1.0),
}
CHANGES = [
    {"NULL_MARGIN": np.inf},  # no null share
    {"LEVEL_OFFSET": 0.05},
    {"ROWS_A_SCALE": 1500},
    {"ROWS_A_DF": np.inf},
    {"MOST_KNOTS": 3},
    {"MOST_FACTORS": 2},
    {"FACTOR_SHARE_OF_DF": 0.5},
    {"CLEAR_LOADING": 1e-9},
    {"SIGNAL_ALONG_FACTOR": 0.1},
    {"PAST_CHANCE": 1e-9},
    {"PAST_CHANCE": 0.2},
    {"CHANCE_SHARE": 0},  # an SD of 1
    {"CHANCE_SHARE": 1},
    {"UNSEEN_LEAD": 1e-9},
    {"SHUFFLES": 4},
    {"LARGEST_EXPONENT": 1},
    {"MOST_OVERLAP": 0.99},
    {
        "FIT_ROWS": (2**16, 2**18),
        **{name: 2 * getattr(constants, name) for name in dir(constants) if name.endswith("_ROUNDS")},
        **{
            name: 2 * getattr(constants, name)
            for name in ("PEAK_CANDIDATES", "PEAK_ROWS", "MIXTURE_ROWS", "DF_GRID_SIZE")
        },
    },
]
DRAWS = {"null": 24, "rare": 4, "sparse": 8, "dense": 3, "copied": 3}


def small_noisy_group(seed):
    """Counts of 12 samples with a dispersion of 0.02, and 3 with one of 0.4."""
    rng, group = np.random.default_rng(seed), np.repeat([0, 1], [12, 3])
    truth, dispersion = draws.changes(rng, "sparse", 8000) * 1.5, np.where(group, 0.4, 0.02)
    means = rng.lognormal(4.5, 1.5, (8000, 1)) * 2 ** np.outer(truth, group)
    counts = rng.poisson(rng.gamma(1 / dispersion, means * dispersion))
    return cohorts.Study(cohorts.COUNTS, counts, group, truth=truth)


def cases():
    """Each study's column in the table, its setting, and what it is judged against."""
    for setting in draws.SETTINGS:
        if calibration.family_of(setting) != "held out":
            for shape in draws.shapes_of(setting):
                for seed in range(DRAWS[shape]):
                    study = draws.draw(setting, shape, seed)
                    yield "designs" if setting in draws.DESIGNS else shape, setting, study, study.truth
    for seed in range(4):
        study = small_noisy_group(seed)
        yield "noisy group", "", study, study.truth
    for name in calibration.CONFIRMED_ON[:-1]:
        for n in draws.SIZES:
            drawn, others = zip(*(draws.split(name, n, seed) for seed in range(8)), strict=True)
            for study, rest in zip(drawn, peers.run("limma", others), strict=True):
                yield "", f"{name} {n}", study, rest


def measure(fits):
    rows = []
    for column, setting, fit, known in fits:
        judge = calibration.against_truth if column else calibration.against_rest
        rows.append({"column": column, "setting": setting, **judge(calibration.found_in(fit), known)})
    table = pd.DataFrame(rows)
    means = table[table["column"] != ""].groupby("column", sort=False)[["any hit", "false", "power"]].mean()
    figures = {column: " / ".join(f"{v:.3f}" for v in row.dropna()) for column, row in means.iterrows()}
    return figures, table[table["column"] == ""].groupby("setting")["confirmed"].sum()


def main(chosen=""):
    warnings.simplefilter("ignore", tx.TdfeWarning)
    fits = [(column, name, calibration.decomposed(study), known) for column, name, study, known in cases()]
    variants = {"the default": [], **{name: [patch] for name, patch in PARTS.items()}}
    for changed in CHANGES:
        name = ", ".join(f"{constant} = {value}" for constant, value in changed.items())
        name = name if len(changed) == 1 else "all bounds on work doubled"
        variants[name] = [(constants, *item) for item in changed.items()]
    rows, confirmed = [], {}
    for name, patches in variants.items():
        if patches and not re.search(chosen, name):
            continue
        with ExitStack() as stack:
            for patch in patches:
                stack.enter_context(mock.patch.object(*patch))
            figures, confirmed[name] = measure(fits)
        ratios = confirmed[name] / confirmed["the default"]
        rows.append({"change": name, **figures, "confirmed": ratios.mean(), "worst": ratios.min()})
    show("Null splits with a hit, false share / power, and confirmed hits over the default's", rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
