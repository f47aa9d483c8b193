"""Several questions, answered in shared passes and gathered into one collection."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec

import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree import multiomics
from tdfe_xr.adapters.tree.layers import layers_of
from tdfe_xr.adapters.tree.questions import answer_layers
from tdfe_xr.io.store.chunks import DamagedStore
from tdfe_xr.messages import StaleFit, check_share, listing, progress, warn
from tdfe_xr.methods.significance import Settings
from tdfe_xr.steps.design import Question, comparison
from tdfe_xr.steps.design.formula import parsed
from tdfe_xr.steps.labelled.labels import column_of, design_table, has_level, levels_of
from tdfe_xr.steps.optimize import Options, answer_all, read_options
from tdfe_xr.steps.results import table as table_of
from tdfe_xr.steps.select import with_selection
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.collection import FitsByLevel, label_of
from tdfe_xr.steps.stored.fit import Fit
from tdfe_xr.steps.stored.warned import with_warnings

P = ParamSpec("P")
Decomposed = xr.Dataset | xr.DataTree
Questions = Mapping[Any, tuple[Question, Settings]]
_FATAL = (StaleFit, DamagedStore)  # faults of the data, and not of one question


def select_all(fit: Fit, questions: Questions, by: str | Sequence[str], fdr: float) -> FitsByLevel:
    """`optimize_sd` and `select` for each question. With several names in ``by``, the keys are tuples.

    A question that cannot be answered is skipped with a warning, unless none can.
    """
    return collected(partial(answer_all, fit), questions, by, fdr)


def select_asked(fit: Decomposed, asked: Mapping[Any, Mapping[str, Any]], by: str, fdr: float) -> FitsByLevel:
    """`select_all` for keywords of `optimize_sd`, which are checked first. A tree's keys gain the layer."""
    tables = sample_tables(fit)
    questions: dict[Any, tuple[Question, Settings]] = {}
    for key, keywords in asked.items():
        options = dict(keywords)
        contrast, component = options.pop("contrast", None), options.pop("component", None)
        if isinstance(fit, xr.DataTree):
            own = multiomics.read_for_layers(fit, contrast, component, options)
            questions |= {(key, layer): pair for layer, pair in own.items()}
        else:
            own = {"": read_options(contrast, component, options)}
            questions[key] = own[""]
        _check_somewhere([(question, tables[layer]) for layer, (question, _) in own.items()])
    if isinstance(fit, xr.DataTree):
        names = (by, schema.LAYER if by != schema.LAYER else f"tree_{schema.LAYER}")
        return collected(partial(answer_layers, fit), questions, names, fdr)
    return select_all(Fit.fresh(fit), questions, by, fdr)


def check_options(options: Mapping[str, Any]) -> None:
    """Refuse a keyword that `optimize_sd` does not have, as a call to that would."""
    if unknown := [name for name in options if name not in Options.__annotations__]:
        raise TypeError(
            f"There is no option {listing(unknown)}. There are: {listing(Options.__annotations__)}."
        )


def sample_tables(fit: Decomposed) -> dict[str, pd.DataFrame]:
    """The samples' annotations, by layer. One array is a layer without a name."""
    state.after(fit, schema.DECOMPOSE)
    layers = layers_of(fit) if isinstance(fit, xr.DataTree) else {"": fit}
    return {name: design_table(Fit.fresh(layer).x) for name, layer in layers.items()}


def levels_in(fit: Decomposed, name: str) -> list[Any]:
    """An annotation's levels, in any layer that has it."""
    tables = list(sample_tables(fit).values())
    columns = [table[name] for table in tables if isinstance(name, str) and name in table]
    found = [levels_of(column)[1] for column in columns or [column_of(tables[0], name)]]
    return list(dict.fromkeys(level for levels in found for level in levels))


def _check_somewhere(asked: list[tuple[Question, pd.DataFrame]]) -> None:
    """A name that one cohort lacks is a gap in that cohort. One that all lack is misspelt."""
    errors = []
    for question, table in asked:
        try:
            _check_names(question, table)
        except ValueError as error:
            errors.append(error)
    if len(errors) == len(asked):
        raise errors[0]


