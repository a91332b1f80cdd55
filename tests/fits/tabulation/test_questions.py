"""Sets, nets and tables as users meet them: in exports, jobs, models, saved fits and workbooks."""

from pathlib import Path

import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh

QUALTRICS = """\
sex,Q1_1,Q1_2,Q1_2_TEXT,Q2_1,Q2_2,vote
Gender,Which do you drink? - Selected Choice - Tea,Which do you drink? - Selected Choice - Other,\
Which do you drink? - Other - Text,Rate each - Schools,Rate each - Roads,For whom?
"{""ImportId"":""QID0""}",,,,,,
f,Tea,,,Good,Poor,A
m,Tea,Other,mate,Good,,B
f,,Other,gin,Poor,Good,A
m,,,,Good,Poor,A
"""


def shares(sample, name, **settings):
    table = eh.adjust(sample, method="none", **settings).estimate(name)
    return dict(table.select("level", "estimate").rows())


def test_a_job_lists_tables_and_writes_a_workbook_with_their_wording(run):
    Path("poll.csv").write_text(QUALTRICS)
    options = [
        "--multi",
        "drinks=Q1_*",
        "--multi",
        "rating=Q2_*",
        "--mean",
        "rating=Poor=0,Good=10",
    ]
    options += ["--table", "vote; where=sex = 'f'; base=Women", "--by", "sex", "-o", "out.xlsx"]
    options += ["--title", "Our poll", "--save-job", "job.toml"]
    assert run("crosstab", "poll.csv", "-m", "none", "-y", "drinks,rating", *options).exit_code == 0
    Path("out.xlsx").unlink()
    assert run("run", "job.toml").exit_code == 0
    book = openpyxl.load_workbook("out.xlsx")
    assert book["Contents"]["A1"].value == "Our poll"
    listed = [row for row in book["Contents"] if row[0].hyperlink]
    assert [(row[2].value, row[3].value) for row in listed] == [
        ("Which do you drink?", "All who answered"),
        ("Rate each \u2013 Schools", "All respondents"),
        ("Rate each \u2013 Roads", "All who answered"),
        ("For whom?", "Women"),
    ]
    sheet = book["Crosstabs"]
    for link, *_ in listed:
        assert sheet[link.hyperlink.location.split("!")[1]].value.startswith(f"{link.value}.")
    assert (sheet.freeze_panes, sheet.print_title_rows) == ("B4", "$1:$3")
    means = [row[1] for row in sheet.values if row[0] == "Mean (0 Poor to 10 Good)"]
    assert_allclose(means, [7.5, 10 / 3])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,10", "2", "10 2", "2;1"], {"1": 0.5, "2": 0.75, "10": 0.5}),
        (["Yes, often,Over $1,000", "Yes, often"], {"Yes, often": 1, "Over $1,000": 0.5}),
        (
            ["Tea, Milk", "Milk", "Yes, often", None],
            {"Milk": 2 / 3, "Tea": 1 / 3, "Yes, often": 1 / 3},
        ),
        (["Web (Fb; X),TV", "TV"], {"Web (Fb; X)": 0.5, "TV": 1}),
        (["Web (Fb, X), TV", "TV"], {"Web (Fb, X)": 0.5, "TV": 1}),
        (["Web; apps,TV", "TV"], {"Web; apps": 0.5, "TV": 1}),
        (["Web; apps, TV", "TV"], {"Web; apps": 0.5, "TV": 1}),
        (["Web,apps;TV", "TV"], {"Web,apps": 0.5, "TV": 1}),
        (["a, b; c", "C"], {"a, b": 0.5, "c": 1}),
    ],
)
def test_a_delimited_column_is_split_between_its_options(cells, expected):
    found = shares({"q": cells}, "q", multi={"q": "q"})
    assert {level.lower(): share for level, share in found.items()} == pytest.approx(
        {level.lower(): share for level, share in expected.items()},
    )


def test_a_box_that_was_not_shown_has_its_own_base():
    sample = {"q_a": [1, 0, 0, 0], "q_b": [1, 0, None, None]}
    assert shares(sample, "set", multi={"set": "q_*"}) == {"q_a": 0.25, "q_b": 0.5}


