"""A P value for each site and window, by the test that the sites had."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.blocks import Columns, Rows, Tile, scan
from tdfe_xr.genomics.loci import Sites
from tdfe_xr.genomics.regions import constants, windows
from tdfe_xr.genomics.regions.pooling import pooled
from tdfe_xr.messages import TdfeWarning
from tdfe_xr.methods.calibrated import passes
from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.sd import SortedScores
from tdfe_xr.methods.significance import Null, Settings
from tdfe_xr.methods.transform import min_reads
from tdfe_xr.steps.design import model_for
from tdfe_xr.steps.optimize import tested_model
from tdfe_xr.steps.permutation import question_of
from tdfe_xr.steps.stored import marks, state
from tdfe_xr.steps.stored.fit import Fit


class Pieces(NamedTuple):
    """Stretches of places. ``strength`` is -ln(P / weight), and ``sign`` is 1 where there is no direction."""

    first: np.ndarray
    stop: np.ndarray
    strength: np.ndarray
    sign: np.ndarray
    effect: np.ndarray

    @classmethod
    def of(cls, first: Any, stop: Any, strength: Any, score: Any, effect: Any) -> "Pieces":
        """In small types, since a genome can have many millions."""
        signs = np.where(score < 0, np.int8(-1), np.int8(1))
        first, stop = (ends.astype(np.int32, copy=False) for ends in (first, stop))
        return cls(first, stop, strength, signs, effect.astype(np.float32, copy=False))

    @classmethod
    def stacked(cls, parts: list["Pieces"]) -> "Pieces":
        """Empties the list as it goes, so that the pieces are never held twice."""
        columns = list(zip(*parts, strict=True))
        parts.clear()
        return cls(*(np.concatenate(columns.pop(0)) for _ in cls._fields))

    def take(self, which: Any) -> "Pieces":
        return Pieces(*(part[which] for part in self))


def scored(
    fit: xr.Dataset, sites: Sites, edges: np.ndarray, min_sites: int, weakest: float
) -> tuple[Pieces, float]:
    """The sites and windows above the ``weakest`` strength, and the weight of all that were searched."""
    asked, z = state.after(fit, schema.OPTIMIZE_SD), sites.column(fit, schema.ZSCORE)
    levels, read = [], Fit(fit)
    model = _model(read) if asked["statistic"] == schema.CALIBRATED else None
    if model is not None and len(sites):
        signed = z if asked["n_directions"] == 1 else None
        levels = windows.levels(edges, _signal(read, sites), signed, min_sites)
    found, weight = [], sum(level.weight for level in levels)
    if levels:
        assert model is not None
        found = [part.take(part.strength > weakest) for part in _windows(read, model, sites, levels)]

    # A site in a cluster that is too small for a region is no test.
    tested = sites.column(fit, schema.TESTED) & np.repeat(np.diff(edges) >= min_sites, np.diff(edges))
    log10_p = sites.column(fit, schema.NEG_LOG10_P)
    places = np.flatnonzero(tested & (log10_p > weakest / np.log(10))).astype(np.int32)
    effects = fit.variables[schema.EFFECT].values[sites.rows_at(places)]
    found.append(Pieces.of(places, places + 1, log10_p[places] * np.log(10), z[places], effects))
    return Pieces.stacked(found), weight + int(np.count_nonzero(tested))


def _model(fit: Fit) -> Model | None:
    """The sites' own model; None if the result does not hold it."""
    if not state.is_cut(fit.dataset)[0]:
        marks.check_values(fit)
    marks.check_labels(fit)
    question, asked = question_of(fit.dataset), state.after(fit.dataset, schema.OPTIMIZE_SD)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TdfeWarning)  # optimize_sd has given them
        if asked["chosen_component"] is None or not _is_layer(fit):
            return tested_model(fit, question)[0]
        # The vectors are the tree's. A layer keeps the first, which serves if other layers built it.
        if asked["n_directions"] > 1 or asked.get("held_out") != "layer":
            return None
        vectors = {str(fit.x.dims[1]): fit.per_sample[schema.DIRECTION][:, None]}
        return model_for(fit, question, Choice(vectors, [(0,)]))


def _for_windows(model: Model, rows: np.ndarray) -> Model:
    """Of a component, each window is tested on the vector of this row, which its neighbours did not build."""
    if model.folds is None:
        return model
    return replace(model, folds=model.folds._replace(of_rows=model.folds.of_rows[rows]))


