"""Saving and loading, and pickling, change no result."""

import pickle

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import evenhand as eh
from evenhand.methods.contracts import Adjustment, Weighter
from places import EXAMPLE

FRAME = pl.read_csv(EXAMPLE / "population.csv").with_columns(
    weight=20.0 + pl.col("id") % 7,
    psu=pl.col("id") % 40,
    holey="race",
)
SAMPLE = pl.read_csv(EXAMPLE / "volunteers.csv").with_columns(
    base=1.0 + pl.col("id") % 3,
    stratum=pl.col("id") % 4,
    psu=pl.col("id") % 40,
    psus=100,
    home=pl.int_range(pl.len()) // 2,
    lone=pl.when(pl.col("id") % 40 == 0).then(9).otherwise(pl.col("id") % 4),
    holey=pl.when(pl.col("id") % 9 > 0).then("race"),
    gappy=pl.when(pl.col("id") % 5 > 0).then("systolic"),
)
SURVEY = eh.Population(FRAME, weight="weight", cluster="psu")
ON = "sex,education"
FEW_TREES = {"trees": 10, "chains": 2, "warmup": 150, "draws": 200}
QUICK = {
    "mrp-margins": {"count_warmup": 40, "count_draws": 20, "draws": 300},
    **dict.fromkeys(["bart", "sbart", "bart-p", "sbart-p"], FEW_TREES),
}


def assert_same(found, expected):
    assert_frame_equal(found, expected, rel_tol=1e-6, abs_tol=1e-7)


def results(fit):
    return [
        fit.estimate(["systolic", "smoker", "gappy"]),
        fit.estimate("systolic", by="race"),
        fit.estimate("sex"),
        fit.estimate("bmi", stat="quantile:0.5", where="age > 40"),
        fit.differences("diabetes", "sex"),
        fit.regress("diabetes ~ age + sex", "binomial"),
        fit.test("smoker", "race"),
        fit.survival("age", "diabetes", at=[50]),
        fit.crosstab("smoker", "sex").table,
        fit.weighted_sample(),
        *(own.table for _, own in sorted(fit.diagnostics().items())),
    ]


def require_round_trip(fit, path):
    """A population in memory is not in the file, so nothing here can come from a refit."""
    fit.save_fit(path)
    loaded = eh.load(path)
    for found, expected in zip(results(loaded), results(fit), strict=True):
        assert_same(found, expected)
    assert repr(loaded) == repr(fit)
    assert loaded.provenance == fit.provenance
    assert sorted(loaded.notes) == sorted(fit.notes)
    assert not loaded._refits
    return loaded


