"""Covariates and hidden factors taken out of values, by a regression beside what is tested."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tdfe_xr.methods.calibrated import factors
from tdfe_xr.methods.linear.columns import basis, residual

FIXED = 1e-7  # the penalty of a fixed term: enough to leave the tested groups what the two have in common
_BATCH_VALUES = 2**22


@dataclass(frozen=True)
class Removal:
    """Each row is fitted on all ``columns`` with their ridge ``penalties``, and loses those ``removed``.

    A row gains the ``gap_penalties`` by the share of its values that is missing. Few values fit any factor.
    """

    columns: np.ndarray
    penalties: np.ndarray
    gap_penalties: np.ndarray
    removed: np.ndarray

    @cached_property
    def _solution(self) -> np.ndarray:
        return np.linalg.solve(self.columns.T @ self.columns + np.diag(self.penalties), self.columns.T)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        gaps = np.isnan(values)
        filled = np.where(gaps, 0.0, values)
        slopes, gapped = filled @ self._solution.T, np.flatnonzero(gaps.any(axis=1))
        step = max(_BATCH_VALUES // self.columns.size, 1)
        for at in range(0, len(gapped), step):  # a row with gaps has a design of its own
            rows = gapped[at : at + step]
            grams = (self.columns.T * ~gaps[rows, None, :]) @ self.columns
            penalties = self.penalties + gaps[rows].mean(axis=1)[:, None] * self.gap_penalties
            grams += penalties[..., None] * np.eye(len(self.penalties))
            slopes[rows] = np.linalg.solve(grams, (filled[rows] @ self.columns)[..., None])[..., 0]
        return values - slopes[:, self.removed] @ self.columns[:, self.removed].T


def hidden_factors(
    values: np.ndarray, design: np.ndarray, tested: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Samples x factors: the residuals' leading components, each with its trusted imbalance along ``tested``.

    ``design`` has every column of the model, and ``tested`` is orthonormal. Also gives the variance of
    noise over that of each factor's loadings.
    """
    gaps, design = np.isnan(values), basis(design)
    means = np.where(gaps, 0, values).sum(axis=1) / np.maximum((~gaps).sum(axis=1), 1)
    centred = np.where(gaps, 0, values - means[:, None])
    residuals, df = residual(centred.T, design).T, len(design) - design.shape[1]
    count = min(count, df - 1)
    vectors = np.empty((len(design), 0))
    if count < 1:
        return vectors, np.empty(0)
    for _ in range(2):  # features of a strong factor look noisy until it is out
        variances = np.square(residual(residuals.T, vectors)).sum(axis=0) / (df - vectors.shape[1])
        noise = np.sqrt((df * variances + 4 * np.median(variances)) / (df + 4) + 1e-300)[:, None]
        vectors = factors.principal_components(residuals / noise)[0][:, :count]
    loadings = residuals @ vectors / noise
    imbalance = factors.fit_imbalance(loadings, centred @ tested / noise, df, df + 4)[0]
    return vectors + tested @ imbalance.T, 1 / np.maximum(np.square(loadings).mean(axis=0) - 1, 0.01)
