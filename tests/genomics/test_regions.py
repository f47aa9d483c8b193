"""The region test: its error rate and power, and that it follows every design, kind and backing."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import tdfe_xr as tx
from tdfe_xr.genomics import loci
from tdfe_xr.genomics.loci import Sites
from tdfe_xr.genomics.regions import calling, constants, windows
from tdfe_xr.genomics.regions.pooling import pooled
from tdfe_xr.methods.transform import Transform
from tdfe_xr.steps.stored.state import rows_of

CONTRAST = ("group", "b", "a")
SIZE, CHANGES = 4000, 20
SHEET = {"group": ["a"] * 6 + ["b"] * 6, "donor": list("uvwxyz") * 2, "dose": np.arange(12.0)}
IN_B = np.arange(12) >= 6


def cohort(kind="logged", size=1.0, seed=0, pattern=IN_B):
    """Clusters of 50 sites whose noise is shared by neighbours. Every fourth has a change of 16 sites."""
    rng, places = np.random.default_rng(seed), np.arange(SIZE)
    change = np.where((places % 200 >= 10) & (places % 200 < 26), (-1) ** (places // 200), 0)
    noise = rng.normal(size=(SIZE, 12)) + 0.3 * rng.normal(size=(SIZE // 5, 12)).repeat(5, axis=0)
    values, depth = noise + size * np.outer(change, pattern), None
    levels = special.expit(rng.normal(size=(SIZE, 1)) + values / 2)
    if kind == "array":
        values = levels
    elif kind == "bisulfite":
        depth = rng.poisson(12, values.shape) * (rng.random(values.shape) > 0.1)
        values = 100 * rng.binomial(depth, levels) / np.where(depth > 0, depth, np.nan)
    elif kind == "bins":
        values = rng.poisson(rng.lognormal(4, 0.5, (SIZE, 1)) * 2 ** (values / 3) * np.linspace(1, 2, 12))
    elif kind == "intensity":
        values = np.where(rng.random(values.shape) < 0.05, 0, 2 ** (rng.normal(20, 2, (SIZE, 1)) + values))
    starts = places * 100 + places // 50 * 5000
    features = {"chrom": np.where(places < SIZE // 2, "chr2", "chr10"), "start": starts, "end": starts + 1}
    return tx.from_matrix(values, SHEET, features | {"change": change}, depth=depth)


def fitted(x, contrast=CONTRAST, kind=None, **options):
    return x.tdfe.decompose(kind=kind).tdfe.optimize_sd(contrast, **options).tdfe.select(0.05)


def outcome(x, table):
    """How many changes a table finds, and how many of its regions are false."""
    found, false = set(), 0
    for start, end, direction in table[["start", "end", "direction"]].to_numpy():
        places = np.flatnonzero((x["start"].values >= start) & (x["start"].values < end))
        signs = x["change"].values[places]
        right = places[{"up": signs > 0, "down": signs < 0, "any": signs != 0}[direction]]
        found, false = found | set(right // 200), false + (not len(right))
    return len(found), false


@pytest.mark.parametrize("kind", ["logged", "array", "bisulfite", "bins", "intensity"])
def test_weak_wide_changes_are_found_where_their_sites_are_not(kind):
    x = cohort(kind, 1.5 if kind == "bisulfite" else 1.05)
    fit = fitted(x, kind=kind if kind == "intensity" else None)
    table = fit.tdfe.regions()
    found, false = outcome(x, table)
    assert found >= 15 and false <= 2
    assert found >= 2 * outcome(x, fit.tdfe.regions(test=False))[0]
    assert 12 <= table["n_sites"].median() <= 20
    assert table["padj"].is_monotonic_increasing and table.eval("pvalue <= padj <= 0.05").all()
    assert ((table["mean_effect"] > 0) == (table["direction"] == "up")).all()


def test_the_false_share_holds_among_regions():
    draws = [cohort(size=1.5, seed=seed) for seed in range(8)]
    tables = [fitted(x).tdfe.regions() for x in draws]
    found, false = np.sum([outcome(*pair) for pair in zip(draws, tables, strict=True)], axis=0)
    assert found > 0.95 * 8 * CHANGES and false <= 0.05 * sum(map(len, tables))
    assert sum(len(fitted(cohort(size=0, seed=seed)).tdfe.regions()) > 0 for seed in range(8)) <= 1


def test_a_window_that_passes_for_one_site_gives_no_region_elsewhere():
    x = cohort(size=0)
    x[25::200] += 25 * IN_B
    table = fitted(x).tdfe.regions(max_gap=10**4, fdr=0.01)
    assert table.sort_values("start")["start"].tolist() == x["start"].values[25::200].tolist()


def test_two_changes_with_a_plain_stretch_between_are_two_regions():
    x = cohort(size=0)
    x[[*range(100, 112), *range(130, 142)]] += 3 * IN_B
    table = fitted(x).tdfe.regions(fdr=0.001).sort_values("start")
    np.testing.assert_allclose(table["start"], x["start"].values[[100, 130]], atol=100)


def test_bins_too_thin_to_be_tested_alone_are_tested_together():
    x, rng = cohort("bins"), np.random.default_rng(0)
    rates = np.where(np.arange(SIZE)[:, None] % 200 < 100, 0.5, 30) * 4.0 ** np.outer(x["change"] > 0, IN_B)
    fit = fitted(x.copy(data=rng.poisson(rates)))
    assert not fit["tested"].values[x["change"] > 0].any()
    table = fit.tdfe.regions()
    assert outcome(x, table)[0] == CHANGES // 2 and table["mean_effect"][:10].between(1, 2.5).all()


def test_coverage_that_differs_between_groups_is_no_change():
    x, rng = cohort(size=0), np.random.default_rng(0)
    high = np.arange(SIZE)[:, None] % 2 == 1
    depth = rng.poisson(np.where(high == IN_B, 40, 4))
    levels = rng.binomial(depth, np.where(high, 0.9, 0.1)) / np.where(depth > 0, depth, np.nan)
    assert fitted(x.copy(data=levels).assign_coords(depth=(x.dims, depth))).tdfe.regions().empty


@pytest.mark.parametrize("design", ["covariate", "tensor", "within", "trend", "levels", "component"])
def test_regions_follow_the_design(design):
    pattern = {"trend": np.arange(12) / 6, "levels": np.arange(12) % 3 == 1}.get(design, IN_B)
    x, options = cohort(size={"component": 4, "within": 3}.get(design, 2), pattern=pattern), {}
    donors = np.tile(np.random.default_rng(1).normal(0, 5, (SIZE // 50, 6)), 2).repeat(50, axis=0)
    if design == "covariate":
        data, options = x + donors, {"covariates": "donor"}
    elif design == "tensor":
        data = (x + donors).tdfe.fold("group", replicate="donor")
    elif design == "within":
        kept = np.arange(12) % 6 < 4
        data, options = (
            (x * np.where(kept, 1, -3)).assign_coords(kept=("sample", kept)),
            {"within": {"kept": True}},
        )
    else:
        data = (x + np.random.default_rng(2).normal(8, 3, (SIZE, 1))).assign_coords(
            three=("sample", list("pqr") * 4)
        )
        options = {"contrast": {"trend": "dose", "levels": "three"}.get(design)}
        options |= {"component": 2} if design == "component" else {}
    fit = fitted(data, **options)
    table = fit.tdfe.regions()
    if design == "component":  # its sign is arbitrary
        x = x.assign_coords(change=x["change"] * np.sign(fit["direction"].values @ IN_B))
    found, false = outcome(x, table)
    assert found >= 18 and false <= 2 and table["n_sites"].median() >= 12


def test_repeated_samples_of_a_donor_give_no_regions_and_an_interaction_does():
    x = cohort(size=0).assign_coords(person=("sample", list("ppqqrrssttuu")), visit=("sample", [0, 1] * 6))
    people = np.random.default_rng(1).normal(size=(SIZE // 10, 6)).repeat(10, axis=0).repeat(2, axis=1)
    assert fitted(x + people, block="person").tdfe.regions().empty
    x = x + people + 2.5 * np.outer(x["change"], IN_B * x["visit"].values)
    found, false = outcome(x, fitted(x, block="person", interaction=("visit", 1, 0)).tdfe.regions())
    assert found >= 15 and false <= 2


def test_a_component_of_noise_has_no_regions():
    baseline = np.random.default_rng(2).normal(8, 3, (SIZE, 1))
    found = [
        fitted(cohort(size=0, seed=seed) + baseline, None, component=2).tdfe.regions() for seed in range(5)
    ]
    assert sum(map(len, found)) <= 1


def test_a_layer_is_tested_along_the_trees_component():
    others = tx.datasets.layers(1000)
    x = cohort(size=1.05).drop_vars(list(SHEET)).assign_coords(sample=others["rna"]["sample"].values)
    tree = tx.combine(others | {"sites": x}).tdfe.decompose()
    layer = tree.tdfe.optimize_sd(component=1).tdfe.select(0.05)["sites"]
    found, runs = (
        outcome(x, layer.tdfe.regions(test=test).assign(direction="any"))[0] for test in (True, False)
    )
    assert found >= max(15, 2 * runs)


def test_a_threshold_on_the_effect_holds_for_regions():
    x = cohort(size=2)
    assert outcome(x, fitted(x, min_effect=0.5).tdfe.regions())[0] >= 18
    assert fitted(x, min_effect=2.5).tdfe.regions().empty


@pytest.fixture(scope="module")
def fit():
    return fitted(cohort("bisulfite", 2))


@pytest.mark.parametrize("form", ["shuffled", "lazy", "shuffled and lazy", "anndata", "in small parts"])
def test_every_order_and_backing_gives_the_same_regions(fit, form, monkeypatch):
    expected, other = fit.tdfe.regions(), fit
    if "shuffled" in form:
        other = other.isel(feature=np.random.default_rng(0).permutation(SIZE))
    if "lazy" in form:
        monkeypatch.setattr("tdfe_xr.engine.lazy.BAND_VALUES", 12 * 700)
        other = other.chunk(feature=333)
    if form == "anndata":
        other = fitted(fit["data"].tdfe.to_anndata())
    if form == "in small parts":
        for module in (loci, windows, calling):
            monkeypatch.setattr(module, "BLOCK", 777)
        monkeypatch.setattr(constants, "HELD_VALUES", 12 * 300)
        monkeypatch.setattr(calling, "_FEWEST_A_ROUND", 20)
    pd.testing.assert_frame_equal(other.tdfe.regions(), expected, rtol=1e-4)


def test_the_rate_only_cuts_the_list(fit):
    table = fit.tdfe.regions()
    strict = fit.tdfe.regions(fdr=table["padj"][9])
    pd.testing.assert_frame_equal(strict, table[: len(strict)], check_categorical=False)
    pd.testing.assert_frame_equal(
        fit.tdfe.select(table["padj"][9]).tdfe.regions()[["start"]], strict[["start"]]
    )
    every = fit.tdfe.regions(fdr=1).sort_values("start")
    assert 10 <= len(strict) < len(table) < len(every)
    assert (every["start"].to_numpy()[1:] >= every["end"].to_numpy()[:-1]).all()
    assert fit.tdfe.regions(min_sites=14)["n_sites"].min() >= 14


def test_pooled_counts_are_sums():
    x, spans = cohort("bins"), np.array([[0, 4], [2, 10], [3990, 4000]])
    shuffled = x[np.random.default_rng(0).permutation(SIZE)]
    sites = Sites.of(shuffled)
    sums = pooled(rows_of(shuffled), sites, Transform("abundance", np.linspace(1, 2, 12)), spans).values
    np.testing.assert_allclose(sums, [shuffled.values[sites.rows[a:b]].sum(axis=0) for a, b in spans])


def test_sites_without_neighbours_or_places_are_no_obstacle():
    x = cohort(size=5)
    starts = np.where(np.arange(SIZE) < 500, -1, np.arange(SIZE) * 10**4)
    fit = fitted(x.assign_coords(start=("feature", starts), end=("feature", starts + 1)))
    table = fit.tdfe.regions()
    assert (table["n_sites"] == 1).all() and len(table) == pytest.approx(
        fit["selected"].values[500:].sum(), rel=0.05
    )
    assert fit.assign_coords(start=fit["start"] * 0 - 1).tdfe.regions().empty


def test_bad_requests_name_the_remedy(fit):
    published = (
        cohort(size=9, pattern=IN_B - 0.5)
        .tdfe.decompose("published")
        .tdfe.optimize_sd(CONTRAST)
        .tdfe.select()
    )
    assert published.tdfe.regions()["padj"].isna().all()
    relabelled = fit.assign_coords(group=("sample", list("ab" * 6)))
    for call, message in [
        (lambda: published.tdfe.regions(fdr=0.05), "default method"),
        (lambda: fit.tdfe.regions(fdr=5), "such as 0.05"),
        (lambda: fit.tdfe.regions(min_sites=0), "min_sites"),
        (lambda: fit.tdfe.regions(max_gap="1kb"), "number of bases"),
        (relabelled.tdfe.regions, "stale"),
        (fit.isel(sample=slice(8)).tdfe.regions, "stale"),
        (fit.assign(data=fit["data"] / 2).tdfe.regions, "stale"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
