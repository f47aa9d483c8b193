"""Each way of asking a question, and each kind of data."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import (
    CONTRAST,
    METHODS,
    assert_same_statistics,
    factorial,
    false_share,
    gaussian,
    hits,
    negative_binomial,
    power,
    run,
    shift,
)

import tdfe_xr as tx

both = pytest.mark.parametrize("method", METHODS)
CASE = ("group", "case", "control")


def assert_found(fit):
    assert power(fit) > 0.85
    assert false_share(fit) < 0.06


@both
def test_no_arguments(method, caplog):
    fit = (
        gaussian()
        .tdfe.fold("group", replicate="donor")
        .tdfe.decompose(method)
        .tdfe.optimize_sd()
        .tdfe.select()
    )
    assert "{'donor': 1, 'group': 2}" in caplog.text
    assert power(fit) > 0.7
    assert false_share(fit) < 0.05


@both
def test_effects_are_log2_fold_changes_with_the_contrasts_sign(method):
    x = tx.datasets.counts(4000).tdfe.fold("group", replicate="donor")
    fit, reverse = (run(x, method, contrast) for contrast in (CASE, ("group", "control", "case")))
    strong = fit.truth.values & (fit.mean_signal.values > 6)
    assert np.abs(fit.effect - fit.true_effect)[strong].mean() < 0.2
    assert (np.sign(fit.zscore) == np.sign(fit.true_effect))[strong].all()
    np.testing.assert_allclose(fit.zscore, -reverse.zscore, atol=1e-6)


def test_pairing_by_fold_by_covariate_and_by_numbers():
    x = gaussian(4000, true=100)
    x += np.tile(np.random.default_rng(1).normal(0, 4, (4000, 5)), 2)
    folded = run(x.tdfe.fold("group", replicate="donor"))
    assert power(folded) > 0.7 > power(run(x))
    assert hits(run(x, covariates="donor")) == hits(folded)
    assert hits(run(x.assign_coords(patient=("sample", [1, 2, 3, 4, 5] * 2)), covariates="patient")) == hits(
        folded
    )


def test_unbalanced_with_a_numeric_covariate():
    x = gaussian(4000, n=10, true=100)[:, 6:]
    age = np.r_[30:34, 35:45] + np.random.default_rng(0).normal(0, 4, 14)
    shift(x, slice(100, 600), (age - age.mean()) / 2)
    assert_found(run(x.assign_coords(age=("sample", age)), covariates=["age"]))


@both
def test_any_difference_among_levels(method):
    x = factorial(group=list("abc"), rep=range(5))
    shift(x, slice(0, 50), 5 * (x.group == "a"))
    shift(x, slice(50, 100), 6 * (x.group == "c"))
    fit = run(x, method, "group")
    assert_found(fit)
    assert fit.tdfe.params["optimize_sd"]["n_directions"] == 2
    assert fit.effect[50:100].mean() == pytest.approx(6.3, abs=0.4)


def test_several_vectors_use_chi_square_with_more_degrees_of_freedom():
    from scipy import stats

    decomposed = gaussian(4000).tdfe.decompose("published")
    for component in ([2, 3], {"feature": [2, 3]}):
        fit = decomposed.tdfe.optimize_sd(component=component, sd=0.02)
        squares = (decomposed.feature_vectors.sel(feature_component=[2, 3]) ** 2).sum("feature_component")
        np.testing.assert_allclose(fit.pvalue, stats.chi2.sf(squares / 0.02**2, 2), rtol=1e-7)
    naive = decomposed.tdfe.optimize_sd(component=2, sd="naive")
    assert naive.sd == pytest.approx(4000**-0.5)


def test_one_level_against_the_rest_and_against_another():
    x = factorial(group=list("abcd"), rep=range(5))
    shift(x, slice(0, 100), 4 * (x.group == "a"))
    shift(x, slice(100, 300), 4 * (x.group == "c") - 4 * (x.group == "d"))
    for question in (
        {"contrast": ("group", "a")},
        {"contrast": ("group", "a", "b")},
        {"contrast": None, "within": {"group": "a"}},
    ):
        assert_found(run(x, **question))


@both
def test_a_numeric_trend_has_an_effect_per_unit(method):
    x = factorial(dose=[0, 1, 2, 4], rep=range(4))
    shift(x, slice(0, 100), 1.5 * x.dose)
    fit = run(x, method, "dose")
    assert_found(fit)
    assert fit.effect[:100:2].mean() == pytest.approx(1.5, abs=0.1)


def test_within_a_tissue():
    x = factorial(donor=range(6), tissue=["liver", "lung", "skin"], group=list("ab"))
    shift(x, slice(0, 100), 5 * (x.tissue == "liver") * (x.group == "b"))
    shift(x, slice(100, 200), 5 * (x.tissue == "lung") * (x.group == "b"))
    shift(x, slice(200, 2000), 6 * (x.tissue == "skin"))
    tensor = x.tdfe.fold("tissue", "group", replicate="donor")
    for data in (x, tensor):
        assert_found(run(data, within={"tissue": "liver"}))
    overall = run(tensor)
    assert overall.selected[:200].mean() > 0.7
    assert overall.selected[200:].sum() < 8


def test_a_donors_samples_count_once_in_a_contrast_between_donors():
    x = factorial(donor=range(10), tissue=range(6))
    x = x.assign_coords(group=x.donor.copy(data=np.where(x.donor < 5, "a", "b")))
    x += np.random.default_rng(1).normal(size=(4000, 10)).repeat(6, axis=1)
    shift(x, slice(0, 100), 5 * (x.group == "b"))
    fit = run(x.tdfe.fold("tissue", replicate="donor"), sd=1)
    assert_found(fit)
    assert fit.tdfe.params["optimize_sd"]["residual_df"] == 8
    assert fit.tdfe.permutation_check(4)["hits"].max() <= 1


def test_shared_signal_without_positions_uses_the_published_statistic():
    x = tx.datasets.histones(5000).drop_vars(["chrom", "start", "end"])
    fits = [run(x, method, None, component=1) for method in METHODS]
    assert_same_statistics(*fits)
    assert fits[0].selected.values[x.peak.values].mean() > 0.8
    assert not fits[0].selected.values[~x.peak.values].any()


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda x: x, "abundance"),
        (lambda x: x / x.sum("feature") * 1e6, "abundance"),
        (lambda x: x / x.sum("feature"), "abundance"),
        (lambda x: np.log2(x + 1), "logged"),
        (lambda x: np.log1p(x / 300), "logged"),
        (lambda x: x / (x + 90), "methylation"),
        (lambda x: 100 * x / (x + 90), "methylation"),
    ],
)
def test_the_kind_is_told_from_the_values(change, kind):
    fit = run(change(negative_binomial()))
    assert fit.tdfe.params["decompose"]["kind"] == kind
    assert_found(fit)


def test_the_kind_can_be_stated():
    assert negative_binomial().tdfe.decompose(kind="logged").tdfe.params["decompose"]["transform"] == "none"
    with pytest.raises(ValueError, match=r"negative.*kind='logged'"):
        gaussian().tdfe.decompose(kind="abundance")


def test_size_factors_when_every_feature_has_a_zero():
    depths = np.geomspace(0.5, 2, 10)
    x = negative_binomial(true=0, depths=depths)
    x.values[np.arange(8000), np.arange(8000) % 10] = 0
    np.testing.assert_allclose(x.tdfe.decompose().size_factor, depths, rtol=0.05)


def test_spike_ins_show_a_shift_of_every_feature():
    x = negative_binomial(true=0, depths=np.repeat([1, 0.25], 5)).assign_coords(
        spike=("sample", np.full(10, 900))
    )
    assert not hits(run(x))
    with pytest.warns(tx.TdfeWarning, match="Gaussian null"):
        fit = x.tdfe.decompose(size_factors="spike").tdfe.optimize_sd(CONTRAST).tdfe.select()
    assert fit.effect.median() == pytest.approx(-2, abs=0.15)
    assert fit.selected.sum() >= 1000


def test_missing_values_cost_each_feature_its_own_samples():
    x = gaussian(4000, n=6, true=100, shift=6)
    x = x.where(np.random.default_rng(0).random(x.shape) > 0.2)
    x[0, 6:], x[:, 11] = np.nan, np.nan
    fit = run(x)
    assert_found(fit)
    assert not fit.tested[0] and not fit.present[11]
    expected = x[:, 6:].mean("sample") - x[:, :6].mean("sample")
    np.testing.assert_allclose(fit.effect[1:100], expected[1:100], atol=0.1)


def test_read_depth_is_evidence():
    x = tx.datasets.methylation(6000, 3, depth=15)
    depth, truth = x.depth.values.copy(), x.truth.values.copy()
    x[:2], depth[0], depth[1], truth[:2] = (x.group == "case").values, 1, 50, True
    x = x.assign_coords(depth=(x.dims, depth), truth=("feature", truth))
    fit = run(x, contrast=CASE, fdr=0.05)
    assert list(fit.selected[:2]) == [False, True]
    assert false_share(fit) <= 0.05 and power(fit) > 0.5
    assert (fit.effect / fit.true_effect.where(fit.truth))[2:].mean() == pytest.approx(1, abs=0.05)


@both
def test_permutations_show_the_hits_of_chance(method):
    fit = run(tx.datasets.counts(3000).tdfe.fold("group", replicate="donor"), method, CASE, fdr=0.05)
    check = fit.tdfe.permutation_check(8)
    pd.testing.assert_frame_equal(check, fit.tdfe.permutation_check(8))
    assert len(check) == 8 and (check["observed"] == fit.selected.sum().item()).all()
    assert set((check["overlap"] * 9).round(6)) <= {0, 1, 4}  # all that swaps within six pairs can give
    assert check["hits"].median() == 0 if method == "calibrated" else check["hits"].median() > 100


def test_components_point_at_the_annotation():
    table = gaussian(2000).tdfe.decompose().tdfe.components()
    best = table.loc[table["fit"].idxmax()]
    assert (best["component"], best["annotation"]) == (2, "group")
    assert table.query("component == 1")["constancy"].min() > 0.99
    folded = gaussian(2000).tdfe.fold("group").tdfe.decompose().tdfe.components(by="group")
    assert list(folded["fit"].round()) == [0, 1]


def test_n_components_limits_only_what_is_shown():
    x = gaussian(2000)
    fit = x.tdfe.decompose("published", n_components=1)
    assert fit.core.shape == (1, 1)
    assert_same_statistics(fit.tdfe.optimize_sd(CONTRAST).tdfe.select(), run(x, "published"))


def test_a_hand_built_tensor_is_paired():
    x = gaussian(2000).tdfe.fold("group", replicate="donor")
    plain = xr.DataArray(x.values, dims=("gene", "patient", "group"), coords={"group": ["a", "b"]})
    assert_same_statistics(run(plain), run(x))
