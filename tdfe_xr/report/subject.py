"""A result, a collection or a tree, as the results that it holds."""

from typing import NamedTuple

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree.layers import layers_of
from tdfe_xr.steps.design.words import describe_test, describe_within
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import FitsByLevel, identity, label_of

Subject = xr.Dataset | xr.DataTree | FitsByLevel


class Named(NamedTuple):
    """A result, with its key in the collection or the tree, and the name of its data if there are several."""

    key: object
    name: str
    source: str
    fit: xr.Dataset


def results_of(subject: Subject, step: str) -> list[Named]:
    """Every result, in order. Each must have come as far as ``step``."""
    if isinstance(subject, xr.DataTree):
        state.after(subject, step)
        return [Named(name, name, name, layer) for name, layer in layers_of(subject).items()]
    if not isinstance(subject, FitsByLevel):
        state.after(subject, step)
        return [Named(None, question_name(subject), "", subject)]
    if not subject:
        raise ValueError("This collection has no results, so there is nothing to write.")
    found = []
    sources: dict[int, str] = {}
    for key, fit in subject.items():
        state.after(fit, step)
        if subject.names[1:] and subject.names[-1].endswith(schema.LAYER):
            source = str(key[-1])
        else:  # one that was put together by hand may hold results of different data
            source = sources.setdefault(identity(fit.variables[schema.DATA]), label_of(key) * bool(sources))
        is_number = subject.names[0] == schema.COMPONENT
        found.append(Named(key, "Component " * is_number + label_of(key), source, fit))
    return found


def question_name(fit: xr.Dataset) -> str:
    """What a result tested, in a few words."""
    asked = state.after(fit, schema.OPTIMIZE_SD)
    numbers = ", ".join(f"{at} of {mode}" for mode, at in (asked["chosen_component"] or {}).items())
    return describe_test(asked) or f"Component {numbers}{describe_within(asked)}"
