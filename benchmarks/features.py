"""Designs, components and readouts through each interface, at a small size and at ten times that.

python benchmarks/features.py
"""

import logging
import tempfile
import warnings
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from common import best_time, show

import tdfe_xr as tx

SIZES = (20_000, 200_000)
CASE = ("group", "case", "control")


def interfaces(size, folder):
    """Counts in bins, of 12 donors x 4 cell types, decomposed."""
    x = tx.datasets.cohort(size, 12)
    starts = np.arange(size) * 200
    x = x.assign_coords(
        chrom=("feature", ["chr1"] * size), start=("feature", starts), end=("feature", starts + 200)
    )
    x.tdfe.save(folder / "x.zarr")
    x.tdfe.to_anndata().write_h5ad(folder / "x.h5ad")
    return x, {
        "xarray": x,
        "AnnData": x.tdfe.to_anndata(),
        "backed": ad.read_h5ad(folder / "x.h5ad", backed="r"),
        "Zarr": tx.load(folder / "x.zarr"),
    }


def works(data, new, folder):
    fit = data.tdfe.decompose()
    yield "decompose", data.tdfe.decompose
    yield "a component", lambda: fit.tdfe.optimize_sd(component=2)
    yield "an interaction", lambda: fit.tdfe.optimize_sd(CASE, interaction="cell_type", block="donor")
    yield "a formula", lambda: fit.tdfe.optimize_sd(design="~ cell_type + bs(age, df=3)", block="donor")
    yield "a contrast with a block", lambda: fit.tdfe.optimize_sd(CASE, covariates="cell_type", block="donor")
    yield "select_contrasts, 6 pairs", lambda: fit.tdfe.select_contrasts("cell_type", block="donor")
    yield "components", fit.tdfe.components
    yield "select_components, 3", lambda: fit.tdfe.select_components(components=[2, 3, 4])
    yield "project", lambda: fit.tdfe.project(new)
    result = fit.tdfe.optimize_sd(CASE, covariates="cell_type", block="donor").tdfe.select()
    yield "regions", result.tdfe.regions
    yield "table", result.tdfe.table
    yield "normalised", lambda: result.tdfe.normalised(remove_covariates=True, remove_hidden=True).compute()
    yield "to_track", lambda: result.tdfe.to_track(folder / "effects.bedGraph")
    yield "to_excel, selected", lambda: result.tdfe.to_excel(folder / "result.xlsx", selected_only=True)
    yield "report", lambda: result.tdfe.report(folder / "report.html")


def main():
    warnings.simplefilter("ignore")
    logging.disable()
    seconds = {}
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            x, inputs = interfaces(size, Path(name))
            for interface, data in inputs.items():
                timed = {what: best_time(work, 2, 0.8) for what, work in works(data, x[:, :4], Path(name))}
                seconds[f"{interface} {size // 1000}k"] = timed
    show("Seconds, by features (x 45 samples)", pd.DataFrame(seconds).reset_index(names="work"))


if __name__ == "__main__":
    main()
