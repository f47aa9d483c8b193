"""Each sample's noise, and the components that exceed it.

Features are scaled to one variance, so that none can make a component alone. In each part, a sample is then
the sum of a few factors and of noise with a variance of its own, which is how a noisy sample is told from a
programme. Factors are added one by one, for as long as the leading eigenvalue of what they leave, in units of
that noise, passes the edge that m independent rows give in d dimensions,

    ((sqrt(m) + sqrt(d))^2 + 2.02 (sqrt(m) + sqrt(d)) (1 / sqrt(m) + 1 / sqrt(d))^(1/3)) / m,

which chance passes once in a hundred times. Rows are not independent where they are neighbours on the genome,
or one gene in several cell types. So m is their number over the design effect that the folds show.

References
----------
Johnstone (2001). On the distribution of the largest eigenvalue in principal components analysis. Annals of
Statistics 29, 295-327.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from tdfe_xr.engine.hosvd import constancy
from tdfe_xr.methods.choice import CONSTANT
from tdfe_xr.methods.linear.columns import basis, residual

LEAST_NOISE = 0.1  # of the median sample's; a factor that rests on one sample could otherwise explain it all
_CHANCE, _TRACY_WIDOM = 0.01, 2.02
_ROUNDS, _PROBES = 6, 24  # bounds on work
_MOST_LEVELS = 1024  # past which the leading eigenvector is found by iteration


class Part(NamedTuple):
    """Features x the ``levels`` that one part has, and each feature's fold."""

    rows: np.ndarray
    levels: np.ndarray
    folds: np.ndarray


class Evidence(NamedTuple):
    """Each component's variance in units of noise, the ``edge`` of chance, and whether it is ``above``."""

    ratio: np.ndarray
    edge: np.ndarray
    above: np.ndarray


def edge_of(rows: float, dims: float) -> float:
    """The largest eigenvalue of noise, over the mean one."""
    root_m, root_d = np.sqrt(rows), np.sqrt(dims)
    return (root_m + root_d) * (root_m + root_d + _TRACY_WIDOM * (1 / root_m + 1 / root_d) ** (1 / 3)) / rows


def double_centred(values: np.ndarray) -> np.ndarray:
    """Less the means of features and of samples. A gap is 0, and its sample's other values make up for it."""
    seen = values == values
    for axis in (1, 0):
        counts = np.maximum(seen.sum(axis=axis, keepdims=True), 1)
        values = np.where(seen, values, 0.0)
        values -= seen * (values.sum(axis=axis, keepdims=True) / counts)
    return values * np.sqrt(len(values) / counts)


