"""What a format says about a table's columns."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import pandas as pd

from tdfe_xr.io.formats import Format
from tdfe_xr.io.parsing import text_column, to_annotation
from tdfe_xr.io.positions import find_columns
from tdfe_xr.io.raw_table import RawTable

Fields = dict[str, dict[str, str]]  # the text of each annotation, by sample


@dataclass
class Layout:
    """The samples and annotations that a format declares. A plain table declares none."""

    samples: dict[str, str] = field(default_factory=dict)  # each sample's id, by the heading of its column
    annotations: list[str] = field(default_factory=list)
    fields: Fields = field(default_factory=dict)
    not_measured: float | None = None  # the value that stands for none

    def sample_table(self) -> pd.DataFrame:
        """The file's own sample annotations, by id."""
        ids = list(self.samples.values())
        columns = {
            name: to_annotation(name, text_column([texts.get(id, "") for id in ids]))
            for name, texts in self.fields.items()
        }
        return pd.DataFrame(columns, index=range(len(ids))).set_axis(pd.Index(ids, dtype=object))


PLAIN: Format[RawTable, Layout] = Format(lambda _: True, lambda _: Layout())  # its columns are judged singly


def samples_matching(pattern: str, raw: RawTable) -> dict[str, str]:
    """The headings that match a pattern, each with the sample's id, which is its one group."""
    return {name: found[1] for name in raw.header if (found := re.fullmatch(pattern, name, re.IGNORECASE))}


def one_measure(
    raw: RawTable, samples: dict[str, str], ids: Sequence[str], dropped: Collection[str]
) -> Layout:
    """The layout of a table with several measures a sample, of which one is read.

    The first of the plain names ``ids`` moves to the front of the table, and ``dropped`` columns leave it.
    """
    key = find_columns(raw.header, {"id": ids}).get("id", 0)
    kept = [
        at for at, name in enumerate(raw.header) if at != key and (name in samples or name not in dropped)
    ]
    raw.keep_columns([key, *kept])
    return Layout(samples, [name for name in raw.header[1:] if name not in samples])
