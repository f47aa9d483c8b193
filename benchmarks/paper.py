"""The results of Taguchi and Turki (2022), as far as the public data at hand allow.

python benchmarks/paper.py [FOLDER]. Figures go to the folder, by default benchmarks/out.
"""

import sys
import warnings
from pathlib import Path

import cohorts
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import peers
from common import DATA, OUT, SHARED, read, show
from scipy import stats

import tdfe_xr as tx
from tdfe_xr.methods.sd import SortedScores
from tdfe_xr.steps import state

BRAIN = ("group", "B", "A")


def panels(rows, columns):
    return plt.subplots(rows, columns, figsize=(3.8 * columns, 3.2 * rows), layout="constrained")


def analyse(x, method, fdr=0.01, **question):
    return x.tdfe.decompose(method).tdfe.optimize_sd(**question).tdfe.select(fdr)


def auc(scores, positive):
    scores = np.nan_to_num(scores)
    return (
        stats.mannwhitneyu(scores[positive], scores[~positive]).statistic / positive.sum() / (~positive).sum()
    )


def histogram(ax, p, title):
    ax.hist(1 - p[~np.isnan(p)], np.linspace(0, 1, 101))
    ax.set(title=title, xlabel="1 - P", ylabel="features")


def toy():
    """Figures 4 to 6, and Tables 1 and 2."""
    rng, rows, outlier = np.random.default_rng(0), [], np.arange(1100) >= 1000
    for _ in range(100):
        values = np.where(outlier, 5, rng.normal(size=1100))
        scores = SortedScores.of(values)
        search = scores.search(scores.sigma_h)
        for name, sd in (("naive", values.std()), ("optimised", search.sd)):
            hit = stats.false_discovery_control(stats.chi2.sf((values / sd) ** 2, 1)) < 0.01
            found = {"outliers found": hit[outlier].sum(), "others selected": hit[~outlier].sum()}
            rows.append({"SD": name, "value": sd, **found, "SD of the unselected": values[~hit].std()})
    table = pd.DataFrame(rows)
    show("The toy, mean of 100", table.groupby("SD").mean().reset_index())

    figure, axes = panels(2, 3)
    axes[0, 0].hist(values, 60)
    axes[0, 0].set(title="A Gaussian with outliers", xlabel="value", ylabel="features")
    axes[0, 1].plot(search.candidates, search.objective)
    axes[0, 1].set(title="The objective", xlabel="SD", ylabel="sigma_h", xlim=(0, 3))
    naive, optimised = (table[table["SD"] == name] for name in ("naive", "optimised"))
    axes[0, 2].boxplot([naive["value"], optimised["value"], optimised["SD of the unselected"]])
    axes[0, 2].set(title="100 repeats", xticklabels=["naive", "optimised", "recomputed"], ylabel="SD")
    for ax, (name, sd) in zip(
        axes[1], {"Naive": values.std(), "Optimised": search.sd, "True": 1}.items(), strict=True
    ):
        histogram(ax, stats.chi2.sf((values / sd) ** 2, 1), f"{name} SD, {sd:.2f}")
    return figure


def taqman_changes():
    table = read("seqc/taqman.tsv.gz", dtype={"EntrezID": str})
    means = [table.filter(regex=f"^{group}._value").mean(axis=1) for group in "BA"]
    return np.log2(means[0] / means[1]).groupby(level=0).mean()


def by_sample_number(x):
    rows = []
    for n in (1, 2, 3, 4):
        few = x[:, np.r_[:n, 4 : 4 + n]]
        row = {
            "samples a group": n,
            "published": int(analyse(few, "published", contrast=BRAIN).selected.sum()),
        }
        if n > 1:
            row["calibrated"] = int(analyse(few, "calibrated", contrast=BRAIN).selected.sum())
        if n > 1 and peers.available("DESeq2"):
            padj = peers.run("DESeq2", [cohorts.Study(cohorts.COUNTS, few.values, np.repeat([0, 1], n))])[
                0
            ].padj
            row["DESeq2"] = int((padj < 0.01).sum())
        rows.append(row)
    return show("SEQC: genes against sample number", rows).set_index("samples a group")


