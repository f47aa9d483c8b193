"""The header and the columns of a text table or a worksheet, wherever in the file they are."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from tdfe_xr.io.files import LONGEST_LINE, PathLike, open_bytes, open_text
from tdfe_xr.io.values import MISSING, PLAIN_NUMBER, find_decimal, is_missing, is_number, matches, tidy
from tdfe_xr.messages import check_choice, listing, require, warn

_HEAD_ROWS = 100
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how xlsx and xls files begin, whatever their names
# A sample called #1, and a spreadsheet's #N/A or #NAME?, are not comments.
_COMMENT = re.compile(r'\s*"?(#(?!\d+(?![\d.])|N/A|[A-Z/0]+[!?])|![A-Za-z]|```)')
_SECTION = re.compile(r"\[[\w ]+\]")  # of Illumina's manifests, reports and sample sheets
_TABLE_SECTION = re.compile(r"(?i)\[(Assay|Data|(Sample|Group) \w+ Profile)\]")
_ID_HEADING = re.compile(r"(?i)\s*(gene|probe|feature|sample)?[ _]?(id)?\s*")
GCT_VERSIONS = ("#1.2", "#1.3")

Row = list[str]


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
        import pyarrow as pa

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
    import pyarrow.compute as pc

    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))  # MaxQuant's cells exceed the default
    with open_bytes(path) as stream:
        workbook = stream.read(4) in _WORKBOOKS
    try:
        raw = _read_workbook(path, worksheet) if workbook else _read_text(path, may_be_numbers)
    except csv.Error as error:
        raise ValueError(f"{path} is not a table ({error}). Look for a quote that is not closed.") from error
    columns = [pc.utf8_trim_whitespace(column) if is_text(column) else column for column in raw.columns]
    header = [tidy(name) for name in raw.header] + [""] * (len(columns) - len(raw.header))
    used = [at for at, name in enumerate(header) if name or not is_missing(columns[at]).all() or at == 0]
    if len(used) > 1 and not header[0] and len(columns[0]) and matches(columns[0], "").all():
        del used[0]
    raw.header, raw.columns = header, columns
    raw.keep_columns(used)
    return raw


def is_text(column: Any) -> bool:
    """Whether a column of a grid is still text."""
    return str(column.type) == "string"


def is_row_numbers(name: str, column: Any) -> bool:
    """Whether this is the unnamed count of rows that R and pandas write."""
    if name not in ("", "Unnamed: 0") or column[:1].to_pylist() not in (["0"], ["1"]):
        return False
    first = int(column[0].as_py())
    return column.to_pylist() == [str(row) for row in range(first, first + len(column))]


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _span(row: Row) -> int:
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def _is_comment(row: Row) -> bool:
    return bool(row and _COMMENT.match(row[0]))


def _has_numbers(row: Row) -> bool:
    return any(is_number(cell.strip()) for cell in row[1:])


def _find_header(path: PathLike, rows: list[Row]) -> int:
    """Which of a file's first rows starts the table."""
    for at, row in enumerate(rows[:-1]):
        if row and _TABLE_SECTION.fullmatch(row[0].strip()):
            return at + 1
    if len(rows) > 2 and rows[0] and rows[0][0].strip() in GCT_VERSIONS:
        return 2
    content = [at for at, row in enumerate(rows) if _filled(row) and not _is_comment(row)]
    if not content:
        raise ValueError(f"{path} holds no table. Export or download it again.")
    width = max(_filled(rows[at]) for at in content[len(content) // 2 :])
    for at in content:
        row, filled = rows[at], _filled(rows[at])
        is_title = filled * 2 <= width and (filled == 1 or filled < width - 2) and row[0].strip()
        if width == 1 or not (is_title or row[0].strip().endswith(":") or _is_preamble(rows, at)):
            break
    above = rows[at - 1] if at else []
    commented = _is_comment(above) and above[0].startswith("#") and _filled(above) >= max(width, 2)
    is_data = _has_numbers(row) and not _ID_HEADING.fullmatch(row[0])
    if commented and is_data and _span(above) == max(width, _span(row)) and not _has_numbers(above):
        rows[at - 1] = [cell.strip("#' ") for cell in above]  # as bedtools and deepTools write it
        return at - 1
    return at


def _is_preamble(rows: list[Row], at: int) -> bool:
    """Whether a few narrow rows start here, and then a gap and a header."""
    gap = next((row for row in range(at, min(at + 20, len(rows))) if not _filled(rows[row])), len(rows))
    below = [row for row in rows[gap:] if _filled(row)]
    if len(below) < 2 or _has_numbers(below[0]):
        return False
    widest = max(map(_filled, rows[at:gap]))
    return widest < _filled(below[0]) and widest <= 2


def _table_rows(rows: Iterable[Row], notes: list[Row]) -> Iterator[Row]:
    """The rows that hold data, up to the next section. Comments go to ``notes``."""
    for row in rows:
        if _is_comment(row):
            notes.append(row)
        elif _filled(row) == 1 and _SECTION.fullmatch(row[0].strip()):
            return
        elif _filled(row):
            yield row


def _read_workbook(path: PathLike, worksheet: str | None) -> RawTable:
    import pandas as pd
    import pyarrow as pa

    calamine = require("python_calamine", "excel")
    try:
        with open_bytes(path) as stream:
            book = pd.read_excel(
                io.BytesIO(stream.read()), None, engine="calamine", header=None, dtype=object, na_filter=False
            )
    except calamine.CalamineError as error:
        raise ValueError(
            f"{path} is not a readable workbook ({error}). Unzip it, or save it again."
        ) from error
    if worksheet is None:
        worksheet, *others = [name for name, column in book.items() if min(column.shape) > 1] or list(book)[
            :1
        ]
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
    head = rows[: 2 * _HEAD_ROWS]
    at = _find_header(path, head)
    notes = head[:at]
    body = list(_table_rows(rows[at + 1 :], notes))
    columns = [pa.chunked_array([[row[at] for row in body]], pa.string()) for at in range(len(rows[0]))]
    return RawTable(path, head[at], columns, notes, None if typed_out else ".")


def _split(lines: Iterable[str], separator: str) -> Any:
    if separator == " ":
        lines = (line.strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_separator(lines: list[str]) -> str:
    """A tab if most lines have one; else the mark that gives the evenest rows and the most numbers."""
    lines = [line for line in lines if line.strip() and not _COMMENT.match(line)][:40]

    def merit(separator: str) -> float:
        rows: list[Row] = [next(_split([line[:2000]], separator), []) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths or 2 * widths.total() < len(rows):
            return 0
        numbers = sum(is_number(cell.strip()) and cell[-1] != "," for row in rows for cell in row)
        return float("inf") if separator == "\t" else widths.total() + max(widths.values()) + numbers

    return max("\t;,| ", key=merit)


def _read_text(path: PathLike, may_be_numbers: Callable[[str], bool] | None) -> RawTable:
    import pyarrow as pa

    with open_text(path) as stream:
        lines, content = [], 0
        for line in stream:
            lines.append(line)
            content += bool(line.strip()) and not _COMMENT.match(line)
            if content == _HEAD_ROWS:
                break
    separator = _find_separator(lines)
    # A quote in a comment need not be closed.
    reader = _split(
        (line.replace('"', "") if line.count('"') % 2 and _COMMENT.match(line) else line for line in lines),
        separator,
    )
    rows: list[Row] = []
    ends = []
    for row in reader:
        rows.append(row)
        ends.append(reader.line_num)
    at = _find_header(path, rows)
    header, notes, first = rows[at], rows[:at], ends[at]
    body = list(_table_rows(rows[at + 1 :], []))
    if 2 * sum(len(row) == len(header) + 1 and _span(row) > _span(header) for row in body) > len(body):
        header = _name_row_names(path, header, body[0])
    width = max(_span(header), Counter(map(len, body or [header])).most_common(1)[0][0])
    header = header[:width]
    numeric = _plain_columns(header, body, may_be_numbers) if may_be_numbers else {}

    padded = "  " if separator == " " else separator + ' "'
    table = None
    if not any(padded in line for line in lines[first:]):
        table = _parse_as_is(path, first, separator, width, numeric, notes)
    if table is None:
        data = _repair(path, first, separator, width, notes, pad=may_be_numbers is None)
        table = _parse(data, 0, separator, width, numeric) or _parse(data, 0, separator, width, {})
    if table is None or any(_holds_rows(column, separator, width) for column in table if is_text(column)):
        raise ValueError(
            f"{path} has a quote that is not closed, so its rows run together. Remove that quote."
        )
    columns = table or [pa.chunked_array([], pa.string())] * width
    return RawTable(path, header, columns, notes, None)


def _name_row_names(path: PathLike, header: Row, row: Row) -> Row:
    """Complete a header that is one field short: R's write.table gives the row names no heading."""
    if _ID_HEADING.fullmatch(header[0]) and row[0] != row[1] and not is_number(row[0]):
        warn(
            f"The header of {path} is one field short, so, as in R, {header[0]!r} is taken to name the "
            "second column. If it names the first, add the name that is missing."
        )
    return ["", *header]


def _holds_rows(column: Any, separator: str, width: int) -> bool:
    import pyarrow.compute as pc

    broken = column.filter(pc.match_substring(column, "\n")).to_pylist()
    return any(cell.count(separator) >= width - 1 for cell in broken)


def _plain_columns(header: Row, body: list[Row], may_be_numbers: Callable[[str], bool]) -> dict[str, str]:
    """The types of the columns that the parser can turn straight into numbers, to judge by the first rows."""
    import pyarrow as pa

    plain = re.compile("|".join([PLAIN_NUMBER, *map(re.escape, MISSING)]))
    # The ids stay text, even behind an empty margin.
    first = next(
        (at for at, name in enumerate(header) if name or any(row[at : at + 1] != [""] for row in body)), 0
    )
    heads = {
        at: [row[at].strip() for row in body if at < len(row)]
        for at, name in enumerate(header)
        if at > first and may_be_numbers(name)
    }
    column = pa.chunked_array([list(chain(*heads.values()))], pa.string())
    if find_decimal([column]) != (".", None):
        return {}
    # As integers, a later 1.500 stops the parser, and gets a closer look.
    dtype = "int64" if (matches(column, "-?[0-9]+") | is_missing(column)).all() else "float64"
    return {str(at): dtype for at, head in heads.items() if all(map(plain.fullmatch, head))}


def _parse(data: Any, skip: int, separator: str, width: int, numeric: dict[str, str]) -> list[Any] | None:
    """The columns, or None unless every row is as wide as the rest and every number is plain."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    names = [str(at) for at in range(width)]
    types = dict.fromkeys(names, pa.string()) | numeric
    block_size = min(max(width * 2**15, 2**20), 2**27)  # a few thousand rows
    if not len(data):
        return []
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            arrow_csv.ReadOptions(column_names=names, skip_rows=skip, block_size=block_size),
            # Line breaks in cells slow the parser, so only a repaired table, with no header, may have them.
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=not skip),
            arrow_csv.ConvertOptions(column_types=types, null_values=MISSING),
        ).columns
    except pa.ArrowInvalid:
        return None


def _parse_as_is(
    path: PathLike, skip: int, separator: str, width: int, numeric: dict[str, str], notes: list[Row]
) -> list[Any] | None:
    """The quick way, for a table with nothing but data from its header to a closing comment."""
    with open_bytes(path) as stream:
        data = stream.read()
    last = data.rfind(b"\n", 0, len(data) - 2) + 1
    closing = data[last : last + 200].decode(errors="replace").strip()
    has_closing = bool(last and _COMMENT.match(closing))
    columns = _parse(memoryview(data)[: last if has_closing else None], skip, separator, width, numeric)
    if not columns or matches(columns[0], r"\s*(?s:[#!`\[].*)?").any():
        return None
    if has_closing:
        notes.extend(_split([closing], separator))
    return columns


def _repair(path: PathLike, skip: int, separator: str, width: int, notes: list[Row], *, pad: bool) -> Any:
    """The table's rows alone, all of one width."""
    text = io.TextIOWrapper(buffer := io.BytesIO(), "utf-8", newline="")
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    with open_text(path) as stream:
        numbered = islice(enumerate(stream, 1), skip, None)
        for number, line in numbered:
            regular = line[0].isalnum() and '"' not in line and (separator != " " or "  " not in line)
            if regular and line.count(separator) == width - 1:
                text.write(line)
                continue
            rest = () if _COMMENT.match(line) else (more for _, more in numbered)
            row: Row = next(_split(chain([line], rest), separator), [])
            if not list(_table_rows([row], notes)):
                if _filled(row) and not _is_comment(row):
                    break  # the next section
                continue
            if _span(row) > width or (len(row) < width and not pad):
                raise ValueError(
                    f"Line {number} of {path} ({line.strip()[:40]!r}) has {len(row)} fields, but the table "
                    f"has {width}. Mend or remove the line, quote any text that holds the separator, or copy "
                    "the file again if it is cut short."
                )
            writer.writerow((row + [""] * width)[:width])
    text.detach()
    return buffer.getbuffer()
