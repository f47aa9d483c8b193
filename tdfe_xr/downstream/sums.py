"""Counts summed by group, from a cells x genes matrix of any backing, a bounded block at a time."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any

import anndata as ad
import numpy as np
from scipy import sparse

from tdfe_xr.messages import progress
from tdfe_xr.numerics.lazy import blas_threads, is_lazy

_BLOCK_VALUES = 2**23
_MOST_THREADS = 4  # each holds a block and a copy of it
_CHECKED_VALUES = 4096  # of each block; the sums are checked in full

# The first cell and gene of a block, and the call that reads it.
Block = tuple[int, int, Callable[[], Any]]


class NotCounts(Exception):
    """Holds a value that is not a count."""


def group_sums(values: Any, groups: np.ndarray, count: int) -> np.ndarray:
    """Groups x genes. ``groups`` gives each cell's group, or -1 to leave it out."""
    total = np.zeros((count, values.shape[1]))
    blocks = list(_blocks(values))
    threads = min(blas_threads(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        # A few blocks at a time, so that an error or an interrupt does not wait for the rest.
        for at in progress(range(0, len(blocks), 4 * threads), "Summing cells"):
            for met, gene, sums in pool.map(partial(_sum_block, groups), blocks[at : at + 4 * threads]):
                total[met, gene : gene + sums.shape[1]] += sums
    _check_counts(total)
    return total


def _blocks(values: Any) -> Iterator[Block]:
    if is_lazy(values):
        cells, genes = (np.cumsum((0, *sizes)) for sizes in values.chunks)
        for (row, column), block in np.ndenumerate(values.to_delayed()):
            yield cells[row], genes[column], block.compute
        return
    if isinstance(values, ad.abc.CSRDataset | ad.abc.CSCDataset):
        parts = [values.group[name] for name in ("data", "indices", "indptr")]
    elif sparse.issparse(values):
        values = values if values.format == "csc" else values.tocsr()
        parts = [values.data, values.indices, values.indptr]
    else:
        step = max(_BLOCK_VALUES // values.shape[1], 1)
        for at in range(0, values.shape[0], step):
            yield at, 0, partial(values.__getitem__, slice(at, at + step))
        return
    data, indices, pointers = parts[0], parts[1], parts[2][:]
    by_cell = values.format == "csr"

    def read(start: int, stop: int) -> Any:
        span = slice(int(pointers[start]), int(pointers[stop]))
        stored = (data[span], indices[span], (pointers[start : stop + 1] - span.start).astype(indices.dtype))
        if by_cell:
            return sparse.csr_matrix(stored, (stop - start, values.shape[1]))
        return sparse.csc_matrix(stored, (values.shape[0], stop - start))

    cuts = np.searchsorted(pointers, np.arange(0, pointers[-1], _BLOCK_VALUES))
    for start, stop in pairwise(np.unique([*cuts, len(pointers) - 1])):
        yield (start if by_cell else 0), (0 if by_cell else start), partial(read, start, stop)


def _sum_block(groups: np.ndarray, block: Block) -> tuple[np.ndarray, int, np.ndarray]:
    """The groups that a block holds, its first gene, and their sums."""
    cell, gene, read = block
    values = read()
    groups = groups[cell : cell + values.shape[0]]
    kept = np.flatnonzero(groups >= 0)
    order = kept[np.argsort(groups[kept], kind="stable")]
    met, firsts = np.unique(groups[order], return_index=True)
    bounds = np.append(firsts, len(order))
    if not sparse.issparse(values):
        values = np.asarray(values)[order]
        _check_counts(values.ravel()[:: max(values.size // _CHECKED_VALUES, 1)])
        sums = [values[start:stop].sum(axis=0, dtype=float) for start, stop in pairwise(bounds)]
        return met, gene, np.reshape(sums, (len(met), values.shape[1]))
    values = values.tocsr()[order]
    _check_counts(values.data[:: max(values.nnz // _CHECKED_VALUES, 1)])

    def summed(dtype: Any) -> np.ndarray:
        # A group's cells become one row with repeated entries, which are added up as it is made dense.
        stored = (values.data.astype(dtype, copy=False), values.indices, values.indptr[bounds])
        return sparse.csr_matrix(stored, (len(met), values.shape[1])).toarray()

    # Counts are mostly stored as float32, whose sums are exact up to 2**24.
    if values.dtype == np.float32 and (sums := summed(np.float32)).max(initial=0) < 2**24:
        return met, gene, sums
    return met, gene, summed(float)


def _check_counts(values: np.ndarray) -> None:
    if (bad := ~(np.isfinite(values) & (values >= 0) & (values == np.rint(values)))).any():
        raise NotCounts(float(values[bad][0]))
