"""Which features follow components of many samples, from a few products and no dense copy.

A feature's centred values x have the product s = x . v with a component's unit vector. Less its echo (see
`edge`), that is what the feature would give had it not helped to build v. A rare gene meets a rare cell type
in a few reads, where s is far from Gaussian. So its variance is taken as

    (sum v^2 x^2 + 2 mean x^2) / 3,

which is as right on average as the plain variance, and keeps Gaussian tails whatever x is (Delyon, 2009).

All that is above noise
-----------------------
A rare type's markers are drowned in a PCA of logs. So the components are found anew, with every feature and
then every sample scaled to one variance, and with counts on their own scale. Those are nearly Pearson
residuals, in which depth makes no component. Nor may a shift of all features alike, which is what a few large
genes do to the others through a cell's total.

Nearly all genes differ a little between the main cell types, and the well-measured ones show it. So as in the
paper, a component's scores are held against their own SD, and not against 1. It is sqrt(1 + rate c^2), where
c is the score that a change of a given size would give the feature, and the rate fits the bulk of the scores.
c is held to its median, since scores level off, and the best-measured markers could otherwise not stand out.

References
----------
Delyon (2009). Exponential inequalities for sums of weakly dependent variables. Electronic Journal of
Probability 14, 752-779.

Lause, Berens and Kobak (2021). Analytic Pearson residuals for normalization of single-cell RNA-seq UMI data.
Genome Biology 22, 258.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.streams import Sides, Stream
from tdfe_xr.engine.verifying import verify
from tdfe_xr.messages import warn
from tdfe_xr.methods.calibrated import constants as calibrated
from tdfe_xr.methods.calibrated.null import CalibratedScores
from tdfe_xr.methods.components.noise import LEAST_NOISE
from tdfe_xr.methods.factorize import Decomposed
from tdfe_xr.methods.leading import constants
from tdfe_xr.methods.leading.matrix import Matrix, Recipe, Scale, transformed, unlogged
from tdfe_xr.methods.leading.search import leading
from tdfe_xr.methods.leading.survey import middle
from tdfe_xr.methods.linear import Model
from tdfe_xr.methods.linear.columns import basis, residual
from tdfe_xr.methods.significance import Scores, Settings

NONE_ABOVE_NOISE = (
    "No component exceeds noise, so the features are tested on the strongest, which is noise too."
)
_LABEL = "Scoring"
_ROUNDING = 1e-5  # of a sum of squares: what single precision leaves of a feature that does not vary


class Centred(NamedTuple):
    """The model's samples about their own means, and how many of them each feature is seen in."""

    matrix: Matrix
    counts: np.ndarray

    @classmethod
    def of(cls, data: Decomposed, samples: np.ndarray, scale: Scale) -> "Centred":
        verify(data.rows)
        complete = data.preparation.complete
        stream = Stream.of(data.rows.values, dense=not complete)
        used = Sides(data.has_signal, np.bincount(samples, minlength=data.rows.shape[1]) > 0)
        means, counts = middle(stream, scale, used)
        return cls(
            Matrix(stream, Recipe(scale, Sides(means.features, None), used, complete)), counts.features
        )


class _Products(NamedTuple):
    """Features x components: s and its SD. ``squares`` is each feature's, beside the nuisance."""

    along: np.ndarray
    errors: np.ndarray
    squares: np.ndarray


def _products(data: Centred, vectors: np.ndarray, nuisance: np.ndarray) -> _Products:
    """``vectors`` and ``nuisance`` are orthonormal, also to each other."""
    count, ones = vectors.shape[1], np.ones((len(vectors), 1), np.float32)
    columns = np.hstack([vectors, nuisance], dtype=np.float32)
    plain, squared = data.matrix.products(
        Sides(None, columns), Sides(None, np.hstack([columns[:, :count] ** 2, ones])), _LABEL
    )
    total = squared.features[:, -1]
    squares = total - np.square(plain.features[:, count:]).sum(axis=1)
    df = data.counts - nuisance.shape[1]
    squares[(squares <= _ROUNDING * total) | (df <= count)] = np.nan
    variances = (squared.features[:, :count] + 2 * (squares / np.maximum(df, 1))[:, None]) / 3
    return _Products(plain.features[:, :count], np.sqrt(variances), squares)


def on_components(
    data: Decomposed, centred: Centred, model: Model, echoes: np.ndarray, record: dict[str, Any]
) -> Scores:
    """The scores on the decomposition's own components. ``echoes`` is features x the model's directions."""
    total = data.rows.shape[1]
    directions = model.directions(total)
    found = _products(centred, directions, model.over_samples(model.whole_nuisance, total))
    along = found.along * np.clip(1 - echoes, 0, 1)
    z, size = along / found.errors, np.linalg.norm(model.beyond_nuisance(model.contrasts))
    effects = (along[:, 0] / size, found.errors[:, 0] / size) if z.shape[1] == 1 else _shares(found)
    return _scores(z, effects, centred.matrix.recipe.origin.features, directions, model, record)


