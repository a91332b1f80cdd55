"""Recodes, labelled codes and ticks, and that no option is passed over in silence."""

import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from evenhand.tables.scales import apart_from_scale

PARTIES = {1: "Red", 2: "Blue", 9: "Refused"}


@pytest.fixture
def labelled(tmp_path):
    def write(values, labels, missing=()):
        rows, path = pl.DataFrame({"q": values}, {"q": pl.Float64}), tmp_path / "poll.sav"
        ranges = {"q": list(missing)} if missing else None
        pyreadstat.write_sav(rows, path, variable_value_labels={"q": labels}, missing_ranges=ranges)
        return path

    return write


def answers(sample, **shared):
    return dict(
        eh.adjust(sample, method="none", **shared).estimate("q").select("level", "estimate").rows(),
    )


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ({"Red": -1, "Blue": 1}, {None: 0.5}),
        ({1: 0, 2: 1}, {None: 0.75}),
        ({1: 2, 2: 1}, {None: 1.25}),
        ({"Blue": 1}, {"Red": 0.25, "1": 0.75}),
        ({9: 1}, {"Red": 0.4, "Blue": 0.6}),
    ],
)
def test_a_new_value_is_not_read_as_an_old_code(labelled, rules, expected):
    assert answers(labelled([1, 2, 2, 2, 9], PARTIES, [9]), recode={"q": rules}) == pytest.approx(
        expected,
    )


@pytest.mark.parametrize("labels", [{1: "Low", 2: "High", 8: "Unsure"}, {8: "Unsure"}])
@pytest.mark.parametrize("old", [8, "unsure"])
def test_a_recode_makes_a_missing_code_an_answer(labelled, labels, old):
    path = labelled([1, 2, 2, 8, 9], labels, [8, 9])
    assert answers(path, recode={"q": {old: "Unsure"}})["Unsure"] == 0.25
    assert answers(path, recode={"q": {old: 3}}, numeric="q") == {None: 2}