def test_spellings_of_one_answer_are_one_tick_and_one_level():
    sample = {"q_a": ["1.0", "0.0", "1", "0"], "q_b": [True, False, False, False]}
    assert shares(sample, "set", multi={"set": "q_*"}) == pytest.approx({"q_a": 0.5, "q_b": 0.25})
    found = shares({"q": ["Good", "GOOD", "Fair", "Poor"]}, "q", net={"q": {"n": "Good+Fair"}})
    assert found["n"] == pytest.approx(0.75)


def test_levels_may_hold_the_signs_that_join_them():
    sample = {"age": ["18-34", "35-64", "65+", "65+"]}
    found = shares(sample, "age", net={"age": {"n": "65++35-64"}}, lead={"age": {"l": "65+-18-34"}})
    assert (found["n"], found["l"]) == pytest.approx((0.75, 0.25))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"net": {"q": {"Top": "1-3"}}}, "no level '1-3'"),
        ({"net": {"q": {"1": "2+3"}}}, "name of its own"),
        ({"lead": {"q": {"Lead": "1+2"}}}, "LEVEL-LEVEL"),
        ({"multi": {"set": "z*"}}, "No column"),
        ({"multiply_by": "q"}, "outside 0 to 1 in rows 2"),
    ],
)
def test_what_cannot_be_meant_is_refused(settings, message):
    with pytest.raises(eh.EvenhandError, match=message):
        shares({"q": [1, 2, 3]}, "q", **settings)


def test_a_second_level_adds_small_letters():
    sample = {"g": [*"a" * 100, *"b" * 100, *"c" * 100]}
    sample["y"] = [int(row < count) for count in (62, 49, 20) for row in range(100)]
    found = eh.adjust(sample, method="none").crosstab("y", "g", second_confidence=0.9)
    assert found.table["above"].to_list() == ["", "b C", "C", ""]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["doubly-robust", "mrp"])
def test_a_models_net_is_the_sum_of_its_levels_and_is_saved(
    volunteers, population, method, tmp_path
):
    net = {"health": {"Well": "Good+Very good"}}
    fit = eh.adjust(volunteers, population, "sex,education", method=method, net=net)
    table = fit.estimate("health")
    found = dict(table.select("level", "estimate").rows())
    assert found["Well"] == pytest.approx(found["Good"] + found["Very good"])
    raked = eh.adjust(volunteers, population, "sex,education", net=net).estimate("health")
    assert table["se"][-1] == pytest.approx(raked["se"][-1], rel=0.15)
    fit.save_fit(tmp_path / "poll.fit")
    assert eh.load(tmp_path / "poll.fit").estimate("health").equals(table)


def test_a_model_refuses_turnout_and_auto_turns_to_weights(volunteers, population):
    sample = volunteers.with_columns(turnout=pl.col("id") % 3 / 2)

    def estimate(method):
        fit = eh.adjust(sample, population, "sex", method=method, multiply_by="turnout")
        return fit.estimate("systolic")

    with pytest.raises(eh.UsageError, match="weights to multiply"):
        estimate("gp")
    found = estimate("auto")
    assert_allclose(found["estimate", "se"], estimate(found["method"][0])["estimate", "se"])


def test_stacked_imputations_and_waves_have_nets_and_bases(volunteers, population):
    stack = pl.concat(volunteers.with_columns(copy=pl.lit(number)) for number in (1, 2))
    net = {"health": {"Well": "Good+Very good"}}
    alone = eh.adjust(volunteers, population, "sex", net=net).crosstab("health", "race")
    pooled = eh.adjust(eh.Sample(stack, imputation_id="copy"), population, "sex", net=net)
    waves = eh.adjust(stack.drop("id"), population, "sex", net=net, wave="copy")
    figures = ["estimate", "weighted_n"]
    assert_allclose(pooled.crosstab("health", "race").table[figures], alone.table[figures])
    latest = waves.crosstab("health").table.filter(group="2")
    assert_allclose(latest[figures], alone.table.filter(by="")[figures])


def test_a_level_that_the_filter_rules_out_has_no_row():
    fit = eh.adjust({"q": [*"aabbcc"], "g": [*"xyxyyy"]}, method="none")
    tables = [{"outcome": "q", "where": where} for where in ("q <> 'c'", "g = 'x'")]
    found = fit.crosstab(tables=tables).tables
    labels = [[line.label for line in own.lines if line.kind == "share"] for own in found]
    assert labels == [["a", "b"], ["a", "b", "c"]]


