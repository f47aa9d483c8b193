"""The leading part of `factorize`, for many samples.

The published method standardises each sample, as ever. The default centres each feature instead, so that its
first component is exactly the mean profile and the others are those of an ordinary PCA.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import Rows, Tile
from tdfe_xr.engine.streams import Sides, Stream
from tdfe_xr.methods.factorize import Factorization, Preparation
from tdfe_xr.methods.kinds import could_be_log1p
from tdfe_xr.methods.leading import survey
from tdfe_xr.methods.leading.matrix import Matrix, Recipe, transformed
from tdfe_xr.methods.leading.search import Leading, leading
from tdfe_xr.methods.transform import FitTransform, Transform

_LABEL = "Decomposing"


class Truncation(NamedTuple):
    """The feature ``vectors``, each feature's ``noise`` variance, and each sample's squares beyond them."""

    vectors: np.ndarray
    noise: np.ndarray
    unexplained: np.ndarray
    record: dict[str, Any]


class Surveyed(NamedTuple):
    """The data after the two passes that every truncated decomposition begins with."""

    raw: survey.Survey
    stream: Stream
    transform: Transform
    has_signal: np.ndarray
    middle: survey.Middle
    checksums: np.ndarray

    @property
    def present(self) -> np.ndarray:
        return self.raw.gaps.samples < len(self.has_signal)

    @property
    def is_complete(self) -> bool:
        return bool((self.middle.counts.features == len(self.present)).all())

    def centred(self, used: np.ndarray) -> Matrix:
        """The transformed values of the ``used`` features, less their means."""
        # A change of unit alone is left to the weights, which spares each pass a copy of the values.
        transform, unit = (self.transform, 1.0) if self.transform.takes_logs else (None, self.transform.unit)
        origin, weights = Sides(self.middle.means.features * unit, None), Sides(used / unit, self.present)
        return Matrix(self.stream, Recipe(partial(transformed, transform), origin, weights, self.is_complete))


def surveyed(rows: Rows, fit: FitTransform, given: np.ndarray | None, transforms: bool) -> Surveyed:
    """Read the data twice. Without ``transforms``, the transform serves only to report effects."""
    raw = survey.survey(Stream.of(rows.values), rows.float_dtype)
    transform = survey.transform_of(rows, raw, fit, given)
    applied = transform if transforms else None
    stream = raw.stream_of(rows, applied)
    return Surveyed(
        raw, stream, transform, raw.has_signal(applied), *survey.checked_middle(stream, applied, raw)
    )


def centred(
    data: Surveyed, counts: tuple[int, int], mask: np.ndarray | None
) -> tuple[Factorization, Truncation]:
    """The mean profile and the leading components. ``counts`` bounds how many there are in all."""
    used = data.has_signal if mask is None else mask
    matrix = data.centred(used)
    squares = matrix.squares(_LABEL)
    found = leading(matrix, squares, (max(counts[0] - 1, 1), max(counts[1] - 1, 1)), _LABEL)
    truncation, vectors = _truncation(data, found, squares, first=1), found.vectors
    if mask is not None:  # the other features are placed on the same components
        others = data.centred(data.has_signal & ~mask)
        vectors = vectors + others.times(hosvd.feature_weights(found.loadings), _LABEL)
    means = data.middle.means.features
    size = max(float(np.linalg.norm(means[used])), 1e-100)  # the data may come centred
    truncation = truncation._replace(vectors=np.column_stack([means / size, vectors]))
    loadings = np.column_stack([size * data.present, found.loadings])
    return _factorization(data, loadings, Preparation(data.transform)), truncation


def standardised(data: Surveyed, counts: tuple[int, int]) -> tuple[Factorization, Truncation]:
    """The leading components of the values as they are, with each sample standardised."""
    means, weights = data.middle.means.samples, Sides(data.has_signal, data.present)
    matrix = Matrix(
        data.stream, Recipe(partial(transformed, None), Sides(None, means), weights, data.is_complete)
    )
    variance = matrix.squares(_LABEL).samples / np.maximum(data.middle.counts.samples - 1, 1)
    scale = np.sqrt(np.where(variance > 0, variance, 1.0))
    matrix = matrix.with_recipe(weights=Sides(data.has_signal, data.present / scale))
    squares = matrix.squares(_LABEL)
    found = leading(matrix, squares, counts, _LABEL)
    result = _factorization(data, found.loadings, Preparation(mean=means, scale=scale))
    return result, _truncation(data, found, squares, first=0)


def _truncation(data: Surveyed, found: Leading, squares: Sides, first: int) -> Truncation:
    """``first`` is the place of the first of the ``found`` among all components."""
    unexplained = np.maximum(squares.samples - np.einsum("ij,ij->i", found.loadings, found.loadings), 0)
    samples, picked = np.count_nonzero(data.present), data.raw.picked
    is_logged = data.transform.kind == schema.LOGGED and could_be_log1p(picked, np.e)
    rates = found.noise.echo_rates(hosvd.lengths(found.loadings) ** 2) * samples
    record = {
        "n_above_noise": first + found.n_above,
        "noise_edge": found.noise.edge,
        "noise_level": found.noise.total / max(min(int(np.count_nonzero(side)) for side in squares), 1),
        "echo_rates": [0.0] * first + rates.tolist(),
        "passes": found.passes,
        "log1p_zeros": float((picked == 0).mean()) if is_logged else None,
    }
    return Truncation(found.vectors, found.noise.squares.features / samples, unexplained, record)


def _factorization(data: Surveyed, loadings: np.ndarray, preparation: Preparation) -> Factorization:
    raw, middle = data.raw, data.middle
    missing = raw.gaps.samples
    if preparation.transform is not None and preparation.transform.kind == schema.INTENSITY:
        missing = np.where(data.present, data.has_signal.sum() - middle.counts.samples, missing)
    return Factorization(
        loadings,
        preparation,
        data.has_signal,
        missing,
        middle.means.samples * middle.counts.samples,
        np.where(raw.sizes.samples > 0, np.inf, 0),  # all that is asked of it is whether a sample varies
        Tile(raw.picked),
        data.checksums,
        round(raw.gaps.samples.sum()),
    )
