"""Per-sample arrays gathered into a matrix: in memory, or on disk on their way to a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr.io import store as stores
from tdfe_xr.io.files import PathLike, folder_beside


class _DiskMatrix:
    """A file that is written one sample at a time and read in bands of features.

    Not a memory map, whose pages would count as the process's memory.
    """

    ndim = 2

    def __init__(self, path: Path, shape: tuple[int, int], dtype: Any) -> None:
        self.path, self.shape, self.dtype = path, shape, np.dtype(dtype)
        path.touch()

    def __setitem__(self, key: tuple[slice, int], values: np.ndarray) -> None:
        with self.path.open("r+b") as file:
            file.seek(key[1] * self.shape[0] * self.dtype.itemsize)
            values.astype(self.dtype, copy=False).tofile(file)

    def __getitem__(self, key: tuple[slice, slice]) -> np.ndarray:
        rows, columns = (range(size)[part] for size, part in zip(self.shape, key, strict=True))
        band = np.empty((len(rows), len(columns)), self.dtype)
        with self.path.open("rb") as file:
            for place, column in enumerate(columns):
                file.seek((column * self.shape[0] + rows.start) * self.dtype.itemsize)
                band[:, place] = np.fromfile(file, self.dtype, len(rows))
        return band


class Workspace:
    """Where a reader keeps what it has read so far."""

    def __init__(
        self, folder: Path | None = None, target: Path | None = None, overwrite: bool = False
    ) -> None:
        self._folder, self._target, self._overwrite = folder, target, overwrite
        self._held: dict[int, dict[str, Any]] = {}

    def put(self, sample: int, arrays: dict[str, Any]) -> None:
        """Set a sample's arrays aside."""
        if self._folder is None:
            self._held[sample] = arrays
        else:
            np.savez(self._folder / f"{sample}.npz", **arrays)

    def take(self, sample: int) -> dict[str, np.ndarray]:
        """Hand back a sample's arrays, and free their room."""
        if self._folder is None:
            return self._held.pop(sample)
        with np.load(path := self._folder / f"{sample}.npz") as file:
            arrays = dict(file)
        path.unlink()
        return arrays

    def matrix(self, name: str, shape: tuple[int, int], dtype: Any) -> Any:
        """A features x samples matrix to fill with ``matrix[:, sample] = values``."""
        if self._folder is None:
            return np.empty(shape, dtype, order="F")
        return _DiskMatrix(self._folder / name, shape, dtype)

    def deliver(self, x: xr.DataArray) -> xr.DataArray:
        """The finished data: as they are, or saved and opened from their store."""
        if self._target is None:
            return x
        stores.save(x, self._target, overwrite=self._overwrite)
        return stores.load(self._target)


@contextmanager
def workspace(store: PathLike | None, overwrite: bool) -> Iterator[Workspace]:
    """A workspace in memory, or in a temporary folder beside the store."""
    if store is None:
        yield Workspace()
        return
    target = stores.check_target(store, overwrite)
    with folder_beside(target) as folder:
        yield Workspace(folder, target, overwrite)
