"""Under --unsampled drop, totals are those of the part of the population that has respondents."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh

CELLS = pl.DataFrame(
    {
        "land": list("NNNNNSSSS"),
        "degree": list("aabbcaabb"),
        "sex": list("FMFMFFMFM"),
        "n": [4000, 1000, 3000, 2000, 5000, 1000, 1000, 1000, 1000],
    },
)
SAMPLE = pl.concat([CELLS.filter(pl.col("degree") != "c").drop("n")] * 12).with_columns(
    people=1,
    y=pl.Series(np.random.default_rng(0).normal(size=96)),
)


@pytest.mark.parametrize(
    "population",
    [
        eh.Population(CELLS, count="n"),
        eh.Population(pl.concat([CELLS] * 2).with_columns(pl.col("n") / 2), weight="n"),
    ],
    ids=["cells", "survey"],
)
@pytest.mark.parametrize("variance", ["taylor", "bootstrap"])
@pytest.mark.parametrize("method", ["rake", "poststratify", "multilevel"])
def test_groups_that_lost_nobody_keep_their_size(population, variance, method):
    fit = eh.adjust(
        SAMPLE,
        population,
        "degree,sex",
        method,
        unsampled="drop",
        scale="population",
        variance=variance,
    )
    assert fit.estimate("people", "degree", "total")["estimate"].to_list() == pytest.approx(
        [7000, 7000],
    )
    assert fit.weights.sum() == pytest.approx(14_000)


def test_margins_lose_the_level():
    margins = eh.Margins(
        {"degree": {"a": 7000, "b": 7000, "c": 5000}, "sex": {"F": 14_000, "M": 5000}},
    )
    table = eh.adjust(SAMPLE, margins, unsampled="drop").estimate("people", "degree", "total")
    assert table["estimate"].to_list() == pytest.approx([7000, 7000])


def test_an_empty_cell_of_a_cross_is_left_out():
    sample = SAMPLE.filter((pl.col("degree") != "a") | (pl.col("sex") != "M"))
    fit = eh.adjust(
        sample,
        eh.Population(CELLS, count="n"),
        "degree,sex",
        "poststratify",
        unsampled="drop",
    )
    assert fit.estimate("people", "degree", "total")["estimate"].to_list() == pytest.approx(
        [5000, 7000],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings"),
    [("rake", {}), ("rake", {"replicates": 9}), ("sklearn", {})],
)
def test_each_group_of_within_loses_its_own_part(method, settings):
    cells = eh.Population(CELLS, count="n")
    fit = eh.adjust(SAMPLE, cells, "degree", method, within="land", unsampled="drop", **settings)
    total, mean = (fit.estimate("y", "land", stat) for stat in ("total", "mean"))
    for column in ("estimate", "se"):
        assert (total[column] / mean[column]).to_list() == pytest.approx([10_000, 4000])
