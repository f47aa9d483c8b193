"""Each feature's gene: by its promoter, its body or its nearness."""

from collections.abc import Sequence
from numbers import Integral
from typing import NamedTuple

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata.convert import frame_of
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.genomics import manifest as manifests
from tdfe_xr.genomics.loci import feature_dim, locate, require_shared
from tdfe_xr.io.chromosomes import POSITION_BITS, Genome
from tdfe_xr.io.genomic.intervals import ID, NAME, Intervals, describe, read_intervals, strands
from tdfe_xr.steps.labelled.labels import Labelled, as_coords, to_column, to_variable

PARTS = ("promoter", "body", "intergenic")
_PROMOTER, _BODY, _INTERGENIC = range(3)
_ADDED = (schema.GENE, schema.GENE_ID, schema.GENE_DISTANCE, schema.TSS_DISTANCE, schema.GENE_PART)
_FAR = 1 << (POSITION_BITS - 1)  # only another chromosome is this far away
_ROWS_AT_ONCE = 2**16


def annotate_genes(
    obj: Labelled,
    genes: Intervals | None = None,
    *,
    promoter: tuple[int, int] = (1500, 1500),
    manifest: str | bool = True,
    format: str | None = None,
) -> Labelled:
    """Give each genomic feature its gene, and say where in the gene it lies.

    The first rule that applies decides: the gene that the array's manifest names; the gene whose promoter
    the feature touches, or of several the one with the nearest start; the shortest gene that holds its
    midpoint; the nearest gene. A gene without a strand has no promoter. ``chr1`` matches ``1``.

    Parameters
    ----------
    obj
        Data, or a result at any step, with ``chrom``, ``start`` and ``end``.
    genes
        A GTF, GFF3 or BED file of the same assembly, or a DataFrame with ``chrom``, ``start`` and ``end``
        (zero-based, half-open), ``strand``, and ``gene`` or ``gene_id``. With a manifest it may be left out.
    promoter
        The bases upstream and downstream of a gene's start that are its promoter.
    manifest
        The feature annotation in which an array's maker names each probe's genes. By default Illumina's
        ``UCSC_RefGene_Name``, if it is there, with ``UCSC_RefGene_Group``. False goes by position alone.
    format
        The format of a file whose headings do not settle it: ``"bed"`` counts from 0, and ``"granges"``,
        ``"macs"``, ``"biomart"`` and ``"saf"`` from 1.

    Returns
    -------
    xarray.DataArray or xarray.Dataset
        A new object with these feature coordinates, in place of any by their names. They are missing where
        nothing tells them.

        - ``gene`` and ``gene_id``
        - ``gene_part``: ``"promoter"``, ``"body"`` or ``"intergenic"``
        - ``tss_distance``: bases from the gene's start, negative upstream; 0 if the feature holds it
        - ``gene_distance``: 0 for an overlap with the gene, and 1 for adjacent bases
    """
    is_pair = isinstance(promoter, Sequence) and len(promoter) == 2
    if not (is_pair and all(isinstance(bases, Integral) and 0 <= int(bases) < 10**9 for bases in promoter)):
        raise ValueError(
            f"promoter={promoter!r} must be the bases upstream and downstream, as in (2000, 500)."
        )
    column = manifests.column_name(obj, manifest)
    if genes is None and column is None:
        raise ValueError(
            f"The features have no annotation {manifests.NAMES!r}. Give a file of genes, or name the column "
            "of an array's manifest in manifest=."
        )
    dim = feature_dim(obj) if column is None else str(obj.coords.variables[column].dims[0])
    found, labels = Found.none(obj.sizes[dim]), pd.DataFrame(columns=[schema.GENE, schema.GENE_ID])
    links = None if column is None else manifests.links(obj, column)
    if genes is not None:
        genome, table = Genome(), read_intervals(genes, format)
        labels = _labels(table, genes)
        rows, starts, ends = locate(obj, genome)
        models = Genes.of(table, genome, promoter)
        require_shared(genome, starts, models.starts, genes)

        def place(block: slice) -> None:
            spans = starts[block], ends[block]
            found.put(rows[block], models.measured(models.chosen(*spans), *spans))

        list(in_threads(place, [slice(at, at + _ROWS_AT_ONCE) for at in range(0, len(rows), _ROWS_AT_ONCE)]))
        if links is not None:
            placed = pd.DataFrame({"row": rows, schema.START: starts, schema.END: ends})
            links = _with_models(links, placed, models, labels)
    if links is not None:
        labels = _follow_manifest(links, found, labels)

    columns = [_take(labels[name], found.gene) for name in labels]
    columns += [found.distance, found.tss_distance, pd.Categorical.from_codes(found.part, PARTS)]
    return obj.assign_coords(
        {name: to_variable(each, dim) for name, each in zip(_ADDED, columns, strict=True)}
    )


