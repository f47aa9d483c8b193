"""The rows of a result that a report shows. However long the data, they are read once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns, Tile, scan, scattered
from tdfe_xr.steps.results import strongest_rows
from tdfe_xr.steps.stored import marks, state
from tdfe_xr.steps.stored.fit import Fit

MOST_PLOTTED = 100_000  # scattered features in a cloud, beside the strongest
_SURVEY_VALUES, _SURVEY_ROWS = 2**23, (1024, 2**16)
_STRONGEST_PLOTTED = 20_000
_FEWEST_READ = 40  # for the heatmap


class Excerpt(NamedTuple):
    """A result cut to its ``strongest`` rows, with their data in memory, and to its ``plotted`` ones."""

    strongest: xr.Dataset
    plotted: xr.Dataset


class Survey(NamedTuple):
    """Scattered rows to judge the samples by, and for abundances each sample's total over all rows."""

    tile: Tile
    totals: np.ndarray | None


def excerpts(fits: Sequence[xr.Dataset], n_rows: int) -> tuple[list[Excerpt], Survey]:
    """For results of the same data: each one's excerpt, and the survey."""
    first = Fit(fits[0])
    if not any(state.is_cut(first.dataset)):
        marks.check_values(first)
    size, dim = len(first.x), str(first.x.dims[0])
    survey = survey_rows(first)
    strengths = (fit.variables[schema.NEG_LOG10_P].values for fit in fits)
    tops = [strongest_rows(strength, max(n_rows, _STRONGEST_PLOTTED)) for strength in strengths]
    listed = [np.sort(top[: max(n_rows, _FEWEST_READ)]) for top in tops]
    rows = np.unique(np.concatenate([survey, *listed]))
    is_summed = first.transform.takes_logs and not state.is_cut(first.dataset)[0]
    totals, _, tile = scan(state.rows_of(first.x), _totals if is_summed else None, pick=rows)

    def part(wanted: np.ndarray) -> Tile:
        places = np.searchsorted(rows, wanted)
        return Tile(tile.values[places], None if tile.depth is None else tile.depth[places])

    found = []
    for fit, top, own in zip(fits, tops, listed, strict=True):
        shown = np.union1d(scattered(size, MOST_PLOTTED), top)
        plotted = _cut(fit, dim, shown)
        strongest = _with_data(plotted.isel({dim: np.searchsorted(shown, own)}), part(own))
        found.append(Excerpt(strongest, plotted))
    return found, Survey(part(survey), totals)


def survey_rows(fit: Fit) -> np.ndarray:
    """Scattered rows that have signal. A transcriptome's are all taken, since few genes tell the sex."""
    rows = scattered(len(fit.x), 4 * _SURVEY_ROWS[1])
    rows = rows[fit.dataset.variables[schema.HAS_SIGNAL].values[rows]]
    return rows[scattered(len(rows), int(np.clip(_SURVEY_VALUES // len(fit.present), *_SURVEY_ROWS)))]


def _totals(tile: Tile, out: Columns) -> np.ndarray:
    totals = np.ones(len(tile.values)) @ tile.values
    return np.nansum(tile.values, axis=0, dtype=float) if np.isnan(totals).any() else totals


def _cut(fit: xr.Dataset, dim: str, rows: np.ndarray) -> xr.Dataset:
    """These rows' statistics and annotations in memory, with zeros for the data. Rows keep their numbers."""
    x = fit[schema.DATA]
    wide = [name for name, variable in fit.variables.items() if dim in variable.dims and variable.ndim > 1]
    narrow = fit.drop_vars(wide)
    # Dask is slow to pick many rows, and one variable at a time is little to hold.
    long = {name: variable for name, variable in narrow.variables.items() if variable.dims == (dim,)}
    taken = {name: variable.compute()[rows] for name, variable in long.items()}
    cut = narrow.drop_vars(list(long)).assign_coords(
        {name: taken[name] for name in long if name in fit.coords}
    )
    cut = cut.assign({name: taken[name] for name in long if name not in fit.coords})
    if dim not in cut.coords and not set(schema.POSITION) <= set(cut.coords):
        cut = cut.assign_coords({dim: rows})
    return cut.assign({schema.DATA: (x.dims, np.broadcast_to(0.0, (len(rows), *x.shape[1:])))})


def _with_data(fit: xr.Dataset, tile: Tile) -> xr.Dataset:
    x = fit[schema.DATA]
    fit = fit.assign({schema.DATA: (x.dims, tile.values.reshape(x.shape))})
    return (
        fit
        if tile.depth is None
        else fit.assign_coords({schema.DEPTH: (x.dims, tile.depth.reshape(x.shape))})
    )
