"""The ``.tdfe`` accessors. Each method is a plain function from another module, bound to the object."""

from typing import Any

import xarray as xr
from anndata import AnnData, register_anndata_namespace

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import in_place, interchange, slots
from tdfe_xr.adapters.tree import components as tree_components
from tdfe_xr.adapters.tree import layer_results, layers, multiomics
from tdfe_xr.binding import Accessor, HasKeys, Reader, method, on_tree
from tdfe_xr.downstream import collect, contrasts, within
from tdfe_xr.downstream.enrich import enrich
from tdfe_xr.downstream.gene_table import gene_table
from tdfe_xr.downstream.programmes import select_components
from tdfe_xr.downstream.projection import project, project_layers
from tdfe_xr.downstream.rankings import rank_genes_groups, ranking, rankings
from tdfe_xr.genomics.bed import to_bed
from tdfe_xr.genomics.filters import drop_features, drop_var
from tdfe_xr.genomics.genes import annotate_genes, annotate_var
from tdfe_xr.genomics.overlap import overlap
from tdfe_xr.genomics.ratio import over_input
from tdfe_xr.genomics.regions import regions
from tdfe_xr.genomics.signal import to_track
from tdfe_xr.io import store
from tdfe_xr.messages import check_choice
from tdfe_xr.plotting import comparison, decomposition, diagnostics, enrichment, features, genome, programmes
from tdfe_xr.plotting.profiles import profiles
from tdfe_xr.report import report, to_excel
from tdfe_xr.steps import results
from tdfe_xr.steps.components.table import components, variance_explained
from tdfe_xr.steps.decompose import decompose
from tdfe_xr.steps.fold import fold
from tdfe_xr.steps.optimize import optimize_sd
from tdfe_xr.steps.permutation import permutation_check
from tdfe_xr.steps.readout.normalised import normalised
from tdfe_xr.steps.select import select
from tdfe_xr.steps.stored import collection, state


class Plots(Accessor):
    """``.tdfe.pl``. Each plot returns what it drew, and shows nothing by itself."""

    sd = Reader(diagnostics.sd)
    permutations = Reader(diagnostics.permutations)
    overview = Reader(diagnostics.overview)
    samples = Reader(decomposition.samples)
    vectors = Reader(decomposition.vectors)
    variance = Reader(decomposition.variance)
    scores = Reader(programmes.scores)
    programme = Reader(programmes.programme)
    spectrum = Reader(programmes.spectrum)
    core = Reader(decomposition.core)
    layers = Reader(decomposition.layers)
    ma = Reader(features.ma)
    volcano = Reader(features.volcano)
    heatmap = Reader(features.heatmap)
    profiles = Reader(profiles)
    manhattan = Reader(genome.manhattan)
    region = Reader(genome.region)
    qq = Reader(genome.qq)
    enrichment = Reader(enrichment.enrichment)


class AnnDataPlots(Plots, HasKeys):
    """``.tdfe.pl`` on an AnnData, where each plot also takes ``key=``."""


class TreePlots(Plots):
    """``.tdfe.pl`` on a whole tree. The plots are of its root, which has the shared components."""

    def __init__(self, tree: xr.DataTree) -> None:
        super().__init__(layers.root_of(tree))
        self._tree = tree

    def spectrum(self, *, ax: Any = None) -> Any:  # type: ignore[override]
        """Each component's variance over that of noise in each layer, and the edge that noise reaches."""
        return programmes.spectrum_of_layers(self._tree, ax=ax)


class _Results(Accessor):
    """What every interface does with a result."""

    tucker = Reader(results.tucker)
    enrich = Reader(enrich)
    ranking = Reader(ranking)
    rankings = Reader(rankings)
    regions = Reader(regions)
    overlap = Reader(overlap)
    to_bed = Reader(to_bed)
    to_track = Reader(to_track)
    over_input = Reader(over_input)

    @property
    def pl(self) -> Plots:
        """The plots."""
        is_root = isinstance(self._obj, xr.DataTree) and self._obj.children
        return TreePlots(self._obj) if is_root else Plots(self._obj)

    @property
    def params(self) -> dict[str, Any]:
        """What each step so far was asked, and what it chose, by step."""
        return state.params(self._obj)


class _OneResult(_Results):
    """What a tree does in its own way."""

    components = Reader(components)
    variance_explained = Reader(variance_explained)
    select_components = Reader(select_components)
    project = Reader(project)
    table = Reader(results.table)
    summary = Reader(results.summary)
    normalised = Reader(normalised)
    report = Reader(report)
    to_excel = Reader(to_excel)
    permutation_check = Reader(permutation_check)
    save = Reader(store.save, as_it_is=True)
    select_contrasts = Reader(contrasts.select_contrasts)
    select_within = Reader(within.select_within)


