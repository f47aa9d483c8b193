"""Zarr stores larger than memory, each run in a fresh process. It needs Linux and 15 GB of disk.

python benchmarks/out_of_core.py
"""

import json
import resource
import shutil
import sys
import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from common import best_time, chain, in_fresh_process, lazy_gaussian, peak_gib, show

import tdfe_xr as tx

METHODS = ("published", "calibrated")
CAP_GIB = 1.5


def standardised_svd(values):
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    left, singular, right = da.linalg.svd(standard)
    da.compute(left[:, 1], singular, right)


def gram(values):
    def product(block):
        block = block.astype(float)
        return (block.T @ block)[None]

    size = values.shape[1]
    values.map_blocks(product, chunks=(1, size, size), new_axis=2, dtype=float).sum(axis=0).compute()


def measure(work, path, cap_gib):
    if float(cap_gib):
        resource.setrlimit(resource.RLIMIT_DATA, (int(float(cap_gib) * 2**30),) * 2)
    x = tx.load(path)
    baselines = {"sum": lambda values: values.sum().compute(), "svd": standardised_svd, "gram": gram}
    if work in baselines:
        return {"seconds": best_time(lambda: baselines[work](x.data), 3, 20), "peak GiB": peak_gib()}
    found = []
    seconds = best_time(lambda: found.append(np.flatnonzero(chain(x, work)["selected"])), 3, 20)
    return {
        "seconds": seconds,
        "peak GiB": peak_gib(),
        "true share of hits": float((found[0] % 50 == 0).mean()),
    }


def compare(folder, features, replicates, works, cap_gib=0.0):
    path = Path(folder) / "data.zarr"
    lazy_gaussian(features, replicates).tdfe.save(path)
    size = sum(file.stat().st_size for file in path.rglob("*")) / 2**30
    rows = [{"work": work, **in_fresh_process(__file__, work, path, cap_gib)} for work in works]
    for row in rows:
        row[f"/ {works[0]}"] = row["seconds"] / rows[0]["seconds"]
    shutil.rmtree(path)
    cap = f", with memory capped at {cap_gib} GiB" if cap_gib else ""
    show(f"{features:,} x {2 * replicates} float32, {size:.1f} GiB on disk{cap}", rows)


def main():
    with tempfile.TemporaryDirectory() as folder:
        compare(folder, 2_200_000, 8, ("sum", *METHODS))
        compare(folder, 22_000_000, 8, ("sum", "svd", *METHODS))
        compare(folder, 865_000, 500, ("gram", *METHODS))
        compare(folder, 8_000_000, 128, ("sum", *METHODS), CAP_GIB)


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]))) if sys.argv[1:] else main()
