"""The chain in memory, beside TDbasedUFE, scikit-learn, tensorly, limma-voom and DESeq2.

python benchmarks/speed.py. A peer that is not installed is skipped.
"""

import importlib.util
import json
import subprocess
import sys
import tempfile
import tracemalloc

import cohorts
import numpy as np
import pandas as pd
import peers
from common import DATA, best_time, chain, gaussian, has_r, read, run_r, show

import tdfe_xr as tx

SHAPES = [(40_933, 7), (485_577, 6), (3_000_000, 8), (20_000, 250)]


def has(module):
    return importlib.util.find_spec(module) is not None


def tdbasedufe(tensor):
    if not has_r("TDbasedUFE"):
        return np.nan, np.nan
    with tempfile.NamedTemporaryFile() as file:
        tensor.values.T.tofile(file.name)
        return tuple(map(float, run_r("tdbasedufe.R", file.name, *tensor.shape[:2]).split()[-2:]))


def scikit_learn(values):
    if not has("sklearn"):
        return np.nan
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import scale

    return best_time(lambda: PCA(10, svd_solver="covariance_eigh").fit_transform(scale(values)))


def tensorly_hosvd(values):
    """On data that are already standardised, and with as many components as we show."""
    from tensorly.decomposition import tucker

    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    ranks = [min(size, 10) for size in values.shape]
    return best_time(lambda: tucker(standard, rank=ranks, init="svd", n_iter_max=0))


def published(features, replicates):
    x = gaussian(features, replicates)
    tensor = x.tdfe.fold("group", replicate="donor")
    ours = best_time(lambda: chain(tensor, "published"), 15)
    with_fold = best_time(lambda: chain(x.tdfe.fold("group", replicate="donor"), "published"), 15)
    theirs, selected = tdbasedufe(tensor)
    decompose = best_time(lambda: tensor.tdfe.decompose("published"), 15)

    adata = x.tdfe.to_anndata()
    adata.X = np.ascontiguousarray(adata.X)  # as AnnData objects are read from disk
    on_anndata = best_time(lambda: chain(adata, "published", fold="group", replicate="donor"), 15)

    tracemalloc.start()
    fit = chain(tensor, "published")
    results, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {
        "shape": f"{features:,} x {replicates} x 2",
        "chain s": ours,
        "TDbasedUFE s": theirs,
        "x TDbasedUFE": theirs / ours,
        "selected": f"{int(fit.selected.sum())} / {selected:.0f}",
        "x scikit-learn": scikit_learn(x.values) / ours,
        "decompose s": decompose,
        "x tensorly": tensorly_hosvd(tensor.values) / decompose,
        "AnnData / xarray": on_anndata / with_fold,
        "peak / (input + results)": peak / (x.nbytes + results),
    }


def pydeseq2(counts, sheet, contrast):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    def work():
        dds = DeseqDataSet(counts=counts.T, metadata=sheet, design=f"~{contrast[0]}", quiet=True)
        dds.deseq2()
        DeseqStats(dds, contrast=list(contrast), quiet=True).summary()

    return best_time(work, 1)


def default(folder, contrast):
    counts, sheet = read(f"{folder}/counts.tsv.gz"), read(f"{folder}/samples.tsv")
    counts = counts[counts.mean(axis=1) >= 5]
    x = tx.from_matrix(counts, sheet)
    ours = best_time(lambda: chain(x, "calibrated", contrast), 15)
    study = cohorts.Study(
        cohorts.COUNTS, counts.to_numpy(), (x[contrast[0]] == contrast[1]).values.astype(int)
    )
    seconds = {
        peer: min(found.seconds for found in peers.measure(peer, [study] * repeats))
        for peer, repeats in (("limma", 3), ("edgeR", 1), ("DESeq2", 1), ("edgepython", 2))
        if peers.available(peer)
    }
    if has("pydeseq2"):
        seconds["PyDESeq2"] = pydeseq2(counts, sheet, contrast)
    rows = [
        {"peer": peer, "seconds": theirs, "ours": ours, "ratio": theirs / ours}
        for peer, theirs in seconds.items()
    ]
    show(f"The default chain on {folder}, {x.shape[0]:,} x {x.shape[1]}", rows)


def import_time():
    code = "import anndata, xarray; from time import time; t = time(); import tdfe_xr; print(time() - t)"
    runs = [json.loads(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3)]
    show("import tdfe_xr, after anndata and xarray", [{"seconds": min(runs)}])


def main():
    table = pd.DataFrame([published(*shape) for shape in SHAPES])
    show(
        "The published chain",
        table.set_index("shape").map(lambda v: v if isinstance(v, str) else f"{v:.3g}").T.reset_index(),
    )
    if DATA.exists():
        default("pickrell", ("gender", "male", "female"))
        default("covid_blood", ("group", "covid", "healthy"))
    import_time()


if __name__ == "__main__":
    main()
