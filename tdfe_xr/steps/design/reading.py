"""A model's terms, from keywords, a formula and a tensor's modes alike."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.messages import listing
from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.linear.columns import crossed, determines
from tdfe_xr.steps.design import comparison, units
from tdfe_xr.steps.design.formula import Expression, parsed
from tdfe_xr.steps.design.question import Question
from tdfe_xr.steps.design.terms import Factor, Term, expanded, margins, product
from tdfe_xr.steps.labelled.labels import column_of, is_numeric, levels_of
from tdfe_xr.steps.labelled.roles import Roles, names_ids


class Samples(NamedTuple):
    """All samples: their annotations, the modes' roles, their loadings, and which of them may take part."""

    table: pd.DataFrame
    roles: Roles
    loadings: np.ndarray
    present: np.ndarray


@dataclass
class Reading:
    """A question as terms, over the ``samples`` that take part.

    The ``contrasts`` are the columns of the ``tested`` term, or a component if that is empty. ``compared``
    numbers the tested labels. Whatever else differs between the groups of the ``known`` annotations is
    modelled too, where that leaves replicates, so that it is taken neither for noise nor for a hidden factor.
    """

    table: pd.DataFrame
    samples: np.ndarray
    loadings: np.ndarray
    contrasts: np.ndarray
    tested: Term = ()
    compared: np.ndarray | None = None
    terms: list[Term] = field(default_factory=list)
    block: str | None = None
    known: list[str] = field(default_factory=list)
    varying: list[str] = field(default_factory=list)  # the modes along which a component varies

    @property
    def labels(self) -> np.ndarray:
        """A number for each distinct value of the tested labels."""
        if self.compared is not None:
            return self.compared
        return np.unique(self.contrasts.round(12), axis=0, return_inverse=True)[1].ravel()

    @property
    def are_groups(self) -> bool:
        return bool(self.tested) and all(factor.codes is not None for factor in self.tested)

    def complete(self, name: str, what: str = "Covariate") -> pd.Series:
        """An annotation that every sample has."""
        column = column_of(self.table, name)
        if column.isna().any():
            raise ValueError(
                f"{what} {name!r} is missing for sample {listing(self.table.index[column.isna()])}. "
                "Fill it in, or drop the sample."
            )
        return column


def read_contrast(question: Question, samples: Samples) -> Reading:
    """The terms of a question about annotations."""
    asked = comparison.asked_of(question, samples.table)
    if not asked:
        raise ValueError(f"The design {question.design!r} has no term to test. Add one, or give contrast=.")
    used = comparison.compared_samples(asked, question.within, samples.table, samples.present)
    table, written = samples.table[used], parsed(question.design or "")
    tested: list[Factor] = []
    for part in asked:
        tested.append(_tested_factor(part, table, written, tested))
    names = [name for factor in tested for name in factor.annotations]
    compared = crossed(*(_labels_of(factor, table) for factor in tested))
    contrasts = product([factor.tested() for factor in tested])
    reading = Reading(table, np.flatnonzero(used), samples.loadings[used], contrasts, tuple(tested), compared)
    reading.known = names if question.design is None else []  # a formula says what the shape is
    return _with_terms(reading, question, samples, names, written)


def read_direction(question: Question, choice: Choice, samples: Samples) -> Reading:
    """The terms of a test along chosen vectors."""
    used = comparison.compared_samples([], question.within, samples.table, samples.present)
    contrasts = as_contrasts(choice.comparisons[used])
    loadings = samples.loadings if used.all() else samples.loadings[used]
    reading = Reading(samples.table[used], np.flatnonzero(used), loadings, contrasts)
    reading.varying = choice.varying
    reading.known = [mode for mode in choice.varying if samples.roles.get(mode) == schema.FACTOR]
    compared = [*choice.varying, *question.within]
    return _with_terms(reading, question, samples, compared, parsed(question.design or ""))


def as_contrasts(directions: np.ndarray) -> np.ndarray:
    """Centred, and if there is one, scaled so that the effect is its high side less its low side."""
    contrasts = directions - directions.mean(axis=0)
    if not len(contrasts) or not np.ptp(contrasts, axis=0).all():
        raise ValueError("The component is the same in all of these samples. Name another, or other samples.")
    if contrasts.shape[1] > 1:
        return contrasts
    return contrasts * np.abs(contrasts).sum() / (2 * (contrasts**2).sum())


