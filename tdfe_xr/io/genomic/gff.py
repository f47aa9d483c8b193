"""The genes of a GTF or GFF3 file. Both count from 1.

https://www.ensembl.org/info/website/upload/gff.html
https://github.com/The-Sequence-Ontology/Specifications/blob/master/gff3.md
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any
from urllib.parse import unquote

import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.files import PathLike, open_text

NAME, ID, STRAND = "name", "id", "strand"
_TRANSCRIPT = "transcript"
_COLUMNS = [*schema.POSITION, NAME, ID, STRAND, _TRANSCRIPT]
_ROW = re.compile(r"([^\t]*\t){3}([0-9]{1,12}\t){2}[^\t]*\t[-+.?]\t[012.]\t")
_ATTRIBUTE = re.compile(r'([^\s=;"]+)(?:=([^;]*)|\s+"+([^"]*)"|\s+([^;]*))')


def recognises(path: PathLike) -> bool:
    """Whether one of the first rows has the nine columns."""
    with open_text(path) as stream:
        return any(map(_ROW.match, islice((line for line in stream if line[0] != "#"), 20)))


def read_genes(path: PathLike) -> pd.DataFrame:
    """``chrom``, ``start``, ``end``, ``name``, ``id`` and ``strand``, with a row for each copy of a gene."""
    genes = pd.DataFrame(_records(path, genes_only=True), columns=_COLUMNS)
    if len(genes):
        return genes.drop(columns=_TRANSCRIPT)
    # Some files list only transcripts or exons. UCSC's give all copies of a gene one id, so a gene
    # spans only those of its transcripts that overlap.
    parts = pd.DataFrame(_records(path, genes_only=False), columns=_COLUMNS, dtype=object)
    parts = parts.astype({schema.START: "int64", schema.END: "int64"})
    row_numbers = parts.index.to_series().astype(str)
    parts[ID] = parts[ID].where(parts[ID].notna(), parts[NAME].where(parts[NAME].notna(), row_numbers))
    gene = [schema.CHROM, ID]
    transcripts = _spans(parts, [*gene, _TRANSCRIPT]).sort_values(schema.START, kind="stable")
    keys = [transcripts[name] for name in gene]
    reach = transcripts[schema.END].groupby(keys).cummax().groupby(keys).shift()
    copy = (transcripts[schema.START] > reach).groupby(keys).cumsum()
    return _spans(transcripts.assign(copy=copy).sort_index(), [*gene, "copy"]).drop(columns="copy")


def _spans(parts: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    spans = {schema.START: "min", schema.END: "max", NAME: "first", STRAND: "first"}
    return parts.groupby(by, sort=False).agg(spans).reset_index()


def _records(path: PathLike, genes_only: bool) -> Iterator[tuple[Any, ...]]:
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if line.startswith("##FASTA"):
                return
            if line.startswith(("#", "track ", "browser ")) or not line.strip():
                continue
            fields = line.split("\t")
            if not _ROW.match(line):
                raise ValueError(
                    f"{path}, line {number}, is not a GTF or GFF3 row: {line[:80]!r}. Remove it."
                )
            if genes_only and not fields[2].lower().endswith("gene"):  # also ncRNA_gene and pseudogene
                continue
            found = _ATTRIBUTE.findall(fields[8].strip())
            tags = {tag: unquote(escaped) or quoted or bare for tag, escaped, quoted, bare in found}
            name = tags.get("gene_name") or tags.get("Name") or tags.get("gene")
            identifier = tags.get("gene_id") or tags.get("ID") or tags.get("Parent")
            yield (
                fields[0],
                int(fields[3]) - 1,
                int(fields[4]),
                name,
                identifier,
                fields[6],
                tags.get("transcript_id", ""),
            )
