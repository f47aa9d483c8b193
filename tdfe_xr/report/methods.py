"""A methods paragraph that says what the records say, with versions and citations."""

import platform
from collections.abc import Iterable, Sequence
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import xarray as xr

from tdfe_xr import schema
from tdfe_xr.methods.significance import FLATTEST
from tdfe_xr.methods.transform import BACKGROUND, GIVEN, RATIOS, TOTALS
from tdfe_xr.report.blocks import Block, Facts, Text
from tdfe_xr.report.subject import question_name
from tdfe_xr.steps.stored import state

_REFERENCES = {
    "Benjamini and Hochberg 1995": "Controlling the false discovery rate: a practical and powerful "
    "approach to "
    "multiple testing. Journal of the Royal Statistical Society B 57, 289-300.",
    "Efron 2004": "Large-scale simultaneous hypothesis testing: the choice of a null hypothesis. "
    "Journal of the "
    "American Statistical Association 99, 96-104.",
    "Leek and Storey 2007": "Capturing heterogeneity in gene expression studies by surrogate "
    "variable analysis. "
    "PLoS Genetics 3, e161.",
    "McCarthy and Smyth 2009": "Testing significance relative to a fold-change threshold is a TREAT. "
    "Bioinformatics 25, 765-771.",
    "Smyth 2004": "Linear models and empirical Bayes methods for assessing differential expression in "
    "microarray experiments. Statistical Applications in Genetics and Molecular Biology 3, article 3.",
    "Storey, Taylor and Siegmund 2004": "Strong control, conservative point estimation and simultaneous "
    "conservative consistency of false discovery rates. Journal of the Royal Statistical Society B "
    "66, 187-205.",
    "Taguchi and Turki 2022": "Adapted tensor decomposition and PCA based unsupervised feature extraction "
    "select more biologically reasonable differentially expressed genes than conventional methods. "
    "Scientific Reports.",
    "Wedderburn 1974": "Quasi-likelihood functions, generalized linear models, and the Gauss-Newton method. "
    "Biometrika 61, 439-447.",
}
_MOST_NAMED = 8
_FACTORS = {
    RATIOS: "size factors (medians of ratios)",
    BACKGROUND: "size factors (totals of the background)",
    TOTALS: "size factors (their totals)",
    GIVEN: "the size factors that were given",
}


def methods(fits: Sequence[xr.Dataset], has_gene_sets: bool, region_tables: Iterable[Any]) -> list[Block]:
    """The paragraph, and the references that it cites."""
    libraries = ", ".join(f"{name} {_version(name)}" for name in ("NumPy", "SciPy", "xarray"))
    sentences = [
        f"Data were analysed with tdfe-xr {_version('tdfe-xr')} (Python {platform.python_version()}, "
        f"{libraries}), "
        "which builds on decomposition-based feature extraction with an optimised standard deviation "
        "(Taguchi and Turki 2022)."
    ]
    for describe in (_preparation, _model, _null, _selection):
        sentences += [
            sentence for fit in fits for sentence in describe(fit, state.after(fit, schema.OPTIMIZE_SD))
        ]
    if len(tests := [f"'{name}'" for name in dict.fromkeys(map(question_name, fits))]) <= _MOST_NAMED:
        sentences.append(f"The {'tests were' if tests[1:] else 'test was'} of {', '.join(tests)}.")
    if has_gene_sets:
        sentences.append(
            "Gene sets were tested for over-representation among the selected genes, against the "
            "tested ones, "
            "by an exact one-sided test."
        )
    if any(schema.PADJ in table and table[schema.PADJ].notna().any() for table in region_tables):
        sentences.append(
            "Regions were found by testing windows of neighbouring sites with the same design, at a false "
            "discovery rate for regions."
        )
    paragraph = " ".join(dict.fromkeys(sentences))
    return [
        Text(paragraph),
        Facts({name: source for name, source in _REFERENCES.items() if name in paragraph}),
        Text("The versions are those that wrote this report."),
    ]


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "(version unknown)"


def _preparation(fit: xr.Dataset, asked: dict[str, Any]) -> Iterable[str]:
    entry = state.after(fit, schema.DECOMPOSE)
    if entry["method"] == schema.CALIBRATED and entry["kind"] in (schema.ABUNDANCE, schema.INTENSITY):
        yield (
            f"Values were divided by {_FACTORS[entry.get('size_factors_from') or RATIOS]} and "
            "log2-transformed."
        )
    if entry["centred_features"] or schema.SAMPLE_SUM in fit:
        yield "The layers were decomposed together."
    elif fit[schema.DATA].ndim > 2:
        yield (
            "The samples were arranged as a tensor, and decomposed by higher-order singular value "
            "decomposition."
        )
    else:
        yield "The samples were decomposed by principal component analysis."


def _model(fit: xr.Dataset, asked: dict[str, Any]) -> Iterable[str]:
    if asked["statistic"] == schema.PUBLISHED:
        yield (
            "Each feature was scored by its entry in the feature vector of the chosen component, "
            "as published."
        )
        return
    if asked.get("held_out") == "echo":
        which = "all components that exceed noise" if asked.get("component_sds") else "the chosen components"
        yield f"Each feature was scored on {which}, less its own share in them."
        return
    if asked["statistic"] == schema.BACKGROUND:
        yield "Each feature's signal was tested against the background of the genome."
        return
    if state.after(fit, schema.DECOMPOSE)["kind"] == schema.METHYLATION:
        yield (
            "Methylation levels were weighted by their reads, with quasi-binomial variance (Wedderburn 1974)."
            if schema.DEPTH in fit.coords
            else "Methylation levels were tested as M-values, and effects are differences in level."
        )
    terms = f" of {' + '.join(asked['terms'])}," if asked.get("terms") else ""
    along = " along the chosen component" * (not asked.get("tested_term") and not asked["contrast"])
    statistic = "t" if asked["n_directions"] == 1 else "F"
    yield (
        f"Each feature was tested{along} in a linear model{terms} by a moderated {statistic} "
        "statistic (Smyth 2004)."
    )
    if asked.get("unit"):
        yield f"Samples of one {asked['unit']} were not counted as independent."
    if asked.get("hidden_factors"):
        yield (
            "Hidden factors were estimated from the residuals, and removed as far as they could be told from "
            "the tested effect (after Leek and Storey 2007)."
        )
    if asked.get("min_effect"):
        yield f"The test was for effects larger than {asked['min_effect']:g} (McCarthy and Smyth 2009)."


def _null(fit: xr.Dataset, asked: dict[str, Any]) -> Iterable[str]:
    request, start = asked["sd_request"], "The standard deviation of the null distribution was"
    if request is None and asked.get("component_sds"):
        yield f"{start} fitted to the bulk of each component's scores."
    elif request is None and asked["statistic"] == schema.CALIBRATED:
        yield f"{start} fitted to the P value histogram (Efron 2004), within the bounds of chance."
    elif request in (None, FLATTEST):
        yield f"{start} the one that makes the P value histogram flattest."
    else:
        yield f"{start} " + ("that of all scores." if isinstance(request, str) else f"fixed at {request:g}.")


def _selection(fit: xr.Dataset, asked: dict[str, Any]) -> Iterable[str]:
    has_share = asked["sd_request"] is None and "null_share" in asked
    share = ", with the share of unchanged features estimated (Storey, Taylor and Siegmund 2004)" * has_share
    fdr = state.after(fit, schema.SELECT)["fdr"]
    yield (
        f"P values were adjusted for multiple testing (Benjamini and Hochberg 1995){share}, and "
        "features with "
        f"an adjusted P below {fdr:g} were selected."
    )
