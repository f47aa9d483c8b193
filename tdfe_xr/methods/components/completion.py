"""A tensor's absent cells, as the other cells foretell them.

Every feature is taken to have its own mean in each part, and about those the covariance A x B of donors and
parts. So a cell is foretold both by like donors in that cell type, and by that donor's other cell types.
Expectation-maximisation gives A and B from the samples' Gram matrix alone. The Gram matrix that it expects
holds the variance that cannot be foretold too, so a donor with holes is not drawn toward the mean.

References
----------
Allen and Tibshirani (2010). Transposable regularized covariance models with an application to missing data
imputation. Annals of Applied Statistics 4, 764-790.
"""

from typing import NamedTuple

import numpy as np

_MOST_ROUNDS, _SETTLED = 50, 1e-4
_RIDGE = 1e-6  # of the mean variance; keeps A and B invertible


class Completion(NamedTuple):
    """The ``absent`` cells, the ``weights`` (absent x all cells) that fill them, and the covariance left."""

    absent: np.ndarray
    weights: np.ndarray
    uncertainty: np.ndarray

    def filled(self, values: np.ndarray) -> np.ndarray:
        """Cells x anything, with the absent cells filled."""
        filled = values.copy()
        filled[self.absent] = self.weights @ values
        return filled

    def expected(self, gram: np.ndarray) -> np.ndarray:
        """The Gram matrix that the whole tensor is expected to have."""
        expected = self.filled(self.filled(gram).T)
        expected[np.ix_(self.absent, self.absent)] += self.uncertainty
        return expected


def complete(gram: np.ndarray, grid: np.ndarray, present: np.ndarray) -> Completion:
    """``gram`` is that of all cells, with a first guess, such as each feature's mean, in the absent ones."""
    (n_levels, n_parts), order = grid.shape, grid.ravel()
    absent = np.flatnonzero(~present)
    level_of, part_of = np.divmod(np.argsort(order), n_parts)
    centring = np.eye(n_levels) - 1 / n_levels
    by_level, by_part, weights = centring, np.eye(n_parts), np.zeros((len(absent), len(present)))
    scale = np.diagonal(gram).mean() * _RIDGE  # until A and B have one, nothing is taken to be uncertain
    for round_ in range(_MOST_ROUNDS):
        precision = by_level[np.ix_(level_of[absent], level_of)] * by_part[np.ix_(part_of[absent], part_of)]
        # A part without any sample has no mean to go by, and keeps its guess.
        inverse = np.linalg.pinv(precision[:, absent], rcond=1e-10, hermitian=True)
        before, weights = weights, -inverse @ precision
        weights[np.arange(len(absent)), absent] += 1
        completion = Completion(absent, weights, inverse if round_ else inverse * scale)
        if np.abs(weights - before).max() < _SETTLED:
            break
        cells = completion.expected(gram)[np.ix_(order, order)].reshape(n_levels, n_parts, n_levels, n_parts)
        levels = centring @ np.einsum("apbq,pq->ab", cells, by_part) @ centring / n_parts
        by_level = centring @ _inverse(levels + np.trace(levels) / n_levels**2) @ centring
        by_part = _inverse(np.einsum("apbq,ab->pq", cells, by_level) / max(n_levels - 1, 1))
    return completion


def _inverse(covariance: np.ndarray) -> np.ndarray:
    ridge = max(_RIDGE * np.diagonal(covariance).mean(), 1e-150)
    return np.linalg.inv(covariance + ridge * np.eye(len(covariance)))


def mode_gram(gram: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The Gram matrix of a mode's unfolding, from that of the cells."""
    return gram[grid[:, None, :], grid[None, :, :]].sum(axis=-1)
