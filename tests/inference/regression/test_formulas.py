import numpy as np
import polars as pl
import pytest

import evenhand as eh


@pytest.fixture(scope="module")
def fit(volunteers, population):
    sample = volunteers.with_columns(
        pl.col("age").alias("age in years"),
        old=pl.col("age") > 60,
        gappy=pl.when(pl.col("id") % 3 > 0).then("bmi"),
    )
    return eh.adjust(sample, population, "sex,education")


def test_the_unweighted_fit_stands_beside_the_weighted(fit, volunteers):
    table = fit.regress("bmi ~ `age in years` + I(`age in years`**2)")
    for column, weights in (("estimate", np.sqrt(fit.weights)), ("unweighted_estimate", None)):
        expected = np.polyfit(volunteers["age"], volunteers["bmi"], 2, w=weights)[::-1]
        np.testing.assert_allclose(table[column], expected, rtol=1e-7)


def test_rows_with_a_blank_are_left_out_and_counted(fit, volunteers):
    assert fit.regress("gappy ~ age")["n"][0] == (volunteers["id"] % 3 > 0).sum()


def test_a_two_level_outcome_models_its_last_level(fit):
    intercept = fit.regress("smoker ~ 1", "binomial")["estimate"][0]
    assert 1 / (1 + np.exp(-intercept)) == pytest.approx(fit.estimate("smoker")["estimate"][1])


@pytest.mark.parametrize(
    "term",
    [
        "{__import__('os').mkdir('made')}",
        "I(open('made', 'w'))",
        "I(age.__class__)",
        "np.log(age)",
        "I([x for x in age])",
        "I(9**9**9)",
        "I('`' + open('made', 'w').name + '`')",
        "I('a' * 999999999999)",
    ],
)
def test_formulas_run_no_code(fit, term, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(eh.UsageError):
        fit.regress(f"bmi ~ {term}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("bmi ~ agee", "gaussian", "Did you mean 'age'"),
        ("bmi ~ age + `age in years`", "gaussian", "already determine"),
        ("old ~ age", "binomial", "separate the outcome"),
        ("bmi ~ age", "binomial", "0 or 1"),
        ("race ~ age", "gaussian", "two levels"),
        ("bmi ~ log(diabetes)", "gaussian", "infinite"),
        ("bmi ~ age + age^2", "gaussian", "Write I"),
        ("bmi ~ age + age^2 + C(diabetes)", "gaussian", "Write I"),
        ("bmi ~ race * log(age)^2", "gaussian", r"Write I\(log\(age\)\*\*2\)"),
        ("bmi - age ~ race", "gaussian", r"Write I\(bmi - age\)"),
        ("(bmi^2) ~ race", "gaussian", "Write I"),
        ("age", "gaussian", "y ~ x"),
    ],
)
def test_a_model_that_cannot_be_fitted_names_the_cause(fit, formula, family, cause):
    with pytest.raises(eh.EvenhandError, match=cause):
        fit.regress(formula, family)


def test_declared_order_decides_the_level_that_is_modelled():
    import pandas as pd

    sample = pd.DataFrame(
        {"d": pd.Categorical(["case", "control", "control"], ["control", "case"])},
    )
    row = eh.adjust(sample, method="none").regress("d ~ 1", "binomial").row(0, named=True)
    assert (row["outcome"], row["estimate"]) == ("d[case]", pytest.approx(np.log(1 / 2)))


def test_the_reference_level_can_be_chosen(volunteers):
    found = eh.adjust(volunteers, method="none").regress('bmi ~ C(health, Treatment("Poor"))')[
        "estimate"
    ]
    assert found[0] == pytest.approx(volunteers.filter(health="Poor")["bmi"].mean())


def test_separation_names_the_level(volunteers):
    sample = volunteers.with_columns(y=(pl.col("bmi") > 27) & (pl.col("health") != "Poor"))
    with pytest.raises(eh.FitError, match=r"\(health\[T.Poor\]\)"):
        eh.adjust(sample, method="none").regress("y ~ health + age", "binomial")


def test_a_reserved_word_within_a_function_is_named_with_its_way_out():
    sample = {"y": [1, 3, 2, 5], "yield": [1, 2, 3, 4]}
    with pytest.raises(eh.UsageError, match="yield is a reserved word") as caught:
        eh.adjust(sample, method="none").regress("y ~ log(yield)")
    define = {"yield_copy": '"yield"'}
    assert repr(define) in caught.value.way_out
    table = eh.adjust(sample, method="none", define=define).regress("y ~ log(yield_copy)")
    assert table["estimate"][1] == pytest.approx(
        np.polyfit(np.log([1, 2, 3, 4]), sample["y"], 1)[0]
    )
