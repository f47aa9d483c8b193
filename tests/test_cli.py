import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import tdfe_xr as tx
from tdfe_xr.cli import main

ASK = "-c group case control -o out.tsv"


@pytest.fixture(autouse=True)
def x(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = tx.datasets.counts(800, 4)
    x.to_pandas().to_csv("counts.csv")
    pd.DataFrame({name: x[name].to_pandas() for name in ("group", "donor")})[::-1].to_csv("samples.csv")
    return x


def files():
    return {path: path.read_bytes() if path.is_file() else None for path in Path().rglob("*")}


def check_table(x, name="out.tsv", **options):
    expected = (
        x.tdfe.decompose()
        .tdfe.optimize_sd(("group", "case", "control"), **options)
        .tdfe.select()
        .tdfe.table()
    )
    table = pd.read_csv(name, sep="\t", index_col=0)
    assert table["selected"].sum() > 20
    np.testing.assert_allclose(
        table.loc[expected.index, ["padj", "effect"]], expected[["padj", "effect"]], rtol=1e-6
    )


def test_a_table_gives_the_librarys_result_and_a_figure(x):
    arguments = "counts.csv -s samples.csv -c group case control --covariates donor -o out.tsv.gz"
    done = subprocess.run(
        [sys.executable, "-m", "tdfe_xr", *arguments.split()], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "") and "Selected:" in done.stdout
    check_table(x, "out.tsv.gz", covariates="donor")
    assert Path("out.png").read_bytes().startswith(b"\x89PNG") and len(files()) == 4


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_an_anndata_layer_with_a_sheet(x, name):
    adata = x.tdfe.to_anndata()
    adata.layers["counts"], adata.X, adata.obs["group"] = adata.X, np.log1p(adata.X), "replaced"
    adata.write_h5ad(name) if name.endswith("h5ad") else adata.write_zarr(name)
    assert main(f"{name} --layer counts -s samples.csv {ASK}".split()) == 0
    check_table(x)


def test_a_saved_tensor(x):
    tensor = x.tdfe.fold("group", replicate="donor")
    tensor.tdfe.decompose().tdfe.save("fit.zarr")
    assert main(f"fit.zarr -s samples.csv {ASK} --figure out.svg".split()) == 0
    check_table(tensor)
    assert main(f"fit.zarr {ASK} --figure fit.zarr/out.png".split()) == 1


def test_formulas_stay_text_and_warnings_are_one_line(x, capsys):
    table = x.to_pandas()[:300].rename(index={"gene1": "=SUM(A1:A9)"})
    table.insert(0, "@note", ["+cmd|x", "-", "-1+1", *["plain"] * 297])
    table.to_csv("counts.csv")
    assert main(["counts.csv", "-s", "samples.csv", "-c", "group", "case", "-o", "out.csv"]) == 0
    assert capsys.readouterr().err.startswith("tdfe: warning: The SD is uncertain")
    with open("out.csv", newline="") as file:
        notes = {row["feature"]: row["'@note"] for row in csv.DictReader(file)}
    assert (notes["'=SUM(A1:A9)"], notes["gene2"], notes["gene3"]) == ("'+cmd|x", "-", "'-1+1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"nothing.csv {ASK}", "no file or store nothing.csv"),
        (f"bad.h5ad {ASK}", "not a whole h5ad"),
        (f"counts.csv {ASK}", "no sample annotation 'group'"),
        (f"counts.csv --layer counts {ASK}", "--layer is for an AnnData"),
        (f"bad.h5ad --decimal , {ASK}", "--decimal is for a table"),
        (f"counts.csv --fdr 5 {ASK}", "--fdr must be between 0 and 1"),
        (f"counts.csv -s samples.csv --within donor=donor1 {ASK}", "--method published"),
        (
            f"counts.csv -s samples.csv --fold group --replicate donor --label name {ASK}",
            "no feature annotation",
        ),
        ("counts.csv -s samples.csv -c group cas -o out.tsv", "'case'"),
        ("counts.csv -s samples.csv -c group -o ./counts.csv", "would change the input"),
        ("counts.csv -s samples.csv -c group -o link.csv", "would change the input"),
        ("counts.csv -c group -o missing/out.tsv", "no folder missing"),
        (f"counts.csv {ASK} --report out.html --gene-sets no.gmt", "path in --gene-sets"),
        (f"counts.csv {ASK} --report out.pdf", "--report must end in '.html'"),
        (f"counts.csv {ASK} --regions out.bed", "--regions needs each feature's position"),
        ("counts.csv -c group -o out.doc", "must end in"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(arguments, message, capsys):
    Path("bad.h5ad").write_text("text")
    Path("link.csv").hardlink_to("samples.csv")
    before = files()
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("tdfe: error: ") and message in line
    assert files() == before


def test_a_failed_write_keeps_the_earlier_results(monkeypatch, capsys):
    def full(self, path, **options):
        Path(path).write_text("half")
        raise OSError("No space left on device")

    Path("out.tsv").write_text("earlier")
    before = files()
    monkeypatch.setattr(Figure, "savefig", full)
    assert main(f"counts.csv -s samples.csv {ASK}".split()) == 1
    assert files() == before and "No space" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "status", "text"), [("--help", 0, "examples:"), ("counts.csv -o out.tsv", 2, "--contrast")]
)
def test_help_and_bad_options(arguments, status, text, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments.split())
    out, err = capsys.readouterr()
    assert stop.value.code == status and text in out + err and err.count("\n") == bool(status)


def test_a_format_can_be_named(x, capsys):
    x.to_pandas().add_suffix(".AVG_Signal").rename_axis("TargetID").to_csv("report.csv")
    assert main(f"report.csv -s samples.csv --format genomestudio {ASK}".split()) == 0
    check_table(x)
    assert main(f"report.csv -s samples.csv --format gct {ASK}".split()) == 1
    assert "is not GCT" in (error := capsys.readouterr().err) and "Drop --format." in error


def written(arguments):
    assert main(f"{arguments} -s samples.csv -o out.tsv --no-figure".split()) == 0
    return pd.read_csv("out.tsv", sep="\t", index_col=0)


def assert_same_table(table, fit):
    expected = fit.tdfe.select().tdfe.table()[["padj", "effect", "zscore"]]
    np.testing.assert_allclose(table.loc[expected.index, expected.columns], expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--min-effect 0.5", {"min_effect": 0.5}),
        ("--hidden-factors 1", {"hidden_factors": 1}),
        ("--sd flattest", {"sd": "flattest"}),
    ],
)
def test_the_options_of_the_test(x, flags, options):
    table = written(f"counts.csv -c group case control {flags}")
    assert_same_table(table, x.tdfe.decompose().tdfe.optimize_sd(("group", "case", "control"), **options))
    assert not table.equals(written("counts.csv -c group case control"))


