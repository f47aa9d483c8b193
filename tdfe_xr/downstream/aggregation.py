"""Counts summed by group, from a cells x genes matrix of any backing, a bounded block at a time."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from operator import getitem
from typing import Any, NamedTuple

import anndata as ad
import numpy as np
from scipy import sparse

from tdfe_xr.engine.lazy import is_lazy
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.messages import progress

_READ_VALUES = 2**21  # read from disk at once
_PIECE_VALUES = 2**18  # added at once: few enough for a processor's cache, and enough for two threads
_READERS = 2  # threads that read ahead
_FULL = np.iinfo(np.int32).max

Corner = tuple[int, int]  # a block's first cell and gene


class NotCounts(Exception):
    """Holds a value that is not a count."""


class _Block(NamedTuple):
    """The parts of a CSR or CSC matrix, in memory or on disk, which SciPy would copy and check."""

    data: Any
    indices: Any
    indptr: np.ndarray
    format: str
    shape: tuple[int, ...]

    def run(self, start: int, stop: int) -> "_Block":
        """Some rows of a CSR matrix, or columns of a CSC one, in memory."""
        pointers = self.indptr[start : stop + 1]
        run = slice(int(pointers[0]), int(pointers[-1]))
        shape = (stop - start, self.shape[1]) if self.format == "csr" else (self.shape[0], stop - start)
        return _Block(self.data[run], self.indices[run], pointers - run.start, self.format, shape)


def group_sums(values: Any, groups: np.ndarray, count: int) -> np.ndarray:
    """Groups x genes. ``groups`` gives each cell's group, or -1 to leave it out."""
    genes = values.shape[1]
    if (count + 1) * genes > _FULL:
        raise ValueError(f"{count:,} combinations of {genes:,} genes are too many. Name fewer columns.")
    total = np.zeros((count + 1) * genes)
    # Scattered additions are several times faster in 32 bits, and than a product with an indicator matrix.
    # They join the total before they overflow.
    recent, room = np.zeros(len(total), np.int32), _FULL
    origins = (np.where(groups < 0, count, groups) * genes).astype(np.int32)
    readers = _block_readers(values)
    blocks = in_threads(partial(_entries, origins), list(readers.items()), most=_READERS)
    for pieces in progress(blocks, "Summing cells", len(readers)):
        for places, counts, reads in pieces:
            if reads > room:
                total += recent
                recent[:], room = 0, _FULL
            np.add.at(recent if reads <= room else total, places, counts)
            room = max(room - reads, 0)
    total += recent
    return total.reshape(-1, genes)[:count]


def _entries(
    origins: np.ndarray, reader: tuple[Corner, Callable[[], Any]]
) -> list[tuple[np.ndarray, np.ndarray, int]]:
    """A block's counts in pieces, each with their places in the flat sums and their total."""
    (cell, gene), block, pieces = reader[0], _compressed(reader[1]()), []
    of_rows = origins[cell : cell + block.shape[0]] + int(gene)
    for start, stop in _runs(block.indptr, _PIECE_VALUES):
        counts = _as_counts(block.data[block.indptr[start] : block.indptr[stop]])
        pieces.append((_places(block, start, stop, of_rows), counts, int(counts.sum(dtype=np.int64))))
    return pieces


def _places(block: _Block, start: int, stop: int, of_rows: np.ndarray) -> np.ndarray:
    """Where the values of some rows of a CSR block, or columns of a CSC one, go in the flat sums."""
    indices = block.indices[block.indptr[start] : block.indptr[stop]]
    lengths, by_row = np.diff(block.indptr[start : stop + 1]), block.format == "csr"
    if indices.view(f"u{indices.itemsize}").max(initial=0) >= block.shape[by_row]:
        raise ValueError("The sparse matrix is damaged: it has entries outside its shape. Write it again.")
    places = np.repeat(of_rows[start:stop] if by_row else np.arange(start, stop, dtype=np.int32), lengths)
    places += indices if by_row else of_rows[indices]
    return places


def _as_counts(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        counts = values.astype(np.int32)
    if counts.min(initial=0) < 0 or not np.array_equal(counts.astype(values.dtype), values):
        raise NotCounts(float(values[(counts < 0) | (counts != values)][0]))
    return counts


def _runs(pointers: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Runs of a compressed matrix's rows, or columns, that hold about ``size`` values."""
    cuts = np.searchsorted(pointers, np.arange(0, pointers[-1], size))
    return list(pairwise(np.unique(np.append(cuts, len(pointers) - 1)).tolist()))


def _block_readers(values: Any) -> dict[Corner, Callable[[], Any]]:
    """A function that reads each block."""
    if is_lazy(values):
        cells, genes = (np.cumsum((0, *sizes)) for sizes in values.chunks)
        tasks = np.ndenumerate(values.to_delayed())
        return {(cells[row], genes[column]): task.compute for (row, column), task in tasks}
    if isinstance(values, ad.abc.CSRDataset | ad.abc.CSCDataset):  # anndata's own slicing is slower
        stored = values.group
        whole = _Block(stored["data"], stored["indices"], stored["indptr"][:], values.format, values.shape)
    elif sparse.issparse(values):
        whole = _compressed(values)
    else:
        step = max(_READ_VALUES // values.shape[1], 1)
        starts = range(0, values.shape[0], step)
        return {(at, 0): partial(getitem, values, np.s_[at : at + step]) for at in starts}
    return {
        (start, 0) if whole.format == "csr" else (0, start): partial(whole.run, start, stop)
        for start, stop in _runs(whole.indptr, _READ_VALUES)
    }


def _compressed(block: Any) -> _Block:
    if isinstance(block, _Block):
        return block
    if sparse.issparse(block):
        block = block if block.format == "csc" else block.tocsr()
        return _Block(*(getattr(block, name) for name in _Block._fields))
    block = np.asarray(block)
    rows, columns = block.shape
    stored = np.flatnonzero(block != 0)  # several times faster than SciPy's conversion
    data = block.ravel()[stored].astype(np.promote_types(block.dtype, np.float32))
    pointers = np.searchsorted(stored, np.arange(rows + 1) * columns)
    return _Block(data, stored % columns, pointers, "csr", block.shape)
