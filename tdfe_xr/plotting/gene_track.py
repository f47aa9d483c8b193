"""The genes under a region's signal."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import Genome
from tdfe_xr.io.genomic.intervals import ID, NAME, STRAND, Intervals, describe, read_intervals, strands
from tdfe_xr.plotting.canvas import DARK, SMALL, literal
from tdfe_xr.steps.labelled.labels import annotations

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LANES = 3
_LETTER = 0.011  # about its width, as a share of the axes'
_ARROWS = 40  # across the whole track


def read(genes: Intervals, chrom: str, span: tuple[float, float]) -> pd.DataFrame:
    """The genes that reach into a stretch. Transcripts of one name and strand are one gene."""
    table, genome = read_intervals(genes), Genome()
    on_chrom = genome.origins([chrom]) == genome.origins(table[schema.CHROM])
    if not on_chrom.any():
        raise ValueError(f"No gene of {describe(genes)} lies on {chrom!r}. Use genes of the same assembly.")
    table = table[on_chrom & (table[schema.START] < span[1]) & (table[schema.END] > span[0])]
    names = table.reindex(columns=[NAME, ID]).astype(object)
    names = names[NAME].where(names[NAME].notna() & (names[NAME] != ""), names[ID])
    table = table.assign(**{NAME: names.where(names.notna(), ""), STRAND: strands(table)})
    copies = np.where(table[NAME] == "", table.index, -1)
    return table.groupby([NAME, STRAND, copies]).agg({schema.START: "min", schema.END: "max"}).reset_index()


def features_genes(fit: xr.Dataset, rows: np.ndarray) -> pd.DataFrame | None:
    """The stretch over which features lie in each gene or its promoter; None if they have no genes."""
    if not {schema.GENE, *schema.POSITION} <= set(fit.coords):
        return None
    dim = str(fit.variables[schema.GENE].dims[0])
    table = annotations(fit[[schema.SCORE]].isel({dim: rows}), [dim])
    if schema.GENE_PART in table:
        table = table[table[schema.GENE_PART] != "intergenic"]
    spans = table.groupby(schema.GENE, observed=True).agg({schema.START: "min", schema.END: "max"})
    return spans.rename_axis(NAME).reset_index() if len(spans) else None


def draw(ax: "Axes", genes: pd.DataFrame, limits: tuple[float, float]) -> None:
    """Each gene as a line with its name, in the first lane with room. Arrows point along its strand."""
    width, reach, left_out = limits[1] - limits[0], np.full(_LANES, -np.inf), 0
    for gene in genes.sort_values(schema.START).to_dict("records"):
        start, end = max(gene[schema.START], limits[0]), min(gene[schema.END], limits[1])
        name = literal(gene[NAME], 20)
        half = (len(name) + 1) * _LETTER * width / 2
        centre = np.clip((start + end) / 2, limits[0] + half, limits[1] - half)
        if not len(free := np.flatnonzero(reach < min(start, centre - half))):
            left_out += 1
            continue
        lane, reach[free[0]] = -free[0], max(end, centre + half) + width / 200
        ax.plot(
            [start, end],
            [lane, lane],
            color=DARK,
            lw=1.4,
            ls="-" if STRAND in gene else ":",
            marker="|",
            ms=3,
        )
        if strand := gene.get(STRAND):
            at = np.linspace(start, end, int((end - start) / width * _ARROWS) + 3)[1:-1]
            ax.plot(at, np.full(len(at), lane), ls="", marker="4" if strand > 0 else "3", ms=6, color=DARK)
        ax.text(centre, lane + 0.15, name, ha="center", va="bottom", fontsize=SMALL - 1, style="italic")
    ax.set(ylim=(0.7 - _LANES, 0.9), yticks=[])
    ax.set_ylabel("Genes" + f"\n({left_out:,} more)" * bool(left_out), fontsize=SMALL)
