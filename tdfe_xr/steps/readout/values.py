"""Some rows of a result's data, on the scale that they are compared on."""

import numpy as np

from tdfe_xr.engine.blocks import Rows, Tile, scan
from tdfe_xr.engine.lazy import is_lazy
from tdfe_xr.methods.transform import Transform
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

_FEW_ROWS = 256  # so few that most chunks of lazy data need not be read


def transformed(transform: Transform, tile: Tile) -> np.ndarray:
    """A tile's transformed values, as a new array. A value without reads is missing."""
    values = transform.apply(tile.values)
    if tile.depth is not None:
        values[~(tile.depth > 0)] = np.nan
    return values


def picked(fit: Fit, rows: np.ndarray) -> Tile:
    """Some rows, which ascend, as they were given."""
    data = state.rows_of(fit.x)
    if is_lazy(data.values) and 0 < len(rows) <= _FEW_ROWS:
        data = Rows(data.values[rows], None if data.depth is None else data.depth[rows])
        rows = np.arange(len(rows))
    return scan(data, pick=rows).picked
