"""A model's prediction for each row of the population."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
from elections import PARTIES, country
from evenhand.fits.predictions import delivery, known_rows

LAND = country()
TREES = {"draws": 40, "warmup": 40, "trees": 10}
MRP = {"draws": 200}
ON = "sex,education,age"


def averaged(table, name, by=(), weight="n"):
    weights = pl.col(weight) * pl.col(name).is_not_null()
    mean = (pl.col(name) * weights).sum() / weights.sum()
    found = table.group_by(by, maintain_order=True).agg(mean) if by else table.select(mean)
    return found.sort(by)[name].to_numpy() if by else found.item()


@pytest.fixture(scope="module")
def frame(population):
    return population.head(800).with_columns(n=1.0).rename({"n": "one"})


def test_a_linear_model_predicts_as_least_squares_does(volunteers, frame):
    fit = eh.adjust(volunteers, frame, "sex,age", "sklearn", replicates=5)
    found = fit.predict("systolic")

    def design(rows):
        return np.column_stack([np.ones(len(rows)), rows["sex"] == "Male", rows["age"]])

    slopes = np.linalg.lstsq(design(volunteers), volunteers["systolic"].to_numpy())[0]
    assert_frame_equal(found.drop("systolic_predicted"), frame)
    assert found["systolic_predicted"].to_numpy() == pytest.approx(design(frame) @ slopes)
    assert found["systolic_predicted"].mean() == pytest.approx(
        fit.estimate("systolic")["estimate"].item()
    )


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("bart", TREES),
        ("sbart", TREES),
        ("bart-p", TREES | {"propensity_model": "sklearn"}),
        ("gp", {}),
        ("ensemble", {f"first.{name}": value for name, value in TREES.items()}),
    ],
)
def test_predictions_average_to_the_estimate(volunteers, frame, method, options):
    fit = eh.adjust(volunteers.head(300), frame, ON, method, options)
    found = fit.predict(["systolic", "health"], columns="id")
    assert found["id"].equals(frame["id"])
    for row in fit.estimate(["systolic", "health"]).iter_rows(named=True):
        name = "_".join(filter(None, [row["outcome"], row["level"], "predicted"]))
        assert found[name].mean() == pytest.approx(row["estimate"], abs=0.3 * row["se"])
    shares = found.select(pl.sum_horizontal("^health_.*_predicted$")).to_series()
    assert shares.to_numpy() == pytest.approx(1, abs=1e-4)


def test_a_cell_gets_the_mean_spread_and_interval_of_its_own_draws():
    cells = LAND.cells.filter(age="old").sort("district").with_columns(pl.col("n") + 0.5)
    poll = LAND.poll.with_columns(size=1e9 + pl.col("red"))
    fit = eh.adjust(poll, eh.Population(cells, count="n"), "district", "mrp", MRP)
    draws = fit.draws("red", "district").reshape(-1, len(cells))
    found = fit.predict(["red", "size"], interval=0.8)
    lower, upper = np.quantile(draws, [0.1, 0.9], axis=0)
    expected = {"predicted": draws.mean(0), "sd": draws.std(0), "lower": lower, "upper": upper}
    for statistic, values in expected.items():
        assert found[f"red_{statistic}"].to_numpy() == pytest.approx(values, abs=1e-5)
    # Single precision has no room for this outcome.
    assert found["size_predicted"].to_numpy() - 1e9 == pytest.approx(draws.mean(0), abs=0.1)
    assert found["size_sd"].to_numpy() == pytest.approx(draws.std(0), rel=0.5)


def test_an_ensemble_is_as_unsure_of_a_cell_as_its_estimate_is():
    cells = LAND.cells.filter(age="old").sort("district").with_columns(pl.col("n") + 0.5)
    options = {"first": "mrp", "first.draws": 200}
    fit = eh.adjust(LAND.poll, eh.Population(cells, count="n"), "district", "ensemble", options)
    estimates = fit.estimate("red", "district")
    found = fit.predict("red", interval=0.95)
    assert found["red_sd"].to_numpy() == pytest.approx(estimates["se"].to_numpy(), rel=0.05)
    assert found["red_lower"].to_numpy() == pytest.approx(estimates["lower"].to_numpy(), abs=1e-5)


def test_auto_predicts_with_its_model_and_never_with_its_weights():
    fit = LAND.fit("auto", on="age")
    estimate = fit.estimate("red")
    assert averaged(fit.predict("red"), "red_predicted") == pytest.approx(
        estimate["estimate"].item(), abs=0.2 * estimate["se"].item()
    )
    with pytest.raises(eh.UsageError, match="subpopulation"):
        LAND.fit("auto", on="age", where="week = 1").predict("red")


@pytest.mark.slow
def test_extension_shift_and_turnout_carry_through_to_the_rows():
    random = np.random.default_rng(0)
    red = LAND.poll["red"].to_numpy()
    poll = LAND.poll.with_columns(
        past=np.where(random.random(len(red)) < 0.2 + 0.6 * red, "Red", "Blue"),
        votes=(random.random(len(red)) < 0.5 + 0.3 * red).astype(int),
    )
    areas = pl.DataFrame({"district": LAND.cells["district"].unique().sort()})
    areas = areas.with_columns(past_Red=np.linspace(0.2, 0.7, 12), result=np.linspace(0.6, 0.3, 12))
    options = MRP | {"areas": areas.drop("result"), "extend": "past", "shift": "past"}
    table = LAND.fit(options=options, poll=poll).predict("past")
    assert averaged(table, "past_Red_predicted", ["district"]) == pytest.approx(
        areas["past_Red"].to_numpy(), abs=1e-4
    )

    def by_district(options):
        fit = LAND.fit(options=options, poll=poll, multiply_by="votes")
        table = fit.predict("red").with_columns(voters=pl.col("n") * pl.col("votes_predicted"))
        return fit, table, averaged(table, "red_predicted", ["district"], "voters")

    fit, table, shares = by_district(options)
    assert shares == pytest.approx(fit.draws("red", "district").mean(axis=(0, 1)), abs=0.004)
    votes = (table["voters"] * table["red_predicted"]).sum()
    assert votes == pytest.approx(fit.estimate("red", stat="total")["estimate"].item(), rel=0.01)
    *_, shares = by_district(options | {"areas": areas, "shift": "past,red:result"})
    assert shares == pytest.approx(areas["result"].to_numpy(), abs=1e-4)


TRACKERS = [("sklearn", {}, {"replicates": 5}), ("mrp", MRP | {"model": "~ rw(week)"}, {})]


@pytest.mark.parametrize(("method", "options", "settings"), TRACKERS, ids=["apart", "pooled"])
@pytest.mark.parametrize("has_waves", [False, True])
def test_each_wave_has_its_own_predictions(method, options, settings, has_waves):
    poll = LAND.poll.with_columns(
        red=pl.col("red") * ((pl.col("week") == 1) | (pl.col("age") == "old"))
    )
    cells = LAND.cells.join(
        pl.DataFrame({"week": [1, 2]}), how="cross", maintain_order="left_right"
    )
    population = eh.Population(cells if has_waves else LAND.cells, count="n")
    fit = eh.adjust(poll, population, "age", method, options, wave="week", **settings)
    found = fit.predict("red")
    assert_frame_equal(found.select(cells.columns), cells)
    estimates = fit.estimate("red")["estimate"].to_numpy()
    assert estimates[0] - estimates[1] > 0.1
    assert averaged(found, "red_predicted", ["week"]) == pytest.approx(estimates, abs=0.004)


def test_each_group_of_within_has_its_own_model(volunteers, frame):
    fit = eh.adjust(volunteers, frame, "age", "sklearn", within="sex", replicates=5)
    found = fit.predict("systolic")
    for sex in ("Female", "Male"):
        own = volunteers.filter(sex=sex)
        line = np.polyfit(own["age"], own["systolic"], 1)
        rows = found.filter(sex=sex)
        assert rows["systolic_predicted"].to_numpy() == pytest.approx(np.polyval(line, rows["age"]))


@pytest.mark.parametrize("within", [None, "district"])
def test_dropped_rows_are_blank_and_those_outside_the_condition_are_absent(within):
    fit = LAND.fit(
        "sklearn",
        on="age" if within else "district,age",
        poll=LAND.poll.filter(pl.col("district") > "D02", pl.col("age") != "young"),
        within=within,
        unsampled="drop",
        population_where="age <> 'young'",
        replicates=5,
    )
    found = fit.predict("red")
    assert_frame_equal(found.drop("red_predicted"), LAND.cells.filter(pl.col("age") != "young"))
    assert found["red_predicted"].is_null().to_list() == (found["district"] <= "D02").to_list()
    assert averaged(found, "red_predicted") == pytest.approx(fit.estimate("red")["estimate"].item())


def test_an_empty_cell_is_predicted_unless_its_level_is_unknown():
    extra = pl.DataFrame({"district": ["D03", "D99"], "age": ["old", "old"], "n": [0, 0]})
    fit = eh.adjust(
        LAND.poll,
        eh.Population(pl.concat([LAND.cells, extra]), count="n"),
        "district,age",
        "mrp",
        MRP,
    )
    found = fit.predict("red")
    assert found["red_predicted"].tail(2).to_list() == [found["red_predicted"][8], None]


def test_bands_in_the_table_stay_as_they_are(volunteers):
    cells = pl.DataFrame({"age": ["18-49", "50+"], "n": [6000, 4000]})
    population = eh.Population(cells, count="n")
    fit = eh.adjust(volunteers, population, "age", "sklearn", cut={"age": [50]}, replicates=5)
    found = fit.predict("systolic")
    means = volunteers.group_by(pl.col("age") >= 50).agg(pl.col("systolic").mean()).sort("age")
    assert_frame_equal(found.drop("systolic_predicted"), cells)
    assert found["systolic_predicted"].to_list() == pytest.approx(means["systolic"].to_list())


@pytest.mark.parametrize("remembered", [0, 50, 10_000])
def test_the_size_of_a_batch_changes_nothing(monkeypatch, remembered):
    cells = pl.concat([LAND.cells, LAND.cells.reverse()]).with_row_index()
    fit = eh.adjust(LAND.poll, eh.Population(cells, count="n"), "district,age", "gp", wave="week")
    whole = fit.predict("vote")
    assert [name for name in whole.columns if name.endswith("_sd")] == [
        f"vote_{party}_sd" for party in PARTIES
    ]
    monkeypatch.setattr(delivery, "BATCH_ROWS", 40)
    monkeypatch.setattr(known_rows, "_NUMBERS_KEPT", remembered)
    assert_frame_equal(fit.predict("vote"), whole, abs_tol=1e-6)


def test_a_link_and_a_design_are_said_to_move_the_estimate(volunteers, population):
    def notes(sample):
        fit = eh.adjust(sample, population, "sex", "mrp", MRP)
        fit.predict("systolic")
        return " ".join(fit.notes)

    assert "own answers" in notes(eh.Sample(volunteers, link="id"))
    assert "design" in notes(eh.Sample(volunteers, base_weight="age"))
    assert "predictions" not in notes(volunteers)


@pytest.mark.parametrize(
    ("method", "settings", "keywords", "message"),
    [
        ("rake", {}, {}, "not the mean of one model's predictions"),
        ("doubly-robust", {}, {}, "not the mean of one model's predictions"),
        ("mrp-margins", {}, {}, "not the mean of one model's predictions"),
        ("mrp", {"wave": "week", "rolling": 2}, {}, "no rolling average"),
        ("mrp", {}, {"interval": 95}, "between 0 and 1"),
        ("sklearn", {"replicates": 5}, {"interval": 0.9}, "no posterior draws"),
        ("sklearn", {"replicates": 5}, {"native": True}, "such as Spark"),
    ],
)
def test_what_cannot_be_predicted_is_refused(method, settings, keywords, message):
    with pytest.raises(eh.UsageError, match=message):
        LAND.fit(method, on="age", **settings).predict("red", **keywords)


def test_margins_have_no_rows():
    margins = eh.Margins({"age": {"young": 0.3, "middle": 0.3, "old": 0.4}})
    with pytest.raises(eh.UsageError, match="Margins have no rows"):
        eh.adjust(LAND.poll, margins, "age", "mrp").predict("red")


def test_a_column_of_the_population_is_never_overwritten():
    cells = eh.Population(LAND.cells.with_columns(Red_Predicted=pl.lit("mine")), count="n")
    fit = eh.adjust(LAND.poll, cells, "age", "sklearn", replicates=5)
    with pytest.raises(eh.UsageError, match="already has 'Red_Predicted'"):
        fit.predict("red")
    assert fit.predict("red", columns="district").columns == ["district", "red_predicted"]
