"""One contrast within every level of an annotation, such as every cell type."""

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import StaleFit, check_share, listing, progress, warn
from tdfe_xr.steps.design import Contrast, Question
from tdfe_xr.steps.labelled.labels import column_of, design_table, has_level, levels_of
from tdfe_xr.steps.optimize import Options, optimize_sd, shows_options
from tdfe_xr.steps.select import select
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.restore import restored

P = ParamSpec("P")


class FitsByLevel(dict[Any, xr.Dataset]):
    """The result of `select_within`: an ordinary result for each level, all sharing the data.

    Its ``.tdfe`` has ``table``, ``summary``, ``rankings``, ``enrich`` and ``rank_genes_groups``.

    Attributes
    ----------
    by : str
        The annotation whose levels are the keys.
    skipped : dict
        The levels that could not be tested, each with the reason.
    """

    tdfe: Any  # set where the other accessors are registered

    def __init__(self, by: str) -> None:
        super().__init__()
        self.by = by
        self.skipped: dict[Any, str] = {}

    def __setitem__(self, level: Any, fit: xr.Dataset) -> None:
        super().__setitem__(level, restored(fit))

    def __missing__(self, level: Any) -> xr.Dataset:
        if level in self.skipped:
            raise KeyError(f"{level!r} was not tested. {self.skipped[level]}")
        raise KeyError(f"{self.by!r} has no level {level!r}. Its levels are: {listing(self, 40)}.")

    def __repr__(self) -> str:
        return summary(self).to_string(max_colwidth=50)


@shows_options
def select_within(
    fit: xr.Dataset, by: str, contrast: Contrast, *, fdr: float = 0.01, **options: Unpack[Options]
) -> FitsByLevel:
    """Run `optimize_sd` and `select` for one contrast within each level of an annotation.

    A level that cannot be tested, such as a cell type without replicates, is skipped with a warning.

    Parameters
    ----------
    fit
        The result of `decompose`.
    by
        A sample annotation or a mode, such as the cell type.
    contrast
        As for `optimize_sd`.
    fdr
        The false discovery rate, which holds within each level.
    **options
        The other options of `optimize_sd`, such as ``covariates``.

    Returns
    -------
    FitsByLevel
        A dict of results, by level. ``fit`` is left as it is.
    """
    state.check_fresh(fit)
    check_share("fdr", fdr)
    table, outer = design_table(fit[schema.DATA]), options.get("within") or {}
    question = Question.of(contrast, None, outer, None)
    if question.contrast is None or question.contrast[0] == by:
        raise ValueError(
            f"Give a contrast of another annotation than {by!r}, such as ('condition', 'a', 'b')."
        )
    compared = column_of(table, question.contrast[0])
    for side in question.contrast[1:]:
        has_level(compared, side)

    fits = FitsByLevel(by)
    for level in progress(levels_of(column_of(table, by))[1], f"Testing each {by}"):
        options["within"] = {**outer, by: level}
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                fits[level] = select(optimize_sd(fit, contrast, **options), fdr)
        except StaleFit:
            raise
        except ValueError as error:
            fits.skipped[level] = str(error)
            continue
        for warning in caught:
            warn(f"In {by} {level!r}: {warning.message}")
    reason = next(iter(fits.skipped.values()), "")
    if not fits:
        raise ValueError(f"No level of {by!r} could be tested. {reason}")
    if fits.skipped:
        warn(
            f"{by} {listing(fits.skipped)} could not be tested; .skipped has each reason. The first: {reason}"
        )
    return fits


def for_each_level(
    function: Callable[Concatenate[xr.Dataset, P], pd.DataFrame],
) -> Callable[Concatenate[FitsByLevel, P], pd.DataFrame]:
    """A function that gives a table for one result, made to give one long table for all levels."""

    @wraps(function)
    def stacked(fits: FitsByLevel, /, *args: P.args, **options: P.kwargs) -> pd.DataFrame:
        tables = [function(fit, *args, **options) for fit in fits.values()]
        return pd.concat(tables, keys=list(fits), names=[fits.by])

    return stacked


def summary(fits: FitsByLevel) -> pd.DataFrame:
    """One row a level: its samples, its SD, and the features tested and selected, or why it was skipped."""
    rows: dict[Any, dict[str, Any]] = {}
    for level, fit in fits.items():
        asked, selected = state.after(fit, schema.OPTIMIZE_SD), fit[schema.SELECTED].values
        rows[level] = {
            "samples": asked.get("n_samples"),
            "tested": state.count(fit, schema.TESTED),
            "selected": selected.sum(),
        }
        if asked["n_directions"] == 1:
            up = np.count_nonzero(selected & (fit[schema.ZSCORE].values > 0))
            rows[level] |= {"up": up, "down": selected.sum() - up}
        rows[level] |= {"sd": asked["sd"], "skipped": ""}
    rows |= {level: {"skipped": reason} for level, reason in fits.skipped.items()}
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name=fits.by))
    table = table.astype(dict.fromkeys(table.columns.drop(["sd", "skipped"]), "Int64"))
    return table if fits.skipped else table.drop(columns="skipped")
