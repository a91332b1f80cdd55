"""What --replace may and may not touch, on real databases."""

import contextlib
from pathlib import Path

import duckdb
import psycopg
import pytest

import evenhand as eh

POLL = [
    "CREATE TABLE poll (id INT, g TEXT)",
    "INSERT INTO poll VALUES (1, 'a'), (2, 'b'), (3, 'b')",
]
VIEWS = [
    "CREATE VIEW near AS SELECT id FROM poll WHERE id > 1",
    'CREATE VIEW "Far off" AS SELECT * FROM near',
]
on_postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)


def weigh(run, location, *options, into="poll"):
    return run(
        "weight",
        location,
        "-m",
        "none",
        "-o",
        location,
        "--output-table",
        into,
        "--replace",
        *options,
    )


def update(location, name="wt", replace=True, **settings):
    fit = eh.adjust(eh.Sample(location, table="poll", id="id"), method="none", **settings)
    fit.save_weights(location, name, table="poll", replace=replace)


def columns(location, table="poll"):
    return (
        eh.adjust(eh.Sample(location, table=table), method="none")
        .weighted_sample("last")
        .columns[:-1]
    )


@pytest.mark.slow
def test_a_table_behind_views_or_a_query_is_not_replaced(run, database):
    location, execute = database
    execute(*POLL, *VIEWS, "CREATE TABLE other AS SELECT 2 AS id")
    for sample in [
        ["--sample-table", "Far off"],
        ["--sample-query", "SELECT * FROM other WHERE id IN (SELECT id FROM NEAR)"],
        ["--sample-query", "WITH poll AS (SELECT * FROM near) SELECT * FROM poll"],
        ["--sample-table", "other", "-p", location, "--population-table", "near"],
        [
            "--sample-table",
            "other",
            "-p",
            location,
            "--population-table",
            "other",
            "--population-where",
            "id IN (SELECT id FROM near)",
        ],
    ]:
        assert "poll is an input" in weigh(run, location, *sample).stderr
    with contextlib.closing(execute.connect()) as connection:
        fit = eh.adjust(eh.Sample(connection, table="Far off"), method="none")
        with pytest.raises(eh.UsageError, match="poll is an input"):
            fit.save_weights(connection, table="poll", replace=True)
    assert execute("SELECT * FROM poll ORDER BY id") == [(1, "a"), (2, "b"), (3, "b")]
    assert weigh(run, location, "--sample-table", "Far off", "--id", "id").exit_code == 0
    assert execute("SELECT adjusted_weight FROM poll ORDER BY id") == [(None,), (1,), (1,)]


