"""What the user's SQL sees, what it may do, and what is refused."""

import datetime
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import numpy as np
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand as eh
from evenhand.alignment.expressions.evaluation import rows_meeting
from evenhand.alignment.expressions.parsing import parse
from evenhand.alignment.expressions.sandbox import Sandbox
from evenhand.alignment.reader import SampleReader
from evenhand.spec.settings import Settings
from evenhand.tables.dataset import Dataset

ROWS = {"a": [3, 1, 2, 0], "Type": ["H", "E", " H ", None]}
AGES = {"age": [20, 30, 40, 50, 70, 80, 999]}


def computed(sample, sql, **shared):
    fit = eh.adjust(sample, method="none", define={"z": sql}, **shared)
    return fit.setup.reader.sample.frame["z"].to_list()


def meeting(sample, condition, notes=None, **shared):
    reader = SampleReader(Dataset(pl.DataFrame(sample), "the sample"), None, Settings(**shared))
    return rows_meeting(reader, condition, ([] if notes is None else notes).append).tolist()


@pytest.fixture
def text_file(tmp_path):
    def write(*values):
        path = tmp_path / "rows.csv"
        path.write_text("id;x\n" + "".join(f"{row};{x}\n" for row, x in enumerate(values)))
        return path

    return write


@pytest.fixture
def labelled(tmp_path):
    path = tmp_path / "poll.sav"
    pyreadstat.write_sav(
        pl.DataFrame({"vote": [1.0, 2.0, 9.0] * 5, "age": [*range(20, 34), 98]}),
        path,
        variable_value_labels={"vote": {1: "Red", 2: "Blue", 9: "Refused"}, "age": {98: "Unsure"}},
        missing_ranges={"vote": [9]},
    )
    return path


@pytest.mark.parametrize(
    ("values", "sql", "expected"),
    [
        (["1,5", "NA", "1.000,25"], "x * 2", [3.0, None, 2000.5]),
        (["1", "", "2"], "x || 'th'", ["1th", None, "2th"]),
        (["01", "02"], "x || ''", ["01", "02"]),
        (["TRUE", "false", "NA"], "NOT x", [False, True, None]),
        (["2024-03-01", "NA"], "x - date '2024-02-01'", [29, None]),
        (["2024-03-01T09:30:00Z", "2024-03-01 10:15"], "minute(x)", [30, 15]),
        (["01/03/2024", "02/03/2024"], "day(strptime(x, '%d/%m/%Y'))", [1, 2]),
        (["", ""], "coalesce(x, 'none')", ["none", "none"]),
        (["9007199254740993", "NA"], "x % 10", [3, None]),
        (["1" * 20, "1" * 19 + "2"], "count(*) OVER (PARTITION BY x)", [1, 1]),
    ],
)
def test_text_files_are_seen_with_types(text_file, values, sql, expected):
    assert computed(text_file(*values), sql) == expected


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("TYPE = 'H'", [True, False, True, None]),
        ("type.lower()", ["h", "e", "h", None]),
        ("A + a -- twice", [6, 2, 4, 0]),
        ("a * 0.1", [0.3, 0.1, 0.2, 0.0]),
        ("sum(a) OVER (ORDER BY a)", [6, 1, 3, 0]),
        ("list_sum(list_transform([a, 1], lambda v: v + 1))", [6, 4, 5, 3]),
        ("6 / nullif(a, 0)", [2.0, 6.0, 3.0, None]),
        ("7", [7, 7, 7, 7]),
    ],
)
def test_each_row_gets_its_own_value(sql, expected):
    assert computed(ROWS, sql) == expected


def test_frames_are_seen_in_wide_types():
    rows = {
        "small": pl.Series([100, 3], dtype=pl.UInt8),
        "single": pl.Series([24.9, float("nan")], dtype=pl.Float32),
        "day": [datetime.datetime(2024, 1, 3), datetime.datetime(2024, 1, 1)],
    }
    assert computed(rows, "small * small - small * 4") == [9600, -3]
    assert computed(rows, "single = 24.9") == [True, None]
    assert computed(rows, "day - min(day) OVER ()") == [2, 0]


