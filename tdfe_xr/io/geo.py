"""Tables that describe their own samples: GEO series matrices and GCT."""

import pandas as pd

from tdfe_xr.io.cells import tidy, to_annotation
from tdfe_xr.io.grid import Grid
from tdfe_xr.io.text import PathLike
from tdfe_xr.messages import listing

_GEO_FIELDS = ("title", "source_name", "organism", "description", "platform_id")
Fields = dict[str, dict[str, str]]  # the text of each annotation, by sample


def describe_samples(path: PathLike, grid: Grid) -> tuple[pd.DataFrame | None, list[str]]:
    """The sample annotations that a file carries, and the columns that it declares to be annotations.

    Rows of sample annotations are taken out of the grid.
    """
    import pyarrow as pa

    keys = [row[0].strip() for row in grid.notes if row]
    if "!series_matrix_table_begin" in keys:
        fields, declared = _series_matrix(path, grid, keys), list[str]()
    elif keys[:1] in (["#1.2"], ["#1.3"]):
        fields, declared = _gct(path, grid)
    else:
        return None, []
    ids = [name for name in grid.header[1:] if name not in declared]
    columns = {
        name: to_annotation(name, pa.chunked_array([[field.get(sample, "") for sample in ids]], pa.string()))
        for name, field in fields.items()
    }
    return pd.DataFrame(columns, index=range(len(ids))).set_axis(pd.Index(ids, dtype=object)), declared


def _series_matrix(path: PathLike, grid: Grid, keys: list[str]) -> Fields:
    notes = [[tidy(cell) for cell in row] for row in grid.notes if row]
    if not len(grid.columns[0]):
        files = [row[1].rsplit("/", 1)[-1] for row in notes if row[0] == "!Series_supplementary_file"]
        raise ValueError(
            f"The table in the series matrix {path} is empty, as is usual for sequencing studies. "
            f"The values are in the series' supplementary files: {listing(files)}."
        )
    if "!series_matrix_table_end" not in keys:
        raise ValueError(f"{path} is cut short: it lacks !series_matrix_table_end. Download it again.")
    ids = next((row[1:] for row in notes if row[0] == "!Sample_geo_accession"), grid.header[1:])
    fields: Fields = {}
    for key, *cells in notes:
        name = key.removeprefix("!Sample_").removesuffix("_ch1")
        is_characteristic = name.startswith("characteristics")
        if not is_characteristic and name.removesuffix("_ch2") not in _GEO_FIELDS:
            continue
        for sample, cell in zip(ids, cells, strict=False):
            # A row may hold different characteristics for different samples, so each cell names its own.
            label, colon, value = cell.partition(":")
            if is_characteristic and colon:
                label, value = label.strip() + name.removeprefix("characteristics"), value.strip()
            else:
                label, value = name, cell
            if value:
                field = fields.setdefault(label, {})
                field[sample] = f"{field[sample]}; {value}" if sample in field else value
    return fields


def _gct(path: PathLike, grid: Grid) -> tuple[Fields, list[str]]:
    sizes = [int(cell) for row in grid.notes[1:2] for cell in row if cell.strip().isdecimal()]
    rows, samples, row_fields, sample_fields = [*sizes, 1, 0] if len(sizes) == 2 else [*sizes, 0, 0, 0, 0][:4]
    found = (len(grid.columns[0]) - sample_fields, len(grid.header) - 1 - row_fields)
    if found != (rows, samples):
        raise ValueError(
            f"Line 2 of {path} promises {rows} features x {samples} samples, but there are {found[0]} x "
            f"{found[1]}. Copy the file again if it is cut short, or correct that line."
        )
    top = [cells[:sample_fields].cast("string").fill_null("").to_pylist() for cells in grid.columns]
    grid.columns = [cells[sample_fields:] for cells in grid.columns]
    fields = {
        name: {sample: cells[row] for sample, cells in zip(grid.header, top, strict=True)}
        for row, name in enumerate(top[0])
    }
    return fields, grid.header[1 : 1 + row_fields]
