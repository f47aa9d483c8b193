"""A donor's samples as one value: their projection on a pattern over the parts, such as the cell types."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tdfe_xr.methods.linear.columns import indicators


@dataclass(frozen=True)
class Pool:
    """Each sample's unit and part, and each part's entry in the pattern.

    Each part is first centred over the units, so that a unit which lacks one is not set apart by that. A flat
    pattern then gives the units' means, and any other half the difference between its two sides.
    """

    units: np.ndarray
    parts: np.ndarray
    pattern: np.ndarray

    @cached_property
    def _entries(self) -> np.ndarray:
        """For each sample, what a value of 1 in its unit adds to it."""
        return (self.pattern * np.abs(self.pattern).sum() / (self.pattern @ self.pattern))[self.parts]

    def _sums(self, values: np.ndarray) -> np.ndarray:
        return (self._adder @ values.T).T

    @cached_property
    def _adder(self) -> Any:
        from scipy import sparse

        return sparse.csr_array((np.ones(len(self.units)), (self.units, np.arange(len(self.units)))))

    def __call__(self, values: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, Any]:
        """Rows x units by weighted least squares, and their weights, which are 1 where the samples' are."""
        in_part, seen = (
            np.sign(indicators(self.parts)),
            np.ones((1, len(self.parts))) if weights is None else weights,
        )
        means = (values * seen) @ in_part / np.maximum(seen @ in_part, 1e-300)
        totals = self._sums(seen * self._entries**2)
        pooled = self._sums((values - means @ in_part.T) * (seen * self._entries)) / np.maximum(
            totals, 1e-300
        )
        return pooled, None if weights is None else totals / np.maximum(
            self._sums(self._entries[None] ** 2), 1e-300
        )

    def spread(self, columns: np.ndarray) -> np.ndarray:
        """Columns over the units, as the columns over the samples that pool to them."""
        return columns[self.units] * self._entries[:, None]
