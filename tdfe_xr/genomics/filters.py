"""Dropping features by region, id or chromosome."""

import os
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import slots
from tdfe_xr.adapters.anndata.convert import frame_of
from tdfe_xr.genomics.loci import locate, require_shared, touching
from tdfe_xr.io.chromosomes import Genome, chrom_key
from tdfe_xr.io.files import PathLike, open_text
from tdfe_xr.io.genomic.intervals import Intervals, read_intervals
from tdfe_xr.messages import inform, listing, warn
from tdfe_xr.steps.labelled.gene_names import id_text
from tdfe_xr.steps.labelled.labels import as_coords, to_variable
from tdfe_xr.steps.stored import state

Ids: TypeAlias = PathLike | Iterable[Any]
_FITTED = "Dropping features would leave the fit stale. Drop them from the data, before decompose."
_EPIC_V2_SUFFIX = r"^((?:cg|ch|rs|nv)[^_]+)_[TB][CO]\d+$"  # strand, design and replicate


def drop_features(
    x: xr.DataArray,
    *,
    regions: Intervals | list[Intervals] | None = None,
    ids: Ids | None = None,
    chromosomes: str | Iterable[Any] | None = None,
    format: str | None = None,
) -> xr.DataArray:
    """Drop the features in a blacklist, in a list of probes, or on some chromosomes, and say how many.

    Parameters
    ----------
    x
        Data, before `decompose`.
    regions
        A BED-like file or a DataFrame with ``chrom``, ``start`` and ``end``, or a list of those. A feature
        goes if it shares a base with any region.
    ids
        Feature ids, or a text file with them in one of its columns, such as a list of cross-reactive
        probes. ``cg00000029`` also names EPICv2's ``cg00000029_TC21``.
    chromosomes
        Names such as ``["X", "Y", "MT"]``, where ``X`` matches ``chrX``.
    format
        The format of ``regions``, as for `annotate_genes`.

    Returns
    -------
    xarray.DataArray
        The other features, in their order; lazy if ``x`` is.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> len(tx.datasets.histones(3000).tdfe.drop_features(chromosomes="3"))
    2000
    """
    if state.params(x):
        raise ValueError(_FITTED)
    dim = str(x.coords[schema.CHROM].dims[0]) if schema.CHROM in x.coords else state.dims_of(x)[0]
    return x.isel({dim: _kept(x, dim, regions, ids, chromosomes, format)})


def drop_var(
    adata: ad.AnnData,
    *,
    regions: Intervals | list[Intervals] | None = None,
    ids: Ids | None = None,
    chromosomes: str | Iterable[Any] | None = None,
    format: str | None = None,
) -> ad.AnnData:
    """`drop_features` for an AnnData, which stays as it is.

    Parameters
    ----------
    adata
        Data, before `decompose`.
    regions, ids, chromosomes, format
        As for xarray.

    Returns
    -------
    anndata.AnnData
        A copy with the other features. For a backed AnnData, a view.
    """
    if slots.fitted_keys(adata):
        raise ValueError(_FITTED)
    coords = as_coords(frame_of(adata.var).filter(schema.POSITION), schema.FEATURE)
    features = xr.Dataset(coords=coords | {schema.FEATURE: to_variable(adata.var_names, schema.FEATURE)})
    view = adata[:, _kept(features, schema.FEATURE, regions, ids, chromosomes, format)]
    return view if adata.isbacked else view.copy()


def _kept(
    x: xr.DataArray | xr.Dataset, dim: str, regions: Any, ids: Any, chromosomes: Any, format: str | None
) -> np.ndarray:
    marks = {}
    if regions is not None:
        marks["in the regions"] = _in_regions(
            x, dim, regions if isinstance(regions, list | tuple) else [regions], format
        )
    if ids is not None:
        marks["by id"] = _listed(x, dim, ids)
    if chromosomes is not None:
        marks["by chromosome"] = _on(
            x, list(chromosomes) if pd.api.types.is_list_like(chromosomes) else [chromosomes]
        )
    if not marks:
        raise ValueError("Say what to drop, with regions=, ids= or chromosomes=.")
    kept = np.flatnonzero(~np.any(list(marks.values()), axis=0))
    counts = ", ".join(f"{np.count_nonzero(marked):,} {reason}" for reason, marked in marks.items())
    if not len(kept):
        raise ValueError(f"No feature would be left ({counts}). Name those to drop, not those to keep.")
    inform(f"Dropped {x.sizes[dim] - len(kept):,} of {x.sizes[dim]:,} features: {counts}.")
    return kept


def _in_regions(x: xr.DataArray | xr.Dataset, dim: str, sources: Any, format: str | None) -> np.ndarray:
    genome, marked = Genome(), np.zeros(x.sizes[dim], bool)
    rows, starts, ends = locate(x, genome)
    for source in sources:
        if isinstance(source, pd.DataFrame) and not len(source):  # as from regions() that found none
            continue
        lefts, rights = genome.spans(read_intervals(source, format))
        require_shared(genome, starts, lefts, source)
        marked[rows] |= touching(starts, ends, lefts, rights)
    return marked


def _listed(x: xr.DataArray | xr.Dataset, dim: str, ids: Any) -> np.ndarray:
    if dim not in x.coords:
        raise ValueError("These features have no ids. Drop them by regions= or chromosomes=.")
    own = pd.Series(x.coords.variables[dim].values).map(id_text)
    bare = own.str.replace(_EPIC_V2_SUFFIX, r"\1", regex=True)
    if isinstance(ids, pd.DataFrame):
        raise ValueError("ids= takes one column of a table, such as table.index or table['probe'].")
    options = _columns(ids) if isinstance(ids, str | os.PathLike) else [list(map(id_text, ids))]
    marked = max((own.isin(names) | bare.isin(names) for names in options), key=np.count_nonzero).to_numpy()
    if options[0] and not marked.any():
        warn(
            f"None of the ids, such as {listing(options[0][-3:])}, names a feature. "
            f"The features have ids such as {listing(own[:3])}."
        )
    return marked


def _columns(path: PathLike) -> list[list[str]]:
    """A text file's columns. Only cells that are ids matter, so titles and headers need no care."""
    columns: dict[int, list[str]] = {}
    with open_text(path) as stream:
        for line in stream:
            for place, cell in enumerate(re.split(r"[\s,;|]+", line.strip())):
                if name := cell.strip("\"'\ufeff"):
                    columns.setdefault(place, []).append(name)
    if not columns:
        raise ValueError(f"{path} lists no ids. Check that it is complete.")
    return list(columns.values())


def _on(x: xr.DataArray | xr.Dataset, chromosomes: list[Any]) -> np.ndarray:
    if schema.CHROM not in x.coords:
        raise ValueError("The features have no 'chrom'. Give them positions, as with read_table(features=).")
    codes, names = pd.factorize(x.coords.variables[schema.CHROM].values)
    wanted = set(map(chrom_key, chromosomes))
    is_named = [chrom_key(name) in wanted for name in names]
    if wanted and not any(is_named):
        warn(f"No feature lies on {listing(chromosomes)}. The chromosomes are {listing(names, 30)}.")
    return np.array([*is_named, False])[codes]
