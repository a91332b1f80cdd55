"""Tree methods through the public interface."""

import json

import numpy as np
import polars as pl
import pytest
from scenarios import scenarios

import evenhand as eh
from places import EXAMPLE, FIXTURES

ON = "sex,age,education,health,smoker"
QUICK = {"chains": 2, "warmup": 150, "draws": 200}


def estimate(sample, population, outcome, by=None, on=ON, method="bart", options=QUICK, **shared):
    return eh.adjust(sample, population, on, method, options, **shared).estimate(outcome, by)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["S1", "S4"])
def test_the_posterior_agrees_with_a_long_dbarts_run(name):
    scenario = scenarios()[name]
    expected = json.loads((FIXTURES / "dbarts_reference.json").read_text())[name]
    options = {"sparse": False, "warmup": 1000, "draws": 4000}
    row = estimate(
        scenario.sample(0),
        scenario.population,
        "y",
        on=scenario.covariates,
        options=options,
    ).row(0, named=True)
    assert row["estimate"] == pytest.approx(expected["median"], abs=0.25 * expected["sd"])
    assert row["se"] == pytest.approx(expected["sd"], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["bart", "sbart", "bart-p", "sbart-p"])
def test_every_kind_of_outcome_is_recovered_in_the_table_that_weights_give(
    volunteers,
    population,
    method,
):
    outcomes = ["systolic", "exercises", "race"]
    table = estimate(eh.Sample(volunteers, link="id"), population, outcomes, "sex", method=method)
    truth = eh.adjust(population, method="none").estimate(outcomes, "sex")
    assert table.schema == truth.schema
    assert table.select("outcome", "level", "sex").equals(truth.select("outcome", "level", "sex"))
    assert ((table["estimate"] - truth["estimate"]).abs() < 3.5 * table["se"]).all()
    assert table.filter(outcome="race").group_by("sex").agg(pl.sum("estimate"))[
        "estimate"
    ].to_list() == pytest.approx([1, 1])


@pytest.mark.slow
def test_a_seed_gives_one_result_at_any_number_of_threads_and_in_any_order(volunteers, population):
    large = pl.concat([population] * 10)
    one = estimate(volunteers, large, ["bmi", "diabetes"], "race", options=QUICK | {"threads": 1})
    three = estimate(volunteers, large, ["diabetes", "bmi"], "race", options=QUICK | {"threads": 3})
    assert one.equals(three.sort("outcome", maintain_order=True))
    assert not one.equals(estimate(volunteers, large, ["bmi", "diabetes"], "race", seed=1))


@pytest.mark.parametrize("outcome", ["bmi", "diabetes"])
def test_frame_and_cells_give_the_same_draws(volunteers, population, outcome):
    cells = eh.Population(population.group_by(ON.split(",")).len("n"), count="n")
    tables = [
        estimate(volunteers, given, outcome, "sex").select("estimate", "se")
        for given in (population, cells)
    ]
    np.testing.assert_allclose(*tables, rtol=1e-4)


def test_a_linked_sample_that_is_the_population_has_no_error(volunteers):
    row = estimate(eh.Sample(volunteers, link="id"), volunteers, "bmi", options={}).row(
        0,
        named=True,
    )
    assert (row["estimate"], row["se"]) == pytest.approx((volunteers["bmi"].mean(), 0))


@pytest.mark.slow
def test_a_small_reference_survey_sets_the_error():
    random = np.random.default_rng(0)
    x = random.random(5000)
    reference = random.random(100)
    survey = eh.Population({"x": reference, "w": np.full(100, 1000.0)}, weight="w")
    row = estimate({"x": x, "y": x}, survey, "y", on="x", options={"draws": 500}).row(0, named=True)
    assert row["se"] == pytest.approx(reference.std(ddof=1) / 10, rel=0.1)


def test_a_group_with_more_noise_gets_a_wider_interval():
    random = np.random.default_rng(0)
    group = np.repeat(["calm", "wild"], [900, 100])
    sample = {
        "g": group,
        "y": random.normal(size=1000) * np.where(group == "wild", 4, 1) + 3 * (group == "wild"),
    }
    table = estimate(
        sample,
        eh.Population({"g": ["calm", "wild"], "n": [1e6, 1e6]}, count="n"),
        "y",
        "g",
        on="g",
        options={},
    )
    assert table["se"][1] == pytest.approx(sample["y"][900:].std() / 10, rel=0.15)


