"""Tail probabilities that keep a finite logarithm, and the Benjamini-Hochberg adjustment."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

from tdfe_xr.numerics.threads import in_threads, sort_in_threads

_TINY = 1e-290
_TABLE_SIZE, _TABLE_SPAN = 4096, 12.0  # knots over log(1 + statistic)
_CHUNK = 2**16
_TAIL_COUNT = 20


def chi_tail(z: np.ndarray, df: int) -> tuple[np.ndarray, np.ndarray]:
    """P, and its natural log, for chi-square with ``df`` degrees of freedom at z squared."""
    p = np.abs(z, dtype=float)
    p *= np.sqrt(0.5)
    p = special.erfc(p, out=p) if df == 1 else special.gammaincc(df / 2, p * p)
    log_p = np.maximum(p, _TINY)
    np.log(log_p, out=log_p)
    if (far := p < _TINY).any():
        a, x = df / 2, z[far] ** 2 / 2
        log_p[far] = (a - 1) * np.log(x) - x - special.gammaln(a) - np.log1p((1 - a) / x)
    return p, log_p


def chi_threshold(p: np.ndarray, df: int) -> np.ndarray:
    """The |z| at which `chi_tail` is p."""
    return -special.ndtri(p / 2) if df == 1 else np.sqrt(special.chdtri(df, p))


def student_log_tail(t: np.ndarray, tested: int, df: np.ndarray | float) -> np.ndarray:
    """Log P of Student's t; with several ``tested`` directions, of F = t squared / tested."""
    t = np.abs(t, dtype=float)
    if np.ndim(df) == 0:
        return _student_one_df(t, tested, float(df))
    log_p = np.full(len(t), np.nan)
    for value in np.unique(np.asarray(df)[~np.isnan(t)]):
        rows = df == value
        log_p[rows] = _student_one_df(t[rows], tested, float(value))
    return log_p


def _student_one_df(t: np.ndarray, tested: int, df: float) -> np.ndarray:
    decay = -df / 2 * np.log1p(t * t / df)
    if len(t) < 64:
        return decay + _remainder(t, tested, df)
    # The incomplete beta function is slow, and what it adds to the decay is smooth: interpolate that.
    place = np.fmin(np.log1p(t) * (_TABLE_SIZE / _TABLE_SPAN), _TABLE_SIZE)
    knot = place.astype(np.intp)
    values, slopes = _remainder_table(tested, df)
    return np.minimum(decay + values[knot] + slopes[knot] * (place - knot), 0.0)


@lru_cache(maxsize=256)
def _remainder_table(tested: int, df: float) -> tuple[np.ndarray, np.ndarray]:
    values = _remainder(np.expm1(np.linspace(0, _TABLE_SPAN, _TABLE_SIZE + 1)), tested, df)
    return values, np.append(np.diff(values), 0.0)


def _remainder(t: np.ndarray, tested: int, df: float) -> np.ndarray:
    a, b, x = df / 2, tested / 2, df / (df + t * t)
    p = special.betainc(a, b, x)
    remainder = np.log(np.maximum(p, _TINY)) - a * np.log(x)
    if (far := p < _TINY).any():
        x = x[far]
        remainder[far] = (
            b * np.log1p(-x) - np.log(a) - special.betaln(a, b) - np.log1p(-x * (a + b) / (a + 1))
        )
    return remainder


class Tail(NamedTuple):
    """How often chance gives a P value at least this small, as a power law below a log P of ``start``."""

    start: float = -np.inf
    log_share: float = -np.inf
    slope: float = 1.0

    def raised(self, log_p: np.ndarray) -> np.ndarray:
        """Log P, raised to what chance was seen to give."""
        if self.log_share == -np.inf:
            return log_p
        return np.maximum(log_p, self.log_share + self.slope * np.minimum(log_p - self.start, 0))


def fit_tail(log_p: np.ndarray) -> Tail:
    """Hill's estimate from the smallest of some null log P values."""
    log_p, count = log_p[~np.isnan(log_p)], _TAIL_COUNT
    if len(log_p) < 100 * count:
        return Tail()
    smallest = np.partition(log_p, count)[: count + 1]
    depth = float(np.mean(smallest[-1] - smallest[:-1]))
    return Tail(float(smallest[-1]), float(np.log(count / len(log_p))), 1 / max(depth, 1.0))


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    """Adjusted P values; NaN is not a test, and stays NaN."""
    tests = len(p) - int(np.count_nonzero(np.isnan(p)))
    adjusted = np.empty(len(p))
    order = _nearly_ascending_order(p, adjusted.view(np.uint64))
    adjusted[order[tests:]] = np.nan

    def adjust(stop: int) -> tuple[np.ndarray, np.ndarray]:
        """One run of ranks on its own, from the largest P down."""
        rows = order[max(stop - _CHUNK, 0) : stop][::-1].astype(np.intp)
        # Values that the order could not tell apart share one adjusted value, so sorting them suffices.
        values = np.sort(p.take(rows))[::-1] * (tests / np.arange(stop, stop - len(rows), -1.0))
        adjusted[rows] = np.minimum.accumulate(values, out=values)
        return rows, values

    lowest = 1.0
    for rows, values in in_threads(adjust, range(tests, 0, -_CHUNK)):
        adjusted[rows[: np.count_nonzero(values > lowest)]] = lowest
        lowest = min(lowest, values[-1])
    return adjusted


def _nearly_ascending_order(p: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """An argsort of P values, NaN last, several times faster than NumPy's on long input.

    Non-negative floats order as their bits do, so each row number can ride in its value's last bits
    through a plain sort. Values that agree to 8 digits or more may come in either order.
    ``keys`` is room to work in.
    """
    mask = np.uint64(2 ** max(len(p) - 1, 1).bit_length() - 1)

    def pack(at: int) -> None:
        part = np.bitwise_and(p[at : at + _CHUNK].view(np.uint64), ~mask, out=keys[at : at + _CHUNK])
        part |= np.arange(at, at + len(part), dtype=np.uint64)

    list(in_threads(pack, range(0, len(p), _CHUNK)))
    sort_in_threads(keys)
    order = keys.astype(np.min_scalar_type(mask))
    order &= order.dtype.type(mask)
    return order
