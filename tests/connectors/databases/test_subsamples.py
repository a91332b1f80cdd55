"""Each engine draws a large frame's subsample itself, and sends no more than the limit."""

import contextlib
import functools

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
import servers
from evenhand_connectors.databases.connections import Database
from evenhand_connectors.databases.spark import SparkExecutor
from evenhand_connectors.embedded import DuckDBExecutor
from large_frames import LIMIT, ON, ROWS, frame, sample


@pytest.fixture
def fetched(monkeypatch):
    """The numbers of rows in the results of all executors."""
    heights = []

    def counted(rows):
        heights.append(rows.height)
        return rows

    for executor in (Database, DuckDBExecutor, SparkExecutor):
        stream = executor.stream
        monkeypatch.setattr(
            executor, "stream", lambda *given, own=stream: map(counted, own(*given))
        )
        if executor is not Database:  # It fetches by streaming.
            fetch = executor.fetch
            monkeypatch.setattr(executor, "fetch", lambda *given, own=fetch: counted(own(*given)))
    return heights


def estimates(method, population, rows=LIMIT):
    """Of a linked sample, overall and in areas of which two are small."""
    options = {"select": "none"} if method == "logit" else {}
    linked = eh.Sample(sample(), link="id")
    fit = eh.adjust(linked, population, ON, method, options, population_rows=rows)
    return pl.concat([fit.estimate("y"), fit.estimate("y", by="area")], how="diagonal")


@functools.cache
def from_every_row(method):
    return estimates(method, frame(), "all")


def check_engine(population, fetched, methods=("logit", "gp")):
    for method in methods:
        exact = from_every_row(method)
        fetched.clear()
        found = estimates(method, population)
        assert LIMIT / 2 < sum(fetched) <= LIMIT
        assert ((found["estimate"] - exact["estimate"]).abs() < exact["se"] / 2).all()
    assert_frame_equal(estimates(method, population), found)
    strangers = eh.Sample(sample().with_columns(pl.col("id") + 30_000), link="id")
    with pytest.raises(eh.DataError, match="is not in"):
        eh.adjust(strangers, population, "sex", population_rows=LIMIT)


def store(location):
    eh.adjust(frame(), method="none").save(frame(), eh.Destination(location, "people"))


@pytest.mark.slow
def test_a_stored_table_sends_no_more_than_the_limit(database, fetched):
    location, _ = database
    store(location)
    check_engine(eh.Population(location, table="people"), fetched)


@pytest.mark.slow
def test_a_query_on_a_connection_sends_no_more_than_the_limit(database, fetched):
    location, execute = database
    store(location)
    with contextlib.closing(execute.connect()) as connection:
        query = "SELECT CAST(id AS TEXT) || '.0' AS id, sex, age, income, area FROM people"
        check_engine(eh.Population(connection, query=query), fetched, ["gp"])


@pytest.mark.slow
def test_a_condition_restricts_the_subsample(database):
    location, _ = database
    store(location)
    fit = eh.adjust(
        sample().filter(pl.col("age") >= 40),
        eh.Population(location, table="people"),
        ON,
        "kernel",
        population_where="people.age >= 40",
        population_rows=LIMIT,
    )
    assert fit.problem.population.subsample().rows["age"].min() == 40


def spoilt(value, rows=3):
    """With as many incomes as people, of which the last few are this value."""
    income = (pl.col("income") + pl.col("id") / 1e6).cast(pl.Series([value or 0.0]).dtype)
    is_spoilt = pl.col("id") >= ROWS - rows
    return frame().with_columns(income=pl.when(is_spoilt).then(pl.lit(value)).otherwise(income))


@pytest.mark.parametrize(
    ("value", "message"),
    [(None, "income is blank in 3 of the rows"), (9999.0, "has 9999, a typical missing code")],
)
def test_a_bad_value_is_found_within_the_limit(database, fetched, value, message):
    location, _ = database
    eh.adjust(sample(), method="none").save(spoilt(value), eh.Destination(location, "people"))
    people = eh.Population(location, table="people")
    with pytest.raises(eh.DataError, match=message):
        eh.adjust(sample(), people, ON, "calibrate", population_rows=LIMIT)
    assert sum(fetched) < LIMIT / 4


@pytest.mark.parametrize("value", ["refused", "inf"])
def test_text_among_a_large_frames_numbers_is_quoted(tmp_path, fetched, value):
    spoilt(value).write_csv(tmp_path / "people.csv")
    with pytest.raises(
        eh.DataError, match=f"in 3 of its rows, which have values such as '{value}'"
    ):
        eh.adjust(sample(), tmp_path / "people.csv", ON, "calibrate", population_rows=LIMIT)
    assert sum(fetched) < LIMIT / 2


