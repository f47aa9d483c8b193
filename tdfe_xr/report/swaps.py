"""Samples whose values look like those of another group than their label says.

Kernel ridge regression predicts each sample's group from the other samples. A sample's margin is its score
for its own group less that for the best other: 1 is typical of its own, and -1 of the other. The worst
sample is set aside, again and again, until the rest are all predicted well. If that takes more than a few,
the groups are too alike to tell. Otherwise a sample that was set aside is a likely swap if it lies
clearly nearer to another group, and far outside the spread of the margins.
"""

import numpy as np

_RIDGE = 0.1  # of the median eigenvalue, which is about that of the noise
_MOST_ASIDE = 0.15  # share of the samples, but at least 2
_CLEAR = 0.4  # the median margin of groups that can be told apart
_WITHIN_OTHER = -0.25  # of that median
_FAR = 4.5  # standard deviations


def likely_swaps(gram: np.ndarray, groups: np.ndarray, suspects: np.ndarray) -> dict[int, int] | None:
    """The group that each doubtful sample looks like; None if the groups are too alike to tell.

    ``gram`` holds the products of the samples' centred values. Groups are numbered from 0. In a group of two,
    either sample could be the wrong one, so ``suspects`` are set aside first.
    """
    size = len(groups)
    labels = np.eye(groups.max() + 1)[groups]
    kernel = gram / max(np.trace(gram) / size, 1e-300) + 1  # the 1 is an intercept
    ridge = max(_RIDGE * np.median(np.linalg.eigvalsh(kernel)), 1e-6)
    inverse, kept = np.linalg.inv(kernel + ridge * np.eye(size)), np.ones(size, bool)
    for _ in range(max(2, int(_MOST_ASIDE * size)) + 1):
        weights = inverse @ labels
        scores = kernel @ weights
        scores[kept] = labels[kept] - weights[kept] / inverse.diagonal()[kept, None]
        others = np.where(labels > 0, -np.inf, scores)
        margins = scores[np.arange(size), groups] - others.max(axis=1)
        judged = kept & (np.bincount(groups, kept)[groups] > 1)  # a sample alone has none to be like
        if 2 * judged.sum() < size:
            return None
        worst = np.argmin(np.where(judged, margins - 10 * (suspects & (margins <= 0)), np.inf))
        if margins[worst] > 0:
            break
        inverse -= np.outer(inverse[worst], inverse[worst]) / inverse[worst, worst]
        kept[worst] = False
    else:
        return None
    typical, spread = np.median(margins[judged]), margins[judged].std(ddof=1)
    lost = np.bincount(groups, ~kept)  # a group that loses half of its samples was never told apart
    if typical < _CLEAR or ((lost > 1) & (2 * lost >= np.bincount(groups))).any():
        return None
    doubtful = ~kept & (margins < min(_WITHIN_OTHER * typical, typical - _FAR * spread))
    return {int(at): int(others[at].argmax()) for at in np.flatnonzero(doubtful)}
