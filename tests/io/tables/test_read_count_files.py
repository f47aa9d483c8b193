"""Each program's file of one sample's counts, and transcripts summed to genes."""

import numpy as np
import pandas as pd
import pytest
from helpers import CONTRAST

import tdfe_xr as tx


def listed(folder, *texts):
    """A sheet for files with these contents, in which a space stands for a tab."""
    paths = [folder / f"s{n}.txt" for n in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text.replace(" ", "\t"))
    return pd.DataFrame({"sample": [path.stem for path in paths], "path": paths})


def salmon(lengths, reads):
    rows = [
        f"T{n} {size + 200} {size} 1 {count}\n"
        for n, (size, count) in enumerate(zip(lengths, reads, strict=True))
    ]
    return "Name Length EffectiveLength TPM NumReads\n" + "".join(rows)


def gene_map(*genes):
    return pd.DataFrame({"transcript": [f"T{n}" for n in range(len(genes))], "gene": genes})


RSEM = "gene_id transcript_id(s) length effective_length expected_count TPM FPKM\n"
GDC = (
    "# gene-model:v36\ngene_id gene_name gene_type unstranded stranded_first stranded_second tpm_unstranded\n"
    "N_unmapped   90 90 90 \nN_noFeature   9 20 20 \nG1 A protein_coding 10 {} {} 1.5\n"
    "G2 B lncRNA 0 0 0 0.0\n"
)
FEATURE_COUNTS = (
    "# Program:featureCounts\nGeneid Chr Start End Strand Length a.bam\n"
    "G1 1;1 201;1 300;100 +;+ 200 10\nG2 X 51 60 - 10 0\n"
)
FILES = {
    "rsem": ("RSEM", RSEM + "G1 T1,T2 900.5 700.2 10.00 1.5 1.2\nG2 T3 60.00 0.00 0.00 0.00 0.00\n"),
    "rsem_isoforms": (
        "RSEM",
        "transcript_id gene_id length effective_length expected_count TPM FPKM IsoPct\n"
        "G1 A 900 700.2 10.00 1.5 1.2 100.00\nG2 A 60 0.00 0.00 0.00 0.00 0.00\n",
    ),
    "gdc": ("GDC", GDC.format(5, 5)),
    "featurecounts": ("featureCounts", FEATURE_COUNTS),
}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("name", FILES)
def test_every_program_gives_its_reads(tmp_path, name, named):
    program, text = FILES[name]
    x = tx.read_quantifications(listed(tmp_path, text, text), format=name if named else None)
    assert x.to_pandas().T.to_dict("list") == {"G1": [10, 10], "G2": [0, 0]}
    assert x.dtype == np.int64 and x.attrs["program"] == program


def test_a_files_annotations_are_kept(tmp_path):
    x = tx.read_quantifications(listed(tmp_path, GDC.format(1, 9)))
    assert x["gene_name"].values.tolist() == ["A", "B"]
    assert x.attrs["strandedness"] == "reverse" and x.values.ravel().tolist() == [9, 0]
    x = tx.read_quantifications(listed(tmp_path, FEATURE_COUNTS))
    assert [x[name].values.tolist() for name in ("chrom", "start", "end")] == [["1", "X"], [0, 50], [300, 60]]


@pytest.mark.parametrize("header", ["", "size gene reads score\n"])
def test_a_plain_table_is_read_once_its_columns_are_named(tmp_path, header):
    sheet = listed(tmp_path, header + "900 G1 10.5 3\n600 G2 0 4\n")
    with pytest.raises(ValueError, match=r"s0\.txt has an unknown layout.*'salmon'.*'htseq'.*format="):
        tx.read_quantifications(sheet)
    x = tx.read_quantifications(sheet, format=["_", "id", "count"])
    assert x.to_pandas()["s0"].to_dict() == {"G1": 10.5, "G2": 0}


