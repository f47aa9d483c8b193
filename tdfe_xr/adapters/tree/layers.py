"""Several omics layers, or several cohorts, as one tree."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, Literal

import anndata as ad
import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert, interchange
from tdfe_xr.messages import check_choice, inform, listing, require
from tdfe_xr.steps.fold import placed
from tdfe_xr.steps.labelled.labels import annotations, features_first, free_name, sample_table
from tdfe_xr.steps.labelled.matrix import from_matrix, match_sheet
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.restore import restored


def combine(
    layers: Any,
    *,
    share: Literal["samples", "features"] = schema.SHARED_SAMPLES,
    join: Literal["outer", "inner"] | None = None,
    samples: pd.DataFrame | None = None,
) -> xr.DataTree:
    """Align layers by id, never by position.

    Parameters
    ----------
    layers
        A MuData, or a mapping from names to DataArrays, AnnData objects or DataFrames (features x
        samples). They may be lazy, and of any sizes.
    share
        ``"samples"`` for omics layers of the same samples; ``"features"`` for cohorts of the same genes.
    join
        ``"outer"``, the default for samples, keeps those that some layers lack: they are absent (NaN)
        there, and each layer is tested on the samples that it has. ``"inner"`` keeps what all have, and
        is the only rule for features.
    samples
        More sample annotations, matched by id.

    Returns
    -------
    xarray.DataTree
        One child a layer, holding ``data``. The root has the shared ids in sorted order; for samples,
        also the annotations on which the layers agree, and ``present`` (layer, sample).
    """
    check_choice("share", share, (schema.SHARED_SAMPLES, schema.SHARED_FEATURES))
    on_samples = share == schema.SHARED_SAMPLES
    join = join or ("outer" if on_samples else "inner")
    check_choice("join", join, ("outer", "inner") if on_samples else ("inner",))
    if hasattr(layers, "mod"):
        prefixes = tuple(f"{name}:" for name in layers.mod)
        own = layers.obs[[name for name in layers.obs if not name.startswith(prefixes)]]
        layers, samples = layers.mod, own if samples is None else samples
    if not isinstance(layers, Mapping) or len(layers) < 2:
        raise ValueError("combine takes two or more named layers, as in {'rna': a, 'methylation': b}.")
    if bad := [
        name for name in layers if not isinstance(name, str) or "/" in name or name in ("", ".", "..")
    ]:
        raise ValueError(f"Layer {listing(bad)} needs a name that is text without '/'.")
    matrices = {name: _as_matrix(layer) for name, layer in layers.items()}
    dim = schema.SAMPLE if on_samples else schema.FEATURE
    ids = _shared_ids({name: _ids(name, x, dim) for name, x in matrices.items()}, dim, join)
    align = _on_samples if on_samples else _on_features
    root, matrices = align(matrices, ids, samples)
    if clashes := [name for name in matrices if name in root.variables or name in schema.ROOT_NAMES]:
        raise ValueError(
            f"Layer {listing(clashes)} has the name of an annotation or a result. Rename the layer."
        )
    root.attrs[schema.SHARED] = share
    return assemble(root, {name: x.to_dataset(name=schema.DATA) for name, x in matrices.items()})


def assemble(root: xr.Dataset, layers: Mapping[str, xr.Dataset]) -> xr.DataTree:
    """A tree from its root and its layers."""
    nodes = {"/": root, **layers}
    return xr.DataTree.from_dict({name: _without_slashes(node) for name, node in nodes.items()})


def _without_slashes(node: xr.Dataset) -> xr.Dataset:
    """A tree takes "/" for a path, so it holds an annotation ``mg/kg`` as ``mg_kg``."""
    for name in [str(name) for name in node.coords if "/" in str(name)]:
        held = node[name].assign_attrs({schema.PATH_NAME: name}).variable
        free = free_name(name.replace("/", "_"), "the", node.variables)
        node = node.drop_vars(name).assign_coords({free: held})
    return node


def _with_slashes(node: xr.Dataset) -> xr.Dataset:
    for held, variable in list(node.coords.variables.items()):
        if schema.PATH_NAME in variable.attrs:
            variable = variable.copy(deep=False)
            node = node.drop_vars([held]).assign_coords({variable.attrs.pop(schema.PATH_NAME): variable})
    return node


def root_of(tree: xr.DataTree) -> xr.Dataset:
    """The root as a Dataset, with its annotations under their own names."""
    return _with_slashes(tree.to_dataset())


def layers_of(tree: xr.DataTree) -> dict[str, xr.Dataset]:
    """Each layer as a Dataset."""
    if schema.SHARED not in tree.attrs:
        raise ValueError("This tree was not made by tx.combine. Pass its layers to that first.")
    return {name: one_layer(child) for name, child in tree.children.items()}


def one_layer(node: xr.DataTree) -> xr.Dataset:
    """One layer as a Dataset, with the shared ids but none of the root's other dimensions."""
    if node.children:
        raise ValueError(
            f"This works on one layer, as in tree[name].tdfe. The layers are: {listing(node.children)}."
        )
    dataset = node.to_dataset()
    own = node.to_dataset(inherit=False).dims
    return restored(_with_slashes(dataset.drop_dims([dim for dim in dataset.dims if dim not in own])))


