"""simulate."""

import evenhand_neighbours
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
from places import EXAMPLE


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    g, x = random.choice(list("ab"), 20_000), random.normal(size=20_000)
    return pl.DataFrame(
        {
            "g": g,
            "x": x,
            "h": random.choice(list("uv"), 20_000),
            "y": 2 * (g == "b") + x + random.normal(size=20_000),
        },
    )


@pytest.mark.slow
def test_selection_like_a_real_sample_has_its_bias_which_raking_removes(frame):
    real = pl.concat([frame.filter(g="a").head(500), frame.filter(g="b").head(1500)])
    found = eh.simulate(
        frame,
        "g",
        "y",
        "none,rake",
        like=real,
        fractions=[0.01],
        samples=500,
        by="h",
        slope="x",
        workers=1,
    )
    raw, raked = found.table.iter_rows(named=True)
    assert abs(raw["bias"] - 2 * (0.75 - 0.5)) < 3 * raw["bias_se"] + 0.02
    assert abs(raked["bias"]) < 3 * raked["bias_se"]
    # With weights 2 and 2/3 the design effect is 4/3, and the variance within groups is 2.
    assert raked["design_effect"] == pytest.approx(4 / 3, abs=0.04)
    assert abs(raked["mse"] - 2 * (4 / 3) / 200) < 3 * raked["mse_se"]
    assert raked["coverage"] > 0.9 > 0.1 > raw["coverage"]
    assert raw["distribution_bias"] == pytest.approx(2 * 0.25**2, abs=0.01)
    assert raked["mse"] < raked["subgroup_mse"] < raw["subgroup_mse"]
    assert abs(raked["slope_bias"]) < 3 * raked["slope_bias_se"]


@pytest.mark.slow
def test_the_bias_is_what_the_reported_coefficients_imply(frame):
    found = eh.simulate(
        frame,
        "x",
        "y",
        "none",
        always="x",
        fractions=[0.01],
        samples=100,
        workers=1,
    )
    slopes, x = (
        dict(found.coefficients.rows()),
        ((frame["x"] - frame["x"].mean()) / frame["x"].std()).to_numpy(),
    )
    chances = 1 / (1 + np.exp(-slopes["x"] * x - slopes.get("x & x", 0) * x**2))
    row = found.table.row(0, named=True)
    assert (
        abs(row["bias"] - np.average(frame["y"], weights=chances) + frame["y"].mean())
        < 3 * row["bias_se"]
    )


@pytest.mark.slow
def test_workers_change_nothing_and_get_the_hosts_plugins(frame):
    engine, steps = eh.Engine([evenhand_neighbours]), []
    methods = {"mine": eh.Candidate("matching", settings={"replicates": 5})}
    one, two = (
        engine.simulate(
            frame,
            "g,h",
            "y",
            methods,
            fractions=[0.01],
            samples=4,
            workers=count,
            progress=steps.append,
        )
        for count in (1, 2)
    )
    assert_frame_equal(one.table, two.table)
    assert one.table["failed"][0] == 0
    assert steps[-1] == ("simulating", 4, 4)


def test_failures_are_counted(run):
    result = run(
        "simulate",
        "-p",
        EXAMPLE / "population.csv",
        "--on",
        "race,education,age",
        "-y",
        "smoker",
        "-m",
        "poststratify,rake",
        "--fractions",
        "0.01,0.25",
        "--samples",
        "3",
        "--workers",
        "1",
        "--format",
        "csv",
        "--report",
        "r.html",
    )
    table = pl.read_csv(result.stdout.encode()).filter(level="yes")
    failed = table.filter(method="poststratify", fraction=0.01).row(0, named=True)
    assert (failed["failed"], failed["bias"], "no respondents" in failed["first_failure"]) == (
        3,
        None,
        True,
    )
    assert table.filter(method="rake", fraction=0.25)["failed"].to_list() == [0]


@pytest.mark.parametrize("seed", range(4))
def test_the_mechanism_is_one_that_causes_bias(frame, seed):
    found = eh.simulate(
        frame,
        "g,h",
        "y",
        "none",
        fractions=[0.1],
        samples=2,
        least_bias=0.15,
        seed=seed,
        workers=1,
    )
    assert abs(found.table["bias"][0]) > 0.1 * frame["y"].std()