def test_labels_codes_and_recodes(labelled):
    assert computed(labelled, "vote")[:3] == ["Red", "Blue", None]
    assert computed(labelled, "vote", numeric="vote")[:3] == [1, 2, None]
    assert computed(labelled, "vote", recode={"vote": {9: "Unsure"}})[2] == "Unsure"
    assert computed(labelled, "nullif(age, 98)")[-2:] == [33, None]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("vote = 1", "Write 'Red'"),
        ("vote <> '2'", "Write 'Blue'"),
        ("vote = 'Refused'", "IS NULL"),
        ("vote > 'Blue'", "by the alphabet"),
        ("age > 30", r"98 \(Unsure\)"),
    ],
)
def test_labelled_columns_are_not_misread(labelled, sql, message):
    with pytest.raises(eh.DataError, match=message):
        computed(labelled, sql)


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("", "holds no SQL"),
        ("a +", "not valid SQL"),
        ("a) + (a", "not valid SQL"),
        ("a; SELECT 1", "one expression"),
        ("a, a", "one expression"),
        ("a FROM other", "one expression"),
        ("a AS b", "one expression"),
        ("a UNION SELECT 1", "one expression"),
        ("(SELECT 1)", "subquery"),
        ("COLUMNS('a')", "COLUMNS"),
        ("#1", "position"),
        ("sample.a", "dot in a name"),
        ("read_csv('other.csv')", "table function"),
        ("current_setting('threads')", "beyond the sample"),
        ("random()", "from run to run"),
        ("age(date '2000-01-01')", "up to today"),
        ("current_date", "no column"),
        ("unnest([1, 2])", "number of rows"),
        ("a - avg(a)", "add a window"),
        ("[a]", "gives a list"),
        ("{'b': a}", "gives a struct"),
        ("to_days(a)", "date_diff"),
        ("tipe", "Did you mean 'Type'"),
        ("type + 1", "sees text in type"),
        ("a / a > 0", "divides by zero"),
        ("exp(300 * a)", "infinite or no number in row 1"),
        ("type <> 'h'", "Did you mean 'H'"),
        ("type NOT IN ('E', 'h')", "Did you mean 'H'"),
        ("type IN ['h']", "Did you mean 'H'"),
        ("CASE type WHEN 'e' THEN 1 END", "Did you mean 'E'"),
        ("type NOT LIKE 'h%'", "ILIKE"),
        ("type = ''", "IS NULL"),
    ],
)
def test_refusals(sql, message):
    with pytest.raises(eh.EvenhandError, match=message):
        computed(ROWS, sql)


def test_every_function_that_duckdb_calls_volatile_is_refused():
    volatile = "SELECT function_name FROM duckdb_functions() WHERE stability = 'VOLATILE'"
    names = {name for (name,) in duckdb.connect().execute(volatile).fetchall()} - {"error"}
    assert "random" in names
    with closing(Sandbox()) as sandbox:
        for name in names:
            with pytest.raises(eh.UsageError, match="cannot call"):
                parse(sandbox, f"{name}()", "It")


def test_the_connection_itself_reads_no_file(text_file):
    sql = f"SELECT count(*) FROM read_csv('{text_file(1)}')"
    with closing(Sandbox()) as sandbox, pytest.raises(eh.DataError, match="disabled"):
        sandbox.values(sql, {}, 1, "It")


@pytest.mark.parametrize(
    ("values", "sql", "message"),
    [
        (["31/01/2024", "01/02/2024"], "x > '15/01/2024'", "strptime"),
        (["3 March 2024", "1 April 2024"], "lag(id) OVER (ORDER BY x)", "strptime"),
        (["2024-01-31", "unknown"], "x > '2024-01-15'", "'unknown'"),
        (["9", "10", "refused"], "x BETWEEN '1' AND '5'", "'refused' among its numbers"),
        (["09", "10"], "x > '9'", "numeric"),
        (["Female", "FEMALE"], "x = 'Female'", "also has 'FEMALE'"),
        (["Female", "Male"], "x <> 'Femle'", "Did you mean 'Female'"),
    ],
)
def test_text_that_would_mislead(text_file, values, sql, message):
    with pytest.raises(eh.DataError, match=message):
        computed(text_file(*values), sql)


def test_spellings_that_the_population_has_as_one_are_one():
    fit = eh.adjust({"sex": ["Female", "FEMALE", "Male"]}, {"sex": ["Female", "Male"]}, on="sex")
    assert rows_meeting(fit.setup.reader, "sex = 'Female'", print).tolist() == [True, True, False]


def test_blanks_and_absent_levels_get_notes():
    notes = []
    assert meeting(ROWS, "type IN ('H', 'M')", notes) == [True, False, True, False]
    assert "'M', which no row has" in notes[0]
    assert "leaves out 1 row" in notes[1]


def test_a_condition_is_true_or_false():
    with pytest.raises(eh.UsageError, match="not true or false"):
        meeting(ROWS, "a")


def test_a_missing_code_does_not_pass_for_a_number():
    with pytest.raises(eh.DataError, match="999, a typical missing code"):
        meeting(AGES, "age > 65")
    with pytest.raises(eh.DataError, match="999, a typical missing code"):
        computed(AGES, "age < 65")
    assert sum(meeting(AGES, "age > 65", keep_codes="age")) == 3
    assert sum(meeting(AGES, "age > 65", recode={"age": {999: None}})) == 2
    assert sum(meeting(AGES, "age > 65 AND age < 120")) == 2
    assert sum(meeting(AGES, "age = 999")) == 1
    assert computed(AGES, "nullif(age, 999)")[-2:] == [80, None]


def test_threads_see_only_their_own_samples():
    def count(rows):
        return sum(meeting({"a": range(rows)}, "a >= 0"))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count, range(1, 41))) == list(range(1, 41))


@pytest.mark.slow
@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-6, 60), st.sampled_from("abc")), min_size=1, max_size=30))
def test_a_window_agrees_with_numpy(rows):
    x, group = map(np.array, zip(*rows, strict=True))
    expected = [own - x[group == level].mean() for own, level in rows]
    found = computed({"x": x, "g": group}, "x - avg(x) OVER (PARTITION BY g)")
    assert found == pytest.approx(expected)