def test_one_table_may_have_its_weights_multiplied(run):
    Path("poll.csv").write_text("vote,chance\nA,1\nA,0.5\nB,0.25\nB,0.25\n")
    options = ["-y", "vote", "--table", "vote; multiply-by=chance", "--report", "report.html"]
    result = run("crosstab", "poll.csv", "-m", "none", *options, "-o", "out.csv")
    assert result.exit_code == 0, result.output
    assert_allclose(pl.read_csv("out.csv")["estimate"], [0.5, 0.5, 0.75, 0.25])
    assert "weighted by chance" in Path("report.html").read_text(encoding="utf-8")


def test_defined_columns_may_be_boxes_and_have_nets():
    sample = {"x": [1, 2, 3, 4]}
    define = {"q_a": "x > 1", "q_b": "x > 3", "band": "x % 3"}
    assert shares(sample, "s", define=define, multi={"s": "q_*"}) == {"q_a": 0.75, "q_b": 0.25}
    assert shares(sample, "band", define=define, net={"band": {"n": [1, 2]}})["n"] == 0.75


def test_a_falling_range_reverses_the_scale_though_a_point_is_unused():
    assert shares({"q": [1, 1, 2, 3, 9]}, "q", mean={"q": "4..1"})["Mean"] == pytest.approx(13 / 4)


def test_a_long_scale_with_a_word_among_its_numbers_has_a_mean():
    found = shares({"q": [*map(str, range(11)), "Don't know"]}, "q", mean={"q": "0..10"})
    assert (found["Mean"], found["Don't know"]) == pytest.approx((5, 1 / 12))


def test_a_delimiter_that_the_cells_leave_open_must_be_named():
    sample = {"q": ["A;B,C"] * 2}
    with pytest.raises(eh.DataError, match="Name the delimiter"):
        shares(sample, "set", multi={"set": "q"})
    for sign, options in {";": {"A", "B,C"}, ",": {"A;B", "C"}}.items():
        assert {
            *shares(sample, "set", multi={"set": "q"}, multi_delimiter={"set": sign})
        } == options


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([1, 0, 0, -99], [1, 1, 0, -99], {"q_a": 1 / 3, "q_b": 2 / 3}),
        ([1, -99, -99, -99], [1, 1, -99, -99], {"q_a": 1 / 4, "q_b": 2 / 4}),
    ],
)
def test_a_skip_is_no_answer_unless_it_is_the_only_no(a, b, expected):
    assert shares({"q_a": a, "q_b": b}, "set", multi={"set": "q_*"}) == pytest.approx(expected)


@pytest.mark.parametrize("pattern", ["q_*", "listed"])
def test_an_option_has_no_figure_in_a_wave_that_did_not_offer_it(pattern):
    sample = {
        "wave": [1, 1, 2, 2, 3, 3],
        "q_a": ["Tea", "Tea", "Tea", None, "Tea", "Tea"],
        "q_b": [None, None, None, "Gin", "Gin", None],
        "listed": ["Tea", "Tea", "Tea", "Gin", "Tea;Gin", "Tea"],
    }
    fit = eh.adjust(sample, method="none", wave="wave", multi={"set": pattern})
    gin = fit.estimate("set").filter(level="Gin").drop_nulls("estimate")
    assert gin.select("wave", "estimate").rows() == [(2, 0.5), (3, 0.5)]
    assert fit.changes("set").filter(level="Gin")["previous"].to_list() == [2]
    assert any("Gin is blank throughout wave '1'" in note for note in fit.notes)


def test_a_delimiter_may_be_named_beside_a_defined_column():
    settings = {"multi": {"s": "q"}, "multi_delimiter": {"s": "/"}, "define": {"q": "lower(x)"}}
    assert shares({"x": ["A/B", "A"]}, "s", **settings) == {"a": 1, "b": 0.5}


def test_a_stray_mark_does_not_turn_tick_boxes_into_a_grid():
    boxes = pl.DataFrame(
        {
            "q_1": ["1", None, "1", None],
            "q_2": [None, "1", "1", None],
            "q_3": ["1", "see note", None, "1"],
        },
    )
    with pytest.raises(eh.DataError, match="looks like tick boxes, but q_3 holds"):
        eh.adjust(boxes, method="none", multi={"q": "q_*"}).estimate("q")
