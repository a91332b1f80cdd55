"""`where`: a subpopulation, taken after the adjustment."""

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import evenhand as eh
from places import EXAMPLE

FIGURES = ["estimate", "se", "n", "effective_n", "answered"]


@pytest.mark.slow
@given(
    age=st.integers(30, 65),
    stat=st.sampled_from(["mean", "total", "median", "sd", "ratio:bmi", "correlation:bmi"]),
    variance=st.sampled_from([{}, {"variance": "bootstrap", "replicates": 10}]),
    blanks=st.sampled_from(["answered", "adjust"]),
)
def test_a_subpopulation_is_a_group(volunteers, population, age, stat, variance, blanks):
    sample = volunteers.with_columns(
        older=pl.col("age") > age,
        systolic=pl.when(pl.int_range(pl.len()) % 7 > 0).then("systolic"),
    )
    fit = eh.adjust(sample, population, "sex,health", blanks=blanks, **variance)
    among = fit.estimate("systolic", "sex", stat, where=f"age > {age}")
    group = fit.estimate("systolic", ["older", "sex"], stat).filter("older")
    assert_allclose(among[FIGURES], group[FIGURES], rtol=1e-8)


def test_groups_outside_the_subpopulation_are_not_listed(volunteers, population):
    fit = eh.adjust(volunteers, population, "sex,health", where="health <> 'Excellent'")
    assert "Excellent" not in fit.estimate("systolic", "health")["health"]
    tables = fit.crosstab("smoker", "health")
    assert "Excellent" not in tables.table["group"]
    assert "where health <> 'Excellent'" in tables.legend


def test_a_question_put_only_to_the_subpopulation_has_no_blanks_there(volunteers, population):
    sample = volunteers.with_columns(asked=pl.when(pl.col("age") > 50).then("systolic"))
    fit = eh.adjust(sample, population, "sex,health", where="age > 50")
    totals = fit.estimate(["asked", "systolic"], stat="total")
    assert totals["estimate"][0] == pytest.approx(totals["estimate"][1])


def test_those_alone_in_being_asked_are_not_weighted_up_to_everyone(volunteers, population):
    sample = volunteers.with_columns(asked=pl.when(pl.col("age") > 55).then("systolic"))
    fit = eh.adjust(sample, population, "sex,health", blanks="adjust")
    with pytest.raises(eh.DataError, match="mostly blank outside"):
        fit.estimate("asked", stat="total", where="age > 50")


def test_an_empty_subpopulation_is_an_error(volunteers, population):
    with pytest.raises(eh.DataError, match="No respondent"):
        eh.adjust(volunteers, population, "sex").estimate("systolic", where="age > 200")


@pytest.mark.parametrize("option", [{"where": "age > 50"}, {"standardize": {"sex": {"a": 1}}}])
def test_models_and_simulations_refuse(volunteers, population, option):
    with pytest.raises(eh.UsageError, match="does not give"):
        eh.adjust(volunteers, population, "sex", "sklearn", **option).estimate("systolic")
    with pytest.raises(eh.UsageError, match="whole population"):
        eh.simulate(population, "sex", "age", **option)


def test_the_report_keeps_a_subpopulation_apart_from_the_whole(volunteers, population, tmp_path):
    fit = eh.adjust(volunteers, population, "sex,health")
    whole = fit.estimate("systolic")["estimate"].item()
    fit.estimate("systolic", "sex", where="age > 60")
    fit.regress("systolic ~ bmi", where="age > 60")
    fit.test("systolic", "sex")
    fit.joint_tests("systolic ~ race")
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    older = fit.estimate("systolic", where="age > 60")["estimate"].item()
    for text in (f"{whole:.1f}", f"{older:.1f}", "systolic ~ bmi, where age &gt; 60", "terms of"):
        assert text in page


def test_a_job_keeps_its_subpopulation_and_its_standard(run, tmp_path):
    (tmp_path / "standard.csv").write_text("variable,level,share\nage,20-49,0.7\nage,50+,0.3\n")
    sides = [EXAMPLE / "volunteers.csv", "-p", EXAMPLE / "population.csv", "--on", "sex"]
    asked = ["-y", "systolic", "--where", "bmi > 25", "--standardize", "standard.csv"]
    first = run("estimate", *sides, *asked, "--save-job", tmp_path / "job.toml")
    assert first.exit_code == 0, first.stderr
    assert run("run", "job.toml").stdout == first.stdout
    assert run("estimate", *sides, *asked, "-o", "standard.csv").exit_code == 2


def test_a_benchmark_is_of_the_whole_population(volunteers, population):
    known = eh.adjust(volunteers, population, "sex").estimate("systolic")["estimate"].item()
    fit = eh.adjust(volunteers, population, "sex", where="age > 60", benchmark={"systolic": known})
    assert fit.diagnostics()["benchmarks"].table["gap"].item() == pytest.approx(0)


def test_a_group_that_loses_its_variance_to_a_correction_has_no_error():
    rows = pl.DataFrame({"stratum": [1] * 40 + [2] * 200, "y": range(240)}).with_columns(
        cluster=pl.int_range(240) // 10,
        clusters=pl.col("stratum").replace({1: 4, 2: 2000}),
        w=pl.col("stratum").replace({1: 4, 2: 100}),
    )
    design = {"base_weight": "w", "strata": "stratum", "cluster": "cluster", "fpc": "clusters"}
    fit = eh.adjust(eh.Sample(rows, **design), method="none")
    assert fit.estimate("y")["se"].item() > 0
    with pytest.raises(eh.DataError, match="further stage"):
        fit.estimate("y", where="stratum = 1")


def test_a_branch_that_takes_in_blanks_is_noted(volunteers):
    sample = volunteers.with_columns(bmi=pl.when(pl.col("age") > 30).then("bmi"))
    fit = eh.adjust(sample, method="none", define={"build": "if(bmi >= 30, 'obese', 'other')"})
    assert any("where bmi is blank" in note for note in fit.notes)
