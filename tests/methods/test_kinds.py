"""Kinds of values: what is told from them, and what each is tested on."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from helpers import assert_same_statistics, false_share, labelled, negative_binomial, power, run

import tdfe_xr as tx

CASE = ("group", "case", "control")


def kind_of(fit):
    return fit.tdfe.params["decompose"]["kind"]


def test_percentages_with_depth_are_levels():
    x = tx.datasets.methylation(6000)
    fractions, percentages = (run(data, contrast=CASE, fdr=0.05) for data in (x, x * 100))
    np.testing.assert_allclose(percentages.zscore, fractions.zscore, atol=1e-6)
    for name in ("effect", "effect_se", "mean_signal"):
        np.testing.assert_allclose(percentages[name], 100 * fractions[name], atol=1e-4)


@pytest.mark.parametrize("change", [lambda x: 100 * x, lambda x: np.log2((x + 0.01) / (1.01 - x))])
def test_the_false_share_holds_beside_a_depth(change):
    fits = [run(change(tx.datasets.methylation(seed=seed)), contrast=CASE, fdr=0.05) for seed in range(3)]
    assert np.mean(list(map(false_share, fits))) <= 0.05
    assert min(map(power, fits)) > 0.7


def test_a_depth_does_not_make_counts_into_levels():
    x = negative_binomial()
    assert_same_statistics(run(x.assign_coords(depth=x.variable * 0 + 30)), run(x))


def arrays(seed=0):
    rng = np.random.default_rng(seed)
    m_values = (
        rng.choice([-4, 0, 4], (5000, 1)) + rng.normal(0, 1, (5000, 1)) + rng.normal(0, 0.3, (5000, 10))
    )
    m_values[:300, 5:] += 1.5 * (-1) ** np.arange(300)[:, None]
    return labelled(1 / (1 + 2.0**-m_values), 300), m_values


def test_arrays_are_tested_on_m_values_and_reported_in_levels():
    x, m_values = arrays()
    fit = run(x, hidden_factors=0, sd=1)
    on_m_values = run(x.copy(data=m_values), hidden_factors=0, sd=1)
    assert np.corrcoef(fit.zscore, on_m_values.zscore)[0, 1] > 0.999
    np.testing.assert_allclose(fit.effect, x[:, 5:].mean("sample") - x[:, :5].mean("sample"), atol=1e-12)
    np.testing.assert_allclose(fit.mean_signal, x.mean("sample"))
    np.testing.assert_allclose(fit.effect[:300] / fit.effect_se[:300], fit.zscore[:300], rtol=0.1)
    np.testing.assert_allclose(run(100 * x).zscore, run(x).zscore, atol=1e-6)
    large = run(x, min_effect=0.1)
    assert large.selected.sum() > 30 and (abs(large.effect[large.selected]) > 0.1).all()


def test_levels_a_little_out_of_range_stay_levels_and_a_code_is_named():
    x = arrays()[0]
    x[7, 0], x[8, 1] = -0.01, 1.02
    assert kind_of(run(x)) == "methylation"
    x[9, 2] = -1
    with pytest.raises(ValueError, match=r"'g9'.*'s02'.*-1.*NaN"):
        run(x)


@pytest.mark.parametrize("value", [-1e-9, -1])
@pytest.mark.parametrize("features", [100, 8000])
def test_one_negative_count_is_named(value, features):
    x = negative_binomial(features, true=0).astype(float)
    x[70, 3] = value
    with pytest.raises(ValueError, match=r"'g70'.*'s03'.*negative"):
        x.tdfe.decompose()
    assert kind_of(x.tdfe.decompose("published")) == "abundance"


def test_one_fraction_among_counts_changes_next_to_nothing():
    x = negative_binomial().astype(float)
    expected = run(x)
    x[70, 3] += 0.5
    np.testing.assert_allclose(run(x).effect[100:], expected.effect[100:], atol=1e-3)


def test_counts_with_many_negative_values_are_ambiguous():
    x = negative_binomial() - 10.5
    with pytest.raises(ValueError, match=r"ambiguous.*kind='logged'"):
        x.tdfe.decompose()
    assert kind_of(x.tdfe.decompose(kind="logged")) == "logged"


@pytest.mark.parametrize("rounded", [True, False])
def test_an_intensity_of_zero_is_not_measured(rounded):
    rng = np.random.default_rng(0)
    logs = rng.normal(25, 2.5, (3000, 1)) + rng.normal(0, 0.3, (3000, 8)) + rng.normal(0, 0.5, 8)
    logs[:150, 4:] += 2 * (-1) ** np.arange(150)[:, None]
    lost = (logs < rng.normal(21, 1, logs.shape)) | (rng.random(logs.shape) < 0.05)
    values = np.where(lost, 0, 2**logs)
    x = labelled(np.round(values, -2) if rounded else values, 150)
    fit = run(x, fdr=0.05)
    assert kind_of(fit) == "intensity" and fit.tdfe.params["decompose"]["n_missing"] == lost.sum()
    assert false_share(fit) < 0.08 and power(fit) > 0.8
    assert abs(fit.effect[:150]).median() == pytest.approx(2, abs=0.1)
    assert_same_statistics(run(x.chunk(feature=700), fdr=0.05), fit)


@pytest.mark.parametrize("base", [None, 2, 10])
def test_effects_after_scanpys_log1p_are_log2(base):
    x = negative_binomial()
    adata = x.astype(float).tdfe.to_anndata()
    adata.layers["counts"] = adata.X.copy()
    sc.pp.log1p(adata, base=base)
    expected = run(np.log2(x + 1))
    layer = run(tx.combine({"logged": adata, "other": x}))["logged"]
    assert np.nanmedian(layer["effect"].values / expected["effect"].values) == pytest.approx(1, abs=0.05)
    for data in (adata.tdfe.to_xarray(), adata.tdfe.to_xarray().tdfe.to_anndata(), adata):
        fit = run(data)
        effect = fit.var["tdfe_effect"] if isinstance(fit, ad.AnnData) else fit.effect
        np.testing.assert_allclose(effect, expected.effect, atol=1e-6)
    adata.tdfe.rank_genes_groups()
    changes = sc.get.rank_genes_groups_df(adata, "b").set_index("names")["logfoldchanges"]
    assert changes[x.feature.values[:400]].abs().median() == pytest.approx(2, abs=0.1)
    assert kind_of(adata.tdfe.decompose(layer="counts")) == "abundance"


def test_shallow_sites_in_one_group_cost_neither_power_nor_errors():
    fits = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        levels = np.repeat(0.02 + 0.96 * rng.beta(0.5, 0.5, (10_000, 1)), 6, axis=1)
        levels[:500] = rng.uniform(0.1, 0.3, (500, 1)) + np.repeat([0, 0.5], 3)
        depth = rng.poisson(25, levels.shape)
        depth[500:4300, 3:] = rng.poisson(1.3, (3800, 3))
        reads = rng.binomial(depth, rng.beta(50 * levels, 50 * (1 - levels)))
        x = labelled(reads / np.where(depth > 0, depth, np.nan), 500)
        fits.append(run(x.assign_coords(depth=(x.dims, depth)), fdr=0.05))
    assert np.mean(list(map(false_share, fits))) <= 0.05
    assert min(map(power, fits)) >= 0.98


def gains(n, dispersion):
    rng = np.random.default_rng(0)
    means = np.repeat(rng.lognormal(5, 1, (8000, 1)), 2 * n, axis=1)
    means[:5600, n:] *= 2 ** rng.uniform(1, 3, (5600, 1))
    return labelled(rng.poisson(rng.gamma(1 / dispersion, means * dispersion)), 5600)


@pytest.mark.parametrize(("n", "dispersion"), [(5, 0.02), (3, 0.05), (3, 0.2)])
def test_when_most_peaks_gain_a_message_names_size_factors(n, dispersion):
    x = gains(n, dispersion)
    with pytest.warns(tx.TdfeWarning, match="size_factors="):
        fit = run(x, fdr=0.05)
    if dispersion == 0.02:  # the unchanged peaks still make the sharpest peak
        assert (fit.selected & (fit.effect < 0)).sum() < 0.02 * fit.selected.sum()
    given = (
        x.tdfe.decompose(size_factors=np.ones(2 * n)).tdfe.optimize_sd(("group", "b", "a")).tdfe.select(0.05)
    )
    assert false_share(given) <= 0.05 and power(given) > 0.6
