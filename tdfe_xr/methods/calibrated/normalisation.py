"""Where the features that do not differ lie, which is what size factors should bring to zero.

A median of ratios is pulled along by changes in one direction. But features that do not differ all share
one effect, so they make a peak as narrow as their noise, whereas real changes spread out. The sharpest
peak of the effects' density is therefore the null, even where it holds a minority.

Real contrasts give a peak with long tails. If most features change and their effects make a plateau, with
tails shorter than a Gaussian's, either edge could be the null. Only outside knowledge can settle that.
"""

import numpy as np
from scipy import special

from tdfe_xr.engine.blocks import scattered
from tdfe_xr.messages import warn
from tdfe_xr.methods.calibrated import constants
from tdfe_xr.methods.calibrated.rotation import sum_of_squares

_QUANTILES = np.array([0.025, 0.25, 0.75, 0.975])
_GAUSSIAN_TAILS = special.ndtri(_QUANTILES[3]) / special.ndtri(_QUANTILES[2])


def common_shift(along: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The null's place along each tested direction, with a warning if the data cannot settle it.

    The search starts where the size factors put it, unless one peak is clearly the sharpest.
    """
    precise = np.argsort(variances, kind="stable")[: (len(variances) + 1) // 2]
    rows = precise[scattered(len(precise), constants.PEAK_ROWS)]
    effects, noise = along[rows], variances[rows]
    by_size = np.argsort(sum_of_squares(effects), kind="stable")
    candidates = effects[by_size[scattered(len(rows), constants.PEAK_CANDIDATES)]]
    response = _response(effects, noise, candidates)
    sharpness, errors = response.mean(axis=1), response.std(axis=1) / np.sqrt(len(rows))
    best = np.argmax(sharpness)
    elsewhere = sum_of_squares(candidates - candidates[best]) > constants.CLEARLY**2 * np.median(noise)
    leads = sharpness[best] - sharpness > constants.CLEARLY * np.hypot(errors, errors[best])
    shift = nearest_peak(along, variances, candidates[best] * leads[elsewhere].all())
    rows = scattered(len(along), constants.PEAK_ROWS)
    _check_settled(along[rows], variances[rows], shift)
    return shift


def _response(effects: np.ndarray, variances: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Places x features. The mean over the features is the share of them that has exactly that effect.

    A kernel as wide as the noise, less one of twice the width, is blind to a smooth density.
    """
    dims = effects.shape[1]
    distances = (np.square(effects - places[:, None]).sum(axis=-1) / variances).astype(np.float32)
    of_pure_noise = 2 ** (-dims / 2) - 5 ** (-dims / 2)
    return (np.exp(distances / -2) - np.exp(distances / -8) / 2**dims) / of_pure_noise


def nearest_peak(along: np.ndarray, variances: np.ndarray, start: np.ndarray | float = 0.0) -> np.ndarray:
    """Climb to the centre of the nearest peak, by Welsch's robust mean."""
    shift, precision = np.zeros(along.shape[1]) + start, 1 / variances
    anchor = np.median(precision)  # one feature's weight, so that the search stays put where none is near
    for _ in range(constants.PEAK_ROUNDS):
        weights = np.exp(sum_of_squares(along - shift) * precision / -(constants.WELSCH**2)) * precision
        shift = (weights @ along + anchor * shift) / (weights.sum() + anchor)
    return shift


def _check_settled(effects: np.ndarray, variances: np.ndarray, shift: np.ndarray) -> None:
    """Warn if few features lie at the null, and the others make a plateau rather than tails around it."""
    lowest, low, high, highest = np.quantile(effects, _QUANTILES, axis=0)
    is_plateau = (highest - lowest < _GAUSSIAN_TAILS * (high - low)).any()
    if is_plateau and _response(effects, variances, shift[None]).mean() < constants.FEW_UNCHANGED:
        warn(
            "Most features change, so the data cannot settle which are unchanged, and a shift of many in "
            "one direction may show as a change of the rest in the other. If you have spike-ins or library "
            "sizes, pass them to decompose as size_factors=."
        )
