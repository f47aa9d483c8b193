"""What the benchmarks share: the public data, peers in R, clocks and memory."""

import json
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import tdfe_xr as tx

HERE = Path(__file__).parent
SHARED = Path(os.environ.get("TDFE_SHARED", HERE.parents[1] / "shared"))
DATA = SHARED / "data"
OUT = HERE / "out"


def read(name, **options):
    return pd.read_csv(DATA / name, sep="\t", **{"index_col": 0, **options})


@cache
def has_r(package):
    if not shutil.which("Rscript"):
        return False
    check = f"quit(status = !nzchar(system.file(package = '{package}')))"
    return subprocess.run(["Rscript", "-e", check], capture_output=True).returncode == 0


def run_r(script, *arguments):
    command = ["Rscript", str(HERE / script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def best_time(work, repeats=5, budget=4.0):
    """The shortest of a few runs, in seconds; slow work runs fewer times."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_gib():
    """This process's peak resident memory."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 2**20


def in_fresh_process(script, *arguments):
    """Run a script's worker mode, whose last line is JSON."""
    done = subprocess.run([sys.executable, str(script), *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def show(title, rows):
    table = pd.DataFrame(rows)
    print(
        f"\n## {title}\n{table.to_string(index=False, float_format=lambda value: f'{value:.3g}')}", flush=True
    )
    return table


def sheet_of(replicates):
    """Donors who each gave a sample to groups a and b."""
    ids = [f"s{number}" for number in range(2 * replicates)]
    return pd.DataFrame({"donor": np.arange(replicates).repeat(2), "group": ["a", "b"] * replicates}, ids)


def gaussian_rows(rng, rows, samples, dtype=float):
    """A baseline from N(8, 9) and unit noise, with 2% of the rows shifted by 4 in every second sample."""
    values = rng.standard_normal((rows, samples), dtype)
    values += rng.normal(8, 3, (rows, 1))
    values[::50, 1::2] += rng.choice([-4, 4], (len(values[::50]), 1))
    return values


def gaussian(features, replicates):
    return tx.from_matrix(
        gaussian_rows(np.random.default_rng(0), features, 2 * replicates), sheet_of(replicates)
    )


def lazy_gaussian(features, replicates):
    import dask.array as da

    def block(block_info):
        info = block_info[None]
        return gaussian_rows(np.random.default_rng(info["chunk-location"]), *info["chunk-shape"], np.float32)

    chunks = da.core.normalize_chunks((2**21 // replicates // 50 * 50, -1), (features, 2 * replicates))
    return tx.from_matrix(
        da.map_blocks(block, chunks=chunks, meta=np.empty((0, 0), "f4")), sheet_of(replicates)
    )


def chain(x, method, contrast=("group", "b", "a"), **options):
    return x.tdfe.decompose(method, **options).tdfe.optimize_sd(contrast).tdfe.select()
