"""The plots of components show what the tables say."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import donor_tensor, programmes

import tdfe_xr as tx


@pytest.fixture(autouse=True)
def closing():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def fit():
    tensor = donor_tensor(holes=0.1)
    tensor = tensor.assign_coords({"arm $x$": ("donor", ["a", "_b"] * 8)})
    return tensor.tdfe.decompose(n_components=5).tdfe.optimize_sd(component={"donor": 2}).tdfe.select()


def test_scores_stand_beside_their_annotations(fit):
    figure = fit.tdfe.pl.scores(["arm $x$", "score_1"])
    figure.canvas.draw()
    arm, _, main = (ax.images[0].get_array() for ax in figure.axes[:3])
    order = np.argsort(-fit.donor_vectors.values[:, 1])
    np.testing.assert_allclose(main, fit.donor_vectors.values[order, 1:] * 4)
    assert ((arm[:, 0] == arm[0, 0]).all(axis=1) == (order % 2 == order[0] % 2)).all()
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == list(fit.donor.values[order])


def test_a_programme_by_cell_type(fit):
    ax = fit.tdfe.pl.programme(n=10)
    shown, gene = ax.images[0].get_array(), ax.get_yticklabels()[0].get_text()
    values = fit.data.sel(feature=gene).isel(type=0).to_pandas()
    assert shown.shape == (10, 4) and shown[0, 0] == pytest.approx(
        values.corr(fit.donor_vectors[:, 1].to_pandas())
    )
    assert ax.get_title() == "Component 2 of donor"
    by_type = fit.tdfe.optimize_sd(component={"type": 2}).tdfe.pl.programme(n=10).images[0].get_array()
    assert np.abs(by_type).max() > 1
    with pytest.raises(ValueError, match="one component"):
        fit.tdfe.optimize_sd("score_1").tdfe.pl.programme()


def test_variance_by_level_and_labels_that_name_the_mode(fit):
    table = fit.tdfe.variance_explained()
    np.testing.assert_allclose(fit.tdfe.pl.variance("type").images[0].get_array(), 100 * table.T)
    assert fit.tdfe.pl.samples(mode="donor").get_xlabel() == f"Component 2 of donor ({table['all'][2]:.1%})"
    assert fit.tdfe.pl.samples().get_xlabel().startswith("Component 2 of all samples")


def test_the_spectrum_fills_what_exceeds_noise(fit):
    colours = fit.tdfe.pl.spectrum().collections[0].get_facecolors()
    assert list((colours[:, :3] < 1).any(axis=1))[1:] == [True, False, False, False]


def test_a_tree_has_them_by_layer():
    tree = tx.combine({name: programmes(types=1, seed=at) for at, name in enumerate("ab")}).tdfe.decompose()
    assert len(tree.tdfe.pl.spectrum().collections) == 2
    np.testing.assert_allclose(
        tree.tdfe.pl.variance("layer").images[0].get_array(), 100 * tree.tdfe.variance_explained().T
    )
    assert tree.tdfe.pl.scores().axes
