"""Saving to a Zarr store, and opening one lazily."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io import encoding
from tdfe_xr.numerics.lazy import as_array, band_rows, compute, is_lazy
from tdfe_xr.steps.labels import with_plain_coords

VERSION = 1
_LARGEST_EAGER = 2**20  # values in a variable that `load` reads at once
_TOKEN_PREFIX = "tdfe-stored-"

Stored = xr.DataArray | xr.Dataset | xr.DataTree


def save(obj: Stored, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write data, or a result at any step, to a Zarr store.

    The store is written beside ``path`` and moved into place when it is whole, so a failed or killed
    save changes nothing, and the data may be read from the store that they replace.

    Parameters
    ----------
    obj
        A DataArray, a result or a tree of layers.
    path
        A folder on a file system that every Dask worker sees.
    overwrite
        Replace the store at ``path``. Anything but a Zarr store is never replaced.
    """
    target = check_target(path, overwrite)
    replacing = target.exists()
    with _staged(target) as staging:
        _write(obj, staging)
    if replacing:
        _rebind(obj, load(target))


def check_target(path: str | os.PathLike[str], overwrite: bool) -> Path:
    """Refuse a place that a store may not be written to, before any work is spent on it."""
    target = _locate(path)
    if target.exists():
        if not overwrite:
            raise FileExistsError(f"{path} exists. Choose another path, or pass overwrite=True.")
        if not any((target / marker).is_file() for marker in (".zgroup", ".zarray", "zarr.json")):
            raise FileExistsError(f"{path} is not a Zarr store, so it is not replaced. Choose another path.")
    return target


def load(path: str | os.PathLike[str]) -> Any:
    """Open a store that `save` wrote. The data, and any long variable, stay on disk until needed.

    Parameters
    ----------
    path
        The store's folder.

    Returns
    -------
    xarray.DataArray, xarray.Dataset or xarray.DataTree
        Whichever was saved, ready for its next step.
    """
    root = _locate(path)
    if not root.exists():
        raise FileNotFoundError(f"There is no store at {path}.")
    if not is_store(root):
        raise ValueError(f"{path} was not written by tdfe.save. Open it with xarray.open_zarr or anndata.")
    attrs = _zarr_attrs(root)
    if attrs[schema.FORMAT_VERSION] > VERSION:
        raise ValueError(
            f"{path} has format version {attrs[schema.FORMAT_VERSION]}, and this tdfe-xr reads up to "
            f"{VERSION}. Upgrade tdfe-xr to open it."
        )
    manifest = encoding.from_json(attrs[schema.MANIFEST])
    top = _read_group(root, manifest)
    if manifest["type"] == "DataArray":
        return top[manifest["variables"][0]["name"]].rename(manifest["name"])
    if manifest["type"] == "Dataset":
        return top
    layers = {child["name"]: _read_group(root / child["stored"], child) for child in manifest["layers"]}
    return xr.DataTree.from_dict({"/": top, **layers})


def is_store(path: str | os.PathLike[str]) -> bool:
    """Whether `save` wrote this folder."""
    return schema.FORMAT_VERSION in _zarr_attrs(Path(path))


def _zarr_attrs(folder: Path) -> dict[str, Any]:
    file = folder / ".zattrs"
    return json.loads(file.read_bytes()) if file.is_file() else {}


def _previous(target: Path) -> Path:
    return target.with_name(f".{target.name}.previous")


