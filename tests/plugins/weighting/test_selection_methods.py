"""Methods that choose variables or model selection, on a population whose selection is known."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

import evenhand as eh
from evenhand.plugin import Choice, Selector, hookimpl

ON = "a,b,x,noise,many"
METHODS = {
    "poststratify": {"select": "forest"},
    "rake": {"select": "lasso"},
    "lasso-rake": {"outcome": "y"},
    "logit": {},
    "bart-rake": {},
    "propensity": {},
}


@pytest.fixture(scope="module")
def world():
    random = np.random.default_rng(0)
    size = 12_000
    a = random.integers(0, 2, size)
    b = random.integers(0, 3, size)
    x = random.normal(size=size)
    score = -2.8 + 0.8 * a + 0.5 * x + 0.9 * a * (b == 2)
    return pl.DataFrame(
        {
            "id": np.arange(size),
            "a": a,
            "b": b,
            "x": x,
            "noise": random.integers(0, 2, size),
            "many": random.integers(0, 30, size).astype(str),
            "y": 2 * score + random.normal(size=size),
            "joins": random.random(size) < 1 / (1 + np.exp(-score)),
        },
    )


def sides(world, setting):
    sample = world.filter("joins")
    frame = world.drop("y")
    if setting == "survey":
        return sample, eh.Population(frame.sample(4000, seed=1).with_columns(w=3.0), weight="w")
    if setting == "cells":
        return sample, eh.Population(
            frame.with_columns(pl.col("x").round(1))
            .group_by(ON.split(","), maintain_order=True)
            .len("n"),
            count="n",
        )
    return eh.Sample(sample, link="id" if setting == "linked" else None), frame


@pytest.mark.slow
@pytest.mark.parametrize("setting", ["linked", "unlinked", "cells", "survey"])
@pytest.mark.parametrize("method", METHODS)
def test_most_of_the_bias_goes_in_every_setting(world, method, setting):
    row = (
        eh.adjust(*sides(world, setting), ON, method, METHODS[method])
        .estimate("y")
        .row(0, named=True)
    )
    bias = world.filter("joins")["y"].mean() - world["y"].mean()
    assert abs(row["estimate"] - world["y"].mean()) < 0.2 * bias
    assert 0.015 < row["se"] < 0.12


def test_the_forest_is_not_drawn_to_many_levels(world):
    fit = eh.adjust(*sides(world, "linked"), ON, "calibrate", {"select": "forest"})
    assert set(fit.diagnostics()["selection"].table["selected"]) == {"a", "b", "x"}
    assert "forest importance" in fit.notes[0]


@pytest.mark.slow
def test_the_lasso_finds_the_interaction(world):
    fit = eh.adjust(*sides(world, "linked"), ON, "logit")
    assert {"x", "a '1' & b '2'"} <= set(fit.diagnostics()["selection"].table["selected"][:4])


@pytest.mark.slow
def test_features_of_both_lassos_rank_first(world):
    reasons = (
        eh.adjust(*sides(world, "linked"), ON, "lasso-rake", {"outcome": "y"})
        .diagnostics()["selection"]
        .table["reason"]
    )
    in_both = (reasons == "LASSO of selection and y").to_list()
    assert in_both[0]
    assert in_both == sorted(in_both, reverse=True)


def test_plain_logit_is_the_logistic_regression_of_membership(world):
    columns = np.column_stack([world["a"], world["b"] == 1, world["b"] == 2, world["x"]])
    model = LogisticRegression(
        **({"alpha": 1 / 1e12} if "alpha" in LogisticRegression().get_params() else {"C": 1e12}),
        tol=1e-10,
        solver="newton-cholesky",
    ).fit(columns, world["joins"])
    expected = 1 / model.predict_proba(columns[world["joins"]])[:, 1]
    assert_allclose(
        eh.adjust(*sides(world, "unlinked"), "a,b,x", "logit", {"select": "none"}).weights,
        expected / expected.mean(),
        rtol=1e-6,
    )


def test_balancing_meets_the_totals_with_logistic_weights(world):
    fit = eh.adjust(
        *sides(world, "unlinked"),
        "a,x",
        "logit",
        {"select": "none", "balance": True},
        scale="population",
    )
    columns = world.filter("joins").select(pl.lit(1), "a", "x").to_numpy()
    assert_allclose(
        fit.weights @ columns,
        [world.height, world["a"].sum(), world["x"].sum()],
        rtol=1e-6,
    )
    assert np.linalg.lstsq(columns, np.log(fit.weights - 1))[1][0] < 1e-12


@pytest.mark.parametrize("method", ["logit", "bart-rake", "propensity", "lasso-rake"])
def test_bounds_hold(world, method):
    weights = eh.adjust(*sides(world, "unlinked"), ON, method, bounds=(0.25, 4)).weights
    assert 0.25 - 1e-8 <= weights.min() < weights.max() <= 4 + 1e-8


def test_a_third_partys_selector_works_inside_bart_rake(world):
    class Last(Selector):
        name = "last"

        def rank(self, problem, context):
            return [Choice((problem.names[-1],), 1.0, "it is last")]

    engine = eh.Engine([type("Hooks", (), {"evenhand_selectors": hookimpl(lambda self: [Last])})()])
    balance = (
        engine.adjust(*sides(world, "unlinked"), ON, "bart-rake", {"select": "last"})
        .diagnostics()["balance"]
        .table
    )
    assert_allclose(*balance.filter(variable="many").select("after", "population"))


@pytest.mark.parametrize("method", METHODS)
def test_with_no_selection_the_weights_stay_near_1(world, method):
    options = {name: value for name, value in METHODS[method].items() if name != "outcome"}
    fit = eh.adjust(world.sample(600, seed=3), world, "a,b,noise", method, options)
    assert 0.5 < fit.weights.min() <= fit.weights.max() < 2


@pytest.mark.slow
@pytest.mark.parametrize("link", ["id", None])
@pytest.mark.parametrize("method", ["logit", "bart-rake", "propensity", "lasso-rake"])
def test_perfect_separation_is_an_error(world, method, link):
    with pytest.raises(eh.EvenhandError, match=r"separate|no respondents"):
        eh.adjust(eh.Sample(world.filter(pl.col("x") > 0.5), link=link), world, "a,x", method)


@pytest.mark.parametrize("method", ["logit", "bart-rake", "propensity", "lasso-rake"])
def test_a_propensity_near_zero_is_an_error_or_a_bounded_weight(world, method):
    sample = pl.concat([world.filter(a=1).head(3000), world.filter(a=0).head(2)])
    with pytest.raises(eh.FitError, match=r"near 0|next to no chance"):
        eh.adjust(sample, world, "a,b", method)


def test_a_level_with_more_respondents_than_units_is_named():
    survey = eh.Population({"g": list("aabb"), "w": [2, 2, 500, 500]}, weight="w")
    with pytest.raises(eh.FitError, match=r"more respondents than the population.*g 'a'"):
        eh.adjust({"g": ["a"] * 10 + ["b"] * 10}, survey, "g", "logit", {"select": "none"})


@pytest.fixture(scope="module")
def curved():
    """The middle-aged join most, and have the highest outcome."""
    random = np.random.default_rng(0)
    age = random.integers(18, 90, 12_000)
    z = (age - age.mean()) / age.std()
    chance = 1 / (1 + np.exp(1.6 - 0.4 * z + 0.5 * z**2))
    return pl.DataFrame(
        {"age": age, "y": z - 0.6 * z**2 + random.normal(size=len(age)), "chance": chance},
    )


@pytest.mark.slow
def test_logit_covers_the_truth_where_selection_is_curved(curved):
    random = np.random.default_rng(1)
    samples = (
        curved.filter(random.random(curved.height) < curved["chance"].to_numpy()) for _ in range(20)
    )
    found = pl.concat(eh.adjust(sample, curved, "age", "logit").estimate("y") for sample in samples)
    errors = (found["estimate"] - curved["y"].mean()) / found["se"]
    assert abs(errors.mean()) < 0.7
    assert (errors.abs() < 1.96).sum() >= 17


@pytest.mark.slow
@pytest.mark.parametrize("origin", [1950, 1e6])
@pytest.mark.parametrize(
    ("method", "options"),
    [("logit", {}), ("logit", {"balance": True}), ("calibrate", {"select": "lasso"})],
)
def test_a_curve_is_found_far_from_zero(curved, method, options, origin):
    joins = np.random.default_rng(1).random(curved.height) < curved["chance"].to_numpy()
    frames = (curved, curved.with_columns(pl.col("age") + origin))
    near, far = (eh.adjust(frame.filter(joins), frame, "age", method, options) for frame in frames)
    assert "age squared" in far.diagnostics()["selection"].table["selected"]
    assert_allclose(far.weights, near.weights, rtol=0.02)
    row = far.estimate("y").row(0, named=True)
    assert abs(row["estimate"] - curved["y"].mean()) < 3 * row["se"]
