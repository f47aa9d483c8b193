"""Interactions, weighted contrasts and formulas."""

import numpy as np
import pandas as pd
import pytest
from helpers import METHODS, assert_same_statistics, factorial, false_share, power, run, shift

import tdfe_xr as tx

DRUG, MUTANT = ("treatment", "drug", "vehicle"), ("genotype", "mutant", "wild")
PLAIN = {"hidden_factors": 0, "sd": 1}


def two_by_two():
    """The drug moves the true features by 6 in mutants alone. Others follow either factor."""
    x = factorial(genotype=["wild", "mutant"], treatment=["vehicle", "drug"], rep=range(4))
    shift(x, slice(0, 100), 6 * (x.genotype == "mutant") * (x.treatment == "drug"))
    shift(x, slice(100, 300), 3 * (x.genotype == "mutant"))
    shift(x, slice(300, 500), 3 * (x.treatment == "drug"))
    return x


def cell_means(x, *names):
    return pd.DataFrame(x.values.T).groupby([x[name].values for name in names]).mean()


@pytest.mark.parametrize("samples", [slice(None), slice(2, 15)])
def test_an_interaction_is_the_difference_of_differences(samples):
    x = two_by_two()[:, samples]
    fit, means = run(x, contrast=DRUG, interaction=MUTANT, **PLAIN), cell_means(x, "treatment", "genotype")
    change = means.loc["drug"] - means.loc["vehicle"]
    np.testing.assert_allclose(fit.effect, change.loc["mutant"] - change.loc["wild"], atol=1e-9)
    assert power(fit) > 0.75 and false_share(fit) < 0.05
    assert "treatment: drug against vehicle, by genotype: mutant against wild" in fit.tdfe.summary()
    averaged = run(x, contrast=DRUG, design="~ genotype * treatment", **PLAIN)
    np.testing.assert_allclose(averaged.effect, change.mean(), atol=1e-9)


@pytest.mark.parametrize(
    "question",
    [
        {"contrast": "genotype:treatment"},
        {"contrast": None, "design": "~ genotype * treatment"},
        {"contrast": "treatment:genotype", "design": "~ 0 + genotype + genotype:treatment"},
        {"contrast": "treatment", "interaction": "genotype"},
    ],
)
def test_every_way_to_ask_builds_one_model(question):
    x = two_by_two()
    assert_same_statistics(run(x, **question), run(x, contrast=DRUG, interaction=MUTANT))


@pytest.mark.parametrize("method", METHODS)
def test_a_tensors_two_components_give_half_the_interaction(method):
    tensor = two_by_two().tdfe.fold("genotype", "treatment")
    whole = run(tensor, method, DRUG, interaction=MUTANT)
    half = run(tensor, method, None, component={"genotype": 2, "treatment": 2})
    assert whole.effect[:100:2].mean() == pytest.approx(6, abs=0.4)
    np.testing.assert_allclose(abs(half.effect[:100]) * 2, abs(whole.effect[:100]), rtol=0.03)
    assert "1/2 of what interaction= gives" in half.tdfe.summary()


