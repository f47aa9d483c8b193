"""What a fit's components explain, and which exceed noise."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.methods.calibrated import constants, passes
from tdfe_xr.methods.calibrated.observations import Observer
from tdfe_xr.methods.choice import CONSTANT
from tdfe_xr.methods.components import held_out, noise, shares, varimax
from tdfe_xr.steps.labelled.roles import grid_of
from tdfe_xr.steps.stored.fit import Fit

_NEIGHBOURS = 50_000  # bases, which is past the reach of co-methylation and of a peak
_FEWEST_RUNS = 200  # of neighbours, so that a short stretch of genome still fills every fold


def explained_variance(
    fit: Fit, mode: str, vectors: np.ndarray, used: np.ndarray | None = None
) -> np.ndarray:
    """The share of the variation along a mode that each vector explains, in all samples or the ``used``."""
    return _shares(fit, grid_of(fit.x, mode), fit.present if used is None else fit.present & used, vectors)


def _shares(fit: Fit, grid: np.ndarray, used: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    beyond = float(fit.per_sample[schema.UNEXPLAINED][used].sum()) if fit.is_truncated else 0.0
    return shares.shares(fit.loadings, grid, used, vectors, beyond)


def variance_of_samples(fit: Fit, count: int) -> np.ndarray:
    """`explained_variance` of the feature components, with a tensor's samples taken as one mode."""
    vectors = fit.sample_scores[:, :count]
    return _shares(fit, np.arange(len(vectors))[:, None], fit.present, vectors)


def folds_of(x: xr.DataArray) -> np.ndarray:
    """Each feature's fold. It goes by position or by id, so the order of the rows changes nothing."""
    dim, coords = x.dims[0], x.coords.variables
    if schema.START in coords and coords[schema.START].dims == (dim,):
        starts = np.asarray(pd.to_numeric(coords[schema.START].values, errors="coerce"), float)
        if (placed := starts >= 0).mean() > 0.5:
            width = max(min(_NEIGHBOURS, np.ptp(starts[placed]) // _FEWEST_RUNS), 1)
            return (np.where(placed, starts // width, np.arange(len(x))) % held_out.FOLDS).astype(np.int8)
    ids = coords[dim].values if dim in coords else np.arange(len(x))
    return (pd.util.hash_array(ids.astype(str).astype(object), categorize=False) % held_out.FOLDS).astype(
        np.int8
    )


class Spectrum:
    """Reads a sample of a fit's rows once, for all that is asked about its components."""

    def __init__(self, fit: Fit) -> None:
        self.fit = fit

    @classmethod
    def of(cls, fit: Fit) -> "Spectrum":
        """The one that belongs to this reading of a fit."""
        if cls not in fit.memo:
            fit.memo[cls] = cls(fit.alone())
        return fit.memo[cls]

    @cached_property
    def folds(self) -> np.ndarray:
        return folds_of(self.fit.x)

    @cached_property
    def parts(self) -> list[noise.Part]:
        """The sampled rows, on the scale on which they are tested, in each part of the replicates' mode."""
        fit = self.fit
        (tile, rows, _), samples = (
            passes.sample_of(fit.rows.without_depth(), fit.decomposed),
            np.flatnonzero(fit.present),
        )
        transform = replace(fit.transform, size_factors=fit.transform.size_factors[samples])
        observed = Observer(samples, transform)(tile)
        values = np.full((len(rows), len(fit.present)), np.nan)
        values[:, samples] = (
            observed.values
            if observed.weights is None
            else np.where(observed.weights, observed.values, np.nan)
        )
        values, folds, parts = values[observed.testable], self.folds[rows][observed.testable], []
        for cells in grid_of(fit.x, fit.unit_mode).T:
            levels = np.flatnonzero(fit.present[cells])
            parts.append(noise.Part(noise.double_centred(values[:, cells[levels]]), levels, folds))
        return parts

    def evidence(self, mode: str, vectors: np.ndarray) -> noise.Evidence:
        """How far each of these vectors of a mode exceeds noise."""
        fit = self.fit
        if fit.is_truncated and fit.x.ndim == 2:
            ratio = hosvd.lengths(fit.loadings.T @ vectors) ** 2 / max(fit.entry["noise_level"], 1e-300)
            ratio[hosvd.constancy(vectors) > CONSTANT] = np.nan
            edge = np.full(len(ratio), fit.entry["noise_edge"] / max(fit.entry["noise_level"], 1e-300))
            return noise.Evidence(ratio, edge, ratio > edge)
        if mode == fit.unit_mode:
            return self._noise(max(vectors.shape[1], constants.MOST_FACTORS)).evidence(vectors)
        tensor = fit.filled_loadings.reshape(*fit.x.shape[1:], -1)
        axes = [fit.x.dims[1:].index(name) for name in (mode, fit.unit_mode)]
        tensor = np.moveaxis(tensor, axes, (0, 1)).reshape(len(vectors), fit.x.sizes[fit.unit_mode], -1)
        return noise.against_replicates(tensor, vectors)

    def _noise(self, most: int) -> noise.Noise:
        if (noise.Noise, most) not in self.fit.memo:
            constant = np.ones((self.fit.x.sizes[self.fit.unit_mode], 1))
            self.fit.memo[noise.Noise, most] = noise.fit_noise(self.parts, constant, most)
        return self.fit.memo[noise.Noise, most]

    def rows_for_rotation(self, vectors: np.ndarray) -> np.ndarray:
        """Features in each part x replicates: those that follow these vectors best. An absent one is 0."""
        rows = [np.zeros((len(part.rows), len(vectors))) for part in self.parts]
        for whole, part in zip(rows, self.parts, strict=True):
            whole[:, part.levels] = part.rows
        return varimax.strongest_rows(np.vstack(rows), vectors)
