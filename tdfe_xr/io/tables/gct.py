"""GCT 1.2 and 1.3, whose second line counts the rows, the samples and the fields that describe each.

https://clue.io/connectopedia/gct_format
"""

from typing import Any

from tdfe_xr.io.cells import matches
from tdfe_xr.io.formats import Format
from tdfe_xr.io.grid import GCT_VERSIONS, Grid
from tdfe_xr.io.tables.layout import Layout

_NULL = -666


def _recognises(grid: Grid) -> bool:
    return bool(grid.notes and grid.notes[0] and grid.notes[0][0].strip() in GCT_VERSIONS)


def _without_nulls(cells: Any) -> Any:
    import pyarrow.compute as pc

    cells = cells.cast("string").fill_null("")
    return pc.if_else(matches(cells, f"[-\u2212]{-_NULL}(?:[.,]0+)?"), "", cells)


def _layout(grid: Grid) -> Layout:
    if not _recognises(grid):
        raise ValueError(f"{grid.path} is not GCT, which starts with the line #1.2 or #1.3. Drop format=.")
    sizes = [int(cell) for row in grid.notes[1:2] for cell in row if cell.strip().isdecimal()]
    rows, samples, row_fields, sample_fields = [*sizes, 1, 0] if len(sizes) == 2 else [*sizes, 0, 0, 0, 0][:4]
    found = (len(grid.columns[0]) - sample_fields, len(grid.header) - 1 - row_fields)
    if found != (rows, samples):
        raise ValueError(
            f"Line 2 of {grid.path} promises {rows} features x {samples} samples, but there are {found[0]} x "
            f"{found[1]}. Copy the file again if it is cut short, or correct that line."
        )
    top = [_without_nulls(cells[:sample_fields]).to_pylist() for cells in grid.columns]
    grid.columns = [cells[sample_fields:] for cells in grid.columns]
    first_sample = 1 + row_fields
    grid.columns[1:first_sample] = map(_without_nulls, grid.columns[1:first_sample])
    fields = {
        name: {sample: cells[row] for sample, cells in zip(grid.header, top, strict=True)}
        for row, name in enumerate(top[0])
    }
    return Layout(
        {name: name for name in grid.header[first_sample:]}, grid.header[1:first_sample], fields, _NULL
    )


GCT = Format(_recognises, _layout)
