"""Column sums and the Gram matrix of some rows, with missing values and without cancellation."""

from dataclasses import dataclass

import numpy as np

_WORST_CANCELLATION = 1e3  # squared mean over variance, past which sums are taken about the mean


@dataclass(frozen=True)
class Moments:
    """Sums over rows of values less ``origin``. A missing value adds nothing to any sum."""

    count: int
    origin: np.ndarray
    sums: np.ndarray
    gram: np.ndarray
    # Both are 0 for complete rows. Entry (j, k) covers the rows that miss k:
    sums_beside_gaps: np.ndarray | float = 0.0  # the sum of j
    shared_gaps: np.ndarray | float = 0.0  # how many also miss j

    @classmethod
    def of(cls, values: np.ndarray, gaps: np.ndarray | None = None) -> "Moments":
        """The moments of float64 rows, in which ``gaps`` marks any missing values."""
        moments = cls._about(np.zeros(values.shape[1]), values, gaps)
        squares = np.diagonal(moments.gram)
        centred_squares = squares - moments.sums**2 / np.maximum(moments.observed, 1)
        if (squares > _WORST_CANCELLATION * centred_squares).any():
            return cls._about(moments.mean, values - moments.mean, gaps)
        return moments

    @classmethod
    def _about(cls, origin: np.ndarray, values: np.ndarray, gaps: np.ndarray | None) -> "Moments":
        extra: tuple[np.ndarray, ...] = ()
        if gaps is not None:
            values, indicator = np.where(gaps, 0.0, values), gaps.astype(float)
            extra = (values.T @ indicator, indicator.T @ indicator)
        return cls(len(values), origin, np.ones(len(values)) @ values, values.T @ values, *extra)

    @property
    def gaps(self) -> np.ndarray:
        return np.diagonal(self.shared_gaps) if np.ndim(self.shared_gaps) else np.zeros(len(self.sums))

    @property
    def observed(self) -> np.ndarray:
        return self.count - self.gaps

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.sums / np.maximum(self.observed, 1)

    def about(self, origin: np.ndarray) -> "Moments":
        """The same rows' moments about another origin."""
        shift = origin - self.origin
        if not shift.any():
            return self
        gaps = self.gaps
        if not gaps.any():
            cross = np.outer(self.sums - self.count * shift / 2, shift)
            return Moments(self.count, origin, self.sums - self.count * shift, self.gram - cross - cross.T)
        pairs = self.count - gaps - gaps[:, None] + self.shared_gaps
        cross = (self.sums[:, None] - self.sums_beside_gaps) * shift
        gram = self.gram - cross - cross.T + pairs * np.outer(shift, shift)
        beside = self.sums_beside_gaps - shift[:, None] * (gaps - self.shared_gaps)
        return Moments(self.count, origin, self.sums - self.observed * shift, gram, beside, self.shared_gaps)

    def __add__(self, other: "Moments") -> "Moments":
        a, b, origin = self, other, self.origin
        if origin.any() or other.origin.any():
            # Each column keeps the origin of the side that has seen it.
            origin = np.where(self.observed > 0, self.origin, other.origin)
            a, b = self.about(origin), other.about(origin)
        return Moments(
            a.count + b.count,
            origin,
            a.sums + b.sums,
            a.gram + b.gram,
            a.sums_beside_gaps + b.sums_beside_gaps,
            a.shared_gaps + b.shared_gaps,
        )
