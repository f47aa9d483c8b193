"""A decomposition on some of the features, and its rotation."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import Tile, map_rows
from tdfe_xr.engine.lazy import compute
from tdfe_xr.messages import check_choice, warn
from tdfe_xr.methods.components.varimax import varimax
from tdfe_xr.methods.factorize import Preparation
from tdfe_xr.steps.labelled.labels import annotations, column_of
from tdfe_xr.steps.labelled.roles import grid_of, unit_mode
from tdfe_xr.steps.stored import state

Features: TypeAlias = int | str | np.ndarray | pd.Series | xr.DataArray | list[bool] | None
Rotation = Literal["varimax"] | None
_FEWEST_FEATURES = 3


def _check_calibrated(option: str, method: str) -> None:
    if method == schema.PUBLISHED:
        raise ValueError(
            f"{option}= is no part of the published recipe. Leave it out, or use method='calibrated'."
        )


def check_rotation(rotation: Any, method: str) -> None:
    check_choice("rotation", rotation, (None, "varimax"))
    if rotation is not None:
        _check_calibrated("rotation", method)


def mask_of(
    x: xr.DataArray,
    features: Features,
    method: str,
    has_signal: np.ndarray,
    variation: Callable[[], np.ndarray],
) -> np.ndarray | None:
    """The features to decompose, of those that have signal. None stands for all."""
    if features is None:
        return None
    _check_calibrated("features", method)
    if isinstance(features, int | np.integer) and not isinstance(features, bool):
        mask = np.zeros(len(x), bool)
        mask[np.argsort(-np.where(has_signal, variation(), -1), kind="stable")[: max(int(features), 0)]] = (
            True
        )
    else:
        mask = _given_mask(x, features)
    if (count := np.count_nonzero(mask := mask & has_signal)) < _FEWEST_FEATURES:
        raise ValueError(f"features= leaves {count} features with signal, which is too few to decompose.")
    return mask


def _given_mask(x: xr.DataArray, given: Any) -> np.ndarray:
    dim = str(x.dims[0])
    if isinstance(given, str):
        given = column_of(annotations(x, [dim]), given, "feature").to_numpy()
    elif isinstance(given, xr.DataArray):
        given = given.to_series()
    if isinstance(given, pd.Series) and dim in x.indexes and not given.index.equals(x.indexes[dim]):
        given = (
            given[~given.index.duplicated()].reindex(x.indexes[dim])
            if given.index.isin(x.indexes[dim]).any()
            else given
        )
    values = pd.Series(np.ravel(given)).convert_dtypes()
    if len(values) != len(x) or not pd.api.types.is_bool_dtype(values):
        raise ValueError(
            f"features= takes a number, or True or False for each of the {len(x):,} features, or the name "
            "of an annotation that has those. For a list of ids, pass x.feature.isin(ids)."
        )
    return values.to_numpy(bool, na_value=False)


def variation_among_replicates(x: xr.DataArray, preparation: Preparation, present: np.ndarray) -> np.ndarray:
    """Each feature's. A tensor's most variable features are then not its cell types' markers."""
    cells = [part[present[part]] for part in grid_of(x, unit_mode(x)).T]
    measure = partial(_variation, preparation, [part for part in cells if len(part)])
    return compute(map_rows(state.rows_of(x), measure, 1, "Finding variable features"), "Reading")[:, 0]


def _variation(preparation: Preparation, parts: list[np.ndarray], tile: Tile) -> np.ndarray:
    values = preparation(tile)[0]
    return np.sum([values[:, cells].var(axis=1, keepdims=True) * len(cells) for cells in parts], axis=0)


def rotation_of(
    vectors: np.ndarray,
    above_noise: np.ndarray,
    rows: Callable[[np.ndarray], np.ndarray],
    explained: Callable[[np.ndarray], np.ndarray],
) -> dict[str, Any]:
    """What a decomposition records of its rotation. The turned components are in order of their variance."""
    if len(places := np.flatnonzero(above_noise)) < 2:
        warn(f"Nothing was rotated, because {len(places)} components exceed noise and a rotation takes 2.")
        return {"rotation": "varimax", "rotated": []}
    turn = varimax(rows(vectors[:, places]), vectors[:, places])
    turn = turn[:, np.argsort(-explained(vectors[:, places] @ turn), kind="stable")]
    turn *= hosvd.signs(vectors[:, places] @ turn)
    return {"rotation": "varimax", "rotated": places.tolist(), "rotation_matrix": turn.tolist()}
