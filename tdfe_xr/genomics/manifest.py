"""The genes that an array's manifest lists for each probe.

Illumina lists one gene for each transcript, between semicolons, and beside it the probe's place in each.
"""

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr.io.genomic.intervals import NAME
from tdfe_xr.messages import check_choice
from tdfe_xr.steps.labelled.gene_names import GENE_SEPARATOR

NAMES, GROUPS = "UCSC_RefGene_Name", "UCSC_RefGene_Group"
STATED, UPSTREAM = "stated", "upstream"


def column_name(obj: xr.DataArray | xr.Dataset, manifest: str | bool) -> str | None:
    """The annotation that the option ``manifest=`` names, if any."""
    if isinstance(manifest, bool):
        return NAMES if manifest and NAMES in obj.coords else None
    check_choice(
        "manifest", manifest, [name for name, values in obj.coords.variables.items() if values.ndim == 1]
    )
    return manifest


def links(obj: xr.DataArray | xr.Dataset, column: str) -> pd.DataFrame:
    """Each probe's ``row`` with each ``name``, whether its place is ``stated``, and whether ``upstream``."""
    names = _items(obj, column)
    groups = _items(obj, GROUPS) if column == NAMES and GROUPS in obj.coords else names[:0]
    groups = groups.reindex(names.index).fillna("")
    table = pd.DataFrame(
        {
            "row": names.index.get_level_values(0).to_numpy(np.intp),
            NAME: names.to_numpy(object),
            STATED: (groups != "").to_numpy(bool),
            UPSTREAM: groups.str.startswith("TSS").to_numpy(bool),  # TSS200 and TSS1500
        }
    )
    return table[table[NAME] != ""].drop_duplicates()


def _items(obj: xr.DataArray | xr.Dataset, name: str) -> pd.Series:
    """The items of an annotation's lists, indexed by row and by their place in the list."""
    lists = pd.Series(obj.coords.variables[name].values, dtype=object).dropna().astype("string")
    items = lists.str.strip().str.split(GENE_SEPARATOR, regex=True).explode().astype("string")
    return items.set_axis(pd.MultiIndex.from_arrays([items.index, items.groupby(level=0).cumcount()]))
