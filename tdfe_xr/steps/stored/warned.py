"""Warnings kept with what they are about, so that a report can show them."""

import json
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.messages import kept_warnings
from tdfe_xr.steps.stored import state

P = ParamSpec("P")
Labelled = TypeVar("Labelled", bound=xr.DataArray | xr.Dataset | xr.DataTree)


def keeps_warnings(step: str | None = None) -> Callable[[Callable[P, Labelled]], Callable[P, Labelled]]:
    """Make a step keep its warnings in its record. Without a step, a reader keeps them with its data."""

    def decorate(function: Callable[P, Labelled]) -> Callable[P, Labelled]:
        @wraps(function)
        def keeping(*args: P.args, **options: P.kwargs) -> Labelled:
            with kept_warnings() as said:
                result = function(*args, **options)
            return with_warnings(result, step, said)

        return keeping

    return decorate


def with_warnings(result: Labelled, step: str | None, said: Sequence[str]) -> Labelled:
    """Note warnings in a result that was just made. It is changed in place."""
    if said and step is None:
        result.attrs[schema.READER_WARNINGS] = json.dumps(list(said))
    elif said and step is not None:
        recorded = state.params(result)
        recorded[step][schema.WARNINGS] = list(
            dict.fromkeys([*recorded[step].get(schema.WARNINGS, ()), *said])
        )
        result.attrs = {**result.attrs, schema.KEY: json.dumps(recorded)}
    return result


def warnings_of(fit: xr.Dataset) -> list[str]:
    """What the reader and each step warned of, in order."""
    attrs: dict[Any, Any] = fit.variables[schema.DATA].attrs if schema.DATA in fit else {}
    steps = [message for entry in state.params(fit).values() for message in entry.get(schema.WARNINGS, ())]
    return [*json.loads(attrs.get(schema.READER_WARNINGS, "[]")), *steps]
