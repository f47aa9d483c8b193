"""Counts summed by group, from a cells x genes matrix of any backing, a bounded block at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import anndata as ad
import numpy as np
from scipy import sparse

from tdfe_xr.messages import progress
from tdfe_xr.numerics.lazy import is_lazy

_READ_VALUES = 2**21  # read from disk at once
_PIECE_VALUES = 2**16  # added at once, within a processor's cache
_DASK_BLOCKS = 4  # computed at once
_FULL = np.iinfo(np.int32).max


class NotCounts(Exception):
    """Holds a value that is not a count."""


def group_sums(values: Any, groups: np.ndarray, count: int) -> np.ndarray:
    """Groups x genes. ``groups`` gives each cell's group, or -1 to leave it out."""
    genes = values.shape[1]
    if (count + 1) * genes > _FULL:
        raise ValueError(
            f"{count:,} combinations of {genes:,} genes are too many to hold. Name fewer columns."
        )
    total = np.zeros((count + 1, genes))
    # Scattered additions are several times faster in 32 bits. They join the total before they overflow.
    recent, room = np.zeros(total.size, np.int32), _FULL
    origins = (np.where(groups < 0, count, groups) * genes).astype(np.int32)
    for cell, gene, block in _read_ahead(_blocks(values)):
        by_cell, own = block.format == "csr", origins[cell : cell + block.shape[0]] + int(gene)
        for start, stop in _spans(block.indptr, _PIECE_VALUES):
            span, lengths = (
                slice(block.indptr[start], block.indptr[stop]),
                np.diff(block.indptr[start : stop + 1]),
            )
            places = np.repeat(
                own[start:stop] if by_cell else np.arange(start, stop, dtype=np.int32), lengths
            )
            places += block.indices[span] if by_cell else own[block.indices[span]]
            counts = _as_counts(block.data[span])
            reads = int(counts.sum(dtype=np.int64))
            if reads > _FULL:
                _add_at(total.ravel(), places, counts.astype(float))
                continue
            if reads > room:
                total += recent.reshape(total.shape)
                recent[:], room = 0, _FULL
            _add_at(recent, places, counts)
            room -= reads
    total += recent.reshape(total.shape)
    return total[:count]


def _read_ahead(blocks: Iterator[Any]) -> Iterator[Any]:
    """The same blocks, each read while the one before it is in use."""
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(next, blocks, None)
        while block := ahead.result():
            ahead = reader.submit(next, blocks, None)
            yield block


def _add_at(sums: np.ndarray, places: np.ndarray, counts: np.ndarray) -> None:
    """``np.add.at`` but faster, by the kernel of SciPy's ``toarray``, which checks no bounds."""
    from scipy.sparse._sparsetools import csr_todense  # private, so no other feature rests on it

    if places.view(np.uint32).max(initial=0) >= len(sums):
        raise ValueError("The sparse matrix is damaged: it has entries outside its shape. Write it again.")
    csr_todense(1, len(sums), np.array([0, len(places)], np.int32), places, counts, sums)


def _as_counts(values: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        counts = values.astype(np.int32)
    if counts.min(initial=0) < 0 or not np.array_equal(counts.astype(values.dtype), values):
        raise NotCounts(float(values[(counts < 0) | (counts != values)][0]))
    return counts


def _spans(pointers: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Runs of a compressed matrix's rows, or columns, that hold about ``size`` values."""
    cuts = np.searchsorted(pointers, np.arange(0, pointers[-1], size))
    return list(pairwise(np.unique(np.append(cuts, len(pointers) - 1)).tolist()))


def _blocks(values: Any) -> Iterator[tuple[int, int, Any]]:
    """Each block's first cell and gene, with its values as CSR or CSC."""
    if is_lazy(values):
        import dask

        cells, genes = (np.cumsum((0, *sizes)) for sizes in values.chunks)
        tasks = list(np.ndenumerate(values.to_delayed()))
        for at in progress(range(0, len(tasks), _DASK_BLOCKS), "Summing cells"):
            places, batch = zip(*tasks[at : at + _DASK_BLOCKS], strict=True)
            for (row, column), block in zip(places, dask.compute(*batch), strict=True):
                yield cells[row], genes[column], _compressed(block)
    elif isinstance(values, ad.abc.CSRDataset | ad.abc.CSCDataset):
        data, indices, pointers = values.group["data"], values.group["indices"], values.group["indptr"][:]
        for start, stop in progress(_spans(pointers, _READ_VALUES), "Summing cells"):
            span = slice(int(pointers[start]), int(pointers[stop]))
            stored = (data[span], indices[span], pointers[start : stop + 1] - span.start)
            if values.format == "csr":
                yield start, 0, sparse.csr_matrix(stored, (stop - start, values.shape[1]))
            else:
                yield 0, start, sparse.csc_matrix(stored, (values.shape[0], stop - start))
    elif sparse.issparse(values):
        yield 0, 0, _compressed(values)
    else:
        step = max(_READ_VALUES // values.shape[1], 1)
        for at in progress(range(0, values.shape[0], step), "Summing cells"):
            yield at, 0, _compressed(values[at : at + step])


def _compressed(block: Any) -> Any:
    if sparse.issparse(block):
        return block if block.format == "csc" else block.tocsr()
    block = np.asarray(block)
    rows, columns = block.shape
    stored = np.flatnonzero(block != 0)  # several times faster than SciPy's conversion
    data = block.ravel()[stored].astype(np.promote_types(block.dtype, np.float32))
    pointers = np.searchsorted(stored, np.arange(rows + 1) * columns)
    return sparse.csr_matrix((data, stored % columns, pointers), block.shape)
