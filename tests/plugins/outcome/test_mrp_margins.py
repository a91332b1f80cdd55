"""MRP from margins alone."""

import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh

# The young live in area a and the old in c, which the one-way margins do not show.
CELLS = pl.DataFrame(
    {
        "area": np.repeat(list("abcd"), 2),
        "age": ["young", "old"] * 4,
        "n": np.array([9, 1, 5, 5, 1, 9, 0.1, 0.1]) * 1e5,
    },
)
CHANCES = np.tile([0.8, 0.2], 4)
TRUTH = [0.74, 0.5, 0.26]


@pytest.fixture(scope="module")
def sample():
    """It favours the old, and has nobody from the last area."""
    random = np.random.default_rng(0)
    pulls = CELLS["n"].to_numpy() * [1, 3, 1, 3, 1, 3, 0, 0]
    cells = random.choice(8, 3000, p=pulls / pulls.sum())
    return CELLS[cells].with_columns(y=random.random(3000) < CHANCES[cells])


def from_margins(sample, on="area,age", **options):
    margins = eh.Margins(eh.count(eh.Population(CELLS, count="n"), on))
    return eh.adjust(sample, margins, method="mrp-margins", options=options)


@pytest.mark.slow
@pytest.mark.parametrize("count_model", ["poisson", "negative-binomial", "bart"])
def test_the_samples_counts_show_what_the_margins_hide(sample, count_model):
    fit = from_margins(sample, count_model=count_model)
    table = fit.estimate("y", "area")
    assert (np.abs(table["estimate"][:3].to_numpy() - TRUTH) < 3 * table["se"][:3].to_numpy()).all()
    assert table["se"][:3].max() < 0.04 < table["se"][3]
    assert_allclose(fit.estimate("y", "area,age")["estimate"][:6], [0.2, 0.8] * 3, atol=0.05)


@pytest.mark.slow
def test_with_the_full_cross_as_its_margin_it_is_mrp(sample):
    adapted = from_margins(sample, "area:age", count_draws=5, count_warmup=20).estimate("y", "area")
    full = eh.adjust(sample, eh.Population(CELLS, count="n"), "area:age", "mrp").estimate(
        "y",
        "area",
    )
    assert ((adapted["estimate"] - full["estimate"]) / full["se"]).abs().max() < 0.1


@pytest.mark.slow
def test_the_tables_noise_widens_the_interval(sample):
    def error(sample, tables):
        return from_margins(sample, tables=tables, count_warmup=60, draws=1000).estimate(
            "y",
            "area",
        )["se"][0]

    with pytest.raises(eh.FitError, match="too sparse to rake"):
        error(sample, "predictive")
    fuller = pl.concat([sample, sample.head(20).with_columns(area=pl.lit("d"))])
    # With an outcome that age nearly fixes, the table is most of the uncertainty.
    fuller = fuller.with_columns(y=(pl.col("age") == "young") ^ (pl.int_range(pl.len()) % 100 == 0))
    smooth, expected, predictive = (
        error(fuller, tables) for tables in ("smooth", "expected", "predictive")
    )
    assert smooth > 1.15 * expected
    assert smooth == pytest.approx(predictive, rel=0.15)


def test_a_table_too_large_to_hold_is_refused():
    rows = pl.DataFrame({name: np.arange(100).astype(str) for name in "abcdef"}).with_columns(
        y=np.arange(100) % 2,
    )
    with pytest.raises(eh.DataError, match="1,000,000,000,000 cells"):
        eh.adjust(rows, rows, list("abcdef"), "mrp-margins").estimate("y")


def test_without_pymc_bart_its_count_model_is_refused(volunteers, population, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymc_bart", None)
    fit = eh.adjust(volunteers, population, "sex,health", "mrp-margins", {"count_model": "bart"})
    with pytest.raises(eh.UsageError, match="needs pymc-bart"):
        fit.estimate("bmi")


@pytest.mark.slow
def test_base_weights_undo_an_oversampled_cell_in_the_table():
    cells = pl.DataFrame({"a": list("xxyy"), "b": list("pqpq"), "n": [1e5] * 4})
    drawn = np.repeat(np.arange(4), [2000, 400, 400, 400])
    sample = cells[drawn].with_columns(
        y=np.arange(len(drawn)) % 10 < np.array([9, 1, 1, 9])[drawn],
        weight=np.where(drawn == 0, 1, 5),
    )
    margins = eh.Margins(eh.count(eh.Population(cells, count="n"), "a,b"))
    options = {"model": "~ a * b", "count_warmup": 60}
    fit = eh.adjust(eh.Sample(sample, base_weight="weight"), margins, None, "mrp-margins", options)
    assert fit.estimate("y")["estimate"][0] == pytest.approx(0.5, abs=0.01)


@pytest.mark.slow
def test_cells_that_the_population_lacks_count_towards_no_group():
    states = np.arange(12)
    cells = pl.DataFrame({"state": states, "region": states // 4, "n": 1e5})
    drawn = np.repeat(states, 20)
    sample = cells[drawn].with_columns(y=np.arange(240) % 20 < np.where(drawn == 11, 19, 2))
    population = eh.Population(cells, count="n")
    adapted, full = (
        eh.adjust(sample, population, "state,region", method, categorical="state")
        for method in ("mrp-margins", "mrp")
    )
    adapted, full = (fit.estimate("y", "state,region")["estimate"] for fit in (adapted, full))
    assert_allclose(adapted, full, atol=0.02)


@pytest.mark.slow
def test_copies_within_a_cluster_do_not_narrow_the_interval(sample):
    once = sample.head(400).with_row_index("home")
    copies = eh.Sample(pl.concat([once] * 4), cluster="home")
    alone, copied = (
        from_margins(own, count_warmup=60).estimate("y")["se"][0] for own in (once, copies)
    )
    assert copied == pytest.approx(alone, rel=0.2)
