"""Candidates that differ in the analyst's choices, and estimands other than means."""

import html
import re
import tomllib
from collections import Counter
from pathlib import Path

import polars as pl
import pytest

import evenhand as eh
from evenhand.methods.registry import Registry
from evenhand.options import option
from evenhand.plugin import hookimpl
from evenhand_plugins.weighting.rake import Rake
from places import EXAMPLE

ON = "sex,race,education"
OTHER = {"sex": {"Male": 0.4, "Female": 0.6}, "smoker": {"yes": 0.3, "no": 0.7}}
COMMAND = ("compare", EXAMPLE / "volunteers.csv", "-p", EXAMPLE / "population.csv", "--on", ON)


def figures(table):
    return table.select("estimate", "se").to_numpy()


def labelled(**settings):
    return {label: eh.Candidate("rake", settings=own) for label, own in settings.items()}


@pytest.mark.slow
def test_each_row_is_the_separate_fit_with_those_choices(volunteers, population):
    sample = volunteers.with_columns(turnout=pl.col("age") / 100)
    cells = population.filter(pl.col("age") > 30).group_by(ON.split(",")).len()
    alike = {
        "usual": {},
        "tight": {"bounds": (0.4, 3)},
        "trimmed": {"trim": "0.4,2.3"},
        "fewer": {"on": "sex,race"},
        "cut": {"on": "sex,age", "cut": {"age": "40,60"}},
        "merged": {"recode": {"education": {"Degree": "High school"}}},
        "within": {"within": "smoker"},
        "voters": {"multiply_by": "turnout"},
        "older": {"population_where": "age > 40", "sample_where": "age > 40"},
    }
    given = alike | {
        "age": {"on": "sex,age"},
        "census": {"margins": OTHER, "on": "sex,smoker"},
        "cells": {"population": cells, "population_count": "len"},
    }
    separate = alike | {
        "age": {"on": "sex,age", "cut": {"age": "q5"}},
        "census": {"population": eh.Margins(OTHER), "on": "sex,smoker"},
        "cells": {"population": eh.Population(cells, count="len")},
    }
    table = eh.compare(sample, population, ON, "bmi", methods=labelled(**given)).table
    assert table["estimate"].n_unique() == len(given)
    for label, own in separate.items():
        fit = eh.adjust(sample, **{"population": population, "on": ON, "blanks": "adjust", **own})
        row = table.filter(method=label)
        assert figures(row) == pytest.approx(figures(fit.estimate("bmi"))), label
    rows = table.rows_by_key("method", named=True, unique=True)
    assert rows["tight"]["choices"] == "rake; bounds=0.4,3"
    assert rows["cells"]["choices"] == "rake; population=DataFrame; population_count=len"
    assert rows["fewer"]["distribution_bias"] > 1e-3 > rows["usual"]["distribution_bias"]
    unmeasured = table.filter(pl.col("distribution_bias").is_null())
    assert set(unmeasured["method"]) == {"voters", "older", "census", "cells"}
    weights = eh.adjust(sample, eh.Margins(OTHER)).weights
    assert rows["census"]["design_effect"] == pytest.approx((weights**2).mean())


def test_a_new_population_keeps_the_shared_count_and_a_recode_adds_to_the_shared(
    volunteers, population
):
    cells = population.group_by(ON.split(",")).len()
    older = population.filter(pl.col("age") > 50).group_by(ON.split(",")).len()
    shared = {"sex": {"Male": "M"}, "smoker": {"yes": "smokes"}}
    own = {"education": {"Degree": "High school"}}
    methods = labelled(other={"population": older, "recode": own})
    table = eh.compare(
        volunteers, eh.Population(cells, count="len"), ON, "smoker", methods=methods, recode=shared
    ).table
    fit = eh.adjust(volunteers, eh.Population(older, count="len"), ON, recode=shared | own)
    assert figures(table) == pytest.approx(figures(fit.estimate("smoker")))
    assert "smokes" in table["level"]


