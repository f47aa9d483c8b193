"""Sample sheets, and the per-sample count files that they list."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdfe_xr as tx
from tdfe_xr.io.sheets import read_file_sheet, read_sheet


def save(folder, name, content):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(content, encoding="utf-8")
    return folder / name


def listed(folder, *contents):
    for number, content in enumerate(contents):
        save(folder, f"{number}.txt", content)
    rows = [f"s{number},{number}.txt" for number in range(len(contents))]
    return save(folder, "sheet.csv", "\n".join(["sample,path", *rows]))


@given(
    ids=st.lists(
        st.sampled_from(["001", "1", "1.10", "NA", "#1", "a b", "é", "TRUE"]), min_size=3, unique=True
    ),
    marks=st.sampled_from([",.", "\t.", ";,", "\t,"]),
    above=st.sampled_from(["", "\ufeff", "Samples of 2024\n\n", "[Header]\nDate\n[Data]\n"]),
    ending=st.sampled_from(["\n", "\r\n", " \n\n"]),
    index=st.booleans(),
)
def test_columns_keep_their_meaning(tmp_path_factory, ids, marks, above, ending, index):
    rows = np.arange(len(ids))
    frame = pd.DataFrame(
        {"sample": ids, "age": rows + 30, "dose": rows / 4, "donor": [f"0{n}" for n in rows]}
    )
    frame = frame.assign(drug=["None", *["x, y"] * (len(ids) - 1)], ok=rows > 0)
    text = frame.to_csv(sep=marks[0], decimal=marks[1], index=index, lineterminator="\n").replace(
        "\n", ending
    )
    sheet = read_sheet(save(tmp_path_factory.mktemp("sheet"), "s.txt", above + text))
    assert sheet.to_dict("list") == frame.to_dict("list")
    assert [sheet[name].dtype.kind for name in ("age", "dose", "ok")] == ["i", "f", "b"]


def test_missing_cells_and_row_names(tmp_path):
    sheet = read_sheet(save(tmp_path, "s.txt", '"sex" "age"\n"a" NA 30\n"b" "f" NA\n'))
    assert list(sheet) == ["sample", "sex", "age"] and sheet["age"][0] == 30
    assert sheet.isna().values.tolist() == [[False, True, False], [False, False, True]]


def test_a_frame_is_stripped_but_not_changed():
    frame = pd.DataFrame({"group ": [" a", "b "], "n": [1, 2]}, index=["x ", "y"])
    assert read_sheet(frame).to_dict() == {"group": {"x": "a", "y": "b"}, "n": {"x": 1, "y": 2}}
    assert frame.iloc[0, 0] == " a"


@pytest.mark.parametrize(
    ("content", "ids"),
    [("s1,a\ns2,b\n", ()), ("x,a\ny,a\n", ()), ("x,3\ny,4\n", ()), ("x,Sample\ny,b\n", "xy")],
)
def test_a_sheet_without_a_header_keeps_its_first_sample(tmp_path, content, ids):
    with pytest.warns(tx.TdfeWarning, match="no header"):
        assert read_sheet(save(tmp_path, "s.csv", content), set(ids)).shape == (2, 2)


@pytest.mark.parametrize(
    ("cells", "message"), [("trt TRT ctl", "'trt', 'TRT' as separate"), ("30 #REF! 41", "because of '#REF!'")]
)
def test_slips_are_reported(tmp_path, cells, message):
    rows = [f"s{number},{cell}" for number, cell in enumerate(cells.split())]
    with pytest.warns(tx.TdfeWarning, match=message):
        read_sheet(save(tmp_path, "s.csv", "\n".join(["sample,x", *rows])))


def test_a_second_header_row_is_reported(tmp_path):
    with pytest.warns(tx.TdfeWarning, match="columns with no name"):
        read_sheet(save(tmp_path, "s.csv", "Who,,What\nsample,group,site\na,x,y\n"))


def test_paths_are_relative_to_the_sheet(tmp_path):
    files = [save(tmp_path, "in/a.txt", ""), save(tmp_path, "b.txt", "")]
    sheet = save(tmp_path, "s.csv", f"group,Path,Sample\nx,in\\a.txt,01\nx,{files[1]},02\n")
    samples, paths = read_file_sheet(sheet)
    assert samples.to_dict() == {"group": {"01": "x", "02": "x"}} and paths == files
    samples, paths = read_file_sheet(pd.DataFrame({"path": files}, index=["p", "q"]))
    assert list(samples.index) == ["p", "q"] and paths == files


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sample,file\nx,a\n", "no column 'path'"),
        ("sample,path\nx,a\ny,gone\n", "no file .*gone"),
        ("sample,path\nx,a\nx,b\n", "'x' is listed twice"),
        ("sample,path\nx,a\ny,./a\n", "'x', 'y' share the file"),
        ("sample,path\nx,a\ny,\n", "'y' has no path"),
        ("sample,path\nx,a\n,b\n", "'b' has no sample id"),
        ("sample,path,path\nx,a,b\n", "two columns called 'path'"),
    ],
)
def test_file_sheet_errors(tmp_path, content, message):
    for name in "ab":
        save(tmp_path, name, "")
    with pytest.raises(ValueError, match=message):
        read_file_sheet(save(tmp_path, "s.csv", content))


@given(
    order=st.permutations(range(4)),
    counts=st.lists(st.integers(0, 10**9), min_size=4, max_size=4),
    header=st.sampled_from(["", "feature\tcount\n", "\tb.bam\n"]),
    summary=st.sampled_from(["", "__no_feature\t9\n__ambiguous\t1\n", "no_feature\t9\nambiguous\t1\n"]),
)
def test_htseq_is_joined_by_id(tmp_path_factory, order, counts, header, summary):
    genes = ["NA", "001", "1", "G"]
    first = "".join(f"{gene}\tname\t{row}\n" for row, gene in enumerate(genes))
    second = header + "".join(f"{genes[row]}\t{counts[row]}\n" for row in order) + summary
    x = tx.read_quantifications(listed(tmp_path_factory.mktemp("htseq"), first, second))
    assert x["feature"].values.tolist() == genes and x.dtype == np.int64
    assert x.values.T.tolist() == [[0, 1, 2, 3], counts]


def star(forward, reverse):
    summary = "".join(
        f"N_{name}\t900\t900\t5\n" for name in ("unmapped", "multimapping", "noFeature", "ambiguous")
    )
    return summary + f"G\t101\t{forward}\t{reverse}\n"


@pytest.mark.parametrize(
    ("forward", "name", "count"), [(95, "forward", 95), (4, "reverse", 96), (52, "unstranded", 101)]
)
def test_strandedness_is_inferred(tmp_path, forward, name, count):
    x = tx.read_quantifications(listed(tmp_path, *[star(forward, 100 - forward)] * 2))
    assert x.values.tolist() == [[count] * 2] and x.attrs == {"program": "STAR", "strandedness": name}


def test_doubtful_strandedness_is_reported(tmp_path):
    sheet = listed(tmp_path, star(5, 95), star(50, 50))
    with pytest.warns(tx.TdfeWarning, match="unclear"):
        assert tx.read_quantifications(sheet).values.tolist() == [[101, 101]]
    with pytest.warns(tx.TdfeWarning, match="as little as 5%"):
        assert tx.read_quantifications(sheet, strandedness="forward").values.tolist() == [[5, 50]]


SALMON = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nENST1.2\t9\t8\t7\t1.500\nENST2.1\t9\t8\t7\t2.250\n"
KALLISTO = "target_id\tlength\teff_length\test_counts\ttpm\n"
KALLISTO += "ENST1.2|ENSG1|x\t9\t8\t1.5\t7\nENST2.1|y\t9\t8\t2.25\t7\n"


@pytest.mark.parametrize("content", [SALMON, KALLISTO], ids=["salmon", "kallisto"])
@pytest.mark.parametrize(
    "genes",
    [
        "ENST1,G\nENST2,G\n",
        "GENEID,TXNAME\nG,ENST1.9\nG,ENST2.9\nH,ENST3.1\n",
        "ENST2.1\tG\tn\nENST1.2\tG\tn\n",
    ],
)
def test_transcripts_are_summed(tmp_path, content, genes):
    x = tx.read_quantifications(listed(tmp_path, content), transcripts=save(tmp_path, "map.txt", genes))
    assert x.to_pandas().to_dict() == {"s0": {"G": 3.75}} and x.attrs["unmapped_transcripts"] == 0


def test_folders_and_imperfect_maps(tmp_path):
    (tmp_path / "quant.sf.gz").write_bytes(gzip.compress(SALMON.encode()))
    sheet = pd.DataFrame({"sample": ["a"], "path": [tmp_path]})
    assert tx.read_quantifications(sheet).to_pandas()["a"].to_dict() == {"ENST1.2": 1.5, "ENST2.1": 2.25}
    with pytest.warns(tx.TdfeWarning, match=r"1 of 2 transcripts, with 60.0%"):
        x = tx.read_quantifications(
            sheet,
            pd.DataFrame({"symbol": ["A"]}, ["G"]),
            transcripts=pd.DataFrame({"gene": ["G"]}, ["ENST1"]),
        )
    assert x.values.tolist() == [[1.5]] and x["symbol"].item() == "A"
    with pytest.raises(ValueError, match="None of the transcripts"):
        tx.read_quantifications(sheet, transcripts=pd.DataFrame({"a": ["T"], "b": ["G"]}))
    with pytest.raises(ValueError, match="two genes for 'ENST1'"):
        tx.read_quantifications(sheet, transcripts=pd.DataFrame({"a": ["ENST1"] * 2, "b": ["G", "H"]}))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("A\t1\n", "different features: .* 'B'"),
        ("A\t1\nA\t2\n", "'A' twice"),
        ("A\t1\nB\t\n", "'' for 'B'"),
        ("A\t1\nB\t2.000\n", "'2.000' for 'B'"),
        ("A\tNA\nB\t2\n", "'NA' for 'A'"),
        ("gene\ta\tb\nA\t1\t2\nB\t1\t2\n", "read_table"),
        (SALMON, "is from salmon"),
    ],
)
def test_quantification_errors(tmp_path, second, message):
    with pytest.raises(ValueError, match=message) as error:
        tx.read_quantifications(listed(tmp_path, "A\t1\nB\t2\n", second))
    assert "1.txt" in str(error.value)
