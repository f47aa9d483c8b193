"""Inputs on which this method, or a neighbouring tool, can be wrong in silence."""

import tracemalloc

import numpy as np
import pytest
from helpers import METHODS, false_share, gaussian, hits, labelled, negative_binomial, power, run
from threadpoolctl import threadpool_limits

import tdfe_xr as tx

both = pytest.mark.parametrize("method", METHODS)
any_fit = pytest.mark.filterwarnings("ignore:No component matches")


@both
@pytest.mark.parametrize("features", [1000, 2000, 5000, 10_000, 20_000])
def test_selects_the_true_share_without_a_start_value(method, features):
    fit = run(gaussian(features), method)
    assert power(fit) >= 0.85
    assert false_share(fit) <= 0.1


@both
@any_fit
@pytest.mark.parametrize("features", [50, 200])
def test_few_features_are_found_with_a_warning(method, features):
    with pytest.warns(tx.TdfeWarning, match="SD is uncertain"):
        fit = run(gaussian(features, true=4, shift=6), method)
    assert power(fit) == 1
    assert fit.selected.sum() <= 5


@both
def test_zero_rows_change_nothing(method):
    x = gaussian()
    padded = run(labelled(np.vstack([x.values, np.zeros((10_000, 10))]), 200), method)
    assert hits(padded) == hits(run(x, method))
    assert not padded.tested[10_000:].any()
    assert padded.pvalue[10_000:].isnull().all()


@both
def test_order_and_threads_change_nothing(method):
    x, rng = gaussian(30_000), np.random.default_rng(1)
    fit = run(x, method)
    shuffled = run(x[rng.permutation(30_000), rng.permutation(10)], method).sel(
        feature=x.feature, sample=x["sample"]
    )
    with threadpool_limits(1):
        alone = run(x, method)
    for other in (shuffled, alone):
        assert hits(other) == hits(fit)
        for name in ("zscore", "sample_vectors", "feature_vectors"):
            np.testing.assert_allclose(other[name], fit[name], atol=1e-6)


@both
def test_contrast_under_twelve_stronger_factors(method):
    x, rng = gaussian(n=20), np.random.default_rng(2)
    for start in range(1000, 7000, 500):
        x[start : start + 500] += np.outer(rng.normal(0, 2, 500), rng.normal(size=40))
    if method == "published":  # its component takes in a little of each factor, and it says so
        with pytest.warns(tx.TdfeWarning, match="poor fit"):
            fit = run(x, method)
    else:
        fit = run(x, method)
        assert false_share(fit) < 0.05
    assert power(fit) > 0.85


def with_batch(true):
    x = gaussian(true=true)
    x[200:700] += 6 * np.outer((-1) ** np.arange(500), [1, 1, 1, 0, 0, 1, 1, 0, 0, 0])
    return x


def test_a_stronger_batch_is_not_selected():
    fit = run(with_batch(200))
    assert power(fit) > 0.85
    assert fit.selected[200:700].sum() <= 2
    with pytest.warns(tx.TdfeWarning, match="poor fit"):
        run(with_batch(200), "published")


def test_a_batch_alone_selects_nothing():
    assert not hits(run(with_batch(0)))
    with pytest.warns(tx.TdfeWarning, match="No component matches"):
        run(with_batch(0), "published")


def test_unpaired_samples_fold_in_any_order():
    x = gaussian()
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(10)
        assert hits(run(x[:, order].tdfe.fold("group"))) == hits(run(x))


@pytest.mark.parametrize("contrast", [("group", "b", "a"), None])
@pytest.mark.parametrize("seed", range(3))
def test_counts_with_no_effect_select_nothing(contrast, seed):
    assert not hits(run(negative_binomial(true=0, seed=seed), contrast=contrast))


def test_three_genes_that_take_most_reads():
    x = negative_binomial()
    rest = x.values[:-3].sum(axis=0)
    share = np.repeat([0.3, 0.6], 5) * np.random.default_rng(0).normal(1, 0.02, (3, 10))
    x[-3:] = (rest * share / (1 - share) / 3).astype(int)
    fit = run(x)
    assert fit.selected[-3:].all()
    assert power(fit) > 0.85
    assert (fit.selected & ~fit.truth).sum() <= 3 + 8


@pytest.mark.parametrize("n", [3, 5, 20])
def test_one_group_at_a_tenth_of_the_depth(n):
    fits = [
        run(negative_binomial(n=n, depths=np.repeat([1, 0.1], n), seed=seed), fdr=0.05) for seed in range(4)
    ]
    assert np.mean([false_share(fit) for fit in fits]) <= 0.05
    assert np.mean([power(fit) for fit in fits]) > 0.5


