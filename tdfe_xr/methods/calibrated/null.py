"""The null distribution of the scores: its SD, its far tail, and its share of the features.

SD
--
The histogram of 1 - P is flattest at some SD, as in the paper and in Efron's empirical null. But many small
real effects widen the scores just as a split along an unremoved factor does. So the SD in use lies between
1 and the flattest, by how well chance explains the excess variance v = flattest^2 - 1:

    SD^2 = 1 + CHANCE_SHARE v P / (P + PAST_CHANCE).

P is the chance of so wide a split: the tail of chi-square at 1 + v / lead, where ``lead`` is the share of
the residual variance by which the first component exceeds an even part. With very few degrees of freedom
the residuals cannot show that share, so UNSEEN_LEAD / df^2 is added to it. Where samples are independent,
or the groups plainly differ, the SD is 1.

Far tail
--------
P is Student's at t / SD. Among m features, the best P then lies near 1 / m by chance. But a feature with
two states, such as a SNP, can split a few samples by luck and go far beyond. Shuffled labels show how far,
and below 1 / m

    P becomes (m P)^exponent / m,

with the exponent at which the shuffles' best P values are as small as chance should make them. It is kept
a little below 1, since a split along an unseen batch already uses part of the error rate. All this changes
no list of more than 1 / fdr features.

Share
-----
Twice the share of P values above a half estimates the share of features that do not differ.
Benjamini-Hochberg's adjusted P is multiplied by it.

A fixed SD leaves out all three, and P is then Student's.

References
----------
Efron (2004). Large-scale simultaneous hypothesis testing: the choice of a null hypothesis. Journal of the
American Statistical Association 99, 96-104.

Storey, Taylor and Siegmund (2004). Strong control, conservative point estimation and simultaneous
conservative consistency of false discovery rates. Journal of the Royal Statistical Society B 66, 187-205.

McCarthy and Smyth (2009). Testing significance relative to a fold-change threshold is a TREAT.
Bioinformatics 25, 765-771.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from tdfe_xr import schema
from tdfe_xr.methods.calibrated import constants
from tdfe_xr.methods.calibrated.moderation import Variance
from tdfe_xr.methods.calibrated.rotation import Rotated, sum_of_squares
from tdfe_xr.methods.linear.columns import residual
from tdfe_xr.methods.linear.solver import Solver
from tdfe_xr.methods.pvalues import chi_tail, student_log_tail
from tdfe_xr.methods.sd import Search, SortedScores
from tdfe_xr.methods.significance import FLATTEST, Null, Scores, Settings

_EVEN_DEPTH = np.euler_gamma + special.exp1(1)  # the mean of max(-log(m P), 0) for the best of m null P


@dataclass(frozen=True)
class CalibratedScores(Scores):
    """Scores that are Student's t on ``df`` degrees of freedom, once the SD is divided out."""

    statistic = schema.CALIBRATED
    df: np.ndarray
    lead: float
    tail_exponent: float
    is_circular: bool = False  # the direction is that of these features alone, so the scores are no evidence

    def search(self, ranked: SortedScores) -> Search:
        """A noisy curve has its lowest point by luck, so this is the mean of all that are about as low."""
        search = ranked.search(ranked.roughness)
        if search.on_edge:
            return search
        places, squares = np.log(search.candidates), np.nan_to_num(search.objective**2, nan=np.inf)
        # The counts' Poisson noise gives the squared roughness this sampling error.
        least, poisson = squares.min(), ranked.bins / len(ranked.sizes)
        error = np.sqrt(2 * poisson * (2 * least + poisson) / ranked.bins)
        weights = np.exp((least - squares) / error) * np.gradient(places)
        return search._replace(sd=float(np.exp(np.average(places, weights=weights))))

    def optimised(self, search: Search, settings: Settings) -> float:
        return search.sd if settings.sd == FLATTEST else self._bounded(search.sd)

    def _bounded(self, sd: float) -> float:
        return bounded_sd(sd, self.lead, self.n_directions)

    def _student_sd(self, null: Null) -> float:
        return self._bounded(null.sd) if null.settings.sd == FLATTEST else null.sd

    def tails(self, rows: slice, null: Null) -> tuple[np.ndarray, np.ndarray]:
        scores, df, settings = self.columns[schema.SCORE][rows].astype(float), self.df[rows], null.settings
        t = scores * (not self.is_circular) / self._student_sd(null)
        if settings.min_effect:
            log_p = log_p_past(t, df, self.columns[schema.EFFECT][rows].astype(float), settings.min_effect)
        else:
            log_p = student_log_tail(t, self.n_directions, df)
        if settings.is_optimised:
            log_p -= (1 - self.tail_exponent) * np.minimum(log_p + np.log(null.n_tested), 0)
        if settings.sd == FLATTEST:
            log_p = np.maximum(log_p, chi_tail(scores / null.sd, self.n_directions)[1])
        return np.exp(log_p), log_p

    def conclude(self, pvalues: np.ndarray, search: Search, null: Null) -> dict[str, Any]:
        self.columns[schema.EFFECT_SE] *= self._student_sd(null)
        is_default = null.settings.sd is None
        above = np.count_nonzero(pvalues > constants.STOREY_LAMBDA) + 1
        share = constants.NULL_MARGIN * above / (null.n_tested * (1 - constants.STOREY_LAMBDA))
        return {
            "chance_sd": self._bounded(null.flattest_sd),
            "sd_bounded": is_default and f"{null.sd:.2f}" != f"{null.flattest_sd:.2f}",
            "tail_exponent": self.tail_exponent if null.settings.is_optimised else 1.0,
            "null_share": min(share, 1.0) if is_default else 1.0,
        }