def _check_names(question: Question, table: pd.DataFrame) -> None:
    tested = comparison.asked_of(question, table)
    written = [part for term in parsed(question.design or "") for part in term]
    names = [name for part in (*tested, *written) for name in comparison.annotations_of(part)]
    for name in (*names, *question.covariates, *filter(None, [question.block])):
        column_of(table, name)
    for name, *levels in (*filter(None, (question.contrast, question.interaction)), *question.within.items()):
        for level in levels[0] if levels and isinstance(levels[0], dict) else levels:
            has_level(column_of(table, name), level)


def collected(
    answer: Callable[[Questions, Any], Mapping[Any, xr.Dataset]],
    questions: Questions,
    by: str | Sequence[str],
    fdr: float,
) -> FitsByLevel:
    """The collection of what ``answer`` gives, with each question's errors and warnings noted."""
    check_share("fdr", fdr)
    fits, reasons = FitsByLevel(by), {}
    what = label_of(fits.by)
    said: dict[str, dict[Any, None]] = {}
    # Each question enters its context twice: before the shared pass, and after it.
    steps = iter(progress(range(2 * len(questions)), f"Testing each {what}"))

    @contextmanager
    def noting(*keys: Any) -> Iterator[None]:
        next(steps, None)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                yield
            except _FATAL:
                raise
            except ValueError as error:
                reasons.update(dict.fromkeys(keys, str(error)))
        for warning in caught:
            said.setdefault(str(warning.message), {}).update(dict.fromkeys(keys))

    answers = answer(questions, noting)
    for key in questions:
        if key in answers:
            own = [message for message, keys in said.items() if key in keys]
            answered = with_warnings(answers[key], schema.OPTIMIZE_SD, own)
            fits[key] = with_selection(Fit(answered), fdr)  # the pass has just checked the values
        else:
            fits.skipped[key] = reasons[key]
    reason = next(iter(fits.skipped.values()), "")
    if not fits:
        none = "No contrast" if fits.names[0] == schema.CONTRAST else f"No level of {what!r}"
        raise ValueError(f"{none} could be tested. {reason}")
    for message, keys in said.items():
        if tested := [label_of(key) for key in keys if key in fits]:
            warn(f"In {what} {listing(tested)}: {message}")
    if fits.skipped:
        names = listing(map(label_of, fits.skipped))
        warn(f"{what} {names} could not be tested; .skipped has each reason. The first: {reason}")
    return fits


def for_each_level(
    function: Callable[Concatenate[xr.Dataset, P], pd.DataFrame], *, may_refuse: bool = False
) -> Callable[Concatenate[FitsByLevel, P], pd.DataFrame]:
    """A function that gives a table for one result, made to give one long table for all of them.

    If it ``may_refuse`` some results, such as a layer without genes, those are left out with a warning.
    """

    @wraps(function)
    def stacked(fits: FitsByLevel, /, *args: P.args, **options: P.kwargs) -> pd.DataFrame:
        tables, errors = {}, {}
        for key, fit in fits.items():
            try:
                tables[key] = function(fit, *args, **options)
            except ValueError as error:
                if not may_refuse or isinstance(error, _FATAL):
                    raise
                errors[label_of(key)] = error
        if errors:
            first = next(iter(errors.values()))
            if not tables:
                raise first
            warn(f"{function.__name__} leaves out {label_of(fits.by)} {listing(errors)}. The first: {first}")
        if not tables:
            return pd.DataFrame(columns=list(schema.STATISTICS) if function is table_of else None)
        tables = {key: table for key, table in tables.items() if len(table)} or tables
        long = pd.concat(tables.values(), keys=list(tables), names=list(fits.names))
        # Layers without positions would leave those of the others as floats.
        gapped = [name for name in (schema.START, schema.END) if name in long and long[name].hasnans]
        return long.assign(**{name: long[name].convert_dtypes() for name in gapped}) if gapped else long

    return stacked
