"""The prepared data as a matrix that is only ever multiplied, so that sparse data stay sparse.

    B = diag(feature weights) (T - origin - left right') diag(sample weights),

where T is the transformed data. A missing value is at the origin.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.streams import Part, Sides, Stream, by_sample, stored, with_stored
from tdfe_xr.methods.transform import Transform

SINGLE = np.float32  # products are twice as fast, and the iteration's tolerance is far coarser
Scale = Callable[[Part], Any]  # what makes T of a part
_NEITHER = Sides(None, None)


def transformed(transform: Transform | None, part: Part) -> Any:
    """A part on the scale of comparison. Values that take no logs keep their precision."""
    values = stored(part.values)
    if transform is None or not (transform.takes_logs or transform.unit != 1):
        return with_stored(part.values, values.astype(np.result_type(values, SINGLE), copy=False))
    dtype = SINGLE if transform.takes_logs else np.result_type(values, SINGLE)
    gains = transform.gains_of(part.samples).astype(dtype)
    gains = by_sample(part.values, gains) if transform.takes_logs else gains[0]
    scaled = transform.scale(np.multiply(values, gains, dtype=dtype))
    if transform.kind == schema.INTENSITY:
        scaled[values == 0] = np.nan
    return with_stored(part.values, scaled)


def unlogged(transform: Transform, base: float, part: Part) -> Any:
    """A part as normalised counts, from counts or from their logs to this ``base``."""
    values = stored(part.values)
    if transform.takes_logs:
        gains = by_sample(part.values, transform.gains_of(part.samples).astype(SINGLE))
        return with_stored(part.values, np.multiply(values, gains, dtype=SINGLE))
    values = np.multiply(values, np.log(base), dtype=SINGLE)
    np.exp(values, out=values)  # several times faster than expm1
    values -= 1
    return with_stored(part.values, values)


class _Block(NamedTuple):
    """One part of B, as diag(rows) (values - left right') diag(columns)."""

    values: Any
    left: np.ndarray
    right: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @property
    def turned(self) -> "_Block":
        return _Block(self.values.T, self.right, self.left, self.columns, self.rows)

    def times(self, vectors: np.ndarray) -> np.ndarray:
        vectors = np.multiply(vectors, self.columns, dtype=SINGLE, order="C")
        product = self.values @ vectors
        product -= self.left @ (self.right.T @ vectors)
        product *= self.rows
        return product

    def squared_times(self, squares: Any, vectors: np.ndarray) -> np.ndarray:
        """For the squares of the entries, and a block from which at most the origin is still to be taken."""
        vectors = np.multiply(vectors, self.columns**2, dtype=SINGLE, order="C")
        product = squares @ vectors
        if self.left.size:
            product -= 2 * self.left * (self.values @ (vectors * self.right))
            product += self.left**2 * (self.right.T**2 @ vectors)
        return np.maximum(product, 0) * self.rows**2


@dataclass(frozen=True)
class Recipe:
    """All that makes B of the stored values. ``origin`` has one side, and the other is None."""

    scale: Scale
    origin: Sides
    weights: Sides
    complete: bool
    removed: Sides | None = None  # left and right

    def block(self, part: Part) -> _Block:
        values, places = self.scale(part), part[1:]
        sides = [np.empty((size, 0)) for size in values.shape]
        if self.removed is not None:
            sides = [side[at] for side, at in zip(self.removed, places, strict=True)]
        origin = [1.0 if side is None else side[at] for side, at in zip(self.origin, places, strict=True)]
        if isinstance(values, np.ndarray):  # at once, since its values may lie far from 0
            shift = (np.reshape(origin[0], (-1, 1)) * origin[1]).astype(values.dtype)
            values = np.subtract(values, shift, out=np.empty_like(values, SINGLE), casting="same_kind")
            values = values if self.complete else np.nan_to_num(values, copy=False)
        else:
            values = values.astype(SINGLE, copy=False)
            sides = [np.insert(side, 0, own, axis=1) for side, own in zip(sides, origin, strict=True)]
        weights = (side[at, None] for side, at in zip(self.weights, places, strict=True))
        return _Block(values, *(side.astype(SINGLE) for side in (*sides, *weights)))


@dataclass(frozen=True)
class Matrix:
    """B. Each product is one pass."""

    stream: Stream
    recipe: Recipe

    def with_recipe(self, **changes: Any) -> "Matrix":
        return Matrix(self.stream, replace(self.recipe, **changes))

    def products(self, vectors: Sides, squared: Sides, label: str) -> tuple[Sides, Sides]:
        """B times ``vectors``, and the squares of its entries times ``squared``.

        Columns over the samples give columns over the features, and the other way round. Any may be None.
        """
        widths = [
            [0 if side is None else side.shape[1] for side in pair[::-1]] for pair in (vectors, squared)
        ]
        visit = partial(_products, self.recipe, vectors, squared)
        found = self.stream.sweep(visit, (widths[0][0] + widths[1][0], widths[0][1] + widths[1][1]), label)
        halves = [
            (None, None) if side is None else np.hsplit(side, [at])
            for side, at in zip(found, widths[0], strict=True)
        ]
        return Sides(halves[0][0], halves[1][0]), Sides(halves[0][1], halves[1][1])

    def times(self, vectors: np.ndarray, label: str) -> np.ndarray:
        """B times columns over the samples."""
        return self.products(Sides(None, vectors), _NEITHER, label)[0].features

    def turned_times(self, vectors: np.ndarray, label: str) -> np.ndarray:
        """B' times columns over the features."""
        return self.products(Sides(vectors, None), _NEITHER, label)[0].samples

    @property
    def ones(self) -> Sides:
        return Sides(*(np.ones((size, 1), SINGLE) for size in self.stream.shape))

    def squares(self, label: str) -> Sides:
        """Each feature's sum of squares, and each sample's."""
        return Sides(*(side[:, 0] for side in self.products(_NEITHER, self.ones, label)[1]))

    def there_and_back(self, vectors: np.ndarray, label: str, keep: bool = False) -> Sides:
        """For ``vectors`` across the stream: their product with the Gram matrix, and on request with B."""
        visit = partial(_there_and_back, self.recipe, self.stream.by_sample, vectors, keep)
        return self.stream.sweep(visit, self.stream.sides(vectors.shape[1] * keep, vectors.shape[1]), label)


def _products(recipe: Recipe, vectors: Sides, squared: Sides, part: Part) -> Sides:
    block, found = recipe.block(part), []
    wants_squares = any(side is not None for side in squared)
    squares = with_stored(block.values, np.square(stored(block.values))) if wants_squares else block.values
    for own, own_squares, side in ((block, squares, 1), (block.turned, squares.T, 0)):
        at, columns = part[1 + side], []
        if vectors[side] is not None:
            columns.append(own.times(vectors[side][at]))
        if squared[side] is not None:
            columns.append(own.squared_times(own_squares, squared[side][at]))
        found.append(np.hstack(columns) if columns else None)
    return Sides(*found)


def _there_and_back(recipe: Recipe, by_sample: bool, vectors: np.ndarray, keep: bool, part: Part) -> Sides:
    block = recipe.block(part).turned if by_sample else recipe.block(part)
    there = block.times(vectors)
    return Sides(*(there if keep else None, block.turned.times(there))[:: -1 if by_sample else 1])
