"""What the residuals show of the samples: their quality, and factors that the design does not name."""

import numpy as np
from scipy import special

from tdfe_xr.numerics.hosvd import lengths, thin_root
from tdfe_xr.numerics.linear import Solver

_TUKEY = 4.685
_BY_CHANCE = 0.001  # two-sided P below which a factor's imbalance is not put down to chance
_MOST_LUCK = 100  # caps the F ratio, which with 1 or 2 degrees of freedom would excuse any difference
_CLEAR_LOADING = 4  # in units of noise


def precisions(residuals: np.ndarray, design: np.ndarray, seen: np.ndarray | float) -> np.ndarray:
    """Each sample's relative precision, from rows of residuals whose variance is about 1.

    ``design`` is orthonormal, and ``seen`` is the share of rows that have each sample.
    """
    squares = lengths(residuals) ** 2 / len(residuals)
    expected = np.maximum(1 - lengths(design.T) ** 2, 0) * seen
    guard = 20 / len(residuals) + 1e-3  # pulls toward 1 where there is little to go on
    weights = (expected + guard) / (squares * expected.sum() / max(squares.sum(), 1e-300) + guard)
    return weights / np.exp(np.log(weights).mean())


def excess_noise(
    residuals: np.ndarray, means: np.ndarray, solver: Solver, seen: np.ndarray | float, trend: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Knots over the mean, and there the tested directions' SD over the residuals'. Rows ascend by mean.

    One weight for each sample cannot hold at every level: a shallow one is noisy at low counts only.
    """
    parts = np.array_split(np.arange(len(means)), np.clip(len(means) // 600, 1, 10) if trend else 1)
    tested = lengths(solver.basis[:, -solver.tested :].T) ** 2
    free = 1 - lengths(solver.basis.T) ** 2
    variances = np.array(
        [1 / precisions(residuals[part[0] : part[-1] + 1], solver.basis, seen) for part in parts]
    )
    ratios = (variances @ tested / tested.sum()) / (variances @ free / free.sum())
    return np.array([means[part].mean() for part in parts]), np.sqrt(ratios)


def leading_factors(residuals: np.ndarray, df: int, most: int) -> tuple[np.ndarray, float]:
    """The directions in which rows of residuals vary more than independent noise would.

    Also the share of all variance by which the first exceeds an even part.
    """
    root = thin_root(residuals.T)
    power = lengths(root) ** 2
    noise = np.cumsum(power[::-1])[::-1] / np.maximum(df - np.arange(len(power)), 1)
    edge = (1 + np.sqrt(df / len(residuals))) ** 2 * (1 + 2 / len(residuals) ** (2 / 3))  # Marchenko-Pastur
    count = int(np.argmin(np.append(power[:most] > noise[:most] * edge, False)))
    lead = float(power[0] / power.sum() - 1 / df) if len(power) else 0.0
    return root[:, :count] / lengths(root[:, :count]), lead


def chance_imbalance(df: int) -> float:
    """The largest coefficient that a factor is taken to have by chance."""
    return float(special.stdtrit(df, 1 - _BY_CHANCE / 2) / np.sqrt(df))


def chance_sd(lead: float, df: int) -> float:
    """The largest SD of t that chance could give: that of a split which follows the first factor."""
    return float(np.sqrt(1 + max(lead, 0.015 / df) * min(special.fdtri(1, df, 0.999), _MOST_LUCK)))


def robust_sd(t: np.ndarray) -> float:
    """The SD that Gaussian values with this median size would have."""
    return max(float(np.partition(np.abs(t), len(t) // 2)[len(t) // 2]) / 0.6745, 1e-12)


def common_shift(effects: np.ndarray, noise: np.ndarray) -> float:
    """The nearest peak of the effects' density: where the features that do not differ lie."""
    shift, precision = 0.0, noise**-2
    for _ in range(8):
        weights = np.exp((effects - shift) ** 2 * precision / -3) * precision
        shift += weights @ (effects - shift) / max(weights.sum(), 1e-300)
    return float(shift)


def imbalance(loadings: np.ndarray, effects: np.ndarray, df: int) -> np.ndarray:
    """Regress the features' effects on their loadings, both in units of noise, by Tukey's biweight."""
    x = np.ascontiguousarray(loadings.T)
    # Small loadings are mostly noise and would flatten the slope, so clear ones lead the fit.
    instruments = x * x * x / (x * x + _CLEAR_LOADING**2)
    # At first a feature may stray as far as its loadings could take it by chance. Otherwise the features
    # of a strong, sparse factor would all be outliers, and the factor would never be removed.
    slack = lengths(x) ** 2 / df
    slopes, left = np.zeros(len(x)), effects
    for step in range(12):
        room = 1 + slack * 0.25**step
        strays = left / np.sqrt(room)
        scale = robust_sd(strays)
        weighted = instruments * (np.maximum(1 - (strays / (_TUKEY * scale)) ** 2, 0) ** 2 / room)
        change = np.linalg.lstsq(weighted @ x.T, weighted @ left, rcond=None)[0]
        slopes += change
        moved = change @ x
        left = left - moved
        if step > 2 and moved @ moved < 1e-3 * scale**2 * len(effects):
            break
    return slopes
