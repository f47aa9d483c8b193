"""Every timing, in one command: python benchmarks/run.py. It takes about an hour."""

import subprocess
import sys
from pathlib import Path

RUNS = (
    *("speed", "interfaces", "features", "out_of_core", "layers", "genomic_readers", "pseudobulk"),
    *("cells pca cohort disk biobank", "designs pairs", "unsupervised speed", "epigenomics genome"),
    *("command", "report"),
)
for name, *parts in map(str.split, RUNS):
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *parts], check=True)