def _signal(fit: Fit, sites: Sites) -> np.ndarray:
    """1 for a tested site. A bin with too few reads has its share of those that a test needs."""
    tested = sites.column(fit.dataset, schema.TESTED)
    if fit.transform.kind != schema.ABUNDANCE or tested.mean() > constants.NEARLY_ALL:
        return tested
    visit = partial(_store_share, fit.transform.unit * min_reads(np.count_nonzero(fit.present)))
    shares = scan(Rows(fit.rows.values), visit, {"share": np.float32}, label="Counting").columns["share"]
    return np.where(tested, 1, shares if sites.rows is None else shares[sites.rows])


def _store_share(needed: float, tile: Tile, out: Columns) -> None:
    out["share"][:] = np.minimum(
        np.fmax(tile.values, 0) @ np.full(tile.values.shape[1], 1 / needed, np.float32), 1
    )


def _is_layer(fit: Fit) -> bool:
    return schema.SAMPLE_SUM in fit.per_sample


def _windows(fit: Fit, model: Model, sites: Sites, levels: list[windows.Level]) -> Iterator[Pieces]:
    """The promising windows, scored a stretch of the genome at a time. Mostly one stretch holds them all."""
    rows = state.rows_of(fit.x)
    firsts = np.concatenate([level.promising[:, 0] for level in levels])
    firsts.sort()
    cuts = [*np.unique(firsts[:: max(constants.HELD_VALUES // rows.shape[1], 1)]), len(sites)]
    del firsts
    typical: list[Rows] = []
    for low, high in pairwise(cuts):
        spans = [all_[(all_[:, 0] >= low) & (all_[:, 0] < high)] for _, all_, _, _ in levels]
        wanted = spans if typical else [*spans, *(level.typical for level in levels)]
        parts = _split(pooled(rows, sites, fit.transform, np.concatenate(wanted)), list(map(len, wanted)))
        typical = typical or [_stacked(part) for part in parts[len(levels) :]]
        for own, part, sample, level in zip(spans, parts, typical, levels, strict=False):
            middles = sites.rows_at((np.concatenate([level.typical, own]).sum(axis=1) - 1) // 2)
            if len(own) and (
                found := _tested(fit, _for_windows(model, middles), own, _stacked(sample, part))
            ):
                yield found
        del parts, part


def _split(rows: Rows, sizes: list[int]) -> list[Rows]:
    cuts = np.cumsum(sizes[:-1])
    depths = [None] * len(sizes) if rows.depth is None else np.split(rows.depth, cuts)
    return list(map(Rows, np.split(rows.values, cuts), depths))


def _stacked(*parts: Rows) -> Rows:
    depth = None if parts[0].depth is None else np.concatenate([part.depth for part in parts])
    return Rows(np.concatenate([part.values for part in parts]), depth)


def _tested(fit: Fit, model: Model, spans: np.ndarray, rows: Rows) -> Pieces | None:
    """Score the last rows, which are these windows. The noise and the SD are fitted to those before them."""
    asked = state.after(fit.dataset, schema.OPTIMIZE_SD)
    settings, count = Settings.from_record(asked), rows.shape[0] - len(spans)
    to_fit = np.zeros(rows.shape[0], bool)
    to_fit[:count] = fit.transform.has_signal(rows.values[:count], complete=False)
    if np.count_nonzero(to_fit) < constants.FEWEST_TO_FIT:
        return None
    trend = not (_is_layer(fit) and fit.transform.kind == schema.LOGGED)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TdfeWarning)  # they would speak of features that the user never sees
        scores = passes.score(rows, to_fit, model, fit.transform, settings, trend=trend)
    columns = scores.columns
    search = scores.search(
        SortedScores.of(columns[schema.SCORE][:count], scores.n_directions, settings.bins, settings.p0)
    )
    sd = scores.optimised(search, settings) if settings.is_optimised else asked["sd"]
    own = slice(count, None)
    log_p = scores.tails(own, Null(sd, search.sd, asked["n_tested"], settings))[1]
    first, stop = spans.T
    strength = np.log(windows.weights(stop - first)) - log_p
    return Pieces.of(first, stop, strength, columns[schema.SCORE][own], columns[schema.EFFECT][own])
