"""Many samples: single cells beside scanpy, and biobank cohorts.

python benchmarks/cells.py [pca] [disk] [crowded] [genes] [ablation] [cohort] [biobank]
                           [--draws 10] [--seed 4000]
"""

import argparse
import json
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import anndata as ad
import numpy as np
import pandas as pd
from common import DATA, best_time, chain, gaussian_rows, in_fresh_process, peak_gib, sheet_of, show
from scipy import sparse

import tdfe_xr as tx
from tdfe_xr.methods.leading import constants
from tdfe_xr.steps.components import many

FDR, GENES, COMPONENTS = 0.05, 20_000, 30
SHARES = (0.25, 0.2, 0.15, 0.1, 0.08, 0.06, 0.05, 0.04, 0.03, 0.02, 0.01, 0.01)
RARE = (0.4, 0.25, 0.15, 0.1, 0.05, 0.03, 0.01, 0.005, 0.005)
SOLVERS = (None, "randomized")  # the second needs dense data


def normalised(cells):
    import scanpy as sc

    cells = cells.copy()
    sc.pp.normalize_total(cells)
    sc.pp.log1p(cells)
    return cells


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def worker(way, path, *options):
    """One timing in a process of its own, so that the peak of memory is its own."""
    if way == "store":
        seconds = timed(lambda: chain(tx.load(path), "calibrated"))
        return {"seconds": seconds, "peak GiB": peak_gib()}
    if way == "scanpy":
        import scanpy as sc
    opened = {
        "backed": lambda: ad.read_h5ad(path, backed="r"),
        "lazy": lambda: ad.experimental.read_lazy(path),
    }
    cells = opened.get(way, lambda: ad.read_h5ad(path))()
    if "randomized" in "".join(options):
        cells.X = cells.X.toarray()
    found = {"before GiB": peak_gib()}
    if way == "scanpy":
        found["seconds"] = timed(lambda: sc.pp.pca(cells, COMPONENTS, svd_solver=json.loads(options[0])))
    else:
        count = int(options[0]) if options else COMPONENTS
        found["seconds"] = timed(lambda: cells.tdfe.decompose(n_components=count + 1))
    found["peak GiB"] = peak_gib()
    if way in ("scanpy", "memory"):
        scores = cells.obsm["X_pca"] if way == "scanpy" else cells.obsm["X_tdfe"][:, 1:]
        np.save(Path(path).with_name(f"{way}.npy"), scores)
    if way != "scanpy":
        found["above noise"] = cells.tdfe.params["decompose"]["n_above_noise"] - 1
        found["then the genes"] = timed(lambda: cells.tdfe.optimize_sd().tdfe.select(FDR))
    return found | {"then GiB": peak_gib()}


def pca(seeds):
    rows = []
    for count in (5000, 50_000):
        with TemporaryDirectory() as folder:
            cells = normalised(tx.datasets.cells(GENES, count, shares=SHARES, seed=seeds[0]))
            cells.write_h5ad(path := Path(folder) / "cells.h5ad")
            ours = in_fresh_process(__file__, "--worker", "memory", path)
            rows.append({"cells": count, "dense": cells.X.nnz / count / GENES, "way": "decompose", **ours})
            for solver in SOLVERS:
                theirs = in_fresh_process(__file__, "--worker", "scanpy", path, json.dumps(solver))
                pair = (
                    np.load(path.with_name(f"{way}.npy"))[:, : ours["above noise"]]
                    for way in ("memory", "scanpy")
                )
                least = min(
                    abs(np.corrcoef(a, b)[0, 1]) for a, b in zip(*map(np.transpose, pair), strict=True)
                )
                ratio = theirs["seconds"] / ours["seconds"]
                rows.append(
                    {"cells": count, "way": f"scanpy, {solver}", **theirs, "ratio": ratio, "1 - r": 1 - least}
                )
                show("Beside sc.pp.pca", rows)


