"""Vectors that the tested features have not helped to build.

A component follows the noise of the features that it was found in, so testing those on it would select some
where there is no programme at all. Each fold of the features is therefore tested on the vector that the other
folds give, and each layer on the pattern of the other layers.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import linalg, special

from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import Columns, Rows, Tile, scan

FOLDS = 10  # each is tested on a vector from nine tenths of the features
MOST_BASIS = 512  # a bound on work: the vectors that the folds' Gram matrices are taken in
BY_CHANCE = 0.01  # the P at which a layer is taken to follow a pattern, as for the edge of noise
_HALVINGS = 50


def fold_grams(
    rows: Rows, cells_of: Callable[[Tile], np.ndarray], folds: np.ndarray, grid: np.ndarray, basis: np.ndarray
) -> np.ndarray:
    """Each fold's Gram matrix of a mode, in the coordinates of ``basis``. ``cells_of`` prepares a tile."""
    visit = partial(_visit, cells_of, folds, grid, basis)
    return scan(rows.without_depth(), visit, label="Splitting the features").total


def _visit(
    cells_of: Callable[[Tile], np.ndarray],
    folds: np.ndarray,
    grid: np.ndarray,
    basis: np.ndarray,
    tile: Tile,
    out: Columns,
) -> np.ndarray:
    values, own = cells_of(tile), folds[tile.start : tile.start + len(tile.values)]
    runs = [values[own == fold][:, grid.T].reshape(-1, len(grid)) @ basis for fold in range(FOLDS)]
    return np.array([run.T @ run for run in runs])


def leading_without(total: np.ndarray, grams: np.ndarray, count: int) -> list[np.ndarray]:
    """For each fold, the leading ``count`` vectors of the other folds."""
    wanted = [max(len(total) - count, 0), len(total) - 1]
    return [linalg.eigh(total - gram, subset_by_index=wanted)[1][:, ::-1] for gram in grams]


def aligned(vector: np.ndarray, others: np.ndarray, place: int, n_real: int) -> np.ndarray:
    """The other folds' form of the component at ``place``, where the first ``n_real`` hold all above noise.

    Real components of like strength mix, so the vector is projected on them all. Among those of noise, that
    would give back the vector itself.
    """
    kept = others[:, :n_real] if place < n_real else others[:, [min(place, others.shape[1] - 1)]]
    projected = kept @ (kept.T @ vector)
    return projected / max(np.linalg.norm(projected), 1e-300)


def overfit_beyond(power: np.ndarray, place: int, rows: int) -> float:
    """How far a score is still inflated by the vectors past `MOST_BASIS`, to first order."""
    rest = power[MOST_BASIS:]
    return 1 + float((rest / np.maximum(power[place] - rest, rest / np.sqrt(rows))).sum() / rows)


def pattern_in(vector: np.ndarray, root: np.ndarray) -> np.ndarray:
    """The other layers' form of a component: its projection on their leading vectors, ``root``.

    Those weaker than its best match count less. In full, they would turn it toward this layer's own patterns.
    """
    others, power = hosvd.unit_columns(root), hosvd.lengths(root) ** 2
    overlaps = others.T @ vector
    projected = others @ (overlaps * np.minimum(power / power[np.abs(overlaps).argmax()], 1))
    return projected / max(np.linalg.norm(projected), 1e-300)


def chance_of_following(loadings: np.ndarray, patterns: Sequence[np.ndarray]) -> np.ndarray:
    """The P that a layer would vary as much along each pattern, with its samples shuffled.

    That is the P that a sum of weighted squares of Gaussians is above 0, by the saddlepoint approximation
    (Kuonen, 1999, Biometrika 86, 929-935), which holds far into the tail with few samples too.
    """
    centred, columns = loadings - loadings.mean(axis=0), np.column_stack(patterns)
    columns = columns - columns.mean(axis=0)
    found = np.square(centred.T @ columns).sum(axis=0) / np.maximum(np.square(columns).sum(axis=0), 1e-300)
    df = len(centred) - 1
    power = np.pad(hosvd.lengths(hosvd.thin_root(centred))[:df] ** 2, (0, df))[:df]
    weights = (power[:, None] - found) / max(power.max(), 1e-300)
    low, high = np.zeros(len(found)), 0.5 / np.maximum(weights.max(axis=0), 1e-12)
    for _ in range(_HALVINGS):  # toward the point at which the cumulant function is least
        point = (low + high) / 2
        rises = (weights / (1 - 2 * point * weights)).sum(axis=0) > 0
        low, high = np.where(rises, low, point), np.where(rises, point, high)
    room = 1 - 2 * point * weights
    depth = np.sqrt(np.maximum(np.log(room).sum(axis=0), 1e-12))
    curvature = np.maximum(point * np.sqrt(2 * np.square(weights / room).sum(axis=0)), 1e-300)
    return np.where(depth > 1e-3, special.ndtr(-depth - np.log(curvature / depth) / depth), 1.0)
