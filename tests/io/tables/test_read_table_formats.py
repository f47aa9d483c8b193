"""Tables that other programs write, and the sample sheets that come with them."""

import numpy as np
import pandas as pd
import pytest

import tdfe_xr as tx
from tdfe_xr.io.sheets import read_sheet

REPORT = (
    "[Header]\nGSGX Version|1.9.0\nReport Date|1/1/2020\n[Sample Methylation Profile]\n"
    "Index|TargetID|a.1.AVG_Beta|a.1.Intensity|a.1.Detection Pval|b.AVG_Beta|b.Intensity|b.Detection Pval|"
    "INFINIUM_DESIGN_TYPE|CHR|MAPINFO\n"
    "1|cg00|0.25|4000|0|0.5|4000|0.2|II|1|101\n2|cg01||4001|1|0|4001|0|I|X|201\n"
    "[Control Probe Profile]\nTargetID|ProbeID|a.1.Signal_Grn\nSTAINING|111|5\n"
)


def test_genomestudio_gives_the_betas(write):
    x = tx.read_table(write(REPORT), write("sample,group\nb,y\na.1,x\n", "sheet.csv"))
    np.testing.assert_array_equal(x, [[0.25, 0.5], [np.nan, 0]])
    assert x["sample"].values.tolist() == ["a.1", "b"] and x["group"].values.tolist() == ["x", "y"]
    assert x["feature"].values.tolist() == ["cg00", "cg01"] and x["start"].values.tolist() == [100, 200]
    assert x["b.Detection Pval"].values.tolist() == [0.2, 0] and "b.Intensity" not in x.coords


def test_a_sheet_may_use_the_whole_headings(write):
    x = tx.read_table(write(REPORT), write("sample\nb.AVG_Beta\na.1.AVG_Beta\n", "sheet.csv"))
    assert x.sel(sample="b.AVG_Beta").values.tolist() == [0.5, 0]


PROTEINS = (
    "Protein IDs|Peptide counts (all)|Gene names|Peptides a|Mol. weight [kDa]|Intensity|Intensity a|"
    "LFQ intensity a|LFQ intensity b|Reverse|Potential contaminant|id\n"
    "P1;P2|3;1|A|3|41.7|9000|3000|4000|5000|||0\nREV__P9|1||1|9.5|10|5|5|5|+||1\n"
    "CON__P3|2|B|2|12.5|1000|0|0|1000||+|2\n"
)


@pytest.mark.parametrize("space", " .")
def test_maxquant_gives_the_lfq_intensities_without_zeros_or_decoys(write, space):
    x = tx.read_table(write(PROTEINS.replace(" ", space)))
    np.testing.assert_array_equal(x, [[4000, 5000], [np.nan, 1000]])
    assert x["sample"].values.tolist() == ["a", "b"] and x["feature"].values.tolist() == ["P1;P2", "CON__P3"]
    assert x[f"Potential{space}contaminant"].values.tolist() == [None, "+"]
    assert f"Peptides{space}a" not in x.coords


def test_a_named_format_overrides_the_evidence(write):
    path = write("gene|LFQ intensity a\nG|0\n")
    assert tx.read_table(path).isnull().item() and tx.read_table(path, format="plain").item() == 0
    for format in ("gct", "geo", "genomestudio"):
        with pytest.raises(ValueError, match=r"table\.txt"):
            tx.read_table(path, format=format)
    with pytest.raises(ValueError, match="choose from"):
        tx.read_table(path, format="excel")
    with pytest.raises(ValueError, match="Run MaxQuant with LFQ"):
        tx.read_table(write(PROTEINS.replace("LFQ intensity", "iBAQ")))


def test_gcts_null_is_missing(write):
    x = tx.read_table(
        write(
            "#1.3\n2|2|2|2\nid|sym|mass|a|b\ndose|-666|-666|10|-666\ncell|-666|-666|-666|y\n"
            "g1|A|-666.0|1|-666\ng2|-666|2.5|4|5\n"
        )
    )
    np.testing.assert_array_equal(x, [[1, np.nan], [4, 5]])
    np.testing.assert_array_equal([x["dose"], x["mass"]], [[10, np.nan], [np.nan, 2.5]])
    assert x["sym"].values.tolist() == ["A", None] and x["cell"].values.tolist() == [None, "y"]


