"""What kind of data some rows show. The bulk of the values decides, so that a stray cell cannot."""

import numpy as np

from tdfe_xr import schema

_STRAYS = 0.001  # share of the values at either end, and at least one, that is not the bulk
_FEW = 0.01  # share of the values that may be negative, or not whole, in a table of counts
_LARGEST_LOG = 100
_DETECTION_LIMIT = 100  # counts with zeros always have smaller values than this, and intensities never


def detect_kind(filled: np.ndarray, finite: np.ndarray, is_track: bool, has_depth: bool) -> str:
    """The kind of rows in which 0 stands for what is not ``finite``. A track's rows are genomic bins."""
    values = filled[finite]
    if not values.size:
        return schema.LOGGED
    if (values < 0).mean() > _FEW:
        if _bulk_top(values) > _LARGEST_LOG and _noise_grows_with_signal(filled, finite):
            raise ValueError(
                f"The kind of data is ambiguous: the noise grows with the values, as in counts, but "
                f"{(values < 0).mean():.0%} of them are negative. Give the values before background or batch "
                "correction, or take logs. To compare them as they are, pass kind='logged'."
            )
        return schema.LOGGED
    if _are_levels(values, has_depth):
        return schema.METHYLATION
    is_whole = are_whole(values)
    if values.min() < 0 and not is_whole and _bulk_top(values) <= _LARGEST_LOG:
        return schema.LOGGED
    filled = np.maximum(filled, 0)
    if not (
        is_whole
        or (is_track and _samples_differ_by_a_factor(filled))
        or _noise_grows_with_signal(filled, finite)
    ):
        return schema.LOGGED
    positive = values[values > 0]
    unmeasured = (values == 0).any() and -_bulk_top(-positive) > _DETECTION_LIMIT * common_divisor(positive)
    return schema.INTENSITY if unmeasured else schema.ABUNDANCE


def full_level(levels: np.ndarray) -> float:
    """What a wholly methylated site reads: 1, or 100 for percentages."""
    return 100.0 if _bulk_top(levels[levels > 0]) > 2 else 1.0


def could_be_log1p(values: np.ndarray, base: float) -> bool:
    """Whether values may be ``log(1 + x)`` of abundances, and not counts, scaled or unlogged ones."""
    return bool(
        values.size and values.min() >= 0 and values.max() * np.log10(base) < 12 and not are_whole(values)
    )


def are_whole(values: np.ndarray) -> bool:
    """Whether nearly all values other than 0 are whole numbers."""
    return bool(np.count_nonzero(values != np.rint(values)) <= _FEW * np.count_nonzero(values))


def common_divisor(values: np.ndarray) -> float:
    """The step of whole numbers, such as counts that were multiplied by 10; 1 for other values."""
    whole = values[(values == np.rint(values)) & (values != 0) & (values < 2**53)][:2000]
    return float(np.gcd.reduce(whole.astype(np.int64))) if len(whole) > 50 and are_whole(values) else 1.0


def _bulk_top(values: np.ndarray) -> float:
    if not values.size:
        return 0.0
    place = max(len(values) - 1 - int(np.ceil(_STRAYS * len(values))), 0)
    return float(np.partition(values, place)[place])


def _are_levels(values: np.ndarray, has_depth: bool) -> bool:
    top = _bulk_top(values[values != 0])
    if has_depth and top <= 100:
        return True
    if top <= 1:  # small values alone may as well be shares of a total
        return bool(top > 0.9 or (values > 0.5).mean() > 0.05)
    return bool(90 < top <= 100 and (values > 70).mean() > 0.05 and (values < 30).mean() > 0.02)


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
