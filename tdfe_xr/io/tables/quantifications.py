"""One file of gene or transcript counts a sample, as one matrix."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.io import parsing
from tdfe_xr.io.formats import layout_of
from tdfe_xr.io.positions import with_positions
from tdfe_xr.io.raw_table import RawTable, read_raw_table
from tdfe_xr.io.registry import COUNT_FILES
from tdfe_xr.io.sheets import Sheet, read_file_sheet
from tdfe_xr.io.tables.columns import SUMMARY_ROWS
from tdfe_xr.io.tables.count_files import Layout, from_columns
from tdfe_xr.io.tables.features import join_features
from tdfe_xr.io.tables.transcripts import genes_of, length_scaled, sum_by_gene
from tdfe_xr.messages import check_choice, listing, progress, warn
from tdfe_xr.steps.labelled.matrix import from_matrix
from tdfe_xr.steps.stored.warned import keeps_warnings

_STRANDEDNESS = ("unstranded", "forward", "reverse")  # the order of STAR's columns
_WHOLE_COUNT = r"[0-9]+(?:\.0)?|[0-9.]+[eE]\+?[0-9]+|[0-9]{1,3}(?:,[0-9]{3})+"
_FILES_IN_FOLDER = ("quant.sf", "quant.sf.gz", "abundance.tsv", "abundance.tsv.gz", "ReadsPerGene.out.tab")
_STRANDED_SHARE = 0.8  # of the stranded counts on one strand, from which a library is stranded
_UNSTRANDED_SHARE = 0.6  # and up to which it clearly is not


@keeps_warnings()
def read_quantifications(
    sheet: Sheet,
    features: Sheet | None = None,
    *,
    format: str | Sequence[str] | None = None,
    transcripts: Sheet | None = None,
    length_scaling: bool = True,
    strandedness: str | None = None,
) -> xr.DataArray:
    """Read one count file a sample: from htseq-count, featureCounts, STAR, GDC, salmon, kallisto or RSEM.

    Parameters
    ----------
    sheet
        A sample sheet with a column ``path``: each sample's file, or for salmon, kallisto and STAR its
        folder. The program is recognised from the content, and rows are joined by id.
    features
        A table of feature annotations, as a path or a DataFrame, joined by id.
    format
        The format of every file, such as ``"rsem"``, or the columns of a plain table from left to right,
        such as ``["id", "_", "count"]``. By default a file whose content does not settle it is refused.
    transcripts
        A table of transcripts and their genes. Counts are then summed to genes.
    length_scaling
        Correct sums of transcripts, RSEM's genes included, for each gene's length in each sample, as
        tximport's ``lengthScaledTPM`` does. A switch to a longer isoform then does not pass for more
        expression. Turn it off for 3'-tagged libraries, whose reads do not grow with length.
    strandedness
        For STAR and GDC: ``"unstranded"``, ``"forward"`` or ``"reverse"``. By default it is inferred from the
        counts, and ``"unstranded"``, which suits any library, is used unless every sample agrees.

    Returns
    -------
    xarray.DataArray
        Counts, with dimensions ``(feature, sample)``. ``attrs`` holds ``program`` and, where they apply,
        ``strandedness``, ``length_scaled`` and the number of ``unmapped_transcripts``.
    """
    check_choice("strandedness", strandedness, (None, *_STRANDEDNESS))
    samples, paths = read_file_sheet(sheet)
    paths = [_file_in(path) if path.is_dir() else path for path in paths]
    layout, notes, numbers = _read_file(paths[0], format, annotated=True)
    stack = np.empty((*numbers.shape, len(paths)))
    stack[..., 0] = numbers
    for at, path in enumerate(progress(paths[1:], "Reading counts"), 1):
        other, rows, numbers = _read_file(path, format)
        if other.program != layout.program:
            raise ValueError(
                f"{paths[0]} is from {layout.program}, but {path} is from {other.program}. Use one program."
            )
        stack[..., at] = numbers[_rows_of(notes.index, rows.index, paths[0], path)]

    attrs: dict[str, str | int] = {"program": layout.program}
    if len(layout.counts) > 1:
        attrs["strandedness"] = strandedness = _choose_strand(stack.sum(axis=0), samples.index, strandedness)
    elif strandedness is not None:
        raise ValueError(
            f"strandedness= picks a column of STAR's or GDC's files, but these are from {layout.program}."
        )
    values = stack[:, _STRANDEDNESS.index(strandedness or "unstranded")]
    is_summed = transcripts is not None or layout.sums_transcripts
    abundance = None
    if length_scaling and is_summed and layout.length is not None:
        # RSEM gives a transcript that is shorter than the fragments a length of 0.
        abundance = values / np.maximum(stack[:, -1], 1)
    if transcripts is not None:
        genes = genes_of(notes.index, values, transcripts)
        attrs["unmapped_transcripts"] = int(genes.isna().sum())
        notes = pd.DataFrame(index=pd.Index(genes.dropna().unique(), dtype=object, name=schema.FEATURE))
        values = sum_by_gene(values, genes)
        abundance = None if abundance is None else sum_by_gene(abundance, genes)
    if abundance is not None:
        values, attrs["length_scaled"] = length_scaled(values, abundance), True
    values = np.ascontiguousarray(values, dtype=np.int64 if parsing.is_whole(values) else float)
    notes = notes if features is None else join_features(notes, features)
    return from_matrix(values, samples, notes).assign_attrs(attrs)


def _file_in(folder: Path) -> Path:
    for name in _FILES_IN_FOLDER:
        if (folder / name).is_file():
            return folder / name
    raise ValueError(
        f"The folder {folder} has none of {listing(_FILES_IN_FOLDER)}. Give the file's own path."
    )


def _read_file(
    path: Path, format: str | Sequence[str] | None, annotated: bool = False
) -> tuple[Layout, pd.DataFrame, np.ndarray]:
    """A file's layout, its features by id, and its columns of counts followed by any length."""
    raw = read_raw_table(path, may_be_numbers=lambda name: False)
    if format is None or isinstance(format, str):
        remedy = "For a plain table, list its columns, as in format=['id', '_', 'count']. Read a table of "
        layout = layout_of(COUNT_FILES, raw, format, remedy + "several samples with read_table.")
    else:
        layout = from_columns(raw, format)
    if (needed := max(layout.ids, *layout.counts, layout.length or 0) + 1) > len(raw.header):
        raise ValueError(f"{path} has {len(raw.header)} columns, but {needed} are needed. Check its format.")
    if not layout.has_header:
        raw.demote_header()
    raw.take(~parsing.matches(raw.columns[layout.ids], SUMMARY_ROWS))
    ids = pd.Index(parsing.to_labels(raw.columns[layout.ids]), dtype=object, name=raw.header[layout.ids])
    if not len(ids):
        raise ValueError(f"{path} has no counts. Count the sample again.")
    if ids.has_duplicates:
        raise ValueError(
            f"{path} lists {listing(ids[ids.duplicated()].unique(), 3)} twice. Give each feature one row."
        )
    names = {at: raw.header[at] for at in layout.annotations if annotated}
    notes = {name: parsing.to_annotation(name, raw.columns[at], genes=True) for at, name in names.items()}
    features = pd.DataFrame(notes, index=range(len(ids))).set_axis(ids)
    return layout, with_positions(features, None, path, bed_like=False), _numbers(raw, layout, ids)


