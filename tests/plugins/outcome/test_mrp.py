"""MRP from cells."""

import subprocess
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import evenhand as eh
from places import REFERENCE, ROOT, needs_reference_data

COUNTIES = ROOT / "examples" / "counties"
SCHOOLS = (COUNTIES / "sample.csv", eh.Population(COUNTIES / "cells.csv", count="n"))
CELLS = pl.DataFrame(
    {"area": np.repeat(list("abcdefgh"), 3), "age": list("xyz") * 8, "n": np.arange(1, 25) * 1e5},
)
SCORES = np.repeat(np.linspace(-0.6, 0.6, 8), 3) + np.tile([-0.5, 0, 0.5], 8)
NUTS = {"sampler": "nuts", "chains": 2, "warmup": 300}


def draw_sample(count, outcome):
    random = np.random.default_rng(0)
    cells = random.integers(0, 21, count)  # Nobody is from the last area.
    return CELLS[cells].with_columns(y=outcome(SCORES[cells], random))


def mrp(sample, options=None, on="area,age", **shared):
    return eh.adjust(sample, eh.Population(CELLS, count="n"), on, "mrp", options, **shared)


def binary(scores, random):
    return random.logistic(size=len(scores)) < scores


@pytest.mark.slow
@pytest.mark.parametrize(
    ("count", "outcome"),
    [
        (300, binary),
        (5000, lambda scores, random: np.arange(len(scores)) < 7),
        (300, lambda scores, random: random.normal(50 + 10 * scores, 20)),
    ],
    ids=["300 rows", "7 events", "continuous"],
)
def test_the_samplers_agree(count, outcome):
    sample = draw_sample(count, outcome)
    fast, nuts = (
        mrp(sample, options).estimate("y", "area")
        for options in ({"draws": 5000}, {**NUTS, "draws": 2000})
    )
    assert ((fast["estimate"] - nuts["estimate"]) / nuts["se"]).abs().max() < 0.15
    assert_allclose(fast["upper"] - fast["lower"], nuts["upper"] - nuts["lower"], rtol=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["auto", "multinomial", "ordered"])
def test_levels_are_recovered(family):
    names = np.array(["low", "middle", "high"])
    cuts = np.array([-0.5, 1])
    sample = draw_sample(
        3000,
        lambda scores, random: names[np.digitize(random.logistic(scores), cuts)],
    )
    options = {} if family == "auto" else {**NUTS, "warmup": 150, "draws": 60, "family": family}
    if family == "ordered":
        options["order"] = names
    table = mrp(sample, options).estimate("y", "area,age").filter(pl.col("n") > 0)
    truth = np.diff(expit(cuts[:, None] - SCORES[:21]), axis=0, prepend=0, append=1)
    assert ((table["estimate"] - truth[[2, 0, 1]].ravel()).abs() < 3.5 * table["se"]).all()
    assert table["se"].max() < 0.04


def test_text_levels_are_never_ordered_by_the_alphabet():
    with pytest.raises(eh.UsageError, match="order of age does not place 'x'"):
        mrp(draw_sample(50, binary), {"family": "ordered"}, on="area").estimate("age")


def test_with_only_fixed_effects_and_much_data_it_is_poststratification():
    sample = draw_sample(50_000, lambda scores, random: random.normal(scores))
    model = mrp(sample, {"model": "y ~ area * age"}, unsampled="drop").estimate("y")
    cells = eh.adjust(
        sample,
        eh.Population(CELLS, count="n"),
        "area,age",
        "poststratify",
        unsampled="drop",
    ).estimate("y")
    assert abs(model["estimate"][0] - cells["estimate"][0]) < 0.15 * cells["se"][0]
    assert model["se"][0] == pytest.approx(cells["se"][0], rel=0.06)


def test_a_slope_can_vary_by_area():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"g": random.integers(0, 4, 40_000), "x": random.random(40_000)})
    frame = frame.with_columns(y=pl.col("g") * pl.col("x") + random.normal(0, 0.1, 40_000))
    sample = frame.filter(pl.col("x") ** 2 / 10 > random.random(40_000))
    table = eh.adjust(sample, frame, method="mrp", options={"model": "~ x + (x | g)"}).estimate(
        "y",
        "g",
    )
    assert_allclose(table["estimate"], np.arange(4) / 2, atol=0.03)


@pytest.mark.parametrize("square", ["x:x", "g:x:x"])
def test_a_square_among_the_terms_joins_the_formula(square):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"g": random.integers(0, 4, 3000), "x": random.normal(size=3000)})
    frame = frame.with_columns(y=pl.col("x") ** 2 + random.normal(0, 0.1, 3000))
    sample = frame.filter(pl.col("x").abs() < 1.3)
    table = eh.adjust(sample, frame, f"g,x,{square}", "mrp", {"model": "~ x"}).estimate("y")
    assert table["estimate"][0] == pytest.approx(frame["y"].mean(), abs=0.02)


