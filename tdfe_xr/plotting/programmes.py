"""Plots of components as programmes: who has them, in which cell types, and whether they are real."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree.components import patterns_of
from tdfe_xr.adapters.tree.layers import root_of
from tdfe_xr.engine import hosvd
from tdfe_xr.messages import check_choice, check_count
from tdfe_xr.methods.choice import CONSTANT, positions
from tdfe_xr.methods.components.noise import Evidence
from tdfe_xr.plotting import canvas, reading
from tdfe_xr.plotting.canvas import DARK, DOWN, GREY, SMALL, literal
from tdfe_xr.steps.components.spectrum import Spectrum
from tdfe_xr.steps.components.table import shown_vectors
from tdfe_xr.steps.labelled.labels import annotations, column_of, levels_of
from tdfe_xr.steps.results import strongest_first
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED, _MOST_STRIPS, _MOST_LEVELS, _MOST_FEATURES = 60, 4, 12, 200


def scores(
    fit: xr.Dataset,
    by: str | Sequence[str] | None = None,
    components: Sequence[int] | None = None,
    *,
    mode: str | None = None,
    figure: "Figure | None" = None,
) -> "Figure":
    """Each donor's scores on the components, beside its annotations.

    Parameters
    ----------
    fit
        The result of `decompose`.
    by
        Annotations along the mode; by default the first few that group it, or measure something.
    components
        Their numbers; by default all that vary. The donors are in the order of the first.
    mode
        Whose components; by default the replicates', such as the donors'.
    figure
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    mode, vectors, shares = reading.mode_components(fit, mode)
    known = annotations(fit, [mode])
    names = _telling(known, mode) if by is None else [by] if isinstance(by, str) else list(by)
    columns = [column_of(known, name, mode) for name in names]
    shown = np.flatnonzero(hosvd.constancy(vectors) <= CONSTANT).tolist() or [0]
    shown = shown if components is None else positions(components, vectors.shape[1], mode)
    order, size = np.argsort(-vectors[:, shown[0]], kind="stable"), len(vectors)

    figure = canvas.page(
        figure, (3.6 + 0.5 * len(shown) + 0.3 * len(names), min(2 + 0.2 * size, 8) + 0.5 * len(names))
    )
    *strips, main, keys = figure.subplots(
        1, len(names) + 2, width_ratios=[*[0.5] * len(names), len(shown), 3.2]
    )
    standard = vectors[order][:, shown] * np.sqrt(size)
    image = main.imshow(standard, cmap="RdBu_r", vmin=-3, vmax=3, aspect="auto", interpolation="nearest")
    figure.colorbar(image, ax=main, location="top", shrink=0.6, aspect=30, label="Score (SDs)", extend="both")
    main.set_xticks(
        range(len(shown)), [f"{at + 1}\n{reading.percent(shares[at])}" for at in shown], fontsize=SMALL
    )
    main.set(xlabel=f"Component of {literal(mode)}, and its explained variance", yticks=[])
    _draw_strips(strips, keys, [column.iloc[order] for column in columns])
    first = (strips or [main])[0]
    first.set_ylabel(literal(mode))
    if size <= _MOST_NAMED and mode in known:
        first.set_yticks(
            range(size), [literal(name, 24) for name in known[mode].iloc[order]], fontsize=SMALL - 1
        )
    return figure


def _telling(known: pd.DataFrame, mode: str) -> list[str]:
    return [
        str(name)
        for name, column in known.items()
        if name != mode
        and (canvas.is_continuous(column) or 1 < column.nunique() <= min(_MOST_LEVELS, len(column) / 2))
    ][:_MOST_STRIPS]


def _draw_strips(strips: list["Axes"], keys: "Axes", columns: list[pd.Series]) -> None:
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba_array

    entries: list[tuple[Any, Any]] = []
    for ax, column in zip(strips, columns, strict=True):
        if canvas.is_continuous(column):
            scale, values = (
                colormaps["Greens"].with_extremes(bad=GREY),
                column.to_numpy(float, na_value=np.nan),
            )
            low, high = np.nanmin(values), np.nanmax(values)
            colours, own = (
                scale(0.1 + 0.9 * (values - low) / (high - low)),
                [(f"{low:g}", scale(0.1)), (f"{high:g}", scale(1.0))],
            )
        else:
            codes, own = canvas.groups(column.sort_index(), skip=len(entries))
            colours = to_rgba_array([colour for _, colour in own])[codes[column.index]]
        entries += [(f"{column.name}: {label}", colour) for label, colour in own]
        ax.imshow(colours[:, None], aspect="auto", interpolation="nearest")
        ax.set_xticks([0], [literal(column.name, 16)], rotation=90, fontsize=SMALL)
        ax.set_yticks([])
    keys.axis("off")
    if entries:
        canvas.legend(keys, entries, loc="upper left", borderaxespad=0)


