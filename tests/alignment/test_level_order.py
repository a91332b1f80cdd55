"""An order of levels that the user states, where a text file declares none."""

import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from places import EXAMPLE

HEALTH = ["Very good", "Good", "Poor"]
EDUCATION = ["No diploma", "High school", "Some college", "Degree"]
ORDER = {"health": ",".join(HEALTH), "education": EDUCATION}


def listed(table, column):
    return table[column].unique(maintain_order=True).to_list()


@pytest.mark.parametrize(
    ("on", "keywords"),
    [
        ("sex", {}),
        ("sex,education", {}),
        ("sex", {"within": "education"}),
        ("sex,education", {"method": "sklearn", "replicates": 3}),
    ],
)
def test_rows_and_groups_follow_it_and_keep_their_estimates(volunteers, population, on, keywords):
    usual, ordered = (
        eh.adjust(volunteers, population, on, level_order=order, **keywords).estimate(
            "health", by="education"
        )
        for order in ({}, ORDER)
    )
    assert listed(ordered, "level") == HEALTH
    assert listed(ordered, "education") == EDUCATION
    both = usual.join(ordered, ["level", "education"])
    assert both.height == 12
    assert_allclose(both["estimate"], both["estimate_right"], atol=1e-3)


def test_a_regression_takes_it_as_a_declared_order(volunteers):
    fit = eh.adjust(volunteers, method="none", level_order=ORDER)
    typed = volunteers.cast({"health": pl.Enum(HEALTH), "education": pl.Enum(EDUCATION)})
    expected = eh.adjust(typed, method="none").regress("health ~ education", "ordinal")
    table = fit.regress("health ~ education", "ordinal")
    assert table["term"].equals(expected["term"])
    assert_allclose(table["estimate"], expected["estimate"])


def test_levels_are_named_after_recodes_and_may_hold_commas():
    sample = {"q": ["No", "Yes, often", "dk", "No"], "score": [1, 2, 3, 1]}
    order = {"q": "yes, often,Never asked,No,Unsure", "score": [3, 2, 1]}
    fit = eh.adjust(sample, method="none", recode={"q": {"dk": "Unsure"}}, level_order=order)
    assert listed(fit.estimate("q,score"), "level") == ["Yes, often", "No", "Unsure", "3", "2", "1"]


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"level_order": {"health": "Good,Por,Very good"}}, "does not so list 'Poor'"),
        ({"level_order": {"age": "1,2"}, "cut": {"age": [50]}}, "order of its own"),
        ({"level_order": {"sex": "Male,Female"}, "wave": "sex"}, "wave_order"),
        ({"level_order": ORDER, "multi": {"all": "health"}}, "delimited options"),
    ],
)
def test_an_order_that_cannot_hold_is_refused(volunteers, keywords, reason):
    with pytest.raises(eh.EvenhandError, match=reason):
        eh.adjust(volunteers, method="none", **keywords).estimate("health")


def test_it_lasts_through_a_job_a_saved_fit_and_a_later_step(run):
    sides = (EXAMPLE / "volunteers.csv", "-p", EXAMPLE / "population.csv", "--on", "sex")
    order = ("--level-order", f"health={ORDER['health']}", "--net", "health:Well=Good+Very good")
    saving = ("--save-job", "job.toml", "--save-fit", "poll.fit")
    first = run("crosstab", *sides, "-y", "health", *order, *saving, "--format", "csv")
    assert listed(pl.read_csv(first.stdout.encode()), "level") == [*HEALTH, "Well"]
    assert run("run", "job.toml").stdout == first.stdout
    loaded = eh.load("poll.fit", level_order={"education": EDUCATION})
    later = eh.adjust(loaded, EXAMPLE / "population.csv", "race")
    for fit in (loaded, later):
        table = fit.estimate("health", by="education")
        assert listed(table, "level")[:3] == HEALTH
        assert listed(table, "education") == EDUCATION


def test_a_simulation_follows_it(population):
    plan = {"samples": 2, "fractions": [0.2], "workers": 1}
    found = eh.simulate(population, "sex", "health", "rake", level_order=ORDER, **plan)
    assert listed(found.table, "level") == HEALTH
