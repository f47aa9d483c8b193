"""The first step: PCA of a matrix, or HOSVD of a tensor."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from tdfe_xr import schema
from tdfe_xr.engine import hosvd
from tdfe_xr.engine.blocks import map_rows
from tdfe_xr.engine.threads import blas_for
from tdfe_xr.messages import check_choice, check_count, listing
from tdfe_xr.methods.factorize import Factorization, Preparation, factorize
from tdfe_xr.methods.interface import METHODS
from tdfe_xr.methods.transform import FitTransform, Transform, fit_transform, min_reads
from tdfe_xr.steps import duplicates, truncation
from tdfe_xr.steps.components.options import (
    Features,
    Rotation,
    check_rotation,
    mask_of,
    rotation_of,
    variation_among_replicates,
)
from tdfe_xr.steps.components.spectrum import Spectrum, explained_variance, variance_of_samples
from tdfe_xr.steps.labelled.labels import column_of, design_table, features_first
from tdfe_xr.steps.stored import state
from tdfe_xr.steps.stored.fit import Fit
from tdfe_xr.steps.stored.warned import keeps_warnings

_FEWEST_FEATURES = 3


@keeps_warnings(schema.DECOMPOSE)
def decompose(
    x: xr.DataArray | xr.Dataset,
    method: schema.MethodName = schema.CALIBRATED,
    n_components: int | None = None,
    *,
    kind: schema.Kind | None = None,
    size_factors: Any = None,
    features: Features = None,
    rotation: Rotation = None,
    feature_dim: str | None = None,
) -> xr.Dataset:
    """Decompose the data: PCA for a matrix, HOSVD for more modes.

    Parameters
    ----------
    x
        Features and one or more sample modes, in memory or lazy. NaN is a missing value.
    method
        ``"calibrated"`` gives P values with a real false discovery rate. ``"published"`` is the paper's
        recipe, exactly. The later steps follow this choice.
    n_components
        How many components of each dimension the result shows; by default 10. The later steps search all
        of them. Of a matrix of more than 1,024 samples only these are computed, and by default they include
        up to 50 that exceed noise.
    kind
        ``"abundance"`` (counts, TPM, coverage), ``"intensity"`` (as of proteins, where 0 is not measured),
        ``"methylation"`` (levels) or ``"logged"`` (anything to be compared as it is). By default it is
        told from the values.
    size_factors
        What each sample of abundances is divided by, such as its spike-in reads: a sample annotation's
        name, a mapping by sample id, or numbers in the samples' order. By default, the median of ratios.
    features
        Find the components in these alone: that many of the most variable, or a mask, or the name of an
        annotation that is one. All features are still tested.
    rotation
        ``"varimax"`` turns the replicates' components that exceed noise, so that each has its own features.
    feature_dim
        The feature dimension, if it is not the first.

    Returns
    -------
    xarray.Dataset
        ``data`` (by reference) with every coordinate, and:

        - ``<dim>_vectors`` (dim, ``<dim>_component``) for each dimension, lazy for lazy features
        - ``core`` (one component dimension for each dimension), and ``explained_variance``, which is each
          feature component's share of the variation around the features' means
        - ``has_signal`` (feature), ``size_factor``, ``present``, ``sample_mean``, ``sample_scale``
          (samples) and ``loadings`` (samples, ``rank``), which the later steps use

    Examples
    --------
    >>> import tdfe_xr as tx
    >>> tx.datasets.counts(2000).tdfe.decompose(n_components=3).sample_vectors.shape
    (12, 3)
    """
    check_count("n_components", count := truncation.SHOWN if n_components is None else n_components)
    x = features_first(state.data_of(x), feature_dim)
    with blas_for(x.size // len(x)):
        check_rotation(rotation, method)
        fit = factorized(
            x, method, kind=kind, size_factors=size_factors, features=features, n_components=n_components
        )
        if n_components is None and fit.is_truncated:
            count = max(count, fit.entry["n_above_noise"])
        if rotation is not None:
            spectrum, vectors = Spectrum.of(fit), fit.vectors[fit.unit_mode][:, :count]
            above = spectrum.evidence(fit.unit_mode, vectors).above
            explained = partial(explained_variance, fit, fit.unit_mode)
            record = rotation_of(vectors, above, spectrum.rows_for_rotation, explained)
            fit = Fit(state.amend(fit.dataset, schema.DECOMPOSE, **record))
        return _with_components(fit, count)


def _with_components(fit: Fit, n_components: int) -> xr.Dataset:
    vectors = {mode: every[:, :n_components] for mode, every in fit.vectors.items()}
    shown = fit.sample_scores[:, :n_components]
    on_features = shown if fit.completion is None else fit.completion.filled(shown)
    core = hosvd.contract(on_features.reshape(*fit.x.shape[1:], -1), list(vectors.values()))
    dataset, dim = fit.dataset, str(fit.x.dims[0])
    if fit.is_truncated:  # which found them on its way
        turn = fit.loadings.T @ shown / hosvd.lengths(shown) ** 2
        features = dataset.variables[schema.vectors(dim)].values @ turn
        dataset = dataset.drop_vars(schema.vectors(dim))
    else:
        project = partial(fit.arrays.preparation.project, hosvd.feature_weights(shown))
        features = map_rows(fit.rows, project, shown.shape[1], "Feature vectors")
    variables = component_variables({dim: features, **vectors}, core, variance_of_samples(fit, n_components))
    return state.with_variables(dataset, variables, dataset.attrs)


def component_variables(
    vectors: dict[str, Any], core: np.ndarray | None, explained: np.ndarray
) -> dict[str, Any]:
    """Vectors, core and the first dimension's explained variance. Labels count from 1."""
    variables: dict[str, Any] = {}
    for dim, values in vectors.items():
        variables[schema.component(dim)] = np.arange(1, values.shape[1] + 1)
        variables[schema.vectors(dim)] = ((dim, schema.component(dim)), values)
    variables[schema.EXPLAINED] = (schema.component(next(iter(vectors))), explained)
    if core is not None:
        variables[schema.CORE] = ([schema.component(dim) for dim in vectors], core)
    return variables


