"""The readers on public data, against pandas and openpyxl."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tdfe_xr as tx

# pandas 2 parses exactly only when asked.
pytestmark = pytest.mark.filterwarnings("ignore:The .float_precision. argument")

MATRICES = [
    *(f"{name}/counts.tsv.gz" for name in ("seqc", "gse147507", "yeast48", "pickrell", "fission")),
    *(f"dlpfc_450k/{name}.tsv.gz" for name in ("beta", "meth", "unmeth")),
    *(f"breast_tcga/{name}.tsv.gz" for name in ("train/mrna", "train/mirna", "train/protein")),
    *(f"breast_tcga/{name}.tsv.gz" for name in ("test/mrna", "test/mirna")),
    *(
        f"scmt/{name}.tsv.gz"
        for name in ("rna_expression", "met_cpg_islands", "met_enhancers", "met_promoters")
    ),
    "airway/airway_rawcounts.csv",
    "cll_partial/cll_drugs.csv",
    "cll_partial/cll_mutations.csv",
    "prostate_epic/beta.tsv.gz",
]


@pytest.fixture
def data(shared):
    return shared / "data"


def read(path, **options):
    separator = "," if path.suffix == ".csv" else "\t"
    return pd.read_csv(path, sep=separator, float_precision="round_trip", **options)


def files(paths):
    return pd.DataFrame({"sample": [f"s{number}" for number in range(len(paths))], "path": paths})


def assert_same(x, expected):
    np.testing.assert_array_equal(x, expected)
    assert x.dtype == expected.to_numpy().dtype
    assert x["feature"].values.tolist() == list(expected.index.astype(str))


@pytest.mark.parametrize("name", MATRICES)
def test_matrices(data, name):
    sheet = (data / name).parent / "samples.tsv"
    x, expected = tx.read_table(data / name, sheet), read(data / name, index_col=0)
    assert_same(x, expected)
    for column, values in read(sheet, index_col=0).loc[expected.columns].dropna(axis=1).items():
        assert x[column].values.astype(str).tolist() == values.astype(str).tolist()


def test_taqman(data):
    expected = read(
        data / "seqc/taqman.tsv.gz", dtype={"EntrezID": str}, na_values=[""], keep_default_na=False
    ).set_index("EntrezID")
    expected = expected.filter(like="_value")
    assert_same(tx.read_table(data / "seqc/taqman.tsv.gz"), expected)


def test_ragged_table_and_headerless_sheet(data):
    path = data / "gse42308_tiny/GSE42308_truncated.txt"
    with pytest.warns(tx.TdfeWarning, match="no header"):
        x = tx.read_table(path, path.with_name("sample_GSE42308.txt"))
    assert_same(x, read(path, index_col=0, usecols=range(7)))
    assert x["group"].values.tolist() == ["parental"] * 3 + ["mutant"] * 3


def test_workbooks(data):
    x = tx.read_table(data / "formats/xlsx/raw_counts.xlsx", data / "formats/xlsx/metadata.xlsx")
    book = openpyxl.load_workbook(data / "formats/xlsx/raw_counts.xlsx", read_only=True)
    header, *rows = book.active.iter_rows(max_row=5001, values_only=True)  # openpyxl is slow
    expected = pd.DataFrame(rows, columns=header).set_index("Gene_id")
    assert x.shape == (book.active.max_row - 1, 12)
    book.close()
    assert_same(x[:5000], expected.iloc[:, 2:])
    assert x["Length"].values[:5000].tolist() == expected["Length"].tolist()
    assert x["Cell line"].values.tolist() == read(data / "formats/xlsx/samples.tsv")["Cell line"].tolist()


def test_feature_counts_and_gct(data):
    path = data / "formats/featurecounts/featureCounts.txt"
    x, expected = tx.read_table(path, path.with_name("samples.tsv")), read(path, skiprows=1, index_col=0)
    assert_same(x, expected.iloc[:, 5:])
    assert x["start"].values.tolist() == [min(map(int, cell.split(";"))) - 1 for cell in expected["Start"]]
    path = data / "formats/gct/downsampled.bam.gene_reads.gct"
    assert_same(tx.read_table(path), read(path, skiprows=2, index_col=0)[["Counts"]])


def test_series_matrices(data):
    path = data / "formats/geo/GSE41169_series_matrix_truncated.txt"
    x = tx.read_table(path)
    assert_same(x, read(path, comment="!", index_col=0))
    assert x["age"].values.tolist() == [32, 24, 65, 25, 32]
    assert x["cancer type (icd-10)"].values.tolist() == [None, None, "C50", None, "C50"]
    with pytest.raises(ValueError, match=r"is empty.*GSE52778_All_Sample_FPKM_Matrix"):
        tx.read_table(data / "formats/geo/GSE52778_series_matrix.txt")


def test_probe_table(data):
    x = tx.read_table(data / "prostate_epic/beta.tsv.gz", features=data / "prostate_epic/probes.tsv.gz")
    probes = read(data / "prostate_epic/probes.tsv.gz", index_col=0).loc[x["feature"].values]
    assert x["chrom"].values.tolist() == probes["CHR"].astype(str).tolist()
    np.testing.assert_array_equal([x["start"] + 1, x["end"]], [probes["MAPINFO"]] * 2)


@pytest.mark.parametrize(
    ("name", "first"),
    [("helas3_bins/counts", 1), ("rat_h3k27me3_bins/counts", 1), ("manorm2_h3k27ac/H3K27Ac", 0)],
)
def test_bins_and_peaks(data, name, first):
    path = data / f"{name}.tsv.gz"
    x, expected = tx.read_table(path, path.with_name("samples.tsv")), read(path)
    ids = read(path.with_name("samples.tsv"))["sample"]
    np.testing.assert_array_equal(x, expected[ids])
    np.testing.assert_array_equal(x["start"] + first, expected["start"])
    for column in expected.columns.difference([*ids, "start"]):
        assert x[column].values.tolist() == expected[column].tolist()
    assert "feature" not in x.coords and x.dtype == np.int64


def test_bisulfite_tables(data):
    methylated, totals = (data / f"lister_wgbs_chr21/{name}.tsv.gz" for name in ("meth", "cov"))
    x = tx.read_table(methylated, totals.with_name("samples.tsv"), depth=totals)
    methylated, totals = (read(path, index_col=[0, 1]) for path in (methylated, totals))
    np.testing.assert_array_equal(x, methylated / totals)
    np.testing.assert_array_equal(x["depth"], totals)
    np.testing.assert_array_equal(x["start"] + 1, totals.index.get_level_values("pos"))


@pytest.mark.parametrize(("folder", "header"), [("formats/htseq", 0), ("yeast48/htseq", None)])
def test_htseq(data, folder, header):
    paths = sorted((data / folder).iterdir())
    expected = pd.concat([read(path, header=header, index_col=0)[:-5] for path in paths], axis=1)
    assert_same(tx.read_quantifications(files(paths)), expected)


def test_star(data):
    paths = list((data / "formats/star").iterdir())
    x = tx.read_quantifications(files(paths))
    assert_same(x, read(paths[0], header=None, index_col=0, skiprows=4)[[2]])
    assert x.attrs["strandedness"] == "forward"


@pytest.mark.filterwarnings("ignore:46350 of 205870 transcripts")
@pytest.mark.parametrize(("program", "column"), [("salmon", "NumReads"), ("kallisto", "est_counts")])
def test_transcripts(data, program, column):
    paths = sorted((data / "formats" / program).glob("SRR*/*"))
    mapping = data / "formats/kallisto/Homo_sapiens.GRCh38.tx2gene.tsv.gz"
    x = tx.read_quantifications(files(paths), transcripts=mapping, length_scaling=False)
    genes = {transcript.split(".")[0]: gene for transcript, gene in read(mapping).to_numpy()}
    counts = pd.concat([read(path, index_col=0)[column] for path in paths], axis=1)
    of_transcript = pd.Series([genes.get(name.split(".")[0]) for name in counts.index], counts.index)
    np.testing.assert_allclose(x.sortby("feature"), counts.groupby(of_transcript).sum())
    assert x.attrs["unmapped_transcripts"] == of_transcript.isna().sum()

    # The definition starts from the program's own TPM, which the reader does not use.
    tables = [
        read(path, index_col=0).rename(columns={"TPM": "tpm", "EffectiveLength": "eff_length"})
        for path in paths
    ]
    tpm, lengths = (
        pd.concat([table[name] for table in tables], axis=1, keys=[0, 1]) for name in ("tpm", "eff_length")
    )
    abundance = tpm.groupby(of_transcript).sum()
    length = ((tpm * lengths).groupby(of_transcript).sum() / abundance).mean(axis=1).fillna(0)
    scaled = abundance.mul(length, axis=0)
    expected = (scaled * x.sum("feature").values / scaled.sum()).to_numpy()
    found = tx.read_quantifications(files(paths), transcripts=mapping).sortby("feature").values
    is_read = (x.sortby("feature").values >= 1).all(axis=1)  # below that, the files' rounding tells
    np.testing.assert_allclose(found[is_read], expected[is_read], rtol=0.01)
