"""Each wave is adjusted by itself, and nothing pools waves unasked."""

import io

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh

WAVES = ["Wave 8", "Wave 9", "Wave 10"]
SHARES = {"sex": {"f": 0.6, "m": 0.4}, "age": {"a": 0.3, "b": 0.3, "c": 0.4}}
MARGINS = eh.Margins(SHARES)
FIGURES = ["estimate", "se", "lower", "upper", "n", "effective_n"]


def people(count, random):
    sex = random.choice(["f", "m"], count)
    trait = 2 * (sex == "f") + random.normal(size=count)
    return pl.DataFrame({"sex": sex, "age": random.choice([*"abc"], count), "trait": trait})


def interviewed(rows, random):
    return rows.with_columns(
        y=pl.col("trait") + 0.5 * random.normal(size=rows.height),
        vote=pl.Series(random.choice([*"ABC"], rows.height)),
        w=pl.Series(random.uniform(1, 3, rows.height)),
    ).drop("trait")


@pytest.fixture(scope="module")
def poll():
    """The waves differ in size, and their rows are mixed."""
    random = np.random.default_rng(1)
    waves = random.choice(WAVES, 600, p=[0.2, 0.3, 0.5])
    return interviewed(people(600, random).with_columns(wave=waves), random)


@pytest.fixture(scope="module")
def panel():
    random = np.random.default_rng(2)
    rows = people(150, random).with_row_index("person")
    return interviewed(rows.join(pl.DataFrame({"wave": WAVES}), how="cross"), random)


@pytest.fixture(scope="module")
def frame():
    return people(3000, np.random.default_rng(3)).drop("trait")


def assert_same(table, expected, columns=FIGURES):
    assert_allclose(table.select(columns), expected.select(columns), rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"method": "poststratify"},
        {"method": "calibrate", "options": {"distance": "linear"}},
        {"method": "multilevel"},
        {"method": "logit", "options": {"select": "none"}},
        {"method": "none"},
        {"where": "age <> 'a'"},
        {"scale": "population"},
    ],
    ids=str,
)
@pytest.mark.parametrize("is_survey", [False, True])
def test_each_wave_is_as_it_would_be_alone(poll, frame, settings, is_survey):
    survey = eh.Population(frame.head(300).with_columns(pw=10.0), weight="pw")
    population = survey if is_survey else frame
    fit = eh.adjust(
        eh.Sample(poll, base_weight="w"), population, "sex,age", wave="wave", **settings
    )
    assert fit.wave == "wave"
    assert fit.estimate("y")["wave"].to_list() == WAVES
    for wave in WAVES:
        sample = eh.Sample(poll.filter(wave=wave), base_weight="w")
        alone = eh.adjust(sample, population, "sex,age", **settings)
        assert_allclose(fit.weights[poll["wave"] == wave], alone.weights, rtol=1e-6)
        assert_same(fit.estimate("vote", "sex").filter(wave=wave), alone.estimate("vote", "sex"))
        if settings.get("method") != "none":
            totals = fit.estimate("y", stat="total").filter(wave=wave)
            assert_same(totals, alone.estimate("y", stat="total"), ["estimate", "se"])


def test_each_wave_is_trimmed_about_its_own_mean(poll):
    fit = eh.adjust(eh.Sample(poll, base_weight="w"), MARGINS, wave="wave", trim="0.3,2")
    weights = fit.weighted_sample().group_by("wave").agg("adjusted_weight")["adjusted_weight"]
    assert_allclose([weights.list.max(), weights.list.mean()], [[2] * 3, [1] * 3], rtol=1e-5)


def own_targets(form):
    women = dict(zip(["wave 11", "WAVE 10", "wave 8", "wave 9"], [50, 70, 40, 55], strict=True))
    counts = {wave: {"f": 100 * own, "m": 100 * (100 - own)} for wave, own in women.items()}
    if form == "dict":
        return eh.Margins({wave: {"sex": own} for wave, own in counts.items()})
    rows = [(wave, *pair) for wave, own in counts.items() for pair in own.items()]
    cells = pl.DataFrame(rows, ["Wave", "sex", "count"], orient="row")
    if form == "cells":
        return eh.Population(cells, count="count")
    return eh.Margins(cells.rename({"sex": "level"}).with_columns(variable=pl.lit("sex")))


