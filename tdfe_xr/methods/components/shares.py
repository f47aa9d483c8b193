"""Explained variance, as a share of the variation around each feature's mean."""

import numpy as np


def explained(
    loadings: np.ndarray, grid: np.ndarray, used: np.ndarray, vectors: np.ndarray
) -> tuple[np.ndarray, float]:
    """The variation of the ``used`` cells along each of a mode's vectors, and in all.

    A feature has its own mean in each part, so that for donors this is the variation among donors. A
    constant vector explains none of it.
    """
    along, total = np.zeros(vectors.shape[1]), 0.0
    for cells in grid.T:
        if (seen := used[cells]).sum() > 1:
            centred = loadings[cells[seen]] - loadings[cells[seen]].mean(axis=0)
            lengths = np.maximum(np.square(vectors[seen]).sum(axis=0), 1e-300)
            along += np.square(centred.T @ vectors[seen]).sum(axis=0) / lengths
            total += float(np.square(centred).sum())
    return along, total


def shares(loadings: np.ndarray, grid: np.ndarray, used: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """`explained`, as shares. They are NaN where nothing varies."""
    along, total = explained(loadings, grid, used, vectors)
    return along / total if total > 0 else along * np.nan
