"""The paper's scores: each feature's entry in the chosen feature vectors."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tdfe_xr import schema
from tdfe_xr.messages import warn
from tdfe_xr.methods.sd import Search, SortedScores
from tdfe_xr.methods.significance import Null, Scores, Settings
from tdfe_xr.numerics.blocks import Columns, Rows, Tile, scan
from tdfe_xr.numerics.factorize import Preparation
from tdfe_xr.numerics.pvalues import chi_tail
from tdfe_xr.numerics.transform import Transform

FLAT = "flat"


@dataclass(frozen=True)
class Scorer:
    """Scores are the prepared data times ``weights`` (samples x vectors), less ``offsets``.

    Each column of ``groups`` averages some samples. The effect is the first group's level less the
    second's, per ``step``; for more groups the range of the levels, and for one its level.
    """

    preparation: Preparation
    weights: np.ndarray
    offsets: np.ndarray
    transform: Transform
    groups: np.ndarray
    step: float = 1.0

    @cached_property
    def _averages(self) -> np.ndarray:
        """Rows that average all samples, then each group."""
        return np.vstack([np.full(len(self.groups), 1 / len(self.groups)), self.groups.T])

    @cached_property
    def _readers(self) -> np.ndarray:
        """Rows that give the normalised levels, and last an arbitrary one that sums to zero."""
        probe = np.cos(np.arange(len(self.groups)) ** 2)
        return np.vstack(
            [self._averages * self.transform.gains, (probe - probe.mean()) / self.transform.unit]
        )

    def __call__(self, tile: Tile, out: Columns) -> None:
        values, has_signal, gaps = self.preparation(tile)
        scores = self.preparation.product(self.weights, values, has_signal, gaps) - self.offsets
        out[schema.SCORE][:] = scores[:, 0] if scores.shape[1] == 1 else np.linalg.norm(scores, axis=1)

        if gaps is None:
            levels = self._readers @ values.T
            # Only a row that is the same in every sample is blind to the last reader.
            out[FLAT][:] = np.abs(levels[-1]) <= 1e-14 * np.abs(levels[0])
            levels = levels[:-1]
        else:
            seen = self._averages @ ~gaps.T
            levels = self._readers[:-1] @ np.where(gaps, 0.0, values).T / np.where(seen > 0, seen, np.nan)
            out[FLAT][:] = np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)
        if not has_signal.all():
            levels[:, ~has_signal] = np.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            mean, *groups = self.transform.scale(levels)
        out[schema.MEAN][:] = mean
        if len(groups) == 2:
            out[schema.EFFECT][:] = (groups[0] - groups[1]) / self.step
        else:
            out[schema.EFFECT][:] = groups[0] if len(groups) == 1 else np.ptp(groups, axis=0)


@dataclass(frozen=True)
class PublishedScores(Scores):
    """Scores that all share one Gaussian. ``flat`` marks features that are the same in every sample.

    It is None for a direction that compares nothing.
    """

    statistic = schema.PUBLISHED
    flat: np.ndarray | None

    def for_the_fit(self) -> np.ndarray:
        scores = self.columns[schema.SCORE]
        if self.flat is not None and np.count_nonzero(~np.isnan(scores[self.flat])) > len(scores) / 100:
            return scores[~self.flat]  # they say nothing of the noise, and pile up at zero
        return scores

    def may_be_hollow(self) -> bool:
        """Scores of shared signal have their background in one clump just below zero."""
        scores = self.columns[schema.SCORE]
        return self.flat is None and bool((scores < 0).sum() > 3 * (scores > 0).sum())

    def search(self, ranked: SortedScores) -> Search:
        return ranked.search(ranked.sigma_h)

    def optimised(self, search: Search, settings: Settings) -> float:
        if search.on_edge:
            warn(
                "The SD fit failed: the objective's minimum lies on the edge of its range, so the P values "
                "mean little. See .tdfe.pl.sd(), and try sd='naive' or method='calibrated'."
            )
        return search.sd

    def tails(self, rows: slice, null: Null) -> tuple[np.ndarray, np.ndarray]:
        return chi_tail(np.divide(self.columns[schema.SCORE][rows], null.sd, dtype=float), self.n_directions)

    def conclude(self, pvalues: np.ndarray, search: Search, null: Null) -> dict[str, Any]:
        if null.settings.hidden_factors or null.settings.min_effect:
            raise ValueError(
                "hidden_factors= and min_effect= belong to the calibrated test of a difference, and these "
                "scores are the published statistic. Leave them out, or use method='calibrated'."
            )
        return {"sd_fit_failed": search.on_edge and null.settings.is_optimised}


def score(rows: Rows, scorer: Scorer) -> Columns:
    """Score, effect and mean signal of every feature, and whether it is the same in every sample."""
    specs = dict.fromkeys((schema.SCORE, schema.EFFECT, schema.MEAN), rows.float_dtype)
    return scan(rows.without_depth(), scorer, {**specs, FLAT: bool}, label="Scoring").columns
