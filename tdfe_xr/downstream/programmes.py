"""The features of every component that exceeds noise."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree import multiomics
from tdfe_xr.adapters.tree.components import patterns_of
from tdfe_xr.adapters.tree.layers import layers_of, root_of
from tdfe_xr.adapters.tree.questions import answer_layers
from tdfe_xr.downstream.collect import Decomposed, collected, levels_in, select_all
from tdfe_xr.messages import check_choice, check_share, listing, warn
from tdfe_xr.methods.choice import positions
from tdfe_xr.methods.significance import SdRequest
from tdfe_xr.steps.components.spectrum import Spectrum
from tdfe_xr.steps.components.table import shown_vectors
from tdfe_xr.steps.design import Block
from tdfe_xr.steps.optimize import read_options
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import FitsByLevel
from tdfe_xr.steps.stored.fit import Fit


def select_components(
    fit: Decomposed,
    mode: str | None = None,
    *,
    within: str | Mapping[str, Any] | None = None,
    components: Sequence[int] | None = None,
    fdr: float = 0.01,
    covariates: str | Sequence[str] | None = None,
    block: Block = None,
    min_effect: float = 0.0,
    hidden_factors: int | None = None,
    sd: SdRequest = None,
) -> FitsByLevel:
    """Run `optimize_sd` and `select` for every component that exceeds noise, in shared passes.

    In a tree, a layer is tested on the other layers' form of a shared component, and on its own features'
    form of one that it alone has.

    Parameters
    ----------
    fit
        The result of `decompose`.
    mode
        Whose components; by default the replicates', such as the donors'.
    within
        An annotation or another mode, such as the cell type, in each of whose levels the features are
        tested. A mapping, as for `optimize_sd`, keeps to some samples.
    components
        Their numbers, in place of those that exceed noise.
    fdr
        The false discovery rate, which holds within each result.
    covariates, block, min_effect, hidden_factors, sd
        As for `optimize_sd`.

    Returns
    -------
    FitsByLevel
        A dict of results by component, then by any level of ``within``, and then by any layer. It is empty,
        with a warning, if no component exceeds noise.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> list(tx.datasets.counts(2000).tdfe.decompose().tdfe.select_components(components=[2]))
    [2]
    """
    check_share("fdr", fdr)
    options = {
        "covariates": covariates,
        "block": block,
        "min_effect": min_effect,
        "hidden_factors": hidden_factors,
        "sd": sd,
    }
    places: dict[tuple[Any, ...], Any] = {(): within}
    if isinstance(within, str):
        places = {(level,): {within: level} for level in levels_in(fit, within)}
    by = [schema.COMPONENT, within] if isinstance(within, str) else [schema.COMPONENT]
    if isinstance(fit, xr.DataTree):
        return _in_tree(
            fit, mode, components, {key: options | {"within": own} for key, own in places.items()}, by, fdr
        )
    read = Fit.fresh(fit)
    if (mode := mode or read.unit_mode) not in (modes := state.dims_of(fit)[1:]):
        raise ValueError(
            f"There is no sample mode {mode!r}. There are: {listing(modes)}. To make it one, fold by it."
        )
    if within == mode:
        raise ValueError(
            f"A component of {mode!r} cannot be tested within one {mode}. Name another annotation."
        )
    numbers = _numbers(
        components,
        read.vectors[mode].shape[1],
        lambda: Spectrum.of(read).evidence(mode, shown_vectors(fit, mode)).above,
    )
    questions = {
        (number, *key) if key else number: read_options(None, {mode: number}, options | {"within": own})
        for number in numbers
        for key, own in places.items()
    }
    return select_all(read, questions, by, fdr) if questions else FitsByLevel(by)


def _numbers(given: Sequence[int] | None, available: int, above_noise: Callable[[], np.ndarray]) -> list[int]:
    if given is not None:
        return [at + 1 for at in positions(given, available, "The decomposition")]
    if not len(found := np.flatnonzero(above_noise())):
        warn("No component exceeds noise, so there is nothing to select. See .tdfe.pl.spectrum().")
    return (found + 1).tolist()


def _in_tree(
    tree: xr.DataTree,
    mode: str | None,
    components: Sequence[int] | None,
    options: Mapping[Any, Any],
    by: list[Any],
    fdr: float,
) -> FitsByLevel:
    check_choice("mode", mode, (None, schema.SAMPLE))
    patterns = patterns_of(tree)

    def above_noise() -> np.ndarray:
        if patterns.on_samples:
            return patterns.above_noise(shown_vectors(root_of(tree), schema.SAMPLE))
        shown = {name: shown_vectors(layer, schema.SAMPLE) for name, layer in layers_of(tree).items()}
        found = [
            Spectrum.of(patterns.fits[name]).evidence(schema.SAMPLE, own).above for name, own in shown.items()
        ]
        return np.any([own[: min(map(len, found))] for own in found], axis=0)

    questions = {
        (number, *key, layer): (replace(question, tests_own=True), settings)
        for number in _numbers(
            components, min(own.shape[1] for own in patterns.vectors.values()), above_noise
        )
        for key, own in options.items()
        for layer, (question, settings) in multiomics.read_for_layers(tree, None, number, own).items()
    }
    by = [*by, schema.LAYER]
    return (
        collected(partial(answer_layers, tree, patterns=patterns), questions, by, fdr)
        if questions
        else FitsByLevel(by)
    )