def seqc():
    """Figures 2, 3 and 8 to 12, and Table 3, on SEQC in place of MAQC."""
    x = tx.read_table(*(DATA / "seqc" / name for name in ("counts.tsv.gz", "samples.tsv", "genes.tsv")))[
        :, :8
    ]
    positive = x[(x > 0).all("sample")]
    fits = {
        "published, naive SD": analyse(positive, "published", contrast=BRAIN, sd="naive"),
        "published": analyse(positive, "published", contrast=BRAIN),
        "calibrated": analyse(x, "calibrated", contrast=BRAIN),
        "calibrated, flattest SD": analyse(x, "calibrated", contrast=BRAIN, sd="flattest"),
    }
    deseq = pd.read_csv(SHARED / "reference/seqc_deseq2.tsv.gz", sep="\t", dtype={"gene": str}).set_index(
        "gene"
    )
    deseq = deseq.reindex(x.feature.values)
    theirs = {"selected": deseq["padj"] < 0.01, "tested": deseq["stat"].notna(), "zscore": deseq["stat"]}
    theirs |= {"effect": deseq["log2fc"], "pvalue": deseq["padj"], "neg_log10_p": deseq["stat"].abs()}
    borrowed = fits["calibrated"].assign(
        {name: ("feature", column.values) for name, column in theirs.items()}
    )
    fits["DESeq2"] = state.amend(borrowed, "optimize_sd", n_tested=int(theirs["tested"].sum()))

    rows, taqman = [], taqman_changes()
    for name, fit in fits.items():
        table = fit.tdfe.table().query("tested")
        both = table.join(deseq["stat"].dropna(), how="inner")
        ours, stat = both["zscore"].abs(), both["stat"].abs()
        checked = table.join(taqman.rename("taqman"), how="inner")
        hits = checked[checked["selected"]]
        tissues = (("Human_Gene_Atlas", "PrefrontalCortex"), ("ARCHS4_Tissues", "BRAIN (BULK)"))
        rows.append(
            {
                "method": name,
                "genes": str(table["selected"].sum()),
                "AUC, DESeq2's top": auc(ours.values, (stat.rank(ascending=False) <= 1000).values),
                "AUC, our top": auc(stat.values, (ours.rank(ascending=False) <= 1000).values),
                **{
                    term: fit.tdfe.enrich(DATA / f"genesets/{file}.gmt", by="Symbol").loc[term, "neg_log10_p"]
                    for file, term in tissues
                },
                "TaqMan r": checked["effect"].corr(checked["taqman"]),
                "hits 2-fold in TaqMan": (hits["taqman"] * np.sign(hits["zscore"]) > 1).mean(),
            }
        )
    show("SEQC, brain against UHR, at 1%", rows)

    figure, axes = panels(2, 3)
    fit = fits["published"]
    for chosen, colour in ((False, "grey"), (True, "tab:red")):
        axes[0, 0].plot(
            *fit.feature_vectors.values[fit.selected.values == chosen, :2].T, ".", ms=2, color=colour
        )
    axes[0, 0].set(title="PCA as an MA plot", xlabel="feature vector 1", ylabel="feature vector 2")
    fit.tdfe.pl.ma(ax=axes[0, 1])
    fits["calibrated"].tdfe.pl.ma(ax=axes[0, 2])
    axes[0, 1].set_title("Published", pad=20), axes[0, 2].set_title("Calibrated", pad=20)
    histogram(axes[1, 0], fits["published, naive SD"].pvalue.values, "Naive SD")
    histogram(axes[1, 1], fit.pvalue.values, "Optimised SD")
    by_sample_number(positive).plot(ax=axes[1, 2], marker="o", logy=True, ylabel="genes", xticks=[1, 2, 3, 4])
    return figure


def sars_cov_2():
    """Figure 14, on two of the paper's five cell lines."""
    x = tx.read_table(DATA / "gse147507/counts.tsv.gz", DATA / "gse147507/samples.tsv")
    tensor, contrast = (
        x.tdfe.fold("cell", "treatment", replicate="replicate"),
        ("treatment", x.treatment.values[-1], "Mock"),
    )
    prey = {"prey": (DATA / "gordon2020/prey_genes.txt").read_text().split()}
    fits = {
        "published, naive SD, 1%": analyse(tensor, "published", contrast=contrast, sd="naive"),
        "published, 10%": analyse(tensor, "published", 0.1, contrast=contrast),
        "calibrated, 10%": analyse(tensor, "calibrated", 0.1, contrast=contrast),
    }
    rows = []
    for name, fit in fits.items():
        table = fit.tdfe.table().query("tested")
        binds = table.index.isin(prey["prey"])
        # Prey are well expressed, and so are the published method's hits: compare like with like too.
        strata = table["selected"].groupby(
            pd.qcut(table["mean_signal"].rank(method="first"), 50), observed=True
        )
        rows.append(
            {
                "method": name,
                "genes": str(table["selected"].sum()),
                "bind the virus": table["selected"][binds].sum(),
                "-log10 P": fit.tdfe.enrich(prey)["neg_log10_p"].iloc[0],
                "expected at equal expression": strata.transform("mean")[binds].sum(),
            }
        )
    show("SARS-CoV-2", rows)
    return fits["published, 10%"].tdfe.pl.overview()


def fission():
    """A design with several modes, in place of the multi-organ data."""
    x = tx.read_table(DATA / "fission/counts.tsv.gz", DATA / "fission/samples.tsv")
    tensor = x.tdfe.fold("minute", "strain", replicate="replicate")
    fits = {
        "published, naive SD, time vector 2": analyse(
            tensor, "published", component={"minute": 2}, sd="naive"
        ),
        "published, time vector 2": analyse(tensor, "published", component={"minute": 2}),
        "calibrated, time vector 2": analyse(tensor, "calibrated", component={"minute": 2}),
        "calibrated, mutant against wild type": analyse(
            tensor, "calibrated", contrast=("strain", "mut", "wt")
        ),
    }
    show(
        "Fission yeast, at 1%",
        [{"method": name, "genes": int(fit.selected.sum())} for name, fit in fits.items()],
    )
    figure, axes = panels(1, 3)
    for ax, method in zip(axes, ("published", "calibrated"), strict=False):
        fits[f"{method}, time vector 2"].minute_vectors[:, :3].to_pandas().plot(
            ax=ax, marker="o", title=f"Time vectors, {method}"
        )
        ax.set_ylim(-0.7, 1.2)
        ax.legend(ncols=3, loc="upper center", frameon=False)
    fits["published, time vector 2"].tdfe.pl.ma(ax=axes[2])
    return figure


def main(folder=OUT):
    Path(folder).mkdir(exist_ok=True)
    warnings.simplefilter("ignore", tx.TdfeWarning)
    for part in (toy, seqc, sars_cov_2, fission) if DATA.exists() else (toy,):
        part().savefig(Path(folder) / f"{part.__name__}.png", dpi=80)


if __name__ == "__main__":
    main(*sys.argv[1:])
