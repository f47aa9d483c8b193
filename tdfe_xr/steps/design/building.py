"""The linear model of a question's terms, with its unit of replication."""

from dataclasses import replace
from typing import Any

import numpy as np

from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.linear.columns import (
    basis,
    crossed,
    determines,
    extended,
    first_members,
    indicators,
    residual,
    varying,
    within_groups,
)
from tdfe_xr.methods.linear.nesting import Nesting
from tdfe_xr.steps.design import units
from tdfe_xr.steps.design.reading import Reading
from tdfe_xr.steps.design.terms import Term, columns_of, key_of, name_of, product, untested_columns
from tdfe_xr.steps.labelled.labels import levels_of
from tdfe_xr.steps.labelled.roles import names_units

_FEWEST_ABSORBED = 5  # groups, below which their columns are as quick; the results are the same


def built(reading: Reading, finds_block: bool) -> Model:
    """The model. If no block is named, ``finds_block`` looks for one among the annotations."""
    terms, block, found = reading.terms, reading.block, None
    # Donors cannot be fixed terms in a comparison between donors. They are its unit.
    if nested := [term for term in terms if _is_nested_unit(term, reading)]:
        terms = [term for term in terms if term not in nested]
        block = block or min(nested, key=lambda term: term[0].n_groups)[0].annotations[0]
    model = _model(reading, terms, block)
    if block is None and finds_block and (found := _found_block(reading, model)):
        block, model = found, _model(reading, terms, found)
    record = record_of(reading, terms, block, model) | {"block_found": found}
    return replace(_with_known_groups(reading, model, block), record=record)


def _groups_of(term: Term) -> np.ndarray | None:
    return term[0].codes if len(term) == 1 else None


def _is_nested_unit(term: Term, reading: Reading) -> bool:
    groups = _groups_of(term)
    if groups is None or term[0] in reading.tested or not determines(groups, reading.labels):
        return False
    is_block = term[0].annotations == (reading.block,)
    return is_block or units.are_replicates(term[0].name, groups, reading.labels, reading.are_groups)


def _model(reading: Reading, terms: list[Term], block: str | None) -> Model:
    others = [term for term in terms if key_of(term) != key_of(reading.tested)]
    groupings = [groups for term in others if (groups := _groups_of(term)) is not None]
    nesting = _nesting(reading, groupings, block)
    absorbed, tested = nesting.absorbed, varying(reading.contrasts)
    nuisance = basis(within_groups(np.ones((len(tested), 1)), absorbed))
    if reading.tested:
        nuisance = extended(nuisance, within_groups(untested_columns(reading.tested), absorbed))
    tested = within_groups(tested, absorbed)
    others.sort(key=lambda term: _groups_of(term) is not absorbed or absorbed is None)
    for term in [(), *others]:
        if term and (absorbed is None or _groups_of(term) is not absorbed):
            nuisance = extended(nuisance, within_groups(columns_of(term, terms), absorbed))
        if (term or absorbed is None) and basis(residual(tested, nuisance)).shape[
            1
        ] < reading.contrasts.shape[1]:
            raise ValueError(confounding(reading, term))

    # Shuffled labels keep to the groups of the other terms, as far as these hold whole units.
    movers = nesting.units[0] if nesting.n_random else np.arange(len(tested))
    kept = [
        groups
        for groups in groupings
        if determines(movers, groups) and not determines(reading.labels, groups)
    ]
    return Model(
        reading.samples,
        nuisance,
        reading.contrasts,
        crossed(np.zeros(len(tested), int), *kept),
        nesting,
        reading.compared if reading.are_groups else None,
        _profile(reading),
        is_fitted=not reading.tested,
        overfit=1.0 if reading.tested else None,
    )


def _nesting(reading: Reading, groupings: list[np.ndarray], block: str | None) -> Nesting:
    """The block's levels, under the fixed term of the most groups that they lie within."""
    levels: list[np.ndarray] = []
    if block is not None:
        donors = levels_of(reading.table[block])[0]
        # Samples that share a donor and a label, such as lanes, also share that donor's response.
        for groups in (crossed(donors, reading.labels), donors):
            is_new = groups.max() + 1 < (levels[-1].max() + 1 if levels else len(groups))
            if is_new and groups.max() > 0 and not any(determines(fixed, groups) for fixed in groupings):
                levels.append(groups)
    wider = [groups for groups in groupings if not levels or determines(levels[-1], groups)]
    widest = max(wider, key=np.max, default=None)
    if widest is None or widest.max() + 1 < _FEWEST_ABSORBED:
        return Nesting(tuple(levels), (1.0,) * len(levels))
    return Nesting((*levels, widest), (*[1.0] * len(levels), np.inf))


