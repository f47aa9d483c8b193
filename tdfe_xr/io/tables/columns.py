"""Which columns of a matrix are ids, annotations and samples, and which rows are features."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr.io import parsing
from tdfe_xr.io.positions import CHROM_NAMES, END_NAMES, SITE_NAMES, START_NAMES, position_columns
from tdfe_xr.io.raw_table import RawTable, is_row_numbers
from tdfe_xr.io.sheets import plain_name
from tdfe_xr.messages import listing, warn

# Patterns for plain names
_ID = re.compile(
    r"(ensembl|entrez|ncbi|hgnc|mgi|refseq|uniprot|ilmn|illumina|affy|official|external|hugo)?"
    r"(ens|gene|transcript|tx|probe|probeset|feature|protein|peak|site|region|bin|cpg|mirna|target|tracking)?"
    r"(gene)?(ids?|names?|symbols?|accession|number)?|idref|rownames|unnamed0"
)
_ANNOTATION = re.compile(
    r"(gene|transcript|tx|exon|feature|peak|eff|effective|median|mean)?(length|len|width|size|start|end)(k?bp?)?"
    r"|(gene|transcript)?(description|biotype|type|chr|strand)|annotation|notes?|comments?|genomebuild"
    r"|(percent|percentage|pct)?(gene)?gc(content|percent|pct)|(percent|pct|percentage|gene)gc|copies"
    r"|distancetotss|peakscore|basemean|aveexpr|logcpm|lfcse|stat|(log2?)?foldchange|log2?fc"
    r"|(adj)?[pq]val(ue)?|padj|fdr|.*(occupancy|detection|detectionp(val(ue)?)?|abscall)|"
    + "|".join(CHROM_NAMES + START_NAMES + END_NAMES + SITE_NAMES)
)
# Annotations as a rule, but a sample could have such a name.
_DOUBTFUL = re.compile(
    r"(grand|row)?(totals?|sums?|means?)|average|median|score|gc|pos|tx|target|protein|mirna|peak|site|region|bin"
)
_POSITION_WORDS = ("start", "end", "stop")
_UNIT = re.compile(r"(?i)(?:^|[\W_])(count|[fr]pkm|tpm|cpm)s?(?:$|[\W_])")

SUMMARY_ROWS = (
    r"__.+|no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique"
    r"|N_(?:unmapped|multimapping|noFeature|ambiguous)"
    r"|(?i:(?:grand |column |sub)?(?:totals?|sums?)(?:[ _](?:counts?|reads))?:?|average|mean)"
)
_DATE = r"[0-9]{1,2}-(?:Mar|Sep|Oct|Dec)|[0-9]{4}-[0-9]{2}-[0-9]{2}(?: 00:00:00)?"


@dataclass
class Matrix:
    """A table with its columns sorted out."""

    values: np.ndarray
    samples: pd.Index
    features: pd.DataFrame  # indexed by id, if there are ids


def is_annotation(name: str) -> bool:
    """Whether a column of this name describes the features, even if it holds numbers."""
    plain = plain_name(name)
    return bool(
        plain and (_ID.fullmatch(plain) or _ANNOTATION.fullmatch(plain) or parsing.ID_NAME.search(name))
    )


def split_columns(
    raw: RawTable, listed: Collection[str], declared: Collection[str], decimal: str | None
) -> Matrix:
    """Sort a table's columns. ``listed`` names are samples, and ``declared`` ones annotations."""
    if not len(raw.columns[0]):
        raise ValueError(f"{raw.path} has a header but no rows. Export it again.")
    if len(raw.header) > 2 and is_row_numbers(raw.header[0], raw.columns[0]):
        second = raw.header[1]
        if second not in listed and (is_annotation(second) or not _holds_numbers(raw.columns[1])):
            del raw.header[0], raw.columns[0]
    key = _id_column(raw, listed)
    samples = _sample_columns(raw, key, listed, declared)
    if (summary := parsing.matches(raw.columns[key or 0], SUMMARY_ROWS)).any():
        raw.take(~summary)
    values = _values(raw, samples, raw.columns[key or 0], decimal)
    if _ends_in_sums(values):
        warn(f"The last row of {raw.path} is the sum of the others, so it is left out. Remove that row.")
        values, raw.columns = values[:-1], [column[:-1] for column in raw.columns]
    if not len(values):
        raise ValueError(f"{raw.path} has summary rows only. Export it again.")

    notes: dict[str, pd.Series] = {}
    for at in sorted(set(range(len(raw.header))) - {key, *samples}):
        name = raw.header[at] or f"column_{at + 1}"
        if raw.header.count(name) > 1:  # such as a Detection Pval after each sample
            name = f"{raw.header[at - 1]} {name}"
        notes[name] = parsing.to_annotation(name, raw.columns[at], genes=True, decimal=decimal)
    features = pd.DataFrame(notes, index=pd.RangeIndex(len(values)), copy=False)
    if key is not None:
        ids = raw.columns[key]
        if len(dates := ids.filter(parsing.matches(ids, _DATE))):
            warn(
                f"{raw.path} has the ids {listing(dates.to_pylist(), 4)}, which look like gene names that a "
                "spreadsheet turned into dates. Restore them from the original file."
            )
        features.index = pd.Index(parsing.to_labels(ids), dtype=object, name=raw.header[key])
    return Matrix(values, pd.Index([raw.header[at] for at in samples], dtype=object), features)


