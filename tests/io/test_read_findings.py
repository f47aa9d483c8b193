"""Odd inputs from fuzzing and probing the parsers, each with its result or a clear error."""

import pandas as pd
import pytest

import tdfe_xr as tx
from tdfe_xr.io.genomic.intervals import read_intervals


def listing(path):
    return pd.DataFrame({"sample": ["a"], "path": [path]})


def test_numeric_ids_behind_an_empty_margin_stay_text(tmp_path):
    (tmp_path / "t.csv").write_text(",locus,a,b\n,007,1,2\n,7157,3,4\n")
    assert tx.read_table(tmp_path / "t.csv").to_pandas()["a"].to_dict() == {"007": 1, "7157": 3}


def test_a_chromosome_may_have_any_number(tmp_path):
    (tmp_path / "a").write_text(f"chr{'1' * 5000} 1 1 50 1 1\nchr2 1 1 0 0 1\n")
    assert tx.read_methylation(listing(tmp_path / "a")).values.ravel().tolist() == [0, 0.5]


def test_a_short_row_below_a_short_header_is_named(tmp_path):
    (tmp_path / "t.csv").write_text(",a\nb\nG1,1,2\nG2,3,4\n")
    with pytest.warns(tx.TdfeWarning, match="one field short"), pytest.raises(ValueError, match="Line 2 "):
        tx.read_table(tmp_path / "t.csv")


def with_depth(path):
    path.with_name("reads").write_text("gene,a\nG,1\n")
    return tx.read_table(path.with_name("reads"), depth=path)


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (tx.read_table, "chrom,start,end,a\n1.5,1,inf,1\n", "'inf', which is not a position"),
        (tx.read_table, "[Assay]\n\nA\nB\n", "no samples"),
        (tx.read_table, "a1,a2,?\n1,2,3\n", "a sample or the feature ids"),
        (with_depth, "gene,a\nG,1e12\n", "whole numbers of reads"),
        (tx.read_quantifications, "sample,path\na,~$lock.xlsx\n", "There is no file"),
        (tx.read_quantifications, f"sample,path\na,{'x' * 300}\n", "There is no file"),
        (
            lambda path: tx.read_methylation(listing(path), pool_strands=True),
            "1 1 - 1 1 CG CGA\n",
            "first base",
        ),
        (lambda path: tx.read_coverage(listing(path)), "chr1 0 9 1e308\n", "too large"),
        (
            read_intervals,
            "1\tx\texon\t1\t9\t.\t+\t.\tID=a\nTotal\t\t\t1\t9\t\t\t\t\n",
            "line 2, is not a GTF",
        ),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_errors_name_the_file_and_the_cause(tmp_path, read, text, message):
    (tmp_path / "odd.txt").write_text(text)
    with pytest.raises(ValueError, match=message) as error:
        read(tmp_path / "odd.txt")
    assert "odd.txt" in str(error.value)


SALMON = "Name\tLength\tEffectiveLength\tTPM\tNumReads\nt1\t900\t700\t1\t5\nt2\t900\t700\t1\t6\n"


@pytest.mark.parametrize("rows", ["tx,gene\nt1,\nt2,\n", "tx,gene\nt1,NA\nt2,\nt9,g9\n", "t1,\nt2,\n"])
def test_a_transcript_map_without_genes_says_so(write, rows):
    with pytest.raises(ValueError, match=r"genes.* empty.*each transcript"):
        tx.read_quantifications(listing(write(SALMON)), transcripts=write(rows, "map.csv"))


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("NaN", "start 'NaN' is not a whole"),
        (".", r"start '\.' is not a whole"),
        ("", "field 'start' is empty"),
    ],
)
def test_a_missing_position_is_quoted_as_written(write, cell, problem):
    rows = "".join(f"chr1\t{start}\t{start}\t75\t3\t1\n" for start in range(1, 200))
    with pytest.raises(ValueError, match=f"line 200: the {problem}"):
        tx.read_methylation(listing(write(f"{rows}chr1\t{cell}\t300\t75\t3\t1\n")))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"modification": "x"}, "with modification='x'. Set modification= to one of 'h', 'm'"),
        ({"context": "CHG"}, "with context='CHG'. Set context= to one of 'CG', 'CHH'"),
        (
            {"context": "CHH"},
            "with context='CHH' and modification='m'. Set context= to .*, or modification= to",
        ),
    ],
)
def test_an_absent_context_or_modification_names_those_there_are(write, options, message):
    row = "chr1\t{0}\t{1}\t{2}\t4\t+\t{0}\t{1}\t255,0,0\t4\t75.00\t3\t1\t0\t0\t0\t0\t0\n"
    sheet = listing(write(row.format(10, 11, "m,CG,0") + row.format(20, 21, "h,CHH,0")))
    with pytest.raises(ValueError, match=message):
        tx.read_methylation(sheet, **options)


def test_a_repeated_id_is_named_once(write):
    with pytest.raises(ValueError, match="lists 'g1', 'g2' twice"):
        tx.read_quantifications(listing(write("g1\t1\n" * 5 + "g2\t2\n" * 2)))


def test_a_repeated_heading_is_refused_until_a_column_is_chosen(write):
    sheet = listing(write(SALMON.replace("TPM", "NumReads")))
    with pytest.raises(ValueError, match=r"several columns called 'NumReads'.*format="):
        tx.read_quantifications(sheet)
    assert tx.read_quantifications(sheet, format=["id", "_", "_", "_", "count"]).values.tolist() == [[5], [6]]


@pytest.mark.filterwarnings("error")
def test_a_workbook_is_read_without_a_warning(tmp_path):
    pd.DataFrame({"gene": ["g1", "g2"], "a": [1, 2], "b": [3, 4]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert tx.read_table(tmp_path / "a.xlsx").values.tolist() == [[1, 3], [2, 4]]