def to_mudata(tree: xr.DataTree) -> Any:
    """The layers, with their results, as a MuData. This needs the extra ``mudata``.

    Parameters
    ----------
    tree
        From `combine`, at any step.

    Returns
    -------
    mudata.MuData
        Each modality has its own samples, and its result where ``.tdfe`` on an AnnData reads it. Shared
        sample vectors are in ``obsm["X_tdfe"]``. A "/" in a name becomes "_", as HDF5 needs.
    """
    mudata = require("mudata", "mudata")
    on_samples = tree.attrs.get(schema.SHARED) == schema.SHARED_SAMPLES
    modalities = {}
    for name, layer in layers_of(tree).items():
        if on_samples:
            layer = _own_samples(layer, tree.dataset[schema.PRESENT].sel({schema.LAYER: name}).values)
        modalities[name] = interchange.to_anndata(_without_slashes(layer))
    joined = mudata.MuData(modalities, axis=0 if on_samples else 1)
    if on_samples:
        shared = annotations(tree.to_dataset(), [schema.SAMPLE]).set_index(schema.SAMPLE)
        rows = shared.index.get_indexer(joined.obs_names)
        for name, column in shared.items():
            joined.obs[name] = column.array[rows]
        if schema.vectors(schema.SAMPLE) in tree:
            vectors = tree.dataset[schema.vectors(schema.SAMPLE)].values
            joined.obsm[schema.obsm_key(schema.KEY)] = vectors[rows]
    return joined


def _own_samples(layer: xr.Dataset, has: np.ndarray) -> xr.Dataset:
    """A layer without the samples that `combine` added to it. They had no part in its fit."""
    if has.all():
        return layer
    own = layer.isel({schema.SAMPLE: np.flatnonzero(has)})
    if not state.params(layer):
        return own
    state.check_all_samples(layer)
    features = state.after(layer, schema.DECOMPOSE)["shape"][0]
    return state.amend(own, schema.DECOMPOSE, shape=[features, own.sizes[schema.SAMPLE]])


def as_labelled(data: Any, layer: str | None, copy: bool = False) -> xr.DataArray:
    """Any container's values, features first. ``layer`` is an AnnData's, if it has that one."""
    if isinstance(data, ad.AnnData):
        layout: dict[str, Any] = {
            "layer": layer if layer in data.layers else None,
            "fold": [],
            "replicate": None,
        }
        return convert.labelled(data, layout, schema.KEY, annotated=True, copy=copy)
    if not isinstance(data, xr.DataArray | xr.Dataset | pd.DataFrame):
        raise ValueError(
            f"Give labelled data, an AnnData or a DataFrame, not a {type(data).__name__}. See tx.from_matrix."
        )
    return from_matrix(data) if isinstance(data, pd.DataFrame) else features_first(state.data_of(data))


def _as_matrix(layer: Any) -> xr.DataArray:
    x = as_labelled(layer, None, copy=True)
    if x.ndim != 2:
        raise ValueError(
            f"A layer must be a matrix, not {listing(x.dims)}. Combine the layers before folding."
        )
    names = dict(zip(x.dims, (schema.FEATURE, schema.SAMPLE), strict=True))
    return x.rename({old: new for old, new in names.items() if old != new})


