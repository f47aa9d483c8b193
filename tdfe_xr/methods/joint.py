"""Several layers as one decomposition, and the published scores along a pattern that they share.

``balanced`` layers each have a total variance of 1, and their vectors keep their lengths, so that weak
ones do not count as much as strong.
"""

from collections.abc import Mapping
from functools import partial
from typing import Literal, NamedTuple

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine import hosvd, strategies
from tdfe_xr.engine.blocks import map_rows
from tdfe_xr.engine.lazy import compute
from tdfe_xr.methods import published
from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.factorize import Decomposed
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.significance import Scores, score_together

Strategy = Literal["kernel", "stacked", "product", "summed"]


def join_samples(
    layers: Mapping[str, Decomposed], strategy: Strategy, rank: int, balanced: bool
) -> strategies.Joint:
    """Layers of the same samples."""
    loadings = [layer.loadings / _size(layer, balanced) for layer in layers.values()]
    if strategy == "stacked":
        leading = [w[:, :rank] for w in loadings]
        return strategies.stacked_samples(leading if balanced else list(map(hosvd.unit_columns, leading)))
    if strategy != "kernel":
        return (strategies.product_samples if strategy == "product" else strategies.summed_samples)(*loadings)
    if balanced:
        return strategies.kernel(loadings)
    return strategies.kernel([_over_kernel_mean(name, layer.loadings) for name, layer in layers.items()])


def join_features(
    layers: Mapping[str, Decomposed], strategy: Strategy, rank: int, balanced: bool
) -> strategies.Joint:
    """Cohorts of the same features."""
    cohorts = [_prepared(layer) / _size(layer, balanced) for layer in layers.values()]
    if strategy != "stacked":
        return (strategies.product_features if strategy == "product" else strategies.summed_features)(
            *cohorts
        )
    scaled = hosvd.unit_columns if balanced else hosvd.feature_weights
    weights = [scaled(layer.loadings[:, :rank]) for layer in layers.values()]
    return strategies.stacked_features(cohorts, [x @ w for x, w in zip(cohorts, weights, strict=True)])


def _size(layer: Decomposed, balanced: bool) -> float:
    return float(np.linalg.norm(layer.loadings)) if balanced else 1.0


def _over_kernel_mean(name: str, loadings: np.ndarray) -> np.ndarray:
    root_of_mean = np.linalg.norm(loadings.mean(axis=0))
    if root_of_mean < 1e-6 * np.abs(loadings).max():
        raise ValueError(
            f"Layer {name!r} has centred features, so the mean of its kernel, which the published "
            "method divides by, is 0. Use method='calibrated', or the values before centring."
        )
    return loadings / root_of_mean


def _prepared(layer: Decomposed) -> np.ndarray:
    """A cohort's prepared values, in memory."""
    samples = layer.rows.shape[1]
    values = map_rows(layer.rows, partial(layer.preparation.project, np.eye(samples)), samples, "Reading")
    return np.nan_to_num(compute(values, "Reading")).astype(float, copy=False)


class Pattern(NamedTuple):
    """All layers' chosen vectors, seen from layer ``name``. ``standardise`` gives scores an SD of 1."""

    joint: strategies.Joint
    choices: dict[str, Choice]
    standardise: bool
    name: str

    def scores(self, layer: Decomposed, model: Model | None) -> Scores:
        """The layer's published scores."""
        picks = [[pick[0] for pick in choice.picks] for choice in self.choices.values()]
        if len(set(map(len, picks))) > 1:
            raise ValueError("Name equally many components for each cohort.")
        found = [self.joint.scores(list(components)) for components in zip(*picks, strict=True)]
        directions, place = self.choices[self.name].directions, list(self.choices).index(self.name)
        is_shared = isinstance(found[0], np.ndarray)
        weights = directions if is_shared else np.column_stack([part[place] for part in found])
        agreement = ((directions.T @ layer.loadings) * (weights.T @ layer.loadings)).sum(axis=1)
        weights, offsets = weights * np.where(agreement < 0, -1, 1), np.zeros(len(found))
        if self.standardise:
            count = np.count_nonzero(layer.has_signal)
            means = weights.T @ layer.sums / count
            sds = np.sqrt((hosvd.lengths(layer.loadings.T @ weights) ** 2 - count * means**2) / (count - 1))
            weights, offsets = weights / sds, means / sds
        [scores] = score_together([published.project(layer, weights, offsets, directions, model, {})])
        if is_shared:
            own = scores.columns[schema.SCORE]
            sign = np.sign(np.nansum(found[0] * own))
            shared = np.linalg.norm(found, axis=0) if len(found) > 1 else found[0] * sign
            own[:] = shared + own * 0  # features without signal stay NaN
        return scores
