import numpy as np
import polars as pl
import pytest

import evenhand as eh

COLUMNS = [
    "estimate",
    "se",
    "lower",
    "upper",
    "n",
    "effective_n",
    "answered",
    "method",
    "small_base",
]


@pytest.fixture(scope="module")
def fit(volunteers, population):
    return eh.adjust(volunteers, population, "sex,education")


def test_the_table_has_a_row_per_outcome_level_and_group(fit):
    table = fit.estimate(["bmi", "smoker"], by=["sex", "diabetes"])
    assert table.columns == ["outcome", "statistic", "level", "sex", "diabetes", *COLUMNS]
    assert table["level"].to_list() == [None] * 4 + ["no"] * 4 + ["yes"] * 4
    assert table.select("sex", "diabetes").head(2).rows() == [("Female", 0), ("Female", 1)]


def test_what_was_raked_on_has_no_error(fit):
    table = fit.estimate("sex")
    assert table["se"].to_list() == [0, 0]
    assert table["lower"].to_list() == pytest.approx(table["estimate"].to_list())


@pytest.mark.parametrize("yes", [0, 6, 7])
def test_a_share_in_a_small_group_has_an_interval_inside_0_to_1(yes):
    row = eh.adjust({"y": np.arange(7) < yes}, method="none").estimate("y").row(0, named=True)
    assert 0 <= row["lower"] <= row["estimate"] <= row["upper"] <= 1
    assert row["upper"] - row["lower"] > 0.4
    assert row["n"] == 7


def test_a_group_of_one_has_no_error_rather_than_none():
    table = eh.adjust({"g": list("aab"), "y": [1.0, 3.0, 5.0]}, method="none").estimate("y", by="g")
    assert table["estimate"].to_list() == [2, 5]
    assert table["se"].is_null().to_list() == [False, True]


class TestBlanks:
    @pytest.fixture
    def fit(self):
        sample = {"g": list("aaaabb"), "y": [1, 1, None, None, 4, 4], "z": [1] * 6}
        return eh.adjust(sample, eh.Margins({"g": {"a": 500, "b": 500}}))

    def test_they_affect_their_own_outcome_only(self, fit):
        table = fit.estimate(["y", "z"])
        assert table["estimate"].to_list() == pytest.approx([3, 1])
        assert table["answered"].to_list() == pytest.approx([0.75, 1])
        assert table["n"].to_list() == [4, 6]
        assert "among those who answered" in fit.notes[0]

    def test_adjusting_afresh_gives_the_whole_population(self, fit):
        assert fit.estimate("y", blanks="adjust")["estimate"][0] == pytest.approx(2.5)
        assert fit.estimate("y", stat="total", blanks="adjust")["estimate"][0] == pytest.approx(
            2500,
        )

    def test_a_total_asks_what_to_do(self, fit):
        with pytest.raises(eh.DataError, match="blanks="):
            fit.estimate("y", stat="total")
        assert fit.estimate("y", stat="total", blanks="answered")["estimate"][0] == pytest.approx(
            2250,
        )


@pytest.mark.slow
def test_linked_errors_match_the_spread_over_samples_at_a_large_fraction(population):
    random = np.random.default_rng(1)
    chance = np.where(population["education"] == "Degree", 0.6, 0.25)
    tables = [
        eh.adjust(
            eh.Sample(population.filter(random.random(len(chance)) < chance), link="id"),
            population,
            "education",
        ).estimate("bmi")
        for _ in range(300)
    ]
    results = pl.concat(tables)
    assert results["se"].mean() == pytest.approx(results["estimate"].std(), rel=0.1)


def test_a_stratum_with_one_unit_is_named():
    fit = eh.adjust(eh.Sample({"s": list("aab"), "y": [1, 2, 3]}, strata="s"), method="none")
    with pytest.raises(eh.DataError, match="one respondent in stratum 'b'"):
        fit.estimate("y")


def test_text_among_numbers_is_not_taken_for_levels():
    sample = {"age": [*map(str, range(20, 60)), "Refused"]}
    with pytest.raises(eh.DataError, match="'Refused'"):
        eh.adjust(sample, method="none").estimate("age")
    assert eh.adjust(sample, method="none", recode={"age": {"Refused": None}}).estimate("age")[
        "estimate"
    ][0] == pytest.approx(39.5)


@pytest.mark.slow
def test_the_error_of_a_held_share_is_counted():
    random = np.random.default_rng(2)
    margins, tables = eh.Margins({"g": {"a": 0.3, "b": 0.7}, "h": {"u": 0.6, "v": 0.4}}), []
    for _ in range(400):
        g = random.choice(["a", "b", "DK"], 500, p=[0.5, 0.4, 0.1])
        sample = {
            "g": g,
            "h": random.choice(["u", "v"], 500),
            "y": random.random(500) < np.where(g == "DK", 0.8, 0.05),
        }
        tables.append(eh.adjust(sample, margins, unmatched="keep").estimate("y"))
    results = pl.concat(tables)
    assert results["se"].mean() == pytest.approx(results["estimate"].std(), rel=0.1)


def test_counts_smaller_than_the_sample_give_no_totals(volunteers):
    fit = eh.adjust(volunteers, eh.Margins({"sex": {"Female": 2.187, "Male": 2.154}}))
    with pytest.raises(eh.DataError, match="population_size="):
        fit.estimate("diabetes", stat="total")
