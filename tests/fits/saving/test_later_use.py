"""What can be done with a saved fit later: joins, other analyses, refits and the commands."""

import io
import pickle
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
from evenhand.plugin import Need, Weighter, Weights, hookimpl
from places import EXAMPLE

ADJUST = ["volunteers.csv", "-p", "population.csv", "--on", "sex,education"]


@pytest.fixture(autouse=True)
def example_files(run, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)


@pytest.fixture
def early(volunteers):
    """A fit that was saved before bmi and smoker were known."""
    sample = eh.Sample(volunteers.drop("bmi", "smoker"), id="id")
    fit = eh.adjust(sample, "population.csv", "sex,education")
    fit.save_fit("early.fit")
    return fit


def table_of(result):
    assert result.exit_code == 0, result.output
    return pl.read_csv(io.StringIO(result.stdout))


def test_joined_columns_get_the_errors_that_they_would_have_had(early, volunteers):
    later = volunteers.select("id", "bmi", "smoker").slice(100).reverse()
    later.write_csv("later.csv", separator=";", decimal_comma=True)
    known = volunteers.drop("bmi", "smoker").join(later, on="id", how="left")
    whole = eh.adjust(known, "population.csv", "sex,education")
    early.join(later).save_fit("joined.fit")
    for fit in (early.join(later), eh.load("early.fit", join="later.csv"), eh.load("joined.fit")):
        for blanks in (None, "adjust"):
            found, expected = (own.estimate("bmi,smoker", blanks=blanks) for own in (fit, whole))
            assert_frame_equal(found, expected)
        assert any("no row for 100 respondents" in note for note in fit.notes)
    assert "bmi" not in early.setup.reader.sample.frame


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"id": [93717, 93717], "new": [1, 2]}, "id is repeated"),
        ({"id": [93717], "Age": [1]}, "Both .* have Age"),
        ({"id": [93717, 5], "new": [1, 2]}, "1 id that no respondent has: 5"),
        ({"id": [93717, None], "new": [1, 2]}, "id is blank in row 2"),
        ({"id": [93717]}, "no column besides id"),
        ({"key": [93717], "new": [1]}, "no column 'id'"),
    ],
)
def test_a_doubtful_join_is_refused(early, table, message):
    with pytest.raises(eh.DataError, match=message):
        eh.load("early.fit", join=pl.DataFrame(table))


def test_options_of_the_analysis_apply_and_those_of_the_adjustment_are_refused(early, volunteers):
    options = {
        "define": {"high": "systolic > 130"},
        "recode": {"health": {"Poor": "Fair"}},
        "cut": {"age": [50]},
        "where": "race != 'Asian'",
        "confidence": 0.8,
        "benchmark": {"high": 0.3},
    }
    live = eh.adjust(volunteers, "population.csv", "sex,education", **options)
    loaded = eh.load("early.fit", **options)
    assert_frame_equal(loaded.estimate("high,health", "age"), live.estimate("high,health", "age"))
    assert_frame_equal(*(own.diagnostics()["benchmarks"].table for own in (loaded, live)))
    assert loaded.provenance["settings"] == live.provenance["settings"]
    with pytest.raises(eh.UsageError, match="would change the adjustment"):
        eh.load("early.fit", variance="jackknife")
    with pytest.raises(eh.UsageError, match="SEX is part of the saved adjustment"):
        eh.load("early.fit", recode={"SEX": {"Male": "Female"}})


@pytest.mark.parametrize("method", ["rake", "mrp"])
def test_a_refit_needs_the_same_population(method, volunteers, population, tmp_path):
    sample = volunteers.with_columns(pl.when(pl.col("id") % 5 > 0).then("bmi"))
    fit = eh.adjust(sample, "population.csv", "sex,education", method)
    fit.save_fit("poll.fit")
    expected = fit.estimate("bmi", blanks="adjust")
    (tmp_path / "population.csv").rename("moved.csv")
    with pytest.raises(eh.DataError, match="needs the adjustment again, which failed"):
        eh.load("poll.fit").estimate("bmi", blanks="adjust")
    assert_frame_equal(eh.load("poll.fit", "moved.csv").estimate("bmi", blanks="adjust"), expected)
    with pytest.raises(eh.DataError, match="does not give what was saved"):
        eh.load("poll.fit", population.slice(50)).estimate("bmi", blanks="adjust")


def test_margins_travel_in_the_file(volunteers, tmp_path):
    fit = eh.adjust(volunteers, eh.Margins("margins.csv"), cut={"age": "margins"})
    fit.save_fit("poll.fit")
    (tmp_path / "margins.csv").unlink()
    assert eh.load("poll.fit").refit().weights == pytest.approx(fit.weights)


@pytest.mark.slow
def test_a_model_does_not_give_a_saved_estimate_for_another_question(volunteers, population):
    fit = eh.adjust(volunteers, population, "sex,education", "mrp")
    fit.estimate("bmi")
    fit.save_fit("poll.fit")
    for options in ({"confidence": 0.8}, {"recode": {"bmi": {24.5: 30}}}):
        with pytest.raises(eh.DataError, match="its population was a DataFrame"):
            eh.load("poll.fit", **options).estimate("bmi")
        live = eh.adjust(volunteers, population, "sex,education", "mrp", **options)
        found = eh.load("poll.fit", population, **options).estimate("bmi")
        assert_frame_equal(found, live.estimate("bmi"))