@both
@pytest.mark.filterwarnings("ignore:The SD is uncertain", "ignore:The Gaussian null fits badly")
def test_a_sparse_background_does_not_collapse_the_sd(method):
    rng = np.random.default_rng(0)
    values = rng.poisson(0.02, (50_000, 10))
    values[:200, 5:] += rng.poisson(20, (200, 5))
    values[200:400, :5] += rng.poisson(20, (200, 5))
    fit = run(labelled(values, 400), method)
    assert power(fit) > 0.95
    assert false_share(fit) < 0.05


@both
def test_sites_at_zero_or_one_do_not_collapse_the_sd(method):
    rng = np.random.default_rng(0)
    values = np.repeat(rng.integers(0, 2, (20_000, 1)), 10, axis=1).astype(float)
    values[:2000] = rng.normal(0.5, 0.05, (2000, 10))
    values[:100, 5:] += 0.3 * (-1) ** np.arange(100)[:, None]
    fit = run(labelled(values.clip(0, 1), 100), method)
    assert power(fit) > 0.95
    assert false_share(fit) < 0.05


def test_thirty_percent_shifted_upward():
    x = gaussian(true=3000, shift=0)
    x[:3000, 5:] += 4
    for fit in (run(x), run(negative_binomial(true=2400, signs=(1,)))):
        assert power(fit) > 0.85
        assert false_share(fit) < 0.02
        assert abs(np.nanmedian(fit.effect[3000:])) < 0.03


@pytest.mark.filterwarnings("ignore:The Gaussian null fits badly")
@pytest.mark.parametrize("n", [5, 30])
def test_a_panel_in_which_most_features_differ(n):
    rng = np.random.default_rng(0)
    score = np.repeat([0, 4], n) + rng.normal(size=2 * n)  # samples also vary along the difference
    x = labelled(np.outer(rng.normal(size=600), score) + rng.normal(size=(600, 2 * n)), 600)
    assert run(x, fdr=0.05).selected.sum() > 100


@both
@pytest.mark.filterwarnings("ignore:The SD fit failed")
def test_two_clumps_warn(method):
    x = gaussian(true=0) + np.outer((-1) ** np.arange(10_000), np.repeat([-2, 2], 5))
    with pytest.warns(tx.TdfeWarning, match="Gaussian null fits badly"):
        run(x, method)


@both
def test_huge_shifts_keep_their_rank(method):
    x = gaussian(true=0)
    x[:20, 5:] += np.linspace(30, 60, 20)[:, None]
    table = run(x, method).tdfe.table().head(20)
    assert set(table.index) == {f"g{i}" for i in range(20)}
    assert np.isfinite(table["neg_log10_p"]).all()
    assert table["neg_log10_p"].is_unique
    assert table["zscore"].is_monotonic_decreasing


@both
def test_a_huge_offset_and_float32(method):
    x = gaussian()
    expected = hits(run(x, method))
    assert hits(run(x + 1e9, method)) == expected
    assert hits(run(x.astype("float32"), method)) == expected


@both
@any_fit
@pytest.mark.filterwarnings("ignore:The SD is uncertain")
@pytest.mark.parametrize(
    ("features", "n", "folded"), [(100, 150, False), (100, 5000, False), (60_000, 4, True)]
)
def test_memory_is_linear_and_the_rank_is_capped(method, features, n, folded):
    x = gaussian(features, n, true=max(features // 50, 4), shift=6)
    x = x.tdfe.fold("group", replicate="donor") if folded else x
    tracemalloc.start()
    fit = run(x, method)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12 * x.nbytes + 2**23
    assert fit.sizes["feature_component"] == (8 if folded else 10)
    assert power(fit) > 0.9


@both
def test_scattered_nan_is_missing_not_zero(method):
    x = gaussian() + 100
    gaps = np.random.default_rng(0).random(x.shape) < 0.02
    fit = run(x.where(~gaps), method)
    assert fit.tdfe.params["decompose"]["n_missing"] == gaps.sum()
    assert f"{gaps.sum():,} missing" in fit.tdfe.summary()
    assert power(fit) > 0.85
    assert false_share(fit) < (0.05 if method == "calibrated" else 0.25)


@both
def test_inf_and_constant_samples_are_named(method):
    x = gaussian()
    x[9000, 3] = np.inf
    for data in (x, x.chunk(feature=3000)):
        with pytest.raises(ValueError, match=r"'g9000'.*'s03'.*infinite"):
            data.tdfe.decompose(method)
    for x, value in ((gaussian(), 7.3), (negative_binomial(), 0), (negative_binomial(), 3)):
        x[:, 4] = value
        with pytest.raises(ValueError, match="'s04' has the same value"):
            x.tdfe.decompose(method)


@both
def test_duplicated_samples_are_named(method):
    for x in (gaussian(), negative_binomial()):
        x[:, 7] = x.values[:, 2]
        with pytest.warns(tx.TdfeWarning, match="'s02' and 's07'"):
            x.tdfe.decompose(method)


def test_no_replicates():
    x = gaussian(n=1, shift=8)
    with pytest.raises(ValueError, match="method='published'"):
        run(x)
    assert power(run(x, "published")) > 0.85
