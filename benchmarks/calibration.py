"""False hits and power on real cohorts, beside limma, edgeR, DESeq2, edgepython and DSS on the same draws.

python benchmarks/calibration.py [whole] [confirmation] [truth] [--draws 20] [--seed 1000]
                                 [--methods calibrated limma ...] [--counts-only]

Seeds below 1000, and the cohorts in draws.DEVELOPED_ON, were used to develop the method.
"""

import argparse
import warnings

import cohorts
import draws
import numpy as np
import pandas as pd
import peers
from common import show

import tdfe_xr as tx

FDR = 0.05
OURS = {"calibrated": {}, "plain": {"hidden_factors": 0, "sd": 1}, "published": {}}
KINDS = {  # what each peer is made for
    "limma": (cohorts.COUNTS, cohorts.TPM, cohorts.LOGS, cohorts.ARRAY),
    "DSS": (cohorts.BISULFITE,),
    **dict.fromkeys(("edgeR", "DESeq2", "edgepython"), (cohorts.COUNTS,)),
}
EXPERIMENTS = (
    *("LP, ML", "basal, LP", "pregnant, virgin", "lactating, pregnant", "arabidopsis"),
    *("tamoxifen", "covid", "prostate", "lung", "macrophage"),
)
CONFIRMED_ON = ("yeast", "pickrell", "cortex", "cortex sex", "covid", "breast", "lung")


def decomposed(study, method="calibrated"):
    reads = 1 if study.depth is None else np.where(study.depth > 0, study.depth, np.nan)
    sheet = peers.sheet_of(study).astype(str)
    return tx.from_matrix(study.values / reads, sheet, depth=study.depth).tdfe.decompose(method)


def found_in(fit, **options):
    covariates = "pair" if "pair" in fit.coords else None
    fit = fit.tdfe.optimize_sd(("group", "1", "0"), covariates=covariates, **options).tdfe.select(FDR)
    return peers.Found(*(fit[name].values for name in ("pvalue", "padj", "effect")))


def run(method, studies):
    """Each study's result; none if the method is not made for these."""
    if method in OURS:
        decomposition = "published" if method == "published" else "calibrated"
        return [found_in(decomposed(study, decomposition), **OURS[method]) for study in studies]
    return peers.run(method, studies) if studies[0].kind in KINDS[method] else []


def against_truth(found, truth):
    """A hit of the wrong sign is false."""
    hits = found.padj < FDR
    right = np.count_nonzero(hits & (np.sign(found.effect) == np.sign(truth)) & (truth != 0))
    if not truth.any():
        return {"any hit": float(hits.any())}
    return {"false": 1 - right / hits.sum() if hits.any() else 0.0, "power": right / np.count_nonzero(truth)}


def against_rest(found, rest):
    """A hit is confirmed if the other samples give it the same sign, and P below 0.05."""
    hits, agreement = found.padj < FDR, np.sign(found.effect) * np.sign(rest.effect)
    return {
        "confirmed": np.count_nonzero(hits & (agreement > 0) & (rest.pvalue < 0.05)),
        "opposite": np.count_nonzero(hits & (agreement < 0)) / max(hits.sum(), 1),
    }


def cohorts_among(names, counts_only):
    return [name for name in names if not counts_only or cohorts.study(name).kind == cohorts.COUNTS]


def whole(methods, seeds, counts_only):
    rows = [
        {"experiment": name, "method": method, "hits": np.count_nonzero(found.padj < FDR)}
        for name in cohorts_among(EXPERIMENTS, counts_only)
        for method in methods
        for found in run(method, [cohorts.study(name)])
    ]
    table = pd.DataFrame(rows).pivot_table("hits", "experiment", "method", sort=False)
    show("Hits on whole experiments", table.map(lambda hits: f"{hits:.0f}").reset_index())
    if "limma" in table:
        show("Over limma's", table.div(table["limma"], axis=0).agg(["median", "min"]).reset_index())


def confirmation(methods, seeds, counts_only):
    rows = []
    for name in cohorts_among(CONFIRMED_ON, counts_only):
        for n in draws.SIZES:
            drawn, others = zip(*(draws.split(name, n, seed) for seed in seeds), strict=True)
            rests = peers.run("limma", others)
            rows += [
                {"setting": f"{name} {n}v{n}", "method": method, **against_rest(found, rest)}
                for method in methods
                for found, rest in zip(run(method, drawn), rests, strict=False)
            ]
    means = pd.DataFrame(rows).groupby(["setting", "method"]).mean().unstack()
    ratios = means["confirmed"].div(means["confirmed", "limma"], axis=0)
    show("Confirmed hits over limma's", ratios.assign(hits=means["confirmed", "limma"]).reset_index())
    overall = {"median": ratios.median(), "worst": ratios.min(), "opposite sign": means["opposite"].mean()}
    show("Over the settings", pd.DataFrame(overall).reset_index())


def family_of(setting):
    if setting in draws.DESIGNS:
        return setting.split()[0]
    return "held out" if setting.startswith(draws.HELD_OUT) else "developed on"


def truth(methods, seeds, counts_only):
    rows, names = [], cohorts_among((*draws.DEVELOPED_ON, *draws.HELD_OUT), counts_only)
    settings = [setting for setting, (_, name, _) in draws.COHORTS.items() if name in names]
    for setting in settings if counts_only else draws.SETTINGS:
        for shape in draws.shapes_of(setting):
            made = [draws.draw(setting, shape, seed) for seed in seeds]
            labels = {"family": family_of(setting), "setting": setting, "kind": made[0].kind, "shape": shape}
            rows += [
                {**labels, "method": method, **against_truth(found, study.truth)}
                for method in methods
                for found, study in zip(run(method, made), made, strict=False)
            ]
    table = pd.DataFrame(rows)
    plain = table[table["setting"].isin(draws.COHORTS)]
    for title, part, index in (
        ("Each setting", table, ["setting"]),
        ("Each family", table, ["family"]),
        ("The cohorts, by kind", plain, ["kind"]),
        ("All cohorts", plain, []),
    ):
        means = part.groupby([*index, "method", "shape"]).mean(numeric_only=True)
        cells = means.apply(lambda row: " / ".join(f"{value:.3f}" for value in row.dropna()), axis=1)
        show(
            f"{title}: null splits with a hit, and false share / power",
            cells.unstack()[list(draws.SHAPES)].reset_index(),
        )


def main():
    parts = {"whole": whole, "confirmation": confirmation, "truth": truth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--methods", nargs="+", default=["calibrated", *filter(peers.available, KINDS)])
    parser.add_argument("--counts-only", action="store_true", help="where all the peers apply")
    options = parser.parse_args()
    warnings.simplefilter("ignore", tx.TdfeWarning)
    for part in options.parts:
        parts[part](options.methods, range(options.seed, options.seed + options.draws), options.counts_only)


if __name__ == "__main__":
    main()
