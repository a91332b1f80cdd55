"""Predictions reach files and tables a batch at a time, and Spark makes its own."""

import pickle
import sqlite3
from decimal import Decimal
from importlib.util import find_spec

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import evenhand as eh
import servers
from elections import country
from evenhand.fits.predictions import delivery
from evenhand.fits.predictions.scoring import Scorer
from evenhand.tables.batches import Batches
from evenhand_connectors.databases import spark_scoring
from evenhand_connectors.databases.spark import SparkExecutor

LAND = country()
CELLS = LAND.cells.with_row_index("id").cast({"id": pl.Int64})


def fitted(source, **described):
    population = eh.Population(source, count="n", **described)
    return eh.adjust(LAND.poll, population, "age", "sklearn", replicates=5)


@pytest.fixture
def in_batches(monkeypatch):
    monkeypatch.setattr(delivery, "BATCH_ROWS", 5)
    monkeypatch.delattr(Batches, "whole")


@pytest.mark.usefixtures("in_batches")
def test_text_keeps_its_spelling_whichever_batch_shows_that_it_is_text(tmp_path):
    def ending(usual, last):
        return pl.Series([usual] * (len(CELLS) - 1) + [last], dtype=pl.String)

    texts = {
        "zip": ending("12", "007"),
        "code": ending("1.1", "1.10"),
        "^a.*$": ending("=1+1", "é"),
    }
    numbers = {"size": ending("1", "1.5"), "late": ending(None, "3")}
    pl.DataFrame(CELLS.to_dict() | texts | numbers).write_csv(tmp_path / "cells.csv")
    fit = fitted(tmp_path / "cells.csv")
    fit.save_predictions("red", tmp_path / "scores.parquet")
    fit.save_predictions("red", tmp_path / "scores.csv")

    found = pl.read_parquet(tmp_path / "scores.parquet")
    assert found.to_dict(as_series=False) == fit.predict("red").to_dict(as_series=False)
    for name, column in texts.items():
        assert found.get_column(name).to_list() == column.to_list()
    assert found.select("id", "size", "late").row(-1) == (35, 1.5, 3)
    lines = (tmp_path / "scores.csv").read_text().splitlines()
    assert [line.rpartition(",")[0] for line in lines] == (
        (tmp_path / "cells.csv").read_text().splitlines()
    )


def test_a_labelled_population_gets_its_codes_back(tmp_path):
    import pyreadstat

    codes = {1.0: "young", 2.0: "middle", 3.0: "old"}
    cells = CELLS.with_columns(pl.col("age").replace_strict({v: k for k, v in codes.items()}))
    pyreadstat.write_sav(cells, str(tmp_path / "cells.sav"), variable_value_labels={"age": codes})
    fit = fitted(tmp_path / "cells.sav")
    fit.save_predictions("red", tmp_path / "scores.sav")
    rows, about = pyreadstat.read_sav(str(tmp_path / "scores.sav"), output_format="polars")
    assert about.variable_value_labels == {"age": codes}
    assert rows["age"].to_list() == cells["age"].to_list()
    expected = fitted(CELLS).predict("red")["red_predicted"].to_list()
    assert rows["red_predicted"].to_list() == pytest.approx(expected)
    assert fit.predict("red")["age"].to_list() == CELLS["age"].to_list()


@pytest.mark.slow
@pytest.mark.usefixtures("in_batches")
def test_the_populations_own_database_gains_a_table(database):
    database, execute = database
    local = fitted(CELLS)
    local.save(CELLS, eh.Destination(database, "cells"))
    fit = fitted(database, table="cells")
    fit.save_predictions("red", database, table="scores")
    with pytest.raises(eh.DataError, match="already has a table"):
        fit.save_predictions("red", database, table="scores")
    with pytest.raises(eh.UsageError, match="is an input"):
        fit.save_predictions("red", database, table="cells", replace=True)
    fit.save_predictions("red", database, table="scores", columns="id", replace=True)
    found = execute("SELECT * FROM scores ORDER BY id")
    assert found == local.predict("red", columns="id").rows()


