"""Variables in a form that Zarr holds without loss, and back."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.lazy import is_lazy
from tdfe_xr.steps.labelled.labels import decode_categories

PLAIN, TIME, TEXT, CODES, JSON = "plain", "time", "text", "codes", "json"
_LONGEST_TEXT = 100_000  # longer categorical annotations are stored as integer codes
_TYPE = "__type__"


def to_json(value: Any) -> str:
    """JSON that also holds the NumPy and pandas values met in annotations and attributes."""
    return json.dumps(value, default=_tagged)


def from_json(text: str) -> Any:
    """The inverse of `to_json`."""
    return json.loads(text, object_hook=_untagged)


def _tagged(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {_TYPE: "array", "values": value.tolist(), "dtype": value.dtype.str}
    if isinstance(value, pd.Interval):
        return {_TYPE: "interval", "values": [value.left, value.right, value.closed]}
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64) or hasattr(value, "toordinal"):
        kind = "time" if isinstance(value, np.datetime64) or hasattr(value, "hour") else "date"
        return {_TYPE: kind, "values": pd.Timestamp(value).isoformat()}
    if isinstance(value, pd.Timedelta):
        return {_TYPE: "duration", "values": value.isoformat()}
    if isinstance(value, np.generic):
        return value.item()
    raise ValueError(f"A {type(value).__name__} cannot be saved. Convert {value!r} to text or a number.")


def _untagged(value: dict[str, Any]) -> Any:
    match value.get(_TYPE):
        case "array":
            return np.array(value["values"], dtype=value["dtype"])
        case "interval":
            return pd.Interval(*value["values"])
        case "time":
            return pd.Timestamp(value["values"])
        case "duration":
            return pd.Timedelta(value["values"])
        case "date":
            return pd.Timestamp(value["values"]).date()
    return value


def storable_names(names: list[str]) -> dict[str, str]:
    """A name for each that is safe as a folder, even where letter case is ignored."""
    stored: dict[str, str] = {}
    given, taken = set(names), set()
    for name in names:
        safe = re.sub(r"[^A-Za-z0-9_]", "_", name)[:100].lstrip("_") or "unnamed"
        while safe.lower() in taken or (safe != name and safe in given):
            safe += "_"
        stored[name] = safe
        taken.add(safe.lower())
    return stored


def encode(variable: xr.Variable) -> tuple[Any, dict[str, Any]]:
    """The array to store for a variable, and the manifest entry that decodes it."""
    entry = {"codec": PLAIN, "attrs": dict(variable.attrs), "dims": list(variable.dims)}
    values = variable.data
    if variable.dtype.kind in "mM":  # xarray would bring these back in nanoseconds
        return values.astype(np.int64), {**entry, "codec": TIME, "dtype": variable.dtype.str}
    if variable.dtype.kind not in "OT":
        return values, entry
    categories = variable.attrs.get(schema.CATEGORIES)
    if categories is not None and variable.size > _LONGEST_TEXT:
        if is_lazy(values):
            codes = values.map_blocks(_codes, pd.Index(categories), meta=np.empty(0, np.int32))
        else:
            codes = _codes(values, pd.Index(categories))
        return codes, {**entry, "codec": CODES}
    flat = np.asarray(values, dtype=object).ravel()
    missing = pd.isna(flat)
    if pd.api.types.infer_dtype(flat[~missing]) == "string" and not (
        missing.any() and (flat[~missing] == "").any()
    ):
        entry |= {"codec": TEXT, "missing": flat[missing][:1].tolist()}
        return np.where(missing, "", flat).reshape(variable.shape), entry
    texts = np.array([to_json(value) for value in flat], dtype=object)
    return texts.reshape(variable.shape), {**entry, "codec": JSON}


def _codes(values: np.ndarray, categories: pd.Index) -> np.ndarray:
    codes = categories.get_indexer(values.ravel()).astype(np.int32).reshape(values.shape)
    if not pd.isna(values[codes < 0]).all():
        raise ValueError(
            f"An annotation has values outside its {schema.CATEGORIES}. Clear its attrs, then save."
        )
    return codes


def decode(values: np.ndarray, entry: dict[str, Any]) -> np.ndarray:
    """Stored values, or any block of them, as they were before `encode`."""
    if entry["codec"] == TIME:
        return values.astype(entry["dtype"])
    if entry["codec"] == CODES:
        return decode_categories(values, entry["attrs"][schema.CATEGORIES])
    if entry["codec"] == JSON:
        return np.fromiter(map(from_json, values.ravel().tolist()), dtype=object).reshape(values.shape)
    if entry["codec"] == TEXT:
        values = values.astype(object)
        if entry["missing"]:
            values[values == ""] = entry["missing"][0]
    return values
