"""A component's model, with the vector that each fold of the features is tested on."""

from dataclasses import replace

import numpy as np

from tdfe_xr.engine import hosvd
from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.components import held_out
from tdfe_xr.methods.linear.model import Folds, Model
from tdfe_xr.steps.components.spectrum import Spectrum
from tdfe_xr.steps.design import Question, model_for
from tdfe_xr.steps.labelled.roles import grid_of
from tdfe_xr.steps.stored.fit import Fit

SHOWN = 10  # components that are looked at for what exceeds noise, unless a later one is asked for


def with_folds(fit: Fit, question: Question, choice: Choice, model: Model) -> Model:
    """The model, with that of each fold. The longest mode that varies is the one found anew."""
    mode = (
        fit.unit_mode if fit.unit_mode in choice.varying else max(choice.varying, key=fit.x.sizes.__getitem__)
    )
    vectors, axis = choice.vectors[mode], list(choice.vectors).index(mode)
    if len(vectors) <= 2:  # two levels can differ in one way only
        return replace(model, overfit=1.0)
    places, spectrum = sorted({pick[axis] for pick in choice.picks}), Spectrum.of(fit)
    count = min(max(places[-1] + 1, SHOWN), vectors.shape[1])
    above = np.flatnonzero(spectrum.evidence(mode, vectors[:, :count]).above)
    n_real = above[-1] + 1 if len(above) else 0
    question = replace(question, block=question.block or model.record["block_found"] or False)
    models = []
    for others in _leading_of_other_folds(fit, mode, count):
        own = vectors[:, :count].copy()
        for place in places:
            own[:, place] = held_out.aligned(vectors[:, place], others, place, n_real)
        models.append(model_for(fit, question, replace(choice, held_out={mode: own})))
    power = hosvd.lengths(fit.roots[mode]) ** 2
    overfit = held_out.overfit_beyond(power, min(places[-1], len(power) - 1), int(fit.decomposed.sum()))
    record = model.record | {"held_out": "features", "above_noise": bool(np.isin(places, above).all())}
    return replace(model, folds=Folds(spectrum.folds, models), overfit=overfit, record=record)


def _leading_of_other_folds(fit: Fit, mode: str, count: int) -> list[np.ndarray]:
    if (mode, count) not in fit.memo:
        root = fit.roots[mode][:, : held_out.MOST_BASIS]
        basis = hosvd.unit_columns(root)
        if mode not in fit.memo:
            folds = Spectrum.of(fit).folds
            fit.memo[mode] = held_out.fold_grams(fit.rows, fit.cells_of, folds, grid_of(fit.x, mode), basis)
        found = held_out.leading_without(root.T @ root, fit.memo[mode], count)
        fit.memo[mode, count] = [basis @ vectors for vectors in found]
    return fit.memo[mode, count]
