"""Choosing a file's format: the one that is named, or the first with evidence in the file."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.raw_table import RawTable
from tdfe_xr.messages import check_choice, listing

SKIPPED = "_"  # stands for a column that is not read
File = TypeVar("File", RawTable, BedLike)
Layout = TypeVar("Layout")


@dataclass(frozen=True)
class Format(Generic[File, Layout]):
    """A format's evidence, and how to read a file that is known to have it."""

    recognises: Callable[[File], bool]
    layout: Callable[[File], Layout]


def layout_of(
    formats: Mapping[str, Format[File, Layout]], file: File, name: str | None, remedy: str = ""
) -> Layout:
    """How to read a file: as the named format, or else as the first that finds its evidence."""
    name = name or next((name for name, format in formats.items() if format.recognises(file)), None)
    if name is None:
        row = file.rows[0] if isinstance(file, BedLike) else file.header
        raise ValueError(
            f"{file.path} has an unknown layout: its first row is {listing(row)}. The formats are "
            f"{listing(formats, 40)}. If it is one of them, name it in format=. {remedy}"
        )
    check_choice("format", name, formats)
    return formats[name].layout(file)


def places_of(columns: Sequence[str]) -> dict[str, int]:
    """Where each field is, given the fields of the columns from left to right."""
    return {field: place for place, field in enumerate(columns) if field != SKIPPED}


def stated_places(columns: Sequence[str], fields: Collection[str]) -> dict[str, int]:
    """`places_of` a user's columns. Names that the reader does not know, or that repeat, are refused."""
    for name in columns:
        check_choice("format", name, (*fields, SKIPPED))
        if name != SKIPPED and list(columns).count(name) > 1:
            raise ValueError(
                f"format= names {name!r} twice. Write {SKIPPED!r} for a column that is not read."
            )
    return places_of(columns)
