"""The command's options."""

import argparse
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NoReturn

from tdfe_xr import schema
from tdfe_xr.io import registry
from tdfe_xr.methods.significance import FLATTEST, NAIVE

FILE_KINDS = ("quantifications", "methylation", "coverage")
_FORMATS = {**registry.TABLES, **registry.COUNT_FILES, **registry.CALLS, **registry.TRACKS}
_NEEDS = {"max_gap": "regions", "min_sites": "regions", "overwrite": "store", "gene_sets": "report"}
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
_EXAMPLES = """\
examples:
  tdfe counts.csv -s samples.csv -c dex treated control -o genes.tsv
  tdfe counts.csv -s samples.csv -c dex treated control --covariates donor -o genes.csv
  tdfe counts.csv -s samples.csv -c dex treated control -o genes.xlsx --report report.html
  tdfe counts.csv -s samples.csv -c group b a -c group c a --block patient -o genes.tsv
  tdfe counts.csv -s samples.csv -c dex treated control --interaction genotype -o genes.tsv
  tdfe counts.csv -s samples.csv --design "~ batch + bs(age, df=3)" -o genes.tsv
  tdfe bulk.h5ad --layer counts -c condition stim ctrl --within cell_type=B -o b_cells.tsv
  tdfe samples.tsv --files quantifications --transcripts tx2gene.tsv -c group b a -o genes.tsv
  tdfe samples.tsv --files methylation --min-depth 5 -c group b a -o sites.tsv --regions dmrs.bed
  tdfe samples.tsv --files coverage --peaks peaks.bed -c group b a -o peaks.tsv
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
    for name, needed in _NEEDS.items():
        if getattr(options, name) is not None and getattr(options, needed) is None:
            parser.error(f"{flag(name)} needs {flag(needed)}")
    return options


def flags() -> set[str]:
    """Every option's name, as the library spells it."""
    return set(vars(_parser().parse_args(["-", "-o", "-"]))) - {"data", "no_figure"}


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
    for add_options in (_input, _question, _output, _tables, _files):
        add_options(parser)
    return parser


