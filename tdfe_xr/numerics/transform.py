"""What kind of data a sample of rows shows, and the scale on which that kind is compared."""

from dataclasses import dataclass
from typing import Any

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
        filled = values if complete else np.nan_to_num(values)
        if not self.is_abundance:
            return nonzero_rows(filled)
        samples = values.shape[1] if complete else (values == values) @ np.ones(values.shape[1])
        return filled @ np.full(values.shape[1], 1 / self.unit) >= min_reads(samples) * (1 - 1e-9)


def min_reads(samples: Any) -> Any:
    """Reads, over all of its samples, below which an abundance is not tested."""
    return np.clip(2 * samples, 10, 100)


def nonzero_rows(values: np.ndarray) -> np.ndarray:
    """Rows with a value other than 0. Most are settled by their first."""
    found = values[:, 0] != 0
    if len(rest := np.flatnonzero(~found)):
        found[rest] = np.abs(values[rest]) @ np.ones(values.shape[1]) != 0
    return found


def fit_transform(
    sample: np.ndarray,
    kind: str | None = None,
    size_factors: np.ndarray | None = None,
    is_track: bool = False,
) -> Transform:
    """The transform for data of which ``sample`` is some rows. A track's features are genomic bins."""
    values = np.asarray(sample, dtype=float)
    finite = np.isfinite(values)
    filled = values if finite.all() else np.where(finite, values, 0.0)
    used = nonzero_rows(filled)
    if not used.all():
        finite, filled = finite[used], filled[used]
    few = spread(len(filled), max(_KIND_VALUES // filled.shape[1], 500))
    kind = kind or _detect_kind(filled[few], finite[few], filled.min(initial=0.0), is_track)
    if kind != schema.ABUNDANCE or not len(filled):
        return Transform(kind, np.ones(values.shape[1]))
    unit = _unit(filled[few], finite[few])
    if size_factors is None:
        size_factors = _size_factors(filled, finite, unit)
    present = finite.any(axis=0)
    return Transform(
        kind, np.where(present, size_factors / np.exp(np.log(size_factors[present]).mean()), 1.0), unit
    )


def _detect_kind(filled: np.ndarray, finite: np.ndarray, lowest: float, is_track: bool) -> str:
    values = filled[finite]
    if lowest < 0 or not values.size:
        return schema.LOGGED
    highest = values.max()
    if highest <= 1 and (highest > 0.9 or (values > 0.5).mean() > 0.05):
        return schema.METHYLATION
    if 90 < highest <= 100 and (values > 70).mean() > 0.05 and (values < 30).mean() > 0.02:
        return schema.METHYLATION  # percentages
    if is_track and _samples_differ_by_a_factor(filled):
        return schema.ABUNDANCE
    if (values == np.rint(values)).all() or _noise_grows_with_signal(filled, finite):
        return schema.ABUNDANCE
    return schema.LOGGED


def _samples_differ_by_a_factor(filled: np.ndarray) -> bool:
    """Whether samples of a higher mean have a wider spread. That shows coverage even where it is flat."""
    varying = filled[:, np.ptp(filled, axis=0) > 0]
    means, sds = np.log(varying.mean(axis=0)), np.log(varying.std(axis=0))
    return bool(len(means) > 1 and np.ptp(means) > 0.1 and np.polyfit(means, sds, 1)[0] > 0.45)


def _noise_grows_with_signal(filled: np.ndarray, finite: np.ndarray) -> bool:
    """Whether noise rises about as the root of the mean, or faster, up to the very top. Logs undo that."""
    observed = finite.sum(axis=1)
    means = filled.sum(axis=1) / observed
    order = np.argsort(means)
    deviations = (np.abs((filled - means[:, None]) * finite).sum(axis=1) / observed)[order]

    def rises(values: np.ndarray) -> np.ndarray:
        bands = [(0.25, 0.75), (0.85, 0.95), (0.99, 1)]
        typical = [
            np.median(values[int(low * len(values)) : int(high * len(values)) + 1]) for low, high in bands
        ]
        return np.diff(np.log(np.maximum(typical, 1e-300)))

    mean_rise, noise_rise = rises(means[order]), rises(deviations)
    return bool(
        mean_rise[0] > np.log(1.4) and noise_rise[0] > np.log(1.2) and (noise_rise > 0.42 * mean_rise).all()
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
    shares = totals / totals[finite.any(axis=0)].mean()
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
