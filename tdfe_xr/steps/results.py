"""A result as a table, as selected data, as a summary and as a Tucker tensor."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.messages import check_share, listing
from tdfe_xr.methods.calibrated.null import count_standing_out
from tdfe_xr.methods.choice import CONSTANT
from tdfe_xr.methods.pvalues import nearly_ascending_order
from tdfe_xr.steps.components.spectrum import explained_variance
from tdfe_xr.steps.design.words import describe_question
from tdfe_xr.steps.labelled.labels import annotations, free_name, sample_table, with_plain_coords
from tdfe_xr.steps.readout.groups import group_means
from tdfe_xr.steps.readout.interval import effect_interval
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

_ROWS_A_THREAD = 2**16


def table(
    fit: xr.Dataset, selected_only: bool = False, *, confidence: float = 0.95, means: bool = True
) -> pd.DataFrame:
    """The features' statistics, the compared groups' means and every annotation, strongest first.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`.
    selected_only
        Give the selected features alone. The other rows are never built, which matters for a genome.
    confidence
        That of the interval from ``effect_low`` to ``effect_high``, which comes with ``effect_se``. It has
        the degrees of freedom and the SD of the P value, and holds for each feature by itself.
    means
        Give each compared group's ``mean_<group>``, which reads the table's rows of the data once. They are
        means of the `normalised` values, so log2 for abundances, and weighted by reads for bisulfite levels.
        A trend or a component has none.

    Returns
    -------
    pandas.DataFrame
        Indexed by feature id, or by row number for data without ids. Untested features come last.
    """
    state.after(fit, schema.SELECT if selected_only else schema.OPTIMIZE_SD)
    check_share("confidence", confidence)
    dim = state.dims_of(fit)[0]
    names = [name for name in (*schema.STATISTICS, schema.EFFECT_DF) if name in fit.data_vars]
    features = with_plain_coords(fit[names].drop_vars(schema.DEPTH, errors="ignore"))
    rows = np.arange(fit.sizes[dim])
    if selected_only:
        rows = np.flatnonzero(fit.variables[schema.SELECTED].values)
        features = features.isel({dim: rows})
    features = features.compute()
    columns = {name: features.variables[name].values for name in names}
    added = effect_interval(columns, state.after(fit, schema.OPTIMIZE_SD), confidence)
    added |= group_means(fit, rows if selected_only else None) if means else {}
    columns.pop(schema.EFFECT_DF, None)
    notes = annotations(features, [dim])
    for name, values in added.items():
        columns[free_name(name, "group", {*columns, *notes})] = values
    order, whole = strongest_first(columns[schema.NEG_LOG10_P]), {dim: rows, **columns}
    for name, column in notes.items():
        whole[name] = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    # Column by column: pandas would first copy them all into one block.
    taken = in_threads(
        lambda column: column.take(order), list(whole.values()), most=len(rows) // _ROWS_A_THREAD + 1
    )
    ranked = dict(zip(whole, taken, strict=True))
    index = pd.Index(ranked.pop(dim), name=dim)
    return pd.DataFrame(ranked, index, copy=False)


def strongest_first(strength: np.ndarray) -> np.ndarray:
    """Row numbers by falling strength, with NaN last and ties in their own order."""
    # The stable sort is slow unless its input is all but sorted.
    order = nearly_ascending_order(
        1 / (1 + np.abs(strength, dtype=float)), np.empty(len(strength), np.uint64)
    )
    return order.take(np.argsort(-strength.take(order), kind="stable")).astype(np.intp)


def strongest_rows(strength: np.ndarray, n: int) -> np.ndarray:
    """The first ``n`` of `strongest_first` that are not NaN, without sorting the others."""
    some = strength[:: max(int(np.sqrt(len(strength) / max(n, 1))), 1)]
    some = some[some == some]
    # The n-th largest of any part is no larger than that of the whole.
    floor = np.partition(some, -n)[-n] if 0 < n <= len(some) else -np.inf
    rows = np.flatnonzero(strength >= floor)
    return rows[strongest_first(strength[rows])[: max(n, 0)]]


def subset(fit: xr.Dataset) -> xr.DataArray:
    """The labelled data, cut to the selected features.

    Parameters
    ----------
    fit
        The result of `select`.

    Returns
    -------
    xarray.DataArray
        With every annotation, in the data's order; lazy if the data are.
    """
    state.after(fit, schema.SELECT)
    x = fit[schema.DATA]
    return x.isel({x.dims[0]: np.flatnonzero(fit.variables[schema.SELECTED].values)})


def tucker(fit: xr.Dataset) -> Any:
    """The decomposition, as far as ``n_components`` shows it, for use with tensorly.

    Parameters
    ----------
    fit
        The result of `decompose`.

    Returns
    -------
    tensorly.tucker_tensor.TuckerTensor
        It approximates the standardised data. Features without signal have rows of 0.
    """
    from tensorly.tucker_tensor import TuckerTensor

    state.check_all_samples(fit)
    dims = state.dims_of(fit)
    factors = [fit[schema.vectors(dim)].fillna(0).transpose(dim, ...).data for dim in dims]
    return TuckerTensor((fit[schema.CORE].transpose(*map(schema.component, dims)).values, factors))


def summary(fit: xr.Dataset) -> "Summary":
    """What was done so far and what came of it, in a few lines.

    Parameters
    ----------
    fit
        The result of any step.

    Returns
    -------
    str
    """
    return Summary("\n".join(f"{name + ':':<12}{text}" for name, text in summary_lines(fit).items()))


def summary_lines(fit: xr.Dataset) -> dict[str, str]:
    """The lines of `summary`, by their headings."""
    entry, recorded = state.after(fit, schema.DECOMPOSE), state.params(fit)
    dims = state.dims_of(fit)
    sizes = " x ".join(f"{fit.sizes[dim]:,} {dim}" for dim in dims)
    source = f", from {entry['source']}" if "source" in entry else ""
    lines = {
        "Method": entry["method"],
        "Data": f"{sizes}{source}; {entry['kind']}; {entry['n_missing']:,} missing values",
        "Transform": entry["transform"],
    }
    if any(state.is_cut(fit)):
        lines["Data"] = (
            f"{sizes}{source}, cut from {' x '.join(f'{size:,}' for size in entry['shape'])}; {entry['kind']}"
        )
    if len(absent := sample_table(fit[schema.DATA]).index[~state.flat(fit, schema.PRESENT)]):
        lines["Data"] += f"; {len(absent)} samples absent"
        lines["Absent"] = listing(absent, 8)
    if "n_above_noise" in entry:
        lines["Computed"] = f"the leading {entry['rank']} components; the later steps search only these"
    if entry.get("n_decomposed"):
        lines["Found in"] = f"{entry['n_decomposed']:,} of the features"
    if entry.get("rotated"):
        lines["Rotation"] = f"varimax, of components {', '.join(str(at + 1) for at in entry['rotated'])}"
    if schema.EXPLAINED in fit and not state.is_cut(fit)[1] and fit.sizes[dims[0]]:
        read, modes = Fit(fit), [mode for mode in dims[1:] if schema.vectors(mode) in fit]
        lines["Variance"] = f"\n{'':<12}".join(_describe_variance(read, mode) for mode in modes)
    if asked := recorded.get(schema.OPTIMIZE_SD):
        lines |= describe_question(asked, entry["kind"])
        lines["SD"] = f"{asked['sd']:.4g} ({describe_sd(asked)})"
        if asked.get("sd_bounded"):
            lines["SD"] += f"; the flattest is {asked['flattest_sd']:.3g}"
        lines["Tested"] = (
            f"{state.count(fit, schema.TESTED):,} features, by the {asked['statistic']} statistic"
        )
    if chosen := recorded.get(schema.SELECT):
        selected = state.count(fit, schema.SELECTED)
        lines["Selected"] = f"{selected:,} at an FDR of {chosen['fdr']:g}"
        if asked and asked["n_directions"] == 1:
            up = state.count_up(fit)
            lines["Selected"] += f" ({up:,} up, {selected - up:,} down)"
        if (outstanding := standing_out(fit)) is not None:
            lines["Stand out"] = f"{outstanding:,} of them, at the flattest SD (sd='flattest')"
    return lines


def _describe_variance(fit: Fit, mode: str) -> str:
    vectors = fit.dataset.variables[schema.vectors(mode)].transpose(mode, ...).values[:, :6]
    shares = pd.Series(explained_variance(fit, mode, vectors), range(1, vectors.shape[1] + 1))
    return f"{mode} {describe_shares(shares[hosvd.constancy(vectors) <= CONSTANT][:5])}"


def describe_shares(shares: pd.Series) -> str:
    """Components' explained variance, by their numbers."""
    return "components " + (
        ", ".join(f"{number}: {share:.1%}" for number, share in shares.items()) or "are constant"
    )


class Summary(str):
    """Text that a notebook or a prompt shows as lines."""

    def __repr__(self) -> str:
        return str(self)


def standing_out(fit: xr.Dataset) -> int | None:
    """How many selected features are on the paper's short list; None if the result cannot tell."""
    recorded = state.params(fit)
    asked = recorded[schema.OPTIMIZE_SD]
    if schema.SELECT not in recorded or "sd_bounded" not in asked or state.is_cut(fit)[0]:
        return None
    rows = np.flatnonzero(fit.variables[schema.SELECTED].values)
    scores, pvalues = (fit.variables[name].values[rows] for name in (schema.SCORE, schema.PVALUE))
    return count_standing_out(scores.astype(float), pvalues, asked, recorded[schema.SELECT]["fdr"])


def describe_sd(asked: dict[str, Any]) -> str:
    """How the SD in use came about."""
    if asked["sd_request"] is not None:
        how = asked["sd_request"] if isinstance(asked["sd_request"], str) else "fixed"
    elif asked["statistic"] == schema.CALIBRATED:
        how = "optimised, " + (
            "bounded" if asked.get("sd_bounded", asked["sd"] != asked["flattest_sd"]) else "not bounded"
        )
    else:
        how = "optimised"
    return how + ", but the fit failed" * asked["sd_fit_failed"]