def test_a_recoded_missing_code_is_read_in_the_population_and_written_back_blank(
    labelled,
    tmp_path,
):
    path, shared = labelled([*range(20, 40), 99], {99: "Old"}, [99]), {"recode": {"q": {99: 61}}}
    assert eh.count(path, "q", **shared)["mean"][0] == pytest.approx(31)
    eh.adjust(path, method="none", **shared).save_weights(tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["q"][-1] is None


def test_a_recode_reads_a_word_that_would_be_a_blank(tmp_path):
    (path := tmp_path / "pets.csv").write_text("q\nNone\nnone\nNA\n1\n5\n")
    assert answers(path) == {None: 3}
    assert answers(path, recode={"q": {"NONE": 0}}) == {None: 1.5}
    assert eh.count(path, "q", recode={"q": {"NONE": 0}}).select("level", "count").row(0) == (
        "0",
        2,
    )


def test_a_population_quantity_is_blanked_by_any_spelling():
    counts = eh.count({"q": [20, 50, 999]}, "q", cut={"q": [30]}, recode={"q": {999: "NA"}})
    assert counts["count"].to_list() == [1, 1, 1]


@pytest.mark.parametrize("top", [5, 10])
def test_numeric_stops_at_a_code_apart_from_the_scale(labelled, top):
    path = labelled(
        [*range(top + 1), 98, 99],
        {0: "Not at all", top: "Very", 98: "Unsure", 99: "Refused"},
    )
    with pytest.raises(
        eh.DataError,
        match=r"apart from its scale: 98 \(Unsure\), 99 .*keep_codes='q'",
    ):
        answers(path, numeric="q")
    with pytest.raises(eh.DataError, match="apart from its scale"):
        eh.adjust({"q": [1, 2]}, path, "q", "calibrate", numeric="q")
    assert answers(path, numeric="q", recode={"q": {98: None, 99: None}})[None] == pytest.approx(
        top / 2,
    )
    assert answers(path, numeric="q", keep_codes="q")[None] == pytest.approx(
        (sum(range(top + 1)) + 197) / (top + 3),
    )


@pytest.mark.parametrize(
    ("codes", "labelled_codes", "apart"),
    [
        ([1, 2, 3, 4, 5, 8], [8], [8]),
        ([1, 2, 4, 5, 8], [1, 5, 8], [8]),
        ([1, 2, 3, 4, 5, 6, 7, 9], [9], [9]),
        ([-9, -8, -7, 1, 2], None, [-9, -8, -7]),
        ([1, 2, 3, 4, 20], None, [20]),
        ([0, 25, 50, 75, 100, 998, 999], None, [998, 999]),
        ([-2, -1, 0, 1, 2], None, []),
        (range(1, 10), None, []),
        ([1, 2, 3, 5], [1, 5], []),
        ([0, 1, 2, 4, 12, 52], None, []),
        ([20, 40, 99], [99], []),
        ([*range(60), 99], [99], []),
    ],
)
def test_which_codes_lie_apart(codes, labelled_codes, apart):
    assert apart_from_scale(codes, labelled_codes or codes) == apart


@pytest.mark.parametrize(
    ("tick", "unticked", "level"),
    [(1, "0", None), (True, "false", None), ("Tea", "not ticked", "Tea")],
)
def test_ticks_stop_until_their_blanks_are_explained(tick, unticked, level):
    sample = {"q": [tick, None, None, None]}
    with pytest.raises(eh.DataError, match=rf"None: '{unticked}'.*keep_blanks='q'"):
        answers(sample)
    assert answers(sample, recode={"q": {"": unticked}})[level] == 0.25
    assert answers(sample, keep_blanks="q") == {level: 1}
    fit = eh.adjust(sample, method="none", population_size=8)
    assert fit.estimate("q", stat="total", blanks="answered")["estimate"][0] == 2


def test_outcomes_that_only_look_like_ticks_pass(labelled):
    assert answers({"q": [1, 1, 1]}) == {None: 1}
    assert answers({"q": [0, 0, None]}) == {None: 0}
    assert answers({"q": [1, 1, 9]}, recode={"q": {9: None}}) == {None: 1}
    assert answers(labelled([1, 1, None], PARTIES)) == {"Red": 1}


def test_a_cut_applies_to_an_outcome_unless_it_serves_the_adjustment_or_the_groups():
    sample, cut = {"q": [10, 20, 30, 60], "g": list("abab")}, {"q": [50]}
    assert answers(sample, cut=cut) == {"under 50": 0.75, "50 and over": 0.25}
    assert answers(sample, cut=cut, numeric="q") == {None: 30}
    assert eh.adjust(sample, method="none", cut=cut).estimate("q", by="q")[
        "estimate"
    ].to_list() == [20, 60]
    assert_allclose(eh.adjust(sample, sample, "q", cut=cut).estimate("q")["estimate"], 30)
    margins = eh.Margins({"a": {"q": {"<50": 9}}, "b": {"q": {"<50": 9}}}, unit="count")
    young = eh.adjust({"q": [10, 20, 30, 40], "g": list("abab")}, margins, within="g", cut=cut)
    assert_allclose(young.estimate("q")["estimate"], 25)


def test_rules_under_two_spellings_of_a_name_all_apply():
    assert answers({"q": [1, 8, 9]}, recode={"q": {8: None}, "Q": {9: 3}}) == {None: 2}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--margins-table", "a"], "--margins-table needs --margins"),
        (["--recode", "q:1=2", "--recode", "q:1=3"], "both '2' and '3'"),
        (["--cut", "q=2", "--cut", "Q=3"], "given twice"),
        (["--cut", "q=2", "--by", "q", "--recode", "q:1=low"], "must hold numbers"),
        (["--format", "json", "-o", "out.csv"], "--format is for standard output"),
        (["--margins", "m.csv", "--categorical", "q"], "margins give its mean"),
        (
            ["-p", "s.csv", "--on", "q", "--cut", "q=2", "--recode", "q:under 2=low"],
            "cannot be recoded to 'low'",
        ),
    ],
)
def test_an_option_that_cannot_act_is_refused(run, tmp_path, options, message):
    (tmp_path / "s.csv").write_text("q,r\n1,1\n2,1\n3,2\n")
    (tmp_path / "m.csv").write_text("variable,level,share,mean\nq,,,2\n")
    result = run("estimate", "s.csv", "-m", "none", "-y", "r", *options)
    assert result.exit_code
    assert message in result.stderr


@pytest.mark.parametrize("command", [["estimate", "-m", "none"], ["compare", "-m", "none"]])
def test_options_of_a_column_that_nothing_reads_are_named(run, tmp_path, command):
    (tmp_path / "s.csv").write_text("q,r,w\n1,1,1\n2,1,2\n3,2,2\n")
    job = [*command, "s.csv", "--base-weight", "w", "--recode", "q:1=2", "--numeric", "q"]
    assert (
        "Nothing here uses --recode q, --cut w, --numeric q."
        in run(*job, "-y", "r", "--cut", "w=2").stderr
    )
    used = run(*job, "-y", "q")
    assert used.exit_code == 0
    assert "Nothing here" not in used.stderr


def test_count_and_margins_refuse_what_they_would_ignore():
    rows = {"a": [1, 2], "b": [1, 2]}
    with pytest.raises(eh.UsageError, match="recode='b'"):
        eh.count(rows, "a", recode={"b": {1: 2}})
    with pytest.raises(eh.UsageError, match="no use for bounds"):
        eh.count(rows, "a", bounds=(0.5, 2))
    with pytest.raises(eh.UsageError, match="take a unit"):
        eh.adjust(rows, eh.Margins(eh.count(rows, "a"), unit="share"))


@pytest.mark.parametrize("label", [{}, {9: "Refused"}])
def test_a_missing_code_beside_true_and_false_is_no_answer(labelled, label):
    sample = labelled([1, 1, 1, 2, 9, 9], {1: "True", 2: "False", **label}, missing=[9])
    assert answers(sample) == {None: pytest.approx(0.75)}
