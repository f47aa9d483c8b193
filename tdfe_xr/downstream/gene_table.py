"""Genes across the layers of a tree: their sites, one P value, and how the sites follow expression.

P values are combined by Simes' rule, first over a gene's sites in one layer and then over its layers. The
rule holds when the tests are positively dependent, as those of neighbours and of the same samples are.

References
----------
Simes (1986). An improved Bonferroni procedure for multiple tests of significance. Biometrika 73, 751-754.
"""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata.convert import feature_names
from tdfe_xr.adapters.tree.layers import layers_of
from tdfe_xr.engine.blocks import Columns, Tile, scan
from tdfe_xr.genomics.loci import spread
from tdfe_xr.io.chromosomes import run_starts
from tdfe_xr.messages import check_choice, listing
from tdfe_xr.methods.pvalues import benjamini_hochberg
from tdfe_xr.methods.transform import Transform
from tdfe_xr.steps import results
from tdfe_xr.steps.labelled.gene_names import GENE_SEPARATOR, id_text, without_versions
from tdfe_xr.steps.labelled.labels import annotations
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit

CORRELATION = "correlation"
_FEWEST_PAIRS = 3
_SITE_COLUMNS = (*schema.POSITION, schema.GENE_PART, schema.TSS_DISTANCE, schema.GENE_DISTANCE)


def gene_table(
    tree: xr.DataTree,
    expression: str | None = None,
    *,
    by: str | None = None,
    max_distance: int | None = None,
    sites: bool = False,
) -> pd.DataFrame:
    """Each gene's expression result, beside the sites and bins that are annotated to it, with one P value.

    Parameters
    ----------
    tree
        After `select`.
    expression
        The layer whose features are genes; by default the first.
    by
        The other layers' annotation that names genes, as ids or symbols, with ``;`` or ``///`` between.
        By default ``gene_id`` or ``gene``, which `annotate_genes` adds. Layers without it are left out.
    max_distance
        Count only features whose ``gene_distance`` is at most this.
    sites
        Give a row for each tested site of each gene instead.

    Returns
    -------
    pandas.DataFrame
        The expression layer's table, in its order, with:

        - ``combined_pvalue`` and ``combined_padj``, for a change in any layer
        - for each other layer, ``<layer>_sites`` (tested), ``<layer>_pvalue`` (corrected for their number)
          and ``<layer>_correlation`` (of its strongest site with expression)
        - ``<layer>_up`` and ``<layer>_down`` (counts of selected features), ``<layer>_effect`` (their mean)
          and ``<layer>_features`` (their names)

        With ``sites=True``, indexed by gene: ``layer``, ``site``, its position, ``selected``, ``padj``,
        ``pvalue``, ``effect`` and ``correlation``. That is Pearson's, over the samples that have both
        values, with abundances as logs. It includes the difference between the groups.
    """
    state.after(tree, schema.SELECT)
    layers = layers_of(tree)
    expression = expression or next(iter(layers))
    check_choice("expression", expression, layers)
    rna = layers.pop(expression)
    genes = results.table(rna, means=False)
    keys = [genes.index, *(genes[name] for name in genes if not pd.api.types.is_numeric_dtype(genes[name]))]
    keys = [without_versions(pd.Series(np.asarray(key, dtype=object)).astype("string")) for key in keys]
    columns = [by] if by else [schema.GENE_ID, schema.GENE]
    layers = {
        name: layer for name, layer in layers.items() if any(column in layer.coords for column in columns)
    }
    if not layers:
        raise ValueError(
            f"No other layer has the annotation {listing(columns)}. Call .tdfe.annotate_genes(...) on each "
            "before combining, or pass by=."
        )
    expressed = None
    if tree.attrs[schema.SHARED] == schema.SHARED_SAMPLES:
        tile = scan(state.rows_of(rna[schema.DATA]), pick=np.arange(len(genes))).picked
        expressed = Fit(rna).transform.apply(tile.values)[
            results.strongest_first(rna[schema.NEG_LOG10_P].values)
        ]
    links = {}
    for name, layer in layers.items():
        links[name] = _links(name, layer, columns, keys, max_distance)
        links[name][CORRELATION] = _correlations(layer, links[name], expressed)
    if sites:
        long = pd.concat([_site_rows(name, layers[name], own) for name, own in links.items()])
        long = long.sort_values([schema.GENE, schema.PVALUE], kind="stable")
        return long.set_axis(genes.index[long.pop(schema.GENE)].rename(schema.GENE))

    beside = pd.concat(
        [_beside(layers[name], own, len(genes)).add_prefix(f"{name}_") for name, own in links.items()], axis=1
    )
    every = np.column_stack([genes[schema.PVALUE], *(beside[f"{name}_{schema.PVALUE}"] for name in layers)])
    tested = np.nonzero(every == every)
    combined = _simes(tested[0], every[tested], len(genes))
    added = {"combined_pvalue": combined, "combined_padj": benjamini_hochberg(combined)}
    return genes.assign(**added, **{name: column.to_numpy() for name, column in beside.items()})


def _simes(groups: np.ndarray, pvalues: np.ndarray, size: int) -> np.ndarray:
    """One P value for each group; NaN for an empty one."""
    order, combined = np.lexsort((pvalues, groups)), np.full(size, np.nan)
    heads, counts = run_starts(groups[order]), np.bincount(groups, minlength=size)
    ranks = spread(np.ones_like(counts), counts + 1)
    combined[counts > 0] = np.minimum.reduceat(pvalues[order] / ranks, heads) * counts[counts > 0]
    return combined


