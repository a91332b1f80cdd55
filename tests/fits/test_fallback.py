"""A chooser that names a model, and a weighter for what the model cannot give."""

import io
import pickle

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand import plugin
from places import EXAMPLE

ON = "sex,health"
FITTED = []


class Noise(plugin.Predictor):
    chains = 2
    draws = 400

    def __init__(self, outcome, random):
        parts = np.array([values for _, values in outcome.parts()])
        self.parts = len(parts)
        self.noise = None if outcome.is_share else np.ones(self.draws)
        self.means = parts.mean(axis=1)[:, None] + random.normal(0, 0.01, (self.parts, self.draws))

    def predict(self, rows):
        return np.repeat(self.means[..., None], len(rows), axis=2)


class Flat(plugin.OutcomeModel):
    """Predicts the sample's mean for everyone, and fails on BMI."""

    name = "flat"

    def fit(self, problem, outcome, context):
        context.progress("warming up")
        FITTED.append(outcome.name)
        if outcome.name == "bmi":
            raise plugin.FitError("The chains are stuck.")
        return Noise(outcome, context.random)


class Both(plugin.Chooser):
    """The flat model, or else raked weights."""

    name = "both"
    needs = plugin.Need.MARGINS
    honours_bounds = True
    honours_households = True

    def choose(self, problem, context):
        return context.find(plugin.OutcomeModel, "flat")

    def fallback(self, problem, context):
        return context.find(plugin.Weighter, "rake")


class Plugin:
    @plugin.hookimpl
    def evenhand_outcome_models(self):
        return [Flat]

    @plugin.hookimpl
    def evenhand_choosers(self):
        return [Both]


@pytest.fixture(scope="module")
def engine():
    return eh.Engine([Plugin()])


@pytest.fixture(scope="module")
def sample(volunteers):
    rows = pl.int_range(pl.len())
    return volunteers.with_columns(
        one=1.0,
        bmi=pl.col("systolic") / 5,
        panel=pl.format("panel {}", rows % 3),
        home=rows // 2,
        blank=pl.when(rows % 9 > 0).then("systolic"),
    )


@pytest.fixture
def adjust(engine, sample, population):
    FITTED.clear()

    def adjust(method="both", given=sample, **shared):
        return engine.adjust(given, population, ON, method, **shared)

    return adjust


def as_both(table):
    return table.with_columns(method=pl.lit("both"))


@pytest.mark.parametrize("within", [None, "smoker"])
@pytest.mark.parametrize("stat", ["mean", "total"])
def test_means_and_totals_are_the_models_and_fit_no_weights(adjust, stat, within):
    fit = adjust(within=within)
    expected = adjust("flat", within=within).estimate("systolic,health", "sex", stat)
    assert fit.estimate("systolic,health", "sex", stat).equals(as_both(expected))
    assert fit.record().weights is None
    assert "convergence" in fit.diagnostics()
    assert "design-effect" not in fit.diagnostics()


@pytest.mark.parametrize("within", [None, "smoker"])
@pytest.mark.parametrize(
    "ask",
    [
        lambda fit: fit.estimate("systolic", "sex", "median"),
        lambda fit: fit.estimate("systolic", stat="sd"),
        lambda fit: fit.estimate("systolic", where="age > 50"),
        lambda fit: fit.estimate("systolic", standardize=eh.Margins({"diabetes": {0: 8, 1: 2}})),
        lambda fit: fit.estimate("blank", blanks="answered"),
        lambda fit: fit.estimate("one"),
        lambda fit: fit.estimate("systolic", "panel"),
        lambda fit: fit.differences("systolic", "sex", "total"),
        lambda fit: fit.regress("systolic ~ age"),
        lambda fit: fit.test("diabetes", "sex"),
        lambda fit: fit.survival("age", "diabetes", [60]),
    ],
)
def test_all_else_is_the_weighters_and_fits_no_model(adjust, ask, within):
    assert ask(adjust(within=within)).equals(ask(adjust("rake", within=within)))
    assert FITTED == []


def test_each_row_names_its_source_and_a_note_gives_the_reason(adjust):
    fit = adjust()
    table = fit.estimate("bmi,systolic,one", confidence=0.9)
    assert table["method"].to_list() == ["rake", "both", "rake"]
    assert FITTED == ["bmi", "systolic"]
    assert "both used rake weights for the mean of bmi: The chains are stuck." in fit.notes
    assert fit.draws("systolic").shape == (2, 200, 1)
    with pytest.raises(eh.UsageError, match="come from rake weights"):
        fit.draws("bmi")


def test_a_model_that_refuses_leaves_no_note_until_it_answers(adjust):
    fit = adjust()
    fit.estimate("bmi", "smoker")
    assert not any("includes it as a variable" in note for note in fit.notes)
    fit.estimate("systolic", "smoker")
    assert any("includes it as a variable" in note for note in fit.notes)


def test_whoever_takes_the_weights_is_told_that_means_will_differ(adjust):
    fit = adjust()
    fit.regress("systolic ~ age")
    fit.record()
    assert fit.notes == []
    assert fit.weighted_sample().equals(adjust("rake").weighted_sample())
    assert np.array_equal(fit.replicates.weights, adjust("rake").replicates.weights)
    assert "will differ from both's own, which come from flat" in fit.notes[0]