def test_samples_with_the_names_of_annotations(write):
    path = write("gene,Start,Mid,Peak,End\nG,1,2,3,4\n")
    with pytest.raises(ValueError, match=r"'Start' of .* could be a sample.*samples="):
        tx.read_table(path)
    x = tx.read_table(path, write("sample\nStart\nMid\nPeak\nEnd\n", "sheet.csv"))
    assert x.values.tolist() == [[1, 2, 3, 4]]
    with pytest.warns(tx.TdfeWarning, match="'Peak' .* annotation"):
        assert tx.read_table(path, annotations=["Start", "End"]).values.tolist() == [[2]]


COUNTS = "gene_id|gene_name|A_1|B_1\nG1|X|10.5|3\n"
LANES = "sample,fastq_1,strandedness,group\nA_1,l1.gz,auto,a\nB_1,l3.gz,auto,b\nA_1,l2.gz,auto,a\n"


def test_a_sheet_of_lanes_gives_one_row_a_sample(write):
    sheet = write(LANES, "sheet.csv")
    for source in (sheet, pd.read_csv(sheet)):
        x = tx.read_table(write(COUNTS), source)
        assert x.values.tolist() == [[10.5, 3]] and x["group"].values.tolist() == ["a", "b"]
        assert x["fastq_1"].values.tolist() == ["l1.gz;l2.gz", "l3.gz"]
    with pytest.raises(ValueError, match=r"'A_1' is listed twice .* 'group'"):
        tx.read_table(write(COUNTS), write(LANES.replace("l2.gz,auto,a", "l2.gz,auto,b"), "sheet.csv"))
    with pytest.raises(ValueError, match="'A_1' is listed twice"):
        tx.read_table(write(COUNTS), write(LANES.replace("l2", "l1"), "sheet.csv"))


def test_levels_that_one_number_would_merge_stay_apart(write):
    with pytest.warns(tx.TdfeWarning, match=r"'clone' .* '1.1', '1.10' apart"):
        sheet = read_sheet(write("sample,clone,dose,mass\na,1.1,1,0.5\nb,1.10,1.0,0.50\nc,,2,1\n"))
    assert sheet["clone"].tolist() == ["1.1", "1.10", None]
    assert sheet["dose"].tolist() == [1, 1, 2] and sheet["mass"].tolist() == [0.5, 0.5, 1]


def test_na_among_codes_is_announced(write):
    with pytest.warns(tx.TdfeWarning, match=r"'region' .* NA beside the codes 'EU', 'AS'.*drop out"):
        sheet = read_sheet(write("sample,region,sex\na,EU,M\nb,NA,NA\nc,AS,F\n"))
    assert sheet.isna().sum().tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "text",
    ['"tissue"\n"A_1" "x"\n"B_1" "y"\n', "tissue\nA_1|x\nB_1|y\n", "Samples\nid,tissue\nA_1,x\nB_1,y\n"],
)
def test_one_column_beside_rs_row_names_keeps_its_heading(write, text):
    assert tx.read_table(write(COUNTS), write(text, "sheet.txt"))["tissue"].values.tolist() == ["x", "y"]


def test_one_column_of_paths_from_r(write):
    write("G|7\n", "first")
    assert tx.read_quantifications(write('"path"\n"liver" "first"\n')).to_pandas().to_dict() == {
        "liver": {"G": 7}
    }


@pytest.mark.parametrize(("ours", "theirs"), [("wt", "WT"), ("X1a", "1a"), ("ko.2", "ko-2")])
@pytest.mark.parametrize("others", [0, 1])
def test_ids_spelt_differently_are_shown_side_by_side(write, ours, theirs, others):
    table = write(f"gene,{ours}{',z' * others}\nG,1{',2' * others}\n")
    with pytest.raises(ValueError, match=f"'{ours}' in the data is spelt '{theirs}' in the sample sheet"):
        tx.read_table(table, write(f"sample,group\n{theirs},a\nz,b\n", "sheet.csv"))
