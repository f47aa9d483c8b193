"""The words after ``-c`` and ``--interaction``, as the library's contrasts."""

from fractions import Fraction
from typing import Any

import pandas as pd

from tdfe_xr.steps.labelled.labels import column_of, has_level


def read_all(given: list[list[str]], samples: pd.DataFrame) -> list[tuple[Any, ...]]:
    """One contrast for each ``-c``, but for one that only goes on with the levels of the one before.

    That is how a level that starts with a dash is given: ``-c dox +Dox --contrast=-Dox``.
    """
    contrasts: list[list[str]] = []
    for words in given:
        if contrasts and words[0] not in samples and _goes_on(words[0], contrasts[-1][0], samples):
            contrasts[-1] += words
        else:
            contrasts.append(list(words))
    return [read(words, samples, "--contrast") for words in contrasts]


def _goes_on(word: str, name: str, samples: pd.DataFrame) -> bool:
    is_level = name in samples and any(_is_level(samples[name], text) for text in (word, _weighted(word)[0]))
    return is_level or word.startswith("-")


def read(words: list[str], samples: pd.DataFrame, option: str) -> tuple[Any, ...]:
    """A column and its levels or weights. A word that is a level is one, even if it looks like a weight."""
    name, *levels = words
    if not levels:
        return (name,)
    column, pairs = column_of(samples, name), list(map(_weighted, levels))
    plain = [_is_level(column, word) for word in levels]
    weighted = [weight is not None and _is_level(column, level) for level, weight in pairs]
    are_numbers = all(weight is not None for _, weight in pairs)
    if not all(plain) and (all(weighted) or (are_numbers and not any(plain))):
        if len(dict(pairs)) < len(pairs):
            raise ValueError(f"{option} weights a level of {name!r} twice. Give each level one weight.")
        return name, dict(pairs)
    if len(levels) > 2 or (any(weighted) and not all(plain)):
        raise ValueError(
            f"{option} takes a column and at most two levels, or a number for every level, as in "
            f"a=1 b=-0.5 c=-0.5; it was given {' '.join(words)!r}."
        )
    return name, *levels


def _weighted(word: str) -> tuple[str, float | None]:
    """``LEVEL=WEIGHT``, split at its last sign. The weight may be a fraction, such as -1/3."""
    level, equals, weight = word.rpartition("=")
    try:
        return (level, float(Fraction(weight))) if equals else (word, None)
    except (ValueError, ArithmeticError):
        return word, None


def _is_level(column: pd.Series, word: str) -> bool:
    try:
        return bool(has_level(column, word).any())
    except ValueError:
        return False
