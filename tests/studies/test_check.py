"""check, and merging small levels."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from places import EXAMPLE


def test_one_pass_lists_every_kind_of_problem(volunteers, population):
    sample = volunteers.with_columns(
        race=volunteers["race"].scatter([0, 1], "DK"),
        bmi=volunteers["bmi"].scatter([3], None),
    ).filter(volunteers["health"] != "Poor", volunteers["age"] < 60)
    found = eh.check(
        sample,
        population,
        "sex,race,health,age,bmi,regoin",
        outcomes="systolic,income",
    )
    errors = " ".join(found.findings.filter(severity="error")["finding"])
    for cause in (
        "no column 'regoin'",
        "age is a quantity",
        "race 'DK'",
        "health 'Poor'",
        "no column 'income'",
    ):
        assert cause in errors
    warnings = " ".join(found.findings.filter(severity="warning")["finding"])
    for cause in (
        "bmi is blank for 1",
        "outside the sample's age",
    ):
        assert cause in warnings
    assert "empty cells" in found.findings.filter(severity="note")["finding"].item()
    assert found.findings.filter(severity="error")["way_out"].null_count() == 0
    assert not found.ok
    men = found.bias.filter(level="Male").row(0, named=True)
    assert men["difference"] == pytest.approx(
        (sample["sex"] == "Male").mean() - (population["sex"] == "Male").mean(),
    )


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--bounds", "0.9,1.1"],
        ["--on", "age"],
        ["--on", "age", "-m", "bart"],
        ["--within", "smoker"],
        ["--on", "race,education", "-m", "poststratify"],
        ["--sample-query", "x"],
    ],
)
def test_it_exits_as_the_fit_would(run, options):
    job = [
        EXAMPLE / "volunteers.csv",
        "-p",
        EXAMPLE / "population.csv",
        "--on",
        "sex,health",
        "-y",
        "bmi",
        *options,
    ]
    assert run("check", *job).exit_code == run("estimate", *job).exit_code


FAILING = [
    "--strata lonely --cluster psu",
    "--strata lonely --cluster psu --within sex",
    "--strata lonely --cluster psu -m sklearn",
    "--population-where age>=65",
    "--id psu",
    "--variance jackknife --replicates 10",
    "--variance jackknife --on rare",
    "--variance taylor -m sklearn",
    "--variance bootstrap -m mrp",
    "--variance bootstrap -m bart --within smoker",
    "-m mrp --set extend=nowhere",
    "--by nowhere",
    "--by age -m bart",
    "--stat mode",
    "--stat ratio:race",
    "--stat quantile:0.5 -m mrp",
    "--stat total -y patchy",
    "--blanks adjust -y patchy",
    "--blanks answered -y patchy -m bart",
    "-y patchy -m mrp --within smoker",
    "-y tick",
    "--benchmark nothing=1",
    "--benchmark smoker:maybe=0.1",
]
PASSING = [
    "--cluster psu -m bart",
    "--cluster psu -m mrp",
    "--strata lonely --cluster psu --recode lonely:true=false",
    "--population-where age>=65 --unmatched drop",
    "--stat total -y tick --blanks answered",
    "--within smoker --by race --replicates 5",
    "-m doubly-robust --variance bootstrap --replicates 3",
]


@pytest.mark.slow
@pytest.mark.parametrize("options", FAILING + PASSING)
def test_it_fails_where_the_estimate_would(run, volunteers, population, options):
    row = pl.int_range(pl.len())
    volunteers.head(600).with_columns(
        psu=row // 10,
        lonely=row < 10,
        rare=row == 0,
        tick=pl.when(row % 2 == 0).then(1),
        patchy=pl.when(smoker="no", sex="Male").then("bmi"),
    ).write_csv("s.csv")
    population.with_columns(rare=row < 5).write_csv("p.csv")
    job = ["s.csv", "-p", "p.csv", "--on", "sex,health", "-y", "bmi", *options.split()]
    expected = run("estimate", *job)
    assert bool(expected.exit_code) == (options in FAILING), expected.stderr
    assert run("check", *job).exit_code == expected.exit_code


def test_a_lonely_stratum_is_listed_without_an_outcome_and_beside_other_errors():
    sample = eh.Sample({"g": list("aabb"), "h": list("xxxy")}, strata="h")
    for population, errors in (({"g": list("abab")}, 1), ({"g": list("abac")}, 2)):
        found = eh.check(sample, population, "g").findings.filter(severity="error")["finding"]
        assert len(found) == errors
        assert "only one respondent in stratum 'y'" in found[-1]


def test_it_tries_a_regression(volunteers):
    assert eh.check(volunteers, method="none", formula="bmi ~ age").ok
    assert not eh.check(volunteers, method="none", formula="bmi ~ height").ok


@pytest.mark.parametrize("method", ["bart", "mrp", "mrp-margins"])
def test_no_sampler_runs(volunteers, population, method):
    heard = []
    assert eh.check(
        volunteers,
        population,
        "sex,health",
        method,
        outcomes="bmi",
        progress=heard.append,
    ).ok
    assert heard
    assert not [progress for progress in heard if progress.task.endswith("for bmi")]


def test_nothing_is_pooled_unasked():
    regions = list(range(25))
    fit = eh.adjust({"r": regions + regions[:5]}, eh.Margins({"r": dict.fromkeys(regions, 0.04)}))
    assert_allclose(fit.weights[:25], [0.6] * 5 + [1.2] * 20)


def test_small_levels_merge_with_a_neighbour_or_the_next_smallest():
    sample = {"age": [20] * 6 + [40] + [60] * 3 + [80] * 5, "party": list("aaaaaaaaaabbbcd")}
    margins = {
        "age": {"<30": 1, "30-49": 1, "50-69": 1, "70+": 1},
        "party": dict.fromkeys("abcde", 0.8),
    }
    for name, levels, share in [
        ("age", ("under 30", "30 to under 50 + 50 to under 70", "70 and over"), 1 / 4),
        ("party", ("a", "b + c + d + e"), 1 / 5),
    ]:
        fit = eh.adjust(
            sample,
            eh.Margins(margins, unit="count"),
            name,
            cut={"age": "margins"},
            merge_below=4,
        )
        assert fit.variables[name].levels == levels
        assert fit.weights[0] * sample[name].count(sample[name][0]) / 15 == pytest.approx(share)
        assert levels[1] in fit.notes[0]


def test_a_level_without_a_target_is_not_merged_into_one_that_has():
    sample, margins = {"g": list("aaaabbbc?")}, eh.Margins({"g": {"a": 0.5, "b": 0.25, "c": 0.25}})
    assert_allclose(
        eh.adjust(sample, margins, merge_below=2, unmatched="drop").weights,
        [1] * 8 + [0],
    )


@pytest.mark.parametrize(("method", "is_advised"), [("rake", True), ("mrp", False)])
def test_merging_thin_levels_is_not_advised_for_a_model(volunteers, population, method, is_advised):
    findings = eh.check(volunteers.head(100), population, "race", method).findings
    thin = findings.filter(pl.col("finding").str.contains("under 30 respondents"))
    assert ("merge_below" in thin["way_out"].item()) is is_advised


def test_what_a_fit_would_only_note_is_a_note_after_the_warnings(volunteers, population):
    findings = eh.check(volunteers.head(150), population, "race", sample_where="age > 20").findings
    assert findings["severity"].unique(maintain_order=True).to_list() == ["warning", "note"]
    assert findings["finding"][-1].startswith("Kept ")


def test_a_model_is_warned_once_of_a_level_without_respondents(volunteers, population):
    findings = eh.check(volunteers.filter(pl.col("health") != "Poor"), population, "health", "mrp")
    assert findings.ok
    assert "no respondents ('Poor')" in findings.findings["finding"].item()


def test_a_forgotten_cut_is_all_that_is_said_of_its_variable(volunteers):
    found = eh.check(volunteers, eh.Margins(EXAMPLE / "margins.csv"))
    assert "holds numbers in the sample" in found.findings["finding"].item()
    assert set(found.bias["variable"]) == {"sex", "education", "health", "smoker"}


def test_a_level_without_a_target_is_not_called_thin():
    sample = {"g": ["a", "b"] * 40 + ["other"]}
    found = eh.check(sample, eh.Margins({"g": {"a": 0.5, "b": 0.5}}), unmatched="keep")
    assert found.findings["severity"].to_list() == ["note"]


def test_two_spellings_in_an_outcome_or_a_grouping_get_a_warning():
    sample = {"y": ["Yes", "No", "yes", "No"] * 5, "g": ["a", "A", "b", "b", "b"] * 4}
    found = eh.check(sample, method="none", outcomes="y", by="g").findings
    assert found.filter(severity="warning")["level"].to_list() == ["yes", "a"]
    recode = {"y": {"yes": "Yes"}, "g": {"a": "A"}}
    assert eh.check(sample, method="none", outcomes="y", by="g", recode=recode).findings.is_empty()
