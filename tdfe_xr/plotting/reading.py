"""The parts of a result that the plots show."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert
from tdfe_xr.engine import hosvd
from tdfe_xr.messages import check_choice
from tdfe_xr.methods.choice import CONSTANT
from tdfe_xr.plotting.canvas import literal, wrapped
from tdfe_xr.steps.components.spectrum import explained_variance
from tdfe_xr.steps.components.table import shown_vectors
from tdfe_xr.steps.design.words import describe_test
from tdfe_xr.steps.labelled.labels import annotations, column_of, design_table, has_level
from tdfe_xr.steps.labelled.roles import grid_of
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit


def asked(fit: xr.Dataset, needs_test: bool = True) -> dict[str, Any]:
    """The record of `optimize_sd`, for a result that has features. One that is not needed may be empty."""
    state.after(fit, schema.DECOMPOSE)
    if schema.DATA not in fit:
        raise ValueError("This plot shows one layer. Choose it first, as in tree[name].tdfe.pl.")
    if not fit.variables[schema.DATA].size:
        raise ValueError("This result was cut to nothing, so there is nothing to plot.")
    return (
        state.after(fit, schema.OPTIMIZE_SD) if needs_test else state.params(fit).get(schema.OPTIMIZE_SD, {})
    )


def values(fit: xr.Dataset, name: str) -> np.ndarray:
    """A variable in memory."""
    return fit.variables[name].values


def title(fit: xr.Dataset) -> str:
    """The question that was asked."""
    entry = state.params(fit).get(schema.OPTIMIZE_SD, {})
    if test := entry and describe_test({**entry, "within": {}}):
        return wrapped(test + "".join(f", in {level}" for level in entry["within"].values()))
    chosen = entry.get("chosen_component") or {}
    varying = {mode: at for mode, at in chosen.items() if mode in (entry.get("varying_modes") or chosen)}
    within = "".join(f", in {level}" for level in entry.get("within", {}).values())
    return wrapped(
        "Component " * bool(chosen) + ", ".join(f"{at} of {mode}" for mode, at in varying.items()) + within
    )


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share > 1e-6 else f"{100 * share:.1g}%"


def sample_modes(fit: xr.Dataset) -> list[str]:
    """The sample modes. The root of a tree has their vectors, but no data."""
    modes = list(state.dims_of(fit)[1:]) if schema.DATA in fit else [schema.SAMPLE]
    if schema.vectors(modes[0]) not in fit:
        raise ValueError(
            "There are no sample vectors here. Layers that share samples have them in tree.tdfe.pl, and "
            "cohorts that share features in tree[name].tdfe.pl."
        )
    return modes


def mode_components(fit: xr.Dataset, mode: str | None) -> tuple[str, np.ndarray, np.ndarray]:
    """A mode, by default the replicates', with its vectors and their explained variance."""
    state.check_all_samples(fit)
    modes, read = sample_modes(fit), Fit(fit) if schema.DATA in fit else None
    check_choice("mode", mode := mode or (read.unit_mode if read else modes[0]), modes)
    vectors = shown_vectors(fit, mode)
    return mode, vectors, explained_variance(read, mode, vectors) if read else values(fit, schema.EXPLAINED)


def tested_vector(fit: Fit, asked: dict[str, Any]) -> pd.Series:
    """Each sample's donor's entry in the component that was tested."""
    mode = fit.unit_mode
    if schema.vectors(mode) not in fit.dataset:  # a layer of a tree
        return pd.Series(fit.per_sample[schema.DIRECTION])
    entries, grid = np.empty(len(fit.present)), grid_of(fit.x, mode)
    entries[grid] = fit.vectors[mode][:, [asked["chosen_component"][mode] - 1]]
    return pd.Series(entries)


def default_annotation(fit: xr.Dataset, table: pd.DataFrame) -> str | None:
    """What to colour samples by: the contrast, the last folded factor, or else the coarsest grouping."""
    entry = state.params(fit).get(schema.OPTIMIZE_SD, {})
    tested = [*(entry.get("contrast") or [])[:1], *(entry.get("tested_term") or "").split(":")]
    factors = [dim for dim in fit.dims if dim in table and fit[dim].attrs.get(schema.ROLE) == schema.FACTOR]
    levels = table.nunique()
    groupings = levels[(levels > 1) & (2 * levels <= len(table))].sort_values(kind="stable").index
    return next((str(name) for name in [*tested, *factors[::-1], *groupings] if name in table), None)


def compared_samples(fit: xr.Dataset, needs_test: bool = True) -> tuple[pd.DataFrame, np.ndarray]:
    """The annotations and the positions of the samples that are present, and inside ``within=``."""
    within = asked(fit, needs_test).get("within", {})
    table, used = design_table(fit[schema.DATA]), state.flat(fit, schema.PRESENT)
    for name, level in within.items():
        used = used & has_level(table[name], level)
    return table[used], np.flatnonzero(used)


def data_rows(fit: xr.Dataset, rows: np.ndarray | slice) -> np.ndarray:
    """Some features x all samples, as they were given. Only these rows of lazy data are read."""
    picked = np.asarray(state.rows_of(fit[schema.DATA]).values[rows], dtype=float)
    return picked.reshape(len(picked), -1)


def feature_names(fit: xr.Dataset, rows: np.ndarray, label: str | None) -> list[str]:
    """The annotation ``label`` where there is one; otherwise the id, the position or the row number."""
    dim = state.dims_of(fit)[0]
    # The variable keeps the dimension, which may have no coordinate.
    table = annotations(fit[[schema.HAS_SIGNAL]].isel({dim: rows}), [dim])
    names = pd.Series(convert.feature_names(table.set_axis(rows).copy(), dim))
    if label is not None:
        given = column_of(table, label, "feature").astype(object)
        names = given.where(given.notna() & (given != ""), names)
    return [literal(name, 30) for name in names]


class Scale(NamedTuple):
    """What a kind's effects, mean signals and normalised values are called."""

    effect: str
    mean: str
    value: str


_SCALES = {
    schema.ABUNDANCE: Scale("log2 fold change", "Mean log2 abundance", "Normalised signal"),
    schema.INTENSITY: Scale("log2 fold change", "Mean log2 intensity", "Normalised intensity"),
    schema.METHYLATION: Scale("Difference in level", "Mean level", "Methylation level"),
    schema.LOGGED: Scale("Difference", "Mean value", "Value"),
}


def scale(fit: xr.Dataset) -> Scale:
    """The names for this result's kind of data."""
    return _SCALES[state.after(fit, schema.DECOMPOSE)["kind"]]


def effect_label(fit: xr.Dataset) -> str:
    """What ``effect`` measures."""
    if asked(fit)["n_directions"] > 1:
        return "Range among groups" + " (log2)" * Fit(fit).transform.takes_logs
    if asked(fit).get("tested_factors", 0) > 1:
        return f"Interaction ({scale(fit).effect.lower()})"
    return scale(fit).mean if is_shared_signal(fit) else scale(fit).effect


def is_shared_signal(fit: xr.Dataset) -> bool:
    """Whether the direction is the constant one, which compares no samples."""
    if describe_test(asked(fit)):
        return False
    state.check_all_samples(fit)
    return bool(hosvd.constancy(values(fit, schema.DIRECTION).ravel()) > CONSTANT)
