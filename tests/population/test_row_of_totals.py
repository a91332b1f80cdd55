import polars as pl
import pytest

import evenhand as eh


@pytest.mark.parametrize(
    ("ids", "name"),
    [(pl.col("id"), "TOTAL"), ("unit " + pl.col("id"), "Totaal")],
    ids=["numbers", "text"],
)
def test_a_frames_row_of_totals_is_refused(volunteers, population, tmp_path, ids, name):
    path = tmp_path / "frame.csv"
    units = population.select(pl.col("id").cast(pl.String), "age").with_columns(id=ids)
    units.write_csv(path)
    assert eh.adjust(volunteers, path, "age", "calibrate").problem.population.size == units.height
    units.vstack(units.select(id=pl.lit(name), age=pl.sum("age"))).write_csv(path)
    with pytest.raises(eh.DataError, match="row of totals"):
        eh.adjust(volunteers, path, "age", "calibrate")
