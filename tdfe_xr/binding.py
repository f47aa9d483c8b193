"""Plain functions as accessor methods, with the signatures that mypy, editors and `help` read."""

import inspect
import re
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import interchange
from tdfe_xr.adapters.tree import layers
from tdfe_xr.steps.stored.restore import restored

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
S = TypeVar("S")
_KEY = inspect.Parameter("key", inspect.Parameter.KEYWORD_ONLY, default=schema.KEY, annotation=str)


class Accessor:
    # xarray and anndata cache accessors, so these hold the object and nothing else.
    def __init__(self, obj: Any) -> None:
        self._obj = obj


class HasKeys(Accessor):
    """An accessor of an AnnData, which can hold several results."""


class Keyed(Protocol[P, R]):
    """A method that also takes ``key=``. Typing cannot append a keyword, so the last form is loose."""

    @overload
    def __call__(self, *args: P.args, **options: P.kwargs) -> R: ...
    @overload
    def __call__(self, key: str, *args: P.args, **options: P.kwargs) -> R: ...
    @overload
    def __call__(self, first: Any, /, *args: Any, key: str, **options: Any) -> R: ...


def _bound(function: Callable[..., Any], call: Callable[..., Any], *, keyed: bool = False) -> Any:
    """A method that hands the object to ``call``, and looks like ``function`` without its first argument."""

    @wraps(function)
    def bound(self: Accessor, *args: Any, **options: Any) -> Any:
        return call(self._obj, *args, **options)

    signature = inspect.signature(function)
    first, *others = signature.parameters.values()
    own = [inspect.Parameter("self", first.kind), *others, *[_KEY] * keyed]
    vars(bound)["__signature__"] = signature.replace(parameters=own)
    key = "key\n    Where the result is.\n" * keyed
    text = re.sub(rf"(?m)^{first.name}\n(?: .*\n)+", key, inspect.getdoc(function) or "", count=1)
    bound.__doc__ = text.replace("Parameters\n----------\n\n", "")
    return bound


def method(function: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], R]:
    """A method that hands the object itself to ``function``."""
    return _bound(function, function)


def on_tree(
    function: Callable[Concatenate[Any, P], R], for_layer: Callable[..., S]
) -> Callable[Concatenate[Any, P], R | S]:
    """A method for a whole tree. One of its layers acts as a Dataset does."""

    def call(tree: xr.DataTree, /, *args: Any, **options: Any) -> Any:
        if tree.children:
            return function(tree, *args, **options)
        return for_layer(layers.one_layer(tree), *args, **options)

    return _bound(function, call)


class Reader(Generic[P, R]):
    """A method that reads a result, which may be masked or transposed. An AnnData's is under ``key=``."""

    def __init__(self, function: Callable[Concatenate[Any, P], R], *, as_it_is: bool = False) -> None:
        def call(obj: Any, /, *args: Any, **options: Any) -> R:
            obj = layers.one_layer(obj) if isinstance(obj, xr.DataTree) else obj
            return function(obj if as_it_is else restored(obj), *args, **options)

        def call_by_key(adata: Any, /, *args: Any, key: str = schema.KEY, **options: Any) -> R:
            return call(interchange.to_xarray(adata, key=key, copy=False), *args, **options)

        self._plain, self._keyed = _bound(function, call), _bound(function, call_by_key, keyed=True)

    @overload
    def __get__(self, accessor: HasKeys, owner: type) -> Keyed[P, R]: ...
    @overload
    def __get__(self, accessor: Accessor | None, owner: type) -> Callable[P, R]: ...
    def __get__(self, accessor: Accessor | None, owner: type) -> Any:
        return (self._keyed if issubclass(owner, HasKeys) else self._plain).__get__(accessor, owner)
