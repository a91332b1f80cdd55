"""What must hold for any sample, on samples drawn at random."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

import evenhand as eh


class World(NamedTuple):
    sample: pl.DataFrame
    population: pl.DataFrame
    on: list[str]
    random: np.random.Generator


@st.composite
def worlds(draw, rows, crosses=False):
    sizes = draw(st.lists(st.integers(2, 5), min_size=1, max_size=5))
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    names = [f"v{index}" for index in range(len(sizes))]

    def side(count):
        columns = {
            name: random.choice(list("abcde"[:size]), count, p=random.dirichlet([12] * size))
            for name, size in zip(names, sizes, strict=True)
        }
        return pl.DataFrame(
            columns | {"y": random.normal(size=count), "times": random.integers(1, 4, count)},
        )

    on = [*names, "v0:v1"] if crosses and len(names) > 1 and draw(st.booleans()) else names
    return World(side(draw(rows)), side(3000), on, random)


ample = worlds(st.integers(400, 2500))
scarce = worlds(st.integers(8, 120), crosses=True)


def constraints(world):
    """The indicator of every cell in the sample, and its share of the population."""
    pairs = [
        (
            world.sample.select(
                pl.all_horizontal(pl.col(n) == v for n, v in zip(names, cell, strict=True)),
            ).to_series(),
            len(part),
        )
        for names in (term.split(":") for term in world.on)
        for cell, part in world.population.group_by(names)
    ]
    return np.array([rows for rows, _ in pairs], dtype=float), np.array(
        [count for _, count in pairs],
    ) / 3000


def feasible(world, bounds):
    indicators, shares = constraints(world)
    count = world.sample.height
    return linprog(np.zeros(count), A_eq=indicators, b_eq=shares * count, bounds=bounds).status == 0


@pytest.mark.slow
@given(scarce, st.sampled_from([None, (0.2, 4), (0.6, 1.7)]), st.sampled_from(["raking", "linear"]))
def test_margins_are_met_or_no_weights_can_meet_them(world, bounds, distance):
    try:
        fit = eh.adjust(
            world.sample,
            world.population,
            world.on,
            "calibrate",
            {"distance": distance},
            bounds=bounds,
        )
    except eh.DataError, eh.FitError:
        assert not feasible(world, bounds or (0, None))
        return
    indicators, shares = constraints(world)
    assert_allclose(indicators @ fit.weights / fit.weights.sum(), shares, rtol=1e-8)
    if bounds:
        assert bounds[0] - 1e-8 <= fit.weights.min() <= fit.weights.max() <= bounds[1] + 1e-8


@pytest.mark.slow
@given(worlds(st.integers(300, 500)))
def test_the_bounds_that_an_error_offers_work_and_are_tight(world):
    with pytest.raises(eh.FitError) as caught:
        eh.adjust(world.sample, world.population, world.on, bounds=(0.9999, 1.0001))
    offers = re.findall(r"bounds=\(([\d.]+), ([\d.]+)\)", caught.value.way_out)
    assert offers
    for lower, upper in np.array(offers, dtype=float):
        weights = eh.adjust(world.sample, world.population, world.on, bounds=(lower, upper)).weights
        assert lower - 1e-8 <= weights.min() <= weights.max() <= upper + 1e-8
        assert not feasible(world, (lower * 1.02, upper / 1.02))


@pytest.mark.slow
@given(ample, st.sampled_from(["rake", "calibrate"]))
def test_row_order_does_not_matter(world, method):
    order = world.random.permutation(world.sample.height)
    on = [*world.on, "y"] if method == "calibrate" else world.on
    straight = eh.adjust(world.sample, world.population, on, method)
    shuffled = eh.adjust(world.sample[order], world.population.reverse(), on, method)
    assert_allclose(shuffled.weights, straight.weights[order], rtol=1e-7)
    tables = [
        fit.estimate("times", by="v0").select("estimate", "se") for fit in (straight, shuffled)
    ]
    assert_allclose(*tables, rtol=1e-7)


@pytest.mark.slow
@given(ample)
def test_integer_counts_equal_repeated_rows(world):
    def repeated(frame):
        return frame[np.repeat(np.arange(frame.height), frame["times"])]

    counted = eh.adjust(
        eh.Sample(world.sample, base_weight="times"),
        eh.Population(world.population, count="times"),
        world.on,
        scale="population",
    )
    spelt_out = eh.adjust(
        repeated(world.sample),
        repeated(world.population),
        world.on,
        scale="population",
    )
    times = world.sample["times"].to_numpy()
    assert_allclose(np.repeat(counted.weights / times, times), spelt_out.weights, rtol=1e-7)


@pytest.mark.slow
@given(ample)
def test_frame_cells_and_margins_give_the_same_raking(world):
    cells = eh.Population(world.population.group_by(world.on).len("n"), count="n")
    shares = {
        name: dict(world.population[name].value_counts(normalize=True).rows()) for name in world.on
    }
    expected = eh.adjust(world.sample, world.population, world.on).weights
    for population in (cells, eh.Margins(shares), eh.Margins(eh.count(world.population, world.on))):
        assert_allclose(eh.adjust(world.sample, population, world.on).weights, expected, rtol=1e-7)


@pytest.mark.slow
@given(ample)
def test_raking_equals_iterative_proportional_fitting(world):
    indicators, shares = constraints(world)
    weights = np.ones(world.sample.height)
    for _ in range(60):
        for rows, share in zip(indicators > 0, shares, strict=True):
            weights[rows] *= share / weights[rows].sum()
    assert_allclose(
        eh.adjust(world.sample, world.population, world.on).weights,
        weights / weights.mean(),
        rtol=1e-7,
    )


@pytest.mark.parametrize("method", ["rake", "calibrate"])
def test_fixed_targets_offer_the_shortcuts_for_replicates_and_domains(
    volunteers,
    population,
    method,
):
    weights = eh.adjust(volunteers, population, "sex,health", method).weighting.result
    assert weights.replicate is not None
    assert weights.projection is not None
