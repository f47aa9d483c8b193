"""Tables written as text."""

import csv

import pandas as pd
import pytest

from tdfe_xr.io.export import write_table

READABLE = ["+", "-", "+;+;-", "-;-;-;", "+/-", "-,+", "+;.;-", "-1.5", "+3", "-1e-05", "a=b", "HLA-A"]
FORMULAS = [
    "=1+1",
    "=",
    "@SUM(A1)",
    "+cmd|x",
    "-1+1",
    "-A1",
    "+;=A1",
    "+;+;-A1",
    " =1",
    "\t+A1",
    "\xa0=1",
    "-\n=1",
]


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_strands_stay_readable_and_formulas_are_escaped(tmp_path, dtype):
    texts = [*READABLE, *FORMULAS]
    table = pd.DataFrame({"=note": pd.array([*texts, None], dtype)}, pd.Index([*texts, "last"], name="@id"))
    before = table.copy()
    write_table(table, tmp_path / "out.csv", ",")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        header, *rows, last = csv.reader(file)
    assert (header, last) == (["'@id", "'=note"], ["last", ""])
    assert rows == [[text, text] for text in [*READABLE, *(f"'{formula}" for formula in FORMULAS)]]
    pd.testing.assert_frame_equal(table, before)
