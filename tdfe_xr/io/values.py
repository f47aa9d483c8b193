"""Columns of text cells as numbers, flags or labels."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr.messages import warn

MISSING = ("", "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "<NA>", "#N/A", "null", "NULL")
PLAIN_NUMBER = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[iI]nf(?:inity)?)"
NUMBER_LIKE = rf"{PLAIN_NUMBER}|[^A-Za-z]*[0-9][^A-Za-z]*(?:[eE][-+]?[0-9]+)?"
_LOOSE_NUMBER = rf"{PLAIN_NUMBER}|[-+\u2212]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?"
_SPACES = "[ '\u00a0\u2009\u202f\u2019]"  # that may stand between thousands
ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(ids?|barcode|accession)$|entrez|^(sample|gene|probe)(id)?$)|[a-z]I[Dd]$"
)


def is_number(cell: str) -> bool:
    """Whether one cell is a number, with either decimal mark."""
    return re.fullmatch(_LOOSE_NUMBER, cell) is not None


def tidy(cell: str) -> str:
    """A cell without stray spaces, and with accents in one form."""
    return unicodedata.normalize("NFC", cell.strip())


def matches(cells: Any, pattern: str) -> np.ndarray:
    """Which cells of an Arrow column match a pattern in full."""
    import pyarrow.compute as pc

    return pc.match_substring_regex(cells, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)


def is_missing(cells: Any) -> np.ndarray:
    """Which cells of an Arrow column stand for no value."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if cells.type != pa.string():
        return pc.is_null(cells, nan_is_null=True).to_numpy(zero_copy_only=False)
    return pc.is_in(cells, pa.array(MISSING)).to_numpy(zero_copy_only=False)


def _grouped(mark: str) -> str:
    return rf"[-+]?[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"


def find_decimal(columns: Sequence[Any]) -> tuple[str, str | None]:
    """The decimal mark of these text columns, and a cell such as 1,234 if that is only a guess."""
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())
    doubt = None
    for mark, other in (",.", ".,"):
        marked = cells.filter(pc.match_substring(cells, mark))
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
    could_be_counts = matches(cells, "-?[0-9]{1,3}").any() and not matches(cells, "-?[0-9]{4,}").any()
    return doubt[0], doubt[1] if could_be_counts else None


def to_numbers(cells: Any, decimal: str) -> tuple[Any, np.ndarray]:
    """A text column as Arrow floats, and which of its cells are neither numbers nor missing."""
    import pyarrow as pa
    import pyarrow.compute as pc

    missing = is_missing(cells)
    swapped = pc.replace_substring(cells, ",", ".") if decimal == "," else cells
    if decimal == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
        try:
            return pc.if_else(missing, None, swapped).cast(pa.float64()), np.zeros(len(cells), bool)
        except pa.ArrowInvalid:
            pass
    thousands = f"(?:{_SPACES}|[{'.' if decimal == ',' else ','}])"
    cells = pc.replace_substring(cells, "\u2212", "-")
    grouped = matches(cells, rf"{_grouped(thousands)}(?:[{decimal}][0-9]*)?")
    cells = pc.if_else(grouped, pc.replace_substring_regex(cells, thousands, ""), cells)
    good = matches(cells, PLAIN_NUMBER.replace(r"\.", f"[{decimal}]"))
    return pc.if_else(good, pc.replace_substring(cells, ",", "."), None).cast(pa.float64()), ~good & ~missing


def is_whole(values: np.ndarray) -> bool:
    """Whether these floats are all integers that a float holds exactly."""
    return bool(((values == np.rint(values)) & (np.abs(values) < 2**53)).all())


def to_matrix(columns: Sequence[Any]) -> np.ndarray:
    """Arrow columns of numbers as one row-major array: integers if all are whole, NaN where missing."""
    import pyarrow as pa

    table = pa.table(list(columns), names=[str(number) for number in range(len(columns))])
    integers = all(column.type == pa.int64() and not column.null_count for column in columns)
    values, start, whole = np.empty(table.shape, np.int64 if integers else float), 0, not integers
    for batch in filter(len, table.to_batches(max_chunksize=4096)):  # small enough to transpose in the cache
        block = values[start : start + len(batch)]
        block[:] = batch.to_tensor(null_to_nan=not integers, row_major=False).to_numpy()
        start, whole = start + len(batch), whole and is_whole(block)
    return values.astype(np.int64) if whole else values


def to_labels(cells: Any, missing: np.ndarray | None = None) -> pd.Series:
    """A text column as Python strings, with None where ``missing``."""
    labels = cells.to_numpy(zero_copy_only=False)
    for row in np.flatnonzero(~matches(cells, "[[:ascii:]]*")):
        labels[row] = tidy(labels[row])
    if missing is not None:
        labels[missing] = None
    return pd.Series(labels, dtype=object)


def to_annotation(name: str, cells: Any, *, genes: bool = False, decimal: str | None = None) -> pd.Series:
    """A text column as numbers, flags or labels. Ids and numbers with leading zeros stay text.

    With ``genes``, an NA that stands alone among names is a name.
    """
    missing = is_missing(cells)
    present = cells.filter(~missing)
    if not len(present):
        return to_labels(cells, missing)
    if all(matches(part, "(?i:true|false)").all() for part in (present[:1], present)):
        flags = pd.Series(matches(cells, "(?i:true)"))
        return flags.astype("boolean").mask(missing) if missing.any() else flags
    numeric = matches(present[:100], NUMBER_LIKE).all()
    if numeric and not ID_NAME.search(name) and not matches(present, "0[0-9].*|[0-9]{16,}").any():
        decimal, doubt = (decimal, None) if decimal else find_decimal([cells])
        numbers, bad = to_numbers(cells, decimal)
        if not bad.any():
            if doubt is None or decimal == ".":
                return pd.Series(to_matrix([numbers])[:, 0])
            warn(f"{name!r} is kept as text: {doubt} may have decimals or thousands. Remove its commas.")
    if genes and not numeric and (named := missing & ~matches(cells, "")).sum() == 1:
        missing = missing & ~named
    return to_labels(cells, missing)