def test_a_benchmark_tests_the_weights_where_only_they_were_asked_for(adjust):
    fits = [adjust(name, benchmark={"systolic": 125}) for name in ("both", "rake")]
    assert np.array_equal(*(fit.weights for fit in fits))
    found, expected = (fit.diagnostics()["benchmarks"].table for fit in fits)
    assert found.equals(expected)


@pytest.mark.parametrize(
    "option",
    [{"trim": "p5,p95"}, {"bounds": (0.5, 4)}, {"variance": "bootstrap"}, {"replicates": 20}, {}],
)
def test_an_option_of_weights_has_its_effect_on_means_too(adjust, sample, option):
    given = sample if option else eh.Sample(sample, household="home")
    fit = adjust(given=given, **option)
    expected = adjust("rake", given, **option).estimate("systolic")
    assert fit.estimate("systolic").equals(as_both(expected))
    assert fit.notes[0].startswith("both used rake, since only weights can honour")


def test_a_crosstab_joins_a_models_groups_and_the_fewer_that_weights_have(adjust, sample):
    given = sample.filter(pl.col("health") != sample["health"].min())
    fit = adjust(given=given, unsampled="drop")
    table = fit.crosstab("one,systolic", "health").table
    for outcome in ("one", "systolic"):
        found = table.filter(outcome=outcome, by="health")
        expected = fit.estimate(outcome, "health")
        assert found.select("group", "estimate").rows() == expected["health", "estimate"].rows()
    assert table.select("group", "letter").n_unique() == table["group"].n_unique()


def test_a_later_step_starts_from_the_weights(engine, adjust, population):
    found, expected = (
        engine.adjust(adjust(name), population, "smoker").estimate("systolic")
        for name in ("both", "rake")
    )
    assert found.equals(expected)


def test_stacked_imputations_pool_each_side(adjust, sample):
    copies = [sample.with_columns(pl.col("systolic") + k, copy=k) for k in (1, 2)]
    stack = eh.Sample(pl.concat(copies), imputation_id="copy")
    fit = adjust(given=stack)
    assert fit.estimate("systolic").equals(as_both(adjust("flat", stack).estimate("systolic")))
    assert fit.record().weights is None
    raked = adjust("rake", stack)
    assert fit.estimate("bmi").equals(raked.estimate("bmi"))
    assert fit.regress("systolic ~ age").equals(raked.regress("systolic ~ age"))
    assert np.array_equal(fit.weights, raked.weights)


@pytest.mark.parametrize("within", [None, "smoker"])
def test_a_saved_fit_keeps_both_sides(engine, adjust, population, tmp_path, within):
    fit = adjust(within=within)
    fit.estimate("systolic", where="age > 50")
    means = fit.estimate("systolic")
    fit.save_fit(tmp_path / "first.fit")
    engine.load(tmp_path / "first.fit").save_fit(tmp_path / "both.fit")
    alone = engine.load(tmp_path / "both.fit")
    assert alone.estimate("systolic").equals(means)
    assert np.array_equal(alone.weights, fit.weights)
    assert alone.regress("systolic ~ age")["method"][0] == "rake"
    assert {"convergence", "design-effect"} <= alone.diagnostics().keys()
    assert alone.estimate("age")["method"][0] == "rake"
    assert any("needs the adjustment again" in note for note in alone.notes)
    alone.report(tmp_path / "page.html")
    again = engine.load(tmp_path / "both.fit", population)
    assert again.estimate("age").equals(fit.estimate("age"))
    assert np.array_equal(again.draws("age"), fit.draws("age"))


def test_the_report_says_what_came_from_weights_and_reruns_the_chooser(adjust, tmp_path):
    fit = adjust()
    fit.estimate("systolic", "panel")
    fit.estimate("age", stat="median")
    fit.regress("systolic ~ age")
    notes = fit.notes
    fit.report(tmp_path / "page.html")
    assert "rake weights for the mean of systolic by panel" in (tmp_path / "page.html").read_text()
    assert fit.provenance["method"] == "both"
    assert fit.notes == notes


@pytest.mark.parametrize("within", [None, "smoker"])
def test_check_passes_what_weights_answer_and_runs_no_sampler(engine, sample, population, within):
    FITTED.clear()
    asked = {"outcomes": "one,systolic", "formula": "systolic ~ age", "within": within}
    assert engine.check(sample, population, ON, "both", **asked).ok
    assert not engine.check(sample, population, ON, "flat", outcomes="one", within=within).ok
    assert FITTED == []


@pytest.mark.slow
def test_simulate_takes_slopes_from_the_weights(engine, population):
    plan = {"fractions": [0.05], "samples": 2, "slope": "age"}
    table = engine.simulate(population, ON, "systolic", "both,rake", **plan).table
    assert table["slope_mse"][0] == table["slope_mse"][1] > 0


@pytest.mark.slow
def test_auto_gives_weights_at_the_command_line(run):
    sides = [EXAMPLE / "volunteers.csv", "-p", EXAMPLE / "population.csv", "--on", "sex,age"]
    result = run("weight", *sides, "-m", "auto")
    assert result.stdout == run("weight", *sides, "-m", "kernel").stdout
    assert pl.read_csv(io.StringIO(result.stdout))["adjusted_weight"].std() > 0
    assert "will differ from auto's own" in result.stderr


def test_auto_pickles(volunteers, population):
    fit = eh.adjust(volunteers, population, ON, "auto")
    assert np.array_equal(pickle.loads(pickle.dumps(fit)).weights, fit.weights)
