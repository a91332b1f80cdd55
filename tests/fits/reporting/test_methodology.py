"""The cover, the margin of error and the methodology statement say what the fit did."""

import datetime
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats

import evenhand as eh
from polls import MARGINS, frame, poll


def raked(sample=None, **settings):
    return eh.adjust(poll() if sample is None else sample, eh.Margins(MARGINS), **settings)


@pytest.mark.parametrize(("confidence", "z"), [(0.95, 1.959964), (0.9, 1.644854)])
def test_the_margin_of_error_has_kishs_design_effect(report, confidence, z):
    fit = raked(confidence=confidence)
    effect = 1 + fit.weights.var() / fit.weights.mean() ** 2
    text = report(fit, sampling="probability")
    assert f"Margin of error ±{100 * z * np.sqrt(effect * 0.25 / 600):.1f} points" in text
    assert f"design effect of {effect:.2f}, by Kish" in text
    assert "opted in" not in text


def test_a_subpopulation_has_its_own_margin(report):
    fit = raked(where="age = 'young'")
    weights = fit.weights[poll()["age"] == "young"]
    margin = 98 * np.sqrt(np.square(weights).sum()) / weights.sum()
    assert f"for the subpopulation is ±{margin:.1f} points" in report(fit)


def test_clusters_widen_the_margin_to_that_of_the_estimates(report):
    fit = raked(eh.Sample(poll(), cluster="area"))
    assert "so no margin of error is drawn from it" in report(fit)
    row = fit.estimate("vote").row(0, named=True)
    margin = float(re.search(r"is ±([\d.]+) points", report(fit))[1])
    assert margin == pytest.approx(50 * (row["upper"] - row["lower"]), rel=0.08)
    assert margin > 2 * 98 / np.sqrt(600)


def test_an_opt_in_sample_gets_a_modelled_margin_with_its_assumption(report):
    text = report(raked(), sampling="opt-in")
    assert "Modelled margin of error ±" in text
    assert "no margin of sampling error in the strict sense" in text
    assert "If respondents opted in" in report(raked())


def test_it_names_the_method_variables_targets_and_limits(report, tmp_path):
    frame().write_csv(path := tmp_path / "census.csv")
    fit = eh.adjust(poll(), path, "sex:age", trim="0.3,")
    text = report(fit)
    assert "weighted by raking (iterative proportional fitting), using sex by age." in text
    assert "The targets come from a list of the population (census.csv)." in text
    assert "trimmed at 0.3 times their mean." in text
    assert "matches the population's share of every level" in text
    assert "come from the 2020 census." in report(fit, targets_source="the 2020 census")


@pytest.mark.parametrize("settings", [{"method": "kernel"}, {"trim": "p10,p70"}])
def test_targets_that_are_nearly_met_are_not_called_met(report, settings):
    fit = raked(**settings)
    sample = poll().with_columns(weight=fit.weights / fit.weights.sum())
    gap = max(
        abs(share - MARGINS[name][level])
        for name in MARGINS
        for level, share in sample.group_by(name).agg(pl.col("weight").sum()).rows()
    )
    assert f"exactly: the largest gap is {100 * gap:.2f} percentage points" in report(fit)


@pytest.mark.slow
def test_a_model_claims_no_weights_and_no_single_margin(report):
    fit = eh.adjust(poll(), frame(), "sex,age", "sklearn")
    fit.estimate("vote")
    text = report(fit)
    assert "The estimates come from a machine-learning model's" in text
    assert "were weighted by" not in text
    assert "±" not in text


def test_auto_says_which_estimates_came_from_which_side(report):
    fit = eh.adjust(poll(), frame(), "sex,age", "auto")
    fit.estimate("spend", stat="quantile:0.5")
    text = report(fit)
    assert "weighted by kernel balancing" in text
    assert "Modelling" not in text
    fit.estimate("spend")
    text = report(fit)
    assert "The estimates come from an even mixture of two models'" in text
    assert "exceptions come from the weights: the quantile:0.5 of spend." in text
    assert "±" not in text


def test_a_saved_fit_has_the_same_statement(report, tmp_path):
    fit = raked()
    fit.save_fit(tmp_path / "p.fit")
    statements = [
        report(own).partition("Methodology")[2].partition("Technical")[0]
        for own in (fit, eh.load(tmp_path / "p.fit"))
    ]
    assert statements[0] == statements[1]
    assert "The data were not weighted." in report(eh.adjust(poll(), method="none"))


@pytest.mark.parametrize(
    ("days", "span"),
    [
        (["2024-03-09 23:59:00", "2024-03-02"], "2 to 9 March 2024"),
        (
            [datetime.date(2023, 12, 30), datetime.date(2024, 1, 2)],
            "30 December 2023 to 2 January 2024",
        ),
    ],
)
def test_field_dates_come_from_a_column(report, days, span):
    fit = raked(poll().with_columns(day=pl.Series(days * 300)))
    assert f"Field dates {span}" in report(fit, date_column="day")


def test_dates_that_could_be_read_two_ways_are_refused(report):
    with pytest.raises(eh.DataError, match="must hold dates"):
        report(raked(poll().with_columns(day=pl.lit("03/04/2024"))), date_column="day")


def test_a_question_shows_its_wording_its_nets_and_its_mean(report):
    net = {"rating": {"Good": "3+4"}}
    fit = raked(question={"rating": "How good is it?"}, net=net, mean={"rating": "1..4"})
    *_, good, mean = fit.estimate("rating")["estimate"]
    topline = report(fit).partition("What to distrust")[0]
    assert f"Good (net) {good:.1%}" in topline
    assert f"How good is it? (mean score) {mean:.3f}" in topline


