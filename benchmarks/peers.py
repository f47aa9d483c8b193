"""limma, edgeR, DESeq2, DSS and edgepython on the same studies as ours.

Their results are kept in benchmarks/out, because they take hours and do not change.
"""

import hashlib
import importlib.util
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import OUT, has_r, run_r

R_PACKAGES = {"limma": "edgeR", "edgeR": "edgeR", "DESeq2": "DESeq2", "DSS": "DSS"}


class Found(NamedTuple):
    """Each feature's result; NaN where it was not tested."""

    pvalue: np.ndarray
    padj: np.ndarray
    effect: np.ndarray
    seconds: float = np.nan


def available(peer):
    return has_r(R_PACKAGES[peer]) if peer in R_PACKAGES else importlib.util.find_spec(peer) is not None


def sheet_of(study):
    columns = {"group": study.group, "pair": study.pair, "donor": study.donor}
    return pd.DataFrame({name: column for name, column in columns.items() if column is not None})


def run(peer, studies):
    """`measure`, for the studies that it has not yet seen."""
    paths = [OUT / peer / f"{_digest(study)}.npz" for study in studies]
    new = {path: study for path, study in zip(paths, studies, strict=True) if not path.exists()}
    (OUT / peer).mkdir(parents=True, exist_ok=True)
    for path, found in zip(new, measure(peer, list(new.values())) if new else (), strict=True):
        np.savez(path, *found)
    return [Found(*np.load(path).values()) for path in paths]


def _digest(study):
    parts = (study.values, study.group, study.pair, study.depth, study.donor)
    return hashlib.sha1(b"".join(part.tobytes() for part in parts if part is not None)).hexdigest()


def measure(peer, studies):
    if peer not in R_PACKAGES:
        return [_edgepython(study) for study in studies]
    with tempfile.TemporaryDirectory() as folder:
        names = [Path(folder, str(number)) for number in range(len(studies))]
        for name, study in zip(names, studies, strict=True):
            sheet_of(study).assign(kind=study.kind).to_csv(name.with_suffix(".design"), index=False)
            study.values.T.astype(float).tofile(name.with_suffix(".values"))
            if study.depth is not None:
                study.depth.T.astype(float).tofile(name.with_suffix(".depth"))
        run_r("peers.R", peer, folder)
        results = [np.fromfile(name.with_suffix(".result")) for name in names]
    results = [np.where(np.isnan(result), np.nan, result) for result in results]  # R's NA is a signalling NaN
    return [Found(*result[1:].reshape(3, -1), result[0]) for result in results]


def _edgepython(study):
    import edgepython as ep
    from scipy.stats import false_discovery_control

    pairs = pd.get_dummies(np.zeros_like(study.group) if study.pair is None else study.pair)
    design, start = np.column_stack([pairs, study.group]).astype(float), time.perf_counter()
    kept = np.asarray(ep.filter_by_expr(ep.make_dgelist(study.values), design))
    counts = ep.estimate_disp(ep.calc_norm_factors(ep.make_dgelist(study.values[kept])), design)
    table = ep.glm_ql_ftest(ep.glm_ql_fit(counts, design), coef=design.shape[1] - 1)["table"]
    columns = np.full((3, len(kept)), np.nan)
    columns[:, kept] = table["PValue"], false_discovery_control(table["PValue"]), table["logFC"]
    return Found(*columns, time.perf_counter() - start)
