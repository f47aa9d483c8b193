"""The two passes before any product: what the data are, and where their middle lies."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Rows
from tdfe_xr.engine.checksums import PROBES, new_probes
from tdfe_xr.engine.streams import Part, PartVisitor, Sides, Stream, filled, stored, with_stored
from tdfe_xr.engine.verifying import summed
from tdfe_xr.methods.factorize import MOST_DENSE_SAMPLES, BadValue, find_gaps, refuse_impossible, survey_of
from tdfe_xr.methods.leading import constants
from tdfe_xr.methods.leading.matrix import Scale, transformed
from tdfe_xr.methods.transform import RATIOS, TOTALS, FitTransform, Transform, min_reads, relative


class Survey(NamedTuple):
    """The raw values. For each side: their sums, their sizes (0 where they say nothing), and gaps."""

    sums: Sides
    sizes: Sides
    gaps: Sides
    probes: np.ndarray
    probed: np.ndarray
    picked: np.ndarray

    def has_signal(self, transform: Transform | None) -> np.ndarray:
        if transform is None or transform.kind != schema.ABUNDANCE:
            return self.sizes.features > 0
        observed = len(self.probes) - self.gaps.features
        return self.sums.features / transform.unit >= min_reads(observed) * (1 - 1e-6)

    def stream_of(self, rows: Rows, transform: Transform | None) -> Stream:
        """The stream for the later passes. A gap cannot be filled in a sparse part."""
        zeros_are_gaps = transform is not None and transform.kind == schema.INTENSITY
        return Stream.of(rows.values, dense=self.gaps.samples.any() or zeros_are_gaps)


def survey(stream: Stream, dtype: Any) -> Survey:
    """The first pass."""
    probes = new_probes(stream.shape.samples, dtype)
    found, picked = stream.sweep_and_pick(
        partial(_raw, probes), (3 + PROBES, 3), "Reading", constants.SURVEY_VALUES
    )
    sums, sizes, gaps = (Sides(found.features[:, at], found.samples[:, at]) for at in range(3))
    return Survey(sums, sizes, gaps, probes, found.features[:, 3:], picked)


def _raw(probes: np.ndarray, part: Part) -> Sides:
    values = part.values
    gaps = _checked(find_gaps, part) if values.dtype.kind == "f" else None
    missing = (0, 0) if gaps is None else _sums(with_stored(values, gaps.astype(probes.dtype)))
    whole = values.astype(probes.dtype, copy=False) if gaps is None else filled(values, probes.dtype)[0]
    sums = _sums(whole)
    sizes = sums if stored(whole).min(initial=0) >= 0 else _sums(abs(whole))
    if isinstance(values, np.ndarray) and len(values) > 1:  # a sample of one value says nothing either
        sizes = sizes._replace(samples=np.fmax.reduce(values) > np.fmin.reduce(values))
    features, samples = (
        np.column_stack(np.broadcast_arrays(*side)) for side in zip(sums, sizes, missing, strict=True)
    )
    return Sides(np.hstack([features, whole @ probes[part.samples]]), samples)


def _sums(values: Any) -> Sides:
    features, samples = (np.ones(size, values.dtype) for size in values.shape)
    return Sides(values @ samples, values.T @ features)


def _checked(check: Callable[..., Any], part: Part) -> Any:
    """A check of the stored values, whose error gives the value's place in the whole."""
    try:
        return check(stored(part.values), start=0) if part.values.size else None
    except BadValue as error:
        problem, row, column = error.args
        if not isinstance(part.values, np.ndarray):
            row, column = (places[column] for places in part.values.tocoo().coords)
        raise BadValue(problem, part.features.start + row, part.samples.start + column) from None


def transform_of(rows: Rows, raw: Survey, fit: FitTransform, given: np.ndarray | None) -> Transform:
    """Size factors are medians of ratios where counts are deep. Cells have too few, and take their totals."""
    samples, picked = rows.shape[1], raw.picked
    first = fit(picked, size_factors=None if given is None else np.ones(picked.shape[1]))
    if not first.takes_logs:
        return replace(first, size_factors=np.ones(samples))
    if first.factors_from == RATIOS and samples <= MOST_DENSE_SAMPLES:
        return fit(survey_of(rows), kind=first.kind)
    factors, source = (raw.sums.samples, TOTALS) if given is None else (given, first.factors_from)
    return replace(first, size_factors=relative(factors, raw.sizes.samples > 0), factors_from=source)


class Middle(NamedTuple):
    """The means of the values on some scale, and how many values each rests on."""

    means: Sides
    counts: Sides


def middle(stream: Stream, scale: Scale, used: Sides) -> Middle:
    """One pass. Each side's means are over the ``used`` of the other."""
    return _middle_of(stream.sweep(partial(_totals, scale, used), (2, 2), "Reading"))


def checked_middle(stream: Stream, transform: Transform | None, raw: Survey) -> tuple[Middle, np.ndarray]:
    """The second pass: `middle`, a refusal of impossible values, and each sample's probes and checksums."""
    used = Sides(raw.has_signal(transform), np.ones(len(raw.probes), bool))
    visit = partial(_second, transform, used, partial(summed, raw.probed, raw.probes.dtype))
    found = stream.sweep(visit, (2, 3 + PROBES), "Reading")
    return _middle_of(found), np.hstack([raw.probes, found.samples[:, 2:]])


def _middle_of(found: Sides) -> Middle:
    means = Sides(*(side[:, 0] / np.maximum(side[:, 1], 1) for side in found))
    return Middle(means, Sides(*(side[:, 1] for side in found)))


def _second(transform: Transform | None, used: Sides, checksums: PartVisitor, part: Part) -> Sides:
    if transform is not None:
        _checked(partial(refuse_impossible, transform=transform), part)
    features, samples = _totals(partial(transformed, transform), used, part)
    return Sides(features, np.hstack([samples, checksums(part).samples]))


def _totals(scale: Scale, used: Sides, part: Part) -> Sides:
    values = scale(part)
    features, samples = (side[at].astype(values.dtype) for side, at in zip(used, part[1:], strict=True))
    counts = np.full(len(features), samples.sum()), np.full(len(samples), features.sum())
    sums = values @ samples
    if np.isnan(sums).any():
        seen, values = (~np.isnan(values)).astype(values.dtype), np.nan_to_num(values)
        sums, counts = values @ samples, (seen @ samples, features @ seen)
    return Sides(*map(np.column_stack, zip((sums, values.T @ features), counts, strict=True)))
