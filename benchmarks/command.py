"""From files to a table, as a whole process: the command against an R script with limma.

Run: python benchmarks/command.py [SITES]. The methylation table has 485,000 sites unless SITES says
otherwise; 0 leaves it out. R needs limma, edgeR and data.table.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, HERE, has_r, show

from tdfe_xr.io.export import write_table

SITES, SAMPLES = 485_000, 200
COMMAND = "tdfe --no-figure"


def clocked(command, environment):
    """A process's seconds on the clock, and of CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, env=environment)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def methylation(folder, sites):
    """Beta values with six decimals, of which 2% differ between two groups."""
    rng = np.random.default_rng(0)
    logits = rng.standard_normal((sites, SAMPLES), np.float32) * rng.uniform(0.1, 0.6, (sites, 1))
    logits += rng.normal(rng.choice([-2.5, 0, 2], (sites, 1)), 0.5)
    logits[::50, 1::2] += 0.5
    ids = pd.Index([f"s{number}" for number in range(SAMPLES)], name="sample")
    probes = pd.Index([f"cg{number:08}" for number in range(sites)], name="probe")
    table, sheet = folder / "betas.tsv", folder / "samples.tsv"
    write_table(pd.DataFrame((1 / (1 + np.exp(-logits))).round(6), probes, ids), table, "\t")
    pd.DataFrame({"group": ["a", "b"] * (SAMPLES // 2)}, ids).to_csv(sheet, sep="\t")
    return table, sheet


def compare(title, table, sheet, question, formula, folder, repeats):
    # An installed package has its bytecode, as R's packages do, so the first run may leave it here.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    output = folder / "out.tsv"
    ours = [sys.executable, "-m", "tdfe_xr", table, "-s", sheet, *question.split(), "-o", output]
    commands = {COMMAND: [*ours, "--no-figure"], "tdfe, with its figure": ours}
    for reader, name in {"base": "R, read.delim", "fread": "R, fread"}.items():
        commands[name] = ["Rscript", HERE / "command.R", reader, table, sheet, formula, output]
    clocked([sys.executable, "-c", "import tdfe_xr.cli, matplotlib.figure"], environment)
    runs = [[clocked(command, environment) for command in commands.values()] for _ in range(repeats)]
    best = pd.DataFrame(np.min(runs, axis=0), pd.Index(commands, name="process"), ["seconds", "CPU seconds"])
    show(title, best.join((best / best.loc[COMMAND]).set_axis(["ratio", "CPU ratio"], axis=1)).reset_index())


def main(sites):
    if absent := [package for package in ("limma", "edgeR", "data.table") if not has_r(package)]:
        sys.exit(f"This needs R with {', '.join(absent)}.")
    with tempfile.TemporaryDirectory() as name:
        folder, airway = Path(name), DATA / "airway"
        files = airway / "airway_rawcounts.csv", airway / "samples.tsv"
        question = "-c dex treated control --covariates celltype"
        compare("airway, 64,102 x 8; best of 5", *files, question, "~ celltype + dex", folder, 5)
        if sites:
            title = f"Methylation, {sites:,} x {SAMPLES}; one run"
            compare(title, *methylation(folder, sites), "-c group b a", "~ group", folder, 1)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else SITES)
