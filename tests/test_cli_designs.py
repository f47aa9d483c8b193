"""Designs and several contrasts in the command."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import three_groups

from tdfe_xr.cli import contrasts, main, outputs

B = ("group", "b", "a")


@pytest.fixture(autouse=True)
def x(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = three_groups()
    x.to_pandas().to_csv("counts.csv")
    x.tdfe.to_anndata().obs.to_csv("samples.csv")
    return x


def command(arguments):
    return main(shlex.split(f"counts.csv -s samples.csv -o out.tsv {arguments}"))


@pytest.fixture
def tables(monkeypatch):
    """What would be written. Drawing it takes most of a run's time."""
    seen = []
    monkeypatch.setattr(outputs, "write_table", lambda table, path, *_: seen.append(table) or path.touch())
    monkeypatch.setattr(outputs, "_draw", lambda result, path, label: path.touch())
    return seen


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("-c tissue --block donor", {"contrast": "tissue", "block": "donor"}),
        (
            "-c group b a --interaction tissue lung liver",
            {"contrast": B, "interaction": ("tissue", "lung", "liver")},
        ),
        ("--design '~ batch + group'", {"design": "~ batch + group"}),
        ("-c group a=1 b=-0.5 c=-1/2", {"contrast": ("group", {"a": 1, "b": -0.5, "c": -0.5})}),
    ],
)
def test_the_options_are_the_librarys(x, tables, arguments, options):
    assert command(arguments) == 0
    expected = x.tdfe.decompose().tdfe.optimize_sd(**options).pvalue.to_series()
    np.testing.assert_allclose(tables[0].loc[expected.index, "pvalue"], expected, rtol=1e-6)


def test_a_found_block_can_be_turned_off(x, tables, capsys):
    donors = np.random.default_rng(1).lognormal(0, 0.5, (len(x), 8)).repeat(3, axis=1)
    (x * donors).round().to_pandas().to_csv("counts.csv")
    assert command("-c tissue") == 0 and "(--no-block turns that off)" in capsys.readouterr().out
    assert command("-c tissue --no-block") == 0 and "Unit:" not in capsys.readouterr().out
    assert tables[0]["selected"].sum() < tables[1]["selected"].sum()


def test_several_contrasts_give_one_long_table(x, capsys):
    pd.Series("=x", x.feature.values, name="contrast").rename_axis("id").to_csv("genes.csv")
    assert (
        command("-c group b a -c donor d1 d0 -c group --covariates batch -c tissue --features genes.csv") == 0
    )
    out, err = capsys.readouterr()
    table = pd.read_csv("out.tsv", sep="\t")
    assert list(table.columns[:3]) == ["feature", "contrast", "selected"] and "feature_contrast" in table
    assert table["contrast"].value_counts(sort=False).iloc[0] == len(x) and not err
    assert (
        all(f"[{name}]\nMethod:" in out for name in table["contrast"].unique())
        and out.count("Selected:") == 4
    )
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")


def test_all_pairs_from_a_saved_collection_with_one_skipped(x, tables, capsys):
    x = x.assign_coords(arm=("sample", ["u", "v", *["w"] * 22]))
    x.tdfe.decompose().tdfe.select_contrasts([B]).tdfe.save("fits.zarr")
    assert main(["fits.zarr", "--all-pairs", "arm", "-o", "out.tsv"]) == 0
    out, err = capsys.readouterr()
    assert list(tables[0]["contrast"].unique()) == ["arm: w against u", "arm: w against v"]
    assert "[arm: v against u]\nSkipped:" in out and "the summary has each reason" in err


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["dox +Dox", "-Dox"], [("dox", "+Dox", "-Dox")]),
        (["dox", "-Dox", "+Dox", "dose"], [("dox", "-Dox", "+Dox"), ("dose",)]),
        (["dox +Dox=1", "-Dox=-1"], [("dox", {"+Dox": 1, "-Dox": -1})]),
        (["dose mg=1 mg=-1"], [("dose", "mg=1", "mg=-1")]),
        (["dose mg=1=1 mg=-1=-1"], [("dose", {"mg=1": 1, "mg=-1": -1})]),
        (["dose mg=1 mg=2"], [("dose", "mg=1", "mg=2")]),
    ],
)
def test_levels_with_dashes_and_equals_signs(given, expected):
    samples = pd.DataFrame({"dox": ["+Dox", "-Dox"], "dose": ["mg=1", "mg=-1"]})
    assert contrasts.read_all([words.split() for words in given], samples) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-c group a=1 b=-2", "as in a=1 b=-0.5 c=-0.5, and these sum to -1"),
        ("-c group a=1 b", "a number for every level"),
        ("-c group a=1 a=-1", "twice"),
        ("-c group a b c", "at most two levels"),
        ("-c group b a -c grup c a", "no sample annotation 'grup'"),
        ("-c group b a -c group b a", "given twice. Drop one."),
        (
            "--design '~ group' --interaction tissue",
            "--interaction asks whether a contrast's effect differs. Give --contrast too",
        ),
        ("-c group --min-effect 1", "as in -c COLUMN A B"),
    ],
)
def test_errors_speak_of_the_commands_options(arguments, message, capsys):
    assert command(arguments) == 1
    assert message in capsys.readouterr().err and not list(Path().glob("out.*"))


@pytest.mark.parametrize("arguments", ["-c group --all-pairs group", "-c group --block donor --no-block"])
def test_options_that_exclude_each_other(arguments):
    with pytest.raises(SystemExit, match="2"):
        command(arguments)


def test_a_replicate_needs_no_fold(x, tables):
    assert command("-c group b a --replicate donor") == 0
    expected = x.tdfe.fold(replicate="donor").tdfe.decompose().tdfe.optimize_sd(B).pvalue.to_series()
    np.testing.assert_allclose(tables[0].loc[expected.index, "pvalue"], expected, rtol=1e-6)
