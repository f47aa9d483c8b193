"""Results as an Excel workbook, in which text stays text."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.files import PathLike, staged
from tdfe_xr.messages import require
from tdfe_xr.report.subject import Named, Subject, results_of
from tdfe_xr.report.target import checked_path
from tdfe_xr.steps import results
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import label_of
from tdfe_xr.steps.stored.warned import warnings_of

MOST_ROWS, _MOST_COLUMNS, _LONGEST_NAME = 2**20 - 1, 2**14, 31  # Excel's limits, less the header
_ABOUT = "About"
_SMALLEST = 2.3e-308  # Excel has no numbers nearer to 0


def to_excel(fit: Subject, path: PathLike, selected_only: bool = False, *, overwrite: bool = True) -> None:
    """Write each result's `table` to a sheet of its own. This needs the extra ``excel``.

    Text is written as text, so that Excel makes neither a date of SEPT2 nor a formula of anything. The last
    sheet, "About", has each result's full name, its summary and its warnings.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`, a tree or a collection.
    path
        An ``.xlsx`` file. It is written whole or not at all.
    selected_only
        Write the selected features alone. A sheet holds 1,048,575, and more are refused.
    overwrite
        False refuses to replace a file.
    """
    xlsxwriter = require("xlsxwriter", "excel")
    target = checked_path(path, (".xlsx",), overwrite)
    named = results_of(fit, schema.SELECT if selected_only else schema.OPTIMIZE_SD)
    for each in named:
        _check_size(each, selected_only)
    names = sheet_names(each.name for each in named)
    about = [
        (sheet, item, " ".join(text.split()))
        for sheet, each in zip(names, named, strict=True)
        for item, text in [
            ("Result", each.name),
            *results.summary_lines(each.fit).items(),
            *(("Warning", message) for message in warnings_of(each.fit)),
        ]
    ]
    about += [("", "Not tested", f"{label_of(key)}: {why}") for key, why in _skipped(fit).items()]
    with staged(target) as new:
        options = {"constant_memory": True, "tmpdir": str(new.parent), "use_zip64": True}
        with xlsxwriter.Workbook(new, options) as book:
            for sheet, each in zip(names, named, strict=True):
                _write(book, sheet, results.table(each.fit, selected_only).reset_index(allow_duplicates=True))
            _write(book, _ABOUT, pd.DataFrame(about, columns=["sheet", "item", "value"]))


def _skipped(fit: Subject) -> dict[Any, str]:
    return fit.skipped if isinstance(fit, dict) else {}


def _check_size(each: Named, selected_only: bool) -> None:
    rows = state.count(each.fit, schema.SELECTED) if selected_only else len(each.fit[schema.DATA])
    if rows > MOST_ROWS:
        remedy = "Select fewer" if selected_only else "Pass selected_only=True"
        raise ValueError(
            f"{each.name!r} has {rows:,} rows, and an Excel sheet holds {MOST_ROWS:,}. {remedy}, or write "
            ".tdfe.table() to a text file."
        )
    if len(each.fit.variables) > _MOST_COLUMNS - 100:
        raise ValueError(f"{each.name!r} has more annotations than a sheet has columns. Drop some.")


def sheet_names(wanted: Iterable[str]) -> list[str]:
    """Names that Excel takes: short, free of the characters that it forbids, and distinct in any case."""
    taken, names = {_ABOUT.casefold(), "history"}, []
    for text in wanted:
        text = " ".join(re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", text).split())
        text = text.replace(" against ", " v ") if len(text) > _LONGEST_NAME else text
        name, number = "", 0
        while not name or name.casefold() in taken:
            number += 1
            ending = f" ({number})" * (number > 1)
            # Excel counts UTF-16 units.
            start = text.encode("utf-16-le")[: 2 * (_LONGEST_NAME - len(ending))].decode(
                "utf-16-le", "ignore"
            )
            name = (start.strip("' ") or "Result") + ending
        taken.add(name.casefold())
        names.append(name)
    return names


def _write(book: Any, name: str, table: pd.DataFrame) -> None:
    sheet, bold = book.add_worksheet(name), book.add_format({"bold": True, "num_format": "@"})
    writers = []
    for at, (heading, column) in enumerate(table.items()):
        write, style = _writer(book, sheet, column)
        sample = column.head(200).astype(str).str.len().max() if write == sheet.write_string else 10
        sheet.set_column(at, at, min(np.fmax(sample, len(str(heading))) + 4, 100), style)
        sheet.write_string(0, at, str(heading), bold)
        if write == sheet.write_number:
            column = column.astype(float)
            column = column.where(np.isfinite(column)).mask(column.abs() < _SMALLEST, 0.0)
        cells = column.astype(object).where(column.notna(), None).tolist()
        if write == sheet.write_string:
            cells = [None if cell is None else _as_text(str(cell)) for cell in cells]
        writers.append((at, write, cells, style))
    for row in range(len(table)):
        for at, write, cells, style in writers:
            if cells[row] is not None:
                write(row + 1, at, cells[row], style)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(table), table.shape[1] - 1)


def _as_text(text: str) -> str:
    """XlsxWriter takes text between these two tags for XML of its own, so a space has to set it apart."""
    return f"{text} " if text.startswith("<r>") and text.endswith("</r>") else text


def _writer(book: Any, sheet: Any, column: pd.Series) -> tuple[Callable[..., Any], Any]:
    if pd.api.types.is_bool_dtype(column):
        return sheet.write_boolean, None
    if not pd.api.types.is_numeric_dtype(column):
        return sheet.write_string, book.add_format({"num_format": "@"})  # it then stays text when edited
    is_p = column.name in (schema.PVALUE, schema.PADJ)
    return sheet.write_number, book.add_format({"num_format": "0.00E+00"}) if is_p else None
