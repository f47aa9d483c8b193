"""Several contrasts in shared passes, and the collection that they give."""

import pickle

import dask.array as da
import decoupler as dc
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import xarray as xr
from helpers import METHODS, three_groups

import tdfe_xr as tx
from tdfe_xr.downstream.collect import select_all
from tdfe_xr.engine import blocks
from tdfe_xr.steps.optimize import read_options
from tdfe_xr.steps.stored.fit import Fit

B, C = ("group", "b", "a"), ("group", "c", "a")
poor_fit = pytest.mark.filterwarnings("ignore:.*No component matches:tdfe_xr.TdfeWarning")
ASKED = {
    "plain": {"contrast": B},
    "weights": {"contrast": ("group", {"a": 1, "b": -0.5, "c": -0.5})},
    "liver": {"contrast": C, "within": {"tissue": "liver"}, "sd": "naive"},
    "interaction": {"contrast": B, "interaction": "tissue"},
    "formula": {"design": "~ tissue + group"},
    7: {"component": 2},
}


@pytest.fixture(scope="module")
def fit():
    return three_groups().tdfe.decompose()


def layers(x):
    return {"rna": x, "protein": np.log2(x[100:] + 1) - 8}


@poor_fit
@pytest.mark.parametrize("method", METHODS)
def test_each_result_is_that_of_the_single_calls(method):
    fit = three_groups().tdfe.decompose(method)
    fits = fit.tdfe.select_contrasts(ASKED, fdr=0.05, bins=50)
    assert list(fits) == list(ASKED) and fits.by == "contrast"
    for name, own in ASKED.items():
        xr.testing.assert_identical(fits[name], fit.tdfe.optimize_sd(**own, bins=50).tdfe.select(0.05))
    assert fits.tdfe.table().loc["plain"].dropna(axis=1, how="all").equals(fits["plain"].tdfe.table())


def test_own_keywords_replace_the_shared_but_within_adds(fit):
    asked = {"shared": B, "own": {"contrast": B, "sd": 2, "within": {"batch": "x"}}}
    fits = fit.tdfe.select_contrasts(asked, sd=1, within={"tissue": "liver"})
    assert fits.tdfe.summary()[["samples", "sd"]].to_numpy().tolist() == [[8, 1], [4, 2]]


def test_lists_and_all_pairs_are_named_by_their_words(fit):
    pairs = ["group: b against a", "group: c against a", "group: c against b"]
    fits = fit.tdfe.to_anndata().tdfe.select_contrasts("group")
    assert list(fits) == pairs and fits[pairs[0]].effect[:30].min() > 1
    fits = fit.tdfe.select_contrasts(["group", ASKED["interaction"], ASKED["formula"]])
    assert list(fits) == ["group", "group: b against a, by tissue", "~ tissue + group"]


@poor_fit
@pytest.mark.parametrize("kind", ["array", "published", "tree"])
def test_the_reads_do_not_grow_with_the_contrasts(kind, monkeypatch):
    monkeypatch.setattr(blocks, "_CHEAP_CHECK", 0)  # as for large data
    x, reads = three_groups(), []

    def counted(block):
        reads.append(1)
        return block

    lazy = x.copy(data=da.from_array(x.values, (400, -1)).map_blocks(counted, meta=x.values[:0]))
    lazy = tx.combine({"a": lazy, "b": lazy}) if kind == "tree" else lazy
    fit = lazy.tdfe.decompose("published" if kind == "published" else "calibrated")

    def count(call, *arguments):
        reads.clear()
        call(*arguments)
        return len(reads)

    one = count(fit.tdfe.select_contrasts, [B])
    assert 0 < one == count(fit.tdfe.select_contrasts, "group") == count(fit.tdfe.select_within, "tissue", B)
    if kind == "array":  # a failed fit has the values checked, but only once
        thin = [{"contrast": B, "within": {"donor": f"d{at}"}} for at in range(4)]
        with pytest.warns(tx.TdfeWarning, match="could not be tested"):
            few, many = (count(fit.tdfe.select_contrasts, [B, *thin[:n]]) for n in (1, 4))
        assert few == many


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ([B, ("grup", "c", "a")], "no sample annotation 'grup'"),
        ([B, ("group", "d", "a")], "no level 'd'"),
        ([B, ("group", {"a": 1, "d": -1})], "no level 'd'"),
        ([B, {"contrast": C, "within": {"tissue": "livr"}}], "no level 'livr'"),
        ([B, {"contrast": C, "interaction": ("tissue", "livr")}], "no level 'livr'"),
        ([B, {"contrast": C, "covariates": "bach"}], "annotation 'bach'"),
        ([B, {"contrast": C, "block": "donr"}], "annotation 'donr'"),
        ([B, {"design": "~ log(ag) + group"}], "annotation 'ag'"),
        ({"x": {"contrast": B, "covariate": "batch"}}, "'covariate' is no keyword"),
        ({"x": {"sd": 1}}, "what to test"),
        ({("x", 1): B}, "text or a number"),
        ([B, B], "given twice"),
        (B, "in a list"),
        ([], "no contrasts"),
        ("grup", "no sample annotation"),
        ([{"contrast": B, "within": {"donor": "d0"}}], "No contrast could be tested.*replicates"),
    ],
)
def test_mistakes_are_errors(fit, contrasts, message):
    with pytest.raises(ValueError, match=message):
        fit.tdfe.select_contrasts(contrasts)


