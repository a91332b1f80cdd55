"""BYM2 over a table of neighbours."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import evenhand as eh

AREAS = ["Ashford", "Barnet", "Camden", "Dover", "Exeter", "Fylde", "Gosport", "Havant"]
AGES = ["<30", "30-49", "50-64", "65+"]
CELLS = pl.DataFrame({"area": np.repeat(AREAS, 4), "age": AGES * 8, "n": 1e5})
SCORES = np.repeat(np.linspace(-1.5, 1.5, 8), 4) + np.tile([-0.5, 0, 0.2, 0.5], 8)
ROW = list(itertools.pairwise(AREAS))


def draw_sample(count=600):
    random = np.random.default_rng(0)
    cells = random.integers(0, 28, count)  # Nobody is from the last area.
    return CELLS[cells].with_columns(y=random.logistic(size=count) < SCORES[cells])


def table_of(pairs):
    return pl.DataFrame(pairs, ["from", "to"], orient="row")


def mrp(neighbours, options=None, sample=None, cells=CELLS, **shared):
    table = table_of(neighbours) if isinstance(neighbours, list) else neighbours
    return eh.adjust(
        draw_sample() if sample is None else sample,
        eh.Population(cells, count="n"),
        "area,age",
        "mrp",
        {"neighbours": table, "draws": 300, **(options or {})},
        **shared,
    )


def estimates(fit):
    return fit.estimate("y", "area")["estimate"].to_list()


def test_an_area_without_respondents_follows_its_neighbour():
    fit = mrp(ROW)
    plain = estimates(mrp(None))[-1]
    truth = expit(SCORES[-4:]).mean()
    assert "~ bym2(area) + (1 | age)\n" in repr(fit)
    assert abs(estimates(fit)[-1] - truth) < abs(plain - truth) / 2
    assert "spatial_share" in fit.to_arviz("y")


@pytest.mark.slow
def test_the_samplers_agree_on_walks_and_a_map_in_pieces():
    model = {"model": "~ bym2(area) + rw(age) + rw(age | area)"}
    fast, nuts = (
        mrp([*ROW[:3], *ROW[5:]], model | options).estimate("y", "area,age")
        for options in (
            {"draws": 4000},
            {"sampler": "nuts", "chains": 2, "warmup": 300, "draws": 1000},
        )
    )
    assert ((fast["estimate"] - nuts["estimate"]) / nuts["se"]).abs().max() < 0.2
    assert_allclose(fast["upper"] - fast["lower"], nuts["upper"] - nuts["lower"], rtol=0.2)


@pytest.mark.parametrize(
    "neighbours",
    [
        ROW + [pair[::-1] for pair in ROW] + ROW[:1],
        [*ROW, ("Dover", "Dover"), ("Dover", None), (None, None)],
        [(first.upper(), f" {second}") for first, second in ROW],
        [*ROW, ("Dover", "Calais")],
        table_of(ROW).with_columns(miles=3.5).with_row_index(),
    ],
    ids=["both ways", "self and blanks", "spelling", "outside", "other columns"],
)
def test_other_listings_are_the_same_map(neighbours):
    assert estimates(mrp(neighbours)) == estimates(mrp(ROW))


def test_codes_match_with_or_without_leading_zeros():
    codes = {area: f"0{100 + place}" for place, area in enumerate(AREAS)}
    sample, cells = (
        rows.with_columns(pl.col("area").replace(codes)) for rows in (draw_sample(), CELLS)
    )
    pairs = [(int(codes[first]), int(codes[second])) for first, second in ROW]
    assert estimates(mrp(pairs, sample=sample, cells=cells)) == estimates(mrp(ROW))


def test_recoded_areas_pool_their_neighbours():
    recode = {"area": {"Barnet": "Ashford"}}
    pooled = [("Ashford", "Camden"), *ROW[2:]]
    assert estimates(mrp(ROW, recode=recode)) == estimates(mrp(pooled, recode=recode))


def test_an_island_is_noted():
    fit = mrp(ROW[1:])
    fit.estimate("y")
    assert any("no neighbour to area 'Ashford'" in note for note in fit.notes)


@pytest.mark.parametrize(
    ("neighbours", "options", "message"),
    [
        ([("Ashfrod", "Barnet"), *ROW[1:]], {}, "lacks area 'Ashford', and lists 'Ashfrod'"),
        ([*ROW, ("Camdn", "Havant")], {}, "Did you mean 'Camden'"),
        ([("x", "y")], {}, "does not plainly list"),
        ([("x", "y")], {"model": "~ bym2(area)"}, "no pair of two levels"),
        (pl.DataFrame(ROW[1:], ROW[0], orient="row"), {}, "Add a header"),
        (pl.DataFrame({"area": AREAS}), {}, "must have two columns"),
        (table_of(ROW).with_columns(touch=pl.col("to") > "D"), {}, "not neighbours"),
        (ROW, {"model": "~ (1 | area)"}, "No term of the model uses neighbours"),
        (None, {"model": "~ bym2(area)"}, "needs a table of neighbours"),
    ],
)
def test_a_table_that_may_mislead_is_refused(neighbours, options, message):
    with pytest.raises(eh.EvenhandError, match=message):
        mrp(neighbours, options).estimate("y")


def test_merged_areas_are_refused():
    with pytest.raises(eh.DataError, match="has merged levels of area"):
        mrp(ROW, merge_below=80).estimate("y")


@pytest.mark.parametrize("is_file", [False, True])
def test_a_saved_fit_keeps_its_neighbours(is_file, tmp_path):
    table_of(ROW).write_csv(tmp_path / "pairs.csv")
    fit = mrp(tmp_path / "pairs.csv" if is_file else ROW)
    population = eh.Population(CELLS, count="n")
    fit.save_fit(tmp_path / "poll.fit")
    assert estimates(eh.load(tmp_path / "poll.fit", population=population)) == estimates(fit)
