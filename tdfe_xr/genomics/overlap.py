"""Whether a selection favours a set of regions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.genomics.loci import locate, require_shared
from tdfe_xr.io.chromosomes import Genome, merge_spans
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
    """Fisher's exact test of the selection's overlap with a set of regions, such as enhancers.

    The background is the tested features, not the genome: an array's probes or a peak set favour open
    chromatin whether they are selected or not. The test takes features as independent, so P is too small
    where neighbours are selected together.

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
        ``fold_enrichment``, ``odds_ratio`` and ``pvalue``.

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
    genome = Genome()
    rows, starts, ends = locate(fit, genome, fit[schema.TESTED].values)
    selected = fit[schema.SELECTED].values[rows]
    n_selected, n_tested, results = int(selected.sum()), len(rows), {}
    for name, source in regions.items():
        lefts, rights = merge_spans(*genome.spans(read_intervals(source, format)))
        require_shared(genome, starts, lefts, source)
        inside = np.searchsorted(lefts, ends) > np.searchsorted(rights, starts, "right")
        both, n_inside = int((inside & selected).sum()), int(inside.sum())
        counts = [[both, n_selected - both], [n_inside - both, n_tested - n_selected - n_inside + both]]
        test = fisher_exact(counts, alternative=alternative)
        expected = n_selected * n_inside / n_tested
        results[name] = {
            "selected_inside": both,
            "n_selected": n_selected,
            "tested_inside": n_inside,
            "n_tested": n_tested,
            "fold_enrichment": both / expected if expected else np.nan,
            "odds_ratio": test.statistic,
            schema.PVALUE: test.pvalue,
        }
    return pd.DataFrame.from_dict(results, orient="index")
