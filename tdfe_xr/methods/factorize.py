"""The thin SVD of the prepared data, from one pass.

The result is the *loadings* W = V S (samples x rank). The Gram matrix is W W', so every sample mode's
vectors and the core follow from W alone, and any feature vector is one more product with the data.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns, Rows, Tile, in_floats, scan, scattered
from tdfe_xr.engine.checksums import Sums, new_probes, sums_of
from tdfe_xr.engine.hosvd import gram_root, thin_root
from tdfe_xr.engine.moments import Moments
from tdfe_xr.methods.transform import Transform, nonzero_rows

MOST_GRAM_VALUES = 2**28  # 2 GiB: 16,384 samples
MOST_DENSE_SAMPLES = 2**17  # of which a sample of whole rows can be held
_LEVEL_SLACK = 0.25
_WIDE_VALUES, _WIDE_ROWS = 2**23, 512  # a bound on the memory of a sample of rows


class BadValue(ValueError):
    """Arguments: what is wrong, the row and the column. The steps turn these into labels."""


@dataclass(frozen=True)
class Preparation:
    """What happens to a tile before it is decomposed or projected.

    With a transform (the calibrated method), a missing value takes its feature's mean. Without one
    (the published method), it takes its sample's mean, which is 0 once ``mean`` is subtracted.
    """

    transform: Transform | None = None
    centre_features: bool = False
    mean: Any = 0.0
    scale: Any = 1.0
    complete: bool = False  # whether an earlier pass found no gaps

    def __call__(self, tile: Tile) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The float64 values, the rows that have signal, and where values are missing."""
        values = tile.values.astype(float, copy=False)
        gaps = None if self.complete or tile.values.dtype.kind != "f" else find_gaps(tile.values, tile.start)
        if self.transform is None:
            return values, nonzero_rows(values), gaps
        refuse_impossible(values, self.transform, tile.start)
        has_signal = self.transform.has_signal(values, gaps is None)
        values = self.transform.apply(tile.values)
        if self.transform.kind == schema.INTENSITY:
            gaps = np.isnan(values)
        if gaps is not None or self.centre_features:
            means = row_means(values, gaps)[:, None]
            if gaps is not None:
                np.copyto(values, means, where=gaps)
            if self.centre_features:
                values -= means
        return values, has_signal, gaps

    def project(self, weights: np.ndarray, tile: Tile) -> np.ndarray:
        """The standardised tile times ``weights``; NaN for rows without signal."""
        return self.product(weights, *self(tile))

    def product(
        self, weights: np.ndarray, values: np.ndarray, has_signal: np.ndarray, gaps: np.ndarray | None
    ) -> np.ndarray:
        """`project` for a tile that is already prepared."""
        weights = weights / np.reshape(self.scale, (-1, 1))
        if gaps is not None and self.transform is None:
            values = np.where(gaps, self.mean, values)
        product = values @ weights
        if np.ndim(self.mean):
            product -= self.mean @ weights
        if not has_signal.all():
            product[~has_signal] = np.nan
        return product


def refuse_impossible(values: np.ndarray, transform: Transform, start: int) -> None:
    """Refuse a value that the data's kind cannot have, such as a code for a missing one."""
    if transform.kind == schema.LOGGED:
        return
    lowest, highest, kind = 0.0, np.inf, "negative, which an abundance cannot be"
    if transform.kind == schema.METHYLATION:  # normalisation takes levels a little past their range
        lowest, highest = -_LEVEL_SLACK * transform.full_level, (1 + _LEVEL_SLACK) * transform.full_level
        kind = f"far outside 0 to {transform.full_level:g}, the range of the other levels"
    if np.fmin.reduce(values, axis=None) < lowest or (
        highest < np.inf and np.fmax.reduce(values, axis=None) > highest
    ):
        row, column = np.argwhere((values < lowest) | (values > highest))[0]
        remedy = "Correct it, or make it NaN if it is missing. If the data are logs, pass kind='logged'"
        raise BadValue(f"{values[row, column]:g}: {kind}. {remedy}", start + row, column)


def find_gaps(values: np.ndarray, start: int) -> np.ndarray | None:
    """Where values are missing, or None if none is. Refuses infinities."""
    finite = np.isfinite(values)
    if finite.all():
        return None
    if (infinite := np.isinf(values)).any():
        row, column = np.argwhere(infinite)[0]
        raise BadValue("infinite (make it NaN if it is missing)", start + row, column)
    return ~finite


def row_means(values: np.ndarray, gaps: np.ndarray | None) -> np.ndarray:
    """Each row's mean over its observed values; 0 if it has none."""
    ones = np.ones(values.shape[1])
    if gaps is None:
        return values @ ones / len(ones)
    return np.where(gaps, 0.0, values) @ ones / np.maximum(len(ones) - gaps @ ones, 1)


class Factorization(NamedTuple):
    """What the pass learns. ``missing``, ``sums`` and ``variance`` are each sample's gaps, sum and variance.

    ``checksums`` has a row for each sample: its probe weights, then the sums of its raw values.
    """

    loadings: np.ndarray
    preparation: Preparation
    has_signal: np.ndarray
    missing: np.ndarray
    sums: np.ndarray
    variance: np.ndarray
    picked: Tile
    checksums: np.ndarray
    n_nan: int


class Decomposed(NamedTuple):
    """What a method scores. Only a layer, which is not standardised, has its samples' ``sums``.

    If the decomposition ``is_truncated``, the loadings are the leading ones.
    """

    rows: Rows
    has_signal: np.ndarray
    loadings: np.ndarray
    transform: Transform
    preparation: Preparation
    sums: np.ndarray | None
    is_truncated: bool = False


