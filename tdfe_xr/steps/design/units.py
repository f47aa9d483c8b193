"""Which annotations name units, such as donors, and which numbers are ids.

Samples belong together if their residuals vary more between their groups than a random rotation of the
residuals would. With K the residuals' Gram matrix and P the projection between the groups, the measure is
the trace of P log(1 + K / median eigenvalue), in standard deviations of its value under rotation. The log
keeps a strong unrelated factor, such as the cell type, from hiding the donors.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tdfe_xr.engine.hosvd import lengths, thin_root
from tdfe_xr.messages import warn
from tdfe_xr.methods.linear.columns import (
    are_same,
    basis,
    crossed,
    determines,
    extended,
    first_members,
    indicators,
    residual,
    varying,
    within_groups,
)
from tdfe_xr.steps.labelled.labels import is_numeric, levels_of
from tdfe_xr.steps.labelled.roles import names_ids, names_quantity, names_subjects, names_units

TOGETHER = 2.0  # standard deviations; ablated in benchmarks/designs.py
_MOST_COMPONENTS = 512  # a bound on work, for cells


@dataclass(frozen=True)
class Residuals:
    """What a ``design``, and the means of any ``absorbed`` groups, leave of the samples' ``loadings``."""

    loadings: np.ndarray
    design: np.ndarray
    absorbed: np.ndarray | None = None

    def _left(self, columns: np.ndarray, groups: np.ndarray | None = None) -> tuple[np.ndarray, int]:
        """What the design and these groups too leave of some columns, and their rank.

        The finest groups are absorbed, since a biobank has too many donors for a column each.
        """
        groupings = sorted((each for each in (groups, self.absorbed) if each is not None), key=np.max)
        finest = groupings.pop() if groupings else None
        others = [indicators(each) for each in groupings if finest is None or not determines(finest, each)]
        spanned = basis(within_groups(np.hstack([self.design, *others]), finest))
        rank = spanned.shape[1] + (0 if finest is None else finest.max() + 1)
        return residual(within_groups(columns, finest), spanned), rank

    @cached_property
    def _spectrum(self) -> tuple[np.ndarray, np.ndarray, int]:
        left, rank = self._left(self.loadings[:, :_MOST_COMPONENTS])
        power = lengths(root := thin_root(left)) ** 2
        return root / np.sqrt(power), np.log1p(power / np.median(power)) if len(power) else power, rank

    def togetherness(self, groups: np.ndarray) -> float:
        """How clearly the samples of each group belong together; NaN if the design leaves no way to tell."""
        vectors, sizes, rank = self._spectrum
        within, wider_rank = self._left(vectors, groups)
        df, between_df = len(groups) - rank, wider_rank - rank
        if not 0 < between_df < df:
            return np.nan
        found = (1 - lengths(within) ** 2) @ sizes
        mean, square = sizes.sum() / df, sizes @ sizes / df
        variance = 2 * between_df * (df - between_df) / ((df + 2) * (df - 1)) * (square - mean**2)
        return float((found - between_df * mean) / np.sqrt(max(variance, 1e-300)))


def are_whole(column: pd.Series) -> bool:
    return bool((column.dropna().to_numpy(float) % 1 == 0).all())


def are_ids(column: pd.Series, of_all_samples: pd.Series, loadings: np.ndarray, tested: np.ndarray) -> bool:
    """Whether a numeric covariate numbers groups, rather than measures something."""
    name, counts = str(column.name), column.value_counts()
    if not are_whole(column) or counts.max() == 1 or names_quantity(name):
        return False
    numbers = np.unique(of_all_samples.dropna().to_numpy(float))
    if names_ids(name) or (numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()):
        return True
    trends = varying(np.column_stack([tested, column.to_numpy(float)]))
    design = extended(np.full((len(column), 1), len(column) ** -0.5), trends)
    return counts.min() > 1 and Residuals(loadings, design).togetherness(levels_of(column)[0]) > TOGETHER


def are_replicates(name: str, units: np.ndarray, compared: np.ndarray, are_groups: bool) -> bool:
    """Whether an annotation that lies within the ``compared`` labels could be their unit of replication.

    Stages of a disease are not, if the controls have but one.
    """
    counts = np.bincount(compared[first_members(units)])
    if are_groups and not names_units(name):
        return bool(counts.min() > 1)
    return bool(counts.max() > 1 if are_groups else len(counts) > 2)


def groupings_of(table: pd.DataFrame, skipped: Collection[str]) -> dict[str, np.ndarray]:
    """The annotations that put some samples together and not all. A sample that lacks one is on its own."""
    found = {}
    for name, column in table.items():
        is_measured = is_numeric(column) and (not are_whole(column) or names_quantity(str(name)))
        if name not in skipped and not is_measured and 1 < column.nunique() < column.count():
            codes = levels_of(column)[0]
            found[str(name)] = crossed(np.where(codes < 0, len(codes) + np.arange(len(codes)), codes))
    return found


def candidates_among(
    groupings: dict[str, np.ndarray], compared: np.ndarray | None, are_groups: bool
) -> dict[str, np.ndarray]:
    """For each annotation that could be the block, the sets of samples that would count as one.

    ``compared`` numbers the tested labels, and is None for a component.
    """
    if compared is None:
        return {name: groups for name, groups in groupings.items() if names_units(name)}
    nested = {name for name, groups in groupings.items() if determines(groups, compared)}
    cells = {name: crossed(groups, compared) for name, groups in groupings.items()}
    factors = [cells[name] for name in groupings if name not in nested and not names_units(name)]

    def could_be(name: str, groups: np.ndarray) -> bool:
        if name not in nested or not are_replicates(name, groups, compared, are_groups):
            return False
        # A column that pastes the groups and another factor together names conditions, not units.
        return not any(are_same(groups, other) for other in [compared, *factors])

    repeated = {name: groups for name, groups in cells.items() if groups.max() + 1 < len(groups)}
    return {name: groups for name, groups in repeated.items() if names_units(name) or could_be(name, groups)}


def clearest(candidates: dict[str, np.ndarray], residuals: Residuals, widths: dict[str, int]) -> str | None:
    """The block, if some samples belong together: the widest unit by name, or else the clearest."""
    scores = {name: residuals.togetherness(groups) for name, groups in candidates.items()}
    passed = [name for name, score in scores.items() if score > TOGETHER]
    if named := [name for name in passed if names_subjects(name)]:
        return min(named, key=widths.__getitem__)
    return max(passed, key=scores.__getitem__, default=None)


def warn_of_single_units(
    names: Iterable[str], groupings: dict[str, np.ndarray], compared: np.ndarray
) -> None:
    """Say so where each compared group is one donor."""
    for name in names:
        if names_subjects(name) and are_same(compared, groupings[name]):
            warn(
                f"Each compared group is a single {name}, so the features that differ may differ only "
                "between these. Add more of them, or pass block=False if they are what you mean to compare."
            )
            return
