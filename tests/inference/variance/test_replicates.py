"""Replicate variance, and a reference survey's own error."""

import shutil
import subprocess

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from evenhand.plugin import Weighter, Weights, hookimpl
from evenhand_plugins.weighting.rake import Rake
from places import EXAMPLE
from servers import absent

ON = "sex,education,health"


class Opaque(Weighter):
    """Raking that tells the engine nothing but its weights."""

    name, needs, honours_bounds = "opaque", Rake.needs, True
    honours_base_weights = True

    def weigh(self, problem, context):
        return Weights(Rake().weigh(problem, context).values)


ENGINE = eh.Engine([type("Hooks", (), {"evenhand_weighters": hookimpl(lambda self: [Opaque])})()])


@pytest.fixture(scope="module")
def survey(population):
    rows = population.sample(400, seed=0).with_columns(
        w=5.0 + pl.col("id") % 12,
        psu=pl.col("id") % 50,
    )
    return eh.Population(rows, weight="w", strata="sex", cluster="psu")


@pytest.mark.slow
@pytest.mark.parametrize("bounds", [None, (0.4, 4)])
def test_any_weighter_is_bootstrapped_and_the_shortcut_changes_nothing(
    volunteers,
    population,
    bounds,
):
    slow, fast = (
        ENGINE.adjust(volunteers, population, ON, method, bounds=bounds, replicates=40)
        for method in ("opaque", "rake")
    )
    assert_allclose(fast.replicates.weights, slow.replicates.weights, rtol=1e-6)
    assert bounds is None or fast.weights.max() == pytest.approx(bounds[1])
    assert ENGINE.adjust(volunteers, population, ON, "opaque").estimate("sex")["se"].to_list() == [
        0,
        0,
    ]


@pytest.mark.parametrize(
    "design",
    [{}, {"link": "id"}, {"strata": "sex", "cluster": "age", "fpc": "f"}],
)
def test_the_bootstrap_agrees_with_linearisation(volunteers, population, design):
    sample = eh.Sample(volunteers.with_columns(f=0.4), **design)
    errors = [
        eh.adjust(sample, population, ON, **how).estimate("bmi", by="smoker")["se"]
        for how in ({}, {"replicates": 1500})
    ]
    assert_allclose(*errors, rtol=0.08)


@pytest.mark.parametrize(
    ("method", "on", "options"),
    [
        ("rake", ON, {}),
        ("calibrate", "sex,age", {}),
        ("multilevel", "sex,health", {"penalty": 30}),
        ("logit", "health,age", {"select": "none"}),
        ("logit", "health,age", {"select": "none", "balance": True}),
    ],
)
def test_against_a_reference_survey_linearisation_agrees_with_the_jackknife(
    volunteers,
    survey,
    method,
    on,
    options,
):
    sample = eh.Sample(volunteers.with_columns(psu=pl.col("id") % 60), cluster="psu")
    fits = [
        eh.adjust(sample, survey, on, method, options, variance=how)
        for how in ("taylor", "jackknife")
    ]
    for stat in ("mean", "total"):
        assert_allclose(
            *(fit.estimate(["systolic", "age"], stat=stat)["se"] for fit in fits),
            rtol=0.08,
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("rake", {}),
        ("poststratify", {}),
        ("logit", {}),
        ("lasso-rake", {}),
        ("bart-rake", {}),
        ("sklearn", {}),
        ("doubly-robust", {}),
        ("doubly-robust", {"outcome_model": "bart"}),
    ],
)
def test_a_small_reference_survey_sets_the_error(method, options):
    x = np.arange(4000) % 2
    reference = (np.arange(100) < 30) * 1
    survey = eh.Population({"x": reference, "w": np.full(100, 1e4)}, weight="w")
    row = (
        eh.adjust({"x": x, "y": x * 10.0}, survey, "x", method, options)
        .estimate("y")
        .row(0, named=True)
    )
    assert row["estimate"] == pytest.approx(3, abs=0.02)
    assert row["se"] == pytest.approx(reference.std(ddof=1), rel=0.15)


