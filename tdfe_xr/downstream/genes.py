"""The gene names that a result's features go by."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import check_choice
from tdfe_xr.steps.labelled.gene_names import GENE_SEPARATOR, id_text
from tdfe_xr.steps.stored import state


def genes_of(fit: xr.Dataset, by: str | None) -> pd.Series:
    """The tested features' names as text, indexed by row. A feature may have several, or none."""
    state.after(fit, schema.OPTIMIZE_SD)
    dim = state.dims_of(fit)[0]
    known = [name for name, variable in fit.coords.variables.items() if variable.dims == (dim,)]
    if by is not None or dim not in known:
        check_choice("by", by, known)
    rows = np.flatnonzero(fit.variables[schema.TESTED].values)
    codes, levels = pd.factorize(fit.variables[by or dim].values[rows])
    texts = list(map(id_text, levels.tolist()))
    if by is not None and re.search(GENE_SEPARATOR, "".join(texts)):
        lists = pd.Series(texts, dtype=object).str.split(GENE_SEPARATOR)
        names = lists.reindex(codes).set_axis(rows).explode()
    else:
        names = pd.Series(np.array([*texts, None], dtype=object)[codes], rows, dtype=object)
    return names[names.notna() & (names != "")]
