import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
from elections import PARTIES, country

LAND = country()
VOTES = {f"D{own + 1:02}": 2 * own + 1 for own in range(12)}
SHORT = {"draws": 200}


@pytest.fixture(scope="module")
def fit():
    return LAND.fit(options=SHORT)


def figures(table, statistic, column="estimate"):
    return table.filter(statistic=statistic)[column].to_numpy()


def test_every_figure_follows_from_the_draws(fit):
    table = fit.seats("vote", "district", seats=VOTES, cannot_win="other")
    draws = fit.draws("vote", "district").reshape(-1, 4, 12)
    shares = np.delete(draws, PARTIES.index("Other"), axis=1)
    leads = np.stack(
        [shares[:, own] - np.delete(shares, own, axis=1).max(axis=1) for own in range(3)], axis=1
    )
    won = (leads > 0) @ np.array(list(VOTES.values()))
    assert figures(table, "share") == pytest.approx(fit.estimate("vote", "district")["estimate"])
    for column, share in {"estimate": 0.5, "lower": 0.025, "upper": 0.975}.items():
        expected = np.quantile(leads, share, axis=0).ravel()
        assert figures(table, "lead", column) == pytest.approx(expected, abs=0.01)
        ends = figures(table, "seats", column)
        assert ((won < ends).mean(axis=0) <= share + 1e-9).all()
        assert ((won <= ends).mean(axis=0) >= share - 1e-9).all()
    assert figures(table, "chance_of_winning") == pytest.approx((leads > 0).mean(axis=0).ravel())
    assert figures(table, "expected_seats") == pytest.approx(won.mean(axis=0))
    assert figures(table, "chance_of_majority") == pytest.approx((won > 72).mean(axis=0))
    most = [(won[:, own] > np.delete(won, own, axis=1).max(axis=1)).mean() for own in range(3)]
    assert figures(table, "chance_of_most_seats") == pytest.approx(most)
    counts = table.filter(statistic="chance_of_count", level="Red")
    assert counts["estimate"].sum() == pytest.approx(1)
    expected = [(won[:, 2] == count).mean() for count in counts["seats"]]
    assert counts["estimate"].to_list() == pytest.approx(expected)
    assert table.filter(level="Other")["statistic"].unique().to_list() == ["share"]


def test_a_yes_or_no_outcome_has_two_sides_in_every_area(fit):
    table = fit.seats("red", "district")
    yes, no = figures(table, "share").reshape(2, 12)
    assert yes + no == pytest.approx(1)
    assert figures(table, "lead")[:12] == pytest.approx(yes - no, abs=0.005)
    assert figures(table, "expected_seats").sum() == pytest.approx(12)
    assert table.filter(district="D01")["n"].to_list() == [0] * 6


@pytest.mark.parametrize("method", ["gp", "auto"])
def test_any_model_with_draws_gives_seats(method):
    other = LAND.fit(method)
    table = other.seats("red", "district")
    wins = other.draws("red", "district") > 0.5
    assert figures(table, "chance_of_winning")[:12] == pytest.approx(wins.mean(axis=(0, 1)))


@pytest.mark.parametrize("model", [{}, {"model": "~ age + (1|district) + (1|week)"}])
def test_each_wave_has_its_own_seats(model):
    poll = LAND.poll.with_columns(
        red=pl.col("red") * ((pl.col("week") == 1) | (pl.col("age") == "old"))
    )
    tracker = LAND.fit(options=SHORT | model, poll=poll, wave="week")
    assert bool(tracker.groups) != bool(model)
    table = tracker.seats("red", "district")
    for week in (1, 2):
        own = table.filter(week=week, level="1")
        assert own.filter(statistic="seats")["n"].item() == 450
        lead = 2 * figures(own, "share") - 1
        assert figures(own, "lead") == pytest.approx(lead, abs=0.005)


def test_turnout_reaches_the_seats_of_a_saved_fit(tmp_path):
    LAND.cells.write_csv(tmp_path / "cells.csv")
    poll = LAND.poll.with_columns(voted=pl.col("red") | (pl.col("week") == 1).cast(int))
    cells = eh.Population(tmp_path / "cells.csv", count="n")
    everyone = eh.adjust(poll, cells, "district,age", "mrp", SHORT)
    before = figures(everyone.seats("red", "district"), "lead")[:12]
    everyone.save_fit(tmp_path / "poll.fit")
    table = eh.load(tmp_path / "poll.fit", multiply_by="voted").seats("red", "district")
    leads = figures(table, "lead")[:12]
    assert leads == pytest.approx(2 * figures(table, "share")[:12] - 1, abs=0.005)
    assert leads.mean() > before.mean() + 0.15


def test_a_questions_own_lead_changes_no_seat(fit):
    with_lead = LAND.fit(options=SHORT, lead={"vote": {"Gap": "Red-Blue"}})
    assert_frame_equal(with_lead.seats("vote", "district"), fit.seats("vote", "district"))


