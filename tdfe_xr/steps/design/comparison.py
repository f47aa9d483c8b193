"""The samples that a question compares, and the term that it tests."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr.messages import listing
from tdfe_xr.methods.linear.columns import crossed
from tdfe_xr.steps.design.formula import Expression, parsed
from tdfe_xr.steps.design.question import Question
from tdfe_xr.steps.design.terms import Factor
from tdfe_xr.steps.labelled.labels import column_of, has_level, is_numeric, levels_of, warn_of_unlabelled

Asked = tuple[Any, ...]  # an annotation's name, then any levels or their weights


def asked_of(question: Question, table: pd.DataFrame) -> list[Asked | Expression]:
    """The factors of the tested term. A design without a contrast asks for its last term."""
    if question.contrast is None:
        return list((parsed(question.design or "") or [()])[-1])
    name, *levels = question.contrast
    asked: list[Asked | Expression] = [question.contrast]
    if name not in table and not levels and (":" in name or "(" in name):
        if len(terms := parsed(name)) != 1:
            raise ValueError(f"A contrast tests one term, such as 'genotype:time', and {name!r} is several.")
        asked = list(terms[0])
    asked += [question.interaction] if question.interaction else []
    if len(names := [name for part in asked for name in annotations_of(part)]) > len(set(names)):
        raise ValueError(f"An interaction is between different annotations, not {listing(names)}.")
    return asked


def annotations_of(part: Asked | Expression) -> tuple[str, ...]:
    return part.annotations if isinstance(part, Expression) else (part[0],)


def compared_samples(
    asked: list[Asked | Expression], within: dict[str, Any], table: pd.DataFrame, present: np.ndarray
) -> np.ndarray:
    """Only the samples that a contrast compares take part, so that other groups' noise stays out."""
    used = present.copy()
    for name, level in within.items():
        warn_of_unlabelled(column_of(table, name)[used])
        used &= has_level(table[name], level)
    sides = {}
    for part in asked:
        for name in annotations_of(part):
            warn_of_unlabelled(column_of(table, name)[used])
            used &= table[name].notna().to_numpy()
            sides[name] = [] if isinstance(part, Expression) else _sides(table[name], part)
            if len(sides[name]) > 1:
                used &= np.any(sides[name], axis=0)
    for name, named in sides.items():
        column = table[name][used]
        if column.nunique() < 2 or not all(side[used].any() for side in named):
            where = f" within {within}" if within else ""
            raise ValueError(
                f"There is nothing to compare: the samples{where} have {name!r} of "
                f"{listing(column.unique())}."
            )
    return used


def _named_weights(asked: Asked) -> list[tuple[Any, float]]:
    if len(asked) == 2 and isinstance(asked[1], dict):
        return list(asked[1].items())
    return list(zip(asked[1:], (1.0, -1.0), strict=False))


def _sides(column: pd.Series, asked: Asked) -> list[np.ndarray]:
    sides = [has_level(column, level) for level, _ in _named_weights(asked)]
    if sides and np.sum(sides, axis=0).max() > 1:
        raise ValueError(f"The contrast compares {asked[1]!r} with itself. Name two different levels.")
    return sides


def weighted_groups(column: pd.Series, asked: Asked) -> Factor:
    """The factor of named levels. One level alone is set against all the other samples, as one group."""
    named = _named_weights(asked)
    if len(named) == 1:
        codes = has_level(column, named[0][0]).astype(np.intp)
        return replace(Factor.of_groups(column), codes=codes, weights=np.array([-1.0, 1.0]))
    factor, weights = Factor.of_groups(column), np.zeros(len(named))
    for level, weight in named:
        weights[levels_of(column)[0][has_level(column, level)]] = weight
    return replace(factor, weights=weights - weights.mean())


def whole_annotation(column: pd.Series, beside: list[Factor]) -> Factor:
    """Groups, or a trend if it is numeric. In an interaction, numbers that replicate each cell are groups."""
    if not is_numeric(column):
        return Factor.of_groups(column)
    groups, others = Factor.of_groups(column), [other.codes for other in beside if other.codes is not None]
    if others and groups.codes is not None:
        counts = np.bincount(crossed(groups.codes, *others))
        if counts.min() > 1 and len(counts) == groups.n_groups * (crossed(*others).max() + 1):
            return groups
    return Factor.of_numbers(column)
