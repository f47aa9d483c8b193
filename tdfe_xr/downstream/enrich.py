"""Over-representation of gene sets among the selected features."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from tdfe_xr import schema
from tdfe_xr.downstream.genes import genes_of
from tdfe_xr.io.files import PathLike, open_text
from tdfe_xr.messages import check_choice, listing, warn
from tdfe_xr.methods.pvalues import benjamini_hochberg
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
) -> pd.DataFrame:
    """Test each gene set for more selected genes than chance, against the genes that were tested.

    The test is the one-sided hypergeometric one. Names are matched whatever their letter case. A gene
    counts once, and is selected if any of its features is.

    Parameters
    ----------
    fit
        The result of `select`.
    gene_sets
        A GMT file, a dict of gene lists, or decoupler's table with ``source`` and ``target``.
    by
        The feature annotation that names the genes as the sets do; by default, the ids.
    direction
        ``"up"`` or ``"down"`` takes only the features selected that way.
    min_size
        Sets with fewer tested genes are left out.

    Returns
    -------
    pandas.DataFrame
        One row a set, strongest first: ``overlap``, ``set_size`` (its tested genes), ``n_selected``,
        ``n_tested``, ``fold_enrichment``, ``pvalue``, ``padj``, a finite ``neg_log10_p``, and the
        ``genes`` of the overlap, strongest first.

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
    genes = genes_of(fit, by)
    chosen = fit.variables[schema.SELECTED].values
    if direction is not None:
        if state.after(fit, schema.OPTIMIZE_SD)["n_directions"] > 1:
            raise ValueError("A difference among several levels has no up or down. Leave out direction=.")
        chosen = chosen & ((fit.variables[schema.ZSCORE].values > 0) == (direction == "up"))
    background = {name.upper() for name in genes.unique()}
    picked = genes[chosen[genes.index]]
    picked = picked.iloc[strongest_first(fit.variables[schema.NEG_LOG10_P].values[picked.index])]
    picked = picked[~picked.str.upper().duplicated()].tolist()
    ranks = {name.upper(): rank for rank, name in enumerate(picked)}

    sets = _tested_sets(as_sets(gene_sets), background, genes, min_size)
    found = [sorted(ranks[gene] for gene in members & ranks.keys()) for members in sets.values()]
    overlap, size = (np.array([len(each) for each in lists]) for lists in (found, sets.values()))
    log_p = np.array(
        [_log_tail(*counts, len(picked), len(background)) for counts in zip(overlap, size, strict=True)]
    )
    columns = {
        "overlap": overlap,
        "set_size": size,
        "n_selected": len(picked),
        "n_tested": len(background),
        "fold_enrichment": overlap * len(background) / (size * (len(picked) or np.nan)),
        schema.PVALUE: np.exp(log_p),
        schema.PADJ: benjamini_hochberg(np.exp(log_p)),
        schema.NEG_LOG10_P: np.abs(log_p) / np.log(10),
        "genes": [";".join(picked[rank] for rank in each) for each in found],
    }
    return pd.DataFrame(columns, pd.Index(list(sets), name="gene_set")).take(strongest_first(-log_p))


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


def _log_tail(overlap: int, size: int, selected: int, total: int) -> float:
    """The log of the chance of this overlap or more, which stays finite where the chance is 0 as a float."""
    if overlap <= max(size + selected - total, 0):
        return 0.0
    counts = np.arange(overlap, min(size, selected) + 1)
    ways = _log_choose(size, counts) + _log_choose(total - size, selected - counts)
    return min(float(np.logaddexp.reduce(ways) - _log_choose(total, selected)), 0.0)


def _log_choose(n: int, k: Any) -> Any:
    return -np.log1p(n) - special.betaln(n - k + 1, k + 1)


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
