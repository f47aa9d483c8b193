"""Joint decompositions of several layers, none of which builds its tensor.

Layers that share samples are known by their loadings W (samples x rank): a layer is U W', for some
orthonormal U that is never needed. Cohorts that share features are features x samples matrices.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tdfe_xr.engine import hosvd

_MOST_LANCZOS_STEPS = 400


class Joint(NamedTuple):
    """Sample vectors times their singular values, for each layer, and the way to feature scores.

    ``scores`` takes one component for each layer. It gives each layer's weights over its samples, or
    else the one feature vector that all layers share. ``tensor`` is small enough to have a core.
    """

    roots: list[np.ndarray]
    scores: Callable[[Sequence[int]], list[np.ndarray] | np.ndarray]
    tensor: np.ndarray | None = None


def _signed(root: np.ndarray) -> np.ndarray:
    return root * hosvd.signs(root)


def _projecting(roots: list[np.ndarray], tensor: np.ndarray | None = None) -> Joint:
    """Each layer's scores are its data times its chosen sample vector."""
    return Joint(
        roots,
        lambda picks: [hosvd.unit_columns(r)[:, at] for r, at in zip(roots, picks, strict=True)],
        tensor,
    )


def _on_samples(tensor: np.ndarray) -> Joint:
    return _projecting(hosvd.mode_roots(tensor, [None]) * tensor.shape[-1], tensor)


def kernel(loadings: Sequence[np.ndarray]) -> Joint:
    """HOSVD of sample x sample x layer."""
    return _on_samples(np.stack([w @ w.T for w in loadings], axis=-1))


def _stack(vectors: Sequence[np.ndarray]) -> np.ndarray:
    """Equally many vectors of each layer, signed to agree with the first layer's."""
    count = min(part.shape[1] for part in vectors)
    parts = [part[:, :count] for part in vectors]
    return np.stack([part * np.where((part * parts[0]).sum(axis=0) < 0, -1, 1) for part in parts], axis=-1)


def stacked_samples(vectors: Sequence[np.ndarray]) -> Joint:
    """HOSVD of each layer's leading sample vectors, as sample x component x layer."""
    return _on_samples(_stack(vectors))


def product_samples(a: np.ndarray, b: np.ndarray) -> Joint:
    """HOSVD of T[j, i, i'] = a[i, j] b[i', j], with the two feature vectors chosen through the core."""
    root = _signed(hosvd.gram_root((a @ a.T) * (b @ b.T)))
    # A feature mode's unfolding is its own layer, with each sample scaled by its length in the other.
    turns = [
        hosvd.unit_columns(hosvd.thin_root(own.T * hosvd.lengths(other.T))) for own, other in ((a, b), (b, a))
    ]

    def scores(picks: Sequence[int]) -> list[np.ndarray]:
        core = (a @ turns[0]).T * root[:, picks[0]] @ (b @ turns[1])
        best = np.unravel_index(np.abs(core).argmax(), core.shape)
        return [
            hosvd.feature_weights(w) @ turn[:, at] for w, turn, at in zip((a, b), turns, best, strict=True)
        ]

    return Joint([root, root], scores)


def _singular(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    kept = values > values[0] * 1e-12
    return left[:, kept], values[kept], right[kept].T


def summed_samples(a: np.ndarray, b: np.ndarray) -> Joint:
    """The SVD of a b', features x features. A sample vector is the mean of the two layers' projections."""
    left, values, right = _singular(a.T @ b)
    shared = hosvd.unit_columns(hosvd.unit_columns(a @ left) + hosvd.unit_columns(b @ right))
    weights = [hosvd.feature_weights(a) @ left, hosvd.feature_weights(b) @ right]
    return Joint([_signed(shared * values)] * 2, lambda picks: [w[:, picks[0]] for w in weights])


def stacked_features(cohorts: Sequence[np.ndarray], vectors: Sequence[np.ndarray]) -> Joint:
    """HOSVD of each cohort's leading feature vectors, as feature x component x cohort."""
    (root,) = hosvd.mode_roots(_stack(vectors), [None])
    shared = hosvd.unit_columns(root)
    return Joint([cohort.T @ shared for cohort in cohorts], lambda picks: shared[:, picks[0]])


def summed_features(a: np.ndarray, b: np.ndarray) -> Joint:
    """The SVD of a' b, samples x samples. Each matrix is projected on its own vector."""
    left, values, right = _singular(a.T @ b)
    values = values * hosvd.signs(left)
    return _projecting([left * values, right * values])


def product_features(a: np.ndarray, b: np.ndarray) -> Joint:
    """HOSVD of T[i, j, k] = a[i, j] b[i, k], with the feature vector chosen through the core."""
    roots = [_signed(hosvd.thin_root(own.T * hosvd.lengths(other.T))) for own, other in ((a, b), (b, a))]

    def feature_gram(vector: np.ndarray) -> np.ndarray:
        return np.einsum("ik,ik->i", a @ ((a.T * vector) @ b), b)

    def scores(picks: Sequence[int]) -> np.ndarray:
        return _closest_eigenvector(feature_gram, (a @ roots[0][:, picks[0]]) * (b @ roots[1][:, picks[1]]))

    return Joint(roots, scores)


def _closest_eigenvector(times: Callable[[np.ndarray], np.ndarray], start: np.ndarray) -> np.ndarray:
    """The eigenvector that holds most of ``start``, which is the one with the largest core entry.

    Lanczos iteration from ``start`` finds it from products alone, however far down the spectrum it lies.
    """
    steps = min(_MOST_LANCZOS_STEPS, len(start))
    basis, projected = np.empty((steps, len(start))), np.zeros((steps, steps))
    vector = start / np.linalg.norm(start)
    for size in range(1, steps + 1):
        basis[size - 1] = vector
        known, vector = basis[:size], times(vector)
        for _ in range(2):  # twice, to stay orthogonal
            overlap = known @ vector
            projected[size - 1, :size] += overlap
            vector -= overlap @ known
        values, ritz = np.linalg.eigh(projected[:size, :size])
        best, left = np.abs(ritz[0]).argmax(), np.linalg.norm(vector)
        if left * abs(ritz[-1, best]) <= 1e-12 * abs(values[best]) + 1e-15 * values[-1]:
            return ritz[:, best] @ known
        vector /= left
    raise ValueError(
        "No single feature vector of the product stands out for these components. "
        "Choose other components, or strategy='summed'."
    )
