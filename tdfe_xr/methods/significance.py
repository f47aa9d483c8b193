"""From scores to an SD and P values. `Scores` is the one interface that both methods present."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns, Rows, Tile, Visitor, scan
from tdfe_xr.messages import check_share, warn
from tdfe_xr.methods.sd import Search, SortedScores

SdRequest = float | Literal["flattest", "naive"] | None
FLATTEST, NAIVE = "flattest", "naive"
_FEW_FEATURES = 500


@dataclass(frozen=True)
class Settings:
    """The options of `optimize_sd` that say how to test, and not what."""

    sd: SdRequest = None
    bins: int = 100
    p0: float = 0.01
    hidden_factors: int | None = None
    min_effect: float = 0.0

    def __post_init__(self) -> None:
        is_number = isinstance(self.sd, Real) and 0 < float(self.sd) < np.inf
        if not is_number and self.sd not in (None, FLATTEST, NAIVE):
            raise ValueError(
                f"sd must be None (optimised), 'flattest', 'naive' or a number above 0, not {self.sd!r}."
            )
        if not isinstance(self.bins, Integral) or not 3 <= self.bins <= 10_000:
            raise ValueError(f"bins must be a whole number from 3 to 10,000, not {self.bins!r}.")
        check_share("p0", self.p0)
        count = self.hidden_factors
        if count is not None and (isinstance(count, bool) or not isinstance(count, Integral) or count < 0):
            raise ValueError(
                f"hidden_factors must be None (estimated) or a whole number from 0, not {count!r}."
            )
        if not (isinstance(self.min_effect, Real) and 0 <= self.min_effect < np.inf):
            raise ValueError(f"min_effect must be a number of 0 or more, not {self.min_effect!r}.")

    @property
    def is_optimised(self) -> bool:
        return self.sd in (None, FLATTEST)

    def recorded(self) -> dict[str, Any]:
        """As a result keeps them, where ``sd`` and ``hidden_factors`` are what was used."""
        return {_RECORDED_AS.get(name, name): value for name, value in vars(self).items()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Settings":
        """The settings that a result was made with."""
        names = {name: _RECORDED_AS.get(name, name) for name in cls.__dataclass_fields__}
        return cls(**{name: record[stored] for name, stored in names.items() if stored in record})


_RECORDED_AS = {"sd": "sd_request", "hidden_factors": "hidden_factors_request"}


class Null(NamedTuple):
    """The fitted null: the SD in use, the flattest one, and how many features are tested against it."""

    sd: float
    flattest_sd: float
    n_tested: int
    settings: Settings


@dataclass(frozen=True)
class Scores(ABC):
    """One layer's per-feature ``columns``, along the unit ``directions`` among its samples.

    A score is the length of one standard score for each direction.
    """

    statistic: ClassVar[str]
    columns: Columns
    directions: np.ndarray
    n_directions: int
    record: dict[str, Any]

    def for_the_fit(self) -> np.ndarray:
        """The scores that the SD is fitted to."""
        return self.columns[schema.SCORE]

    def may_be_hollow(self) -> bool:
        """Whether it is no sign of trouble that few scores lie near zero."""
        return False

    @abstractmethod
    def search(self, ranked: SortedScores) -> Search:
        """The flattest SD."""

    @abstractmethod
    def optimised(self, search: Search, settings: Settings) -> float:
        """The SD to use, given the flattest."""

    @abstractmethod
    def tails(self, rows: slice, null: Null) -> tuple[np.ndarray, np.ndarray]:
        """P and its natural log for some features."""

    @abstractmethod
    def conclude(self, pvalues: np.ndarray, search: Search, null: Null) -> dict[str, Any]:
        """Finish the columns, and say what else to record."""


class Scoring(NamedTuple):
    """A pass that is yet to be made, and what makes scores of the columns that it fills.

    One with no ``visit`` makes passes of its own, in ``finish``.
    """

    rows: Rows
    visit: Visitor | None
    specs: Mapping[str, Any]
    finish: Callable[[Columns], Scores]


def score_together(scorings: Sequence[Scoring]) -> list[Scores]:
    """Make several passes over the same data as one."""
    if not scorings:
        return []
    rows = next((each.rows for each in scorings if each.rows.depth is not None), scorings[0].rows)
    specs = {f"{at} {name}": kind for at, each in enumerate(scorings) for name, kind in each.specs.items()}
    visits = {at: (each.visit, list(each.specs)) for at, each in enumerate(scorings) if each.visit}
    columns = scan(rows, partial(_visit_all, visits), specs, label="Scoring").columns if visits else {}
    return [each.finish(_own(columns, at, each.specs)) for at, each in enumerate(scorings)]


def _visit_all(visits: dict[int, tuple[Visitor, list[str]]], tile: Tile, out: Columns) -> None:
    for at, (visit, names) in visits.items():
        visit(tile, _own(out, at, names))


def _own(columns: Columns, at: int, names: Iterable[str]) -> Columns:
    return {name: columns[f"{at} {name}"] for name in names}


class Assessment(NamedTuple):
    """The search, the histograms at the flattest SD and at the one used, the statistics and the record."""

    search: Search
    histograms: np.ndarray
    columns: Columns
    record: dict[str, Any]


def assess(scores: Scores, settings: Settings) -> Assessment:
    """Fit the SD, and give every feature its P value."""
    values = scores.columns[schema.SCORE]
    ranked = SortedScores.of(scores.for_the_fit(), scores.n_directions, settings.bins, settings.p0)
    if len(ranked.sizes) < 3 or not ranked.rms > 0:
        raise ValueError("Fewer than 3 features differ between these samples, which is too few to fit an SD.")
    search = scores.search(ranked)
    sd = _choose_sd(scores, ranked, search, settings)
    histograms = ranked.histograms(np.array([search.sd, sd]))
    del ranked  # as large as a column of results

    is_tested = values == values
    null = Null(sd, search.sd, int(np.count_nonzero(is_tested)), settings)
    specs = {**dict.fromkeys((schema.ZSCORE, schema.NEG_LOG10_P), values.dtype), schema.PVALUE: float}
    columns = scan(
        Rows(values[:, None]), partial(_store_tails, scores, null), specs, label="P values"
    ).columns
    record = {
        "statistic": scores.statistic,
        "n_directions": scores.n_directions,
        **settings.recorded(),
        "sd": sd,
        "flattest_sd": search.sd,
        "sd_fit_failed": False,
        "n_tested": null.n_tested,
        **scores.record,
        **scores.conclude(columns[schema.PVALUE], search, null),
    }
    return Assessment(search, histograms, {**scores.columns, **columns, schema.TESTED: is_tested}, record)


def _choose_sd(scores: Scores, ranked: SortedScores, search: Search, settings: Settings) -> float:
    if settings.sd == NAIVE:
        plain_sd = np.nanstd(scores.columns[schema.SCORE], dtype=float)
        return float(plain_sd) if scores.n_directions == 1 else ranked.rms
    if isinstance(settings.sd, Real):
        return float(settings.sd)
    if len(ranked.sizes) < _FEW_FEATURES:
        warn(f"The SD is uncertain, because only {len(ranked.sizes)} features were there to fit it.")
    if ranked.is_hollow(search.sd) and not ranked.is_tied() and not scores.may_be_hollow():
        warn("The Gaussian null fits badly: the scores lie in clumps, with few near zero. See .tdfe.pl.sd().")
    return scores.optimised(search, settings)


def _store_tails(scores: Scores, null: Null, tile: Tile, out: Columns) -> None:
    p, log_p = scores.tails(slice(tile.start, tile.start + len(tile.values)), null)
    out[schema.ZSCORE][:] = tile.values[:, 0] / null.sd
    out[schema.PVALUE][:] = p
    out[schema.NEG_LOG10_P][:] = log_p * (-1 / np.log(10))
