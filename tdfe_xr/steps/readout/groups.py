"""The groups that a result compares, and each feature's mean in them."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns, Rows, Tile, scan
from tdfe_xr.messages import StaleFit, TdfeWarning, inform, kept_warnings
from tdfe_xr.methods.transform import Transform
from tdfe_xr.steps.design import Question
from tdfe_xr.steps.design.reading import Reading, Samples, read_contrast
from tdfe_xr.steps.labelled.labels import has_level, levels_of
from tdfe_xr.steps.labelled.roles import mode_roles
from tdfe_xr.steps.readout.values import transformed
from tdfe_xr.steps.stored import marks, state
from tdfe_xr.steps.stored.fit import Fit

MOST_GROUPS = 64


def reading_of(fit: Fit) -> Reading | None:
    """The samples and terms of the contrast that was tested; None for a component."""
    question = Question.from_record(state.after(fit.dataset, schema.OPTIMIZE_SD))
    if question.contrast is None and (question.design is None or question.component is not None):
        return None
    marks.check_labels(fit)
    with warnings.catch_warnings(), kept_warnings():  # optimize_sd has given them
        warnings.simplefilter("ignore", TdfeWarning)
        return read_contrast(question, Samples(fit.table, mode_roles(fit.x), fit.loadings, fit.present))


def compared_groups(fit: Fit) -> pd.Series | None:
    """Each sample's group, as categories; NaN if it was not compared. None where there are no groups."""
    if state.is_cut(fit.dataset)[1]:
        return None
    try:
        reading = reading_of(fit)
    except ValueError:
        inform("The samples' annotations changed after optimize_sd, so the compared groups are not known.")
        return None
    if reading is None or not reading.are_groups:
        return None
    asked = state.after(fit.dataset, schema.OPTIMIZE_SD)
    alone = {
        part[0]: part[1] for part in (asked["contrast"], asked.get("interaction")) if part and len(part) == 2
    }
    names = [name for factor in reading.tested for name in factor.annotations]
    parts = [_labels(reading.table[name], alone.get(name)) for name in names]
    cells, codes = np.unique(np.column_stack([own for own, _ in parts]), axis=0, return_inverse=True)
    labels = ["_".join(texts[at] for at, (_, texts) in zip(cell, parts, strict=True)) for cell in cells]
    if len(set(labels)) < len(labels):  # as "a_b" with "c", and "a" with "b_c"
        labels = [f"{label}_{number}" for number, label in enumerate(labels, 1)]
    placed = np.full(len(fit.present), -1)
    placed[reading.samples] = codes.ravel()
    return pd.Series(pd.Categorical.from_codes(placed, labels), fit.table.index, name=", ".join(names))


def _labels(column: pd.Series, alone: object) -> tuple[np.ndarray, list[str]]:
    if alone is not None and not isinstance(alone, dict) and column.nunique() > 2:
        return (~has_level(column, alone)).astype(int), [str(alone), f"not_{alone}"]
    codes, levels = levels_of(column)
    if pd.api.types.is_bool_dtype(column):
        return codes, ["not_" * (not level) + str(column.name) for level in levels]
    return codes, [f"{level:g}" if isinstance(level, float) else str(level) for level in levels]


def group_means(fit: xr.Dataset, rows: np.ndarray | None) -> dict[str, np.ndarray]:
    """Each group's mean of the transformed values, in these rows or in all."""
    read = Fit(fit)
    groups = compared_groups(read)
    if groups is None or len(labels := groups.cat.categories) > MOST_GROUPS:
        return {}
    if not state.is_cut(fit)[0]:
        try:
            marks.check_values(read)
        except StaleFit:
            inform("The values changed after decompose, so the table has no means of the groups.")
            return {}
    data = state.rows_of(read.x)
    if rows is not None:
        data = Rows(data.values[rows], None if data.depth is None else data.depth[rows])
    specs = dict.fromkeys(map(schema.group_mean, labels), data.float_dtype)
    if not data.shape[0]:
        return {name: np.empty(0, dtype) for name, dtype in specs.items()}
    members = (groups.cat.codes.to_numpy() == np.arange(len(labels))[:, None]).astype(float)
    visit = partial(_store_means, read.transform, members, list(specs))
    return scan(data, visit, specs, label="Group means").columns


def _store_means(
    transform: Transform, members: np.ndarray, names: list[str], tile: Tile, out: Columns
) -> None:
    values, counts = transformed(transform, tile), members.sum(axis=1, keepdims=True)
    if tile.depth is not None and transform.kind == schema.METHYLATION:
        reads = np.where(np.isnan(values), 0.0, tile.depth)
        values, counts = np.nan_to_num(values, copy=False) * reads, members @ reads.T
    elif np.isnan(values.sum()):
        gaps = np.isnan(values)
        values[gaps], counts = 0, members @ ~gaps.T
    for name, means in zip(names, members @ values.T / np.where(counts > 0, counts, np.nan), strict=True):
        out[name][:] = means
