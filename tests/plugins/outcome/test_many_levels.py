"""scikit-learn models of a variable with thousands of levels."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from evenhand_plugins import learners


def people(count, levels):
    random = np.random.default_rng(count)
    x = random.normal(size=count)
    y = x + random.normal(size=count)
    return pl.DataFrame(
        {"area": [f"a{row % levels}" for row in range(count)], "x": x, "y": y, "high": y > 0},
    )


@pytest.fixture(scope="module")
def sides():
    return people(40_000, 19_000), people(100_000, 19_000), "area,x"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sklearn", {}),
        ("doubly-robust", {"weighter": "calibrate"}),
        ("propensity", {"propensity_model.model": "linear", "propensity_model.folds": 2}),
    ],
)
def test_memory_is_bounded(sides, method, options):
    tracemalloc.start()
    try:
        estimate = eh.adjust(*sides, method, options, replicates=2).estimate("high")["estimate"][0]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert estimate == pytest.approx(0.5, abs=0.02)
    assert peak < 500e6


@pytest.mark.parametrize(
    ("method", "options"),
    [("sklearn", {"model": "boosting"}), ("propensity", {})],
)
def test_a_model_that_takes_no_sparse_indicators_is_refused(sides, method, options):
    with pytest.raises(eh.DataError, match=r"area has 19,000 levels.*linear"):
        eh.adjust(*sides, method, options).estimate("y")


@pytest.mark.slow
def test_such_a_model_still_takes_hundreds_of_levels():
    fit = eh.adjust(
        people(1200, 600),
        people(3000, 600),
        "area,x",
        "sklearn",
        {"model": "BayesianRidge"},
        replicates=2,
    )
    assert fit.estimate("y")["estimate"][0] == pytest.approx(0, abs=0.15)


def test_sparse_indicators_give_the_estimates_of_dense_ones(monkeypatch):
    def estimates():
        fit = eh.adjust(people(2000, 50), people(5000, 50), "area,x", "sklearn", replicates=3)
        return fit.estimate(["y", "high"]).select("estimate", "se")

    dense = estimates()
    monkeypatch.setattr(learners, "_MOST_NARROW_INDICATORS", 0)
    assert_allclose(estimates(), dense, atol=1e-5)
