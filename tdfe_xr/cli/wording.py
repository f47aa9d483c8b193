"""The library's messages, in the terms of the command's options."""

import re
from functools import cache
from typing import Any

from tdfe_xr.cli.arguments import flag, flags

# What has no option of the same name. Longer phrases come before those that they contain.
_PHRASES = {
    "block=False": "--no-block",
    "block takes one annotation, such as 'donor', or False": "--block takes one annotation, such as donor",
    "decompose(method='published')": "--method published",
    "to decompose as size_factors=": "as --size-factors COLUMN",
    "size_factors divide abundances, and do not": "--size-factors divides abundances, and does not",
    "skip fold:": "leave out --fold:",
    "optimize_sd(contrast=..., block=...)": "-c and --block",
    "contrast=(column, a, b)": "-c COLUMN A B",
    "{'a': 1, 'b': -0.5, 'c': -0.5}": "a=1 b=-0.5 c=-0.5",
    ", or name each in a mapping": "",
    "sd must be None (optimised),": "--sd must be",
    " None (estimated) or": "",
    "test=False and the published statistic give": "the published statistic gives",
    ".tdfe.pl.sd()": "the figure",
    "write .tdfe.table() to a text file": "give --output a .tsv file",
    "with by=, as in by='symbol'": "with --label, as in --label symbol",
    " Lower min_size=.": " Give larger sets, or name the genes with --label.",
    ".skipped has": "the summary has",
    " with keys=": " contrasts, or pass --no-figure",
    "tx.pseudobulk": "tdfe_xr.pseudobulk in Python",
    "over_input(..., as_reads=True)": "the library's over_input in Python",
    ", or pass a sheet of annotations as a DataFrame": ", or save the sample sheet as a file of its own",
    "read_table(..., features=manifest)": "--features",
    "Use read_table for counts,": "Leave out --files for a table of counts,",
    "and read_methylation": "and use --files methylation",
    "with read_table": "as DATA, without --files",
    "read_quantifications": "--files quantifications",
    "read_coverage": "--files coverage",
    "peaks= a list, with one set": "--peaks one file",
    "tdfe.save": "this package",
    " Open it with xarray.open_zarr or anndata.": " Give a table, an h5ad file or a saved store.",
}
_OUTSIDE_NAMES = r"(?<![\w'/\\.=-])"  # a word within a path or a quoted name is the user's own
_VALUE = r"True\b|'[^']*'|\[[^\]]*\]|[\w-][\w.+-]*(?<!\.)"
_NEEDLESS_QUOTES = r"'\w[\w.+-]*'"


def in_own_words(message: Any) -> str:
    """A message on one line, which names options as the command spells them."""
    return _respelt(" ".join(str(message).split()))


def summary_in_own_words(summary: str) -> str:
    """A summary, whose lines of advice name the command's options. The others hold the user's own names."""
    advice = ("Unit:", "Stand out:", "Effect:", "Skipped:")
    return "\n".join(_respelt(line) if line.startswith(advice) else line for line in summary.split("\n"))


def _respelt(text: str) -> str:
    for theirs, ours in _PHRASES.items():
        text = re.sub(_OUTSIDE_NAMES * theirs[0].isalpha() + re.escape(theirs), ours, text)
    return _keywords().sub(_as_option, text)


@cache
def _keywords() -> re.Pattern[str]:
    """A keyword with its sign and any value, or alone where it cannot be an ordinary word."""
    names = "|".join(sorted(flags()))
    alone = rf"(?:{'|'.join(name for name in sorted(flags()) if '_' in name)})(?![\w=/\\-]|\.\w)"
    subject = rf"^(?:{names})(?= must be )"
    return re.compile(rf"{_OUTSIDE_NAMES}(?:({names})=({_VALUE})?|({alone}|{subject}))")


def _as_option(found: re.Match[str]) -> str:
    option, value = flag(found[1] or found[3]), found[2]
    if value in (None, "True"):
        return option
    if value.startswith("["):
        value = re.sub(r"[][' ]", "", value)
    return f"{option} {value[1:-1] if re.fullmatch(_NEEDLESS_QUOTES, value) else value}"