def _numbers(raw: RawTable, layout: Layout, ids: pd.Index) -> np.ndarray:
    columns = [raw.columns[at] for at in (*layout.counts, layout.length) if at is not None]
    decimal = "."
    if not layout.whole:
        others = [at for at in range(len(raw.columns)) if at != layout.ids and at not in layout.annotations]
        decimal, doubt = parsing.find_decimal([raw.columns[at] for at in others])
        if doubt and decimal == ",":
            raise ValueError(
                f"In {raw.path}, the comma in {doubt} may set off decimals or thousands. "
                "Use the file as its program wrote it."
            )
    numbers = parsing.to_matrix([parsing.to_numbers(column, decimal)[0] for column in columns])
    wrong = ~((numbers >= 0) & (numbers < 2**53))
    if layout.whole:
        # A spreadsheet's 1.000 for a thousand would pass for 1.
        wrong |= np.column_stack([~parsing.matches(column, _WHOLE_COUNT) for column in columns])
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"{raw.path} has {columns[column][row].as_py()!r} for {ids[row]!r}, which is not a "
            f"{'count' if column < len(layout.counts) else 'length'} as {layout.program} writes it. Use the "
            "program's own file, or list the columns of a plain table in format=."
        )
    return numbers


def _rows_of(ids: pd.Index, theirs: pd.Index, first: Path, path: Path) -> np.ndarray | slice:
    """Where a file has each id. These programs list every feature, so a gap is never a zero."""
    if theirs.equals(ids):
        return slice(None)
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
