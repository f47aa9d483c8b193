"""Components when donors are resampled.

A quarter of the donors is left out, and the components are found again. A component's stability is the mean
correlation of its scores with those of its best match. Donors are not drawn with replacement, since two
copies of one would make a component of their shared noise.
"""

from collections.abc import Callable, Iterator

import numpy as np

from tdfe_xr.engine import hosvd
from tdfe_xr.methods.choice import CONSTANT

Masks = Iterator[np.ndarray]

KEPT = 0.75
FEWEST_UNITS = 4


def resamples(units: np.ndarray, count: int, seed: int) -> Masks:
    """Masks over the members of these units, which are numbered from 0."""
    size, rng = units.max() + 1, np.random.default_rng(seed)
    for _ in range(count if size >= FEWEST_UNITS else 0):
        yield rng.permutation(size)[units] < round(KEPT * size)


def leading(root: np.ndarray, count: int) -> np.ndarray:
    """The first unit vectors of a matrix's columns."""
    return hosvd.unit_columns(hosvd.thin_root(root)[:, :count])


def stability(
    vectors: np.ndarray, masks: Masks, refit: Callable[[np.ndarray], np.ndarray], are_cut: bool
) -> np.ndarray:
    """``refit`` gives the vectors of a resample. ``are_cut`` if those are of the resampled mode itself."""
    is_constant, found = hosvd.constancy(vectors) > CONSTANT, []
    for mask in masks:
        pair = vectors[mask] if are_cut else vectors, refit(mask)
        centred = [part - part.mean(axis=0) for part in pair]
        cosines, correlations = (np.abs(_unit(own).T @ _unit(again)) for own, again in (pair, centred))
        correlations[:, hosvd.constancy(pair[1]) > CONSTANT] = 0
        found.append(np.where(is_constant, cosines.max(axis=1), correlations.max(axis=1)))
    return np.minimum(np.mean(found, axis=0), 1) if found else np.full(vectors.shape[1], np.nan)


def _unit(columns: np.ndarray) -> np.ndarray:
    return columns / np.maximum(hosvd.lengths(columns), 1e-300)
