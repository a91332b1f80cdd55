"""Totals, missing codes and rounding in the tables that census offices publish."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import evenhand as eh

SAMPLE = {"sex": ["F", "M"]}


def cells(regions, random):
    rows = list(itertools.product(["F", "M"], [f"r{number}" for number in range(regions)]))
    return pl.DataFrame(rows, ["sex", "region"], orient="row").with_columns(
        n=random.integers(500, 90_000, len(rows)),
    )


def with_total(table, parts, label):
    total = (
        table.filter(pl.col("region").is_in(parts))
        .group_by("sex")
        .agg(region=pl.lit(label), n=pl.sum("n"))
    )
    return pl.concat([total.sort("sex"), table])


def adjust(table, **shared):
    return eh.adjust(SAMPLE, eh.Population(table, count="n"), "sex", **shared)


@pytest.mark.parametrize(
    ("regions", "parts"),
    [(2, 2), (6, 6), (6, 2), (40, 40), (40, 7), (3000, 3000), (3000, 12)],
)
def test_a_total_or_subtotal_is_found_whatever_its_name(regions, parts):
    table = cells(regions, np.random.default_rng(0))
    doubled = with_total(table, [f"r{number}" for number in range(parts)], "Ydre")
    described = doubled.with_columns(
        code=pl.col("region").str.to_uppercase(),
        percent=pl.col("n") / pl.sum("n"),
    )
    described = described.with_columns(flag=pl.when(pl.int_range(pl.len()) == 2).then(pl.lit("u")))
    with pytest.raises(eh.DataError, match="'Ydre' is the sum of 'r0', 'r1'"):
        adjust(described)
    assert f"of {table['n'].sum():,} units" in repr(
        adjust(doubled, population_where="region <> 'Ydre'"),
    )
    assert f"of {doubled['n'].sum():,} units" in repr(adjust(doubled, keep_codes="region"))


@pytest.mark.slow
@given(st.integers(2, 300), st.sampled_from([3, 30, 100_000]), st.integers(0, 10**6))
def test_chance_sums_raise_no_alarm(regions, most, seed):
    random = np.random.default_rng(seed)
    table = cells(regions + 4, random)
    assert adjust(table.with_columns(n=random.integers(1, most + 1, table.height))).weights.all()


def test_with_one_combination_only_a_label_makes_a_total():
    def count(labels, sizes):
        return eh.count(eh.Population({"g": labels, "n": sizes}, count="n"), "g")["count"].sum()

    assert count(["a", "b", "c"], [50, 30, 20]) == 100
    assert count(["a", "b", "All others", "d"], [30, 20, 50, 70]) == 170
    with pytest.raises(eh.DataError, match="'Total: all ages' is the largest"):
        count(["Total: all ages", "b"], [5000, 3000])
    with pytest.raises(eh.DataError, match="'Alle' is the sum"):
        count(["Alle", "b", "c"], [5003, 3000, 2000])


def test_counts_that_a_census_has_perturbed_are_rescaled():
    sample = {"sex": ["F", "M", "F", "M"], "g": ["a", "a", "b", "b"]}
    fit = eh.adjust(
        sample,
        eh.Margins({"sex": {"F": 10_004, "M": 10_004}, "g": {"a": 4999, "b": 14_997}}),
    )
    assert_allclose(fit.weights, [0.5, 0.5, 1.5, 1.5])
    with pytest.raises(eh.DataError, match="different totals"):
        eh.adjust(
            sample,
            eh.Margins({"sex": {"F": 10_004, "M": 10_004}, "g": {"a": 4999, "b": 14_797}}),
        )


@pytest.mark.parametrize(
    "codes",
    [[999], [99], [777, 999], [666, 995, 999], [-5, -6, -9], [-9], [-666666666], [9998]],
)
def test_a_missing_code_far_from_an_outcomes_values_stops_it(codes):
    sample = {"y": [15, 16, 17, 18, 19, *codes]}
    with pytest.raises(eh.DataError, match=f"has {codes[-1]}, a typical missing code"):
        eh.adjust(sample, method="none").estimate("y")
    assert (
        eh.adjust(sample, method="none", recode={"y": dict.fromkeys(codes)}).estimate("y")[
            "estimate"
        ][0]
        == 17
    )
    assert eh.adjust(sample, method="none", keep_codes="y").estimate("y")["n"][0] == len(
        sample["y"],
    )


@pytest.mark.parametrize(
    "values",
    [range(18, 100), range(-9, 9), [*range(20), 1000], [*range(0, 900, 9), 999]],
)
def test_such_a_number_among_real_ones_counts(values):
    assert eh.adjust({"y": list(values)}, method="none").estimate("y")["estimate"][
        0
    ] == pytest.approx(np.mean(values))


@pytest.mark.parametrize(
    "shared",
    [{"cut": {"age": [50]}}, {"method": "calibrate"}, {"method": "logit"}],
)
@pytest.mark.parametrize("code", [999, -99])
def test_the_populations_is_found_in_its_last_row(shared, code):
    ages = [*range(20, 80)] * 100
    sample = {"age": range(20, 80)}
    with pytest.raises(eh.DataError, match=f"the population has {code}, a typical"):
        eh.adjust(sample, {"age": [*ages, code]}, "age", **shared)
    assert eh.adjust(
        sample,
        {"age": [*ages, code]},
        "age",
        keep_codes="age",
        **shared,
    ).weights.all()
    assert eh.adjust(sample, {"age": [*ages, 1200]}, "age", **shared).weights.all()


def test_one_in_a_table_of_areas():
    areas = {"area": list("abcdefg"), "income": [31, 35, 42, 47, 55, 60, -888888888]}
    sample = {"area": list("abcdefg") * 3, "y": [0, 1, 1] * 7}
    with pytest.raises(eh.DataError, match=r"-888888888.*keep_codes='income'"):
        eh.adjust(sample, {"area": list("abcdefg") * 9}, "area", "mrp", {"areas": areas})


@pytest.mark.parametrize("twin", ["NOT SAID", "Not\u00a0said"])
def test_spellings_on_one_side_are_one_level_where_the_other_has_one(twin):
    plain = {"g": ["Not said", "Not said", "Not said", "x"], "y": [1, 2, 3, 4]}
    mixed = plain | {"g": ["Not said", twin, twin, "x"]}
    for sample, population in ((mixed, plain), (plain, mixed)):
        table = eh.adjust(sample, population, "g").estimate("y", by="g")
        assert table.select("g", "n").rows() == [("Not said", 3), ("x", 1)]
