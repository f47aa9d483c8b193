"""A matrix's leading components, in as many passes as those above noise take to settle."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tdfe_xr.engine import hosvd, krylov
from tdfe_xr.engine.streams import Sides
from tdfe_xr.methods.leading import constants
from tdfe_xr.methods.leading.edge import Noise, above_noise
from tdfe_xr.methods.leading.matrix import Matrix


class Leading(NamedTuple):
    """Unit feature ``vectors``, and the samples' orthogonal ``loadings`` on them, strongest first."""

    vectors: np.ndarray
    loadings: np.ndarray
    n_above: int
    noise: Noise
    passes: int


def leading(matrix: Matrix, squares: Sides, counts: tuple[int, int], label: str) -> Leading:
    """Those above noise and one more, within bounds on their number. ``squares`` is `Matrix.squares`."""
    stream, (fewest, most) = matrix.stream, counts
    start = krylov.random_block(stream.lines.shape[1], max(constants.BLOCK, most // 2))
    found = krylov.estimates(partial(_times_gram, matrix, label), start, most)
    for passes, estimate in enumerate(found, 1):
        count = above_noise(squares, estimate.values, stream.sides(None, estimate.vectors))[0]
        is_settled = (estimate.residuals[:count] <= constants.TOLERANCE * estimate.values[:count]).all()
        if passes >= constants.PASSES[not is_settled]:
            break
    is_real = estimate.values > estimate.values[0] * constants.LEAST_POWER
    vectors, loadings = _both_sides(matrix, estimate.vectors[:, is_real][:, : max(fewest, count + 1)], label)
    power = hosvd.lengths(loadings) ** 2
    loadings /= np.sqrt(power)  # and back, since a million cells leave no room for a copy
    found_above = above_noise(squares, power, Sides(vectors, loadings))
    loadings *= np.sqrt(power)
    return Leading(vectors, loadings, *found_above, passes + 1)


def _times_gram(matrix: Matrix, label: str, block: np.ndarray) -> np.ndarray:
    return matrix.there_and_back(block, label)[not matrix.stream.by_sample]


def _both_sides(matrix: Matrix, across: np.ndarray, label: str) -> tuple[np.ndarray, np.ndarray]:
    """One more pass, after which the loadings are exactly the data times the feature vectors."""
    if matrix.stream.by_sample:
        vectors = across.astype(float)
        loadings = matrix.turned_times(vectors, label)
    else:
        vectors, loadings = matrix.there_and_back(across, label, keep=True)
        sizes = hosvd.lengths(vectors)
        vectors /= sizes
        loadings /= sizes
    turn = np.linalg.eigh(loadings.T @ loadings)[1][:, ::-1]
    return vectors @ turn, loadings @ turn