def bounded_sd(flattest: float, lead: float, n_directions: int) -> float:
    """The part of the flattest SD that is put down to chance."""
    excess = max(flattest**2 - 1, 0)
    by_chance = special.chdtrc(n_directions, n_directions * (1 + excess / lead))
    return float(
        np.sqrt(1 + constants.CHANCE_SHARE * excess * by_chance / (by_chance + constants.PAST_CHANCE))
    )


def tail_exponent(rotated: Rotated, variance: Variance, solver: Solver, blocks: np.ndarray) -> float:
    """How much of its depth a log P keeps below 1 / m, from the plain moderated t of shuffled labels."""
    along, directions = rotated.along, solver.basis[:, -solver.n_directions :]
    squares = sum_of_squares(along)
    own_marks = (np.sqrt(squares) / variance.value) @ rotated.residuals
    shuffled = _shuffled(directions, solver.basis, solver.exchangeable(blocks), own_marks)
    if not shuffled.size:
        return constants.LARGEST_EXPONENT

    total, coordinates = variance.value * variance.df + squares, np.hstack([rotated.residuals, along])
    columns = np.moveaxis(np.concatenate([shuffled, directions.T @ shuffled], axis=1), -1, 0)
    # Single precision is enough to find each shuffle's best row.
    scaled = (coordinates / np.sqrt(total)[:, None]).astype(np.float32).T
    left = np.ones((len(shuffled), len(along)), np.float32)
    for column in columns.astype(np.float32):
        left -= np.square(column @ scaled)
    # This is Student's log density but for a constant, and so ranks rows of different df nearly as P does.
    best = np.argmin(np.log(np.maximum(left, 1e-6, out=left)) * variance.df.astype(np.float32), axis=1)
    explained, df = np.square((columns * coordinates[best]).sum(axis=-1)).sum(axis=0), variance.df[best]
    least = np.broadcast_to(rotated.least_variance, squares.shape)[best]
    t = np.sqrt(explained / np.maximum((total[best] - explained) / df, least))
    depth = np.maximum(-student_log_tail(t, solver.n_directions, df) - np.log(len(along)), 0).mean()
    return float(min(_EVEN_DEPTH / max(depth, 1e-9), constants.LARGEST_EXPONENT))


def _shuffled(
    directions: np.ndarray, design: np.ndarray, blocks: np.ndarray, marks: np.ndarray
) -> np.ndarray:
    """Shuffles x samples x orthonormal directions: other orders within blocks, free of the nuisance.

    Samples are taken in the order of their ``marks``, so that their order in the table changes nothing.
    """
    blocks = np.unique(blocks, return_inverse=True)[1]
    block_ranks = np.argsort(np.argsort(np.bincount(blocks, marks**2)))[blocks]
    places = np.lexsort((marks, block_ranks))
    draws = np.random.default_rng(0).random((4 * constants.SHUFFLES, len(places)))
    orders = np.empty(draws.shape, dtype=np.intp)
    orders[:, places] = places[np.argsort(block_ranks[places] + draws, axis=1)]
    moved = residual(directions[orders], design[:, : -directions.shape[1]])
    overlaps, sizes = (np.square(part).sum(axis=(1, 2)) for part in (directions.T @ moved, moved))
    signatures = np.square(np.cos(np.argsort(places) ** 2) @ moved).sum(axis=1).round(9)
    first = np.sort(np.unique(signatures, return_index=True)[1])
    kept = first[overlaps[first] < constants.MOST_OVERLAP * sizes[first] - 1e-9][: constants.SHUFFLES]
    vectors, lengths, _ = np.linalg.svd(moved[kept], full_matrices=False)
    return vectors * (lengths > 1e-6)[:, None]


def log_p_past(t: np.ndarray, df: np.ndarray, effect: np.ndarray, min_effect: float) -> np.ndarray:
    """Log P for the hypothesis that the true effect is no larger than ``min_effect``, in either direction."""
    size = np.abs(t)
    threshold = size * np.minimum(min_effect / np.maximum(np.abs(effect), 1e-30), 1e30)
    near, far = (student_log_tail(size + sign * threshold, 1, df) - np.log(2) for sign in (-1, 1))
    near = np.where(size >= threshold, near, np.log1p(-np.exp(near)))
    with np.errstate(invalid="ignore"):  # untested features are NaN
        return np.minimum(np.logaddexp(near, far), 0)


def count_standing_out(scores: np.ndarray, pvalues: np.ndarray, asked: Mapping[str, Any], fdr: float) -> int:
    """How many of the selected features, given here, ``sd="flattest"`` selects too."""
    outlying = chi_tail(scores / asked["flattest_sd"], asked["n_directions"])[0]
    p = np.sort(np.maximum(pvalues, outlying))
    passing = np.flatnonzero(p * asked["n_tested"] < fdr * np.arange(1, len(p) + 1))
    return int(passing[-1]) + 1 if len(passing) else 0
