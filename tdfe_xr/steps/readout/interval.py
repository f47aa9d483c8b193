"""An interval for each effect that agrees with its P value: effect +- q effect_se, for Student's q."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from tdfe_xr import schema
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
    # A result that was saved without each feature's degrees of freedom has those of a typical one.
    df = columns.get(schema.EFFECT_DF, asked.get("residual_df", np.nan) + asked.get("prior_df", np.nan))
    df = np.broadcast_to(df, effect.shape)
    # The quantile is slow, and its log is all but linear in 1 / df.
    fewest = np.clip(np.fmin.reduce(df, initial=np.inf), 0.25, 1000)
    knots = np.linspace(1e-9, 1 / fewest, _KNOTS)
    log_quantiles = np.log(special.stdtrit(1 / knots, (1 + confidence) / 2))
    sd = asked["chance_sd"] if asked["sd_request"] == FLATTEST else asked["sd"]
    low, high = np.empty_like(effect), np.empty_like(effect)
    for at in range(0, len(effect), _CHUNK):
        rows = slice(at, at + _CHUNK)
        with np.errstate(divide="ignore", invalid="ignore"):
            quantile = np.exp(np.interp(1 / df[rows], knots, log_quantiles))
            size, t = np.abs(effect[rows]), np.abs(columns[schema.SCORE][rows]) / sd
            half = quantile * columns[schema.EFFECT_SE][rows]
            # Array levels are tested as M-values. Where the two scales disagree, the test sets the width.
            half = np.where(((t > quantile) != (size > half)) & (half == half), quantile * size / t, half)
        if not asked.get("min_effect"):  # a component that these features alone built is no evidence
            half[(t > quantile) & (columns[schema.PVALUE][rows] == 1)] = np.nan
        low[rows], high[rows] = effect[rows] - half, effect[rows] + half
    return {schema.EFFECT_LOW: low, schema.EFFECT_HIGH: high}
