import io
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import tdfe_xr as tx
from tdfe_xr.plotting import canvas

CONTRAST = ("group", "case", "control")
PLOTS = ["sd", "samples", "vectors", "variance", "core", "ma", "volcano", "heatmap", "manhattan"]


def run(x, method="calibrated", contrast=CONTRAST, **options):
    return x.tdfe.decompose(method).tdfe.optimize_sd(contrast, **options).tdfe.select()


def texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.fixture(scope="module")
def genes():
    return run(tx.datasets.counts(2000))


@pytest.fixture(scope="module")
def bins():
    return run(tx.datasets.histones(3000))


@pytest.fixture(scope="module", params=["lazy tensor", "anndata", "nothing selected"])
def form(request, tmp_path_factory):
    if request.param == "nothing selected":
        return run(tx.datasets.methylation(1500, share=0)), {}
    x = tx.datasets.histones(1500)
    if request.param == "anndata":
        adata = x.tdfe.to_anndata().tdfe.decompose(key_added="k")
        return adata.tdfe.optimize_sd(CONTRAST, key_added="k").tdfe.select(key_added="k"), {"key": "k"}
    path = tmp_path_factory.mktemp("plots") / "fit.zarr"
    run(x.tdfe.fold("group", replicate="donor")).tdfe.save(path)
    return tx.load(path), {}


def test_each_plot_draws_on_the_axes_given(form):
    fit, options = form
    figure, panels = plt.subplots(2, 5, figsize=(25, 8), dpi=20)
    for (name, args), ax in zip(
        [*((name, ()) for name in PLOTS), ("region", ["chr1"])], panels.flat, strict=True
    ):
        drawn = getattr(fit.tdfe.pl, name)(*args, ax=ax, **options)
        assert (drawn[0] if name == "sd" else drawn) is ax
        assert ax.has_data() or ax.texts[0].get_text() == "No feature is selected"
    figure.canvas.draw()
    assert plt.get_fignums() == [figure.number]


def test_importing_the_package_leaves_matplotlib_alone():
    code = "import sys, tdfe_xr; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_overview_has_six_panels_before_select_too():
    fit = tx.datasets.counts(1000).tdfe.decompose().tdfe.optimize_sd(CONTRAST)
    assert sum(ax.has_data() for ax in fit.tdfe.pl.overview().axes) == 6


def test_the_histogram_is_that_of_the_flattest_sd_and_of_the_one_used(genes):
    from scipy.stats import norm

    fit = genes.tdfe.optimize_sd(CONTRAST, sd=3.0)
    curve, histogram = fit.tdfe.pl.sd()
    flattest, scores = fit.tdfe.params["optimize_sd"]["flattest_sd"], fit["score"].dropna("feature").values
    assert [line.get_xdata()[0] for line in curve.lines[1:]] == [flattest, 3.0]
    for steps, sd in zip(histogram.patches, (flattest, 3.0), strict=True):
        expected = np.histogram(1 - 2 * norm.sf(np.abs(scores) / sd), 100, (0, 1))[0]
        np.testing.assert_array_equal(steps.get_data().values, expected)


def test_the_histogram_leaves_out_what_the_published_search_did():
    values = np.random.default_rng(0).normal(0, 1, (3000, 6)) + np.linspace(1, 20, 3000)[:, None]
    values[:100, :3] += 8
    values[2000:] = 5
    fit = run(tx.from_matrix(values, {"group": ["case"] * 3 + ["control"] * 3}), "published")
    assert fit.tdfe.pl.sd()[1].patches[0].get_data().values.sum() == 2000


def test_a_cloud_is_bounded_and_keeps_every_outlier():
    x, y = np.random.default_rng(0).normal(size=(2, 500_000))
    x[:3], y[:3] = (9, -9, np.nan), (9, 7, 1)
    ax = canvas.axes(None)
    canvas.cloud(ax, x, y, canvas.grid_pixels(x, y), np.zeros(len(x)), ["grey"])
    points = ax.collections[0].get_offsets().tolist()
    assert len(points) < 30_000 and [9, 9] in points and [-9, 7] in points


def test_volcano_counts_the_selection_and_names_the_strongest(genes):
    table, ax = genes.tdfe.table(selected_only=True), genes.tdfe.pl.volcano("symbol")
    assert texts(ax)[:2] == [f"{(table.zscore > 0).sum()} up", f"{(table.zscore < 0).sum()} down"]
    assert ax.texts and {text.get_text() for text in ax.texts} <= set(table["symbol"][:10])


def test_heatmap_orders_samples_by_annotation_and_features_by_direction(genes):
    shuffled = run(genes["data"].isel(sample=[0, 7, 1, 8, 2, 9, 3, 10, 4, 11, 5, 6]))
    ax = shuffled.tdfe.pl.heatmap(n=20)
    assert [label.get_text().split("_")[1] for label in ax.get_xticklabels()] == ["control"] * 6 + [
        "case"
    ] * 6
    effects = genes["true_effect"].sel(feature=[label.get_text() for label in ax.get_yticklabels()]).values
    np.testing.assert_array_equal(np.sign(ax.images[0].get_array()[:, 6:].mean(axis=1)), np.sign(effects))
    assert (np.diff(np.sign(effects)) <= 0).all()


