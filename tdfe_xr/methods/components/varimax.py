"""The rotation that gives each component its own features.

Programmes of like strength come out of a decomposition mixed. Varimax turns the components, at right angles,
until each feature's correlations with them are as near to all or nothing as they can be.

References
----------
Kaiser (1958). The varimax criterion for analytic rotation in factor analysis. Psychometrika 23, 187-200.
"""

import numpy as np

_MOST_ROUNDS, _SETTLED = 200, 1e-6
_MOST_ROWS = 4096  # a bound on work: the features that follow the components best decide the rotation


def strongest_rows(rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The centred rows that lie most within these vectors."""
    within = np.square(rows @ vectors).sum(axis=1) / np.maximum(np.square(rows).sum(axis=1), 1e-300)
    return rows[np.argsort(-within, kind="stable")[:_MOST_ROWS]]


def varimax(rows: np.ndarray, vectors: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
    """The matrix that turns these vectors, for rows of features x levels."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    loadings = centred @ vectors / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-300)
    turn, before = np.eye(vectors.shape[1]) if start is None else start, 0.0
    for _ in range(_MOST_ROUNDS):
        turned = loadings @ turn
        squares = np.square(turned)
        left, values, right = np.linalg.svd(loadings.T @ (turned * (squares - squares.mean(axis=0))))
        turn = left @ right
        if values.sum() <= before * (1 + _SETTLED):
            break
        before = values.sum()
    return turn
