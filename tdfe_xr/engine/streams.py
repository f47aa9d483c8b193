"""A pass over a matrix in the order in which it is stored: by feature or by sample, dense or sparse."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.engine.blocks import Columns, Rows, Tile, scan, scattered
from tdfe_xr.engine.lazy import is_lazy, sparse_source

# Past this many samples a matrix is read as it is stored, and only its leading components are computed. About
# here, the Gram matrix and its eigenvectors come to cost as much as those passes do.
MANY_SAMPLES = 1024
_OWN = "own"


class Part(NamedTuple):
    """Some features in all samples, or all features in some samples. ``values`` may be sparse."""

    values: Any
    features: slice
    samples: slice


class Sides(NamedTuple):
    """Columns over the features, and columns over the samples."""

    features: Any
    samples: Any


PartVisitor = Callable[[Part], Sides]


@dataclass(frozen=True)
class Stream:
    """The rows of ``lines`` are the samples if ``by_sample``, and else the features."""

    lines: Any
    by_sample: bool

    @classmethod
    def of(cls, values: Any, dense: bool = False) -> "Stream":
        """The stream of features x samples. What is stored sparse stays so, unless it has to be ``dense``."""
        source = None if dense else sparse_source(values)
        values = values.reshape(len(values), -1) if source is None else source
        if is_lazy(values):
            by_sample = max(values.chunks[1]) * values.shape[0] < max(values.chunks[0]) * values.shape[1]
        else:
            by_sample = values.strides[0] < values.strides[1] if source is None else source.format == "csc"
        return cls(values.T if by_sample else values, by_sample)

    def sides(self, own: Any, other: Any) -> Sides:
        """What belongs to the lines and what runs across them, by name. Applied twice, it changes nothing."""
        return Sides(other, own) if self.by_sample else Sides(own, other)

    @property
    def shape(self) -> Sides:
        return self.sides(*self.lines.shape)

    def sweep(self, visit: PartVisitor, widths: tuple[int, int], label: str) -> Sides:
        """Add up what ``visit`` gives for each part: so many columns on each side, or None for none."""
        return self.sweep_and_pick(visit, widths, label, 0)[0]

    def times(self, columns: np.ndarray, label: str) -> np.ndarray:
        """The values as they are, times columns over the samples."""
        return self.sweep(partial(_times, columns), (columns.shape[1], 0), label).features

    def sweep_and_pick(
        self, visit: PartVisitor, widths: tuple[int, int], label: str, values: int
    ) -> tuple[Sides, np.ndarray]:
        """`sweep`, and about so many ``values`` of scattered lines, as features x samples."""
        lines, width = self.lines.shape
        pick = scattered(lines, -(-values // width)) if values else None
        specs = {_OWN: np.dtype((float, (widths[self.by_sample],)))}
        found = scan(Rows(self.lines), partial(_visit, visit, self.by_sample), specs, pick=pick, label=label)
        picked = found.picked.values
        return self.sides(found.columns[_OWN], found.total), picked.T if self.by_sample else picked


def _visit(visit: PartVisitor, by_sample: bool, tile: Tile, out: Columns) -> np.ndarray | None:
    lines, across = slice(tile.start, tile.start + tile.values.shape[0]), slice(0, tile.values.shape[1])
    part = Part(tile.values.T, across, lines) if by_sample else Part(tile.values, lines, across)
    own, other = visit(part)[:: -1 if by_sample else 1]
    if own is not None:
        out[_OWN][:] = own
    return None if other is None else other.astype(float)


def _times(columns: np.ndarray, part: Part) -> Sides:
    return Sides(part.values @ columns[part.samples], None)


def stored(values: Any) -> np.ndarray:
    """A dense part itself, or a sparse one's stored values as one row."""
    return values if isinstance(values, np.ndarray) else values.data[None]


def with_stored(values: Any, new: np.ndarray) -> Any:
    """The part with other values in the places of `stored`."""
    if isinstance(values, np.ndarray):
        return new
    return type(values)((new[0], values.indices, values.indptr), values.shape)


def by_sample(values: Any, factors: np.ndarray) -> np.ndarray:
    """One number for each sample of a part, in a shape that goes with `stored`."""
    if isinstance(values, np.ndarray):
        return factors
    return factors.repeat(np.diff(values.indptr)) if values.format == "csc" else factors.take(values.indices)


def filled(values: Any, dtype: Any) -> tuple[Any, int]:
    """The part in this type, with 0 for what is missing, and how many values are."""
    own = stored(values).astype(dtype, copy=False)
    gaps = int(np.count_nonzero(np.isnan(own))) if values.dtype.kind == "f" else 0
    return with_stored(values, np.nan_to_num(own) if gaps else own), gaps
