"""Seeded simulators with a known truth, so that examples run offline.

All but `cells` give the sample annotation ``group`` (case or control), and the feature annotations ``truth``
(whether the feature differs between the groups) and ``true_effect``.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.steps.labelled.matrix import from_matrix

if TYPE_CHECKING:
    from anndata import AnnData

_MARKERS = 40
_GENE_SPACING = 50_000
_CHROMOSOMES = ["chr1", "chr2", "chr3"]


def counts(
    n_features: int = 10_000, n_donors: int = 6, *, share: float = 0.05, seed: int = 0
) -> xr.DataArray:
    """RNA-seq counts of donors who each gave a case and a control sample.

    Parameters
    ----------
    n_features, n_donors
        The size.
    share
        The share of genes that differ, by a log2 fold change of 1 to 3 either way.
    seed
        Fixes the draw.

    Returns
    -------
    xarray.DataArray
        Genes x samples. ``.tdfe.fold("group", replicate="donor")`` makes it a tensor.
    """
    rng = np.random.default_rng(seed)
    sheet = _sheet(n_donors)
    effects = _effects(rng, n_features, share, 1)
    donors = np.tile(rng.normal(0, 0.3, (n_features, n_donors)), 2)
    levels = rng.normal(6, 2, (n_features, 1)) + donors
    names = pd.Index([f"gene{number}" for number in range(1, n_features + 1)])
    features = _truth(effects).set_axis(names).assign(symbol=names.str.upper())
    return from_matrix(_reads(rng, levels, effects, sheet), sheet, features)


def cohort(n_features: int = 3000, n_donors: int = 20, *, share: float = 0.1, seed: int = 0) -> xr.DataArray:
    """RNA-seq counts of four cell types of each donor, with two programmes. Some samples are missing.

    Parameters
    ----------
    n_features, n_donors
        The size.
    share
        The share of genes that are higher or lower in the cases, in all cell types. As many others follow
        the donors' ``age``, in T cells alone.
    seed
        Fixes the draw.

    Returns
    -------
    xarray.DataArray
        Genes x samples. ``.tdfe.fold("cell_type", replicate="donor")`` makes it a tensor.
    """
    rng, types = np.random.default_rng(seed), ["B", "T", "NK", "monocyte"]
    donor, cell_type = np.divmod(np.arange(n_donors * len(types)), len(types))
    sheet = pd.DataFrame({"donor": [f"d{at + 1}" for at in donor], "cell_type": np.array(types)[cell_type]})
    sheet["group"], sheet["age"] = (
        np.where(donor % 2, "case", "control"),
        rng.integers(20, 80, n_donors)[donor],
    )
    effects = _effects(rng, n_features, share, 1)
    ageing = _effects(rng, n_features, share, 1) * (effects == 0)
    levels = rng.normal(6, 2, (n_features, 1)) + rng.normal(0, 1, (n_features, len(types)))[:, cell_type]
    levels += rng.normal(0, 0.2, (n_features, n_donors))[:, donor]
    levels += np.outer(ageing, (sheet["age"] - 50) / 30 * (sheet["cell_type"] == "T"))
    names = pd.Index([f"gene{number}" for number in range(1, n_features + 1)])
    features = _truth(effects).set_axis(names).assign(symbol=names.str.upper())
    sheet.index = sheet["donor"] + "_" + sheet["cell_type"]
    x = from_matrix(_reads(rng, levels, effects, sheet), sheet, features)
    return x[:, rng.random(len(sheet)) > 0.1]


def cells(
    n_features: int = 3000,
    n_cells: int = 2000,
    *,
    shares: Sequence[float] = (0.5, 0.3, 0.15, 0.04, 0.01),
    reads: float = 2000,
    seed: int = 0,
) -> "AnnData":
    """Sparse counts of single cells. Each cell type has 40 markers, which are 3 to 11 times higher in it.

    Parameters
    ----------
    n_features, n_cells
        The size.
    shares
        Each cell type's share of the cells.
    reads
        Of a typical cell.
    seed
        Fixes the draw.

    Returns
    -------
    anndata.AnnData
        With ``obs["cell_type"]``, and ``var["truth"]`` for the markers. One cell type alone has none.
    """
    from anndata import AnnData
    from scipy import sparse

    rng = np.random.default_rng(seed)
    base, dispersions = rng.lognormal(0, 1.8, n_features), rng.lognormal(np.log(0.1), 0.7, n_features)
    profiles, seen = np.tile(base, (len(shares), 1)), np.flatnonzero(base > np.median(base))
    for profile in profiles if len(shares) > 1 else ():
        profile[rng.choice(seen, _MARKERS, replace=False)] *= 2 ** rng.uniform(1.5, 3.5, _MARKERS)
    var = pd.DataFrame(
        {"truth": (profiles != base).any(axis=0)}, [f"gene{at + 1}" for at in range(n_features)]
    )
    profiles /= profiles.sum(axis=1, keepdims=True)
    types, blocks = rng.choice(len(shares), n_cells, p=np.divide(shares, sum(shares))), []
    for own in np.array_split(types, n_cells // 1000 + 1):
        means = profiles[own] * reads * rng.lognormal(0, 0.4, (len(own), 1))
        blocks.append(
            sparse.csr_matrix(rng.poisson(rng.gamma(1 / dispersions, means * dispersions)), dtype="f4")
        )
    names = pd.Categorical.from_codes(types, [f"type{at + 1}" for at in range(len(shares))])
    obs = pd.DataFrame({"cell_type": names}, [f"cell{at + 1}" for at in range(n_cells)])
    return AnnData(sparse.vstack(blocks, "csr"), obs, var)


def methylation(
    n_features: int = 20_000, n_donors: int = 6, *, share: float = 0.05, depth: float = 20, seed: int = 0
) -> xr.DataArray:
    """Bisulfite levels, at depths that differ between sites and between samples.

    Parameters
    ----------
    n_features, n_donors
        The size.
    share
        The share of sites that differ, in runs of 10, by 0.3 to 0.6 in level.
    depth
        The mean number of reads.
    seed
        Fixes the draw.

    Returns
    -------
    xarray.DataArray
        Sites x samples, NaN where uncovered, with ``depth``, ``chrom``, ``start`` and ``end``.
    """
    rng = np.random.default_rng(seed)
    return _sites(
        rng, _effects(rng, n_features, share, 10), _sheet(n_donors), depth, _positions(n_features, 100, 1)
    )


def histones(
    n_features: int = 20_000, n_donors: int = 4, *, share: float = 0.03, seed: int = 0
) -> xr.DataArray:
    """ChIP-seq reads in bins of 1 kb: a low background, and peaks of 5 bins.

    Parameters
    ----------
    n_features, n_donors
        The size.
    share
        The share of bins in peaks that differ, by a log2 fold change of 1 to 3 either way.
    seed
        Fixes the draw.

    Returns
    -------
    xarray.DataArray
        Bins x samples, with ``chrom``, ``start``, ``end``, and ``peak`` for the enriched bins.
    """
    rng = np.random.default_rng(seed)
    return _bins(
        rng, _effects(rng, n_features, share, 5), _sheet(n_donors), _positions(n_features, 1000, 1000)
    )


def layers(
    n_genes: int = 2000, n_donors: int = 6, *, share: float = 0.05, seed: int = 0
) -> dict[str, xr.DataArray]:
    """Expression, methylation and a histone mark of the same samples, for `tdfe_xr.combine`.

    Each gene has 5 CpG sites and 3 bins, which carry its id as ``gene``. A gene that goes up loses
    methylation and gains the mark.

    Parameters
    ----------
    n_genes, n_donors
        The size.
    share
        The share of genes that differ.
    seed
        Fixes the draw.

    Returns
    -------
    dict
        The layers ``rna``, ``methylation`` and ``histone``.
    """
    rna = counts(n_genes, n_donors, share=share, seed=seed)
    rng, sheet, effects = np.random.default_rng([seed, 1]), _sheet(n_donors), rna["true_effect"].values
    genes = _positions(n_genes, _GENE_SPACING, 1).assign(gene=rna[schema.FEATURE].values)

    def parts(count: int, spacing: int, width: int) -> pd.DataFrame:
        table = genes.loc[genes.index.repeat(count)].reset_index(drop=True)
        table[schema.START] += np.tile(np.arange(count) * spacing, n_genes)
        table[schema.END] = table[schema.START] + width
        return table

    return {
        "rna": rna,
        "methylation": _sites(rng, -effects.repeat(5), sheet, 20, parts(5, 100, 1)),
        "histone": _bins(rng, effects.repeat(3), sheet, parts(3, 1000, 1000)),
    }


def _sheet(n_donors: int) -> pd.DataFrame:
    donors = [f"donor{number}" for number in range(1, n_donors + 1)]
    sheet = pd.DataFrame({"group": np.repeat(["control", "case"], n_donors), "donor": donors * 2})
    return sheet.set_axis(sheet["donor"] + "_" + sheet["group"])


def _effects(rng: np.random.Generator, size: int, share: float, run: int) -> np.ndarray:
    runs = -(-size // run)
    differs = rng.permutation(runs) < round(share * runs)
    return (differs * rng.uniform(1, 3, runs) * rng.choice([-1, 1], runs)).repeat(run)[:size]


def _truth(effects: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"truth": effects != 0, "true_effect": effects + 0.0})


def _is_case(sheet: pd.DataFrame) -> np.ndarray:
    return (sheet["group"] == "case").to_numpy()


def _reads(rng: np.random.Generator, log_levels: np.ndarray, effects: np.ndarray, sheet: pd.DataFrame) -> Any:
    means = 2 ** (log_levels + effects[:, None] * (_is_case(sheet) - 0.5)) * rng.uniform(0.7, 1.4, len(sheet))
    dispersions = rng.lognormal(np.log(0.04), 0.5, (len(means), 1))
    return rng.poisson(rng.gamma(1 / dispersions, means * dispersions))


def _positions(size: int, spacing: int, width: int) -> pd.DataFrame:
    codes = np.arange(size) * len(_CHROMOSOMES) // size
    starts = (np.arange(size) - np.searchsorted(codes, codes)) * spacing
    chrom = pd.Categorical.from_codes(codes, _CHROMOSOMES)
    return pd.DataFrame({schema.CHROM: chrom, schema.START: starts, schema.END: starts + width})


def _sites(
    rng: np.random.Generator, effects: np.ndarray, sheet: pd.DataFrame, depth: float, where: pd.DataFrame
) -> xr.DataArray:
    shifts = np.sign(effects) * 0.15 + effects * 0.15
    control = 0.02 + np.maximum(-shifts, 0) + rng.beta(0.5, 0.5, len(effects)) * (0.96 - np.abs(shifts))
    means = control[:, None] + shifts[:, None] * _is_case(sheet)
    reads = rng.poisson(rng.gamma(3, depth / 3, (len(means), 1)) * rng.uniform(0.4, 1.6, len(sheet)))
    methylated = rng.binomial(reads, rng.beta(40 * means, 40 * (1 - means)))
    levels = methylated / np.where(reads > 0, reads, np.nan)
    return from_matrix(levels, sheet, where.join(_truth(shifts)), depth=reads)


def _bins(
    rng: np.random.Generator, effects: np.ndarray, sheet: pd.DataFrame, where: pd.DataFrame
) -> xr.DataArray:
    peak = (effects != 0) | (_effects(rng, len(effects), 0.07, 5) != 0)
    levels = np.where(peak, rng.normal(6.5, 0.6, len(peak)), rng.normal(3, 0.3, len(peak)))
    features = where.join(_truth(effects)).assign(peak=peak)
    return from_matrix(_reads(rng, levels[:, None], effects, sheet), sheet, features)
