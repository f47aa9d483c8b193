"""Effects and mean signals beside the published scores: the axes of the paper's MA plot, Eqs. (15), (16)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.linear.columns import indicators
from tdfe_xr.methods.transform import Transform

FLAT = "flat"  # the column that marks features which are the same in every sample


@dataclass(frozen=True)
class Effects:
    """Each column of ``groups`` averages some samples.

    The effect is the sum of their levels times ``weights``, or without weights the range of the levels.
    """

    transform: Transform
    groups: np.ndarray
    weights: np.ndarray | None

    @cached_property
    def _averages(self) -> np.ndarray:
        """Rows that average all samples, then each group."""
        return np.vstack([np.full(len(self.groups), 1 / len(self.groups)), self.groups.T])

    @cached_property
    def readers(self) -> np.ndarray:
        """Rows that give the normalised levels, and last an arbitrary one that sums to zero."""
        probe = np.cos(np.arange(len(self.groups)) ** 2)
        return np.vstack(
            [self._averages * self.transform.gains, (probe - probe.mean()) / self.transform.unit]
        )

    def store(
        self, values: np.ndarray, has_signal: np.ndarray, gaps: np.ndarray | None, out: Columns
    ) -> None:
        """Fill the columns of a prepared tile."""
        if gaps is None:
            return self.store_read(self.readers @ values.T, has_signal, out)
        seen = self._averages @ ~gaps.T
        levels = self.readers[:-1] @ np.where(gaps, 0.0, values).T / np.where(seen > 0, seen, np.nan)
        out[FLAT][:] = np.fmax.reduce(values, axis=1) == np.fmin.reduce(values, axis=1)
        self._store_levels(levels, has_signal, out)

    def store_read(self, read: np.ndarray, has_signal: np.ndarray, out: Columns) -> None:
        """Fill the columns of complete rows, from their products with the `readers`."""
        # Only a row that is the same in every sample is blind to the last reader.
        out[FLAT][:] = np.abs(read[-1]) <= 1e-14 * np.abs(read[0])
        self._store_levels(read[:-1], has_signal, out)

    def _store_levels(self, levels: np.ndarray, has_signal: np.ndarray, out: Columns) -> None:
        if not has_signal.all():
            levels[:, ~has_signal] = np.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            levels = self.transform.scale(levels)
            out[schema.MEAN][:], groups = levels[0], levels[1:]
            out[schema.EFFECT][:] = np.ptp(groups, axis=0) if self.weights is None else self.weights @ groups


def compared_groups(model: Model | None, samples: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Columns that average the groups whose levels the effect compares, and their weights in it."""
    if model is None:
        return np.full((samples, 1), 1 / samples), np.ones(1)
    centred, weights = model.contrasts - model.contrasts.mean(axis=0), None
    if model.groups is None:  # a trend or a component: its high side and its low side
        sides = np.hstack([np.maximum(centred, 0), np.maximum(-centred, 0)])
    else:
        sides = indicators(model.groups)
    sides /= sides.sum(axis=0)
    if centred.shape[1] == 1:
        heights = sides.T @ centred[:, 0]
        heights -= heights.mean()
        weights = heights / (heights @ heights)
    return model.over_samples(sides, samples), weights
