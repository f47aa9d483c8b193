"""The rows of a BED-like text file, parsed in blocks so that its size does not matter."""

import codecs
import csv
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import mode
from typing import Any

import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_MASK
from tdfe_xr.io.files import PathLike, not_utf8, open_bytes, open_text
from tdfe_xr.io.positions import position_columns
from tdfe_xr.io.sheets import plain_name

_BLOCK_BYTES = 2**23
_HEAD_LINES = 500
_REMARK = re.compile(r'"?(#|```|track\s|browser\s|total\b)|[\s,;"]*$', re.IGNORECASE)
_CHROMOSOME = re.compile(r"chr(\d+|[XYM])")
_NUMBER = re.compile(r"-?\d[\d.,eE+\s]*")
_MISSING = ("", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan")

# For each column to read, its place in a row and its type. An int is a count or a position, so it is
# never negative; a float may be missing; a str comes back as a categorical.
Columns = Mapping[str, tuple[int, type]]


@dataclass(frozen=True)
class Head:
    """What the first lines of a file say about the rest."""

    path: PathLike
    separator: str  # a space stands for any white space
    preamble: list[str]  # the lines above the data
    header: list[str]  # as plain names; empty if there is none
    rows: list[list[str]]

    @property
    def width(self) -> int:
        """Fields in a row."""
        return max(map(len, self.rows))

    @property
    def widest(self) -> int:
        """Fields in a row, with the named columns that are empty in the first rows."""
        return max(self.width, len(self.header))

    def texts(self, place: int) -> list[str]:
        """The first values of a column."""
        return [row[place] for row in self.rows if place < len(row)]

    def numbers(self, place: int) -> pd.Series:
        """The first values of a column as numbers, with NaN for anything else."""
        texts = [row[place].replace(",", ".") if place < len(row) else "" for row in self.rows]
        return pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce")

    def is_numeric(self, place: int) -> bool:
        """Whether a column holds numbers, to judge by most of its first values."""
        present = sum(text not in _MISSING for text in self.texts(place))
        return bool(self.numbers(place).count() > present / 2)


def find_column(header: Sequence[str], names: Sequence[str]) -> int | None:
    """The place of the first of these names that the header has."""
    return next((header.index(name) for name in names if name in header), None)


def read_head(path: PathLike) -> Head:
    """Find a file's separator, its header and its first rows, below any titles and comments."""
    with open_text(path) as stream:
        lines = list(islice(stream, _HEAD_LINES))
        while all(map(_REMARK.match, lines[-2:])) and (more := list(islice(stream, _HEAD_LINES))):
            lines += more
    content = {number: line for number, line in enumerate(lines) if not _REMARK.match(line)}
    separator = _separator(list(content.values()))
    rows = {
        number: row for number, line in content.items() if (row := _split(line, separator)) and _is_data(row)
    }
    if not rows:
        raise ValueError(f"{path} has no rows with a chromosome and a position. Check that it is complete.")
    # A title may hold a number too, but it is shorter than a row.
    shortest = min(mode(map(len, reversed(rows.values()))), 3)
    rows = {
        number: row for number, row in rows.items() if len(row) >= shortest or _CHROMOSOME.fullmatch(row[0])
    }
    first = min(rows)
    if separator == "\t" and len(rows[first]) == 10 and len(lines[first].split()) == 18:
        separator = " "  # modkit before 0.3 put spaces between its last columns
        rows = {number: lines[number].split() for number in rows}
    above = [row for line in lines[:first] if (row := _split(line.lstrip("# "), separator))]
    headings = [list(map(plain_name, row)) for row in reversed(above)]
    # A row of units may stand below the header.
    header = next(filter(position_columns, headings), headings[0] if headings else [])
    if len(header) == len(rows[first]) - 1:  # R leaves the column of row names unnamed
        header = ["", *header]
    header = header if len(header) >= len(rows[first]) else []
    return Head(path, separator, lines[:first], header, list(rows.values()))


def _separator(lines: list[str]) -> str:
    for separator in "\t;":
        if 2 * sum(separator in line for line in lines) >= len(lines):
            return separator
    # Only the first word tells, since BED has commas inside its later fields.
    return "," if any("," in word for word in lines[-1].split()[:1]) else " "


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        fields = line.replace('"', "").split()
    else:
        fields = next(csv.reader([line], delimiter=separator)) if '"' in line else line.split(separator)
        fields = [field.strip() for field in fields]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _is_data(row: list[str]) -> bool:
    return bool(_CHROMOSOME.fullmatch(row[0])) or any(map(_NUMBER.fullmatch, row[1:]))


def read_blocks(head: Head, columns: Columns) -> Iterator[pd.DataFrame]:
    """Some columns of every row, a few megabytes of text at a time."""
    if (needed := max(place for place, _ in columns.values()) + 1) > head.widest:
        raise ValueError(f"{head.path} has {head.width} columns, but {needed} are needed. Check its format.")
    line = len(head.preamble) + 1
    with open_bytes(head.path) as stream:
        block = stream.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8) + stream.readline()
        block = re.split(rb"\r\n?|\n", block, maxsplit=line - 1)[-1] if head.preamble else block
        while block:
            rows = _parse_clean(block, head, columns)
            if rows is None:
                rows = _parse_untidy(block, head, columns, line)
                line += block.count(b"\n")
            else:
                line += len(rows)
            if len(rows):
                yield rows
            block = stream.read(_BLOCK_BYTES) + stream.readline()