@pytest.mark.parametrize("form", ["dict", "file", "cells"])
def test_a_wave_may_have_targets_of_its_own(poll, form):
    fit = eh.adjust(poll, own_targets(form), "sex", wave="wave")
    assert_allclose(fit.estimate("sex").filter(level="f")["estimate"], [0.4, 0.55, 0.7])
    later = poll.with_columns(pl.col("wave").replace("Wave 8", "Wave 12"))
    with pytest.raises(eh.DataError, match=r"Wave 12.*has targets only for"):
        eh.adjust(later, own_targets(form), "sex", wave="wave")


def test_a_target_that_only_some_waves_have_is_told(poll):
    margins = dict.fromkeys(WAVES, SHARES) | {"Wave 8": {"sex": SHARES["sex"]}}
    assert "no age for 1 wave" in eh.adjust(poll, eh.Margins(margins), wave="wave").notes[0]


def test_a_change_is_the_later_wave_less_the_earlier(poll):
    fit = eh.adjust(poll, MARGINS, wave="wave", net={"vote": {"AB": "A+B"}})
    waves = fit.estimate("vote").filter(level="AB")
    changes = fit.changes("vote").filter(level="AB")
    assert changes.select("previous", "wave").rows() == [(*WAVES[:2],), (*WAVES[1:],)]
    assert_allclose(changes["difference"], np.diff(waves["estimate"]))
    assert_allclose(changes["se"], np.hypot(waves["se"][1:], waves["se"][:-1]))
    assert_allclose((changes["lower"] + changes["upper"]) / 2, changes["difference"])


@pytest.mark.parametrize("blanks", ["answered", "adjust"])
def test_a_wave_that_skipped_a_question_is_passed_over(poll, blanks):
    rows = poll.with_columns(y=pl.when(pl.col("wave") != "Wave 9").then("y"))
    fit = eh.adjust(rows, MARGINS, wave="wave", blanks=blanks)
    whole = eh.adjust(poll, MARGINS, wave="wave").estimate("y")
    assert fit.estimate("y")["estimate"].is_null().to_list() == [False, True, False]
    assert_same(fit.estimate("y")[[0, 2]], whole[[0, 2]])
    assert fit.changes("y").select("previous", "wave").rows() == [("Wave 8", "Wave 10")]


