"""Regions of neighbouring sites or bins that change together, with a false discovery rate for regions.

==============  ==========================================================================
``windows``     The candidates, from positions alone
``pooling``     Each window as one feature
``scoring``     Its P value, by the sites' own design and test
``calling``     Ends, separate regions, and their false discovery rate
``constants``   Every constant
==============  ==========================================================================
"""

from functools import partial
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from tdfe_xr import schema
from tdfe_xr.engine.threads import blas_for
from tdfe_xr.genomics.loci import Sites, spread
from tdfe_xr.genomics.regions import calling, constants
from tdfe_xr.genomics.regions.scoring import Pieces, scored
from tdfe_xr.io.chromosomes import POSITION_BITS
from tdfe_xr.messages import check_count
from tdfe_xr.steps.stored import state

MIN_PADJ, MEAN_EFFECT, GENES = "min_padj", "mean_effect", "genes"


def regions(
    fit: xr.Dataset, max_gap: int = 500, min_sites: int = 1, *, fdr: float | None = None, test: bool = True
) -> pd.DataFrame:
    """Find the regions that change, at a false discovery rate for regions.

    Single sites and windows of up to 256 neighbours are tested with the fit's own design, so a region may
    pass although none of its sites does. The strongest windows, cut to where the change ends, are the
    regions. Lazy data are read a band at a time.

    Parameters
    ----------
    fit
        The result of `select`, with ``chrom``, ``start`` and ``end``.
    max_gap
        The most bases between two neighbours in a region. With 0, only touching bins are neighbours.
    min_sites
        The fewest sites in a region. The error rate holds for the regions that are left.
    fdr
        The false discovery rate among the regions; by default the fit's. 1 lists weak candidates too.
    test
        False merges runs of selected sites of one direction instead, which has no error rate. So does a
        result of the published statistic. ``n_sites``, ``mean_effect`` and ``genes`` are then those of the
        selected sites, and ``pvalue`` and ``padj`` are NaN.

    Returns
    -------
    pandas.DataFrame
        One row a region, strongest first: ``chrom``, ``start``, ``end``, ``direction`` (``"up"``,
        ``"down"``, or ``"any"`` for a contrast among several levels); its ``n_sites``, of which
        ``n_tested`` were tested and ``n_selected`` selected alone; their ``mean_effect`` and ``min_padj``;
        the region's ``pvalue``, which allows for the search within its own length, and ``padj``; and after
        `annotate_genes` its sites' ``genes``.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> fit = tx.datasets.histones(4000).tdfe.decompose().tdfe.optimize_sd("group").tdfe.select()
    >>> int(fit.tdfe.regions(max_gap=0)["n_sites"].mode()[0])  # the simulated peaks have 5 bins
    5
    """
    chosen, asked = state.after(fit, schema.SELECT), state.after(fit, schema.OPTIMIZE_SD)
    state.check_all_features(fit, "regions")
    if not (isinstance(max_gap, Real) and 0 <= max_gap < 1 << (POSITION_BITS - 1)):
        raise ValueError(f"max_gap={max_gap!r} must be a number of bases, 0 or more.")
    check_count("min_sites", min_sites)
    if not test or asked["statistic"] == schema.PUBLISHED:
        if fdr is not None:
            raise ValueError(
                "Runs of selected sites have no false discovery rate, and that is what test=False and the "
                "published statistic give. Leave out fdr=, or use the default method."
            )
        return _runs(fit, Sites.of(fit), max_gap, min_sites)
    fdr = chosen["fdr"] if fdr is None else fdr
    if not (isinstance(fdr, Real) and 0 < float(fdr) <= 1):
        raise ValueError(f"fdr must be above 0 and at most 1, such as 0.05 for 5%, not {fdr!r}.")
    state.check_all_samples(fit)
    with blas_for(fit.variables[schema.PRESENT].size):
        return _tested(fit, Sites.of(fit), max_gap, min_sites, float(fdr))


def as_regions(fit: xr.Dataset, given: bool | pd.DataFrame) -> pd.DataFrame:
    """What an option ``regions=`` names: the fit's own regions, or a table of them."""
    if given is True:
        return regions(fit)
    if not isinstance(given, pd.DataFrame) or not set(schema.POSITION) <= set(given.columns):
        raise ValueError("regions= takes True, or a table from .tdfe.regions(), with chrom, start and end.")
    return given


