"""Coverage-guided fuzzing of the text readers. It needs the extra ``fuzz``, and pytest does not run it.

    python tests/fuzz_readers.py CORPUS_FOLDER -max_total_time=120

An input's first byte picks a reader, and the rest is the file. A reader must return, or raise a ValueError
of its own. Anything else is printed once and saved beside the corpus, and the run goes on.
"""

import random
import re
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris
import pandas as pd
import xarray  # noqa: F401  Imported first, so that only the package is instrumented.
from call_files import FORMATS

with atheris.instrument_imports(include=["tdfe_xr"]):
    import tdfe_xr as tx
    from tdfe_xr.downstream.enrich import _read_gmt
    from tdfe_xr.io.genomic import coverage
    from tdfe_xr.io.genomic.intervals import read_intervals, read_lengths

SALMON = "Name Length EffectiveLength TPM NumReads\nT1 900 700 1 10.5\nT2 600 400 1 5\n"
COUNTS = "gene,a,b\nG1,1,2\nG2,3,4\n"
ODD_CELLS = [
    "0",
    "-1",
    "1.5",
    "1e30",
    "1e999",
    "inf",
    "NA",
    "9" * 20,
    "\u0663",
    "\u00b2",
    '"',
    "\r",
    "\0",
    "TRUE",
    "chr",
    "start",
    "chrom",
    "sample",
    "1;2",
    "Total",
]
SEEDS = {
    "table": [
        COUNTS,
        "Title\n\nid;Length;a;b\nG1;9;1,5;2\n# note\nG2;8;NA;4\nTotal;;1,5;6\n",
        "chrom start end a\n1 0 10 1\n1 10 20 2\n",
        "Geneid Chr Start End Strand Length x/a.bam\nG1 1;1 1;50 9;60 +;+ 20 7\n",
        "#1.3\n1 2 1 1\nid sym a b\ndose -666 1 2\ng1 A 1 2\n",
        '!Sample_characteristics_ch1 "age:3"\n'
        "!series_matrix_table_begin\nID_REF a\n1 2\n!series_matrix_table_end\n",
        "[Header]\n[Sample~Methylation~Profile]\n"
        "TargetID a.AVG_Beta a.Intensity CHR MAPINFO\ncg1 0.5 9 1 5\n",
        "Protein~IDs Peptides~a LFQ~intensity~a Reverse\nP1 1 0 \nP2 2 5 +\n",
    ],
    "sheet": [
        "sample,group,dose\na,EU,1.1\nb,NA,1.10\n",
        '"group"\n"a"~"x"\n"b"~"y"\n',
        "sample,fastq_1,ok\na,1,TRUE\na,2,TRUE\nb,3,FALSE\n",
    ],
    "file sheet": ["sample,path\na,salmon\n"],
    "features": [
        "[Assay]\nIlmnID,CHR,MAPINFO\nG1,chr1,5\nG2,chr0,0\n",
        "id,chr,start,end\nG1,1,5,9\nG2,X,1,2\n",
    ],
    "depth": [COUNTS],
    "counts": [
        SALMON,
        "G1 A 1\nG2 B 2\n__no_feature  3\n",
        "N_noFeature 1 2 3\nG1 9 1 8\n",
        "gene_id effective_length expected_count\nG1 700 10.5\n",
        "gene_id gene_name unstranded stranded_first stranded_second\nG1 A 9 1 8\n",
        "Geneid Chr Start End Strand Length a\nG1 1 1 9 + 9 7\n",
    ],
    "map": ['"","target_id","ens_gene"\n"1","T1","G"\n"2","T2","G"\n'],
    "calls": [text for text in FORMATS.values() if isinstance(text, str)],
    "pooled calls": [FORMATS["report"], FORMATS["bismark"], "chr1 1 2 80\nchr1 2 3 0.5\n"],
    "track": ["chr1 0 500 1.5\nchr2 5 90 2\n", "chr1 0 50 r 0 +\n"],
    "intervals": [
        "chr start end length pileup name\nchr1 101 200 100 9 p\n",
        '1 x exon 1 9 . + . gene_id~"G";~transcript_id~"T";\n',
        "1 x gene 1 9 . + . ID=G;Name=A%3B\n",
    ],
    "lengths": ["chr1 1000\nchr2 500\n"],
    "gene sets": ["set about A B,1.0\n"],
}


def readers(folder):
    (counts := folder / "counts").write_text(COUNTS)
    (folder / "salmon").write_text(SALMON.replace(" ", "\t"))

    def listing(path):
        return pd.DataFrame({"sample": ["a"], "path": [path]})

    return {
        "table": tx.read_table,
        "sheet": lambda path: tx.read_table(counts, path),
        "file sheet": tx.read_quantifications,
        "features": lambda path: tx.read_table(counts, features=path),
        "depth": lambda path: tx.read_table(counts, depth=path),
        "counts": lambda path: tx.read_quantifications(listing(path)),
        "map": lambda path: tx.read_quantifications(listing(folder / "salmon"), transcripts=path),
        "calls": lambda path: tx.read_methylation(listing(path)),
        "pooled calls": lambda path: tx.read_methylation(listing(path), pool_strands=True),
        "track": lambda path: tx.read_coverage(listing(path)),
        "intervals": read_intervals,
        "lengths": read_lengths,
        "gene sets": _read_gmt,
    }


def mutate(data, max_size, seed):
    """Half of the time, swap or drop whole cells, which byte mutations seldom do."""
    rng = random.Random(seed)
    if rng.random() < 0.5 or len(data) < 2:
        return atheris.Mutate(data, max_size)
    pieces = re.split(rb"([\t,;\n])", data[1:])
    for _ in range(rng.randint(1, 3)):
        pieces[rng.randrange(len(pieces))] = rng.choice(
            [rng.choice(ODD_CELLS).encode(), rng.choice(pieces), b""]
        )
    return (data[:1] + b"".join(pieces))[:max_size]


def is_clear(error):
    """Whether the package raised this itself, as opposed to a library under it."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        type(error) is ValueError
        and "tdfe_xr" in Path(frame.filename).parts
        and frame.line.startswith("raise")
    )


def main(corpus, folder):
    corpus.mkdir(parents=True, exist_ok=True)
    read, names, seen = readers(folder), list(SEEDS), set()
    for choice, name in enumerate(names):
        for number, seed in enumerate(SEEDS[name]):
            text = seed.replace(" ", "\t").replace("~", " ")
            (corpus / f"seed-{choice}-{number}").write_bytes(bytes([choice]) + text.encode())
    coverage.MOST_BINS = 100_000  # allowed sizes would only use up the time
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", category=RuntimeWarning, module="tdfe_xr")

    def attempt(data):
        name = names[data[0] % len(names)] if data else names[0]
        (folder / "input").write_bytes(data[1:])
        try:
            read[name](folder / "input")
        except Exception as error:
            frames = [
                frame for frame in traceback.extract_tb(error.__traceback__) if "tdfe_xr" in frame.filename
            ]
            place = f"{Path(frames[-1].filename).stem}-{frames[-1].lineno}-{type(error).__name__}"
            if not is_clear(error) and place not in seen:
                seen.add(place)
                corpus.with_name(f"finding-{place}").write_bytes(data)
                print(f"FINDING {place}, as {name}: {str(error)[:100]}\n  {data[1:]!r}", flush=True)

    atheris.Setup([*sys.argv, "-max_len=400", "-timeout=10"], attempt, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
