"""Tables as people save them."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tdfe_xr as tx
from tdfe_xr.io import delimited
from tdfe_xr.steps.labelled.labels import annotations

CLEAN = "gene,symbol,Length,a,b\nG1,TP53,1200,10,1500\n001,NA,800,0,22\nNA,ACTB,990,7,12345\n"
COUNTS = [[10, 1500], [0, 22], [7, 12345]]


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def sheet(*ids):
    return pd.DataFrame({"sample": ids, "group": [f"of {name}" for name in ids]})


def positions(x):
    return list(zip(x["chrom"].values, x["start"].values, x["end"].values, strict=True))


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned": CLEAN.replace(",", "   "),
    "spaced": CLEAN.replace(",", " , "),
    "spaced quotes": CLEAN.replace(",TP53", ', "TP53"'),
    "windows": "\ufeffsep=;\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Counts, raw,,,,\n,,,,\n" + CLEAN,
    "details": "Exported,2024-01-02\nBy,the core\n\n" + CLEAN,
    "comments": '# 5" tubes\n' + CLEAN.replace("001", "# a note\n001") + "# the end\n",
    "commented header": "#" + CLEAN,
    "trailing": CLEAN.replace("\n", ",\n") + ",,,,,\n",
    "some trailing": CLEAN.replace("22\n", "22,,\n"),
    "gaps": CLEAN.replace("001", "\n  \n,,,,\n001"),
    "margin": "".join("," + line for line in CLEAN.splitlines(True)),
    "summary": CLEAN + "__no_feature,,,5,5\nTotal,,,22,13872\n",
    "row names": CLEAN.replace("gene,", "").replace(",", " "),
    "row numbers": ",gene,symbol,Length,a,b\n"
    + "".join(f"{n},{r}\n" for n, r in enumerate(CLEAN.split()[1:])),
    "thousands": CLEAN.replace("1500", "1\u00a0500").replace("12345", "12 345"),
    "exponent": CLEAN.replace("1500", "1.5E+03"),
}


@pytest.mark.parametrize("samples", [None, sheet("b", "a", "unused")], ids=["alone", "sheet"])
@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_clean_result(write, form, samples):
    x = tx.read_table(write(SAVED[form], "text.xls"), samples)
    assert x.dtype == np.int64 and x.values.tolist() == COUNTS
    assert x["feature"].values.tolist() == ["G1", "001", "NA"]
    assert x["symbol"].values.tolist() == ["TP53", "NA", "ACTB"]
    assert x["Length"].values.tolist() == [1200, 800, 990]
    assert x["sample"].values.tolist() == ["a", "b"]
    assert samples is None or x["group"].values.tolist() == ["of a", "of b"]


@given(
    values=st.integers(2, 4).flatmap(
        lambda width: st.lists(
            st.lists(
                st.none() | st.integers(0, 10**9) | st.floats(-1e9, 1e9), min_size=width, max_size=width
            ),
            min_size=1,
            max_size=6,
        )
    ),
    ids=st.lists(
        st.sampled_from(["NA", "007", "1e5", "a b", "a,b;c", 'x"y', "é", "1.10", "None"]), min_size=6
    ),
    marks=st.sampled_from([",.", "\t.", ";.", "|.", " .", ";,", "\t,", ",,"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from(["", "\ufeff", "# a, b; c\n", "Results\n\n"]),
    quoting=st.sampled_from([0, 1, 2]),
    zipped=st.booleans(),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, values, ids, marks, ending, above, quoting, zipped):
    # A last row with a short fraction keeps the decimal mark from being ambiguous.
    frame = pd.DataFrame([*values, [-0.5] * len(values[0])], [*ids[: len(values)], "last"], dtype=float)
    frame = frame.add_prefix("00").rename_axis("gene")
    text = frame.to_csv(sep=marks[0], decimal=marks[1], lineterminator=ending, quoting=quoting, na_rep="NA")
    path = tmp_path_factory.mktemp("table") / ("t.gz" if zipped else "t.txt")
    path.write_bytes((gzip.compress if zipped else bytes)((above + text).encode()))
    x = tx.read_table(path)
    np.testing.assert_array_equal(x, frame)
    assert x["feature"].values.tolist() == list(frame.index)
    assert x["sample"].values.tolist() == list(frame.columns)


@pytest.mark.filterwarnings("ignore::tdfe_xr.TdfeWarning")
@given(
    st.lists(st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;\t\n" #.1a[', max_size=3)))
)
def test_damage_gives_a_table_or_an_error_that_names_the_file(tmp_path_factory, edits):
    text = CLEAN
    for at, cut, added in edits:
        text = text[:at] + added + text[at + cut :]
    path = tmp_path_factory.mktemp("table") / "damaged.csv"
    path.write_text(text)
    try:
        assert tx.read_table(path).size
    except ValueError as error:
        assert "damaged.csv" in str(error)


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        ("0,5;1.234,25", None, [0.5, 1234.25]),
        ("1,234,567;2,500", None, [1234567, 2500]),
        ("1.234.567;2.500", None, [1234567, 2500]),
        ("1,234.5;7", None, [1234.5, 7]),
        ("1.234;5.678", None, [1.234, 5.678]),
        ("\u22121.5;n/a", None, [-1.5, np.nan]),
        ("1.500;7", ",", [1500, 7]),
        ("1.500;7", ".", [1.5, 7]),
        ("1,500;7", ".", [1500, 7]),
    ],
)
def test_numbers(write, cells, decimal, expected):
    np.testing.assert_array_equal(tx.read_table(write(f"gene;a;b\nG;{cells}\n"), decimal=decimal), [expected])


LONG = "gene\ta\tb\n" + "".join(f"G{row}\t{row}\t1\n" for row in range(300))


@pytest.mark.parametrize("size", [1, 50])
def test_blocks_of_any_size_give_one_table(write, monkeypatch, size):
    text = "gene,note,a\n" + 'G,"two\nlines",1\n# a remark\nH,x,2\n\n' * 60 + "last,x,0.25\n"
    expected = tx.read_table(write(text))
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", size)
    assert tx.read_table(write(text)).identical(expected)
    assert expected.values.ravel().tolist() == [1, 2] * 60 + [0.25]
    with pytest.raises(ValueError, match=r"Line 302 .* 2 fields"):
        tx.read_table(write(LONG + "last\t1"))


def test_a_fraction_far_down_is_kept(write):
    assert tx.read_table(write(LONG + "last\t0,25\t3\n")).values[-2:].tolist() == [[299, 1], [0.25, 3]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        ("gene,a,b\n", "no rows"),
        ("G1,1,2\nG2,3,4\n", "no header"),
        ("a1,a2\n1,2\n3,4\n", "a sample or the feature ids"),
        ("number2,a,symbol\n1,2,A\n3,4,B\n", "a sample or the feature ids"),
        ("gene,symbol\nG1,A\n", "no samples"),
        ("gene,a,a\nG1,1,2\n", "two columns called 'a'"),
        ("gene,a,,b\nG1,1,2,3\n", "Column 3 .* no name"),
        ("gene,a_count,a_tpm\nG1,1,2\n", "mixes 'count', 'tpm'"),
        ("gene,a,b\nG1,1,ND\nG2,1,ND\nG3,1,2\n", "'b' .* 'ND' in row 'G1'"),
        (LONG + "last\t#DIV/0!\t1\n", "'a' .* '#DIV/0!' in row 'last'"),
        (LONG + "last\t1.500\t1\n", "1.500 may set off decimals or thousands"),
        (LONG + "last\t1", "Line 302 .* 2 fields"),
        (LONG + "last\t1\t2\t3\n", "Line 302 .* 4 fields"),
        ('gene,a,note\nG1,1,"open\nG2,2,x\nG3,3,y\n', "quote that is not closed"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ((LONG * 9).encode() + b"\xe9\t1\t2\n", "not UTF-8"),
        (gzip.compress(LONG.encode())[:-20], "cut short"),
        (b"PK\x03\x04broken", "not a readable workbook"),
        ("chrom,start,end,a\n1,0,10,1\n,10,20,1\n", "Row 2 .* no position"),
        ("chrom,start,end,a\n1,5;7,10,1\n", "'5;7', which is not a position"),
        ("chrom,start,end,a\n1,50,10,1\n", "position 1 50 10"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_errors_name_the_file_and_the_cause(write, content, message):
    with pytest.raises(ValueError, match=message) as error:
        tx.read_table(write(content))
    assert "table.txt" in str(error.value)


@pytest.mark.parametrize(
    ("content", "message", "shape"),
    [
        ("gene,a,b\nA,1,2\nB,3,4\nC,5,6\nGesamt,9,12\n", "sum of the others", (3, 2)),
        ("gene,a,b,Total\nA,1,2,3\n", "'Total' .* annotation", (1, 2)),
        ("gene,a,b\n1-Mar,1,2\n", "dates", (1, 2)),
        ("gene,a,b\nA,1,2,3\n", "one field short", (1, 2)),
    ],
)
def test_guesses_are_reported(write, content, message, shape):
    with pytest.warns(tx.TdfeWarning, match=message):
        assert tx.read_table(write(content)).shape == shape


def test_the_sheet_decides_between_samples_and_annotations(write):
    path = write("id,Entrez ID,a,b,Total,a.occupancy,odd\nG1,7157,1,2,3,1,9\nG1,NA,4,5,6,0,9\n")
    x = tx.read_table(path, sheet("a", "b", "Total"), annotations=["odd"])
    assert x.values.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert x["feature"].values.tolist() == ["G1", "G1"]
    assert x["Entrez ID"].values.tolist() == ["7157", None]
    assert x["a.occupancy"].values.tolist() == [1, 0]
    with pytest.raises(ValueError, match="'b' is not in the sample sheet"):
        tx.read_table(path, sheet("a", "Total"), annotations=["odd"])
    with pytest.raises(ValueError, match="'a' is listed twice"):
        tx.read_table(path, sheet("a", "b", "a", "Total", "odd"))
    with pytest.raises(ValueError, match="'even' is not known"):
        tx.read_table(path, annotations=["even"])
    with pytest.raises(ValueError, match="Transpose"):
        tx.read_table(write("id,G1,G2\na,1,2\nb,3,4\n"), sheet("a", "b"))


def test_ids_may_come_last_or_be_numbers(write):
    for content in ("s1,s2,gene\n1,2,7157\n", "locus,s1,s2\n7157,1,2\n"):
        assert tx.read_table(write(content)).to_pandas().to_dict("index") == {"7157": {"s1": 1, "s2": 2}}


def test_companion_columns(write):
    x = tx.read_table(write("ID_REF,a,Detection Pval,b,Detection Pval\ncg1,0.5,0.01,0.25,0.02\n"))
    assert x.values.tolist() == [[0.5, 0.25]] and x["b Detection Pval"].item() == 0.02
    x = tx.read_table(write("gene,a_count,a_fpkm\nG,3,0.5\n"), sheet("a_count"))
    assert x.values.tolist() == [[3]] and x["a_fpkm"].item() == 0.5


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Counts"], [], ["gene", "Length", "001", 2], ["NA", 10, 1.125, 2], [7157, 20, None, 4]):
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    x = tx.read_table(path)
    np.testing.assert_array_equal(x, [[1.125, 2], [np.nan, 4]])
    assert x["feature"].values.tolist() == ["NA", "7157"] and x["sample"].values.tolist() == ["001", "2"]
    book.create_sheet("about", 0).append(["Exported today"])
    book.save(path)
    assert tx.read_table(path).identical(x)
    second = book.create_sheet("raw")
    for row in (["gene", "a", "b"], ["G", 1, 2]):
        second.append(row)
    book.save(path)
    assert tx.read_table(path, worksheet="raw").values.tolist() == [[1, 2]]
    with pytest.warns(tx.TdfeWarning, match="not 'raw'"):
        tx.read_table(path)
    second.append(["H", "1.500", 3])
    book.save(path)
    with pytest.raises(ValueError, match="decimals or thousands"):
        tx.read_table(path, worksheet="raw")


def test_feature_counts(write):
    path = write(
        '# Program:featureCounts; Command:"featureCounts" "-a"\n'
        "Geneid\tChr\tStart\tEnd\tStrand\tLength\t/x/a.sorted.bam\t/x/b.sorted.bam\n"
        "G1\t1\t11\t20\t+\t10\t1\t2\nG2\tX;X;Y\t101;31;5\t110;40;900\t-;-;-\t30\t3\t4\n"
    )
    x = tx.read_table(path, sheet("b", "a"))
    assert x.sel(sample="a").values.tolist() == [1, 3]
    assert positions(x) == [("1", 10, 20), ("X", 30, 110)]


GCT = "#1.3\n2\t2\t1\t2\nid\trank2\ta\tb\ndose\tna\t1\t2.5\ncell\tna\tx\ty\nG1\t5\t1\t2\nG2\t6\t3\t4\n"


def test_gct(write):
    x = tx.read_table(write(GCT))
    assert x.values.tolist() == [[1, 2], [3, 4]] and x["rank2"].values.tolist() == [5, 6]
    assert x["dose"].values.tolist() == [1, 2.5] and x["cell"].values.tolist() == ["x", "y"]
    x = tx.read_table(write("#1.2\t\t\n1\t1\t\nName\tDescription\ta\nG1\tna\t7\n"))
    assert x.values.tolist() == [[7]]
    with pytest.raises(ValueError, match="promises 2 features"):
        tx.read_table(write(GCT.removesuffix("G2\t6\t3\t4\n")))


GEO = (
    '!Series_title\t"A study"\n\n!Sample_title\t"one"\t"two"\n!Sample_geo_accession\t"GSM1"\t"GSM2"\n'
    '!Sample_characteristics_ch1\t"age: 30"\t"time: 10:30"\n!Sample_characteristics_ch1\t""\t"age: 41"\n'
    '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n1\t0.5\tnull\n2\t0.25\t\n!series_matrix_table_end\n'
)


@pytest.mark.parametrize("content", [GEO, GEO.replace("\t", ",").replace("\n", "\r\n") + "\r\n\r\n"])
def test_series_matrix(write, content):
    x = tx.read_table(write(content), sheet("GSM2", "GSM1"))
    np.testing.assert_array_equal(x, [[0.5, np.nan], [0.25, np.nan]])
    assert x["age"].values.tolist() == [30, 41] and x["time"].values.tolist() == [None, "10:30"]
    assert x["group"].values.tolist() == ["of GSM1", "of GSM2"]
    with pytest.raises(ValueError, match="cut short"):
        tx.read_table(write(content[: content.index("!series_matrix_table_end")]))


@given(
    width=st.integers(50, 25_000),  # a few very narrow bins fit more than one convention
    bins=st.sets(st.integers(0, 30), min_size=2),
    convention=st.sampled_from([(0, 0), (1, 0), (0, -1)]),
)
def test_bins_come_out_half_open(tmp_path_factory, width, bins, convention):
    expected = [("chr1", number * width, (number + 1) * width) for number in bins]
    rows = [
        f"{chrom}\t{start + convention[0]}\t{end + convention[1]}\t1\t2" for chrom, start, end in expected
    ]
    path = tmp_path_factory.mktemp("bins") / "bins.tsv"
    path.write_text("\n".join(["#'chr'\t'start'\t'end'\t'a'\t'b'", *rows]))
    x = tx.read_table(path)
    assert positions(x) == expected and "feature" not in x.coords
    assert annotations(x, ["feature"])["chrom"].dtype == "category"


@pytest.mark.parametrize(
    ("content", "one_based", "expected"),
    [
        ("chrom,start,end,a\n1,15,70,1\n1,200,290,1\n", None, [("1", 15, 70), ("1", 200, 290)]),
        ("chrom,start,end,a\n1,15,70,1\n1,200,290,1\n", True, [("1", 14, 70), ("1", 199, 290)]),
        ("seqnames,start,end,a\n1,15,70,1\n", None, [("1", 14, 70)]),
        ("chrom,start,end,a\n1,15,15,1\n", None, [("1", 14, 15)]),
        ("chrom,start,end,a\n1,15,16,1\n1,17,18,1\n", None, [("1", 15, 16), ("1", 17, 18)]),
        ("chrom,start,end,a\n1,0,3,1\n1,12,15,1\n", None, [("1", 0, 3), ("1", 12, 15)]),
        ("CHR,POS,a\nX,15,1\n", None, [("X", 14, 15)]),
        ("CHR,POS,a\nX,15,1\n", False, [("X", 15, 16)]),
    ],
)
def test_positions(write, content, one_based, expected):
    assert positions(tx.read_table(write(content), one_based=one_based)) == expected


MANIFEST = (
    "Illumina, Inc.,,,\n[Heading],,,,\nLoci Count ,3,,,\n[Assay],,,,\n"
    "IlmnID,Name,CHR,MAPINFO,UCSC_RefGene_Name\n"
    "cg2,cg2,X,200,A;B\nrs1,rs1,,\ncg1,cg1,1,100,\n[Controls],,,,\n27630314,STAINING,Red,DNP (High),1,2,3\n"
)


def test_manifest(write, tmp_path):
    path = write("probe,a,b\ncg1,0.1,0.2\ncg2,0.3,0.4\nrs1,0.5,0.6\ncg9,0.7,0.8\n")
    x = tx.read_table(path, features=write(MANIFEST, "manifest.csv"))
    assert positions(x) == [("1", 99, 100), ("X", 199, 200), (None, -1, -1), (None, -1, -1)]
    assert x["UCSC_RefGene_Name"].values[1] == "A;B"
    x.tdfe.save(tmp_path / "x.zarr")
    assert positions(tx.load(tmp_path / "x.zarr")) == positions(x)
    with pytest.warns(tx.TdfeWarning, match="3 of 4 features"):
        tx.read_table(path, features=pd.DataFrame({"gene": ["A"]}, index=["cg1"]))


@pytest.mark.parametrize(("ours", "theirs"), [(".4", ""), ("", ".5"), (".4", ".5")])
def test_features_join_across_versions(write, ours, theirs):
    genes = pd.DataFrame({"symbol": ["B", "A"], "ensembl": [f"ENSG02{theirs}", f"ENSG01{theirs}"]})
    x = tx.read_table(write(f"gene,a\nENSG01{ours},1\nENSG02{ours},2\n"), features=genes)
    assert x["symbol"].values.tolist() == ["A", "B"] and x["feature"].values[0] == f"ENSG01{ours}"


def test_depth_is_matched_by_position_and_sample(write):
    methylated = write("chr,pos,a,b\n1,5,1,0\n2,5,3,NA\n", "m.csv")
    totals = write("chr,pos,b,a\n2,5,6,3\n1,5,0,4\n", "n.csv")
    x = tx.read_table(methylated, depth=totals)
    np.testing.assert_array_equal(x, [[0.25, np.nan], [1, np.nan]])
    assert x["depth"].values.tolist() == [[4, 0], [3, 0]]
    levels = tx.read_table(write("chr,pos,a,b\n1,5,0.25,0\n2,5,1,NA\n"), depth=totals)
    assert levels.identical(x)
    with pytest.raises(ValueError, match=r"'b' has 6 in .* at 2:4-5"):
        tx.read_table(totals, depth=methylated)
    with pytest.raises(ValueError, match="lacks or repeats rows"):
        tx.read_table(methylated, depth=write("chr,pos,a,b\n1,5,9,9\n"))
    with pytest.raises(ValueError, match="lacks 'b'"):
        tx.read_table(methylated, depth=write("chr,pos,a\n1,5,9\n2,5,9\n"))
