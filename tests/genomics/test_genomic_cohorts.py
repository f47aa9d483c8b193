"""Real methylation and ChIP-seq cohorts, from their files to an annotated table."""

import re
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

import tdfe_xr as tx
from tdfe_xr.genomics.genes import annotate_genes
from tdfe_xr.genomics.ratio import over_input
from tdfe_xr.genomics.regions import regions

KIDNEY = ("cell_type", "kidney", "bcell")


def auc(scores, positive, negative):
    """The chance that a positive outranks a negative. Untested features count as 0."""
    scores = np.nan_to_num(scores)
    return mannwhitneyu(scores[positive], scores[negative]).statistic / positive.sum() / negative.sum()


def analyse(x, contrast):
    return x.tdfe.decompose().tdfe.optimize_sd(contrast=contrast).tdfe.select()


@pytest.fixture(scope="module")
def h3k36me3(shared):
    """The coverage, and the bins that lie wholly in a shared peak, the kidney's own peak or no peak."""
    pytest.importorskip("pybigtools")
    folder = shared / "data/h3k36me3_bigwig"
    x = tx.read_coverage(folder / "samples.tsv", bin_size=5000)
    text = (folder / "kidney_bcell_labels.txt").read_text().replace(",", "")
    labels = re.findall(r":(\d+)-(\d+) (\w+) ?(.*)", text)
    spans = [(start, end, "none") for start, end, kind, _ in labels if kind == "noPeaks"]
    spans += [(a[1], b[0], a[3]) for a, b in pairwise(labels) if (a[2], b[2]) == ("peakStart", "peakEnd")]
    inside = {name: np.zeros(len(x), bool) for name in ("none", "kidney", "bcell kidney")}
    for start, end, name in spans:
        inside[name] |= (x["start"].values >= int(start)) & (x["end"].values <= int(end))
    return x, inside["bcell kidney"], inside["kidney"], inside["none"]


@pytest.fixture(params=["ChIP", "ratio"])
def signal(request, h3k36me3):
    x = h3k36me3[0]
    if request.param == "ratio":
        return over_input(x, ("assay", "Input"), "source_id")
    return x.sel(sample=x["assay"] == "H3K36me3")


def test_the_kidney_only_peak_ranks_first(h3k36me3, signal):
    _, both, kidney, none = h3k36me3
    fit = analyse(signal, KIDNEY)
    assert auc(fit["zscore"].values, kidney, both | none) >= 0.95
    assert auc(fit["zscore"].values, kidney, fit["tested"].values & ~kidney) >= 0.95


@pytest.mark.parametrize("paired", [False, True])
def test_chip_above_input_finds_the_labelled_peaks(h3k36me3, paired):
    x, both, _, none = h3k36me3
    x = x.tdfe.fold("assay", replicate="source_id") if paired else x
    fit = x.tdfe.decompose().tdfe.optimize_sd(("assay", "H3K36me3", "Input")).tdfe.select(0.05)
    above = (fit["selected"] & (fit["effect"] > 0)).values
    assert above[both].mean() > 0.5 and above[none].mean() < 0.03
    assert auc(fit["zscore"].values, both, none) > 0.9


def test_component_1_separates_peaks_from_the_rest(h3k36me3, signal):
    _, both, kidney, none = h3k36me3
    fit = signal.tdfe.decompose(method="published").tdfe.optimize_sd(component=1)
    assert auc(fit["zscore"].values, both | kidney, none) >= 0.95


def test_neurons_against_glia_on_the_450k_array(shared):
    folder = shared / "data/dlpfc_450k"
    x = tx.read_table(folder / "beta.tsv.gz", folder / "samples.tsv")
    fit = analyse(x.tdfe.fold("CellType", replicate="SampleID"), ("CellType", "NeuN_pos", "NeuN_neg"))
    table = fit.tdfe.table(selected_only=True)
    means = x.groupby("CellType").mean().to_pandas().loc[table.index]
    assert len(table) > 1000
    np.testing.assert_allclose(table["effect"], means["NeuN_pos"] - means["NeuN_neg"], atol=0.05)


def test_paired_tumours_on_the_epic_array(shared):
    folder = shared / "data/prostate_epic"
    x = tx.read_table(folder / "beta.tsv.gz", folder / "samples.tsv", folder / "probes.tsv.gz")
    top = analyse(x.tdfe.fold("tissue", replicate="patient"), ("tissue", "tumour", "benign")).tdfe.table()[
        :100
    ]
    probes = pd.read_csv(folder / "probes.tsv.gz", sep="\t", index_col=0).loc[top.index]
    assert (top["end"] == probes["MAPINFO"]).all() and top["UCSC_RefGene_Name"].notna().any()
    # CpG islands gain methylation in prostate cancer.
    assert (top["effect"][top["UCSC_CpG_Islands_Name"].notna()] > 0).mean() > 0.8


def test_fibroblasts_against_stem_cells_by_bisulfite(shared):
    folder = shared / "data/lister_wgbs_chr21"
    x = tx.read_table(folder / "meth.tsv.gz", folder / "samples.tsv", depth=folder / "cov.tsv.gz")
    x = annotate_genes(x, shared / "data/annotation/knownGene.hg18.chr21.bed")
    fit = analyse(x, ("CellType", "imr90", "h1"))
    assert fit["selected"].sum() > 1000
    top = fit.tdfe.table()[:1000]
    # IMR90 has long, partly methylated domains.
    assert (top["effect"] < 0).mean() > 0.9 and top["gene"].notna().all()
    assert regions(fit)["n_selected"].sum() > 0.9 * fit["selected"].sum()
    found = regions(fit, test=False)
    assert found["direction"][0] == "down" and found["n_sites"].sum() == fit["selected"].sum()


def test_the_leukaemias_region_is_found_and_mixed_labels_give_none(shared):
    x = tx.read_methylation(shared / "data/biseq_rrbs/samples.tsv")
    found = regions(analyse(x, ("group", "APL", "control")), fdr=0.05).query("chrom == 'chr2'").iloc[0]
    assert min(found["end"], 46_498) - max(found["start"], 46_206) > 250 and found["direction"] == "up"
    assert regions(analyse(x.assign_coords(group=("sample", list("ababababab"))), "group"), fdr=0.05).empty


def test_the_mark_is_found_in_chip_and_not_in_input(h3k36me3):
    x, both, _, none = h3k36me3
    chip, control = (
        x.sel(sample=x["assay"] == assay).tdfe.decompose().tdfe.optimize_sd(component=1).tdfe.select()
        for assay in ("H3K36me3", "Input")
    )
    assert chip["selected"].values[both].mean() > 0.6 and not chip["selected"].values[none].any()
    assert control["selected"].sum() < 0.005 * control["tested"].sum()


def test_two_cell_lines_by_h3k27ac_peaks(shared):
    folder = shared / "data/manorm2_h3k27ac"
    x = tx.read_table(folder / "H3K27Ac.tsv.gz", folder / "samples.tsv")
    x = annotate_genes(x, shared / "data/annotation/refseq.hg19.chr21.bed")
    table = analyse(x, ("cell_line", "GM12891", "GM12892")).tdfe.table()
    assert (table["gene"].notna() == (table["chrom"] == "chr21")).all()
    # The peak calls were made apart from the counts.
    top = table[:500]
    called = top.filter(like="GM12891").sum(axis=1) - top.filter(like="GM12892").sum(axis=1)
    assert (np.sign(called) == np.sign(top["effect"]))[called != 0].mean() > 0.95
