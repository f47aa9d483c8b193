"""The ``tdfe`` command: a table, an h5ad file or a Zarr store in, a results table and a figure out."""

import argparse
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, NoReturn

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.anndata import convert
from tdfe_xr.io import store
from tdfe_xr.io.export import write_table
from tdfe_xr.io.files import staged
from tdfe_xr.io.h5ad import open_anndata
from tdfe_xr.io.registry import TABLES
from tdfe_xr.io.sheets import read_sheet
from tdfe_xr.io.tables.matrix import read_table
from tdfe_xr.messages import TdfeWarning, check_share, listing
from tdfe_xr.methods.significance import FLATTEST, NAIVE
from tdfe_xr.steps.labelled.labels import as_coords, features_first, sample_table
from tdfe_xr.steps.labelled.matrix import match_sheet
from tdfe_xr.steps.stored import state

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}
_FIGURES = (".png", ".pdf", ".svg")
_TABLE_OPTIONS = ("format", "features", "depth", "annotations", "one_based", "decimal", "worksheet")
_ANALYSIS_OPTIONS = (
    *("samples", "layer", "kind", "size_factors", "method", "contrast", "component", "covariates"),
    *("min_effect", "hidden_factors", "sd"),
)
_EXAMPLES = """\
examples:
  tdfe counts.csv -s samples.csv -c dex treated control -o genes.tsv
  tdfe counts.csv -s samples.csv -c dex treated control --covariates donor -o genes.csv
  tdfe bulk.h5ad --layer counts -c condition stim ctrl --within cell_type=B -o b_cells.tsv
  tdfe bins.zarr --method published --component 1 --selected-only -o peaks.tsv.gz

The exit status is 0 on success, 1 for bad input and 2 for bad options."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tdfe: error: {message}. See tdfe --help.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tdfe",
        usage="tdfe DATA [-s SHEET] -c COLUMN [A [B]] -o TABLE [options]",
        description="Select the features that differ between samples. Writes a table and an overview figure.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tdfe {version('tdfe-xr')}")
    add = parser.add_argument_group("input").add_argument
    add(
        "data",
        metavar="DATA",
        help="a features x samples table (text or Excel), an h5ad file or a Zarr store",
    )
    add(
        "-s",
        "--samples",
        metavar="SHEET",
        help="a sample sheet, matched by id; adds to the data's annotations",
    )
    add("--layer", help="the layer of an AnnData to use (default: X)")
    add("--kind", choices=schema.KINDS, help="what the values are (default: told from them)")
    add("--size-factors", metavar="COLUMN", help="what to divide each sample by, such as spike-in reads")

    question = parser.add_argument_group("question")
    add = question.add_mutually_exclusive_group(required=True).add_argument
    contrast = "COLUMN A B: A against B. COLUMN A: A against the rest. COLUMN: any difference, or a trend"
    add("-c", "--contrast", nargs="+", action="extend", metavar=("COLUMN", "LEVEL"), help=contrast)
    add("--component", type=int, metavar="N", help="a sample component, instead of a contrast")
    add = question.add_argument
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add("--covariates", **names, help="annotations to account for, such as the donor or the batch")
    add("--within", action="append", type=_level, metavar="COLUMN=LEVEL", help="compare only these samples")
    add("--fold", **names, help="arrange the samples as a tensor with these modes")
    add("--replicate", metavar="COLUMN", help="the annotation that pairs samples across --fold")
    add("--method", choices=schema.METHODS, default=schema.CALIBRATED, help="default: %(default)s")
    add("--min-effect", type=float, default=0.0, metavar="SIZE", help="test for effects larger than this")
    add("--hidden-factors", type=int, metavar="N", help="how many to account for (default: estimated)")
    add("--sd", type=_sd, help="'flattest' for the short list, 'naive' or a number (default: optimised)")
    add("--fdr", type=float, default=0.01, help="the false discovery rate (default: %(default)s)")

    add = parser.add_argument_group("output, which replaces that of an earlier run").add_argument
    add(
        "-o", "--output", required=True, metavar="TABLE", help="the results: .tsv or .csv, and optionally .gz"
    )
    add("--figure", metavar="FILE", help="the overview: .png, .pdf or .svg (default: TABLE's name with .png)")
    add("--selected-only", action="store_true", help="leave out the features that are not selected")
    add("--label", metavar="COLUMN", help="the feature annotation that names genes in the figure")

    add = parser.add_argument_group("reading a table").add_argument
    add("--format", choices=list(TABLES), help="the table's format (default: told from its content)")
    add("--features", metavar="FILE", help="feature annotations or a probe manifest, joined by id")
    add("--depth", metavar="FILE", help="total reads; DATA then holds methylated reads")
    add("--annotations", **names, help="columns of numbers that are not samples")
    add("--one-based", action=argparse.BooleanOptionalAction, help="whether start positions count from 1")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where it is ambiguous")
    add("--worksheet", metavar="NAME", help="the worksheet of a workbook (default: the first)")
    return parser


def _level(text: str) -> tuple[str, str]:
    column, equals, level = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not COLUMN=LEVEL")
    return column, level


def _sd(text: str) -> float | str:
    try:
        return text if text in (FLATTEST, NAIVE) else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number, 'flattest' or 'naive'") from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command.

    Parameters
    ----------
    argv
        The arguments; by default, those of the process.

    Returns
    -------
    int
        The exit status.
    """
    options = _parser().parse_args(argv)
    with warnings.catch_warnings():
        warnings.simplefilter("default", TdfeWarning)
        warnings.showwarning = lambda message, *_: _say("warning", message)  # type: ignore[assignment]
        try:
            _run(options)
        except (ValueError, OSError, ImportError, MemoryError) as error:
            _say("error", str(error) or "There is not enough memory.")
            return 1
        except KeyboardInterrupt:
            _say("error", "Interrupted.")
            return 130
    return 0


