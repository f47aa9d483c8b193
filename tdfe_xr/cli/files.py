"""The command's input, and the places of its output."""

import argparse
import os
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert
from tdfe_xr.cli.arguments import TABLE_OPTIONS, flag
from tdfe_xr.io import store
from tdfe_xr.io.export import write_table
from tdfe_xr.io.files import staged
from tdfe_xr.io.h5ad import open_anndata
from tdfe_xr.io.sheets import read_sheet
from tdfe_xr.io.store.collection import firsts
from tdfe_xr.io.tables.matrix import read_table
from tdfe_xr.messages import listing
from tdfe_xr.steps.labelled.labels import as_coords, features_first, sample_table
from tdfe_xr.steps.labelled.matrix import match_sheet
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import FitsByLevel

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}
_FIGURES = (".png", ".pdf", ".svg")


def write(table: pd.DataFrame, figure: Any, table_path: Path, figure_path: Path) -> None:
    """Finish both files before either is moved in."""
    with staged(figure_path) as new_figure, staged(table_path) as new_table:
        write_table(table, new_table, _SEPARATORS[_plain(table_path).suffix.lower()])
        figure.savefig(new_figure, dpi=120)


def _plain(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def outputs(options: argparse.Namespace) -> tuple[Path, Path]:
    """The two files to write, checked before any work is spent."""
    table = Path(options.output).expanduser()
    if _plain(table).suffix.lower() not in _SEPARATORS:
        raise ValueError(f"--output must end in {listing(_SEPARATORS)}, and optionally .gz; it is {table}.")
    figure = Path(options.figure).expanduser() if options.figure else _plain(table).with_suffix(".png")
    if figure.suffix.lower() not in _FIGURES:
        raise ValueError(f"--figure must end in {listing(_FIGURES)}; it is {figure}.")
    given = (options.data, options.samples, options.features, options.depth)
    inputs = [path for name in given if name and (path := Path(name).expanduser()).exists()]
    for path in (table, figure):
        for place in filter(Path.exists, (path, *path.resolve().parents)):
            if any(place.samefile(source) for source in inputs):
                raise ValueError(f"Writing {path} would change the input {place}. Choose another name.")
        if path.is_dir():
            raise ValueError(f"{path} is a folder. Name a file.")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise ValueError(f"There is no folder {path.parent} to write in. Make it, or choose another.")
    return table, figure


def read(options: argparse.Namespace) -> xr.DataArray:
    """The labelled data."""
    path = Path(options.data).expanduser()
    if not path.exists():
        raise ValueError(f"There is no file or store {path}. Check the path.")
    is_table, is_store = not path.is_dir() and path.suffix.lower() != ".h5ad", store.is_store(path)
    if options.layer and (is_table or is_store):
        raise ValueError(f"--layer is for an AnnData, which {path} is not.")
    reading = {name: value for name in TABLE_OPTIONS if (value := getattr(options, name)) not in (None, [])}
    if is_table:
        return read_table(path, options.samples, **reading)
    if reading:
        raise ValueError(f"{flag(next(iter(reading)))} is for a table, which {path} is not.")
    if is_store:
        stored = store.load(path)
    else:
        stored = convert.labelled(
            open_anndata(path), {"layer": options.layer, "fold": []}, schema.KEY, annotated=True
        )
    if isinstance(stored, FitsByLevel) and len(sources := firsts(stored)) == 1:
        (stored,) = sources.values()
    if isinstance(stored, xr.DataTree | FitsByLevel):
        raise ValueError(f"{path} holds several layers. Save one of them, or analyse the tree in Python.")
    x = features_first(state.data_of(stored))
    return _with_sheet(x, options.samples) if options.samples else x


def _with_sheet(x: xr.DataArray, source: str) -> xr.DataArray:
    """The data with a sheet's columns, which replace sample annotations of the same names."""
    ids = sample_table(x).index
    sheet = match_sheet(read_sheet(source, set(ids)), ids).drop(columns=list(x.dims), errors="ignore")
    taken = [name for name, coord in x.coords.items() if x.dims[0] in coord.dims]
    for name, column in as_coords(sheet, schema.SAMPLE, taken).items():
        x = x.assign_coords(
            {name: xr.Variable(x.dims[1:], column.values.reshape(x.shape[1:]), column.attrs, fastpath=True)}
        )
    return x
