"""The samples that a report flags."""

import numpy as np
import pytest
from helpers import negative_binomial, read_set

from tdfe_xr.engine.blocks import Tile
from tdfe_xr.report.excerpt import Survey, survey_rows
from tdfe_xr.report.quality import quality
from tdfe_xr.steps.stored.fit import Fit


def judged(x, design, swap=None):
    if swap:
        x = x.copy()
        x.values[:, swap] = x.values[:, swap[::-1]]
    fit = Fit(x.tdfe.decompose())
    found = quality(fit, Survey(Tile(x.values[survey_rows(fit)]), x.values.sum(axis=0)), design)
    return {at: flag for at, flag in enumerate(found.table["flags"]) if flag}, found


def test_a_swap_an_outlier_and_a_shallow_sample_are_each_named():
    x = negative_binomial(2000, 6, 200, depths=np.r_[0.25, np.ones(11)])
    x[:, 11] = np.rint(x.values[:, 11] * np.random.default_rng(0).lognormal(0, 0.7, 2000))
    assert judged(x, ["group"], [2, 8])[0] == {
        0: "low depth",
        2: "likely swap: its group looks like b",
        8: "likely swap: its group looks like a",
        11: "outlier",
    }


@pytest.mark.parametrize("n", [2, 3, 10])
def test_groups_that_do_not_differ_show_no_swap(n):
    for seed in range(5):
        flags, found = judged(negative_binomial(1000, n, 0, seed=seed), ["group"])
        assert not flags and found.unclear == ["group"]


@pytest.mark.parametrize(
    ("folder", "table", "design", "swaps"),
    [
        ("airway", "airway_rawcounts.csv", ["dex", "celltype"], [[0, 1], [2, 3], [4, 5], [6, 7]]),
        ("covid_blood", "counts.tsv.gz", ["group"], [[0, 20], [1, 21], [2, 22], [3, 23]]),
    ],
)
def test_planted_swaps_in_real_data(shared, folder, table, design, swaps):
    x = read_set(shared, folder, table)
    clean, *found = (
        {at for at, flag in judged(x, design, swap)[0].items() if "swap" in flag} for swap in [None, *swaps]
    )
    assert not clean and all(own <= set(swap) for own, swap in zip(found, swaps, strict=True))
    assert sum(map(bool, found)) >= 3
