"""Orthonormal bases for the columns of a design."""

import numpy as np

_NEGLIGIBLE = 1e-7


def basis(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis for columns whose entries are of order 1."""
    if not columns.size:
        return columns
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > _NEGLIGIBLE * max(values[0] * 1e-3, 1e-2)]


def residual(columns: np.ndarray, orthonormal: np.ndarray) -> np.ndarray:
    """What is left of the columns outside an orthonormal basis."""
    return columns - orthonormal @ (orthonormal.T @ columns)


def extended(orthonormal: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis, with what these columns add to it."""
    return np.hstack([orthonormal, basis(residual(columns, orthonormal))])


def varying(columns: np.ndarray) -> np.ndarray:
    """An orthonormal basis for how the columns vary, whatever their units."""
    ranges = np.ptp(columns, axis=0)
    return basis((columns - columns.mean(axis=0)) / np.where(ranges > 0, ranges, np.inf))


def indicators(groups: np.ndarray) -> np.ndarray:
    """An orthonormal column for each group. Groups are numbered from 0, without gaps."""
    return (groups[:, None] == np.arange(groups.max() + 1)) / np.sqrt(np.bincount(groups))


def group_means(columns: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """One row for each group: the mean of its rows."""
    sums = np.zeros((groups.max() + 1, columns.shape[1]))
    np.add.at(sums, groups, columns)
    return sums / np.bincount(groups)[:, None]


def within_groups(columns: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The columns less their groups' means. Without groups, the columns."""
    return columns if groups is None else columns - group_means(columns, groups)[groups]


def crossed(*groupings: np.ndarray) -> np.ndarray:
    """A number from 0 for each combination of groups that occurs."""
    groups = np.zeros(len(groupings[0]), dtype=np.intp)
    for codes in groupings:
        groups = np.unique(groups * (codes.max() + 2) + codes, return_inverse=True)[1]
    return groups


def determines(groups: np.ndarray, other: np.ndarray) -> bool:
    """Whether each group lies within one of the ``other`` groups."""
    return crossed(groups, other).max() + 1 == len(np.unique(groups))


def are_same(groups: np.ndarray, other: np.ndarray) -> bool:
    """Whether two numberings put the same members together."""
    return determines(groups, other) and determines(other, groups)


def first_members(groups: np.ndarray) -> np.ndarray:
    """The position of each group's first member."""
    return np.unique(groups, return_index=True)[1]
