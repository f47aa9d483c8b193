"""What the residuals show of the samples: their quality, and factors that the design does not name."""

from typing import NamedTuple

import numpy as np
from scipy import special

from tdfe_xr.numerics.hosvd import lengths, thin_root

K = dict(qdiv=3, qmax=20, edge=1.0, weights=True, offset=True, bound=True, deatt=0.0, scale=0, tukey=4.685, rounds=2)


def sample_weights(residuals: np.ndarray, design: np.ndarray) -> np.ndarray:
    """Each sample's precision, from rows of residuals whose variance is about 1."""
    squares = np.minimum(residuals**2, 25).mean(axis=0) if False else np.einsum("ij,ij->j", residuals, residuals) / len(residuals)
    free = np.maximum(1 - lengths(design.T) ** 2, 0)
    guard = 50 / len(residuals) + 1e-3
    scale = squares.sum() / free.sum()
    return (free + guard) / (squares / scale + guard)


def leading_factors(residuals: np.ndarray, df: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The directions in which rows of residuals vary more than independent noise would, and all variances."""
    root = thin_root(residuals.T)
    power = lengths(root) ** 2 / len(residuals)
    left = np.cumsum(power[::-1])[::-1] / np.maximum(df - np.arange(len(power)), 1)
    edge = (1 + np.sqrt(df / len(residuals))) ** 2 * (1 + 2 / len(residuals) ** (2 / 3))  # Marchenko-Pastur
    stands_out = power[:most] > left[:most] * edge * K["edge"]
    count = int(np.argmin(np.append(stands_out, False)))
    return root[:, :count] / lengths(root[:, :count]), power / left[0]


def biweight_fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Tukey's robust regression: the coefficients, and the residuals' robust SD."""
    coefficients = np.zeros(x.shape[1])
    left = y
    for _ in range(12):
        scale = max(float(np.median(np.abs(left))) / 0.6745, 1e-12)
        weights = np.maximum(1 - (left / (K["tukey"] * scale)) ** 2, 0) ** 2
        weighted = x.T * weights
        step = np.linalg.lstsq(weighted @ x, weighted @ left, rcond=None)[0]
        coefficients += step
        change = x @ step
        left = left - change
        if change @ change < 1e-5 * scale**2 * len(y):
            break
    return coefficients, scale