def test_an_average_needs_its_group_in_every_wave(poll):
    rows = poll.filter((pl.col("wave") != "Wave 8") | (pl.col("vote") != "A"))
    table = eh.adjust(rows, MARGINS, wave="wave", rolling=2).estimate("y", "vote")
    assert table.filter(pl.col("estimate").is_null()).select("wave", "vote").rows() == [
        ("Wave 9", "A"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("replicates", [None, 100])
def test_the_error_of_a_shared_survey_drops_out_of_a_change(poll, frame, replicates):
    rows = frame.head(100).with_columns(pw=30.0)
    surveyed, counted = (
        eh.adjust(poll, population, "sex", wave="wave", replicates=replicates)
        for population in (eh.Population(rows, weight="pw"), eh.Population(rows, count="pw"))
    )
    assert (surveyed.estimate("y")["se"] > 1.2 * counted.estimate("y")["se"]).all()
    assert_allclose(surveyed.changes("y")["se"], counted.changes("y")["se"], rtol=0.05)


def test_a_panel_is_found_where_its_ids_were_not_named(panel):
    named = eh.adjust(eh.Sample(panel, id="person"), MARGINS, wave="wave")
    found = eh.adjust(panel, MARGINS, wave="wave")
    unknown = eh.adjust(panel.drop("person"), MARGINS, wave="wave")
    assert "person" in found.notes[0]
    assert_same(found.changes("y"), named.changes("y"), ["se"])
    assert (named.changes("y")["se"] < 0.6 * unknown.changes("y")["se"]).all()


def test_row_numbers_that_start_again_are_no_panel(poll):
    rows = poll.sort("sex").with_columns(row=pl.int_range(pl.len()).over("wave"))
    assert not eh.adjust(rows, MARGINS, wave="wave").notes


def test_a_respondent_may_not_recur_within_a_wave(panel):
    with pytest.raises(eh.DataError, match="person repeats"):
        eh.adjust(eh.Sample(pl.concat([panel, panel[0]]), id="person"), MARGINS, wave="wave")


def test_a_rotating_panel_has_no_one_sampling_fraction(panel):
    sample = eh.Sample(panel[1:].with_columns(size=1000), id="person", fpc="size")
    with pytest.raises(eh.DataError, match="Only some of person recur"):
        eh.adjust(sample, MARGINS, wave="wave")


def test_a_model_is_fitted_to_each_wave(poll, frame, tmp_path):
    fit = eh.adjust(poll, frame, "sex,age", "gp", wave="wave")
    waves = fit.estimate("y", "sex")
    alone = eh.adjust(poll.filter(wave="Wave 8"), frame, "sex,age", "gp").estimate("y", "sex")
    assert_same(waves.filter(wave="Wave 8"), alone, ["estimate", "se"])
    women = waves.filter(sex="f")
    changes = fit.changes("y", "sex").filter(sex="f")
    assert_allclose(changes["se"], np.hypot(women["se"][1:], women["se"][:-1]))
    fit.save_fit(tmp_path / "model.fit")
    assert eh.load(tmp_path / "model.fit").estimate("y", "sex").equals(waves)


def test_models_of_a_panel_give_no_changes_so_auto_takes_them_from_weights(panel, frame):
    sample = eh.Sample(panel, id="person")
    with pytest.raises(eh.UsageError, match="share respondents"):
        eh.adjust(sample, frame, "sex,age", "gp", wave="wave").changes("y")
    auto = eh.adjust(sample, frame, "sex,age", "auto", wave="wave")
    weighted = eh.adjust(sample, frame, "sex,age", auto.sides.weighter, wave="wave")
    assert_same(auto.changes("y"), weighted.changes("y"), ["difference", "se"])


def test_imputations_pool_changes_and_averages(poll):
    stack = pl.concat(poll.with_columns(copy=number) for number in (1, 2))
    pooled, plain = (
        eh.adjust(sample, MARGINS, wave="wave", rolling=2)
        for sample in (eh.Sample(stack, imputation_id="copy"), poll)
    )
    assert_same(pooled.estimate("y"), plain.estimate("y"), ["estimate", "se"])
    assert_same(pooled.changes("y"), plain.changes("y"), ["difference", "se"])


def test_a_later_step_keeps_the_waves_apart(poll):
    first = eh.adjust(poll, eh.Margins({"age": SHARES["age"]}), wave="wave", replicates=20)
    second = eh.adjust(first, eh.Margins({"sex": SHARES["sex"]}))
    assert_allclose(second.estimate("sex").filter(level="f")["estimate"], [0.6] * 3)


def test_other_results_are_of_one_wave_or_name_the_waves(poll):
    fit = eh.adjust(poll, MARGINS, wave="wave")
    for pooled in (lambda: fit.regress("y ~ sex"), lambda: fit.test("y", "sex")):
        with pytest.raises(eh.UsageError, match="would pool the waves"):
            pooled()
    alone = eh.adjust(poll.filter(wave="Wave 9"), MARGINS).regress("y ~ sex")
    assert_same(fit.regress("y ~ sex", where="wave = 'Wave 9'"), alone, ["estimate", "se"])
    assert fit.regress("y ~ sex + wave")["term"].to_list()[2:] == [
        "wave[T.Wave 9]",
        "wave[T.Wave 10]",
    ]
    assert fit.test("vote", "wave")["n"].item() == poll.height
    assert fit.differences("y", "sex")["group"].to_list() == [f"{wave}:f" for wave in WAVES]


def test_a_benchmark_is_held_against_the_latest_wave(poll):
    fit = eh.adjust(poll, MARGINS, wave="wave", benchmark={"y": 1.0})
    found = fit.diagnostics()["benchmarks"].table
    assert found["estimate"].item() == fit.estimate("y")["estimate"].last()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wave": None, "rolling": 2}, "needs wave"),
        ({"within": "sex"}, "cannot split a wave"),
        ({"on": "wave:sex"}, "no adjustment variable"),
        ({"rolling": 4}, "3 waves, too few"),
        ({"wave": "vote"}, "do not show which came first"),
        ({"recode": {"wave": {"Wave 8": None}}}, "belong to no wave"),
    ],
)
def test_what_cannot_be_done_is_refused(poll, settings, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.adjust(poll, MARGINS, **{"wave": "wave"} | settings).estimate("y")


def test_a_job_repeats_the_changes_of_rolling_averages(poll, frame, run):
    poll.write_csv("poll.csv")
    frame.write_csv("frame.csv")
    command = "estimate poll.csv -p frame.csv --on sex,age -y y --wave wave --rolling 2"
    typed = run(*command.split(), "--contrast", "change", "--format", "csv", "--save-job", "a.toml")
    expected = eh.adjust(poll, frame, "sex,age", wave="wave", rolling=2).changes("y")
    assert_same(pl.read_csv(io.StringIO(typed.stdout)), expected, ["difference", "se", "p_value"])
    assert run("run", "a.toml").stdout == typed.stdout


@pytest.mark.parametrize("rolling", [None, 2])
def test_a_crosstab_has_the_waves_as_columns(poll, rolling):
    fit = eh.adjust(poll, MARGINS, wave="wave", rolling=rolling)
    table = fit.crosstab("y", "sex,wave").table
    assert table["by"].unique(maintain_order=True).to_list() == ["wave", "wave:sex"]
    waves = table.filter(by="wave")
    assert waves["group"].to_list() == WAVES[bool(rolling) :]
    assert_same(waves, fit.estimate("y"))
    assert_allclose(waves["weighted_n"], waves["n"])


def test_a_turnout_probability_leaves_the_waves_apart(poll):
    rows = poll.with_columns(turnout=pl.col("w") / 3)
    fit = eh.adjust(rows, MARGINS, wave="wave", multiply_by="turnout")
    alone = eh.adjust(rows.filter(wave="Wave 9"), MARGINS, multiply_by="turnout")
    assert_same(fit.estimate("vote").filter(wave="Wave 9"), alone.estimate("vote"))
    assert_allclose(fit.weights[rows["wave"] == "Wave 9"], alone.weights)


def test_a_crosstab_has_the_latest_wave_by_its_groups_and_a_trend(poll):
    fit = eh.adjust(poll, MARGINS, wave="wave")
    early = {"outcome": "y", "where": "wave = 'Wave 8'"}
    found = fit.crosstab("vote", "age", tables=[early])
    assert found.columns["group"].to_list() == ["All", "a", "b", "c"]
    assert found.banner.groupings[0][0] == "Wave 10"
    assert found.trend.columns["group"].to_list() == WAVES
    assert [len(banner.tables) for banner in found.banners] == [1, 2]
    alone = eh.adjust(poll.filter(wave="Wave 10"), MARGINS).crosstab("vote", "age")
    for line, expected in zip(found.tables[0].lines, alone.tables[0].lines, strict=True):
        assert line.values == pytest.approx(expected.values)
        assert line.marks == expected.marks
    assert fit.crosstab("y", "age", where="wave <> 'Wave 10'").banner.groupings[0][0] == "Wave 9"
    assert fit.crosstab("y", "wave:age").columns.height == 3 + 9


def test_the_latest_of_numbered_waves_heads_a_crosstab(poll):
    rows = poll.with_columns(pl.col("wave").str.slice(5).cast(int))
    found = eh.adjust(rows, MARGINS, wave="wave").crosstab("y", "sex")
    assert [heading for heading, _ in found.banner.groupings] == ["10", "sex"]
    assert found.columns["group"].to_list() == ["All", "f", "m"]


def test_a_crosstab_says_what_was_adjusted_also_once_saved(volunteers, population, tmp_path):
    sample = volunteers.with_columns(wave=pl.int_range(pl.len()) % 2)
    fit = eh.adjust(sample, population, "sex,health", wave="wave")
    fit.save_fit(tmp_path / "tracker.fit")
    for own in (fit, eh.load(tmp_path / "tracker.fit")):
        (about,) = own.crosstab("smoker").banner.about
        assert about.startswith("1,190 respondents, adjusted to the population on sex")
        assert "health" in about
    (about,) = eh.adjust(volunteers, population, "sex", "none").crosstab("smoker").banner.about
    assert "with no adjustment" in about


def test_waves_of_very_different_populations_have_totals(poll):
    sizes = dict(zip(WAVES, [9000, 9000, 1000], strict=True))
    rows = [(wave, "sex", sex, size / 2) for wave, size in sizes.items() for sex in "fm"]
    margins = pl.DataFrame(rows, ["wave", "variable", "level", "count"], orient="row")
    fit = eh.adjust(poll, eh.Margins(margins), wave="wave")
    assert_allclose(
        fit.estimate("sex", stat="total").filter(level="f")["estimate"], [4500, 4500, 500]
    )


def test_a_crosstab_names_a_variable_with_a_colon_whole(poll, frame):
    sample, population = (own.rename({"sex": "Q1: sex"}) for own in (poll, frame))
    (about,) = eh.adjust(sample, population, ["Q1: sex"], wave="wave").crosstab("vote").banner.about
    assert "on Q1: sex (" in about