def _labels_of(factor: Factor, table: pd.DataFrame) -> np.ndarray:
    if factor.codes is not None:
        return factor.codes
    return crossed(*(levels_of(table[name])[0] for name in factor.annotations))


def _in_formula(column: pd.Series) -> Factor:
    is_trend = is_numeric(column) and not (names_ids(str(column.name)) and units.are_whole(column))
    return Factor.of_numbers(column) if is_trend else Factor.of_groups(column)


def _tested_factor(
    part: comparison.Asked | Expression,
    table: pd.DataFrame,
    written: list[tuple[Expression, ...]],
    beside: list[Factor],
) -> Factor:
    if not isinstance(part, Expression) and len(part) > 1:
        return comparison.weighted_groups(table[part[0]], part)
    expressions, names = [part], comparison.annotations_of(part)
    if not isinstance(part, Expression) or part.is_name:  # it stands for all that the formula makes of it
        expressions = list({e.text: e for term in written for e in term if e.annotations == names}.values())
    if not expressions:
        return comparison.whole_annotation(table[names[0]], beside)
    found = [
        e.evaluated(table, lambda name: _in_formula(table[name]))
        for e in expressions
        if isinstance(e, Expression)
    ]
    if len(found) == 1:
        return found[0]
    numbers = np.hstack([factor.tested() for factor in found])
    return Factor(" + ".join(factor.name for factor in found), names, numbers=numbers)


def _with_terms(
    reading: Reading,
    question: Question,
    samples: Samples,
    compared: list[str],
    written: list[tuple[Expression, ...]],
) -> Reading:
    reading.block = question.block or None
    if reading.block:
        reading.complete(reading.block, "Block")
    terms = [*margins(reading.tested), *_mode_terms(reading, samples.roles, compared)]
    terms += [(_covariate(reading, name, samples.table),) for name in question.covariates]
    terms += [tuple(dict.fromkeys(_factor_of(reading, part) for part in term)) for term in written]
    reading.terms = expanded(terms)
    return reading


def _factor_of(reading: Reading, part: Expression) -> Factor:
    for name in part.annotations:
        reading.complete(name)
    for factor in reading.tested:
        # A part of the tested curve, such as I(time ** 2), leaves the rest of it as a covariate.
        is_whole = factor.codes is not None or part.text in factor.name.split(" + ")
        if part.annotations == factor.annotations and is_whole:
            return factor
    return part.evaluated(reading.table, lambda name: _in_formula(reading.table[name]))


def _covariate(reading: Reading, name: str, whole_table: pd.DataFrame) -> Factor:
    column = reading.complete(name)
    if any(name in factor.annotations for factor in reading.tested):
        raise ValueError(
            f"Covariate {name!r} is confounded with the contrast: it is what the contrast tests."
        )
    groups = Factor.of_groups(column)
    if not is_numeric(column):
        return groups
    assert groups.codes is not None
    if units.are_ids(column, whole_table[name], reading.loadings, reading.contrasts):
        if determines(groups.codes, reading.labels):
            could_be = units.are_replicates(name, groups.codes, reading.labels, reading.are_groups)
        else:
            could_be = groups.n_groups + reading.contrasts.shape[1] < len(column)
        if could_be or names_ids(name):
            return groups
    return Factor.of_numbers(column)


def _mode_terms(reading: Reading, roles: Roles, compared: list[str]) -> list[Term]:
    """A tensor's other modes. Its replicate is the block, and where each has every label, a fixed one."""
    terms: list[Term] = []
    factors: list[Factor] = []
    for mode, role in roles.items():
        if mode in compared or role == schema.UNPAIRED or mode == reading.block:
            continue
        factor = Factor.of_groups(reading.table[mode])
        assert factor.codes is not None
        is_nested = determines(factor.codes, reading.labels)
        if role == schema.FACTOR:
            reading.known += [mode] if reading.known else []
            factors += [] if is_nested else [factor]
        elif role == schema.PAIRED or is_nested:
            reading.block = reading.block or mode
            cells = crossed(factor.codes, reading.labels).max() + 1
            is_whole = cells == factor.n_groups * (reading.labels.max() + 1) or reading.block != mode
            terms += [(factor,)] if is_whole and not is_nested else []
        else:
            terms.append((factor,))
    if len(factors) > 1:
        cells = crossed(*(factor.codes for factor in factors if factor.codes is not None))
        if not determines(cells, reading.labels):
            names = tuple(factor.name for factor in factors)
            factors = [Factor(" x ".join(names), names, codes=cells)]
    return [*terms, *((factor,) for factor in factors)]
