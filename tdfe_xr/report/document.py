"""The report: its sections in order, as one HTML file that needs no network."""

import base64
import warnings
from collections.abc import Callable, Mapping
from datetime import date
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree import components as tree_components
from tdfe_xr.adapters.tree.layers import root_of
from tdfe_xr.downstream.enrich import GeneSets, as_sets, enrich
from tdfe_xr.genomics.regions import as_regions
from tdfe_xr.io.files import PathLike, staged
from tdfe_xr.messages import StaleFit, check_count, kept_warnings, listing, progress, warn
from tdfe_xr.plotting import comparison, decomposition, reading
from tdfe_xr.report import blocks, data, findings
from tdfe_xr.report.blocks import Block, Section, Text
from tdfe_xr.report.excerpt import MOST_PLOTTED, Excerpt, excerpts
from tdfe_xr.report.methods import methods
from tdfe_xr.report.quality import FLAGS, design_annotations, quality
from tdfe_xr.report.subject import Named, Subject, question_name, results_of
from tdfe_xr.report.target import checked_path
from tdfe_xr.steps.components.table import components
from tdfe_xr.steps.stored import collection, state
from tdfe_xr.steps.stored.collection import FitsByLevel, label_of
from tdfe_xr.steps.stored.fit import Fit
from tdfe_xr.steps.stored.warned import warnings_of

_MOST_ROWS, _ALL_ROWS, _FEWEST_ROWS = 25_000, 40_000, 100  # in one table, and in all of them
_ROWS_OF_LONG = 5000  # no table could list a useful share of them
_MOST_VALUES = 2**25  # behind one table
_MOST_DRAWN = 12  # results that have plots of their own
_MOST_FLAGS = 12
_LONG = 10 * MOST_PLOTTED  # features, beyond which nothing may cost another pass


def report(
    fit: Subject,
    path: PathLike,
    *,
    title: str | None = None,
    gene_sets: GeneSets | None = None,
    regions: bool | pd.DataFrame | Mapping[Any, pd.DataFrame] | None = None,
    label: str | None = None,
    max_rows: int | None = None,
    overwrite: bool = True,
) -> None:
    """Write one HTML file to hand over, which any browser opens without a network.

    It has every warning, the samples and their quality, the components, each result's design, plots and
    table, and a methods paragraph. The data are read once, and only the rows that are shown are kept.

    Parameters
    ----------
    fit
        The result of `select`, a tree or a collection.
    path
        An ``.html`` file. It is written whole or not at all.
    title
        By default, what was tested.
    gene_sets
        Sets to test among each result's selected genes, in any form that `enrich` takes.
    regions
        True finds each result's `regions`. A table of them is shown as it is; for several results, give a
        mapping from their keys to tables.
    label
        The feature annotation that names the genes; by default, one that is called as symbols are.
    max_rows
        The most rows in a result's table. By default 25,000, or fewer for many results, for thousands of
        samples, and for over a million features.
    overwrite
        False refuses to replace a file.
    """
    target, named = checked_path(path, (".html", ".htm"), overwrite), results_of(fit, schema.SELECT)
    n_rows = _default_rows(named) if max_rows is None else max_rows
    check_count("max_rows", n_rows)
    for each in named:
        state.check_all_samples(each.fit)
        reading.asked(each.fit)
    labels = [findings.label_for(each.fit, label) for each in named]
    if label is not None and not any(labels):
        raise ValueError(
            f"There is no feature annotation {label!r}. Name one of the table's, or leave out label=."
        )
    with kept_warnings() as said:
        enriched = (
            {}
            if gene_sets is None
            else _where_possible("gene sets", named, partial(_enriched, as_sets(gene_sets), label))
        )
        found = _regions(named, regions)
    notes = _warnings(fit, named) + said

    import matplotlib.style

    # The user's own style may be dark or need TeX. A letter that the font lacks is still in the tables.
    with matplotlib.style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        sections, shown, flags = _of_the_data(fit, named, n_rows)
        if len(named) > 1 or isinstance(fit, FitsByLevel):
            sections.insert(0, Section("All results", _side_by_side(fit, named, labels)))
        for at, each in enumerate(progress(named, "Writing the report", len(named))):
            is_drawn, excerpt = at < _MOST_DRAWN, shown[at]
            own: list[Block] = [findings.facts(each.fit)[1]]
            skipped = [Text(f"Only the first {_MOST_DRAWN} results have plots.")]
            own += findings.plots(each.fit, excerpt, labels[at]) if is_drawn else skipped
            own.append(findings.feature_table(each.fit, excerpt, labels[at], n_rows))
            own += findings.gene_sets(each.fit, enriched[at], is_drawn) if at in enriched else []
            own += findings.regions(each.fit, found[at], is_drawn) if at in found else []
            sections.append(Section(each.name, own))
    sections.append(Section("Methods", methods([each.fit for each in named], bool(enriched), found.values())))
    questions = list(dict.fromkeys(question_name(each.fit) for each in named))
    title = title or (questions[0] if len(questions) == 1 else _common_title(named))
    text = _rendered(title=title, lead=_lead(named), notes=notes, flags=flags, sections=sections)
    with staged(target) as new:
        new.write_text(text, "utf-8", "replace")


