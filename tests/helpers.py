"""Data and shortcuts that several test modules use."""

import numpy as np
import pandas as pd

import tdfe_xr as tx

CONTRAST = ("group", "b", "a")
METHODS = ("calibrated", "published")


def gaussian(features=10_000, n=5, true=None, shift=4.0, seed=0):
    """A baseline from N(8, 9), unit noise, and the first 2% of rows shifted up or down in group b."""
    rng = np.random.default_rng(seed)
    true = features // 50 if true is None else true
    values = rng.normal(8, 3, (features, 1)) + rng.normal(size=(features, 2 * n))
    values[:true, n:] += shift * (-1) ** np.arange(true)[:, None]
    return labelled(values, true)


def negative_binomial(features=8000, n=5, true=400, depths=1.0, seed=0, signs=(-1, 1)):
    rng = np.random.default_rng(seed)
    means = np.repeat(rng.lognormal(4.5, 1.5, (features, 1)), 2 * n, axis=1)
    means[:true, n:] *= 4.0 ** rng.choice(signs, (true, 1))
    return labelled(rng.poisson(rng.gamma(20, means / 20) * depths), true)


def factorial(seed=0, **levels):
    """Noise for every combination of levels; the first 100 features are the true ones."""
    sheet = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    rng = np.random.default_rng(seed)
    values = rng.normal(8, 3, (4000, 1)) + rng.normal(size=(4000, len(sheet)))
    return tx.from_matrix(values, sheet, pd.DataFrame({"truth": np.arange(4000) < 100}))


def shift(x, rows, pattern):
    x[rows] += np.outer((-1) ** np.arange(len(x[rows])), pattern)


def programmes(count=1, donors=16, types=4, genes=2000, size=1.5, holes=0.0, noisy=1.0, seed=0):
    """Flat samples of donors x cell types. Each programme has 150 genes, and ``score_1`` on are its scores.

    Every gene has donor noise of its own, and the first donor is ``noisy`` times as noisy as the others.
    """
    rng = np.random.default_rng(seed)
    noise = 0.6 * rng.normal(size=(genes, donors, 1)) + 0.8 * rng.normal(size=(genes, donors, types))
    noise[:, 0] *= noisy
    scores = (
        np.linalg.qr(np.column_stack([np.ones(donors), rng.normal(size=(donors, count))]))[0] * donors**0.5
    )
    programme = np.where(np.arange(genes) < 150 * count, 1 + np.arange(genes) // 150, 0)
    signal = size * (programme > 0) * (-1) ** np.arange(genes) * scores[:, programme]
    values = (
        rng.normal(8, 2, (genes, 1, 1)) + rng.normal(size=(genes, 1, types)) + noise + signal.T[..., None]
    )
    sheet = pd.DataFrame(
        [(f"d{d}", f"t{t}") for d in range(donors) for t in range(types)], columns=["donor", "type"]
    )
    sheet = sheet.assign(**{f"score_{at}": scores[:, at].repeat(types) for at in range(1, count + 1)})
    features = pd.DataFrame(
        {"truth": programme > 0, "programme": programme}, [f"g{at}" for at in range(genes)]
    )
    x = tx.from_matrix(values.reshape(genes, -1), sheet.set_axis(sheet["donor"] + sheet["type"]), features)
    return x[:, rng.random(len(sheet)) >= holes]


def donor_tensor(*args, **options):
    return programmes(*args, **options).tdfe.fold("type", replicate="donor")


def labelled(values, true):
    features, samples = values.shape
    sheet = pd.DataFrame(
        {"group": np.repeat(["a", "b"], samples // 2), "donor": [f"d{i}" for i in range(samples // 2)] * 2},
        index=[f"s{i:02}" for i in range(samples)],
    )
    genes = pd.DataFrame({"truth": np.arange(features) < true}, index=[f"g{i}" for i in range(features)])
    return tx.from_matrix(values, sheet, genes)


def run(x, method="calibrated", contrast=CONTRAST, fdr=0.01, **options):
    return x.tdfe.decompose(method=method).tdfe.optimize_sd(contrast=contrast, **options).tdfe.select(fdr=fdr)


def hits(fit):
    return set(fit.feature.values[fit.selected.values])


def power(fit):
    return float(fit.selected.values[fit.truth.values].mean())


def false_share(fit):
    return float((fit.selected.values & ~fit.truth.values).sum() / max(fit.selected.values.sum(), 1))


def assert_same_statistics(a, b, rtol=1e-6):
    for name in ("score", "zscore", "effect", "neg_log10_p", "padj"):
        np.testing.assert_allclose(a[name].values, b[name].values, rtol=rtol, atol=rtol * 0.1, err_msg=name)
    np.testing.assert_array_equal(a.selected.values, b.selected.values)


def assert_equal_up_to_sign(actual, expected, atol=1e-8):
    actual, expected = (np.asarray(a).reshape(len(a), -1) for a in (actual, expected))
    np.testing.assert_allclose(actual * np.sign((actual * expected).sum(axis=0)), expected, atol=atol, rtol=0)


def awkward():
    """Annotations that xarray, Zarr or AnnData are apt to lose."""
    x = gaussian(2000, 4)
    sheet = pd.DataFrame(
        {
            "group": x.group.values,
            "donor": pd.Categorical(x.donor.values, ["d3", "d1", "d0", "d2"]),
            "mg/kg": np.arange(8) / 2,
            "stage": pd.Categorical(["low", "high", None, "low"] * 2, ["low", "mid", "high"], ordered=True),
            "visits": pd.array([1, None, 3, 4, 5, 6, 7, 8], dtype="Int64"),
            "passed": [True, False] * 4,
        },
        index=x["sample"].values,
    )
    genes = pd.DataFrame(
        {
            "gene name": pd.Series(["TP53", "TP53", None, "NA"] * 500, dtype=object).values,
            "biotype": pd.Categorical(["coding", "other"] * 1000, ["other", "coding"], ordered=True),
            "truth": x.truth.values,
        },
        index=x.feature.values,
    )
    return tx.from_matrix(x.values, sheet, genes), sheet, genes


def read_set(shared, folder, table):
    sheet = shared / "data" / folder / "samples.tsv"
    return tx.read_table(shared / "data" / folder / table, samples=sheet)


def auc(scores, positive):
    ranks, count = pd.Series(scores).rank().to_numpy(), positive.sum()
    return (ranks[positive].sum() - count * (count + 1) / 2) / (count * (~positive).sum())


def three_groups(features=800):
    """Groups a, b and c in two tissues of four donors each. Genes 0-29 rise in b, and 20-59 fall in c."""
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame(
        {
            "group": ["a", "b", "c"] * 8,
            "tissue": np.repeat(["liver", "lung"], 12),
            "donor": np.repeat([f"d{at}" for at in range(8)], 3),
            "batch": np.repeat(["x", "y"] * 2, 6),
        },
        index=[f"s{at:02}" for at in range(24)],
    )
    means = np.repeat(rng.lognormal(6, 0.7, (features, 1)), 24, axis=1)
    means[:30, 1::3] *= 4
    means[20:60, 2::3] /= 4
    return tx.from_matrix(rng.poisson(rng.gamma(30, means / 30)), sheet, [f"g{at}" for at in range(features)])
