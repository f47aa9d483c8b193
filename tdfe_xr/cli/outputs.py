"""The files that the command writes: all of them, or none."""

import argparse
import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.cli.arguments import flag
from tdfe_xr.io.export import write_table
from tdfe_xr.io.files import staged
from tdfe_xr.messages import listing, require
from tdfe_xr.plotting.comparison import overview_size
from tdfe_xr.steps.labelled.labels import free_name
from tdfe_xr.steps.stored.collection import FitsByLevel

Result: TypeAlias = xr.Dataset | FitsByLevel
Regions: TypeAlias = pd.DataFrame | dict[str, pd.DataFrame]

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}
_BED, _WORKBOOK = ".bed", ".xlsx"
_ENDINGS = {
    "output": (*_SEPARATORS, _WORKBOOK),
    "figure": (".png", ".pdf", ".svg"),
    "regions": (*_SEPARATORS, _BED),
    "report": (".html", ".htm"),
}


def places(options: argparse.Namespace, inputs: Sequence[Path]) -> dict[str, Path]:
    """The files to write, by option, checked before any work is spent."""
    given = {name: getattr(options, name) for name in _ENDINGS}
    if not options.output or not Path(options.output).name:
        raise ValueError(f"--output must name a file; it is {options.output!r}.")
    if not (options.figure or options.no_figure):
        given["figure"] = _plain(Path(options.output)).with_suffix(".png")
    paths = {name: Path(path).expanduser() for name, path in given.items() if path is not None}
    taken: dict[Path, str] = {}
    for name, path in paths.items():
        if _ending(path) not in _ENDINGS[name]:
            packed = "; text may add .gz" * (name in ("output", "regions"))
            raise ValueError(f"{flag(name)} must end in {listing(_ENDINGS[name])}{packed}. It is {path}.")
        if (other := taken.setdefault(path.resolve(), name)) != name:
            raise ValueError(f"{flag(other)} and {flag(name)} both name {path}. Give each its own file.")
        _check_writable(path, inputs)
    if _ending(paths["output"]) == _WORKBOOK:
        require("xlsxwriter", "excel")
    return paths


def _check_writable(path: Path, inputs: Sequence[Path]) -> None:
    sources = list(filter(Path.exists, inputs))
    for place in filter(Path.exists, (path, *path.resolve().parents)):
        if any(place.samefile(source) for source in sources):
            raise ValueError(f"Writing {path} would change the input {place}. Choose another name.")
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ValueError(f"There is no folder {path.parent} to write in. Make it, or choose another.")


def _plain(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _ending(path: Path) -> str:
    """What says a file's format. Only text may be compressed."""
    ending = _plain(path).suffix.lower()
    return ending if ending in (*_SEPARATORS, _BED) else path.suffix.lower()


def regions_of(result: Result, options: argparse.Namespace) -> Regions:
    """The regions that change; for several contrasts, each one's."""
    asked = {
        name: value for name in ("max_gap", "min_sites") if (value := getattr(options, name)) is not None
    }
    if not isinstance(result, FitsByLevel):
        return result.tdfe.regions(**asked)
    if _ending(Path(options.regions)) == _BED:
        raise ValueError("A BED file holds one contrast's regions. For several, give --regions a .tsv file.")
    return {key: fit.tdfe.regions(**asked) for key, fit in result.items()}


def write(
    result: Result, regions: Regions | None, paths: dict[str, Path], options: argparse.Namespace
) -> None:
    """Finish every file before any is moved in."""
    with ExitStack() as stack:
        new = {name: stack.enter_context(staged(path)) for name, path in paths.items()}
        _write_results(result, new["output"], options.selected_only)
        if "figure" in new:
            _draw(result, new["figure"], options.label)
        if regions is not None:
            _write_regions(result, regions, new["regions"])
        if "report" in new:
            result.tdfe.report(
                new["report"], gene_sets=options.gene_sets, regions=regions, label=options.label
            )


def _write_results(result: Result, path: Path, selected_only: bool) -> None:
    if _ending(path) == _WORKBOOK:
        result.tdfe.to_excel(path, selected_only=selected_only)
        return
    table = result.tdfe.table(selected_only=selected_only)
    if isinstance(result, FitsByLevel):
        moved = free_name(schema.CONTRAST, schema.FEATURE, table.columns)
        table = table.rename(columns={schema.CONTRAST: moved}).reset_index(level=0)
    write_table(table, path, _SEPARATORS[_ending(path)])


def _write_regions(result: Result, regions: Regions, path: Path) -> None:
    if _ending(path) == _BED:
        result.tdfe.to_bed(path, regions=regions)
    else:
        if isinstance(regions, dict):
            regions = pd.concat(regions, names=[schema.CONTRAST]).reset_index(level=0)
        write_table(regions, path, _SEPARATORS[_ending(path)], index=False)


def _draw(result: Result, path: Path, label: str | None) -> None:
    from matplotlib.figure import Figure

    size = overview_size(result) if isinstance(result, FitsByLevel) else (14, 8)
    result.tdfe.pl.overview(label=label, figure=Figure(size, layout="constrained")).savefig(path, dpi=120)
