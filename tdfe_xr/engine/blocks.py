"""The one engine: a pass over the rows of any backing.

Rows are cut into bands, the unit of parallel work, and bands into tiles that fit a processor's cache.
Partial sums are added in row order, so neither threads nor a lost worker can change a result.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.engine.checksums import Checksums, Sums, sums_of
from tdfe_xr.engine.lazy import as_bands, compute, is_lazy, is_sparse, tasks_share_memory
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.messages import progress

_TILE_VALUES, _FEWEST_TILE_ROWS = 2**17, 64
_SPARSE_TILE_VALUES = 2**21  # stored ones
_FEWEST_BAND_VALUES = 2**18
_MOST_BANDS = 64
_CHEAP_CHECK = 2**20  # values that are checked even by a pass that only picks rows
_FAN_IN = 4  # partial sums added by one Dask task


class Tile(NamedTuple):
    """Some rows as features x samples, with their read depth if there is one."""

    values: np.ndarray
    depth: np.ndarray | None = None
    start: int = 0


@dataclass(frozen=True)
class Rows:
    """A NumPy or Dask array with features first and any number of sample modes.

    A visitor that takes sparse tiles may also be given a CSR matrix, or a Dask array of sparse blocks.
    With ``checksums``, a `scan` that visits the rows refuses values that changed since those were taken.
    """

    values: Any
    depth: Any = None
    checksums: Checksums | None = None

    def without_depth(self) -> "Rows":
        """The same rows, still checked, for a pass that need not read the depth."""
        return replace(self, depth=None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], int(np.prod(self.values.shape[1:]))

    @property
    def float_dtype(self) -> np.dtype:
        """The type of results that need no more precision than the data have."""
        return np.dtype(np.float32 if self.values.dtype in (np.float16, np.float32) else np.float64)


Columns = dict[str, np.ndarray]
Visitor = Callable[[Tile, Columns], Any]


class Scan(NamedTuple):
    """What a pass returns."""

    total: Any
    columns: Columns
    picked: Tile


def scan(
    rows: Rows,
    visit: Visitor | None = None,
    columns: Mapping[str, Any] | None = None,
    *,
    pick: np.ndarray | None = None,
    label: str = "Reading",
) -> Scan:
    """Read every row once.

    ``visit(tile, out)`` fills the tile's part of each column, whose types ``columns`` gives, and may
    return something to be summed. The rows ``pick`` (ascending) are also gathered.
    """
    if rows.checksums is not None and (visit is not None or rows.values.size <= _CHEAP_CHECK):
        summing = partial(_visit_and_sum, visit, rows.checksums.probes)
        found = scan(replace(rows, checksums=None), summing, columns, pick=pick, label=label)
        rows.checksums.verify(found.total.sums, rows.shape[0])
        return found._replace(total=found.total.own)
    specs = dict(columns or {})
    pick = np.empty(0, dtype=np.intp) if pick is None else pick
    if is_lazy(rows.values) or is_lazy(rows.depth):
        return _scan_lazy(rows, visit, specs, pick, label)
    out = _allocate(specs, rows.shape[0])
    total = None if visit is None else reduce(_add, _scan_bands(rows, visit, out, label))
    return Scan(total, out, _flat_tile(rows.values, rows.depth, pick))


def in_small_tiles(visit: Visitor, tile: Tile, out: Columns) -> None:
    """Visit a tile in pieces that fit the cache. Wide tiles are taller than that, for the Gram product."""
    step = max(_TILE_VALUES // tile.values.shape[1], _FEWEST_TILE_ROWS)
    for at in range(0, len(tile.values), step):
        index = slice(at, at + step)
        piece = _flat_tile(tile.values, tile.depth, index, tile.start + at)
        visit(piece, {name: column[index] for name, column in out.items()})


def in_floats(tile: Tile) -> Tile:
    """A tile whose whole numbers are converted once, for all that read it."""
    return tile if tile.values.dtype.kind == "f" else tile._replace(values=tile.values.astype(float))


def map_rows(rows: Rows, function: Callable[[Tile], np.ndarray], width: int, label: str) -> Any:
    """``width`` new values for each row; lazy if the rows are."""
    visit, specs = partial(_store, function), {"values": np.dtype((rows.float_dtype, (width,)))}
    if not is_lazy(rows.values):
        return scan(Rows(rows.values), visit, specs, label=label).columns["values"]
    bands = as_bands(rows.values)
    return bands.map_blocks(
        partial(_map_band, job=_Job(visit, specs)),
        drop_axis=range(2, bands.ndim),
        chunks=(bands.chunks[0], (width,)),
        meta=np.empty((0, 0), rows.float_dtype),
    )


def scattered(size: int, most: int) -> np.ndarray:
    """At most ``most`` positions below ``size``, the same on every call, with no period to alias with."""
    if size <= most:
        return np.arange(size)
    edges = np.arange(most + 1) * size // most
    jitter = (np.arange(most) * 0.6180339887498949) % 1
    return edges[:-1] + (jitter * np.diff(edges)).astype(np.intp)


@dataclass(frozen=True)
class _Checked:
    """A visitor's own total, and the sums of the rows that it saw."""

    own: Any
    sums: Sums

    def __add__(self, other: "_Checked") -> "_Checked":
        return _Checked(_add(self.own, other.own), self.sums + other.sums)


