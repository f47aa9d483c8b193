"""A result as one typed object, which a step reads once and hands down."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import Rows, Tile
from tdfe_xr.engine.checksums import PROBES, Checksums, Sums
from tdfe_xr.methods.components.completion import Completion, complete, mode_gram
from tdfe_xr.methods.factorize import Decomposed, Preparation
from tdfe_xr.methods.interface import METHODS, Method
from tdfe_xr.methods.transform import GIVEN, RATIOS, Transform
from tdfe_xr.steps.labelled.labels import design_table, sample_table
from tdfe_xr.steps.labelled.roles import grid_of, unit_mode
from tdfe_xr.steps.stored import state


class Fit:
    """What `decompose` left in ``dataset``. Per-sample arrays are in the order of the flattened data."""

    def __init__(self, dataset: xr.Dataset) -> None:
        self.dataset = dataset
        self.entry = state.after(dataset, schema.DECOMPOSE)
        self.method: Method = METHODS[self.entry["method"]]
        self.x: xr.DataArray = dataset[schema.DATA]
        self.per_sample = {
            name: state.flat(dataset, name) for name in schema.PER_SAMPLE if name in dataset.data_vars
        }
        self.present: np.ndarray = self.per_sample[schema.PRESENT]
        self.loadings: np.ndarray = self.per_sample[schema.LOADINGS]
        self.is_truncated = schema.UNEXPLAINED in self.per_sample  # to its leading components
        self.unit_mode = unit_mode(self.x)
        self.memo: dict[Any, Any] = {}  # what several questions of one step share

    def alone(self) -> "Fit":
        """A copy to hold in ``memo``, where the fit itself would make a cycle that keeps the data alive."""
        other = copy(self)
        other.memo = {}
        return other

    @classmethod
    def fresh(cls, dataset: xr.Dataset) -> "Fit":
        """The fit, unless it was cut after it was decomposed."""
        state.check_fresh(dataset)
        return cls(dataset)

    @cached_property
    def rows(self) -> Rows:
        """The data for a scoring pass, which then refuses values that are not those decomposed."""
        rows, stored = state.rows_of(self.x), self.per_sample.get(schema.CHECKSUM)
        if stored is None:  # saved by version 0.1.0
            return rows
        gaps = self.entry["n_nan"] + len(self.x) * np.count_nonzero(~self.present)
        probes, expected = stored[:, :PROBES].astype(self.entry["precision"]), Sums(stored[:, PROBES:], gaps)
        x = self.x  # not self, which would be a cycle that keeps the data alive
        return replace(rows, checksums=Checksums(probes, expected, lambda: sample_table(x).index))

    @cached_property
    def transform(self) -> Transform:
        """The scale on which the values are compared."""
        entry = self.entry
        # Version 0.1.0 did not record whether levels are percentages, but each sample's mean level shows it.
        full_level = entry.get("full_level") or (100.0 if self._mean_level() > 1 else 1.0)
        source = entry.get("size_factors_from", GIVEN if entry["size_factors_given"] else RATIOS)
        return Transform(
            entry["kind"], self.per_sample[schema.SIZE_FACTOR], entry["unit"], full_level, source
        )

    def _mean_level(self) -> float:
        """The highest of the samples' means. A layer's features were centred, which leaves their scatter."""
        scatter = (
            np.abs(self.loadings).max() / np.sqrt(len(self.x)) if schema.SAMPLE_SUM in self.dataset else 0
        )
        return float(max(self.per_sample[schema.SAMPLE_MEAN].max(), scatter))

    @cached_property
    def arrays(self) -> Decomposed:
        """The fit without its labels, as the methods take it."""
        transform = self.transform if self.method.transforms else None
        complete = self.entry["n_missing"] == 0 and bool(self.present.all())
        mean, scale = self.per_sample[schema.SAMPLE_MEAN], self.per_sample[schema.SAMPLE_SCALE]
        preparation = Preparation(transform, self.entry["centred_features"], mean, scale, complete)
        has_signal, sums = (
            self.dataset.variables[schema.HAS_SIGNAL].values,
            self.per_sample.get(schema.SAMPLE_SUM),
        )
        return Decomposed(
            self.rows, has_signal, self.loadings, self.transform, preparation, sums, self.is_truncated
        )

    @cached_property
    def table(self) -> pd.DataFrame:
        """The samples' annotations."""
        return design_table(self.x)

    @cached_property
    def decomposed(self) -> np.ndarray:
        """The features that the components were found in."""
        name = schema.DECOMPOSED if schema.DECOMPOSED in self.dataset.data_vars else schema.HAS_SIGNAL
        return self.dataset.variables[name].values

    @cached_property
    def completion(self) -> Completion | None:
        """What fills a tensor's absent cells. The published method leaves them at 0."""
        if self.x.ndim < 3 or self.present.all() or not self.entry.get("fills_absent"):
            return None
        return complete(self.loadings @ self.loadings.T, grid_of(self.x, self.unit_mode), self.present)

    @cached_property
    def filled_loadings(self) -> np.ndarray:
        return self.loadings if self.completion is None else self.completion.filled(self.loadings)

    @property
    def cells_of(self) -> Callable[[Tile], np.ndarray]:
        """What turns a tile into the values that the components are of. Other rows are 0."""
        return partial(_cells, self.arrays.preparation, self.decomposed, self.completion)

    @cached_property
    def roots(self) -> dict[str, np.ndarray]:
        """Each sample mode's singular vectors times their values, before any rotation."""
        modes = list(map(str, self.x.dims[1:]))
        if len(modes) == 1:
            return {modes[0]: self.loadings}
        ranks = [self._label_ranks(mode) for mode in modes]
        if self.completion is None:
            return dict(
                zip(modes, hosvd.mode_roots(self.loadings.reshape(*self.x.shape[1:], -1), ranks), strict=True)
            )
        gram = self.completion.expected(self.loadings @ self.loadings.T)
        roots = [hosvd.gram_root(mode_gram(gram, grid_of(self.x, mode))) for mode in modes]
        return {
            mode: root * hosvd.signs(root, rank) for mode, root, rank in zip(modes, roots, ranks, strict=True)
        }

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        """Every unit vector of each sample mode."""
        vectors = {mode: hosvd.unit_columns(root) for mode, root in self.roots.items()}
        return vectors | {self.unit_mode: turned(vectors[self.unit_mode], self.entry)}

    @property
    def sample_scores(self) -> np.ndarray:
        """The samples on the feature components. A matrix's are rotated with its sample vectors."""
        if self.x.ndim > 2 or not self.entry.get("rotated"):
            return self.loadings
        vectors = self.vectors[self.unit_mode]
        return vectors * hosvd.lengths(self.loadings.T @ vectors)

    def _label_ranks(self, mode: str) -> np.ndarray | None:
        """Each label's alphabetical place, which breaks ties in signs whatever order the samples have."""
        labels = self.x.coords.variables.get(mode)
        return None if labels is None else np.argsort(np.argsort(labels.values.astype(str)))


def turned(vectors: np.ndarray, entry: dict[str, Any]) -> np.ndarray:
    """The replicates' vectors after the rotation that a decomposition records, if any."""
    if places := entry.get("rotated"):
        vectors = vectors.copy()
        vectors[:, places] = vectors[:, places] @ np.array(entry["rotation_matrix"])
    return vectors


def _cells(
    preparation: Preparation, decomposed: np.ndarray, completion: Completion | None, tile: Tile
) -> np.ndarray:
    values = np.nan_to_num((preparation(tile)[0] - preparation.mean) / preparation.scale, copy=False)
    values[~decomposed[tile.start : tile.start + len(values)]] = 0
    return values if completion is None else completion.filled(values.T).T
