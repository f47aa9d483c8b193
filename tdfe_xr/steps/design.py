"""From a question about annotations to the columns of a linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import listing
from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.linear import Model, basis, extended, residual
from tdfe_xr.steps import duplicates
from tdfe_xr.steps.labelled.labels import (
    column_of,
    design_table,
    has_level,
    is_numeric,
    levels_of,
    warn_of_unlabelled,
)
from tdfe_xr.steps.stored.fit import Fit

Contrast = str | Sequence[Any]
Component = int | Sequence[int] | Mapping[str, int | Sequence[int]]
Roles = Mapping[str, str | None]


@dataclass(frozen=True)
class Question:
    """What `optimize_sd` was asked, in one form."""

    contrast: tuple[Any, ...] | None
    component: Any
    within: dict[str, Any]
    covariates: list[str]

    @classmethod
    def of(cls, contrast: Any, component: Any, within: Any, covariates: Any) -> "Question":
        if contrast is not None and component is not None:
            raise ValueError("Give contrast= or component=, not both.")
        if within is not None and not isinstance(within, Mapping):
            raise ValueError(f"within takes a mapping, such as {{'tissue': 'liver'}}, not {within!r}.")
        within = dict(within or {})
        if contrast is None and within:
            if component is not None:
                raise ValueError("within= goes with contrast=. With component=, name a vector for that mode.")
            contrast = within.popitem()  # alone, it asks for what is specific to that level
        if contrast is not None:
            contrast = tuple(contrast) if isinstance(contrast, tuple | list) else (contrast,)
            if not 1 <= len(contrast) <= 3:
                raise ValueError("A contrast is 'column', ('column', 'a') or ('column', 'a', 'b').")
        if isinstance(covariates, str):
            covariates = [covariates]
        return cls(contrast, component, within, [] if covariates is None else list(covariates))


def model_for(fit: Fit, question: Question, choice: Choice | None = None) -> Model | None:
    """The linear model of a contrast, or else of chosen vectors. Constant vectors have none."""
    if question.contrast is not None:
        build = partial(_contrast_model, question)
    elif choice is not None and choice.varying:
        build = partial(_direction_model, choice, question.covariates)
    else:
        return None
    table, roles = design_table(fit.x), _mode_roles(fit.x)
    model = build(table, roles, fit.present)
    copies = duplicates.surplus(fit, model.samples)
    return build(table, roles, fit.present & ~copies) if copies.any() else model


def _mode_roles(x: xr.DataArray) -> Roles:
    """Each sample mode of a tensor, with the role that fold gave it. A matrix has none."""
    coords = x.coords.variables
    modes = x.dims[1:] if x.ndim > 2 else ()
    return {str(dim): coords[dim].attrs.get(schema.ROLE) if dim in coords else None for dim in modes}


def _contrast_model(question: Question, table: pd.DataFrame, roles: Roles, present: np.ndarray) -> Model:
    """The model for a contrast. Only the samples that it compares take part."""
    assert question.contrast is not None
    name, *levels = question.contrast
    column = column_of(table, name)
    used = present.copy()
    for other, level in question.within.items():
        warn_of_unlabelled(column_of(table, other)[used])
        used &= has_level(table[other], level)
    warn_of_unlabelled(column[used])
    used &= column.notna().to_numpy()
    sides = [has_level(column, level) for level in levels]
    if len(sides) == 2:
        if (sides[0] == sides[1]).all():
            raise ValueError(f"The contrast compares {levels[0]!r} with itself. Name two different levels.")
        used &= sides[0] | sides[1]
    column = column[used]
    if column.nunique() < 2 or not all(side[used].any() for side in sides):
        where = f" within {question.within}" if question.within else ""
        raise ValueError(
            f"There is nothing to compare: the samples{where} have {name!r} of {listing(column.unique())}."
        )

    grouped_by = [name]
    if sides:
        contrasts = sides[0][used][:, None].astype(float)
    elif is_numeric(column):
        contrasts = column.to_numpy(float)[:, None]
        grouped_by = grouped_by if column.value_counts().min() > 1 else []
    else:
        contrasts = np.sign(_groups(table[used], [name])[:, 1:])
    return _model(table, roles, used, contrasts, grouped_by, [name], question.covariates)


def _direction_model(
    choice: Choice, covariates: Sequence[str], table: pd.DataFrame, roles: Roles, present: np.ndarray
) -> Model:
    """The model for the chosen directions in sample space."""
    directions, varying = choice.comparisons[present], choice.varying
    contrasts = directions - directions.mean(axis=0)
    if contrasts.shape[1] == 1:
        # Scaled so that the effect is the direction's high side less its low side.
        contrasts = contrasts * np.abs(contrasts).sum() / (2 * (contrasts**2).sum())
    grouped_by = [mode for mode in varying if roles.get(mode) == schema.FACTOR]
    return replace(_model(table, roles, present, contrasts, grouped_by, varying, covariates), is_fitted=True)


def _model(
    table: pd.DataFrame,
    roles: Roles,
    used: np.ndarray,
    contrasts: np.ndarray,
    grouped_by: Sequence[str],
    compared: Sequence[str],
    covariates: Sequence[str],
) -> Model:
    """Account for the other modes and the covariates.

    Whatever else differs between the groups of ``grouped_by`` is modelled too, where that leaves
    replicates, so that it is taken neither for noise nor for a hidden factor.
    """
    table, samples = table[used], np.flatnonzero(used)
    groups = {
        mode: _groups(table, [mode])
        for mode, role in roles.items()
        if mode not in compared and role != schema.UNPAIRED
    }
    # A mode that determines the tested columns cannot be a block too.
    nested = [mode for mode in groups if _is_confounded(contrasts, groups[mode])]
    others = [mode for mode in groups if mode not in nested]
    factors = [mode for mode in others if roles[mode] != schema.PAIRED]
    crossed = _groups(table, factors)
    if _is_confounded(contrasts, crossed):
        factors, crossed = [], _groups(table, [])
    parts = [crossed, *(groups[mode] for mode in others if mode not in factors)]
    nuisance = reduce(extended, sorted(parts, key=np.size, reverse=True))
    if _is_confounded(contrasts, nuisance):
        raise ValueError(
            f"The modes {listing(others)} together determine the contrast, so it cannot be told from them. "
            "Use the flat matrix, with the covariates that you mean."
        )
    nuisance = _with_covariates(table, nuisance, contrasts, covariates)

    known = [mode for mode in roles if roles[mode] == schema.FACTOR and mode not in compared]
    extra = residual(
        _groups(table, [*grouped_by, *known] if grouped_by else []), extended(crossed, _varying(contrasts))
    )
    grouping = [
        name for name in covariates if not is_numeric(table[name]) or table[name].value_counts().min() > 1
    ]
    blocks, pool = _group_codes(table, [*others, *grouping]), None
    units = [groups[mode] > 0 for mode in nested if roles[mode] != schema.FACTOR]
    if units and units[0].shape[1] < len(table):
        # The comparison is between donors, so a donor's samples are one observation, not several.
        pool = units[0].astype(float)
        nuisance, contrasts, extra = (
            (pool / pool.sum(axis=0)).T @ part for part in (nuisance, contrasts, extra)
        )
        nuisance, blocks = basis(nuisance), units[0].sum(axis=0)
    full = extended(nuisance, extra)
    if full.shape[1] + contrasts.shape[1] < len(contrasts) and not _is_confounded(contrasts, full):
        nuisance = full
    return Model(samples, nuisance, contrasts, blocks, pool)


def _with_covariates(
    table: pd.DataFrame, nuisance: np.ndarray, contrasts: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    for name in names:
        column = column_of(table, name)
        if column.isna().any():
            raise ValueError(
                f"Covariate {name!r} is missing for sample {listing(table.index[column.isna()])}. "
                "Fill it in, or drop the sample."
            )
        values = column.to_numpy(float) if is_numeric(column) else None
        # Whole numbers that all repeat are ids, such as patient 1, 2, 3. Groups cover a trend too.
        as_groups = values is None or ((values == np.rint(values)).all() and column.value_counts().min() > 1)
        wider = extended(_groups(table, [name]), nuisance) if as_groups else nuisance
        leaves_room = wider.shape[1] + contrasts.shape[1] < len(table) and not _is_confounded(
            contrasts, wider
        )
        if values is not None and not (as_groups and leaves_room):
            wider = extended(nuisance, _varying(values[:, None]))
        nuisance = wider
        if _is_confounded(contrasts, nuisance):
            raise ValueError(
                f"Covariate {name!r} is confounded with the contrast, so their effects cannot be told apart. "
                "Leave it out, or add samples that separate them."
            )
    return nuisance


def _group_codes(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """A number for each combination of these annotations' levels."""
    groups = np.zeros(len(table), dtype=np.intp)
    for name in names:
        codes, levels = levels_of(table[name])
        groups = np.unique(groups * len(levels) + codes, return_inverse=True)[1]
    return groups


def _groups(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """An orthonormal column for each combination of these annotations' levels; for none, a constant."""
    groups = _group_codes(table, names)
    return (groups[:, None] == np.arange(groups.max() + 1)) / np.sqrt(np.bincount(groups))


def _varying(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis for how the columns vary, whatever their units."""
    ranges = np.ptp(columns, axis=0)
    return basis((columns - columns.mean(axis=0)) / np.where(ranges > 0, ranges, np.inf))


def _is_confounded(contrasts: np.ndarray, nuisance: np.ndarray) -> bool:
    return basis(residual(_varying(contrasts), nuisance)).shape[1] < contrasts.shape[1]
