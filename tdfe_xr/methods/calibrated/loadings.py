"""How much of a feature's measured loading is real.

A loading is measured with noise, which the removal of a factor carries into the effect. Features that do
not follow the factor should not pay for that. In units of noise, each factor's loadings z are fitted as a
mixture of two Gaussians about 0, of variances v >= 1. The true loading then has the posterior mean k z, and
about the variance k, where k is the posterior mean of 1 - 1 / v.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tdfe_xr.engine.blocks import scattered
from tdfe_xr.methods.calibrated import constants


@dataclass(frozen=True)
class LoadingPrior:
    """For each factor: the two variances, and the share of the features that has the wider."""

    narrow: np.ndarray
    wide: np.ndarray
    wide_share: np.ndarray

    def chance_of_wide(self, squares: np.ndarray) -> np.ndarray:
        """Features x factors, from the squares of z."""
        at_zero = special.logit(self.wide_share) + np.log(self.narrow / self.wide) / 2
        return 0.5 + 0.5 * np.tanh(squares * ((1 / self.narrow - 1 / self.wide) / 4) + at_zero / 2)

    def real_share(self, squares: np.ndarray) -> np.ndarray:
        """k, from the squares of z."""
        return 1 - 1 / self.narrow + self.chance_of_wide(squares) * (1 / self.narrow - 1 / self.wide)


def fit_loading_prior(loadings: np.ndarray) -> LoadingPrior:
    """Expectation-maximisation, from a start at pure noise beside twice the mean square."""
    squares = np.square(loadings[scattered(len(loadings), constants.MIXTURE_ROWS)])
    ones = np.ones(squares.shape[1])
    prior = LoadingPrior(ones, 2 * np.maximum(squares.mean(axis=0), 1), ones / 2)
    for _ in range(constants.MIXTURE_ROUNDS):
        chances = prior.chance_of_wide(squares)
        # Each part also has one feature of pure noise, so that neither is ever empty.
        narrow, wide = (
            np.maximum((np.einsum("ij,ij->j", part, squares) + 1) / (part.sum(axis=0) + 1), 1)
            for part in (1 - chances, chances)
        )
        prior = LoadingPrior(narrow, wide, (chances.sum(axis=0) + 1) / (len(squares) + 2))
    return prior
