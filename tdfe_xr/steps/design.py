"""From a question about annotations to the columns of a linear model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import listing
from tdfe_xr.numerics.linear import Model, basis, residual
from tdfe_xr.steps.labels import column_of, has_level, is_numeric, levels_of


@dataclass(frozen=True)
class Question:
    """What `optimize_sd` was asked, in one form."""

    contrast: tuple[Any, ...] | None
    component: Any
    within: dict[str, Any]
    covariates: list[str]

    @classmethod
    def of(
        cls, contrast: Any, component: Any, within: Mapping[str, Any] | None, covariates: Any
    ) -> "Question":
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
        names = (
            [covariates] if isinstance(covariates, str) else list(() if covariates is None else covariates)
        )
        return cls(contrast, component, within, names)


def mode_roles(x: xr.DataArray) -> dict[str, str | None]:
    """Each sample mode of a tensor, with the role that fold gave it. A matrix has none."""
    coords = x.coords.variables
    modes = x.dims[1:] if x.ndim > 2 else ()
    return {str(dim): coords[dim].attrs.get(schema.ROLE) if dim in coords else None for dim in modes}


def contrast_model(
    table: pd.DataFrame, roles: Mapping[str, str | None], present: np.ndarray, question: Question
) -> Model:
    """The model for a contrast. Only the samples that it compares take part."""
    assert question.contrast is not None
    name, *levels = question.contrast
    column = column_of(table, name)
    used = present & column.notna().to_numpy()
    for other, level in question.within.items():
        used &= has_level(column_of(table, other), level)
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

    cells = [name]
    if sides:
        tested = sides[0][used][:, None].astype(float)
    elif is_numeric(column):
        tested = column.to_numpy(float)[:, None]
        cells = cells if column.value_counts().min() > 1 else []
    else:
        tested = _indicators(table[used], [name])[:, 1:]
    return _model(table, roles, used, tested, cells, [name], question.covariates)


def direction_model(
    table: pd.DataFrame,
    roles: Mapping[str, str | None],
    present: np.ndarray,
    directions: np.ndarray,
    varying: Sequence[str],
    covariates: Sequence[str],
) -> Model:
    """The model for directions in sample space, which differ along the modes ``varying``."""
    tested = directions[present] - directions[present].mean(axis=0)
    if tested.shape[1] == 1:
        # Scaled so that the effect is the direction's high side less its low side.
        tested = tested * np.abs(tested).sum() / (2 * (tested**2).sum())
    cells = [mode for mode in varying if roles.get(mode) == schema.FACTOR]
    return replace(_model(table, roles, present, tested, cells, varying, covariates), is_fitted=True)


def _model(
    table: pd.DataFrame,
    roles: Mapping[str, str | None],
    used: np.ndarray,
    tested: np.ndarray,
    cells: Sequence[str],
    compared: Sequence[str],
    covariates: Sequence[str],
) -> Model:
    """Account for the other modes and the covariates.

    Whatever else differs between ``cells`` is modelled too, where that leaves replicates, so that it
    is taken neither for noise nor for a hidden factor.
    """
    table, samples = table[used], np.flatnonzero(used)
    others = [mode for mode, role in roles.items() if mode not in compared and role != schema.UNPAIRED]
    nested = [mode for mode in others if _is_confounded(tested, _indicators(table, [mode]))]
    units = [mode for mode in nested if roles[mode] != schema.FACTOR]
    others = [mode for mode in others if mode not in nested]
    factors = [mode for mode in others if roles[mode] != schema.PAIRED]
    crossed = _indicators(table, factors)
    if _is_confounded(tested, crossed):
        units, factors, crossed = [], [], _indicators(table, [])
    pool = None
    if units:
        # The comparison is between donors, so a donor's samples are one observation, not several.
        pool = _indicators(table, units[:1])
        pool = pool if pool.shape[1] < len(table) else None
    columns = [crossed, *(_indicators(table, [mode]) for mode in others if mode not in factors)]
    nuisance = _with_covariates(table, np.hstack(columns), tested, covariates)

    known = [mode for mode in roles if roles[mode] == schema.FACTOR and mode not in compared]
    extra = residual(
        _indicators(table, [*cells, *known] if cells else []), basis(np.hstack([crossed, tested]))
    )
    grouping = [
        name for name in covariates if not is_numeric(table[name]) or table[name].value_counts().min() > 1
    ]
    blocks = _cells(table, [*others, *grouping])
    if pool is not None:
        blocks = pool.sum(axis=0).astype(int)
        nuisance, tested, extra = ((pool / pool.sum(axis=0)).T @ part for part in (nuisance, tested, extra))
    nuisance, full = basis(nuisance), basis(np.hstack([nuisance, extra]))
    if full.shape[1] + tested.shape[1] < len(tested) and not _is_confounded(tested, full):
        nuisance = full
    return Model(samples, nuisance, tested, blocks, pool)


def _with_covariates(
    table: pd.DataFrame, nuisance: np.ndarray, tested: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    for name in names:
        column = column_of(table, name)
        if column.isna().any():
            raise ValueError(
                f"Covariate {name!r} is missing for sample {listing(table.index[column.isna()])}. "
                "Fill it in, or drop the sample."
            )
        columns = _indicators(table, [name])
        if is_numeric(column):
            values = column.to_numpy(float)
            # Whole numbers that all repeat are ids, such as patient 1, 2, 3. Groups cover a trend too.
            grouped = np.hstack([nuisance, columns])
            are_ids = (values == np.rint(values)).all() and columns.sum(axis=0).min() > 1
            if (
                not are_ids
                or _is_confounded(tested, grouped)
                or basis(grouped).shape[1] + tested.shape[1] >= len(table)
            ):
                columns = ((values - values.mean()) / (values.std() or 1.0))[:, None]
        nuisance = np.hstack([nuisance, columns])
        if _is_confounded(tested, nuisance):
            raise ValueError(
                f"Covariate {name!r} is confounded with the contrast, so their effects cannot be told apart. "
                "Leave it out, or add samples that separate them."
            )
    return nuisance


def _cells(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """A number for each combination of these annotations' levels."""
    cells = np.zeros(len(table), dtype=np.intp)
    for name in names:
        codes, levels = levels_of(table[name])
        cells = np.unique(cells * len(levels) + codes, return_inverse=True)[1]
    return cells


def _indicators(table: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """One column for each combination of these annotations' levels; for no annotation, a constant."""
    cells = _cells(table, names)
    return (cells[:, None] == np.arange(cells.max() + 1)).astype(float)


def _is_confounded(tested: np.ndarray, nuisance: np.ndarray) -> bool:
    return basis(residual(basis(tested - tested.mean(axis=0)), basis(nuisance))).shape[1] < tested.shape[1]
