"""Random files are weighted, and a reader that is not ours finds every column unchanged."""

import csv
from datetime import date, datetime, timedelta
from typing import NamedTuple

import duckdb
import openpyxl
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand as eh

HEIGHT = 4
WORDS = st.text("abZ 19é€日,;\"'=<&", min_size=1, max_size=12).map(str.strip).filter(bool)
TEXTS = WORDS | st.sampled_from(
    ["007", "NA", "=1+1", "a", "two\nlines", "<r>x</r>", "é" * 200, "long 日" * 400],
)
ODD_NAMES = WORDS | st.sampled_from(
    ["Duration (in seconds)", "with", "in", "Q1", "q1", "^a$", "*", "Why? " * 20 + "?"],
)
DOUBLES = st.floats(-1e30, 1e30) | st.floats(-100, 100) | st.floats(-100, 100, width=32)
WHOLE = st.integers(-5, 120).map(float) | st.integers(-(2**52), 2**52).map(float)
DATES = st.dates(date(1900, 3, 1), date(2200, 1, 1))
MOMENTS = st.datetimes(datetime(1900, 3, 1), datetime(2200, 1, 1)).map(
    lambda moment: moment.replace(microsecond=0),
)
TIMES = st.times().map(lambda time: time.replace(microsecond=0))
DURATIONS = st.integers(0, 10**7).map(lambda seconds: timedelta(seconds=seconds))
FORMATS = {
    "sav": [
        "F8.2",
        "F3.0",
        "DOLLAR9.2",
        "PCT6.1",
        "ADATE10",
        "SDATE10",
        "MOYR8",
        "DATETIME23.2",
        "TIME8",
        "DTIME12",
    ],
    "dta": [
        "%9.0g",
        "%12.2fc",
        "%td",
        "%tdDD/NN/CCYY",
        "%tc",
        "%tC",
        "%tcHH:MM",
        "%tw",
        "%tm",
        "%tq",
        "%th",
        "%ty",
    ],
}
KEPT = (
    "column_names_to_labels",
    "variable_value_labels",
    "missing_ranges",
    "missing_user_values",
    "original_variable_types",
    "variable_measure",
    "variable_display_width",
)


class Column(NamedTuple):
    cells: list
    title: str | None
    values: dict
    missing: list
    display: str | None


def cells_of(values):
    return st.lists(values | st.none(), min_size=HEIGHT, max_size=HEIGHT)


@st.composite
def labelled_columns(draw, kind):
    title = draw(st.none() | WORDS)
    if draw(st.integers(0, 3)) == 0:
        cells = [cell or "" for cell in draw(cells_of(TEXTS))]
        values = draw(st.dictionaries(st.sampled_from(["a", "NA"]), WORDS)) if kind == "sav" else {}
        fits = max(len(cell.encode()) for cell in cells) <= 8
        return Column(cells, title, values if fits else {}, list(values)[:1] if fits else [], None)
    codes = ["a", "b", "z"] if kind == "dta" else [-9.0, 0.0, 99.0]
    missing = draw(st.lists(st.sampled_from(codes), unique=True))
    numbers = draw(st.sampled_from([DOUBLES, WHOLE, st.integers(1, 3).map(float)]))
    cells = draw(cells_of(numbers | st.sampled_from(missing) if missing else numbers))
    values = draw(st.dictionaries(st.sampled_from([1, 2, *missing]), WORDS))
    return Column(cells, title, values, missing, draw(st.sampled_from(FORMATS[kind])))


def labelled_files(kind):
    names = st.sampled_from(
        [
            "q1",
            "Größe",
            "年齢",
            "x" * 30,
            *(["Q1", "_id"] if kind == "dta" else ["a.b", "filter_$"]),
        ],
    )
    return st.dictionaries(names, labelled_columns(kind), min_size=1, max_size=4)


def write_labelled(columns, path):
    def series(cells):
        return pl.Series(cells, dtype=pl.Object if path.suffix == ".dta" else pl.Float64)

    missing = {name: column.missing for name, column in columns.items() if column.missing}
    declared = (
        {"missing_ranges": missing}
        if path.suffix == ".sav"
        else {"missing_user_values": missing, "version": 14}
    )
    getattr(pyreadstat, f"write_{path.suffix[1:]}")(
        pl.DataFrame(
            {
                name: series(own.cells) if own.display else own.cells
                for name, own in columns.items()
            },
        ),
        path,
        file_label="Wave 3",
        column_labels=[column.title for column in columns.values()],
        variable_value_labels={name: column.values for name, column in columns.items()},
        variable_format={name: column.display for name, column in columns.items()},
        **declared,
    )


def read_labelled(path):
    read = getattr(pyreadstat, f"read_{path.suffix[1:]}")
    return read(path, output_format="dict", user_missing=True, disable_datetime_conversion=True)


def weighted(path, suffix=None):
    copy = path.with_name(f"weighted{suffix or path.suffix}")
    eh.adjust(path, method="none").save_weights(copy)
    return copy


def tables(*kinds):
    return st.dictionaries(ODD_NAMES, st.one_of(*map(cells_of, kinds)), min_size=1, max_size=4)


def rows_of(columns):
    """An id keeps a row of blanks from being skipped as empty."""
    return [["id", *columns], *map(list, zip(range(HEIGHT), *columns.values(), strict=True))]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round_trips")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sav", "dta"])