def _locate(path: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(path):
        raise ValueError(f"{path} is a URL. Stores are saved to and loaded from a file system.")
    target = Path(path).expanduser().resolve()
    if not target.exists() and _previous(target).exists():  # a save was killed between its two renames
        _previous(target).rename(target)
    return target


@contextmanager
def _staged(target: Path) -> Iterator[Path]:
    target.parent.mkdir(parents=True, exist_ok=True)
    staging = target.with_name(f".{target.name}.partial-{uuid.uuid4().hex[:8]}")
    try:
        yield staging
        if target.exists():
            shutil.rmtree(_previous(target), ignore_errors=True)
            target.rename(_previous(target))
        staging.rename(target)
        shutil.rmtree(_previous(target), ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _datasets(obj: Stored) -> list[xr.Dataset]:
    """The object's top level, then its layers, as Datasets that share its variables."""
    if isinstance(obj, xr.DataArray):
        return [obj.to_dataset(name="values" if schema.DATA in obj.coords else schema.DATA)]
    if isinstance(obj, xr.Dataset):
        return [obj]
    if obj.depth > 1:
        raise ValueError("Only a tree of layers, one level deep, can be saved. Use DataTree.to_zarr.")
    return [node.to_dataset(inherit=False) for node in (obj, *obj.children.values())]


def _write(obj: Stored, folder: Path) -> None:
    (top, manifest), *layers = map(_encode_group, _datasets(obj))
    manifest |= {"type": type(obj).__name__, "name": getattr(obj, "name", None), "layers": []}
    groups: dict[str | None, xr.Dataset] = {None: top}
    names = encoding.storable_names(
        [*map(str, top.variables), *(obj.children if isinstance(obj, xr.DataTree) else ())]
    )
    for name, (layer, entry) in zip(list(names)[len(top.variables) :], layers, strict=True):
        manifest["layers"].append({**entry, "name": name, "stored": names[name]})
        groups[names[name]] = layer
    top.attrs = {schema.FORMAT_VERSION: VERSION, schema.MANIFEST: encoding.to_json(manifest)}
    options: dict[str, Any] = {"zarr_format": 2, "consolidated": True, "compute": False}
    compute(
        [dataset.to_zarr(folder, group=group, mode="w-", **options) for group, dataset in groups.items()],
        "Saving",
    )


def _encode_group(dataset: xr.Dataset) -> tuple[xr.Dataset, dict[str, Any]]:
    dataset = with_plain_coords(dataset)
    order = [*dataset.data_vars, *dataset.coords]
    names = encoding.storable_names(list(dict.fromkeys(map(str, [*dataset.dims, *order]))))
    variables, entries = {}, []
    for name in order:
        values, entry = encoding.encode(dataset.variables[name])
        # An unchanged variable keeps its token, so objects that read it survive a save over their store.
        unchanged = is_lazy(values) and values.name.startswith(_TOKEN_PREFIX)
        token = values.name if unchanged else _TOKEN_PREFIX + uuid.uuid4().hex
        stored = names[str(name)]
        variables[stored] = _chunked([names[dim] for dim in entry["dims"]], values, token)
        entries.append({**entry, "name": name, "stored": stored, "coordinate": name in dataset.coords})
    coords = {entry["stored"]: variables.pop(entry["stored"]) for entry in entries if entry["coordinate"]}
    return xr.Dataset(variables, xr.Coordinates(coords, indexes={})), {
        "variables": entries,
        "attrs": dataset.attrs,
    }


def _chunked(dims: list[str], values: Any, token: str) -> xr.Variable:
    """A variable in even chunks of whole rows, which is how a pass reads it."""
    values, options = as_array(values) if dims else np.asarray(values), {}
    if dims and values.size:
        chunks = (min(band_rows(values.shape), _LARGEST_EAGER, len(values)), *values.shape[1:])
        values = values.rechunk(chunks, method="tasks") if is_lazy(values) else values
        options = {"chunks": chunks}
    return xr.Variable(dims, values, {schema.TOKEN: token}, options)


class _StoredArray:
    """A stored variable that refuses to read once a save has put other values in its place."""

    def __init__(self, variable: xr.Variable, folder: Path, entry: dict[str, Any]) -> None:
        self.variable, self.folder, self.entry = variable, folder, entry
        self.shape, self.ndim = variable.shape, variable.ndim
        self.dtype = (
            variable.dtype if entry["codec"] == encoding.PLAIN else np.dtype(entry.get("dtype", object))
        )
        self.token = variable.attrs[schema.TOKEN]

    def __getitem__(self, key: Any) -> np.ndarray:
        if _zarr_attrs(self.folder).get(schema.TOKEN) != self.token:
            raise ValueError(f"{self.folder} was replaced or removed after it was opened. Load it again.")
        return encoding.decode(self.variable[key].values, self.entry)


def _read_group(folder: Path, manifest: dict[str, Any]) -> xr.Dataset:
    import dask.array as da

    stored = xr.open_dataset(
        folder, engine="zarr", chunks=None, cache=False, consolidated=False, create_default_indexes=False
    )
    variables: dict[str, xr.Variable] = {}
    coords: dict[str, xr.Variable] = {}
    for entry in manifest["variables"]:
        variable = stored.variables[entry["stored"]]
        array = _StoredArray(variable, folder / entry["stored"], entry)
        is_data = entry["name"] in (schema.DATA, schema.DEPTH) and variable.ndim > 1
        if (is_data or variable.size > _LARGEST_EAGER) and entry["dims"] != [entry["name"]]:
            meta = np.empty((0,) * array.ndim, array.dtype)
            values = da.from_array(
                array, variable.encoding["chunks"], name=array.token, meta=meta, fancy=False
            )
        else:
            values = array[...]
        decoded = xr.Variable(
            entry["dims"], values, entry["attrs"], fastpath=values.dtype == object and values.ndim > 0
        )
        (coords if entry["coordinate"] else variables)[entry["name"]] = decoded
    return xr.Dataset(variables, coords, manifest["attrs"])


def _rebind(obj: Stored, loaded: Stored) -> None:
    """Point the saved object's lazy variables at the new store: the one that they read may be gone."""
    for old, new in zip(_variables(obj), _variables(loaded), strict=True):
        for name, variable in old.items():
            if name in new and not variable._in_memory:
                variable.data = new[name].data


def _variables(obj: Stored) -> list[Any]:
    if isinstance(obj, xr.DataArray):
        return [{None: obj.variable, **obj.coords.variables}]
    return [node.variables for node in ((obj,) if isinstance(obj, xr.Dataset) else obj.subtree)]
