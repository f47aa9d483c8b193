"""Explained variance, as a share of the variation around each feature's mean."""

import numpy as np

from tdfe_xr.engine.hosvd import lengths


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
            centred, own = loadings[cells[seen]], vectors if seen.all() else vectors[seen]
            centred -= centred.mean(axis=0)
            along += np.square(centred.T @ own).sum(axis=0) / np.maximum(lengths(own) ** 2, 1e-300)
            total += float(np.square(lengths(centred)).sum())
    return along, total


def shares(
    loadings: np.ndarray, grid: np.ndarray, used: np.ndarray, vectors: np.ndarray, beyond: float = 0.0
) -> np.ndarray:
    """`explained`, as shares. NaN where nothing varies. ``beyond`` is what the loadings leave out."""
    along, total = explained(loadings, grid, used, vectors)
    return along / (total + beyond) if total > 0 else along * np.nan
