"""The command's input, as labelled data."""

import argparse
import inspect
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert
from tdfe_xr.cli.arguments import FILE_KINDS, flag
from tdfe_xr.io import store
from tdfe_xr.io.genomic.coverage import read_coverage
from tdfe_xr.io.genomic.methylation import read_methylation
from tdfe_xr.io.h5ad import open_anndata
from tdfe_xr.io.sheets import read_file_sheet, read_sheet
from tdfe_xr.io.store.collection import firsts
from tdfe_xr.io.tables.matrix import read_table
from tdfe_xr.io.tables.quantifications import read_quantifications
from tdfe_xr.steps.labelled.labels import as_coords, features_first, sample_table
from tdfe_xr.steps.labelled.matrix import match_sheet
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import FitsByLevel

_TABLE = "a table"
_READERS: dict[str, Callable[..., xr.DataArray]] = {
    _TABLE: read_table,
    "--files quantifications": read_quantifications,
    "--files methylation": read_methylation,
    "--files coverage": read_coverage,
}
_INPUTS = (
    "data",
    "samples",
    "features",
    "depth",
    "genes",
    "gene_sets",
    "transcripts",
    "chrom_sizes",
    "store",
)
_LARGEST_SHEET = 2**18  # bytes; a larger file is not tried as a sheet of files


def read(options: argparse.Namespace) -> xr.DataArray:
    """The labelled data."""
    path = Path(options.data).expanduser()
    if not path.exists():
        raise ValueError(f"There is no file or store {path}. Check the path.")
    if options.gene_sets and not Path(options.gene_sets).expanduser().exists():  # it is read last of all
        raise ValueError(f"There is no file {options.gene_sets}. Check the path in --gene-sets.")
    is_text, is_store = not path.is_dir() and path.suffix.lower() != ".h5ad", store.is_store(path)
    if options.layer and (is_text or is_store):
        raise ValueError(f"--layer is for an AnnData, which {path} is not.")
    if options.files and not is_text:
        raise ValueError(f"--files takes a sample sheet with a column 'path', which {path} is not.")
    if is_text and not options.files:
        _refuse_file_sheet(path)
        return read_table(path, options.samples, **_reading(options, _TABLE))
    source = f"--files {options.files}" if options.files else None
    reading = _reading(options, source)
    x = _READERS[source](path, **reading) if source else _stored(path, options.layer, is_store)
    return _with_sheet(x, options.samples) if options.samples else x


def paths(options: argparse.Namespace) -> list[Path]:
    """Every file or store that the run reads, or reads into."""
    given = [*(getattr(options, name) for name in _INPUTS), *(options.peaks or ())]
    listed = _listed_files(Path(options.data).expanduser()) if options.files else []
    return [Path(name).expanduser() for name in given if name] + listed


def _reading(options: argparse.Namespace, source: str | None) -> dict[str, Any]:
    """The options given for this reader. One that belongs to another is refused."""
    owners: dict[str, list[str]] = {}
    for owner, reader in _READERS.items():
        for name in list(inspect.signature(reader).parameters)[1:]:
            owners.setdefault(name, []).append(owner)
    del owners["samples"]  # which any input takes
    given = {name: value for name in owners if (value := getattr(options, name, None)) not in (None, [])}
    for name in given:
        if source not in owners[name]:
            actual = source or f"the file or store {options.data}"
            raise ValueError(
                f"{flag(name)} is for {' or '.join(owners[name])}, not for {actual}. Leave it out."
            )
    if len(given.get("peaks", ())) == 1:  # one set keeps its order and its names
        given["peaks"] = given["peaks"][0]
    if isinstance(given.get("format"), list) and source in (_TABLE, "--files coverage"):
        raise ValueError(f"With {source}, --format takes a format's name, not a list of columns.")
    return given


def _listed_files(path: Path) -> list[Path]:
    """The files that a sheet names, if this is such a sheet. Its faults are for its reader to report."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return read_file_sheet(path)[1]
        except (ValueError, OSError):
            return []


def _refuse_file_sheet(path: Path) -> None:
    if path.is_file() and path.stat().st_size <= _LARGEST_SHEET and _listed_files(path):
        choices = " or ".join(f"--files {kind}" for kind in FILE_KINDS)
        raise ValueError(f"{path} names one file a sample. Say what they hold, with {choices}.")


def _stored(path: Path, layer: str | None, is_store: bool) -> xr.DataArray:
    if is_store:
        stored = store.load(path)
    else:
        stored = convert.labelled(
            open_anndata(path), {"layer": layer, "fold": []}, schema.KEY, annotated=True
        )
    if isinstance(stored, FitsByLevel) and len(sources := firsts(stored)) == 1:
        (stored,) = sources.values()
    if isinstance(stored, xr.DataTree | FitsByLevel):
        raise ValueError(f"{path} holds several layers. Save one of them, or analyse the tree in Python.")
    return features_first(state.data_of(stored))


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
