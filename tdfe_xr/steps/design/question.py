"""What `optimize_sd` is asked, in one form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, Literal

import numpy as np

Contrast = str | Sequence[Any]
Component = int | Sequence[int] | Mapping[str, int | Sequence[int]] | Literal["above_noise"]
Block = str | Literal[False] | None
ABOVE_NOISE = "above_noise"


@dataclass(frozen=True)
class Question:
    """``shuffle`` gives each sample another's tested labels, as `Model.relabelled` takes it.

    With ``tests_own``, a layer is tested even on a component that it shares with no other.
    """

    contrast: tuple[Any, ...] | None = None
    component: Any = None
    within: dict[str, Any] = field(default_factory=dict)
    covariates: list[str] = field(default_factory=list)
    block: Block = None
    interaction: tuple[Any, ...] | None = None
    design: str | None = None
    shuffle: np.ndarray | None = None
    tests_own: bool = False

    @classmethod
    def of(
        cls,
        contrast: Any = None,
        component: Any = None,
        within: Any = None,
        covariates: Any = None,
        block: Any = None,
        interaction: Any = None,
        design: Any = None,
    ) -> "Question":
        """The question that these arguments of `optimize_sd` ask."""
        if contrast is not None and component is not None:
            raise ValueError("Give contrast= or component=, not both.")
        if within is not None and not isinstance(within, Mapping):
            raise ValueError(f"within takes a mapping, such as {{'tissue': 'liver'}}, not {within!r}.")
        if not (block is None or block is False or isinstance(block, str)):
            raise ValueError(f"block takes one annotation, such as 'donor', or False; not {block!r}.")
        if design is not None and not isinstance(design, str):
            raise ValueError(
                f"design takes a formula as text, such as '~ batch + group', not {type(design)}."
            )
        within = dict(within or {})
        if contrast is None and component is None and within and design is None:
            contrast = within.popitem()  # alone, it asks for what is specific to that level
        if interaction is not None and contrast is None:
            raise ValueError("interaction= asks whether a contrast's effect differs. Give contrast= too.")
        covariates = (
            [covariates] if isinstance(covariates, str) else list(() if covariates is None else covariates)
        )
        asked = _comparison("A contrast", contrast), _comparison("An interaction", interaction)
        return cls(asked[0], component, within, covariates, block, asked[1], design)

    @property
    def asks_above_noise(self) -> bool:
        return isinstance(self.component, str) and self.component == ABOVE_NOISE

    def recorded(self) -> dict[str, Any]:
        """As a result keeps it."""
        return {name: getattr(self, name) for name in KEYWORDS}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Question":
        """The question that a result answered, with the block that was then found."""
        asked = {name: record.get(name) for name in KEYWORDS}
        return cls.of(**asked | {"block": asked["block"] or record.get("block_found") or False})


KEYWORDS = tuple(item.name for item in fields(Question) if item.name not in ("shuffle", "tests_own"))


def _comparison(what: str, given: Any) -> tuple[Any, ...] | None:
    if given is None:
        return None
    name, *levels = given if isinstance(given, tuple | list) and given else (given,)
    if len(levels) == 1 and isinstance(levels[0], Mapping):
        levels = [_weights(levels[0])]
    if not isinstance(name, str) or len(levels) > 2:
        raise ValueError(
            f"{what} is 'column', ('column', 'a'), ('column', 'a', 'b') or ('column', {{'a': weight, ...}})."
        )
    return name, *levels


def _weights(given: Mapping[Any, Any]) -> dict[str, float]:
    """By the levels' text, which is what a stored result can keep."""
    if not all(isinstance(weight, Real) and np.isfinite(float(weight)) for weight in given.values()):
        raise ValueError(f"The weights of a contrast must be numbers, not {dict(given)}.")
    weights = {
        str(int(level) if isinstance(level, float) and level.is_integer() else level): float(weight)
        for level, weight in given.items()
        if weight
    }
    # 0.33 may stand for a third.
    if not weights or abs(sum(weights.values())) > 0.011 * max(map(abs, weights.values())):
        raise ValueError(
            f"The weights of a contrast must sum to 0, as in {{'a': 1, 'b': -0.5, 'c': -0.5}}, and these sum "
            f"to {sum(weights.values()):g}."
        )
    return weights