@pytest.mark.slow
def test_a_table_that_only_shares_a_word_with_the_input_is_replaced(run, database):
    location, execute = database
    execute(
        *POLL,
        "CREATE TABLE raw AS SELECT 7 AS poll",
        "CREATE VIEW seen AS SELECT poll, 'poll' AS g FROM raw",
    )
    for query in (
        "SELECT poll FROM seen",
        "WITH poll AS (SELECT * FROM seen) SELECT poll FROM poll",
    ):
        assert weigh(run, location, "--sample-query", query).exit_code == 0
        assert execute("SELECT * FROM poll") == [(7, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("database", ["postgres", "duckdb"], indirect=True)
def test_schemas_are_told_apart_and_functions_are_seen_through(run, database):
    location, execute = database
    function = (
        "CREATE MACRO answers() AS TABLE SELECT * FROM poll"
        if isinstance(location, Path)
        else "CREATE FUNCTION answers() RETURNS TABLE (id INT) LANGUAGE plpgsql "
        "AS 'BEGIN RETURN QUERY SELECT poll.id FROM poll; END'"
    )
    execute(*POLL, function, "CREATE SCHEMA done")
    assert "is an input" in weigh(run, location, "--sample-query", "SELECT * FROM answers()").stderr
    for _ in range(2):
        assert weigh(run, location, "--sample-table", "poll", into="done.poll").exit_code == 0


@on_postgres
def test_partitions_and_materialised_views_are_seen_through(run, database):
    location, execute = database
    execute(
        "CREATE TABLE poll (id INT) PARTITION BY LIST (id)",
        "CREATE TABLE first PARTITION OF poll DEFAULT",
        "INSERT INTO poll VALUES (1), (2)",
        "CREATE MATERIALIZED VIEW kept AS SELECT * FROM poll",
    )
    for read, written in [("poll", "first"), ("first", "poll"), ("kept", "first")]:
        assert "is an input" in weigh(run, location, "--sample-table", read, into=written).stderr


@pytest.mark.slow
def test_duckdb_protects_a_relations_table_and_a_views_files(run):
    Path("wave1.csv").write_text("id\n1\n2\n")
    with duckdb.connect("a.duckdb") as connection:
        connection.execute(";".join([*POLL, "CREATE VIEW waves AS FROM 'wave*.csv'"]))
        fit = eh.adjust(connection.table("poll").filter("id > 1"), method="none")
        with pytest.raises(eh.UsageError, match="poll is an input"):
            fit.save_weights(connection, table="poll", replace=True)
        fit.save_weights(connection, table="copy", replace=True)
    fit.save_weights("after_closing.csv")
    weight = ["weight", "a.duckdb", "-m", "none"]
    assert "is an input" in run(*weight, "--sample-table", "waves", "-o", "wave2.csv").stderr
    assert (
        "is an input"
        in run(*weight, "--sample-query", "FROM read_csv('wave1.csv')", "-o", "wave1.csv").stderr
    )
    assert run(*weight, "--sample-table", "waves", "-o", "weighted.csv").exit_code == 0


def test_a_new_table_joins_a_hosts_duckdb_transaction():
    with duckdb.connect() as connection:
        connection.execute(";".join(["BEGIN", *POLL]))
        fit = eh.adjust(eh.Sample(connection, table="poll"), method="none", replicates=2)
        fit.save_weights(connection, table="out", replace=True)
        connection.execute("COMMIT")
        assert len(connection.table("out").fetchall()) == 3


@pytest.mark.slow
def test_only_columns_and_scales_that_were_written_here_go(database):
    location, execute = database
    execute(*POLL, "ALTER TABLE poll ADD COLUMN wt_r9 INT", "UPDATE poll SET wt_r9 = 5")
    update(location, replicates=3)
    update(location, "other", replace=False, replicates=2)
    update(location)
    assert columns(location) == ["id", "g", "wt_r9", "wt", "other", "other_r1", "other_r2"]
    assert execute('SELECT "column" FROM poll_scales ORDER BY 1') == [("other_r1",), ("other_r2",)]
    for sample in (
        eh.Sample(location, table="poll", id="id"),
        eh.Sample({"id": [1, 2, 3]}, id="id"),
    ):
        with pytest.raises(eh.DataError, match="a column 'wt_r9'"):
            eh.adjust(sample, method="none", replicates=9).save_weights(
                location,
                "wt",
                table="poll",
                replace=True,
            )
    assert execute("SELECT DISTINCT wt_r9 FROM poll") == [(5,)]


def test_scales_that_outlived_their_table_need_replace(database):
    location, execute = database
    fit = eh.adjust({"id": [1, 2, 3]}, method="none", replicates=2)
    fit.save_weights(location, table="out")
    execute("ALTER TABLE out RENAME TO archived")
    with pytest.raises(eh.DataError, match="already has scales"):
        fit.save_weights(location, "new", table="out")
    fit.save_weights(location, "new", table="out", replace=True)
    assert execute('SELECT "column" FROM out_scales ORDER BY 1') == [("new_r1",), ("new_r2",)]


def test_a_table_of_the_users_named_like_the_scales_stays(database):
    location, execute = database
    execute(*POLL, "CREATE TABLE poll_scales AS SELECT 'likert' AS kind")
    with pytest.raises(eh.DataError, match="holds something else"):
        update(location, replicates=2)
    update(location)
    assert execute("SELECT * FROM poll_scales") == [("likert",)]


@pytest.mark.slow
@on_postgres
def test_grants_stay_as_they_were(run, database):
    location, execute = database
    execute(*POLL, "CREATE ROLE reader", "CREATE ROLE keeper", 'CREATE ROLE "Every one"')
    options = ["--sample-table", "poll", "--replicates"]
    weigh(run, location, *options, 2, into="out")
    execute(
        "GRANT SELECT ON out, out_scales TO reader WITH GRANT OPTION",
        'GRANT UPDATE (g) ON out TO "Every one"',
        "ALTER TABLE out OWNER TO keeper",
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC",
        "CREATE INDEX by_id ON out (id)",
    )
    granted = (
        "SELECT table_name, grantee, privilege_type, is_grantable FROM "
        "information_schema.column_privileges WHERE table_name LIKE 'out%' AND column_name IN "
        "('id', 'g', 'scale') ORDER BY 1, 2, 3, 4"
    )
    before = execute(granted)
    for replicates, indexes in [(2, 1), (3, 0)]:
        assert weigh(run, location, *options, replicates, into="out").exit_code == 0
        assert execute(granted) == before
        assert execute("SELECT COUNT(*) FROM pg_indexes WHERE indexname = 'by_id'") == [(indexes,)]
        assert (len(execute("SELECT * FROM out")), len(columns(location, "out"))) == (
            3,
            3 + replicates,
        )
    execute("ALTER TABLE out ENABLE ROW LEVEL SECURITY")
    assert "row security" in weigh(run, location, *options, 2, into="out").stderr


@on_postgres
def test_a_table_is_replaced_where_the_search_path_found_it(run, database):
    location, execute = database
    execute(*POLL, "CREATE SCHEMA analyst")
    Path("s.csv").write_text("id\n8\n")
    for _ in range(2):
        result = run(
            "weight",
            "s.csv",
            "-m",
            "none",
            "-o",
            location,
            "--output-table",
            "poll",
            "--replace",
        )
        assert result.exit_code == 0, result.stderr
    assert execute("SELECT * FROM public.poll") == [(8, 1)]


@pytest.mark.slow
@on_postgres
def test_reruns_never_use_up_postgres_columns(database):
    location, execute = database
    execute(*POLL)
    with psycopg.connect(location) as connection:
        for count in [450, 2] * 4 + [450]:
            update(connection, replicates=count)
            found = columns(connection)
            assert sum(name.startswith("wt_r") for name in found) == count
    assert len(found) == 453
