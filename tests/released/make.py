"""Writes the results in saved.zip. Run it with version 0.1.0 of the package, to test that they still open."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import tdfe_xr as tx

CONTRAST = ("group", "case", "control")


def data(seed=0):
    """Counts whose groups and donors are met in another order than sorting gives."""
    rng = np.random.default_rng(seed)
    means = np.repeat(rng.lognormal(5, 1, (200, 1)), 8, axis=1)
    means[:20, 4:] *= 8
    sheet = pd.DataFrame(
        {
            "group": np.repeat(["control", "case"], 4),
            "donor": list("dbca") * 2,
            "stage": pd.Categorical(["low", "high", None, "low"] * 2, ["low", "high"], ordered=True),
            "failed": False,  # all zero, so that version 1 writes no chunk for it
        },
        index=[f"s{number}" for number in range(8)],
    )
    counts = rng.poisson(rng.gamma(30, means / 30) * rng.uniform(0.5, 2, 8)).astype(np.int32)
    return tx.from_matrix(counts, sheet, [f"g{number}" for number in range(200)])


def write(folder):
    def run(x, method, **options):
        return x.tdfe.decompose(method, 2, **options).tdfe.optimize_sd(CONTRAST).tdfe.select()

    data().tdfe.save(folder / "data.zarr")
    run(tx.combine({"one": data(), "two": data(1)}), "published").tdfe.save(folder / "tree.zarr")
    for method in ("calibrated", "published"):
        fit = run(data().tdfe.fold("group", replicate="donor"), method)
        fit.tdfe.save(folder / f"{method}.zarr")
        np.savez(folder / f"{method}.npz", **{name: fit[name].values for name in fit.data_vars})
        run(data().tdfe.to_anndata(), method, fold="group", replicate="donor").write_h5ad(
            folder / f"{method}.h5ad"
        )
    data().tdfe.to_anndata().tdfe.decompose(n_components=2).write_h5ad(folder / "flat.h5ad")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        write(Path(temporary))
        shutil.make_archive(str(Path(__file__).with_name("saved")), "zip", temporary)
