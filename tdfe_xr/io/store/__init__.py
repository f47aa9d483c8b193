"""Saving to a Zarr store, and opening one lazily."""

import json
import os
import shutil
import uuid
from contextlib import suppress
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.lazy import as_array, band_rows, compute, is_lazy
from tdfe_xr.io.files import PathLike, staged
from tdfe_xr.io.store import chunks, collection, encoding
from tdfe_xr.messages import inform
from tdfe_xr.steps.labelled.labels import with_plain_coords
from tdfe_xr.steps.stored import marks
from tdfe_xr.steps.stored.collection import FitsByLevel

VERSION = 3
_PLAIN_VERSION = 2  # of all but collections, so that earlier releases still open them
_LARGEST_EAGER = 2**20  # values in a variable that `load` reads at once
_MOST_EAGER = 16  # a collection's results count as one variable, which may be this many times as large

Stored = xr.DataArray | xr.Dataset | xr.DataTree | FitsByLevel


def save(obj: Stored, path: PathLike, *, overwrite: bool = False) -> None:
    """Write data, a result at any step, or a collection of results, to a Zarr store.

    The store is written beside ``path`` and moved into place when it is whole, so a failed or killed
    save changes nothing, and the data may be read from the store that they replace.

    Parameters
    ----------
    obj
        A DataArray, a result, a tree of layers or a collection, whose data are stored once.
    path
        A folder on a file system that every Dask worker sees.
    overwrite
        Replace the store at ``path``. Anything that `save` did not write is never replaced.
    """
    target = check_target(path, overwrite)
    top, groups, manifest = _parts(obj)
    checked = collection.firsts(obj).values() if isinstance(obj, FitsByLevel) else (top, *groups.values())
    for dataset in checked:
        marks.check_before_copying(dataset)
    replacing = target.exists()
    with staged(target, partial(_move_in, overwrite=overwrite)) as staging:
        _write(top, groups, manifest, staging)
    if replacing:
        _rebind(obj, load(target))


def check_target(path: PathLike, overwrite: bool) -> Path:
    """Refuse a place that a store may not be written to, before any work is spent on it."""
    target = _resolve(path)
    if target.exists():
        if not overwrite:
            raise FileExistsError(f"{path} exists. Choose another path, or pass overwrite=True.")
        if not is_store(target):
            raise FileExistsError(
                f"{path} is not a Zarr store from tdfe.save, so it is not replaced. Choose another path."
            )
    return target


def load(path: PathLike) -> Any:
    """Open a store that `save` wrote. The data, and any long variable, stay on disk until needed.

    Parameters
    ----------
    path
        The store's folder.

    Returns
    -------
    xarray.DataArray, xarray.Dataset, xarray.DataTree or FitsByLevel
        Whichever was saved, ready for its next step.

    Raises
    ------
    ValueError
        If a file of the store is missing, cut short or changed: now, or when that part is read.
    """
    root = _resolve(path)
    if not root.exists():
        raise FileNotFoundError(f"There is no store at {path}.")
    if not is_store(root):
        raise ValueError(f"{path} was not written by tdfe.save. Open it with xarray.open_zarr or anndata.")
    attrs = chunks.read_json(root, root / ".zattrs")
    version = attrs[schema.FORMAT_VERSION]
    if version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, and this tdfe-xr reads up to "
            f"{VERSION}. Upgrade tdfe-xr to open it."
        )
    manifest = encoding.from_json(attrs[schema.MANIFEST])
    top = _read_group(root, root, manifest, version)
    if manifest["type"] == "DataArray":
        return top[manifest["variables"][0]["name"]].rename(manifest["name"])
    if manifest["type"] == "Dataset":
        return top
    results = {entry["group"] for entry in manifest.get("results", ())}
    groups = {}
    for group in manifest["layers"]:
        crowding = max(len(results) / _MOST_EAGER, 1) if group["name"] in results else 1
        groups[group["name"]] = _read_group(root, root / group["stored"], group, version, crowding)
    if manifest["type"] == collection.TYPE:
        return collection.joined(groups, manifest)
    return xr.DataTree.from_dict({"/": top, **groups})


