"""The third step: adjust the P values and select."""

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import check_share
from tdfe_xr.methods.pvalues import benjamini_hochberg
from tdfe_xr.steps.stored import marks, state
from tdfe_xr.steps.stored.fit import Fit


def select(fit: xr.Dataset, fdr: float = 0.01) -> xr.Dataset:
    """Adjust the P values by Benjamini-Hochberg, and mark the features that pass. No row is dropped.

    The calibrated method with its optimised SD also estimates the share of features that do not differ,
    and ``padj`` is then multiplied by that (Storey's q value).

    Parameters
    ----------
    fit
        The result of `optimize_sd`.
    fdr
        The false discovery rate.

    Returns
    -------
    xarray.Dataset
        ``fit``, with ``padj`` (NaN for untested features) and boolean ``selected`` (feature).

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> fit = tx.datasets.counts(2000).tdfe.decompose().tdfe.optimize_sd("group").tdfe.select(fdr=0.05)
    >>> bool(fit.truth[fit.selected].mean() > 0.9)
    True
    """
    read = Fit.fresh(fit)
    marks.check_values(read)
    return with_selection(read, fdr)


def with_selection(fit: Fit, fdr: float) -> xr.Dataset:
    """`select`, for a result whose values need no check, and may be absent."""
    marks.check_labels(fit)
    check_share("fdr", fdr)
    pvalues = fit.dataset.variables[schema.PVALUE]
    null_share = state.after(fit.dataset, schema.OPTIMIZE_SD).get("null_share", 1.0)
    padj = benjamini_hochberg(np.ascontiguousarray(pvalues.values, dtype=float), null_share)
    selected = padj < fdr
    entry = {"fdr": fdr, "n_selected": int(np.count_nonzero(selected))}
    variables = {schema.PADJ: (pvalues.dims, padj), schema.SELECTED: (pvalues.dims, selected)}
    return state.extend(fit.dataset, schema.SELECT, entry, variables)
