"""An interval for each effect that agrees with its P value: effect +- q effect_se, for Student's q."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from tdfe_xr import schema
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.methods.significance import FLATTEST

_KNOTS = 512
_CHUNK = 2**16  # rows at a time, so that a genome needs no large temporary arrays


def effect_interval(
    columns: Mapping[str, np.ndarray], asked: Mapping[str, Any], confidence: float
) -> dict[str, np.ndarray]:
    """``effect_low`` and ``effect_high``, or nothing for a statistic that has no standard error."""
    if schema.EFFECT_SE not in columns:
        return {}
    effect = columns[schema.EFFECT]
    # A result without each feature's degrees of freedom, such as an older one, has those of a typical one.
    df = columns.get(schema.EFFECT_DF, asked.get("residual_df", np.nan) + asked.get("prior_df", 0.0))
    df = np.broadcast_to(df, effect.shape)
    # The quantile is slow, and its log is all but linear in 1 / df.
    most = 1 / np.clip(np.fmin.reduce(df, initial=np.inf), 0.25, 1000)
    log_quantiles = np.log(special.stdtrit(1 / np.linspace(1e-9, most, _KNOTS), (1 + confidence) / 2))
    rises = np.diff(log_quantiles, append=log_quantiles[-1])
    sd = asked["chance_sd"] if asked["sd_request"] == FLATTEST else asked["sd"]
    low, high = np.empty_like(effect), np.empty_like(effect)

    def fill(at: int) -> None:
        rows = slice(at, at + _CHUNK)
        with np.errstate(divide="ignore", invalid="ignore"):
            places = np.minimum((_KNOTS - 1) / most / df[rows], _KNOTS - 1, dtype=float)
            knots = np.fmax(places, 0).astype(np.intp)
            quantile = np.exp(log_quantiles.take(knots) + rises.take(knots) * (places - knots))
            size, t = np.abs(effect[rows]), np.abs(columns[schema.SCORE][rows]) / sd
            half = quantile * columns[schema.EFFECT_SE][rows]
            # Array levels are tested as M-values. Where the two scales disagree, the test sets the width.
            half = np.where(((t > quantile) != (size > half)) & (half == half), quantile * size / t, half)
        if not asked.get("min_effect"):  # a component that these features alone built is no evidence
            half[(t > quantile) & (columns[schema.PVALUE][rows] == 1)] = np.nan
        low[rows], high[rows] = effect[rows] - half, effect[rows] + half

    list(in_threads(fill, range(0, len(effect), _CHUNK)))
    return {schema.EFFECT_LOW: low, schema.EFFECT_HIGH: high}
