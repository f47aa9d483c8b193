"""A matrix as a tensor, by annotation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.lazy import as_array, as_bands, is_lazy
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.messages import StaleFit, listing
from tdfe_xr.steps.labelled.labels import column_of, features_first, held_names, levels_of, sample_table
from tdfe_xr.steps.stored.state import data_of

_VALUES_AT_ONCE = 2**20
_FLAT = "skip fold: the flat matrix takes any design, with optimize_sd(contrast=..., block=...)."


def fold(
    x: xr.DataArray | xr.Dataset, *factors: str, replicate: str | None = None, feature_dim: str | None = None
) -> xr.DataArray:
    """Arrange a matrix's samples as a tensor, by their annotations and never by position.

    Parameters
    ----------
    x
        Features x samples.
    *factors
        Sample annotations; each becomes a mode.
    replicate
        The annotation that pairs samples across the factors, such as the donor. Without it samples
        are unpaired, and a mode named ``replicate`` merely counts them. Without factors, that mode counts
        each donor's samples.
    feature_dim
        The feature dimension, if it is not the first.

    Returns
    -------
    xarray.DataArray
        Dimensions ``(feature, replicate, *factors)``, lazy if ``x`` is. Sample ids and every other
        annotation follow, on the modes along which they vary. A cell that has no sample is NaN, and its id
        is None; the later steps take it as absent. Most cells must have one.
    """
    x = features_first(data_of(x), feature_dim)
    if x.ndim != 2:
        raise ValueError(f"fold takes a matrix, but the data already have the dimensions {listing(x.dims)}.")
    return _on_grid(x, *sample_grid(sample_table(x), *_as_held(x, factors, replicate)))


def refold(x: xr.DataArray, factors: Sequence[str], replicate: str | None, grid: np.ndarray) -> xr.DataArray:
    """Fold a matrix as it once was, whatever order its samples and its levels have now."""
    table, roles = sample_table(x), _roles(*_as_held(x, factors, replicate))
    for axis, name in enumerate(roles, grid.ndim - len(roles)):
        if name not in table:
            raise StaleFit(f"the annotation {name!r} that it was folded by is gone")
        codes = pd.factorize(table[name])[0]
        examples = _examples(codes, grid, axis)
        if examples is None or codes.min() < 0 or len(np.unique(codes[examples])) != len(examples):
            raise StaleFit(f"the annotation {name!r} that it was folded by now groups other samples")
    return _on_grid(x, grid, roles if grid.ndim == len(roles) else {None: schema.UNPAIRED, **roles})


def _as_held(
    x: xr.DataArray, factors: Sequence[str], replicate: str | None
) -> tuple[tuple[str, ...], str | None]:
    held = held_names(x)
    return tuple(held.get(name, name) for name in factors), replicate and held.get(replicate, replicate)


def _roles(factors: tuple[str, ...], replicate: str | None) -> dict[str | None, str]:
    roles: dict[str | None, str] = {replicate: schema.PAIRED} if replicate else {}
    return roles | dict.fromkeys(factors, schema.FACTOR)


def _on_grid(x: xr.DataArray, grid: np.ndarray, roles: dict[str | None, str]) -> xr.DataArray:
    sample_dim = str(x.dims[1])
    modes = [name or _counter_name(x) for name in roles]
    dims = (x.dims[0], *modes)

    coords: dict[Any, xr.Variable] = {}
    for name, variable in x.coords.variables.items():
        if variable.ndim == 2:
            fill = 0 if name == schema.DEPTH else np.nan
            coords[name] = xr.Variable(
                dims, placed(variable.transpose(*x.dims).data, grid, fill), variable.attrs
            )
        elif sample_dim in variable.dims:
            coords[name] = _on_modes(variable, grid, modes, str(name), keep_all=name == sample_dim)
        else:
            coords[name] = variable
    if grid.min() < 0 and sample_dim not in coords:  # the ids are what marks a cell as empty
        coords[sample_dim] = _on_modes(xr.Variable(sample_dim, np.arange(x.shape[1])), grid, modes, "", True)
    for axis, (mode, role) in enumerate(zip(modes, roles.values(), strict=True)):
        labels = coords.get(mode, xr.Variable(mode, np.arange(1, grid.shape[axis] + 1)))
        coords[mode] = xr.Variable(mode, labels.values, {**labels.attrs, schema.ROLE: role})
    indexes = {name: index for name, index in x.xindexes.items() if name == x.dims[0]}
    indexed = xr.Coordinates({mode: coords[mode] for mode in modes})
    coords |= indexed.variables
    indexes |= indexed.xindexes
    values = xr.Variable(dims, placed(x.data, grid, np.nan), x.attrs)
    return xr.Dataset({schema.DATA: values}, xr.Coordinates(coords, indexes))[schema.DATA].rename(x.name)


def sample_grid(
    table: pd.DataFrame, factors: tuple[str, ...], replicate: str | None
) -> tuple[np.ndarray, dict[str | None, str]]:
    """Each cell's sample, by position or -1, and each mode's role. The unpaired mode has no name yet."""
    roles = _roles(factors, replicate)
    if not roles or len(roles) != len(factors) + bool(replicate):
        raise ValueError(
            f"Name one or more different annotations to fold by, from {listing(table.columns, 40)}."
        )
    codes, levels = zip(*(levels_of(column_of(table, name)) for name in roles), strict=True)
    for name, code in zip(roles, codes, strict=True):
        if (code < 0).any():
            raise ValueError(
                f"Sample {listing(table.index[code < 0])} has no {name!r}. Fill it in, or drop it."
            )
    shape = tuple(map(len, levels))
    if np.prod(shape, dtype=float) > 100 * len(table):
        cells = " x ".join(map(str, shape))
        raise ValueError(f"{len(table)} samples cannot fill {cells} cells. Fold by fewer, or {_FLAT}")
    places = np.asarray(np.ravel_multi_index(codes, shape))
    counts = np.bincount(places, minlength=int(np.prod(shape)))
    # Where most cells have one sample, a second is a slip in the sheet rather than a replicate.
    is_single = bool(factors and replicate) or (len(roles) > 1 and np.median(counts[counts > 0]) == 1)
    sizes = pd.Series(counts, pd.MultiIndex.from_product(levels, names=list(roles)))
    if is_single and counts.max() > 1:
        problem = "A cell holds one sample, but " + _cells(sizes[sizes > 1])
        raise ValueError(_refusal(problem, sizes, "Correct the labels, fold by what tells them apart too"))
    if 2 * len(table) <= len(counts) * counts.max():
        problem = (
            f"The design is mostly empty: {len(table)} samples for {len(counts) * counts.max()} places. "
        )
        problem += _cells(sizes[sizes < counts.max()])
        raise ValueError(_refusal(problem, sizes, "Fold by annotations that most samples share"))
    grid, order = np.full((len(counts), counts.max()), -1), np.argsort(places, kind="stable")
    grid[places[order], np.arange(len(order)) - (np.cumsum(counts) - counts)[places[order]]] = order
    if counts.max() == 1:
        return grid.reshape(shape), roles
    return grid.T.reshape(-1, *shape), {None: schema.UNPAIRED, **roles}


def _cells(sizes: pd.Series) -> str:
    described = []
    for place, count in sizes.head(6).items():
        where = ", ".join(f"{name}={level}" for name, level in zip(sizes.index.names, place, strict=True))
        described.append(f"({where}) has {count}" if count else f"({where}) is empty")
    return "; ".join(described)


def _refusal(problem: str, sizes: pd.Series, remedy: str) -> str:
    shown = (sizes.unstack() if sizes.index.nlevels > 1 else sizes).to_string(max_rows=20, max_cols=12)
    return f"{problem}. Samples in each cell:\n{shown}\n{remedy}, or {_FLAT}"


def _counter_name(x: xr.DataArray) -> str:
    name = schema.REPLICATE
    while name in x.coords or name in x.dims:
        name += "_number"
    return name


def _on_modes(
    variable: xr.Variable, grid: np.ndarray, modes: list[str], name: str, keep_all: bool
) -> xr.Variable:
    """A sample annotation on the one mode that determines it, or else on all of them."""
    values = np.asarray(variable.values)
    codes = pd.factorize(values)[0]
    axes = [modes.index(name)] if name in modes else [] if keep_all else range(grid.ndim)
    for axis in axes:
        if (examples := _examples(codes, grid, axis)) is not None:
            return xr.Variable(modes[axis], values[examples], variable.attrs, fastpath=True)
    cells = values[grid]
    if grid.min() < 0:
        is_number = values.dtype.kind in "iuf" and not keep_all
        cells = cells if values.dtype.kind in "mM" else cells.astype(float if is_number else object)
        cells[grid < 0] = None
    return xr.Variable(modes, cells, variable.attrs, fastpath=True)


def _examples(codes: np.ndarray, grid: np.ndarray, axis: int) -> np.ndarray | None:
    """One sample of each level of a mode, if all of that level's samples have its code."""
    along = np.moveaxis(grid, axis, 0).reshape(grid.shape[axis], -1)
    examples = along.max(axis=1)
    return examples if ((codes[along] == codes[examples, None]) | (along < 0)).all() else None