def test_an_area_without_respondents_is_wider_and_follows_its_predictor():
    sample = draw_sample(4000, binary)
    areas = {"AREA": list("HGFEDCBA"), "lean": np.arange(8.0)[::-1]}
    plain, informed = (
        mrp(sample, options).estimate("y", "area") for options in ({}, {"areas": areas})
    )
    assert plain["n"][7] == 0
    assert plain["se"][7] > 3 * plain["se"][:7].max()
    assert informed["estimate"][7] == pytest.approx(
        np.average(expit(SCORES[21:]), weights=CELLS["n"][21:]),
        abs=0.04,
    )


def test_a_shift_meets_known_shares_and_keeps_the_groups_apart():
    areas = {"area": list("abcdefgh"), "vote": [20, 30, 40, 50, 60, 70, None, 90]}
    fit = mrp(
        draw_sample(1000, binary),
        {"areas": areas, "shift": "y:vote", "shift_unit": "percent"},
    )
    table = fit.estimate("y", "area")
    for column in ("lower", "upper"):
        assert_allclose(np.delete(table[column], 6), [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.9], atol=1e-4)
    assert table["se"][6] > 0.01
    assert fit.estimate("y", "age")["estimate"].is_sorted()


@pytest.mark.slow
def test_a_fit_prints_its_model_and_hands_its_draws_to_arviz():
    from arviz_stats.base import array_stats

    fit = eh.adjust(
        *SCHOOLS,
        method="mrp",
        options={"model": "~ type + (1|county/meals)", "slope_sd": 2},
    )
    assert "outcome ~ type + (1 | county) + (1 | county:meals)\nPriors" in repr(fit)
    assert "slopes normal(0, 2)" in repr(fit)
    drawn = fit.to_arviz("high_score", "type")
    assert drawn["estimate"].sel({"estimate of": "High"}).shape == (4, 1000)
    assert list(drawn["type of"].values) == ["High", "Middle"]
    assert array_stats.rhat(drawn["scale"].values.transpose(2, 0, 1)).max() < 1.05


