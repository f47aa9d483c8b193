"""A question about the samples, as the columns of a linear model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr.methods.linear.columns import basis, crossed, first_members, indicators, residual, within_groups
from tdfe_xr.methods.linear.nested import solver_for
from tdfe_xr.methods.linear.nesting import Nesting
from tdfe_xr.methods.linear.pool import Pool
from tdfe_xr.methods.linear.solver import RowFit, Solver, for_each_row, joined

_TRIES = 10  # draws for each shuffle asked, before a small design is taken to have no more


class Folds(NamedTuple):
    """Each row's fold, and the model that each fold is tested with."""

    of_rows: np.ndarray
    models: list[Any]


@dataclass(frozen=True)
class Model:
    """Which samples take part, what is accounted for, and the ``contrasts`` to test.

    ``nuisance`` is orthonormal, and free of the units that ``nesting`` absorbs. Labels could be swapped
    between samples of the same ``blocks``. ``groups`` numbers the groups that are compared, if any.
    Several effects are reported as the range of ``profile`` times them. ``record`` is the model in words.

    A component ``is_fitted``, and its scores are inflated by ``overfit``. That is None unless the tested
    features were held out, and infinite if the component is theirs alone. With a ``pool``, the columns are
    over its units, and not over the samples.
    """

    samples: np.ndarray
    nuisance: np.ndarray
    contrasts: np.ndarray
    blocks: np.ndarray
    nesting: Nesting = field(default_factory=Nesting)
    groups: np.ndarray | None = None
    profile: np.ndarray | None = None
    is_fitted: bool = False
    overfit: float | None = 1.0
    pool: Pool | None = None
    folds: Folds | None = None
    precisions: np.ndarray | None = None
    record: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def solver(self) -> Solver:
        return solver_for(self.nuisance, self.contrasts, self.nesting, self.precisions)

    @cached_property
    def _fold_solvers(self) -> list[Solver]:
        models = self.folds.models if self.folds else []
        return [solver_for(own.nuisance, own.contrasts, self.nesting, self.precisions) for own in models]

    def fit(
        self, rows: Any, values: np.ndarray, weights: np.ndarray | None, with_fitted: bool = False
    ) -> RowFit:
        """`Solver.fit` for the values of these rows, each with the model of its fold."""
        if self.folds is None:
            return self.solver.fit(values, weights, with_fitted)
        runs = [np.flatnonzero(self.folds.of_rows[rows] == fold) for fold in range(len(self._fold_solvers))]
        fits = [
            for_each_row(solver.fit(values[run], None if weights is None else weights[run], with_fitted))
            for solver, run in zip(self._fold_solvers, runs, strict=True)
            if len(run)
        ]
        back = np.argsort(np.concatenate(runs))
        parts: tuple[Any, ...] = joined(fits)
        return RowFit(*(part[back] if np.ndim(part) else part for part in parts))

    def spread(self, columns: np.ndarray) -> np.ndarray:
        """The model's columns over its samples."""
        return columns if self.pool is None else self.pool.spread(columns)

    @property
    def df(self) -> float:
        """The residual degrees of freedom that bear on the effect."""
        return self.solver.df

    def over_samples(self, columns: np.ndarray, total: int) -> np.ndarray:
        """Columns over the model's samples, as columns over all ``total`` samples."""
        placed = np.zeros((total, columns.shape[1]), columns.dtype)
        placed[self.samples] = columns
        return placed

    @property
    def whole_nuisance(self) -> np.ndarray:
        """The nuisance, with a column for each absorbed unit."""
        absorbed = self.nesting.absorbed
        return self.nuisance if absorbed is None else np.hstack([indicators(absorbed), self.nuisance])

    def beyond_nuisance(self, columns: np.ndarray) -> np.ndarray:
        """What the nuisance leaves of these columns."""
        return residual(within_groups(columns, self.nesting.absorbed), self.nuisance)

    def directions(self, total: int) -> np.ndarray:
        """The unit directions in sample space that are tested; a single one points up its effect."""
        vectors, triangle = np.linalg.qr(
            self.over_samples(self.spread(self.beyond_nuisance(self.contrasts)), total)
        )
        return vectors * np.sign(np.diagonal(triangle))

    def relabelled(self, order: np.ndarray) -> "Model":
        """The model in which each of all samples has the tested labels of the sample that ``order`` names."""

        def moved(columns: np.ndarray) -> np.ndarray:
            return self.over_samples(columns, len(order))[order[self.samples]]

        groups = None if self.groups is None else moved(self.groups[:, None])[:, 0]
        return replace(self, contrasts=moved(self.contrasts), groups=groups)

    def shuffles(self, count: int, total: int, rng: np.random.Generator) -> list[tuple[np.ndarray, float]]:
        """Up to ``count`` different orders for `relabelled`, and each one's overlap with the true labels."""
        movers, blocks = self._movers()
        firsts, n_directions = first_members(movers), self.contrasts.shape[1]
        seen, found = [basis(self.beyond_nuisance(self.contrasts))], []
        # Taken in an order set by the design, so that the order of the samples matters little.
        places = np.lexsort((*self.contrasts[firsts].T, blocks))
        for _ in range(count * _TRIES):
            sources = np.empty_like(places)
            sources[places] = firsts[np.lexsort((rng.random(len(places)), blocks))]
            moved = basis(self.beyond_nuisance(self.contrasts[sources[movers]]))
            squares = np.square(moved.T @ np.hstack(seen)).reshape(-1, len(seen), n_directions)
            overlaps = squares.sum(axis=(0, 2)) / n_directions
            if moved.shape[1] == n_directions and overlaps.max() < 1 - 1e-9:
                order = np.arange(total)
                order[self.samples] = self.samples[sources[movers]]
                seen.append(moved)
                found.append((order, float(overlaps[0])))
            if len(found) == count:
                break
        return found

    def _movers(self) -> tuple[np.ndarray, np.ndarray]:
        """What keeps one label in a shuffle, such as a donor's lanes, and the block that it moves in."""
        movers, blocks = np.arange(len(self.samples)), self.blocks
        for units in self.nesting.units[: self.nesting.n_random]:
            labels = np.unique(self.contrasts, axis=0, return_inverse=True)[1].ravel()
            has_several = np.bincount(units[first_members(crossed(units, labels))]) > 1
            # A unit of one label moves whole. In one of several, they change places.
            movers = crossed(units, np.where(has_several[units], movers, -1))
            blocks = crossed(blocks, np.where(has_several[units], units, -1))
        return movers, blocks[first_members(movers)]
