"""Columns of text as numbers, flags or labels, and the spellings of a missing value."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tdfe_xr.engine.threads import in_threads
from tdfe_xr.messages import warn

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "<NA>", "#N/A", "null", "NULL")
PLAIN_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)"
NUMBER_LIKE = rf"{PLAIN_NUMBER}|[^A-Za-z]*[0-9][^A-Za-z]*(?:[eE][-+]?[0-9]+)?"
_LOOSE_NUMBER = rf"{PLAIN_NUMBER}|[-+\u2212]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?"
_SPACES = "[ '\u00a0\u2009\u202f\u2019]"  # that may stand between thousands
_MANY_VALUES = 2**22  # from which threads repay their start
ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(ids?|barcode|accession)$|entrez|^(sample|gene|probe)(id)?$)|[a-z]I[Dd]$"
)


def is_number(cell: str) -> bool:
    """Whether one cell is a number, with either decimal mark."""
    return re.fullmatch(_LOOSE_NUMBER, cell) is not None


def tidy(cell: str) -> str:
    """A cell without stray spaces, and with accents in one form."""
    return unicodedata.normalize("NFC", cell.strip())


def text_column(texts: Sequence[str]) -> Any:
    """Python strings as an Arrow column."""
    return pa.chunked_array([texts], pa.string())


def is_text(texts: Any) -> bool:
    """Whether an Arrow column is still text."""
    return str(texts.type) == "string"


def matches(texts: Any, pattern: str) -> np.ndarray:
    """Which cells of an Arrow column match a pattern in full."""
    return pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def is_missing(texts: Any) -> np.ndarray:
    """Which cells of an Arrow column stand for no value."""
    if not is_text(texts):
        return pc.is_null(texts, nan_is_null=True).to_numpy(zero_copy_only=False)
    return pc.is_in(texts, pa.array(MISSING)).to_numpy(zero_copy_only=False)


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"


def find_decimal(columns: Sequence[Any]) -> tuple[str, str | None]:
    """The decimal mark of these text columns, and a cell such as 1,234 if that is only a guess."""
    texts = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
    doubt = None
    for mark, other in (",.", ".,"):
        marked = texts.filter(pc.match_substring(texts, mark))
        marked = marked.filter(matches(marked, "[-+\u2212]?[0-9.,][-+0-9.,eE \u00a0\u2009\u202f]*"))
        if not len(marked):
            continue
        if not matches(marked, rf"{_grouped(f'[{mark}]')}(?:[{other}][0-9]+)?").all():
            return mark, None
        if matches(marked, ".*[.,].*[.,].*").any():
            return other, None
        doubt = doubt or (mark, marked[0].as_py())
    if doubt is None:
        return ".", None
    # Separated thousands come with small whole numbers, and never with large ones.
    could_be_counts = matches(texts, "-?[0-9]{1,3}").any() and not matches(texts, "-?[0-9]{4,}").any()
    return doubt[0], doubt[1] if could_be_counts else None


def to_numbers(texts: Any, decimal: str) -> tuple[Any, np.ndarray]:
    """A text column as Arrow floats, and which of its cells are neither numbers nor missing."""
    missing = is_missing(texts)
    swapped = pc.replace_substring(texts, ",", ".") if decimal == "," else texts
    if decimal == "." or not pc.any(pc.match_substring(texts, ".")).as_py():
        try:
            return pc.if_else(missing, None, swapped).cast(pa.float64()), np.zeros(len(texts), bool)
        except pa.ArrowInvalid:
            pass
    thousands = f"(?:{_SPACES}|[{'.' if decimal == ',' else ','}])"
    texts = pc.replace_substring(texts, "\u2212", "-")
    grouped = matches(texts, rf"{_grouped(thousands)}(?:[{decimal}][0-9]*)?")
    texts = pc.if_else(grouped, pc.replace_substring_regex(texts, thousands, ""), texts)
    good = matches(texts, PLAIN_NUMBER.replace(r"\.", f"[{decimal}]"))
    return pc.if_else(good, pc.replace_substring(texts, ",", "."), None).cast(pa.float64()), ~good & ~missing


def is_whole(values: np.ndarray) -> bool:
    """Whether these floats are all integers that a float holds exactly."""
    return bool(((values == np.rint(values)) & (np.abs(values) < 2**53)).all())


def to_matrix(columns: Sequence[Any]) -> np.ndarray:
    """Arrow columns of numbers as one row-major array: integers if all are whole, NaN where missing."""
    table = pa.table(list(columns), names=[str(number) for number in range(len(columns))])
    integers = all(column.type == pa.int64() and not column.null_count for column in columns)
    values = np.empty(table.shape, np.int64 if integers else float)
    batches = list(
        filter(len, table.to_batches(max_chunksize=4096))
    )  # small enough to transpose in the cache
    starts, whole = np.cumsum([0, *map(len, batches)]), not integers

    def fill(at: int) -> None:
        nonlocal whole
        block = values[starts[at] : starts[at + 1]]
        block[:] = batches[at].to_tensor(null_to_nan=not integers, row_major=False).to_numpy()
        if whole and not is_whole(block):
            whole = False

    places = range(len(batches))
    list(in_threads(fill, places) if values.size > _MANY_VALUES else map(fill, places))
    return values.astype(np.int64) if whole else values


def to_labels(texts: Any, missing: np.ndarray | None = None) -> pd.Series:
    """A text column as Python strings, with None where ``missing``."""
    labels = texts.to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(~pc.string_is_ascii(texts).to_numpy(zero_copy_only=False)):
        labels[row] = tidy(labels[row])
    if missing is not None:
        labels[missing] = None
    return pd.Series(labels, dtype=object)


def to_annotation(name: str, texts: Any, *, genes: bool = False, decimal: str | None = None) -> pd.Series:
    """An Arrow column as numbers, flags or labels. Ids and numbers with leading zeros stay text.

    With ``genes``, an NA that stands alone among names is a name.
    """
    if not is_text(texts):
        return pd.Series(to_matrix([texts])[:, 0])
    missing = is_missing(texts)
    present = texts.filter(~missing)
    if not len(present):
        return to_labels(texts, missing)
    if all(matches(part, "(?i:true|false)").all() for part in (present[:1], present)):
        flags = pd.Series(matches(texts, "(?i:true)"))
        return flags.astype("boolean").mask(missing) if missing.any() else flags
    numeric = matches(present[:100], NUMBER_LIKE).all()
    if numeric and not ID_NAME.search(name) and not matches(present, "0[0-9].*|[0-9]{16,}").any():
        decimal, doubt = (decimal, None) if decimal else find_decimal([texts])
        numbers, bad = to_numbers(texts, decimal)
        if not bad.any():
            if doubt is None or decimal == ".":
                return pd.Series(to_matrix([numbers])[:, 0])
            warn(f"{name!r} is kept as text: {doubt} may have decimals or thousands. Remove its commas.")
    if genes and not numeric and (named := missing & ~matches(texts, "")).sum() == 1:
        missing = missing & ~named
    return to_labels(texts, missing)
