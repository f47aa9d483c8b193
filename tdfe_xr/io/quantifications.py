"""One file of gene or transcript counts a sample, as one matrix."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io import cells as text
from tdfe_xr.io.columns import SUMMARY_ROWS, is_annotation
from tdfe_xr.io.grid import read_grid
from tdfe_xr.io.sheets import Sheet, plain_name, read_file_sheet
from tdfe_xr.io.tables import join_features, without_versions
from tdfe_xr.messages import check_choice, listing, progress, warn
from tdfe_xr.steps.matrix import from_matrix

_STRANDEDNESS = ("unstranded", "forward", "reverse")  # the order of STAR's columns
_COUNT_COLUMNS = {"numreads": "salmon", "estcounts": "kallisto"}
_WHOLE_COUNT = r"[0-9]+(?:\.0)?|[0-9.]+[eE]\+?[0-9]+|[0-9]{1,3}(?:,[0-9]{3})+"
_FILES_IN_FOLDER = ("quant.sf", "quant.sf.gz", "abundance.tsv", "abundance.tsv.gz", "ReadsPerGene.out.tab")
_STRANDED_SHARE = 0.8  # of the stranded counts on one strand, from which a library is stranded
_UNSTRANDED_SHARE = 0.6  # and up to which it clearly is not


def read_quantifications(
    sheet: Sheet,
    features: Sheet | None = None,
    *,
    transcripts: Sheet | None = None,
    strandedness: str | None = None,
) -> xr.DataArray:
    """Read the output of htseq-count, STAR, salmon or kallisto, one file a sample.

    Parameters
    ----------
    sheet
        A sample sheet with a column ``path``: each sample's file, or for salmon, kallisto and STAR its
        folder. The program is recognised from the content, and rows are joined by id.
    features
        A table of feature annotations, as a path or a DataFrame, joined by id.
    transcripts
        A table of transcripts and their genes, in that order unless its header says otherwise.
        Counts are then summed to genes.
    strandedness
        For STAR: ``"unstranded"``, ``"forward"`` or ``"reverse"``. By default it is inferred from the
        counts, and ``"unstranded"``, which suits any library, is used unless every sample agrees.

    Returns
    -------
    xarray.DataArray
        Counts, with dimensions ``(feature, sample)``. ``attrs`` holds ``program`` and, where they apply,
        ``strandedness`` and the number of ``unmapped_transcripts``.
    """
    check_choice("strandedness", strandedness, (None, *_STRANDEDNESS))
    samples, paths = read_file_sheet(sheet)
    paths = [_file_in(path) if path.is_dir() else path for path in paths]
    program, ids, first = _read_file(paths[0])
    stack = np.empty((*first.shape, len(paths)))
    stack[..., 0] = first
    for at, path in enumerate(progress(paths[1:], "Reading counts"), 1):
        other, theirs, counts = _read_file(path)
        if other != program:
            raise ValueError(f"{paths[0]} is from {program}, but {path} is from {other}. Use one program.")
        stack[..., at] = counts if theirs.equals(ids) else counts[_rows_of(ids, theirs, paths[0], path)]

    attrs: dict[str, str | int] = {"program": program}
    if program == "STAR":
        attrs["strandedness"] = strandedness = _choose_strand(stack.sum(axis=0), samples.index, strandedness)
    elif strandedness is not None:
        raise ValueError(
            f"strandedness= picks a column of STAR's output, but these files are from {program}."
        )
    values = stack[:, _STRANDEDNESS.index(strandedness or "unstranded")]
    if transcripts is not None:
        ids, values, attrs["unmapped_transcripts"] = _sum_to_genes(ids, values, transcripts)
    notes = pd.DataFrame(index=ids)
    values = np.ascontiguousarray(values, dtype=np.int64 if text.is_whole(values) else float)
    notes = notes if features is None else join_features(notes, features)
    return from_matrix(values, samples, notes).assign_attrs(attrs)


def _file_in(folder: Path) -> Path:
    for name in _FILES_IN_FOLDER:
        if (folder / name).is_file():
            return folder / name
    raise ValueError(
        f"The folder {folder} has none of {listing(_FILES_IN_FOLDER)}. Give the file's own path."
    )


def _read_file(path: Path) -> tuple[str, pd.Index, np.ndarray]:
    """The program that wrote a file, its ids, and its counts: one column, or STAR's three."""
    grid = read_grid(path, may_be_numbers=lambda name: False)
    names = [plain_name(name) for name in grid.header]
    key, numeric = 0, [at for at, name in enumerate(names) if name in _COUNT_COLUMNS]
    if numeric:
        program = _COUNT_COLUMNS[names[numeric[0]]]
        key = next((at for at, name in enumerate(names) if name in ("name", "targetid")), 0)
    else:
        if text.is_number(grid.header[-1]) or (names[0] and not is_annotation(grid.header[0])):
            grid.demote_header()
        is_star = len(names) == 4 and text.matches(grid.columns[0], "N_noFeature").any()
        program, numeric = ("STAR", [1, 2, 3]) if is_star else ("htseq-count", [len(names) - 1])
        # htseq-count may put attributes, such as gene names, between the id and the count.
        extra = [] if is_star else grid.columns[1:-1]
        if len(names) < 2 or any(text.matches(cells, text.PLAIN_NUMBER).all() for cells in extra):
            raise ValueError(
                f"{path} is not from htseq-count, STAR, salmon or kallisto: it has {len(names)} columns and "
                "none of their headings or summary rows. Read a table of several samples with read_table."
            )
    grid.take(~text.matches(grid.columns[key], SUMMARY_ROWS))
    ids = pd.Index(text.to_labels(grid.columns[key]), dtype=object)
    if not len(ids):
        raise ValueError(f"{path} has no counts. Run {program} again.")
    if ids.has_duplicates:
        raise ValueError(
            f"{path} lists {listing(ids[ids.duplicated()], 3)} twice. Give each feature one row."
        )
    counts = text.to_matrix([text.to_numbers(grid.columns[at], ".")[0] for at in numeric])
    wrong = ~(np.isfinite(counts) & (counts >= 0))
    if program not in _COUNT_COLUMNS.values():
        # A spreadsheet's 1.000 for a thousand would pass for 1.
        wrong |= np.column_stack([~text.matches(grid.columns[at], _WHOLE_COUNT) for at in numeric])
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"{path} has {grid.columns[numeric[column]][row].as_py()!r} for {ids[row]!r}, which is not a "
            f"count. Use the file as {program} wrote it."
        )
    return program, ids, counts


