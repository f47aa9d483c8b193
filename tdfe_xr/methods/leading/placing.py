"""New samples on the feature vectors of a truncated decomposition."""

from functools import partial

import numpy as np

from tdfe_xr.engine.streams import Sides, Stream
from tdfe_xr.methods.leading.matrix import Matrix, Recipe, transformed
from tdfe_xr.methods.leading.survey import middle
from tdfe_xr.methods.transform import Transform

_LABEL = "Projecting"


def on_centred(stream: Stream, transform: Transform, vectors: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Samples x components, about the fit's ``means``. A feature that it did not use has ``vectors`` of 0."""
    weights = Sides(vectors.any(axis=1), np.ones(stream.shape.samples))
    recipe = Recipe(partial(transformed, transform), Sides(means, None), weights, complete=False)
    return _least_squares(Matrix(stream, recipe), vectors)


def on_standardised(stream: Stream, vectors: np.ndarray) -> np.ndarray:
    """`on_centred` for the published method, which standardises each sample."""
    scale, used = partial(transformed, None), Sides(vectors.any(axis=1), np.ones(stream.shape.samples))
    means, counts = middle(stream, scale, used)
    matrix = Matrix(stream, Recipe(scale, Sides(None, means.samples), used, complete=False))
    sds = np.sqrt(matrix.squares(_LABEL).samples / np.maximum(counts.samples - 1, 1))
    return _least_squares(matrix, vectors) / np.where(sds > 0, sds, np.nan)[:, None]


def _least_squares(matrix: Matrix, vectors: np.ndarray) -> np.ndarray:
    """The vectors are no longer orthonormal if the new samples lack some features."""
    return matrix.turned_times(vectors, _LABEL) @ np.linalg.pinv(vectors.T @ vectors)
