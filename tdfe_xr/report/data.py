"""The report's sections on the data: the samples, their quality and the components."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import listing
from tdfe_xr.methods.choice import CONSTANT
from tdfe_xr.plotting import canvas, decomposition
from tdfe_xr.plotting.canvas import DARK, SMALL, UP, literal
from tdfe_xr.report import blocks, quality
from tdfe_xr.report.blocks import Block, Text
from tdfe_xr.report.quality import DISTANCE, FLAGS, Quality
from tdfe_xr.steps.labelled.labels import sample_table
from tdfe_xr.steps.labelled.roles import names_ids
from tdfe_xr.steps.stored.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 24
_NOTABLE = 0.05  # the P value of an annotation that is said to follow a component
_MOST_SAMPLE_ROWS = 5000
_MOST_COLOURINGS, _MOST_COLOURS = 3, 8


def samples(fit: Fit, judged: Quality, design: Sequence[str]) -> list[Block]:
    """The samples' quality, and their annotations as they were read."""
    table, shown = judged.table, list[Block]()
    flagged = table[FLAGS] != ""
    words = [
        f"{flagged.sum():,} of {len(table):,} samples are flagged."
        if flagged.any()
        else "No sample is flagged."
    ]
    if judged.checked:
        words.append(f"Swaps were looked for among the groups of {listing(judged.checked)}.")
    if judged.unclear:
        words.append(f"The groups of {listing(judged.unclear)} are too alike or too small to show a swap.")
    if DISTANCE not in table:
        words.append(f"Outliers and swaps are looked for among 3 to {quality.MOST_SAMPLES:,} samples.")
    shown.append(Text(" ".join(words) + " A flag is a reason to look: it changes no test."))
    known = sample_table(fit.x)[fit.present]
    column = fit.table[fit.present][design[0]] if design else None
    if judged.depth:
        caption = (
            f"Depth of each sample. One below the line, at {quality.SHALLOW:.0%} of the median, is flagged."
        )
        limit = quality.SHALLOW * table[judged.depth].median()
        shown.append(
            blocks.picture(partial(_by_sample, table, judged.depth, limit, column), caption, (6.2, 3.6))
        )
    if DISTANCE in table:
        caption = (
            "Each sample's distance to its nearest samples. 1 is typical, and one above the line is flagged."
        )
        shown.append(
            blocks.picture(partial(_by_sample, table, DISTANCE, judged.farthest, column), caption, (6.2, 3.6))
        )
    known = known.drop(columns=[schema.SAMPLE], errors="ignore")
    first = [name for name in design if name in known]
    parts = [table[[FLAGS]], known[first], table.drop(columns=FLAGS), known.drop(columns=first)]
    frame = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    frame.insert(0, schema.SAMPLE, table.index)
    frame = frame.take(np.argsort(~flagged.to_numpy(), kind="stable")[:_MOST_SAMPLE_ROWS])
    caption = "Every annotation as it was read. Flagged samples come first."
    caption += " Percentages are of the features with signal."
    caption += f" These are {len(frame):,} of {len(table):,}." * (len(frame) < len(table))
    return [*shown, blocks.table("Samples", caption, frame)]


def _by_sample(
    table: pd.DataFrame, measure: str, limit: float, column: pd.Series | None, *, ax: "Axes"
) -> None:
    order = np.arange(len(table)) if column is None else np.argsort(canvas.groups(column)[0], kind="stable")
    table, x = table.iloc[order], np.arange(len(table))
    y, names = table[measure].to_numpy(float), [literal(name, 20) for name in table.index]
    canvas.axes(ax)
    canvas.dots(
        ax, x, y, None if column is None else column.iloc[order], float(np.clip(2500 / len(x), 6, 50))
    )
    ax.axhline(limit, color=UP, lw=0.8, ls="--")
    ax.set(ylim=(0, 1.15 * np.fmax.reduce([*y, limit, 1e-300])), ylabel=measure.capitalize())
    ax.yaxis.set_major_formatter("{x:,.10g}")
    if len(x) <= _MOST_NAMED:
        ax.set_xticks(x, names, rotation=45, ha="right", rotation_mode="anchor", fontsize=SMALL)
        for tick, flag in zip(ax.get_xticklabels(), table[FLAGS], strict=True):
            tick.set_color(UP if flag else DARK)
        return
    ax.set(xticks=[], xlabel="Samples")
    past = np.flatnonzero((table[FLAGS] != "").to_numpy() & ((y > limit) == (measure == DISTANCE)))[
        :_MOST_NAMED
    ]
    canvas.name_points(ax, np.column_stack([x[past], y[past]]), [names[at] for at in past])


def components(fit: xr.Dataset, design: Sequence[str], table: pd.DataFrame | None) -> list[Block]:
    """The samples on the components, what those explain, and the ``table`` that `components` gave."""
    shown: list[Block] = []
    # Many donors would need more colours than the eye tells apart.
    few = [
        name
        for name in design
        if name not in fit.coords
        or not names_ids(name)
        or pd.Series(fit[name].values.ravel()).nunique() <= _MOST_COLOURS
    ]
    colourings: list[str | None] = [*(few or design)[:_MOST_COLOURINGS]]
    for name in colourings or [None]:
        caption = "The samples on the first two components that vary" + (f", by {name}." if name else ".")
        shown.append(blocks.picture(partial(decomposition.samples, fit, name), caption))
    caption = "The share of the variation that each component explains."
    if schema.DATA in fit and not Fit(fit).entry["centred_features"]:
        caption += " The first is usually the profile that all samples share, which explains none of it."
    shown.append(blocks.picture(lambda ax: decomposition.variance(fit, ax=ax), caption))
    if table is None or table.empty:
        return shown
    keys = [name for name in (schema.LAYER, "mode", schema.COMPONENT) if name in table]
    best = table.sort_values(schema.PVALUE, kind="stable").drop_duplicates(keys).sort_index()
    best = best[best["constancy"] <= CONSTANT].dropna(axis=1, how="all").drop(columns="constancy")
    for name in best.columns.intersection([schema.EXPLAINED, "fit"]):
        best[name] *= 100
    if schema.PVALUE in best:
        best = best.astype({"annotation": object})
        best.loc[best[schema.PVALUE] > _NOTABLE, ["annotation", "fit", schema.PVALUE]] = np.nan
    names = {schema.EXPLAINED: "variance (%)", "annotation": "closest annotation", "fit": "its share (%)"}
    caption = (
        "Each component that varies, and any annotation that follows it best. A strong component "
        "that follows "
        "nothing in the design may be a batch. Stability is 1 if resampling the donors does not change it."
    )
    if "mode" in best and best["mode"].nunique() > 1:
        caption += (
            " Each mode has components of its own, and their variance is a share of that along the mode."
        )
    names["above_noise"] = "above noise"
    return [*shown, blocks.table("Components", caption, best.rename(columns=names))]
