"""Results in Excel."""

import sys

import numpy as np
import pandas as pd
import pytest
from helpers import gaussian, run, three_groups

from tdfe_xr.report import workbook

openpyxl = pytest.importorskip("openpyxl")
pytest.importorskip("xlsxwriter")
B = ("group", "b", "a")
NAMES = [
    "SEPT2",
    "1-Mar",
    "=cmd|' /C calc'!A0",
    "{=1+1}",
    "007",
    "2310009E13",
    "http://a.example",
    "<r><t>x</t></r>",
]


@pytest.fixture(scope="module")
def fit():
    x = gaussian(600, 4)
    ids = [*NAMES, *x.feature.values[len(NAMES) :]]
    return run(x.assign_coords({"feature": ids, "=note": ("feature", ids)}), contrast=B)


def test_text_stays_text_and_numbers_stay_numbers(fit, tmp_path):
    fit.tdfe.to_excel(path := tmp_path / "genes.xlsx")
    sheet = openpyxl.load_workbook(path).worksheets[0]
    assert not any(cell.data_type == "f" or cell.hyperlink for row in sheet for cell in row)
    assert {cell.number_format for cell in sheet["A"]} == {"@"}
    table = fit.tdfe.table()
    read = pd.read_excel(path, dtype={"feature": object, "=note": object}, engine="openpyxl")
    assert list(read) == ["feature", *table]
    assert list(read["feature"].str.strip()) == list(read["=note"].str.strip()) == list(table.index)
    for name in ("selected", "pvalue", "effect_low", "mean_a"):
        np.testing.assert_allclose(read[name], table[name], rtol=1e-14)


def test_each_contrast_has_a_sheet_with_a_legal_name(tmp_path):
    names = ["a/b: [c]?", "A B  C", "x" * 40, "x" * 41, "'", "history", "About"]
    fits = three_groups().tdfe.decompose().tdfe.select_contrasts(dict.fromkeys(names, B))
    fits.tdfe.to_excel(tmp_path / "all.xlsx", selected_only=True)
    *sheets, about = openpyxl.load_workbook(tmp_path / "all.xlsx")
    expected = ["a b c", "A B C (2)", "x" * 31, "x" * 27 + " (2)", "Result", "history (2)", "About (2)"]
    assert [sheet.title for sheet in sheets] == expected
    assert {sheet.max_row - 1 for sheet in sheets} == {int(fits["About"].selected.sum())}
    assert [value for _, item, value in about.values if item == "Result"] == [
        " ".join(n.split()) for n in names
    ]


def test_nothing_is_written_when_it_is_refused_or_fails(fit, tmp_path, monkeypatch):
    (path := tmp_path / "genes.xlsx").write_text("old")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        fit.tdfe.to_excel(path, overwrite=False)
    with pytest.raises(ValueError, match=r"must end in \.xlsx"):
        fit.tdfe.to_excel(tmp_path / "genes.csv")
    monkeypatch.setattr(workbook, "MOST_ROWS", 500)
    with pytest.raises(ValueError, match=r"600 rows.*selected_only=True"):
        fit.tdfe.to_excel(path)
    monkeypatch.setattr(workbook.results, "table", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        fit.tdfe.to_excel(path, selected_only=True)
    monkeypatch.setitem(sys.modules, "xlsxwriter", None)
    with pytest.raises(ImportError, match="extra 'excel'"):
        fit.tdfe.to_excel(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
