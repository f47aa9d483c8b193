"""The overlapping or nearest gene of each feature."""

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata.convert import frame_of
from tdfe_xr.genomics.loci import feature_dim, locate, require_shared
from tdfe_xr.io.chromosomes import POSITION_BITS, Genome
from tdfe_xr.io.genomic.intervals import ID, NAME, Intervals, describe, read_intervals
from tdfe_xr.steps.labelled.labels import Labelled, as_coords, to_column, to_variable


def annotate_genes(obj: Labelled, genes: Intervals, *, format: str | None = None) -> Labelled:
    """Give each genomic feature its overlapping or nearest gene.

    A feature gets the gene that holds its midpoint, or the shortest if several do, so a gene inside
    another's intron is not hidden by its host. If none does, it gets the gene nearest to its midpoint.
    Strands are ignored, and ``chr1`` matches ``1``.

    Parameters
    ----------
    obj
        Data, or a result at any step, with ``chrom``, ``start`` and ``end``.
    genes
        A GTF, GFF3 or BED file of the same assembly, or a DataFrame with ``chrom``, ``start`` and ``end``
        (zero-based, half-open) and ``gene`` or ``gene_id``.
    format
        The format of a file whose headings do not settle it: ``"bed"`` counts from 0, and ``"granges"``,
        ``"macs"``, ``"biomart"`` and ``"saf"`` from 1.

    Returns
    -------
    xarray.DataArray or xarray.Dataset
        A new object with the feature coordinates ``gene``, ``gene_id`` and ``gene_distance`` (0 for an
        overlap, 1 for adjacent bases), in place of any by those names. They are missing where a feature
        has no position or its chromosome has no gene.
    """
    genome, dim = Genome(), feature_dim(obj)
    table = read_intervals(genes, format)
    if NAME not in table and ID not in table:
        raise ValueError(
            f"The genes of {describe(genes)} have no names. Add a fourth BED column, or a column 'gene'."
        )
    rows, starts, ends = locate(obj, genome)
    gene_starts, gene_ends = genome.spans(table)
    gene_ends = np.maximum(gene_ends, gene_starts + 1)
    require_shared(genome, starts, gene_starts, genes)
    nearest = _nearest(starts + (ends - starts - 1) // 2, gene_starts, gene_ends)
    gaps = np.maximum(gene_starts[nearest] - ends, starts - gene_ends[nearest])
    chosen, distance = np.full(obj.sizes[dim], -1, np.int32), np.full(obj.sizes[dim], np.nan)
    chosen[rows], distance[rows] = nearest, np.where(nearest < 0, np.nan, np.maximum(gaps + 1, 0))

    names, ids = (table[first if first in table else other] for first, other in ((NAME, ID), (ID, NAME)))
    names, ids = (labels.astype(object).mask(labels.isin(["", "."])) for labels in (names, ids))
    labels = {schema.GENE: names.where(names.notna(), ids), schema.GENE_ID: ids.where(ids.notna(), names)}
    coords = {name: to_variable(_take(column, chosen), dim) for name, column in labels.items()}
    return obj.assign_coords(coords | {schema.GENE_DISTANCE: (dim, distance)})


def annotate_var(adata: ad.AnnData, genes: Intervals, *, format: str | None = None) -> ad.AnnData:
    """`annotate_genes` for an AnnData, in place.

    Parameters
    ----------
    adata
        With ``chrom``, ``start`` and ``end`` in ``var``.
    genes, format
        As for xarray.

    Returns
    -------
    anndata.AnnData
        With ``gene``, ``gene_id`` and ``gene_distance`` in ``var``.
    """
    var = frame_of(adata.var)
    positions = as_coords(var.filter(schema.POSITION), schema.FEATURE)
    found = annotate_genes(xr.Dataset(coords=positions), genes, format=format).coords.variables
    adata.var = var.assign(**{str(name): to_column(found[name]) for name in found if name not in positions})
    return adata


def _take(labels: pd.Series, rows: np.ndarray) -> pd.Categorical:
    """The labels of these rows, or none for -1, with only the categories in use."""
    used = np.bincount(rows + 1, minlength=len(labels) + 1)[1:] > 0
    codes, categories = pd.factorize(labels.where(used))
    return pd.Categorical.from_codes(np.append(codes, -1).astype(np.int32)[rows], categories)


def _nearest(loci: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each locus, the shortest gene that holds it, else the nearest on its chromosome, else -1."""
    # Cut the genome at every gene's ends. The stretch that ends at edges[i] belongs to owners[i].
    edges = np.unique(np.concatenate([starts, ends]))
    first, last = np.searchsorted(edges, starts), np.searchsorted(edges, ends)
    owners = np.full(len(edges) + 1, -1, np.int32)
    for gene in np.argsort(ends - starts, kind="stable")[::-1].tolist():
        owners[first[gene] + 1 : last[gene] + 1] = gene
    # Cut each gap in two for its neighbours: in the middle, or where the next one's chromosome begins.
    gaps = np.flatnonzero(owners[1:-1] < 0) + 1
    before, after = edges[gaps - 1], edges[gaps]
    cuts = np.maximum((before + after) // 2, after >> POSITION_BITS << POSITION_BITS)
    owners[gaps], owners[0], owners[-1] = owners[gaps + 1], owners[1], owners[-2]
    edges, owners = np.insert(edges, gaps, cuts), np.insert(owners, gaps, owners[gaps - 1])
    nearest = owners[np.searchsorted(edges, loci, "right")]
    return np.where(starts[nearest] >> POSITION_BITS == loci >> POSITION_BITS, nearest, -1)
