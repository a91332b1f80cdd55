"""Intervals and base weights for weighters that do not declare that they honour base weights."""

import evenhand_neighbours
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from evenhand.plugin import Need, Weighter, Weights, hookimpl
from evenhand_plugins.weighting.rake import Rake
from third_parties import EnergyBalancing


class Undeclared(Weighter):
    """Raking that follows base weights without saying so."""

    name = "undeclared"
    needs = Need.MARGINS

    def weigh(self, problem, context):
        return Weights(Rake().weigh(problem, context).values)


class Deaf(Undeclared):
    """Raking from equal weights."""

    name = "deaf"

    def weigh(self, problem, context):
        return super().weigh(problem.without_design(), context)


WEIGHTERS = [
    Undeclared,
    Deaf,
    EnergyBalancing,
    type("Nearest", (evenhand_neighbours.Matching,), {"name": "nearest"}),
]
ENGINE = eh.Engine([type("Hooks", (), {"evenhand_weighters": hookimpl(lambda self: WEIGHTERS)})()])
ON = "sex,education,health"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["energy", "nearest"])
def test_intervals_cover(method):
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    chances = 1 / (1 + np.exp(1 - 0.7 * x))
    covered = []
    for _ in range(25):
        drawn = x[random.random(len(x)) < chances] + random.normal(0, 0.01)
        outcomes = {
            f"y{number}": 0.5 * drawn + random.normal(size=len(drawn)) for number in range(16)
        }
        fit = ENGINE.adjust(
            {"x": drawn, **outcomes},
            {"x": x},
            "x",
            method,
            unmatched="keep",
            replicates=30,
        )
        table = fit.estimate(list(outcomes))
        covered += [
            lower < 0.5 * x.mean() < upper for lower, upper in table.select("lower", "upper").rows()
        ]
    assert 0.92 < np.mean(covered) < 0.99


@pytest.mark.slow
@pytest.mark.parametrize("method", ["undeclared", "deaf"])
@pytest.mark.parametrize(
    "design",
    [
        {},
        {"link": "id"},
        {"strata": "sex", "cluster": "age", "fpc": "f"},
        {"strata": "pair", "cluster": "psu"},
    ],
    ids=str,
)
def test_half_samples_agree_with_linearisation(volunteers, population, method, design):
    rows = volunteers.with_columns(f=0.4, psu=pl.col("id") % 60, pair=pl.col("id") % 30)
    sides = (eh.Sample(rows, **design), population, ON)
    halves = ENGINE.adjust(*sides, method, replicates=500).estimate("bmi")["se"]
    assert_allclose(halves, eh.adjust(*sides).estimate("bmi")["se"], rtol=0.12)


def test_the_jackknife_does_not_count_on_weighting_up_the_other_of_two_clusters(
    volunteers,
    population,
):
    rows = volunteers.with_columns(psu=pl.col("id") % 200, pair=pl.col("id") % 100)
    sides = (eh.Sample(rows, strata="pair", cluster="psu"), population, ON)
    errors = [
        ENGINE.adjust(*sides, name, variance="jackknife").estimate("bmi")["se"]
        for name in ("deaf", "rake")
    ]
    assert_allclose(*errors, rtol=0.15)


def test_a_replicate_has_half_of_each_stratums_clusters(volunteers, population):
    rows = volunteers.with_columns(psu=pl.col("id") % 20, stratum=pl.col("id") % 5)
    fit = ENGINE.adjust(
        eh.Sample(rows, strata="stratum", cluster="psu"),
        population,
        "sex",
        "deaf",
        replicates=5,
    )
    for weights in fit.replicates.weights.T:
        clusters = (
            rows.with_columns(kept=weights > 0).group_by("stratum", "psu").agg(pl.mean("kept"))
        )
        assert set(clusters["kept"]) == {0, 1}
        assert set(clusters.group_by("stratum").agg(pl.sum("kept"))["kept"]) == {2}


def test_a_reference_surveys_error_counts():
    x = np.arange(1000) % 2
    reference = (np.arange(100) < 30) * 1
    survey = eh.Population({"x": reference, "w": np.full(100, 1e4)}, weight="w")
    error = ENGINE.adjust({"x": x, "y": x * 10.0}, survey, "x", "deaf").estimate("y")["se"][0]
    assert error == pytest.approx(reference.std(ddof=1), rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "how"),
    [
        ("deaf", {}),
        ("deaf", {"within": "wave"}),
        ("deaf", {"within": "wave", "blanks": "adjust"}),
        ("doubly-robust", {"options": {"weighter": "deaf"}}),
    ],
)
def test_a_level_of_one_stays_in_every_replicate(method, how):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({"wave": ["p", "q"] * 200, "g": ["rare"] * 2 + [*"aabb"] * 99 + ["a"] * 2})
    sample = rows.with_columns(y=pl.Series(random.normal(size=400)).scatter([10, 11], None))
    fit = ENGINE.adjust(sample, pl.concat([rows] * 10), "g", method, **how)
    assert fit.estimate("y")["se"][0] == pytest.approx(sample["y"].std() / 20, rel=0.15)


@pytest.fixture
def weighted(volunteers):
    return eh.Sample(volunteers.with_columns(base=1 + pl.col("id") % 3), base_weight="base")


@pytest.mark.parametrize(
    ("method", "how"),
    [
        ("deaf", {}),
        ("deaf", {"within": "sex"}),
        ("doubly-robust", {"options": {"weighter": "deaf"}}),
    ],
)
def test_base_weights_that_would_be_ignored_are_refused(weighted, population, method, how):
    with pytest.raises(eh.UsageError, match=r"deaf makes next to no use of base weights"):
        ENGINE.adjust(weighted, population, "health", method, **how).estimate("bmi")


def test_base_weights_that_the_targets_undo_are_no_false_alarm(volunteers, population):
    sample = eh.Sample(
        volunteers.with_columns(base=pl.col("sex").rank("dense")),
        base_weight="base",
    )
    fit = ENGINE.adjust(sample, population, ON, "undeclared")
    assert_allclose(fit.weights, eh.adjust(volunteers, population, ON).weights)
    assert not fit.notes


def test_base_weights_that_count_in_part_are_noted(weighted, population):
    fit = ENGINE.adjust(weighted, population, ON + ",age", "nearest")
    assert any("follows base weights in part" in note for note in fit.notes)
