"""Several layers: memory at full size, and time beside MOFA. python benchmarks/layers.py"""

import contextlib
import importlib.util
import io
import json
import sys
import tempfile
import warnings
from pathlib import Path

from common import DATA, best_time, chain, gaussian, in_fresh_process, lazy_gaussian, peak_gib, show

import tdfe_xr as tx


def measure(case, method, path):
    if case == "product":
        layers, options = {"a": gaussian(20_000, 100), "b": gaussian(450_000, 100)}, {"strategy": "product"}
    else:
        layers, options = {"rna": gaussian(20_000, 8), "sites": tx.load(path)}, {}

    def work():
        tx.combine(layers).tdfe.decompose(method, **options).tdfe.optimize_sd(component=2).tdfe.select()

    return {"seconds": best_time(work, 1), "peak GiB": peak_gib()}


def mofa(layers):
    from mofapy2.run.entry_point import entry_point

    with contextlib.redirect_stdout(io.StringIO()):
        model = entry_point()
        model.set_data_matrix([[x.values.T.copy()] for x in layers.values()])
        model.set_model_options(factors=10)
        model.set_train_options(seed=0, convergence_mode="fast")
        model.build()
        model.run()


def breast_tcga():
    folder = DATA / "breast_tcga/train"
    layers = {
        name: tx.read_table(folder / f"{name}.tsv.gz", folder / "samples.tsv")
        for name in ("mrna", "mirna", "protein")
    }
    warnings.simplefilter("ignore", tx.TdfeWarning)
    rows = [
        {
            "work": "combine and the default chain",
            "seconds": best_time(lambda: chain(tx.combine(layers), "calibrated", "subtype")),
        }
    ]
    if importlib.util.find_spec("mofapy2"):
        rows.append(
            {"work": "mofapy2, 10 factors, fast convergence", "seconds": best_time(lambda: mofa(layers))}
        )
    show("breast_tcga", rows)


def main():
    cases = {
        "product": "product of 20,000 and 450,000 x 200",
        "lazy": "20,000 genes with 22 million lazy sites x 16",
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sites.zarr"
        lazy_gaussian(22_000_000, 8).tdfe.save(path)
        rows = [
            {"layers": label, "method": method, **in_fresh_process(__file__, case, method, path)}
            for case, label in cases.items()
            for method in ("published", "calibrated")
        ]
    show("Layers, inputs included", rows)
    if DATA.exists():
        breast_tcga()


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:]))) if sys.argv[1:] else main()
