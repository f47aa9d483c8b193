"""The command's messages name its options, and never Python's syntax."""

import ast
import re
from pathlib import Path

import pytest

import tdfe_xr as tx
from tdfe_xr.cli.wording import in_own_words, summary_in_own_words

PACKAGE = Path(tx.__file__).parent
# The modules whose messages a run can meet.
REACHED = (
    "cli/[!wa]*.py io/**/*.py methods/**/*.py steps/design/*.py steps/labelled/*.py steps/*.py "
    "downstream/contrasts.py downstream/collect.py genomics/regions/*.py genomics/loci.py report/*.py"
)
# In those, the messages about what the command never passes.
LIBRARY_ONLY = (
    "DataTree.to_zarr|strategy=|is no keyword|from_matrix|pd.to_numeric|tree\\[name\\]|regions= (takes|has)"
)
PYTHON = re.compile(r"\.tdfe\b|\btx\.|\b[a-z_]+=(?!-?\d)|\bread_[a-z]+|[a-z]{4}\(|DataFrame|\b(True|False)\b")


def messages(path):
    """Each sentence in a module's code, with X for whatever is filled in."""
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    parts = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in set(nodes) - parts - docstrings:
        pieces = node.values if isinstance(node, ast.JoinedStr) else [node]
        text = "".join(str(piece.value) if isinstance(piece, ast.Constant) else "X" for piece in pieces)
        if len(text.split()) > 4:
            yield text


def test_no_message_within_reach_keeps_python_syntax():
    paths = {path for pattern in REACHED.split() for path in PACKAGE.glob(pattern)}
    texts = [text for path in paths for text in messages(path) if not re.search(LIBRARY_ONLY, text)]
    assert len(texts) > 200
    assert not [said for text in texts if PYTHON.search(said := in_own_words(text))]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("Leave it out, and pass block='donor'.", "Leave it out, and pass --block donor."),
        ("or pass block=False if", "or pass --no-block if"),
        ("Pass pool_strands=True to compare", "Pass --pool-strands to compare"),
        ("with decimal='.' or decimal=','.", "with --decimal '.' or --decimal ','."),
        ("as in format=['id', '_', 'count'].", "as in --format id,_,count."),
        (
            "hidden_factors=9 leaves none. Lower min_depth.",
            "--hidden-factors 9 leaves none. Lower --min-depth.",
        ),
        ("min_sites must be a whole number", "--min-sites must be a whole number"),
        ("See .tdfe.pl.sd(), and try sd='naive'", "See the figure, and try --sd naive"),
        ("Give contrast= or component=, not both.", "Give --contrast or --component, not both."),
    ],
)
def test_keywords_become_options(theirs, ours):
    assert in_own_words(theirs) == ours


@pytest.mark.parametrize(
    "text",
    ["no file runs/depth=5/a.csv", "the level 'kind=a'", "no file min_depth.csv", "in a/read_coverage/b"],
)
def test_the_users_own_names_are_left_alone(text):
    assert in_own_words(text) == text


def test_only_the_advice_in_a_summary_is_respelt():
    summary = "Contrast:   arm: sd=2 against sd=1\nStand out:  3 of them (sd='flattest')"
    assert summary_in_own_words(summary) == summary.replace("sd='flattest'", "--sd flattest")
