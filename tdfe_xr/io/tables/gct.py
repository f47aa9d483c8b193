"""GCT 1.2 and 1.3, whose second line counts the rows, the samples and the fields that describe each.

https://clue.io/connectopedia/gct_format
"""

from typing import Any

import pyarrow.compute as pc

from tdfe_xr.io.formats import Format
from tdfe_xr.io.parsing import matches
from tdfe_xr.io.raw_table import GCT_VERSIONS, RawTable
from tdfe_xr.io.tables.layout import Layout

_NULL = -666


def _recognises(raw: RawTable) -> bool:
    return bool(raw.notes and raw.notes[0] and raw.notes[0][0].strip() in GCT_VERSIONS)


def _without_nulls(column: Any) -> Any:
    column = column.cast("string").fill_null("")
    return pc.if_else(matches(column, f"[-\u2212]{-_NULL}(?:[.,]0+)?"), "", column)


def _layout(raw: RawTable) -> Layout:
    if not _recognises(raw):
        raise ValueError(f"{raw.path} is not GCT, which starts with the line #1.2 or #1.3. Drop format=.")
    sizes = [int(cell) for row in raw.notes[1:2] for cell in row if cell.strip().isdecimal()]
    rows, samples, row_fields, sample_fields = [*sizes, 1, 0] if len(sizes) == 2 else [*sizes, 0, 0, 0, 0][:4]
    found = (len(raw.columns[0]) - sample_fields, len(raw.header) - 1 - row_fields)
    if found != (rows, samples):
        raise ValueError(
            f"Line 2 of {raw.path} promises {rows} features x {samples} samples, but there are {found[0]} x "
            f"{found[1]}. Copy the file again if it is cut short, or correct that line."
        )
    top = [_without_nulls(column[:sample_fields]).to_pylist() for column in raw.columns]
    raw.columns = [column[sample_fields:] for column in raw.columns]
    first_sample = 1 + row_fields
    raw.columns[1:first_sample] = map(_without_nulls, raw.columns[1:first_sample])
    fields = {
        name: {sample: column[row] for sample, column in zip(raw.header, top, strict=True)}
        for row, name in enumerate(top[0])
    }
    return Layout(
        {name: name for name in raw.header[first_sample:]}, raw.header[1:first_sample], fields, _NULL
    )


GCT = Format(_recognises, _layout)
