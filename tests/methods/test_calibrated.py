"""The default method: each part of its model, its options, and its error rates."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_statistics, false_share, gaussian, hits, negative_binomial, power, run
from matplotlib.figure import Figure
from scipy import stats

import tdfe_xr as tx

PLAIN = {"hidden_factors": 0, "sd": 1}


def two_groups(values, sizes, true=0):
    sheet = pd.DataFrame({"group": np.repeat(["a", "b"], sizes)})
    return tx.from_matrix(values, sheet, pd.DataFrame({"truth": np.arange(len(values)) < true}))


def cohort(seed, n=5, effects=0.0, features=5000):
    """Variances that differ between features, and three factors that many of them follow."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(features, 2 * n)) + rng.laplace(0, 0.35, (features, 3)) @ rng.normal(
        size=(3, 2 * n)
    )
    values *= np.sqrt(6 / rng.chisquare(6, (features, 1)))
    values[: np.size(effects), n:] += np.reshape(effects, (-1, 1))
    return two_groups(values + rng.normal(8, 3, (features, 1)), n, np.count_nonzero(effects))


def count(fit):
    return int(fit.selected.sum())


def test_without_factors_or_an_sd_it_is_the_plain_moderated_t():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(20_000, 9)) * np.sqrt(0.25 * 6 / rng.chisquare(6, (20_000, 1)))
    values[:4000, 3:] += rng.normal(size=(4000, 1))
    fit = run(two_groups(values + rng.normal(8, 3, (20_000, 1)), [3, 6]), **PLAIN)
    effect = values[:, 3:].mean(axis=1) - values[:, :3].mean(axis=1)
    squares = 3 * values[:, :3].var(axis=1) + 6 * values[:, 3:].var(axis=1)
    prior_df = fit.tdfe.params["optimize_sd"]["prior_df"]
    assert prior_df == pytest.approx(6, rel=0.05)
    np.testing.assert_allclose(fit.effect, effect, atol=1e-9)
    np.testing.assert_allclose(fit.effect_se, np.sqrt((squares + 6 * 0.25) / 13 * (1 / 3 + 1 / 6)), rtol=0.1)
    np.testing.assert_allclose(fit.zscore, fit.effect / fit.effect_se, rtol=1e-9)
    np.testing.assert_allclose(fit.pvalue, 2 * stats.t.sf(abs(fit.zscore), 7 + prior_df), rtol=3e-4)
    np.testing.assert_allclose(fit.padj, stats.false_discovery_control(fit.pvalue), rtol=1e-12)


def test_null_splits_seldom_give_a_hit():
    assert sum(count(run(cohort(seed), fdr=0.05)) > 0 for seed in range(200)) <= 13  # 5%, within its error


def test_sparse_signal_gains_from_the_factors():
    effects = 4.0 * (-1) ** np.arange(300)
    fits, plain = ([run(cohort(s, 8, effects / 2), fdr=0.05, **o) for s in range(12)] for o in ({}, PLAIN))
    assert np.mean(list(map(false_share, fits))) <= 0.05
    assert np.mean(list(map(power, fits))) > 1.1 * np.mean(list(map(power, plain)))


@pytest.mark.parametrize("n", [3, 10])
def test_dense_signal_that_follows_a_factor_is_not_taken_for_it(n):
    rng = np.random.default_rng(n)
    loadings = rng.normal(size=(5000, 1))
    values = loadings * rng.normal(0, 0.7, 2 * n) + rng.normal(size=(5000, 2 * n))
    values[:, n:] += 2 * loadings + rng.laplace(0, 2, (5000, 1))
    x = two_groups(values, n)
    assert count(run(x, fdr=0.05)) > count(run(x, fdr=0.05, **PLAIN)) > 1000


def test_dense_signal_holds_the_error_rate():
    effects = np.random.default_rng(0).laplace(0, 2, 2500)
    fits, plain = ([run(cohort(s, 5, effects), fdr=0.05, **o) for s in range(10)] for o in ({}, PLAIN))
    assert np.mean(list(map(false_share, fits))) <= 0.05
    assert sum(map(count, fits)) > 1.05 * sum(map(count, plain))