def programme(
    fit: xr.Dataset, by: str | None = None, *, n: int = 30, label: str | None = None, ax: "Axes | None" = None
) -> "Axes":
    """A component's strongest features, in each cell type or at each time.

    Where the component varies among a level's samples, as a donor component does, the colour is the feature's
    correlation with it there. Otherwise it is the feature's mean there, less its mean in all.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`, for one component.
    by
        A sample annotation or a mode; by default a tensor's last mode other than the replicates'.
    n
        How many features.
    label
        The feature annotation that names them.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    check_count("n", n)
    asked, read = reading.asked(fit), Fit(fit)
    state.check_all_samples(fit)
    if not asked["chosen_component"] or asked["n_directions"] > 1:
        raise ValueError(
            "This shows one component. Call .tdfe.optimize_sd(component=...) first, or use pl.heatmap."
        )
    others = [str(dim) for dim in read.x.dims[1:] if dim != read.unit_mode]
    by = by or (others[-1] if others else None)
    codes, levels = (
        (np.zeros(len(read.present), int), ["all"]) if by is None else levels_of(column_of(read.table, by))
    )
    strength = reading.values(fit, schema.NEG_LOG10_P)
    rows = strongest_first(strength)[: min(n, _MOST_FEATURES, np.count_nonzero(strength == strength))]
    rows = rows[np.argsort(-reading.values(fit, schema.SCORE)[rows], kind="stable")]
    values = pd.DataFrame(read.transform.apply(reading.data_rows(fit, rows)).T).where(
        pd.Series(read.present), axis=0
    )

    follows = read.unit_mode in asked.get("varying_modes", ()) and not asked["is_constant"]
    if follows:
        vectors = reading.tested_vector(read, asked)
        cells = [values[codes == at].corrwith(vectors[codes == at]) for at in range(len(levels))]
    else:
        cells = [values[codes == at].mean() - values.mean() for at in range(len(levels))]
    shown = np.column_stack(cells)
    reach = 1.0 if follows else float(np.nanmax(np.abs(shown), initial=1e-9))

    ax = canvas.axes(ax, (3.2 + 0.4 * min(len(levels), 30), 1.9 + 0.17 * len(rows)))
    image = ax.imshow(shown, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(
        image,
        ax=ax,
        shrink=0.6,
        label="Correlation with the scores" if follows else reading.scale(fit).effect,
    )
    ax.set_xticks(range(len(levels)), [literal(level, 20) for level in levels], rotation=90, fontsize=SMALL)
    ax.set_yticks(range(len(rows)), reading.feature_names(fit, rows, label), fontsize=SMALL - 1)
    ax.set(xlabel=literal(by or ""), facecolor=GREY)
    ax.set_title(reading.title(fit), fontsize=10)
    return ax


def spectrum(fit: xr.Dataset, mode: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """Each component's variance over that of noise, and the edge that noise alone reaches.

    A point is filled if the component is above noise.

    Parameters
    ----------
    fit
        The result of `decompose`.
    mode
        Whose components; by default the replicates', such as the donors'.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    read = Fit.fresh(fit)
    check_choice("mode", mode := mode or read.unit_mode, read.x.dims[1:])
    vectors = shown_vectors(fit, mode) if schema.vectors(mode) in fit else read.vectors[mode][:, :10]
    return _draw_spectra({"": Spectrum.of(read).evidence(mode, vectors)}, mode, ax)


def spectrum_of_layers(tree: xr.DataTree, *, ax: "Axes | None" = None) -> "Axes":
    """`spectrum` in each layer of a tree."""
    patterns = patterns_of(tree)
    count = shown_vectors(root_of(tree), schema.SAMPLE).shape[1] if patterns.on_samples else 10
    found = {
        name: Spectrum.of(fit).evidence(schema.SAMPLE, patterns.vectors[name][:, :count])
        for name, fit in patterns.fits.items()
    }
    return _draw_spectra(found, schema.SAMPLE, ax)


def _draw_spectra(found: dict[str, Evidence], mode: str, ax: "Axes | None") -> "Axes":
    from matplotlib.lines import Line2D
    from matplotlib.ticker import LogLocator

    ax = canvas.axes(ax)
    keys = canvas.groups(pd.Series(list(found)))[1] if len(found) > 1 else [("above noise", DOWN)]
    for (ratio, edge, above), (_, colour) in zip(found.values(), keys, strict=True):
        numbers = np.arange(1, len(ratio) + 1)
        ax.plot(numbers, ratio, color=colour, lw=0.8)
        ax.scatter(
            numbers,
            ratio,
            facecolors=[colour if is_above else "white" for is_above in above],
            edgecolors=colour,
            zorder=3,
        )
        ax.step(
            [0.5, *(numbers + 0.5)],
            [edge[0], *edge],
            color=colour if len(found) > 1 else DARK,
            lw=0.8,
            ls="--",
        )
    ax.set(
        yscale="log",
        xticks=numbers[:: len(numbers) // 12 + 1],
        xlabel=f"Component of {literal(mode)}",
        ylabel="Variance over that of noise",
    )
    ax.yaxis.set_minor_locator(LogLocator(subs=(2, 3, 5)))
    for place in (ax.yaxis.set_major_formatter, ax.yaxis.set_minor_formatter):
        place("{x:g}")
    canvas.legend(ax, [*keys, ("edge of noise", Line2D([], [], color=DARK, lw=0.8, ls="--"))])
    return ax