def annotate_var(
    adata: ad.AnnData,
    genes: Intervals | None = None,
    *,
    promoter: tuple[int, int] = (1500, 1500),
    manifest: str | bool = True,
    format: str | None = None,
) -> ad.AnnData:
    """`annotate_genes` for an AnnData, in place.

    Parameters
    ----------
    adata
        With ``chrom``, ``start`` and ``end`` in ``var``.
    genes, promoter, manifest, format
        As for xarray.

    Returns
    -------
    anndata.AnnData
        With ``gene``, ``gene_id``, ``gene_part``, ``tss_distance`` and ``gene_distance`` in ``var``.
    """
    var = frame_of(adata.var)
    features = xr.Dataset(coords=as_coords(var, schema.FEATURE))
    found = annotate_genes(features, genes, promoter=promoter, manifest=manifest, format=format)
    adata.var = var.assign(**{name: to_column(found.coords.variables[name]) for name in _ADDED})
    return adata


class Found(NamedTuple):
    """For each feature: its gene's row and its part, or -1, and its distances, or NaN."""

    gene: np.ndarray
    part: np.ndarray
    distance: np.ndarray
    tss_distance: np.ndarray

    @classmethod
    def none(cls, size: int) -> "Found":
        return cls(np.full(size, -1, np.int32), np.full(size, -1, np.int8), *np.full((2, size), np.nan))

    def put(self, rows: np.ndarray, values: Sequence[np.ndarray]) -> None:
        for whole, part in zip(self, values, strict=True):
            whole[rows] = part