def _visit_and_sum(visit: Visitor | None, probes: np.ndarray, tile: Tile, out: Columns) -> _Checked:
    tile = in_floats(tile)
    sums = sums_of(tile.values, probes)
    return _Checked(None if visit is None else visit(tile, out), sums)


def _store(function: Callable[[Tile], np.ndarray], tile: Tile, out: Columns) -> None:
    out["values"][:] = function(tile)


def _allocate(specs: Mapping[str, Any], size: int) -> Columns:
    return {name: np.empty(size, dtype) for name, dtype in specs.items()}


def _add(*parts: Any) -> Any:
    present = [part for part in parts if part is not None]
    return reduce(lambda a, b: a + b, present) if present else None


def _tile_rows(rows: Rows) -> int:
    size, width = rows.shape
    if is_sparse(rows.values):
        return max(size * _SPARSE_TILE_VALUES // max(rows.values.nnz, 1), 1)
    # A product of wide rows is only efficient when the tile is at least about as tall as it is wide.
    return max(_TILE_VALUES // width, min(4 * width, 2048, 2**22 // width), 1)


def _flat_tile(values: np.ndarray, depth: np.ndarray | None, index: Any, start: int = 0) -> Tile:
    if is_sparse(values):
        return Tile(
            _run_of(values, index) if isinstance(index, slice) else values[index].toarray(), None, start
        )
    width = int(np.prod(values.shape[1:]))
    return Tile(
        values[index].reshape(-1, width), None if depth is None else depth[index].reshape(-1, width), start
    )


def _run_of(values: Any, rows: slice) -> Any:
    """Some rows of a CSR matrix. SciPy's slicing tests each entry's column, and is several times slower."""
    pointers = values.indptr[rows.start : rows.stop + 1]
    run, shape = slice(pointers[0], pointers[-1]), (len(pointers) - 1, values.shape[1])
    # SciPy would copy plain views of a much larger array.
    data, indices = (np.asarray(memoryview(part[run])) for part in (values.data, values.indices))
    return type(values)((data, indices, pointers - run.start), shape)


def _visit_band(rows: Rows, visit: Visitor, out: Columns, offset: int, span: range) -> Any:
    total, step = None, _tile_rows(rows)
    for at in span[::step]:
        index = slice(at, min(at + step, span.stop))
        tile = _flat_tile(rows.values, rows.depth, index, offset + at)
        total = _add(total, visit(tile, {name: column[index] for name, column in out.items()}))
    return total


def _scan_bands(rows: Rows, visit: Visitor, out: Columns, label: str) -> Iterator[Any]:
    size, width = rows.shape
    tile = _tile_rows(rows)
    step = tile * max(_FEWEST_BAND_VALUES // (tile * width), size // (tile * _MOST_BANDS), 1)
    spans = [range(at, min(at + step, size)) for at in range(0, size, step)]
    yield from progress(in_threads(partial(_visit_band, rows, visit, out, 0), spans), label, len(spans))


@dataclass(frozen=True)
class _Job:
    """What to do with each band of a lazy array. Bands fill ``out``, or without one, columns of their own."""

    visit: Visitor | None
    specs: Mapping[str, Any]
    out: Columns | None = None


def _map_band(values: np.ndarray, job: _Job) -> np.ndarray:
    return _scan_band(values, None, 0, job, np.empty(0, np.intp)).columns["values"]


def _scan_band(values: Any, depth: np.ndarray | None, start: int, job: _Job, pick: np.ndarray) -> Scan:
    size, values = values.shape[0], values.tocsr() if is_sparse(values) else values
    own = _allocate(job.specs, size) if job.out is None else {}
    out = own if job.out is None else {name: column[start : start + size] for name, column in job.out.items()}
    total = (
        None if job.visit is None else _visit_band(Rows(values, depth), job.visit, out, start, range(size))
    )
    return Scan(total, own, _flat_tile(values, depth, pick))


def _scan_lazy(
    rows: Rows, visit: Visitor | None, specs: dict[str, Any], pick: np.ndarray, label: str
) -> Scan:
    import dask
    import dask.array as da

    values = as_bands(da.asarray(rows.values))
    bands = values.to_delayed().ravel()
    depths: Sequence[Any] = [None] * len(bands)
    if rows.depth is not None:
        depths = da.asarray(rows.depth).rechunk(values.chunks, method="tasks").to_delayed().ravel()
    starts = np.cumsum([0, *values.chunks[0]])
    cuts = np.searchsorted(pick, starts)
    job = _Job(visit, specs, _allocate(specs, rows.shape[0]) if tasks_share_memory() else None)
    # One copy of the visitor's matrices in the graph, not one for each band.
    shared = dask.delayed(job, traverse=False)
    parts = [
        dask.delayed(_scan_band, nout=3)(band, depth, int(start), shared, pick[low:high] - start)
        for band, depth, start, low, high in zip(bands, depths, starts, cuts, cuts[1:], strict=False)
    ]
    totals = [part[0] for part in parts]
    while len(totals) > 1:
        totals = [dask.delayed(_add)(*totals[at : at + _FAN_IN]) for at in range(0, len(totals), _FAN_IN)]
    total, pieces, picked = compute(
        (totals[0], [part[1] for part in parts], [part[2] for part in parts]), label
    )
    columns = job.out or {name: np.concatenate([piece[name] for piece in pieces]) for name in specs}
    depth = None if rows.depth is None else np.concatenate([tile.depth for tile in picked])
    return Scan(total, columns, Tile(np.concatenate([tile.values for tile in picked]), depth))