def test_a_component_and_the_selected_rows_alone(x):
    table = written("counts.csv --component 2")
    assert_same_table(table, x.tdfe.decompose().tdfe.optimize_sd(component=2))
    selected = written("counts.csv --component 2 --selected-only")
    assert 0 < len(selected) < len(table) and list(selected.index) == list(table.index[table["selected"]])


def test_size_factors_from_the_sheet(x):
    spikes = pd.Series(np.linspace(1, 2, 8), x["sample"].values)
    pd.read_csv("samples.csv", index_col=0).assign(spikes=spikes).to_csv("samples.csv")
    fit = x.tdfe.decompose(size_factors=spikes).tdfe.optimize_sd("group")
    assert_same_table(written("counts.csv -c group --size-factors spikes"), fit)


def test_feature_annotations_are_joined_by_id(x):
    symbols = pd.Series([f"Symbol{number}" for number in range(800)], x.feature.values, name="symbol")
    symbols[::-1].rename_axis("id").to_csv("genes.csv")
    assert written("counts.csv -c group --features genes.csv")["symbol"].to_dict() == symbols.to_dict()


def test_methylated_reads_with_their_depth(x):
    rng = np.random.default_rng(0)
    depth = pd.DataFrame(rng.poisson(30, x.shape) + 1, x.feature.values, x["sample"].values)
    reads = depth * 0 + rng.binomial(depth, rng.uniform(0.1, 0.9, (800, 1)))
    reads.rename_axis("site").to_csv("methylated.csv")
    depth.rename_axis("site").to_csv("depth.csv")
    levels = tx.from_matrix(reads / depth, pd.read_csv("samples.csv", index_col=0), depth=depth)
    expected = levels.tdfe.decompose().tdfe.optimize_sd("group").pvalue.to_series()
    table = written("methylated.csv --depth depth.csv -c group")
    np.testing.assert_allclose(table.loc[expected.index, "pvalue"], expected, rtol=1e-4)


def test_a_workbook_and_a_report_with_gene_sets(x, capsys):
    Path("sets.gmt").write_text("\t".join(["the_changed", "", *x.feature.values[x["truth"]]]))
    ask = "counts.csv -s samples.csv -c group case control -o out.xlsx --no-figure"
    assert main(f"{ask} --report out.html --gene-sets sets.gmt".split()) == 0
    assert "out.xlsx and out.html" in capsys.readouterr().out and len(files()) == 5
    assert "the_changed" in Path("out.html").read_text(encoding="utf-8")
    pd.read_excel("out.xlsx").to_csv("out.tsv", sep="\t", index=False)
    check_table(x)


def test_without_a_figure_nothing_is_loaded_to_draw_or_report():
    code = "import sys; from tdfe_xr.cli import main; main(); print(*sys.modules)"
    arguments = f"counts.csv -s samples.csv {ASK} --no-figure".split()
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True
    )
    unneeded = {
        "matplotlib",
        "scipy.stats",
        "scipy.optimize",
        "tensorly",
        "formulaic",
        "itables",
        "xlsxwriter",
    }
    assert Path("out.tsv").exists() and not unneeded & set(done.stdout.split())
