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
from tdfe_xr.methods.kinds import are_whole
from tdfe_xr.methods.marks.background import Background, fit_background
from tdfe_xr.methods.sd import Search, SortedScores
from tdfe_xr.methods.significance import Null, Scores, Scoring, Settings
from tdfe_xr.methods.transform import Transform

_TOTAL, _SEEN = "total", "seen"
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


def scoring(data: Decomposed, directions: np.ndarray) -> Scoring:
    """The pass for the totals. A bin's ``effect`` is its level, as is its ``mean_signal``."""
    dtype = data.rows.float_dtype

    def finish(columns: Columns) -> MarkScores:
        totals, seen = columns.pop(_TOTAL), columns.pop(_SEEN)
        if seen.min() < seen.max():  # a missing value is taken to be like the others, at its sample's depth
            filled = totals * seen.max() / np.maximum(seen, 1e-300)
            totals = np.rint(filled) if are_whole(np.nan_to_num(totals)) else filled
        covered = np.flatnonzero(totals == totals)
        background = fit_background(totals[covered[scattered(len(covered), _FIT_BINS)]])
        visit = partial(_store_scores, background)
        columns |= scan(Rows(totals[:, None]), visit, {schema.SCORE: dtype}, label="Scoring").columns
        columns[schema.EFFECT] = columns[schema.MEAN].copy()
        return MarkScores(columns, directions, 1, {schema.BACKGROUND: vars(background)})

    specs = {_TOTAL: float, _SEEN: np.float32, schema.MEAN: dtype}
    return Scoring(data.rows.without_depth(), partial(_store_totals, data.transform), specs, finish)


def _store_totals(transform: Transform, tile: Tile, out: Columns) -> None:
    """Each total, and the sum of the size factors of the samples that it has."""
    values, factors = tile.values / np.float64(transform.unit), transform.size_factors
    gaps, totals = np.isnan(values), np.nansum(values, axis=1)
    out[_TOTAL][:], out[_SEEN][:] = np.where(totals == 0, np.nan, totals), ~gaps @ factors
    out[schema.MEAN][:] = np.where(totals == 0, np.nan, transform.scale(row_means(values / factors, gaps)))


def _store_scores(background: Background, tile: Tile, out: Columns) -> None:
    totals, which = np.unique(tile.values[:, 0], return_inverse=True)  # counts have few values
    out[schema.SCORE][:] = background.z(totals)[which]
