"""Data without programmes: every feature keeps its values, in an order of its own."""

from functools import partial
from typing import Any

import numpy as np

from tdfe_xr.engine.blocks import Rows, Tile, map_rows


def shuffled(rows: Rows, grid: np.ndarray, present: np.ndarray, seed: int) -> list[Any]:
    """The values and any depth, with the levels of the grid's mode shuffled; lazy if they are."""
    both = [part.reshape(rows.shape) for part in (rows.values, rows.depth) if part is not None]
    width, side_by_side = rows.shape[1], np.concatenate(both, axis=1)
    moved = map_rows(
        Rows(side_by_side), partial(_shuffle, grid, present, seed), width * len(both), "Shuffling"
    )
    return [moved[:, at * width : (at + 1) * width].reshape(rows.values.shape) for at in range(len(both))]


def _shuffle(grid: np.ndarray, present: np.ndarray, seed: int, tile: Tile) -> np.ndarray:
    # One order serves all parts, so that a donor's samples stay together as far as its holes allow.
    keys = np.random.default_rng([seed, tile.start]).random((len(tile.values), len(grid)))
    order = np.tile(np.arange(len(present)), (len(keys), 1))
    for cells in grid.T:
        seen = present[cells]
        order[:, cells[seen]] = cells[seen][np.argsort(keys[:, seen], axis=1)]
    values = tile.values.reshape(len(keys), -1, len(present))
    return np.take_along_axis(values, order[:, None], axis=2).reshape(len(keys), -1)
