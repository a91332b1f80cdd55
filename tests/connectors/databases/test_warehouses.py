"""PostgreSQL, SQLite and Spark, each for real."""

import contextlib
import json
import sqlite3
import subprocess
import sys

import adbc_driver_postgresql.dbapi
import duckdb
import psycopg
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
import servers
from evenhand.connector import without_password
from evenhand.plugin import Source
from evenhand.testing import check_source, people
from evenhand_connectors.databases import connections
from evenhand_connectors.databases.connections import Database
from evenhand_connectors.databases.warehouses import WarehouseConnector
from places import EXAMPLE, ROOT
from servers import PASSWORD


def store(frame, location, table, **more):
    eh.adjust(frame, method="none").save(frame, eh.Destination(location, table, **more))


@pytest.mark.slow
def test_the_contract_by_url_and_by_connection(database):
    location, execute = database
    store(people(), location, "peo'ple %s")
    check_source(eh.Population(location, table="peo'ple %s"))
    with contextlib.closing(execute.connect()) as connection:
        store(people(), connection, "other %s")
        check_source(eh.Population(connection, query='SELECT * FROM "other %s"'))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_contract_on_spark(tmp_path):
    people().write_parquet(tmp_path / "people.parquet")
    with servers.spark(tmp_path) as session:
        check_source(eh.Population(session.read.parquet(str(tmp_path / "people.parquet"))))
        singles = session.sql("SELECT CAST(24.9 AS FLOAT) AS bmi")
        assert eh.count(singles, "bmi", cut={"bmi": [24.9]}).filter(count=1)["level"].to_list() == [
            "24.9 and over",
        ]
        assert session.catalog.listTables() == []


@pytest.mark.slow
def test_postgres_own_types(postgres):
    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE TYPE mood AS ENUM ('low', 'high')")
        connection.execute(
            "CREATE TABLE typed AS SELECT gen_random_uuid() AS id, i::numeric / 4 AS x, i % 4 = "
            "0 AS flag, (ARRAY['low', 'high'])[1 + i % 2]::mood AS mood, 'ab'::char(4) AS padded "
            "FROM generate_series(1, 40) i",
        )
    with adbc_driver_postgresql.dbapi.connect(postgres) as adbc, psycopg.connect(postgres) as plain:
        for source in (postgres, adbc, plain):
            stored = eh.Population(source, table="typed", dialect="postgres")
            assert eh.count(stored, "x,flag", numeric="flag")["mean"].to_list() == [41 / 8, 0.25]
            assert eh.count(stored, "mood,padded").select("level", "count").rows() == [
                ("high", 20),
                ("low", 20),
                ("ab", 40),
            ]
    eh.adjust(eh.Sample(postgres, table="typed", id="id"), method="none").save_weights(
        postgres,
        table="typed",
    )
    assert eh.count(eh.Population(postgres, table="typed"), "adjusted_weight")[
        "count"
    ].to_list() == [40]


def test_raking_moves_only_aggregates(postgres, volunteers, population, monkeypatch):
    store(population, postgres, "adults")
    moved, stream = [], Database.stream
    monkeypatch.setattr(
        Database,
        "stream",
        lambda *given: [moved.append(f.height) or f for f in stream(*given)],
    )
    on, cut = "sex,health,age,diabetes", {"age": "q4"}
    fit = eh.adjust(volunteers, eh.Population(postgres, table="adults"), on, cut=cut)
    assert_allclose(fit.weights, eh.adjust(volunteers, population, on, cut=cut).weights)
    # The margins; the quartiles, a count of values, and the table's kind.
    assert sum(moved) == (2 + 3 + 4 + 2) + 3


@pytest.mark.slow
def test_weights_are_written_back_by_id(run, database, volunteers):
    location, execute = database
    store(volunteers.reverse(), location, "poll")
    job = [
        "weight",
        location,
        "--sample-table",
        "poll",
        "-p",
        EXAMPLE / "population.csv",
        "-o",
        location,
    ]
    job += ["--output-table", "poll"]
    for options, status in [
        (["--on", "sex"], 1),
        (["--on", "sex", "--replace"], 2),
        (["--on", "sex", "--id", "id"], 0),
        (["--on", "health", "--id", "id"], 1),
        (["--on", "health", "--id", "id", "--replace", "--save-job", "job.toml"], 0),
    ]:
        assert (result := run(*job, *options)).exit_code == status, result.stderr
    written = [weight for (weight,) in execute("SELECT adjusted_weight FROM poll ORDER BY id")]
    assert_allclose(
        written,
        eh.adjust(volunteers.sort("id"), EXAMPLE / "population.csv", "health").weights,
    )
    with open("job.toml") as job:  # noqa: PTH123
        assert PASSWORD not in job.read()