@dataclass(frozen=True)
class _Total:
    moments: Moments
    missing: np.ndarray
    raw: Sums

    def __add__(self, other: "_Total") -> "_Total":
        return _Total(self.moments + other.moments, self.missing + other.missing, self.raw + other.raw)


def rows_within(samples: int, values: int, fewest: int, most: int) -> int:
    """How many rows hold ``values`` values, within bounds. With very many samples, the lower bound yields."""
    return int(np.clip(values // samples, min(fewest, max(_WIDE_VALUES // samples, _WIDE_ROWS)), most))


def survey_of(rows: Rows) -> np.ndarray:
    """The rows that fix the transform."""
    pick = scattered(rows.shape[0], rows_within(rows.shape[1], 2**22, 4096, 2**17))
    return scan(Rows(rows.values), pick=pick).picked.values


def has_room_for_gram(features: int, samples: int) -> bool:
    """Whether the Gram matrix is practical to hold and to diagonalise."""
    return samples * min(features, samples) <= MOST_GRAM_VALUES


def check_size(features: int, samples: int) -> None:
    """Refuse data that need the whole Gram matrix, if that is too large."""
    if not has_room_for_gram(features, samples):
        raise ValueError(
            f"{features:,} features x {samples:,} samples need a Gram matrix of "
            f"{samples * min(features, samples) * 8 / 2**30:,.1f} GiB, and the limit is "
            f"{MOST_GRAM_VALUES * 8 / 2**30:g} GiB for a layer, or a tensor with absent cells. Decompose "
            "the data as one matrix, or if the samples are cells, sum them with tx.pseudobulk."
        )


def factorize(
    rows: Rows,
    preparation: Preparation,
    *,
    standardise: bool = True,
    pick: np.ndarray | None = None,
    mask: np.ndarray | None = None,
) -> Factorization:
    """Decompose the rows that have signal and are in any ``mask``. Standardising is by sample."""
    features, samples = rows.shape
    check_size(features, samples)
    probes = new_probes(samples, rows.float_dtype)
    if features < samples:
        return _factorize_wide(rows, preparation, standardise, pick, probes, mask)
    visit = partial(_accumulate, preparation, probes, mask)
    total, columns, picked = scan(
        Rows(rows.values), visit, {schema.HAS_SIGNAL: bool}, pick=pick, label="Decomposing"
    )
    centred = total.moments.about(total.moments.mean)
    variance = np.diagonal(centred.gram) / np.maximum(centred.observed - 1, 1)
    if standardise:
        preparation = _standardising(preparation, centred.origin, variance)
        gram = centred.gram / np.outer(preparation.scale, preparation.scale)
    else:
        gram = total.moments.about(np.zeros(samples)).gram
    return Factorization(
        gram_root(gram),
        preparation,
        columns[schema.HAS_SIGNAL],
        total.missing,
        centred.origin * centred.observed,
        variance,
        picked,
        np.hstack([probes, total.raw.values]),
        total.raw.gaps,
    )


def _accumulate(
    preparation: Preparation, probes: np.ndarray, mask: np.ndarray | None, tile: Tile, out: Columns
) -> _Total:
    if tile.values.dtype.kind != "f":
        preparation, tile = replace(preparation, complete=True), in_floats(tile)
    values, has_signal, gaps = preparation(tile)
    out[schema.HAS_SIGNAL][:] = has_signal
    missing = np.zeros(values.shape[1]) if gaps is None else np.ones(len(gaps)) @ gaps
    used = has_signal if mask is None else has_signal & mask[tile.start : tile.start + len(values)]
    kept = slice(None) if used.all() else used
    unfilled = gaps[kept] if gaps is not None and preparation.transform is None else None
    return _Total(Moments.of(values[kept], unfilled), missing, sums_of(tile.values, probes))


def _standardising(preparation: Preparation, mean: np.ndarray, variance: np.ndarray) -> Preparation:
    return replace(preparation, mean=mean, scale=np.sqrt(np.where(variance > 0, variance, 1.0)))


def _factorize_wide(
    rows: Rows,
    preparation: Preparation,
    standardise: bool,
    pick: np.ndarray | None,
    probes: np.ndarray,
    mask: np.ndarray | None,
) -> Factorization:
    """With more samples than features the loadings are as large as the data, so the data are held."""
    tile = scan(Rows(rows.values), pick=np.arange(rows.shape[0]), label="Decomposing").picked
    values, has_signal, gaps = preparation(tile)
    missing = np.zeros(rows.shape[1]) if gaps is None else gaps.sum(axis=0)
    values = values[has_signal if mask is None else has_signal & mask].T
    unfilled = np.isnan(values)
    mean = row_means(values, unfilled)
    centred = np.where(unfilled, 0.0, values - mean[:, None])
    variance = np.einsum("ji,ji->j", centred, centred) / np.maximum((~unfilled).sum(axis=1) - 1, 1)
    if standardise:
        preparation = _standardising(preparation, mean, variance)
    raw = sums_of(tile.values, probes)
    loadings = thin_root(centred / preparation.scale[:, None] if standardise else np.nan_to_num(values))
    return Factorization(
        loadings,
        preparation,
        has_signal,
        missing,
        np.nansum(values, axis=1),
        variance,
        Tile(tile.values[slice(0) if pick is None else pick]),
        np.hstack([probes, raw.values]),
        raw.gaps,
    )
