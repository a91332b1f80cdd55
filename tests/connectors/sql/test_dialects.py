"""Engines that cannot run here: sqlglot reads their SQL, which is held to their manuals."""

import duckdb
import polars as pl
import pytest
import sqlglot
from polars.testing import assert_frame_equal
from sqlglot import exp

import evenhand as eh
from evenhand_connectors.databases.declared_types import declared_type
from large_frames import LIMIT, ON, frame, sample

DIALECTS = ["bigquery", "databricks", "redshift", "snowflake", "trino", "tsql"]
PEOPLE = pl.DataFrame(
    {"g": list("abab"), "x": [1.0, 2.0, 3.0, None], "typed": ["1", "2", "ż", "4"], "unused": 0},
)


class Translating:
    """A connection that parses the dialect, and runs the result in DuckDB."""

    def __init__(self, dialect, frame):
        self.dialect = dialect
        self.frame = frame
        self.sent = []

    def cursor(self):
        return self

    def execute(self, sql):
        self.sent.append(sql)
        tree = sqlglot.parse_one(sql, self.dialect)
        for collated in list(tree.find_all(exp.Collate)):
            collated.replace(collated.this)
        for text in list(tree.find_all(exp.National)):
            text.replace(exp.convert(text.name))
        if self.dialect == "tsql":
            # Its LIKE has classes of letters, as GLOB has.
            for like in list(tree.find_all(exp.Like)):
                pattern = like.expression.name.translate(str.maketrans("%_^", "*?!"))
                like.replace(exp.Glob(this=like.this, expression=exp.convert(pattern)))
        result = duckdb.from_arrow(self.frame.to_arrow()).query("people", tree.sql("duckdb"))
        self.description = result.description
        self.fetchall = result.fetchall

    def close(self):
        pass


def statements(dialect, on, frame=PEOPLE, **options):
    connection = Translating(dialect, frame)
    found = eh.count(eh.Population(connection, table="people", dialect=dialect), on, **options)
    assert_frame_equal(found, eh.count(frame, on, **options))
    return connection.sent


def typed_numbers(dialect):
    return " ".join(statements(dialect, "g,typed", cut={"typed": "q2"}, recode={"typed": {"ż": 3}}))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_sql_reads_back_to_the_same_counts(dialect, population):
    statements(dialect, "sex,health:smoker,age,bmi", population, cut={"age": "q3"})
    assert "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW" in typed_numbers(dialect)


@pytest.mark.parametrize("dialect", ["bigquery", "trino"])
def test_nan_is_not_found_by_equality_where_it_equals_nothing(dialect):
    sql = statements(dialect, "x", PEOPLE.fill_null(float("nan")), cut={"x": [2]})[-1]
    assert "IS_NAN(" in sql
    assert "NULLIF" not in sql


@pytest.mark.parametrize("dialect", ["bigquery", "databricks", "trino"])
def test_only_needed_columns_are_read(dialect):
    first, *rest = statements(dialect, "g,typed", cut={"typed": [2]}, recode={"typed": {"ż": 3}})
    assert first.endswith("LIMIT 0")
    assert not any("SELECT *" in sql or "unused" in sql for sql in rest)


def test_redshift_gets_no_flag_in_place_of_a_position():
    sql = typed_numbers("redshift")
    assert "REGEXP_REPLACE" in sql
    assert "'g'" not in sql


def test_sql_server_gets_exact_unicode_text_and_no_regular_expressions():
    sql = typed_numbers("tsql")
    assert "REGEXP" not in sql
    assert "N'ż'" in sql
    assert "CAST([source].[g] AS NVARCHAR(MAX)) COLLATE Latin1_General_100_BIN2" in sql
    assert "COUNT_BIG(*)" in sql


@pytest.mark.slow
def test_sql_server_nests_case_no_deeper_for_more_bands():
    def depth(node):
        return isinstance(node, exp.Case) + max(map(depth, node.iter_expressions()), default=0)

    sql = statements("tsql", "x", cut={"x": list(range(600))})[-1]
    assert depth(sqlglot.parse_one(sql, "tsql")) == 2


@pytest.mark.parametrize(
    ("dialect", "code", "expected"),
    [
        ("bigquery", "FLOAT", pl.Float64),
        ("databricks", "float", pl.Float32),
        ("trino", "real", pl.Float32),
        ("trino", "decimal(10,2)", pl.Float64),
        ("trino", "array(real)", None),
        ("tsql", float, pl.Float32),
    ],
)
def test_a_drivers_type_names_are_understood(dialect, code, expected):
    assert declared_type(("x", code, None, 24, 24, 0, True), dialect) is expected


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_subsample_and_a_link_read_back(dialect):
    connection = Translating(dialect, frame())
    fit = eh.adjust(
        eh.Sample(sample(), link="id"),
        eh.Population(connection, table="people", dialect=dialect),
        f"{ON},area",
        "none",
        population_rows=LIMIT,
    )
    rows = fit.problem.population.subsample(by=("area",)).rows
    assert LIMIT / 2 < len(rows) < LIMIT
    assert (rows["area"] == 0).sum() == (frame()["area"] == "isle").sum()
