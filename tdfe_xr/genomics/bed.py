"""A selection as a BED file."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.genomics.loci import feature_dim, locate
from tdfe_xr.genomics.regions import MIN_PADJ, regions
from tdfe_xr.io.chromosomes import Genome
from tdfe_xr.io.files import PathLike, staged
from tdfe_xr.messages import warn
from tdfe_xr.steps.stored import state

_TOP_SCORE = 1000


def to_bed(fit: xr.Dataset, path: PathLike, *, max_gap: int | None = None) -> None:
    """Write the selected features, or their regions, as six-column BED sorted by position.

    The name is the feature's id or else its gene, or a region's direction. The score is -10 log10 of the
    adjusted P, up to 1000. The file appears whole or not at all.

    Parameters
    ----------
    fit
        The result of `select`, with ``chrom``, ``start`` and ``end``.
    path
        The file to write or replace. A name that ends in ``.gz`` is compressed.
    max_gap
        Write the `regions` of this gap in place of single features.
    """
    state.after(fit, schema.SELECT)
    table = _features(fit) if max_gap is None else _regions(fit, max_gap)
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


def _regions(fit: xr.Dataset, max_gap: int) -> pd.DataFrame:
    table = regions(fit, max_gap).rename(columns={schema.DIRECTION: "name", MIN_PADJ: schema.PADJ})
    return table[[*schema.POSITION, "name", schema.PADJ]]
