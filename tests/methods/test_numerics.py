"""The fast numerics against slow, plain ones."""

import numpy as np
import pytest
import tensorly as tl
import xarray as xr
from helpers import assert_equal_up_to_sign
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from tensorly.decomposition import tucker

from tdfe_xr.engine.moments import Moments
from tdfe_xr.methods.calibrated.moderation import fit_prior
from tdfe_xr.methods.components.held_out import chance_of_following
from tdfe_xr.methods.linear.solver import Solver
from tdfe_xr.methods.pvalues import benjamini_hochberg, chi_tail, student_log_tail
from tdfe_xr.methods.sd import SortedScores
from tdfe_xr.methods.transform import Transform

seeds = st.integers(0, 2**32 - 1)


@pytest.mark.filterwarnings("ignore:Trying to compute SVD")
@given(seeds, st.integers(6, 60), st.lists(st.integers(2, 4), min_size=1, max_size=3), st.booleans())
def test_hosvd_matches_tensorly(seed, features, modes, gaps):
    rng = np.random.default_rng(seed)
    values = rng.normal(rng.normal(size=modes), 2, (features, *modes))
    if gaps:
        values[4:][rng.random(values[4:].shape) < 0.1] = np.nan
    fit = xr.DataArray(values).tdfe.decompose("published", n_components=100)
    seen = ~np.isnan(values).reshape(features, -1).all(axis=1)
    standard = np.nan_to_num((values - np.nanmean(values, axis=0)) / np.nanstd(values, axis=0, ddof=1))
    ours = fit.tdfe.tucker()
    core, factors = tucker(standard, rank=list(ours.core.shape), init="svd", n_iter_max=0)
    np.testing.assert_array_equal(fit.has_signal, seen)
    np.testing.assert_allclose(tl.tucker_to_tensor(ours), standard, atol=1e-7)
    if 2 not in modes:  # with two levels, the vectors of standardised data can tie
        np.testing.assert_allclose(np.abs(ours.core), np.abs(core), atol=1e-6)
        for actual, expected in zip(ours.factors, factors, strict=True):
            assert_equal_up_to_sign(actual, expected, atol=1e-6)


@given(seeds, st.sampled_from([0.0, 1e9]))
def test_moments_add_up_with_gaps_and_offsets(seed, offset):
    rng = np.random.default_rng(seed)
    values, gaps = rng.normal(size=(60, 4)), rng.random((60, 4)) < 0.2
    gaps[:20, 0], gaps[40:] = True, False
    parts = [
        Moments.of(values[at : at + 20] + offset, gaps[at : at + 20] if at < 40 else None)
        for at in (0, 20, 40)
    ]
    total = parts[0] + parts[1] + parts[2]
    masked = np.where(gaps, np.nan, values)
    centred = np.nan_to_num(masked - np.nanmean(masked, axis=0))
    np.testing.assert_allclose(total.about(total.mean).gram, centred.T @ centred, atol=1e-5)


@given(seeds, st.integers(1, 3), st.integers(20, 400))
def test_sigma_h_matches_its_definition(seed, df, size):
    rng = np.random.default_rng(seed)
    scores = np.sqrt(rng.chisquare(df, size)) * rng.choice([1, 6], size, p=[0.9, 0.1])
    for sd in (0.8, 1.1, 2.0):
        p = stats.chi2.sf((scores / sd) ** 2, df)
        null = stats.false_discovery_control(p) > 0.01
        counts = np.histogram(1 - p, np.linspace(0, 1, 101))[0][np.arange(100) / 100 < (1 - p[null]).max()]
        expected = counts.std(ddof=1) if null.mean() > 0.5 else np.nan
        assert SortedScores.of(scores, df).sigma_h(np.array([sd]))[0] == pytest.approx(expected, nan_ok=True)


@given(seeds, st.sampled_from([1, 7, 1000, 150_000]))
def test_bh_matches_scipy(seed, size):
    rng = np.random.default_rng(seed)
    p = rng.random(size) ** 4
    p[::3] = rng.choice([0, 1e-3, 1e-3 + 1e-17, 1, np.nan, -np.nan], len(p[::3]))
    adjusted, tested = benjamini_hochberg(p), ~np.isnan(p)
    np.testing.assert_array_equal(np.isnan(adjusted), ~tested)
    if tested.any():
        np.testing.assert_allclose(adjusted[tested], stats.false_discovery_control(p[tested]), rtol=1e-14)


