import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import evenhand as eh
from evenhand_connectors.sql_table import SqlTable

ON = ["sex", "race", "education"]
ENDS = ["estimate", "lower", "upper"]
SHORT = {"draws": 50, "chains": 2}


def others(name, on=ON):
    return [own for own in on if own != name]


@pytest.fixture
def sample(volunteers):
    row = pl.int_range(pl.len())
    return volunteers.with_columns(wave=row % 2, weight=1 + row % 3, chance=(row % 5) / 4)


@pytest.mark.parametrize(
    ("method", "options", "shared"),
    [
        ("rake", {}, {}),
        ("rake", {}, {"trim": "0.5,2.5", "replicates": 10}),
        ("rake", {}, {"wave": "wave", "multiply_by": "chance"}),
        ("rake", {}, {"within": "smoker", "where": "age > 40"}),
        ("poststratify", {}, {"unsampled": "drop"}),
        ("kernel", {}, {}),
        ("logit", {}, {}),
        ("gp", {}, {}),
        ("mrp", SHORT, {}),
    ],
)
def test_each_row_is_the_fit_without_its_variable(sample, population, method, options, shared):
    def adjust(on):
        weighted = eh.Sample(sample, base_weight="weight")
        return eh.adjust(weighted, population, on, method, options, **shared)

    table = adjust(ON).sensitivity("systolic")
    for name in ON:
        expected = adjust(others(name)).estimate("systolic")
        assert_allclose(table.filter(variable=name)[ENDS], expected[ENDS], rtol=1e-7)


def test_a_variable_leaves_its_crosses_and_the_last_leaves_the_sample_as_it_is(sample, population):
    table = eh.adjust(sample, population, "sex:education").sensitivity("bmi")
    by_sex = eh.adjust(sample, population, "sex")
    assert table.filter(variable="education")["estimate"].item() == pytest.approx(
        by_sex.estimate("bmi")["estimate"].item()
    )
    assert by_sex.sensitivity("bmi")["estimate"].item() == pytest.approx(sample["bmi"].mean())


def test_a_variable_leaves_the_options_that_name_it(sample, population):
    def adjust(on, **options):
        return eh.adjust(sample, population.drop("smoker"), on, "mrp", SHORT | options)

    areas = pl.DataFrame({"race": sample["race"].unique().sort(), "level": [1, 5, 2, 4, 3]})
    model = "~ sex + level + (1|race) + smoker"
    table = adjust(None, model=model, areas=areas, extend="smoker").sensitivity("bmi")
    fits = {
        "race": adjust(None, model="~ sex + smoker", extend="smoker"),
        "smoker": adjust(None, model="~ sex + level + (1|race)", areas=areas),
    }
    for name, fit in fits.items():
        assert_allclose(table.filter(variable=name)[ENDS], fit.estimate("bmi")[ENDS])
    exact = eh.adjust(sample, population, ON, "kernel", {"exact": "sex"}).sensitivity("bmi")
    plain = eh.adjust(sample, population, others("sex"), "kernel").estimate("bmi")
    assert_allclose(exact.filter(variable="sex")[ENDS], plain[ENDS])


def test_stacked_imputations_are_each_fitted_without_it(sample, population):
    stack = pl.concat(sample.with_columns(pl.col("bmi") + n, copy=n) for n in (1, 2))

    def adjust(on):
        return eh.adjust(eh.Sample(stack, imputation_id="copy"), population, on)

    table = adjust(ON).sensitivity("bmi").filter(variable="race")
    assert_allclose(table[ENDS], adjust(others("race")).estimate("bmi")[ENDS])


@pytest.mark.parametrize("method", ["rake", "calibrate", "poststratify", "mrp"])
def test_the_population_is_counted_once(sample, population, method, monkeypatch):
    fit = eh.adjust(sample, population, ["sex", "education"], method)
    fit.estimate("bmi")
    monkeypatch.setattr(SqlTable, "_fetch", None)
    assert fit.sensitivity("bmi")["estimate"].null_count() == 0


