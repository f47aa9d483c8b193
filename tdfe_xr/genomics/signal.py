"""A per-feature result as a track for a genome browser."""

from collections.abc import Iterator, Mapping
from itertools import chain, repeat
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import xarray as xr
from xopen import xopen

from tdfe_xr import schema
from tdfe_xr.genomics.loci import BLOCK, Sites
from tdfe_xr.io.chromosomes import POSITION_BITS, POSITION_MASK, run_starts
from tdfe_xr.io.files import PathLike, staged
from tdfe_xr.io.genomic.intervals import describe, read_lengths
from tdfe_xr.messages import check_choice, listing, require
from tdfe_xr.steps.stored import state

_BIGWIG, _BEDGRAPH = (".bw", ".bigwig"), (".bedgraph", ".bg", ".bdg")
Block = tuple[str, np.ndarray, np.ndarray, np.ndarray]


def to_track(
    fit: xr.Dataset,
    path: PathLike,
    value: str = schema.EFFECT,
    *,
    chrom_sizes: PathLike | Mapping[str, int] | None = None,
) -> None:
    """Write each tested feature's effect, or another statistic, as bedGraph or bigWig.

    Neither format allows overlaps, so a feature starts where those before it end. The file appears whole
    or not at all.

    Parameters
    ----------
    fit
        The result of `optimize_sd` or `select`, with ``chrom``, ``start`` and ``end``.
    path
        The file to write or replace. ``.bedGraph``, ``.bg`` or ``.bdg``, with or without ``.gz``, gives
        bedGraph. ``.bw`` or ``.bigWig`` gives bigWig, and needs the extra ``bigwig``.
    value
        The statistic, such as ``"zscore"`` or ``"neg_log10_p"``.
    chrom_sizes
        The lengths that a bigWig states, as a mapping or a chrom.sizes file. By default a chromosome ends
        with its last tested feature, which browsers accept.
    """
    state.after(fit, schema.OPTIMIZE_SD)
    check_choice(
        "value", value, [name for name in schema.STATISTICS if name in fit and name not in schema.FLAGS]
    )
    path = Path(path).expanduser()
    is_bigwig = path.name.lower().endswith(_BIGWIG)
    if not (is_bigwig or path.name.lower().removesuffix(".gz").endswith(_BEDGRAPH)):
        raise ValueError(f"The name of {path} must end in one of {listing(_BEDGRAPH + _BIGWIG)}.")
    sites = Sites.of(fit, np.isfinite(fit.variables[value].values))
    if not len(sites):
        raise ValueError("No tested feature has a position, so there is nothing to write.")
    heads = run_starts(sites.starts >> POSITION_BITS)
    codes = sites.starts[heads] >> POSITION_BITS
    reach = np.maximum.reduceat(sites.ends(), heads)
    if chrom_sizes is not None:
        sites.genome.add_lengths(read_lengths(chrom_sizes), describe(chrom_sizes))
        sites.genome.check_ends(reach, "The result")
    names = [sites.genome.names[code] for code in codes]
    if spaced := [name for name in names if len(name.split()) != 1 or '"' in name]:
        raise ValueError(
            f"A track cannot name the chromosome {listing(spaced)}. Rename it, in one plain word."
        )
    spans = dict(zip(names, map(range, heads, [*heads[1:], len(sites)]), strict=True))
    blocks = _blocks(sites, sites.column(fit, value), spans)
    with staged(path) as new:
        if not is_bigwig:
            return _write_bedgraph(new, blocks)
        lengths = map(sites.genome.lengths.get, codes.tolist(), (reach & POSITION_MASK).tolist())
        rows = (zip(repeat(name), *(column.tolist() for column in columns)) for name, *columns in blocks)
        writer = require("pybigtools", "bigwig").open(str(new.with_name("track.bw")), "w")
        writer.write(dict(zip(names, lengths, strict=True)), chain.from_iterable(rows))
        new.with_name("track.bw").replace(new)  # pybigtools goes by the ending


def _blocks(sites: Sites, values: np.ndarray, spans: dict[str, range]) -> Iterator[Block]:
    """Chromosomes come in the order of their names as text, which UCSC's tools expect."""
    for name, span in sorted(spans.items()):
        reach = 0
        for block in (slice(at, min(at + BLOCK, span.stop)) for at in span[::BLOCK]):
            ends = sites.ends(block) & POSITION_MASK
            reached = np.maximum.accumulate(np.append(reach, ends))
            starts, reach = np.maximum(sites.starts[block] & POSITION_MASK, reached[:-1]), reached[-1]
            left = starts < ends
            yield name, starts[left], ends[left], values[block][left]


def _write_bedgraph(path: Path, blocks: Iterator[Block]) -> None:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with xopen(path, "wb", threads=0) as stream:
        for name, starts, ends, values in blocks:
            columns = [pa.repeat(name, len(starts)), starts, ends, values.astype(np.float32)]
            pyarrow.csv.write_csv(pa.table(columns, names=[*schema.POSITION, "value"]), stream, options)
