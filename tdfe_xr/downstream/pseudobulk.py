"""Single cells summed into a tensor of samples."""

from itertools import product
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr.adapters.anndata.convert import frame_of, matrix_of
from tdfe_xr.downstream.aggregation import NotCounts, group_sums
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.h5ad import open_anndata
from tdfe_xr.messages import check_count, inform, listing, warn
from tdfe_xr.steps.fold import fold
from tdfe_xr.steps.labelled.labels import column_of, levels_of
from tdfe_xr.steps.labelled.matrix import from_matrix
from tdfe_xr.steps.stored.warned import keeps_warnings

N_CELLS = "n_cells"
_MOST_VALUES = 2**30


@keeps_warnings()
def pseudobulk(
    adata: ad.AnnData | PathLike, *factors: str, replicate: str, layer: str | None = None, min_cells: int = 10
) -> xr.DataArray:
    """Sum the counts of single cells for each donor, cell type and condition.

    Parameters
    ----------
    adata
        Cells x genes, dense or sparse: in memory, backed, lazy, or the path of an h5ad file or a Zarr
        store. It is read a block at a time.
    *factors
        Columns of ``obs``, such as the cell type and the condition; each becomes a mode. One that never
        varies within a replicate, like the condition of an unpaired study, annotates the replicates instead.
    replicate
        The column of ``obs`` that names the independent units, such as the donors.
    layer
        Where the raw counts are, if not in ``X``.
    min_cells
        A combination with fewer cells, or without a read, is all NaN. The steps take it as absent.

    Returns
    -------
    xarray.DataArray
        Dimensions ``(feature, replicate, *factors)``, with every column of ``var``, ``n_cells``, and each
        column of ``obs`` that is constant within the combinations. If no factor is a mode, the dimensions
        are ``(feature, sample)``, with one sample a replicate.
    """
    check_count("min_cells", min_cells)
    adata = adata if isinstance(adata, ad.AnnData) else open_anndata(adata)
    obs = frame_of(adata.obs)
    columns = [column_of(obs, name, "cell") for name in (replicate, *factors)]
    if len({replicate, *factors}) != len(columns):
        raise ValueError(f"Name each column once, not {listing([replicate, *factors])}.")
    labelled = np.all([column.notna() for column in columns], axis=0)
    if not labelled.any():
        raise ValueError(f"No cell has a value for each of {listing([replicate, *factors])}.")
    if not labelled.all():
        lacking = listing(column.name for column in columns if column.isna().any())
        warn(f"{np.count_nonzero(~labelled):,} cells have no {lacking}, and are left out.")
        obs = obs[labelled]
    modes = [replicate, *(name for name in factors if _is_crossed(obs, name, replicate))]
    # As categories, so that the order of the cells does not decide that of the levels.
    codes, levels = zip(*(levels_of(obs[name].astype("category")) for name in modes), strict=True)
    shape = tuple(map(len, levels))
    if np.prod(shape, dtype=float) * adata.n_vars > _MOST_VALUES:
        sizes = " x ".join(f"{size:,} {name}" for name, size in zip(modes, shape, strict=True))
        raise ValueError(
            f"{sizes} are too many samples to hold. Name columns that group the cells, or fewer."
        )
    groups = np.full(adata.n_obs, -1)
    groups[labelled] = np.ravel_multi_index(codes, shape)
    n_cells = np.bincount(groups[labelled], minlength=int(np.prod(shape)))
    if n_cells.max() < min_cells:
        raise ValueError(
            f"No combination of {listing(modes)} has {min_cells} cells; the most is {n_cells.max()}. "
            "Lower min_cells=."
        )

    sums = _sums(adata, layer, groups, len(n_cells))
    sums[(n_cells < min_cells) | ~sums.any(axis=1)] = np.nan
    samples = _sample_sheet(obs, modes, codes, groups[labelled]).assign(**{N_CELLS: n_cells})
    x = from_matrix(sums.T, samples, frame_of(adata.var))
    return fold(x, *modes[1:], replicate=replicate) if modes[1:] else x


def _is_crossed(obs: pd.DataFrame, name: str, replicate: str) -> bool:
    """Whether replicates have several levels of a factor. If not, its mode would be mostly empty."""
    several = obs.groupby(replicate, observed=True)[name].nunique() > 1
    if not several.any() and obs[name].nunique() > 1:
        inform(
            f"Each {replicate!r} has one {name!r}, so the study is unpaired: {name!r} annotates that mode."
        )
        return False
    return True


def _sums(adata: ad.AnnData, layer: str | None, groups: np.ndarray, count: int) -> np.ndarray:
    genes: Any = slice(None)
    if adata.is_view and adata.isbacked and layer is None:
        # A view's X would be read whole, so its cells are picked from the file's as they stream by.
        whole = open_anndata(adata.filename)
        rows, columns = _found(adata.obs_names, whole.obs_names), _found(adata.var_names, whole.var_names)
        if rows is not None and columns is not None:
            in_file = np.full(whole.n_obs, -1)
            in_file[rows] = groups
            genes, groups, adata = columns, in_file, whole
    stored = adata.X if layer is None else adata.layers.get(layer)
    try:
        return group_sums(matrix_of(adata, layer) if stored is None else stored, groups, count)[:, genes]
    except NotCounts as error:
        others = [name for name in adata.layers if name not in (None, layer)]
        raw = " Or pass adata.raw.to_adata(), if that holds them." * (adata.raw is not None)
        raise ValueError(
            f"Pseudobulk adds up raw counts, but {'X' if layer is None else f'layer {layer!r}'} has values "
            f"such as {error.args[0]:g}. Name the counts with layer= (others: {listing(others)}).{raw}"
        ) from None


def _found(names: pd.Index, among: pd.Index) -> np.ndarray | None:
    """Where each name is, if each is there once."""
    if names.is_unique and among.is_unique and names.isin(among).all():
        return among.get_indexer(names)
    return None


def _sample_sheet(
    obs: pd.DataFrame, modes: list[str], codes: tuple[np.ndarray, ...], groups: np.ndarray
) -> pd.DataFrame:
    """One row for each combination, with what its cells share. Empty ones take what their donor has, say."""
    shape = tuple(code.max() + 1 for code in codes)
    places = np.indices(shape).reshape(len(shape), -1)
    keys = [*zip(codes, places, strict=True), (groups, np.arange(places.shape[1]))]
    members = []
    for of_cell, of_sample in keys:
        member = np.full(of_sample.max() + 1, -1)
        member[of_cell] = np.arange(len(obs))
        members.append((member[of_cell], member[of_sample]))
    columns = {}
    for name, column in obs.items():
        values = pd.factorize(column)[0]
        for peer, example in [members[modes.index(name)]] if name in modes else members:
            if (values == values[peer]).all():
                columns[name] = pd.Series(column.array.take(example, allow_fill=True))
                break
    sheet = pd.DataFrame(columns)
    for name in sheet.select_dtypes("category"):
        sheet[name] = sheet[name].cat.remove_unused_categories()
    ids = pd.Index(["_".join(map(str, key)) for key in product(*(sheet[name].unique() for name in modes))])
    return sheet.set_axis(ad.utils.make_index_unique(ids))
