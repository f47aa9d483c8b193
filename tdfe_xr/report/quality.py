"""Each sample's depth, its distance from the others, and whether its labels fit, from scattered rows."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.methods.linear.columns import crossed
from tdfe_xr.report.excerpt import Survey
from tdfe_xr.report.swaps import likely_swaps
from tdfe_xr.steps.labelled.labels import is_numeric, levels_of
from tdfe_xr.steps.labelled.roles import mode_roles
from tdfe_xr.steps.readout.values import transformed
from tdfe_xr.steps.stored.fit import Fit

DISTANCE, FLAGS = "distance", "flags"
MOST_SAMPLES = 2000  # that are compared with each other; more are cells
SHALLOW, _FAR = 1 / 3, 1.5  # of the median
_FAR_SDS = 4.0
_MOST_VARIABLE = 1000
_FEWEST_PEERS = 5


class Quality(NamedTuple):
    """A row for each sample that is present, and the annotations that could and could not be checked."""

    table: pd.DataFrame
    depth: str | None
    farthest: float  # the distance beyond which a sample is an outlier
    checked: list[str]
    unclear: list[str]


def design_annotations(fit: Fit, records: Sequence[dict]) -> list[str]:
    """The sample annotations that the questions use, with a tensor's modes."""
    names = [name for asked in records for name in (*asked.get("annotations", ()), *asked["within"])]
    names += [asked["contrast"][0] for asked in records if asked["contrast"]]
    names += [mode for mode, role in mode_roles(fit.x).items() if role != schema.UNPAIRED]
    return [name for name in dict.fromkeys(names) if name in fit.table]


def quality(fit: Fit, survey: Survey, design: Sequence[str]) -> Quality:
    """Judge the samples. Those of the ``design`` and the sex are the labels that are checked."""
    present = fit.present
    known, values = fit.table[present], transformed(fit.transform, survey.tile)[:, present]
    measures = _depths(fit, survey, values)
    table, depth = pd.DataFrame(measures, known.index), next(iter(measures)) if len(measures) > 1 else None
    flags: list[list[str]] = [[] for _ in known.index]
    for at in np.flatnonzero(table[depth] < SHALLOW * table[depth].median()) if depth else ():
        flags[at].append("low depth")
    farthest = _FAR
    checked: list[str] = []
    unclear: list[str] = []
    centred = _centred(values, fit.entry["kind"])
    if 3 <= len(known) <= MOST_SAMPLES and len(centred) > 1:
        sexes = [name for name in known if re.fullmatch("sex|gender", str(name), re.IGNORECASE)]
        names = [name for name in dict.fromkeys([*design, *sexes]) if _is_grouping(known[name])]
        table[DISTANCE], farthest = _distances(centred, [levels_of(known[name])[0] for name in names])
        for at in np.flatnonzero(table[DISTANCE] > farthest):
            flags[at].append("outlier")
        varied = np.nan_to_num(centred[np.argsort(-np.nansum(centred**2, axis=1))[:_MOST_VARIABLE]])
        gram, suspects = varied.T @ varied, np.zeros(len(known), bool)
        for name in names:
            codes, levels = levels_of(known[name])
            labelled = np.flatnonzero(codes >= 0)
            swaps = likely_swaps(gram[np.ix_(labelled, labelled)], codes[labelled], suspects[labelled])
            (unclear if swaps is None else checked).append(name)
            for place, like in (swaps or {}).items():
                suspects[labelled[place]] = True
                flags[labelled[place]].append(f"likely swap: its {name} looks like {levels[like]}")
    table[FLAGS] = ["; ".join(own) for own in flags]
    return Quality(table, depth, farthest, checked, unclear)


def _depths(fit: Fit, survey: Survey, values: np.ndarray) -> dict[str, np.ndarray]:
    """The measure of depth first, if the data have one."""
    seen, present = ~np.isnan(values), fit.present
    if not len(values):
        return {}
    measured = {"measured (%)": 100 * seen.mean(axis=0)}
    if survey.tile.depth is not None:
        reads = np.where(seen, survey.tile.depth[:, present], 0).sum(axis=0, dtype=float)
        return {"reads a site": reads / np.maximum(seen.sum(axis=0), 1), **measured}
    if survey.totals is None:
        return measured
    given, totals = survey.tile.values[:, present], survey.totals[present]
    return {
        "total": totals.round() if totals.min() > 1000 else totals,
        "size factor": fit.transform.size_factors[present],
        "detected (%)": 100 * (given > 0).mean(axis=0),
    }


def _centred(values: np.ndarray, kind: str) -> np.ndarray:
    """The rows that most samples have, about their means. Small counts would only show the depth."""
    values = values[(~np.isnan(values)).mean(axis=1) >= 0.5]
    means = np.nanmean(values, axis=1, keepdims=True) if len(values) else values[:, :1]
    if kind == schema.ABUNDANCE and (means > 0).any():
        strong = means[:, 0] >= min(4, np.quantile(means[means > 0], 0.75))
        values, means = values[strong], means[strong]
    return values - means


def _is_grouping(column: pd.Series) -> bool:
    sizes = column.value_counts()
    sizes = sizes[sizes > 0]
    return len(sizes) > 1 and sizes.median() >= 2 and not (is_numeric(column) and (column.dropna() % 1).any())


def _distances(centred: np.ndarray, groupings: list[np.ndarray]) -> tuple[np.ndarray, float]:
    """Each sample's root mean square distance to its two nearest, over its peers' median; and the limit.

    Tumours differ more than normal tissues do, so a sample's peers are the group that excuses it most.
    """
    seen, filled = (~np.isnan(centred)).astype(float), np.nan_to_num(centred)
    own = np.square(filled).T @ seen
    common = seen.T @ seen
    squares = np.where(common > 0, own + own.T - 2 * filled.T @ filled, np.nan) / np.maximum(common, 1)
    np.fill_diagonal(squares, np.nan)
    # In a group of two, the second nearest is of another group.
    smallest = min((np.bincount(codes + 1)[codes + 1].min() for codes in groupings[:1]), default=3)
    nearest = np.sort(squares, axis=1)[:, : 2 if smallest > 2 else 1].mean(axis=1)
    logs = pd.Series(np.log(np.maximum(nearest, 1e-300)) / 2)
    excess = logs - logs.median()
    for codes in groupings:
        peers = logs.groupby(crossed(codes))
        excess = np.fmin(
            excess, (logs - peers.transform("median")).where(peers.transform("size") >= _FEWEST_PEERS)
        )
    spread = 1.4826 * (excess - excess.median()).abs().median()
    return np.exp(excess.to_numpy()), max(_FAR, float(np.exp(_FAR_SDS * spread)))
