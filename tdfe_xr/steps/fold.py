"""A matrix as a tensor, by annotation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.lazy import as_array, as_bands, is_lazy
from tdfe_xr.messages import StaleFit, listing
from tdfe_xr.steps.labelled.labels import column_of, features_first, held_names, levels_of, sample_table
from tdfe_xr.steps.stored.state import data_of

_REMEDIES = (
    "Drop samples until every cell has the same number, or skip fold: the flat matrix takes any design, "
    "with optimize_sd(contrast=..., covariates=...)."
)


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
        are unpaired, and a mode named ``replicate`` merely counts them.
    feature_dim
        The feature dimension, if it is not the first.

    Returns
    -------
    xarray.DataArray
        Dimensions ``(feature, replicate, *factors)``, lazy if ``x`` is. Sample ids and every other
        annotation follow, on the modes along which they vary.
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
        codes = np.moveaxis(pd.factorize(table[name])[0][grid], axis, 0).reshape(grid.shape[axis], -1)
        if (codes != codes[:, :1]).any() or codes.min() < 0 or len(np.unique(codes)) != len(codes):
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
            coords[name] = xr.Variable(
                dims, take_samples(variable.transpose(*x.dims).data, grid), variable.attrs
            )
        elif sample_dim in variable.dims:
            coords[name] = _on_modes(variable, grid, modes, str(name), keep_all=name == sample_dim)
        else:
            coords[name] = variable
    for axis, (mode, role) in enumerate(zip(modes, roles.values(), strict=True)):
        labels = coords.get(mode, xr.Variable(mode, np.arange(1, grid.shape[axis] + 1)))
        coords[mode] = xr.Variable(mode, labels.values, {**labels.attrs, schema.ROLE: role})
    indexes = {name: index for name, index in x.xindexes.items() if name == x.dims[0]}
    indexed = xr.Coordinates({mode: coords[mode] for mode in modes})
    coords |= indexed.variables
    indexes |= indexed.xindexes
    values = xr.Variable(dims, take_samples(x.data, grid), x.attrs)
    return xr.Dataset({schema.DATA: values}, xr.Coordinates(coords, indexes))[schema.DATA].rename(x.name)


def sample_grid(
    table: pd.DataFrame, factors: tuple[str, ...], replicate: str | None
) -> tuple[np.ndarray, dict[str | None, str]]:
    """Each cell's sample, by position, and each mode's role. The unpaired mode has no name yet."""
    roles = _roles(factors, replicate)
    if not factors or len(roles) != len(factors) + bool(replicate):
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
        raise ValueError(f"{len(table)} samples cannot fill {' x '.join(map(str, shape))} cells. {_REMEDIES}")
    places = np.ravel_multi_index(codes, shape)
    counts = np.bincount(places, minlength=int(np.prod(shape))).reshape(shape)
    if (counts != (1 if replicate else counts.max())).any():
        raise ValueError(_imbalance(counts, [str(name) for name in roles], levels, paired=bool(replicate)))
    grid = np.argsort(places, kind="stable").reshape(*shape, -1)
    if grid.shape[-1] == 1:
        return grid[..., 0], roles
    return np.moveaxis(grid, -1, 0), {None: schema.UNPAIRED, **roles}


def _imbalance(counts: np.ndarray, names: list[str], levels: tuple[list[Any], ...], paired: bool) -> str:
    sizes = pd.Series(counts.ravel(), pd.MultiIndex.from_product(levels, names=names))
    odd = sizes[sizes != (1 if paired else sizes.max())]
    described = []
    for place, count in odd.head(6).items():
        where = ", ".join(f"{name}={level}" for name, level in zip(names, place, strict=True))
        described.append(f"({where}) has {count}" if count else f"({where}) is empty")
    shown = (sizes.unstack() if len(names) > 1 else sizes).to_string(max_rows=20)
    return f"The design is unbalanced: {'; '.join(described)}. Samples in each cell:\n{shown}\n{_REMEDIES}"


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
    codes = pd.factorize(values)[0][grid]
    axes = [modes.index(name)] if name in modes else [] if keep_all else range(grid.ndim)
    for axis in axes:
        along = np.moveaxis(codes, axis, 0).reshape(grid.shape[axis], -1)
        if (along == along[:, :1]).all():
            first = np.moveaxis(grid, axis, 0).reshape(grid.shape[axis], -1)[:, 0]
            return xr.Variable(modes[axis], values[first], variable.attrs, fastpath=True)
    return xr.Variable(modes, values[grid], variable.attrs, fastpath=True)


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
    if (grid.ravel() == np.arange(grid.size)).all():
        return values.reshape(shape)
    if values.flags.f_contiguous:  # as an AnnData holds it: whole samples are copied
        return values.T[grid.ravel()].T.reshape(shape)
    return np.take(values, grid, axis=1)