def is_store(path: PathLike) -> bool:
    """Whether `save` wrote this folder, even if one of the two files that say so is damaged."""
    for name, place in ((".zattrs", ()), (".zmetadata", ("metadata", ".zattrs"))):
        with suppress(FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
            return schema.FORMAT_VERSION in reduce(getitem, place, json.loads(Path(path, name).read_bytes()))
    return False


def _previous(target: Path) -> Path:
    return target.with_name(f".{target.name}.previous")


def _resolve(path: PathLike) -> Path:
    if "://" in os.fspath(path):
        raise ValueError(f"{path} is a URL. Stores are saved to and loaded from a file system.")
    target = Path(path).expanduser().resolve()
    if not target.exists() and _previous(target).exists():  # a save was killed between its two renames
        _previous(target).rename(target)
    return target


def _move_in(staging: Path, target: Path, overwrite: bool) -> None:
    if overwrite and check_target(target, overwrite).exists():
        shutil.rmtree(_previous(target), ignore_errors=True)
        target.rename(_previous(target))
    try:
        staging.rename(target)  # fails, as one step, if a file or a store has appeared there
    except OSError as error:
        if not target.exists():
            raise
        raise FileExistsError(f"{target} was made by another save meanwhile. Choose another path.") from error
    shutil.rmtree(_previous(target), ignore_errors=True)


def _parts(obj: Stored) -> tuple[xr.Dataset, dict[str, xr.Dataset], dict[str, Any]]:
    """The object's top level and its groups, as Datasets that share its variables, and what it is."""
    if isinstance(obj, FitsByLevel):
        return xr.Dataset(), *collection.split(obj)
    manifest = {"type": type(obj).__name__, "name": getattr(obj, "name", None)}
    if isinstance(obj, xr.DataArray):
        return obj.to_dataset(name="values" if schema.DATA in obj.coords else schema.DATA), {}, manifest
    if isinstance(obj, xr.Dataset):
        return obj, {}, manifest
    if obj.depth > 1:
        raise ValueError("Only a tree of layers, one level deep, can be saved. Use DataTree.to_zarr.")
    layers = {name: node.to_dataset(inherit=False) for name, node in obj.children.items()}
    return obj.to_dataset(inherit=False), layers, manifest


def _write(top: xr.Dataset, groups: dict[str, xr.Dataset], what: dict[str, Any], folder: Path) -> None:
    top, manifest = _encode_group(top)
    manifest |= {**what, "layers": []}
    places, names = {folder: top}, encoding.storable_names([*map(str, top.variables), *groups])
    for name, group in groups.items():
        places[folder / names[name]], entry = _encode_group(group)
        manifest["layers"].append({**entry, "name": name, "stored": names[name]})
    version = VERSION if what["type"] == collection.TYPE else _PLAIN_VERSION
    top.attrs = {schema.FORMAT_VERSION: version, schema.MANIFEST: encoding.to_json(manifest)}
    # Each group is written as a store of its own, or else each would read the metadata of all the others.
    options: dict[str, Any] = {"zarr_format": 2, "consolidated": False, "write_empty_chunks": True}
    write = partial(xr.Dataset.to_zarr, mode="w-", compute=False, **options)
    compute([write(dataset, place) for place, dataset in places.items()], "Saving")
    chunks.consolidate(folder)
    chunks.seal(folder)


def _encode_group(dataset: xr.Dataset) -> tuple[xr.Dataset, dict[str, Any]]:
    dataset = with_plain_coords(dataset)
    order = [*dataset.data_vars, *dataset.coords]
    names = encoding.storable_names(list(dict.fromkeys(map(str, [*dataset.dims, *order]))))
    variables, entries = {}, []
    for name in order:
        values, entry = encoding.encode(dataset.variables[name])
        # An unchanged variable keeps its token, so objects that read it survive a save over their store.
        unchanged = is_lazy(values) and values.name.startswith(schema.TOKEN_PREFIX)
        token = values.name if unchanged else schema.TOKEN_PREFIX + uuid.uuid4().hex
        stored = names[str(name)]
        variables[stored] = _chunked([names[dim] for dim in entry["dims"]], values, token)
        entries.append({**entry, "name": name, "stored": stored, "coordinate": name in dataset.coords})
    coords = {entry["stored"]: variables.pop(entry["stored"]) for entry in entries if entry["coordinate"]}
    manifest = {"variables": entries, "attrs": dataset.attrs}
    return xr.Dataset(variables, xr.Coordinates(coords, indexes={})), manifest


def _chunked(dims: list[str], values: Any, token: str) -> xr.Variable:
    """A variable in even chunks of whole rows, which is how a pass reads it."""
    values, options = as_array(values) if dims else np.asarray(values), {}
    if dims and values.size:
        sizes = (min(band_rows(values.shape), _LARGEST_EAGER, len(values)), *values.shape[1:])
        values = values.rechunk(sizes, method="tasks") if is_lazy(values) else values
        options = {"chunks": sizes}
    return xr.Variable(dims, values, {schema.TOKEN: token}, options)


def _read_group(
    root: Path, folder: Path, manifest: dict[str, Any], version: int, crowding: float = 1
) -> xr.Dataset:
    import dask.array as da

    variables: dict[str, xr.Variable] = {}
    coords: dict[str, xr.Variable] = {}
    for entry in manifest["variables"]:
        array = chunks.StoredArray(root, folder / entry["stored"], entry, sealed=version > 1)
        is_data = entry["name"] in (schema.DATA, schema.DEPTH) and array.ndim > 1 and array.size > 0
        if absent := array.absent_chunks():
            _accept_as_blank(array, absent, is_data, manifest["attrs"])
        if (is_data or array.size * crowding > _LARGEST_EAGER) and entry["dims"] != [entry["name"]]:
            meta = np.empty((0,) * array.ndim, array.dtype)
            values = da.from_array(array, array.chunks, name=array.token, meta=meta, fancy=False)
        else:
            values = array[()]
        decoded = xr.Variable(
            entry["dims"], values, entry["attrs"], fastpath=values.dtype == object and values.ndim > 0
        )
        (coords if entry["coordinate"] else variables)[entry["name"]] = decoded
    return xr.Dataset(variables, coords, manifest["attrs"])


def _accept_as_blank(
    array: chunks.StoredArray, absent: list[Path], is_data: bool, attrs: dict[str, Any]
) -> None:
    """Version 1 wrote no chunk that was all zero or all missing. Refuse a gap that cannot be such a one."""
    entry, recorded = array.entry, json.loads(attrs.get(schema.KEY, "{}"))
    name, partly = entry["name"], len(absent) < array.n_chunks
    if (
        name == schema.SELECTED
        and schema.SELECT in recorded
        and array.size == recorded[schema.DECOMPOSE]["shape"][0]
    ):
        array.blank = set(absent)
        if np.count_nonzero(array[()]) >= recorded[schema.SELECT]["n_selected"]:
            return
        possible = False
    elif is_data:
        possible = partly and array.dtype.kind != "f"  # counts can be 0 along a whole stretch of a genome
    elif array.stored_dtype.kind == "O":
        possible = entry["codec"] == encoding.TEXT and bool(entry["missing"])
    else:
        is_ours = name in schema.RESERVED - {schema.SELECTED} or str(name).endswith(schema.vectors(""))
        possible = partly or not (is_ours or (entry["dims"] == [name] and array.size > 1))
    if not possible:
        raise chunks.DamagedStore(array.root, f"{absent[0].relative_to(array.root)} is missing")
    array.blank = set(absent)
    inform(
        f"{array.root} has no file for {len(absent)} of the chunks of {name!r}, so they are read as blank. "
        "A store of version 1 cannot tell those from lost ones; once saved again, it can."
    )


def _rebind(obj: Stored, loaded: Stored) -> None:
    """Point the saved object's lazy variables at the new store: the one that they read may be gone."""
    for old, new in zip(_variables(obj), _variables(loaded), strict=True):
        for name, variable in old.items():
            if name in new and variable.chunks is not None:
                variable.data = new[name].data


def _variables(obj: Stored) -> list[Any]:
    if isinstance(obj, xr.DataArray):  # `to_dataset` would copy its variables
        return [{None: obj.variable, **obj.coords.variables}]
    if isinstance(obj, FitsByLevel):
        return [fit.variables for fit in obj.values()]
    return [node.variables for node in ((obj,) if isinstance(obj, xr.Dataset) else obj.subtree)]