class Genes(NamedTuple):
    """Genes as loci. ``tss`` is each one's first base, where its strand is not 0."""

    starts: np.ndarray
    ends: np.ndarray
    strands: np.ndarray
    tss: np.ndarray
    promoter: tuple[int, int]
    stretches: tuple[np.ndarray, np.ndarray]

    @classmethod
    def of(cls, table: pd.DataFrame, genome: Genome, promoter: tuple[int, int]) -> "Genes":
        (starts, ends), signs = genome.spans(table), strands(table)
        ends = np.maximum(ends, starts + 1)
        return cls(
            starts, ends, signs, np.where(signs < 0, ends - 1, starts), promoter, _stretches(starts, ends)
        )

    def chosen(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Each feature's gene by position, which may be on another chromosome if its own has none."""
        middles, (edges, owners) = starts + (ends - starts - 1) // 2, self.stretches
        chosen, least = owners[np.searchsorted(edges, middles, "right")], np.full(len(starts), _FAR)
        # On one strand, the nearest start on either side is the one whose promoter reaches furthest.
        for strand in (1, -1):
            own = np.flatnonzero(self.strands == strand)
            own = own[np.argsort(self.tss[own], kind="stable")]
            after = np.searchsorted(self.tss[own], middles)
            for side in (after - 1, after) if len(own) else ():
                genes = own.take(side, mode="clip")
                away = np.abs(self.tss[genes] - middles)
                better = (away < least) & self._is_promoter(self._from_tss(genes, starts, ends))
                chosen[better], least[better] = genes[better], away[better]
        return chosen

    def measured(self, genes: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Found:
        """Where each feature lies with respect to the gene that is given for it."""
        gaps = np.maximum(self.starts[genes] - ends, starts - self.ends[genes])
        from_tss = np.where(self.strands[genes] != 0, self._from_tss(genes, starts, ends), np.nan)
        part = np.where(self._is_promoter(from_tss), _PROMOTER, np.where(gaps < 0, _BODY, _INTERGENIC))
        near = self.starts[genes] >> POSITION_BITS == starts >> POSITION_BITS
        distances = np.where(near, [np.maximum(gaps + 1, 0), from_tss], np.nan)
        return Found(np.where(near, genes, -1), np.where(near, part, -1), *distances)

    def _from_tss(self, genes: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return (np.clip(self.tss[genes], starts, ends - 1) - self.tss[genes]) * self.strands[genes]

    def _is_promoter(self, from_tss: np.ndarray) -> np.ndarray:
        return (from_tss >= -self.promoter[0]) & (from_tss <= self.promoter[1])


def _labels(table: pd.DataFrame, source: Intervals) -> pd.DataFrame:
    """Each gene's name and id. Either stands in for the other."""
    if NAME not in table and ID not in table:
        raise ValueError(
            f"The genes of {describe(source)} have no names. Add a fourth BED column, or a column 'gene'."
        )
    names, ids = (table[first if first in table else other] for first, other in ((NAME, ID), (ID, NAME)))
    names, ids = (labels.astype(object).mask(labels.isin(["", "."])) for labels in (names, ids))
    return pd.DataFrame(
        {schema.GENE: names.where(names.notna(), ids), schema.GENE_ID: ids.where(ids.notna(), names)}
    )


def _with_models(
    links: pd.DataFrame, placed: pd.DataFrame, models: Genes, labels: pd.DataFrame
) -> pd.DataFrame:
    """The manifest's links, each measured against the genes of its name on the probe's chromosome."""
    named = pd.DataFrame({NAME: labels[schema.GENE].astype(str), "model": labels.index})
    pairs = links[["row", NAME]].drop_duplicates().merge(placed, on="row").merge(named, on=NAME)
    found = models.measured(*(pairs[name].to_numpy() for name in ("model", schema.START, schema.END)))
    pairs = pairs[["row", NAME]].assign(**found._asdict())
    return links.merge(pairs[found.gene >= 0], how="left", on=["row", NAME])


def _follow_manifest(links: pd.DataFrame, found: Found, labels: pd.DataFrame) -> pd.DataFrame:
    """Give each probe one of its listed genes. Returns the labels, with the names that they lacked."""
    links = links.reindex(columns=["row", NAME, manifests.STATED, manifests.UPSTREAM, *Found._fields])
    # The maker's transcripts may start elsewhere than the gene does, so its word on a promoter holds.
    part = links["part"].mask(links[manifests.STATED] & (links["part"] != _PROMOTER), _BODY)
    links["part"], links["away"] = (
        part.mask(links[manifests.UPSTREAM], _PROMOTER),
        links["tss_distance"].abs(),
    )
    best = links.sort_values(["row", "part", "away"], kind="stable").drop_duplicates("row")
    codes, names = pd.factorize(best[NAME])
    genes = np.where(best["gene"].isna(), len(labels) + codes, best["gene"])
    found.put(
        best["row"].to_numpy(), (genes, best["part"].fillna(-1), best["distance"], best["tss_distance"])
    )
    return pd.DataFrame(
        {name: np.concatenate([column.to_numpy(object), names]) for name, column in labels.items()}
    )


def _take(labels: pd.Series, rows: np.ndarray) -> pd.Categorical:
    """The labels of these rows, or none for -1, with only the categories in use."""
    used = np.bincount(rows + 1, minlength=len(labels) + 1)[1:] > 0
    codes, categories = pd.factorize(labels.where(used))
    return pd.Categorical.from_codes(np.append(codes, -1).astype(np.int32)[rows], categories)


def _stretches(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Edges and owners: the stretch that ends at ``edges[i]`` is in, or nearest to, the gene ``owners[i]``.

    Of several genes the shortest owns it, so one inside another's intron is not hidden by its host.
    """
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
    return np.insert(edges, gaps, cuts), np.insert(owners, gaps, owners[gaps - 1])
