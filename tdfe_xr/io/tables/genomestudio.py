"""GenomeStudio's final reports and profiles: the betas of a methylation array, or else the mean signal.

https://support.illumina.com/array/array_software/genomestudio/documentation.html
"""

from tdfe_xr.io.formats import Format
from tdfe_xr.io.grid import Grid
from tdfe_xr.io.sheets import plain_name
from tdfe_xr.io.tables.layout import Layout, one_measure, samples_matching


def _samples(grid: Grid) -> dict[str, str]:
    return samples_matching(r"(.+)\.AVG_Beta", grid) or samples_matching(r"(.+)\.AVG_Signal", grid)


def _layout(grid: Grid) -> Layout:
    if not (samples := _samples(grid)):
        raise ValueError(f"{grid.path} has no column such as 'a.AVG_Beta'. Export it with AVG_Beta.")
    ids = set(samples.values())
    # Detection P values stay, as annotations to filter by.
    others = {
        name
        for name in grid.header
        if name.rpartition(".")[0] in ids and not plain_name(name).endswith("detectionpval")
    }
    return one_measure(grid, samples, ("targetid", "probeid", "ilmnid", "idref"), others)


GENOMESTUDIO: Format[Grid, Layout] = Format(lambda grid: bool(_samples(grid)), _layout)