@pytest.mark.slow
@pytest.mark.parametrize("method", eh.Engine().registry.methods(Weighter), ids=lambda own: own.name)
@pytest.mark.parametrize("population", [FRAME, SURVEY], ids=["frame", "survey"])
def test_every_weighter_answers_alike_without_its_population(method, population, tmp_path):
    fit = eh.adjust(SAMPLE, population, ON, method.name)
    require_round_trip(fit, tmp_path / "poll.fit")
    assert_same(pickle.loads(pickle.dumps(fit)).estimate("bmi"), fit.estimate("bmi"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "method",
    [own for own in eh.Engine().registry.methods(Adjustment) if not issubclass(own, Weighter)],
    ids=lambda own: own.name,
)
def test_every_model_keeps_its_estimates_and_gives_new_ones_alike(method, tmp_path):
    population = SURVEY if method.name == "blend" else FRAME
    fit = eh.adjust(SAMPLE, population, ON, method.name, QUICK.get(method.name))
    made = fit.estimate("systolic")
    fit.save_fit(tmp_path / "poll.fit")
    assert_same(eh.load(tmp_path / "poll.fit").estimate("systolic"), made)
    assert_same(pickle.loads(pickle.dumps(fit)).estimate("bmi"), fit.estimate("bmi"))


CASES = {
    "imputed": ({}, {"on": "sex,holey", "impute": "holey", "impute_from": "bmi"}),
    "trimmed": ({}, {"trim": "0.6,2.8", "on": "sex,race,health"}),
    "trimmed to a survey": ({}, {"trim": "0.6,2.8", "on": "sex,race,health", "population": SURVEY}),
    "trimmed propensities": ({}, {"trim": "0.7,1.5", "method": "propensity", "population": SURVEY}),
    "percentiles": ({}, {"trim": "p5,p95", "replicates": 20}),
    "margins too": (
        {},
        {"population": FRAME.drop("sex"), "margins": {"sex": {"Female": 0.5, "Male": 0.5}}},
    ),
    "stages": (
        {"base_weight": "base", "strata": "stratum", "cluster": "psu,id", "fpc": "psus,psus"},
        {},
    ),
    "lonely": ({"strata": "lone", "cluster": "psu"}, {"lonely": "adjust", "method": "none"}),
    "linked": ({"link": "id"}, {}),
    "households": ({"household": "home"}, {}),
    "within": ({}, {"within": "race"}),
    "bootstrap": ({}, {"replicates": 20, "population": SURVEY}),
    "jackknife": ({"cluster": "psu"}, {"variance": "jackknife"}),
    "quantities": ({}, {"on": "sex,age,sex:age", "method": "calibrate", "bounds": (0.2, 6)}),
    "quantiles": ({}, {"on": "sex,age", "cut": {"age": "q4", "bmi": "q3"}, "numeric": "bmi"}),
    "leverage": ({}, {"on": "sex:race:education:health", "unsampled": "drop"}),
    "held": (
        {},
        {"population": FRAME.filter(pl.col("race") != "Asian"), "on": "race", "unmatched": "keep"},
    ),
    "dropped": (
        {},
        {
            "population": FRAME.filter(pl.col("race") != "Asian"),
            "on": "race,sex",
            "unmatched": "drop",
        },
    ),
    "balance": ({}, {"method": "logit", "options": {"balance": True}, "population": SURVEY}),
    "shaped": (
        {},
        {
            "sample_where": "age < 70",
            "define": {"old": "age > 60"},
            "recode": {"age": {75: 74}},
            "scale": "population",
        },
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("described", "options"), CASES.values(), ids=CASES)
def test_designs_and_options_are_kept(described, options, tmp_path):
    fit = eh.adjust(eh.Sample(SAMPLE, **described), **{"population": FRAME, "on": ON, **options})
    loaded = require_round_trip(fit, tmp_path / "poll.fit")
    loaded.report(tmp_path / "poll.html")
    assert fit.name in (tmp_path / "poll.html").read_text()
    again = eh.load(tmp_path / "poll.fit", options.get("population", FRAME)).refit()
    assert again.weights == pytest.approx(fit.weights)


def test_imported_replicates_are_kept(tmp_path):
    first = eh.adjust(SAMPLE, FRAME, "race", replicates=20)
    sample = eh.Sample(
        first.weighted_sample("w"), base_weight="w", replicate_scales=first.replicates.table("w")
    )
    fit = eh.adjust(sample, FRAME, ON)
    require_round_trip(fit, tmp_path / "poll.fit")
    found = eh.load(tmp_path / "poll.fit", FRAME).estimate("gappy", blanks="adjust")
    assert_same(found, fit.estimate("gappy", blanks="adjust"))


@pytest.mark.slow
def test_a_later_step_is_the_same_from_a_file_and_is_saved_in_turn(tmp_path):
    first = eh.adjust(eh.Sample(SAMPLE, cluster="psu"), FRAME, ON)
    first.save_fit(tmp_path / "first.fit")
    live, saved = (
        eh.adjust(earlier, earlier, "race", sample_where="id % 3 > 0")
        for earlier in (first, tmp_path / "first.fit")
    )
    loaded = require_round_trip(saved, tmp_path / "second.fit")
    assert_same(saved.estimate("bmi"), live.estimate("bmi"))
    third = [eh.adjust(earlier, FRAME, "health").estimate("bmi") for earlier in (loaded, live)]
    assert_same(*third)
    expected = live.estimate("gappy", blanks="adjust")
    assert_same(loaded.estimate("gappy", blanks="adjust"), expected)
    assert_same(pickle.loads(pickle.dumps(live)).estimate("gappy", blanks="adjust"), expected)


@pytest.mark.slow
@settings(max_examples=6)
@given(st.integers(0, 1000), st.sampled_from(["rake", "calibrate", "poststratify", "logit"]))
def test_the_errors_of_any_outcome_survive_a_pickle(seed, method):
    noise = np.random.default_rng(seed).lognormal(size=len(SAMPLE))
    sample = SAMPLE.with_columns(noise=noise).sample(fraction=0.7, seed=seed)
    fit = eh.adjust(sample, SURVEY, ON, method)
    found = pickle.loads(pickle.dumps(fit)).estimate("noise", "health", "total")
    assert_same(found, fit.estimate("noise", "health", "total"))
