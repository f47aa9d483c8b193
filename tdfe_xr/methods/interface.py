"""The two methods as the steps see them. Both classes have the same members, which mypy holds."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Rows, scattered
from tdfe_xr.engine.verifying import verifying_on_error
from tdfe_xr.methods import choice as choose
from tdfe_xr.methods import published
from tdfe_xr.methods.calibrated import passes
from tdfe_xr.methods.factorize import (
    Decomposed,
    Factorization,
    Preparation,
    factorize,
    rows_within,
    survey_of,
)
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.marks import statistic as marks
from tdfe_xr.methods.significance import Scores, Scoring, Settings, score_together
from tdfe_xr.methods.transform import FitTransform, Transform

Vectors = Mapping[str, np.ndarray]
Scorer = Callable[[Any, Any, Settings], Scoring]  # of a model, a choice of vectors and the settings


class Published:
    """The paper's recipe."""

    name = schema.PUBLISHED
    transforms = False  # the values, before it decomposes them
    balances_layers = False
    models_noise = False  # and so counts a duplicate once, and looks for the unit of replication

    def decompose(self, rows: Rows, fit: FitTransform, as_layer: bool) -> tuple[Factorization, Transform]:
        """The decomposition and the data's transform, which here serves only to report effects."""
        pick = scattered(rows.shape[0], rows_within(rows.shape[1], 2**15, 1024, 2048))
        result = published.decompose(rows, pick, as_layer)
        return result, fit(result.picked.values)

    def named(self, vectors: Vectors, component: Any, feature_dim: str, rank: int) -> choose.Choice:
        """The vectors that ``component`` names, which here may include feature vectors."""
        if not isinstance(component, Mapping) or feature_dim not in component:
            return choose.named(vectors, component)
        features = choose.positions(component[feature_dim], rank, feature_dim)
        numbers = {mode: number for mode, number in component.items() if mode != feature_dim}
        if not numbers and len(vectors) == 1:  # a matrix's sample and feature vectors share their numbers
            numbers = component[feature_dim]
        return replace(choose.named(vectors, numbers), features=features)

    def for_model(self, model: Model | None, is_coverage: bool = False) -> "Method":
        """The method that scores this model. None stands for a constant direction."""
        return self

    def needs_vectors(self, model: Model | None) -> bool:
        """Whether sample vectors have to be chosen, given a contrast's model or None."""
        return True

    def scorer(self, data: Decomposed) -> Scorer:
        """What prepares the scoring of one array, for any number of questions."""
        return lambda model, choice, settings: published.scoring(data, choice, model)

    def score_layer(self, data: Decomposed, model: Any, pattern: Any, settings: Settings) -> Scores:
        """One layer's scores."""
        return pattern.scores(data, model)


class Calibrated:
    """The moderated t of `calibrated`."""

    name = schema.CALIBRATED
    transforms = True
    balances_layers = True
    models_noise = True

    def decompose(self, rows: Rows, fit: FitTransform, as_layer: bool) -> tuple[Factorization, Transform]:
        transform = fit(survey_of(rows))
        return factorize(rows, Preparation(transform, as_layer), standardise=not as_layer), transform

    def named(self, vectors: Vectors, component: Any, feature_dim: str, rank: int) -> choose.Choice:
        return choose.named(vectors, component)

    def for_model(self, model: Model | None, is_coverage: bool = False) -> "Method":
        # A constant direction compares nothing, and only coverage has a background to stand above.
        return METHODS[schema.PUBLISHED] if model is None and not is_coverage else self

    def needs_vectors(self, model: Model | None) -> bool:
        return model is None

    def scorer(self, data: Decomposed) -> Scorer:
        # Logged layers get no trend over their mean, so centring them changes nothing.
        trend = not (data.preparation.centre_features and data.transform.kind == schema.LOGGED)
        sample = cache(partial(passes.sample_of, data.rows, data.has_signal))

        def scoring(model: Any, choice: Any, settings: Settings) -> Scoring:
            if model is None:
                return marks.scoring(data, choice.directions)
            with verifying_on_error(data.rows):
                return passes.scoring(data.rows, sample(), model, data.transform, settings, trend=trend)

        return scoring

    def score_layer(self, data: Decomposed, model: Any, pattern: Any, settings: Settings) -> Scores:
        return score_together([self.scorer(data)(model, None, settings)])[0]


Method = Published | Calibrated
METHODS: dict[str, Method] = {schema.CALIBRATED: Calibrated(), schema.PUBLISHED: Published()}
