"""Chromosomes: matching their names, checking their lengths, and positions as single integers."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tdfe_xr import schema

# A locus is a chromosome's code and a position in one int64, so one sort or search covers the genome.
POSITION_BITS = 40
POSITION_MASK = (1 << POSITION_BITS) - 1
_MITOCHONDRION = "MT"


def chrom_key(name: Any) -> str:
    """What the spellings of a chromosome share: ``chr1`` and ``1``, or ``chrM`` and ``MT``."""
    key = str(name).strip().upper().removeprefix("CHR")
    return _MITOCHONDRION if key == "M" else key


def _is_main(key: str) -> bool:
    return key.isdecimal() or key in ("X", "Y")


def _natural_order(key: str) -> tuple[Any, ...]:
    parts = [float(part) if part.isdecimal() else part for part in re.split(r"(\d+)", key)]
    return not _is_main(key), key != _MITOCHONDRION, parts


class Genome:
    """The chromosomes met so far. Each has a code, its first spelling and perhaps a length."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.lengths: dict[int, int] = {}
        self._codes: dict[str, int] = {}
        self._sources: dict[int, str] = {}

    def codes(self, names: Iterable[Any]) -> np.ndarray:
        """The code of each name; a new chromosome gets the next one."""
        codes = []
        for name in names:
            codes.append(self._codes.setdefault(chrom_key(name), len(self.names)))
            if codes[-1] == len(self.names):
                self.names.append(str(name).strip())
        return np.array(codes, dtype=np.int64)

    def origins(self, chrom: Any) -> np.ndarray:
        """The locus of position 0 on each of these chromosomes; add a position to get its locus."""
        chrom = pd.Categorical(chrom)
        return (self.codes(chrom.categories) << POSITION_BITS)[chrom.codes]

    def spans(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The loci where a table's intervals start and end."""
        origins = self.origins(table[schema.CHROM])
        return origins + table[schema.START].to_numpy(), origins + table[schema.END].to_numpy()

    def add_lengths(self, lengths: Mapping[str, int], source: Any) -> None:
        """Record a file's chromosome lengths, and refuse those of another assembly."""
        for code, (name, length) in zip(self.codes(lengths).tolist(), lengths.items(), strict=True):
            known = self.lengths.setdefault(code, length)
            self._sources.setdefault(code, str(source))
            # hg19 and GRCh37 are one assembly but for two bases of the mitochondrion.
            if known != length and chrom_key(name) != _MITOCHONDRION:
                raise ValueError(
                    f"{name} is {known:,} bases long in {self._sources[code]} and {length:,} in {source}, so "
                    "they come from different assemblies. Align or lift over all files to the same one."
                )
            self.lengths[code] = max(known, length)

    def check_ends(self, ends: np.ndarray, source: Any) -> None:
        """Refuse loci past the end of a chromosome whose length is known."""
        limits = np.full(len(self.names), POSITION_MASK)
        limits[list(self.lengths)] = list(self.lengths.values())
        if (beyond := (ends & POSITION_MASK) > limits[ends >> POSITION_BITS]).any():
            code, end = divmod(int(ends[beyond][0]), 1 << POSITION_BITS)
            raise ValueError(
                f"{source} reaches {self.names[code]}:{end:,}, but that chromosome is {self.lengths[code]:,} "
                f"bases long in {self._sources[code]}. Use files of one assembly, clipped to its chromosomes."
            )

    def order(self) -> np.ndarray:
        """The codes in the order 1, 2, ..., 10, ..., X, Y, MT and then the rest."""
        return np.array([self._codes[key] for key in sorted(self._codes, key=_natural_order)], dtype=np.int64)

    def table(self, starts: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
        """Loci as ``chrom``, ``start`` and ``end``, with or without "chr" as in the first file."""
        codes, order = starts >> POSITION_BITS, self.order()
        order = order[np.bincount(codes, minlength=len(order))[order] > 0]
        ranks = np.zeros(len(self.names), np.int32)
        ranks[order] = np.arange(len(order))
        keys = list(self._codes)
        prefix = next((self.names[code][: -len(key)] for code, key in enumerate(keys) if _is_main(key)), "")
        names = [prefix + keys[code] if _is_main(keys[code]) else self.names[code] for code in order]
        columns = {
            schema.CHROM: pd.Categorical.from_codes(ranks[codes], names),
            schema.START: starts & POSITION_MASK,
            schema.END: ends & POSITION_MASK,
        }
        return pd.DataFrame(columns, copy=False)


def run_starts(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    first = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=first[1:])
    return np.flatnonzero(first)


def merge_spans(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted, separate spans that cover the same loci as these."""
    order = np.argsort(starts, kind="stable")
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    breaks = starts[1:] >= reach[:-1]
    return starts[np.r_[True, breaks]], reach[np.r_[breaks, True]]
