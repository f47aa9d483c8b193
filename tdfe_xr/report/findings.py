"""The report's section on one result: its design, its plots and its tables."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.plotting import diagnostics, enrichment, features, genome, reading
from tdfe_xr.plotting.profiles import profiles
from tdfe_xr.report import blocks
from tdfe_xr.report.blocks import Block, Facts, Text
from tdfe_xr.report.excerpt import Excerpt
from tdfe_xr.steps import results
from tdfe_xr.steps.labelled.labels import annotations
from tdfe_xr.steps.readout.groups import compared_groups
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABELS = ("symbol", "gene_symbol", "gene_symbols", "gene_name", "genename", "hgnc_symbol", "gene", "name")
_OF_THE_DATA = ("Method", "Data", "Transform", "Absent", "Found in", "Rotation")
_LEFT_OUT = (schema.SCORE, schema.ZSCORE, schema.NEG_LOG10_P, schema.TESTED, schema.EFFECT_SE)
_MOST_ANNOTATIONS = 12
_MOST_EXTRA_ROWS = 1000  # gene sets or regions


def facts(fit: xr.Dataset) -> tuple[Facts, Facts]:
    """The summary's lines on the data, and those on the question with its groups' sizes."""
    lines = {
        name: " ".join(text.replace("\n", "; ").split()) for name, text in results.summary_lines(fit).items()
    }
    lines.pop("Variance", None)  # the components have a section
    of_data = {name: lines.pop(name) for name in _OF_THE_DATA if name in lines}
    if (groups := compared_groups(Fit(fit))) is not None:
        sizes = "; ".join(f"{name} ({size})" for name, size in groups.value_counts(sort=False).items())
        lines = dict([*list(lines.items())[:1], ("Groups", sizes), *list(lines.items())[1:]])
    return Facts(of_data), Facts(lines)


def label_for(fit: xr.Dataset, label: str | None) -> str | None:
    """The annotation that names features: the one given, or else one that is called as gene symbols are."""
    dim = state.dims_of(fit)[0]
    own = {str(name).casefold(): str(name) for name, coord in fit.coords.items() if coord.dims == (dim,)}
    if label is not None:
        return label if label in own.values() else None
    # A site is not known by its gene, which has many.
    names = _LABELS[:-2] if schema.CHROM in own else _LABELS
    return next((own[name] for name in names if name in own and own[name] != dim), None)


def plots(fit: xr.Dataset, excerpt: Excerpt, label: str | None) -> list[Block]:
    """The plots of one result."""
    plotted, strongest = excerpt.plotted, excerpt.strongest
    total, drawn = len(fit[schema.DATA]), len(plotted[schema.DATA])
    part = f" Of {total:,} features, the strongest and a scattered sample are drawn: {drawn:,}." * (
        drawn < total
    )

    def cloud(draw: Callable[..., Any], ax: "Axes") -> None:
        draw(plotted, ax=ax)
        if drawn < total:
            features.selection_legend(ax, fit)

    volcano = partial(features.volcano, label=label, n=12)
    shown: list[Block] = [
        blocks.picture(
            partial(cloud, volcano),
            "Volcano plot: each feature's effect and its P value. Selected features are in colour." + part,
        ),
        blocks.picture(
            partial(cloud, features.ma), "MA plot: each feature's mean signal and its effect." + part
        ),
    ]
    if set(schema.POSITION) <= set(fit.coords) and pd.notna(plotted[schema.START].values).any():
        shown.append(
            blocks.picture(partial(cloud, genome.manhattan), "P values along the genome." + part, (12.6, 3.6))
        )
    if not len(strongest[schema.DATA]):
        return shown
    caption = "The strongest features in each sample. A bar is a group's mean."
    if len(reading.compared_samples(fit)[1]) > reading.asked(fit).get("n_samples", np.inf):
        caption += " Samples that the test left out are shown too."
    shown.append(
        blocks.page(
            lambda figure: profiles(strongest, label=label, n=4, ncols=2, figure=figure), (6.2, 5.8), caption
        )
    )
    if state.count(strongest, schema.SELECTED):
        caption = "The strongest selected features, each scaled to its own mean and spread."
        shown.append(blocks.picture(partial(_heatmap, strongest, label), caption, (6.2, 5.8)))
    caption = (
        "The fit of the null distribution. The blue histogram should be about flat, but for its last "
        "bins, which "
        "hold the features that differ."
    )
    return [
        *shown,
        blocks.page(lambda figure: diagnostics.sd(fit, ax=figure.subplots(1, 2)), (12.6, 3.6), caption),
    ]


def _heatmap(strongest: xr.Dataset, label: str | None, ax: "Axes") -> None:
    features.heatmap(strongest, label=label, n=30, ax=ax)
    ax.title.set_text("")  # it would count the excerpt's features


def feature_table(fit: xr.Dataset, excerpt: Excerpt, label: str | None, n_rows: int) -> Block:
    """The strongest features."""
    cut, dim = excerpt.strongest, state.dims_of(fit)[0]
    frame = results.table(cut).head(n_rows)
    notes = [name for name in annotations(cut, [dim]) if name != dim]
    front = [name for name in (label, *schema.POSITION) if name in notes]
    later = [name for name in notes if name not in front]
    front += [schema.EFFECT, *frame.columns.intersection([schema.EFFECT_LOW, schema.EFFECT_HIGH])]
    front += [schema.PVALUE, schema.PADJ, schema.SELECTED]
    means = [name for name in frame if name not in (*front, *notes, *_LEFT_OUT)]
    frame = frame[[*dict.fromkeys(front), *means, *later[:_MOST_ANNOTATIONS]]]
    frame = frame.drop(
        columns=[
            name
            for name in (schema.EFFECT_LOW, schema.EFFECT_HIGH)
            if name in frame and frame[name].isna().all()
        ]
    )
    tested = state.count(fit, schema.TESTED)
    words = [f"All {tested:,} tested features, strongest first."]
    if len(frame) < tested:
        words = [f"The strongest {len(frame):,} of {tested:,} tested features; the search covers only these."]
    words.append(f"Effect: {reading.effect_label(fit).lower()}.")
    if schema.EFFECT_LOW in frame:
        words.append("effect_low and effect_high bound its 95% confidence interval.")
    if Fit(fit).transform.takes_logs:
        words.append("Means are of log2(normalised value + 1).")
    elif schema.DEPTH in fit.coords and Fit(fit).transform.kind == schema.METHYLATION:
        words.append("Means are weighted by reads.")
    words.append("padj is the P value adjusted for the false discovery rate.")
    if later[_MOST_ANNOTATIONS:]:
        words.append(f"{len(later) - _MOST_ANNOTATIONS} more annotations are left out.")
    return blocks.table(
        "Features", " ".join(words), frame.reset_index(drop=dim not in cut.coords, allow_duplicates=True)
    )


def gene_sets(fit: xr.Dataset, table: pd.DataFrame, plotted: bool) -> list[Block]:
    """What `enrich` gave."""
    shown = table.drop(columns=[schema.NEG_LOG10_P, "n_selected", "n_tested"]).head(_MOST_EXTRA_ROWS)
    caption = (
        f"{_how_many(table, 'gene sets')} Each is tested for more selected genes than chance would give."
    )
    found: list[Block] = [blocks.table("Gene sets", caption, shown.reset_index())]
    if plotted:
        draw = partial(enrichment.enrichment, fit, table)
        found.append(blocks.picture(draw, "The most over-represented gene sets.", (9, 4.4)))
    return found


def regions(fit: xr.Dataset, table: pd.DataFrame, plotted: bool) -> list[Block]:
    """What `regions` gave."""
    if table.empty:
        return [Text("No region passes.")]
    caption = f"{_how_many(table, 'regions')} Positions are zero-based, and the end is not included."
    found: list[Block] = [blocks.table("Regions", caption, table.head(_MOST_EXTRA_ROWS))]
    for at in np.arange(min(len(table), 2 * plotted)):
        draw = partial(genome.region, fit, table.iloc[at])
        found.append(blocks.picture(draw, f"Region {at + 1}, shaded."))
    return found


def _how_many(table: pd.DataFrame, what: str) -> str:
    if len(table) > _MOST_EXTRA_ROWS:
        return f"The first {_MOST_EXTRA_ROWS:,} of {len(table):,} {what}."
    return f"All {len(table):,} {what}."
