"""Interactions beside limma and DESeq2, the cost of pairing, and the threshold at which a block is found.

python benchmarks/designs.py [interactions] [pairs] [threshold]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import repeats
from calibration import against_truth
from common import best_time, read, run_r, show
from draws import generator

import tdfe_xr as tx
from tdfe_xr.steps.design import units

INTERACTIONS = [  # folder, peer, contrast, interaction, donor
    ("macrophage", "limma", ("ifng", True, False), ("salmonella", True, False), "donor"),
    ("gse60450", "limma", ("status", "lactate", "pregnant"), ("celltype", "luminal", "basal"), None),
    ("gse60450", "limma", ("status", "pregnant", "virgin"), ("celltype", "luminal", "basal"), None),
    ("fission", "DESeq2", ("strain", "mut", "wt"), ("minute",), None),
]


def of_peer(peer, counts, sheet, contrast, interaction, donor):
    coded = pd.DataFrame({"donor": sheet[donor]} if donor else {}, sheet.index)
    for column, (name, *levels) in {"a": contrast, "b": interaction}.items():
        coded[column] = sheet[name].map(dict(zip(levels, "10", strict=True))) if levels else sheet[name]
    coded = coded.dropna()
    with tempfile.TemporaryDirectory() as folder:
        counts[coded.index].to_csv(Path(folder, "counts.csv"))
        coded.to_csv(Path(folder, "sheet.csv"), index=False)
        run_r("interactions.R", peer, folder)
        return pd.read_csv(Path(folder, "result.csv"), dtype={"gene": str}).set_index("gene")


def interactions():
    rows = []
    for folder, peer, contrast, interaction, donor in INTERACTIONS:
        counts, sheet = read(f"{folder}/counts.tsv.gz").rename(index=str), read(f"{folder}/samples.tsv")
        fit = tx.from_matrix(counts, sheet).tdfe.decompose()
        ours = fit.tdfe.optimize_sd(contrast, interaction=interaction, covariates=donor).tdfe.select(0.05)
        ours, theirs = ours.tdfe.table(), of_peer(peer, counts, sheet, contrast, interaction, donor)
        both = pd.concat({"ours": ours["effect"], "theirs": theirs["effect"]}, axis=1).dropna()
        hits, their_hits = set(ours.index[ours["selected"]]), set(theirs.index[theirs["padj"] < 0.05])
        rows.append(
            {
                "data": f"{folder}: {contrast[1]} by {interaction[0]}",
                "peer": peer,
                "hits": len(hits),
                "peer's": len(their_hits),
                "both": len(hits & their_hits),
                "correlation": both.corr().iloc[0, 1],
                "slope": np.polyfit(both["theirs"], both["ours"], 1)[0] if len(both) else np.nan,
            }
        )
    show("Interactions at 5%", rows)


def pairs():
    rows, rng = [], np.random.default_rng(0)
    for n in (8, 100, 200, 500):
        sites = min(4_000_000 // n, 200_000)
        donor, group = np.tile(np.arange(n), 2), np.repeat(["a", "b"], n)
        logs = rng.normal(size=(sites, n))[:, donor] + rng.normal(size=(sites, 2 * n))
        depth = rng.poisson(12, logs.shape)
        levels = rng.binomial(depth, 1 / (1 + np.exp(-logs / 2))) / np.where(depth, depth, np.nan)
        gaps = np.where(rng.random(logs.shape) < 0.05, np.nan, logs)
        sheet = pd.DataFrame({"group": group, "donor": donor.astype(str)})
        for name, x in (
            ("depth", tx.from_matrix(levels, sheet, depth=depth)),
            ("5% missing", tx.from_matrix(gaps, sheet)),
        ):
            fit, seconds = x.tdfe.decompose(), {}
            for how, options in {
                "unpaired": {},
                "covariate": {"covariates": "donor"},
                "block": {"block": "donor"},
            }.items():
                seconds[how] = best_time(lambda: fit.tdfe.optimize_sd(("group", "b", "a"), **options))  # noqa: B023
            ratios = {how: seconds[how] / seconds["unpaired"] for how in ("covariate", "block")}
            rows.append(
                {"pairs": n, "sites": sites, "data": name, "unpaired (s)": seconds["unpaired"], **ratios}
            )
    show("optimize_sd: paired over unpaired", rows)


def threshold():
    """Weak correlations are where a block may be missed, and none is where one may be imagined."""
    rows = []
    cases = [(repeats.simulated, r, "shared") for r in (0, 0.02, 0.1)] + [
        (repeats.real, f) for f in repeats.COHORTS
    ]
    for make, *noise in cases:
        names = [name for name in repeats.LAYOUTS if "pair" not in name for _ in range(20)]
        made = [make(generator(name, *noise, seed), name, *noise) for seed, name in enumerate(names)]
        for units.TOGETHER in (1, 2, 3, 5, np.inf):
            found = zip(repeats.run("found", made), made, strict=True)
            means = pd.DataFrame([against_truth(result, study.truth) for result, study in found]).mean()
            rows.append(
                {"noise": str(noise[0]), "SDs": units.TOGETHER, "cell": "{:.3f} / {:.3f}".format(*means)}
            )
    show(
        "False share / power, by threshold",
        pd.DataFrame(rows).pivot(index="noise", columns="SDs", values="cell").reset_index(),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", tx.TdfeWarning)
    for part in (interactions, pairs, threshold):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
