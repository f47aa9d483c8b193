"""The calibrated method's null: bounds on the optimised SD, and the P value that guards it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tdfe_xr.numerics.pvalues import Tail, chi_threshold, student_log_tail
from tdfe_xr.numerics.sd_search import SortedScores

_SHORT_LIST, _SHORTEST_SHARE = 1000, 0.05
_KNEE, _FAR = np.log(1e-3), np.log(1e-6)  # log P where long lists end, and where lone hits lie
_BULK_POWER, _FAR_SLOPES = 0.3, (0.4, 0.7)


@dataclass(frozen=True)
class Guard:
    """Student's distribution for each feature's t, and how far chance could take the scores."""

    tested: int
    residual_df: np.ndarray
    prior_df: float
    chance_sd: float
    shuffled: Tail

    def _needed(self, sd: float) -> float:
        """The SD that error control needs: as large as chance could make it, and less once the flattest
        one is so far past that that the groups plainly differ."""
        return float(self.chance_sd ** np.clip(2 - sd / self.chance_sd, 0, 1))

    def bounded(self, sd: float, ranked: SortedScores) -> float:
        """The flattest SD, but no larger than is of use.

        Past what is needed it merely shortens the list. That is welcome only where the list is long, so
        it may not cut it below a short list's length.
        """
        needed = self._needed(sd)
        listed = int(ranked.selected(np.array([needed]))[0])
        kept = min(listed, max(_SHORT_LIST, int(listed * _SHORTEST_SHARE)))
        return min(sd, needed if kept == listed else max(needed, ranked.sd_selecting(kept) * (1 - 1e-6)))

    def widening(self, sd: float) -> tuple[float, Tail]:
        """What t is divided by, and the far tail, when the SD shows t to be wider than Student's.

        The excess may be many small real effects, or noise that the replicates did not show. It counts
        in full for lone hits, which the second would give, and little for long lists.
        """
        df = self.prior_df + max(float(self.residual_df.max()), 1)
        quartile, far = np.sqrt(self.tested * special.fdtri(self.tested, df, [0.75, 1 - np.exp(_FAR)]))
        wider = float(
            np.clip(sd * chi_threshold(np.array(0.25), self.tested) / quartile, 1, self._needed(sd))
        )
        log_p = student_log_tail(np.array([far / wider ** (1 - _BULK_POWER)]), self.tested, df)[0]
        return wider**_BULK_POWER, Tail(
            _KNEE, _KNEE, float(np.clip((log_p - _KNEE) / (_FAR - _KNEE), *_FAR_SLOPES))
        )

    def log_p(self, t: np.ndarray, start: int, widening: tuple[float, Tail]) -> np.ndarray:
        """Log P of the features from row ``start`` on, against their own replicates."""
        df = np.maximum(self.residual_df[start : start + len(t)], 0)
        log_p = student_log_tail(
            t / widening[0], self.tested, (df[0] if df.min() == df.max() else df) + self.prior_df
        )
        return np.maximum(self.shuffled.raised(log_p), widening[1].raised(log_p))
