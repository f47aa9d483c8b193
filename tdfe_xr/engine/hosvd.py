"""HOSVD from the loadings, an array of shape (*sample modes, rank)."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

_TIE = 1e-6


def gram_root(gram: np.ndarray) -> np.ndarray:
    """W with W W' = gram and orthogonal columns, longest first, down to a Gram matrix's precision."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > values[-1] * np.finfo(float).eps * max(len(values), 100))[::-1]
    return vectors[:, kept] * np.sqrt(values[kept])


def thin_root(matrix: np.ndarray) -> np.ndarray:
    """A matrix's left singular vectors times its singular values, through its smaller Gram matrix."""
    if len(matrix) <= matrix.shape[1] or not matrix.size:
        return gram_root(matrix @ matrix.T) if matrix.size else matrix
    return matrix @ unit_columns(gram_root(matrix.T @ matrix))


def lengths(matrix: np.ndarray) -> np.ndarray:
    """The length of each column."""
    return np.sqrt(np.einsum("ij,ij->j", matrix, matrix))


def unit_columns(matrix: np.ndarray) -> np.ndarray:
    """The columns scaled to length 1."""
    return matrix / lengths(matrix)


def signs(vectors: np.ndarray, ranks: np.ndarray | None = None) -> np.ndarray:
    """The signs that make each column's largest entry positive. A tie goes to the higher of ``ranks``."""
    bound = np.maximum(vectors.max(axis=0), -vectors.min(axis=0)) * (1 - _TIE)
    rows, columns = np.nonzero((vectors >= bound) | (vectors <= -bound))
    order = np.argsort(rows if ranks is None else ranks[rows], kind="stable")
    largest = np.zeros(vectors.shape[1], np.intp)
    largest[columns[order]] = rows[order]  # the last assignment stands
    return np.where(vectors[largest, np.arange(vectors.shape[1])] < 0, -1.0, 1.0)


def mode_roots(tensor: np.ndarray, ranks: Sequence[np.ndarray | None]) -> list[np.ndarray]:
    """For each leading mode, its unfolding's singular vectors times their values, with fixed signs."""
    roots = []
    for mode, rank in enumerate(ranks):
        root = thin_root(np.moveaxis(tensor, mode, 0).reshape(tensor.shape[mode], -1))
        roots.append(root * signs(root, rank))
    return roots


def contract(tensor: np.ndarray, vectors: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply the leading modes by these vectors. The remaining modes come first in the result."""
    return reduce(lambda partial, factor: np.tensordot(partial, factor, (0, 0)), vectors, tensor)


def outer(vectors: Sequence[np.ndarray]) -> np.ndarray:
    """One vector of each mode as one vector over all samples."""
    return reduce(np.multiply.outer, vectors).ravel()


def constancy(vectors: np.ndarray) -> np.ndarray:
    """The share of each unit column that lies along the constant vector."""
    return vectors.sum(axis=0) ** 2 / len(vectors)


def feature_weights(loadings: np.ndarray) -> np.ndarray:
    """What the prepared data are multiplied by to give these components' unit feature vectors."""
    return loadings / lengths(loadings) ** 2


def strongest_components(loadings: np.ndarray, directions: np.ndarray) -> list[int]:
    """For each direction in turn, the feature component with the largest core entry, without repeats."""
    chosen: list[int] = []
    for column in np.abs(directions.T @ loadings)[: loadings.shape[1]]:
        column[chosen] = -1
        chosen.append(int(column.argmax()))
    return chosen


def duplicate_pairs(loadings: np.ndarray, precision: float = 1e-7) -> list[tuple[int, int]]:
    """Samples with the same loadings. Such samples are neighbours once sorted along any direction."""
    order = np.argsort(loadings @ np.cos(np.arange(loadings.shape[1])), kind="stable")
    rows = loadings[order].T
    size = lengths(rows)[1:]
    same = (lengths(np.diff(rows, axis=1)) <= precision * size) & (size > 1e-6 * size.max(initial=0))
    return [(int(min(order[at : at + 2])), int(max(order[at : at + 2]))) for at in np.flatnonzero(same)]
