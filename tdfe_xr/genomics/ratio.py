"""ChIP signal over its input."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr.engine.blocks import Rows, scan, scattered
from tdfe_xr.engine.lazy import as_array, as_bands, compute, is_lazy
from tdfe_xr.messages import listing
from tdfe_xr.methods.kinds import are_whole
from tdfe_xr.methods.marks.background import fit_background
from tdfe_xr.steps.labelled.labels import column_of, has_level, sample_table

_CLEARLY = 3  # SDs, by the three-sigma rule
_FIT_VALUES = 2**22


def over_input(
    x: xr.DataArray,
    control: tuple[str, Any],
    match: str | Sequence[str] | None = None,
    *,
    pseudocount: float = 0.5,
    as_reads: bool = False,
) -> xr.DataArray:
    """Divide each ChIP sample by its input.

    Each sample is first divided by its mean over the features that have signal in any sample, so that
    sequencing depth cancels. The ratio is ``(ChIP + pseudocount) / (input + pseudocount)`` on that scale.

    Parameters
    ----------
    x
        Coverage as ``(feature, sample)``, before any `fold`.
    control
        The annotation and level that mark the inputs, as in ``("assay", "input")``.
    match
        The annotations that a ChIP sample shares with its input, such as ``"donor"``. Several matching
        inputs are averaged. By default all inputs are.
    pseudocount
        As a share of a sample's mean. It keeps thinly covered features from giving extreme ratios.
    as_reads
        Keep the ChIP's own scale, and divide only where the input stands above its own background, by its
        fold excess. Counts stay whole numbers. This suits the question where a mark is, since a ratio
        hides how few reads it rests on.

    Returns
    -------
    xarray.DataArray
        The ChIP samples with all their annotations, lazy if ``x`` is. A ratio is never infinite: it is
        NaN where no sample has signal, and with ``pseudocount=0`` also where the input is 0.
    """
    if not isinstance(x, xr.DataArray) or x.ndim != 2:
        raise ValueError("over_input takes data as (feature, sample). Call it before fold and decompose.")
    if not 0 <= pseudocount < np.inf:
        raise ValueError(f"pseudocount={pseudocount!r} must be 0 or more.")
    samples = sample_table(x)
    chips, inputs = _pair(samples, control, match)
    values = as_array(x.data)
    values = as_bands(values) if is_lazy(values) else values
    means = _means(values, samples.index).astype(np.result_type(values.dtype, np.float32))

    def ratio_of(band: np.ndarray) -> np.ndarray:
        scaled = band / means
        ratios = np.full((len(band), len(chips)), np.nan, scaled.dtype)
        has_signal = (band > 0).any(axis=1)
        for place, (chip, matched) in enumerate(zip(chips, inputs, strict=True)):
            below = scaled[:, matched].mean(axis=1) + pseudocount
            defined = has_signal & (below > 0)
            np.divide(scaled[:, chip] + pseudocount, below, out=ratios[:, place], where=defined)
        return ratios

    divide = _excess_remover(values, chips, inputs, means.dtype) if as_reads else ratio_of
    if is_lazy(values):
        meta = np.empty((0, 0), means.dtype)
        ratios = values.map_blocks(divide, chunks=(values.chunks[0], (len(chips),)), meta=meta)
    else:
        ratios = divide(values)
    return x.isel({x.dims[1]: chips}).copy(deep=False, data=ratios)


def _excess_remover(
    values: Any, chips: np.ndarray, inputs: list[np.ndarray], dtype: np.dtype
) -> Callable[[np.ndarray], np.ndarray]:
    """Within its background, an input's ups and downs are mostly its own noise, and are left alone."""
    sample = scan(Rows(values), pick=scattered(len(values), _FIT_VALUES // values.shape[1])).picked.values
    sample, backgrounds = np.nan_to_num(sample), {}
    for matched in set(map(tuple, inputs)):
        totals = sample[:, matched].sum(axis=1, dtype=float)
        if not totals.any():
            raise ValueError(
                "An input has next to no signal. Drop it, or bin only the chromosomes that it covers."
            )
        backgrounds[matched] = fit_background(totals[totals > 0])
    is_whole = are_whole(sample[:, chips])

    def remove(band: np.ndarray) -> np.ndarray:
        reads = band[:, chips].astype(dtype)
        for matched, background in backgrounds.items():
            totals = np.nansum(band[:, matched], axis=1, dtype=float)
            rows = np.flatnonzero(totals > background.mean)
            rows = rows[background.z(totals[rows]) > _CLEARLY]
            own = np.ix_(rows, np.flatnonzero([tuple(each) == matched for each in inputs]))
            divided = reads[own] * (background.mean / totals[rows, None])
            reads[own] = np.rint(divided) if is_whole else divided
        return reads

    return remove


def _pair(
    samples: pd.DataFrame, control: tuple[str, Any], match: str | Sequence[str] | None
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The ChIP samples, and for each its inputs."""
    if isinstance(control, str) or len(control) != 2:
        raise ValueError(
            f"control={control!r} must be an annotation and its level, as in ('assay', 'input')."
        )
    is_input = has_level(column_of(samples, control[0]), control[1])
    if is_input.all():
        raise ValueError(
            f"Every sample has {control[0]} {control[1]!r}, so there is no ChIP sample to divide."
        )
    names = [match] if isinstance(match, str) else list(match or ())
    chips = np.flatnonzero(~is_input)
    matches = np.tile(is_input, (len(chips), 1))
    for name in names:
        codes = pd.factorize(column_of(samples, name))[0]
        matches &= (codes[chips, None] == codes) & (codes >= 0)
    if len(alone := samples.index[chips[~matches.any(axis=1)]]):
        raise ValueError(
            f"Sample {listing(alone)} has no input with the same {listing(names)}. Add one, drop the sample, "
            "or match by a broader annotation."
        )
    return chips, [np.flatnonzero(row) for row in matches]


def _means(values: Any, ids: pd.Index) -> np.ndarray:
    """Each sample's mean over the features with signal; NaN for an absent sample."""
    present = (values > 0).any(axis=1)[:, None] & ~np.isnan(values)
    work = [np.nansum(values, axis=0, dtype=float), present.sum(axis=0), (values < 0).any(axis=0)]
    totals, counts, negative = compute(work, "Scaling") if is_lazy(values) else work
    if (wrong := negative | np.isinf(totals) | ((totals == 0) & (counts > 0)) | (not counts.any())).any():
        raise ValueError(
            f"Sample {listing(ids[wrong])} is all zero, or has negative or infinite values. "
            "A ratio needs plain coverage, not logs or differences."
        )
    return totals / np.where(counts > 0, counts, np.nan)