@pytest.mark.parametrize(
    ("key", "value", "reason"),
    [
        ("rake.where", "age > 40", "changes the question"),
        ("rake.recode", {"smoker": {"yes": "no"}}, "recode of smoker"),
        ("rake.base_weight", "age", "one sample"),
        ("rake.scale", "population", "no effect"),
        ("none.bounds", (0.5, 2), "no effect"),
        ("rake.bound", (0.5, 2), "bounds"),
        ("rake.unmatched", "kep", "keep"),
        ("rake.margins_table", "sheet", "needs"),
    ],
)
def test_a_choice_that_cannot_be_compared_is_refused(volunteers, population, key, value, reason):
    with pytest.raises(eh.UsageError, match=reason):
        eh.compare(volunteers, population, ON, "smoker", None, "none,rake", {key: value})


def test_a_recode_that_nothing_reads_is_a_failure(volunteers, population):
    methods = labelled(usual={}, idle={"recode": {"health": {"Poor": "Fair"}}})
    table = eh.compare(volunteers, population, ON, "bmi", methods=methods).table
    assert "recode of health has no effect" in table["failure"][1]


def test_a_seed_or_a_rule_for_lonely_strata_that_changes_nothing_is_a_failure(
    volunteers, population
):
    def failures(sample, **settings):
        table = eh.compare(sample, population, "sex", "bmi", methods=labelled(**settings)).table
        return dict(table.select("method", "failure").drop_nulls().rows())

    rule = {"lonely": "adjust"}
    drawn = {"seed": 1, "replicates": 5}
    found = failures(volunteers, seeded={"seed": 1}, ruled=rule, drawn=drawn)
    assert found.keys() == {"seeded", "ruled"}
    assert "own seed has no effect" in found["seeded"]
    assert "own lonely has no effect" in found["ruled"]
    stratified = eh.Sample(
        volunteers.with_columns(first=pl.int_range(pl.len()) == 0), strata="first"
    )
    assert failures(stratified, usual={}, ruled=rule).keys() == {"usual"}


def test_rows_keep_the_order_of_a_fit(volunteers, population):
    shared = {"lead": {"health": {"Net": "Very good-Poor"}}, "cut": {"age": [35, 50]}}
    keys = ("outcome", "level", "age")
    methods = labelled(absent={"on": "region"}, usual={}, fewer={"on": "sex"})
    table = eh.compare(volunteers, population, ON, "health", "age", methods, **shared).table
    expected = eh.adjust(volunteers, population, ON, **shared).estimate("health", "age")
    assert expected["level"][-1] == "Net"
    assert table["method"].to_list() == ["usual", "fewer"] * expected.height + ["absent"]
    assert table.filter(method="usual").select(keys).equals(expected.select(keys))


def test_terms_are_parted_only_at_commas_outside_brackets(run, volunteers, population):
    formula = "bmi ~ poly(age, 2) + sex + smoker"
    terms = "poly(age, 2),sex"
    fit = eh.adjust(volunteers, population, "sex")
    named = fit.sensitivity(formula=formula, terms=terms)["term"].to_list()
    assert named == ["poly(age, 2)[1]", "poly(age, 2)[2]", "sex[T.Male]"]
    done = run(*COMMAND, "-m", "rake", "--formula", formula, "--terms", terms, "--format", "csv")
    assert pl.read_csv(done.stdout.encode())["term"].to_list() == named


class Trimming(Rake):
    """Rakes, with an option whose name is a shared one's."""

    name = "trimming"
    trim: str = option("no", "Unused.")


class Plugin:
    @hookimpl
    def evenhand_weighters(self):
        return [Trimming]


