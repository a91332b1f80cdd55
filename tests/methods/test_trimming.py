import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand as eh
from evenhand.plugin import Need, Weighter, Weights, hookimpl
from places import EXAMPLE, FIXTURES

R = json.loads((FIXTURES / "trim_parity.json").read_text())
SAMPLE = pl.DataFrame(R["sample"])
SHARES = {"a": {"x": 0.4, "y": 0.3, "z": 0.3}, "b": {"u": 0.5, "v": 0.5}}
VOLUNTEERS = EXAMPLE / "volunteers.csv"
POPULATION = EXAMPLE / "population.csv"


def adjust(rows=SAMPLE, cluster=None, **options):
    sample = eh.Sample(rows, base_weight="base", cluster=cluster)
    return eh.adjust(sample, eh.Margins(SHARES), **options)


def error_of(fit, outcome="y"):
    return fit.estimate(outcome)["se"][0]


def assert_margins_met(fit):
    table = fit.diagnostics()["balance"].table
    np.testing.assert_allclose(table["after"], table["population"], atol=1e-7)


@pytest.mark.parametrize("distance", ["raking", "linear"])
def test_multiples_are_those_of_calibrate_with_constant_bounds(distance):
    fit = adjust(method="calibrate", options={"distance": distance}, trim="0.3,2.8")
    np.testing.assert_allclose(fit.weights, R[distance], rtol=1e-6)


def test_a_method_without_margins_spreads_the_excess():
    np.testing.assert_allclose(adjust(method="none", trim=(0.3, 2.8)).weights, R["alone"], 1e-6)


def test_the_jackknife_trims_each_replicate_as_r_does():
    fit = adjust(cluster="psu", trim="0.3,2.8", variance="jackknife")
    assert error_of(fit) == pytest.approx(R["jackknife"], rel=1e-6)


def test_percentiles_cut_afterwards_and_say_how_far_the_margins_moved():
    fit = adjust(trim="p5,p95")
    np.testing.assert_allclose(fit.weights, R["percentiles"], rtol=1e-6)
    # trimWeights adds the excess to the other rows, where this scales all rows.
    assert abs(fit.estimate("y")["estimate"][0] - R["trim_weights"]) < error_of(fit) / 4
    table = fit.diagnostics()["balance"].table
    moved = 100 * (table["after"] - table["population"]).abs().max()
    assert f"moved by up to {moved:.2g} points" in " ".join(fit.notes)


@pytest.mark.parametrize(
    ("method", "trim"), [("rake", "0.3,2.8"), ("none", "0.3,2.8"), ("rake", "p10,p90")]
)
def test_a_replicate_is_the_fit_of_its_repeated_rows(method, trim):
    spread = np.random.default_rng(1).uniform(0.7, 1.3, 10 * SAMPLE.height)
    rows = pl.concat([SAMPLE] * 10).with_columns(pl.col("base") * spread)
    times = np.random.default_rng(0).poisson(1, (3, rows.height))
    columns = {f"r{number}": rows["base"] * own for number, own in enumerate(times, 1)}
    sample = eh.Sample(
        rows.with_columns(**columns),
        base_weight="base",
        replicate_weights="r*",
        replicate_type="bootstrap",
    )
    fit = eh.adjust(sample, eh.Margins(SHARES), method=method, trim=trim)
    repeated = np.repeat(np.arange(rows.height), times[0])
    expected = np.bincount(repeated, adjust(rows[repeated], method=method, trim=trim).weights)
    found = fit.replicates.weights[: len(expected), 0]
    tolerance = 0.03 if "p" in trim else 1e-6  # Percentiles are interpolated between rows.
    np.testing.assert_allclose(found / found.sum(), expected / expected.sum(), rtol=tolerance)


def test_linearised_errors_agree_with_the_jackknife_in_uneven_clusters():
    random = np.random.default_rng(0)
    rows = pl.concat([SAMPLE] * 20).with_columns(
        psu=random.choice(300, 2400, p=random.dirichlet(np.ones(300)))
    )
    taylor, jackknife = (
        error_of(adjust(rows, "psu", trim="0.5,2.8", variance=variance))
        for variance in ("taylor", "jackknife")
    )
    assert taylor == pytest.approx(jackknife, rel=0.03)


def test_limits_that_bind_nothing_change_nothing():
    assert error_of(adjust(trim="0.01,50")) == pytest.approx(error_of(adjust()))


