"""When a decomposition is cut to its leading components, and what it then adds to a result."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.streams import MANY_SAMPLES
from tdfe_xr.methods.factorize import MOST_GRAM_VALUES, Factorization, check_size, has_room_for_gram
from tdfe_xr.methods.interface import METHODS
from tdfe_xr.methods.leading import factorize
from tdfe_xr.methods.leading.constants import MOST_COMPONENTS
from tdfe_xr.methods.transform import FitTransform, Transform
from tdfe_xr.steps.components.options import Features, mask_of
from tdfe_xr.steps.labelled.labels import empty_cells
from tdfe_xr.steps.stored import state

SHOWN = 10  # components, by default
MOST_LOADINGS = 2 * MOST_GRAM_VALUES  # 4 GiB: ten million samples


def counts_for(n_components: int | None) -> tuple[int, int]:
    """The fewest and the most components to compute. Between them, those above noise decide."""
    return (SHOWN, MOST_COMPONENTS + 1) if n_components is None else (max(n_components, SHOWN),) * 2


def is_needed(x: xr.DataArray, as_layer: bool, count: int) -> bool:
    """Whether to truncate. Data that are too large either way are refused.

    A tensor's modes rest on all components, so it is truncated only where nothing else will do.
    """
    shape = len(x), x.size // len(x)
    if (
        shape[1] <= MANY_SAMPLES
        or as_layer
        or (x.ndim > 2 and (has_room_for_gram(*shape) or empty_cells(x).any()))
    ):
        check_size(*shape)
        return False
    if shape[1] * (count := min(count, *shape)) > MOST_LOADINGS:
        raise ValueError(
            f"{shape[1]:,} samples on {count:,} components take {shape[1] * count * 8 / 2**30:,.1f} GiB, "
            f"and the limit is {MOST_LOADINGS * 8 / 2**30:g} GiB. Ask for fewer n_components, sum cells with "
            "tx.pseudobulk, or check that the features are the first dimension."
        )
    return True


class Truncated(NamedTuple):
    """``mask`` is the features that the components were found in, if not all."""

    result: Factorization
    transform: Transform
    mask: np.ndarray | None
    cut: factorize.Truncation


def decomposed(
    x: xr.DataArray,
    method: str,
    fit: FitTransform,
    given: np.ndarray | None,
    features: Features,
    counts: tuple[int, int],
) -> Truncated:
    """``given`` is the user's size factors."""
    centres = METHODS[method].transforms
    data = factorize.surveyed(state.rows_of(x), fit, given, centres)
    if x.ndim > 2 and not data.present.all():
        check_size(*data.stream.shape)
    mask = mask_of(
        x,
        features,
        method,
        data.has_signal,
        lambda: data.centred(data.has_signal).squares("Reading").features,
    )
    result, cut = factorize.centred(data, counts, mask) if centres else factorize.standardised(data, counts)
    return Truncated(result, data.transform, mask, cut)


def variables(
    x: xr.DataArray, cut: factorize.Truncation, signs: np.ndarray, has_signal: np.ndarray
) -> dict[str, Any]:
    """The feature vectors are those of all the loadings, which have had their ``signs`` fixed."""
    dim, vectors = str(x.dims[0]), np.where(has_signal[:, None], cut.vectors * signs, np.nan)
    return {
        schema.vectors(dim): ((dim, schema.RANK), vectors),
        schema.NOISE: (dim, cut.noise),
        schema.UNEXPLAINED: (x.dims[1:], cut.unexplained.reshape(x.shape[1:])),
    }
