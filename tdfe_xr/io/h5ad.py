"""An AnnData file, opened with its matrices left on disk."""

from pathlib import Path
from typing import Any

import anndata as ad

from tdfe_xr.io.files import PathLike


def open_anndata(path: PathLike) -> ad.AnnData:
    """``obs``, ``var``, ``X`` and the layers of an h5ad file or a Zarr store.

    anndata's backed mode would read every layer whole, and its lazy mode reopens the file for each chunk.
    """
    import h5py
    import zarr

    def on_disk(element: Any) -> Any:
        return element if hasattr(element, "shape") else ad.io.sparse_dataset(element)

    path = Path(path).expanduser()
    if not path.exists():
        raise ValueError(f"There is no file or store {path}. Check the path.")
    try:
        # Each chunk is read once a pass, so HDF5's cache would only copy it twice.
        root = zarr.open_group(path, mode="r") if path.is_dir() else h5py.File(path, "r", rdcc_nbytes=0)
        obs, var = ad.io.read_elem(root["obs"]), ad.io.read_elem(root["var"])
        layers = {name: on_disk(root["layers"][name]) for name in root.get("layers", ())}
        has_x = "X" in root and root["X"].attrs.get("encoding-type") != "null"
        return ad.AnnData(on_disk(root["X"]) if has_x else None, obs, var, layers=layers)
    except Exception as error:  # each library under anndata has its own kinds
        raise ValueError(
            f"{path} is not a whole h5ad file or Zarr store ({error}). Write it again with a current anndata."
        ) from error
