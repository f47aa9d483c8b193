"""Sums of each sample's raw values, by which a later pass knows the data that were decomposed.

Plain sums are equal in normalised data, so each sample is also summed against two combinations of all
samples, the *probes*. No sum depends on the order of the rows, and a sample's probe weights are stored
beside its sums, so reordering either axis of a result changes nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdfe_xr.messages import StaleFit, listing

PROBES = 2  # a contrast in which every sample has its own weight, and the mean
_RUN = 512  # rows that are added up in the data's own precision


@dataclass(frozen=True)
class Sums:
    """Each sample's sum and its products with the probes (samples x 3), and how many values are missing."""

    values: np.ndarray
    gaps: int

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.values + other.values, self.gaps + other.gaps)


def new_probes(samples: int, dtype: Any) -> np.ndarray:
    """Samples x probes. Their type sets the precision of the sums."""
    contrast = (np.arange(samples) * 0.6180339887498949) % 1
    contrast -= contrast.mean()
    contrast /= np.linalg.norm(contrast) or 1
    return np.column_stack([contrast, np.full(samples, 1 / samples)]).astype(dtype)


def sums_of(values: np.ndarray, probes: np.ndarray) -> Sums:
    """The sums of some rows, from two thin products. A missing value counts as 0."""
    with np.errstate(over="ignore", invalid="ignore"):
        values, gaps = values.astype(probes.dtype, copy=False), 0
        weights = np.ones((1 + PROBES, len(values)), probes.dtype)
        np.matmul(probes.T, values.T, out=weights[1:])
        if np.isnan(weights[-1]).any():
            missing = np.isnan(values)
            gaps = int(np.count_nonzero(missing))
            signed = np.fmin.reduce(values, axis=None) < 0
            values = np.where(missing, 0, values) if signed else np.fmax(values, 0)  # fmax has no branches
            np.matmul(probes.T, values.T, out=weights[1:])
        whole = len(values) // _RUN * _RUN
        runs = weights[:, :whole].reshape(len(weights), -1, _RUN).swapaxes(0, 1)
        total = (runs @ values[:whole].reshape(-1, _RUN, len(probes))).sum(axis=0, dtype=float)
        return Sums((total + weights[:, whole:] @ values[whole:]).T, gaps)


@dataclass
class Checksums:
    """What a pass over unchanged data must find. ``ids`` gives the samples' names, for the error."""

    probes: np.ndarray
    expected: Sums
    ids: Callable[[], Any]
    have_passed: bool = False

    def verify(self, found: Sums, rows: int) -> None:
        """Refuse sums that differ by more than another order of adding them could explain."""
        expected = self.expected.values
        with np.errstate(over="ignore", invalid="ignore"):
            tolerance = self._tolerance(rows)
            # Sums that overflowed in the first place say nothing.
            moved = ~(np.abs(found.values - expected) <= tolerance) & np.isfinite(tolerance)
        if moved.any() or found.gaps != self.expected.gaps:
            # One changed sample moves the probes of all, so only the plain sums can name it.
            named = np.asarray(self.ids())[moved[:, 0]]
            whose = f"the values of sample {listing(named, 6)}" if len(named) else "the values"
            raise StaleFit(f"{whose} changed after they were decomposed")
        self.have_passed = True

    def _tolerance(self, rows: int) -> np.ndarray:
        """Rounding is bounded by the lengths of the two vectors in each product."""
        products, precision = self.expected.values[:, 1:], max(float(np.finfo(self.probes.dtype).eps), 1e-14)
        squares = np.abs((self.probes * products).sum(axis=0))
        sample = np.sqrt(np.abs(products[:, -1]).max() + squares[0])
        weights = np.sqrt([rows, *squares])
        probe_error = np.array([0, 1, 1]) * 4 * np.sqrt(len(products)) * sample
        return precision * sample * (_RUN / 2 * weights + probe_error)
