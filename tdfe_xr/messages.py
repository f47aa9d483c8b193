"""How the package talks to its user: warnings, lists in errors, missing extras and progress."""

import importlib
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from types import FrameType, ModuleType
from typing import Any

_PACKAGE = os.path.dirname(__file__) + os.sep
_PROGRESS_DELAY = 1.0  # seconds; quick work shows no bar
_KEPT: ContextVar[list[str] | None] = ContextVar("kept", default=None)


class TdfeWarning(UserWarning):
    """A result was computed, but something about it needs a look."""


class StaleFit(ValueError):
    """A result no longer belongs to the data that it lies with. The argument says what happened."""

    def __str__(self) -> str:
        return f"The fit is stale: {self.args[0]}. Call .tdfe.decompose() again."


def warn(message: str) -> None:
    """Warn, pointing at the first line outside this package."""
    if (said := _KEPT.get()) is not None and message not in said:
        said.append(message)
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TdfeWarning, stacklevel=level)


@contextmanager
def kept_warnings() -> Iterator[list[str]]:
    """A list that gains each warning, even one that the user's filters hide. The innermost list takes it."""
    said: list[str] = []
    token = _KEPT.set(said)
    try:
        yield said
    finally:
        _KEPT.reset(token)


def inform(message: str) -> None:
    """Say what was chosen for the user. Python prints log records of this level without any set-up."""
    logging.getLogger("tdfe_xr").warning(message)


def listing(items: Iterable[Any], most: int = 12) -> str:
    """Quote the first few items for a message."""
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest if names else "none"


def counted(count: int, noun: str) -> str:
    """A number with its noun, such as "1 group" or "2 groups"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def check_choice(option: str, value: Any, choices: Iterable[Any]) -> None:
    """Refuse a value that an option does not take."""
    if value not in (choices := list(choices)):
        raise ValueError(f"{option}={value!r} is not known; choose from {listing(choices, 40)}.")


def check_count(option: str, value: Any) -> None:
    """Refuse a value that is not a whole number of 1 or more."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{option} must be a whole number of 1 or more, not {value!r}.")


def check_share(option: str, value: Any) -> None:
    """Refuse an error rate that is not between 0 and 1."""
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise ValueError(f"{option} must be between 0 and 1, such as 0.01 for 1%, not {value!r}.")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}, from the extra '{extra}': run pip install '.[{extra}]' in a clone of "
            f"tdfe-xr, or pip install {module.replace('_', '-')}."
        ) from error


def is_interactive() -> bool:
    """Whether a person is watching: a terminal or a notebook."""
    return "ipykernel" in type(sys.stderr).__module__ or (sys.stderr is not None and sys.stderr.isatty())


def bar_options(label: str) -> dict[str, Any]:
    """The tqdm options that every progress bar shares."""
    return {"desc": label, "delay": _PROGRESS_DELAY, "leave": False}


def progress(items: Iterable[Any], label: str, total: int | None = None) -> Iterable[Any]:
    """Iterate, with a bar when the work is long and a person is watching."""
    if not is_interactive():
        return items
    from tqdm import tqdm

    return tqdm(items, total=total, **bar_options(label))
