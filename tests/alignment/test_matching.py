"""How the levels of the two sides meet, and what happens where they do not."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import evenhand as eh
from evenhand.tables.factors import factorize

THIRDS = {"x": 1 / 3, "y": 1 / 3, "z": 1 / 3}


def shares(fit, name):
    return dict(fit.estimate(name).select("level", "estimate").rows())


@pytest.mark.parametrize(
    ("sample", "population"),
    [
        (["04", "04", "10"], [4, 10]),
        ([" male", " male", "FEMALE"], ["Male", "Female"]),
        ([1.0, 1.0, 2.0], ["1", "2"]),
        ([True, True, False], ["TRUE", "FALSE"]),
        (["Male", "Male ", "Café"], ["Male", "Cafe\u0301"]),
        (["a", "a", "A"], ["a", "A"]),
        (["x", "x", None], ["x", None]),
        (["NA", "NA", "None"], ["NA", "None"]),
        (["1", "1", "NA"], [1.0, float("nan")]),
    ],
)
def test_spellings_of_one_level_match(sample, population):
    assert_allclose(eh.adjust({"g": sample}, {"G ": population}, "g").weights, [0.75, 0.75, 1.5])


def test_matching_never_joins_two_levels_of_one_side():
    sample, population = {"g": ["04", "4", "5"]}, {"g": [4, 5]}
    with pytest.raises(eh.DataError, match=r"both '04' and '4'.*recode=.'g': .'4': '04'"):
        eh.adjust(sample, population, "g")
    assert_allclose(
        eh.adjust(sample, population, "g", recode={"g": {"4": "04"}}).weights,
        [0.75, 0.75, 1.5],
    )


def test_every_mismatch_is_listed_with_its_size():
    with pytest.raises(eh.DataError) as caught:
        eh.adjust({"g": ["x", "x", "y", "y", None]}, eh.Margins({"g": THIRDS}))
    unmatched, unsampled = caught.value.faults
    assert "(blank) (1)" in unmatched.message
    assert "'z' (33.3%)" in unsampled.message
    assert (unsampled.variable, unsampled.level) == ("g", "z")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [("keep", [0.5, 0.5, 1.5, 1.5, 1]), ("drop", [0.5, 0.5, 1.5, 1.5, 0])],
)
def test_unmatched_respondents_are_held_or_dropped(policy, expected):
    fit = eh.adjust(
        {"g": ["x", "x", "y", "y", None]},
        eh.Margins({"g": {"x": 25, "y": 75}}),
        unmatched=policy,
    )
    assert_allclose(fit.weights, expected)
    assert "(blank) (1)" in fit.notes[0]


def test_holding_keeps_overlapping_margins_consistent(volunteers, population):
    refused = pl.col("id") % 20 == 0
    sample = volunteers.with_columns(
        education=pl.when(refused).then(pl.lit("Refused")).otherwise("education"),
    )
    fit = eh.adjust(sample, population, "sex,education,sex:education,sex:smoker", unmatched="keep")
    held = sample.select(refused.mean()).item()
    assert shares(fit, "sex")["Male"] == pytest.approx((population["sex"] == "Male").mean())
    assert shares(fit, "education")["Refused"] == pytest.approx(held)
    assert shares(fit, "education")["Degree"] == pytest.approx(
        (1 - held) * (population["education"] == "Degree").mean(),
    )


def test_a_cell_that_the_population_lacks_is_unmatched():
    sample, population = (
        {"a": list("xxyy"), "b": list("uvuv")},
        {"a": list("xxyy"), "b": list("uvuu")},
    )
    with pytest.raises(eh.DataError, match="'y':'v'"):
        eh.adjust(sample, population, "a,b", "poststratify")
    assert_allclose(
        eh.adjust(sample, population, "a,b", "poststratify", unmatched="drop").weights,
        [0.75, 0.75, 1.5, 0],
    )


@pytest.mark.parametrize(
    ("method", "on"),
    [("rake", "race,sex"), ("calibrate", "race,age"), ("poststratify", "race,sex")],
)
def test_dropping_an_unsampled_level_equals_restricting_the_population(
    volunteers,
    population,
    method,
    on,
):
    sample = volunteers.filter(pl.col("race") != "Asian")
    dropped = eh.adjust(sample, population, on, method, unsampled="drop")
    assert_allclose(
        dropped.weights,
        eh.adjust(sample, population, on, method, population_where="race <> 'Asian'").weights,
    )
    assert f"leave out {(population['race'] == 'Asian').mean():.1%}" in dropped.notes[-1]


def test_dropping_an_unsampled_level_of_margins_renormalises():
    assert_allclose(
        eh.adjust({"g": list("xxxy")}, eh.Margins({"g": THIRDS}), unsampled="drop").weights,
        [2 / 3] * 3 + [2],
    )


def test_recodes_apply_on_whichever_side_has_the_level():
    sample, population = (
        {"m": ["married", "partnered", "single"]},
        {"m": ["Married", "single", "widowed"]},
    )
    fit = eh.adjust(
        sample,
        population,
        "m",
        recode={"m": {"partnered": "married", "Widowed": "single"}},
    )
    assert_allclose(fit.weights, [0.5, 0.5, 2])
    with pytest.raises(eh.DataError, match="Did you mean 'partnered'"):
        eh.adjust(sample, population, "m", recode={"m": {"partnerd": "married"}})


@pytest.mark.parametrize(
    ("sample", "population", "shared", "kind"),
    [
        (range(12), range(12), {}, "category"),
        (range(12), range(1, 13), {}, "quantity"),
        (range(3), range(300), {}, "quantity"),
        (range(3), range(3), {"numeric": "v"}, "quantity"),
        (range(30), range(30), {"categorical": "v"}, "category"),
        (range(30), [f"{code:02}" for code in range(30)], {}, "category"),
    ],
)
def test_kind_of_a_numeric_variable(sample, population, shared, kind):
    fit = eh.adjust({"v": list(sample)}, {"v": list(population)}, "v", "none", **shared)
    assert kind in str(fit.variables["v"])


def test_cuts_are_left_closed_and_quantiles_are_the_populations():
    population, sample = {"age": range(1, 101)}, {"age": [20, 21, 40, 41, 61, 81, 100]}
    fit = eh.adjust(sample, population, "age", cut={"age": "q5"}, scale="population")
    assert fit.variables["age"].edges == (21, 41, 61, 81)
    assert_allclose(fit.weights, [20, 10, 10, 20, 20, 10, 10])


def test_bands_in_margins_are_recognised_by_where_they_start():
    margins, sample = (
        eh.Margins({"age": {"18-29": 20, "30-44": 30, "45+": 50}}),
        {"age": [29, 30, 44, 45]},
    )
    assert_allclose(eh.adjust(sample, margins, cut={"age": [30, 45]}).weights, [0.8, 0.6, 0.6, 2])
    with pytest.raises(eh.DataError, match=r"cut=.*30.*45"):
        eh.adjust(sample, margins, cut={"age": [30, 44]})
    with pytest.raises(eh.DataError, match=r"cut=.*30.*45"):
        eh.adjust(sample, margins)


@pytest.mark.parametrize(
    "labels",
    [("2 or less", "more than 2"), ("<=2", ">2"), ("(0,2]", "(2,9]"), ("1-2", "over 3")],
)
def test_a_label_that_excludes_its_number_starts_at_the_next(labels):
    sample, margins = (
        {"size": [1, 2, 2, 3]},
        eh.Margins({"size": dict(zip(labels, (0.6, 0.4), strict=True))}),
    )
    assert_allclose(eh.adjust(sample, margins, cut={"size": [3]}).weights, [0.8, 0.8, 0.8, 1.6])
    with pytest.raises(eh.DataError, match=r"cut=.*size.*3"):
        eh.adjust(sample, margins, cut={"size": [2]})


@pytest.mark.parametrize(
    ("population", "shared"),
    [
        (eh.Margins({"age": {"40-54": 50, "55-69": 50}}), {}),
        ({"age": range(100)}, {"population_where": "age BETWEEN 40 AND 69"}),
    ],
)
def test_respondents_beyond_the_populations_limits_are_unmatched(population, shared):
    job = {
        "sample": {"age": [39, 40, 69, 70]},
        "population": population,
        "on": "age",
        "cut": {"age": [55]},
        **shared,
    }
    with pytest.raises(eh.DataError, match=r"2 respondents (whose age is beyond|outside)"):
        eh.adjust(**job)
    assert_allclose(eh.adjust(**job, unmatched="drop").weights, [0, 1, 1, 0])


def test_a_recoded_quantity_stays_a_quantity(tmp_path):
    (path := tmp_path / "population.csv").write_text(
        "age\n" + "\n".join([*map(str, range(20, 85)), "85+"]),
    )
    job = {
        "sample": {"age": [*range(20, 80), 999]},
        "population": path,
        "on": "age",
        "unmatched": "drop",
    }
    job["recode"] = {"age": {999: None, "85+": 85}}
    fit = eh.adjust(**job, method="calibrate")
    assert (fit.weights[-1], fit.estimate("age")["estimate"][0]) == (0, pytest.approx(52.5))
    assert eh.adjust(**job, cut={"age": [75]}, scale="population").weights[-2] == pytest.approx(
        11 / 5,
    )


def test_cells_are_not_mistaken_for_units(volunteers, population):
    with pytest.raises(eh.DataError, match="count='n'"):
        eh.adjust(volunteers, eh.count(population, "sex,health", cells=True), "sex")


def test_linked_keys_must_be_in_the_frame(volunteers, population):
    with pytest.raises(eh.DataError, match=r"row 1 .* is not in"):
        eh.adjust(
            eh.Sample(volunteers, link="id"),
            population.filter(pl.col("id") != volunteers["id"][0]),
            "sex",
        )


@given(st.integers(1, 40_000), st.integers(0, 100))
def test_factorising_loses_nothing(distinct, seed):
    column = (
        pl.Series(np.random.default_rng(seed).integers(0, distinct, 20_000))
        .cast(pl.String)
        .scatter(7, None)
    )
    codes, values, _ = factorize(column)
    assert len(values) == column.n_unique()
    assert pl.Series(values).gather(codes).equals(column)


def test_stray_text_does_not_turn_a_quantity_into_a_category():
    with pytest.raises(eh.DataError, match="population also has '#DIV/0!'"):
        eh.adjust({"v": range(40)}, {"v": [*map(str, range(40)), "#DIV/0!"]}, "v", "calibrate")


def test_a_reference_survey_is_not_taken_for_a_frame_in_silence(volunteers, population):
    survey = population.with_columns(weight=2.5)
    with pytest.raises(eh.DataError, match="weight='weight'"):
        eh.adjust(volunteers, survey.head(900), "sex")
    assert "Population(weight=" in eh.adjust(volunteers, survey, "sex").notes[0]
    assert not eh.adjust(volunteers, eh.Population(survey, weight="weight"), "sex").notes
    assert len(eh.adjust(volunteers, survey, "health", within="sex").notes) == 1
    assert not eh.adjust(eh.Sample(volunteers, link="id"), survey, "sex").notes
    assert not eh.adjust(
        volunteers.with_columns(weight=70),
        survey.with_columns(birthwt=3),
        "sex",
    ).notes


def test_a_variable_that_the_sample_names_otherwise_is_to_be_copied():
    sample = {"gender": list("ffm")}
    margins = eh.Margins({"sex": {"f": 0.5, "m": 0.5}})
    with pytest.raises(eh.DataError, match=r"add define=\{'sex': 'COLUMN'\}"):
        eh.adjust(sample, margins)
    assert eh.adjust(sample, margins, define={"sex": "gender"}).weights[2] == pytest.approx(1.5)
    with pytest.raises(eh.DataError) as caught:
        eh.adjust(sample, margins, "gendre")
    assert "define" not in str(caught.value)


def test_blanks_that_margins_lack_are_offered_imputation():
    margins = eh.Margins({"sex": {"f": 0.5, "m": 0.5}})
    with pytest.raises(eh.DataError, match="add impute='sex'"):
        eh.adjust({"sex": ["f", "m", None]}, margins)
