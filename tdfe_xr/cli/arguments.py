"""The command's options, and the library's messages in their terms."""

import argparse
import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NoReturn

from tdfe_xr import schema
from tdfe_xr.io.registry import TABLES
from tdfe_xr.methods.significance import FLATTEST, NAIVE

TABLE_OPTIONS = ("format", "features", "depth", "annotations", "one_based", "decimal", "worksheet")
_ANALYSIS_OPTIONS = (
    *("samples", "layer", "kind", "size_factors", "method", "contrast", "component", "covariates"),
    *("min_effect", "hidden_factors", "sd", "within", "block", "interaction", "design", "replicate"),
)
NO_BLOCK = ("block=False", "--no-block")
_PHRASES = {
    NO_BLOCK[0]: NO_BLOCK[1],
    ".tdfe.pl.sd()": "the figure",
    ".skipped has": "the summary has",
    ", or name each in a mapping": "",
    "{'a': 1, 'b': -0.5, 'c': -0.5}": "a=1 b=-0.5 c=-0.5",
    "contrast=(column, a, b)": "-c COLUMN A B",
}
_EXAMPLES = """\
examples:
  tdfe counts.csv -s samples.csv -c dex treated control -o genes.tsv
  tdfe counts.csv -s samples.csv -c dex treated control --covariates donor -o genes.csv
  tdfe counts.csv -s samples.csv -c group b a -c group c a --block patient -o genes.tsv
  tdfe counts.csv -s samples.csv -c dex treated control --interaction genotype -o genes.tsv
  tdfe counts.csv -s samples.csv --design "~ batch + bs(age, df=3)" -o genes.tsv
  tdfe bulk.h5ad --layer counts -c condition stim ctrl --within cell_type=B -o b_cells.tsv
  tdfe bins.zarr --method published --component 1 --selected-only -o peaks.tsv.gz

The exit status is 0 on success, 1 for bad input and 2 for bad options."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"tdfe: error: {message}. See tdfe --help.\n")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """The options. Bad ones end the process with status 2."""
    parser = _parser()
    options = parser.parse_args(argv)
    if all(getattr(options, name) is None for name in ("contrast", "all_pairs", "component", "design")):
        parser.error("one of the arguments -c/--contrast --all-pairs --design --component is required")
    return options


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
    add = question.add_mutually_exclusive_group().add_argument
    contrast = (
        "COLUMN A B: A against B. COLUMN A: A against the rest. COLUMN: any difference, or a trend. "
        "COLUMN A=1 B=-0.5 C=-0.5: weighted levels. Repeat it for several contrasts"
    )
    add("-c", "--contrast", nargs="+", action="append", metavar=("COLUMN", "LEVEL"), help=contrast)
    add("--all-pairs", metavar="COLUMN", help="each later level against each earlier one")
    add("--component", type=int, metavar="N", help="a sample component, instead of a contrast")
    add = question.add_argument
    names: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    add("--covariates", **names, help="annotations to account for, such as the donor or the batch")
    add("--design", metavar="FORMULA", help="such as '~ batch + dex'; without -c, its last term is tested")
    interaction = "test whether the contrast's effect differs by this, which is written as -c is"
    add("--interaction", nargs="+", action="extend", metavar=("COLUMN", "LEVEL"), help=interaction)
    block = question.add_mutually_exclusive_group().add_argument
    block(
        "--block", metavar="COLUMN", help="the annotation, such as the donor, whose samples belong together"
    )
    block("--no-block", dest="block", action="store_const", const=False, help="do not look for a block")
    add("--within", action="append", type=_level, metavar="COLUMN=LEVEL", help="compare only these samples")
    add("--fold", **names, help="arrange the samples as a tensor with these modes")
    add("--replicate", metavar="COLUMN", help="the annotation, such as the donor, that pairs samples")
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


def in_own_words(message: Any) -> str:
    """A message on one line, which names options as the command spells them."""
    text = " ".join(str(message).split())
    text = re.sub(r"(?:\.tdfe\.)?decompose\((method='\w+')\)", r"\1", text)
    for theirs, ours in _PHRASES.items():
        text = text.replace(theirs, ours)
    spelt = "|".join([*TABLE_OPTIONS, *_ANALYSIS_OPTIONS])
    return re.sub(
        rf"(?<![\w'])({spelt})=(\S?)",
        lambda found: flag(found[1]) + " " * (found[2] not in ".,") + found[2],
        text,
    )


def flag(name: str) -> str:
    """The option for one of the library's keywords."""
    return "--" + name.replace("_", "-")
