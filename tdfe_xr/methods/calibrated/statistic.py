"""The score: a moderated t, net of the hidden factors as far as they can be trusted.

    t = (b - k L g) / sqrt((1 + k g^2) (w net^2 + (1 - w) plain^2))

k is the share of a loading that is real, and the terms in g are summed over the factors. plain^2 is the
moderated variance of R, and net^2 that of R without the factors. w is the factors' trust, averaged by the
feature's squared loadings. With no trust, g and w are 0, and t is the plain moderated t. For several
tested directions the score is the length of their t values.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.methods.calibrated import constants, factors
from tdfe_xr.methods.calibrated.groups import GroupNoise, fit_group_noise
from tdfe_xr.methods.calibrated.leverage import Leverage, fit_leverage
from tdfe_xr.methods.calibrated.moderation import Prior, Variance, fit_prior
from tdfe_xr.methods.calibrated.rotation import Rotated, sum_of_squares
from tdfe_xr.methods.linear.solver import Solver


class RowScores(NamedTuple):
    """Each row's score and its degrees of freedom, and its first effect with a standard error."""

    t: np.ndarray
    df: np.ndarray
    effect: np.ndarray
    standard_error: np.ndarray


@dataclass(frozen=True)
class Hidden:
    """U, g, the trust in each factor, and the prior of the variances net of the factors.

    ``df`` is a complete row's residual degrees of freedom.
    """

    vectors: np.ndarray
    imbalance: np.ndarray
    trust: np.ndarray
    loadings: factors.LoadingPrior
    prior: Prior
    df: float

    def remove(self, rotated: Rotated, squares: np.ndarray, plain: Variance) -> tuple[Rotated, Variance]:
        """The rows with b and the effect net of the factors, and the variance that goes with them."""
        loadings, net_squares, net_df = _split(rotated, squares, self.vectors, self.df)
        net = self.prior.moderate(net_squares, net_df, rotated.means)
        sizes = np.square(loadings)
        trust = np.dot(sizes, self.trust) / np.maximum(np.dot(sizes, np.ones(len(self.trust))), 1e-300)
        real = self.loadings.real_share(sizes / net.value[:, None])
        leak = np.dot(loadings * real, self.imbalance)
        leaky = sum_of_squares(self.imbalance)
        variance = Variance(
            (plain.value + trust * (net.value - plain.value)) * (1 + np.dot(real, leaky)) / (1 + leaky.sum()),
            1 / (trust / net.df + (1 - trust) / plain.df),
        )
        # The loadings carry noise of their own into the effects.
        widening = np.linalg.cholesky(np.eye(leak.shape[1]) + self.imbalance.T @ self.imbalance)
        adjusted = rotated._replace(
            along=np.dot(rotated.along - leak, np.linalg.inv(widening).T),
            effects=rotated.effects[:, :1] - (rotated.unit * leak[:, 0])[:, None],
            unit=rotated.unit * widening[0, 0],
        )
        return adjusted, variance


@dataclass(frozen=True)
class Statistic:
    """All that the features share. With a prior alone, it is the plain moderated t."""

    prior: Prior
    groups: GroupNoise | None = None
    leverage: Leverage | None = None
    hidden: Hidden | None = None

    def __call__(self, rotated: Rotated) -> RowScores:
        if self.groups is not None:
            rotated = self.groups.even_out(rotated)
        squares = sum_of_squares(rotated.residuals)
        variance = plain = self.prior.moderate(squares, rotated.df, rotated.means)
        if self.hidden is not None:
            rotated, variance = self.hidden.remove(rotated, squares, plain)
        if self.leverage is not None:
            variance = self.leverage.correct(variance, rotated, plain)
        noise, along = noise_of(rotated, variance), rotated.along
        size = along[:, 0] if along.shape[1] == 1 else np.sqrt(sum_of_squares(along))
        return RowScores(size / noise, variance.df, rotated.effects[:, 0], rotated.unit * noise)


def noise_of(rotated: Rotated, variance: Variance) -> np.ndarray:
    """Each row's SD. Reads vary at least as coin tosses do, however well a few of them agree."""
    return np.sqrt(np.maximum(variance.value, rotated.least_variance))


def _split(rotated: Rotated, squares: np.ndarray, vectors: np.ndarray, df: float) -> tuple[Any, Any, Any]:
    """L, and the sum of squares and degrees of freedom that are left beside it.

    A row with gaps sees only its share of each factor. The rest of the factor stays in its noise.
    """
    # Each factor's loadings lie together, since NumPy is slow along a short last axis.
    loadings, seen = (vectors.T @ rotated.residuals.T).T, rotated.df / df
    left = np.maximum(squares - sum_of_squares(loadings), 0)
    if np.ndim(seen):
        loadings /= np.sqrt(np.maximum(seen, 1 / df))[:, None]
    return loadings, left, seen * (df - vectors.shape[1])


def fit_statistic(
    rotated: Rotated, prior: Prior, solver: Solver, n_factors: int | None
) -> tuple[Statistic, float]:
    """Fit the model to testable rows, in ascending order of their means, from their plain ``prior``.

    Also gives the share of all residual variance by which the first component exceeds an even part.
    """
    groups = fit_group_noise(rotated, prior, solver)
    rotated = groups.even_out(rotated)
    squares = sum_of_squares(rotated.residuals)
    prior = fit_prior(squares, rotated.df, rotated.means, rotated.most_prior_df)
    plain = prior.moderate(squares, rotated.df, rotated.means)

    most = max(n_factors or 0, constants.MOST_FACTORS)
    vectors, power, total = factors.principal_components(
        rotated.residuals / noise_of(rotated, plain)[:, None], most
    )
    lead = max(float(power[0] / total) - 1 / solver.df, 0.0) if len(power) else 0.0
    if n_factors is None:
        n_factors = factors.count_factors(power, total, len(squares), int(np.median(rotated.df)))
    vectors = vectors[:, :n_factors]
    hidden = _fit_hidden(rotated, squares, vectors, solver.df) if vectors.size else None
    return Statistic(prior, groups, fit_leverage(rotated, plain, solver), hidden), lead


def _fit_hidden(rotated: Rotated, squares: np.ndarray, vectors: np.ndarray, df: float) -> Hidden:
    def net_of(vectors: np.ndarray) -> tuple[np.ndarray, Prior, Variance]:
        loadings, net_squares, net_df = _split(rotated, squares, vectors, df)
        prior = fit_prior(net_squares, net_df, rotated.means, rotated.most_prior_df)
        return loadings, prior, prior.moderate(net_squares, net_df, rotated.means)

    # Features of a strong factor look noisy at first; once it is out they get their full weight.
    noise = noise_of(rotated, net_of(vectors)[2])[:, None]
    vectors = factors.principal_components(rotated.residuals / noise, vectors.shape[1])[0]
    loadings, prior, net = net_of(vectors)
    noise = noise_of(rotated, net)[:, None]
    imbalance, trust = factors.fit_imbalance(
        loadings / noise, rotated.along / noise, df, float(np.median(net.df))
    )
    return Hidden(vectors, imbalance, trust, factors.fit_loading_prior(loadings / noise), prior, df)