class _Fitted:
    """One part's rows at unit variance, with its samples' ``variances`` as far as they have been fitted."""

    def __init__(self, part: Part, nuisance: np.ndarray) -> None:
        self.levels, self.nuisance = part.levels, basis(nuisance[part.levels])
        rows, self.variances = residual(part.rows.T, self.nuisance).T, np.ones(len(part.levels))
        varies = np.einsum("ij,ij->i", rows, rows) > 1e-20
        self.rows, self.folds, self.gram = rows[varies], part.folds[varies], None
        for _ in range(2):  # a very noisy sample would decide the scale of every row
            self.rows /= np.sqrt(np.square(self.rows) @ (1 / self.variances) / len(self.levels))[:, None]
            self.refit(np.empty((len(nuisance), 0)))

    def _design(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns, and what gives their coefficients by weighted least squares."""
        design, roots = np.hstack([self.nuisance, factors[self.levels]]), self.variances**-0.5
        return design, np.linalg.pinv(design * roots[:, None], rcond=1e-8) * roots

    def times_gram(self, columns: np.ndarray) -> np.ndarray:
        if self.gram is not None:
            return self.gram @ columns
        return self.rows.T @ (self.rows @ columns) / max(len(self.rows), 1)

    def refit(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Update the variances, and give this part's terms of each level's normal equations."""
        design, to_coefficients = self._design(factors)
        products = self.times_gram(to_coefficients.T)
        inner, known = to_coefficients @ products, self.nuisance.shape[1]
        squares = np.square(self.rows).mean(axis=0) if self.gram is None else np.diagonal(self.gram)
        left = squares - ((2 * products - design @ inner) * design).sum(axis=1)
        free = 1 - (design * to_coefficients.T).sum(axis=1)
        self.free = np.clip(free, 0, 1)
        variances = np.where(free > 1e-3, left / np.maximum(free, 1e-3), self.variances)
        self.variances = np.maximum(variances, max(LEAST_NOISE * np.median(variances), 1e-12))
        weights = len(self.rows) / self.variances[:, None]
        right = products[:, known:] - self.nuisance @ inner[:known, known:]
        return weights[:, :, None] * inner[known:, known:], weights * right

    def left_of(self, factors: np.ndarray) -> "_Left":
        roots = self.variances[:, None] ** -0.5
        return _Left(self, roots, basis(self._design(factors)[0] * roots))


class _Left(NamedTuple):
    """What the orthonormal ``fitted`` columns leave of a part, in units of noise."""

    part: _Fitted
    roots: np.ndarray
    fitted: np.ndarray

    def excess(self, columns: np.ndarray) -> np.ndarray:
        """The covariance of what is left, less that of noise, times these columns."""
        free = residual(columns, self.fitted)
        return residual(self.roots * self.part.times_gram(self.roots * free), self.fitted) - free


@dataclass(frozen=True)
class Noise:
    """The fit: its parts, how many factors passed the edge, and whether more might have."""

    parts: list[_Fitted]
    n_factors: int
    is_cut_short: bool
    edge: float

    def precisions(self) -> np.ndarray:
        """Of the first part's samples, with a median of 1.

        Samples that the factors rest on flatter each other, so as far as they do, none counts as more precise
        than the median.
        """
        relative, free = self.parts[0].variances / np.median(self.parts[0].variances), self.parts[0].free
        return 1 / np.maximum(relative, free * relative + 1 - free)

    def evidence(self, vectors: np.ndarray) -> Evidence:
        """Of the components that pass the edge, only as many are above noise as there are factors.

        A noisy sample's own component passes it, by the little that it takes of a strong programme.
        """
        ratio, weight = np.zeros(vectors.shape[1]), 0
        for part in self.parts:
            left = part.left_of(vectors[:, :0])
            patterns = residual(vectors[part.levels] * left.roots, left.fitted)
            sizes = np.maximum(np.square(patterns).sum(axis=0), 1e-300)
            ratio += len(part.rows) * (1 + (patterns * left.excess(patterns)).sum(axis=0) / sizes)
            weight += len(part.rows)
        ratio = np.where(constancy(vectors) > CONSTANT, np.nan, ratio / max(weight, 1))
        ranks = np.argsort(np.argsort(-np.nan_to_num(ratio), kind="stable"))
        above = (ratio > self.edge) & ((ranks < self.n_factors) | self.is_cut_short)
        return Evidence(ratio, np.full(len(ratio), self.edge), above)


def fit_noise(parts: Sequence[Part], nuisance: np.ndarray, most: int) -> Noise:
    """``nuisance`` is levels x columns, which each part has its own share of. At most ``most`` factors."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    size, known = nuisance.shape
    fits = [
        fit for part in parts if len(part.levels) > known + 1 if len((fit := _Fitted(part, nuisance)).rows)
    ]
    if not fits:
        return Noise([], 0, False, np.inf)
    for fit in fits if size <= _MOST_LEVELS else ():
        fit.gram = fit.rows.T @ fit.rows / len(fit.rows)
    total = sum(len(fit.rows) for fit in fits)
    rows, most = total / _design_effect(fits, size), min(most, (size - known) // 2)
    factors = np.empty((size, 0))
    while factors.shape[1] < most:
        lefts = [fit.left_of(factors) for fit in fits]

        def excess(columns: np.ndarray, lefts: list[_Left] = lefts) -> np.ndarray:
            columns, summed = columns.reshape(size, -1), np.zeros((size, columns.size // size))
            for left in lefts:
                summed[left.part.levels] += left.excess(columns[left.part.levels]) * len(left.part.rows)
            return summed / total

        if size > 64:
            operator = LinearOperator((size, size), excess, dtype=float)
            value, vector = eigsh(operator, 1, which="LA", v0=np.cos(np.arange(size) ** 2), tol=1e-3)
        else:
            value, vector = linalg.eigh(excess(np.eye(size)), subset_by_index=[size - 1] * 2)
        if 1 + value[0] < edge_of(rows, size - known - factors.shape[1]):
            break
        factors = np.hstack([factors, vector * np.sqrt(_by_level(fits, size))[:, None]])
        for _ in range(_ROUNDS):
            factors = _improved(fits, factors)
    return Noise(fits, factors.shape[1], 0 < factors.shape[1] == most, edge_of(rows, size - known))


def _by_level(fits: list[_Fitted], size: int) -> np.ndarray:
    """Each level's variance, on average over its parts."""
    levels, variances = np.concatenate([[fit.levels, fit.variances] for fit in fits], axis=1)
    return np.bincount(levels.astype(int), variances, size) / np.maximum(
        np.bincount(levels.astype(int), None, size), 1
    )


def _improved(fits: list[_Fitted], factors: np.ndarray) -> np.ndarray:
    """One round of alternating least squares."""
    size, count = factors.shape
    inner, right = np.zeros((size, count, count)), np.zeros((size, count))
    for fit in fits:
        own_inner, own_right = fit.refit(factors)
        inner[fit.levels] += own_inner
        right[fit.levels] += own_right
    ridge = 1e-9 * np.trace(inner, axis1=1, axis2=2).mean() * np.eye(count)
    return np.linalg.qr(np.linalg.solve(inner + ridge, right[..., None])[..., 0])[0]


def _design_effect(fits: list[_Fitted], size: int) -> float:
    """How much more two directions' products vary between folds than those of independent rows would."""
    probes = np.linalg.qr(np.random.default_rng(0).normal(size=(size, min(size, _PROBES))))[0]
    seen = np.vstack([fit.rows / np.sqrt(fit.variances) @ probes[fit.levels] for fit in fits])
    folds = np.concatenate([fit.folds for fit in fits])
    runs = [seen[folds == fold] for fold in np.unique(folds)]
    if len(runs) < 2:
        return 1.0
    mean, pairs = seen.T @ seen / len(seen), np.triu_indices(probes.shape[1], 1)
    between = sum(np.square(run.T @ run - len(run) * mean) / len(run) for run in runs) / (len(runs) - 1)
    within = np.square(seen).T @ np.square(seen) / len(seen) - mean**2
    return max(float(np.sum(between, where=np.triu(within > -1, 1)) / max(within[pairs].sum(), 1e-300)), 1.0)


def against_replicates(tensor: np.ndarray, vectors: np.ndarray) -> Evidence:
    """For a mode such as the cell type, whose noise is how its pattern differs among the replicates.

    ``tensor`` is the loadings as that mode x replicates x the rest.
    """
    found, (levels, replicates, width) = [], tensor.shape
    for pattern in np.tensordot(vectors - vectors.mean(axis=0), tensor, (0, 0)):
        mean, df = pattern.mean(axis=0), max(replicates - 1, 1)
        gram = (pattern - mean) @ (pattern - mean).T
        noise = max(np.trace(gram) / df, 1e-300)
        # The more the replicates' directions differ in size, the fewer independent features there are.
        spread = np.square(gram / noise).sum() / df - 1
        rows = max((df - 1) / max(spread, 1e-6), 1) if df > 1 else width
        edge = edge_of(rows, levels - 1) * rows * df / special.chdtri(rows * df, 1 - _CHANCE)
        found.append((replicates * mean @ mean / noise, edge))
    ratio, edges = np.transpose(found)
    ratio = np.where(constancy(vectors) > CONSTANT, np.nan, ratio)
    return Evidence(ratio, edges, ratio > edges)
