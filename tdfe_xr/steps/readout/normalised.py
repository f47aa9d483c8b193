"""The normalised values as labelled data."""

from functools import partial

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Rows, Tile, map_rows, scattered
from tdfe_xr.methods.linear.columns import basis, crossed, determines, indicators, residual
from tdfe_xr.methods.transform import Transform
from tdfe_xr.steps.design.reading import Reading
from tdfe_xr.steps.design.terms import Term, columns_of
from tdfe_xr.steps.labelled.labels import levels_of
from tdfe_xr.steps.readout.groups import reading_of
from tdfe_xr.steps.readout.removal import FIXED, Removal, hidden_factors
from tdfe_xr.steps.readout.values import picked, transformed
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

_FACTOR_ROWS = 8192


def normalised(
    fit: xr.Dataset, *, remove_covariates: bool = False, remove_hidden: bool = False
) -> xr.DataArray:
    """The values on the scale that they are compared on, for plots, clustering and other tools.

    Abundances and intensities are ``log2(x / size_factor + 1)``. Levels and logs are as they were given. Do
    not test values from which anything was removed: they look less noisy than they are.

    Parameters
    ----------
    fit
        The result of `decompose`, or to remove anything, of `optimize_sd` with a contrast.
    remove_covariates
        Subtract what the model's other terms add: covariates, a tensor's other modes, and donors that are
        compared with themselves. The tested groups keep their differences.
    remove_hidden
        Subtract as many hidden factors as the test found. They are fitted again here, on a sample of rows.

    Returns
    -------
    xarray.DataArray
        In the shape of the data, with every annotation; lazy if the data are. Where anything is removed,
        samples that took no part in the test are NaN.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> fit = tx.datasets.counts(2000).tdfe.decompose().tdfe.optimize_sd("group", covariates="donor")
    >>> fit.tdfe.normalised(remove_covariates=True).shape
    (2000, 12)
    """
    read = Fit(fit)
    convert = converter(read, remove_covariates, remove_hidden)
    rows = state.rows_of(read.x)
    values = rows.values if rows.depth is None else np.where(rows.depth > 0, rows.values, np.float32("nan"))
    if len(values):
        values = map_rows(Rows(values), convert, rows.shape[1], "Normalising").reshape(read.x.shape)
    return xr.DataArray(values, read.x.coords, read.x.dims, name="normalised")


def converter(fit: Fit, remove_covariates: bool, remove_hidden: bool) -> partial[np.ndarray]:
    """What turns a tile of the data into normalised values."""
    if not (remove_covariates or remove_hidden):
        return partial(transformed, fit.transform)
    state.check_all_samples(fit.dataset)
    if (reading := reading_of(fit)) is None:
        raise ValueError(
            "Covariates and hidden factors are removed beside a contrast, and this result tests a component. "
            "Call .tdfe.optimize_sd(contrast=...) first, or remove nothing."
        )
    removal = _removal(fit, reading, remove_covariates, remove_hidden)
    return partial(_cleaned, fit.transform, reading.samples, removal)


def _cleaned(transform: Transform, samples: np.ndarray, removal: Removal, tile: Tile) -> np.ndarray:
    values = np.full(tile.values.shape, np.nan)
    values[:, samples] = removal(transformed(transform, tile)[:, samples])
    return values.clip(0, transform.full_level) if transform.kind == schema.METHYLATION else values


def _removal(fit: Fit, reading: Reading, remove_covariates: bool, remove_hidden: bool) -> Removal:
    asked, size = state.after(fit.dataset, schema.OPTIMIZE_SD), len(reading.samples)
    kept, covariates = _kept_and_covariates(reading)
    parts = [(kept, FIXED / 1000, False), (covariates, FIXED, remove_covariates)]
    if asked.get("n_paired") and (correlation := asked.get("block_correlation")):
        # Donors are then random. The penalty shrinks them, so that one with a single sample keeps its noise.
        donors = indicators(crossed(levels_of(reading.table[asked["unit"]])[0])) > 0
        parts.append((donors.astype(float), max(1 / correlation - 1, FIXED), remove_covariates))
    weakness = np.empty(0)
    if remove_hidden and asked.get("hidden_factors"):
        state.check_all_features(fit.dataset, "Removing hidden factors")
        rows = np.flatnonzero(fit.dataset.variables[schema.TESTED].values)
        values = transformed(fit.transform, picked(fit, rows[scattered(len(rows), _FACTOR_ROWS)]))
        design = np.hstack([columns for columns, _, _ in parts])
        tested = basis(residual(reading.contrasts, basis(np.hstack([np.ones((size, 1)), covariates]))))
        found, weakness = hidden_factors(values[:, reading.samples], design, tested, asked["hidden_factors"])
        parts.append((found, FIXED, True))
    widths = [columns.shape[1] for columns, _, _ in parts]
    columns, penalties, removed = zip(*parts, strict=True)
    gap_penalties = np.pad(weakness, (sum(widths) - len(weakness), 0))
    return Removal(
        np.hstack(columns), np.repeat(penalties, widths), gap_penalties, np.repeat(removed, widths)
    )


def _kept_and_covariates(reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """Bases of the tested annotations with the mean, and of the other terms without it."""
    tested = {name for factor in reading.tested for name in factor.annotations}
    mean = np.ones((len(reading.samples), 1))
    kept, others = [mean, reading.contrasts], [mean[:, :0]]
    if reading.are_groups:  # one level against the rest still leaves the rest their own differences
        kept.append(indicators(crossed(*(levels_of(reading.table[name])[0] for name in tested))))
    for term in reading.terms:
        if tested & {name for factor in term for name in factor.annotations}:
            kept.append(columns_of(term, reading.terms))
        elif not _is_nested(term, reading):
            others.append(columns_of(term, reading.terms))
    covariates = np.hstack(others)
    return basis(np.hstack(kept)), basis(covariates - covariates.mean(axis=0))


def _is_nested(term: Term, reading: Reading) -> bool:
    """Donors within the compared groups are the test's noise, which has to stay."""
    return len(term) == 1 and term[0].codes is not None and determines(term[0].codes, reading.labels)
