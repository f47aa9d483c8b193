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
from tdfe_xr.methods.significance import Null, Scores, Settings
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


def score(data: Decomposed) -> MarkScores:
    """The scores, with each bin's level as its ``effect`` and ``mean_signal``."""
    dtype, factors = data.rows.float_dtype, data.transform.size_factors
    specs = {_TOTAL: float, _SEEN: float, schema.MEAN: dtype}
    seen, columns, _ = scan(
        data.rows.without_depth(), partial(_store_totals, data.transform), specs, label="Scoring"
    )
    totals, present = columns.pop(_TOTAL), seen > 0
    if not data.preparation.complete:  # a missing value is taken to be like the others, at its sample's depth
        filled = totals * factors[present].sum() / np.maximum(columns[_SEEN], 1e-300)
        totals = np.ceil(filled - 1e-6) if are_whole(np.nan_to_num(totals)) else filled
    del columns[_SEEN]
    covered = np.flatnonzero(totals == totals)
    background = fit_background(totals[covered[scattered(len(covered), _FIT_BINS)]])
    visit = partial(_store_scores, background)
    columns |= scan(Rows(totals[:, None]), visit, {schema.SCORE: dtype}, label="Scoring").columns
    columns[schema.EFFECT] = columns[schema.MEAN].copy()
    direction = (present / np.sqrt(present.sum()))[:, None]
    return MarkScores(columns, direction, 1, {schema.BACKGROUND: vars(background)})


def _store_totals(transform: Transform, tile: Tile, out: Columns) -> np.ndarray:
    """Also the size factors behind each total. Returns how many values each sample has."""
    values, factors = tile.values / np.float64(transform.unit), transform.size_factors
    gaps, totals = np.isnan(values), np.nansum(values, axis=1)
    out[_TOTAL][:], out[_SEEN][:] = np.where(totals == 0, np.nan, totals), ~gaps @ factors
    out[schema.MEAN][:] = np.where(totals == 0, np.nan, transform.scale(row_means(values / factors, gaps)))
    return (~gaps).sum(axis=0)


def _store_scores(background: Background, tile: Tile, out: Columns) -> None:
    totals, which = np.unique(tile.values[:, 0], return_inverse=True)  # counts have few values
    out[schema.SCORE][:] = background.z(totals)[which]
