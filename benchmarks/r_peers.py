"""limma, edgeR, DESeq2 and DSS on the same draws as ours."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import has_r, run_r

PACKAGES = {
    "voom": "edgeR",
    "limma": "limma",
    "limma_m": "limma",
    "edgeR": "edgeR",
    "DESeq2": "DESeq2",
    "DSS": "DSS",
}


def available(peer):
    return has_r(PACKAGES[peer])


def run(peer, draws):
    """Each draw's seconds inside R, and its adjusted P values."""
    with tempfile.TemporaryDirectory() as folder:
        names = [Path(folder, str(number)) for number in range(len(draws))]
        for name, draw in zip(names, draws, strict=True):
            sheet = pd.DataFrame({"group": draw.group} | ({} if draw.pair is None else {"pair": draw.pair}))
            sheet.to_csv(name.with_suffix(".design"), index=False)
            draw.values.T.astype(float).tofile(name.with_suffix(".values"))
            if draw.depth is not None:
                draw.depth.T.astype(float).tofile(name.with_suffix(".depth"))
        run_r("peers.R", peer, folder)
        results = [np.fromfile(name.with_suffix(".result")) for name in names]
    return [(result[0], result[1:]) for result in results]