def factorized(
    x: xr.DataArray,
    method: str,
    *,
    kind: str | None = None,
    size_factors: Any = None,
    features: Features = None,
    as_layer: bool = False,
    n_components: int | None = None,
) -> Fit:
    """The data with their transform and loadings. A layer's samples are not standardised."""
    check_choice("method", method, METHODS)
    counts = truncation.counts_for(n_components)
    is_truncated = truncation.is_needed(x, as_layer, counts[1])
    rows, table = state.rows_of(x), design_table(x)
    if kind is not None:
        check_choice("kind", kind, schema.KINDS)
    if size_factors is not None and kind in (schema.METHYLATION, schema.LOGGED):
        raise ValueError(f"size_factors divide abundances, and do not apply to kind={kind!r}.")
    factors = given_size_factors(size_factors, table)
    transform_for = partial(
        fit_transform,
        kind=kind,
        size_factors=factors,
        is_track=schema.CHROM in x.coords and x.dims[0] not in x.coords,
        has_depth=rows.depth is not None,
        log_base=x.attrs.get(schema.LOG_BASE),
    )
    with state.naming_bad_values(x):
        if is_truncated:
            result, transform, mask, cut = truncation.decomposed(
                x, method, transform_for, factors, features, counts
            )
        else:
            (result, transform, mask), cut = _whole(x, method, transform_for, features, as_layer), None
    present = result.missing < rows.shape[0]
    _check_samples(result, present, table.index, as_layer)

    modes, shape = x.dims[1:], x.shape[1:]
    ranks = np.argsort(np.argsort(table.index.to_numpy(dtype=str)))
    loadings, signs = result.loadings, hosvd.signs(result.loadings, ranks)
    loadings *= signs
    per_sample = {
        schema.SIZE_FACTOR: transform.size_factors,
        schema.PRESENT: present,
        schema.SAMPLE_MEAN: np.zeros(len(table)) + result.preparation.mean,
        schema.SAMPLE_SCALE: np.zeros(len(table)) + result.preparation.scale,
    }
    if as_layer:
        per_sample[schema.SAMPLE_SUM] = result.sums
    entry = {
        "method": method,
        "kind": transform.kind,
        "transform": _describe(result.preparation.transform),
        "unit": transform.unit,
        "full_level": transform.full_level,
        "size_factors_given": factors is not None,
        "size_factors_from": transform.factors_from,
        "centred_features": result.preparation.centre_features,
        "fills_absent": METHODS[method].models_noise,
        "n_decomposed": None if mask is None else int(mask.sum()),
        "shape": x.shape,
        "modes": modes,
        "rank": loadings.shape[1],
        "precision": rows.float_dtype.name,
        "n_missing": int(result.missing[present].sum()),
        "n_nan": result.n_nan - rows.shape[0] * int(np.count_nonzero(~present)),
    }
    variables = {name: (modes, values.reshape(shape)) for name, values in per_sample.items()}
    variables[schema.LOADINGS] = ((*modes, schema.RANK), loadings.reshape(*shape, -1))
    variables[schema.CHECKSUM] = ((*modes, schema.CHECKSUM_PART), result.checksums.reshape(*shape, -1))
    variables[schema.HAS_SIGNAL] = (x.dims[:1], result.has_signal)
    if mask is not None:
        variables[schema.DECOMPOSED] = (x.dims[:1], mask)
    if cut is not None:
        entry, variables = (
            entry | cut.record,
            variables | truncation.variables(x, cut, signs, result.has_signal),
        )
    fit = state.extend(x.to_dataset(name=schema.DATA), schema.DECOMPOSE, entry, variables)
    return duplicates.marked(Fit(fit), as_layer)


