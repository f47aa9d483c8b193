"""Which layers share a component, and what each is tested on."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_statistics, false_share, power

import tdfe_xr as tx

SAMPLES = 60


def layer(rng, *programmes):
    """Each programme, a strength and its scores, moves 100 features of its own."""
    values = rng.normal(8, 2, (800, 1)) + rng.normal(size=(800, SAMPLES))
    for at, (strength, scores) in enumerate(programmes):
        values[100 * at : 100 * at + 100] += strength * np.outer((-1) ** np.arange(100), scores)
    features = pd.DataFrame({"truth": np.arange(800) < 100}, [f"f{at}" for at in range(800)])
    return tx.from_matrix(values, [f"s{at:02}" for at in range(SAMPLES)], features)


@pytest.fixture(scope="module")
def layers():
    """RNA and protein share a programme. Methylation has a weaker one of its own."""
    rng = np.random.default_rng(0)
    shared, own = rng.normal(size=(2, SAMPLES))
    return {
        "rna": layer(rng, (1.5, shared)),
        "protein": layer(rng, (1.2, shared)),
        "meth": layer(rng, (1, own)),
    }


@pytest.fixture(scope="module")
def tree(layers):
    return tx.combine(layers).tdfe.decompose()


def test_the_table_says_which_components_are_shared(tree):
    table = tree.tdfe.components(resamples=20).set_index("component")
    assert list(table.index[table["above_noise"]]) == [1, 2]
    assert list(table["layers"][:3]) == ["rna, protein", "meth", ""]
    assert list(table["shared"][:3]) == [True, False, False]
    assert (table["stability"][:2] > 0.95).all()


def test_variance_is_each_layers_own(tree, layers):
    table, vectors = tree.tdfe.variance_explained(), tree["sample_vectors"].values
    for name, x in layers.items():
        centred = (x - x.mean("sample")).values
        np.testing.assert_allclose(
            table[name], np.square(centred @ vectors).sum(axis=0) / np.square(centred).sum()
        )
    np.testing.assert_allclose(tree["explained_variance"], table[list(layers)].mean(axis=1))
    assert f"Variance of rna: components 1: {table['rna'][1]:.1%}" in tree.tdfe.summary()


def test_a_layer_is_tested_on_the_others_pattern(tree):
    result = tree.tdfe.optimize_sd(component=1).tdfe.select(0.05)
    for name in ("rna", "protein"):
        assert power(result[name]) > 0.95 and false_share(result[name]) < 0.12
    assert not result["meth"].selected.any()
    assert "Shared:     by rna, protein" in result["meth"].tdfe.summary()
    assert result["rna"].tdfe.permutation_check(4)["hits"].median() == 0


def test_a_layers_own_component_is_not_passed_off_as_shared(tree):
    with pytest.warns(tx.TdfeWarning, match="own of layer 'meth'"):
        result = tree.tdfe.optimize_sd(component=2).tdfe.select(0.05)
    assert not any(result[name].selected.any() for name in result.children)
    fits = tree.tdfe.select_components(fdr=0.05)
    assert fits.by == ("component", "layer") and len(fits) == 6
    assert power(fits[2, "meth"]) > 0.95 and "own of meth" in fits[2, "meth"].tdfe.summary()
    assert_same_statistics(fits[1, "rna"], tree.tdfe.optimize_sd(component=1).tdfe.select(0.05)["rna"])


def test_rotation_and_variable_features_in_a_tree():
    rng = np.random.default_rng(1)
    both = [(1.5, scores) for scores in np.linalg.qr(rng.normal(size=(SAMPLES, 2)))[0].T * SAMPLES**0.5]
    tree = tx.combine({"a": layer(rng, *both), "b": layer(rng, *both)}).tdfe.decompose(
        rotation="varimax", features=400
    )
    matches = np.corrcoef(tree["sample_vectors"].values[:, :2].T, [scores for _, scores in both])[:2, 2:]
    assert (np.abs(matches).max(axis=1) > 0.99).all()
    for fit in tree.tdfe.select_components().values():
        assert max(fit.selected[:100].sum(), fit.selected[100:200].sum()) > 0.9 * fit.selected.sum()


@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_new_samples_of_any_layers(layers, method):
    tree = tx.combine(layers).tdfe.decompose(method, n_components=3)
    np.testing.assert_allclose(tree.tdfe.project(tx.combine(layers)), tree["sample_vectors"], atol=1e-6)
    if method == "calibrated":
        alone = tree.tdfe.project({"protein": layers["protein"][:, :20]})
        assert np.corrcoef(alone[:, 0], tree["sample_vectors"][:20, 0])[0, 1] > 0.98
    with pytest.raises(ValueError, match="by layer name"):
        tree.tdfe.project({"mirna": layers["rna"]})


def test_a_shuffled_real_layer_follows_no_component(shared):
    folder = shared / "data" / "brca_layers"
    layers = {name: tx.read_table(folder / f"{name}.tsv.gz") for name in ("expression", "methylation")}
    order = np.random.default_rng(0).permutation(348)
    layers["shuffled"] = layers["methylation"].copy(data=layers["methylation"].values[:, order])
    result = tx.combine(layers).tdfe.decompose().tdfe.optimize_sd(component=1).tdfe.select(0.05)
    assert result["methylation"].selected.sum() > 200 and not result["shuffled"].selected.any()
