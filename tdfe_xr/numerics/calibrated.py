"""The calibrated scores: moderated t, net of hidden factors, in two passes."""

from dataclasses import dataclass, replace

import numpy as np

from tdfe_xr import schema
from tdfe_xr.numerics.blocks import Columns, Rows, Tile, scan, spread
from tdfe_xr.numerics.linear import Model
from tdfe_xr.numerics.noise import ModeratedTest, NoiseModel, fit_noise
from tdfe_xr.numerics.observations import Observer, fit_dispersion
from tdfe_xr.numerics.transform import Transform, fit_transform

DF = "df"
_SAMPLE_VALUES, _SAMPLE_ROWS = 2**22, (4096, 2**15)


def score(
    rows: Rows, has_signal: np.ndarray, model: Model, transform: Transform, *, renormalise: bool, trend: bool
) -> tuple[Columns, NoiseModel]:
    """Score, effect, mean signal and residual degrees of freedom of every feature.

    ``renormalise`` lets the size factors be refined for this model, and ``trend`` lets the prior
    variance depend on the mean.
    """
    candidates = np.flatnonzero(has_signal)
    most = int(np.clip(_SAMPLE_VALUES // rows.shape[1], *_SAMPLE_ROWS))
    candidates = candidates[spread(len(candidates), most)]
    tile = scan(rows, pick=candidates, label="Fitting the noise").picked
    factors = transform.size_factors[model.samples]
    if renormalise and len(model.samples) < rows.shape[1]:
        refitted = fit_transform(tile.values[:, model.samples], transform.kind).size_factors
        factors = refitted * np.exp(np.log(factors).mean())
    binomial = tile.depth is not None
    observer = Observer(
        model, replace(transform, size_factors=factors), fit_dispersion(tile, model) if binomial else 0.0
    )
    noise = fit_noise(observer(tile), model, trend=trend, binomial=binomial, with_offset=renormalise)

    scorer = _Scorer(replace(observer, offsets=noise.offsets), noise.test)
    specs = dict.fromkeys((schema.SCORE, schema.EFFECT, schema.MEAN), rows.float_dtype)
    return scan(
        rows, scorer, {**specs, DF: np.min_scalar_type(-rows.shape[1])}, label="Scoring"
    ).columns, noise


@dataclass(frozen=True)
class _Scorer:
    observe: Observer
    test: ModeratedTest

    def __call__(self, tile: Tile, out: Columns) -> None:
        observed = self.observe(tile)
        t, fit = self.test(observed)
        tested = self.observe.model.tested
        effects = fit.effects[:, 0] if tested.shape[1] == 1 else np.ptp(fit.effects @ tested.T, axis=1)
        blank = t * 0  # NaN where the feature is untested
        out[schema.SCORE][:] = t
        out[schema.EFFECT][:] = effects + blank
        out[schema.MEAN][:] = observed.means + blank
        out[DF][:] = fit.df
