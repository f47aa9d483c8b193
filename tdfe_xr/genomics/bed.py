"""A selection, or its regions, as a BED file."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.genomics.loci import feature_dim, locate
from tdfe_xr.genomics.regions import GENES, MEAN_EFFECT, MIN_PADJ, as_regions
from tdfe_xr.genomics.regions import regions as find_regions
from tdfe_xr.io.chromosomes import Genome
from tdfe_xr.io.files import PathLike, staged
from tdfe_xr.messages import warn
from tdfe_xr.steps.labelled.labels import column_of
from tdfe_xr.steps.stored import state

_TOP_SCORE = 1000


def to_bed(
    fit: xr.Dataset, path: PathLike, *, regions: bool | pd.DataFrame = False, max_gap: int | None = None
) -> None:
    """Write the selected features, or their regions, as six-column BED sorted by position.

    The name is the feature's id or else its gene. A region's is its direction, mean effect and genes, as in
    ``up|+0.31|TP53``. The score is -10 log10 of the adjusted P, up to 1000. The file appears whole or not
    at all.

    Parameters
    ----------
    fit
        The result of `select`, with ``chrom``, ``start`` and ``end``.
    path
        The file to write or replace. A name that ends in ``.gz`` is compressed.
    regions
        True writes the fit's `regions` in place of single features. A table from `regions` writes those.
    max_gap
        Write the `regions` of this gap.
    """
    state.after(fit, schema.SELECT)
    if max_gap is not None:
        if not isinstance(regions, bool):
            raise ValueError("Give a table in regions=, or max_gap= to find the regions anew, not both.")
        regions = find_regions(fit, max_gap)
    table = _features(fit) if regions is False else _regions(as_regions(fit, regions))
    score = np.rint(
        -10 * np.log10(np.maximum(table.pop(schema.PADJ).to_numpy(float), 10 ** (-_TOP_SCORE / 10)))
    )
    # Many tools split BED at any white space.
    names = table["name"].astype(object).map(lambda name: "_".join(str(name).split()), na_action="ignore")
    table = table.assign(name=names.mask(names == ""), score=score.astype(int), strand=".")
    table = table.sort_values([*schema.POSITION])
    with staged(Path(path).expanduser()) as new:
        table.to_csv(new, sep="\t", header=False, index=False, na_rep=".", lineterminator="\n")


def _features(fit: xr.Dataset) -> pd.DataFrame:
    genome, selected = Genome(), fit[schema.SELECTED].values
    rows, starts, ends = locate(fit, genome, selected)
    if unplaced := int(selected.sum()) - len(rows):
        warn(f"{unplaced:,} selected features have no position, so the BED file leaves them out.")
    label = next((name for name in (feature_dim(fit), "peak", schema.GENE) if name in fit.coords), None)
    names = fit.coords.variables[label][rows].values if label else None
    return genome.table(starts, ends).assign(name=names, **{schema.PADJ: fit[schema.PADJ].values[rows]})


def _regions(table: pd.DataFrame) -> pd.DataFrame:
    for name in (schema.DIRECTION, MEAN_EFFECT, schema.PADJ, MIN_PADJ):
        column_of(table, name, "region")
    names = table[schema.DIRECTION].astype(object) + table[MEAN_EFFECT].map("|{:+.3g}".format).astype(object)
    if GENES in table:
        names += ("|" + table[GENES].astype(object)).fillna("")
    # Runs of selected sites have no adjusted P of their own.
    return table[[*schema.POSITION]].assign(
        name=names, **{schema.PADJ: table[schema.PADJ].fillna(table[MIN_PADJ])}
    )
