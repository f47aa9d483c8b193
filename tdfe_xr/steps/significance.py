"""From scores to an SD and P values, under either method's null hypothesis."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr import schema
from tdfe_xr.messages import warn
from tdfe_xr.numerics.blocks import Columns, Rows, Tile, scan
from tdfe_xr.numerics.guard import Guard
from tdfe_xr.numerics.pvalues import chi_tail
from tdfe_xr.numerics.sd_search import Search, SortedScores

NAIVE = "naive"
_FEW_FEATURES = 500


@dataclass(frozen=True)
class Settings:
    """How the SD is to be found."""

    sd: float | str | None
    bins: int
    p0: float

    def __post_init__(self) -> None:
        if self.sd not in (None, NAIVE) and not (isinstance(self.sd, Real) and 0 < float(self.sd) < np.inf):
            raise ValueError(f"sd must be None (optimised), 'naive' or a number above 0, not {self.sd!r}.")
        if not isinstance(self.bins, int | np.integer) or not 3 <= self.bins <= 10_000:
            raise ValueError(f"bins must be a whole number from 3 to 10,000, not {self.bins!r}.")
        check_share("p0", self.p0)


def check_share(name: str, value: Any) -> None:
    """Refuse an error rate that is not between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{name} must be between 0 and 1, such as 0.01 for 1%, not {value!r}.")


@dataclass(frozen=True)
class Scores:
    """One layer's scores, each from ``tested`` directions, with ``effect`` and ``mean_signal``.

    Published scores mark the features that are ``flat``. Calibrated ones are t, and have a ``guard``.
    """

    columns: Columns
    tested: int
    directions: np.ndarray
    record: dict[str, Any]
    flat: np.ndarray | None = None
    guard: Guard | None = None


class Assessment(NamedTuple):
    """The SD, the histograms at the flattest SD and at that one, the statistics, and what to record."""

    search: Search
    histograms: np.ndarray
    columns: Columns
    record: dict[str, Any]


def assess(scores: Scores, settings: Settings) -> Assessment:
    """Fit the SD, and give every feature its P value."""
    values, ranked = scores.columns[schema.SCORE], _ranked(scores, settings)
    search, record = _choose_sd(scores, ranked, settings)
    histograms = ranked.histograms(np.array([record["flattest_sd"], search.sd]))
    del ranked  # as large as a column of results
    specs = {
        **dict.fromkeys((schema.ZSCORE, schema.NEG_LOG10_P), values.dtype),
        schema.PVALUE: float,
        schema.TESTED: bool,
    }
    visit = partial(_tails, scores, search.sd, scores.guard and scores.guard.widening(search.sd))
    columns = scan(Rows(values[:, None]), visit, specs, label="P values").columns
    record["n_tested"] = int(np.count_nonzero(columns[schema.TESTED]))
    return Assessment(search, histograms, {**scores.columns, **columns}, record)


def _ranked(scores: Scores, settings: Settings) -> SortedScores:
    values = scores.columns[schema.SCORE]
    if scores.flat is not None and np.count_nonzero(~np.isnan(values[scores.flat])) > len(values) / 100:
        # Features that are the same in every sample say nothing of the noise, and pile up at zero.
        values = values[~scores.flat]
    ranked = SortedScores.of(values, scores.tested, settings.bins, settings.p0)
    if len(ranked.sizes) < 3 or not ranked.rms > 0:
        raise ValueError("Fewer than 3 features differ between these samples, which is too few to fit an SD.")
    return ranked


def _choose_sd(scores: Scores, ranked: SortedScores, settings: Settings) -> tuple[Search, dict[str, Any]]:
    values = scores.columns[schema.SCORE]
    search = ranked.search(ranked.roughness if scores.guard else ranked.sigma_h)
    record: dict[str, Any] = {"flattest_sd": search.sd, "sd_fit_failed": False}
    if settings.sd == NAIVE:
        return search._replace(
            sd=float(np.nanstd(values, dtype=float)) if scores.tested == 1 else ranked.rms
        ), record
    if settings.sd is not None:
        return search._replace(sd=float(settings.sd)), record

    if len(ranked.sizes) < _FEW_FEATURES:
        warn(f"The SD is uncertain, because only {len(ranked.sizes)} features were there to fit it.")
    if ranked.is_hollow(search.sd) and not ranked.is_tied() and not _is_background(scores):
        warn("The Gaussian null fits badly: the scores lie in clumps, with few near zero. See .tdfe.pl.sd().")
    if scores.guard:
        return search._replace(sd=scores.guard.bounded(search.sd, ranked)), record
    if search.on_edge:
        record["sd_fit_failed"] = True
        warn(
            "The SD fit failed: the objective's minimum lies on the edge of its range, so the P values "
            "mean little. See .tdfe.pl.sd(), and try sd='naive' or method='calibrated'."
        )
    return search, record


def _is_background(scores: Scores) -> bool:
    """Whether these are scores of shared signal, where one clump just below zero is to be expected."""
    compares = scores.guard is not None or scores.flat is not None
    values = scores.columns[schema.SCORE]
    return not compares and bool((values < 0).sum() > 3 * (values > 0).sum())


def _tails(scores: Scores, sd: float, widening: Any, tile: Tile, out: Columns) -> None:
    values = tile.values[:, 0].astype(float, copy=False)
    z = values / sd
    p, log_p = chi_tail(z, scores.tested)
    if scores.guard is not None:  # a feature must stand out from the others, and from its own replicates
        log_p = np.maximum(log_p, scores.guard.log_p(values, tile.start, widening))
        p = np.exp(log_p)
    out[schema.ZSCORE][:] = z
    out[schema.PVALUE][:] = p
    out[schema.NEG_LOG10_P][:] = log_p * (-1 / np.log(10))
    out[schema.TESTED][:] = z == z
