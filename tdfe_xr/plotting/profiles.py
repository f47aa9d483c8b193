"""Chosen features' values in each sample, by group, donor or time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import check_count, listing
from tdfe_xr.plotting import canvas, reading
from tdfe_xr.plotting.canvas import DARK, GREY, SMALL, literal
from tdfe_xr.steps.labelled.labels import annotations, column_of, is_numeric
from tdfe_xr.steps.labelled.roles import mode_roles, names_ids, names_subjects
from tdfe_xr.steps.readout.normalised import converter
from tdfe_xr.steps.readout.values import picked
from tdfe_xr.steps.results import strongest_rows
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 48
_MOST_TICKS = 30


def profiles(
    fit: xr.Dataset,
    features: Any = None,
    by: str | None = None,
    *,
    color: str | None = None,
    pairs: str | Literal[False] | None = None,
    label: str | None = None,
    n: int = 6,
    remove_covariates: bool = False,
    remove_hidden: bool = False,
    ncols: int | None = None,
    figure: "Figure | None" = None,
) -> "Figure":
    """Some features' normalised values in each sample, one panel a feature, with each group's mean.

    Parameters
    ----------
    fit
        The result of `optimize_sd`, or with ``features``, of `decompose`.
    features
        Ids, or values of ``label``, or row numbers for data without ids. By default, the ``n`` strongest.
    by
        The sample annotation along x, such as the group, the donor or the time; by default, the contrast's.
    color
        The sample annotation to colour by; by default, the contrast's.
    pairs
        The annotation whose samples are joined by lines. By default the donor, if the design or its name
        shows one. ``False`` joins none.
    label
        The feature annotation that names the panels; by default, the ids.
    n
        How many features to show, if none are named.
    remove_covariates, remove_hidden
        As for `normalised`.
    ncols
        Panels in a row; by default, 3.
    figure
        An empty figure to fill; by default, a new one.

    Returns
    -------
    matplotlib.figure.Figure
    """
    asked = state.params(fit).get(schema.OPTIMIZE_SD, {})
    table, samples = reading.compared_samples(fit, needs_test=features is None)
    read, rows = Fit(fit), _rows(fit, features, label, n)
    distinct, back = np.unique(rows, return_inverse=True)
    values = converter(read, remove_covariates, remove_hidden)(picked(read, distinct))[back][:, samples]
    if remove_covariates or remove_hidden:
        used = ~np.isnan(values).all(axis=0)
        table, values = table[used], values[:, used]
    tested = reading.default_annotation(fit, table)
    by = by or (asked.get("interaction") or [tested or read.unit_mode])[0]
    along, shades = column_of(table, by), column_of(table, color or tested or by)
    if color is None and canvas.is_continuous(shades):
        shades = pd.Series("all", table.index)
    units = (
        _units(read, table, along, shades) if pairs is None else column_of(table, pairs) if pairs else None
    )

    check_count("ncols", ncols := min(3, len(rows)) if ncols is None else ncols)
    nrows, width = -(-len(rows) // ncols), np.clip(1.8 + 0.3 * along.nunique(), 2.8, 4.6)
    figure = canvas.page(figure, (width * ncols + 1.2, 2.7 * nrows + 0.3))
    grid, names = figure.add_gridspec(nrows, ncols), reading.feature_names(fit, rows, label)
    adjusted = fit.variables[schema.PADJ][rows].values if schema.PADJ in fit else np.full(len(rows), np.nan)
    for at, (name, padj) in enumerate(zip(names, adjusted, strict=True)):
        ax = canvas.axes(figure.add_subplot(grid[at]))
        keys = _draw(ax, values[at], along, shades, units)
        evidence = "" if np.isnan(padj) else f"\nadjusted P {padj:.2g}" if padj else "\nadjusted P < 1e-300"
        ax.set_title(name + evidence, size=9)
        if at % ncols == 0:
            unit = "log2 normalised value" if read.transform.takes_logs else reading.scale(fit).value
            ax.set_ylabel(unit + ", adjusted" * (remove_covariates or remove_hidden), size=SMALL + 1)
        if at == min(ncols, len(rows)) - 1 and shades.name not in (None, by):
            canvas.legend(ax, keys, shades.name)
    figure.supxlabel(
        literal(by) + ("" if units is None else f"; lines join each {literal(units.name)}"), size=9
    )
    return figure


def _rows(fit: xr.Dataset, features: Any, label: str | None, n: int) -> np.ndarray:
    if features is None:
        check_count("n", n)
        rows = strongest_rows(reading.values(fit, schema.NEG_LOG10_P), n)
    else:
        rows = _named_rows(
            fit, [features] if np.ndim(features) == 0 else list(np.asarray(features, object)), label
        )
    if not 0 < len(rows) <= _MOST_PANELS:
        raise ValueError(f"This plot shows 1 to {_MOST_PANELS} features, not {len(rows):,}. Name some.")
    return rows


def _named_rows(fit: xr.Dataset, wanted: Sequence[Any], label: str | None) -> np.ndarray:
    dim = state.dims_of(fit)[0]
    if label is not None:
        column_of(annotations(fit.isel({dim: slice(0)}), [dim]), label, "feature")
    columns = [pd.Index(fit.variables[name].values) for name in (dim, label) if name in fit.coords]
    columns += [] if dim in fit.coords else [pd.RangeIndex(fit.sizes[dim])]
    found = [
        next((own for column in columns if len(own := np.flatnonzero(column == name))), None)
        for name in wanted
    ]
    if unknown := [name for name, own in zip(wanted, found, strict=True) if own is None]:
        known = "ids" if dim in fit.coords else "row numbers"
        raise ValueError(
            f"There is no feature {listing(unknown)}. Give {known}, or name the annotation that has these "
            "names in label=."
        )
    return np.array([row for own in found if own is not None for row in own], np.intp)


def _units(fit: Fit, table: pd.DataFrame, along: pd.Series, shades: pd.Series) -> pd.Series | None:
    """The donors, if some have samples in several groups, and none has two in one."""
    asked = state.params(fit.dataset).get(schema.OPTIMIZE_SD, {})
    paired = [mode for mode, role in mode_roles(fit.x).items() if role == schema.PAIRED]
    named = [name for name in table if names_subjects(str(name))]
    for name in [asked.get("unit"), *paired, *named, *asked.get("annotations", ())]:
        if name in table and name != shades.name and not (name == along.name and _is_scale(along)):
            cells = pd.DataFrame({"unit": table[name], "along": along, "shade": shades}).dropna()
            if cells["unit"].duplicated().any() and not cells.duplicated().any():
                return table[name]
    return None


def _is_scale(column: pd.Series) -> bool:
    """Whether an annotation is an axis, as time is. Donors' numbers are not."""
    return is_numeric(column) and column.nunique() > 2 and not names_ids(str(column.name))


