"""Each feature through each interface, at a small size and at ten and a hundred times that.

python benchmarks/interfaces.py
"""

import io
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import best_time, chain, show
from scipy import sparse

import tdfe_xr as tx

SIZES = (23_000, 230_000, 2_300_000)
CASE = ("group", "case", "control")


def drawn(plot):
    plot()
    plt.savefig(io.BytesIO(), dpi=100)
    plt.close("all")


def works(size, folder):
    """What to time, by name. Lines that start with "peer" are the plain way to do the line above."""
    x = tx.datasets.histones(size, 7)
    sites = tx.datasets.methylation(size, 7)
    table, sheet, store, h5ad = (folder / name for name in ("bins.tsv", "samples.tsv", "x.zarr", "x.h5ad"))
    adata = x.tdfe.to_anndata()
    pd.concat([adata.var[["chrom", "start", "end"]], adata.to_df().T], axis=1).to_csv(
        table, sep="\t", index=False
    )
    adata.obs.to_csv(sheet, sep="\t", index_label="sample")
    adata.write_h5ad(h5ad)
    x.tdfe.save(store, overwrite=True)
    as_sparse = ad.AnnData(sparse.csr_matrix(adata.X), adata.obs)
    gaps = x.where(np.random.default_rng(0).random(x.shape) > 0.05)

    inputs = {
        "xarray": lambda: x,
        "xarray, folded": lambda: x.tdfe.fold("group", replicate="donor"),
        "AnnData": lambda: adata,
        "AnnData, sparse": lambda: as_sparse,
        "AnnData, backed": lambda: ad.read_h5ad(h5ad, backed="r"),
        "Dask": lambda: x.chunk(feature=300_000),
        "Zarr": lambda: tx.load(store),
        "5% missing": lambda: gaps,
        "bisulfite": lambda: sites,
    }
    for method in ("published", "calibrated"):
        for name, get in inputs.items():
            yield f"{method}, {name}", lambda get=get, method=method: chain(get(), method, CASE)

    fit = chain(x, "calibrated", CASE)
    genes = adata.var[["chrom", "start", "end"]][:: size // 20_000].assign(gene=lambda rows: rows.index)
    yield "read_table", lambda: tx.read_table(table, sheet)
    yield "peer: pandas.read_csv", lambda: pd.read_csv(table, sep="\t")
    yield "save", lambda: fit.tdfe.save(folder / "fit.zarr", overwrite=True)
    yield "load and compute", lambda: tx.load(folder / "fit.zarr").compute()
    yield "table", fit.tdfe.table
    yield "table, selected only", lambda: fit.tdfe.table(selected_only=True)
    yield "to_anndata", fit.tdfe.to_anndata
    yield "permutation_check, each", lambda: fit.tdfe.permutation_check(1)
    yield "annotate_genes", lambda: fit.tdfe.annotate_genes(genes)
    yield "regions", fit.tdfe.regions
    yield "overlap", lambda: fit.tdfe.overlap(genes)
    for name in ("sd", "ma", "volcano", "heatmap", "manhattan", "overview"):
        yield f"pl.{name}", lambda name=name: drawn(getattr(fit.tdfe.pl, name))
    command = [sys.executable, "-m", "tdfe_xr", table, "--samples", sheet, "--contrast", *CASE]
    yield (
        "the command",
        lambda: subprocess.run([*command, "-o", folder / "out.tsv"], check=True, capture_output=True),
    )
    yield (
        "peer: import anndata, xarray",
        lambda: subprocess.run([sys.executable, "-c", "import anndata, xarray"]),
    )


def main():
    warnings.simplefilter("ignore")
    seconds = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            seconds[f"{size:,}"] = {name: best_time(work, 3, 1.0) for name, work in works(size, Path(folder))}
    show("Seconds, by features (x 14 samples)", pd.DataFrame(seconds).reset_index(names="work"))


if __name__ == "__main__":
    main()
