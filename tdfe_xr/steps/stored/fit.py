"""A result as one typed object, which a step reads once and hands down."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import Rows
from tdfe_xr.engine.checksums import PROBES, Checksums, Sums
from tdfe_xr.methods.factorize import Decomposed, Preparation
from tdfe_xr.methods.interface import METHODS, Method
from tdfe_xr.methods.transform import GIVEN, RATIOS, Transform
from tdfe_xr.steps.labelled.labels import sample_table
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
        return Decomposed(self.rows, has_signal, self.loadings, self.transform, preparation, sums)

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        """Every unit vector of each sample mode."""
        modes, roots = list(map(str, self.x.dims[1:])), [self.loadings]
        if len(modes) > 1:
            tensor = self.loadings.reshape(*self.x.shape[1:], -1)
            roots = hosvd.mode_roots(tensor, [self._label_ranks(mode) for mode in modes])
        return dict(zip(modes, map(hosvd.unit_columns, roots), strict=True))

    def _label_ranks(self, mode: str) -> np.ndarray | None:
        """Each label's alphabetical place, which breaks ties in signs whatever order the samples have."""
        labels = self.x.coords.variables.get(mode)
        return None if labels is None else np.argsort(np.argsort(labels.values.astype(str)))
