"""The one reader of delimited text: sheets, matrices and BED-like files of any size.

Arrow parses a few megabytes at a time. Only a block that it cannot take as it is, because of comments,
empty rows or uneven ones, is first tidied line by line.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import length_hint
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from tdfe_xr.io.files import LONGEST_LINE, PathLike, open_bytes, open_text
from tdfe_xr.io.parsing import MISSING, is_number, matches

Row = list[str]

# A sample called #1, and a spreadsheet's #N/A or #NAME?, are not comments.
COMMENT = re.compile(r'\s*"?(#(?!\d+(?![\d.])|N/A|[A-Z/0]+[!?])|![A-Za-z]|```)')
_SECTION = re.compile(r"\[[\w ]+\]")  # of Illumina's manifests, reports and sample sheets
_MAY_NOT_BE_DATA = r"(?is)\s*(?:(?:[#!`\[]|(?:track|browser|total)\b).*)?"  # as a row's first cell
_BLOCK_BYTES = 2**23
_HEAD_CHARACTERS = 2**17  # a wide table shows as much in a few rows as a narrow one in hundreds
_FEWEST_HEAD_ROWS = 10
_MOST_LINES_IN_CELL = 100


class DelimitedFile:
    """A text table: its separator and its first rows at once, and the rest in blocks."""

    def __init__(self, path: PathLike, comment: re.Pattern[str] = COMMENT, head_rows: int = 100) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))  # MaxQuant's cells exceed the default
        self.path, self.comment = path, comment
        self.lines: list[str] = []
        self.comments: list[Row] = []  # those that `blocks` has passed over
        content, characters = [], 0
        with open_text(path) as stream:
            for line in stream:
                self.lines.append(line)
                if line.strip() and not comment.match(line):
                    content.append(line)
                    characters += len(line)
                if len(content) >= (head_rows if characters < _HEAD_CHARACTERS else _FEWEST_HEAD_ROWS):
                    break
        self.separator = _find_separator(content[:40])  # a space stands for any white space
        self.rows: list[Row] = []
        self._lines_above = [0]  # of each row; a quoted cell may span several
        unread = iter(self.lines)
        for row in self._split(unread):
            self.rows.append(row)
            self._lines_above.append(len(self.lines) - length_hint(unread))

    def lines_above(self, row: int) -> list[str]:
        """The lines before one of the first rows."""
        return self.lines[: self._lines_above[row]]

    def blocks(
        self, start: int, width: int, types: Mapping[int, Any], *, pad: bool, missing: Sequence[str] = MISSING
    ) -> Iterator[tuple[Any, Sequence[int]]]:
        """Arrow tables of the rows from ``start`` to the next section, each with its rows' line numbers.

        ``types`` has an Arrow type for the place of each column to read. In a block where any number is not
        plain, all numbers stay text. With ``pad``, a row may lack its last cells.
        """
        above, self.comments = self.lines_above(start), []
        texts = {at: kind if pa.types.is_dictionary(kind) else pa.string() for at, kind in types.items()}
        padding = "  " if self.separator == " " else self.separator + ' "'  # which Arrow would take as text
        is_padded = any(padding in line for line in self.lines[len(above) :])
        line = len(above) + 1
        with open_bytes(self.path) as stream:
            if stream.peek().startswith(codecs.BOM_UTF8):
                stream.read(len(codecs.BOM_UTF8))
            stream.read(len("".join(above).encode()))
            while block := _read_whole_rows(stream, _BLOCK_BYTES * min(1 + width // 256, 16)):
                table = None if is_padded else self._parse(block, width, types, missing)
                if table is not None and _is_all_data(table, block):
                    yield table, range(line, line + len(table))
                    line += len(table)
                    continue
                lines = io.StringIO(block.decode(), newline=None).readlines()
                kept, ended = self._tidy(lines, line, width, pad)
                if kept:
                    block = "".join(kept.values()).encode()
                    table = self._parse(block, width, types, missing, tidied=True)
                    table = table or self._parse(block, width, texts, missing, tidied=True)
                    if table is None:
                        raise self._open_quote()
                    yield table, list(kept)
                if ended:
                    return
                line += len(lines)

    def _parse(
        self, block: bytes, width: int, types: Mapping[int, Any], missing: Sequence[str], tidied: bool = False
    ) -> Any:
        """An Arrow table, or None unless every row has the width and every cell its type."""
        named = {str(at): types[at] for at in sorted(types)}
        # Arrow's threads share a block in pieces, which must not cut a long line or a cell of several lines.
        piece = len(block) + 1 if tidied else min(max(width * 2**13, 2**20), 2**26)
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(block.replace(b"\t", b" ") if self.separator == " " else block),
                pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), block_size=piece),
                pyarrow.csv.ParseOptions(
                    delimiter=self.separator, quote_char=b'"' in block and '"', ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=named, include_columns=list(named), null_values=missing
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _tidy(self, lines: list[str], first: int, width: int, pad: bool) -> tuple[dict[int, str], bool]:
        """The lines of data by their numbers, all of one width, and whether a new section ends them."""
        kept, numbered = {}, enumerate(lines, first)
        for number, line in numbered:
            if self.comment.match(line):
                self.comments.extend(self._split([line]))
                continue
            if self._is_regular(line, width):
                kept[number] = line
                continue
            row = next(self._split(chain([line], (more for _, more in numbered))))
            if starts_section(row):
                return kept, True
            if any("\n" in cell and cell.count(self.separator) >= width - 1 for cell in row):
                raise self._open_quote()
            if not (used := used_width(row)):
                continue
            if used > width or (len(row) < width and not pad):
                raise ValueError(
                    f"Line {number} of {self.path} ({line.strip()[:40]!r}) has {len(row)} fields, but the "
                    f"table has {width}. Mend or remove the line, quote any text that holds the separator, "
                    "or copy the file again if it is cut short."
                )
            text = io.StringIO()
            csv.writer(text, delimiter=self.separator).writerow((row + [""] * width)[:width])
            kept[number] = text.getvalue()
        return kept, False

    def _is_regular(self, line: str, width: int) -> bool:
        """Whether a line can stay as it is: a quick test, which lets through R's and GEO's quoted ids."""
        first, _, rest = line.partition(self.separator)
        return (
            first.removeprefix('"')[:1].isalnum()
            and first.count('"') in (0, 2)
            and '"' not in rest
            and line.count(self.separator) == width - 1
            and (self.separator != " " or ("  " not in line and "\t" not in line))
        )

    def _split(self, lines: Iterable[str]) -> Iterator[Row]:
        # A quote in a comment need not be closed.
        closed = (
            line.replace('"', "") if self.comment.match(line) and line.count('"') % 2 else line
            for line in lines
        )
        try:
            yield from _split(closed, self.separator)
        except csv.Error as error:
            raise self._open_quote() from error

    def _open_quote(self) -> ValueError:
        return ValueError(
            f"{self.path} has a quote that is not closed, so its rows run together. Remove that quote."
        )


def filled(row: Row) -> int:
    """The number of cells that are not empty."""
    return sum(map(bool, map(str.strip, row)))


def used_width(row: Row) -> int:
    """The number of cells up to the last that is not empty."""
    return next((at for at in range(len(row), 0, -1) if row[at - 1].strip()), 0)


def starts_section(row: Row) -> bool:
    """Whether this row, such as ``[Controls]``, ends the table above it."""
    return used_width(row) == 1 and _SECTION.fullmatch(row[0].strip()) is not None


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _find_separator(lines: list[str]) -> str:
    """A tab if most lines have one; else the mark that gives the evenest rows and the most numbers."""
    if 2 * sum("\t" in line for line in lines) >= len(lines):
        return "\t"

    def merit(separator: str) -> float:
        rows = [next(_split([line[:2000]], separator), []) for line in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths or 2 * widths.total() < len(rows):
            return 0
        numbers = sum(is_number(cell.strip()) and cell[-1] != "," for row in rows for cell in row)
        return widths.total() + max(widths.values()) + numbers

    merits = {"\t": 0.0} | {separator: merit(separator) for separator in ";,| "}
    return max(merits, key=merits.__getitem__)


def _read_whole_rows(stream: IO[bytes], size: int) -> bytes:
    block = stream.read(size) + stream.readline()
    if b'"' in block and block.count(b'"') % 2:  # the last row may go on, inside a quoted cell
        for line in islice(stream, _MOST_LINES_IN_CELL):
            block += line
            if line.count(b'"') % 2:
                break
    return block


def _is_all_data(table: Any, block: bytes) -> bool:
    """Whether Arrow made one row of each line, and none looks like a comment or an empty row."""
    if b'"' in block and len(table) != block.count(b"\n") + (not block.endswith(b"\n")):
        return False
    for column in table.itercolumns():
        if pa.types.is_dictionary(column.type):
            return not any(matches(chunk.dictionary, _MAY_NOT_BE_DATA).any() for chunk in column.chunks)
        if pa.types.is_string(column.type):
            return not matches(column, _MAY_NOT_BE_DATA).any()
    return True
