"""Several results as one dict, and what they have in common."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import listing
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.restore import restored


class FitsByLevel(dict[Any, xr.Dataset]):
    """What `select_contrasts` and `select_within` give: ordinary results by key, which share the data.

    Its ``.tdfe`` has ``table``, ``summary``, ``rankings``, ``enrich``, ``rank_genes_groups``, ``save``,
    ``report``, ``to_excel`` and ``pl``.

    Attributes
    ----------
    by : str or tuple of str
        What the keys are levels of. With several names, each key is a tuple.
    skipped : dict
        The keys that could not be tested, each with the reason.
    """

    tdfe: Any  # set where the other accessors are registered
    by: str | tuple[str, ...] = ""  # pickle sets the items before the attributes

    def __init__(self, by: str | Sequence[str]) -> None:
        super().__init__()
        self.by = by if isinstance(by, str) else tuple(by) if by[1:] else by[0]
        self.skipped: dict[Any, str] = {}

    @property
    def names(self) -> tuple[str, ...]:
        """``by``, always as a tuple."""
        return (self.by,) if isinstance(self.by, str) else self.by

    def __setitem__(self, key: Any, fit: xr.Dataset) -> None:
        if self.names[1:] and not (isinstance(key, tuple) and len(key) == len(self.names)):
            raise ValueError(f"A key here is a tuple of {listing(self.names)}, not {key!r}.")
        super().__setitem__(key, restored(fit))

    def __missing__(self, key: Any) -> xr.Dataset:
        if key in self.skipped:
            raise KeyError(f"{key!r} was not tested. {self.skipped[key]}")
        known = ", ".join(map(repr, list(self)[:40])) + ", ..." * (len(self) > 40)
        raise KeyError(f"{self.by!r} has no level {key!r}. Its levels are: {known}.")

    def __repr__(self) -> str:
        return summary(self).to_string(max_colwidth=50)


def label_of(key: Any) -> str:
    """A key, or the names in ``by``, as one text."""
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def index_of(fits: FitsByLevel, keys: Iterable[Any]) -> pd.Index:
    """Keys as a table's index, with a level for each name."""
    if fits.names[1:]:
        return pd.MultiIndex.from_tuples(list(keys), names=fits.names)
    return pd.Index(list(keys), name=fits.by, tupleize_cols=False)


def summary(fits: FitsByLevel) -> pd.DataFrame:
    """One row a result: its samples, its SD, and the features tested and selected, or why it was skipped."""
    rows: dict[Any, dict[str, Any]] = {}
    for key, fit in fits.items():
        asked, selected = state.after(fit, schema.OPTIMIZE_SD), fit.variables[schema.SELECTED].values
        rows[key] = {
            "samples": asked.get("n_samples"),
            "tested": state.count(fit, schema.TESTED),
            "selected": selected.sum(),
        }
        if asked["n_directions"] == 1:
            up = state.count_up(fit)
            rows[key] |= {"up": up, "down": selected.sum() - up}
        rows[key] |= {"sd": asked["sd"], "skipped": ""}
    rows |= {key: {"skipped": reason} for key, reason in fits.skipped.items()}
    signed = ["up", "down"] * any("up" in row for row in rows.values())
    counts = ["samples", "tested", "selected", *signed]
    columns = [*counts, "sd", *["skipped"] * bool(fits.skipped)]
    table = pd.DataFrame(list(rows.values()), index_of(fits, rows), columns)
    return table.astype(dict.fromkeys(counts, "Int64"))


def identity(variable: xr.Variable) -> int:
    """The same number for variables that hold one array. Unlike ``.data``, it reads no file."""
    return id(variable._data)


def common_rows(fits: Iterable[xr.Dataset]) -> list[np.ndarray]:
    """For each result, a number for each feature, which is the same wherever that feature appears.

    Layers are matched by id. Features without ids match only in results of the same data.
    """
    fits = list(fits)
    sources = {identity(fit.variables[schema.DATA]): fit for fit in fits}
    rows: dict[int, np.ndarray] = {}
    numbers: dict[Any, int] = {}
    unnamed = 0
    for source, fit in sources.items():
        dim = state.dims_of(fit)[0]
        if len(sources) == 1 or dim not in fit.coords:
            rows[source] = unnamed + np.arange(fit.sizes[dim])
            unnamed += fit.sizes[dim]
    for source in [source for source in sources if source not in rows]:
        met: Counter[str] = Counter()  # an id that is repeated stays several features
        own = []
        for name in sources[source][state.dims_of(sources[source])[0]].values.astype(str).tolist():
            met[name] += 1
            own.append(numbers.setdefault((name, met[name]), len(numbers)))
        rows[source] = unnamed + np.array(own, dtype=np.intp)
    return [rows[identity(fit.variables[schema.DATA])] for fit in fits]
