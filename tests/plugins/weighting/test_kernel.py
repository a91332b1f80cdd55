"""Kernel weights."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import evenhand as eh
from evenhand_connectors.frames import FrameTable
from evenhand_plugins.numerics.design_matrix import DesignMatrix
from evenhand_plugins.numerics.kernel_features import (
    HouseholdMeans,
    KernelFeatures,
    Lookup,
    Products,
)
from evenhand_plugins.numerics.widened_matrix import WidenedMatrix

ON = "sex,age,education,health,smoker"


def world(size=20_000):
    random = np.random.default_rng(0)
    a, b = random.integers(2, size=(2, size))
    x = random.normal(size=size)
    signal = 2 * (a == b) + x**2
    return pl.DataFrame(
        {
            "a": np.array(["no", "yes"])[a],
            "b": np.array(["no", "yes"])[b],
            "x": x,
            "y": signal + 2 * random.normal(size=size),
            "chance": np.exp(0.7 * (a == b) + 0.2 * np.abs(x)),
        },
    )


def drawn(frame, size, seed):
    chances = frame["chance"].to_numpy()
    return frame[np.random.default_rng(seed).choice(len(frame), size, p=chances / chances.sum())]


def test_weights_are_stationary_under_the_kernel_between_respondents(volunteers, population):
    shares = {
        name: dict(population[name].value_counts(normalize=True).iter_rows())
        for name in ("sex", "health")
    }
    ratios = eh.adjust(volunteers, eh.Margins(shares), method="kernel").weights
    count = len(ratios)
    gradient = np.where(ratios < 1, np.log(ratios), ratios - 1)
    for name, own in shares.items():
        levels = volunteers[name].to_numpy()
        variance = 0.4 / len(shares) / (1 - sum(share**2 for share in own.values()))
        between = levels[:, None] == levels
        gradient += variance * (between @ ratios - count * np.array([own[key] for key in levels]))
    assert np.ptp(gradient) < 1e-6
    assert np.ptp(ratios) > 1


def test_it_balances_a_pair_and_a_curve_that_nobody_named():
    frame = world()
    sample = drawn(frame, 8_000, 1)
    gaps = {
        method: eh.adjust(sample, frame, "a,b,x", method).estimate("y")["estimate"].item()
        - frame["y"].mean()
        for method in ("kernel", "calibrate")
    }
    assert gaps["calibrate"] > 0.4
    assert abs(gaps["kernel"]) < 0.1


@pytest.mark.slow
def test_intervals_cover_and_are_not_much_too_wide():
    frame = world()
    cells = frame.group_by("a", "b").len("n")
    frame = frame.with_columns(chance=pl.when(pl.col("a") == pl.col("b")).then(2.0).otherwise(1))
    population = eh.Population(cells, count="n")
    table = pl.concat(
        eh.adjust(drawn(frame, 300, seed), population, "a,b", "kernel").estimate("y")
        for seed in range(60)
    )
    errors = table["estimate"] - frame["y"].mean()
    assert (errors.abs() < table["upper"] - table["estimate"]).mean() >= 0.9
    assert table["se"].mean() < 1.3 * (errors**2).mean() ** 0.5


def test_the_imbalance_that_is_left_is_within_the_interval(volunteers, population):
    fit = eh.adjust(volunteers.head(300), population, ON, "kernel")
    for name in ("health", "smoker", "education"):
        truth = dict(population[name].value_counts(normalize=True).iter_rows())
        for level, lower, upper in fit.estimate(name).select("level", "lower", "upper").iter_rows():
            assert lower < truth[level] < upper


@pytest.mark.slow
@pytest.mark.parametrize("variance", ["bootstrap", "jackknife"])
def test_replicates_count_the_imbalance_too(volunteers, population, variance):
    linearised, replicated = (
        eh.adjust(
            volunteers.head(250), population, "sex,health,smoker", "kernel", variance=own
        ).estimate(["smoker", "systolic"])["se"]
        for own in ("taylor", variance)
    )
    assert_allclose(replicated, linearised, rtol=0.3)


def test_exact_terms_are_met_and_join_the_variables(volunteers, population):
    fit = eh.adjust(volunteers, population, "health", "kernel", {"exact": "sex:smoker,age"})
    weighted = volunteers.with_columns(weight=fit.weights / fit.weights.sum())
    cross = ["sex", "smoker"]
    assert_allclose(
        weighted.group_by(cross).agg(pl.col("weight").sum()).sort(cross)["weight"],
        population.group_by(cross).len().sort(cross)["len"] / len(population),
    )
    assert weighted["weight"] @ weighted["age"] == pytest.approx(population["age"].mean())
    assert fit.estimate("sex")["se"].max() == pytest.approx(0, abs=1e-7)


def test_a_level_without_respondents_widens_the_interval(volunteers, population):
    is_good = pl.col("health") == "Good"
    others = volunteers.filter(~is_good)
    fit = eh.adjust(others, population, ON, "kernel")
    assert any("Nobody responded in health" in note and "Good" in note for note in fit.notes)
    rest = eh.adjust(others, population.filter(~is_good), ON, "kernel")
    assert fit.estimate("bmi")["se"].item() > 1.3 * rest.estimate("bmi")["se"].item()
    with pytest.raises(eh.DataError, match="no respondents"):
        eh.adjust(others, population, ON, "kernel", {"exact": "health"})


def test_dropping_such_a_level_is_restricting_the_population(volunteers, population):
    kept = pl.col("health") != "Good"
    on = "sex,health,smoker"
    dropped = eh.adjust(volunteers.filter(kept), population, on, "kernel", unsampled="drop")
    restricted = eh.adjust(volunteers.filter(kept), population.filter(kept), on, "kernel")
    assert_allclose(dropped.weights, restricted.weights, rtol=1e-6)


def test_a_blank_quantity_is_a_level_of_its_own(volunteers, population):
    def blanked(frame, every):
        is_filled = pl.int_range(pl.len()) % every > 0
        return frame.with_columns(age=pl.when(is_filled).then("age"))

    sample = blanked(volunteers, 20)
    weights = eh.adjust(sample, blanked(population, 5), "sex,age", "kernel").weights
    assert np.average(sample["age"].is_null(), weights=weights) == pytest.approx(0.2, abs=0.02)
    with pytest.raises(eh.DataError, match="blank"):
        eh.adjust(sample, population, "sex,age", "kernel")


def test_the_population_is_asked_for_no_more_than_pairs(volunteers, population, monkeypatch):
    sizes = set()
    aggregate = FrameTable.aggregate

    def watched(table, groupings, measures):
        sizes.update(map(len, groupings))
        return aggregate(table, groupings, measures)

    monkeypatch.setattr(FrameTable, "aggregate", watched)
    monkeypatch.setattr(FrameTable, "batches", None)
    eh.adjust(volunteers, population, ON, "kernel").estimate("bmi")
    assert max(sizes) == 2


@settings(max_examples=10)
@given(st.integers(0, 1000), st.booleans())
def test_weights_are_positive_and_within_any_bounds(volunteers, population, seed, is_bounded):
    base = np.random.default_rng(seed).uniform(1, 4, 150)
    sample = volunteers.sample(150, seed=seed).with_columns(base=base / base.mean())
    bounds = (0.2, 4.0) if is_bounded else None
    fit = eh.adjust(eh.Sample(sample, base_weight="base"), population, ON, "kernel", bounds=bounds)
    ratios = fit.weights / sample["base"].to_numpy()
    lower, upper = bounds or (1e-9, np.inf)
    assert lower - 1e-9 < ratios.min() < ratios.max() < upper + 1e-9


@pytest.mark.parametrize("has_households", [False, True])
def test_the_widened_matrix_answers_as_the_dense_one(has_households):
    random = np.random.default_rng(0)
    rows = 2_500
    factor, codes, groups = random.integers([[70], [4], [3]], size=(3, rows))
    table = random.normal(size=(4, 2))
    scores = random.normal(size=(rows, 2))
    products = Products(np.array([0, 0]), np.array([0, 1]), np.array([2.0, 3.0]))
    columns = KernelFeatures([Lookup(codes, table)], scores, products)
    added = np.column_stack([table[codes], 2 * scores[:, 0] ** 2, 3 * scores.prod(axis=1)])
    if has_households:
        columns = HouseholdMeans(columns, np.arange(rows) // 2)
        added = added.reshape(-1, 2, 4).mean(axis=1).repeat(2, axis=0)
    matrix = WidenedMatrix(DesignMatrix([factor], [70], np.zeros((0, rows))), columns)
    dense = np.hstack([np.eye(70)[factor], added])
    weights = random.uniform(size=rows)
    ridge = random.uniform(size=74)
    inverse = np.linalg.inv(dense.T * weights @ dense + np.diag(ridge))
    gram = matrix.gram(weights, ridge)
    assert_allclose(matrix.times(ridge), dense @ ridge)
    each = np.vstack([values for _, values in matrix.times_each(inverse)])
    assert_allclose(each, dense @ inverse, atol=1e-12)
    assert_allclose(matrix.totals(weights), weights @ dense)
    assert_allclose(matrix.group_totals(weights, groups, 3), np.eye(3)[groups].T * weights @ dense)
    assert_allclose(gram.inverse_diagonal(), inverse.diagonal())
    deviates = gram.deviates(np.eye(74))
    assert_allclose(deviates.T @ deviates, inverse, atol=1e-10)
    assert_allclose(
        matrix.leverages(weights, gram), weights * (dense @ inverse * dense).sum(axis=1)
    )


def test_limits_that_leave_the_sample_unbalanced_are_refused(volunteers, population):
    for limits in ({"bounds": (0.9, 1.1)}, {"trim": "0.9,1.1"}):
        with pytest.raises(eh.FitError, match="too far from the population"):
            eh.adjust(volunteers, population, ON, "kernel", **limits)


def test_a_mean_beyond_the_sample_is_refused(volunteers, population):
    in_months = population.with_columns(age=12 * pl.col("age"))
    with pytest.raises(eh.FitError, match="Check its units"):
        eh.adjust(volunteers, in_months, "sex,age", "kernel")


def test_one_level_cannot_stand_in_for_another(volunteers, population):
    with pytest.raises(eh.DataError, match="no respondents"):
        eh.adjust(volunteers.filter(sex="Female"), population, ON, "kernel")


@pytest.mark.parametrize("method", ["kernel", "gp"])
def test_a_constant_quantity_and_a_large_offset_do_no_harm(volunteers, population, method):
    plain = eh.adjust(volunteers, population, "sex,age", method).estimate("systolic")
    sides = (
        frame.with_columns(age=pl.col("age") + 1.7e9, same=1.0)
        for frame in (volunteers, population)
    )
    moved = eh.adjust(*sides, "sex,age,same", method, numeric="same").estimate("systolic")
    assert_allclose(moved["estimate"], plain["estimate"], atol=0.3 * plain["se"].item())