def test_a_split_along_a_factor_that_cannot_be_removed_widens_the_sd():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 4)) + np.outer(rng.normal(size=5000), [1, -1, 2.2, 1])
    asked = run(two_groups(values, 2)).tdfe.params["optimize_sd"]
    assert asked["hidden_factors"] == 0 and asked["sd_bounded"]
    assert 1.05 < asked["sd"] == asked["chance_sd"] < asked["flattest_sd"]


def test_features_with_two_states_give_no_lone_hits():
    def with_snps(seed, true):
        rng = np.random.default_rng(seed)
        values = rng.normal(size=(5000, 6))
        values[-60:] += 12 * (rng.random((60, 6)) < 0.5)
        values[:true, 3:] += 6
        return two_groups(values + rng.normal(8, 3, (5000, 1)), 3, true)

    assert np.mean([count(run(with_snps(seed, 0), fdr=0.05, **PLAIN)) > 0 for seed in range(20)]) > 0.6
    assert np.mean([count(run(with_snps(seed, 0), fdr=0.05)) > 0 for seed in range(20)]) < 0.3
    assert power(run(with_snps(0, 100), fdr=0.05)) > 0.95


def test_power_grows_with_samples_and_effects():
    def mean_power(n, size):
        effects = size * (-1) ** np.arange(500)
        return np.mean([power(run(cohort(seed, n, effects), fdr=0.05)) for seed in range(4)])

    assert (np.diff([mean_power(n, 3) for n in (3, 4, 5, 6, 10, 20)]) > 0).all()
    assert (np.diff([mean_power(4, size) for size in (2, 3, 4, 6, 9)]) > 0).all()


@pytest.mark.parametrize("seed", range(4))
def test_changing_one_value_changes_the_list_little(seed):
    rng = np.random.default_rng(seed)
    for x in (cohort(seed, 3, rng.laplace(0, 2, 2500)), negative_binomial(n=3, seed=seed)):
        before = run(x, fdr=0.05).selected.values
        x[rng.integers(len(x)), rng.integers(6)] += 1
        assert np.count_nonzero(run(x, fdr=0.05).selected.values != before) <= 0.005 * before.sum()


@pytest.mark.parametrize("question", [{}, {"covariates": "donor"}, {"contrast": "trio"}])
def test_the_order_of_samples_and_levels_changes_nothing(question):
    x = cohort(0, 6, np.full(300, 4.0)).assign_coords(
        donor=("sample", list("uvwxyz" * 2)), trio=("sample", list("pqqqrrppqrrr"))
    )
    order = np.random.default_rng(0).permutation(12)
    renamed = {
        name: x[name].copy(data=[chr(250 - ord(c)) for c in x[name].values]) for name in ("donor", "trio")
    }
    assert_same_statistics(run(x, **question), run(x.assign_coords(renamed)[:, order], **question), rtol=1e-5)


def test_the_flattest_sd_gives_the_short_list():
    x = gaussian(true=0)
    x[:, 5:] += np.random.default_rng(1).standard_t(3, (10_000, 1)) * 3
    default, short = run(x), run(x, sd="flattest")
    assert hits(short) < hits(default)
    assert 100 < count(short) < count(default) / 10
    assert short.sd == default.tdfe.params["optimize_sd"]["flattest_sd"] > 4
    assert "optimised, bounded" in default.tdfe.summary()
    assert f"Stand out:  {count(short):,} of them" in default.tdfe.summary()
    title = default.tdfe.pl.sd(ax=Figure().subplots(1, 2))[0].get_title()
    assert "bounded" in title and f"{count(short):,} of {count(default):,}" in title


def test_hidden_factors_can_be_fixed():
    x = cohort(0, 10)
    used = [run(x, hidden_factors=k).tdfe.params["optimize_sd"]["hidden_factors"] for k in (None, 0, 1, 9)]
    assert used == [3, 0, 1, 9]
    with pytest.raises(ValueError, match="at most 17"):
        run(x, hidden_factors=18)


