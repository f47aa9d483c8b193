"""What a tensor's modes and an annotation's name say about the units of a study.

Data cannot tell a donor from a tissue when both occur in every group, nor an age from an id. Names can.
"""

import re
from collections.abc import Mapping

import numpy as np
import xarray as xr

from tdfe_xr import schema

Roles = Mapping[str, str | None]

_SUBJECTS = "donor|patient|subject|individual|participant|person|animal|mouse|rat|sample|specimen|biopsy"
_UNITS = f"{_SUBJECTS}|library|orig.ident|(bio(logical)?.?)?rep(licate)?"
_BATCHES = (
    r"batch|block|cage|chip|cluster|family|flowcell|lane|litter|pair|plate|pool|run|site|slide|(.*[\W_])?id"
)
_QUANTITIES = r"(?<![a-z])(age|years?|bmi|weight|height|rin|pmi|score)(?![a-z])"


def _is_called(name: str, words: str) -> bool:
    return bool(re.fullmatch(rf"({words})s?[\W_]*(id|name|no|nr|num|number|code)?", name.casefold()))


def names_subjects(name: str) -> bool:
    """Whether an annotation is called as donors or samples are."""
    return _is_called(name, _SUBJECTS)


def names_units(name: str) -> bool:
    """`names_subjects`, or as libraries or replicates are."""
    return _is_called(name, _UNITS)


def names_ids(name: str) -> bool:
    """`names_units`, or as anything else that is numbered and not measured."""
    return _is_called(name, f"{_UNITS}|{_BATCHES}")


def names_quantity(name: str) -> bool:
    """Whether an annotation is called as a measurement that is often given in whole numbers."""
    return bool(re.search(_QUANTITIES, name.casefold()))


def mode_roles(x: xr.DataArray) -> Roles:
    """Each sample mode of a tensor, with the role that fold gave it. A matrix has none."""
    coords = x.coords.variables
    modes = x.dims[1:] if x.ndim > 2 else ()
    return {str(dim): coords[dim].attrs.get(schema.ROLE) if dim in coords else None for dim in modes}


def unit_mode(x: xr.DataArray) -> str:
    """The mode of the replicates: by its role, by its name, or else the longest."""
    roles = mode_roles(x) or {str(x.dims[1]): None}

    def likelihood(mode: str) -> tuple[bool, bool, bool, int]:
        is_counter = roles[mode] == schema.UNPAIRED
        return roles[mode] == schema.PAIRED, names_units(mode) and not is_counter, is_counter, x.sizes[mode]

    return max(roles, key=likelihood)


def grid_of(x: xr.DataArray, mode: str) -> np.ndarray:
    """A mode's levels x the combinations of the other modes: each cell's place in the flattened data."""
    cells = np.arange(int(np.prod(x.shape[1:]))).reshape(x.shape[1:])
    return np.moveaxis(cells, x.dims[1:].index(mode), 0).reshape(x.sizes[mode], -1)