@pytest.mark.parametrize(
    ("text", "format", "message"),
    [
        ("gene length\nG1 900\n", None, "unknown layout"),
        ("gene a b\nG1 1 2\nG2 NA 3\nG3 4 5\n", None, "unknown layout"),
        ("Geneid Chr Start End Strand Length a b\nG1 1 1 9 + 9 1 2\n", None, "several samples"),
        ("G1 10\n", "salmon", "lacks salmon's column 'Name'"),
        ("G1 10\n", "star", "2 columns, but 4"),
        ("G1 10\n", "stringtie", "choose from"),
        ("G1 10\n", ["id", "_"], "needs 'id' and 'count'"),
        (salmon([700], ["10,000"]), None, "decimals or thousands"),
        (salmon([-1], [10]), None, "'-1' for 'T0', which is not a length"),
    ],
)
def test_refusals(tmp_path, text, format, message):
    with pytest.raises(ValueError, match=message):
        tx.read_quantifications(listed(tmp_path, text), format=format)


def test_decimal_commas(tmp_path):
    x = tx.read_quantifications(listed(tmp_path, salmon([700, 800], ["10,500", "1200,250"])))
    assert x.values.ravel().tolist() == [10.5, 1200.25]


@pytest.mark.parametrize(
    "text",
    [
        '"","target_id","ens_gene","ext_gene"\n"1","T0","G1","A"\n"2","T1","G1","A"\n"3","T2","G2","B"\n',
        ",tx,symbol\n0,T0,G1\n1,T1,G1\n2,T2,G2\n",
        "Gene name,Transcript type,Transcript stable ID,Gene stable ID\nA,x,T0,G1\nA,x,T1,G1\nB,x,T2,G2\n",
        "G1,T0\nG1,T1\nG2,T2\n",
    ],
    ids=["R", "pandas", "BioMart", "RSEM"],
)
def test_a_maps_columns_are_found(tmp_path, text):
    (path := tmp_path / "map.csv").write_text(text)
    sheet = listed(tmp_path, salmon([700, 400, 400], [10, 5, 7]))
    for source in (path, pd.read_csv(path, header=None if text.startswith("G1") else 0)):
        x = tx.read_quantifications(sheet, transcripts=source)
        assert x.to_pandas()["s0"].to_dict() == {"G1": 15, "G2": 7}


def test_length_scaling_by_its_definition(tmp_path):
    # G has 1 read a base in both samples, on 300 bases and then on 100. H has 1 and then 2. Z has none.
    lengths, genes = [300, 100, 100, 100], gene_map("G", "G", "H", "Z")
    sheet = listed(tmp_path, salmon(lengths, [300, 0, 100, 0]), salmon(lengths, [0, 100, 200, 0]))
    expected = np.array([[200, 200], [100, 200], [0, 0]]) * [400 / 300, 300 / 400]
    x = tx.read_quantifications(sheet, transcripts=genes)
    np.testing.assert_allclose(x, expected)
    assert x.attrs["length_scaled"]
    plain = tx.read_quantifications(sheet, transcripts=genes, length_scaling=False)
    assert plain.values.tolist() == [[300, 100], [100, 200], [0, 0]] and "length_scaled" not in plain.attrs
    assert tx.read_quantifications(sheet).values[:, 0].tolist() == [300, 0, 100, 0]
    rsem = RSEM + "G T 0 {0} {0} 0 0\nH T 0 100 {1} 0 0\nZ T 0 100 0 0 0\n"
    summed = listed(tmp_path, rsem.format(300, 100), rsem.format(100, 200))
    np.testing.assert_allclose(tx.read_quantifications(summed), expected)


def test_genes_that_switch_isoforms_are_not_selected(tmp_path):
    rng, n = np.random.default_rng(0), 2000
    lengths, molecules, texts = np.tile([3000, 1000], n), rng.lognormal(-1, 1, n), []
    for is_b in (False, True):
        long_share, level = np.full(n, 0.5), molecules.copy()
        long_share[:100] = 0.05 if is_b else 0.95
        level[100:150] *= 4 if is_b else 1
        for _ in range(4):
            each = rng.gamma(50, level / 50)[:, None] * np.column_stack([long_share, 1 - long_share])
            texts.append(salmon(lengths, rng.poisson(each.ravel() * lengths)))
    sheet = listed(tmp_path, *texts).assign(group=list("aaaabbbb"))

    def selected(**options):
        x = tx.read_quantifications(
            sheet, transcripts=gene_map(*[f"G{t // 2}" for t in range(2 * n)]), **options
        )
        return x.tdfe.decompose().tdfe.optimize_sd(CONTRAST).tdfe.select()["selected"].values

    scaled = selected()
    assert scaled[:100].sum() <= 1 and scaled[100:150].sum() >= 48
    assert selected(length_scaling=False)[:100].sum() > 90