def _rows_of(ids: pd.Index, theirs: pd.Index, first: Path, path: Path) -> np.ndarray:
    """Where a file has each id. These programs list every feature, so a gap is never a zero."""
    if len(odd := ids.symmetric_difference(theirs)):
        raise ValueError(
            f"{first} and {path} list different features: {len(odd)} are in only one, such as "
            f"{listing(odd[:3])}. Count all samples with one annotation, and check that no file is cut short."
        )
    return theirs.get_indexer(ids)


def _choose_strand(totals: np.ndarray, samples: pd.Index, stated: str | None) -> str:
    """Which of STAR's columns to take, given their 3 x samples totals."""
    stranded = totals[1] + totals[2]
    forward = np.divide(totals[1], stranded, out=np.full(len(samples), 0.5), where=stranded > 0)
    shares = {"forward": forward, "reverse": 1 - forward}
    if stated in shares and (low := shares[stated] < _UNSTRANDED_SHARE).any():
        warn(
            f"strandedness={stated!r} keeps as little as {shares[stated].min():.0%} of the reads of "
            f"{listing(samples[low])}. Check the library's protocol."
        )
    if stated is not None:
        return stated
    for name, share in shares.items():
        if (share >= _STRANDED_SHARE).all():
            return name
    if (np.maximum(forward, 1 - forward) > _UNSTRANDED_SHARE).any():
        warn(
            f"The strandedness is unclear: the forward strand has {forward.min():.0%} of the reads in "
            f"{samples[forward.argmin()]!r} and {forward.max():.0%} in {samples[forward.argmax()]!r}. "
            "Unstranded counts are used; pass strandedness= to choose."
        )
    return "unstranded"


def _read_map(source: Sheet) -> tuple[str, pd.Series]:
    """The name of a transcript map, and its genes indexed by transcript."""
    if isinstance(source, pd.DataFrame):
        where = "the transcript map"
        table = source if pd.api.types.is_integer_dtype(source.index) else source.reset_index()
        names, columns = list(table.columns), [column for _, column in table.items()]
    else:
        where, grid = str(source), read_grid(source)
        names = grid.header
        grid.demote_header()  # a header, if there is one, matches no transcript
        columns = [text.to_labels(cells, text.matches(cells, "")) for cells in grid.columns]
    if len(columns) < 2:
        raise ValueError(f"A transcript map needs a column of transcripts and one of genes; {where} has one.")
    plain = [plain_name(name) for name in names]
    key = next((at for at, name in enumerate(plain) if name.startswith(("tx", "transcript", "target"))), 0)
    others = [at for at in range(len(plain)) if at != key]
    gene = next((at for at in others if plain[at] in ("gene", "geneid", "genestableid")), others[0])
    pairs = pd.DataFrame({"transcript": columns[key], "gene": columns[gene]}).dropna().astype(str)
    return where, pairs.set_index("transcript")["gene"]


def _sum_to_genes(ids: pd.Index, values: np.ndarray, source: Sheet) -> tuple[pd.Index, np.ndarray, int]:
    where, genes = _read_map(source)
    if not ids.isin(genes.index).all():
        # GENCODE's FASTA names run on after a bar.
        ids = without_versions(ids.str.replace(r"^(ENS[^|]*)\|.*", r"\1", regex=True))
        genes.index = without_versions(genes.index)
    genes = genes[genes.index.isin(ids)]
    genes = genes[~pd.MultiIndex.from_arrays([genes.index, genes]).duplicated()]
    if genes.empty:
        raise ValueError(
            f"None of the transcripts, such as {listing(ids[:3])}, is in {where}. "
            "Give it the transcripts of the same release in its first column, and their genes in its second."
        )
    if genes.index.has_duplicates:
        repeated = genes.index[genes.index.duplicated()].unique()
        raise ValueError(
            f"There are two genes for {listing(repeated, 3)} in {where}. Give each transcript one."
        )
    codes, names = pd.factorize(genes.reindex(ids))
    if (unmapped := codes < 0).any():
        share = values[unmapped].sum() / (values.sum() or 1)
        warn(
            f"{unmapped.sum()} of {len(ids)} transcripts, with {share:.1%} of the reads, are not in {where} "
            f"and are left out: {listing(ids[unmapped], 3)}. Use the map of the index's own release."
        )
    sums = [np.bincount(codes[~unmapped], column, len(names)) for column in values[~unmapped].T]
    return pd.Index(names, dtype=object, name=schema.FEATURE), np.column_stack(sums), int(unmapped.sum())
