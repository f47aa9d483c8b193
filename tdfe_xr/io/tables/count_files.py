"""The files of one sample's counts that each program writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tdfe_xr.io import parsing
from tdfe_xr.io.formats import Format, stated_places
from tdfe_xr.io.positions import find_columns
from tdfe_xr.io.raw_table import RawTable
from tdfe_xr.io.sheets import plain_name
from tdfe_xr.io.tables.columns import is_annotation
from tdfe_xr.messages import listing


@dataclass(frozen=True)
class Layout:
    """The places of a count file's columns."""

    program: str
    ids: int
    counts: Sequence[int]  # one, or those of unstranded, forward and reverse reads
    length: int | None = None  # the effective length
    annotations: Sequence[int] = ()
    whole: bool = False  # the program writes no fractions
    has_header: bool = True
    sums_transcripts: bool = False  # a row is a gene, whose length follows its isoforms


def _headed(
    program: str,
    ids: str,
    counts: Sequence[str],
    length: str | None = None,
    annotations: Sequence[str] = (),
    **traits: bool,
) -> Format[RawTable, Layout]:
    """A format whose evidence is its headings."""
    needed = [ids, *counts, *filter(None, [length])]
    headings = {name: [plain_name(name)] for name in (*needed, *annotations)}

    def layout(raw: RawTable) -> Layout:
        at = find_columns(raw.header, headings)
        if absent := [name for name in needed if name not in at]:
            raise ValueError(
                f"{raw.path} lacks {program}'s column {listing(absent)}. List its columns in format=."
            )
        plain = list(map(plain_name, raw.header))
        if repeated := [name for name in needed if plain.count(plain_name(name)) > 1]:
            raise ValueError(
                f"{raw.path} has several columns called {listing(repeated)}. Give each sample its own file, "
                "or say which column to read by listing them in format=."
            )
        notes = [at[name] for name in annotations if name in at]
        return Layout(program, at[ids], [at[name] for name in counts], at.get(length or ""), notes, **traits)

    return Format(lambda raw: set(needed) <= set(find_columns(raw.header, headings)), layout)


def _has_header(raw: RawTable) -> bool:
    """Whether the first row is a header, and not a feature whose count is faulty."""
    return not parsing.is_number(raw.header[-1]) and (not raw.header[0] or is_annotation(raw.header[0]))


def _is_star(raw: RawTable) -> bool:
    return len(raw.header) == 4 and (
        raw.header[0] == "N_noFeature" or bool(parsing.matches(raw.columns[0], "N_noFeature").any())
    )


def _star(raw: RawTable) -> Layout:
    return Layout("STAR", 0, [1, 2, 3], whole=True, has_header=_has_header(raw))


def _holds_numbers(column: Any) -> bool:
    return bool(2 * parsing.matches(column, parsing.NUMBER_LIKE).sum() >= max(len(column), 1))


def _is_htseq(raw: RawTable) -> bool:
    # Attributes, such as gene names, may stand between the id and the count, the one column of numbers.
    return (
        len(raw.header) > 1
        and not any(map(_holds_numbers, raw.columns[1:-1]))
        and not is_annotation(raw.header[-1])
    )


def _htseq(raw: RawTable) -> Layout:
    return Layout("htseq-count", 0, [max(len(raw.header) - 1, 1)], whole=True, has_header=_has_header(raw))


def _is_featurecounts(raw: RawTable) -> bool:
    return list(map(plain_name, raw.header[:6])) == ["geneid", "chr", "start", "end", "strand", "length"]


def _featurecounts(raw: RawTable) -> Layout:
    # --extraAttributes adds columns of text before the counts.
    extra = zip(raw.header[6:-1], raw.columns[6:-1], strict=True)
    if any(_holds_numbers(column) and not is_annotation(name) for name, column in extra):
        raise ValueError(f"{raw.path} holds several samples. Read it with read_table.")
    return Layout(
        "featureCounts", 0, [max(len(raw.header) - 1, 6)], annotations=range(1, len(raw.header) - 1)
    )


# https://salmon.readthedocs.io/en/latest/file_formats.html
SALMON = _headed("salmon", "Name", ["NumReads"], "EffectiveLength")
# https://pachterlab.github.io/kallisto/manual
KALLISTO = _headed("kallisto", "target_id", ["est_counts"], "eff_length")
# https://deweylab.github.io/RSEM/rsem-calculate-expression.html#OUTPUT
RSEM_ISOFORMS = _headed("RSEM", "transcript_id", ["expected_count"], "effective_length", ["gene_id"])
RSEM = _headed("RSEM", "gene_id", ["expected_count"], "effective_length", sums_transcripts=True)
# https://docs.gdc.cancer.gov/Data/Bioinformatics_Pipelines/Expression_mRNA_Pipeline/
_GDC_COUNTS = ["unstranded", "stranded_first", "stranded_second"]
GDC = _headed("GDC", "gene_id", _GDC_COUNTS, annotations=["gene_name", "gene_type"], whole=True)
# https://subread.sourceforge.net/SubreadUsersGuide.pdf
FEATURECOUNTS = Format(_is_featurecounts, _featurecounts)
# https://github.com/alexdobin/STAR/blob/master/doc/STARmanual.pdf
STAR = Format(_is_star, _star)
# https://htseq.readthedocs.io/en/latest/htseqcount.html
HTSEQ = Format(_is_htseq, _htseq)


def from_columns(raw: RawTable, columns: Sequence[str]) -> Layout:
    """The layout that ``format=`` spells out."""
    at = stated_places(columns, ("id", "count", "length"))
    if "id" not in at or "count" not in at:
        raise ValueError(f"format= lists the columns {listing(columns)}, but needs 'id' and 'count'.")
    first = "".join(raw.header[at["count"] :][:1])
    has_header = not (parsing.is_number(first) or first in parsing.MISSING)
    return Layout("plain", at["id"], [at["count"]], at.get("length"), has_header=has_header)
