"""The model of a tensor's donor component, which is tested on one value a donor."""

from dataclasses import replace

import numpy as np

from tdfe_xr.methods.choice import Choice
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.linear.columns import basis, crossed, determines, first_members, residual, varying
from tdfe_xr.methods.linear.nesting import Nesting
from tdfe_xr.methods.linear.pool import Pool
from tdfe_xr.steps.design.building import confounding, record_of
from tdfe_xr.steps.design.reading import Reading, as_contrasts
from tdfe_xr.steps.design.terms import columns_of
from tdfe_xr.steps.labelled.labels import levels_of


def pooled(reading: Reading, choice: Choice, unit_mode: str) -> Model | None:
    """None unless the donors vary, each has several samples, and the other modes have one vector each."""
    modes, picks = list(choice.vectors), np.array(choice.picks)
    axis = modes.index(unit_mode)
    if len(reading.tested) or len(modes) < 2 or unit_mode not in choice.varying:
        return None
    places = np.unravel_index(reading.samples, [len(vectors) for vectors in choice.vectors.values()])
    units = crossed(places[axis])
    if np.ptp(np.delete(picks, axis, axis=1), axis=0).any() or units.max() + 1 == len(units):
        return None
    others = [at for at in range(len(modes)) if at != axis]
    parts = crossed(*(places[at] for at in others))
    entries = np.prod([choice.tested(modes[at], picks[0, at])[places[at]] for at in others], axis=0)
    pool = Pool(units, parts, entries[first_members(parts)])
    scores = np.column_stack([choice.tested(unit_mode, at) for at in picks[:, axis]])
    contrasts = as_contrasts(scores[places[axis][first_members(units)]][:, np.ptp(scores, axis=0) > 0])

    nuisance = np.full((len(contrasts), 1), len(contrasts) ** -0.5)
    for term in reading.terms:
        added = basis(residual(pool(columns_of(term, reading.terms).T)[0].T, nuisance))
        nuisance = np.hstack([nuisance, added])
        if basis(residual(varying(contrasts), nuisance)).shape[1] < contrasts.shape[1]:
            raise ValueError(confounding(reading, term))
    nesting = Nesting()
    if reading.block not in (None, unit_mode):  # such as the family
        wider = levels_of(reading.table[reading.block])[0]
        if not determines(units, wider):
            raise ValueError(
                f"Each {unit_mode} is one value here, and {reading.block!r} splits some. Name a block that "
                "holds whole ones, or none."
            )
        nesting = Nesting((wider[first_members(units)],), (1.0,))
    profile = contrasts if contrasts.shape[1] > 1 else None
    blocks = np.zeros(len(contrasts), int)
    model = Model(reading.samples, nuisance, contrasts, blocks, nesting, None, profile, True, None, pool=pool)
    record = record_of(reading, reading.terms, None, model)
    return replace(
        model,
        record=record | {"unit": unit_mode, "n_units": len(contrasts), "n_paired": 0, "block_found": None},
    )
