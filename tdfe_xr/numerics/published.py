"""The paper's scores: each feature's entry in the chosen feature vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdfe_xr import schema
from tdfe_xr.numerics.blocks import Columns, Rows, Tile, scan
from tdfe_xr.numerics.factorize import Preparation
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


def score(rows: Rows, scorer: Scorer) -> Columns:
    """Score, effect and mean signal of every feature, and whether it is the same in every sample."""
    specs = dict.fromkeys((schema.SCORE, schema.EFFECT, schema.MEAN), rows.float_dtype)
    return scan(rows.without_depth(), scorer, {**specs, FLAT: bool}, label="Scoring").columns