def test_a_failed_write_changes_nothing(database):
    location, execute = database
    execute(
        "CREATE TABLE poll (id INT, w FLOAT8 CHECK (w < 1.2))",
        "INSERT INTO poll VALUES (1, 0.5), (2, 0.5)",
    )
    for ids, name, message in [
        ([1, 3], "new", "1 are in poll"),
        ([1, 2], "w", "(?i)Cannot write.*constraint"),
    ]:
        fit = eh.adjust(
            eh.Sample({"id": ids, "g": ["a", "b"]}, id="id"),
            eh.Margins({"g": {"a": 0.3, "b": 0.7}}),
        )
        with pytest.raises(eh.DataError, match=message) as caught:
            fit.save_weights(location, name, table="poll", replace=True)
        assert PASSWORD not in str(caught.value)
        assert execute("SELECT * FROM poll ORDER BY id") == [(1, 0.5), (2, 0.5)]


@pytest.mark.slow
def test_a_hosts_transaction_is_neither_committed_nor_lost(postgres):
    fit = eh.adjust(eh.Sample({"id": [1, 2]}, id="id"), method="none")
    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE TABLE pending AS SELECT 1 AS id")
        with pytest.raises(eh.DataError, match="1 are in pending"):
            fit.save_weights(connection, table="pending")
        connection.execute("INSERT INTO pending VALUES (2)")
        fit.save_weights(connection, table="pending")
        assert connection.execute("SELECT SUM(adjusted_weight) FROM pending").fetchone() == (2,)
        connection.rollback()
        assert connection.execute("SELECT to_regclass('pending')").fetchone() == (None,)


@pytest.mark.parametrize(
    ("change", "query", "message"),
    [
        ({}, "SELECT * FROM nowhere", "nowhere.* does not exist"),
        (
            {},
            "SELECT pg_terminate_backend(pg_backend_pid())::text AS g",
            "Cannot read postgresql://analyst@",
        ),
        ({}, "SELECT lo_create(0)::text AS g FROM pg_class FOR UPDATE", "only read"),
        ({}, "SELECT nextval('counter')::text AS g", "read-only"),
        ({"analyst:": "stranger:"}, "SELECT 1", "authentication failed"),
        ({PASSWORD: f"%zz{PASSWORD}"}, "SELECT 1", "percent-encoded"),
    ],
)
def test_faults_are_clear_and_show_no_password(run, postgres, change, query, message):
    with psycopg.connect(postgres) as connection:
        connection.execute("CREATE SEQUENCE IF NOT EXISTS counter")
    url = postgres.replace(*next(iter(change.items()))) if change else postgres
    with pytest.raises(eh.EvenhandError, match=message) as caught:
        eh.count(eh.Population(url, query=query), "g")
    assert PASSWORD not in str(caught.value) + repr(caught.value)


def test_provenance_shows_no_password(postgres):
    fit = eh.adjust({"g": ["a"]}, eh.Population(postgres, query="SELECT 'a' AS g"), "g")
    assert PASSWORD not in json.dumps(fit.provenance) + repr(fit)


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_sqlite.dbapi", None)
    with pytest.raises(eh.DataError, match="pip install adbc-driver-sqlite"):
        eh.count(eh.Population("sqlite:///a.db", table="t"), "g")


def test_text_among_sqlites_numbers_is_not_taken_for_zero():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (age INT)")
        connection.executemany(
            "INSERT INTO t VALUES (?)",
            [[age % 90] for age in range(3000)] + [["unknown"]],
        )
        with pytest.raises(eh.DataError, match="'unknown'"):
            eh.count(eh.Population(connection, table="t"), "age", cut={"age": [30]})


def test_a_result_too_large_for_sqlites_first_batch_is_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "_SQLITE_BATCHES", (2, 3, 100))
    with contextlib.closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1), (2), (3), ('a')")
    table = WarehouseConnector().open(Source(tmp_path / "a.db", "t"))
    assert table.read()["x"].to_list() == ["1", "2", "3", "a"]


def test_a_new_database_must_say_its_engine(tmp_path):
    fit = eh.adjust({"x": [1, 2]}, method="none")
    with pytest.raises(eh.UsageError, match=r"ends in \.duckdb or \.sqlite"):
        fit.save_weights(tmp_path / "new.db", table="t")


