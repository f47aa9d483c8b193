"""The ``tdfe`` command: a table, a sheet of files or a store in; a results table and its companions out."""

import argparse
import gc
import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import xarray as xr

from tdfe_xr.cli import arguments, contrasts, inputs, outputs
from tdfe_xr.cli.wording import in_own_words, summary_in_own_words
from tdfe_xr.messages import TdfeWarning, check_share, listing
from tdfe_xr.schema import POSITION
from tdfe_xr.steps.labelled.labels import design_table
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
    if argv is None:
        gc.freeze()  # the libraries stay to the end of this process, so no collection need search them
    options = arguments.parse(argv)
    with _one_line_messages():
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
    print(f"tdfe: {level}: {in_own_words(message)}", file=sys.stderr)


@contextmanager
def _one_line_messages() -> Iterator[None]:
    """A context in which the library's warnings and notes are said as the command's own."""

    def note(record: logging.LogRecord) -> bool:
        _say("note", record.getMessage())
        return False

    logger = logging.getLogger("tdfe_xr")
    logger.addFilter(note)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", TdfeWarning)
            warnings.showwarning = lambda message, *_: _say("warning", message)  # type: ignore[assignment]
            yield
    finally:
        logger.removeFilter(note)


def _run(options: argparse.Namespace) -> None:
    places = outputs.places(options, inputs.paths(options))
    result = _analysed(options)
    summary = _summaries(result) if isinstance(result, FitsByLevel) else result.tdfe.summary()
    regions = outputs.regions_of(result, options) if options.regions else None
    outputs.write(result, regions, places, options)
    print(summary_in_own_words(summary))
    if regions is not None:
        count = sum(map(len, regions.values())) if isinstance(regions, dict) else len(regions)
        print(f"{'Regions:':<12}{count:,}")
    *others, last = map(str, places.values())
    print(f"{'Wrote:':<12}{', '.join(others)}{' and ' * bool(others)}{last}")


def _analysed(options: argparse.Namespace) -> xr.Dataset | FitsByLevel:
    check_share("--fdr", options.fdr)
    within = dict(options.within or ())
    if len(within) < len(options.within or ()):
        raise ValueError("--within takes one level of each column.")
    x = inputs.read(options)
    if (options.regions or options.genes) and (absent := [name for name in POSITION if name not in x.coords]):
        raise ValueError(
            f"{'--regions' if options.regions else '--genes'} needs each feature's position, and the data "
            f"have no {listing(absent)}. Give the table such columns, or join them with --features."
        )
    if options.genes:
        x = x.tdfe.annotate_genes(options.genes)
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


def _summaries(fits: FitsByLevel) -> str:
    parts = {name: fit.tdfe.summary() for name, fit in fits.items()}
    parts |= {name: f"{'Skipped:':<12}{why}" for name, why in fits.skipped.items()}
    return "\n".join(f"[{name}]\n{text}\n" for name, text in parts.items())