def test_differences_leads_and_coefficients_are_held_against_zero(sample, population):
    fit = eh.adjust(sample, population, ON, lead={"smoker": {"gap": "no-yes"}})
    blind = eh.adjust(sample, population, others("education"), lead={"smoker": {"gap": "no-yes"}})
    found = [
        fit.sensitivity("bmi", "sex", contrast="difference"),
        fit.sensitivity("smoker").filter(level="gap"),
        fit.sensitivity(formula="diabetes ~ bmi + sex", family="binomial", terms="bmi"),
    ]
    expected = [
        blind.differences("bmi", "sex")["difference"].item(),
        blind.estimate("smoker").filter(level="gap")["estimate"].item(),
        blind.regress("diabetes ~ bmi + sex", "binomial").filter(term="bmi")["estimate"].item(),
    ]
    for table, value in zip(found, expected, strict=True):
        row = table.filter(variable="education").row(0, named=True)
        assert row["estimate"] == pytest.approx(value)
        full = row["full_estimate"]
        assert row["multiple"] == pytest.approx(abs(full / (value - full)))


def test_strengths_are_hartman_and_huangs(sample, population):
    fit = eh.adjust(sample, population, ON)
    errors = eh.adjust(sample, population, others("education")).weights - fit.weights
    row = fit.sensitivity("bmi", threshold=31).filter(variable="education").row(0, named=True)
    assert row["r_squared"] == pytest.approx(errors.var() / fit.weights.var())
    assert row["correlation"] == pytest.approx(np.corrcoef(errors, sample["bmi"])[0, 1], rel=1e-3)
    least = row["robustness_value"]
    sign = np.sign(row["full_estimate"] - 31)
    moved = fit.sensitivity("bmi", strength=(least, sign * least**0.5))
    assert moved["estimate"].item() == pytest.approx(31)


@pytest.mark.parametrize(
    "asked",
    [{"outcomes": "systolic"}, {"formula": "systolic ~ sex"}],
    ids=["mean", "coefficient"],
)
def test_a_hidden_variables_strength_gives_back_its_bias(sample, population, asked):
    row = eh.adjust(sample, population, ON).sensitivity(**asked).filter(variable="education")
    strength = row.select("r_squared", "correlation").row(0)
    blind = eh.adjust(sample, population, others("education"))
    found = blind.sensitivity(**asked, strength=strength)
    assert -found["shift"].item() == pytest.approx(row["shift"].item(), rel=0.1)


@pytest.mark.slow
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(0.02, 0.98), st.integers(0, 100))
def test_a_traits_share_gives_what_raking_to_it_would(share, seed):
    random = np.random.default_rng(seed)
    sample = pl.DataFrame(random.integers(2, size=(200, 3)), ["a", "b", "trait"])
    sample = sample.with_columns(
        y=pl.Series(random.normal(size=200)) + pl.col("trait") * pl.col("a")
    )
    margins = {"a": {0: 0.3, 1: 0.7}, "b": {0: 0.6, 1: 0.4}}
    fit = eh.adjust(sample, eh.Margins(margins))
    raked = eh.adjust(sample, eh.Margins(margins | {"trait": {0: 1 - share, 1: share}}))
    table = fit.sensitivity(formula="y ~ a", trait="trait", shares=[share])
    assert table["estimate"].item() == pytest.approx(
        raked.regress("y ~ a")["estimate"][1], abs=1e-5
    )


def test_a_model_moves_with_a_trait_as_weights_on_its_variables_do(sample, population):
    shifts = [
        eh.adjust(sample, population, ON, method).sensitivity("bmi", trait="smoker:yes")["shift"]
        for method in ("gp", "rake")
    ]
    assert_allclose(*shifts, atol=1e-6)