def _draw(
    ax: "Axes", values: np.ndarray, along: pd.Series, shades: pd.Series, units: pd.Series | None
) -> list[tuple[str, Any]]:
    from matplotlib.collections import LineCollection
    from matplotlib.colors import to_rgba_array

    (places, ticks), (codes, keys) = canvas.groups(along), canvas.groups(shades)
    is_scale = _is_scale(along)
    points = pd.DataFrame(
        {"x": along.to_numpy(float, na_value=np.nan) if is_scale else places, "y": values, "shade": codes}
    )
    points["unit"] = -1 if units is None else pd.factorize(units)[0]
    slot = 0.7
    if not is_scale:  # the colours of one level stand side by side
        beside = points.groupby("x")["shade"]
        count = beside.transform("nunique")
        points["x"] += (beside.rank(method="dense") - (count + 1) / 2) * slot / count
        slot /= count.max()
        step = -(-len(ticks) // _MOST_TICKS)
        texts = [literal(text, 22) for text, _ in ticks][::step]
        slant: dict[str, Any] = (
            {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if sum(map(len, texts)) > 26 else {}
        )
        ax.set_xticks(range(0, len(ticks), step), texts, **slant)
        ax.set_xlim(-0.6, len(ticks) - 0.4)
    colours, points = to_rgba_array([colour for _, colour in keys]), points.dropna().copy()
    means = points.groupby(["shade", "x"], as_index=False)["y"].mean()
    if not is_scale and len(means) < len(points):
        ax.hlines(means["y"], means["x"] - 0.4 * slot, means["x"] + 0.4 * slot, color=DARK, lw=1.4, zorder=4)
        alike = points.groupby("x")["x"]
        order = points.sort_values("unit", kind="stable").groupby("x").cumcount()
        points["x"] += ((order + 0.5) / alike.transform("size") - 0.5) * 0.5 * slot
    elif is_scale and not canvas.is_continuous(along):
        for shade, own in means.groupby("shade") if shades.name != along.name else [(None, means)]:
            ax.plot(own["x"], own["y"], color=DARK if shade is None else colours[shade], lw=1.4)
    # A donor's line runs along x in each colour, unless the colours are what differs within it.
    joined = points[points["unit"] >= 0].sort_values("x")
    runs = ["unit", "shade"] if joined.duplicated(["unit", "shade"]).any() else ["unit"]
    lines = [own[["x", "y"]].to_numpy() for _, own in joined.groupby(runs) if len(own) > 1]
    ax.add_collection(LineCollection(lines, colors=GREY, linewidths=0.7))
    size = float(np.clip(1200 / max(len(points), 1), 5, 28))
    ax.scatter(points["x"], points["y"], size, colours[points["shade"]], edgecolors="white", lw=0.3, zorder=3)
    ax.tick_params(labelsize=SMALL)
    return keys
