"""New samples or donors on a fitted decomposition."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree.components import patterns_of
from tdfe_xr.adapters.tree.layers import as_labelled, layers_of, root_of
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import Rows, scan, scattered
from tdfe_xr.engine.checksums import PROBES
from tdfe_xr.engine.streams import Stream
from tdfe_xr.engine.verifying import verify
from tdfe_xr.messages import listing
from tdfe_xr.methods.components.projection import Equations, Projector, solved
from tdfe_xr.methods.factorize import rows_within
from tdfe_xr.methods.interface import METHODS
from tdfe_xr.methods.leading import placing
from tdfe_xr.methods.leading import survey as first_pass
from tdfe_xr.methods.transform import TOTALS
from tdfe_xr.steps.components import new_samples
from tdfe_xr.steps.components.table import shown_vectors
from tdfe_xr.steps.decompose import given_size_factors
from tdfe_xr.steps.fold import placed
from tdfe_xr.steps.labelled.labels import as_coords, column_of, design_table, empty_cells, sample_table
from tdfe_xr.steps.labelled.roles import grid_of, mode_roles
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit, turned

New: TypeAlias = xr.DataArray | xr.Dataset | ad.AnnData | pd.DataFrame
_SURVEY_ROWS = 2**14


def project(fit: xr.Dataset, new: New, *, size_factors: Any = None) -> xr.DataArray:
    """The scores of new samples, or of a tensor's new donors, on the fitted components.

    They are on the scale of the fit's vectors: one of its own samples gets back its entries.

    Parameters
    ----------
    fit
        The result of `decompose`, which may have been saved and loaded.
    new
        Values of the same kind as the fit's. Features are matched by id or by position on the genome. For a
        tensor, the samples may be folded or not, need its modes as annotations, and may lack some cells. An
        AnnData is read from the layer that the fit was.
    size_factors
        As for `decompose`, if the fit was given its own: on the scale of its ``size_factor``.

    Returns
    -------
    xarray.DataArray
        Samples or donors x their components, with the annotations that they have.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> x = tx.datasets.counts(2000)
    >>> x[:, 2:].tdfe.decompose(n_components=3).tdfe.project(x[:, :2]).shape
    (2, 3)
    """
    read, x = Fit.fresh(fit), as_labelled(new, state.after(fit, schema.DECOMPOSE).get("layer"))
    table, mode = design_table(x), read.unit_mode
    if read.is_truncated and read.x.ndim == 2:
        scores = _on_leading(read, x, given_size_factors(size_factors, table))
        return _labelled(scores, mode, mode, table.index, sample_table(x), np.arange(len(table)))
    if read.x.ndim > 2 and mode_roles(read.x)[mode] == schema.UNPAIRED:  # a counter names no donors
        vectors = hosvd.unit_columns(read.loadings[:, : fit.sizes[schema.component(str(read.x.dims[0]))]])
        mode, counted, grid = schema.SAMPLE, str(read.x.dims[0]), np.arange(len(vectors))[:, None]
    else:
        vectors, counted, grid = shown_vectors(fit, mode), mode, grid_of(read.x, mode)
    labels, parts = pd.Series(table.index), np.zeros(len(table), int)
    if grid.shape[1] > 1:
        labels, parts = column_of(table, mode), new_samples.parts_of(read, table)
        if labels.isna().any():
            raise ValueError(
                f"Sample {listing(table.index[labels.isna()])} has no {mode!r}. Fill it in, or drop it."
            )
    equations, kept = _equations(read, x, grid, vectors, vectors, parts, size_factors)
    units, names = pd.factorize(labels)
    scores = solved(Equations(*(part[kept] for part in equations)), units[kept], len(names))
    return _labelled(scores, mode, counted, names, sample_table(x)[~empty_cells(x)], units[~empty_cells(x)])


def project_layers(
    tree: xr.DataTree, new: xr.DataTree | Mapping[str, New], *, size_factors: Any = None
) -> xr.DataArray:
    """The scores of new samples on the components that the layers share.

    Parameters
    ----------
    tree
        After `decompose`, of layers that share samples.
    new
        A tree from `combine`, or data by layer name. A sample is placed by whichever layers it has.
    size_factors
        As for one array, by layer name.

    Returns
    -------
    xarray.DataArray
        Samples x components. Under the kernel strategy, one of the fit's samples gets back its entries.
    """
    patterns = patterns_of(tree)
    if not patterns.on_samples:
        raise ValueError(
            "Cohorts that share features have no samples in common. Use tree[name].tdfe.project."
        )
    layers = layers_of(new) if isinstance(new, xr.DataTree) else new
    if not isinstance(layers, Mapping) or not layers or not set(layers) <= set(patterns.fits):
        raise ValueError(f"Give the new samples by layer name, from {listing(patterns.fits)}.")
    vectors, found, tables = shown_vectors(root_of(tree), schema.SAMPLE), [], []
    is_balanced = METHODS[patterns.entry["method"]].balances_layers
    for name, layer in layers.items():
        fit, x = patterns.fits[name], as_labelled(layer, None)
        weight = 1 / np.square(fit.loadings if is_balanced else fit.loadings.mean(axis=0)).sum()
        # The kernel's vectors are those of the sum of each layer's Gram matrix squared.
        squared = (
            weight * fit.loadings @ (fit.loadings.T @ vectors)
            if patterns.entry["strategy"] == "kernel"
            else vectors
        )
        grid, parts = grid_of(fit.x, schema.SAMPLE), np.zeros(x.shape[1], int)
        equations, kept = _equations(
            fit, x, grid, vectors, weight * squared, parts, (size_factors or {}).get(name)
        )
        found.append([part[kept] for part in equations])
        tables.append(sample_table(x)[kept])
    table = pd.concat(tables)
    units, names = pd.factorize(table.index)
    scores = solved(Equations(*map(np.concatenate, zip(*found, strict=True))), units, len(names))
    return _labelled(scores, schema.SAMPLE, schema.SAMPLE, names, table, units)


def _on_leading(fit: Fit, x: xr.DataArray, given: np.ndarray | None) -> np.ndarray:
    """A truncated decomposition holds its feature vectors, so the new samples alone are read."""
    dim, rows, places = str(fit.x.dims[0]), state.rows_of(x), new_samples.rows_in(fit, x)
    shown = fit.dataset.variables[schema.vectors(dim)].transpose(dim, ...).values
    count, shared = shown.shape[1], np.flatnonzero((places >= 0) & fit.decomposed)
    before_rotation = np.linalg.inv(
        fit.loadings[:, :count].T @ hosvd.feature_weights(fit.sample_scores[:, :count])
    )
    vectors = np.zeros((len(x), count))
    vectors[places[shared]] = shown[shared] @ before_rotation
    raw = first_pass.survey(Stream.of(rows.values), rows.float_dtype)
    stream = raw.stream_of(rows, fit.arrays.preparation.transform)
    sizes = hosvd.lengths(fit.loadings[:, :count])
    if not fit.method.transforms:
        return placing.on_standardised(stream, vectors) / sizes
    transform = fit.transform
    if transform.factors_from == TOTALS and given is None:
        fitted_totals = fit.per_sample[schema.CHECKSUM][:, PROBES]
        given = raw.sums.samples / np.median(fitted_totals / transform.size_factors)
        given[given <= 0] = 1
    if given is None and transform.takes_logs:
        some = shared[
            scattered(len(shared), rows_within(len(fit.present) + rows.shape[1], 0, *[_SURVEY_ROWS] * 2))
        ]
        both = np.hstack(
            [np.asarray(fit.rows.values[some]), np.asarray(rows.values[places[some]])], dtype=float
        )
        given = new_samples.transform_for(fit, transform, both, None).size_factors
    new_samples.check_scale(transform, raw.picked)
    transform = replace(transform, size_factors=np.ones(rows.shape[1]) if given is None else given)
    profile = fit.loadings[fit.present, 0].mean()
    scores = placing.on_centred(stream, transform, vectors[:, 1:], vectors[:, 0] * profile)
    return turned(np.insert(scores, 0, profile, axis=1) / sizes, fit.entry)


def _equations(
    fit: Fit,
    x: xr.DataArray,
    grid: np.ndarray,
    vectors: np.ndarray,
    instruments: np.ndarray,
    parts: np.ndarray,
    size_factors: Any,
) -> tuple[Equations, np.ndarray]:
    """Each new sample's equations, and whether it has any values."""
    verify(fit.rows)
    fitted = fit.rows.values.reshape(fit.rows.shape)
    new = placed(state.rows_of(x).values.reshape(len(x), -1).T, new_samples.rows_in(fit, x), np.nan).T
    rows, n_fitted = Rows(np.concatenate([fitted, new], axis=1)), fitted.shape[1]
    candidates = np.flatnonzero(fit.arrays.has_signal)
    survey = scan(rows, pick=candidates[scattered(len(candidates), _SURVEY_ROWS)]).picked.values.astype(float)
    kept = ~np.isnan(survey[:, n_fitted:]).all(axis=0)
    if not kept.any():
        raise ValueError("The new samples have no values for the fit's features.")
    transform = fit.arrays.preparation.transform
    if transform is not None:
        transform = new_samples.transform_for(
            fit, transform, survey, given_size_factors(size_factors, design_table(x))
        )

    def in_parts(columns: np.ndarray) -> np.ndarray:
        spread = np.zeros((grid.shape[1], n_fitted, columns.shape[1]))
        spread[np.arange(grid.shape[1]), grid] = columns[:, None]
        return spread

    seen = in_parts(np.ones((len(grid), 1)))[..., 0] * fit.present
    means = seen / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    projector = Projector(
        fit.cells_of,
        fit.arrays.preparation,
        transform,
        in_parts(vectors),
        in_parts(instruments),
        parts,
        means,
    )
    return projector.equations(rows, standardise=fit.arrays.sums is None), kept


def _labelled(
    scores: np.ndarray, mode: str, counted: str, names: pd.Index, table: pd.DataFrame, units: np.ndarray
) -> xr.DataArray:
    """With the annotations that each unit has one value of."""
    groups = table.drop(columns=mode, errors="ignore").groupby(units)
    own = groups.first().loc[:, (groups.nunique() <= 1).all()].reindex(range(len(names)))
    dims = (mode, schema.component(counted))
    coords = {
        **as_coords(own, mode, dims),
        mode: np.asarray(names),
        dims[1]: np.arange(1, scores.shape[1] + 1),
    }
    return xr.DataArray(scores, coords, dims, name=schema.SCORE)
