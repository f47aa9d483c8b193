"""New samples on fitted components.

Each part of the fitted data has a profile over the features for each component: its values times the
component's vector. A new donor's scores are the least-squares fit of its samples on those profiles, over the
parts that it has. A donor of the fit gets back its own entries in the vectors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tdfe_xr.engine.blocks import Columns, Rows, Tile, scan
from tdfe_xr.methods.factorize import Preparation, find_gaps
from tdfe_xr.methods.transform import Transform


class Equations(NamedTuple):
    """For each new sample, its terms of the normal equations: samples x k x k, and samples x k."""

    inner: np.ndarray
    right: np.ndarray


@dataclass(frozen=True)
class Projector:
    """Works on tiles of the fitted samples and then the new ones, with NaN for features that those lack.

    ``profiles`` (parts x fitted samples x k) gives each part's profiles from the prepared data, and
    ``instruments`` those that the residuals are to be orthogonal to. ``parts`` is each new sample's.
    """

    cells_of: Callable[[Tile], np.ndarray]
    preparation: Preparation
    transform: Transform | None
    profiles: np.ndarray
    instruments: np.ndarray
    parts: np.ndarray
    means: np.ndarray  # parts x fitted samples: what averages each part

    def equations(self, rows: Rows, standardise: bool) -> Equations:
        """One pass over both sets of samples."""
        total = scan(rows, partial(Projector._visit, self), label="Projecting").total
        count, sums, squares = total.moments
        mean = sums / count if standardise else np.zeros(len(sums))
        scale = np.sqrt((squares - sums * mean) / (count - 1)) if standardise else np.ones(len(sums))
        right = (total.products - mean[:, None] * total.sums[self.parts]) / scale[:, None]
        return Equations(total.inner[self.parts], right)

    def _visit(self, tile: Tile, out: Columns) -> "_Sums":
        n_fitted = self.profiles.shape[1]
        fitted, new = Tile(tile.values[:, :n_fitted], None, tile.start), tile.values[:, n_fitted:]
        cells = self.cells_of(fitted)
        kept = cells.any(axis=1)
        find_gaps(new, tile.start)
        values = np.array(new, float) if self.transform is None else self.transform.apply(new)
        is_shared = kept & ~np.isnan(values).all(axis=1)

        # A missing value is the part's mean, which neither moves a score nor the sample's own scale.
        plain = Preparation(self.preparation.transform)(fitted)[0]
        typical = np.nan_to_num(plain) @ self.means.T
        values = np.where(np.isnan(values), typical[:, self.parts], values)
        if self.preparation.centre_features:
            values -= typical[:, :1]
        moments = np.array(
            [
                np.full(values.shape[1], kept.sum()),
                values[kept].sum(axis=0),
                np.square(values[kept]).sum(axis=0),
            ]
        )
        profiles, instruments = cells[is_shared] @ self.profiles, cells[is_shared] @ self.instruments
        products = np.empty((len(self.parts), profiles.shape[2]))
        for part in np.unique(self.parts):
            products[self.parts == part] = values[is_shared][:, self.parts == part].T @ instruments[part]
        return _Sums(moments, instruments.transpose(0, 2, 1) @ profiles, instruments.sum(axis=1), products)


@dataclass(frozen=True)
class _Sums:
    moments: np.ndarray
    inner: np.ndarray
    sums: np.ndarray
    products: np.ndarray

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(*(vars(self)[name] + vars(other)[name] for name in vars(self)))


def solved(equations: Equations, units: np.ndarray, n_units: int) -> np.ndarray:
    """Units x k: the scores, from the equations of each unit's samples. A unit without any has NaN."""
    inner, right = (
        np.zeros((n_units, *equations.inner.shape[1:])),
        np.zeros((n_units, equations.right.shape[1])),
    )
    np.add.at(inner, units, equations.inner)
    np.add.at(right, units, equations.right)
    scores = (np.linalg.pinv(inner, rcond=1e-13) @ right[..., None])[..., 0]
    return np.where(np.bincount(units, minlength=n_units)[:, None] > 0, scores, np.nan)
