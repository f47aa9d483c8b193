"""One sample's methylation calls, from any of the callers' formats."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_BITS, Genome, run_starts
from tdfe_xr.io.files import PathLike
from tdfe_xr.io.formats import layout_of
from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers import plain
from tdfe_xr.io.genomic.callers.bedmethyl import modification_of
from tdfe_xr.io.genomic.callers.layout import FIELD_TYPES, WIDEST_SITE, Layout
from tdfe_xr.io.registry import CALLS
from tdfe_xr.messages import listing

# Some formats give the reference's base, which is a G for a cytosine on the reverse strand.
_STRANDS = {"+": 1, "F": 1, "C": 1, "-": -1, "R": -1, "G": -1}
_REMEDY = "For a plain table, list its columns, as in format=['chrom', 'pos', 'methylated', 'unmethylated']."


@dataclass
class Calls:
    """A file's covered sites, in the order of their loci. Without read counts, each has a depth of 1."""

    loci: np.ndarray
    methylated: np.ndarray
    depth: np.ndarray
    strand: np.ndarray  # 1 forward or both, -1 reverse, 0 not stated
    width: int
    merged: bool
    has_depth: bool


def read_calls(
    path: PathLike, genome: Genome, context: str, modification: str, format: str | Sequence[str] | None
) -> Calls:
    """Read the sites of one context and one modification. A bedGraph's values are left unscaled."""
    file = BedLike(path)
    if format is None or isinstance(format, str):
        form = layout_of(CALLS, file, format, _REMEDY)
    else:
        form = plain.from_columns(format)
    wanted = {"context": context, "modification": modification_of(modification)}
    for field, defaults in {"context": ("CG", "all"), "modification": ("m",)}.items():
        if field not in form.places and wanted[field] not in defaults:
            raise ValueError(f"{path} does not state each site's {field}. Leave out {field}= to read it all.")
    wanted = {field: label for field, label in wanted.items() if field in form.places and label != "all"}
    label_of: dict[str, Callable[[str], str]] = {"context": form.context_of, "modification": modification_of}
    columns = {field: (place, FIELD_TYPES[field]) for field, place in form.places.items()}
    parts, widths, found = [], set(), {field: set[str]() for field in wanted}
    for rows in file.blocks(columns):
        for field, label in wanted.items():
            labels = {text: label_of[field](text) for text in rows[field].cat.categories}
            found[field].update(labels.values())
            others = [text for text in labels if labels[text] != label]
            rows = rows[~rows[field].isin(others)] if others else rows
        if len(rows):
            *arrays, width = _block_calls(rows, form, genome, path)
            parts.append(arrays)
            widths.add(width)
    if not parts:
        raise _no_sites(path, wanted, found)
    loci, methylated, depth, strand = map(np.concatenate, zip(*parts, strict=True))
    if not (loci[1:] > loci[:-1]).all():
        order = np.lexsort((-depth, loci)) if form.repeats_sites else np.argsort(loci, kind="stable")
        first = run_starts(loci[order])
        if len(first) < len(loci) and not form.repeats_sites:
            code, start = divmod(int(loci[np.delete(order, first)[0]]), 1 << POSITION_BITS)
            raise ValueError(
                f"{path} lists {genome.names[code]}:{start + form.one_based} twice. Give each site one row."
            )
        order = order[first]
        loci, methylated, depth, strand = loci[order], methylated[order], depth[order], strand[order]
    width = min(widths)
    return Calls(loci, methylated, depth, strand, width, form.merged or width > 1, "level" not in form.places)


def _no_sites(path: PathLike, wanted: dict[str, str], found: dict[str, set[str]]) -> ValueError:
    if not any(found.values()):
        return ValueError(f"{path} has no site. Remove it from the sample sheet.")
    absent = [field for field, label in wanted.items() if label not in found[field]]
    asked = " and ".join(f"{field}={wanted[field]!r}" for field in absent or wanted)
    choices = [f"{field}= to one of {listing(sorted(found[field]))}" for field in absent or wanted]
    return ValueError(f"{path} has no site with {asked}. Set {', or '.join(choices)}.")


def _block_calls(
    rows: pd.DataFrame, form: Layout, genome: Genome, path: PathLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            site = rows.iloc[int(wrong.argmax())]
            raise ValueError(f"{path} at {site[schema.CHROM]}:{site[schema.START]}: {problem}")

    column = {name: values.to_numpy() for name, values in rows.items() if FIELD_TYPES[name] is not str}
    start = column["start"] - form.one_based
    refuse(start < 0, "this format counts positions from 1. Add 1 to each.")
    widths = column["end"] - start if "end" in column else np.ones(len(rows), np.int8)
    refuse(
        (widths < 1) | (widths > WIDEST_SITE),
        "the row is not a single site. Read regions with read_table, and signal with read_coverage.",
    )
    if "level" in column:
        methylated, depth = column["level"], np.ones(len(rows), np.int32)
        refuse((methylated < 0) | (methylated > 100), "the level is neither a fraction nor a percentage.")
    else:
        methylated, depth = _reads(column)
        refuse(
            (methylated > depth) | (methylated < 0) | (depth < 0) | (depth > np.iinfo(np.int32).max),
            "the methylated reads are not between 0 and the depth. Check the order of the columns.",
        )
    strand = ((widths > 1) | form.merged).view(np.int8)
    if "strand" in rows and not form.merged:
        signs = np.array([_STRANDS.get(text.upper(), 0) for text in rows["strand"].cat.categories], np.int8)
        strand = np.where(strand, strand, signs[rows["strand"].cat.codes])
    loci, methylated = genome.origins(rows[schema.CHROM]) + start, methylated.astype(np.float32)
    covered = (depth > 0) & ~np.isnan(methylated)
    keep = slice(None) if covered.all() else covered
    return loci[keep], methylated[keep], depth[keep].astype(np.int32), strand[keep], int(widths.min())


def _reads(column: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The methylated reads and the depth, from whichever two measures a format gives."""
    if "depth" in column:
        depth = column["depth"]
    elif "effective_depth" in column:
        depth = np.rint(np.nan_to_num(column["effective_depth"]))
    else:
        depth = column["methylated"] + column["unmethylated"] + column.get("other", 0)
    if "methylated" in column:
        return column["methylated"], depth
    fraction = column["fraction"] if "fraction" in column else column["percent"] / 100
    with np.errstate(over="ignore", invalid="ignore"):  # the caller refuses what is out of range
        return np.rint(depth * fraction), depth
