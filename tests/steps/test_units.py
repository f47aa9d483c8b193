"""Repeated samples of a donor, named or not."""

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST, assert_same_statistics, false_share, hits, power, run

import tdfe_xr as tx

FEATURES = 3000


def repeated(groups, correlation=0.6, true=0, seed=0, **columns):
    """``groups`` lists each donor's samples by their group. The first features are shifted in b."""
    rng = np.random.default_rng(seed)
    donors = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    sheet = pd.DataFrame({"donor": [f"d{at}" for at in donors], "group": list("".join(groups)), **columns})
    shared = rng.normal(size=(FEATURES, len(groups)))[:, donors]
    values = np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * rng.normal(size=shared.shape)
    values[:true] += 4 * np.outer((-1) ** np.arange(true), sheet["group"] == "b")
    features = pd.DataFrame({"truth": np.arange(FEATURES) < true}, [f"g{at}" for at in range(FEATURES)])
    return tx.from_matrix(values + rng.normal(8, 3, (FEATURES, 1)), sheet, features)


LANES = ["aaaa"] * 3 + ["bbbb"] * 3


def asked(fit):
    return fit.tdfe.params["optimize_sd"]


@pytest.mark.parametrize(
    "options", [{}, {"covariates": "donor"}, {"block": "donor"}, {"design": "~ donor + group"}]
)
def test_lanes_of_a_donor_count_once(options):
    fit = run(repeated(LANES), fdr=0.05, **options)
    assert not hits(fit)
    assert "Unit:       donor (6), compared between them" in fit.tdfe.summary()
    assert ("block=False" in fit.tdfe.summary()) == (not options)
    assert asked(fit)["residual_df"] == 4
    assert asked(fit)["block_correlation"] == pytest.approx(0.6, abs=0.03)


def test_the_search_for_a_block_can_be_turned_off():
    assert len(hits(run(repeated(LANES), block=False, hidden_factors=0, sd=1))) > 100


def test_a_block_is_found_under_any_name_and_beside_a_strong_factor():
    x = repeated(LANES, tissue=list("wxyz") * 6).rename(donor="tank")
    x += np.tile(np.random.default_rng(1).normal(0, 4, (FEATURES, 4)), 6)
    fit = run(x)
    assert asked(fit)["unit"] == "tank" and not hits(fit)


def test_samples_that_do_not_belong_together_stay_independent():
    found = [asked(run(repeated(LANES, 0, seed=seed))).get("unit") for seed in range(8)]
    assert found.count(None) >= 7


def test_conditions_and_stages_are_not_units():
    conditions = repeated(["aaaa"] * 2 + ["bbbb"] * 2, infected=np.tile(np.repeat([0, 1], 4), 2))
    stages = repeated(["a" * 6, "bb", "bb", "bb"])
    for x in (conditions, stages):
        assert "unit" not in asked(run(x.rename(donor="condition")))


def test_one_donor_a_group_is_said():
    x = repeated(["aaaa", "bbbb"])
    with pytest.warns(tx.TdfeWarning, match="single donor"):
        run(x)
    with pytest.raises(ValueError, match=r"'donor' is confounded.*needs several") as error:
        run(x, covariates="donor")
    assert "Leave it out" not in str(error.value)
    with pytest.raises(ValueError, match="no replicates among its 2 units of 'donor'"):
        run(x, block="donor")


@pytest.mark.parametrize(
    ("factors", "replicate"), [(["patient"], None), ([], "patient"), (["visit"], "patient")]
)
def test_patients_are_the_unit_however_they_are_folded(factors, replicate):
    x = repeated(["aa"] * 6 + ["bb"] * 6, visit=["first", "second"] * 12).rename(donor="patient")
    tensor = x.tdfe.fold(*factors, replicate=replicate)
    assert sorted(tensor.shape) == [2, 12, FEATURES]
    fit = run(tensor, fdr=0.05)
    assert not hits(fit) and asked(fit)["n_units"] == 12
    assert_same_statistics(
        run(x.tdfe.to_anndata().tdfe.fold(*factors, replicate=replicate), fdr=0.05).tdfe.to_xarray(), fit
    )


def test_the_plain_test_between_donors_is_that_on_their_means():
    x = repeated(LANES, true=100)
    means = x.isel(sample=slice(0, None, 4)).copy(data=x.values.reshape(FEATURES, 6, 4).mean(axis=2))
    assert_same_statistics(run(x, block="donor", hidden_factors=0, sd=1), run(means, hidden_factors=0, sd=1))


def test_the_plain_test_within_donors_is_the_paired_one():
    x, plain = repeated(["ab"] * 5, true=100), {"hidden_factors": 0, "sd": 1}
    assert_same_statistics(run(x, block="donor", **plain), run(x, covariates="donor", **plain))


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
@pytest.mark.parametrize(
    "groups",
    [
        ["a", "aaa", "aaaaa", "aa", "bb", "b", "bbbb", "bbb"],
        ["ab", "a", "b"] * 3,
        ["aab", "abb", "ab", "aabb"],
    ],
)
def test_uneven_and_partly_paired_designs(groups, correlation):
    fit = run(repeated(groups, correlation, true=300), block="donor", fdr=0.05)
    assert power(fit) > 0.9 and false_share(fit) < 0.08


def test_partly_paired_features_that_each_have_their_own_correlation():
    rng, donor = np.random.default_rng(0), np.repeat(np.arange(9), [2, 1, 1] * 3)
    own = rng.beta(1.8, 1.2, (100_000, 1))
    noise = np.sqrt(own) * rng.normal(size=(len(own), 9))[:, donor]
    noise += np.sqrt(1 - own) * rng.normal(size=noise.shape)
    sheet = {"group": list("abab") * 3, "donor": donor.astype(str)}
    x = tx.from_matrix(noise * np.sqrt(6 / rng.chisquare(6, own.shape)), sheet)
    fit = x.tdfe.decompose().tdfe.optimize_sd("group", block="donor", sd=1)
    assert 0.002 < (fit.pvalue < 0.005).mean() < 0.0055