@pytest.mark.parametrize("tested", [1, 2, 5])
@pytest.mark.parametrize("df", [1.5, 12.3, 900.0])
def test_tails_match_scipy_and_stay_finite(tested, df):
    t, far = np.linspace(0, 30, 500), np.geomspace(1, 1e7, 3000)
    np.testing.assert_allclose(
        student_log_tail(t, tested, df), stats.f.logsf(t**2 / tested, tested, df), atol=1e-4
    )
    np.testing.assert_allclose(chi_tail(t, tested)[0], stats.chi2.sf(t**2, tested), rtol=1e-9)
    for log_p in (student_log_tail(far, tested, df), chi_tail(far, tested)[1]):
        assert np.isfinite(log_p).all()
        assert (np.diff(log_p) < 0).all()


@given(seeds, st.integers(1, 2))
def test_weighted_fits_match_lstsq(seed, tested):
    rng = np.random.default_rng(seed)
    design = rng.normal(size=(12, 4))
    weights = rng.choice([0, 1, 3.0], (6, 12), p=[0.1, 0.6, 0.3])
    weights[0] = 1
    values = rng.normal(size=(6, 12)) * (weights > 0)
    fit = Solver(design[:, :-tested], design[:, -tested:]).fit(values, weights, with_fitted=True)
    for row, root in enumerate(np.sqrt(weights)):
        full, squares = np.linalg.lstsq(design * root[:, None], values[row] * root)[:2]
        reduced = np.linalg.lstsq(design[:, :-tested] * root[:, None], values[row] * root)[1]
        np.testing.assert_allclose(fit.effects[row], full[-tested:], atol=1e-8)
        np.testing.assert_allclose(fit.fitted[row], design @ full, atol=1e-8)
        np.testing.assert_allclose((fit.along[row] ** 2).sum(), reduced - squares, atol=1e-8)
        covariance = np.linalg.inv((design.T * weights[row]) @ design)
        assert fit.unit[row] == pytest.approx(covariance[-1, -1] ** 0.5)
        assert fit.df[row] == (root > 0).sum() - 4


def test_the_prior_is_recovered():
    rng, means = np.random.default_rng(0), np.linspace(0, 4, 30_000)
    variances = np.exp(-means) * 8 / rng.chisquare(8, len(means))
    prior = fit_prior(variances * rng.chisquare(4, len(means)), 4, means)
    assert np.median(prior.df) == pytest.approx(8, rel=0.1)
    np.testing.assert_allclose(prior.at(np.array([0.5, 2, 3.5])).value, np.exp([-0.5, -2, -3.5]), rtol=0.1)


@pytest.mark.parametrize("samples", [6, 12, 60])
def test_the_chance_of_following_a_pattern_is_that_of_random_directions(samples):
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(samples, 200)) + np.outer(rng.normal(size=samples), rng.normal(size=200))
    chances = chance_of_following(loadings, list(rng.normal(size=(20_000, samples))))
    for level in (0.05, 0.005):
        assert np.mean(chances < level) == pytest.approx(level, rel=0.3)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.uint16, np.int64, np.float32, float])
@pytest.mark.parametrize(("samples", "typical"), [(14, 2), (14, 9), (3000, 0)])
def test_looked_up_logs_are_the_computed_ones(order, dtype, samples, typical):
    rng = np.random.default_rng(0)
    values = np.array(
        rng.lognormal(typical, 2, (70_000 // samples, samples)).round() % 2**16, dtype, order=order
    )
    if values.dtype.kind == "f":
        values[::17, 3], values[1::17, 5], values[2, 2] = np.nan, 0.5, 2**40
    transform = Transform("abundance", rng.uniform(0.5, 2, samples))
    np.testing.assert_array_equal(transform.apply(values), np.log2(values * transform.gains + 1))
