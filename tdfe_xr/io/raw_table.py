"""The header and the columns of a text table or a worksheet, wherever in the file they are."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tdfe_xr.io.delimited import COMMENT, DelimitedFile, Row, filled, starts_section, used_width
from tdfe_xr.io.files import PathLike, open_bytes
from tdfe_xr.io.parsing import (
    PLAIN_NUMBER,
    find_decimal,
    is_missing,
    is_number,
    is_text,
    matches,
    text_column,
    tidy,
)
from tdfe_xr.messages import check_choice, listing, require, warn

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how xlsx and xls files begin, whatever their names
_TABLE_SECTION = re.compile(r"(?i)\[(Assay|Data|(Sample|Group) \w+ Profile)\]")
_ID_HEADING = re.compile(r"(?i)\s*(gene|probe|feature|sample)?[ _]?(id)?\s*")
GCT_VERSIONS = ("#1.2", "#1.3")


@dataclass
class RawTable:
    """A table whose cells have no meaning yet."""

    path: PathLike
    header: Row  # the first row, which may turn out to be data
    columns: list[Any]  # Arrow chunked arrays of trimmed text, or of numbers
    notes: list[Row]  # the titles and comments around the table
    decimal: str | None  # the decimal mark, where the format settles it

    def demote_header(self) -> None:
        """Make the first row data too. Every column must be text."""
        pairs = zip(self.header, self.columns, strict=True)
        self.columns = [pa.chunked_array([[cell], *column.chunks], pa.string()) for cell, column in pairs]

    def keep_columns(self, places: list[int]) -> None:
        """Keep these columns, in this order."""
        self.header, self.columns = [self.header[at] for at in places], [self.columns[at] for at in places]

    def take(self, rows: Any) -> None:
        """Keep the rows of a boolean mask."""
        self.columns = [column.filter(rows) for column in self.columns]


def read_raw_table(
    path: PathLike, *, may_be_numbers: Callable[[str], bool] | None = None, worksheet: str | None = None
) -> RawTable:
    """Find and read the table in a file.

    A matrix passes ``may_be_numbers``, which says by name which columns need not stay text; its rows
    must be complete. Without it every column is text, and rows may lack their last cells.
    """
    with open_bytes(path) as stream:
        workbook = stream.read(4) in _WORKBOOKS
    raw = _read_workbook(path, worksheet) if workbook else _read_text(path, may_be_numbers)
    columns = [pc.utf8_trim_whitespace(column) if is_text(column) else column for column in raw.columns]
    header = [tidy(name) for name in raw.header] + [""] * (len(columns) - len(raw.header))
    used = [at for at, name in enumerate(header) if name or not is_missing(columns[at]).all() or at == 0]
    if len(used) > 1 and not header[0] and len(columns[0]) and matches(columns[0], "").all():
        del used[0]
    raw.header, raw.columns = header, columns
    raw.keep_columns(used)
    return raw


def is_row_numbers(name: str, column: Any) -> bool:
    """Whether this is the unnamed count of rows that R and pandas write."""
    if name not in ("", "Unnamed: 0") or column[:1].to_pylist() not in (["0"], ["1"]):
        return False
    first = int(column[0].as_py())
    return column.to_pylist() == [str(row) for row in range(first, first + len(column))]


def _is_comment(row: Row) -> bool:
    return bool(row and COMMENT.match(row[0]))


def _has_numbers(row: Row) -> bool:
    return any(is_number(cell.strip()) for cell in row[1:])


def _find_header(path: PathLike, rows: list[Row]) -> int:
    """Which of a file's first rows starts the table."""
    for at, row in enumerate(rows[:-1]):
        if row and _TABLE_SECTION.fullmatch(row[0].strip()):
            return at + 1
    if len(rows) > 2 and rows[0] and rows[0][0].strip() in GCT_VERSIONS:
        return 2
    content = [at for at, row in enumerate(rows) if filled(row) and not _is_comment(row)]
    if not content:
        raise ValueError(f"{path} holds no table. Export or download it again.")
    width = max(filled(rows[at]) for at in content[len(content) // 2 :])
    for at in content:
        row, used = rows[at], filled(rows[at])
        is_title = used * 2 <= width and (used == 1 or used < width - 2) and row[0].strip()
        if width == 1 or not (is_title or row[0].strip().endswith(":") or _is_preamble(rows, at)):
            break
    above = rows[at - 1] if at else []
    commented = _is_comment(above) and above[0].startswith("#") and filled(above) >= max(width, 2)
    is_data = _has_numbers(row) and not _ID_HEADING.fullmatch(row[0])
    if commented and is_data and used_width(above) == max(width, used_width(row)) and not _has_numbers(above):
        rows[at - 1] = [cell.strip("#' ") for cell in above]  # as bedtools and deepTools write it
        return at - 1
    return at


def _is_preamble(rows: list[Row], at: int) -> bool:
    """Whether a few narrow rows start here, and then a gap and a header."""
    gap = next((row for row in range(at, min(at + 20, len(rows))) if not filled(rows[row])), len(rows))
    below = [row for row in rows[gap:] if filled(row)]
    if len(below) < 2 or _has_numbers(below[0]):
        return False
    widest = max(map(filled, rows[at:gap]))
    return widest < filled(below[0]) and widest <= 2


def _data_rows(rows: list[Row]) -> list[Row]:
    """The rows that hold data, up to the next section."""
    table = takewhile(lambda row: not starts_section(row), rows)
    return [row for row in table if used_width(row) and not _is_comment(row)]


def _read_workbook(path: PathLike, worksheet: str | None) -> RawTable:
    calamine = require("python_calamine", "excel")
    try:
        with open_bytes(path) as stream, warnings.catch_warnings():
            # pandas cannot pass this option on, and the ranges of merged cells are not used here.
            warnings.filterwarnings("ignore", ".*load_merged_cells", DeprecationWarning)
            book = pd.read_excel(
                io.BytesIO(stream.read()), None, engine="calamine", header=None, dtype=object, na_filter=False
            )
    except calamine.CalamineError as error:
        raise ValueError(
            f"{path} is not a readable workbook ({error}). Unzip it, or save it again."
        ) from error
    if worksheet is None:
        worksheet, *others = [name for name in book if min(book[name].shape) > 1] or list(book)[:1]
        if others:
            warn(
                f"Read worksheet {worksheet!r} of {path}, not {listing(others)}. Choose with worksheet=, "
                "or pass a sheet of annotations as a DataFrame."
            )
    check_choice("worksheet", worksheet, book)
    stored = book[worksheet].to_numpy(object)
    # A number that is stored as a number has no decimal mark to mistake; one stored as text has.
    typed_out = any(isinstance(cell, str) and not cell.isdigit() and is_number(cell) for cell in stored.flat)
    rows = [list(map(str, row)) for row in stored.tolist()]
    head = rows[:200]
    at = _find_header(path, head)
    body, comments = _data_rows(rows[at + 1 :]), list(filter(_is_comment, rows[at + 1 :]))
    columns = [text_column([row[place] for row in body]) for place in range(len(rows[0]))]
    return RawTable(path, head[at], columns, head[:at] + comments, None if typed_out else ".")


def _read_text(path: PathLike, may_be_numbers: Callable[[str], bool] | None) -> RawTable:
    file = DelimitedFile(path)
    at = _find_header(path, file.rows)
    header, body = file.rows[at], _data_rows(file.rows[at + 1 :])
    longer = [row for row in body if len(row) == len(header) + 1 and used_width(row) > used_width(header)]
    if header and 2 * len(longer) > len(body):
        header = _name_row_names(path, header, longer[0])
    width = max(used_width(header), Counter(map(len, body or [header])).most_common(1)[0][0])
    header = header[:width]

    def read(numbers: dict[int, Any]) -> list[Any]:
        types = dict.fromkeys(range(width), pa.string()) | numbers
        return [block for block, _ in file.blocks(at + 1, width, types, pad=may_be_numbers is None)]

    blocks = read(_number_types(header, body, may_be_numbers) if may_be_numbers else {})
    if any(block.schema != blocks[0].schema for block in blocks):
        blocks = read({})  # the decimal mark is judged on the whole table's text
    columns = pa.concat_tables(blocks).columns if blocks else [text_column([])] * width
    return RawTable(path, header, columns, file.rows[:at] + file.comments, None)


def _name_row_names(path: PathLike, header: Row, row: Row) -> Row:
    """Complete a header that is one field short: R's write.table gives the row names no heading."""
    if _ID_HEADING.fullmatch(header[0]) and row[0] != row[1] and not is_number(row[0]):
        warn(
            f"The header of {path} is one field short, so, as in R, {header[0]!r} is taken to name the "
            "second column. If it names the first, add the name that is missing."
        )
    return ["", *header]


def _number_types(header: Row, body: list[Row], may_be_numbers: Callable[[str], bool]) -> dict[int, Any]:
    """The types of the columns that the parser can turn straight into numbers, to judge by the first rows."""
    rows = [row + [""] * len(header) for row in body]
    # The ids stay text, even behind an empty margin.
    ids = next((at for at, name in enumerate(header) if name or any(row[at] for row in rows)), 0)
    places = [at for at, name in enumerate(header) if at > ids and may_be_numbers(name)]
    sample = text_column([row[at].strip() for at in places for row in rows])
    if find_decimal([sample]) != (".", None):
        return {}
    missing = is_missing(sample)
    is_plain = (matches(sample, PLAIN_NUMBER) | missing).reshape(len(places), len(rows)).all(axis=1)
    # As integers, a later 1.500 stops the parser, and gets a closer look.
    kind = pa.int64() if (matches(sample, "-?[0-9]+") | missing).all() else pa.float64()
    return {at: kind for at, plain in zip(places, is_plain, strict=True) if plain}
