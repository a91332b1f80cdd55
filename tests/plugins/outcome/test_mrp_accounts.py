"""What MRP says of itself in notes, errors and the report."""

import html

import numpy as np
import polars as pl
import pytest

import evenhand as eh

from .test_mrp_elections import PAST_VOTE, mrp, poll, shares

SAMPLE = poll(900).with_columns(
    wave=pl.int_range(pl.len()) % 3, half=(pl.int_range(pl.len()) % 2).cast(pl.String) + "h"
)
AREAS = shares("past").with_columns(income=pl.Series([3.0, 1, 4, 1, 5, 9]))
TRACKER = PAST_VOTE | {"areas": AREAS, "model": "~ rw(wave) + (1 | area) + income"}


def page_of(fit, folder):
    fit.report(folder / "report.html")
    return html.unescape((folder / "report.html").read_text())


def test_the_report_describes_the_chain_and_counts_each_respondent_once(tmp_path):
    fit = mrp(SAMPLE, TRACKER, wave="wave", multiply_by="voted")
    fit.estimate("left")
    fit.save_fit(tmp_path / "poll.fit")
    voters = SAMPLE.filter(voted=1)
    for own in (fit, eh.load(tmp_path / "poll.fit")):
        page = page_of(own, tmp_path)
        for text in (
            "From 900 respondents, adjusted by mrp on area, age in one model of all waves, with "
            "the table extended by past and a shift of past to known shares, then counted by a "
            "model of voted.",
            f"the results rest on the other {voters.height}.",
            f">{voters.filter(wave=2).height}<",
            "The predictors of each area are income.",
            "The effect of wave follows a random walk",
            "A further model, fitted to all respondents, predicts voted",
        ):
            assert text in page
        assert "adjusted by itself" not in page
        assert page.index("past is shifted to") > page.index("The population's table lacks past")


def test_areas_serve_a_model_of_each_wave(tmp_path):
    fit = mrp(SAMPLE, {"areas": AREAS.select("area", "income")}, wave="wave")
    assert fit.estimate("left").height == 3
    page = page_of(fit, tmp_path)
    assert "Each wave was adjusted by itself." in page
    assert page.count("The model is outcome ~") == 1


def test_a_model_with_areas_can_do_without_another_variable():
    table = mrp(SAMPLE, {"areas": AREAS.select("area", "income")}).sensitivity("left")
    assert "age" in str(table.rows())


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("vote", {"lead": {"vote": {"Lead": "L-R"}}}),
        ("vote", {"net": {"vote": {"Main": ["L", "R"]}}}),
        ("did", {"multi": {"did": ["left", "voted"]}}),
    ],
)
def test_a_fit_saved_with_added_rows_can_be_refitted(question, rows, tmp_path):
    cells = tmp_path / "cells.csv"
    poll(5000, None).group_by("area", "age").len("n").write_csv(cells)
    fit = mrp(SAMPLE, cells=cells, **rows)
    fit.estimate(question)
    fit.save_fit(tmp_path / "poll.fit")
    again = eh.load(tmp_path / "poll.fit").estimate("spend")
    assert again["estimate"][0] == pytest.approx(fit.estimate("spend")["estimate"][0])


def test_a_note_on_added_terms_names_the_groups_that_need_them():
    fit = mrp(SAMPLE, {"model": "~ rw(wave) + (1 | area)"}, wave="wave")
    fit.estimate("left")
    fit.estimate("left", "area")
    common, of_groups = [note for note in fit.notes if note.startswith("Added")]
    assert common.startswith("Added (1 | age) to the model, ")
    assert of_groups == "Added (1 | area:wave) to the model for estimates by area and wave."


def test_a_note_names_the_columns_that_became_predictors():
    areas = AREAS.select("area", "income", Remarks=pl.Series(list("xxyyzz")))
    note = "The predictors of each area are income, Remarks (3 groups)."
    assert note in mrp(SAMPLE, {"areas": areas}).notes


@pytest.mark.parametrize("option", [{"shift_unit": "percent"}, {"areas_table": "Sheet1"}])
def test_an_option_without_effect_is_refused(option):
    with pytest.raises(eh.UsageError, match=next(iter(option))):
        mrp(SAMPLE, option)


def test_groups_by_an_extension_are_refused_within_groups():
    cells = eh.Population(poll(5000, None).group_by("area", "age").len("n"), count="n")
    fit = eh.adjust(SAMPLE, cells, "area", "mrp", {"extend": "past"}, within="age")
    with pytest.raises(eh.UsageError, match="those of past come from a model"):
        fit.estimate("left", "past")


def test_unconverged_chains_are_noted_and_reported_once(tmp_path):
    fit = mrp(SAMPLE, {"draws": 20})
    fit.estimate("left")
    (warning,) = fit.diagnostics()["convergence"].warnings
    assert warning in fit.notes
    doubts = page_of(fit, tmp_path).partition("What to distrust")[2].partition("<h2")[0]
    assert doubts.count("have not converged") == 1


@pytest.mark.parametrize("keywords", [{}, {"wave": "wave", "multiply_by": "voted"}])
def test_a_party_gets_no_votes_where_it_does_not_stand(keywords):
    areas = AREAS.with_columns(vote_O=pl.when(pl.col("area") < "c").then(0))
    options = (TRACKER if keywords else PAST_VOTE) | {"areas": areas, "shift": "past,vote"}
    table = mrp(SAMPLE, options, **keywords).estimate("vote", "area")
    others = table.filter(level="O")
    assert (others.filter(pl.col("area") < "c")["upper"] == 0).all()
    assert (others.filter(pl.col("area") >= "c")["lower"] > 0).all()
    assert np.isclose(table["estimate"].sum(), others.height)
