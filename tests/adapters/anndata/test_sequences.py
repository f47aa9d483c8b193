"""Whatever is done between the steps, the outcome is a fresh run's or a refusal."""

import tempfile
from pathlib import Path

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from helpers import CONTRAST, METHODS, negative_binomial
from hypothesis import Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from scipy import sparse

import tdfe_xr as tx

pytestmark = pytest.mark.filterwarnings(
    "ignore::tdfe_xr.TdfeWarning", "ignore::anndata.ImplicitModificationWarning"
)
COUNTS = negative_binomial(300, 4, true=20, depths=np.geomspace(0.3, 3, 8))[:, [6, 4, 7, 5, 2, 0, 3, 1]]
STATISTICS = ["score", "effect", "neg_log10_p", "padj"]


def dense(values):
    return values.toarray() if sparse.issparse(values) else np.array(values)


def in_place(function):
    def operation(adata, rng, folder):
        if isinstance(adata.X, da.Array):
            adata.X = dense(adata.X)
        function(adata)
        return adata

    return operation


def with_x(form):
    def operation(adata, rng, folder):
        adata.X = form(dense(adata.X))
        return adata

    return operation


def h5ad(adata, rng, folder):
    adata.write_h5ad(folder / "a.h5ad")
    return ad.read_h5ad(folder / "a.h5ad")


def store(fit, rng, folder):
    fit.tdfe.save(folder / "a.zarr", overwrite=True)
    return tx.load(folder / "a.zarr")


def recode(adata, rng, folder):
    for name in ("group", "donor"):
        adata.obs[name] = pd.Categorical(adata.obs[name], rng.permutation(np.unique(adata.obs[name])))
    adata.obs["donor"] = adata.obs["donor"].cat.rename_categories(lambda name: name[::-1])
    return adata


def first_mode(fit):
    return "donor" if "donor" in fit.dims else "sample"


# Each maps the object, a random generator and a folder to the next object.
HARMLESS = {
    "anndata": {
        "copy": lambda adata, rng, _: adata.copy(),
        "write and read": h5ad,
        "reorder samples": lambda adata, rng, _: adata[rng.permutation(adata.n_obs)].copy(),
        "reorder features": lambda adata, rng, _: adata[:, rng.permutation(adata.n_vars)].copy(),
        "recode categories": recode,
        "quality metrics": in_place(
            lambda adata: adata.obs.insert(0, f"qc{adata.obs.shape[1]}", dense(adata.X).sum(axis=1))
        ),
        "filter nothing": in_place(lambda adata: sc.pp.filter_genes(adata, min_counts=-np.inf)),
        "sparse": with_x(sparse.csr_matrix),
        "dask": with_x(lambda values: da.from_array(values, chunks=(3, 128))),
        "convert": lambda adata, rng, _: adata.tdfe.to_xarray(),
    },
    "xarray": {
        "copy": lambda fit, rng, _: fit.copy(deep=True),
        "write and read": store,
        "reorder samples": lambda fit, rng, _: fit.isel(
            {first_mode(fit): rng.permutation(fit.sizes[first_mode(fit)])}
        ),
        "reorder features": lambda fit, rng, _: fit.isel(feature=rng.permutation(fit.sizes["feature"])),
        "sort": lambda fit, rng, _: fit.sortby("group"),
        "transpose": lambda fit, rng, _: fit.transpose(),
        "mask nothing": lambda fit, rng, _: fit.where(fit.feature != ""),
        "dask": lambda fit, rng, _: fit.chunk(feature=128),
        "convert": lambda fit, rng, _: fit.tdfe.to_anndata(),
    },
}
HARMFUL = {
    "anndata": {
        "drop features": lambda adata, rng, _: adata[:, 5:].copy(),
        "drop a donor": lambda adata, rng, _: adata[adata.obs["donor"] != adata.obs["donor"].iloc[0]].copy(),
        "normalize_total": in_place(sc.pp.normalize_total),
        "log1p": in_place(sc.pp.log1p),
        "scale": in_place(sc.pp.scale),
        "swap two samples": with_x(lambda values: values[[1, 0, *range(2, len(values))]]),
    },
    "xarray": {
        "drop features": lambda fit, rng, _: fit.isel(feature=slice(5, None)),
        "mask features": lambda fit, rng, _: fit.where(fit.feature != fit.feature.values[0]),
        "drop a donor": lambda fit, rng, _: fit.isel(
            {first_mode(fit): fit.donor.values != fit.donor.values[0]}
        ),
        "log1p": lambda fit, rng, _: fit.assign(data=np.log1p(fit["data"])),
        "scale a group": lambda fit, rng, _: fit.assign(data=fit["data"] * (1 + (fit.group == "a"))),
    },
}