@pytest.mark.slow
def test_blank_covariates_and_outcomes_and_unsampled_levels_are_predicted():
    random = np.random.default_rng(0)
    x = random.random(6000)
    g = random.choice(list("abcde"), 6000)
    blank = random.random(6000) < 0.3
    population = pl.DataFrame(
        {
            "x": np.where(blank, np.nan, x),
            "g": g,
            "y": np.where(blank, 5, x) + random.normal(0, 0.3, 6000),
        },
    )
    sample = population.filter((random.random(6000) < np.where(blank, 0.05, 0.3)) & (g != "e"))
    sample = sample.with_columns(y=pl.when(pl.int_range(pl.len()) % 10 > 0).then("y"))
    fit = eh.adjust(sample, population, "x,g", "sbart")
    assert fit.estimate("y")["estimate"][0] == pytest.approx(population["y"].mean(), abs=0.05)
    table = fit.estimate("y", by="g")
    assert (table["n"][4], table["answered"][4]) == (0, None)
    assert table["answered"][0] == pytest.approx(0.9, abs=0.06)
    assert "levels of g that have no respondents ('e')" in fit.diagnostics()["support"].warnings[0]


def test_the_support_check_names_the_variable_and_the_share(volunteers, population):
    fit = eh.adjust(volunteers.filter(pl.col("age") <= 60), population, ON, "bart")
    (warning,) = fit.diagnostics()["support"].warnings
    assert (
        f"{100 * (population['age'] > 60).mean():.3g}% of the population is outside the sample's "
        "age (20 to 60)" in warning
    )


def test_importance_finds_the_variables_that_matter():
    scenario = scenarios()["S2"]
    fit = eh.adjust(scenario.sample(0), scenario.population, scenario.covariates, "bart")
    fit.estimate("y")
    diagnoses = fit.diagnostics()
    assert diagnoses["importance"].table["variable"][:4].to_list() == ["X1", "Z3", "Z2", "Z1"]
    assert diagnoses["convergence"].table["r_hat"][0] <= 1.05


def test_the_propensity_makes_up_for_a_variable_left_out():
    scenario = scenarios()["S1"]
    errors = [
        estimate(
            scenario.sample(0),
            scenario.population,
            "y",
            on="Z1,Z2,Z3",
            method=method,
            options=QUICK | more,
        )["estimate"][0]
        - scenario.truth
        for method, more in [
            ("bart", {}),
            ("bart-p", {"propensity_on": "Z1,Z2,Z3,X1"}),
            ("bart-p", {"propensity_column": "chance"}),
        ]
    ]
    assert max(map(abs, errors[1:])) < abs(errors[0]) / 4


def test_short_chains_of_a_fixed_length_are_pointed_out(volunteers, population):
    fit = eh.adjust(volunteers, population, ON, "bart", {"warmup": 0, "draws": 10})
    assert fit.draws("bmi", by="sex").shape == (4, 10, 2)
    assert "not converged" in fit.diagnostics()["convergence"].warnings[0]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda s, p: eh.adjust(s, eh.Margins(EXAMPLE / "margins.csv"), method="bart"),
            r"only margins.*fit: none, rake, calibrate",
        ),
        (lambda s, p: estimate(eh.Sample(s, cluster="smoker"), p, "bmi"), "degrees of freedom"),
        (
            lambda s, p: estimate(s, p.drop("race"), "bmi", "race"),
            "no column 'race' in the population",
        ),
        (lambda s, p: estimate(s, p, "bmi", "age"), r"cut=\{'age'"),
        (lambda s, p: estimate(s.with_columns(bmi=1), p, "bmi"), "only one value"),
        (lambda s, p: eh.adjust(s, p, ON, "bart").regress("bmi ~ age"), "These methods do: .*rake"),
        (
            lambda s, p: eh.adjust(s, p, ON, "bart").estimate("bmi", stat="quantile:0.5"),
            "These methods do: .*rake",
        ),
        (
            lambda s, p: eh.adjust(s, p, ON, "bart-p", {"propensity_model.tres": 5}),
            "Did you mean 'trees'",
        ),
    ],
)
def test_refusals_give_the_way_out(volunteers, population, call, cause):
    with pytest.raises(eh.EvenhandError, match=cause):
        call(volunteers, population)
