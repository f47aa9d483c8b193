"""Real cohorts without labels, beside mofapy2 on the same matrices with as many factors.

python benchmarks/unsupervised.py [groups] [holes] [shuffled] [speed]
"""

import contextlib
import io
import pickle
import sys
import time
import warnings
from functools import cache

import numpy as np
import pandas as pd
from common import OUT, best_time, read, show

import tdfe_xr as tx

FOLDS, VARIABLE, SEED = 5, 5000, 4000
KNOWN = {"gse60424": ("disease", "sex"), "brca_layers": ("cluster",), "breast_tcga/train": ("subtype",)}
LAYERS = {
    "brca_layers": ("expression", "methylation", "mirna"),
    "breast_tcga/train": ("mrna", "protein", "mirna"),
}


@cache
def blood():
    """Logs of the genes that vary most among donors, as both methods get them."""
    x = tx.from_matrix(read("gse60424/counts.tsv.gz"), read("gse60424/samples.tsv"))
    fit = x.tdfe.fold("cell_type", replicate="donor").tdfe.decompose(features=VARIABLE)
    return np.log2(fit.data / fit.size_factor + 1)[fit.decomposed.values]


@cache
def breast(folder="brca_layers"):
    sheet = read(f"{folder}/samples.tsv")
    return {name: tx.from_matrix(read(f"{folder}/{name}.tsv.gz"), sheet) for name in LAYERS[folder]}


def views_of(name):
    """Donors x features for each cell type or layer, and the donors' annotations."""
    if name in LAYERS:
        return [layer.values.T for layer in breast(name).values()], read(f"{name}/samples.tsv")
    return list(blood().values.T), pd.DataFrame({column: blood()[column].values for column in KNOWN[name]})


def data_of(name, donors):
    if name == "gse60424":
        return blood().isel(donor=donors)
    return tx.combine({layer: x.isel(sample=donors) for layer, x in breast(name).items()})


def ours(name, train, test, count):
    """The scores of the fitted donors and of the others. An array's first component is its mean."""
    first, ids = (1, "donor") if name == "gse60424" else (0, "sample")
    fit = data_of(name, train).tdfe.decompose(n_components=count + first)
    labels = (blood() if first else breast(name)["mirna"])[ids].values
    own = fit[f"{ids}_vectors"].to_pandas().loc[labels[train]].to_numpy()[:, first:]
    new = fit.tdfe.project(data_of(name, test)).to_pandas().loc[labels[test]] if len(test) else own[:0]
    return own, np.asarray(new)[:, first if len(test) else 0 :]


def mofa_fit(views, count):
    from mofapy2.run.entry_point import entry_point

    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        model = entry_point()
        model.set_data_options(scale_views=True)
        model.set_data_matrix([[view.copy()] for view in views], likelihoods=["gaussian"] * len(views))
        model.set_model_options(factors=count)
        model.set_train_options(seed=1)
        model.build()
        model.run()
    nodes = model.model.nodes
    return (
        nodes["Z"].getExpectation(),
        nodes["W"].getExpectation(),
        [tau[0] for tau in nodes["Tau"].getExpectation()],
    )


def mofa(name, train, test, count):
    """New donors get the posterior mean of their factors, given the fitted weights and noise."""
    path = OUT / "mofapy2" / f"{name}-{count}-{test[:1]}.pickle"
    views = views_of(name)[0]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(mofa_fit([view[train] for view in views], count)))
    factors, weights, precisions = pickle.loads(path.read_bytes())
    inner, right = np.tile(np.eye(count), (len(test), 1, 1)), np.zeros((len(test), count))
    for view, weight, precision in zip(views, weights, precisions, strict=True):
        centred = view - np.nanmean(view[train], axis=0)
        new = centred[test] / np.nanstd(centred[train])
        seen = ~np.isnan(new).any(axis=1)
        inner[seen] += (weight.T * precision) @ weight
        right[seen] += (new[seen] * precision) @ weight
    return factors, np.linalg.solve(inner, right[..., None])[..., 0]


def share_between(scores, labels):
    """Pillai's trace over its most: the mean squared canonical correlation of the scores with the groups."""
    bases = [
        np.linalg.qr(part - part.mean(axis=0))[0]
        for part in (scores, pd.get_dummies(labels).to_numpy(float)[:, 1:])
    ]
    return np.mean(np.linalg.svd(bases[0].T @ bases[1], compute_uv=False) ** 2)