@pytest.mark.slow
def test_the_pipeline_example():
    script = ROOT / "examples" / "pipeline" / "weight_in_place.py"
    printed = subprocess.run(
        [sys.executable, script],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    on = ["sex", "age", "education", "health"]
    fit = eh.adjust(EXAMPLE / "volunteers.csv", EXAMPLE / "population.csv", on, cut={"age": "q4"})
    assert f"{fit.estimate('systolic')['estimate'][0]:.2f} weighted" in printed


def test_an_input_is_never_replaced_under_another_spelling_and_weights_are_never_rounded(
    run,
    database,
):
    location, execute = database
    execute(
        "CREATE TABLE poll (id INT, g TEXT, w INT)",
        "INSERT INTO poll VALUES (1, 'a', 1), (2, 'b', 1)",
    )
    output = ["-o", location, "--output-table", "poll", "--replace"]
    result = run("weight", location, "--sample-query", "SELECT id FROM POLL", "-m", "none", *output)
    assert "is an input" in result.stderr
    fit = eh.adjust(
        eh.Sample(location, table="poll", id="id"),
        eh.Margins({"g": {"a": 0.3, "b": 0.7}}),
    )
    # SQLite's columns hold any number.
    expected = [0.6, 1.4] if str(location).startswith("sqlite") else [1, 1]
    with (
        pytest.raises(eh.DataError, match="would round")
        if expected[0] == 1
        else contextlib.nullcontext()
    ):
        fit.save_weights(location, "w", table="poll", replace=True)
    assert [w for (w,) in execute("SELECT w FROM poll ORDER BY id")] == pytest.approx(expected)


def test_fewer_replicates_leave_no_old_ones(database):
    location, execute = database
    execute("CREATE TABLE poll (id NUMERIC(10, 0))", "INSERT INTO poll VALUES (1), (2), (3)")
    for count in (4, 2):
        fit = eh.adjust(eh.Sample(location, table="poll", id="id"), method="none", replicates=count)
        fit.save_weights(location, table="poll", replace=True)
        assert (
            len(execute("SELECT * FROM poll")[0]),
            len(execute("SELECT * FROM poll_scales")),
        ) == (2 + count, count)


def test_duckdb_writes_the_table_that_its_connection_reads():
    with duckdb.connect() as connection:
        connection.execute(
            "CREATE TABLE poll AS SELECT 1 AS id; CREATE SCHEMA later; USE later; BEGIN",
        )
        connection.execute("CREATE TABLE poll AS SELECT 1 AS id, INTERVAL 3 MINUTE AS took")
        eh.adjust(eh.Sample(connection, table="poll", id="id"), method="none").save_weights(
            connection,
            table="poll",
        )
        connection.execute("COMMIT")
        assert [len(connection.table(name).columns) for name in ("main.poll", "later.poll")] == [
            1,
            3,
        ]


def test_money_is_refused_only_where_it_is_read(postgres):
    query = "SELECT 'a' AS g, 10::money AS spend, INTERVAL '3 minutes' AS took"
    assert eh.count(eh.Population(postgres, query=query), "g")["count"].to_list() == [1]
    with pytest.raises(eh.DataError, match="spend holds money"):
        eh.adjust(eh.Sample(postgres, query=query), method="none")


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("postgresql://me@corp.com:a@b/c?@host/db", "postgresql://me@corp.com@host/db"),
        (
            "postgresql://host:5432/db?password=x&application_name=me@work",
            "postgresql://host:5432/db?application_name=me@work",
        ),
        ("postgresql://host/db?password=a;b c&user=me", "postgresql://host/db?user=me"),
        ("postgresql://me@host/db?password='a&b'", "postgresql://me@host/db"),
        ("postgresql://me:p?a=b@host/db?user=me@work", "postgresql://me@host/db?user=me@work"),
        ("host=h password='a b' user=u", "host=h user=u"),
    ],
)
def test_passwords_are_removed_and_nothing_else(given, shown):
    assert without_password(given) == shown


def test_a_file_does_not_overwrite_the_database_that_a_url_names(run, volunteers):
    store(volunteers, "sqlite:///poll.csv", "poll")
    refused = run(
        "weight",
        "sqlite:///poll.csv",
        "--sample-table",
        "poll",
        "-m",
        "none",
        "-o",
        "poll.csv",
    )
    assert "is an input" in refused.stderr
    assert (
        len(eh.adjust(eh.Sample("poll.csv", table="poll"), method="none").weights)
        == volunteers.height
    )


def test_compare_asks_the_database_nothing_twice(volunteers, population):
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        store(population, connection, "people")
        asked = []
        connection.set_trace_callback(asked.append)
        sides = (volunteers, eh.Population(connection, table="people"), "sex,age,health")
        found = eh.compare(*sides, "systolic", methods="rake,calibrate,multilevel").table
        assert len(asked) == len(set(asked)) > 0
        assert (
            found["estimate"][1]
            == eh.adjust(*sides, "calibrate").estimate("systolic")["estimate"][0]
        )


@pytest.mark.slow
def test_postgres_counts_a_query_in_one_scan_with_the_same_result(postgres):
    store(people(), postgres, "queried")
    check_source(eh.Population(postgres, query="SELECT * FROM queried"))
