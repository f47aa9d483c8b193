"""Several questions to every layer of a tree."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree.layers import layers_of
from tdfe_xr.adapters.tree.multiomics import scored_layers
from tdfe_xr.methods.factorize import Decomposed
from tdfe_xr.methods.interface import Calibrated, Scorer
from tdfe_xr.methods.significance import Settings
from tdfe_xr.steps.design import Question
from tdfe_xr.steps.optimize import answer_all
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit


class _OnLayer(Calibrated):
    """The scorer of `Calibrated.score_layer`, for any number of questions."""

    def scorer(self, data: Decomposed, trend: bool = True) -> Scorer:
        return super().scorer(data, trend=data.transform.kind != schema.LOGGED)


def answer_layers(
    tree: xr.DataTree,
    questions: Mapping[tuple[Any, ...], tuple[Question, Settings]],
    context: Callable[..., AbstractContextManager[Any]],
) -> dict[tuple[Any, ...], xr.Dataset]:
    """`answer_all` for keys that end in a layer's name. Every layer has each question.

    Calibrated contrasts need no other layer, and share each layer's passes. Any other question rests on a
    pattern of all the layers, and so is answered by itself, for all of them or for none.
    """
    entry, layers = state.after(tree, schema.DECOMPOSE), layers_of(tree)
    apart = []
    answers: dict[tuple[Any, ...], xr.Dataset] = {}
    for head in dict.fromkeys(key[:-1] for key in questions):
        asked = {name: questions[*head, name][0] for name in layers}
        if entry["method"] == schema.CALIBRATED and all(map(_is_contrast, asked.values())):
            apart.append(head)
            continue
        settings = {name: questions[*head, name][1] for name in layers}
        with context(*[(*head, name) for name in layers]):
            scored = scored_layers(layers, entry, asked, settings)
            answers |= {(*head, name): layer for name, layer in scored.items()}
    for name, layer in layers.items() if apart else ():
        fit = Fit.fresh(layer)
        fit.method = _OnLayer()
        answers |= answer_all(fit, {(*head, name): questions[*head, name] for head in apart}, context)
    return answers


def _is_contrast(question: Question) -> bool:
    return question.component is None and bool(question.contrast or question.design)