def test_a_tables_own_title_and_base_stand_for_its_condition(report):
    fit = raked()
    table = {"outcome": "vote", "where": "age = 'old'", "base": "The old", "title": "Who?"}
    share = fit.crosstab(tables=[table]).table["estimate"][0]
    topline = report(fit).partition("What to distrust")[0]
    assert "Who? (Base: The old)" in topline
    assert f"Ada {share:.1%}" in topline


def test_turnout_counts_in_the_margin(report):
    turnout = np.linspace(0, 1, 600) ** 2
    weights = raked().weights * turnout
    text = report(raked(poll().with_columns(turnout=turnout), multiply_by="turnout"))
    assert f"is ±{98 * np.sqrt(np.square(weights).sum()) / weights.sum():.1f} points" in text
    assert "Each weight was then multiplied by turnout." in text


def test_each_wave_has_its_own_dates_and_margin(report):
    fit = raked(wave="wave")
    text = report(fit, date_column="day")
    for wave, month in enumerate(["January", "February", "March"], 1):
        weights = fit.weights[poll()["wave"] == wave]
        effect = 1 + weights.var() / weights.mean() ** 2
        margin = 98 * np.sqrt(effect / 200)
        assert f"{wave} 10 to 14 {month} 2024 200 {effect:.2f} ±{margin:.1f} points" in text


def test_a_job_holds_the_cover_and_writes_the_charts(run, tmp_path):
    poll().write_csv(tmp_path / "poll.csv")
    command = ["estimate", "poll.csv", "-m", "none", "-y", "vote", "--title", "May poll"]
    assert "is for a report" in run(*command).stderr
    cover = ["--date-column", "day", "--sponsor", "The Ledger", "--question", "vote=Who?"]
    run(*command, *cover, "--report", "r.html", "--charts", "figures", "--save-job", "j.toml")
    assert run("run", "j.toml", "--report", "again.html", "--charts", "again").exit_code == 0
    page = (tmp_path / "again.html").read_text()
    for expected in ("<h1>May poll", "for The Ledger", "10 January to 14 March 2024"):
        assert expected in page
    assert ">Who?<" in (tmp_path / "again" / "vote.svg").read_text()


def test_one_filtered_table_does_not_speak_for_the_others(report):
    tables = [{"outcome": "vote", "where": "age = 'old'"}, {"outcome": "rating"}]
    fit = raked()
    fit.crosstab(tables=tables)
    text = report(fit)
    assert "The results are for" not in text
    assert "a base or a condition is for that group alone" in text
    assert f"where age = 'old' has {(poll()['age'] == 'old').sum()} respondents" in text
    fit = raked(where="sex = 'f'")
    fit.crosstab(tables=tables)
    text = report(fit)
    assert text.count("The results are for") == 1
    assert "those where sex = 'f', unless their headings say otherwise." in text


def test_those_with_a_probability_of_zero_are_still_in_the_sample(report):
    sample = poll().with_columns(turnout=(pl.int_range(600) % 3) / 2)
    text = report(raked(sample, multiply_by="turnout"))
    assert "From 600 respondents, adjusted by rake on sex, age, then weighted by turnout." in text
    assert "Respondents 400 with turnout above 0" in text
    assert "has 600 respondents. For 200 of them turnout is 0" in text


@pytest.mark.parametrize("is_the_fits", [True, False])
def test_the_header_is_of_the_wave_that_has_the_figures(report, is_the_fits):
    fit = raked(wave="wave", where="wave = 1" if is_the_fits else None)
    fit.estimate("vote", where=None if is_the_fits else "wave = 1")
    text = report(fit, date_column="day")
    assert "Field dates 10 to 14 January 2024 Respondents 200 in wave 1" in text
    assert "in wave 1 is ±" in text


def test_the_header_of_rolling_averages_is_of_the_latest_average(report):
    fit = raked(wave="wave", rolling=2)
    row = fit.estimate("vote").row(-1, named=True)
    text = report(fit, date_column="day")
    assert "10 February to 14 March 2024 Interviews 400 in wave 2 to wave 3" in text
    margin = float(re.search(r"Margin of error ±([\d.]+)", text)[1])
    assert margin == pytest.approx(98 / np.sqrt(row["effective_n"]), rel=0.04)


@pytest.mark.parametrize("cluster", ["area", "chance"])
def test_a_clustered_margin_can_be_worked_out_from_the_statement(report, cluster):
    fit = raked(eh.Sample(poll().with_columns(chance=pl.int_range(600) % 12), cluster=cluster))
    fit.estimate("vote")
    text = report(fit)
    effects = re.search(r"alone \(([\d.]+)\) and the median .*? \(([\d.]+)\)", text).groups()
    freedom = float(re.search(r"Student's t with ([\d.]+) degrees", text)[1])
    margin = 100 * stats.t.ppf(0.975, freedom) * np.sqrt(max(map(float, effects)) * 0.25 / 600)
    assert float(re.search(r"is ±([\d.]+) points", text)[1]) == pytest.approx(margin, abs=0.07)


@pytest.mark.parametrize("wave", [None, "wave"])
def test_a_lead_is_in_points(report, wave):
    fit = raked(lead={"vote": {"Ada ahead": "Ada-Ben"}}, wave=wave)
    overall = fit.estimate("vote")["estimate"][-1]
    men = fit.estimate("vote", by="sex").filter(sex="m")["estimate"][-1]
    text = report(fit)
    for lead in (overall, men):
        assert f"{100 * lead:+.1f} pts" in text
        assert f" {lead:.1%}" not in text
