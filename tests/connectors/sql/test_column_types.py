"""Values mean the same in every engine's types as their digits do in a CSV."""

import contextlib
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import psycopg
import pytest

import evenhand as eh
from evenhand.connector import Measure
from evenhand.functions import default_engine
from evenhand.plugin import Source
from evenhand.testing import check_source, people
from evenhand_connectors.sql.single_floats import least_reaching, shown

# Four bytes hold 0.1 a little high and 24.9 a little low. MySQL prints the last two alike.
DIGITS = [0.1, 0.1, 24.9, 24.9, 24.9, 30.2, 1234567.0, 1234568.0]
DOUBLES = pl.DataFrame({"x": DIGITS})


def counted(source, name, **options):
    return dict(eh.count(source, name, **options).select("level", "count").rows())


@pytest.fixture(params=["frame", "parquet", "duckdb", "adbc", "psycopg", "mariadb"])
def singles(request, tmp_path):
    frame = DOUBLES.cast(pl.Float32)
    query = " UNION ALL ".join(f"SELECT CAST({value} AS FLOAT4) AS x" for value in DIGITS)
    if request.param == "frame":
        yield {"source": frame}
    elif request.param == "parquet":
        frame.write_parquet(tmp_path / "a.parquet")
        yield {"source": tmp_path / "a.parquet"}
    elif request.param == "duckdb":
        with duckdb.connect() as connection:
            yield {"source": connection, "query": query}
    elif request.param == "adbc":
        yield {"source": request.getfixturevalue("postgres"), "query": query}
    elif request.param == "psycopg":
        with psycopg.connect(request.getfixturevalue("postgres")) as connection:
            yield {"source": connection, "query": query}
    else:
        connection = request.getfixturevalue("mariadb")
        connection.query("CREATE OR REPLACE TABLE singles (x FLOAT)")
        connection.cursor().executemany("INSERT INTO singles VALUES (%s)", DOUBLES.rows())
        yield {"source": connection, "table": "singles"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"categorical": "x"},
        {"cut": {"x": [24.9, 30.2]}},
        {"cut": {"x": [0.100000001, 24.900000001]}},
        {"cut": {"x": "q4"}},
        {"cut": {"x": [0.1000001, 30.2]}, "recode": {"x": {24.9: 30.2, 1234567: 0.1000001}}},
    ],
)
def test_four_byte_floats_count_as_their_digits_on_either_side(singles, options):
    population = eh.Population(**singles)
    assert counted(population, "x", **options) == counted(DOUBLES, "x", **options)
    assert np.allclose(eh.adjust(DOUBLES, population, "x", **options).weights, 1)
    assert np.allclose(eh.adjust(eh.Sample(**singles), DOUBLES, "x", **options).weights, 1)


def test_an_edge_parts_four_byte_floats_as_it_parts_their_digits():
    for edge in np.random.default_rng(0).normal(size=200).round(8).tolist():
        least = np.float32(least_reaching(edge))
        assert shown(float(np.nextafter(least, np.float32(-9)))) < edge <= shown(float(least))


def test_a_named_pandas_index_is_a_column_and_bands_are_text():
    frame = pd.DataFrame(
        {"who": [7, 8, 9], "band": pd.cut([50, 20, 30], [0, 35, 100]), "y": [1.0, 2.0, 4.0]},
    )
    for given in (
        frame.set_index("who"),
        frame.set_index("who", drop=False),
        frame.set_index(["who", "band"]),
    ):
        fit = eh.adjust(eh.Sample(given, id="who"), method="none")
        assert fit.estimate("y", by="band").select("band", "estimate").rows() == [
            ("(0, 35]", 3),
            ("(35, 100]", 1),
        ]
    assert isinstance(frame["band"][0], pd.Interval)


@pytest.mark.slow
def test_the_contract_on_mariadb(mariadb):
    kinds = {pl.String: "TEXT", pl.Float64: "DOUBLE", pl.Int64: "BIGINT"}
    columns = ", ".join(
        f"`{name.replace('`', '``')}` {kinds[dtype]}" for name, dtype in people().schema.items()
    )
    mariadb.query(f"CREATE TABLE people ({columns})")
    mariadb.cursor().executemany(
        f"INSERT INTO people VALUES ({', '.join(['%s'] * people().width)})",
        people().rows(),
    )
    check_source(eh.Population(mariadb, table="people", dialect="mysql"))
    check_source(eh.Population(mariadb, query="SELECT * FROM people"))