@xr.register_dataarray_accessor("tdfe")
@xr.register_dataset_accessor("tdfe")
class ArrayAccessor(_OneResult):
    """``.tdfe`` on a DataArray or a Dataset. Each step returns a new object."""

    fold = method(fold)
    decompose = method(decompose)
    optimize_sd = Reader(optimize_sd)
    select = Reader(select)
    subset = Reader(results.subset)
    rank_genes_groups = Reader(rank_genes_groups)
    to_anndata = Reader(interchange.to_anndata)
    annotate_genes = method(annotate_genes)
    drop_features = method(drop_features)


@xr.register_datatree_accessor("tdfe")
class TreeAccessor(_Results):
    """``.tdfe`` on the result of `combine`, and on each of its layers."""

    decompose = on_tree(multiomics.decompose, decompose)
    optimize_sd = on_tree(multiomics.optimize_sd, optimize_sd)
    select = on_tree(multiomics.select, select)
    table = on_tree(layer_results.table, results.table)
    subset = on_tree(layer_results.subset, results.subset)
    components = on_tree(tree_components.components, components)
    variance_explained = on_tree(tree_components.variance_explained, variance_explained)
    select_components = on_tree(select_components, select_components)
    project = on_tree(project_layers, project)
    summary = on_tree(layer_results.summary, results.summary)
    normalised = on_tree(layer_results.normalised, normalised)
    report = on_tree(report, report)
    to_excel = on_tree(to_excel, to_excel)
    save = on_tree(store.save, store.save)
    select_contrasts = on_tree(contrasts.select_contrasts, contrasts.select_contrasts)
    select_within = on_tree(within.select_within, within.select_within)
    gene_table = method(gene_table)
    to_mudata = method(layers.to_mudata)
    permutation_check = method(layer_results.permutation_check)
    rank_genes_groups = Reader(rank_genes_groups)
    to_anndata = Reader(interchange.to_anndata)
    annotate_genes = Reader(annotate_genes, as_it_is=True)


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
class AnnDataAccessor(_OneResult, HasKeys):
    """``.tdfe`` on an AnnData. Each step writes in place, and returns the AnnData."""

    def __init__(self, adata: AnnData) -> None:
        super().__init__(adata)

    fold = method(in_place.fold)
    decompose = method(in_place.decompose)
    optimize_sd = method(in_place.optimize_sd)
    select = method(in_place.select)
    subset = method(in_place.subset)
    to_xarray = method(interchange.to_xarray)
    annotate_genes = method(annotate_var)
    drop_features = method(drop_var)

    @property
    def pl(self) -> AnnDataPlots:
        """The plots."""
        return AnnDataPlots(self._obj)

    @property
    def params(self) -> Params:
        """What each step so far was asked, and what it chose, by step. Call it with ``key=`` for another."""
        return Params(self._obj)

    def rank_genes_groups(
        self, adata: AnnData | None = None, *, key: str = schema.KEY, key_added: str = "rank_genes_groups"
    ) -> dict[str, Any]:
        """Write the result under ``key`` in scanpy's form, to this AnnData unless another is given."""
        fit = slots.read_fit(self._obj, key, annotated=False)
        return rank_genes_groups(fit, self._obj if adata is None else adata, key_added=key_added)


class LevelsPlots(Accessor):
    """``.tdfe.pl`` on a collection. Each plot sets its results side by side."""

    overview = method(comparison.overview)
    hits = method(comparison.hits)
    volcano = method(comparison.volcano)
    ma = method(comparison.ma)
    heatmap = method(comparison.heatmap)
    compare = method(comparison.compare)
    overlap = method(comparison.overlap)
    upset = method(comparison.upset)


class LevelsAccessor(Accessor):
    """``.tdfe`` on a collection of results. Tables are long, with the key first in their index."""

    table = method(collect.for_each_level(results.table))
    enrich = method(collect.for_each_level(enrich, may_refuse=True))
    summary = method(collection.summary)
    rankings = method(rankings)
    rank_genes_groups = method(rank_genes_groups)
    save = method(store.save)
    report = method(report)
    to_excel = method(to_excel)

    @property
    def pl(self) -> LevelsPlots:
        """The plots."""
        return LevelsPlots(self._obj)


collection.FitsByLevel.tdfe = property(LevelsAccessor)