def _tested(fit: xr.Dataset, sites: Sites, max_gap: int, min_sites: int, fdr: float) -> pd.DataFrame:
    edges, level = sites.cluster_edges(max_gap), max(fdr, constants.JOIN_FDR)
    pieces, weight = scored(fit, sites, edges, min_sites, -np.log(level))
    # A window that fails among all windows could help no region to pass.
    pieces = calling.passing(pieces, weight, level)
    trimmed = partial(calling.with_ends, _evidence(fit, sites), sites, edges, max_gap)
    pieces = calling.separate(pieces, len(sites), trimmed)
    firm = calling.adjusted(pieces.strength, weight) <= constants.JOIN_FDR
    pieces = calling.joined(pieces, firm, sites, max_gap)
    pieces = pieces.take(pieces.stop - pieces.first >= min_sites)
    padj = calling.adjusted(pieces.strength, weight)
    order = np.argsort(-pieces.strength, kind="stable")[: np.count_nonzero(padj <= fdr)]
    pieces, padj = pieces.take(order), padj[order]
    sizes = pieces.stop - pieces.first
    searched = np.maximum(weight / max(len(sites), 1) * sizes, 1)
    pvalue = np.minimum(np.exp(-pieces.strength) * searched, padj)
    return _table(fit, sites, pieces, spread(pieces.first, pieces.stop), sizes, pvalue, padj)


def _evidence(fit: xr.Dataset, sites: Sites) -> calling.Evidence:
    """Each site's z score. Where that is a length along several directions, its P as a one-sided z.

    An untested bin has few reads, which says nothing. Most other untested sites are the same in all samples.
    """
    untested = np.nan if state.after(fit, schema.DECOMPOSE)["kind"] == schema.ABUNDANCE else 0.0
    signed = _is_signed(fit)
    values = sites.column(fit, schema.ZSCORE if signed else schema.PVALUE)

    def z_at(places: np.ndarray) -> np.ndarray:
        z = values[places] if signed else -special.ndtri(values[places])
        return np.where(z == z, z, untested)

    return z_at


def _is_signed(fit: xr.Dataset) -> bool:
    return state.after(fit, schema.OPTIMIZE_SD)["n_directions"] == 1


def _runs(fit: xr.Dataset, sites: Sites, max_gap: int, min_sites: int) -> pd.DataFrame:
    """A selected site of the other direction ends a run. Sites that were not selected do not."""
    places = np.flatnonzero(sites.column(fit, schema.SELECTED))
    log10_p, z, effect = (
        fit.variables[name].values[sites.rows_at(places)]
        for name in (schema.NEG_LOG10_P, schema.ZSCORE, schema.EFFECT)
    )
    single = Pieces.of(places, places + 1, log10_p, z, effect)
    runs = calling.joined(single, np.ones(len(places), bool), sites, max_gap)
    low, high = np.searchsorted(places, runs.first), np.searchsorted(places, runs.stop)
    order = np.argsort(-np.add.reduceat(log10_p, low), kind="stable")
    order = order[(high - low)[order] >= min_sites]
    low, high, none = low[order], high[order], np.full(len(order), np.nan)
    return _table(fit, sites, runs.take(order), places[spread(low, high)], high - low, none, none)


def _table(
    fit: xr.Dataset,
    sites: Sites,
    pieces: Pieces,
    members: np.ndarray,
    sizes: np.ndarray,
    pvalue: np.ndarray,
    padj: np.ndarray,
) -> pd.DataFrame:
    """``members`` has the places of each region's ``sizes`` sites, one region after another."""
    heads, rows = np.cumsum(sizes) - sizes, sites.rows_at(members)
    effect, selected, site_padj = (
        fit.variables[name].values[rows] for name in (schema.EFFECT, schema.SELECTED, schema.PADJ)
    )
    measured = np.add.reduceat(effect == effect, heads, dtype=int)
    total = np.add.reduceat(np.nan_to_num(effect), heads, dtype=float)
    spanned = pieces.stop - pieces.first
    tested = sites.column(fit, schema.TESTED)[spread(pieces.first, pieces.stop)]
    columns = {
        schema.DIRECTION: np.where(pieces.sign > 0, "up", "down") if _is_signed(fit) else "any",
        "n_sites": sizes.astype(int),
        "n_tested": np.add.reduceat(tested, np.cumsum(spanned) - spanned, dtype=int),
        # Bins with too few reads have no effects of their own.
        MEAN_EFFECT: np.where(measured > 0, total / np.maximum(measured, 1), pieces.effect),
        MIN_PADJ: np.fmin.reduceat(site_padj, heads),
        "n_selected": np.add.reduceat(selected, heads, dtype=int),
        schema.PVALUE: pvalue,
        schema.PADJ: padj,
    }
    ends = np.maximum.reduceat(sites.ends(members), heads)
    table = sites.genome.table(sites.starts[pieces.first], ends).assign(**columns)
    if schema.GENE in fit.coords:
        names = fit.coords.variables[schema.GENE][rows].values
        genes = pd.DataFrame({"region": np.repeat(table.index, sizes), schema.GENE: names})
        genes = genes.dropna().drop_duplicates().astype({schema.GENE: str})
        table[GENES] = genes.groupby("region")[schema.GENE].agg(";".join)
    return table
