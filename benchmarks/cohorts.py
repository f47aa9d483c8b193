"""The public cohorts and experiments, each as one two-group comparison."""

from functools import cache
from typing import NamedTuple

import numpy as np
from common import read

COUNTS, TPM, LOGS, ARRAY, BISULFITE = "counts", "tpm", "logs", "array", "bisulfite"


class Study(NamedTuple):
    """Features x samples, with group 1 to be compared against group 0.

    ``truth`` is each feature's true change, where known. With ``depth``, values are methylated reads.
    """

    kind: str
    values: np.ndarray
    group: np.ndarray
    pair: np.ndarray | None = None
    truth: np.ndarray | None = None
    depth: np.ndarray | None = None
    donor: np.ndarray | None = None

    def samples(self, which):
        pair = None if self.pair is None else self.pair[which]
        return self._replace(values=self.values[:, which], group=self.group[which], pair=pair)


TABLES = {COUNTS: "counts.tsv.gz", LOGS: "expression.tsv.gz", ARRAY: "beta.tsv.gz"}
# Folder, kind, annotation, group 1, group 0, covariate
COMPARISONS = {
    "yeast": ("yeast48", COUNTS, "genotype", "Snf2", "WT", None),
    "pickrell": ("pickrell", COUNTS, "gender", "male", "female", None),
    "covid": ("covid_blood", COUNTS, "group", "healthy", "covid", None),
    "cortex": ("dlpfc_450k", ARRAY, "CellType", "NeuN_neg", "NeuN_pos", None),
    "cortex sex": ("dlpfc_450k", ARRAY, "sex", "Male", "Female", None),
    "breast": ("tcga_brca_pairs", LOGS, "tissue", "tumour", "normal", "patient"),
    "lung": ("tcga_luad_pairs", LOGS, "tissue", "tumour", "normal", "patient"),
    "dendritic": ("tb_dendritic", COUNTS, "treatment", "infect", "noninf", "individual"),
    "T cells": ("gse60424", COUNTS, "cell_type", "CD8", "CD4", "donor"),
    "LP, ML": ("gse63310", COUNTS, "group", "LP", "ML", None),
    "basal, LP": ("gse63310", COUNTS, "group", "Basal", "LP", None),
    "pregnant, virgin": ("gse60450", COUNTS, "group", "basal.pregnant", "basal.virgin", None),
    "lactating, pregnant": ("gse60450", COUNTS, "group", "luminal.lactate", "luminal.pregnant", None),
    "arabidopsis": ("arabidopsis", COUNTS, "treat", "hrcc", "mock", "batch"),
    "tamoxifen": ("tamoxifen", COUNTS, "condition", "Resistant", "Responsive", "tissue"),
    "prostate": ("prostate_epic", ARRAY, "tissue", "tumour", "benign", "patient"),
    "macrophage": ("macrophage", COUNTS, "condition", "IFNg", "naive", "donor"),
}
ROWS = {
    "yeast": "not bad_replicate",
    "cortex sex": "CellType == 'NeuN_pos'",
    "dendritic": "not author_outlier",
}


@cache
def _tables(name):
    folder, kind, column, one, zero, _ = COMPARISONS[name]
    sheet = read(f"{folder}/samples.tsv")
    sheet = sheet.query(ROWS[name]) if name in ROWS else sheet
    sheet = sheet[sheet[column].isin([one, zero])]
    return read(f"{folder}/{TABLES[kind]}")[sheet.index], sheet


@cache
def study(name):
    _, kind, column, one, _, covariate = COMPARISONS[name]
    table, sheet = _tables(name)
    pair = covariate and sheet[covariate].factorize()[0]
    return Study(kind, table.to_numpy(), (sheet[column] == one).to_numpy(int), pair)


@cache
def sex_linked():
    genes = read("annotation/ensembl_grch38.tsv.gz", index_col=None, dtype=str).query("chr in ['X', 'Y']")
    probes = read("annotation/450k_probes.hg19.tsv.gz").query("chr in ['chrX', 'chrY']")
    return {*genes["ensgene"], *genes["entrez"], *genes["symbol"], *probes.index}


@cache
def autosomal(name):
    """Which features lie on neither X nor Y, so that a split along sex is still a null split."""
    return ~_tables(name)[0].index.astype(str).isin(sex_linked())
