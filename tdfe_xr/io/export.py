"""Long tables written as delimited text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from xopen import xopen

# Text that a spreadsheet would run. A lone sign, as for a strand, and a plain number are harmless.
_FORMULA = re.compile(r"(?![-+]?[\d.]*\Z)\s*[=+\-@]")


def write_table(table: pd.DataFrame, path: Path, separator: str) -> None:
    """Write a table with its index, through Arrow, which formats numbers ten times faster than pandas."""
    table, needs_quotes = _spreadsheet_safe(table).reset_index(allow_duplicates=True), False
    columns = []
    for _, column in table.items():
        if pd.api.types.is_bool_dtype(column):
            columns.append(pc.if_else(pa.array(column), "True", "False"))
        elif pd.api.types.is_numeric_dtype(column):
            columns.append(pa.array(column))
        else:
            columns.append(pa.array(column.astype("string[pyarrow]")))
            special = pc.match_substring_regex(columns[-1], f'["\r\n{re.escape(separator)}]')
            needs_quotes |= bool(pc.any(special).as_py())
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter=separator, quoting_style="needed" if needs_quotes else "none"
    )
    with xopen(path, "wb", threads=0) as stream:
        stream.write(table.head(0).to_csv(sep=separator, index=False, lineterminator="\n").encode())
        pyarrow.csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), stream, options)


def _spreadsheet_safe(table: pd.DataFrame) -> pd.DataFrame:
    """The table with an apostrophe before any text that a spreadsheet would take for a formula."""

    def quoted(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    for name, column in table.items():
        if column.dtype.kind == "O":
            table[name] = column.map(quoted, na_action="ignore")
    if table.index.dtype.kind == "O":
        table.index = table.index.map(quoted)
    return table.rename(columns=quoted).rename_axis(quoted(table.index.name))