def test_a_name_with_two_meanings_must_say_which(volunteers, population):
    def fit(key):
        engine = eh.Engine([Plugin()])
        found = engine.compare(
            volunteers, population, ON, "bmi", None, "a=trimming", {key: "0.4,2.3"}
        )
        return found.fits["a"]

    with pytest.raises(eh.UsageError, match=r"a\.method\.trim or a\.shared\.trim"):
        fit("a.trim")
    own, shared = fit("a.method.trim"), fit("a.shared.trim")
    assert (own.method.trim, shared.method.trim) == ("0.4,2.3", "no")
    assert own.weights.max() > 2.301 > shared.weights.max()


@pytest.mark.parametrize(
    ("choice", "reason"),
    [
        ({"rake.on": "sex"}, "one set of variables"),
        ({"rake.seed": 1}, "a seed of its own"),
        ({"rake.lonely": "adjust"}, "no strata"),
    ],
)
def test_a_simulation_gives_all_candidates_the_same_samples(population, choice, reason):
    with pytest.raises(eh.UsageError, match=reason):
        eh.simulate(population, ON, "bmi", "rake", choice)


@pytest.mark.slow
def test_contrasts_and_coefficients_are_those_of_each_fit(volunteers, population, tmp_path):
    sample = volunteers.with_columns(wave=pl.col("id") % 2 + 1)
    methods = labelled(usual={}, fewer={"on": "sex"}, absent={"on": "region"})
    for asked, shared, of_fit in [
        ({"by": "sex", "contrast": "difference"}, {}, lambda fit: fit.differences("bmi", "sex")),
        ({"contrast": "change"}, {"wave": "wave"}, lambda fit: fit.changes("bmi")),
        (
            {"outcomes": None, "formula": "bmi ~ age + sex", "terms": "age"},
            {},
            lambda fit: fit.regress("bmi ~ age + sex").filter(term="age"),
        ),
    ]:
        keywords = {"outcomes": "bmi", **asked, **shared}
        found = eh.compare(sample, population, ON, methods=methods, **keywords)
        for label, on in (("usual", ON), ("fewer", "sex")):
            own = of_fit(eh.adjust(sample, population, on, **shared))
            own = own.rename({"difference": "estimate"}, strict=False)
            assert figures(found.table.filter(method=label)) == pytest.approx(figures(own))
        assert "region" in found.table["failure"][-1]
        found.report(tmp_path / "page.html")
        (sentence,) = found.ranges
        assert sentence.startswith("Over 2 of the 3 candidates")
        assert sentence in (tmp_path / "page.html").read_text()


def test_each_contrast_has_its_candidates_together(volunteers, population):
    found = eh.compare(
        volunteers, population, ON, "smoker", "sex", "none,rake", contrast="difference"
    )
    assert found.table["method"].to_list() == ["none", "rake"] * 2


def test_a_regression_sees_the_quantity_that_was_cut_for_raking(volunteers, population):
    methods = labelled(quintiles={}, own={"cut": {"age": "40,60"}})
    found = eh.compare(volunteers, population, "sex,age", formula="bmi ~ age", methods=methods)
    assert found.table["term"].to_list() == ["age", "age"]


def test_the_report_withholds_a_coefficient_of_one_respondent(volunteers, population, tmp_path):
    sample = volunteers.with_columns(alone=(pl.int_range(pl.len()) == 0).cast(pl.Int8))
    methods = labelled(usual={}, fewer={"on": "sex"})
    found = eh.compare(sample, population, ON, formula="bmi ~ alone + age", methods=methods)
    found.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert [sentence in page for sentence in found.ranges] == [False, True]


def test_the_reports_python_makes_the_comparison_again(tmp_path):
    sides = [str(EXAMPLE / name) for name in ("volunteers.csv", "population.csv")]
    methods = labelled(tight={"bounds": (0.4, 3), "on": "sex,race"}, usual={})
    found = eh.compare(*sides, ON, "bmi", methods=methods)
    found.report(tmp_path / "page.html")
    page = html.unescape((tmp_path / "page.html").read_text())
    scope = {"eh": eh}
    exec(re.search(r"result = eh\.compare\(.*?\n\)", page, re.DOTALL)[0], scope)
    assert scope["result"].table.drop("seconds").equals(found.table.drop("seconds"))