def disk(
    seeds,
    genes=GENES,
    shares=SHARES,
    reads=1500,
    counts=(100_000, 1_000_000),
    ways=("backed", "lazy"),
    components=COMPONENTS,
):
    """Copies of 20,000 simulated cells, in each of which every gene is moved among the cells of a type."""
    rng, rows = np.random.default_rng(seeds[0]), []
    source = tx.datasets.cells(genes, 20_000, shares=shares, reads=reads, seed=seeds[0])
    source = source[np.argsort(source.obs["cell_type"].cat.codes)].copy()
    with TemporaryDirectory() as folder:
        for count in counts:
            obs = pd.concat([source.obs] * (count // source.n_obs), ignore_index=True).rename(index=str)
            ad.AnnData(obs=obs, var=source.var).write_h5ad(path := Path(folder) / f"{count}.h5ad")
            write_copies(path, source, count // source.n_obs, rng)
            for way in ways:
                found = in_fresh_process(__file__, "--worker", way, path, components)
                rows.append({"cells": count, "file GiB": path.stat().st_size / 2**30, "way": way, **found})
                show("From disk", rows)


def crowded(seeds):
    """So many types that 50 components exceed noise, which takes the most memory."""
    disk(seeds, 2000, (1,) * 60, 1000, [1_000_000], ["backed"], 50)


def write_copies(path, source, copies, rng):
    import h5py

    counts, types = source.X.tocsc(), source.obs["cell_type"].cat.codes.to_numpy()
    sizes, firsts = np.bincount(types)[types][counts.indices], np.searchsorted(types, types)[counts.indices]
    with h5py.File(path, "r+") as file:
        for copy in range(copies):
            shifts = rng.integers(2**20, size=source.n_vars).repeat(np.diff(counts.indptr))
            rows = firsts + (counts.indices + shifts) % sizes
            block = sparse.csc_matrix((counts.data, rows, counts.indptr), counts.shape).tocsr()
            if copy:
                ad.io.sparse_dataset(file["X"]).append(block)
            else:
                ad.io.write_elem(file, "X", block, dataset_kwargs={"chunks": (2**17,), "indptr_dtype": "i8"})


def separation(logged, genes, labels):
    """The share of a cell's 15 neighbours that have its type, averaged over the types."""
    import scanpy as sc
    from sklearn.neighbors import NearestNeighbors

    if genes.sum() <= COMPONENTS:
        return np.nan
    places = sc.pp.pca(logged.X[:, np.flatnonzero(genes)], COMPONENTS)
    near, codes = NearestNeighbors(n_neighbors=15).fit(places).kneighbors()[1], labels.cat.codes.to_numpy()
    return pd.Series((codes[near] == codes[:, None]).mean(axis=1)).groupby(codes).mean().mean()


def beside_scanpy(counts, labels, fdr=FDR, peers=True):
    import scanpy as sc

    logged = normalised(counts)
    ours = logged.tdfe.decompose().tdfe.optimize_sd().tdfe.select(fdr).var["tdfe_selected"].to_numpy()
    found = {"genes": ours.sum(), "ours": separation(logged, ours, labels)}
    if "truth" in logged.var:
        truth = logged.var["truth"].to_numpy()
        found |= {
            "false": (ours & ~truth).sum() / max(ours.sum(), 1),
            "power": ours[truth].mean() if truth.any() else np.nan,
        }
    for flavor in ("seurat", "pearson_residuals") if peers and ours.sum() > COMPONENTS else ():
        rank = sc.pp.highly_variable_genes if flavor == "seurat" else sc.experimental.pp.highly_variable_genes
        table = rank(
            logged if flavor == "seurat" else counts,
            flavor=flavor,
            n_top_genes=int(ours.sum()),
            inplace=False,
        )
        found[flavor] = separation(
            logged, table["highly_variable"].reindex(counts.var_names).to_numpy(), labels
        )
    return found


def kang(seeds, **options):
    """Each draw is nine tenths of the cells."""
    cells = ad.read_h5ad(DATA / "kang2018/kang2018_subset.h5ad")
    for seed in seeds:
        some = cells[np.random.default_rng(seed).random(cells.n_obs) < 0.9].copy()
        yield beside_scanpy(some, some.obs["cluster_id"].astype("category"), **options)


def simulated(seeds, shares=RARE, reads=2000, **options):
    for seed in seeds:
        cells = tx.datasets.cells(8000, 5000, shares=shares, reads=reads, seed=seed)
        yield beside_scanpy(cells, cells.obs["cell_type"], **options)


def means(name, draws):
    table = pd.DataFrame(draws)
    errors = {"SE of the difference": (table["ours"] - table["seurat"]).sem()} if "seurat" in table else {}
    return {"cells": name, **table.mean(), **errors}


def genes(seeds):
    rows = [
        means("kang2018", kang([*seeds, *np.add(seeds, 100)])),
        means("kang2018, 1%", kang(seeds, fdr=0.01)),
    ]
    rows.append(means("rare types", simulated(seeds)))
    rows.append(means("rare types, 800 reads", simulated(seeds, reads=800)))
    rows.append(means("one type", simulated(seeds, shares=(1,))))
    show("Neighbours of the same type, on as many genes", rows)


def ablation(seeds):
    rows = []
    changes = {f"VARIANCE_FLOOR {value}": (constants, "VARIANCE_FLOOR", value) for value in (1, 0, 10)}
    for name, change in (changes | {"on logs": (many, "_base_of_counts", lambda _: None)}).items():
        with patch.object(*change):
            rows.append(means(name, simulated(seeds, peers=False)))
            rows[-1]["kang2018"] = means("", kang(seeds, peers=False))["ours"]
    show("The constants, on rare types", rows)


def cohort(seeds):
    rng, rows = np.random.default_rng(seeds[0]), []
    logs = gaussian_rows(rng, GENES, 5000, np.float32)
    logs += (rng.normal(size=(GENES, 8)) * 0.2).astype("f4") @ rng.normal(size=(8, 5000)).astype("f4")
    gram = best_time(lambda: logs.T @ logs, budget=8)
    for name, values in {"logs": logs, "counts": rng.poisson(2 ** (logs / 3 + 4)).astype("i4")}.items():
        x = tx.from_matrix(values, sheet_of(2500))
        for method in ("calibrated", "published"):
            seconds = best_time(lambda x=x, method=method: chain(x, method), budget=10)
            rows.append(
                {"data": name, "method": method, "Gram": gram, "seconds": seconds, "ratio": seconds / gram}
            )
    show("20,000 x 5,000 with a contrast", rows)


def biobank(seeds):
    import dask.array as da

    def block(block_info):
        rng = np.random.default_rng([seeds[0], *block_info[None]["chunk-location"]])
        values = gaussian_rows(rng, *block_info[None]["chunk-shape"], np.float32) - 8
        return 1 / (1 + np.exp(values / -3))

    levels = da.map_blocks(block, chunks=((100,) * 1000, (30_000,)), meta=np.empty((0, 0), "f4"))
    with TemporaryDirectory() as folder:
        tx.from_matrix(levels, sheet_of(15_000)).tdfe.save(path := Path(folder) / "sites.zarr")
        reading = timed(lambda: tx.load(path).data.sum().compute())
        show(
            "100,000 sites x 30,000 samples",
            [{"sum()": reading, **in_fresh_process(__file__, "--worker", "store", path)}],
        )


def main():
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["--worker"]:
        return print(json.dumps(worker(*sys.argv[2:])))
    parts = {part.__name__: part for part in (pca, disk, crowded, genes, ablation, cohort, biobank)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--seed", type=int, default=4000)
    options = parser.parse_args()
    for part in options.parts:
        parts[part](range(options.seed, options.seed + options.draws))


if __name__ == "__main__":
    main()
