"""Each bin's total over the samples, against the background.

A total is the same however the reads are divided among files, and needs no replicates.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns, Rows, Tile, scan, scattered
from tdfe_xr.methods.factorize import Decomposed, row_means
from tdfe_xr.methods.marks.background import Background, fit_background
from tdfe_xr.methods.sd import Search, SortedScores
from tdfe_xr.methods.significance import Null, Scores, Settings
from tdfe_xr.methods.transform import Transform

_TOTAL = "total"
_FIT_BINS = 2**20


@dataclass(frozen=True)
class MarkScores(Scores):
    """Scores that are standard Gaussian in the background. Only high ones are of interest."""

    statistic = schema.BACKGROUND

    def may_be_hollow(self) -> bool:
        return True  # small counts lie in clumps

    def search(self, ranked: SortedScores) -> Search:
        return ranked.search(ranked.roughness)

    def optimised(self, search: Search, settings: Settings) -> float:
        return 1.0  # the background's fit has set the width

    def tails(self, rows: slice, null: Null) -> tuple[np.ndarray, np.ndarray]:
        log_p = special.log_ndtr(np.divide(self.columns[schema.SCORE][rows], -null.sd, dtype=float))
        return np.exp(log_p), log_p

    def conclude(self, pvalues: np.ndarray, search: Search, null: Null) -> dict[str, Any]:
        if null.settings.hidden_factors or null.settings.min_effect:
            raise ValueError(
                "hidden_factors= and min_effect= belong to the test of a difference, and a constant "
                "component compares no samples. Leave them out, or give a contrast."
            )
        return {}


def score(data: Decomposed) -> MarkScores:
    """The scores, with each bin's level as its ``effect`` and ``mean_signal``."""
    present, dtype = np.asarray(data.loadings.any(axis=1)), data.rows.float_dtype
    visit = partial(_store_totals, data.transform, present)
    columns = scan(
        data.rows.without_depth(), visit, {_TOTAL: float, schema.MEAN: dtype}, label="Scoring"
    ).columns
    totals = columns.pop(_TOTAL)
    covered = np.flatnonzero(totals == totals)
    background = fit_background(totals[covered[scattered(len(covered), _FIT_BINS)]])
    visit = partial(_store_scores, background)
    columns |= scan(Rows(totals[:, None]), visit, {schema.SCORE: dtype}, label="Scoring").columns
    columns[schema.EFFECT] = columns[schema.MEAN].copy()
    direction = (present / np.sqrt(present.sum()))[:, None]
    return MarkScores(columns, direction, 1, {schema.BACKGROUND: vars(background)})


def _store_totals(transform: Transform, present: np.ndarray, tile: Tile, out: Columns) -> None:
    """A missing value is taken to be like the others, at its own sample's depth."""
    values, factors = tile.values[:, present] / np.float64(transform.unit), transform.size_factors[present]
    gaps = np.isnan(values)
    totals = np.nansum(values, axis=1) * np.where(
        gaps.any(axis=1), factors.sum() / np.maximum(~gaps @ factors, 1e-300), 1
    )
    is_empty = totals == 0
    out[_TOTAL][:] = np.where(is_empty, np.nan, totals)
    out[schema.MEAN][:] = np.where(is_empty, np.nan, transform.scale(row_means(values / factors, gaps)))


def _store_scores(background: Background, tile: Tile, out: Columns) -> None:
    totals, which = np.unique(tile.values[:, 0], return_inverse=True)  # counts have few values
    out[schema.SCORE][:] = background.z(totals)[which]
