"""compare, auto and the diagnostics that judge an estimate."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.methods.contracts import Adjustment
from evenhand.studies.comparing import fitting_methods
from places import EXAMPLE


def test_rows_are_each_methods_own_estimate_or_its_reason(volunteers, population):
    sample = volunteers.with_columns(bmi=pl.when(pl.col("id") % 4 > 0).then("bmi"))
    on, known = "age,race,education,health", {"bmi": 29.9, "smoker:yes": 0.17}
    found = eh.compare(
        sample,
        population,
        on,
        "bmi",
        methods="none,rake,poststratify,calibrate",
        options={"calibrate.distance": "linear"},
        benchmark=known,
    )
    rows = found.table.filter(outcome="bmi").rows_by_key("method", named=True, unique=True)
    raked = eh.adjust(sample, population, on, cut={"age": "q5"}, blanks="adjust")
    linear = eh.adjust(sample, population, on, "calibrate", {"distance": "linear"}, blanks="adjust")
    for name, fit in (("rake", raked), ("calibrate", linear)):
        assert rows[name]["estimate"] == pytest.approx(fit.estimate("bmi")["estimate"][0])
        assert rows[name]["design_effect"] == pytest.approx(np.mean(fit.weights**2))
        assert rows[name]["gap"] == pytest.approx(rows[name]["estimate"] - 29.9)
    assert (
        rows["none"]["distribution_bias"]
        > rows["calibrate"]["distribution_bias"]
        > rows["rake"]["distribution_bias"]
        == 0
    )
    assert (
        rows["poststratify"]["estimate"],
        "no respondents" in rows["poststratify"]["failure"],
    ) == (None, True)
    assert found.table.filter(level="yes", method="none")["covers"].to_list() == [False]
    assert "Cut age at the population's quintiles" in found.notes[0]


def test_by_default_it_runs_every_method_that_fits(volunteers, population):
    margins = eh.Margins(eh.count(population, "sex,health"))
    for given, expected in [
        (margins, {"none", "rake", "calibrate", "kernel", "mrp-margins"}),
        (
            population,
            {method.name for method in eh.Engine().methods() if issubclass(method, Adjustment)}
            - {"auto", "blend"},
        ),
    ]:
        assert set(fitting_methods(eh.adjust(volunteers, given, "sex,health").setup)) == expected


def test_the_command(run):
    job = [
        EXAMPLE / "volunteers.csv",
        "-p",
        EXAMPLE / "population.csv",
        "--on",
        "health",
        "-y",
        "bmi",
        "--by",
        "sex",
    ]
    result = run(
        "compare",
        *job,
        "-m",
        "rake,sklearn",
        "--bounds",
        "0.5,3",
        "--format",
        "csv",
        "--report",
        "r.html",
    )
    table = pl.read_csv(result.stdout.encode())
    assert table["method"].to_list() == ["rake", "rake", "sklearn"]
    assert "cannot hold weights within bounds" in table["failure"][2]


@pytest.mark.slow
def test_auto_says_which_method_it_used(volunteers, population):
    margins = eh.Margins(eh.count(population, "health,age"))
    for given, on, name in [
        (population, "health,age", "ensemble"),
        (margins, "health,age", "calibrate"),
        (margins, "health", "rake"),
    ]:
        fit = eh.adjust(volunteers, given, on, "auto")
        direct = eh.adjust(volunteers, given, on, name).estimate("systolic")
        assert fit.estimate("systolic").equals(direct.with_columns(method=pl.lit("auto")))
        assert fit.notes[0].startswith(f"auto used {name},")


def test_the_defect_correlation_is_that_of_outcome_and_membership(volunteers, population):
    fit = eh.adjust(volunteers, population, "diabetes")
    fit.estimate(["diabetes", "systolic"])
    found = fit.diagnostics()["data-defect"].table
    member = population["id"].is_in(volunteers["id"].to_list())
    assert found["removed"][0] == pytest.approx(np.corrcoef(member, population["diabetes"])[0, 1])
    # Were the sample random, this correlation would have a standard deviation of 1 / sqrt(N - n).
    assert found["enough_to_mislead"][1] == pytest.approx(
        1.96 / (population.height - volunteers.height) ** 0.5,
        rel=0.06,
    )


def test_overlap_the_weights_bands_and_a_missed_benchmark():
    sample = {"g": ["a"] * 90 + ["b"] * 10, "y": [0, 1] * 50}
    found = eh.adjust(
        sample,
        eh.Margins({"g": {"a": 0.3, "b": 0.7}}),
        benchmark={"y": 0.95},
    ).diagnostics()
    assert found["overlap"].table.item() == pytest.approx(0.3 + 0.1)
    assert found["weight-distribution"].table.filter(pl.col("n") > 0)[
        "carried"
    ].to_list() == pytest.approx([0.3, 0.7])
    assert "misses its known value of 0.95" in found["benchmarks"].warnings[0]
    with pytest.raises(eh.DataError, match="There are: g:a, g:b"):
        eh.adjust(sample, method="none", benchmark={"g": 0.5}).diagnostics()


def test_each_methods_caveats_are_kept(volunteers, population):
    on = "sex,age,race,education,health"
    found = eh.compare(volunteers, population, on, "bmi", methods="poststratify", unsampled="drop")
    assert any(note.startswith("poststratify: The weights leave out") for note in found.notes)
    within = eh.compare(
        volunteers,
        population,
        "sex,age",
        "bmi",
        methods="rake",
        within="smoker",
    ).table
    assert (within["failure"][0], "distribution_bias" in within.columns) == (None, False)
