"""New samples on a fitted decomposition."""

import numpy as np
import pytest
from helpers import METHODS, programmes

import tdfe_xr as tx


@pytest.mark.parametrize("method", METHODS)
def test_a_fits_own_samples_get_their_entries(method):
    x = programmes(2)
    for data, mode in ((x, "sample"), (x.tdfe.fold("type", replicate="donor"), "donor")):
        fit = data.tdfe.decompose(method, n_components=4)
        for new in (data, x[::-1, ::-1].chunk(feature=600), x.tdfe.to_anndata()):
            scores = fit.tdfe.project(new).sel({mode: fit[mode].values})
            assert scores.dims == (mode, f"{mode}_component")
            np.testing.assert_allclose(scores, fit[f"{mode}_vectors"], atol=1e-7)


def test_new_donors_with_holes_from_a_saved_fit(tmp_path):
    x = programmes(donors=24, holes=0.25)
    is_new = x.donor.isin([f"d{at}" for at in range(8)]).values
    x[:, ~is_new].tdfe.fold("type", replicate="donor").tdfe.decompose(n_components=2).tdfe.save(
        tmp_path / "fit.zarr"
    )
    scores = tx.load(tmp_path / "fit.zarr").tdfe.project(x[:, is_new])
    assert scores.shape == (8, 2) and "type" not in scores.coords
    assert abs(np.corrcoef(scores[:, 1], scores.score_1)[0, 1]) > 0.99


def test_counts_are_brought_to_the_fits_depth():
    x = tx.datasets.counts(3000)
    fit = x.tdfe.decompose(n_components=2)
    np.testing.assert_allclose(fit.tdfe.project(x * 5), fit.sample_vectors, atol=0.01)
    spiked = x.tdfe.decompose(n_components=2, size_factors=fit.size_factor.values)
    with pytest.raises(ValueError, match="size_factors="):
        spiked.tdfe.project(x)
    np.testing.assert_allclose(
        spiked.tdfe.project(x, size_factors=spiked.size_factor), spiked.sample_vectors, atol=1e-7
    )


def test_features_that_the_new_samples_lack():
    x = programmes(donors=30, types=1)
    fit = x.tdfe.decompose(n_components=2)
    with pytest.warns(tx.TdfeWarning, match="only 50%"):
        scores = fit.tdfe.project(x[::2])
    np.testing.assert_allclose(scores, fit.sample_vectors, atol=0.04)
    with pytest.raises(ValueError, match="same kind of id"):
        fit.tdfe.project(x.assign_coords(feature=[f"other{at}" for at in range(2000)]))


def test_samples_that_do_not_fit_are_named():
    x = programmes()
    fit = x[:, x.type != "t3"].tdfe.fold("type", replicate="donor").tdfe.decompose()
    with pytest.raises(ValueError, match="no type 't3'"):
        fit.tdfe.project(x)
    with pytest.raises(ValueError, match="no sample annotation 'donor'"):
        fit.tdfe.project(x.drop_vars("donor"))
    with pytest.raises(ValueError, match="from_matrix"):
        fit.tdfe.project(x.values)


def test_unpaired_samples_are_placed_on_the_feature_components():
    x = programmes().drop_vars("donor")
    adata = x.tdfe.to_anndata().tdfe.decompose(fold="type", n_components=3)
    scores, embedding = adata.tdfe.project(x), adata.obsm["X_tdfe"]
    assert scores.dims == ("sample", "feature_component")
    np.testing.assert_allclose(scores, embedding / np.linalg.norm(embedding, axis=0), atol=1e-7)
