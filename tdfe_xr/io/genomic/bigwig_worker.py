"""Exact means from a bigWig.

pybigtools holds the interpreter's lock, so only processes can read several files at once. This file
therefore also runs as a script, and imports nothing from the package. Unlike multiprocessing, that
neither forks a threaded process nor runs the user's script again.
"""

import pickle
import sys
from typing import Any

import numpy as np

# For each chromosome, rows of: start, end, and the number of equal bins between them
Stretches = dict[str, np.ndarray]


def means(file: Any, stretches: Stretches) -> dict[str, np.ndarray]:
    """Each bin's mean, with uncovered bases as 0. Zoom levels are only approximate, so they are not used."""
    options = {"exact": True, "uncovered": 0, "oob": 0, "fillna": 0}
    return {
        chrom: np.concatenate(
            [file.values(chrom, start, end, bins=n, **options) for start, end, n in rows.tolist()]
        )
        for chrom, rows in stretches.items()
    }


if __name__ == "__main__":
    import pybigtools

    with open(sys.argv[1], "rb") as stream:
        pickle.dump(means(pybigtools.open(stream), pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