def _links(
    name: str, layer: xr.Dataset, columns: list[str], keys: list[pd.Series], max_distance: int | None
) -> pd.DataFrame:
    """Each tested ``row``, ascending, with its genes' places in the table, by the ids that match best."""
    wanted = layer.variables[schema.TESTED].values
    if max_distance is not None:
        if schema.GENE_DISTANCE not in layer.coords:
            raise ValueError(
                f"max_distance= needs {schema.GENE_DISTANCE!r}, which layer {name!r} lacks. Call "
                ".tdfe.annotate_genes(...) on it before combining."
            )
        wanted = wanted & (np.abs(layer.variables[schema.GENE_DISTANCE].values) <= max_distance)
    rows, options = np.flatnonzero(wanted), []
    for column in (column for column in columns if column in layer.coords):
        codes, lists = pd.factorize(layer.variables[column].values[rows])
        listed = _listed_genes(pd.Series(list(map(id_text, lists.tolist())), dtype="string"))
        options += [(codes, listed, key) for key in keys]
    codes, listed, key = max(options, key=lambda option: option[1].isin(option[2]).sum())
    if len(listed) > 10 and not listed.isin(key).any():
        raise ValueError(
            f"The genes of layer {name!r}, such as {listing(listed[:3])}, are not among the expression "
            "layer's ids or annotations. Annotate the expression layer with the same kind of id."
        )
    pairs = pd.DataFrame({"code": listed.index.to_numpy(int), "id": listed.array}).drop_duplicates()
    pairs = pairs.merge(pd.DataFrame({"id": key, schema.GENE: key.index}), on="id")[["code", schema.GENE]]
    links = pd.DataFrame({"row": rows, "code": codes}).merge(pairs, on="code").drop(columns="code")
    return links.sort_values("row", kind="stable", ignore_index=True)


def _listed_genes(lists: pd.Series) -> pd.Series:
    """One row for each gene that a feature names."""
    genes = lists.str.split(GENE_SEPARATOR, regex=True).explode().dropna()
    return without_versions(genes[genes != ""].astype("string"))


def _correlations(layer: xr.Dataset, links: pd.DataFrame, expressed: np.ndarray | None) -> np.ndarray:
    """One pass over the layer. Cohorts that share no samples have no correlations."""
    if expressed is None or not len(links):
        return np.full(len(links), np.nan)
    rows, genes = links["row"].to_numpy(), links[schema.GENE].to_numpy()
    visit = partial(_correlate, Fit(layer).transform, rows, genes, expressed)
    return np.concatenate(scan(state.rows_of(layer[schema.DATA]), visit, label="Correlating").total)


def _correlate(
    transform: Transform, rows: np.ndarray, genes: np.ndarray, expressed: np.ndarray, tile: Tile, out: Columns
) -> list[np.ndarray]:
    """A list of one, since the engine adds what the tiles return in their order."""
    own = slice(*np.searchsorted(rows, [tile.start, tile.start + len(tile.values)]))
    picked = rows[own] - tile.start
    pair = np.stack([transform.apply(tile.values[picked]), expressed[genes[own]]])
    seen = ~np.isnan(pair).any(axis=0) & (True if tile.depth is None else tile.depth[picked] > 0)
    counts, pair = seen.sum(axis=1), np.where(seen, pair, 0)
    centred = (pair - (pair.sum(axis=2) / np.maximum(counts, 1))[..., None]) * seen
    squares = np.square(centred).sum(axis=2)
    defined = (counts >= _FEWEST_PAIRS) & (squares > 1e-24 * np.square(pair).sum(axis=2)).all(axis=0)
    return [centred.prod(axis=0).sum(axis=1) / np.where(defined, np.sqrt(squares.prod(axis=0)), np.nan)]


def _site_rows(name: str, layer: xr.Dataset, links: pd.DataFrame) -> pd.DataFrame:
    rows = links["row"].to_numpy()
    notes = annotations(layer[[schema.SCORE]].isel({schema.FEATURE: rows}), [schema.FEATURE])
    names = feature_names(notes.set_axis(rows).copy(), schema.FEATURE)
    statistics = (schema.SELECTED, schema.PADJ, schema.PVALUE, schema.EFFECT)
    table = pd.DataFrame({schema.GENE: links[schema.GENE].to_numpy(), schema.LAYER: name, "site": names})
    table = table.join(notes.filter(_SITE_COLUMNS))
    table = table.assign(**{column: layer.variables[column].values[rows] for column in statistics})
    return table.assign(**{CORRELATION: links[CORRELATION].to_numpy()})


def _beside(layer: xr.Dataset, links: pd.DataFrame, size: int) -> pd.DataFrame:
    """One layer's columns of the gene table."""
    rows, genes = links["row"].to_numpy(), links[schema.GENE].to_numpy()
    order = results.strongest_first(layer.variables[schema.NEG_LOG10_P].values[rows])
    ranked = links.take(order)
    hits = _site_rows("", layer, ranked[layer.variables[schema.SELECTED].values[rows[order]]])
    effects = hits[schema.EFFECT]
    columns = {
        "sites": np.bincount(genes, minlength=size),
        schema.PVALUE: _simes(genes, layer.variables[schema.PVALUE].values[rows], size),
        CORRELATION: ranked.drop_duplicates(schema.GENE).set_index(schema.GENE)[CORRELATION],
        "up": np.bincount(hits[schema.GENE][effects > 0], minlength=size),
        "down": np.bincount(hits[schema.GENE][effects < 0], minlength=size),
        schema.EFFECT: effects.groupby(hits[schema.GENE]).mean(),
        "features": hits.groupby(schema.GENE)["site"].agg("; ".join),
    }
    return pd.DataFrame(columns, pd.RangeIndex(size))
