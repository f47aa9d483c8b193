"""The ``.tdfe`` accessors. Each method is a plain function from another module, bound to the object."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import xarray as xr
from anndata import AnnData, register_anndata_namespace

from tdfe_xr import schema
from tdfe_xr.downstream import within
from tdfe_xr.downstream.enrich import enrich
from tdfe_xr.downstream.rankings import rank_genes_groups, ranking, rankings
from tdfe_xr.genomics.bed import to_bed
from tdfe_xr.genomics.genes import annotate_genes, annotate_var
from tdfe_xr.genomics.overlap import overlap
from tdfe_xr.genomics.ratio import over_input
from tdfe_xr.genomics.regions import regions
from tdfe_xr.io import store
from tdfe_xr.messages import check_choice
from tdfe_xr.plotting import decomposition, diagnostics, enrichment, features, genome
from tdfe_xr.steps import in_place, interchange, layer_results, layers, multiomics, results, slots, state
from tdfe_xr.steps.components import components
from tdfe_xr.steps.decompose import decompose
from tdfe_xr.steps.fold import fold
from tdfe_xr.steps.optimize import optimize_sd
from tdfe_xr.steps.permutation import permutation_check
from tdfe_xr.steps.restore import restored
from tdfe_xr.steps.select import select


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    """A method that hands the object itself to ``function``."""

    @wraps(function)
    def method(self: "_Accessor", *args: Any, **options: Any) -> Any:
        return function(self._obj, *args, **options)

    return method


def _on_xarray(function: Callable[..., Any], *, as_it_is: bool = False) -> Callable[..., Any]:
    """A method that reads a result, which may be masked or transposed. An AnnData's is under ``key=``."""

    @wraps(function)
    def method(self: "_Accessor", *args: Any, **options: Any) -> Any:
        obj = self._obj
        if isinstance(obj, AnnData):
            obj = interchange.to_xarray(obj, key=options.pop("key", schema.KEY), copy=False)
        elif isinstance(obj, xr.DataTree):
            obj = layers.one_layer(obj)
        return function(obj if as_it_is else restored(obj), *args, **options)

    return method


def _on_tree(function: Callable[..., Any], for_layer: Callable[..., Any]) -> Callable[..., Any]:
    """A method for a whole tree. One of its layers acts as a Dataset does."""

    @wraps(function)
    def method(self: "_Accessor", *args: Any, **options: Any) -> Any:
        if self._obj.children:
            return function(self._obj, *args, **options)
        return for_layer(layers.one_layer(self._obj), *args, **options)

    return method


class _Accessor:
    # xarray and anndata cache accessors, so these hold the object and nothing else.
    def __init__(self, obj: Any) -> None:
        self._obj = obj


class Plots(_Accessor):
    """``.tdfe.pl``. Each plot returns what it drew, and shows nothing by itself."""

    def __init__(self, obj: Any) -> None:
        super().__init__(layers.root_of(obj) if isinstance(obj, xr.DataTree) and obj.children else obj)

    sd = _on_xarray(diagnostics.sd)
    permutations = _on_xarray(diagnostics.permutations)
    overview = _on_xarray(diagnostics.overview)
    samples = _on_xarray(decomposition.samples)
    vectors = _on_xarray(decomposition.vectors)
    variance = _on_xarray(decomposition.variance)
    core = _on_xarray(decomposition.core)
    layers = _on_xarray(decomposition.layers)
    ma = _on_xarray(features.ma)
    volcano = _on_xarray(features.volcano)
    heatmap = _on_xarray(features.heatmap)
    manhattan = _on_xarray(genome.manhattan)
    region = _on_xarray(genome.region)
    enrichment = _on_xarray(enrichment.enrichment)