def test_a_share_that_the_other_targets_fix_gets_no_estimate(sample, population):
    fit = eh.adjust(sample, population, ON, define={"woman": "sex = 'Female'"})
    table = fit.sensitivity("bmi", trait="woman", shares=[0.2])
    assert table["estimate"].item() is None
    assert "No weights meet it" in table["failure"].item()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"outcomes": "diabetes", "threshold": 50}, "Write 50% as 0.5"),
        ({"outcomes": "bmi", "trait": "sex:Male"}, "is adjusted for"),
        ({"outcomes": "bmi", "trait": "health"}, "Name one"),
        ({"outcomes": "bmi", "shares": [0.2]}, "are those of a"),
        ({"outcomes": "bmi", "strength": (1, 0.2)}, "R-squared from 0"),
        ({"outcomes": "bmi", "formula": "bmi ~ age"}, "either"),
        ({"formula": "bmi ~ age", "terms": "aeg"}, "no term"),
    ],
)
def test_refusals(sample, population, asked, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.adjust(sample, population, ON).sensitivity(**asked)


def text_of(fit, path):
    fit.report(path)
    return " ".join(re.sub(r"<[^>]+>", " ", path.read_text()).split())


def test_a_report_says_it_in_words_in_place_of_the_defect_correlation(sample, population, tmp_path):
    fit = eh.adjust(sample, population, ON)
    fit.estimate("diabetes")
    text = text_of(fit, tmp_path / "plain.html")
    row = fit.sensitivity("diabetes").row(0, named=True)
    assert f"{row['multiple']:.1f} times as strong as {row['variable']} would put the true" in text
    assert "Data defect" not in text


def test_a_saved_fit_needs_its_population_only_to_leave_variables_out(sample, population, tmp_path):
    fit = eh.adjust(sample, population, ON)
    fit.save_fit(tmp_path / "a.fit")
    loaded = eh.load(tmp_path / "a.fit")
    loaded.estimate("diabetes")
    assert f"it would be {sample['diabetes'].mean():.1%}" in text_of(loaded, tmp_path / "a.html")
    again = eh.load(tmp_path / "a.fit", population, where="age > 50").sensitivity("bmi")
    assert_allclose(again[ENDS], fit.sensitivity("bmi", where="age > 50")[ENDS])


def test_a_report_withholds_a_coefficient_that_is_one_respondents(sample, population, tmp_path):
    fit = eh.adjust(sample.with_columns(alone=pl.int_range(pl.len()) == 0), population, ON)
    fit.sensitivity(formula="bmi ~ age + alone")
    text = text_of(fit, tmp_path / "a.html")
    assert "bmi, age." in text
    assert "bmi, alone" not in text


def test_a_trait_meets_its_share_under_trimming_and_has_its_own_in_each_wave(sample, population):
    rows = sample.with_columns(t=pl.when(wave=0).then("diabetes").otherwise("exercises"))
    fit = eh.adjust(rows, population, ON, wave="wave", trim="0.3,4")
    table = fit.sensitivity("t", trait="t", shares=[0.03])
    assert_allclose(table["estimate"], 0.03)
    assert_allclose(table["adjusted_share"], fit.estimate("t")["estimate"])
    assert table["lower"].min() == 0


def test_a_report_gives_ratios_leads_first_and_no_threat_to_a_target(sample, population, tmp_path):
    fit = eh.adjust(sample, population, ON, lead={"health": {"gap": "Good-Poor"}})
    fit.sensitivity("health")
    fit.sensitivity("sex")
    fit.sensitivity(formula="diabetes ~ bmi", family="binomial")
    text = text_of(fit, tmp_path / "a.html").partition("What would overturn the answer")[2]
    ratio = fit.regress("diabetes ~ bmi", "binomial", ratios=True)["ratio"][1]
    assert text.startswith(" health, gap.")
    assert "The targets fix it" in text
    assert f"bmi (odds ratio). The estimate is {ratio:.3f}" in text
