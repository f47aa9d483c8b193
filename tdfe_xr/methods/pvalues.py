"""Tail probabilities that keep a finite logarithm, and the Benjamini-Hochberg adjustment."""

from functools import lru_cache

import numpy as np
from scipy import special

from tdfe_xr.engine.threads import in_threads, sort_in_threads

_TINY = 1e-290
_TABLE_SIZE, _TABLE_SPAN = 2048, 12.0  # knots over log(1 + statistic)
_TABLES_AN_OCTAVE = 12  # of degrees of freedom
_CHUNK = 2**16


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


def student_log_tail(t: np.ndarray, n_directions: int, df: np.ndarray | float) -> np.ndarray:
    """Log P of Student's t; for several directions, of F = t squared / n_directions."""
    t, df = np.abs(t, dtype=float), np.broadcast_to(np.asarray(df, dtype=float), t.shape)
    decay = np.log1p(t * t / df) * df / -2
    if len(t) < _TABLE_SIZE:
        return decay + _remainder(t, n_directions, df)
    # The incomplete beta function is slow, and what it adds to the decay is smooth: interpolate that.
    column = np.fmin(np.log1p(t) * (_TABLE_SIZE / _TABLE_SPAN), _TABLE_SIZE)
    row = np.log2(df) * _TABLES_AN_OCTAVE
    first, last = int(np.floor(row.min())), int(np.floor(row.max())) + 1
    table = np.concatenate([_remainder_table(n_directions, step) for step in range(first, last + 1)])
    row -= first
    left, low = column.astype(np.intp), row.astype(np.intp)
    column -= left
    row -= low
    left += low * (_TABLE_SIZE + 1)
    below, above = (part.take(left) for part in (table, table[_TABLE_SIZE + 1 :]))
    below += (above - below) * row
    return np.minimum(decay + below.real + below.imag * column, 0.0)


@lru_cache(maxsize=1024)
def _remainder_table(n_directions: int, step: int) -> np.ndarray:
    """Values as the real part and slopes as the imaginary part, so that one look-up gives both."""
    t = np.expm1(np.linspace(0, _TABLE_SPAN, _TABLE_SIZE + 1))
    values = _remainder(t, n_directions, np.full(len(t), 2 ** (step / _TABLES_AN_OCTAVE)))
    return values + 1j * np.append(np.diff(values), 0.0)


def _remainder(t: np.ndarray, n_directions: int, df: np.ndarray) -> np.ndarray:
    a, b, x = df / 2, n_directions / 2, df / (df + t * t)
    p = special.betainc(a, b, x)
    remainder = np.log(np.maximum(p, _TINY)) - a * np.log(x)
    if (far := p < _TINY).any():
        a, x = a[far], x[far]
        remainder[far] = (
            b * np.log1p(-x) - np.log(a) - special.betaln(a, b) - np.log1p(-x * (a + b) / (a + 1))
        )
    return remainder


def benjamini_hochberg(p: np.ndarray, null_share: float = 1.0) -> np.ndarray:
    """Adjusted P values, if ``null_share`` of the features do not differ. NaN is not a test, and stays NaN.

    None is below its P value: where nearly all features differ, the error to fear is a wrong sign.
    """
    tests = len(p) - int(np.count_nonzero(np.isnan(p)))
    adjusted = np.empty(len(p))
    order = nearly_ascending_order(p, adjusted.view(np.uint64))
    adjusted[order[tests:]] = np.nan

    def adjust(stop: int) -> tuple[np.ndarray, np.ndarray]:
        """One run of ranks on its own, from the largest P down."""
        rows = order[max(stop - _CHUNK, 0) : stop][::-1].astype(np.intp)
        # Values that the order could not tell apart share one adjusted value, so sorting them suffices.
        gains = np.maximum(tests * null_share / np.arange(stop, stop - len(rows), -1.0), 1)
        values = np.sort(p.take(rows))[::-1] * gains
        adjusted[rows] = np.minimum.accumulate(values, out=values)
        return rows, values

    lowest = 1.0
    for rows, values in in_threads(adjust, range(tests, 0, -_CHUNK)):
        adjusted[rows[: np.count_nonzero(values > lowest)]] = lowest
        lowest = min(lowest, values[-1])
    return adjusted


def nearly_ascending_order(p: np.ndarray, keys: np.ndarray) -> np.ndarray:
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