def nearest_group(own, labels, new):
    """By the distance to each group's mean, with the scores made white."""
    white = np.linalg.pinv(np.linalg.cholesky(np.cov(own.T))).T
    means = pd.DataFrame(own @ white).groupby(np.asarray(labels)).mean()
    return means.index[np.square((new @ white)[:, None] - means.to_numpy()).sum(axis=2).argmin(axis=1)]


def groups():
    rows = []
    for name, known in KNOWN.items():
        sheet = views_of(name)[1]
        everyone, folds = np.arange(len(sheet)), np.random.default_rng(SEED).permutation(len(sheet)) % FOLDS
        for count in (5, 10):
            for method in (ours, mofa):
                whole = method(name, everyone, everyone[:0], count)[0]
                parts = [
                    method(name, everyone[folds != at], everyone[folds == at], count) for at in range(FOLDS)
                ]
                for column in known:
                    labels = sheet[column].to_numpy()
                    right = [
                        nearest_group(own, labels[folds != at], new) == labels[folds == at]
                        for at, (own, new) in enumerate(parts)
                    ]
                    cell = f"{share_between(whole, labels):.3f} / {np.concatenate(right).mean():.3f}"
                    rows.append(
                        {
                            "data": name,
                            "groups": column,
                            "factors": count,
                            "method": method.__name__,
                            "cell": cell,
                        }
                    )
    table = pd.DataFrame(rows).pivot(index=["data", "groups", "factors"], columns="method", values="cell")
    show("Share between the groups / left-out donors placed rightly", table.reset_index())


def holes():
    x = tx.from_matrix(read("gse60424/counts.tsv.gz"), read("gse60424/samples.tsv"))
    whole = x.tdfe.fold("cell_type", replicate="donor").tdfe.decompose()
    table = whole.tdfe.components(by="sex").query("mode == 'donor' and component > 1")
    full, found = whole.donor_vectors.to_pandas().iloc[:, 1:], []
    for seed in range(SEED, SEED + 20):
        kept = np.sort(np.random.default_rng(seed).permutation(x.shape[1])[: round(0.8 * x.shape[1])])
        part = x[:, kept].tdfe.fold("cell_type", replicate="donor").tdfe.decompose().donor_vectors.to_pandas()
        correlations = np.corrcoef(full.loc[part.index].T, part.iloc[:, 1:].T)
        found.append(np.abs(correlations[: full.shape[1], full.shape[1] :]).max(axis=1))
    table = table[["component", "explained_variance", "stability"]]
    show(
        "With a fifth of the cells removed: correlation with the whole",
        table.assign(mean=np.mean(found, axis=0), least=np.min(found, axis=0)),
    )


def shuffled():
    rows = []
    for name, layer in breast().items():
        for seed in range(SEED, SEED + 40):
            moved = layer.copy(data=layer.values[:, np.random.default_rng(seed).permutation(layer.shape[1])])
            tree = tx.combine(breast() | {name: moved}).tdfe.decompose()
            for component in (1, 2, 3):
                result = tree.tdfe.optimize_sd(component=component).tdfe.select(0.05)[name]
                layers = result.tdfe.params["optimize_sd"]["layers_with_component"]
                rows.append(
                    {
                        "layer": name,
                        "any hit": float(result.selected.any()),
                        "called shared": float(name in layers and len(layers) > 1),
                    }
                )
    show("A shuffled layer, on components 1 to 3", pd.DataFrame(rows).groupby("layer").mean().reset_index())


def speed():
    rows = []
    for name in KNOWN:
        views, sheet = views_of(name)
        data, start = data_of(name, np.arange(len(sheet))), time.perf_counter()
        mofa_fit(views, 10)
        seconds = time.perf_counter() - start

        def whole(data=data):
            fit = data.tdfe.decompose()
            return fit.tdfe.components(), fit.tdfe.select_components()

        times = {"decompose": best_time(data.tdfe.decompose), "whole analysis": best_time(whole)}
        rows.append(
            {
                "data": name,
                "mofapy2 (s)": seconds,
                **{f"{step}, times faster": seconds / own for step, own in times.items()},
            }
        )
    show("Against one fit of 10 factors", rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tx.TdfeWarning)
    for part in (groups, holes, shuffled, speed):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
