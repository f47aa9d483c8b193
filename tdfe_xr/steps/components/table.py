"""The samples' components as a table, beside the annotations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.messages import StaleFit, check_choice
from tdfe_xr.methods.linear.columns import crossed, varying
from tdfe_xr.methods.linear.nested import solver_for
from tdfe_xr.methods.linear.nesting import Nesting
from tdfe_xr.steps.components.resampled import stability_in
from tdfe_xr.steps.components.spectrum import Spectrum, explained_variance
from tdfe_xr.steps.design import Block, units
from tdfe_xr.steps.design.terms import Factor
from tdfe_xr.steps.labelled.labels import annotations, column_of, design_table, is_numeric, levels_of
from tdfe_xr.steps.labelled.roles import names_ids
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit


def components(
    fit: xr.Dataset,
    by: str | Sequence[str] | None = None,
    *,
    block: Block = None,
    resamples: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """What each sample component explains, whether it is real, and how well it follows each annotation.

    Parameters
    ----------
    fit
        The result of `decompose`.
    by
        Sample annotations. By default, all but those that only name the samples.
    block
        The annotation whose samples count as one, in the tests and in the resampling. By default, one that
        is called as donors are, if its samples belong together. A tensor's replicates need none.
    resamples, seed
        How often three quarters of the donors are drawn, and what fixes the draws.

    Returns
    -------
    pandas.DataFrame
        One row for each ``mode``, ``component`` and ``annotation``.

        - ``explained_variance``: the share of the variation along that mode, around each feature's mean
        - ``above_noise``: whether the component is more than noise, noisy samples included, would give
        - ``stability``: its mean correlation with its best match in a resample; NaN below 4 donors
        - ``constancy``: the share of the vector that is the same in all samples
        - ``fit``: the share that the annotation explains (by group means, or by a line for numbers), and
          ``pvalue``, the F test of that

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> table = tx.datasets.counts(2000).tdfe.decompose().tdfe.components(by="group")
    >>> int(table.loc[table["pvalue"].idxmin(), "component"])
    2
    """
    state.check_all_samples(fit)
    read = Fit(fit)
    names, parts = asked_names(design_table(read.x), by), []
    check_resamples(resamples)
    donors = units_of(annotations(fit, [read.unit_mode]), read.roots[read.unit_mode], block)
    for mode in state.dims_of(fit)[1:]:
        vectors, spectrum = shown_vectors(fit, mode), Spectrum.of(read)
        # Without all of its features, a result cannot tell what noise would have given.
        is_whole = not state.is_cut(fit)[0]
        facts = {
            schema.EXPLAINED: explained_variance(read, mode, vectors),
            "above_noise": spectrum.evidence(mode, vectors).above if is_whole else pd.NA,
            "stability": stability_in(
                read, mode, vectors, donors, resamples, seed, spectrum.rows_for_rotation
            ),
        }
        parts.append(
            mode_table(fit, mode, names, by is not None, facts, donors if mode == read.unit_mode else None)
        )
    return pd.concat(parts, ignore_index=True)


def variance_explained(fit: xr.Dataset, mode: str | None = None, by: str | None = None) -> pd.DataFrame:
    """Each component's share of the variation around the features' means, overall and in each cell type.

    Parameters
    ----------
    fit
        The result of `decompose`.
    mode
        Whose components; by default the replicates', such as the donors'.
    by
        A sample annotation or another mode. By default a tensor's other mode, if it has just one.

    Returns
    -------
    pandas.DataFrame
        One row a component. The column ``all`` is followed by one for each level of ``by``, which is the
        share among that level's samples alone.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> tensor = tx.datasets.counts(2000).tdfe.fold("group", replicate="donor").tdfe.decompose()
    >>> list(tensor.tdfe.variance_explained())
    ['all', 'control', 'case']
    """
    state.check_all_samples(fit)
    read, modes = Fit(fit), state.dims_of(fit)[1:]
    check_choice("mode", mode := mode or read.unit_mode, modes)
    vectors = shown_vectors(fit, mode)
    by = by or (next(other for other in modes if other != mode) if len(modes) == 2 else None)
    codes, levels = (np.empty(0), []) if by is None else levels_of(column_of(design_table(read.x), by))
    shares = [
        explained_variance(read, mode, vectors, used)
        for used in (None, *(codes == at for at in range(len(levels))))
    ]
    return by_component(np.transpose(shares), mode, by, levels)


def by_component(shares: np.ndarray, mode: str, by: str | None, levels: Sequence[Any]) -> pd.DataFrame:
    """Components x overall and then each level, as a table."""
    index = pd.RangeIndex(1, len(shares) + 1, name=schema.component(mode))
    return pd.DataFrame(shares, index, pd.Index(["all", *levels], name=by, dtype=object))


def asked_names(samples: pd.DataFrame, by: str | Sequence[str] | None) -> list[str]:
    names = [by] if isinstance(by, str) else list(samples.columns if by is None else by)
    for name in names:
        column_of(samples, name)
    return names


def check_resamples(resamples: Any) -> None:
    if not isinstance(resamples, int | np.integer) or not 0 <= resamples <= 100_000:
        raise ValueError(f"resamples must be a whole number from 0 to 100,000, not {resamples!r}.")


def shown_vectors(fit: xr.Dataset, mode: str) -> np.ndarray:
    """A mode's vectors, as far as ``n_components`` shows them."""
    if schema.vectors(mode) not in fit:
        raise ValueError("Layers that share samples share their components. Ask the whole tree for them.")
    vectors = fit[schema.vectors(mode)].transpose(mode, ...).values
    if not np.allclose(hosvd.lengths(vectors), 1):  # a tree's root has no data to show a cut
        raise StaleFit(f"it was cut along {mode!r}")
    return vectors


