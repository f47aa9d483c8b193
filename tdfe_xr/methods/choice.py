"""Which sample vectors a question names, or matches best."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from tdfe_xr.engine import hosvd
from tdfe_xr.messages import inform, listing, warn

CONSTANT = 0.5  # share of a vector along the constant, above which it compares nothing
_GOOD_FIT = 0.9


@dataclass(frozen=True)
class Choice:
    """One vector of each sample mode, for each of one or more directions. Positions count from 0."""

    vectors: Mapping[str, np.ndarray]
    picks: list[tuple[int, ...]]
    fit: float | None = None
    features: list[int] | None = None  # the feature vectors, if they were named too
    held_out: Mapping[str, np.ndarray] = field(default_factory=dict)  # what is tested in place of the vectors

    def _picked(self, pick: tuple[int, ...]) -> list[np.ndarray]:
        return [vectors[:, at] for vectors, at in zip(self.vectors.values(), pick, strict=True)]

    @property
    def directions(self) -> np.ndarray:
        """The directions over all samples, as columns."""
        return np.column_stack([hosvd.outer(self._picked(pick)) for pick in self.picks])

    @property
    def varying(self) -> list[str]:
        """The modes along which some direction is not constant."""
        picked = dict(zip(self.vectors, np.transpose(self.picks), strict=True))
        return [mode for mode, at in picked.items() if _varies(self.vectors[mode][:, at]).any()]

    def tested(self, mode: str, at: int) -> np.ndarray:
        """One vector as it is tested. A nearly constant one is made exactly constant."""
        vector = self.vectors[mode][:, at]
        if not _varies(vector):
            return np.full(len(vector), np.sign(vector.sum()))
        other = self.held_out.get(mode, self.vectors[mode])[:, at]
        return other if other @ vector >= 0 else -other

    @property
    def comparisons(self) -> np.ndarray:
        """`directions`, of the vectors as they are `tested`."""
        columns = [hosvd.outer(list(map(self.tested, self.vectors, pick))) for pick in self.picks]
        return np.column_stack([column for column in columns if np.ptp(column) > 0])

    @property
    def labels(self) -> dict[str, Any]:
        """The components as ``component=`` takes them."""
        numbers = [sorted({at + 1 for at in picked}) for picked in zip(*self.picks, strict=True)]
        return {
            mode: got[0] if len(got) == 1 else got for mode, got in zip(self.vectors, numbers, strict=True)
        }


def _varies(vectors: np.ndarray) -> np.ndarray:
    return hosvd.constancy(vectors) <= CONSTANT


def positions(numbers: Any, available: int, dim: str) -> list[int]:
    """Component numbers, which count from 1, as positions."""
    if isinstance(numbers, str):
        raise ValueError(f"This needs components by number, such as component=2, and not {numbers!r}.")
    numbers = np.atleast_1d(numbers)
    if numbers.dtype.kind not in "iu" or not numbers.size or numbers.min() < 1 or numbers.max() > available:
        raise ValueError(f"{dim!r} has components 1 to {available}, so {numbers.tolist()} cannot be used.")
    return [int(number) - 1 for number in dict.fromkeys(numbers.tolist())]


def named(vectors: Mapping[str, np.ndarray], component: Any) -> Choice:
    """The vectors that ``component`` names. Other modes take their most constant vector."""
    last = list(vectors)[-1]
    if component is None:
        varying = np.flatnonzero(_varies(vectors[last]))
        if not len(varying):
            raise ValueError(f"The samples do not differ along {last!r}. Name a contrast or a component.")
        choice = named(vectors, int(varying[0]) + 1)
        inform(f"No contrast or component was given, so component={choice.labels} is used.")
        return choice
    numbers = dict(component) if isinstance(component, Mapping) else {last: component}
    if unknown := [mode for mode in numbers if mode not in vectors]:
        raise ValueError(f"There is no sample mode {listing(unknown)}. The modes are: {listing(vectors)}.")
    options = [
        positions(numbers[mode], values.shape[1], mode)
        if mode in numbers
        else [int(hosvd.constancy(values).argmax())]
        for mode, values in vectors.items()
    ]
    return Choice(vectors, list(product(*options)))


def matching(
    vectors: Mapping[str, np.ndarray], targets: np.ndarray, loadings: np.ndarray | None = None
) -> Choice:
    """The vectors that lie closest to some orthonormal directions, one set for each."""
    factors, count = list(vectors.values()), targets.shape[1]
    shape = tuple(len(factor) for factor in factors)
    shares = (hosvd.contract(targets.reshape(*shape, count), factors) ** 2).sum(axis=0)
    best = np.argsort(-shares, axis=None, kind="stable")[:count]
    fit = float(shares.ravel()[best].sum() / count)
    if loadings is not None:
        # A strong component that takes a little of the contrast can still hold many of its features.
        carried = shares * (hosvd.contract(loadings.reshape(*shape, -1), factors) ** 2).sum(axis=0)
        fit = min(fit, float(carried.ravel()[best].sum() / max(carried.sum(), 1e-300)))
    choice = Choice(vectors, [tuple(map(int, np.unravel_index(at, shares.shape))) for at in best], fit)
    if fit < _GOOD_FIT:
        warn(
            f"No component matches the contrast well: the best, {choice.labels}, has a poor fit of "
            f"{fit:.2f}, so the selection may follow something else. method='calibrated' tests the "
            "contrast itself."
        )
    return choice