class _Results(_Accessor):
    """What every interface does with a result."""

    components = _on_xarray(components)
    table = _on_xarray(results.table)
    summary = _on_xarray(results.summary)
    tucker = _on_xarray(results.tucker)
    permutation_check = _on_xarray(permutation_check)
    save = _on_xarray(store.save, as_it_is=True)
    select_within = _on_xarray(within.select_within)
    enrich = _on_xarray(enrich)
    ranking = _on_xarray(ranking)
    rankings = _on_xarray(rankings)
    regions = _on_xarray(regions)
    overlap = _on_xarray(overlap)
    to_bed = _on_xarray(to_bed)
    over_input = _on_xarray(over_input)

    @property
    def pl(self) -> Plots:
        """The plots."""
        return Plots(self._obj)

    @property
    def params(self) -> dict[str, Any]:
        """What each step so far was asked, and what it chose, by step."""
        return state.params(self._obj)


@xr.register_dataarray_accessor("tdfe")
@xr.register_dataset_accessor("tdfe")
class ArrayAccessor(_Results):
    """``.tdfe`` on a DataArray or a Dataset. Each step returns a new object."""

    fold = _method(fold)
    decompose = _method(decompose)
    optimize_sd = _on_xarray(optimize_sd)
    select = _on_xarray(select)
    subset = _on_xarray(results.subset)
    rank_genes_groups = _on_xarray(rank_genes_groups)
    to_anndata = _on_xarray(interchange.to_anndata)
    annotate_genes = _method(annotate_genes)


@xr.register_datatree_accessor("tdfe")
class TreeAccessor(_Results):
    """``.tdfe`` on the result of `combine`, and on each of its layers."""

    decompose = _on_tree(multiomics.decompose, decompose)
    optimize_sd = _on_tree(multiomics.optimize_sd, optimize_sd)
    select = _on_tree(multiomics.select, select)
    table = _on_tree(layer_results.table, results.table)
    subset = _on_tree(layer_results.subset, results.subset)
    components = _on_tree(layer_results.components, components)
    summary = _on_tree(layer_results.summary, results.summary)
    save = _on_tree(store.save, store.save)
    gene_table = _method(layer_results.gene_table)
    to_mudata = _method(layers.to_mudata)
    permutation_check = _method(permutation_check)


class Params(dict[str, Any]):
    """An AnnData's parameters: the default result's, or the only one's. Call it for another key's."""

    def __init__(self, adata: AnnData) -> None:
        keys = slots.fitted_keys(adata)
        self._by_key = {key: slots.recorded(adata, key) for key in keys}
        super().__init__(self._by_key.get(keys[0] if len(keys) == 1 else schema.KEY, {}))

    def __call__(self, key: str = schema.KEY) -> dict[str, Any]:
        check_choice("key", key, self._by_key)
        return self._by_key[key]


@register_anndata_namespace("tdfe")
class AnnDataAccessor(_Results):
    """``.tdfe`` on an AnnData. Each step writes in place, and returns the AnnData."""

    def __init__(self, adata: AnnData) -> None:
        super().__init__(adata)

    fold = _method(in_place.fold)
    decompose = _method(in_place.decompose)
    optimize_sd = _method(in_place.optimize_sd)
    select = _method(in_place.select)
    subset = _method(in_place.subset)
    to_xarray = _method(interchange.to_xarray)
    annotate_genes = _method(annotate_var)

    @property
    def params(self) -> Params:
        """What each step so far was asked, and what it chose, by step. Call it with ``key=`` for another."""
        return Params(self._obj)

    def rank_genes_groups(
        self, adata: AnnData | None = None, *, key: str = schema.KEY, **options: Any
    ) -> Any:
        """Write the result under ``key`` in scanpy's form, to this AnnData unless another is given."""
        fit = slots.read_fit(self._obj, key, annotated=False)
        return rank_genes_groups(fit, self._obj if adata is None else adata, **options)


class LevelsAccessor(_Accessor):
    """``.tdfe`` on the result of `select_within`. Tables are long, with the level first in their index."""

    table = _method(within.for_each_level(results.table))
    enrich = _method(within.for_each_level(enrich))
    summary = _method(within.summary)
    rankings = _method(rankings)
    rank_genes_groups = _method(rank_genes_groups)


within.FitsByLevel.tdfe = property(LevelsAccessor)