def test_groups_that_were_fitted_apart_share_one_count():
    apart = LAND.fit(options=SHORT, on="district", within="age")
    wins = (apart.draws("red", "district") > 0.5).sum(axis=2)
    assert figures(apart.seats("red", "district"), "expected_seats")[0] == pytest.approx(
        wins.mean()
    )


@pytest.mark.slow
def test_the_chances_are_calibrated_and_the_intervals_cover():
    chances, results, covered = [], [], []
    for seed in range(1, 21):
        land = country(seed, districts=20, respondents=600)
        table = land.fit(options=SHORT, confidence=0.8).seats("red", "district").filter(level="1")
        lower, upper = table.filter(statistic="seats").select("lower", "upper").row(0)
        covered.append(lower <= (land.red > 0.5).sum() <= upper)
        chances += [*figures(table, "chance_of_winning")]
        results += list(land.red > 0.5)
    assert np.mean(covered) >= 0.7
    favoured = np.maximum(chances, 1 - np.array(chances))
    is_right = (np.array(chances) > 0.5) == results
    for band in (favoured < 0.85, favoured >= 0.85):
        assert is_right[band].mean() == pytest.approx(favoured[band].mean(), abs=0.07)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"seats": {"D01": 3}}, "no seats for district D02"),
        ({"seats": VOTES | {"D99": 1}}, "seats for D99, where the population has nobody"),
        ({"seats": VOTES | {"D01": 1.5}}, "no whole number"),
        ({"seats": VOTES | {"d01": 1}}, "twice"),
        ({"seats": dict.fromkeys(VOTES, 0)}, "no area a seat"),
        ({"seats": {"district": ["D01"], "a": [1], "b": [2]}}, "which column"),
        ({"cannot_win": "Purple"}, "no level 'Purple'"),
        ({"cannot_win": ["Other,Green", "Blue"]}, "two levels"),
    ],
)
def test_faulty_rules_are_refused(fit, rules, message):
    with pytest.raises(eh.EvenhandError, match=message):
        fit.seats("vote", "district", **rules)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("rake", {"on": "age"}, "joint draws"),
        ("doubly-robust", {"on": "age", "unsampled": "drop"}, "joint draws"),
        ("mrp", {"merge_below": 5}, "merged"),
        ("mrp", {"wave": "week", "rolling": 2}, "no rolling average"),
        ("mrp", {"unsampled": "drop"}, "no estimate for D01"),
    ],
)
def test_a_fit_that_cannot_count_seats_says_why(method, settings, message):
    with pytest.raises(eh.EvenhandError, match=message):
        LAND.fit(method, **settings).seats("red", "district")


def test_stacked_imputations_are_refused():
    stack = pl.concat(LAND.poll.with_columns(copy=own) for own in (1, 2))
    with pytest.raises(eh.UsageError, match="Rubin"):
        LAND.fit(poll=eh.Sample(stack, imputation_id="copy")).seats("red", "district")


def test_a_number_has_no_winner(fit):
    with pytest.raises(eh.UsageError, match="categorical"):
        fit.seats("week", "district")


def test_the_report_shows_an_area_with_no_respondent_and_withholds_one_with_two():
    own = LAND.fit(options=SHORT)
    own.seats("red", "district")
    charts = own.charts()
    *shown, withheld = charts["red-leads"].marks
    assert (withheld.label, withheld.estimate) == ("D02", None)
    assert "D01" in [mark.label for mark in shown]
    leads = [mark.estimate for mark in shown]
    assert leads == sorted(leads, reverse=True)
    assert sum(charts["red-seats-1"].chances.values()) == pytest.approx(1)


@pytest.mark.slow
def test_a_command_its_job_and_its_saved_fit_agree(run, tmp_path):
    LAND.poll.write_csv("poll.csv")
    LAND.cells.write_csv("cells.csv")
    pl.DataFrame({"District": list(VOTES), "votes": VOTES.values()}).write_csv("votes.csv")
    question = ["-y", "vote", "--by", "district", "--seats", "votes.csv", "--cannot-win", "Other"]
    sides = ["poll.csv", "-p", "cells.csv", "--population-count", "n", "--on", "age"]
    saving = ["--save-job", "job.toml", "--save-fit", "poll.fit", "--report", "page.html"]
    first = run("seats", *sides, "--set", "draws=200", *question, *saving)
    assert "144 seats, 73 for a majority" in first.stdout
    assert re.search(r"D01 +0 +1 .* pts", first.stdout)
    assert "Seats for Red" in (tmp_path / "page.html").read_text()
    assert run("run", "job.toml", "-o", "job.csv").exit_code == 0
    assert run("seats", "poll.fit", *question, "-o", "saved.csv").exit_code == 0
    assert_frame_equal(pl.read_csv("job.csv"), pl.read_csv("saved.csv"))
    assert run("seats", "poll.fit", *question, "-o", "votes.csv").exit_code == 2
