"""Every kind of source gives the same counts."""

import contextlib

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh

HOSTILE = "\"; drop table people; --\\'é"
LEVELS = ["'); drop table people; --", "back\\slash", "<script>", "=1+1", 'naïve, "quoted"', None]


@pytest.fixture(scope="module")
def people():
    random = np.random.default_rng(0)
    return pl.DataFrame(
        {
            HOSTILE: pl.Series(LEVELS).gather(random.integers(0, len(LEVELS), 500)),
            "^k0$": random.choice(["yes", "no"], 500),
            "x": random.normal(size=500).round(4),
            "n": random.integers(0, 5, 500),
        }
    )


@pytest.fixture(
    params=["polars", "pandas", "arrow", "csv", "parquet", "folder", "glob", "file", "query", "connection", "relation"]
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


def test_cells_are_counted_exactly(source, people):
    cells = eh.count(eh.Population(**source, count="n"), [[HOSTILE], ["^k0$"]], cells=True, population_where="x > -1")
    expected = {}
    for *key, x, n in people.rows():
        expected[tuple(key)] = expected.get(tuple(key), 0) + n * (x > -1)
    assert {tuple(key): n for *key, n in cells.rows()} == expected


def test_totals_and_quantile_bands_are_counted_exactly(source, people):
    units = np.sort(np.repeat(people["x"], people["n"]))
    population = eh.Population(**source, count="n")
    assert eh.count(population, "x,x:x")["mean"].to_list() == pytest.approx([units.mean(), (units**2).mean()])
    edges = [units[np.searchsorted(units, units) >= len(units) * share][0] for share in (0.25, 0.5, 0.75)]
    assert_allclose(eh.count(population, "x", cut={"x": "q4"})["count"], np.histogram(units, [-9, *edges, 9])[0])


def test_any_source_serves_as_the_sample(source, people):
    fit = eh.adjust(eh.Sample(**source), people, [[HOSTILE], ["x"]], "calibrate")
    assert_allclose(fit.weights, np.ones(people.height))


def test_rows_stream_in_bounded_batches(source, people):
    population = eh.adjust(people, eh.Population(**source, count="n"), [[HOSTILE], ["x"]], "none").problem.population
    batches = list(population.batches(size=128))
    assert max(map(len, batches)) <= 128
    assert sum(batch.weights @ batch["x"] for batch in batches) == pytest.approx(people["n"].dot(people["x"]))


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
    ("bad", "cause"), [(None, "blank in row 2"), (-1, "negative in row 2"), (np.inf, "infinite in row 2")]
)
def test_a_bad_count_names_its_row(bad, cause):
    with pytest.raises(eh.DataError, match=cause):
        eh.count(eh.Population({"g": list("abc"), "n": [1.0, bad, 2.0]}, count="n"), "g")


def test_a_url_never_shows_its_password():
    with pytest.raises(eh.DataError) as caught:
        eh.count("nosuchdb://me:secret@host/db", "g")
    assert "secret" not in str(caught.value)
