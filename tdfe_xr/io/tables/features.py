"""A table of feature annotations, joined to the data by id."""

import re
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.positions import UNPLACED, position_columns, with_positions
from tdfe_xr.io.sheets import Sheet, read_feature_table
from tdfe_xr.messages import listing, warn
from tdfe_xr.steps.labelled.gene_names import STABLE_ID, without_versions
from tdfe_xr.steps.labelled.matrix import match_features


def join_features(notes: pd.DataFrame, source: Sheet, one_based: bool | None = None) -> pd.DataFrame:
    """Add the columns of a feature table, by id."""
    where = "the feature table" if isinstance(source, pd.DataFrame) else source
    if isinstance(notes.index, pd.RangeIndex):
        raise ValueError(f"The data have positions but no ids, so {where} cannot be joined. Drop features=.")
    table, ids = read_feature_table(source), notes.index
    if ids[:100].str.match(STABLE_ID).any():
        ids = without_versions(ids)
        table = table.set_axis(_comparable(table.index, ids)).apply(_comparable, args=[ids])
    adds_positions = position_columns(table.columns) and not position_columns(notes.columns)
    if adds_positions:
        table = with_positions(
            table, one_based, where, bed_like=position_columns(table)[0] == table.columns[0]
        )
    elif schema.CHROM in notes:
        table = table.drop(columns=position_columns(table.columns))
    extra = match_features(table, ids).set_axis(notes.index)
    if extra.shape[1] and 2 * (blank := extra.isna().all(axis=1)).sum() > len(extra):
        warn(
            f"{blank.sum()} of {len(extra)} features, such as {listing(notes.index[blank][:3])}, are not in "
            f"{where}. Check that it is for the same platform or release."
        )
    if adds_positions:
        for name in (schema.START, schema.END):
            extra[name] = extra[name].fillna(UNPLACED).astype(np.int64)
    return pd.concat([notes, extra.drop(columns=notes.columns, errors="ignore")], axis=1)


def _comparable(labels: Any, ids: pd.Index) -> Any:
    """An index or a column without versions, if it holds these ids; otherwise as it is."""
    if not any(re.match(STABLE_ID, str(label)) for label in labels.array[:100]):
        return labels
    return plain if (plain := without_versions(labels.astype(str))).isin(ids).any() else labels