def test_covariates_and_a_formula_agree():
    x = two_by_two().assign_coords({"mg/kg": ("sample", np.random.default_rng(0).uniform(1, 9, 16))})
    expected = run(x, contrast=DRUG, covariates=["genotype", "rep", "mg/kg"])
    for design in ("~ genotype + rep + `mg/kg` + treatment", "C(genotype) + C(rep, Sum) + scale(`mg/kg`)"):
        assert_same_statistics(run(x, contrast=DRUG, design=design), expected)
    assert (
        "treatment (2 groups) + genotype (2 groups) + rep (4 groups) + mg/kg (trend)"
        in expected.tdfe.summary()
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.filterwarnings("ignore:No component matches")
def test_weights(method, tmp_path):
    x = factorial(dose=[0, 1, 2, 3], rep=range(4))[:, 1:]
    shift(x, slice(0, 100), 5 * (x.dose == 0))
    fit, means = run(x, method, ("dose", {0: 1, 1: -0.5, 2.0: -0.5}), **PLAIN), cell_means(x, "dose")
    np.testing.assert_allclose(fit.effect, means.loc[0] - (means.loc[1] + means.loc[2]) / 2, atol=1e-9)
    assert "dose: 0 - 0.5 1 - 0.5 2" in fit.tdfe.summary()
    fit.tdfe.save(tmp_path / "fit.zarr")
    assert len(tx.load(tmp_path / "fit.zarr").tdfe.permutation_check(2)) == 2


def time_course():
    x = factorial(strain=["wild", "mutant"], time=[0, 15, 30, 60, 120, 180], rep=range(3))
    shift(x, slice(0, 100), 5 * (x.strain == "mutant") * np.sin(x.time / 180 * np.pi))
    shift(x, slice(100, 600), 3 * np.cos(x.time / 60))
    return x


@pytest.mark.parametrize(
    ("question", "directions"),
    [
        ({"contrast": ("strain", "mutant", "wild"), "interaction": "time"}, 5),
        ({"contrast": "strain", "interaction": "time", "design": "~ strain * bs(time, df=3)"}, 3),
        ({"contrast": None, "design": "~ strain * cr(time, df=3, constraints='center')"}, 3),
        ({"contrast": None, "design": "~ strain * cr(time, df=4)"}, 3),
        ({"contrast": "strain:time", "design": "~ strain * (time + I(time ** 2))"}, 2),
    ],
)
def test_time_courses(question, directions):
    fit = run(time_course(), fdr=0.05, **question)
    assert fit.tdfe.params["optimize_sd"]["n_directions"] == directions
    assert power(fit) > 0.75 and false_share(fit) < 0.1
    assert fit.effect[:100].mean() == pytest.approx(5, abs=1)


def test_an_interaction_with_a_trend_is_per_unit():
    x = factorial(group=list("ab"), rep=range(8))
    age = np.random.default_rng(0).uniform(20, 70, 16)
    shift(x, slice(0, 100), 0.2 * age * (x.group == "b"))
    fit = run(x.assign_coords(age=("sample", age)), interaction="age")
    assert fit.effect[:100:2].mean() == pytest.approx(0.2, abs=0.02)
    assert "the difference for one unit of age" in fit.tdfe.summary()


@pytest.mark.parametrize("option", ["block", "covariates"])
def test_an_interaction_between_and_within_donors(option):
    x = two_by_two()
    donor = x.rep.values + 4 * (x.genotype == "mutant").values
    x = x.assign_coords(donor=("sample", donor)) + np.random.default_rng(1).normal(0, 3, (4000, 8))[:, donor]
    fit = run(x, contrast=DRUG, interaction=MUTANT, **{option: "donor"})
    assert power(fit) > 0.75 and false_share(fit) < 0.05


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"contrast": ("genotype", {"wild": 1, "mutant": 1})}, "sum to 0"),
        ({"contrast": ("genotype", {"wild": 1, "mutnat": -1})}, "no level 'mutnat'"),
        ({"contrast": None, "interaction": MUTANT}, "Give contrast= too"),
        ({"interaction": "treatment"}, "different annotations"),
        ({"design": "~ treatment + (1 | rep)"}, "block='rep'"),
        ({"design": "~ treatment + + ("}, "not a formula"),
        ({"design": "~ bacth + treatment"}, "no sample annotation 'bacth'"),
        ({"design": "~ log(rep) + treatment"}, "not finite for sample '0'"),
        ({"design": "~ bs(genotype, df=3)"}, "cannot be worked out"),
        ({"design": "~ open(genotype)"}, "cannot call 'open'"),
        ({"design": "~ I(rep.values)"}, "Make it an annotation"),
        ({"contrast": None, "design": "~ 1"}, "no term to test"),
    ],
)
def test_bad_questions_name_their_cause(question, message):
    with pytest.raises(ValueError, match=message):
        run(two_by_two()[:300], **{"contrast": DRUG, **question})


def test_an_interaction_needs_every_cell():
    with pytest.raises(ValueError, match="some combination of its levels has no samples"):
        run(two_by_two()[:, 4:], contrast=DRUG, interaction=MUTANT)