def test_too_many_pairs_and_unknown_options(fit):
    wide = tx.from_matrix(np.random.default_rng(0).normal(size=(50, 65))).tdfe.decompose()
    with pytest.raises(ValueError, match=r"65 levels.*at most 64"):
        wide.tdfe.select_contrasts("sample")
    with pytest.raises(TypeError, match="no option 'covariate'"):
        fit.tdfe.select_contrasts("group", covariate="batch")


def test_what_cannot_be_tested_is_skipped_and_warnings_name_their_contrasts():
    fit = three_groups()[:300].tdfe.decompose()
    with pytest.warns(tx.TdfeWarning) as caught:
        fits = fit.tdfe.select_contrasts({"b": B, "thin": {"contrast": B, "within": {"donor": "d0"}}, "c": C})
    uncertain, skipped = (str(warning.message) for warning in caught)
    assert uncertain.startswith("In contrast 'b', 'c': The SD is uncertain") and "'thin' could not" in skipped
    assert list(fits) == ["b", "c"] and "replicates" in fits.tdfe.summary().loc["thin", "skipped"]


@poor_fit
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore:.*is the own of layer")
def test_a_tree_adds_the_layer_to_the_keys(method):
    tree = tx.combine(layers(three_groups())).tdfe.decompose(method, kind={"protein": "logged"})
    asked = {"b": {"contrast": B, "sd": {"rna": 2}}, "second": {"component": 2, "sd": "naive"}}
    fits = tree.tdfe.select_contrasts(asked)
    assert fits.by == ("contrast", "layer")
    assert list(fits) == [(name, layer) for name in asked for layer in ("rna", "protein")]
    for name, own in asked.items():
        expected = tree.tdfe.optimize_sd(**own).tdfe.select()
        for layer in tree.children:
            assert fits[name, layer].tdfe.table().equals(expected[layer].tdfe.table())
    assert list(tree["rna"].tdfe.select_within("tissue", B, sd="naive")) == ["liver", "lung"]


def test_a_level_that_one_cohort_lacks_is_skipped_there():
    x = three_groups()
    cohorts = {"both": x, "one": x.isel(sample=x.tissue.values == "liver")}
    tree = tx.combine(cohorts, share="features").tdfe.decompose()
    with pytest.warns(tx.TdfeWarning, match="'lung, one' could not"):
        fits = tree.tdfe.select_within("tissue", {"both": B, "one": C})
    assert list(fits) == [("liver", "both"), ("liver", "one"), ("lung", "both")]
    assert fits["liver", "one"].tdfe.params["optimize_sd"]["contrast"] == list(C)


def test_tuples_as_keys(fit):
    keys = [(2, "lung"), (2, "liver"), (3, "lung")]
    questions = {key: read_options(None, key[0], {}) for key in keys}
    fits = select_all(Fit.fresh(fit), questions, ("component", "tissue"), 0.05)
    assert fits.tdfe.summary().index.tolist() == keys
    assert fits.tdfe.table().index.names == ["component", "tissue", "feature"]
    assert fits.tdfe.enrich({"set": fit.feature.values[:30]}).index.droplevel(-1).tolist() == keys
    net = pd.DataFrame({"source": "set", "target": fit.feature.values[:30]})
    assert dc.mt.ulm(fits.tdfe.rankings(), net)[0].index.tolist() == ["2, lung", "2, liver", "3, lung"]
    assert pickle.loads(pickle.dumps(fits)).tdfe.summary().equals(fits.tdfe.summary())
    with pytest.raises(KeyError, match=r"levels are: \(2, 'lung'\)"):
        fits[2]


def test_layers_with_other_features_in_scanpys_form_and_in_enrich():
    x = three_groups()
    other = x[:600].assign_coords(feature=[f"m{at}" for at in range(600)])
    fits = (
        tx.combine({"rna": x, "tail": x[:20:-1], "mirna": other})
        .tdfe.decompose()
        .tdfe.select_contrasts({"b": B})
    )
    adata = x.tdfe.to_anndata()
    fits.tdfe.rank_genes_groups(adata)
    theirs = sc.get.rank_genes_groups_df(adata, "b, tail").set_index("names")
    ours = fits["b", "tail"].zscore.to_series()
    np.testing.assert_allclose(theirs.loc[ours.index, "scores"], ours, rtol=1e-5)
    assert len(theirs) == len(x) and theirs.loc["g0", "pvals"] == 1
    with pytest.warns(tx.TdfeWarning, match="enrich leaves out contrast, layer 'b, mirna'"):
        assert fits.tdfe.enrich({"set": x.feature.values[:30]})["overlap"].tolist() == [30, 9]
