"""Sample components against the annotations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.messages import StaleFit
from tdfe_xr.steps.labelled.labels import annotations, column_of, is_numeric, levels_of, sample_table
from tdfe_xr.steps.stored import state


def components(fit: xr.Dataset, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    """How well each sample component follows each annotation.

    Parameters
    ----------
    fit
        The result of `decompose`.
    by
        Sample annotations. By default, all but those that only name the samples.

    Returns
    -------
    pandas.DataFrame
        One row for each ``mode``, ``component`` and ``annotation``. ``constancy`` is the share of the
        vector that is the same in all samples. ``fit`` is the share that the annotation explains (by
        group means, or by a line for numbers), and ``pvalue`` is the F test of that.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> table = tx.datasets.counts(2000).tdfe.decompose().tdfe.components(by="group")
    >>> int(table.loc[table["pvalue"].idxmin(), "component"])
    2
    """
    state.check_all_samples(fit)
    samples = sample_table(fit[schema.DATA])
    names = [by] if isinstance(by, str) else list(samples.columns if by is None else by)
    for name in names:
        column_of(samples, name)
    return pd.concat(
        [mode_table(fit, mode, names, by is not None) for mode in state.dims_of(fit)[1:]], ignore_index=True
    )


def mode_table(fit: xr.Dataset, mode: str, names: Sequence[str], asked: bool) -> pd.DataFrame:
    """`components` for one mode, and the annotations that lie along it."""
    vectors = fit[schema.vectors(mode)].transpose(mode, ...)
    if not np.allclose(hosvd.lengths(vectors.values), 1):  # a tree's root has no data to show a cut
        raise StaleFit(f"it was cut along {mode!r}")
    known = annotations(fit, [mode])
    is_factor = mode in fit.coords and fit[mode].attrs.get(schema.ROLE) == schema.FACTOR
    usable: list[Any] = [
        name
        for name in names
        if name in known
        and (asked or (name == mode and is_factor) or (name != mode and _is_informative(known[name])))
    ]
    rows = []
    for number, vector in zip(vectors[schema.component(mode)].values, vectors.values.T, strict=True):
        for name in usable or ([] if asked else [None]):
            agreement = (np.nan, np.nan) if name is None else _agreement(vector, known[name])
            rows.append((mode, number, name, float(hosvd.constancy(vector)), *agreement))
    columns = ["mode", "component", "annotation", "constancy", "fit", "pvalue"]
    return pd.DataFrame(rows, columns=columns).astype({"component": int, **dict.fromkeys(columns[3:], float)})


def _is_informative(column: pd.Series) -> bool:
    return column.nunique() > 1 and (is_numeric(column) or column.nunique() < column.count())


def _agreement(vector: np.ndarray, column: pd.Series) -> tuple[float, float]:
    vector, column = vector[column.notna().to_numpy()], column.dropna()
    codes, levels = levels_of(column)
    if len(levels) < 2:
        return 0.0, np.nan
    centred = vector - vector.mean()
    if is_numeric(column):
        trend = column.to_numpy(float) - column.to_numpy(float).mean()
        explained, used = (trend @ centred) ** 2 / (trend @ trend), 1
    else:
        explained, used = (np.bincount(codes, centred) ** 2 / np.bincount(codes)).sum(), len(levels) - 1
    df = len(vector) - 1 - used
    unexplained = np.clip(1 - explained / max(centred @ centred, 1e-300), 0, 1)
    pvalue = special.betainc(df / 2, used / 2, unexplained) if df > 0 else np.nan
    return float(explained / max(vector @ vector, 1e-300)), float(pvalue)