@given(data=st.data())
def test_labelled_files_come_back_as_they_went_in(folder, kind, data):
    path = folder / f"in.{kind}"
    write_labelled(data.draw(labelled_files(kind)), path)
    before, said = read_labelled(path)
    after, kept = read_labelled(weighted(path))
    assert list(after.items())[:-1] == list(before.items())
    assert kept.file_label == said.file_label
    for fact in KEPT:
        assert {
            name: own for name, own in getattr(kept, fact).items() if name in before
        } == getattr(said, fact)


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "other"), [("sav", ".dta"), ("dta", ".sav")])
@settings(max_examples=20)
@given(data=st.data())
def test_labelled_files_cross_to_every_format_with_their_blanks_in_place(folder, kind, other, data):
    path = folder / f"in.{kind}"
    columns = data.draw(labelled_files(kind))
    write_labelled(columns, path)
    for suffix in (".csv", ".json", ".xlsx", ".parquet"):
        weighted(path, suffix)
    after, facts = read_labelled(weighted(path, other))
    for column, (name, cells) in zip(columns.values(), after.items(), strict=False):
        ranges = facts.missing_ranges.get(name, [])
        blanks = [None, "", *facts.missing_user_values.get(name, [])]
        found = [
            cell in blanks or any(rule["lo"] <= cell <= rule["hi"] for rule in ranges)
            for cell in cells
        ]
        if column.display:
            assert found == [cell is None or cell in column.missing for cell in column.cells]
        elif not column.values:
            assert cells == column.cells


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
@given(columns=tables(TEXTS, DOUBLES, DATES, MOMENTS, TIMES))
def test_odd_names_become_labels(folder, suffix, columns):
    copy = folder / f"named{suffix}"
    eh.adjust(pl.DataFrame(columns), method="none").save_weights(copy)
    after, facts = getattr(pyreadstat, f"read_{suffix[1:]}")(copy, output_format="dict")
    for (old, cells), new, title in zip(columns.items(), after, facts.column_labels, strict=False):
        assert new == old or title.strip() in (old, old[:80].strip())
        assert [None if cell == "" else cell for cell in after[new]] == cells


@given(
    tables(
        TEXTS,
        DOUBLES,
        st.integers(-(2**63), 2**63 - 1),
        st.booleans(),
        DATES,
        MOMENTS,
        TIMES,
        DURATIONS,
    ),
)
def test_parquet_comes_back_as_it_went_in(folder, columns):
    before = pl.DataFrame(dict(zip(columns, map(pl.Series, columns.values()), strict=True)))
    before.write_parquet(folder / "in.parquet")
    after = pl.read_parquet(weighted(folder / "in.parquet"))
    assert list(after.to_dict(as_series=False).items())[:-1] == list(columns.items())


@pytest.mark.slow
@given(
    tables(
        TEXTS,
        DOUBLES,
        WHOLE.filter(lambda n: abs(n) < 1e15),
        st.booleans(),
        DATES,
        MOMENTS,
        TIMES,
        DURATIONS,
    ),
)
def test_a_workbook_comes_back_as_it_went_in(folder, columns):
    def cells(path):
        return [
            list(row) for row in openpyxl.load_workbook(path).active.iter_rows(values_only=True)
        ]

    book = openpyxl.Workbook()
    for row in rows_of(columns):
        book.active.append(row)
    for cell in (cell for row in book.active for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(folder / "in.xlsx")
    for old, new in zip(
        cells(folder / "in.xlsx"),
        cells(weighted(folder / "in.xlsx")),
        strict=True,
    ):
        # A whole number of over 15 digits turns its column into text.
        as_numbers = (
            isinstance(was, int | float) and isinstance(now, str)
            for was, now in zip(old, new, strict=False)
        )
        assert [
            int(now) if is_id else now for now, is_id in zip(new, as_numbers, strict=False)
        ] == old


@given(tables(TEXTS, DOUBLES, st.integers(), DATES, MOMENTS))
def test_csv_comes_back_as_it_went_in(folder, columns):
    def cells(path):
        with path.open(newline="", encoding="utf-8") as file:
            return list(csv.reader(file))

    with (folder / "in.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows_of(columns))
    assert [row[:-1] for row in cells(weighted(folder / "in.csv"))] == cells(folder / "in.csv")


def test_bytes_are_refused_by_json(folder):
    with pytest.raises(eh.DataError, match="photo holds bytes"):
        eh.adjust({"photo": [b"\xff", b"a"]}, method="none").save_weights(folder / "out.json")


def test_parquet_keeps_a_time_zone(folder):
    starts = pl.Series("start", [datetime(2024, 3, 1, 9)] * 2).dt.replace_time_zone("Europe/Paris")
    starts.to_frame().write_parquet(folder / "zoned.parquet")
    assert pl.read_parquet(weighted(folder / "zoned.parquet"))["start"].equals(
        starts,
        check_dtypes=True,
    )


def test_a_database_gets_durations_as_text():
    connection = duckdb.connect()
    eh.adjust({"took": [timedelta(hours=30), None]}, method="none").save_weights(
        connection,
        table="weighted",
    )
    assert connection.sql("SELECT took FROM weighted").fetchall() == [("30:00:00",), (None,)]
