"""Results in the shapes that scanpy, decoupler and gseapy take."""

from typing import Any, Literal

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.downstream.genes import genes_of
from tdfe_xr.messages import check_choice, listing
from tdfe_xr.steps.design.words import describe_levels, describe_test
from tdfe_xr.steps.results import strongest_first
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import FitsByLevel, common_rows, label_of

Statistic = Literal["zscore", "effect"]
_SCANPY_FIELDS = {
    "scores": (schema.ZSCORE, "f4"),
    "logfoldchanges": (schema.EFFECT, "f4"),
    "pvals": (schema.PVALUE, "f8"),
    "pvals_adj": (schema.PADJ, "f8"),
}


def ranking(fit: xr.Dataset, by: str | None = None, statistic: Statistic = schema.ZSCORE) -> pd.Series:
    """The tested genes from highest to lowest, as ``gseapy.prerank`` takes them.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`.
    by
        The feature annotation that names the genes; by default, the ids. A gene with several features
        takes the one with the smallest P value.
    statistic
        ``"zscore"`` or ``"effect"``.

    Returns
    -------
    pandas.Series
        Indexed by gene, without NaN or repeats.
    """
    check_choice("statistic", statistic, (schema.ZSCORE, schema.EFFECT))
    genes = genes_of(fit, by)
    genes = genes.iloc[
        strongest_first(fit.variables[schema.NEG_LOG10_P].values[genes.index])
    ].drop_duplicates()
    values = fit.variables[statistic].values[genes.index]
    ranked = pd.Series(values, pd.Index(genes, name=by or schema.FEATURE), dtype=float, name=statistic)
    return ranked.dropna().sort_values(ascending=False, kind="stable")


def rankings(
    fits: xr.Dataset | FitsByLevel, by: str | None = None, statistic: Statistic = schema.ZSCORE
) -> pd.DataFrame:
    """Contrasts x genes without NaN, as decoupler takes them.

    Parameters
    ----------
    fits
        One result, which gives one row, or a collection, which gives one a result.
    by, statistic
        As for `ranking`. A gene that only some results tested is 0 in the others.

    Returns
    -------
    pandas.DataFrame
        Its rows are named by text, as decoupler needs: the key ``("drug", "rna")`` is ``"drug, rna"``.
    """
    rows = {name: ranking(fit, by, statistic) for name, fit in _named(fits).items()}
    return pd.concat(rows, axis=1).fillna(0.0).T


def _named(fits: xr.Dataset | FitsByLevel) -> dict[str, xr.Dataset]:
    """Results by their key, as text. A single one goes by the first level of its contrast."""
    if isinstance(fits, FitsByLevel):
        named = {label_of(key): fit for key, fit in fits.items()}
        if len(named) < len(fits):
            raise ValueError("Two of the keys read the same as text, as 1 and '1' do. Rename one of them.")
        return named
    asked = state.after(fits, schema.OPTIMIZE_SD)
    first = (asked["contrast"] or [asked.get("tested_term") or "component"])[:2][-1]
    return {describe_levels([first]) if isinstance(first, dict) else str(first): fits}


def rank_genes_groups(
    fits: xr.Dataset | FitsByLevel, adata: ad.AnnData | None = None, *, key_added: str = "rank_genes_groups"
) -> dict[str, Any]:
    """A result in scanpy's form, for ``sc.get.rank_genes_groups_df`` and ``sc.pl.rank_genes_groups*``.

    Parameters
    ----------
    fits
        The result of `select`, whose one group is the contrast's first level, or a collection,
        whose groups are its keys.
    adata
        Where to write it, such as the cells that were summed. The entry then lists exactly its genes,
        as scanpy's plots require.
    key_added
        The entry of ``adata.uns``.

    Returns
    -------
    dict
        The entry. Genes are in order of falling z-score, and one that a group did not test has a score
        and an effect of 0, and P values of 1. Without ``adata``, those that no group tested are left out.
    """
    named = _named(fits)
    rows = common_rows(named.values())
    names = np.empty(max(own.max(initial=-1) for own in rows) + 1, object)
    kept = np.zeros(len(names), bool)
    for fit, own in zip(named.values(), rows, strict=True):
        state.after(fit, schema.SELECT)
        if (dim := state.dims_of(fit)[0]) not in fit.coords:
            raise ValueError(
                "scanpy needs feature ids. Convert with .tdfe.to_anndata(), which names positions."
            )
        names[own] = fit[dim].values.astype(str)
        kept[own] |= fit[schema.TESTED].values
    untested = np.empty(0, object)
    if adata is not None:
        kept &= pd.Index(names).isin(adata.var_names)
        if not kept.any():
            raise ValueError(f"The AnnData has none of the result's genes, such as {listing(names[:3])}.")
        untested = adata.var_names[~adata.var_names.isin(names[kept])].to_numpy(object)
    names = np.concatenate([names[kept], untested])

    def listed(statistic: xr.DataArray, own: np.ndarray, neutral: float) -> np.ndarray:
        values = np.full(len(kept), float(neutral))
        values[own] = np.nan_to_num(statistic.values, nan=neutral)
        return np.concatenate([values[kept], np.full(len(untested), neutral)])

    fields: dict[str, list[np.ndarray]] = {field: [] for field in ("names", *_SCANPY_FIELDS)}
    for fit, own in zip(named.values(), rows, strict=True):
        order = strongest_first(listed(fit[schema.ZSCORE], own, 0))
        fields["names"].append(names[order])
        for field, (name, dtype) in _SCANPY_FIELDS.items():
            fields[field].append(listed(fit[name], own, field.startswith("p"))[order].astype(dtype))
    entry: dict[str, Any] = {
        field: np.rec.fromarrays(columns, [(group, columns[0].dtype) for group in named])
        for field, columns in fields.items()
    }
    asked = [state.after(fit, schema.OPTIMIZE_SD) for fit in named.values()]
    contrasts = [each["contrast"] or [""] for each in asked]
    references = {str(contrast[2]) if contrast[2:] else "rest" for contrast in contrasts}
    tests = dict.fromkeys(describe_test({**each, "within": {}}) or "component" for each in asked)
    entry["params"] = {
        "groupby": label_of(fits.by) if isinstance(fits, FitsByLevel) else contrasts[0][0],
        "reference": references.pop() if len(references) == 1 else "its reference",
        "contrast": "; ".join(tests),
        "method": schema.KEY,
        "use_raw": False,
        "layer": None,
        "corr_method": "benjamini-hochberg",
    }
    if adata is not None:
        adata.uns[key_added] = entry
    return entry
