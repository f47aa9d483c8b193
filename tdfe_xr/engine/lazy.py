"""Any backing as a dense Dask array of row bands, and computing with progress."""

import sys
from functools import partial
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tdfe_xr.engine.threads import single_blas_thread
from tdfe_xr.messages import bar_options, is_interactive, progress

BAND_VALUES = 2**22  # what a band is cut to
_LARGEST_BAND = 2**24  # chunks up to this size are read as they are
_MOST_CROSSINGS = 16  # bands of a CSC matrix, each of which reads it all, past which it is converted
_SOURCES: "WeakValueDictionary[str, _Densified]" = WeakValueDictionary()  # by the name of the dense array


def is_lazy(values: Any) -> bool:
    """Whether this is a Dask array, without importing Dask."""
    return hasattr(values, "__dask_graph__")


def is_sparse(values: Any) -> bool:
    """Whether this is a sparse matrix, or a Dask array of them."""
    values = getattr(values, "_meta", values)
    return hasattr(values, "todense") or hasattr(values, "toarray")


def is_in_memory(values: Any) -> bool:
    """Whether a matrix is a NumPy or SciPy one, which scanpy may rewrite in place."""
    return isinstance(values, np.ndarray) or (is_sparse(values) and not is_lazy(values))


def band_rows(shape: tuple[int, ...]) -> int:
    """Rows in a band of an array of this shape."""
    return max(BAND_VALUES // max(int(np.prod(shape[1:])), 1), 1)


def as_array(values: Any) -> Any:
    """A NumPy array as it is; any other backing as a Dask array whose blocks are dense."""
    if isinstance(values, np.ndarray):
        return np.ma.filled(values.astype(float), np.nan) if np.ma.isMA(values) else np.asarray(values)
    if not hasattr(values, "shape"):
        return np.asarray(values)
    import dask.array as da

    if is_lazy(values) and np.isnan(values.shape).any():
        values = values.compute_chunk_sizes()
    if is_lazy(values) and not is_sparse(values):
        return values
    source = _Densified(values) if is_sparse(values) else values
    meta = np.empty((0,) * values.ndim, values.dtype)
    if is_lazy(values):
        # Cut while still sparse, so that no dense block is larger than a band.
        most = band_rows(values.chunksize)
        dense = values.rechunk({0: _split(values.chunks[0], most)}, method="tasks").map_blocks(
            source, meta=meta, name=f"dense-{values.name}"
        )
    else:
        chunks = getattr(values, "chunks", None) or (band_rows(values.shape), *values.shape[1:])
        dense = da.from_array(source, chunks, name=False, fancy=False, meta=meta)
    if hasattr(getattr(values, "_meta", values), "toarray"):  # SciPy's, and not another library's
        _SOURCES[dense.name] = source
    return dense


def sparse_source(values: Any) -> Any:
    """The SciPy matrix, or the Dask array of them, that `as_array` made this of; None if there is none."""
    source = _SOURCES.get(values.name) if is_lazy(values) else None
    return source and source.values


class _Densified:
    """Makes a sparse matrix's slices dense, which Dask would copy it for, or a Dask array's blocks."""

    def __init__(self, values: Any) -> None:
        self.values = values if getattr(values, "format", "csr") in ("csr", "csc") else values.tocsr()
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim
        self._by_row, self._lock = None, Lock()

    def __reduce__(self) -> Any:
        return (_Densified, (self.values,)) if not is_lazy(self.values) else (partial, (_dense,))

    def __call__(self, block: Any) -> np.ndarray:
        return _dense(block)

    def __getitem__(self, key: Any) -> np.ndarray:
        if (
            getattr(self.values, "format", None) != "csc"
            or np.prod(self.shape) <= _MOST_CROSSINGS * BAND_VALUES
        ):
            return _dense(self.values[key])
        with self._lock:
            self._by_row = self.values.tocsr() if self._by_row is None else self._by_row
        return _dense(self._by_row[key])


def _dense(block: Any) -> np.ndarray:
    return np.asarray(block.todense())


def _split(sizes: tuple[int, ...], most: int) -> tuple[int, ...]:
    return tuple(min(most, size - at) for size in sizes for at in range(0, size, most))


def as_bands(values: Any) -> Any:
    """Rechunk so that each block holds whole rows, cutting or joining the chunks that it has."""
    if is_sparse(values):  # whose shape says little of their size
        return values.rechunk({1: -1}, method="tasks")
    target = band_rows(values.shape)
    largest = target * (_LARGEST_BAND // BAND_VALUES)
    sizes = [0]
    for size in values.chunks[0]:
        for piece in _split((size,), target if size > largest else largest):
            if sizes[-1] and sizes[-1] + piece > target:
                sizes.append(0)
            sizes[-1] += piece
    return values.rechunk((tuple(sizes), *values.shape[1:]), method="tasks")


def tasks_share_memory() -> bool:
    """Whether the current scheduler runs tasks in this process."""
    import dask.threaded

    return dask.base.get_scheduler() in (None, dask.threaded.get, dask.local.get_sync)


def compute(work: Any, label: str) -> Any:
    """Compute a nest of Dask objects on the current scheduler, with a bar if a person is watching."""
    import dask

    with single_blas_thread():
        if not is_interactive():
            return dask.compute(work)[0]
        if _client() is None:
            from tqdm import tqdm
            from tqdm.dask import TqdmCallback

            with TqdmCallback(tqdm_class=tqdm, **bar_options(label)):
                return dask.compute(work)[0]
        from distributed import as_completed, futures_of

        (work,) = dask.persist(work)
        futures = futures_of(work)
        for _ in progress(as_completed(futures), label, len(futures)):
            pass
        return dask.compute(work)[0]


def _client() -> Any:
    try:
        return sys.modules["distributed"].default_client()
    except (KeyError, ValueError):
        return None
