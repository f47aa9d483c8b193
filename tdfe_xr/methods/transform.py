"""The scale on which each kind of data is compared, and the size factors of its samples."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.blocks import scattered
from tdfe_xr.methods.kinds import are_whole, common_divisor, could_be_log1p, detect_kind, full_level

# Where size factors come from
GIVEN, RATIOS, BACKGROUND, TOTALS = "given", "ratios", "background", "totals"
_KIND_VALUES = 2**17
_WELL_COVERED = 10  # mean reads
_RATIO_ROWS = 4096
_TABLE_VALUES = 2**16  # logs that are worked out beforehand; they fit a processor's cache


@dataclass(frozen=True)
class Transform:
    """Abundances and intensities become ``log2(x / (unit * size factor) + 1)``, and logs ``x / unit``.

    ``unit`` is the value of about one read, which is 1 for counts. For logs it is that of a twofold change.
    ``full_level`` is 100 for methylation in percent.
    """

    kind: str
    size_factors: np.ndarray
    unit: float = 1.0
    full_level: float = 1.0
    factors_from: str | None = None

    @property
    def takes_logs(self) -> bool:
        return self.kind in (schema.ABUNDANCE, schema.INTENSITY)

    @property
    def gains(self) -> np.ndarray:
        """What each sample is multiplied by."""
        return self.gains_of(slice(None))

    def gains_of(self, samples: slice) -> np.ndarray:
        return 1 / (self.unit * self.size_factors[samples])

    def scale(self, normalised: np.ndarray) -> np.ndarray:
        """Normalised values on the scale of comparison. Overwrites them."""
        if self.takes_logs:
            normalised += 1
            np.log2(normalised, out=normalised)
        return normalised

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The transformed values, as a new float64 array. An intensity of 0 is missing."""
        if not self.takes_logs and self.unit == 1:
            return values.astype(float)
        if self.kind == schema.ABUNDANCE and values.size >= _TABLE_VALUES // 2:
            return self._looked_up(values)
        transformed = self.scale(values * self.gains)
        if self.kind == schema.INTENSITY:
            transformed[values == 0] = np.nan
        return transformed

    @cached_property
    def _table(self) -> np.ndarray:
        """Samples x the small counts, as many as a power of two."""
        count = 2 ** max(_TABLE_VALUES // len(self.size_factors), 1).bit_length() // 2
        return self.scale(self.gains[:, None] * np.arange(count))

    def _looked_up(self, values: np.ndarray) -> np.ndarray:
        """The same logs in half the time, where most values are small counts."""
        samples, count = self._table.shape
        with np.errstate(invalid="ignore"):
            places = values.astype(np.int32) & (count - 1)
        is_other = places != values
        if np.count_nonzero(is_other) > values.size // 8:
            return self.scale(values * self.gains)
        # The samples of an AnnData each lie together, and stay so.
        order: Any = "C" if places.flags.c_contiguous else "F"
        found = self._table.take((places + np.arange(samples) * count).ravel(order))
        others = np.flatnonzero(is_other.ravel(order))
        rows, columns = np.unravel_index(others, values.shape, order)
        found[others] = self.scale(values[rows, columns] * self.gains[columns])
        return found.reshape(values.shape, order=order)

    def has_signal(self, values: np.ndarray, complete: bool) -> np.ndarray:
        """Which rows hold enough to be worth a test."""
        if self.kind != schema.ABUNDANCE:
            return nonzero_rows(values)
        filled = values if complete else np.fmax(values, 0)
        samples = values.shape[1] if complete else (values == values) @ np.ones(values.shape[1])
        return filled @ np.full(values.shape[1], 1 / self.unit) >= min_reads(samples) * (1 - 1e-9)


FitTransform = Callable[..., Transform]  # `fit_transform`, with what is known of the data filled in


def min_reads(samples: Any) -> Any:
    """Reads, over all of its samples, below which an abundance is not tested.

    Fewer could hardly be selected, and would only add to the tests. 30 is edgeR's filter at 3 against 3.
    """
    return np.clip(2 * samples, 30, 100)


def nonzero_rows(values: np.ndarray) -> np.ndarray:
    """Rows with a value other than 0 and NaN. Most are settled by their first."""
    found = np.abs(values[:, 0]) > 0
    if len(rest := np.flatnonzero(~found)):
        found[rest] = (np.abs(values[rest]) > 0) @ np.ones(values.shape[1]) > 0
    return found


def fit_transform(
    sample: np.ndarray,
    kind: str | None = None,
    size_factors: np.ndarray | None = None,
    *,
    is_track: bool = False,
    has_depth: bool = False,
    log_base: float | None = None,
) -> Transform:
    """The transform for data of which ``sample`` is some rows.

    A track's features are genomic bins. ``log_base`` is that of ``log(1 + x)``, if the data may be such.
    """
    values = np.asarray(sample, dtype=float)
    finite = np.isfinite(values)
    filled = values if finite.all() else np.where(finite, values, 0.0)
    used = nonzero_rows(filled)
    if not used.all():
        finite, filled = finite[used], filled[used]
    few = scattered(len(filled), max(_KIND_VALUES // filled.shape[1], 500))
    detected = kind or detect_kind(filled[few], finite[few], is_track, has_depth)
    transform = Transform(detected, np.ones(values.shape[1]))
    if log_base and kind in (None, schema.LOGGED) and could_be_log1p(filled[few], log_base):
        return replace(transform, kind=schema.LOGGED, unit=float(np.log(2) / np.log(log_base)))
    if size_factors is not None and kind is None and not transform.takes_logs:
        transform = replace(transform, kind=schema.ABUNDANCE)
    if transform.kind == schema.METHYLATION:
        return replace(transform, full_level=full_level(filled[few]))
    if not transform.takes_logs or not len(filled):
        return transform
    if transform.kind == schema.INTENSITY:
        finite = finite & (filled != 0)
    unit = _unit(filled[few], finite[few], transform.kind)
    source = GIVEN
    if size_factors is None:
        size_factors, source = _size_factors(filled, finite, unit)
    return Transform(transform.kind, relative(size_factors, finite.any(axis=0)), unit, factors_from=source)


def relative(size_factors: np.ndarray, present: np.ndarray) -> np.ndarray:
    """With a geometric mean of 1. An absent sample's is 1."""
    return np.where(present, size_factors / np.exp(np.log(size_factors[present]).mean()), 1.0)


def _unit(filled: np.ndarray, finite: np.ndarray, kind: str) -> float:
    if kind == schema.ABUNDANCE and are_whole(filled):
        return common_divisor(filled.ravel())
    # A feature that is absent from some samples has about one read in the weakest of the others.
    smallest = np.where(filled > 0, filled, np.inf).min(axis=1)
    patchy = ((filled == 0) & finite).any(axis=1)
    floor = np.quantile(filled.max(axis=1), 0.01) / _WELL_COVERED
    return float(np.quantile(smallest[patchy], 0.25, method="lower") if patchy.sum() >= 20 else floor)


def _size_factors(filled: np.ndarray, finite: np.ndarray, unit: float) -> tuple[np.ndarray, str]:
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
    source = RATIOS if len(covered) >= len(order) / 5 else BACKGROUND
    if source == RATIOS:
        rows = covered[scattered(len(covered), _RATIO_ROWS)]
        ratios = np.where(finite[rows], filled[rows] / profile[rows, None], np.inf).T.copy()
        ratios.sort(axis=1)
        medians = ratios[np.arange(len(ratios)), finite[rows].sum(axis=0) // 2]
        factors = np.where((medians > 0) & np.isfinite(medians), medians, factors)
    return np.where(factors > 0, factors, shares), source