def test_a_common_top_code_does_not_hide_the_real_values_near_it():
    rich = pl.when(pl.col("id") < 10).then(5_000 + 400 * pl.col("id")).otherwise("income")
    capped = spoilt(9999.0, rows=30_000).with_columns(income=rich)
    fit = eh.adjust(sample(), capped, ON, "none", population_rows=LIMIT)
    assert fit.problem.population.size == ROWS


@pytest.mark.slow
def test_a_cross_with_more_cells_than_the_limit_is_refused_unfetched(database, fetched):
    location, _ = database
    store(location)
    people = eh.Population(location, table="people")
    options = {"categorical": "age,income", "population_rows": 3_000}
    cells = frame().select("sex", "age", "income").n_unique()
    for method, on in (("poststratify", ON), ("rake", "sex:age:income")):
        with pytest.raises(eh.DataError, match=f"sex:age:income has {cells:,} cells"):
            eh.adjust(sample(), people, on, method, **options)
    assert sum(fetched) < 3_000


@pytest.mark.slow
def test_mysql_sends_no_more_than_the_limit(mariadb, fetched):
    with mariadb.cursor() as cursor:
        cursor.execute(
            "CREATE TABLE people (id INT, sex CHAR(1), age INT, income FLOAT, area TEXT)",
        )
        cursor.executemany("INSERT INTO people VALUES (%s, %s, %s, %s, %s)", frame().rows())
    people = eh.Population(mariadb, table="people")
    check_engine(people, fetched)
    with pytest.raises(eh.DataError, match="too many for each"):
        eh.adjust(
            sample(), people, "sex:age:income", categorical="age,income", population_rows=3_000
        )
    with mariadb.cursor() as cursor:
        cursor.execute("UPDATE people SET income = 9999 WHERE id = 5")
    with pytest.raises(eh.DataError, match="typical missing code"):
        eh.adjust(sample(), people, ON, "calibrate", population_rows=LIMIT)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_spark_sends_no_more_than_the_limit(tmp_path, fetched):
    frame().write_parquet(tmp_path / "people.parquet")
    with servers.spark(tmp_path) as session:
        people = session.read.parquet(str(tmp_path / "people.parquet"))
        check_engine(eh.Population(people), fetched, ["gp"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("auto", {}),
        ("propensity", {}),
        ("doubly-robust", {"replicates": 5}),
        ("kernel", {"within": "sex"}),
        ("gp", {"within": "sex"}),
    ],
)
def test_outcomes_groups_and_refits_share_one_subsample(tmp_path, fetched, method, options):
    frame().write_parquet(tmp_path / "people.parquet")
    respondents = sample().with_columns(z=pl.col("y") ** 2)
    on = "age,income" if "within" in options else ON
    fit = eh.adjust(
        respondents, tmp_path / "people.parquet", on, method, population_rows=LIMIT, **options
    )
    fit.estimate(["y", "z"])
    fit.estimate("y", by="area")
    if method == "kernel":
        fit.sensitivity("y")
    assert sum(fetched) <= LIMIT
    assert sum(height > LIMIT / 4 for height in fetched) == 1
    assert any("random subsample of about" in note for note in fit.notes)


@pytest.mark.slow
def test_the_default_limit_is_half_a_million_rows(tmp_path, fetched):
    for copies, is_subsampled in ((8, False), (9, True)):
        pl.concat([frame()] * copies).write_parquet(tmp_path / "people.parquet")
        fetched.clear()
        fit = eh.adjust(sample(), tmp_path / "people.parquet", ON, "logit", {"select": "none"})
        assert any("subsample" in note for note in fit.notes) == is_subsampled
        assert np.isclose(sum(fetched), 300_000 if is_subsampled else 480_000, rtol=0.02)


def test_multilevel_takes_huge_tables_of_pairs_from_the_subsample(tmp_path, fetched):
    people = frame().with_columns(block=pl.col("id") % 100)
    people.write_parquet(tmp_path / "people.parquet")
    respondents = people.sample(800, seed=0)
    limit = 5_000
    assert people.select("block", "age").n_unique() > limit
    fit = eh.adjust(
        respondents,
        tmp_path / "people.parquet",
        "block,age",
        "multilevel",
        categorical="block,age",
        population_rows=limit,
    )
    fit.estimate("income")
    assert limit / 2 < sum(fetched) <= limit
    sizes = np.bincount(respondents["block"], fit.weighting.weights)
    assert sizes == pytest.approx(ROWS / 100)
