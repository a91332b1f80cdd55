"""Every kind of source gives the same counts."""

import contextlib

import duckdb
import numpy as np
import pytest

import evenhand as eh
from evenhand import testing


@pytest.fixture(scope="module")
def people():
    return testing.people()


@pytest.fixture(
    params=[
        "polars",
        "pandas",
        "arrow",
        "csv",
        "parquet",
        "folder",
        "glob",
        "file",
        "query",
        "connection",
        "relation",
    ],
)
def source(request, people, tmp_path):
    with contextlib.closing(duckdb.connect(tmp_path / "it's.duckdb")) as connection:
        connection.register("frame", people)
        connection.sql("CREATE TABLE people AS FROM frame")
        connection.unregister("frame")
        people.write_csv(tmp_path / "it's [1].csv")
        people.write_parquet(tmp_path / "it's [1].parquet")
        (tmp_path / "parts").mkdir()
        for index, part in enumerate(people.iter_slices(200)):
            part.write_parquet(tmp_path / "parts" / f"{index}.parquet")
        if request.param in ("file", "query"):
            connection.close()
        yield {
            "polars": lambda: {"source": people},
            "pandas": lambda: {"source": people.to_pandas()},
            "arrow": lambda: {"source": people.to_arrow()},
            "csv": lambda: {"source": tmp_path / "it's [1].csv"},
            "parquet": lambda: {"source": tmp_path / "it's [1].parquet"},
            "folder": lambda: {"source": tmp_path / "parts"},
            "glob": lambda: {"source": str(tmp_path / "parts" / "*.parquet")},
            "file": lambda: {"source": tmp_path / "it's.duckdb", "table": "people"},
            "query": lambda: {"source": tmp_path / "it's.duckdb", "query": "SELECT * FROM people;"},
            "connection": lambda: {"source": connection, "table": "people"},
            "relation": lambda: {"source": connection.table("people")},
        }[request.param]()


@pytest.mark.slow
def test_the_contract(source):
    testing.check_source(eh.Population(**source))


@pytest.mark.parametrize(
    "given",
    [
        {"query": "DELETE FROM people"},
        {"query": "SELECT * FROM people; DROP TABLE people"},
        {"query": "WITH gone AS (DELETE FROM people RETURNING *) SELECT * FROM gone"},
        {"table": "people", "population_where": "true; DROP TABLE people"},
    ],
)
def test_users_sql_only_reads(given):
    with duckdb.connect() as connection:
        connection.sql("CREATE TABLE people AS SELECT 'a' AS g")
        population = eh.Population(connection, table=given.get("table"), query=given.get("query"))
        with pytest.raises(eh.UsageError):
            eh.count(population, "g", population_where=given.get("population_where"))
        assert connection.sql("FROM people").fetchall() == [("a",)]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [(None, "blank in row 2"), (-1, "negative in row 2"), (np.inf, "infinite in row 2")],
)
def test_a_bad_count_names_its_row(bad, cause):
    with pytest.raises(eh.DataError, match=cause):
        eh.count(eh.Population({"g": list("abc"), "n": [1.0, bad, 2.0]}, count="n"), "g")


def test_a_url_never_shows_its_password():
    with pytest.raises(eh.DataError) as caught:
        eh.count("nosuchdb://me:secret@host/db", "g")
    assert "secret" not in str(caught.value)
