"""MaxQuant's proteinGroups.txt: the LFQ intensities, in which 0 means not measured.

https://cox-labs.github.io/coxdocs/output_tables.html#protein-groups
"""

from dataclasses import replace

from tdfe_xr.io.cells import matches
from tdfe_xr.io.formats import Format
from tdfe_xr.io.grid import Grid, is_text
from tdfe_xr.io.sheets import plain_name
from tdfe_xr.io.tables.layout import Layout, one_measure, samples_matching

_SPACES = " ._"  # R and its packages put the other two in place of a space


def _samples(grid: Grid) -> dict[str, str]:
    return samples_matching(f"LFQ[{_SPACES}]intensity[{_SPACES}](.+)", grid)


def _recognises(grid: Grid) -> bool:
    return bool(_samples(grid)) or {"proteinids", "peptidecountsall"} <= set(map(plain_name, grid.header))


def _layout(grid: Grid) -> Layout:
    if not (samples := _samples(grid)):
        raise ValueError(
            f"{grid.path} has no column such as 'LFQ intensity a'. Run MaxQuant with LFQ, or save the "
            "columns of another measure beside the ids."
        )
    for at, name in enumerate(grid.header):
        if plain_name(name) in ("reverse", "decoy") and is_text(grid.columns[at]):
            grid.take(~matches(grid.columns[at], r"\+"))  # matches to reversed sequences are no proteins
    endings = tuple(space + id for id in samples.values() for space in _SPACES)
    others = {name for name in grid.header if name.endswith(endings)}
    return replace(one_measure(grid, samples, ("proteinids", "majorityproteinids"), others), not_measured=0)


MAXQUANT = Format(_recognises, _layout)
