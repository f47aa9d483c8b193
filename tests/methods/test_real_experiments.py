"""The default on whole public experiments."""

import numpy as np
import pandas as pd
import pytest
from helpers import hits, read_set, run

import tdfe_xr as tx

# Folder, table, contrast, covariate, and the hits of limma 3.54 at 5%
EXPERIMENTS = [
    ("gse63310", "counts", ("group", "LP", "ML"), None, 4845),
    ("gse63310", "counts", ("group", "Basal", "LP"), None, 8961),
    ("gse60450", "counts", ("group", "basal.pregnant", "basal.virgin"), None, 3810),
    ("gse60450", "counts", ("group", "luminal.lactate", "luminal.pregnant"), None, 7188),
    ("arabidopsis", "counts", ("treat", "hrcc", "mock"), "batch", 1869),
    ("tamoxifen", "counts", ("condition", "Resistant", "Responsive"), "tissue", 930),
    ("covid_blood", "counts", ("group", "covid", "healthy"), None, 7517),
    ("prostate_epic", "beta", ("tissue", "tumour", "benign"), "patient", 217),
    ("tcga_luad_pairs", "expression", ("tissue", "tumour", "normal"), "patient", 2886),
    ("macrophage", "counts", ("condition", "IFNg", "naive"), "donor", 8266),
]


def test_whole_experiments_give_at_least_what_limma_does(shared):
    ratios = []
    for folder, table, contrast, covariate, limma in EXPERIMENTS:
        fit = run(
            read_set(shared, folder, f"{table}.tsv.gz"), contrast=contrast, fdr=0.05, covariates=covariate
        )
        ratios.append(int(fit.selected.sum()) / limma)
    assert min(ratios) >= 0.75
    assert np.median(ratios) >= 1.1


def test_the_short_list_of_seqc_is_more_specific_to_brain_than_the_published_one(shared):
    files = (shared / "data/seqc" / name for name in ("counts.tsv.gz", "samples.tsv", "genes.tsv"))
    x, contrast = tx.read_table(*files)[:, :8], ("group", "B", "A")
    short, published = (
        fit.tdfe.enrich(shared / "data/genesets/Human_Gene_Atlas.gmt", by="Symbol").loc["PrefrontalCortex"]
        for fit in (
            run(x, contrast=contrast, sd="flattest"),
            run(x[(x > 0).all("sample")], "published", contrast),
        )
    )
    assert short["neg_log10_p"] > published["neg_log10_p"]


def test_pickrell_finds_the_sex_genes(shared):
    found = hits(run(read_set(shared, "pickrell", "counts.tsv.gz"), contrast=("gender", "male", "female")))
    listed = set(pd.read_csv(shared / "data/pickrell/sex_genes.tsv", sep="\t")["gene"])
    assert len(found & listed) >= 24
    assert len(found) <= 80


@pytest.mark.filterwarnings("ignore:The SD is uncertain", "ignore:The Gaussian null fits badly")
def test_a_preselected_panel_gives_a_substantial_list(shared):
    fit = run(read_set(shared, "breast_tcga/train", "mrna.tsv.gz"), contrast=("subtype", "Basal", "LumA"))
    assert fit.selected.sum() >= 100


def test_proteins_that_were_not_measured(shared):
    fit = run(read_set(shared, "ubilength", "lfq.tsv.gz"), contrast=("condition", "Ubi6", "Ctrl"), fdr=0.05)
    table = fit.tdfe.table(selected_only=True)
    assert "RPS27A" in table.index[:3]
    assert table.loc["RPS27A", "effect"] == pytest.approx(6.8, abs=0.3)
    assert len(table) > 100 and table["effect"].abs().median() < 2


@pytest.mark.filterwarnings("ignore:The SD is uncertain", "ignore:The Gaussian null fits badly")
def test_spike_ins_show_that_nearly_every_peak_is_lost(shared):
    fit = read_set(shared, "er_spikein", "counts.tsv.gz").tdfe.decompose(size_factors="spike")
    fit = fit.tdfe.optimize_sd(("condition", "Fulvestrant", "none")).tdfe.select(0.05)
    assert fit.selected.sum() >= 47 and (fit.effect[fit.selected] < 0).all()


def test_leukaemias_by_reduced_representation_bisulfite(shared):
    x = tx.read_methylation(shared / "data/biseq_rrbs/samples.tsv")
    table = run(x, contrast=("group", "APL", "control"), fdr=0.05).tdfe.table(selected_only=True)
    assert len(table) > 50
    assert (table["effect"] > 0).mean() > 0.9  # these leukaemias gain methylation