def placed(values: Any, grid: np.ndarray, fill: float) -> Any:
    """`take_samples`, with ``fill`` where the grid has -1."""
    if grid.min() >= 0:
        return take_samples(values, grid)
    taken = take_samples(values, np.where(grid < 0, grid.max(), grid))
    dtype = np.result_type(taken.dtype, np.float32) if np.isnan(fill) else taken.dtype
    return np.where(grid >= 0, taken.astype(dtype, copy=False), np.array(fill, dtype))


def take_samples(values: Any, grid: np.ndarray) -> Any:
    """Features x the samples at these flat positions, in the grid's shape; lazy if the values are."""
    values = as_array(values)
    if is_lazy(values):
        bands = as_bands(values)
        chunks = (bands.chunks[0], *((size,) for size in grid.shape))
        meta = np.empty((0,) * len(chunks), values.dtype)
        added = range(bands.ndim, len(chunks))
        return bands.map_blocks(take_samples, grid=grid, new_axis=added, chunks=chunks, meta=meta)
    values, shape = values.reshape(len(values), int(np.prod(values.shape[1:]))), (len(values), *grid.shape)
    if np.array_equal(grid.ravel(), np.arange(values.shape[1])):
        return values.reshape(shape)
    if values.flags.f_contiguous:  # as an AnnData holds it: whole samples are copied
        return values.T[grid.ravel()].T.reshape(shape)
    taken, step = np.empty(shape, values.dtype), max(_VALUES_AT_ONCE // grid.size, 1)

    def fill(at: int) -> None:  # with any mode but the default, NumPy writes straight into `out`
        np.take(values[at : at + step], grid, axis=1, out=taken[at : at + step], mode="wrap")

    list(in_threads(fill, range(0, len(values), step)))
    return taken
