"""Hidden factors: patterns among the samples that many features follow, and that the design does not name.

The factors U are the leading principal components of R / s, and L = R U holds each feature's loadings. A
factor is never quite balanced between the groups. Its imbalance g leaks into the effects:

    b = true effect + L g + noise.

Chance alone gives g the variance 1 / df. A robust regression of b on L estimates it. But real effects
move the same pathways as the factors, so that estimate's error is far above the regression's own:

    error = SIGNAL_ALONG_FACTOR * excess / load + (1 + load) / (m load^2),

for m features. ``load`` is the mean of (L / s)^2, less the 1 that noise adds. ``excess`` is how far the
variance of what the regression leaves exceeds Student's, among the features of that factor. Each factor
is then trusted as far as its estimate is precise, and is one that chance could give:

    trust = 1 / (1 + df error) * P / (P + PAST_CHANCE),    g = trust * estimate,

where P is the chance of so large an imbalance. Sparse signal gives a trust near 1, and the factor is
removed. Dense signal gives a trust near 0, and the factor stays part of the noise. Nothing switches.

Real loadings
-------------
A loading is measured with noise, which the removal of a factor carries into the effect. Features that do
not follow the factor should not pay for that. In units of noise, each factor's loadings z are fitted as a
mixture of two Gaussians about 0, of variances v >= 1. The true loading then has the posterior mean k z, and
about the variance k, where k is the posterior mean of 1 - 1 / v.

References
----------
Leek and Storey (2007). Capturing heterogeneity in gene expression studies by surrogate variable analysis.
PLoS Genetics 3, e161.

Wang, Zhao, Hastie and Owen (2017). Confounder adjustment in multiple hypothesis testing. Annals of
Statistics 45, 1863-1894.
"""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy import special

from tdfe_xr.engine import krylov
from tdfe_xr.engine.blocks import scattered
from tdfe_xr.engine.hosvd import lengths, thin_root
from tdfe_xr.engine.streams import MANY_SAMPLES
from tdfe_xr.methods.calibrated import constants
from tdfe_xr.methods.calibrated.rotation import sum_of_squares


def principal_components(residuals: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, float]:
    """Up to ``count`` leading unit vectors over the samples, and the sums of squares: each's, and all."""
    if residuals.shape[1] <= MANY_SAMPLES:
        root = thin_root(residuals.T)
        power = lengths(root) ** 2
        return root[:, :count] / np.sqrt(power[:count]), power[:count], float(power.sum())
    single = residuals.astype(np.float32)
    start = krylov.random_block(single.shape[1], 2 * count)
    *_, found = islice(
        krylov.estimates(lambda block: single.T @ (single @ block), start, count), constants.FACTOR_PASSES
    )
    return np.linalg.qr(found.vectors.astype(float))[0], found.values, float(sum_of_squares(residuals).sum())


def count_factors(power: np.ndarray, total: float, rows: int, df: int) -> int:
    """How many components pass the Marchenko-Pastur edge of the noise that is left beside them."""
    most = min(int(df * constants.FACTOR_SHARE_OF_DF), constants.MOST_FACTORS)
    noise = (total - np.cumsum(power) + power) / np.maximum(df - np.arange(len(power)), 1)
    edge = (1 + np.sqrt(df / rows)) ** 2 * (1 + 2 / rows ** (2 / 3))  # the second is its sampling error
    return int(np.argmin(np.append(power[:most] > noise[:most] * edge, False)))


