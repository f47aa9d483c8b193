"""False hits and power on splits of real cohorts, beside limma, edgeR, DESeq2 and DSS on the same draws.

python benchmarks/calibration.py [--draws 20] [--seed 1000] [--only yeast] [--methods calibrated voom]

The peers' results are kept in benchmarks/out, because they take half an hour and do not change.
"""

import argparse
import json
import warnings

import draws
import numpy as np
import pandas as pd
import r_peers
from common import OUT, show

import tdfe_xr as tx

FDR = 0.05
OURS = ("calibrated", "published")
PEERS = {
    "yeast": ("voom", "edgeR", "DESeq2"),
    "pickrell": ("voom", "edgeR", "DESeq2"),
    "paired": ("voom",),
    "chip": ("voom",),
    "tpm": ("limma",),
    "methylation": ("limma_m",),
    "bisulfite": ("DSS",),
}


def adjusted_p(draw, method):
    sheet = pd.DataFrame({"group": draw.group} | ({} if draw.pair is None else {"pair": draw.pair}))
    values = draw.values if draw.depth is None else draw.values / np.where(draw.depth > 0, draw.depth, np.nan)
    fit = tx.from_matrix(values, sheet, depth=draw.depth).tdfe.decompose(method)
    fit = fit.tdfe.optimize_sd(("group", 1, 0), covariates=None if draw.pair is None else "pair")
    return fit.tdfe.select(FDR)["padj"].values


def measure(setting, method, seeds):
    row = {}
    for spiked in (False, True):
        made = [draws.draw(setting, seed, spiked) for seed in seeds]
        padj = (
            [adjusted_p(d, method) for d in made]
            if method in OURS
            else [p for _, p in r_peers.run(method, made)]
        )
        found = [(p < FDR, d.truth) for p, d in zip(padj, made, strict=True)]
        if spiked:
            row["false share"] = np.mean([(hit & ~truth).sum() / max(hit.sum(), 1) for hit, truth in found])
            row["power"] = np.mean([hit[truth].mean() for hit, truth in found])
        else:
            row["null: any hit"] = np.mean([hit.any() for hit, _ in found])
            row["null: mean hits"] = np.mean([hit.sum() for hit, _ in found])
    return row


def measure_peer(setting, peer, seeds):
    kept = OUT / f"{setting} {peer} {seeds.start}-{seeds.stop}.json"
    if not kept.exists():
        OUT.mkdir(exist_ok=True)
        kept.write_text(json.dumps(measure(setting, peer, seeds)))
    return json.loads(kept.read_text())


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument(
        "--seed", type=int, default=1000, help="seeds below 1000 were used to develop the method"
    )
    parser.add_argument("--only", default="", help="part of a setting's name")
    parser.add_argument("--methods", nargs="+")
    options = parser.parse_args(arguments)
    seeds, rows = range(options.seed, options.seed + options.draws), []
    warnings.simplefilter("ignore", tx.TdfeWarning)
    for setting in (name for name in draws.SETTINGS if options.only in name):
        for method in (*OURS, *filter(r_peers.available, PEERS[setting.split()[0]])):
            if method in (options.methods or [method]):
                figures = (measure if method in OURS else measure_peer)(setting, method, seeds)
                rows.append({"setting": setting, "method": method, **figures})
    table = show(f"At an FDR of {FDR}, over {options.draws} null and {options.draws} spiked draws", rows)
    show("Means over the settings", table.drop(columns="setting").groupby("method").mean().reset_index())


if __name__ == "__main__":
    main(None)
