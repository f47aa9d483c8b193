"""A collection of results as a store's groups, in which what they share stands once."""

from collections.abc import Mapping
from typing import Any

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.steps.stored.collection import FitsByLevel, identity

TYPE = "Collection"
_OWN = [name for names in schema.ADDED_BY.values() for name in names]


def firsts(fits: FitsByLevel) -> dict[int, xr.Dataset]:
    """The first result of each array of data: one for a Dataset's results, and one a layer for a tree's."""
    found: dict[int, xr.Dataset] = {}
    for fit in fits.values():
        found.setdefault(identity(fit.variables[schema.DATA]), fit)
    return found


def split(fits: FitsByLevel) -> tuple[dict[str, xr.Dataset], dict[str, Any]]:
    """The groups to store, by name, and the part of the manifest that joins them again."""
    groups, names, results = {}, {}, []
    for number, (source, fit) in enumerate(firsts(fits).items()):
        names[source] = f"shared_{number}"
        groups[names[source]] = fit.drop_vars(_OWN, errors="ignore").drop_attrs(deep=False)
    for number, (key, fit) in enumerate(fits.items()):
        shared = names[identity(fit.variables[schema.DATA])]
        held = groups[shared].variables
        same = [name for name in held if name in fit.variables and _is_same(held[name], fit.variables[name])]
        groups[f"result_{number}"] = fit.drop_vars(same)
        results.append({"key": key, "group": f"result_{number}", "shared": shared, "takes": same})
    return groups, {"type": TYPE, "by": fits.names, "results": results, "skipped": list(fits.skipped.items())}


def _is_same(a: xr.Variable, b: xr.Variable) -> bool:
    # Only an index, which is in memory, is compared by value.
    return (identity(a) == identity(b) or isinstance(a, xr.IndexVariable)) and a.identical(b)


def joined(groups: Mapping[str, xr.Dataset], manifest: Mapping[str, Any]) -> FitsByLevel:
    """The inverse of `split`."""
    fits = FitsByLevel(manifest["by"])
    for entry in manifest["results"]:
        shared, own = groups[entry["shared"]], groups[entry["group"]]
        fit = shared.drop_vars(set(shared.variables).difference(entry["takes"])).assign_coords(own.coords)
        fit = fit.assign({name: own.variables[name] for name in own.data_vars})
        fits[_key(entry["key"])] = fit.assign_attrs(own.attrs)
    fits.skipped = {_key(key): reason for key, reason in manifest["skipped"]}
    return fits


def _key(stored: Any) -> Any:
    """JSON has lists for tuples, and no key is a list."""
    return tuple(map(_key, stored)) if isinstance(stored, list) else stored
