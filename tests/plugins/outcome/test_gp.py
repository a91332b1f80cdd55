"""The Gaussian process."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh


def world(outcome, size=6_000):
    random = np.random.default_rng(0)
    x, z, unrelated = random.uniform(-1, 1, (3, size))
    group = random.integers(3, size=size)
    frame = pl.DataFrame({"x": x, "z": z, "unrelated": unrelated, "group": group})
    return frame.with_columns(y=outcome(x, z, group, random))


def fitted(sample, frame, on="x,z,unrelated,group"):
    return eh.adjust(sample, frame, on, "gp")


@pytest.mark.slow
def test_it_follows_a_trend_beyond_the_sample_and_widens_there():
    frame = world(lambda x, z, group, random: 3 * x + random.normal(size=len(x)))
    beyond = (
        fitted(frame.filter(pl.col("x") < 0.3).head(600), frame).estimate("y").row(0, named=True)
    )
    within = fitted(frame.head(600), frame).estimate("y").row(0, named=True)
    assert beyond["lower"] < frame["y"].mean() < beyond["upper"]
    assert abs(beyond["estimate"] - frame["y"].mean()) < 0.15  # A flat model would be 0.37 short.
    assert beyond["se"] > 1.3 * within["se"]


@pytest.mark.slow
def test_it_finds_a_pair_that_has_no_main_effects():
    frame = world(lambda x, z, group, random: 4 * x * z + 0.5 * random.normal(size=len(x)))
    is_kept = (pl.col("x") * pl.col("z") > 0) | (pl.int_range(pl.len()) % 4 == 0)
    sample = frame.filter(is_kept).head(600)
    estimate = fitted(sample, frame).estimate("y")["estimate"].item()
    assert sample["y"].mean() - frame["y"].mean() > 0.5
    assert estimate == pytest.approx(frame["y"].mean(), abs=0.08)


@pytest.mark.parametrize("is_share", [False, True])
def test_with_ample_data_it_is_poststratification(is_share):
    def outcome(x, z, group, random):
        values = group + 2 * random.normal(size=len(x))
        return values > 2 if is_share else values

    frame = world(outcome)
    sample = frame.filter((pl.col("group") > 0) | (pl.col("x") > 0))
    cells = eh.Population(pl.DataFrame({"group": [0, 1, 2], "n": 1e6}), count="n")
    ours, closed_form = (
        eh.adjust(sample, cells, "group", method).estimate("y") for method in ("gp", "poststratify")
    )
    assert_allclose(ours["estimate"], closed_form["estimate"], atol=0.15 * ours["se"].item())
    assert_allclose(ours["se"], closed_form["se"], rtol=0.08)


@pytest.mark.slow
def test_a_rare_outcome_is_not_overstated():
    frame = world(lambda x, z, group, random: random.uniform(size=len(x)) < 0.01)
    sample = frame.head(800)
    draws = fitted(sample, frame).draws("y")
    assert draws.mean() == pytest.approx(sample["y"].mean(), rel=0.15)


def test_many_areas_are_pooled_and_their_intervals_cover():
    random = np.random.default_rng(0)
    effects = random.normal(size=200)
    areas = random.integers(200, size=800)
    names = np.array([f"area {area:03}" for area in range(200)])
    sample = pl.DataFrame({"area": names[areas], "y": effects[areas] + 2 * random.normal(size=800)})
    cells = eh.Population(pl.DataFrame({"area": names, "n": 1e5}), count="n")
    table = fitted(sample, cells, "area").estimate("y", by="area").with_columns(truth=effects)
    assert 0.9 <= table.select(pl.col("truth").is_between("lower", "upper").mean()).item() <= 0.99
    assert ((table["estimate"] - effects) ** 2).mean() < 0.65  # Unpooled means have over 1.


def test_blank_quantities_have_an_effect_of_their_own():
    frame = world(lambda x, z, group, random: 3 * (z > 0.5) + random.normal(size=len(x)))
    frame = frame.with_columns(x=pl.when(pl.col("z") <= 0.5).then("x"))
    sample = frame.filter(pl.col("x").is_not_null() | (pl.col("unrelated") > 0.3)).head(800)
    estimate = fitted(sample, frame, "x").estimate("y")["estimate"].item()
    assert estimate == pytest.approx(frame["y"].mean(), abs=0.12)


def test_a_straight_line_holds_to_the_end_of_a_long_tail():
    frame = world(lambda x, z, group, random: random.normal(size=len(x)))
    frame = frame.with_columns(x=np.random.default_rng(1).lognormal(0, 1.5, len(frame)))
    frame = frame.with_columns(y=pl.col("y") + pl.col("x"))
    sample = frame.filter(pl.col("x") < frame["x"].quantile(0.995)).head(600)
    estimate = fitted(sample, frame, "x,group").estimate("y")["estimate"].item()
    assert estimate == pytest.approx(frame["y"].mean(), abs=0.12)


def test_slopes_for_very_many_levels_are_refused():
    frame = world(lambda x, z, group, random: x).with_columns(area=pl.int_range(pl.len()) % 70)
    with pytest.raises(eh.DataError, match="up to 60 levels"):
        eh.adjust(frame.head(500), frame, "area:x", "gp", categorical="area").estimate("y")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gp", "kernel"])
def test_a_named_slope_for_each_of_many_levels_is_followed(method):
    area = np.arange(6_000) % 50
    frame = world(lambda x, z, group, random: 3 * x * (area % 2 - 0.5) + random.normal(size=len(x)))
    frame = frame.with_columns(area=area)
    is_favoured = (pl.col("x") > 0) == (pl.col("area") % 2 == 1)
    frame = frame.with_columns(is_drawn=is_favoured | (pl.col("z") > 0.3), x=pl.col("x") + 5)
    sample = frame.filter("is_drawn")
    fit = eh.adjust(sample, frame, "area:x", method, categorical="area")
    assert sample["y"].mean() - frame["y"].mean() > 0.3
    assert fit.estimate("y")["estimate"].item() == pytest.approx(frame["y"].mean(), abs=0.06)
