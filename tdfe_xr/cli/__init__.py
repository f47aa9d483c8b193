"""The ``tdfe`` command: a table, an h5ad file or a Zarr store in, a results table and a figure out."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.cli import arguments, contrasts, files
from tdfe_xr.messages import TdfeWarning, check_share
from tdfe_xr.plotting.comparison import overview_size
from tdfe_xr.steps.labelled.labels import design_table, free_name
from tdfe_xr.steps.stored.collection import FitsByLevel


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
    options = arguments.parse(argv)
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
    print(f"tdfe: {level}: {arguments.in_own_words(message)}", file=sys.stderr)


def _run(options: argparse.Namespace) -> None:
    from matplotlib.figure import Figure

    table_path, figure_path = files.outputs(options)
    result = _analysed(options)
    table = result.tdfe.table(selected_only=options.selected_only)
    if isinstance(result, FitsByLevel):
        table, size, summary = _with_contrast_column(table), overview_size(result), _summaries(result)
    else:
        size, summary = (14, 8), result.tdfe.summary()
    figure = result.tdfe.pl.overview(label=options.label, figure=Figure(size, layout="constrained"))
    files.write(table, figure, table_path, figure_path)
    print(f"{summary.replace(*arguments.NO_BLOCK)}\n{'Wrote:':<12}{table_path} and {figure_path}")


def _analysed(options: argparse.Namespace) -> xr.Dataset | FitsByLevel:
    check_share("--fdr", options.fdr)
    within = dict(options.within or ())
    if len(within) < len(options.within or ()):
        raise ValueError("--within takes one level of each column.")
    x = files.read(options)
    if options.fold or options.replicate:
        x = x.tdfe.fold(*options.fold, replicate=options.replicate)
    samples = design_table(x)
    asked = contrasts.read_all(options.contrast or [], samples)
    names = ("covariates", "block", "design", "min_effect", "hidden_factors", "sd")
    shared = {name: getattr(options, name) for name in names} | {"within": within}
    shared["interaction"] = options.interaction and contrasts.read(
        options.interaction, samples, "--interaction"
    )
    fit = x.tdfe.decompose(options.method, kind=options.kind, size_factors=options.size_factors)
    if options.all_pairs is not None or len(asked) > 1:
        return fit.tdfe.select_contrasts(asked or options.all_pairs, fdr=options.fdr, **shared)
    return fit.tdfe.optimize_sd(asked[0] if asked else None, options.component, **shared).tdfe.select(
        options.fdr
    )


def _with_contrast_column(table: pd.DataFrame) -> pd.DataFrame:
    moved = free_name(schema.CONTRAST, schema.FEATURE, table.columns)
    return table.rename(columns={schema.CONTRAST: moved}).reset_index(level=0)


def _summaries(fits: FitsByLevel) -> str:
    parts = {name: fit.tdfe.summary() for name, fit in fits.items()}
    parts |= {name: f"{'Skipped:':<12}{arguments.in_own_words(why)}" for name, why in fits.skipped.items()}
    return "\n".join(f"[{name}]\n{text}\n" for name, text in parts.items())