@pytest.mark.usefixtures("in_batches")
def test_ids_beyond_64_bits_stay_whole_in_a_table():
    ids = [*map(Decimal, range(35)), Decimal(10**25 + 1)]
    connection = sqlite3.connect(":memory:")
    cells = CELLS.with_columns(id=pl.Series(ids, dtype=pl.Decimal(38, 0)))
    fitted(cells).save_predictions("red", connection, table="scores")
    assert [own for (own,) in connection.execute("SELECT id FROM scores")] == list(map(str, ids))
    connection.close()


@pytest.mark.usefixtures("in_batches")
def test_a_failure_in_a_late_batch_leaves_the_old_result(tmp_path, monkeypatch):
    connection = duckdb.connect()
    fit = fitted(CELLS)
    targets = [tmp_path / "a.csv", eh.Destination(connection, "scores", replace=True)]
    for target in targets:
        fit.save_predictions("red", target, columns="id")
    before = targets[0].read_bytes(), connection.sql("FROM scores").fetchall()
    batches = Batches.__iter__

    def failing(self):
        yield next(batches(self))
        raise OSError("No space left on device")

    monkeypatch.setattr(Batches, "__iter__", failing)
    for target in targets:
        with pytest.raises(eh.DataError, match="No space"):
            fit.save_predictions("red", target)
    assert (targets[0].read_bytes(), connection.sql("FROM scores").fetchall()) == before
    assert list(tmp_path.iterdir()) == [targets[0]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("sklearn", {}),
        ("ensemble", {"first.draws": 20, "first.warmup": 20, "first.trees": 5}),
        ("mrp", {"draws": 50, "extend": "vote"}),
    ],
)
def test_a_model_travels_without_its_connection_or_the_samples_other_columns(method, options):
    if find_spec("pyspark") is None:
        servers.absent("pyspark")
    connection = duckdb.connect()
    connection.register("cells", CELLS)
    poll = LAND.poll.with_columns(name=pl.lit("A. Respondent"))
    population = eh.Population(connection, table="cells", count="n")
    fit = eh.adjust(poll, population, "age", method, options)
    packed = spark_scoring._packed(fit._predictions("red", None, None).scorer)
    assert b"A. Respondent" not in packed
    assert_frame_equal(pickle.loads(packed)(CELLS), fit.predict("red", columns=[]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_spark_scores_its_rows_in_the_executors(tmp_path, monkeypatch):
    odd = {"a.b": pl.concat_list("id", "n")}
    cells = CELLS.with_columns(**odd)
    cells.write_parquet(tmp_path / "cells.parquet")

    def fit_on(source):
        return eh.adjust(
            LAND.poll.filter(pl.col("age") != "young"),
            eh.Population(source, count="n"),
            "district,age",
            "mrp",
            {"draws": 100},
            wave="week",
            population_where="age <> 'young'",
        )

    expected = fit_on(cells).predict("red")
    with servers.spark(tmp_path / "warehouse") as session:
        frame = session.read.parquet(str(tmp_path / "cells.parquet"))
        fit = fit_on(frame)
        fit.estimate("red")
        with monkeypatch.context() as driver:
            # Executors are other processes, which keep all of these.
            driver.delattr(Scorer, "__call__")
            driver.delattr(SparkExecutor, "stream")
            for way in ("collect", "toArrow", "toPandas", "toLocalIterator"):
                driver.setattr(type(frame), way, None)
            fit.save_predictions("red", session, table="scores")
            native = fit.predict("red", native=True)
        assert native.columns == expected.columns
        fit.save_predictions("red", tmp_path / "scores.parquet")
        in_table = pl.DataFrame(session.table("scores").toArrow())
        for found in (in_table, pl.read_parquet(tmp_path / "scores.parquet")):
            assert_frame_equal(found, expected, abs_tol=1e-5)
        with pytest.raises(eh.DataError, match="already has a table"):
            fit.save_predictions("red", session, table="scores", replace=True)
        with pytest.raises(eh.UsageError, match="is an input"):
            fit.save_predictions("red", tmp_path / "cells.parquet")