class Centred(Weighter):
    """Has residuals, but does not give them as matrices."""

    name = "centred"
    needs = Need.MARGINS
    honours_base_weights = True

    def weigh(self, problem, context):
        return Weights(problem.base_weights, lambda values: values - values.mean())


class Hooks:
    @hookimpl
    def evenhand_weighters(self):
        return [Centred]


def test_a_third_partys_residuals_come_from_a_refit(volunteers):
    engine = eh.Engine([Hooks()])
    fit = engine.adjust(volunteers, "population.csv", "sex", "centred")
    fit.save_fit("poll.fit")
    assert "holds no variance" in fit.notes[-1]
    for other in (engine.load("poll.fit"), pickle.loads(pickle.dumps(fit))):
        assert_frame_equal(other.estimate("bmi", stat="total"), fit.estimate("bmi", stat="total"))
    without_plugin = eh.load("poll.fit")
    assert without_plugin.weights == pytest.approx(fit.weights)
    with pytest.raises(eh.DataError, match="no method 'centred'"):
        without_plugin.estimate("bmi")


@pytest.mark.parametrize(
    "command",
    [
        [
            "estimate",
            "-y",
            "old",
            "--define",
            "old=age > 60",
            "--where",
            "bmi > 25",
            "--confidence",
            "0.8",
        ],
        ["regress", "--formula", "bmi ~ age"],
        ["test", "-y", "smoker", "--by", "race"],
        ["survival", "--time", "age", "--event", "diabetes", "--at", "50"],
        ["crosstab", "-y", "smoker", "--by", "age", "--cut", "age=50"],
        ["weight", "--scale", "population"],
    ],
    ids=lambda command: command[0],
)
def test_commands_take_a_saved_fit_without_a_population(run, command, tmp_path):
    name, *options = command
    expected = table_of(run(name, *ADJUST, *options, "--format", "csv"))
    assert run("weight", *ADJUST, "--save-fit", "poll.fit").exit_code == 0
    (tmp_path / "population.csv").unlink()
    assert_frame_equal(table_of(run(name, "poll.fit", *options, "--format", "csv")), expected)


def test_commands_join_save_jobs_and_refuse(run, early, volunteers, tmp_path):
    volunteers.select("id", "bmi").write_csv("later.csv")
    (tmp_path / "jobs").mkdir()
    expected = table_of(run("estimate", *ADJUST, "-y", "bmi", "--format", "csv"))
    joining = ["--join", "later.csv", "--id", "id", "--save-fit", "later.fit"]
    asked = ["-y", "bmi", "--format", "csv"]
    found = run("estimate", "early.fit", *joining, *asked, "--save-job", "jobs/later.toml")
    assert_frame_equal(table_of(found), expected)
    (tmp_path / "later.fit").unlink()
    assert_frame_equal(table_of(run("run", "jobs/later.toml")), expected)
    assert_frame_equal(table_of(run("estimate", "later.fit", *asked)), expected)
    for options, message in [
        (["--on", "race"], "--on would change the adjustment"),
        (["--cluster", "race"], "--cluster would change the adjustment"),
        (["--save-fit", "later.fit"], "is an input"),
        (["--save-fit", "later.csv"], "is not a saved fit"),
        (["--save-fit", "out.csv", "-o", "out.csv"], "both the fit and another output"),
    ]:
        result = run("estimate", "later.fit", "-y", "bmi", *options)
        assert result.exit_code == 2
        assert message in result.output


def test_only_new_options_are_noted_as_unused(run):
    run("weight", *ADJUST, "--on", "age", "--cut", "age=q4", "--save-fit", "poll.fit")
    result = run("estimate", "poll.fit", "-y", "smoker", "--cut", "bmi=30")
    assert "Nothing here uses --cut bmi." in result.output


def test_a_command_has_no_subpopulation_but_its_own(run):
    asked = ["-y", "bmi", "--format", "csv"]
    run("estimate", *ADJUST, *asked, "--where", "age > 60", "--save-fit", "poll.fit")
    found = run("estimate", "poll.fit", *asked)
    assert_frame_equal(table_of(found), table_of(run("estimate", *ADJUST, *asked)))
    assert "subpopulation" not in found.output


def test_a_model_within_groups_is_refitted_and_keeps_what_it_learns(volunteers, population):
    fit = eh.adjust(volunteers, population, "education", "mrp", within="sex")
    fit.save_fit("empty.fit")
    loaded = eh.load("empty.fit", population)
    assert_frame_equal(loaded.estimate("bmi", "sex"), fit.estimate("bmi", "sex"))
    assert "convergence" in loaded.diagnostics()
    loaded.report("poll.html")
    loaded.differences("bmi", "sex")
    loaded.save_fit("poll.fit")
    assert_frame_equal(eh.load("poll.fit").differences("bmi", "sex"), fit.differences("bmi", "sex"))


def test_a_saved_estimate_is_made_again_when_its_multiplier_is_recoded(volunteers):
    sample = volunteers.head(300).with_columns(votes=(pl.col("age") > 50).cast(int))
    arguments = sample, "population.csv", "sex", "mrp"
    fit = eh.adjust(*arguments, multiply_by="votes")
    fit.estimate("systolic")
    fit.save_fit("voters.fit")
    recode = {"votes": {0: 1, 1: 0}}
    assert_frame_equal(
        eh.load("voters.fit", recode=recode).estimate("systolic"),
        eh.adjust(*arguments, multiply_by="votes", recode=recode).estimate("systolic"),
    )
