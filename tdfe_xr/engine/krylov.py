"""The leading eigenvectors of a Gram matrix that is never formed, by block Lanczos.

Each step is one pass over the data, which multiplies a block of vectors. All blocks so far span a Krylov
space, whose best vectors approach the leading ones far sooner than those of the last block alone.

References
----------
Musco and Musco (2015). Randomized block Krylov methods for stronger and faster approximate singular value
decomposition. Advances in Neural Information Processing Systems 28.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from tdfe_xr.engine.hosvd import lengths, thin_root

_NEGLIGIBLE = 1e-5  # of a product's length: what single precision leaves of a direction that is spanned


class Estimate(NamedTuple):
    """Eigenvalues, largest first, their unit vectors, and the length of each one's residual."""

    values: np.ndarray
    vectors: np.ndarray
    residuals: np.ndarray


def random_block(size: int, width: int) -> np.ndarray:
    """A start that is the same on every call."""
    return np.random.default_rng(0).standard_normal((size, min(width, size)), np.float32)


def estimates(
    times_gram: Callable[[np.ndarray], np.ndarray], start: np.ndarray, count: int
) -> Iterator[Estimate]:
    """The leading ``count`` after each product. It ends when the matrix has no more directions."""
    basis, inner = np.empty((len(start), 0), np.float32), np.empty((0, 0))
    block = _orthonormal(start, 0.0)
    while width := block.shape[1]:
        basis, product = np.hstack([basis, block]), times_gram(block).astype(np.float32)
        size, inner = lengths(product).max(), np.pad(inner, (0, width))
        for _ in range(2):  # once leaves rounding errors along the strongest directions
            overlaps = basis.T @ product
            product -= basis @ overlaps
            inner[:, -width:] += overlaps
        values, turn = (part[..., ::-1][..., :count] for part in np.linalg.eigh(inner, "U"))
        turn = turn.astype(np.float32)
        yield Estimate(values, basis @ turn, lengths(product @ turn[-width:]))
        block = _orthonormal(product, size * _NEGLIGIBLE)
        block = _orthonormal(block - basis @ (basis.T @ block), 0.5)


def _orthonormal(columns: np.ndarray, shortest: float) -> np.ndarray:
    root = thin_root(columns.astype(float))
    sizes = lengths(root)
    return (root[:, sizes > shortest] / sizes[sizes > shortest]).astype(np.float32)
