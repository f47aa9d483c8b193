"""BED-like text files, which need no header: the evidence in their first rows, and their typed columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tdfe_xr import schema
from tdfe_xr.io import parsing
from tdfe_xr.io.chromosomes import POSITION_MASK
from tdfe_xr.io.delimited import DelimitedFile, Row, used_width
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.positions import position_columns
from tdfe_xr.io.sheets import plain_name

_REMARK = r'"?(#|```|track\s|browser\s|total\b)'
_CHROMOSOME = re.compile(r"chr(\d+|[XYM])")
_NUMBER = re.compile(r"-?\d[\d.,eE+\s]*")
_MISSING = (*parsing.MISSING, ".")

# For each column to read, its place in a row and its type. An int is a count or a position, so it is
# never negative; a float may be missing; a str comes back as a categorical.
Columns = Mapping[str, tuple[int, type]]


class BedLike:
    """A file's header, as plain names and empty if there is none, and its first rows below any titles."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self._file = file = DelimitedFile(path, re.compile(_REMARK, re.IGNORECASE), head_rows=500)
        rows = [[cell.strip() for cell in row[: used_width(row)]] for row in file.rows]
        data = [at for at, row in enumerate(rows) if _is_data(row) and not file.comment.match(row[0] + " ")]
        if not data:
            raise ValueError(
                f"{path} has no rows with a chromosome and a position. Check that it is complete."
            )
        # A title may hold a number too, but it is shorter than a row.
        shortest = min(mode(len(rows[at]) for at in reversed(data)), 3)
        data = [at for at in data if len(rows[at]) >= shortest or _CHROMOSOME.fullmatch(rows[at][0])]
        self._start, self.rows = data[0], [rows[at] for at in data]
        if file.separator == "\t" and len(self.rows[0]) == 10 and len(" ".join(self.rows[0]).split()) == 18:
            file.separator = " "  # modkit before 0.3 put spaces between its last columns
            self.rows = [" ".join(row).split() for row in self.rows]
        self.width = max(map(len, self.rows))
        self.header = _find_header(rows[: self._start], len(self.rows[0]))
        self.preamble = file.lines_above(self._start)
        above = next((line for line in reversed(self.preamble) if line.strip()), "")
        self.follows_remark = file.comment.match(above) is not None
        # Files that were joined end to end repeat their header.
        file.comment = re.compile(rf"(?i:{_REMARK})|{re.escape(above.strip())}\s*$")

    def texts(self, place: int) -> list[str]:
        """The first values of a column."""
        return [row[place] for row in self.rows if place < len(row)]

    def numbers(self, place: int) -> pd.Series:
        """The first values of a column as numbers, with NaN for anything else."""
        texts = [row[place].replace(",", ".") if place < len(row) else "" for row in self.rows]
        return pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce")

    def is_numeric(self, *places: int) -> bool:
        """Whether all these columns hold numbers, to judge by most of their first values."""
        return all(
            self.numbers(place).count() > sum(text not in _MISSING for text in self.texts(place)) / 2
            for place in places
        )

    def holds(self, place: int, pattern: str) -> bool:
        """Whether the first values of a column all match a pattern, in any letter case."""
        texts = self.texts(place)
        return bool(texts) and all(re.fullmatch(pattern, text, re.IGNORECASE) for text in texts)

    def interval_widths(self) -> pd.Series:
        """The third column less the second: in BED, each row's width."""
        is_whole = [len(row) > 3 for row in self.rows]  # a file may be cut in the middle of a number
        return (self.numbers(2) - self.numbers(1))[is_whole].dropna()

    def blocks(self, columns: Columns) -> Iterator[pd.DataFrame]:
        """Some columns of every row, a few megabytes of text at a time."""
        width = max(self.width, len(self.header))  # named columns may be empty in the first rows
        if (needed := max(place for place, _ in columns.values()) + 1) > width:
            raise ValueError(
                f"{self.path} has {self.width} columns, but {needed} are needed. Check its format."
            )
        arrow = {int: pa.int64(), float: pa.float64(), str: pa.dictionary(pa.int32(), pa.string())}
        types = {place: arrow[kind] for place, kind in columns.values()}
        for table, lines in self._file.blocks(self._start, width, types, pad=True, missing=_MISSING):
            converted = {}
            for name, (place, kind) in columns.items():
                converted[name] = self._convert(table[str(place)], name, kind, lines, place)
            yield pd.DataFrame(converted, copy=False)

    def _cell(self, line: int, place: int) -> str:
        """A cell as it is written. Parsing makes a NaN and an empty cell alike."""
        width = max(self.width, len(self.header))
        blocks = self._file.blocks(self._start, width, {place: pa.string()}, pad=True)
        return next(table[0][lines.index(line)].as_py().strip() for table, lines in blocks if line in lines)

    def _convert(self, column: Any, name: str, kind: type, lines: Sequence[int], place: int) -> Any:
        def refuse(wrong: np.ndarray, wanted: str) -> None:
            if wrong.any():
                row = int(wrong.argmax())
                cell = self._cell(lines[row], place) if column[row].as_py() is None else str(column[row])
                problem = f"{name} '{cell}' is not {wanted}" if cell else f"field {name!r} is empty"
                raise ValueError(f"{self.path}, line {lines[row]}: the {problem}. Correct or remove it.")

        if kind is str:
            labels = column.to_pandas()
            if any(label != label.strip() for label in labels.cat.categories.tolist()):
                labels = labels.str.strip().astype("category")
            if name == schema.CHROM and "" in labels.cat.categories:
                refuse((labels == "").to_numpy(), "a name")
            return labels
        numbers = column.to_numpy()
        if parsing.is_text(column):
            numbers, is_faulty = _to_numbers(column, kind)
            refuse(is_faulty, "a plain number")
        if kind is int:
            is_count = (numbers >= 0) & (numbers <= POSITION_MASK)
            if numbers.dtype.kind == "f":
                is_count &= numbers == np.rint(numbers)
            refuse(~is_count, "a whole number of 0 or more")
        return numbers.astype(np.int64 if kind is int else float, copy=False)


def _is_data(row: Row) -> bool:
    return bool(row and _CHROMOSOME.fullmatch(row[0])) or any(map(_NUMBER.fullmatch, row[1:]))


def _find_header(above: list[Row], width: int) -> list[str]:
    """The plain names in the last row above the data that names positions, or else in the very last."""
    above = [row[1:] if row[0] == "#" else row for row in above if row]
    headings = [list(map(plain_name, row)) for row in reversed(above)]
    # A row of units may stand below the header.
    header = next(filter(position_columns, headings), headings[0] if headings else [])
    if len(header) == width - 1:  # R leaves the column of row names unnamed
        header = ["", *header]
    return header if len(header) >= width else []


def _to_numbers(texts: Any, kind: type) -> tuple[np.ndarray, np.ndarray]:
    """Numbers with padding or decimal commas, and which texts are neither numbers nor missing."""
    texts = pc.utf8_trim_whitespace(texts)
    numbers, is_faulty = parsing.to_numbers(pc.replace_substring(texts, ",", "."), ".")
    if kind is int:  # R writes 100000 as 1e+05, but 12.000 may be twelve thousand
        is_faulty |= parsing.matches(texts, r".*(?:,.*|\.[0-9]{3})")
    return numbers.to_numpy(), is_faulty & ~parsing.matches(texts, r"\.")
