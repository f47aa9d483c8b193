"""One sample's methylation calls, from any of the callers' formats."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tdfe_xr import schema
from tdfe_xr.io.chromosomes import POSITION_BITS, Genome, run_starts
from tdfe_xr.io.positions import CHROM_NAMES
from tdfe_xr.io.records import Head, find_column, read_blocks, read_head
from tdfe_xr.io.text import PathLike
from tdfe_xr.messages import listing

CONTEXTS = ("CG", "CHG", "CHH", "all")
_STRANDS = {"+": 1, "F": 1, "-": -1, "R": -1}
_SYNONYMS = {"5mc": "m", "c": "m", "5hmc": "h", "6ma": "a", "cpg": "cg"}
_WIDEST_SITE = 3  # both strands of a CHG
_TYPES = {"chrom": str, "strand": str, "context": str, "modification": str, "percent": float, "level": float}
_HEADERS = {
    "chrom": CHROM_NAMES,
    "start": ("pos", "base", "position", "start"),
    "strand": ("strand",),
    "depth": ("n", "coverage"),
    "methylated": ("x", "numcs"),
    "percent": ("freqc",),
}


@dataclass(frozen=True)
class Format:
    """Where a format keeps each field."""

    places: dict[str, int]
    one_based: bool = False
    merged: bool = False  # each row is known to hold both strands of a CpG
    is_bedmethyl: bool = False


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


def _in_order(fields: str) -> dict[str, int]:
    return {field: place for place, field in enumerate(fields.split()) if field != "_"}


def detect_format(head: Head) -> Format:
    """Tell the formats apart by their header, their width and what their columns hold."""
    named = {
        field: place
        for field, names in _HEADERS.items()
        if (place := find_column(head.header, names)) is not None
    }
    if {"chrom", "start", "depth"} <= set(named) and {"methylated", "percent"} & set(named):
        return Format(named, one_based=True)  # DSS and methylKit
    if any("methylation counts" in line for line in head.preamble):
        raise ValueError(f"{head.path} holds depths, not levels. Run MethylDackel without --counts.")
    width = head.width
    if width in (6, 7) and set(head.texts(2)) <= {"+", "-"}:
        return Format(_in_order("chrom start strand methylated unmethylated context"), one_based=True)
    if width == 7 and {text.upper() for text in head.texts(3)} <= set(_STRANDS):
        return Format(_in_order("_ chrom start strand depth percent"), one_based=True)
    if width >= 11 and head.is_numeric(9) and head.is_numeric(10):
        return _bedmethyl(head)
    spans = (head.numbers(2) - head.numbers(1)).dropna()
    one_based = bool((spans == 0).all())
    if width == 6 and _counts_explain(head, 3, 4, 5):
        # Bismark's merged CpGs run from C to G, one-based. Only their six decimals set them apart
        # from a zero-based cytosine, as MethylDackel and Bismark's --zero_based write it.
        merged = (
            bool((spans == 1).all())
            and all(re.fullmatch(r"\d+[.,]\d{6}", text) for text in head.texts(3))
            and not (head.numbers(1).diff() == 1).any()
        )
        return Format(_in_order("chrom start end _ methylated unmethylated"), one_based or merged, merged)
    if width == 4 and head.is_numeric(3) and len(spans):
        if (spans >= 0).mean() > 0.9:
            return Format(_in_order("chrom start end level"), one_based)
        if not head.header:
            return Format(_in_order("chrom start depth methylated"), one_based=True)
    raise ValueError(
        f"{head.path} is not a Bismark coverage file or cytosine report, nor bedGraph, bedMethyl, methylKit "
        f"or DSS. Its first row is {listing(head.rows[0])}. Convert it to the columns chr, pos, N (reads) "
        "and X (methylated reads), under that header."
    )


def _counts_explain(head: Head, stated: int, methylated: int, *others: int) -> bool:
    """Whether one column is the share of the methylated reads among the counts in these columns."""
    counts = [head.numbers(place) for place in (methylated, *others)]
    level = counts[0] / sum(counts)
    wrong = ((head.numbers(stated) - 100 * level).abs() > 1) & ((head.numbers(stated) - level).abs() > 0.01)
    return all(map(head.is_numeric, (methylated, *others))) and wrong.mean() < 0.05


def _bedmethyl(head: Head) -> Format:
    places = _in_order("chrom start end modification _ strand")
    unmodified = {"unmethylated": 11} | ({"other": 15} if head.width >= 16 else {})
    if head.width >= 18 and _counts_explain(head, 10, 11, 12, 13):  # modkit
        places |= {"depth": 9, "methylated": 11}
    elif _counts_explain(head, 10, 12, *unmodified.values()):
        # modbam2bed: its coverage includes reads without a call, and its counts come in another order.
        places |= {"methylated": 12, **unmodified}
    else:  # ENCODE, whose fourth column is any name
        places |= {"depth": 9, "percent": 10}
        if not {_label(text) for text in head.texts(3)} <= {"m", "h", "a"}:
            del places["modification"]
    return Format(places, merged="methylated" in places and set(head.texts(5)) == {"."}, is_bedmethyl=True)


def _label(text: str) -> str:
    """A context or modification in one spelling. modkit may add a motif, as in ``m,CG,0``."""
    label = text.split(",")[0].lower()
    return _SYNONYMS.get(label, label)


def read_calls(path: PathLike, genome: Genome, context: str, modification: str) -> Calls:
    """Read the sites of one context and one modification. A bedGraph's values are left unscaled."""
    head = read_head(path)
    form = detect_format(head)
    filters = {"context": context, "modification": modification}
    for field, defaults in {"context": ("cg", "all"), "modification": ("m",)}.items():
        if field not in form.places and _label(filters[field]) not in defaults:
            raise ValueError(f"{path} does not state each site's {field}. Leave out {field}= to read it all.")
    filters = {field: label for field, label in filters.items() if field in form.places and label != "all"}
    columns = {field: (place, _TYPES.get(field, int)) for field, place in form.places.items()}
    parts, widths, passed_over = [], set(), set()
    for rows in read_blocks(head, columns):
        for field, label in filters.items():
            others = [text for text in rows[field].cat.categories if _label(text) != _label(label)]
            passed_over.update(others)
            rows = rows[~rows[field].isin(others)] if others else rows
        if len(rows):
            *arrays, width = _block_calls(rows, form, genome, path)
            parts.append(arrays)
            widths.add(width)
    if not parts:
        field, label = next(iter(filters.items()))
        raise ValueError(
            f"{path} has no site with {field}={label!r}. Set it to one of {listing(sorted(passed_over))}."
        )
    loci, methylated, depth, strand = map(np.concatenate, zip(*parts, strict=True))
    if not (loci[1:] > loci[:-1]).all():
        # modkit lists a site once for each motif, and again for stray calls on the other strand.
        order = np.lexsort((-depth, loci)) if form.is_bedmethyl else np.argsort(loci, kind="stable")
        first = run_starts(loci[order])
        if len(first) < len(loci) and not form.is_bedmethyl:
            code, start = divmod(int(loci[np.delete(order, first)[0]]), 1 << POSITION_BITS)
            raise ValueError(
                f"{path} lists {genome.names[code]}:{start + form.one_based} twice. Give each site one row."
            )
        order = order[first]
        loci, methylated, depth, strand = loci[order], methylated[order], depth[order], strand[order]
    width = min(widths)
    return Calls(loci, methylated, depth, strand, width, form.merged or width > 1, "level" not in form.places)