def _ids(name: str, x: xr.DataArray, dim: str) -> pd.Index:
    if dim not in x.coords:
        raise ValueError(f"Layer {name!r} has no {dim} ids to align by. Give it a coordinate {dim!r}.")
    ids = pd.Index(x[dim].values.astype(str), dtype=object)
    if ids.has_duplicates:
        raise ValueError(
            f"Layer {name!r} has {dim} {listing(ids[ids.duplicated()].unique())} twice. Keep one."
        )
    return ids


def _shared_ids(ids: Mapping[str, pd.Index], dim: str, join: str) -> pd.Index:
    for name, own in ids.items():
        if not any(own.isin(other).any() for other_name, other in ids.items() if other_name != name):
            raise ValueError(
                f"Layer {name!r} shares no {dim} with the others; its ids are like {listing(own[:3])}."
            )
    every = reduce(pd.Index.union, ids.values()).sort_values()
    shared = every if join == "outer" else reduce(pd.Index.intersection, ids.values()).sort_values()
    if len(shared) < 2:
        raise ValueError(f"Fewer than 2 {dim}s are in every layer. Check the ids, or use join='outer'.")
    if gaps := {name: len(every) - len(own) for name, own in ids.items() if len(own) < len(every)}:
        lacking = ", ".join(f"{name} lacks {count:,}" for name, count in gaps.items())
        kept = f"The {len(shared):,} in all are kept"
        rule = "Each layer is tested on those that it has" if join == "outer" else kept
        inform(f"Of {len(every):,} {dim}s, {lacking}. {rule}.")
    return shared


def _on_features(
    matrices: Mapping[str, xr.DataArray], ids: pd.Index, sheet: pd.DataFrame | None
) -> tuple[xr.Dataset, dict[str, xr.DataArray]]:
    if sheet is not None and sheet.shape[1]:
        raise ValueError(
            "Cohorts that share features have their own samples. Annotate each before combining."
        )
    aligned = {}
    for name, x in matrices.items():
        rows = _ids(name, x, schema.FEATURE).get_indexer(ids)
        aligned[name] = x.isel({schema.FEATURE: rows}).assign_coords({schema.FEATURE: ids})
    return xr.Dataset(coords={schema.FEATURE: ids}), aligned


def _on_samples(
    matrices: Mapping[str, xr.DataArray], ids: pd.Index, sheet: pd.DataFrame | None
) -> tuple[xr.Dataset, dict[str, xr.DataArray]]:
    own = {name: sample_table(x).drop(columns=schema.SAMPLE).reindex(ids) for name, x in matrices.items()}
    agreed = _agreed([*own.values(), *(() if sheet is None else [match_sheet(sheet, ids)])], ids)
    aligned, present = {}, []
    for name, x in matrices.items():
        places, rows = _ids(name, x, schema.SAMPLE).get_indexer(ids), state.rows_of(x)
        present.append(places >= 0)
        table = pd.concat([agreed, own[name].drop(columns=agreed.columns, errors="ignore")], axis=1)
        depth = None if rows.depth is None else placed(rows.depth, places, 0)
        matrix = from_matrix(placed(rows.values, places, np.nan), table, depth=depth)
        features = x.isel({schema.SAMPLE: 0}).drop_vars(schema.DEPTH, errors="ignore").coords
        names = {
            n: f"{schema.FEATURE}_{n}" if n in matrix.coords else n for n, c in features.items() if c.ndim
        }
        matrix = matrix.assign_coords({new: features[old].variable for old, new in names.items()})
        aligned[name] = matrix.assign_attrs(x.attrs)
    root = from_matrix(np.array(present), agreed, list(matrices)).rename({schema.FEATURE: schema.LAYER})
    return root.to_dataset(name=schema.PRESENT), aligned


def _agreed(tables: list[pd.DataFrame], ids: pd.Index) -> pd.DataFrame:
    """The annotations on which no two layers differ, each filled in from every layer that has it."""
    merged = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        columns = [table[name].dropna() for table in tables if name in table]
        known = pd.concat([column for column in columns if len(column)] or columns).infer_objects()
        if known.groupby(level=0).nunique().max() < 2:
            merged[name] = known[~known.index.duplicated()].reindex(ids)
    return pd.DataFrame(merged, index=ids)
