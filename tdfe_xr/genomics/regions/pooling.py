"""Each window as one feature, of the same kind as its sites. No step here sees the samples' labels.

Abundances are summed. Other values are averaged as departures from each site's own mean, so that a sample
which lacks a site, or has more reads at a highly methylated one, does not seem to differ for that.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse, special

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Rows
from tdfe_xr.engine.lazy import as_bands, band_rows, is_lazy
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.genomics.loci import Sites, spread
from tdfe_xr.messages import progress
from tdfe_xr.methods.calibrated.constants import LEVEL_OFFSET
from tdfe_xr.methods.transform import Transform

_TILE_VALUES = 2**18


def pooled(rows: Rows, sites: Sites, transform: Transform, spans: np.ndarray) -> Rows:
    """Windows x samples, from one reading of the bands that hold their sites, in whatever order."""
    places = None
    if sites.rows is not None:
        places = np.full(rows.shape[0], -1)
        places[sites.rows] = np.arange(len(sites))
    cuts = [*range(0, rows.shape[0], band_rows(rows.shape)), rows.shape[0]]
    if is_lazy(rows.values):
        cuts = np.cumsum([0, *as_bands(rows.values).chunks[0]]).tolist()
    bands = list(pairwise(cuts))
    if places is None:
        low, high = spans.min(initial=len(sites)), spans.max(initial=0)
        bands = [(start, stop) for start, stop in bands if start < high and stop > low]
    sums = np.zeros((len(spans), 2 * rows.shape[1] + 2), rows.float_dtype)
    read = partial(_band_sums, rows, places, transform, spans)
    for parts in progress(in_threads(read, bands), "Pooling sites", len(bands)):
        for windows, part in parts:
            part += sums.take(windows, axis=0)  # faster than `sums[windows] += part`
            sums[windows] = part
    return _averaged(sums, transform, rows.depth is not None)


def _band_sums(
    rows: Rows, places: np.ndarray | None, transform: Transform, spans: np.ndarray, band: tuple[int, int]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """What a band adds to each window that has sites in it."""
    own = np.arange(*band) if places is None else places[slice(*band)]
    order = np.argsort(own, kind="stable")
    own = own[order]
    windows = np.flatnonzero((spans[:, 1] > own[0]) & (spans[:, 0] <= own[-1]))
    if not len(windows):
        return []
    values, depth = (
        None if part is None else np.asarray(part[slice(*band)]).reshape(len(own), -1)
        for part in (rows.values, rows.depth)
    )
    assert values is not None
    bounds, parts = np.searchsorted(own, spans[windows]), []
    step = max(_TILE_VALUES // rows.shape[1], 256)
    for at in range(0, len(own), step):
        inside = np.flatnonzero((bounds[:, 1] > at) & (bounds[:, 0] < at + step))
        first, stop = np.clip(bounds[inside] - at, 0, step).T
        inside, first, stop = (part[stop > first] for part in (inside, first, stop))
        members, used = spread(first, stop), np.zeros(step, bool)
        used[members] = True
        picked = order[at + np.flatnonzero(used)]
        terms = _terms(
            values.take(picked, axis=0).astype(rows.float_dtype, copy=False),
            depth if depth is None else depth.take(picked, axis=0),
            transform,
        )
        ones, columns = np.ones(len(members), terms.dtype), (np.cumsum(used) - 1)[members]
        matrix = sparse.csr_array(
            (ones, columns, np.append(0, np.cumsum(stop - first))), (len(inside), len(picked))
        )
        parts.append((windows[inside], matrix @ terms))
    return parts


def _terms(values: np.ndarray, depth: np.ndarray | None, transform: Transform) -> np.ndarray:
    """For each site: the samples' weighted departures, their weights, the weighted mean, and its weight."""
    samples = values.shape[1]
    seen = values == values
    if depth is not None:
        seen &= depth > 0
    if transform.kind == schema.INTENSITY:
        seen &= values > 0
    values[~seen] = 0
    weights = seen.astype(values.dtype)
    if transform.kind == schema.ABUNDANCE:
        values *= transform.gains.astype(values.dtype)
    elif transform.kind == schema.INTENSITY:
        np.log(values, out=values, where=seen)
    elif transform.kind == schema.METHYLATION and depth is not None:
        np.copyto(weights, depth, where=seen)
    elif transform.kind == schema.METHYLATION:
        values = special.logit(
            (np.clip(values / transform.full_level, 0, 1) + LEVEL_OFFSET) / (1 + 2 * LEVEL_OFFSET)
        )
    terms = np.empty((len(values), 2 * samples + 2), values.dtype)
    terms[:, -2], terms[:, -1] = (
        np.einsum("ij,ij->i", values, weights),
        weights @ np.ones(samples, values.dtype),
    )
    means = terms[:, -2] / np.maximum(terms[:, -1], 1e-30)
    if transform.kind == schema.ABUNDANCE:  # a gap takes its site's mean
        terms[:, :samples] = np.where(seen, values, means[:, None])
    else:
        terms[:, :samples] = (values - means[:, None]) * weights
    terms[:, samples:-2] = weights
    return terms


def _averaged(sums: np.ndarray, transform: Transform, has_depth: bool) -> Rows:
    """The windows' values, on the scale of the data. Overwrites the sums."""
    values, weights = np.hsplit(sums[:, :-2], 2)
    if transform.kind == schema.ABUNDANCE:
        values[weights == 0] = np.nan
        values /= transform.gains
        return Rows(values)
    with np.errstate(invalid="ignore"):  # a sample that has none of the sites gets NaN
        values /= weights
    values += (sums[:, -2] / np.maximum(sums[:, -1], 1e-30))[:, None]
    if transform.kind == schema.INTENSITY:
        return Rows(np.exp(values))
    if transform.kind != schema.METHYLATION:
        return Rows(values)
    if has_depth:
        return Rows(np.clip(values, 0, transform.full_level, out=values), weights)
    return Rows((special.expit(values) * (1 + 2 * LEVEL_OFFSET) - LEVEL_OFFSET) * transform.full_level)
