"""The published method, with the paper's equation numbers: first a matrix's, then a tensor's.

1. Standardise each sample over the features: Eqs. (2), (3); (9), (10).
2. Decompose, by PCA or HOSVD: Eqs. (4), (5); (11).
3. Choose the sample vectors that show the wanted property (`choice`), and the feature vector u that has
   the largest core entry G with them.
4. Take u to be Gaussian, which gives each feature a P value: Eqs. (6); (12).
5. In place of the plain SD of u, Eqs. (7); (13), take the one at which the histogram of 1 - P is
   flattest: Eqs. (22), (23).
6. Adjust P by Benjamini-Hochberg (`pvalues`), and select.

Taguchi and Turki (2022). Adapted tensor decomposition and PCA based unsupervised feature extraction select
more biologically reasonable differentially expressed genes than conventional methods. Scientific Reports.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import Columns, Rows, Tile
from tdfe_xr.engine.streams import Stream
from tdfe_xr.engine.verifying import verify
from tdfe_xr.messages import warn
from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.effects import FLAT, Effects, compared_groups
from tdfe_xr.methods.factorize import Decomposed, Factorization, Preparation, factorize
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.pvalues import chi_tail
from tdfe_xr.methods.sd import Search, SortedScores
from tdfe_xr.methods.significance import Null, Scores, Scoring, Settings


def decompose(rows: Rows, pick: np.ndarray, as_layer: bool) -> Factorization:
    """Steps 1 and 2, on the values as they are. One layer of several is not standardised."""
    return factorize(rows, Preparation(), standardise=not as_layer, pick=pick)


def scoring(data: Decomposed, choice: Choice, model: Model | None) -> Scoring:
    """Step 3: u, which is the standardised data times v / lambda by Eqs. (4) and (5)."""
    directions = choice.directions
    features = choice.features or hosvd.strongest_components(data.loadings, directions)
    weights = hosvd.feature_weights(data.loadings[:, features])
    if len(features) == 1 and directions[:, 0] @ weights[:, 0] < 0:
        weights = -weights
    record = {"feature_component": [at + 1 for at in features] if len(features) > 1 else features[0] + 1}
    return project(data, weights, np.zeros(len(features)), directions, model, record)


def project(
    data: Decomposed,
    weights: np.ndarray,
    offsets: np.ndarray,
    directions: np.ndarray,
    model: Model | None,
    record: dict[str, Any],
) -> Scoring:
    """The prepared data times ``weights``, less ``offsets``, signed to agree with the model's effect."""
    samples, n_vectors = weights.shape
    if model is not None and n_vectors == 1 and directions[:, 0] @ model.directions(samples)[:, 0] < 0:
        weights, offsets, directions = -weights, -offsets, -directions
    effects = Effects(data.transform, *compared_groups(model, samples))
    visit = partial(_store, data.preparation, weights, offsets, effects)
    record = record if model is None else model.record | record

    def finish(columns: Columns) -> Scores:
        flat = columns.pop(FLAT)
        return PublishedScores(columns, directions, n_vectors, record, None if model is None else flat)

    if data.is_truncated and data.preparation.complete:
        return Scoring(data.rows, None, {}, lambda _: finish(_streamed(data, weights, effects)))
    return Scoring(data.rows.without_depth(), visit, _specs(data), finish)


def _streamed(data: Decomposed, weights: np.ndarray, effects: Effects) -> Columns:
    """`_store` for many samples, which are read as they are stored."""
    verify(data.rows)
    weights, count = weights / data.preparation.scale[:, None], weights.shape[1]
    found = Stream.of(data.rows.values).times(np.hstack([weights, effects.readers.T]), "Scoring")
    scores = np.where(data.has_signal[:, None], found[:, :count] - data.preparation.mean @ weights, np.nan)
    out = {name: np.empty(len(found), kind) for name, kind in _specs(data).items()}
    out[schema.SCORE][:] = _joined(scores)
    effects.store_read(found[:, count:].T, data.has_signal, out)
    return out


def _specs(data: Decomposed) -> dict[str, Any]:
    return {**dict.fromkeys((schema.SCORE, schema.EFFECT, schema.MEAN), data.rows.float_dtype), FLAT: bool}


def _joined(scores: np.ndarray) -> np.ndarray:
    return scores[:, 0] if scores.shape[1] == 1 else np.linalg.norm(scores, axis=1)


def _store(
    prepare: Preparation, weights: np.ndarray, offsets: np.ndarray, effects: Effects, tile: Tile, out: Columns
) -> None:
    prepared = prepare(tile)
    out[schema.SCORE][:] = _joined(prepare.product(weights, *prepared) - offsets)
    effects.store(*prepared, out)


@dataclass(frozen=True)
class PublishedScores(Scores):
    """Scores that all share one Gaussian. ``flat`` marks features that are the same in every sample.

    It is None for a direction that compares nothing.
    """

    statistic = schema.PUBLISHED
    flat: np.ndarray | None

    def for_the_fit(self) -> np.ndarray:
        scores = self.columns[schema.SCORE]
        if self.flat is not None and np.count_nonzero(~np.isnan(scores[self.flat])) > len(scores) / 100:
            return scores[~self.flat]  # they say nothing of the noise, and pile up at zero
        return scores

    def may_be_hollow(self) -> bool:
        """Scores of shared signal have their background in one clump just below zero."""
        scores = self.columns[schema.SCORE]
        return self.flat is None and bool((scores < 0).sum() > 3 * (scores > 0).sum())

    def search(self, ranked: SortedScores) -> Search:
        """Step 5: the SD that minimises sigma_h, Eqs. (22) and (23)."""
        return ranked.search(ranked.sigma_h)

    def optimised(self, search: Search, settings: Settings) -> float:
        if search.on_edge:
            warn(
                "The SD fit failed: the objective's minimum lies on the edge of its range, so the P values "
                "mean little. See .tdfe.pl.sd(), and try sd='naive' or method='calibrated'."
            )
        return search.sd

    def tails(self, rows: slice, null: Null) -> tuple[np.ndarray, np.ndarray]:
        """Step 4: P = P_chi2[> (u / SD)^2], Eqs. (6) and (12)."""
        return chi_tail(np.divide(self.columns[schema.SCORE][rows], null.sd, dtype=float), self.n_directions)

    def conclude(self, pvalues: np.ndarray, search: Search, null: Null) -> dict[str, Any]:
        if null.settings.hidden_factors or null.settings.min_effect:
            raise ValueError(
                "hidden_factors= and min_effect= belong to the calibrated test of a difference, and these "
                "scores are the published statistic. Leave them out, or use method='calibrated'."
            )
        return {"sd_fit_failed": search.on_edge and null.settings.is_optimised}