def units_of(known: pd.DataFrame, root: np.ndarray, block: Block) -> np.ndarray:
    """A number for each level of the replicates' mode, which is the same for those that count as one."""
    groupings = units.groupings_of(known, ())
    if block:
        column_of(known, block)
        return groupings.get(block, np.arange(len(known)))
    candidates = {} if block is False else units.candidates_among(groupings, None, are_groups=False)
    residuals = units.Residuals(root, np.full((len(known), 1), len(known) ** -0.5))
    found = units.clearest(candidates, residuals, {name: groups.max() for name, groups in candidates.items()})
    return np.arange(len(known)) if found is None else groupings[found]


def mode_table(
    fit: xr.Dataset,
    mode: str,
    names: Sequence[str],
    asked: bool,
    facts: Mapping[str, Any],
    donors: np.ndarray | None,
) -> pd.DataFrame:
    """`components` for one mode, from its ``facts``, and the annotations that lie along it."""
    vectors, known = shown_vectors(fit, mode), annotations(fit, [mode])
    is_factor = mode in fit.coords and fit[mode].attrs.get(schema.ROLE) == schema.FACTOR
    usable: list[Any] = [
        name
        for name in names
        if name in known
        and (asked or (name == mode and is_factor) or (name != mode and _is_informative(known[name])))
    ]
    own: dict[str, Any] = {"mode": mode, "component": fit[schema.component(mode)].values, "annotation": None}
    own |= {"constancy": hosvd.constancy(vectors), "fit": np.nan, "pvalue": np.nan, **facts}
    table = pd.DataFrame(own)
    parts = [table.assign(annotation=name, **_agreement(vectors, known[name], donors)) for name in usable]
    return pd.concat(parts).sort_index(kind="stable") if parts else table[: 0 if asked else None]


def _is_informative(column: pd.Series) -> bool:
    return column.nunique() > 1 and (is_numeric(column) or column.nunique() < column.count())


def _agreement(vectors: np.ndarray, column: pd.Series, donors: np.ndarray | None) -> dict[str, Any]:
    known = column.notna().to_numpy()
    vectors, column = vectors[known], column[known]
    if column.nunique() < 2:
        return {"fit": 0.0}
    is_trend = is_numeric(column) and not (names_ids(str(column.name)) and column.nunique() < len(column))
    tested = varying((Factor.of_numbers if is_trend else Factor.of_groups)(column).tested())
    constant, nesting = np.full((len(column), 1), len(column) ** -0.5), Nesting()
    if donors is not None and 1 < (donors := crossed(donors[known])).max() + 1 < len(column):
        nesting = Nesting((donors,), (1.0,))  # any ratio gives a valid test
    solver = solver_for(constant, tested, nesting)
    if solver.df <= 0:  # the annotation is the donor itself
        solver = solver_for(constant, tested, Nesting())
    found = solver.fit(vectors.T, None)
    between, within = (np.square(part).sum(axis=1) for part in (found.along, found.residuals))
    unexplained = within / np.maximum(between + within, 1e-300)
    pvalue = special.betainc(solver.df / 2, tested.shape[1] / 2, unexplained) if solver.df > 0 else np.nan
    explained = np.square(tested.T @ vectors).sum(axis=0)
    return {"fit": explained / np.maximum(np.square(vectors).sum(axis=0), 1e-300), "pvalue": pvalue}
