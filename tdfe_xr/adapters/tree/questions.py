"""Several questions to every layer of a tree."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree.components import patterns_of
from tdfe_xr.adapters.tree.multiomics import scored_layers
from tdfe_xr.adapters.tree.patterns import Patterns
from tdfe_xr.methods.significance import Settings
from tdfe_xr.steps.design import Question
from tdfe_xr.steps.optimize import answer_all


def answer_layers(
    tree: xr.DataTree,
    questions: Mapping[tuple[Any, ...], tuple[Question, Settings]],
    context: Callable[..., AbstractContextManager[Any]],
    patterns: Patterns | None = None,
) -> dict[tuple[Any, ...], xr.Dataset]:
    """`answer_all` for keys that end in a layer's name. Every layer has each question.

    Calibrated questions share each layer's passes. Published scores rest on all the layers, and so each such
    question is answered by itself, for all of them or for none. So is one of a product's components.
    """
    patterns, apart = patterns or patterns_of(tree), []
    layers, entry = patterns.fits, patterns.entry
    answers: dict[tuple[Any, ...], xr.Dataset] = {}
    for head in dict.fromkeys(key[:-1] for key in questions):
        asked = {name: questions[*head, name][0] for name in layers}
        has_no_constant = patterns.on_samples and entry["strategy"] != "product"
        if entry["method"] == schema.CALIBRATED and (
            has_no_constant or all(map(_is_contrast, asked.values()))
        ):
            apart.append(head)
            continue
        settings = {name: questions[*head, name][1] for name in layers}
        with context(*[(*head, name) for name in layers]):
            answers |= {
                (*head, name): layer for name, layer in scored_layers(patterns, asked, settings).items()
            }
    for name, fit in layers.items():
        own = {(*head, name): questions[*head, name] for head in apart}
        answers |= answer_all(fit, own, context, partial(patterns.model_and_choice, name))
    return answers


def _is_contrast(question: Question) -> bool:
    return question.component is None and bool(question.contrast or question.design)
