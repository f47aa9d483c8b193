"""Neighbouring selected sites as regions."""

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.genomics.loci import locate
from tdfe_xr.io.chromosomes import POSITION_BITS, Genome
from tdfe_xr.steps.stored import state

MIN_PADJ = "min_padj"


def regions(fit: xr.Dataset, max_gap: int = 500, min_sites: int = 1) -> pd.DataFrame:
    """Merge neighbouring selected sites or bins that change in the same direction.

    A selected site of the other direction ends a region; sites that were not selected do not. The FDR
    holds for sites, not for regions.

    Parameters
    ----------
    fit
        The result of `select`, with ``chrom``, ``start`` and ``end``.
    max_gap
        The most bases between two neighbours. With 0, only touching bins merge.
    min_sites
        The fewest selected sites in a region.

    Returns
    -------
    pandas.DataFrame
        One row a region, strongest first (by the sum of its sites' -log10 P): ``chrom``, ``start``, ``end``,
        ``direction`` (``"up"``, ``"down"``, or ``"any"`` for a contrast among several levels), ``n_sites``
        (selected), ``n_tested`` (all tested sites that start in it), ``mean_effect``, ``min_padj``, and
        after `annotate_genes` its sites' ``genes``.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> fit = tx.datasets.histones(4000).tdfe.decompose().tdfe.optimize_sd("group").tdfe.select()
    >>> int(fit.tdfe.regions(max_gap=0)["n_sites"].mode()[0])  # the simulated peaks have 5 bins
    5
    """
    state.after(fit, schema.SELECT)
    state.check_all_features(fit, "regions")
    if not 0 <= max_gap < 1 << (POSITION_BITS - 1):
        raise ValueError(f"max_gap={max_gap!r} must be a number of bases, 0 or more.")
    genome = Genome()
    rows, tested_starts, ends = locate(fit, genome, fit[schema.TESTED].values)
    order = np.flatnonzero(fit[schema.SELECTED].values[rows])
    order = order[np.argsort(tested_starts[order], kind="stable")]
    rows, starts, ends = rows[order], tested_starts[order], ends[order]
    sites = pd.DataFrame(
        {name: fit[name].values[rows] for name in (schema.EFFECT, schema.PADJ, schema.NEG_LOG10_P)}
    )
    signed = state.after(fit, schema.OPTIMIZE_SD)["n_directions"] == 1
    direction = np.full(len(rows), "any")
    if signed:
        direction = np.where(fit[schema.ZSCORE].values[rows] > 0, "up", "down")

    opens = np.ones(len(rows), bool)
    opens[1:] = direction[1:] != direction[:-1]
    reach = pd.Series(ends).groupby(opens.cumsum()).cummax().to_numpy()
    opens[1:] |= starts[1:] - reach[:-1] > max_gap
    region = opens.cumsum() - 1
    starts, ends = starts[opens], np.maximum.reduceat(ends, np.flatnonzero(opens))
    grouped, tested_starts = sites.groupby(region), np.sort(tested_starts, kind="stable")
    table = genome.table(starts, ends).assign(
        direction=direction[opens],
        n_sites=grouped.size(),
        n_tested=np.searchsorted(tested_starts, ends) - np.searchsorted(tested_starts, starts),
        mean_effect=grouped[schema.EFFECT].mean(),
        **{MIN_PADJ: grouped[schema.PADJ].min()},
    )
    if schema.GENE in fit.coords:
        genes = pd.DataFrame({"region": region, schema.GENE: fit.coords.variables[schema.GENE][rows].values})
        genes = genes.dropna().drop_duplicates().astype({schema.GENE: str})
        table["genes"] = genes.groupby("region")[schema.GENE].agg(";".join)
    table = table.take(np.argsort(-grouped[schema.NEG_LOG10_P].sum().to_numpy(), kind="stable"))
    return table[table["n_sites"] >= min_sites].reset_index(drop=True)