def fit_imbalance(
    loadings: np.ndarray, along: np.ndarray, df: float, student_df: float
) -> tuple[np.ndarray, np.ndarray]:
    """g (factors x tested directions) and each factor's trust, from L and b in units of noise."""
    rows, n_directions = along.shape
    load = np.maximum(np.square(loadings).mean(axis=0) - 1, 1e-9)
    estimate = robust_slopes(loadings, along, df)

    left = sum_of_squares(along - loadings @ estimate) / (n_directions + np.square(estimate).sum())
    order = np.argsort(left)
    weight = np.cumsum((_instruments(loadings) * loadings)[order], axis=0)
    medians = left[order[(weight < weight[-1] / 2).sum(axis=0)]]
    excess = np.maximum(medians / special.fdtri(n_directions, student_df, 0.5) - 1, 0)

    error = constants.SIGNAL_ALONG_FACTOR * excess / load + (1 + load) / (rows * load**2)
    by_chance = special.fdtrc(n_directions, df, sum_of_squares(estimate) * df / n_directions)
    trust = by_chance / (by_chance + constants.PAST_CHANCE) / (1 + df * error)
    return estimate * trust[:, None], trust


def _instruments(loadings: np.ndarray) -> np.ndarray:
    """Small loadings are mostly noise and would flatten the slope, so clear ones lead the fit."""
    squares = np.square(loadings)
    return loadings * squares / (squares + constants.CLEAR_LOADING**2)


def robust_slopes(loadings: np.ndarray, along: np.ndarray, df: float) -> np.ndarray:
    """Regress b on L by Tukey's biweight, so that the features that truly differ count for nothing."""
    x = np.ascontiguousarray(loadings.T)
    instruments = _instruments(x)
    # At first a feature may stray as far as its loadings could take it by chance. Otherwise the features
    # of a strong, sparse factor would all be outliers, and the factor would never be removed.
    slack = lengths(x) ** 2 / df
    n_directions = along.shape[1]
    cut = special.chdtri(n_directions, special.chdtrc(1, constants.TUKEY**2)) / special.chdtri(
        n_directions, 0.5
    )
    slopes, left = np.zeros((len(x), n_directions)), along
    for round_ in range(constants.REGRESSION_ROUNDS):
        room = 1 + slack / 4**round_
        strays = sum_of_squares(left) / room
        median = max(np.partition(strays, len(strays) // 2)[len(strays) // 2], 1e-24)
        weighted = instruments * (np.maximum(1 - strays / (cut * median), 0) ** 2 / room)
        slopes = np.linalg.lstsq(weighted @ x.T, weighted @ along, rcond=None)[0]
        left = along - loadings @ slopes
    return slopes


@dataclass(frozen=True)
class LoadingPrior:
    """For each factor: the two variances, and the share of the features that has the wider."""

    narrow: np.ndarray
    wide: np.ndarray
    wide_share: np.ndarray

    def chance_of_wide(self, squares: np.ndarray) -> np.ndarray:
        """Features x factors, from the squares of z. Single precision is several times faster."""
        at_zero = special.logit(self.wide_share) + np.log(self.narrow / self.wide) / 2
        half_odds = squares * ((1 / self.narrow - 1 / self.wide) / 4) + at_zero / 2
        return 0.5 + 0.5 * np.tanh(half_odds, dtype=np.float32)

    def real_share(self, squares: np.ndarray) -> np.ndarray:
        """k, from the squares of z."""
        return 1 - 1 / self.narrow + self.chance_of_wide(squares) * (1 / self.narrow - 1 / self.wide)


def fit_loading_prior(loadings: np.ndarray) -> LoadingPrior:
    """Expectation-maximisation, from a start at pure noise beside twice the mean square."""
    squares = np.square(loadings[scattered(len(loadings), constants.MIXTURE_ROWS)], order="F")
    ones = np.ones(squares.shape[1])
    prior = LoadingPrior(ones, 2 * np.maximum(squares.mean(axis=0), 1), ones / 2)
    for _ in range(constants.MIXTURE_ROUNDS):
        chances = prior.chance_of_wide(squares).astype(float)
        # Each part also has one feature of pure noise, so that neither is ever empty.
        narrow, wide = (
            np.maximum((np.einsum("ij,ij->j", part, squares) + 1) / (part.sum(axis=0) + 1), 1)
            for part in (1 - chances, chances)
        )
        prior = LoadingPrior(narrow, wide, (chances.sum(axis=0) + 1) / (len(squares) + 2))
    return prior