def test_min_effect_is_a_test_and_not_a_filter():
    effects = np.r_[np.full(200, 5.0), np.full(2000, 2.0)] * (-1) ** np.arange(2200)
    x = cohort(0, 10, effects).assign_coords(truth=("feature", np.arange(5000) < 200))
    fit, unbounded = run(x, fdr=0.05, min_effect=2), run(x, fdr=0.05)
    assert false_share(fit) <= 0.05 and power(fit) > 0.85
    assert (abs(fit.effect[fit.selected]) > 2).all()
    assert (unbounded.selected & (abs(unbounded.effect) > 2)).sum() > 3 * count(fit)
    assert "larger than 2" in fit.tdfe.summary()


def test_min_effect_gives_the_p_value_of_treat():
    fit = run(cohort(0, 5, np.full(300, 4.0)), min_effect=1, **PLAIN)
    student = stats.t(8 + fit.tdfe.params["optimize_sd"]["prior_df"])
    expected = sum(student.sf((abs(fit.effect) + side) / fit.effect_se) for side in (-1, 1))
    np.testing.assert_allclose(fit.pvalue, expected, rtol=5e-4)


@pytest.mark.parametrize("make", [tx.datasets.counts, tx.datasets.methylation])
def test_intervals_from_the_standard_error_cover_the_truth(make):
    fit = run(make(6000, share=0.2), contrast=("group", "case", "control"), covariates="donor")
    # The pseudocount shrinks the effects of small counts.
    rows = fit.truth & (fit.mean_signal > (6 if make is tx.datasets.counts else 0))
    assert 0.9 < (abs(fit.effect - fit.true_effect) < 2.1 * fit.effect_se)[rows].mean() < 0.995


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden_factors": -1}, "whole number"),
        ({"hidden_factors": 1.5}, "whole number"),
        ({"min_effect": -1}, "0 or more"),
        ({"sd": "flat"}, "'flattest'"),
        ({"min_effect": 1, "contrast": "donor"}, "two levels"),
        ({"min_effect": 1, "method": "published"}, "method='calibrated'"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        run(gaussian(2000), **options)


def test_the_options_reach_every_container():
    x, options = gaussian(2000), {"min_effect": 1, "hidden_factors": 1, "sd": "flattest"}
    expected = run(x, **options)
    adata = run(x.tdfe.to_anndata(), **options)
    np.testing.assert_allclose(adata.var["tdfe_effect_se"], expected.effect_se)
    assert_same_statistics(run(x.chunk(feature=500), **options), expected)
    tree = run(tx.combine({"a": x, "b": x}), **{**options, "min_effect": {"a": 1}})
    assert hits(tree["a"]) < hits(tree["b"])
    assert expected.tdfe.permutation_check(3)["hits"].max() == 0
    assert expected.tdfe.table().columns.get_loc("effect_se") == 5


def noisy_counts(seed, sizes, dispersions):
    rng = np.random.default_rng(seed)
    means = np.repeat(rng.lognormal(4.5, 1.5, (8000, 1)), sum(sizes), axis=1)
    means[:400, sizes[0] :] *= 8.0 ** rng.choice([-1, 1], (400, 1))
    dispersion = np.repeat(dispersions, sizes)
    return two_groups(rng.poisson(rng.gamma(1 / dispersion, means * dispersion)), sizes, 400)


@pytest.mark.parametrize("sizes", [(3, 9), (4, 6)])
def test_unequal_groups_of_equal_noise_cost_nothing(sizes):
    rng = np.random.default_rng(0)
    sds = np.sqrt(6 / rng.chisquare(6, (20_000, 1)))
    x = two_groups(rng.normal(8, 2, sds.shape) + sds * rng.normal(size=(len(sds), sum(sizes))), sizes)
    errors = run(x, sd=1).effect_se / run(x, **PLAIN).effect_se
    assert errors.median() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("sizes", "dispersions"), [((12, 3), (0.02, 0.3)), ((4, 20), (0.4, 0.02))])
def test_one_group_small_and_far_noisier(sizes, dispersions):
    draws = [noisy_counts(seed, sizes, dispersions) for seed in range(6)]
    fits = [run(x, fdr=0.05) for x in draws]
    assert np.mean(list(map(false_share, fits))) <= 0.05
    assert min(map(power, fits)) > 0.85
    assert false_share(run(draws[0], fdr=0.05, **PLAIN)) > 0.5
