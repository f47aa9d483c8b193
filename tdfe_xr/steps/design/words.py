"""A recorded question and its model, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

from tdfe_xr import schema
from tdfe_xr.messages import counted

Record = Mapping[str, Any]
_HELD_OUT = {
    "features": "each tenth of the features is tested on the others' vector",
    "echo": "each feature is tested without its own share of the vector",
}


def describe_contrast(contrast: Sequence[Any]) -> str:
    """A contrast, or the second half of an interaction."""
    name, *levels = contrast
    return f"{name}: {describe_levels(levels)}" if levels else str(name)


def describe_levels(levels: Sequence[Any]) -> str:
    """The levels or weights that follow a contrast's annotation."""
    if not isinstance(levels[0], Mapping):
        return f"{levels[0]} against {levels[1] if levels[1:] else 'the rest'}"
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.3g} '}{level}"
        for level, weight in levels[0].items()
    ]
    return " ".join(parts).removeprefix("+ ")


def describe_test(asked: Record) -> str | None:
    """What was compared, and in which samples. None for a component."""
    text = describe_contrast(asked["contrast"]) if asked["contrast"] else asked.get("tested_term")
    if asked.get("interaction"):
        text = f"{text}, by {describe_contrast(asked['interaction'])}"
    return text and text + describe_within(asked)


def describe_within(asked: Record) -> str:
    return "".join(f", within {name} {level}" for name, level in asked["within"].items())


def describe_question(asked: Record, kind: str) -> dict[str, str]:
    """The lines of a summary that say what was tested, and with which model."""
    lines = {}
    if test := describe_test(asked):
        lines["Contrast"] = test
    if asked["chosen_component"]:
        fit = "" if asked["fit"] is None else f"; fit {asked['fit']:.2f}"
        feature = f"; feature component {asked['feature_component']}" if "feature_component" in asked else ""
        lines["Components"] = f"{asked['chosen_component']}{feature}{fit}"
        if not test:
            lines["Components"] += describe_within(asked)
            lines |= _describe_component(asked)
    if sds := asked.get("component_sds"):
        found = (
            f"all {len(sds)} that exceed noise" if asked["above_noise"] else "the strongest, which is noise"
        )
        lines["Components"] = f"{found}, once features and samples are on one scale{describe_within(asked)}"
        lines["Their SDs"] = ", ".join(f"{sd:.2f}" for sd in sds[:8]) + ", ..." * (len(sds) > 8)
    if asked.get("terms"):
        lines["Model"] = " + ".join(asked["terms"])
    if "residual_df" in asked:
        if asked.get("unit"):
            lines["Unit"] = _describe_unit(asked)
        lines["Design"] = (
            f"{asked['n_samples']} samples; covariates: {', '.join(asked['covariates']) or 'none'}; "
            f"{counted(asked['hidden_factors'], 'hidden factor')}; "
            f"{round(asked['residual_df'], 1):g} residual df"
        )
    if is_share_of_variance(asked):
        lines["Effect"] = "the share of the feature's variance that the components explain"
    elif "tested_term" in asked:
        scale = "log2" if kind in (schema.ABUNDANCE, schema.INTENSITY) else "in the data's units"
        lines["Effect"] = f"{_describe_effect(asked)} ({scale})"
    if asked.get("min_effect"):
        lines["Threshold"] = f"effects larger than {asked['min_effect']:g}, either way"
    return lines


def is_share_of_variance(asked: Record) -> bool:
    """Whether ``effect`` is the share of a feature's variance that components explain."""
    return asked.get("held_out") == "echo" and bool(asked.get("component_sds") or asked["n_directions"] > 1)


def _describe_component(asked: Record) -> dict[str, str]:
    lines = {}
    if asked.get("is_constant"):
        lines["Note"] = (
            "a constant component compares no samples, and finds the signal that all of them share"
        )
        if asked["statistic"] == schema.PUBLISHED:
            lines["Note"] += "; padj is then a ranking, not an error rate"
    if layers := asked.get("layers_with_component"):
        lines["Shared"] = f"by {', '.join(layers)}" if layers[1:] else f"no, it is the own of {layers[0]}"
    if asked.get("held_out") == "layer":
        lines["Held out"] = "this layer is tested on the other layers' pattern"
    elif asked.get("held_out"):
        lines["Held out"] = _HELD_OUT[asked["held_out"]]
        lines["Held out"] += "" if asked["above_noise"] else "; the component does not exceed noise"
    return lines


def _describe_unit(asked: Record) -> str:
    count, paired = asked["n_units"], asked["n_paired"]
    where = "between them" if not paired else "within them" if paired == count else f"within {paired} of them"
    text = f"{asked['unit']} ({count}), compared {where}"
    if asked["block_correlation"] is not None:
        text += f"; samples correlate at {asked['block_correlation']:.2f}"
    return text + "; found in the residuals (block=False turns that off)" * bool(asked["block_found"])


def _describe_effect(asked: Record) -> str:
    term, trends = asked["tested_term"], asked["tested_trends"]
    if term is None:
        varying = asked.get("varying_modes", ())
        if asked["n_directions"] > 1:
            return "the highest fitted value less the lowest"
        share = f"; for two levels each, 1/{2 ** (len(varying) - 1)} of what interaction= gives"
        return "the component's positive side less its negative side" + share * (len(varying) > 1)
    is_interaction = asked["tested_factors"] > 1
    if asked["n_directions"] > 1:
        return f"the largest {'effect' if is_interaction else 'level'} less the smallest, unsigned"
    if trends:
        return f"the {'difference' if is_interaction else 'change'} for one unit of {' and '.join(trends)}"
    return "the difference of differences" if is_interaction else "the difference"