def _whole(
    x: xr.DataArray, method: str, transform_for: FitTransform, features: Features, as_layer: bool
) -> tuple[Factorization, Transform, np.ndarray | None]:
    rows = state.rows_of(x)
    result, transform = METHODS[method].decompose(rows, transform_for, as_layer)
    variation = partial(variation_among_replicates, x, result.preparation, result.missing < len(x))
    if (mask := mask_of(x, features, method, result.has_signal, variation)) is not None:
        result = factorize(rows, Preparation(transform, as_layer), standardise=not as_layer, mask=mask)
    return result, transform, mask


def _describe(transform: Transform | None) -> str:
    if transform is None or not (transform.takes_logs or transform.unit != 1):
        return "none"
    if not transform.takes_logs:
        return f"x / {transform.unit:.3g}, from log1p to log2"
    divisor = "size_factor" if transform.unit == 1 else f"({transform.unit:.3g} * size_factor)"
    return f"log2(x / {divisor} + 1)"


def refitted(fit: Fit, method: str) -> Fit:
    """The data as another method decomposes them, made to expect the values that ``fit`` saw."""
    again = factorized(fit.x, method, kind=fit.entry["kind"])
    if schema.CHECKSUM not in fit.per_sample:
        return again
    kept = again.dataset.assign(
        {name: fit.dataset.variables[name] for name in (schema.CHECKSUM, schema.PRESENT)}
    )
    return Fit(
        state.amend(kept, schema.DECOMPOSE, precision=fit.entry["precision"], n_nan=fit.entry["n_nan"])
    )


def given_size_factors(given: Any, table: pd.DataFrame) -> np.ndarray | None:
    if given is None:
        return None
    if isinstance(given, xr.DataArray) and given.ndim == 1 and given.dims[0] in given.coords:
        given = given.to_series()
    if isinstance(given, str):
        given = column_of(table, given)
    elif isinstance(given, dict | pd.Series):
        given = pd.Series(given).rename(index=str).reindex(table.index)
    elif np.size(given) != len(table):
        raise ValueError(f"There are {len(table)} samples, but {np.size(given)} size factors.")
    factors = np.asarray(pd.to_numeric(np.ravel(given), errors="coerce"), dtype=float)
    if (bad := ~(np.isfinite(factors) & (factors > 0))).any():
        raise ValueError(f"Sample {listing(table.index[bad])} needs a size factor above 0.")
    return factors


def _check_samples(result: Factorization, present: np.ndarray, ids: pd.Index, as_layer: bool) -> None:
    transform = result.preparation.transform
    if (features := int(result.has_signal.sum())) < _FEWEST_FEATURES or not result.loadings.size:
        counted = transform is not None and transform.kind == schema.ABUNDANCE
        need = f"{min_reads(len(ids))} reads in all" if counted else "a value other than 0"
        raise ValueError(f"Only {features} features have {need} and vary, which is too few to decompose.")
    constant = present & (result.variance <= (1e-13 * np.abs(result.preparation.mean)) ** 2)
    # A layer is not standardised, and in a sparse one, such as mutations, an empty sample is real.
    if constant.any() and not as_layer:
        raise ValueError(
            f"Sample {listing(ids[constant])} has the same value, such as 0, for every feature. "
            "Drop it, or make it NaN to mark it as absent."
        )