def _say(level: str, message: Any) -> None:
    """One line, which names options as the command spells them."""
    text = " ".join(str(message).split())
    text = re.sub(r"(?:\.tdfe\.)?decompose\((method='\w+')\)", r"\1", text).replace(
        ".tdfe.pl.sd()", "the figure"
    )
    spelt = "|".join([*_TABLE_OPTIONS, *_ANALYSIS_OPTIONS])
    text = re.sub(
        rf"(?<![\w'])({spelt})=(\S?)",
        lambda found: _flag(found[1]) + " " * (found[2] not in ".,") + found[2],
        text,
    )
    print(f"tdfe: {level}: {text}", file=sys.stderr)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _run(options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    table_path, figure_path = _outputs(options)
    check_share("--fdr", options.fdr)
    if options.replicate and not options.fold:
        raise ValueError("--replicate goes with --fold. To pair the samples of a matrix, use --covariates.")
    within = dict(options.within or ())
    if len(within) < len(options.within or ()):
        raise ValueError("--within takes one level of each column.")
    x = _read(options)
    if options.fold:
        x = x.tdfe.fold(*options.fold, replicate=options.replicate)
    fit = (
        x.tdfe.decompose(options.method, kind=options.kind, size_factors=options.size_factors)
        .tdfe.optimize_sd(
            options.contrast,
            options.component,
            within=within,
            covariates=options.covariates,
            min_effect=options.min_effect,
            hidden_factors=options.hidden_factors,
            sd=options.sd,
        )
        .tdfe.select(options.fdr)
    )
    figure = fit.tdfe.pl.overview(label=options.label, figure=Figure((14, 8), layout="constrained"))
    table = fit.tdfe.table(selected_only=options.selected_only)
    # Both files are finished before either is moved in.
    with staged(figure_path) as new_figure, staged(table_path) as new_table:
        write_table(table, new_table, _SEPARATORS[_plain(table_path).suffix.lower()])
        figure.savefig(new_figure, dpi=120)
    print(f"{fit.tdfe.summary()}\n{'Wrote:':<12}{table_path} and {figure_path}")


def _plain(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def _outputs(options: argparse.Namespace) -> tuple[Path, Path]:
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


def _read(options: argparse.Namespace) -> xr.DataArray:
    path = Path(options.data).expanduser()
    if not path.exists():
        raise ValueError(f"There is no file or store {path}. Check the path.")
    is_table, is_store = not path.is_dir() and path.suffix.lower() != ".h5ad", store.is_store(path)
    if options.layer and (is_table or is_store):
        raise ValueError(f"--layer is for an AnnData, which {path} is not.")
    reading = {name: value for name in _TABLE_OPTIONS if (value := getattr(options, name)) not in (None, [])}
    if is_table:
        return read_table(path, options.samples, **reading)
    if reading:
        raise ValueError(f"{_flag(next(iter(reading)))} is for a table, which {path} is not.")
    if is_store:
        stored = store.load(path)
    else:
        stored = convert.labelled(
            open_anndata(path), {"layer": options.layer, "fold": []}, schema.KEY, annotated=True
        )
    if isinstance(stored, xr.DataTree):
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
