"""Pseudobulk from disk against scanpy's aggregate in memory: python benchmarks/pseudobulk.py [CELLS]."""

import json
import sys
import tempfile
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from common import best_time, in_fresh_process, peak_gib, show

GENES, GENES_IN_CELL, CELLS_IN_PART = 20_000, 1000, 10_000
LEVELS = {"donor": 12, "cell_type": 10, "condition": 2}
WAYS = {
    "path": "tx.pseudobulk, from disk (path)",
    "backed": "tx.pseudobulk, from disk (backed)",
    "lazy": "tx.pseudobulk, from disk (read_lazy)",
    "memory": "tx.pseudobulk, in memory",
    "scanpy": "sc.get.aggregate, in memory",
}


def write_cells(path, cells):
    """An uncompressed h5ad of float32 counts, 5% dense, with the cells in random order."""
    rng = np.random.default_rng(0)
    obs = {name: pd.Categorical(rng.integers(size, size=cells).astype(str)) for name, size in LEVELS.items()}
    frames = pd.DataFrame(obs, np.arange(cells).astype(str)), pd.DataFrame(index=np.arange(GENES).astype(str))
    ad.AnnData(None, *frames).write_h5ad(path)
    stride = GENES // GENES_IN_CELL
    with h5py.File(path, "a") as file:
        x = file.create_group("X")
        x.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0", "shape": (cells, GENES)})
        x["indptr"] = np.arange(cells + 1) * GENES_IN_CELL
        layout = {"shape": (cells * GENES_IN_CELL,), "maxshape": (None,)}  # chunked, as anndata writes them
        data = x.create_dataset("data", dtype="f4", **layout)
        indices = x.create_dataset("indices", dtype="i4", **layout)
        for at in range(0, cells, CELLS_IN_PART):
            shape = (min(CELLS_IN_PART, cells - at), GENES_IN_CELL)
            span = slice(at * GENES_IN_CELL, (at + shape[0]) * GENES_IN_CELL)
            indices[span] = (
                rng.integers(stride, size=shape, dtype="i4") + np.arange(0, GENES, stride, "i4")
            ).ravel()
            data[span] = rng.integers(1, 6, size=shape, dtype="u1").ravel().astype("f4")


def measure(way, path):
    """Opening the file is timed only for the ways that work from disk."""
    import tdfe_xr as tx

    held = ad.read_h5ad(path) if way in ("memory", "scanpy") else None
    totals = []

    def ours():
        opened = {
            "path": lambda: path,
            "backed": lambda: ad.read_h5ad(path, backed="r"),
            "lazy": lambda: ad.experimental.read_lazy(path),
        }
        adata = opened[way]() if held is None else held
        sums = tx.pseudobulk(adata, "cell_type", "condition", replicate="donor", min_cells=1)
        totals.append(np.nansum(sums.values))

    def theirs():
        import scanpy as sc

        totals.append(sc.get.aggregate(held, list(LEVELS), "sum").layers["sum"].sum())

    # Always more than once, since a first run also pays for imports and for fresh pages of memory.
    seconds = best_time(theirs if way == "scanpy" else ours, repeats=3, budget=120)
    return {"seconds": seconds, "peak GiB": peak_gib(), "reads": int(totals[0])}


def main(cells=500_000):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cells.h5ad"
        write_cells(path, cells)
        rows = [{"way": label, **in_fresh_process(__file__, way, path)} for way, label in WAYS.items()]
    assert len({row["reads"] for row in rows}) == 1, "the ways disagree on the total"
    return show(f"Pseudobulk of {cells:,} cells x {GENES:,} genes", rows)


if __name__ == "__main__":
    if len(sys.argv) == 3:
        print(json.dumps(measure(*sys.argv[1:])))
    else:
        main(*map(int, sys.argv[1:]))
