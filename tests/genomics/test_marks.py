"""Where a mark is, under the default method."""

import numpy as np
import pytest

import tdfe_xr as tx
from tdfe_xr.methods.marks.background import COUNTS, GAMMA, Background, fit_background

SIZE = 6000
PEAK = np.arange(SIZE) % 50 < 2


def bins(values, **sheet):
    starts = np.arange(SIZE) * 1000
    return tx.from_matrix(
        values, sheet or None, {"chrom": ["1"] * SIZE, "start": starts, "end": starts + 1000}
    )


def reads(seed=0, fold=15, depth=4):
    """A fifth of the genome cannot be mapped."""
    rng = np.random.default_rng(seed)
    rates = rng.gamma(10, depth / 10, SIZE) * np.where(PEAK, fold, 1) * (np.arange(SIZE) < 0.8 * SIZE)
    return rng.poisson(rates)[:, None]


def marked(x, **options):
    return x.tdfe.decompose(**options).tdfe.optimize_sd(component=1).tdfe.select()


def test_dividing_the_reads_among_files_changes_nothing():
    whole = reads()
    half = np.random.default_rng(1).binomial(whole, 0.4)
    one, two = marked(bins(whole)), marked(bins(np.hstack([half, whole - half])))
    np.testing.assert_allclose(one["pvalue"], two["pvalue"])
    assert one["selected"][PEAK & one["tested"]].mean() > 0.95 and one["selected"][~PEAK].sum() <= 5
    assert one.tdfe.regions(max_gap=0)["n_sites"].mode()[0] == 2 and "background" in one.tdfe.summary()


@pytest.mark.parametrize("form", ["anndata", "lazy", "tensor", "absent sample", "coverage", "logs"])
def test_the_mark_is_found_in_every_form(form):
    values = np.hstack([reads(seed, depth=10) for seed in range(4)]).astype(float)
    x = bins(values, group=list("aabb"), donor=list("xyxy"))
    jitter = np.random.default_rng(0).uniform(0.9, 1.1, values.shape)
    x = {
        "anndata": x.tdfe.to_anndata,
        "lazy": lambda: x.chunk(feature=1000),
        "tensor": lambda: x.tdfe.fold("group", replicate="donor"),
        "absent sample": lambda: x.where(x["sample"] > 0),
        "coverage": lambda: x * jitter / 7,
        "logs": lambda: np.log2(x.where(x > 0) * jitter / 10),
    }[form]()
    table = marked(x).tdfe.table(selected_only=True)
    in_peak = table["start"] % 50_000 < 2000
    assert in_peak.sum() > 0.95 * 0.8 * PEAK.sum() and in_peak.mean() > 0.97


def test_an_input_has_no_mark_and_its_artefacts_leave_the_chip():
    chip, control = reads(depth=20), reads(1, fold=1, depth=20)
    assert not marked(bins(control))["selected"].any()
    artefact = np.arange(SIZE) % 100 == 30
    x = bins(np.hstack([chip, control]) * np.where(artefact, 20, 1)[:, None], assay=["ChIP", "input"])
    assert marked(x[:, :1])["selected"][artefact].sum() > 40
    corrected = x.tdfe.over_input(("assay", "input"), as_reads=True)
    assert (corrected == np.rint(corrected)).all() and (corrected.values == chip)[~artefact].mean() > 0.99
    np.testing.assert_array_equal(
        x.chunk(feature=999).tdfe.over_input(("assay", "input"), as_reads=True), corrected
    )
    fit = marked(corrected)
    assert fit["selected"][artefact].sum() <= 3 and fit["selected"][PEAK & fit["tested"]].mean() > 0.95


def test_ratios_of_a_few_reads_get_a_warning():
    x = bins(np.hstack([reads(depth=1), reads(1, fold=1, depth=1)]), assay=["ChIP", "input"])
    with pytest.warns(tx.TdfeWarning, match="as_reads=True"):
        marked(x.tdfe.over_input(("assay", "input")))


@pytest.mark.parametrize("family", [COUNTS, GAMMA])
def test_the_background_is_recovered_under_a_broad_mark(family):
    rng = np.random.default_rng(0)
    rates = rng.gamma(4, 2, 50_000) * np.where(rng.random(50_000) < 0.2, 20, 1)
    totals = rng.poisson(rates) if family == COUNTS else rates
    found = fit_background(totals[totals > 0])
    assert (found.family, found.mean, found.spread) == (
        family,
        pytest.approx(8, 0.03),
        pytest.approx(0.5, 0.05),
    )
    z = Background(family, 8, 0.5).z(np.geomspace(10, 1e7, 200).round())
    assert np.isfinite(z).all() and (np.diff(z) >= 0).all() and z[-1] > 1000


def test_options_for_a_difference_are_refused():
    with pytest.raises(ValueError, match="give a contrast"):
        bins(reads()).tdfe.decompose().tdfe.optimize_sd(component=1, min_effect=1)