def _block_calls(
    rows: pd.DataFrame, form: Format, genome: Genome, path: PathLike
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    def refuse(wrong: np.ndarray, problem: str) -> None:
        if wrong.any():
            site = rows.iloc[int(wrong.argmax())]
            raise ValueError(f"{path} at {site[schema.CHROM]}:{site[schema.START]}: {problem}")

    column = {name: values.to_numpy() for name, values in rows.items() if _TYPES.get(name) is not str}
    start = column["start"] - form.one_based
    refuse(start < 0, "this format counts positions from 1. Add 1 to each.")
    widths = column["end"] - start if "end" in column else np.ones(len(rows), np.int8)
    refuse(
        (widths < 1) | (widths > _WIDEST_SITE),
        "the row is not a single site. Read regions with read_table, and signal with read_coverage.",
    )
    if "level" in column:
        methylated, depth = column["level"], np.ones(len(rows), np.int32)
        refuse((methylated < 0) | (methylated > 100), "the level is neither a fraction nor a percentage.")
    else:
        if "depth" in column:
            depth = column["depth"]
        else:
            depth = column["methylated"] + column["unmethylated"] + column.get("other", 0)
        methylated = (
            column["methylated"] if "methylated" in column else (depth * column["percent"] / 100).round()
        )
        refuse(
            (methylated > depth) | (methylated < 0) | (depth > np.iinfo(np.int32).max),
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
