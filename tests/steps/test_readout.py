"""Intervals, group means, normalised values and kept warnings."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import gaussian, run, three_groups
from scipy import sparse, stats

import tdfe_xr as tx
from tdfe_xr.steps.results import strongest_first, strongest_rows
from tdfe_xr.steps.stored.warned import warnings_of

B, CASE = ("group", "b", "a"), ("group", "case", "control")


@pytest.fixture(scope="module")
def fit():
    return run(three_groups(), contrast=B, covariates="donor")


def log_counts(fit):
    return np.log2(fit["data"] / fit.size_factor + 1)


@pytest.mark.parametrize("data", ["counts", "reads", "array", "gaps"])
def test_an_interval_leaves_out_zero_where_p_is_small(data):
    x = tx.datasets.counts(2000, 3) if data == "counts" else tx.datasets.methylation(2000, 3)
    if data in ("array", "gaps"):
        x = x.drop_vars("depth").where((np.random.default_rng(0).random(x.shape) > 0.15) | (data == "array"))
    result = run(x, contrast=CASE, sd=1.3 if data == "gaps" else None)
    for confidence in (0.8, 0.99):
        table = result.tdfe.table(confidence=confidence).query("tested")
        table = table[abs(table.pvalue / (1 - confidence) - 1) > 1e-3]
        np.testing.assert_array_equal(table.effect_low * table.effect_high > 0, table.pvalue < 1 - confidence)


def test_an_interval_is_students_and_covers_the_truth():
    result = run(gaussian(4000, 3), contrast=B)
    table = result.tdfe.table().loc[result.feature.values]
    half = stats.t.ppf(0.975, result.effect_df) * result.effect_se.values
    np.testing.assert_allclose(table.effect_high - table.effect, half, rtol=1e-4)
    truth = np.where(table.truth, 4 * np.sign(table.effect), 0)
    assert 0.935 < ((table.effect_low < truth) & (truth < table.effect_high)).mean() < 0.965
    older = result.drop_vars("effect_df").tdfe.table().loc[table.index]
    np.testing.assert_allclose(older.effect_high - older.effect, half, rtol=0.1)
    with pytest.raises(ValueError, match="confidence must be between"):
        result.tdfe.table(confidence=95)


@pytest.mark.parametrize("form", ["memory", "sparse anndata", "store", "cut", "tensor", "collection"])
@pytest.mark.parametrize("selected_only", [False, True])
def test_means_are_those_of_the_groups(fit, form, selected_only, tmp_path):
    expected, result = log_counts(fit).groupby("group").mean().to_pandas(), fit
    if form == "sparse anndata":
        result = fit.tdfe.to_anndata()
        result.X = sparse.csr_matrix(result.X)
    elif form == "store":
        fit.tdfe.save(tmp_path / "fit.zarr")
        result = tx.load(tmp_path / "fit.zarr")
    elif form == "cut":
        result = fit.where(fit.effect > 0.1)
    elif form == "tensor":
        result = run(fit["data"].tdfe.fold("group", replicate="donor"), contrast=B)
    elif form == "collection":
        result = fit.tdfe.select_contrasts({"b": B})
    table = result.tdfe.table(selected_only)
    assert len(table) >= 30 and "mean_c" not in table
    rows = table.index.get_level_values("feature")
    np.testing.assert_allclose(table[["mean_a", "mean_b"]], expected.loc[rows, ["a", "b"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("question", "groups"),
    [
        ({"contrast": ("group", "b")}, ["b", "not_b"]),
        ({"contrast": "group", "within": {"tissue": "lung"}}, ["a", "b", "c"]),
        ({"contrast": B, "interaction": "tissue"}, ["a_liver", "a_lung", "b_liver", "b_lung"]),
        ({"design": "~ batch + tissue"}, ["liver", "lung"]),
        ({"contrast": "dose"}, []),
        ({"component": 2}, []),
    ],
)
def test_each_question_has_its_groups(fit, question, groups):
    table = fit.assign_coords(dose=("sample", np.arange(24.0))).tdfe.optimize_sd(**question).tdfe.table()
    assert list(table.filter(like="mean_")) == [f"mean_{name}" for name in ["signal", *groups]]


def test_no_means_are_given_for_other_data_than_were_tested(fit, caplog):
    relabelled = fit.assign_coords(group=("sample", np.roll(fit.group.values, 1)))
    for result in (relabelled, fit.assign(data=fit["data"] * 2), fit.isel(sample=slice(12))):
        assert "mean_a" not in result.tdfe.table()
    assert "annotations changed" in caplog.text and "values changed" in caplog.text
    assert "mean_a" not in fit.tdfe.table(means=False)


def test_bisulfite_means_pool_the_reads():
    x = tx.datasets.methylation(900, depth=3)
    table, cases = run(x, contrast=CASE).tdfe.table().sort_index(), x.isel(sample=x.group == "case")
    expected = cases.weighted(cases.depth).mean("sample")
    np.testing.assert_allclose(table.mean_case, expected.sel(feature=table.index), rtol=1e-5)


def test_a_level_called_signal_replaces_no_column():
    x = gaussian(600, 3)
    result = run(x.assign_coords(group=x.group.where(x.group == "a", "signal")), contrast="group")
    table = result.tdfe.table().loc[x.feature.values]
    np.testing.assert_array_equal(table.mean_signal, result.mean_signal)
    np.testing.assert_allclose(table.group_mean_signal, x[:, 3:].mean("sample"))


def test_normalised_values_stay_lazy_and_labelled(fit):
    xr.testing.assert_allclose(fit.tdfe.normalised(), log_counts(fit))
    x = tx.datasets.methylation(900).tdfe.fold("group", replicate="donor").fillna(0)
    lazy = x.chunk(feature=300).tdfe.decompose().tdfe.normalised()
    assert lazy.chunks and lazy.dims == x.dims
    np.testing.assert_allclose(lazy, x.where(x.depth > 0), rtol=1e-6)
    tree = tx.combine(tx.datasets.layers(600)).tdfe.decompose()
    xr.testing.assert_allclose(tree.tdfe.normalised()["rna"]["data"], tree["rna"].tdfe.normalised())


def test_removing_covariates_is_least_squares_even_with_gaps():
    x, batch = gaussian(600, 6), np.array([0, 0, 0, 0, 1, 1, 0, 0, 1, 1, 1, 1])
    x = (x + 3 * batch).assign_coords(batch=("sample", np.array(["p", "q"])[batch]))
    x[:300, 0] = np.nan
    cleaned = run(x, contrast=B, covariates="batch").tdfe.normalised(remove_covariates=True)
    design = np.column_stack([np.ones(12), x.group == "b", batch - batch.mean()])
    for row in (0, 599):
        seen = x[row].notnull().values
        slope = np.linalg.lstsq(design[seen], x.values[row, seen])[0][2]
        np.testing.assert_allclose(cleaned[row], x[row] - slope * design[:, 2], atol=1e-4)


def test_removing_hidden_factors_leaves_the_noise_and_the_tests_effect():
    x, rng = gaussian(3000, 8), np.random.default_rng(1)
    result = run(
        x + np.outer(rng.normal(0, 2, 3000), rng.normal(size=16) + 0.4 * (x.group == "b").values), contrast=B
    )
    before, after = (result.tdfe.normalised(remove_hidden=flag).groupby("group") for flag in (False, True))
    left = (
        1 - result.tdfe.params["optimize_sd"]["hidden_factors"] / 14
    )  # each factor takes a degree of freedom
    assert before.var(ddof=1).mean() > 3 and float(after.var(ddof=1).mean()) == pytest.approx(left, rel=0.05)
    gaps = [abs(own.mean().diff("group").squeeze() - result.effect).mean() for own in (before, after)]
    assert gaps[1] < 0.2 * gaps[0]


def test_what_cannot_be_removed_is_marked_or_refused(fit):
    cleaned = fit.tdfe.normalised(remove_covariates=True)
    np.testing.assert_array_equal(cleaned.isnull().all("feature"), fit.group == "c")
    with pytest.raises(ValueError, match="tests a component"):
        fit.tdfe.optimize_sd(component=2).tdfe.normalised(remove_hidden=True)


def test_the_table_keeps_each_annotations_type():
    x = tx.datasets.counts(600)
    notes = pd.DataFrame(
        {
            "added": pd.date_range("2020", periods=600, tz="Asia/Tokyo"),
            "exons": pd.array([None, *range(599)], "Int64"),
            "kind": pd.Categorical(list("ab") * 300),
        }
    )
    fit = (
        tx.from_matrix(x.values, {"group": x["group"].values}, notes)
        .tdfe.decompose()
        .tdfe.optimize_sd("group")
    )
    pd.testing.assert_frame_equal(fit.tdfe.table()[list(notes)].sort_index(), notes, check_names=False)


@pytest.mark.parametrize("n", [0, 1, 40, 5000])
def test_the_strongest_rows_are_the_head_of_the_order(n):
    strength = np.random.default_rng(0).exponential(size=3000).round(1) - 0.5
    strength[::3], strength[1::30], strength[2] = np.nan, 1 + 1e-15 * np.arange(100), np.inf
    np.testing.assert_array_equal(strongest_first(strength), np.argsort(-strength, kind="stable"))
    np.testing.assert_array_equal(strongest_rows(strength, n), strongest_first(strength)[: min(n, 2000)])


@pytest.mark.filterwarnings("ignore::tdfe_xr.TdfeWarning")
def test_warnings_are_kept_even_if_hidden_and_go_with_their_step(tmp_path):
    x = gaussian(300, 4)
    x[:, 1] = x.values[:, 0]
    result = run(x, contrast=B)
    result.tdfe.save(tmp_path / "fit.zarr")
    kept = [
        result,
        tx.load(tmp_path / "fit.zarr"),
        run(x.tdfe.to_anndata(), contrast=B).tdfe.to_xarray(),
        result.tdfe.select_contrasts({"b": B})["b"],
        run(tx.combine({"one": x, "two": gaussian(600, 4, seed=1)}), contrast=B)["one"].to_dataset(),
    ]
    for each in kept:
        duplicates, few = warnings_of(each)
        assert "are duplicates" in duplicates and "only 300 features" in few
    assert warnings_of(result.tdfe.optimize_sd(B, sd=1)) == [duplicates]


def test_a_readers_warning_follows_the_data_into_a_tensor_and_a_tree(tmp_path):
    x = gaussian(600, 4)
    x.to_pandas().to_csv(tmp_path / "values.csv")
    (tmp_path / "sheet.csv").write_text("".join(f"s{at:02},{'ab'[at // 4]}\n" for at in range(8)))
    with pytest.warns(tx.TdfeWarning, match="no header") as caught:
        read = tx.read_table(tmp_path / "values.csv", samples=tmp_path / "sheet.csv")
    tensor = read.assign_coords(group=x.group).tdfe.fold("group").tdfe.decompose()
    layer = tx.combine({"read": read, "other": gaussian(600, 4, seed=1)}).tdfe.decompose()["read"]
    assert warnings_of(tensor) == warnings_of(layer.to_dataset()) == [str(caught[0].message)]