@pytest.mark.parametrize("method", ["rake", "calibrate", "multilevel", "lasso-rake", "logit"])
def test_limits_hold_under_each_method(method):
    fit = eh.adjust(VOLUNTEERS, POPULATION, "sex,education,health", method, trim="0.5,")
    assert fit.weights.min() == pytest.approx(0.5)
    assert error_of(fit, "systolic") > 0


def test_households_keep_one_weight():
    rows = pl.read_csv(VOLUNTEERS).with_columns(home=pl.int_range(pl.len()) // 2)
    fit = eh.adjust(eh.Sample(rows, household="home"), POPULATION, "sex,health", trim=",3")
    assert fit.weights.max() == pytest.approx(3)
    np.testing.assert_allclose(fit.weights[0:100:2], fit.weights[1:100:2])
    assert_margins_met(fit)


def test_groups_are_cut_at_their_own_percentiles():
    whole = eh.adjust(VOLUNTEERS, POPULATION, "education,health", within="sex", trim=",p90")
    rows = pl.read_csv(VOLUNTEERS)
    men = eh.adjust(
        rows.filter(sex="Male"),
        pl.read_csv(POPULATION).filter(sex="Male"),
        "education,health",
        trim=",p90",
    )
    own = whole.weights[rows["sex"] == "Male"]
    np.testing.assert_allclose(own / own.mean(), men.weights)


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.1, 0.99), st.floats(1.01, 4), st.sampled_from([None, (0.2, 6)]))
def test_limits_hold_or_the_offered_ones_do(lower, upper, bounds):
    try:
        fit = adjust(trim=(lower, upper), bounds=bounds)
    except eh.FitError as error:
        offer = re.search(r"trim=\((.+?), (.+?)\)", str(error))
        if not offer:
            assert "within both" in str(error)  # noqa: PT017
            return
        lower, upper = map(float, offer.groups())
        fit = adjust(trim=(lower, upper), bounds=bounds)
    assert lower - 1e-6 <= fit.weights.min() <= fit.weights.max() <= upper + 1e-6
    if bounds:
        ratios = fit.weights / SAMPLE["base"].to_numpy()
        assert bounds[0] - 1e-6 <= ratios.min() <= ratios.max() <= bounds[1] + 1e-6
    assert_margins_met(fit)


@pytest.mark.parametrize("trim", ["4", ",", "0.3,p99", "2,4", "p99,p1", "a,b", "nan,4", "-1,4"])
def test_malformed_limits_are_refused(trim):
    with pytest.raises(eh.UsageError, match="cannot be trimmed"):
        adjust(trim=trim)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"trim": "0.3,4", "within": "race"}, "share no mean"),
        ({"trim": "p1,p99", "bounds": (0.1, 9)}, "could break"),
        ({"trim": "p5,p95", "variance": "taylor"}, "no linearised"),
        ({"trim": "0.3,4", "method": "calibrate", "options": {"stages": 2}}, "several stages"),
    ],
)
def test_what_cannot_hold_is_refused(options, reason):
    with pytest.raises(eh.UsageError, match=reason):
        eh.adjust(VOLUNTEERS, POPULATION, "sex,health", **options).estimate("systolic")


class Ratio(Weighter):
    """Meets one margin, and knows nothing of trimming."""

    name = "ratio"
    needs = Need.MARGINS
    honours_base_weights = True

    def weigh(self, problem, context):
        cells = problem.population.cells([("a",)])[0]
        cell = cells.locate(problem.sample)
        ratios = cells.counts / np.bincount(cell, problem.base_weights)
        return Weights(problem.base_weights * ratios[cell])


class Plugin:
    @hookimpl
    def evenhand_weighters(self):
        return [Ratio]


def test_a_third_partys_targets_are_not_broken_silently():
    engine = eh.Engine([Plugin()])
    sides = (eh.Sample(SAMPLE, base_weight="base"), eh.Margins(SHARES), "a", "ratio")
    with pytest.raises(eh.UsageError, match="together with the targets"):
        engine.adjust(*sides, trim="0.3,2.8")
    assert "margins moved" in " ".join(engine.adjust(*sides, trim="p5,p95").notes)


def test_a_model_has_no_weights_to_trim(volunteers, population):
    with pytest.raises(eh.UsageError, match="weights to trim"):
        eh.adjust(volunteers, population, "sex", "sklearn", trim="p5,p95")
