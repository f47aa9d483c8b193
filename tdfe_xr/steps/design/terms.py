"""The terms of a model, whether keywords or a formula gave them.

A term is a product of factors. Every factor is centred, with equal weight on each of its levels, so that
a term means the same whatever wider terms it is in: an average over their other factors.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr.messages import counted
from tdfe_xr.methods.linear.columns import basis, residual
from tdfe_xr.steps.labelled.labels import levels_of

_MOST_VALUES = 2**27  # in one term's columns: 1 GiB


@dataclass(frozen=True, eq=False)
class Factor:
    """Groups, numbered by ``codes``, or columns of ``numbers``, made from the ``annotations``.

    ``weights``, one a group, single out the one comparison that is tested.
    """

    name: str
    annotations: tuple[str, ...]
    codes: np.ndarray | None = None
    numbers: np.ndarray | None = None
    weights: np.ndarray | None = None

    @classmethod
    def of_groups(cls, column: pd.Series) -> "Factor":
        return cls(str(column.name), (str(column.name),), codes=levels_of(column)[0])

    @classmethod
    def of_numbers(cls, column: pd.Series) -> "Factor":
        return cls(str(column.name), (str(column.name),), numbers=column.to_numpy(float)[:, None])

    @property
    def n_groups(self) -> int:
        return 0 if self.codes is None else int(self.codes.max()) + 1

    @property
    def width(self) -> int:
        return self.n_groups - 1 if self.numbers is None else self.numbers.shape[1]

    def tested(self) -> np.ndarray:
        """Columns whose coefficients are the comparison, each group less the first, or the slopes."""
        if self.numbers is not None:
            return self.numbers - self.numbers.mean(axis=0)
        if self.weights is not None:
            return (self.weights / (self.weights @ self.weights))[self.codes, None]
        return (np.asarray(self.codes)[:, None] == np.arange(1, self.n_groups)) - 1 / self.n_groups

    def untested(self) -> np.ndarray:
        """Columns for the differences among the groups that the weights leave aside."""
        if self.weights is None:
            return self.tested()[:, :0]
        spanned = basis(np.column_stack([np.ones(self.n_groups), self.weights / np.abs(self.weights).max()]))
        return basis(residual(np.eye(self.n_groups), spanned))[self.codes]

    def columns(self, centred: bool) -> np.ndarray:
        """All of its columns, of order 1."""
        columns = (
            np.hstack([self.tested(), self.untested()]) if centred or self.numbers is None else self.numbers
        )
        sizes = np.abs(columns).max(axis=0, initial=0)
        raw = 0 if self.numbers is None else np.abs(self.numbers).max(axis=0)
        return columns / np.where(sizes > 1e-12 * raw, sizes, np.inf)  # a constant leaves only rounding

    def described(self) -> str:
        if self.numbers is None:
            return f"{self.name} ({counted(self.n_groups, 'group')})"
        return f"{self.name} ({'trend' if self.width == 1 else f'curve of {self.width} df'})"


Term = tuple[Factor, ...]


def name_of(term: Term) -> str:
    return ":".join(factor.name for factor in term)


def key_of(term: Iterable[Factor]) -> frozenset[str]:
    return frozenset(factor.name for factor in term)


def margins(term: Term) -> list[Term]:
    """The term and all narrower ones, narrowest first."""
    return [part for size in range(1, len(term) + 1) for part in combinations(term, size)]


def expanded(terms: Iterable[Term]) -> list[Term]:
    """The terms without repeats, each after the narrower ones that its groups imply, as in R."""
    found: dict[frozenset[str], Term] = {}
    for term in terms:
        for part in margins(term):
            if all(factor in part for factor in term if factor.numbers is not None):
                found.setdefault(key_of(part), part)
    return list(found.values())


def product(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Every product of one column of each part."""
    if np.prod([len(parts[0]), *(part.shape[1] for part in parts)], dtype=float) > _MOST_VALUES:
        raise ValueError(
            f"A term of the design has {np.prod([part.shape[1] for part in parts]):,} columns for "
            f"{len(parts[0]):,} samples, and the limit is {_MOST_VALUES:,} values. Leave out its interaction."
        )
    columns: Any = parts[0]
    for part in parts[1:]:
        columns = (columns[:, :, None] * part[:, None, :]).reshape(len(part), -1)
    return columns


def columns_of(term: Term, terms: Sequence[Term]) -> np.ndarray:
    """A term's columns. Numbers keep their origin unless the model has the term without them too."""
    keys = {frozenset(), *map(key_of, terms)}
    return product([factor.columns(key_of(term) - {factor.name} in keys) for factor in term])


def untested_columns(term: Term) -> np.ndarray:
    """The columns of the tested term that are not tested themselves."""
    whole = [factor.columns(True) for factor in term]
    parts = [[*whole[:at], factor.untested(), *whole[at + 1 :]] for at, factor in enumerate(term)]
    return np.hstack(list(map(product, parts)))