@pytest.mark.parametrize("kind", ["VARCHAR(9)", "VARCHAR(9) CHARACTER SET latin1"])
def test_mariadb_pools_no_spellings(mariadb, kind):
    names = ["León", "Leon", "Leon", "leon"]
    mariadb.query(f"CREATE OR REPLACE TABLE towns (town {kind}, pay TEXT)")
    rows = list(zip(names, ["1,200", "é", "e", "€5"], strict=True))
    mariadb.cursor().executemany("INSERT INTO towns VALUES (%s, %s)", rows * 3)
    towns = eh.Population(mariadb, table="towns")
    assert counted(towns, "town") == {"León": 3, "Leon": 6, "leon": 3}
    weights = eh.adjust({"town": names}, towns, "town", "logit", {"select": "none"}).weights
    assert np.allclose(weights, np.mean(weights))
    assert (
        eh.count(towns, "pay", numeric="pay", recode={"pay": {"é": 1, "e": 2}})["mean"].item()
        == 302
    )


def test_sqlite_columns_may_show_their_type_late(tmp_path):
    rows = [(index % 50, None, "a") for index in range(120_000)] + [
        (0.5, index, "A") for index in range(20)
    ]
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.execute("CREATE TABLE t (x NUMERIC, late REAL, g TEXT COLLATE NOCASE)")
        connection.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
        connection.commit()
    table = default_engine().registry.open(Source(tmp_path / "a.db", "t"))
    assert table.schema["late"] == pl.Float64
    for frame in (
        table.read(),
        pl.concat(table.batches(["x", "late"], 50_000), how="vertical_relaxed"),
    ):
        assert frame["x"].sum() == 120_000 * 24.5 + 10
        assert frame["late"].sum() == 190
    assert dict(table.aggregate([["g"]], [Measure()])[0].rows()) == {"a": 120_000, "A": 20}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["FLOAT8", "REAL", "CHAR(8)", "NUMERIC(10, 2)", "BIGINT"])
def test_ids_of_any_type_find_their_rows(database, kind):
    location, execute = database
    last = "100" if kind == "BIGINT" else "2.1"
    execute(f"CREATE TABLE poll (id {kind})", f"INSERT INTO poll VALUES ('1'), ('10'), ('{last}')")
    samples = [
        eh.Sample(location, table="poll", id="id"),
        eh.Sample({"id": ["1", "10", last]}, id="id"),
    ]
    if kind != "CHAR(8)":
        samples.append(eh.Sample({"id": [1.0, 10.0, float(last)]}, id="id"))
    for sample in samples:
        eh.adjust(sample, method="none").save_weights(location, table="poll", replace=True)
        assert execute("SELECT SUM(adjusted_weight) FROM poll") == [(3,)]
    for strangers in (["1", "1.0"], ["1", "10.004"], ["1", "x"]):
        with pytest.raises(eh.DataError, match="1 are in poll"):
            eh.adjust(eh.Sample({"id": strangers}, id="id"), method="none").save_weights(
                location,
                "w",
                table="poll",
            )


def test_postgres_numerics_may_be_nan_or_long_codes(postgres):
    code = 1234567890123456780
    query = f"SELECT (ARRAY[1.5, 'NaN', 4])[i]::numeric AS x, ({code} + i)::numeric(21, 2) AS code"
    query += " FROM generate_series(1, 3) AS i"
    with psycopg.connect(postgres) as connection:
        for source in (postgres, connection):
            stored = eh.Population(source, query=query)
            assert counted(stored, "x", cut={"x": [2]}) == counted(
                {"x": [1.5, None, 4]},
                "x",
                cut={"x": [2]},
            )
            assert counted(stored, "code", categorical="code") == {
                str(code + i): 1 for i in (1, 2, 3)
            }
            assert (
                eh.adjust(eh.Sample(source, query=query), method="none").estimate("x")["estimate"][
                    0
                ]
                == 2.75
            )


def test_postgres_is_given_no_name_that_it_would_cut_short(postgres):
    long = "é" * 32
    for column, weight, table in ((long, "w", "t"), ("g", long, "t"), ("g", "w", long)):
        with pytest.raises(eh.DataError, match="limit of 63 bytes"):
            eh.adjust({column: [1]}, method="none").save_weights(postgres, weight, table=table)
    eh.adjust({"g" * 63: [1]}, method="none").save_weights(postgres, "w" * 63, table="t" * 63)
