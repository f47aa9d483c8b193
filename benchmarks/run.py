"""Every timing, in one command: python benchmarks/run.py. It takes about 20 minutes."""

import subprocess
import sys
from pathlib import Path

for name in ("speed", "interfaces", "out_of_core", "layers", "genomic_readers", "pseudobulk"):
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
