"""Choosing a file's format: the one that is named, or the first with evidence in the file."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tdfe_xr.io.files import PathLike
from tdfe_xr.messages import check_choice, listing

Content = TypeVar("Content")
Layout = TypeVar("Layout")
SKIPPED = "_"  # stands for a column that is not read


@dataclass(frozen=True)
class Format(Generic[Content, Layout]):
    """A format's evidence, and how to read a file that is known to have it."""

    recognises: Callable[[Content], bool]
    layout: Callable[[Content], Layout]


def recognise(formats: Mapping[str, Format[Content, Layout]], content: Content) -> str | None:
    """The name of the first format that finds its evidence."""
    return next((name for name, form in formats.items() if form.recognises(content)), None)


def unknown_layout(path: PathLike, row: Sequence[str], formats: Collection[str], remedy: str) -> ValueError:
    """The error for a file in none of a reader's formats."""
    return ValueError(
        f"{path} has an unknown layout: its first row is {listing(row)}. The formats are "
        f"{listing(formats, 40)}. If it is one of them, name it in format=. {remedy}"
    )


def places_of(columns: Sequence[str]) -> dict[str, int]:
    """Where each field is, given the fields of the columns from left to right."""
    return {field: place for place, field in enumerate(columns) if field != SKIPPED}


def check_columns(columns: Sequence[str], fields: Collection[str]) -> None:
    """Refuse column names that a reader does not know, or that repeat."""
    for name in columns:
        check_choice("format", name, (*fields, SKIPPED))
        if name != SKIPPED and list(columns).count(name) > 1:
            raise ValueError(
                f"format= names {name!r} twice. Write {SKIPPED!r} for a column that is not read."
            )