def _input(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    add(
        "data",
        metavar="DATA",
        help="a features x samples table (text or Excel), an h5ad file, a Zarr store or a sheet of files",
    )
    add("--files", choices=FILE_KINDS, help="DATA is a sample sheet whose column 'path' names files of these")
    add(
        "-s",
        "--samples",
        metavar="SHEET",
        help="a sample sheet, matched by id; adds to the data's annotations",
    )
    add("--layer", help="the layer of an AnnData to use (default: X)")
    add("--kind", choices=schema.KINDS, help="what the values are (default: told from them)")
    add("--size-factors", metavar="COLUMN", help="what to divide each sample by, such as spike-in reads")
    formats = "such as gct, salmon or bismark, or a plain file's columns, as in id,_,count (default: told)"
    add("--format", type=_format, help=formats)
    add("--features", metavar="FILE", help="feature annotations or a probe manifest, joined by id")
    add("--genes", metavar="FILE", help="a GTF, GFF3 or BED file, to give each site or bin its gene")


def _question(parser: argparse.ArgumentParser) -> None:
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
    add("--covariates", **_NAMES, help="annotations to account for, such as the donor or the batch")
    add("--design", metavar="FORMULA", help="such as '~ batch + dex'; without -c, its last term is tested")
    interaction = "test whether the contrast's effect differs by this, which is written as -c is"
    add("--interaction", nargs="+", action="extend", metavar=("COLUMN", "LEVEL"), help=interaction)
    block = question.add_mutually_exclusive_group().add_argument
    block(
        "--block", metavar="COLUMN", help="the annotation, such as the donor, whose samples belong together"
    )
    block("--no-block", dest="block", action="store_const", const=False, help="do not look for a block")
    add("--within", action="append", type=_level, metavar="COLUMN=LEVEL", help="compare only these samples")
    add("--fold", **_NAMES, help="arrange the samples as a tensor with these modes")
    add("--replicate", metavar="COLUMN", help="the annotation, such as the donor, that pairs samples")
    add("--method", choices=schema.METHODS, default=schema.CALIBRATED, help="default: %(default)s")
    add("--min-effect", type=float, default=0.0, metavar="SIZE", help="test for effects larger than this")
    add("--hidden-factors", type=int, metavar="N", help="how many to account for (default: estimated)")
    add("--sd", type=_sd, help="'flattest' for the short list, 'naive' or a number (default: optimised)")
    add("--fdr", type=float, default=0.01, help="the false discovery rate (default: %(default)s)")


def _output(parser: argparse.ArgumentParser) -> None:
    output = parser.add_argument_group("output, which replaces that of an earlier run")
    add = output.add_argument
    results = "the results: .tsv or .csv, and optionally .gz; or .xlsx"
    add("-o", "--output", required=True, metavar="TABLE", help=results)
    add("--selected-only", action="store_true", help="leave out the features that are not selected")
    figure = output.add_mutually_exclusive_group().add_argument
    figure(
        "--figure", metavar="FILE", help="the overview: .png, .pdf or .svg (default: TABLE's name with .png)"
    )
    figure("--no-figure", action="store_true", help="draw no overview, which is faster")
    add("--label", metavar="COLUMN", help="the feature annotation that names genes in the figure and report")
    add("--report", metavar="FILE", help="a report to hand over: one .html file that works offline")
    add(
        "--gene-sets",
        metavar="FILE",
        help="a GMT file of sets to test in the report; --label names the genes",
    )
    add("--regions", metavar="FILE", help="the regions of a genome that change: .tsv, .csv or .bed")
    add("--max-gap", type=int, metavar="BASES", help="the most between neighbours in a region (default: 500)")
    add("--min-sites", type=int, metavar="N", help="the fewest sites or bins in a region (default: 1)")


def _tables(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading a table").add_argument
    add("--depth", metavar="FILE", help="total reads; DATA then holds methylated reads")
    add("--annotations", **_NAMES, help="columns of numbers that are not samples")
    add("--one-based", action=argparse.BooleanOptionalAction, help="whether start positions count from 1")
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark, where it is ambiguous")
    add("--worksheet", metavar="NAME", help="the worksheet of a workbook (default: the first)")


def _files(parser: argparse.ArgumentParser) -> None:
    """These have no defaults of their own: an option that is left out is not passed to the reader."""
    on: dict[str, Any] = {"action": "store_const", "const": True}
    add = parser.add_argument_group("with --files quantifications").add_argument
    add("--transcripts", metavar="FILE", help="a table of transcripts and their genes, to sum to genes")
    scaling = "whether to correct sums of transcripts for their lengths (default: yes; not for 3' tags)"
    add("--length-scaling", action=argparse.BooleanOptionalAction, help=scaling)
    strands = ("unstranded", "forward", "reverse")
    add("--strandedness", choices=strands, help="for STAR and GDC (default: told from the counts)")

    add = parser.add_argument_group("with --files methylation").add_argument
    add("--min-depth", type=_count, metavar="READS", help="a site with fewer is missing there (default: 1)")
    add("--pool-strands", **on, help="add up the two strands of each CpG")
    add("--context", help="CG, CHG, CHH or all (default: CG)")
    add("--modification", metavar="CODE", help="for modkit: m for 5mC, h for 5hmC and so on (default: m)")
    percent = "bedGraphs hold percentages; or the sheet's column that says so for each (default: told)"
    add("--percent", nargs="?", const=True, metavar="COLUMN", help=percent)

    coverage = parser.add_argument_group("with --files coverage")
    add = coverage.add_mutually_exclusive_group().add_argument
    add("--bin-size", type=int, metavar="BASES", help="the width of a bin (default: 1000)")
    peaks = "measure these in place of bins; several sets are merged"
    add("--peaks", nargs="+", action="extend", metavar="FILE", help=peaks)
    add = coverage.add_argument
    add("--peaks-format", choices=list(registry.INTERVALS), help="default: told from the headings")
    add("--min-samples", type=int, metavar="N", help="keep the peaks that this many sets have (default: 1)")
    add("--summit-width", type=int, metavar="BASES", help="give every peak this width around its summit")
    add("--chrom-sizes", metavar="FILE", help="the chromosomes to bin, and their lengths")
    add("--min-mapq", type=int, metavar="N", help="the lowest mapping quality of a BAM read (default: 0)")
    add("--extend", type=int, metavar="BASES", help="the fragments' length, for single-end reads")

    add = parser.add_argument_group("with --files methylation or coverage").add_argument
    add("--store", metavar="FOLDER", help="stream the files into this Zarr store, if they outgrow the memory")
    add("--overwrite", **on, help="replace that store if it exists")


def _format(text: str) -> str | list[str]:
    if "," in text:
        return [name.strip() for name in text.split(",")]
    if text not in _FORMATS:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a list of columns, or one of {', '.join(_FORMATS)}"
        )
    return text


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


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


def flag(name: str) -> str:
    """The option for one of the library's keywords."""
    return "--" + name.replace("_", "-")
