"""Over-representation of gene sets among the selected features."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.downstream.genes import genes_of
from tdfe_xr.downstream.matched import Urns, strata_of
from tdfe_xr.engine.blocks import scattered
from tdfe_xr.genomics.loci import Sites, spread
from tdfe_xr.genomics.regions import as_regions
from tdfe_xr.io.files import PathLike, open_text
from tdfe_xr.messages import check_choice, listing, warn
from tdfe_xr.methods.pvalues import benjamini_hochberg
from tdfe_xr.steps.labelled.gene_names import id_text
from tdfe_xr.steps.labelled.labels import column_of
from tdfe_xr.steps.results import strongest_first
from tdfe_xr.steps.stored import state

GeneSets: TypeAlias = PathLike | Mapping[Any, Iterable[Any]] | pd.DataFrame
_FEW_KNOWN = 0.02  # share of the sets' genes, and of the tested ones, below which names seem not to match


def enrich(
    fit: xr.Dataset,
    gene_sets: GeneSets,
    by: str | None = None,
    direction: Literal["up", "down"] | None = None,
    *,
    min_size: int = 5,
    regions: bool | pd.DataFrame = False,
    match_sites: bool = True,
) -> pd.DataFrame:
    """Test each gene set for more selected genes than chance, against the genes that were tested.

    A gene counts once, and is selected if any of its features is. It is compared with genes that have about
    as many features, by an exact one-sided test; with one feature a gene, that is the hypergeometric test.
    Genes that owe their place to the same probe or region count as one in P. Names are matched whatever
    their letter case.

    Parameters
    ----------
    fit
        The result of `select`.
    gene_sets
        A GMT file, a dict of gene lists, or decoupler's table with ``source`` and ``target``.
    by
        The feature annotation that names the genes as the sets do; by default, the ids, or for sites
        and bins their ``gene``.
    direction
        ``"up"`` or ``"down"`` takes only the features selected that way.
    min_size
        Sets with fewer tested genes are left out.
    regions
        True takes the features in the fit's `regions`, in place of the selected ones. A table from
        `regions` takes those in it.
    match_sites
        False ignores how many sites or bins a gene has. Sets of large genes then seem enriched by chance.

    Returns
    -------
    pandas.DataFrame
        One row a set, strongest first: ``overlap``, ``set_size`` (its tested genes), ``n_selected``,
        ``n_tested``, the overlap ``expected`` by chance, ``fold_enrichment``, ``pvalue``, ``padj``, a finite
        ``neg_log10_p``, and the ``genes`` of the overlap, strongest first.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> fit = tx.datasets.counts(2000).tdfe.decompose().tdfe.optimize_sd("group").tdfe.select()
    >>> sets = {"first": fit.feature.values[:100], "true": fit.feature.values[fit.truth]}
    >>> fit.tdfe.enrich(sets).index[0]
    'true'
    """
    state.after(fit, schema.SELECT)
    state.check_all_features(fit, "enrich")
    check_choice("direction", direction, (None, "up", "down"))
    if direction is not None and state.after(fit, schema.OPTIMIZE_SD)["n_directions"] > 1:
        raise ValueError("A difference among several levels has no up or down. Leave out direction=.")
    sets = as_sets(gene_sets)
    genes = genes_of(fit, by or _default_names(fit, sets))
    codes, spellings = pd.factorize(genes)
    same, names = pd.factorize(np.array([name.upper() for name in spellings], dtype=object))
    links = pd.DataFrame({"row": genes.index, "gene": same[codes], "spelling": codes})
    if not genes.index.is_unique:
        links = links.drop_duplicates(["row", "gene"])
    hits = _hits(fit, direction) if regions is False else _region_hits(fit, regions, direction)
    picked = hits.merge(links, on="row").drop_duplicates("gene")  # each gene with its strongest hit
    ranks = np.full(len(names), -1)
    ranks[picked["gene"]] = np.arange(len(picked))
    sources, labels = picked["source"].to_numpy(), np.asarray(spellings, object)[picked["spelling"]]

    strata = strata_of(np.bincount(links["gene"])) if match_sites else np.zeros(len(names), int)
    urns = Urns(np.bincount(strata), np.bincount(strata, ranks >= 0).astype(int))
    numbers = {name: number for number, name in enumerate(names)}
    sets, rows = _tested_sets(sets, set(numbers), genes, min_size), []
    for members in sets.values():
        own = np.array([numbers[name] for name in members])
        sizes, found = np.bincount(strata[own], minlength=len(urns.totals)), np.sort(ranks[own])
        found = found[found >= 0]
        # One probe or region that names a family of genes is one piece of evidence.
        log_p = urns.log_tail(len(set(sources[found].tolist())), sizes)
        rows.append((len(found), len(own), urns.expected(sizes), log_p, ";".join(labels[found])))
    overlap, size, expected, log_ps, listed = (np.array(column) for column in zip(*rows, strict=True))
    columns = {
        "overlap": overlap,
        "set_size": size,
        "n_selected": len(picked),
        "n_tested": len(names),
        "expected": expected,
        "fold_enrichment": overlap / np.where(expected > 0, expected, np.nan),
        schema.PVALUE: np.exp(log_ps),
        schema.PADJ: benjamini_hochberg(np.exp(log_ps)),
        schema.NEG_LOG10_P: np.abs(log_ps) / np.log(10),
        "genes": listed.astype(object),
    }
    return pd.DataFrame(columns, pd.Index(list(sets), name="gene_set")).take(strongest_first(-log_ps))


def _default_names(fit: xr.Dataset, sets: dict[Any, set[str]]) -> str | None:
    """The ids, unless they are those of probes or sites that have genes."""
    dim = state.dims_of(fit)[0]
    if schema.GENE not in fit.coords or schema.CHROM not in fit.coords:
        return None
    ids: Any = fit.variables[dim][scattered(fit.sizes[dim], 10_000)].values if dim in fit.coords else []
    return (
        schema.GENE if set().union(*sets.values()).isdisjoint(id_text(name).upper() for name in ids) else None
    )


def _hits(fit: xr.Dataset, direction: str | None) -> pd.DataFrame:
    """The selected rows, strongest first. Each is its own ``source`` of evidence."""
    rows = np.flatnonzero(fit.variables[schema.SELECTED].values)
    if direction is not None:
        rows = rows[(fit.variables[schema.ZSCORE].values[rows] > 0) == (direction == "up")]
    rows = rows[strongest_first(fit.variables[schema.NEG_LOG10_P].values[rows])]
    return pd.DataFrame({"row": rows, "source": rows})


def _region_hits(fit: xr.Dataset, regions: Any, direction: str | None) -> pd.DataFrame:
    """The rows in the regions, in the order of those. The region is their ``source`` of evidence."""
    table = as_regions(fit, regions)
    if direction is not None:
        table = table[column_of(table, schema.DIRECTION, "region") == direction]
    sites = Sites.of(fit)
    first, stop = sites.within(*sites.genome.spans(table))
    sources = np.repeat(np.arange(len(table)), stop - first)
    return pd.DataFrame({"row": sites.rows_at(spread(first, stop)), "source": sources})


def _tested_sets(
    sets: dict[Any, set[str]], background: set[str], genes: pd.Series, min_size: int
) -> dict[Any, set[str]]:
    """Each set's tested genes, for the sets that have enough of them."""
    listed = set().union(*sets.values())
    known = len(listed & background)
    examples = sorted(listed)[len(listed) // 2 :][:3]
    advice = (
        f"The sets have names such as {listing(examples)}, and the features {listing(genes.iloc[:3])}. "
        "Name the feature annotation that matches with by=, as in by='symbol'."
    )
    if not known:
        raise ValueError(f"No gene of the sets was tested. {advice}")
    if known < _FEW_KNOWN * min(len(listed), len(background)):
        warn(f"Only {known} of the sets' {len(listed):,} genes were tested. {advice}")
    inside = {name: members & background for name, members in sets.items()}
    large = {name: members for name, members in inside.items() if len(members) >= max(min_size, 1)}
    if not large:
        raise ValueError(f"No set has {min_size} tested genes. Lower min_size=.")
    return large


def as_sets(source: GeneSets) -> dict[Any, set[str]]:
    """Gene sets in any form that `enrich` takes, as sets of upper-case names."""
    if isinstance(source, str | os.PathLike):
        source = _read_gmt(source)
    elif isinstance(source, pd.DataFrame) and {"source", "target"} <= set(source.columns):
        source = source.groupby("source", observed=True)["target"].agg(list).to_dict()
    lists = source.values() if isinstance(source, Mapping) else ()
    if not lists or any(isinstance(genes, str) for genes in lists):
        raise ValueError(
            "gene_sets takes a GMT file, a dict of gene lists, or a table with 'source' and 'target'."
        )
    return {name: {str(gene).strip().upper() for gene in genes} for name, genes in source.items()}


def _read_gmt(path: PathLike) -> dict[str, list[str]]:
    """Lines of a name, a description and genes, between tabs. A gene may be followed by ``,weight``."""
    sets: dict[str, list[str]] = {}
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            # Spreadsheets put quotes around a cell with a comma.
            name, *fields = (field.strip().strip('"') for field in line.split("\t"))
            genes = [gene for field in fields[1:] if (gene := field.partition(",")[0])]
            if genes and (not name or name in sets):
                problem = f"repeats the set {name!r}" if name else "has genes but no name"
                raise ValueError(f"Line {number} of {path} {problem}. Give each set its own name.")
            if genes:
                sets[name] = genes
    if not sets:
        raise ValueError(
            f"{path} has no gene sets. A GMT line is a name, a description and genes, between tabs."
        )
    return sets
