"""The top of the report: its title, its lead, the warnings, and several results side by side."""

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.adapters.tree.layers import root_of
from tdfe_xr.messages import listing
from tdfe_xr.plotting import comparison
from tdfe_xr.report import blocks
from tdfe_xr.report.blocks import Block
from tdfe_xr.report.excerpt import LONG
from tdfe_xr.report.subject import Named, Subject
from tdfe_xr.steps.stored import collection, state
from tdfe_xr.steps.stored.collection import FitsByLevel, label_of
from tdfe_xr.steps.stored.warned import warnings_of


def warnings_in(subject: Subject, named: list[Named]) -> list[str]:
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


def common_title(named: list[Named]) -> str:
    """A title for results of different questions."""
    tested = {state.after(each.fit, schema.OPTIMIZE_SD).get("tested_term") or "components" for each in named}
    return f"{len(named)} tests" + f" of {' and '.join(sorted(tested))}" * (len(tested) <= 3)


def lead(named: list[Named]) -> str:
    """What was found, in one sentence."""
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


def side_by_side(subject: Subject, named: list[Named], labels: list[str | None]) -> list[Block]:
    """The results' hits, and for those of the same data, their overlaps and effects."""
    fits = subject if isinstance(subject, FitsByLevel) else FitsByLevel(schema.LAYER)
    for each in named if fits is not subject else ():
        fits[each.key] = each.fit
    frame = collection.summary(fits).reset_index(allow_duplicates=True)
    found: list[Block] = [blocks.table("", "Each result has a false discovery rate of its own.", frame)]
    height = 2 + 0.3 * min(len(frame), 60)
    found.append(
        blocks.picture(lambda ax: comparison.hits(fits, ax=ax), "Features selected.", (6.2, max(height, 3)))
    )
    if len(fits) < 2 or len({each.source for each in named}) > 1 or len(named[0].fit[schema.DATA]) > LONG:
        return found
    caption = "Features that two results both select."
    if len(fits) > 2:
        found.append(
            blocks.picture(lambda ax: comparison.overlap(fits, ax=ax), caption, (6.2, max(height, 4.4)))
        )
    if len(fits) == 2:
        caption = (
            "Each feature's effect in the two. To be selected in only one does not show that they differ."
        )
        found.append(
            blocks.picture(lambda ax: comparison.compare(fits, label=labels[0], ax=ax), caption, (6.2, 5))
        )
    caption = "The effects of each result's strongest features, in every result."
    found.append(blocks.picture(lambda ax: comparison.heatmap(fits, labels[0], ax=ax), caption, (6.2, 7)))
    return found
