"""Whether a selection favours a set of regions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine.threads import in_threads
from tdfe_xr.genomics.loci import Sites, require_shared, touching
from tdfe_xr.io.genomic.intervals import Intervals, read_intervals
from tdfe_xr.messages import check_choice
from tdfe_xr.steps.stored import state


def overlap(
    fit: xr.Dataset,
    regions: Intervals | Mapping[str, Intervals],
    alternative: Literal["two-sided", "greater", "less"] = "two-sided",
    *,
    format: str | None = None,
) -> pd.DataFrame:
    """Test the selection's overlap with a set of regions, such as enhancers.

    The background is the tested features, not the genome: an array's probes or a peak set favour open
    chromatin whether they are selected or not. Chance is every rotation of the selection along those
    features, in genomic order. That keeps neighbours together, both in the selection and in the set. P is
    therefore never below 1 / ``n_tested``.

    Parameters
    ----------
    fit
        The result of `select`, with ``chrom``, ``start`` and ``end``.
    regions
        A BED-like, GTF or GFF3 file, a DataFrame with ``chrom``, ``start`` and ``end``, or a mapping of
        names to such sets. A feature is inside if it shares a base with any region.
    alternative
        ``"two-sided"``, ``"greater"`` (enrichment) or ``"less"``.
    format
        As for `annotate_genes`.

    Returns
    -------
    pandas.DataFrame
        One row a set: ``selected_inside``, ``n_selected``, ``tested_inside``, ``n_tested``,
        ``fold_enrichment``, ``odds_ratio`` and ``pvalue``. ``fisher_pvalue`` takes the features as
        independent, and is far too small where neighbours are selected together.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> fit = tx.datasets.histones(4000).tdfe.decompose().tdfe.optimize_sd("group").tdfe.select()
    >>> peaks = fit.tdfe.table().query("truth")
    >>> bool(fit.tdfe.overlap(peaks)["fold_enrichment"].item() > 2)
    True
    """
    from scipy.stats import fisher_exact

    state.after(fit, schema.SELECT)
    state.check_all_features(fit, "overlap")
    check_choice("alternative", alternative, ("two-sided", "greater", "less"))
    if not isinstance(regions, Mapping):
        regions = {"regions" if isinstance(regions, pd.DataFrame) else Path(regions).name: regions}
    sites = Sites.of(fit, fit[schema.TESTED].values)
    selected = sites.column(fit, schema.SELECTED)
    n_selected, n_tested, results = int(selected.sum()), len(sites), {}
    for name, source in regions.items():
        lefts, rights = sites.genome.spans(read_intervals(source, format))
        require_shared(sites.genome, sites.starts, lefts, source)
        inside = touching(sites.starts, sites.ends(), lefts, rights)
        both, n_inside = int((inside & selected).sum()), int(inside.sum())
        counts = [[both, n_selected - both], [n_inside - both, n_tested - n_selected - n_inside + both]]
        test = fisher_exact(counts, alternative=alternative)
        expected, by_chance = n_selected * n_inside / n_tested, _rotated_overlaps(selected, inside)
        tails = {"greater": np.mean(by_chance >= both), "less": np.mean(by_chance <= both)}
        results[name] = {
            "selected_inside": both,
            "n_selected": n_selected,
            "tested_inside": n_inside,
            "n_tested": n_tested,
            "fold_enrichment": both / expected if expected else np.nan,
            "odds_ratio": test.statistic,
            schema.PVALUE: max(tails.get(alternative, min(2 * min(tails.values()), 1.0)), 1 / n_tested),
            "fisher_pvalue": test.pvalue,
        }
    return pd.DataFrame.from_dict(results, orient="index")


def _rotated_overlaps(selected: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """The overlap at each rotation. The transform is padded, since a prime length would be slow."""
    from scipy import fft

    size = len(selected)
    padded = fft.next_fast_len(2 * size, real=True)
    # Rounding errors grow with the counts, and single precision would reach half a feature past this.
    dtype = np.float32 if np.count_nonzero(selected) * np.count_nonzero(inside) < 2**36 else np.float64
    product, other = in_threads(lambda marks: fft.rfft(marks.astype(dtype), padded), [selected, inside])
    np.conjugate(product, out=product)
    product *= other
    lags = fft.irfft(product, padded, overwrite_x=True)
    return np.rint(lags[:size] + lags[-size:])
