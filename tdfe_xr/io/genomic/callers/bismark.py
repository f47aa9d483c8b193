"""Bismark's coverage files and cytosine reports, and MethylDackel's zero-based form of the former.

https://felixkrueger.github.io/Bismark/bismark/methylation_extraction/
https://github.com/dpryan79/MethylDackel#single-cytosine-methylation-metrics-extraction
"""

from tdfe_xr.io.genomic.bed_like import BedLike
from tdfe_xr.io.genomic.callers.layout import counts_explain, fixed, lists_sites

_COVERAGE = "chrom start end _ methylated unmethylated"


def _has_counts(file: BedLike) -> bool:
    return file.width == 6 and lists_sites(file, 0) and file.is_numeric(3) and counts_explain(file, 3, 4, 5)


def _is_merged(file: BedLike) -> bool:
    # Merged CpGs run from C to G, one-based. Only their six decimals tell them from zero-based sites.
    return (
        _has_counts(file)
        and bool((file.interval_widths() == 1).all())
        and file.holds(3, r"\d+[.,]\d{6}")
        and not (file.numbers(1).diff() == 1).any()
    )


def _is_report(file: BedLike) -> bool:
    # --ffs adds three columns of longer contexts.
    return (
        7 <= file.width <= 10
        and file.holds(2, "[+-]")
        and file.is_numeric(3, 4)
        and file.holds(5, "CG|CHG|CHH|CpG")
    )


COVERAGE = fixed(
    lambda file: _has_counts(file) and (file.interval_widths() == 0).all(), _COVERAGE, one_based=True
)
MERGED = fixed(_is_merged, _COVERAGE, one_based=True, merged=True)
ZERO_BASED = fixed(lambda file: _has_counts(file) and lists_sites(file), _COVERAGE)
REPORT = fixed(_is_report, "chrom start strand methylated unmethylated context", one_based=True)
