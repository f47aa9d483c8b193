"""What the residuals show of the samples: their quality, and factors that the design does not name."""

import numpy as np
from scipy import special

from tdfe_xr.numerics.hosvd import lengths, thin_root

_TUKEY = 4.685
_BY_CHANCE = 0.003  # two-sided P below which a factor's imbalance is not put down to chance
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
    return float(np.sqrt(1 + max(lead, 0.1 / df) * special.fdtri(1, df, 0.999)))


def imbalance(
    loadings: np.ndarray, effects: np.ndarray, df: int, intercept: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """Regress the features' effects on their loadings, both in units of noise, by Tukey's biweight.

    Gives the coefficients, and the robust SD of the t values that they leave.
    """
    count = loadings.shape[1]
    x = np.array(loadings.T if intercept is None else np.vstack([loadings.T, intercept.T]), order="C")
    # Small loadings are mostly noise and would flatten the slope, so clear ones lead the fit.
    instruments = x.copy()
    instruments[:count] *= x[:count] ** 2 / (x[:count] ** 2 + _CLEAR_LOADING**2)
    # At first a feature may stray as far as its loadings could take it by chance. Otherwise the features
    # of a strong, sparse factor would all be outliers, and the factor would never be removed.
    slack = lengths(x[:count]) ** 2 / df
    coefficients, left = np.zeros(len(x)), effects
    for step in range(12):
        room = 1 + slack * 0.25**step
        strays = left**2 / room
        variance = max(float(np.partition(strays, len(strays) // 2)[len(strays) // 2]) / 0.455, 1e-24)
        weighted = instruments * (np.maximum(1 - strays / (_TUKEY**2 * variance), 0) ** 2 / room)
        change = np.linalg.lstsq(weighted @ x.T, weighted @ left, rcond=None)[0]
        coefficients += change
        moved = change @ x
        left = left - moved
        if step > 2 and moved @ moved < 1e-3 * variance * len(effects):
            break
    return coefficients, float(np.sqrt(variance / (1 + coefficients[:count] @ coefficients[:count])))
