"""A tree's components as tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree.layers import layers_of, root_of
from tdfe_xr.adapters.tree.patterns import Patterns
from tdfe_xr.engine import hosvd
from tdfe_xr.methods.components import stability
from tdfe_xr.steps.components import table
from tdfe_xr.steps.components.spectrum import Spectrum, explained_variance
from tdfe_xr.steps.design import Block
from tdfe_xr.steps.labelled.labels import annotations
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit


def patterns_of(tree: xr.DataTree) -> Patterns:
    entry = state.after(tree, schema.DECOMPOSE)
    return Patterns({name: Fit.fresh(layer) for name, layer in layers_of(tree).items()}, entry)


def components(
    tree: xr.DataTree,
    by: str | Sequence[str] | None = None,
    *,
    block: Block = None,
    resamples: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """What each component explains, whether it is real and shared, and how well it follows each annotation.

    Parameters
    ----------
    tree
        After `decompose`.
    by, block, resamples, seed
        As for one array.

    Returns
    -------
    pandas.DataFrame
        As for one array, with ``explained_variance`` averaged over the layers. ``layers`` names those that
        have the component, and ``shared`` says whether they are several. For cohorts that share features,
        there are neither, and ``mode`` is the cohort.
    """
    on_samples = state.after(tree, schema.DECOMPOSE)["share"] == schema.SHARED_SAMPLES
    nodes = {schema.SAMPLE: root_of(tree)} if on_samples else layers_of(tree)
    known = {mode: annotations(node, [schema.SAMPLE]) for mode, node in nodes.items()}
    names = table.asked_names(
        pd.DataFrame(columns=list({name: 0 for own in known.values() for name in own})), by
    )
    table.check_resamples(resamples)
    shown = {mode: table.shown_vectors(node, schema.SAMPLE) for mode, node in nodes.items()}
    patterns, parts = patterns_of(tree), []
    for (mode, vectors), root in zip(shown.items(), patterns.joint.roots, strict=False):
        donors = table.units_of(known[mode], root, block)
        if on_samples:
            above = patterns.above_noise(vectors)
            layers = [patterns.layers_with(at) if is_real else [] for at, is_real in enumerate(above)]
            facts = {
                schema.EXPLAINED: patterns.explained(vectors).mean(axis=1),
                "above_noise": above,
                "stability": patterns.stability(vectors, donors, resamples, seed),
                "shared": [len(own) > 1 for own in layers],
                "layers": list(map(", ".join, layers)),
            }
        else:
            facts = _of_cohort(patterns.fits[mode], vectors, stability.resamples(donors, resamples, seed))
        parts.append(
            table.mode_table(nodes[mode], schema.SAMPLE, names, by is not None, facts, donors).assign(
                mode=mode
            )
        )
    return pd.concat(parts, ignore_index=True)


def _of_cohort(fit: Fit, vectors: np.ndarray, masks: stability.Masks) -> dict[str, np.ndarray]:
    """A cohort's vectors come from all the cohorts' features, and are judged by what its own data show."""

    def refit(mask: np.ndarray) -> np.ndarray:
        return hosvd.unit_columns(hosvd.thin_root(fit.loadings[mask])[:, : vectors.shape[1] + 1])

    return {
        schema.EXPLAINED: explained_variance(fit, schema.SAMPLE, vectors),
        "above_noise": Spectrum.of(fit).evidence(schema.SAMPLE, vectors).above,
        "stability": stability.stability(vectors, masks, refit, are_cut=True),
    }


def variance_explained(tree: xr.DataTree) -> pd.DataFrame:
    """Each component's share of each layer's variation around its features' means.

    Parameters
    ----------
    tree
        After `decompose`.

    Returns
    -------
    pandas.DataFrame
        One row a component. The column ``all`` is the mean of the layers' columns.
    """
    on_samples, layers = (
        state.after(tree, schema.DECOMPOSE)["share"] == schema.SHARED_SAMPLES,
        layers_of(tree),
    )
    found = [
        explained_variance(
            Fit(layer),
            schema.SAMPLE,
            table.shown_vectors(root_of(tree) if on_samples else layer, schema.SAMPLE),
        )
        for layer in layers.values()
    ]
    shares = pd.DataFrame(found).T
    return table.by_component(
        np.column_stack([shares.mean(axis=1), shares]), schema.SAMPLE, schema.LAYER, list(layers)
    )