def test_unpaired_donors_add_to_a_block_and_not_to_a_covariate():
    x = repeated(["ab"] * 2 + ["a", "b"] * 5, 0.3, true=100)
    assert power(run(x, block="donor")) > 0.95 > 0.85 > power(run(x, covariates="donor"))
    assert "compared within 2 of them" in run(x, block="donor").tdfe.summary()


@pytest.mark.parametrize("options", [{}, {"covariates": "donor"}, {"block": "donor"}])
def test_cells_share_their_donors_response(options):
    x = repeated(["a" * 30, "b" * 30] * 4, 0.1).rename(donor="well")
    x = x.assign_coords(donor=("sample", np.repeat(list("pqrs"), 60))).drop_vars("well")
    fit = run(x.tdfe.to_anndata(), fdr=0.05, **options).tdfe.to_xarray()
    assert not hits(fit) and asked(fit)["residual_df"] <= 3


@pytest.mark.parametrize("groups", [LANES, ["ab"] * 6, ["ab", "a", "b"] * 4])
def test_gaps_in_repeated_samples(groups):
    x = repeated(groups, 0.8, true=300)
    fit = run(x.where(np.random.default_rng(1).random(x.shape) > 0.15), block="donor", fdr=0.05)
    assert power(fit) > 0.85 and false_share(fit) < 0.08


def test_reads_of_repeated_samples():
    donors = tx.datasets.methylation(4000, 4, depth=200)
    x, rng = donors[:, np.repeat(np.arange(8), 3)], np.random.default_rng(0)
    depth = rng.poisson(12, x.shape)
    levels = rng.binomial(depth, x.fillna(0).values) / np.where(depth, depth, np.nan)
    sheet = pd.DataFrame({"group": x.group.values, "donor": x["sample"].values})
    lanes = tx.from_matrix(levels, sheet, pd.DataFrame({"truth": x.truth.values}), depth=depth)
    fit = run(lanes, contrast=("group", "case", "control"), fdr=0.05)
    assert asked(fit)["unit"] == "donor" and power(fit) > 0.6 and false_share(fit) < 0.07


@pytest.mark.parametrize(
    "groups", [["a", "aaa", "aaaa", "aa", "bb", "b", "bbbb", "bbb"], ["ab", "a", "b"] * 3]
)
def test_shuffles_keep_a_donors_samples_together(groups):
    chance = run(repeated(groups, 0.8), block="donor", fdr=0.05).tdfe.permutation_check(8)
    assert len(chance) == 8 and chance["hits"].max() <= 3


def test_a_component_takes_donors_as_its_unit_too():
    fit = run(repeated(["aaa"] * 12, 0.8), contrast=None, component=2, fdr=0.05)
    assert asked(fit)["unit"] == "donor" and asked(fit)["residual_df"] < 11 and not hits(fit)


def test_other_donors_make_the_scores_stale():
    fit = repeated(LANES).tdfe.decompose().tdfe.optimize_sd(CONTRAST)
    with pytest.raises(ValueError, match=r"stale.*'donor'"):
        fit.assign_coords(donor=("sample", np.roll(fit.donor.values, 1))).tdfe.select()


def test_bad_blocks_are_named():
    x = repeated(LANES)
    with pytest.raises(ValueError, match="no sample annotation 'doner'"):
        run(x, block="doner")
    with pytest.raises(ValueError, match="block takes one annotation"):
        run(x, block=True)
    with pytest.raises(ValueError, match="Block 'donor' is missing for sample '0'"):
        run(x.assign_coords(donor=("sample", [None, *x.donor.values[1:]])), block="donor")


@pytest.mark.parametrize("name", ["donor", "who"])
def test_numbered_donors_are_ids_though_some_are_unpaired(name):
    x = repeated(["ab", "ab", "a", "b", "a"], true=100)
    numbered = x.drop_vars("donor").assign_coords({name: ("sample", [1, 1, 2, 2, 3, 4, 5])})
    fit = run(numbered, covariates=name)
    assert_same_statistics(fit, run(x, covariates="donor"))
    assert f"{name} (5 groups)" in fit.tdfe.summary()


@pytest.mark.parametrize("name", ["age", "dose"])
def test_a_number_that_happens_to_repeat_is_a_trend(name):
    x, ages = repeated(["a", "b"] * 6, true=100), np.repeat([31, 35, 42, 50, 58, 63], 2)
    x += np.outer(np.random.default_rng(1).normal(0, 0.05, FEATURES), ages - 45)
    fits = [
        run(x.assign_coords({name: ("sample", values)}), covariates=name) for values in (ages, ages + 0.5)
    ]
    assert_same_statistics(*fits)
    assert f"{name} (trend)" in fits[0].tdfe.summary()
    as_groups = x.assign_coords({name: ("sample", pd.Categorical(ages))})
    for fit in (run(as_groups, covariates=name), run(fits[0].data, design=f"~ C({name}) + group")):
        assert "(6 groups)" in fit.tdfe.summary()


def test_repeated_numbers_whose_samples_belong_together_are_ids():
    x = repeated(["ab"] * 6, true=100)
    numbered = x.assign_coords(code=("sample", np.repeat([104, 117, 120, 233, 301, 302], 2)))
    assert_same_statistics(run(numbered, covariates="code"), run(x, covariates="donor"))