def _shares(found: _Products) -> tuple[np.ndarray, np.ndarray]:
    return np.square(found.along).sum(axis=1) / found.squares, np.full(len(found.along), np.nan)


def above_noise(data: Decomposed, model: Model, settings: Settings, base: float | None) -> Scores:
    """The scores on all that exceeds noise. Counts, or their logs, have a ``base``."""
    scale = partial(transformed, data.transform) if base is None else partial(unlogged, data.transform, base)
    centred = Centred.of(data, model.samples, scale)
    centred = centred._replace(matrix=_evened(centred.matrix))
    weights, means = centred.matrix.recipe.weights, centred.matrix.recipe.origin.features
    nuisance = basis(
        model.over_samples(model.whole_nuisance, len(weights.samples)) * weights.samples[:, None]
    )
    common = hosvd.unit_columns((weights.features * (1 if base is None else means))[:, None])
    found = leading(*_beyond(centred.matrix, Sides(common, nuisance)), (1, constants.MOST_COMPONENTS), _LABEL)
    if not found.n_above:
        warn(NONE_ABOVE_NOISE)
    vectors = found.loadings[:, : max(found.n_above, 1)]
    rates = found.noise.echo_rates(hosvd.lengths(vectors) ** 2)
    vectors *= hosvd.signs(vectors) / hosvd.lengths(vectors)
    products = _products(centred, vectors, nuisance)
    along = _normalised(products.along, common[:, 0]) * (1 - np.outer(found.noise.squares.features, rates))
    z = along / products.errors
    sds = _own_sds(z, common) if settings.is_optimised else np.ones(z.shape)
    record = {
        "component_sds": np.median(sds[data.has_signal], axis=0).tolist(),
        "above_noise": found.n_above > 0,
    }
    means = means if base is None else np.log2(1 + means)
    return _scores(z / sds, _shares(products), means, vectors, model, record)


def _evened(matrix: Matrix) -> Matrix:
    """With about one variance in every feature, and then in every sample."""
    features, samples = matrix.recipe.weights
    squares = matrix.squares(_LABEL).features
    if np.count_nonzero(varies := squares > 0) < 3:
        raise ValueError("Fewer than 3 features vary among these samples, which is too few to test.")
    features = varies / np.sqrt(squares + constants.VARIANCE_FLOOR * np.median(squares[varies]) + ~varies)
    squares = matrix.with_recipe(weights=Sides(features, samples)).squares(_LABEL).samples
    samples = samples / np.sqrt(np.maximum(squares / np.median(squares[samples]), LEAST_NOISE))
    return matrix.with_recipe(weights=Sides(features, samples))


def _beyond(matrix: Matrix, known: Sides) -> tuple[Matrix, Sides]:
    """What orthonormal columns on both sides leave of a matrix, and about its sums of squares."""
    plain, squares = matrix.products(known, matrix.ones, _LABEL)
    removed = Sides(
        np.hstack([plain.features, known.features]),
        np.hstack([known.samples, residual(plain.samples, known.samples)]),
    )
    weights = (np.where(side > 0, side, 1)[:, None] for side in matrix.recipe.weights)
    left = (total[:, 0] - np.square(own).sum(axis=1) for total, own in zip(squares, plain, strict=True))
    return (
        matrix.with_recipe(removed=Sides(*map(np.divide, removed, weights))),
        Sides(*(np.maximum(side, 0) for side in left)),
    )


def _normalised(along: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Less the typical multiple of what an error in a sample's size factor gives all features."""
    used = common > 0
    ratios = along[used] / common[used, None]
    return along - np.outer(common, np.quantile(ratios, 0.5, 0, method="inverted_cdf", weights=common[used]))


def _own_sds(z: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Features x components. Each rate puts half of the scores within a Gaussian's quartiles."""
    used = (common[:, 0] > 0) & ~np.isnan(z[:, 0])
    rates = np.median((np.square(z[used] / special.ndtri(0.75)) - 1) / common[used] ** 2, axis=0)
    return np.sqrt(1 + np.minimum(common, np.median(common[used])) ** 2 * np.maximum(rates, 0))


def _scores(
    z: np.ndarray,
    effects: tuple[np.ndarray, np.ndarray],
    means: np.ndarray,
    directions: np.ndarray,
    model: Model,
    record: dict[str, Any],
) -> Scores:
    count, df = z.shape[1], model.df
    score = z[:, 0] if count == 1 else np.linalg.norm(z, axis=1)
    columns = dict(zip((schema.EFFECT, schema.EFFECT_SE, schema.MEAN), (*effects, means), strict=True))
    columns = {schema.SCORE: score} | {name: values + 0 * score for name, values in columns.items()}
    design = {"n_samples": len(model.samples), "hidden_factors": 0, "factor_trust": [], "residual_df": df}
    record = model.record | design | {"block_correlation": None, "held_out": "echo"} | record
    lead = calibrated.UNSEEN_LEAD / df**2
    return CalibratedScores(columns, directions, count, record, np.full(len(z), float(df)), lead, 1.0)
