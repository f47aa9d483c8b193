"""Long tables written as delimited text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from xopen import xopen

_FORMULA = r"^[\s\pZ\x0b\x1c-\x1f\x85]*[-=+@]"  # text that a spreadsheet would run
# A plain number is harmless, and so are strands, as in featureCounts' +;+;-.
_HARMLESS = r"^(?:[-+][0-9.]*|[-+][0-9.]+[eE][-+]?[0-9]+|[-+](?:[;,|/ ]?[-+.*?])+[;,]?)$"


def write_table(table: pd.DataFrame, path: Path, separator: str, *, index: bool = True) -> None:
    """Write a table through Arrow, which formats numbers ten times faster than pandas."""
    table = table.reset_index(allow_duplicates=True) if index else table
    columns, needs_quotes = [], False
    for _, column in table.items():
        if pd.api.types.is_bool_dtype(column):
            columns.append(pc.if_else(pa.array(column), "True", "False"))
        elif pd.api.types.is_numeric_dtype(column):
            columns.append(pa.array(column))
        else:
            columns.append(_spreadsheet_safe(pa.array(column.astype("string[pyarrow]"))))
            special = pc.match_substring_regex(columns[-1], f'["\r\n{re.escape(separator)}]')
            needs_quotes |= bool(pc.any(special).as_py())
    names = _spreadsheet_safe(pa.array(map(str, table.columns), pa.string())).to_pylist()
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if needs_quotes else "none"
    )
    with xopen(path, "wb", threads=0) as stream:
        stream.write(
            pd.DataFrame(columns=names).to_csv(sep=separator, index=False, lineterminator="\n").encode()
        )
        pyarrow.csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), stream, options)


def _spreadsheet_safe(texts: Any) -> Any:
    """Arrow texts, with an apostrophe before any that a spreadsheet would take for a formula."""
    suspect = pc.match_substring_regex(texts, _FORMULA)
    if not pc.any(suspect).as_py():
        return texts
    is_formula = pc.and_not(suspect, pc.match_substring_regex(texts, _HARMLESS))
    return pc.if_else(is_formula, pc.utf8_replace_slice(texts, 0, 0, "'"), texts)