def _holds_numbers(column: Any) -> bool:
    """Whether most distinct cells are meant as numbers, so that the others are faults and not labels."""
    if not parsing.is_text(column):
        return True
    sample = column.take(np.arange(0, len(column), len(column) // 1000 + 1)).unique()
    present = sample.filter(~parsing.is_missing(sample))
    return 2 * parsing.matches(present, rf"{parsing.NUMBER_LIKE}|#.*[!?]").sum() >= len(present)


def _id_column(raw: RawTable, listed: Collection[str]) -> int | None:
    """Where the feature ids are; None if positions stand in for them."""
    names = raw.header
    positions = position_columns(names)
    if names[0] in positions:
        return None
    plain = list(map(plain_name, names))
    if names[0] not in listed and (_ID.fullmatch(plain[0]) or not _holds_numbers(raw.columns[0])):
        return 0
    others = [at for at, name in enumerate(plain) if name and _ID.fullmatch(name) and names[at] not in listed]
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    first = raw.columns[0]
    if names[0] in listed or shapes[0] in shapes[1:] or not parsing.matches(first, "[0-9]+").all():
        # The first column is a sample, so the ids are at the other end.
        if others or positions:
            return others[-1] if others else None
        if not _holds_numbers(raw.columns[-1]):
            return len(names) - 1
    elif len(first.unique()) == len(first) and len(names) - 1 not in others:
        return 0
    raise ValueError(
        f"The first column of {raw.path}, {names[0]!r}, holds numbers, so it could be a sample or the "
        "feature ids. Start the table with a column of ids called 'gene' or 'id', under a header."
    )


def _sample_columns(
    raw: RawTable, key: int | None, listed: Collection[str], declared: Collection[str]
) -> list[int]:
    names = raw.header
    units = {name: unit[1].lower() for name in names if (unit := _UNIT.search(name))}
    listed_units = {unit for name, unit in units.items() if name in listed}
    positions, samples = position_columns(names), []
    for at, (name, column) in enumerate(zip(names, raw.columns, strict=True)):
        if at == key or name in declared:
            continue
        if name not in listed:
            if name in positions or not _holds_numbers(column):
                continue
            if plain_name(name) in _POSITION_WORDS and not positions and not listed:
                raise ValueError(
                    f"Column {name!r} of {raw.path} could be a sample, or a position whose chromosome "
                    "is not given. List the samples in samples=, or name it in annotations=."
                )
            if _DOUBTFUL.fullmatch(plain_name(name)):
                warn(
                    f"Column {name!r} of {raw.path} is read as an annotation. If it is a sample, list it in "
                    "samples=; if not, name it in annotations=."
                )
                continue
            other_unit = listed_units and name in units and units[name] not in listed_units
            if is_annotation(name) or other_unit or (listed and parsing.is_missing(column).all()):
                continue
        samples.append(at)
    found = [names[at] for at in samples]
    if listed and not set(names) & set(listed) and set(raw.columns[0][:1000].to_pylist()) & set(listed):
        raise ValueError(f"{raw.path} has the samples in its rows. Transpose it to features x samples.")
    if not found:
        raise ValueError(
            f"{raw.path} has no samples: none of its columns, {listing(names, 6)}, holds their numbers. "
            "It must be features x samples, under one header row."
        )
    unnamed_ids = not _ID.fullmatch(plain_name(names[key or 0])) and not positions
    looks_like_data = all(parsing.is_number(name) or name in parsing.MISSING for name in found)
    if unnamed_ids and looks_like_data and not set(found) & set(listed):
        raise ValueError(
            f"{raw.path} has no header: it starts with {listing(names, 4)}. Add one that names each sample "
            "(if these are the names, call the first column 'id'). For one file a sample, use "
            "read_quantifications."
        )
    if "" in found:
        raise ValueError(
            f"Column {samples[found.index('')] + 1} of {raw.path} holds numbers but has no name. "
            "Give the table one header row, with a name above each column."
        )
    if len(mixed := {units[name] for name in found if name in units}) > 1 and not listed:
        raise ValueError(
            f"{raw.path} mixes {listing(sorted(mixed))} columns. List those of one kind in samples=."
        )
    return samples


def _values(raw: RawTable, samples: list[int], labels: Any, decimal: str | None) -> np.ndarray:
    columns = [raw.columns[at] for at in samples]
    decimal = decimal or raw.decimal
    if decimal is None:
        decimal, doubt = parsing.find_decimal([column for column in columns if parsing.is_text(column)])
        if doubt:
            raise ValueError(
                f"In {raw.path}, the mark in {doubt} may set off decimals or thousands. "
                "Say which is the decimal mark, with decimal='.' or decimal=','."
            )
    for number, column in enumerate(columns):
        if parsing.is_text(column):
            columns[number], bad = parsing.to_numbers(column, decimal)
            if bad.any():
                row, name = int(bad.argmax()), raw.header[samples[number]]
                found, label = column[row].as_py(), labels[row].as_py()
                raise ValueError(
                    f"Column {name!r} of {raw.path} has {found!r} in row {label!r}, "
                    f"which is not a number with the decimal mark {decimal!r}. Mend or empty the cell, drop "
                    "the row if it is a second header, or name the column in annotations= if it is no sample."
                )
    return parsing.to_matrix(columns)


def _ends_in_sums(values: np.ndarray) -> bool:
    """Whether the last row is a total under some other name. A tiny table may do that by chance."""
    if len(values) < 4 or values.shape[1] < 2 or not (values[-1] > values[:-1][:1000].max(axis=0)).all():
        return False
    return bool(np.isfinite(values[-1]).all() and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-6))
