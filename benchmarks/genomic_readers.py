"""Time the genomic readers beside deepTools and pandas, each in a fresh process on the same cores.

python benchmarks/genomic_readers.py [--scale 0.1]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import SHARED

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
# VmHWM, because ru_maxrss starts from the size of the parent process.
CHILD = """
import pathlib, re, sys, time
import {module}
sheet, *paths = sys.argv[1:]
started = time.perf_counter()
{call}
seconds, status = time.perf_counter() - started, pathlib.Path("/proc/self/status")
peak = re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1] if status.exists() else "nan"
print(seconds, float(peak) / 2**20)
"""


def run(command):
    started = time.perf_counter()
    output = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout
    return time.perf_counter() - started, output


def run_python(module, call, sheet):
    """Seconds for the whole process, seconds for the call alone, and peak GiB."""
    whole, output = run(
        [sys.executable, "-c", CHILD.format(module=module, call=call), sheet, *paths_of(sheet)]
    )
    return whole, *map(float, output.split())


def paths_of(sheet):
    return [sheet.parent / path for path in pd.read_csv(sheet, sep="\t")["path"]]


def write_sheet(paths):
    sheet = paths[0].with_name("samples.tsv")
    table = pd.DataFrame({"sample": [path.stem for path in paths], "path": [path.name for path in paths]})
    table.to_csv(sheet, sep="\t", index=False)
    return sheet


def simulate_bigwigs(folder, bases, n_samples=4):
    """Coverage in steps of 50 bases, as bamCoverage writes it, on 10 chromosomes."""
    import pybigtools

    rng, lengths = np.random.default_rng(0), {f"chr{n}": bases // 10 for n in range(10, 20)}

    def records():
        for chrom, length in lengths.items():
            values = rng.poisson(2, length // 50)
            for step in np.flatnonzero(values).tolist():
                yield chrom, step * 50, step * 50 + 50, float(values[step])

    paths = [folder / f"sample{n}.bw" for n in range(n_samples)]
    for path in paths:
        pybigtools.open(str(path), "w").write(lengths, records())
    return write_sheet(paths)


def simulate_bismark(folder, n_sites, n_samples=6):
    """Coverage files that each hold a different 5 in 6 of the cytosines of 22 chromosomes."""
    import pyarrow as pa
    import pyarrow.csv

    rng, n_all = np.random.default_rng(0), n_sites * 6 // 5
    names = pa.array(sorted(f"chr{n}" for n in range(1, 23)))
    chrom = np.arange(n_all) * 22 // n_all
    position = rng.integers(1, 900, n_all).cumsum()
    position -= position[np.searchsorted(chrom, chrom)] - 10_000
    paths = [folder / f"sample{n}.cov" for n in range(n_samples)]
    for path in paths:
        rows = np.sort(rng.permutation(n_all)[:n_sites])
        depth = 1 + rng.poisson(14, n_sites)
        methylated = rng.binomial(depth, rng.beta(0.6, 0.3, n_sites))
        percent = (100 * methylated / depth).round(13)
        columns = [
            names.take(chrom[rows]),
            position[rows],
            position[rows],
            percent,
            methylated,
            depth - methylated,
        ]
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
        pyarrow.csv.write_csv(pa.table(columns, names=list("abcdef")), path, options)
    return write_sheet(paths)


def compare_bigwigs(label, sheet, bin_sizes, tool, folder):
    for size in bin_sizes:
        whole, call, _ = run_python("tdfe_xr", f"tdfe_xr.read_coverage(sheet, {size})", sheet)
        theirs, _ = run(
            [tool, "bins", "-b", *paths_of(sheet), "-bs", size, "-p", CORES, "-o", folder / "out.npz"]
        )
        print(
            f"{label}, bins of {size:,}: multiBigwigSummary {theirs:.2f} s, read_coverage {call:.2f} s "
            f"({theirs / call:.1f} times faster), or {whole:.2f} s with start-up ({theirs / whole:.1f} times)"
        )


def compare_bismark(label, sheet, folder):
    _, theirs, _ = run_python(
        "pandas", "for path in paths: pandas.read_csv(path, sep='\\t', header=None)", sheet
    )
    for where, options in {"in memory": "", "to a store": f", store={str(folder / 'out.zarr')!r}"}.items():
        _, ours, peak = run_python("tdfe_xr", f"tdfe_xr.read_methylation(sheet{options})", sheet)
        print(
            f"{label}, {where}: pandas.read_csv {theirs:.2f} s, read_methylation {ours:.2f} s "
            f"({ours / theirs:.2f} of the time), peak {peak:.2f} GiB"
        )


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="shrink or grow the simulated files")
    scale = parser.parse_args(arguments).scale
    print(f"Cores: {CORES}")
    with tempfile.TemporaryDirectory() as name:
        folder, n_sites, bases = Path(name), int(5e6 * scale), int(1e9 * scale)
        compare_bismark(f"6 Bismark files of {n_sites:,} sites", simulate_bismark(folder, n_sites), folder)
        if not (tool := shutil.which("multiBigwigSummary")):
            print("multiBigwigSummary is not on PATH, so bigWigs are skipped: pip install deeptools")
            return
        if (sheet := SHARED / "data/h3k36me3_bigwig/samples.tsv").exists():
            compare_bigwigs("8 H3K36me3 bigWigs", sheet, (1000, 5000, 25_000), tool, folder)
        sheet = simulate_bigwigs(folder, bases)
        compare_bigwigs(f"4 bigWigs of {bases / 1e6:g} Mb", sheet, (1000, 25_000), tool, folder)


if __name__ == "__main__":
    main()
