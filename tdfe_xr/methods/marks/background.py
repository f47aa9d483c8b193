"""The distribution of a bin without the mark, fitted to the lower part of all bins.

Reads are negative binomial, other coverage and ratios are gamma, and logs are Gaussian. Bins of 0 are left
out, since most of them cannot be mapped. The likelihood is that of a histogram that is cut off at the top,
so it does not matter how high the marked bins are. As in Efron's empirical null, they must be a minority.

References
----------
Efron (2004). Large-scale simultaneous hypothesis testing: the choice of a null hypothesis. Journal of the
American Statistical Association 99, 96-104.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tdfe_xr.messages import warn
from tdfe_xr.methods.kinds import are_whole

# Those marked "ablated" have a row in benchmarks/epigenomics.py.
FITTED_SHARE = 0.75  # of the bins, from the lowest; ablated
LEAST_SPREAD = 0.25  # the CV that copy number and mappability give even the deepest input; ablated
_STEPS = 20  # of the histogram
_FEWEST_COUNTS = 3  # two parameters need three steps
_CLUMP = 0.01  # for the warning alone: the share of bins that have one value
_WIDEST = 10.0  # as a CV
_TINY = 1e-290

COUNTS, GAMMA, GAUSSIAN = "negative binomial", "gamma", "Gaussian"


@dataclass(frozen=True)
class Background:
    """``spread`` is the CV of the bins' true rates, or for logs the SD."""

    family: str
    mean: float
    spread: float

    def above(self, x: np.ndarray) -> np.ndarray:
        """The chance of more than x."""
        shape = self.spread**-2
        if self.family == COUNTS:
            return special.betainc(np.floor(x) + 1, shape, self.mean / (self.mean + shape))
        if self.family == GAMMA:
            return special.gammaincc(shape, x * (shape / self.mean))
        return special.ndtr((self.mean - x) / self.spread)

    def z(self, x: np.ndarray) -> np.ndarray:
        """The Gaussian score with the same upper tail. A count is placed in the middle of its step."""
        if self.family == GAUSSIAN:
            return (x - self.mean) / self.spread
        p, shape = self.above(x), self.spread**-2
        if self.family == COUNTS:
            p = (p + self.above(np.maximum(x - 1, 0))) / (2 * self.above(np.zeros(1)))
        log_p = np.log(np.clip(p, _TINY, 1 - 1e-9))
        if (far := p < _TINY).any():  # so far out, the tail falls as its density's exponent does
            rate = np.log1p(shape / self.mean) if self.family == COUNTS else shape / self.mean
            leading = special.xlogy(shape - 1, x[far] * rate) - x[far] * rate - special.gammaln(shape)
            log_p[far] = np.minimum(leading, log_p[far])
        return -special.ndtri_exp(log_p)


def fit_background(totals: np.ndarray) -> Background:
    """The likeliest background of these bins, none of which is 0."""
    from scipy.optimize import minimize

    family = GAUSSIAN if totals.min() < 0 else COUNTS if are_whole(totals) else GAMMA
    tops = np.quantile(totals, np.arange(1, _STEPS + 1) * (FITTED_SHARE / _STEPS), method="lower")
    if family == COUNTS:
        tops = np.append(tops, np.arange(1, _FEWEST_COUNTS + 1))
    edges = np.unique(np.append(-np.inf if family == GAUSSIAN else 0, tops))
    top = edges[-1]
    if family != COUNTS and np.unique(totals, return_counts=True)[1].max() > max(_CLUMP * len(totals), 10):
        warn(
            "These values lie in clumps, as ratios of a few reads do, so the background's tail is uncertain "
            "and many bins may be false. Give read counts, as from over_input(..., as_reads=True), "
            "or wider bins."
        )
    counts = np.diff(np.searchsorted(np.sort(totals), edges, "right"))
    middle, scale = float(np.median(totals)), float(totals.std()) or 1.0

    def at(point: np.ndarray) -> Background:
        if family == GAUSSIAN:
            return Background(family, middle + scale * float(point[0]), scale * float(np.exp(point[1])))
        return Background(family, middle * float(np.exp(point[0])), float(np.exp(point[1])))

    def cost(point: np.ndarray) -> float:
        chances = np.maximum(-np.diff(at(point).above(edges)), _TINY)
        return -float(counts @ np.log(chances / chances.sum())) / counts.sum()

    # A background's mean is below the top of the histogram. Past that, the cut-off would hide any misfit.
    highest = (top - middle) / scale if family == GAUSSIAN else np.log(top / middle)
    bounds = [(-20, highest), (np.log(1e-3 if family == GAUSSIAN else LEAST_SPREAD), np.log(_WIDEST))]
    simplex = [[-0.1, -0.5], [-0.4, -0.5], [-0.1, 0]]
    options = {"initial_simplex": simplex, "xatol": 1e-5, "fatol": 1e-10}
    return at(minimize(cost, simplex[0], method="Nelder-Mead", bounds=bounds, options=options).x)