@pytest.mark.slow
def test_the_command_and_its_job(run, volunteers, population, monkeypatch):
    older = population.filter(pl.col("age") > 40)
    eh.count(older, ON, output="census.csv")
    Path("jobs").mkdir()
    opened = Counter()
    open_source = Registry.open

    def counting(registry, source):
        if not hasattr(registry.connectors[-1], "_opened"):
            opened[Path(str(source.location)).name] += 1
        return open_source(registry, source)

    monkeypatch.setattr(Registry, "open", counting)
    choices = [
        *("tight.bounds=0.4,3", "tight.margins=census.csv", "census.margins=census.csv"),
        *("merged.recode=education:Degree=More", "merged.recode=education:High school=More"),
    ]
    result = run(
        *COMMAND,
        *("-y", "smoker,habits", "--lead", "smoker:gap=yes-no"),
        *("--multi", "habits=diabetes,exercises", "--format", "csv"),
        *("-m", "usual=rake,tight=rake,census=rake,merged=rake"),
        *(word for choice in choices for word in ("--set", choice)),
        *("--save-job", "jobs/job.toml", "--report", "page.html"),
    )
    assert result.exit_code == 0, result.stderr
    assert [opened[name] for name in ("volunteers.csv", "population.csv", "census.csv")] == [1] * 3
    table = pl.read_csv(result.stdout.encode()).drop("seconds")
    assert table.filter(outcome="habits").height == 8
    gaps = table.filter(level="gap")
    merged = {"education": {"Degree": "More", "High school": "More"}}
    for label, targets, own in [
        ("tight", older, {"bounds": (0.4, 3)}),
        ("census", older, {}),
        ("merged", population, {"recode": merged}),
    ]:
        yes = eh.adjust(volunteers, targets, ON, **own).estimate("smoker").filter(level="yes")
        assert gaps.filter(method=label)["estimate"][0] == pytest.approx(2 * yes["estimate"][0] - 1)
    assert f"smoker, gap runs from {gaps['estimate'].min():.4f}" in result.stderr
    assert "bounds=0.4,3; margins=census.csv" in Path("page.html").read_text()
    job = tomllib.loads(Path("jobs/job.toml").read_text())
    assert job["options"]["census.margins"] == "../census.csv"
    monkeypatch.chdir("jobs")
    again = pl.read_csv(run("run", "job.toml").stdout.encode())
    assert again["estimate"].to_list() == pytest.approx(table["estimate"].to_list())


def test_a_job_may_hold_choices_as_lists_and_tables(run, volunteers, population):
    Path("job.toml").write_text(f"""
        version = 1
        command = "compare"
        sample = '{EXAMPLE / "volunteers.csv"}'
        population = '{EXAMPLE / "population.csv"}'
        on = "sex"
        outcome = "bmi"
        methods = "own=rake"
        format = "csv"
        [options.own]
        on = ["sex", "age"]
        bounds = [0.4, 3]
        cut.age = [40, 60]
    """)
    fit = eh.adjust(volunteers, population, "sex,age", bounds=(0.4, 3), cut={"age": (40, 60)})
    table = pl.read_csv(run("run", "job.toml").stdout.encode())
    assert figures(table) == pytest.approx(figures(fit.estimate("bmi")))


def test_no_output_overwrites_a_candidates_targets(run):
    Path("census.csv").write_text("unreadable")
    own = ("-m", "a=rake,b=rake", "--set", "b.margins=census.csv")
    result = run(*COMMAND, "-y", "bmi", *own, "-o", "census.csv")
    assert result.exit_code != 0
    assert Path("census.csv").read_text() == "unreadable"
