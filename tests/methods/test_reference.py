"""The published method against TDbasedUFE's results and the paper's."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_equal_up_to_sign, auc, read_set

import tdfe_xr as tx
from tdfe_xr.methods.sd import SortedScores

pytestmark = pytest.mark.filterwarnings("ignore:The Gaussian null fits badly")


def reference_input(shared, name):
    if name == "airway":
        return read_set(shared, name, "airway_rawcounts.csv").tdfe.fold("dex", replicate="celltype")
    if name == "fission":
        return read_set(shared, name, "counts.tsv.gz").tdfe.fold("minute", "strain", replicate="replicate")
    if name == "seqc":
        x = read_set(shared, name, "counts.tsv.gz")[:, :8]
        return x[(x > 0).all("sample")]
    if name == "h3k27ac":
        return read_set(shared, "manorm2_h3k27ac", "H3K27Ac.tsv.gz")
    return read_set(shared, name, "beta.tsv.gz")


@pytest.mark.parametrize("name", ["seqc", "airway", "fission", "dlpfc_450k", "h3k27ac"])
def test_matches_tdbasedufe(shared, name):
    expected = json.loads((shared / "reference" / f"{name}.json").read_text())
    features = pd.read_csv(shared / "reference" / f"{name}.tsv.gz", sep="\t")
    x = reference_input(shared, name)
    component = dict(zip(x.dims[1:], expected["sample_components"], strict=True))
    fit = x.tdfe.decompose(method="published")

    for mode, vectors in zip(x.dims[1:], expected["sample_vectors"], strict=True):
        assert_equal_up_to_sign(fit[f"{mode}_vectors"].values[:, : len(vectors[0])], vectors)
    column = fit.core.sel({f"{mode}_component": number for mode, number in component.items()})
    np.testing.assert_allclose(np.abs(column), np.abs(expected["core_column"]), atol=1e-8, rtol=0)

    ours = fit.tdfe.optimize_sd(component=component)
    tested = ours.tested.values
    assert ours.tdfe.params["optimize_sd"]["feature_component"] == expected["feature_component"]
    assert_equal_up_to_sign(ours.score.values[tested], features["score"])
    curve = SortedScores.of(ours.score.values).sigma_h(np.array(expected["curve"]["sd"]))
    np.testing.assert_allclose(curve, expected["curve"]["sigma_h"], rtol=1e-10)
    assert ours.sigma_h.sel(candidate_sd=ours.sd) <= 1.005 * expected["sigma_h"]

    at_their_sd = fit.tdfe.optimize_sd(component=component, sd=expected["sd"]).tdfe.select()
    np.testing.assert_array_equal(at_their_sd.selected.values[tested], features["selected"] == 1)


def test_seqc_agrees_with_deseq2(shared):
    fit = reference_input(shared, "seqc").tdfe.decompose("published").tdfe.optimize_sd(("group", "B", "A"))
    table = fit.tdfe.select().tdfe.table()
    deseq = pd.read_csv(shared / "reference" / "seqc_deseq2.tsv.gz", sep="\t", dtype={"gene": str})
    both = table.join(deseq.set_index("gene")["stat"], how="inner")
    ours, theirs = both["zscore"].abs(), both["stat"].abs()
    assert 500 < table["selected"].sum() < 3000
    assert auc(ours.values, (theirs.rank(ascending=False) <= 1000).values) > 0.945
    assert auc(theirs.values, (ours.rank(ascending=False) <= 1000).values) > 0.945


def test_the_papers_toy():
    rng, naive, optimised, found = np.random.default_rng(0), [], [], []
    for _ in range(100):
        values = np.r_[rng.normal(size=1000), np.full(100, 5.0)]
        scores = SortedScores.of(values)
        naive.append(values.std())
        optimised.append(scores.search(scores.sigma_h).sd)
        by_naive, by_optimised = scores.selected(np.array([naive[-1], optimised[-1]]))
        assert by_naive == 0
        found.append(100 <= by_optimised <= 105)
    assert np.mean(naive) == pytest.approx(1.73, abs=0.02)
    assert 1.15 <= np.mean(optimised) <= 1.35
    assert np.mean(found) >= 0.95


def test_kernel_matches_tdbasedufe(shared):
    expected = json.loads((shared / "reference" / "breast_tcga_kernel.json").read_text())
    names = ("mrna", "mirna", "protein")
    layers = {name: read_set(shared, "breast_tcga/train", f"{name}.tsv.gz") for name in names}
    with pytest.warns(tx.TdfeWarning):
        tree = tx.combine(layers).tdfe.decompose(method="published").tdfe.optimize_sd(component=2)
    vectors = tree["sample_vectors"].sel(sample=layers["mrna"]["sample"].values)
    assert_equal_up_to_sign(vectors.values[:, :4], expected["sample_vectors"])
    assert_equal_up_to_sign(tree["layer_vectors"].values, expected["layer_vectors"])
    for name in names:
        assert_equal_up_to_sign(tree[name]["score"].values, expected["scores_component_2"][name])