def test_core_outlines_the_entry_that_was_used():
    fit = run(tx.datasets.counts(2000, share=0.2).tdfe.fold("group", replicate="donor"), "published")
    ax, entry = fit.tdfe.pl.core(), fit.tdfe.params["optimize_sd"]
    column, row = np.add(ax.patches[0].get_xy(), 0.5).astype(int)
    assert ax.get_xticklabels()[column].get_text() == "1, 2" and row + 1 == entry["feature_component"]


@pytest.mark.parametrize("where", ["chr2:10000-20000", "2:10,000-20,000", " CHR2 : 10000..20000"])
def test_region_draws_the_groups_normalised_means(bins, where):
    inside = bins.isel(
        feature=((bins.chrom == "chr2") & (bins.start >= 10_000) & (bins.end <= 20_000)).values
    )
    expected = (
        (inside["data"] / inside["size_factor"]).isel(sample=(bins.group == "control").values).mean("sample")
    )
    line = bins.tdfe.pl.region(where, by="group").lines[0]
    np.testing.assert_allclose(line.get_ydata(), expected)
    np.testing.assert_allclose(line.get_xdata(), inside.start + 500)


def test_manhattan_orders_chromosomes_and_skips_features_without_a_place(bins):
    chrom = np.repeat(np.array(["chrX", "chr10", "chr2"], dtype=object), 1000)
    chrom[:5] = None
    ax = bins.assign_coords(chrom=("feature", chrom)).tdfe.pl.manhattan()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["2", "10", "X"]


def test_an_empty_region_says_so(bins):
    assert "No feature lies in" in bins.tdfe.pl.region("chr1:5000000-6000000").texts[0].get_text()


def test_permutations_and_enrichment_draw_their_tables(genes):
    table = genes.tdfe.permutation_check(3)
    assert (
        genes.tdfe.pl.permutations(table).collections[0].get_offsets()[:, 1].tolist()
        == table["hits"].tolist()
    )
    names = genes["feature"].values
    enriched = genes.tdfe.enrich({"true": names[genes["truth"].values], "any": names[:300]})
    assert [bar.get_width() for bar in genes.tdfe.pl.enrichment(enriched).patches] == enriched[
        "neg_log10_p"
    ].tolist()
    assert "No gene set" in genes.tdfe.pl.enrichment(enriched[:0]).texts[0].get_text()


def test_users_text_stays_text():
    x, odd = tx.datasets.counts(1000), r"$\frac{$"
    levels = np.where(x["group"] == "case", "_case", odd)
    x = x.assign_coords({"$a$": ("sample", levels), "feature": [f"{odd}{at}" for at in range(1000)]})
    fit = run(x, contrast=("$a$", "_case", odd))
    figure, panels = plt.subplots(1, 3, figsize=(20, 6))
    for name, ax in zip(("samples", "volcano", "heatmap"), panels, strict=True):
        getattr(fit.tdfe.pl, name)(ax=ax)
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg := io.StringIO(), format="svg")
    assert all(f">{text}<" in svg.getvalue() for text in ("_case", odd, "$a$", f"$a$: _case against {odd}"))


def test_numbers_get_a_colour_scale_and_missing_levels_a_key(genes):
    sex = np.array(["f", "m", None] * 4, dtype=object)
    fit = genes.assign_coords(age=("sample", np.arange(12.0)), sex=("sample", sex))
    assert fit.tdfe.pl.samples("age").figure.axes[1].get_ylabel() == "age"
    assert texts(fit.tdfe.pl.samples("sex")) == ["f", "m", "missing"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda genes, bins: genes["data"].tdfe.pl.ma(), "decompose"),
        (lambda genes, bins: genes.tdfe.pl.samples("grup"), "'group'"),
        (lambda genes, bins: genes.tdfe.pl.samples(components=(2, 99)), "components 1 to"),
        (lambda genes, bins: genes.tdfe.pl.volcano("name"), "'symbol'"),
        (lambda genes, bins: genes.tdfe.pl.manhattan(), "'chrom'"),
        (lambda genes, bins: genes.tdfe.pl.layers(), "combine"),
        (lambda genes, bins: genes.tdfe.pl.enrichment(pd.DataFrame()), "enrich"),
        (lambda genes, bins: bins.tdfe.pl.region("chr9:1-2"), "'chr3'"),
        (lambda genes, bins: bins.tdfe.pl.region("chr1:9-2"), "end after"),
    ],
)
def test_bad_requests_name_the_remedy_and_open_no_figure(genes, bins, call, message):
    with pytest.raises(ValueError, match=message):
        call(genes, bins)
    assert not plt.get_fignums()


def test_a_tree_shows_what_is_shared_and_each_layer_its_own():
    tree = run(tx.combine(tx.datasets.layers(600)))
    assert [bar.get_width() for bar in tree.tdfe.pl.layers().patches] == tree["layer_weight"].values.tolist()
    ax = tree.tdfe.pl.samples()
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), tree["sample_vectors"].values[:, :2])
    assert set(texts(ax)) == {"case", "control"}
    assert tree.tdfe.pl.core().has_data() and len(tree.tdfe.pl.overview().axes) == 3
    assert all(ax.has_data() for ax in tree["methylation"].tdfe.pl.overview().axes)
    with pytest.raises(ValueError, match="one layer"):
        tree.tdfe.pl.volcano()