class Analysis(RuleBasedStateMachine):
    """A decomposed object, which is handled at random and then taken a step further."""

    @initialize(method=st.sampled_from(METHODS), folded=st.booleans(), as_anndata=st.booleans())
    def decompose(self, method, folded, as_anndata):
        self.method, self.folded, self.folder = method, folded, tempfile.TemporaryDirectory()
        self.start(as_anndata)

    def start(self, as_anndata):
        x = COUNTS.astype(float)
        if as_anndata:
            fold = {"fold": "group", "replicate": "donor"} if self.folded else {}
            self.obj = x.tdfe.to_anndata().tdfe.decompose(self.method, **fold)
        else:
            self.obj = self.fold(x).tdfe.decompose(self.method)
        self.harmed = self.scored = False

    def teardown(self):
        if hasattr(self, "folder"):
            self.folder.cleanup()

    def fold(self, x):
        return x.tdfe.fold("group", replicate="donor") if self.folded else x

    def apply(self, operations, rng):
        own = operations["anndata" if isinstance(self.obj, ad.AnnData) else "xarray"]
        name = rng.choice(list(own))
        note(name)
        self.obj = own[name](self.obj, rng, Path(self.folder.name))

    def fresh_table(self):
        """The result for the values and labels that the object has now, by way of plain pandas."""
        if isinstance(self.obj, ad.AnnData):
            values = pd.DataFrame(dense(self.obj.X).T, self.obj.var_names, self.obj.obs_names)
            sheet = self.obj.obs[["group", "donor"]].astype(str)
        else:
            long = self.obj["data"].compute().to_dataframe().reset_index()
            values = long.pivot(index="feature", columns="sample", values="data")
            sheet = long.groupby("sample")[["group", "donor"]].first()
        fit = self.fold(tx.from_matrix(values, sheet)).tdfe.decompose(self.method)
        return fit.tdfe.optimize_sd(CONTRAST).tdfe.select().tdfe.table()

    @rule(
        seed=st.integers(0, 2**32),
        handlings=st.integers(1, 3),
        harm=st.sampled_from([False, False, True]),
        rescore=st.booleans(),
    )
    def handle_then_step(self, seed, handlings, harm, rescore):
        rng = np.random.default_rng(seed)
        harm_at = rng.integers(handlings) if harm else None
        try:
            for number in range(handlings):
                self.harmed |= number == harm_at
                self.apply(HARMFUL if number == harm_at else HARMLESS, rng)
            if rescore or not self.scored:
                self.obj = self.obj.tdfe.optimize_sd(CONTRAST)
                self.scored = True
            self.obj = self.obj.tdfe.select()
            table = self.obj.tdfe.table()
        except ValueError as error:
            assert self.harmed and "stale" in str(error), error
            self.start(isinstance(self.obj, ad.AnnData))
            return
        expected = self.fresh_table()
        assert set(table.index) == set(expected.index)
        np.testing.assert_allclose(
            table.loc[expected.index, STATISTICS], expected[STATISTICS], rtol=1e-5, atol=1e-7
        )
        assert table.loc[expected.index, "selected"].equals(expected["selected"])


TestAnalysis = Analysis.TestCase
TestAnalysis.settings = settings(max_examples=50, stateful_step_count=6, phases=[Phase.generate])
