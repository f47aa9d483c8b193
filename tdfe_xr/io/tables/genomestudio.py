"""GenomeStudio's final reports and profiles: the betas of a methylation array, or else the mean signal.

https://support.illumina.com/array/array_software/genomestudio/documentation.html
"""

from tdfe_xr.io.formats import Format
from tdfe_xr.io.raw_table import RawTable
from tdfe_xr.io.sheets import plain_name
from tdfe_xr.io.tables.layout import Layout, one_measure, samples_matching


def _samples(raw: RawTable) -> dict[str, str]:
    return samples_matching(r"(.+)\.AVG_Beta", raw) or samples_matching(r"(.+)\.AVG_Signal", raw)


def _layout(raw: RawTable) -> Layout:
    if not (samples := _samples(raw)):
        raise ValueError(f"{raw.path} has no column such as 'a.AVG_Beta'. Export it with AVG_Beta.")
    ids = set(samples.values())
    # Detection P values stay, as annotations to filter by.
    others = {
        name
        for name in raw.header
        if name.rpartition(".")[0] in ids and not plain_name(name).endswith("detectionpval")
    }
    return one_measure(raw, samples, ("targetid", "probeid", "ilmnid", "idref"), others)


GENOMESTUDIO: Format[RawTable, Layout] = Format(lambda raw: bool(_samples(raw)), _layout)