def _parse_clean(block: bytes, head: Head, columns: Columns) -> pd.DataFrame | None:
    """A block as programs write it, at Arrow's speed; None if anything in it is out of the ordinary."""
    import pyarrow as pa
    import pyarrow.csv as arrow

    types = {int: pa.int64(), float: pa.float64(), str: pa.dictionary(pa.int32(), pa.string())}
    wanted = {f"f{place}": types[kind] for place, kind in columns.values()}
    try:
        table = arrow.read_csv(
            pa.py_buffer(block.replace(b"\t", b" ") if head.separator == " " else block),
            arrow.ReadOptions(column_names=[f"f{place}" for place in range(head.width)]),
            arrow.ParseOptions(
                delimiter=head.separator, quote_char=b'"' in block and '"', ignore_empty_lines=False
            ),
            arrow.ConvertOptions(column_types=wanted, include_columns=list(wanted), null_values=_MISSING),
        )
    except (pa.ArrowInvalid, pa.ArrowKeyError):
        return None
    rows = pd.DataFrame(
        {name: table[f"f{place}"].to_pandas() for name, (place, _) in columns.items()}, copy=False
    )
    for name, (place, kind) in columns.items():
        column = rows[name]
        if kind is int and (column.dtype.kind != "i" or column.min() < 0 or column.max() > POSITION_MASK):
            return None
        if kind is str:
            texts = column.cat.categories.tolist()
            if any(
                text != text.strip() or ((place == 0 or name == schema.CHROM) and _REMARK.match(text))
                for text in texts
            ):
                return None
    return rows


def _parse_untidy(block: bytes, head: Head, columns: Columns, first_line: int) -> pd.DataFrame:
    """A block line by line, past comments, padding and decimal commas, or up to the line at fault."""
    try:
        lines = [line.decode() for line in block.splitlines()]
    except UnicodeDecodeError as error:
        raise not_utf8(head.path) from error
    width, values = head.widest, []
    for number, line in enumerate(lines, first_line):
        if _REMARK.match(line) or line.strip() in map(str.strip, head.preamble[-1:]):
            continue
        fields = _split(line, head.separator)
        try:
            if len(fields) > width:
                raise ValueError(f"it has {len(fields)} fields, and the first rows have {head.width}")
            fields += [""] * (width - len(fields))
            values.append([_convert(fields[place], kind, name) for name, (place, kind) in columns.items()])
        except ValueError as error:
            raise ValueError(
                f"{head.path}, line {number}: {error}. Correct or remove the line: {line[:80]!r}"
            ) from None
    dtypes = {int: "int64", float: "float64", str: "category"}
    rows = pd.DataFrame(values, columns=list(columns))
    return rows.astype({name: dtypes[kind] for name, (_, kind) in columns.items()})


def _convert(text: str, kind: type, name: str) -> Any:
    if not text and (kind is int or name == schema.CHROM):
        raise ValueError(f"the field {name!r} is empty")
    if kind is str:
        return text
    try:
        number = math.nan if text in _MISSING else float(text.replace(",", ".") if kind is float else text)
    except ValueError:
        raise ValueError(f"the {name} {text!r} is not a plain number") from None
    # R writes 100000 as 1e+05, but 12.000 may be twelve thousand.
    if kind is int and (
        re.search(r"\.\d{3}$", text) or not (0 <= number <= POSITION_MASK and number % 1 == 0)
    ):
        raise ValueError(f"the {name} {text!r} is not a plain whole number of 0 or more")
    return kind(number)
