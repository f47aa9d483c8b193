"""The stability of a fit's components."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdfe_xr.engine import hosvd
from tdfe_xr.methods.components import stability, varimax
from tdfe_xr.steps.stored.fit import Fit

WIDTH = 4  # times as many components as are asked about are kept, for them to be found again among


def stability_in(
    fit: Fit,
    mode: str,
    vectors: np.ndarray,
    units: np.ndarray,
    resamples: int,
    seed: int,
    rows: Callable[..., Any],
) -> np.ndarray:
    """Of a mode's vectors, when the ``units`` of the replicates' mode are resampled."""
    masks, count = stability.resamples(units, resamples, seed), vectors.shape[1]
    if mode == fit.unit_mode:
        root = fit.roots[mode][:, : WIDTH * count]
        refit = with_rotation(lambda mask: stability.leading(root[mask], count + 1), fit.entry, vectors, rows)
        return stability.stability(vectors, masks, refit, are_cut=True)
    tensor = fit.filled_loadings.reshape(*fit.x.shape[1:], -1)
    axes = [fit.x.dims[1:].index(name) for name in (fit.unit_mode, mode)]
    slices = np.moveaxis(tensor, axes, (0, 1)).reshape(len(units), len(vectors), -1)
    grams = slices @ slices.transpose(0, 2, 1)

    def from_grams(mask: np.ndarray) -> np.ndarray:
        return hosvd.unit_columns(hosvd.gram_root(grams[mask].sum(axis=0))[:, : count + 1])

    return stability.stability(vectors, masks, from_grams, are_cut=False)


def with_rotation(
    refit: Callable[[np.ndarray], np.ndarray],
    entry: dict[str, Any],
    vectors: np.ndarray,
    rows: Callable[..., Any],
) -> Callable[[np.ndarray], np.ndarray]:
    """``refit``, and then the rotation if the fit has one. ``rows`` gives the features that decide it."""
    if not (places := entry.get("rotated")):
        return refit
    deciding = rows(vectors[:, places])

    def rotated(mask: np.ndarray) -> np.ndarray:
        found = refit(mask)
        if found.shape[1] > max(places):
            own = found[:, places]
            left, _, right = np.linalg.svd(own.T @ vectors[mask][:, places])  # a start that saves rounds
            found[:, places] = own @ varimax.varimax(deciding[:, mask], own, left @ right)
        return found

    return rotated
