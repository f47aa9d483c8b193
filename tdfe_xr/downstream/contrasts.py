"""Several contrasts on one decomposition."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import Any, Unpack

from tdfe_xr import schema
from tdfe_xr.downstream.collect import Decomposed, check_options, levels_in, select_asked
from tdfe_xr.messages import listing
from tdfe_xr.steps.design import Contrast, Question
from tdfe_xr.steps.design.question import KEYWORDS
from tdfe_xr.steps.design.words import describe_test
from tdfe_xr.steps.optimize import Options, shows_options
from tdfe_xr.steps.stored.collection import FitsByLevel

Asked = Contrast | Mapping[str, Any]
MOST_LEVELS = 64  # for all pairs; GTEx has 54 tissues
_OWN_KEYWORDS = ("contrast", "component", *Options.__annotations__)


@shows_options
def select_contrasts(
    fit: Decomposed,
    contrasts: str | Mapping[Any, Asked] | Iterable[Asked],
    *,
    fdr: float = 0.01,
    **options: Unpack[Options],
) -> FitsByLevel:
    """Run `optimize_sd` and `select` for several contrasts, which share their passes over the data.

    Each result is the one that those two calls give. A misspelt name or level is an error. A contrast that
    cannot be tested, such as one without replicates, is skipped with a warning.

    Parameters
    ----------
    fit
        The result of `decompose`.
    contrasts
        A mapping from names to contrasts, or a list of contrasts, which are then named by their words. In
        place of a contrast, a mapping gives keywords of `optimize_sd` for that one alone, as in
        ``{"contrast": ..., "within": ...}``. An annotation's name stands for all pairs of its levels, of
        which there may be 64: each later level against each earlier one.
    fdr
        The false discovery rate, which holds within each contrast.
    **options
        Options of `optimize_sd` for all contrasts. A contrast's own replace them, but its ``within`` adds.

    Returns
    -------
    FitsByLevel
        A dict of results, by name; for a tree, by name and layer. ``fit`` is left as it is.

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> list(tx.datasets.counts(2000).tdfe.decompose().tdfe.select_contrasts("group"))
    ['group: case against control']
    """
    check_options(options)
    shared_within = Question.of(schema.CONTRAST, within=options.get("within")).within
    asked = {}
    for name, own in _named(_all_pairs(fit, contrasts) if isinstance(contrasts, str) else contrasts).items():
        asked[name] = {**options, **own}
        if isinstance(own.get("within"), Mapping):
            asked[name]["within"] = {**shared_within, **own["within"]}
    return select_asked(fit, asked, schema.CONTRAST, fdr)


def _all_pairs(fit: Decomposed, name: str) -> list[Contrast]:
    levels = levels_in(fit, name)
    if len(levels) < 2:
        raise ValueError(f"All pairs need two levels or more, and {name!r} has {listing(levels)}.")
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"{name!r} has {len(levels):,} levels, and all pairs are made of at most {MOST_LEVELS}. List the "
            f"contrasts that you need, or test {name!r} as a whole."
        )
    return [(name, later, earlier) for earlier, later in combinations(levels, 2)]


def _named(contrasts: Any) -> dict[Any, dict[str, Any]]:
    """Each contrast's own keywords, by its name."""
    is_one = isinstance(contrasts, tuple) and contrasts and isinstance(contrasts[0], str)
    if is_one or not isinstance(contrasts, Iterable):
        raise ValueError(
            f"contrasts takes a mapping by name, a list or an annotation's name, not {contrasts!r}. Put "
            "single contrasts in a list, as in [('group', 'b', 'a'), ('group', 'c', 'a')]."
        )
    if isinstance(contrasts, Mapping):
        named = {name: _keywords(own) for name, own in contrasts.items()}
    else:
        named = {}
        for own in map(_keywords, contrasts):
            if (name := _words(own)) in named:
                raise ValueError(
                    f"The contrast {name!r} is given twice. Drop one, or name each in a mapping."
                )
            named[name] = own
    if not named:
        raise ValueError("There are no contrasts. Give at least one, as in {'drug': ('group', 'b', 'a')}.")
    if odd := [name for name in named if name is None or isinstance(name, tuple)]:
        raise ValueError(f"A contrast's name is text or a number, not {odd[0]!r}.")
    return named


def _keywords(asked: Any) -> dict[str, Any]:
    own = dict(asked) if isinstance(asked, Mapping) else {"contrast": asked}
    if unknown := [name for name in own if name not in _OWN_KEYWORDS]:
        raise ValueError(
            f"{listing(unknown)} is no keyword of optimize_sd, which takes {listing(_OWN_KEYWORDS, 20)}. "
            "Weights go with their annotation, as in ('group', {'a': 1, 'b': -1})."
        )
    if all(own.get(name) is None for name in ("contrast", "component", "within", "design")):
        raise ValueError(f"{asked!r} does not say what to test. Give it a 'contrast' or a 'design'.")
    return own


def _words(own: Mapping[str, Any]) -> str:
    if isinstance(own.get("contrast"), Mapping):
        raise ValueError("A contrast that differs between cohorts needs a name. Give contrasts as a mapping.")
    question = Question.of(**{name: value for name, value in own.items() if name in KEYWORDS})
    unlabelled = question.design if question.component is None else f"component {question.component}"
    return str(describe_test({**question.recorded(), "tested_term": unlabelled}))