def _default_rows(named: list[Named]) -> int:
    """As many as keep the file small, and the rows that are read within memory."""
    shapes = [each.fit[schema.DATA].shape for each in named]
    most = _ROWS_OF_LONG if max(shape[0] for shape in shapes) > _LONG else _MOST_ROWS
    samples = max(int(np.prod(shape[1:])) for shape in shapes)
    return max(min(most, _ALL_ROWS // len(named), _MOST_VALUES // max(samples, 1)), _FEWEST_ROWS)


def _enriched(sets: Any, label: str | None, each: Named) -> pd.DataFrame:
    """By the annotation that names the genes, unless the sets know more of the ids."""
    by, dim = findings.label_for(each.fit, label), state.dims_of(each.fit)[0]
    if by is not None and dim in each.fit.coords:
        members = list(set().union(*sets.values()))
        ids, names = (
            pd.Index(each.fit[name].values).astype(str).str.upper().isin(members).sum() for name in (dim, by)
        )
        by = by if names > ids else None
    try:
        return enrich(each.fit, sets, by)
    except ValueError as error:
        error.args = (error.args[0].replace("by=", "label="),)  # as the option is called here
        raise


def _regions(named: list[Named], given: Any) -> dict[int, pd.DataFrame]:
    if given is None or given is False:
        return {}
    if isinstance(given, Mapping):
        places = {each.key: at for at, each in enumerate(named)}
        if unknown := [key for key in given if key not in places]:
            raise ValueError(f"regions= has the key {listing(unknown)}. The results are: {listing(places)}.")
        return {places[key]: as_regions(named[places[key]].fit, table) for key, table in given.items()}
    if given is not True and len(named) > 1:
        raise ValueError("For several results, regions= takes True, or a mapping from their keys to tables.")
    return _where_possible("regions", named, lambda each: as_regions(each.fit, given))


def _where_possible(
    what: str, named: list[Named], find: Callable[[Named], pd.DataFrame]
) -> dict[int, pd.DataFrame]:
    """A table for each result that can have one, such as each layer that has genes."""
    tables, errors = {}, {}
    for at, each in enumerate(named):
        try:
            tables[at] = find(each)
        except StaleFit:
            raise
        except ValueError as error:
            errors[each.name] = error
    if errors and not tables:
        raise next(iter(errors.values()))
    if errors:
        warn(f"The report has no {what} for {listing(errors)}. The first: {next(iter(errors.values()))}")
    return tables


def _warnings(subject: Subject, named: list[Named]) -> list[str]:
    """Each warning once, with the results that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for each in named:
        for message in dict.fromkeys(warnings_of(each.fit)):
            about.setdefault(message, []).append(each.name)
    notes = warnings_of(root_of(subject)) if isinstance(subject, xr.DataTree) else []
    notes += [
        f"In {listing(names)}: " * (len(names) < len(named)) + message for message, names in about.items()
    ]
    skipped = subject.skipped if isinstance(subject, FitsByLevel) else {}
    return notes + [f"{label_of(key)!r} could not be tested. {why}" for key, why in skipped.items()]


def _common_title(named: list[Named]) -> str:
    tested = {state.after(each.fit, schema.OPTIMIZE_SD).get("tested_term") or "components" for each in named}
    return f"{len(named)} tests" + f" of {' and '.join(sorted(tested))}" * (len(tested) <= 3)


def _lead(named: list[Named]) -> str:
    if len(named) > 1:
        having = sum(state.count(each.fit, schema.SELECTED) > 0 for each in named)
        return f"{having} of {len(named)} results select features."
    fit = named[0].fit
    selected, tested = (state.count(fit, flag) for flag in (schema.SELECTED, schema.TESTED))
    text = f"{selected:,} of {tested:,} tested features are selected at a false discovery rate of "
    text += f"{100 * state.after(fit, schema.SELECT)['fdr']:g}%"
    if not selected or state.after(fit, schema.OPTIMIZE_SD)["n_directions"] > 1:
        return f"{text}."
    up = state.count_up(fit)
    return f"{text}: {up:,} up and {selected - up:,} down."


def _of_the_data(
    subject: Subject, named: list[Named], n_rows: int
) -> tuple[list[Section], dict[int, Excerpt], list[str]]:
    """The sections on each set of data, each result's excerpt, and the samples' flags."""
    sections, shown, flags = [], dict[int, Excerpt](), []
    is_tree = isinstance(subject, xr.DataTree)
    is_joint = isinstance(subject, xr.DataTree) and subject.attrs[schema.SHARED] == schema.SHARED_SAMPLES
    design: list[str] = []
    for source in dict.fromkeys(each.source for each in named):
        fits = {at: each.fit for at, each in enumerate(named) if each.source == source}
        own, survey = excerpts(list(fits.values()), n_rows)
        shown |= zip(fits, own, strict=True)
        first, suffix = Fit(next(iter(fits.values()))), f" of {source}" * bool(source)
        design = design_annotations(first, [state.after(fit, schema.OPTIMIZE_SD) for fit in fits.values()])
        judged = quality(first, survey, design)
        flags += [f"{name}{suffix}: {flag}." for name, flag in judged.table[FLAGS].items() if flag]
        of_data = findings.facts(first.dataset)[0]
        sections.append(Section(f"Samples{suffix}", [of_data, *data.samples(first, judged, design)]))
        if not is_joint:
            # On an excerpt, it leaves out whether a component exceeds noise, which takes a pass.
            basis = first.dataset if len(first.x) <= _LONG else own[0].strongest
            has_vectors = not is_tree and schema.vectors(first.unit_mode) in basis
            table = components(basis, resamples=30) if has_vectors else None
            sections.append(Section(f"Components{suffix}", data.components(first.dataset, design, table)))
    if is_joint and isinstance(subject, xr.DataTree):
        root = root_of(subject)
        table = tree_components.components(subject, resamples=30)
        joint = data.components(root, [name for name in design if name in root.coords], table)
        caption = "The share of each layer's variation that each shared component explains."
        joint.insert(
            -1, blocks.picture(lambda ax: decomposition.variance(root, schema.LAYER, ax=ax), caption)
        )
        sections.append(Section("Components", joint))
    if flags[_MOST_FLAGS:]:
        flags[_MOST_FLAGS:] = [f"{len(flags) - _MOST_FLAGS} more are in the table of samples."]
    return sections, shown, flags


def _side_by_side(subject: Subject, named: list[Named], labels: list[str | None]) -> list[Block]:
    fits = subject if isinstance(subject, FitsByLevel) else FitsByLevel(schema.LAYER)
    for each in named if fits is not subject else ():
        fits[each.key] = each.fit
    frame = collection.summary(fits).reset_index(allow_duplicates=True)
    found: list[Block] = [blocks.table("", "Each result has a false discovery rate of its own.", frame)]
    height = 2 + 0.3 * min(len(frame), 60)
    found.append(
        blocks.picture(lambda ax: comparison.hits(fits, ax=ax), "Features selected.", (6.2, max(height, 3)))
    )
    if len(fits) < 2 or len({each.source for each in named}) > 1 or len(named[0].fit[schema.DATA]) > _LONG:
        return found
    caption = "Features that two results both select."
    if len(fits) > 2:
        found.append(
            blocks.picture(lambda ax: comparison.overlap(fits, ax=ax), caption, (6.2, max(height, 4.4)))
        )
    caption = "The effects of each result's strongest features, in every result."
    found.append(blocks.picture(lambda ax: comparison.heatmap(fits, labels[0], ax=ax), caption, (6.2, 7)))
    if len(fits) == 2:
        caption = (
            "Each feature's effect in the two. To be selected in only one does not show that they differ."
        )
        found.append(
            blocks.picture(lambda ax: comparison.compare(fits, label=labels[0], ax=ax), caption, (6.2, 5))
        )
    return found


def _rendered(**content: Any) -> str:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tdfe_xr.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    # itables ships DataTables for use offline. Importing it would bring in IPython, where that is installed.
    bundle = Path(str(distribution("itables").locate_file("itables/html/dt_bundle")))
    script, style = (
        base64.b64encode(bundle.with_suffix(end).read_bytes()).decode() for end in (".js", ".css")
    )
    return environment.get_template("report.html").render(
        **content, script=script, style=style, today=date.today()
    )