def test_a_seed_gives_one_result_at_any_number_of_threads():
    one, two = (
        mrp(draw_sample(300, binary), {"threads": count}).draws("y", "area") for count in (1, 2)
    )
    assert np.array_equal(one, two)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "y ~ open('x') + (1|area)"}, "only name columns"),
        ({"model": "y ~ age + age^2 + (1|area)"}, "power of a variable"),
        ({"model": "y ~ (1|area"}, "cannot be read"),
        ({"model": "z ~ (1|area)"}, "is of z, not y"),
        ({"order": "no,yes"}, "family=auto takes no order"),
        ({"extend": "y", "family": "ordered"}, "needs levels"),
        ({"model": "y ~ (1|aera)"}, "Did you mean 'area'"),
        ({"areas": {"area": list("abc"), "v": [1, 2, 3]}}, "no row for area 'd', 'e'"),
        ({"areas": {"area": list("abcdefgg"), "v": range(8)}}, "more than once"),
        ({"areas": {"area": list("abcdefgh"), "v": [None, *range(7)]}}, "no v for area 'a'"),
        ({"areas": {"area": list("abcdefgh"), "v": range(1, 9)}, "shift": "y:v"}, "not a share"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        mrp(draw_sample(50_000, binary), options).estimate("y")


@pytest.mark.slow
def test_divergent_chains_are_refused():
    """Without a warm-up, the steps are far too long for an outcome with next to no noise."""
    sample = draw_sample(
        50_000,
        lambda scores, random: scores + 0.01 * random.standard_normal(len(scores)),
    )
    with pytest.raises(eh.FitError, match="have not converged"):
        mrp(sample, {**NUTS, "warmup": 0, "draws": 20}).estimate("y")


def test_an_outcome_with_one_value_and_a_huge_cross_are_refused():
    with pytest.raises(eh.DataError, match="only one value"):
        mrp(draw_sample(50, lambda scores, random: scores * 0)).estimate("y")
    wide = pl.DataFrame({name: np.arange(300).astype(str) for name in "ab"}).with_columns(
        y=np.arange(300) % 2,
    )
    with pytest.raises(eh.DataError, match=r"90,000 of them in \(1 \| a:b\)"):
        eh.adjust(wide, wide, "a:b", "mrp").estimate("y")


@pytest.mark.slow
def test_the_example_beats_raking():
    printed = subprocess.run(
        [sys.executable, COUNTIES / "estimate.py"],
        capture_output=True,
        text=True,
        check=True,
    )
    errors = [
        float(line.split("mean error ")[1].split()[0])
        for line in printed.stdout.splitlines()
        if "error" in line
    ]
    assert errors[2] < errors[1] < errors[0]


@pytest.mark.slow
@needs_reference_data
def test_states_match_a_long_run_of_nuts():
    folder = REFERENCE / "cces18"
    groups = ["state", "eth", "age", "educ", "sex:eth", "educ:age", "educ:eth"]
    model = "abortion ~ sex + repvote + region + " + " + ".join(f"(1|{group})" for group in groups)
    cells = eh.Population(folder / "cells.csv", count="n")
    options = {"model": model, "areas": folder / "areas.csv"}
    table = eh.adjust(folder / "sample.csv", cells, method="mrp", options=options).estimate(
        "abortion",
        "state",
    )
    table = table.join(pl.read_csv(folder / "nuts_reference.csv"), left_on="state", right_on="area")
    assert ((table["estimate"] - table["mean"]) / table["sd"]).abs().max() < 0.15
    assert_allclose(table["upper"] - table["lower"], table["q975"] - table["q025"], rtol=0.1)


@needs_reference_data
def test_the_1988_election():
    folder = REFERENCE / "cbs88"
    sample = pl.read_csv(folder / "sample.csv", infer_schema_length=None).filter(survey="9158")
    cells = eh.Population(folder / "cells.csv", count="n")
    fit = eh.adjust(
        sample,
        cells,
        "state,female,black,age,edu",
        "mrp",
        {"areas": folder / "areas.csv"},
    )
    table = fit.estimate("bush", "state").join(pl.read_csv(folder / "truth.csv"), "state")
    assert (table["estimate"] - table["bush_share"]).abs().mean() <= 0.047
    assert table.filter(pl.col("state").is_in(["AK", "HI"]))["n"].to_list() == [0, 0]


def test_row_numbers_are_no_predictor_and_codes_can_be_groups():
    areas = {"column_1": range(8), "area": list("abcdefgh"), "zone": [1, 2, 3, 1] * 2}
    sample = draw_sample(50, binary)
    assert "~ (1 | area) + (1 | age) + zone\n" in repr(mrp(sample, {"areas": areas}))
    fit = mrp(sample, {"areas": areas, "model": "~ age + (1|zone)"})
    assert list(fit.to_arviz("y")["(1 | zone) of"].values) == ["1", "2", "3"]


def test_what_could_be_read_two_ways_is_refused():
    rows = {"past": [1, 2, 3, 4], "g": list("aabb"), "y": [0, 1, 0, 1]}
    with pytest.raises(eh.UsageError, match="numeric='past'"):
        eh.adjust(rows, rows, method="mrp", options={"model": "y ~ past"})
    options = {"areas": {"area": list("abcdefgh"), "v": [0.5] * 8}, "shift": "y:v"}
    with pytest.raises(eh.UsageError, match="whole areas"):
        mrp(draw_sample(300, binary), options, on="area", within="age").estimate("y")


@pytest.mark.slow
def test_a_million_cells_and_four_thousand_draws_take_little_memory():
    random = np.random.default_rng(0)
    cells = pl.DataFrame(
        dict(zip("abc", np.indices((100, 100, 100)).reshape(3, -1), strict=True)),
    ).with_columns(n=10)
    sample = cells[random.integers(0, 10**6, 2000)].with_columns(y=random.random(2000) < 0.3)
    tracemalloc.start()
    fit = eh.adjust(
        sample,
        eh.Population(cells, count="n"),
        "a,b,c",
        "mrp",
        {"draws": 1000},
        categorical="a,b,c",
    )
    draws = fit.draws("y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (draws.size, draws.mean()) == (4000, pytest.approx(sample["y"].mean(), abs=0.01))
    assert peak < 500e6  # All the predictions would take 16e9.


def test_areas_can_be_a_table_in_a_database(tmp_path):
    sample = draw_sample(300, binary)
    areas = pl.DataFrame({"area": list("abcdefgh"), "lean": range(8)})
    (fit := mrp(sample, {"areas": areas})).save(
        areas,
        eh.Destination(path := tmp_path / "a.duckdb", "areas"),
    )
    assert (
        mrp(sample, {"areas": path, "areas_table": "areas"}).estimate("y").equals(fit.estimate("y"))
    )
    with pytest.raises(eh.UsageError, match=r"options=\{'areas_table': 'NAME'\}"):
        mrp(sample, {"areas": path})