def confounding(reading: Reading, term: Term) -> str:
    if not term or key_of(term) <= key_of(reading.tested):
        return (
            f"{name_of(reading.tested) or 'The component'!r} cannot be tested, because some combination of "
            "its levels has no samples. Compare named levels that all have some."
        )
    remedy = "Leave it out, or add samples that separate them."
    if names_units(name_of(term)):
        remedy = "Each compared group needs several of them."
    elif len(term) > 1:
        remedy = "Some combination of its levels has no samples. Leave out that interaction."
    return (
        f"Covariate {name_of(term)!r} is confounded with the contrast, so their effects cannot be told "
        f"apart. {remedy}"
    )


def _profile(reading: Reading) -> np.ndarray | None:
    """Rows whose range is the effect of several directions: the levels, or one comparison at each level."""
    if reading.contrasts.shape[1] == 1:
        return None
    several = [columns for factor in reading.tested if (columns := factor.tested()).shape[1] > 1]
    return np.unique(product(several) if several else reading.contrasts, axis=0)


def _found_block(reading: Reading, model: Model) -> str | None:
    groupings = units.groupings_of(
        reading.table, [name for part in reading.tested for name in part.annotations]
    )
    if not (candidates := units.candidates_among(groupings, reading.compared, reading.are_groups)):
        return None
    design = np.hstack([model.nuisance, varying(model.contrasts)])
    residuals = units.Residuals(reading.loadings, design, model.nesting.absorbed)
    found = units.clearest(candidates, residuals, {name: groups.max() for name, groups in groupings.items()})
    if found is None and reading.are_groups:
        units.warn_of_single_units(candidates, groupings, reading.labels)
    if found is not None:  # a sample that lacks it is a unit of its own
        reading.table = reading.table.assign(**{found: groupings[found]})
    return found


def _with_known_groups(reading: Reading, model: Model, block: str | None) -> Model:
    """The model with the other differences among the known groups, if that leaves replicates."""
    names = [name for name in reading.known if name != block]
    if not names:
        return model
    cells = crossed(*(levels_of(reading.table[name])[0] for name in names))
    movers = model.nesting.units[0] if model.nesting.n_random else np.arange(len(cells))
    is_trend = reading.tested and not reading.are_groups
    if is_trend and np.bincount(reading.labels[first_members(movers)]).min() < 2:
        return model
    spanned = [
        columns_of(term, reading.terms)
        for term in reading.terms
        if set(names) >= {n for f in term for n in f.annotations}
    ]
    own = basis(np.hstack([np.ones((len(cells), 1)), varying(model.contrasts), *spanned]))
    extra = within_groups(residual(indicators(cells), own), model.nesting.absorbed)
    wider = replace(model, nuisance=extended(model.nuisance, extra))
    if wider.nuisance.shape == model.nuisance.shape:
        return model
    is_apart = basis(wider.beyond_nuisance(varying(model.contrasts))).shape[1] == model.contrasts.shape[1]
    return wider if is_apart and wider.df > 0 else model


def record_of(reading: Reading, terms: list[Term], block: str | None, model: Model) -> dict[str, Any]:
    names = [name for term in reading.terms for factor in term for name in factor.annotations]
    record: dict[str, Any] = {
        "terms": [term[0].described() if len(term) == 1 else name_of(term) for term in terms],
        "tested_term": name_of(reading.tested) or None,
        "tested_factors": len(reading.tested),
        "varying_modes": reading.varying,
        "tested_trends": [factor.name for factor in reading.tested if factor.codes is None],
        "annotations": list(dict.fromkeys([*names, *filter(None, [block])])),
    }
    if block is not None and model.nesting.n_random:
        donors = levels_of(reading.table[block])[0]
        labels_each = np.bincount(donors[first_members(crossed(donors, reading.labels))])
        record |= {"unit": block, "n_units": len(labels_each), "n_paired": int((labels_each > 1).sum())}
    return record
