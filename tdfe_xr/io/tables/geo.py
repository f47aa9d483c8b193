"""GEO's series matrices, whose lines above the table describe the samples.

https://www.ncbi.nlm.nih.gov/geo/info/soft.html
"""

from tdfe_xr.io.formats import Format
from tdfe_xr.io.parsing import tidy
from tdfe_xr.io.raw_table import RawTable
from tdfe_xr.io.tables.layout import Fields, Layout
from tdfe_xr.messages import listing

_GEO_FIELDS = ("title", "source_name", "organism", "description", "platform_id")


def _has_line(raw: RawTable, key: str) -> bool:
    return any(row and row[0].strip() == key for row in raw.notes)


def _layout(raw: RawTable) -> Layout:
    path = raw.path
    notes = [[tidy(cell) for cell in row] for row in raw.notes if row]
    if not len(raw.columns[0]):
        files = [row[-1].rsplit("/", 1)[-1] for row in notes if row[0] == "!Series_supplementary_file"]
        raise ValueError(
            f"The table in the series matrix {path} is empty, as is usual for sequencing studies. "
            f"The values are in the series' supplementary files: {listing(files)}."
        )
    if not _has_line(raw, "!series_matrix_table_end"):
        raise ValueError(f"{path} is cut short: it lacks !series_matrix_table_end. Download it again.")
    ids = next((row[1:] for row in notes if row[0] == "!Sample_geo_accession"), raw.header[1:])
    fields: Fields = {}
    for key, *texts in notes:
        name = key.removeprefix("!Sample_").removesuffix("_ch1")
        is_characteristic = name.startswith("characteristics")
        if not is_characteristic and name.removesuffix("_ch2") not in _GEO_FIELDS:
            continue
        for sample, cell in zip(ids, texts, strict=False):
            # A row may hold different characteristics for different samples, so each cell names its own.
            label, colon, value = cell.partition(":")
            if is_characteristic and colon:
                label, value = label.strip() + name.removeprefix("characteristics"), value.strip()
            else:
                label, value = name, cell
            if value:
                field = fields.setdefault(label, {})
                field[sample] = f"{field[sample]}; {value}" if sample in field else value
    return Layout({name: name for name in raw.header[1:]}, fields=fields)


SERIES_MATRIX: Format[RawTable, Layout] = Format(
    lambda raw: _has_line(raw, "!series_matrix_table_begin"), _layout
)
