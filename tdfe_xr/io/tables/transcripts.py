"""Transcripts summed to genes, with the length scaling of tximport.

Soneson, Love and Robinson (2015), https://doi.org/10.12688/f1000research.7563.1, and the option
``countsFromAbundance="lengthScaledTPM"`` in https://bioconductor.org/packages/tximport/
"""

import re

import numpy as np
import pandas as pd

from tdfe_xr.io import parsing
from tdfe_xr.io.raw_table import read_raw_table
from tdfe_xr.io.sheets import Sheet, plain_name
from tdfe_xr.messages import listing, warn
from tdfe_xr.steps.labelled.gene_names import bare_transcripts, id_text

_GENE_IDS = re.compile(r"(ensembl|ens)?gene(stable)?(id)?(version)?")
_NOT_GENES = re.compile(r"(ensembl)?(tx|transcript|target).*|(unnamed0)?")  # the last are row numbers


def length_scaled(counts: np.ndarray, abundance: np.ndarray) -> np.ndarray:
    """Genes x samples counts as if each gene had one length in all samples.

    A gene's abundance is the sum of its transcripts' reads per base. Its length in a sample is its reads
    over its abundance, which is the mean of the transcripts' lengths weighted by their abundance. The
    result is the abundance times the gene's mean length, scaled to each sample's reads.
    """
    expressed = abundance > 0
    lengths = np.divide(counts, abundance, out=np.zeros(counts.shape), where=expressed)
    scaled = abundance * (lengths.sum(axis=1) / np.maximum(expressed.sum(axis=1), 1))[:, None]
    totals = scaled.sum(axis=0)
    # Rounding keeps the counts exact where no length differs.
    return (scaled * (counts.sum(axis=0) / np.where(totals > 0, totals, 1))).round(9)


def genes_of(ids: pd.Index, counts: np.ndarray, source: Sheet) -> pd.Series:
    """Each transcript's gene, missing where the map has none. A warning says how many reads those have."""
    where = "the transcript map" if isinstance(source, pd.DataFrame) else str(source)
    genes = _look_up(ids, _read_columns(source), where)
    if (unmapped := genes.isna().to_numpy()).any():
        share = counts[unmapped].sum() / (counts.sum() or 1)
        warn(
            f"{unmapped.sum()} of {len(ids)} transcripts, with {share:.1%} of the reads, are not in {where} "
            f"and are left out: {listing(ids[unmapped], 3)}. Use the map of the index's own release."
        )
    return genes


def sum_by_gene(values: np.ndarray, genes: pd.Series) -> np.ndarray:
    """A transcripts x samples matrix as genes x samples, in the order in which the genes first appear."""
    sums = pd.DataFrame(values).groupby(genes.to_numpy(), sort=False).sum()
    return sums.to_numpy(copy=True)  # pandas 3 would give a read-only view


def _read_columns(source: Sheet) -> list[tuple[str, pd.Series]]:
    """A map's columns, with their plain names."""
    if isinstance(source, pd.DataFrame):
        table = source.reset_index(drop=pd.api.types.is_integer_dtype(source.index), allow_duplicates=True)
        texts = table.astype(object).map(id_text, na_action="ignore").astype("string")
        return [(plain_name(name), column) for name, column in texts.items()]
    raw = read_raw_table(source)
    names = [plain_name(name) for name in raw.header]
    raw.demote_header()  # a header, if there is one, matches no transcript
    columns = [
        parsing.to_labels(column, parsing.is_missing(column)).astype("string") for column in raw.columns
    ]
    return list(zip(names, columns, strict=True))


def _look_up(ids: pd.Index, columns: list[tuple[str, pd.Series]], where: str) -> pd.Series:
    if len(columns) < 2:
        raise ValueError(
            f"A transcript map needs a column of transcripts and one of genes; {where} has one that is not "
            "empty. Give each transcript its gene."
        )
    # The transcripts are in the column that holds most of them, exactly or else without versions.
    found = [ids.isin(column.dropna()).sum() for _, column in columns]
    transcripts = [column for _, column in columns]
    if max(found) < len(ids):
        ids, transcripts = bare_transcripts(ids), list(map(bare_transcripts, transcripts))
        found = [ids.isin(column.dropna()).sum() for column in transcripts]
    key = int(np.argmax(found))
    others = [column for at, column in enumerate(columns) if at != key]
    _, genes = min(
        others, key=lambda column: (not _GENE_IDS.fullmatch(column[0]), bool(_NOT_GENES.fullmatch(column[0])))
    )
    pairs = pd.DataFrame({"transcript": transcripts[key], "gene": genes}).dropna().astype(object)
    genes = pairs[pairs["transcript"].isin(ids)].drop_duplicates().set_index("transcript")["gene"]
    if genes.empty and found[key]:
        raise ValueError(
            f"The transcripts, such as {listing(ids[ids.isin(transcripts[key].dropna())][:3])}, have no "
            f"genes in {where}: its column of genes is empty for them. Fill in each transcript's gene."
        )
    if genes.empty:
        raise ValueError(
            f"None of the transcripts, such as {listing(ids[:3])}, is in {where}. "
            "Give it a column of the transcripts of the same release, and one of their genes."
        )
    if genes.index.has_duplicates:
        repeated = genes.index[genes.index.duplicated()].unique()
        raise ValueError(
            f"There are two genes for {listing(repeated, 3)} in {where}. Give each transcript one."
        )
    return genes.reindex(ids)
