"""Simulated donor programmes: false hits, power, and the number of components.

python benchmarks/programmes.py [errors] [count] [--draws 40] [--seed 4000]
"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd
from common import read, show
from draws import generator
from scipy import stats

import tdfe_xr as tx

FDR, GENES = 0.05, 5000
SIGNALS = {"none": (0, 0), "weak": (0.02, 0.7), "strong": (0.1, 1.5)}  # share of the genes, and SD of a score
SETTINGS = {
    "tensor": {},
    "tensor, 20% holes": {"holes": 0.2},
    "tensor, uneven noise": {"uneven": True},
    "tensor, holes and uneven noise": {"holes": 0.2, "uneven": True},
    "tensor of counts": {"counts": True},
    "tensor, 8 donors": {"donors": 8},
    "tensor, real noise": {"real": True},
    "tensor, real noise, 3 donors have it": {"real": True, "carriers": 3},
    "matrix": {"types": 1, "donors": 30},
    "matrix, uneven noise": {"types": 1, "donors": 30, "uneven": True},
    "matrix, correlated neighbours": {"types": 1, "donors": 30, "neighbours": 10},
}


@cache
def blood():
    """Real donors' logs about each cell type's mean, with a typical SD of 1. Each gene is shuffled later."""
    x = tx.from_matrix(read("gse60424/counts.tsv.gz"), read("gse60424/samples.tsv"))
    x = x[x.mean("sample").values > 5, ~x.cell_type.isin(["NK", "Whole Blood"]).values]
    logs = np.log2(x.tdfe.fold("cell_type", replicate="donor").values + 1)
    logs -= logs.mean(axis=1, keepdims=True)
    return logs / np.median(logs.std(axis=(1, 2)))


def simulated(
    rng,
    share,
    size,
    count=1,
    donors=20,
    types=5,
    holes=0.0,
    uneven=False,
    counts=False,
    neighbours=1,
    real=False,
    carriers=None,
):
    """Genes x donors x cell types, each gene's programme (0 for none), and the donors' scores.

    Every gene has donor noise of its own, which its cell types share. Uneven noise differs between genes,
    between donors and between single samples.
    """
    noise = 0.6 * rng.normal(size=(GENES, donors, 1)) + 0.8 * rng.normal(size=(GENES, donors, types))
    if real:
        genes = blood()[rng.choice(len(blood()), GENES, replace=False)]
        noise = np.take_along_axis(genes, np.argsort(rng.random((GENES, donors, 1)), axis=1), axis=1)
    if neighbours > 1:
        noise = 0.5 * noise + 0.87 * rng.normal(size=(GENES // neighbours, donors, 1)).repeat(
            neighbours, axis=0
        )
    if uneven:
        noise *= (
            rng.lognormal(0, 0.5, (GENES, 1, 1))
            * rng.lognormal(0, 0.3, (donors, 1))
            * rng.lognormal(0, 0.2, (donors, types))
        )
    programme = np.where(np.arange(GENES) < share * GENES * count, 1 + np.arange(GENES) % max(count, 1), 0)
    scores = rng.normal(size=(count + 1, donors))
    scores = stats.zscore(scores if carriers is None else 1.0 * (scores.argsort(axis=1) < carriers), axis=1)
    scores *= (np.arange(count + 1) > 0)[:, None]
    signal = size * rng.choice([-1, 1], (GENES, 1)) * scores[programme]
    means = rng.normal(8, 2, (GENES, 1, 1)) + rng.normal(size=(GENES, 1, types)) * (types > 1)
    values = means + noise + signal[..., None]
    if counts:
        values = rng.poisson(2 ** (means + 0.4 * (values - means)) * rng.lognormal(0, 0.4, (donors, types)))
    sheet = pd.MultiIndex.from_product([range(donors), range(types)], names=["donor", "type"]).to_frame(
        index=False
    )
    features = pd.DataFrame(
        {"start": np.arange(GENES) // neighbours * 10**5 * 1.7 + np.arange(GENES) % neighbours}
    )
    x = tx.from_matrix(values.reshape(GENES, -1), sheet.astype(str), features if neighbours > 1 else None)
    kept = rng.random((donors, types)) >= holes
    kept[np.arange(donors), rng.integers(types, size=donors)] = True
    x = x[:, kept.ravel()].assign_coords(true=("sample", np.repeat(scores[-1], types)[kept.ravel()]))
    return x.tdfe.fold("type", replicate="donor") if types > 1 else x, programme


def errors(seeds):
    rows = []
    for setting, options in SETTINGS.items():
        for signal, (share, size) in SIGNALS.items():
            for seed in seeds:
                x, programme = simulated(generator(setting, signal, seed), share, size, **options)
                fit = x.tdfe.decompose()
                hits = fit.tdfe.optimize_sd(component={x.dims[1]: 2}).tdfe.select(FDR).selected.values
                row = {"any hit": float(hits.any())}
                if share:
                    known = fit.tdfe.optimize_sd("true").tdfe.select(FDR).selected.values
                    false = (hits & (programme == 0)).sum() / max(hits.sum(), 1)
                    row = {
                        "false": false,
                        "power": hits[programme > 0].mean(),
                        "known": known[programme > 0].mean(),
                    }
                rows.append({"setting": setting, "signal": signal, **row})
    means = pd.DataFrame(rows).groupby(["setting", "signal"], sort=False).mean()
    cells = means.apply(lambda row: " / ".join(f"{value:.3f}" for value in row.dropna()), axis=1)
    title = "Runs with a hit; false share / power / power of a test on the true scores"
    show(title, cells.unstack().loc[list(SETTINGS), list(SIGNALS)].reset_index())


def count(seeds):
    rows = []
    for setting, options in SETTINGS.items():
        for planted in (0, 1, 2, 3, 5)[: 3 if options.get("donors") == 8 else None]:
            for seed in seeds:
                x, _ = simulated(generator(setting, planted, seed), 0.06, 1.2, planted, **options)
                table = x.tdfe.decompose().tdfe.components(resamples=0).drop_duplicates(["mode", "component"])
                found = table.loc[table["mode"] == x.dims[1], "above_noise"].sum()
                rows.append({"setting": setting, "planted": planted, "right": float(found == planted)})
    show(
        "Runs with the planted number",
        pd.DataFrame(rows).pivot_table("right", "setting", "planted", sort=False).reset_index(),
    )


def main():
    parts = {"errors": errors, "count": count}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--seed", type=int, default=4000)
    options = parser.parse_args()
    warnings.simplefilter("ignore", tx.TdfeWarning)
    for part in options.parts:
        parts[part](range(options.seed, options.seed + options.draws))


if __name__ == "__main__":
    main()
