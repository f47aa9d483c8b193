"""The calibrated scores: moderated t, net of hidden factors.

Everything that features share is fitted on a bounded sample of rows. One pass then scores them all.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from tdfe_xr import schema
from tdfe_xr.numerics import hidden
from tdfe_xr.numerics.blocks import Columns, Rows, Tile, scan, spread
from tdfe_xr.numerics.hidden import K
from tdfe_xr.numerics.linear import Model, Solver, residual
from tdfe_xr.numerics.moderation import Prior, fit_prior
from tdfe_xr.numerics.observations import Observed, Observer, fit_dispersion
from tdfe_xr.numerics.transform import Transform, fit_transform

DF = "df"


@dataclass(frozen=True)
class Scorer:
    observe: Observer
    solver: Solver
    prior: Prior
    factors: int
    chance_sd: float

    def __call__(self, tile: Tile, out: Columns) -> None:
        observed = self.observe(tile)
        fit = self.solver.fit(observed.values, observed.weights)
        variances = self.prior.posterior(fit.squares, fit.df, observed.means)
        if tile.depth is not None:
            variances = np.maximum(variances, observed.means * (1 - observed.means) * K.get("floor", 1.0))
        single = self.solver.tested == 1
        tested = observed.testable & (fit.df > 0)
        blank = np.where(tested, 1.0, np.nan)
        sizes = fit.along[:, 0] if single else np.linalg.norm(fit.along, axis=1)
        out[schema.SCORE][:] = sizes * blank / np.sqrt(np.maximum(variances, 1e-300))
        effects = fit.effects[:, 0] if single else np.ptp(fit.effects @ self.observe.model.tested.T, axis=1)
        out[schema.EFFECT][:] = effects * blank
        out[schema.MEAN][:] = observed.means * blank
        out[DF][:] = fit.df


def score(rows: Rows, scorer: Scorer) -> Columns:
    specs = dict.fromkeys((schema.SCORE, schema.EFFECT, schema.MEAN), rows.float_dtype)
    return scan(rows, scorer, {**specs, DF: np.min_scalar_type(-rows.shape[1])}, label="Scoring").columns


def fit_scorer(rows: Rows, has_signal: np.ndarray, model: Model, transform: Transform, *, renormalise: bool, trend: bool) -> Scorer:
    candidates = np.flatnonzero(has_signal)
    sample = scan(rows, pick=candidates[spread(len(candidates), int(np.clip(2**22 // rows.shape[1], 4096, 2**15)))]).picked
    transform = replace(transform, size_factors=transform.size_factors[model.samples])
    if renormalise and len(model.samples) < rows.shape[1]:
        transform = replace(transform, size_factors=fit_transform(sample.values[:, model.samples], transform.kind).size_factors)
    observer = Observer(model, transform, 0.0 if sample.depth is None else fit_dispersion(sample, model))
    observed = observer(sample)
    count, r = len(model.tested), model.tested.shape[1]
    weights = np.ones(count)
    solver = Solver.of(model.nuisance, model.tested, weights)
    first = solver.fit(observed.values, observed.weights)
    usable = np.flatnonzero(observed.testable & (first.df > 0) & ~np.isnan(first.along[:, 0]))
    if len(usable) < 3:
        raise ValueError("too few")
    observed = observed.rows(usable[np.argsort(observed.means[usable], kind="stable")])
    def moderated(solver, observed):
        fit = solver.fit(observed.values, observed.weights)
        ok = np.broadcast_to(fit.df > 0, fit.squares.shape)
        prior = fit_prior(fit.squares[ok], fit.df if np.ndim(fit.df) == 0 else fit.df[ok], observed.means[ok], trend)
        return prior, np.sqrt(prior.posterior(fit.squares, fit.df, observed.means))[:, None], fit
    prior, noise, fit = moderated(solver, observed)
    complete = observed.weights is None or (observed.weights == 1).all()
    nuisance, chance, factors = model.nuisance, 1.0, np.zeros((count, 0))
    values = observed.values
    if not complete:
        values = values * np.sqrt(observed.weights)
    if K["weights"] and complete:
        for _ in range(K.get("wit", 3)):
            root = np.sqrt(weights)
            design = np.linalg.qr(np.hstack([model.nuisance, model.tested]) * root[:, None])[0]
            left = residual((values * root).T, design).T / noise
            weights = weights * hidden.sample_weights(left, design)
            weights /= np.exp(np.log(weights).mean())
            solver = Solver.of(model.nuisance, model.tested, weights)
            prior, noise, fit = moderated(solver, observed)
    root = np.sqrt(weights)
    design = solver.projector / root[:, None]
    left = residual((values * root).T, design).T
    along = values @ solver.projector[:, -r:]
    df = int(np.median(fit.df))
    for _ in range(K["rounds"]):
        factors, power = hidden.leading_factors(left / noise, model.df, min(df // K["qdiv"], K["qmax"]) if complete else 0)
        if _ == 0:
            spectrum = power
        if not factors.shape[1]:
            break
        prior, noise, fit = moderated(Solver.of(np.hstack([model.nuisance, factors / root[:, None]]), model.tested, weights), observed)
    q = factors.shape[1]
    offset = renormalise and K["offset"]
    x = np.hstack([left @ factors, np.ones((len(left), int(offset)))]) / noise
    g = np.zeros((x.shape[1], r))
    if x.shape[1]:
        for k in range(r):
            g[:, k], scale = hidden.biweight_fit(x, along[:, k] / noise[:, 0])
        if K["deatt"] and q:
            gram = x[:, :q].T @ x[:, :q] / len(x)
            lam = np.diagonal(gram)
            g[:q] *= (lam / np.maximum(lam - K["deatt"], lam / 1.5))[:, None]
        K["last"] = (g.ravel().round(2), round(scale, 2), prior.df)
    direction = design[:, -r:]
    if offset:
        observer = replace(observer, offsets=direction @ g[q] / root)
    nuisance = np.hstack([model.nuisance, (factors + direction @ g[:q].T) / root[:, None]])
    rest = spectrum[q:] / spectrum[q:].sum() if spectrum[q:].size else np.ones(1)
    chance = np.sqrt(1 + (spectrum[0] - 1) / model.df * special.fdtri(1, model.df, 0.999))
    return Scorer(observer, Solver.of(nuisance, model.tested, weights), prior, q, float(chance))
