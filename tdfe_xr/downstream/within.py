"""One contrast within every level of an annotation, such as every cell type."""

from collections.abc import Mapping
from typing import Unpack

from tdfe_xr.downstream.collect import Decomposed, check_options, levels_in, select_asked
from tdfe_xr.steps.design import Contrast, Question
from tdfe_xr.steps.optimize import Options, shows_options
from tdfe_xr.steps.stored.collection import FitsByLevel


@shows_options
def select_within(
    fit: Decomposed,
    by: str,
    contrast: Contrast | None = None,
    *,
    fdr: float = 0.01,
    **options: Unpack[Options],
) -> FitsByLevel:
    """Run `optimize_sd` and `select` for one contrast within each level of an annotation.

    The levels share their passes over the data. One that cannot be tested, such as a cell type without
    replicates, is skipped with a warning.

    Parameters
    ----------
    fit
        The result of `decompose`.
    by
        A sample annotation or a mode, such as the cell type.
    contrast
        As for `optimize_sd`. With ``design``, it may be left out.
    fdr
        The false discovery rate, which holds within each level.
    **options
        The other options of `optimize_sd`, such as ``covariates``.

    Returns
    -------
    FitsByLevel
        A dict of results, by level; for a tree, by level and layer. ``fit`` is left as it is.
    """
    check_options(options)
    outer = options.get("within") or {}
    for own in contrast.values() if isinstance(contrast, Mapping) else [contrast]:  # cohorts may differ
        question = Question.of(own, within=outer, interaction=options.get("interaction"))
        compared = [part[0] for part in (question.contrast, question.interaction) if part]
        if by in compared or (own is None and not options.get("design")):
            raise ValueError(
                f"Give a contrast of another annotation than {by!r}, such as ('condition', 'a', 'b')."
            )
    asked = {
        level: {**options, "contrast": contrast, "within": {**outer, by: level}}
        for level in levels_in(fit, by)
    }
    return select_asked(fit, asked, by, fdr)