def test_a_replicate_that_cannot_be_fitted_is_an_error():
    fit = eh.adjust(
        {"g": list("aaab"), "y": [1, 2, 3, 4]},
        eh.Margins({"g": {"a": 0.5, "b": 0.5}}),
        variance="jackknife",
    )
    with pytest.raises(eh.FitError, match=r"Replicate 4 of 4 cannot be fitted.*'b'"):
        fit.estimate("y")


@pytest.fixture
def exported(run):
    job = [
        EXAMPLE / "volunteers.csv",
        "-p",
        EXAMPLE / "population.csv",
        "--on",
        ON,
        "--variance",
        "jackknife",
        "--cluster",
        "age",
        "--strata",
        "sex",
    ]
    assert run("weight", *job, "-o", "weighted.csv").exit_code == 0
    run("estimate", *job, "-y", "bmi", "-o", "estimate.csv")
    return pl.read_csv("estimate.csv")["se"][0]


def test_exported_replicates_give_the_same_error(exported):
    weighted, scales = pl.read_csv("weighted.csv"), pl.read_csv("weighted.scales.csv")
    means = [
        np.average(weighted["bmi"], weights=weighted[name])
        for name in ["adjusted_weight", *scales["column"]]
    ]
    assert np.sqrt(scales["scale"].dot((np.array(means[1:]) - means[0]) ** 2)) == pytest.approx(
        exported,
    )


@pytest.mark.slow
def test_r_survey_reads_the_export_as_the_manual_says(exported):
    if not shutil.which("Rscript"):
        absent("R")
    manual = (
        (EXAMPLE.parents[1] / "docs" / "designs.md")
        .read_text()
        .partition("```r\n")[2]
        .partition("```")[0]
    )
    script = (
        f"if (!requireNamespace('survey')) quit(status = 9)\n{manual}\ncat(SE(svymean(~bmi, "
        "design)))"
    )
    result = subprocess.run(["Rscript", "-"], input=script, capture_output=True, text=True)
    if result.returncode == 9:
        absent("R's survey package")
    assert float(result.stdout) == pytest.approx(exported, rel=1e-6)


@pytest.mark.parametrize("how", [{"replicates": 12}, {"variance": "jackknife"}])
def test_logits_replicates_solved_together_are_those_refitted_in_turn(volunteers, population, how):
    sample = eh.Sample(
        volunteers.with_columns(cluster=pl.int_range(pl.len()) % 12),
        cluster="cluster",
    )
    weighting = eh.adjust(
        sample,
        population,
        "sex,health,age",
        "logit",
        {"select": "none"},
        **how,
    ).weighting
    together = np.array(
        [
            weighting.problem.base_weights * weighting.resampling.factors(number)
            for number in range(12)
        ],
    )
    assert weighting.result.replicate(together).all()
    assert_allclose(
        together,
        [weighting.resampling.rerun(number, weighting.reweigh) for number in range(12)],
        rtol=1e-6,
    )


@pytest.mark.slow
def test_raking_to_a_survey_is_linearised_where_the_weights_stand():
    """Heavy selection and an interaction set the regressions under base and final weights far
    apart.
    """
    random = np.random.default_rng(0)

    def people(count, share):
        a, b = (random.random(count) < share for _ in "ab")
        return pl.DataFrame(
            {"a": a, "b": b, "y": 5.0 * (a & b) + random.standard_normal(count), "w": 100.0},
        )

    sides = (people(20_000, 0.2), eh.Population(people(500, 0.8), weight="w"), "a,b")
    errors = [
        eh.adjust(*sides, **how).estimate("y", "a")["se"]
        for how in ({}, {"variance": "bootstrap", "replicates": 600})
    ]
    assert_allclose(*errors, rtol=0.08)
