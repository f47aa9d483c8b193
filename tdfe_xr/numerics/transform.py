"""What kind of data a sample of rows shows, and the scale on which that kind is compared."""

from dataclasses import dataclass

import numpy as np

from tdfe_xr import schema
from tdfe_xr.numerics.blocks import spread

_KIND_VALUES = 2**17
_WELL_COVERED = 10  # mean reads
_RATIO_ROWS = 4096


@dataclass(frozen=True)
class Transform:
    """Abundances become ``log2(x / (unit * size factor) + 1)``; other kinds stay as they are.

    ``unit`` is the value of about one read, which is 1 for counts.
    """

    kind: str
    size_factors: np.ndarray
    unit: float = 1.0

    @property
    def is_abundance(self) -> bool:
        return self.kind == schema.ABUNDANCE

    @property
    def gains(self) -> np.ndarray:
        """What each sample is multiplied by."""
        return 1 / (self.unit * self.size_factors)

    def scale(self, normalised: np.ndarray) -> np.ndarray:
        """Normalised values on the scale of comparison. Overwrites them."""
        if self.is_abundance:
            normalised += 1
            np.log2(normalised, out=normalised)
        return normalised

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The transformed values, as a new float64 array."""
        return self.scale(values * self.gains) if self.is_abundance else values.astype(float)

    def has_signal(self, values: np.ndarray, complete: bool) -> np.ndarray:
        """Which rows hold enough to be worth a test."""
        if not self.is_abundance:
            return nonzero_rows(values if complete else np.nan_to_num(values))
        reads = (values if complete else np.nan_to_num(values)) @ np.full(values.shape[1], 1 / self.unit)
        return reads >= min_reads(values.shape[1]) * (1 - 1e-9)


def min_reads(samples: int) -> int:
    """Reads, over all samples, below which an abundance is not tested."""
    return int(np.clip(2 * samples, 10, 100))


def nonzero_rows(values: np.ndarray) -> np.ndarray:
    """Rows with a value other than 0. Most are settled by their first."""
    found = values[:, 0] != 0
    if len(rest := np.flatnonzero(~found)):
        found[rest] = np.abs(values[rest]) @ np.ones(values.shape[1]) != 0
    return found


def fit_transform(
    sample: np.ndarray, kind: str | None = None, size_factors: np.ndarray | None = None
) -> Transform:
    """The transform for data of which ``sample`` is some rows."""
    values = np.asarray(sample, dtype=float)
    finite = np.isfinite(values)
    filled = values if finite.all() else np.where(finite, values, 0.0)
    used = nonzero_rows(filled)
    if not used.all():
        finite, filled = finite[used], filled[used]
    few = spread(len(filled), max(_KIND_VALUES // filled.shape[1], 500))
    kind = kind or _detect_kind(filled[few], finite[few], filled.min(initial=0.0))
    if kind != schema.ABUNDANCE or not len(filled):
        return Transform(kind, np.ones(values.shape[1]))
    unit = _unit(filled[few], finite[few])
    if size_factors is None:
        size_factors = _size_factors(filled, finite, unit)
    return Transform(kind, size_factors / np.exp(np.log(size_factors).mean()), unit)


def _detect_kind(filled: np.ndarray, finite: np.ndarray, lowest: float) -> str:
    values = filled[finite]
    if lowest < 0 or not values.size:
        return schema.LOGGED
    highest = values.max()
    if 0.5 < highest <= 1:
        return schema.METHYLATION
    if 90 < highest <= 100 and (values > 70).mean() > 0.05 and (values < 30).mean() > 0.02:
        return schema.METHYLATION  # percentages
    if (values == np.rint(values)).all() or _noise_grows_with_signal(filled, finite):
        return schema.ABUNDANCE
    return schema.LOGGED


def _noise_grows_with_signal(filled: np.ndarray, finite: np.ndarray) -> bool:
    """Whether the strongest features are also the noisiest, which taking logs undoes."""
    observed = finite.sum(axis=1)
    means = filled.sum(axis=1) / observed
    deviations = np.abs((filled - means[:, None]) * finite).sum(axis=1) / observed
    order = np.argsort(means)
    middle, high = order[len(order) // 4 : len(order) * 3 // 4 + 1], order[len(order) * 9 // 10 :]
    rise = np.median(means[high]) / np.median(means[middle])
    return bool(
        rise > 1.8 and np.median(deviations[high]) > np.median(deviations[middle]) * max(rise**0.45, 1.4)
    )


def _unit(filled: np.ndarray, finite: np.ndarray) -> float:
    if (filled == np.rint(filled)).all() and filled.max() < 2**53:
        return float(np.gcd.reduce(filled[:200].astype(np.int64), axis=None)) if len(filled) > 50 else 1.0
    # A feature that is absent from some samples has about one read in the weakest of the others.
    smallest = np.where(filled > 0, filled, np.inf).min(axis=1)
    patchy = ((filled == 0) & finite).any(axis=1)
    floor = np.quantile(filled.max(axis=1), 0.01) / _WELL_COVERED
    return float(np.quantile(smallest[patchy], 0.25, method="lower") if patchy.sum() >= 20 else floor)


def _size_factors(filled: np.ndarray, finite: np.ndarray, unit: float) -> np.ndarray:
    """Median of ratios, to a mean profile, so that no feature needs to be positive in every sample."""
    totals = np.ones(len(filled)) @ filled
    totals = np.where(totals > 0, totals, totals.mean())
    shares = totals / totals.mean()
    profile = filled @ (1 / shares) / (filled.shape[1] if finite.all() else finite.sum(axis=1))
    order = np.argsort(profile)
    covered = order[profile[order] >= _WELL_COVERED * unit]
    # Sparse data have no stable ratios: there the background's total is the measure of depth.
    background = profile <= profile[order[len(order) * 3 // 4]]
    factors = (background @ filled) / np.maximum((profile * background) @ finite, 1e-300)
    if len(covered) >= len(order) / 5:
        rows = covered[spread(len(covered), _RATIO_ROWS)]
        ratios = np.where(finite[rows], filled[rows] / profile[rows, None], np.inf).T.copy()
        ratios.sort(axis=1)
        medians = ratios[np.arange(len(ratios)), finite[rows].sum(axis=0) // 2]
        factors = np.where((medians > 0) & np.isfinite(medians), medians, factors)
    return np.where(factors > 0, factors, shares)
