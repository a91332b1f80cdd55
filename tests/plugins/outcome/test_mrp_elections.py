"""Past vote, turnout, waves and designs under MRP, against populations whose truth is known."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

import evenhand as eh

SHORT = {"draws": 150, "chains": 2}
PAST = np.array(["Left", "Right", "Stayed home"])


def electorate(size=200_000):
    random = np.random.default_rng(0)
    area = random.integers(6, size=size)
    age = random.integers(3, size=size)
    past = np.where(random.random(size) < 0.2 + 0.1 * area, 0, 1)
    past[random.random(size) < 0.4 - 0.1 * age] = 2
    chance = np.array([0.9, 0.8, 0.2])[past] - 0.05 * (2 - age)
    left = random.random(size) < expit(np.array([2, -2, 1])[past] - 0.3 * age)
    return pl.DataFrame(
        {
            "area": np.array(list("abcdef"))[area],
            "age": np.array(["young", "middle", "old"])[age],
            "past": PAST[past],
            "chance": chance,
            "voted": (random.random(size) < chance).astype(int),
            "left": left.astype(int),
            "vote": np.where(left, "L", np.where(random.random(size) < 0.2, "O", "R")),
            "spend": 10.0 * past + random.normal(size=size),
            # Who responds depends on past vote, differently in each area.
            "keen": np.exp((past == 0) * np.where(area % 2, 1.0, -0.6)),
        },
    )


PEOPLE = electorate()
CELLS = PEOPLE.group_by("area", "age").len("n").sort("area", "age")


def shares(name, people=PEOPLE):
    levels = people[name].unique().sort()
    means = {f"{name}_{level}": (pl.col(name) == level).mean() for level in levels}
    return people.group_by("area").agg(**means).sort("area")


def poll(size=3000, chances="keen", seed=1):
    weights = PEOPLE[chances].to_numpy() if chances else np.ones(len(PEOPLE))
    return PEOPLE[np.random.default_rng(seed).choice(len(PEOPLE), size, p=weights / weights.sum())]


def mrp(sample, options=None, cells=CELLS, **keywords):
    population = eh.Population(cells, count="n")
    return eh.adjust(sample, population, "area,age", "mrp", SHORT | (options or {}), **keywords)


def truth(name, by, people=PEOPLE):
    return people.group_by(by).agg(pl.mean(name)).sort(by)[name].to_numpy()


def assert_finds(table, values, errors=3.5):
    assert (np.abs(table["estimate"].to_numpy() - values) < errors * table["se"].to_numpy()).all()


PAST_VOTE = {"extend": "past", "shift": "past", "areas": shares("past")}


@pytest.mark.parametrize("outcome", ["left", "spend"])
def test_a_shifted_extension_removes_a_lean_that_differs_by_area(outcome):
    right = truth(outcome, "area")
    extended = mrp(poll(), PAST_VOTE).estimate(outcome, "area")
    plain = mrp(poll()).estimate(outcome, "area")
    assert_finds(extended, right)
    assert (
        np.abs(extended["estimate"] - right).mean() < np.abs(plain["estimate"] - right).mean() / 4
    )


def test_the_table_meets_the_known_shares_and_makes_groups():
    fit = mrp(poll(), PAST_VOTE)
    known = shares("past").drop("area").to_numpy().T.ravel()
    assert_allclose(fit.draws("past", "area") - known, 0, atol=1e-4)
    assert_finds(fit.estimate("left", "past"), truth("left", "past"))
    totals = fit.estimate("vote", "past", "total").group_by("past").agg(pl.sum("estimate"))
    assert_allclose(
        totals.sort("past")["estimate"],
        PEOPLE["past"].value_counts().sort("past")["count"],
        rtol=1e-3,
    )


def test_an_extension_without_known_shares_is_as_unsure_as_none():
    """It brings no information. With the table taken as known, the error would be far smaller."""
    sample = poll(chances=None)
    extended = mrp(sample, {"extend": "past"}).estimate("spend")["se"][0]
    assert extended == pytest.approx(sample["spend"].std() / len(sample) ** 0.5, rel=0.2)


@pytest.mark.parametrize("turnout", ["voted", "chance"])
def test_turnout_weighs_each_cell_by_its_voters(turnout):
    voters = PEOPLE.filter(voted=1)
    sample = poll().with_columns(pl.when(pl.col(turnout) > 0).then("left"))
    fit = mrp(sample, PAST_VOTE, multiply_by=turnout)
    assert_finds(fit.estimate("left", "area"), truth("left", "area", voters))
    assert_finds(fit.estimate("left", stat="total"), voters["left"].sum())
    assert not any("blank" in note for note in fit.notes)


def test_turnout_and_the_result_among_voters_are_both_met():
    voters = PEOPLE.filter(voted=1)
    areas = shares("vote", voters).with_columns(turnout=truth("voted", "area"))
    fit = mrp(poll(), {"shift": "vote,voted:turnout", "areas": areas}, multiply_by="voted")
    votes = voters.group_by("vote", "area").len().sort("vote", "area")["len"]
    assert_allclose(fit.estimate("vote", "area", "total")["upper"], votes, rtol=1e-3)


def test_one_call_may_multiply_and_the_next_not():
    fit = mrp(poll(chances=None))
    among_voters = fit.estimate("spend", multiply_by="voted")
    assert_finds(among_voters, PEOPLE.filter(voted=1)["spend"].mean())
    assert_finds(fit.estimate("spend"), PEOPLE["spend"].mean())


@pytest.mark.slow
@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([0, 1, 30, 1000]), min_size=3, max_size=3).filter(any))
def test_any_shares_are_met_and_each_cell_adds_up_to_one(counts):
    columns = {f"vote {level}": [n] + [None] * 5 for level, n in zip("lor", counts, strict=True)}
    areas = {"area": list("abcdef"), **columns}
    options = {"shift": "vote", "areas": areas, "shift_unit": "count", "model": "~ (1|area:age)"}
    fit = mrp(poll(300), options)
    draws = fit.draws("vote", "area").reshape(-1, 3, 6)
    assert_allclose(draws[:, :, 0] - np.divide(counts, sum(counts)), 0, atol=1e-4)
    assert draws[:, :, 1].std(axis=0).min() > 0.005
    assert_allclose(fit.draws("vote", "area,age").reshape(-1, 3, 18).sum(axis=1), 1, atol=1e-5)


def test_levels_without_a_column_share_what_is_left():
    areas = shares("vote").select("area", "vote_L")
    draws = mrp(poll(), {"shift": "vote", "areas": areas}).draws("vote", "area").reshape(-1, 3, 6)
    assert_allclose(draws[:, 0] - areas["vote_L"].to_numpy(), 0, atol=1e-4)
    assert np.mean(draws[:, 1] / (1 - draws[:, 0])) == pytest.approx(0.2, abs=0.03)


def changed(**columns):
    return PAST_VOTE | {"areas": shares("past").with_columns(**columns)}


@pytest.mark.parametrize(
    ("options", "keywords", "message"),
    [
        (changed(past_Left=0.9), {}, "add up to 1[0-9.]+% in 'a'"),
        (changed(past_Left=0.01), {}, "add up to [0-9.]+% in 'a'"),
        (changed(past_Left=-0.1), {}, "not a share"),
        (PAST_VOTE | {"areas": shares("past").rename({"past_Left": "past_Lft"})}, {}, "fits no"),
        (PAST_VOTE | {"extend": ()}, {}, "would do nothing for left"),
        ({"extend": "age"}, {}, "has age already"),
        ({"extend": "spend"}, {}, "2 to 30 levels"),
        ({}, {"where": "voted = 1"}, "multiply_by"),
        ({}, {"multiply_by": "spend"}, "outside 0 to 1"),
    ],
)
def test_refusals(options, keywords, message):
    with pytest.raises(eh.EvenhandError, match=message):
        mrp(poll(300), options, **keywords).estimate("left")


def test_a_known_share_of_a_level_that_no_voter_gave_is_refused():
    sample = poll(300).with_columns(voted=(pl.col("vote") != "O") * pl.col("voted"))
    fit = mrp(sample, {"shift": "vote", "areas": shares("vote")}, multiply_by="voted")
    with pytest.raises(eh.DataError, match="No respondent has vote 'O'"):
        fit.estimate("vote")


def test_another_method_cannot_extend_through_mrp():
    options = {"outcome_model": "mrp", "outcome_model.extend": "past"}
    with pytest.raises(eh.UsageError, match="Only mrp by itself"):
        eh.adjust(poll(300), PEOPLE, "area,age", "doubly-robust", options).estimate("left")


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mrp", "mrp-margins"])
def test_a_column_that_only_the_areas_have_makes_groups(method, tmp_path):
    areas = {"area": list("abcdef"), "Region": ["North"] * 2 + ["South"] * 4}
    options = SHORT | {"areas": areas}
    if method == "mrp-margins":
        options |= {"count_warmup": 20, "count_draws": 20}
    fit = eh.adjust(poll(), eh.Population(CELLS, count="n"), "area,age", method, options)
    by_area = fit.estimate("left", "area", "total")["estimate"]
    table = fit.estimate("left", "region", "total")
    assert table["region"].to_list() == ["North", "South"]
    assert_allclose(table["estimate"], [by_area[:2].sum(), by_area[2:].sum()], rtol=0.01)
    fit.report(tmp_path / "report.html")
    assert "South" in (tmp_path / "report.html").read_text()


def tracker():
    random = np.random.default_rng(3)
    wave = np.repeat(np.arange(11), 300)
    sample = poll(len(wave), None).with_columns(wave=pl.Series([f"Week {n + 1}" for n in wave]))
    return sample.with_columns(y=0.1 * wave + random.normal(size=len(wave)), weight=10.0**wave)


def test_a_walk_fits_all_waves_to_one_table_and_beats_each_alone():
    trend = 0.1 * np.arange(11)
    fit = mrp(tracker(), {"model": "y ~ rw(wave)"}, wave="wave")
    table = fit.estimate("y")
    assert table["wave"].to_list() == [f"Week {n}" for n in range(1, 12)]
    assert_finds(table, trend)
    assert table["se"].mean() < 0.95 / 300**0.5
    assert_finds(fit.changes("y").rename({"difference": "estimate"}), 0.1)
    assert_allclose(fit.estimate("y", stat="total")["estimate"], table["estimate"] * len(PEOPLE))


def test_a_table_repeated_for_each_wave_gives_the_same():
    sample = tracker()
    repeated = CELLS.join(sample.select("wave").unique(), how="cross")
    tables = [
        mrp(sample, {"model": "y ~ rw(wave)"}, cells, wave="wave").estimate("y", "age")
        for cells in (CELLS, repeated)
    ]
    assert tables[0]["wave", "age"].equals(tables[1]["wave", "age"])
    assert_allclose(tables[0]["estimate"], tables[1]["estimate"], atol=0.02)


def test_the_scale_of_a_waves_weights_does_not_matter():
    options = {"model": "y ~ rw(wave)"}
    table = mrp(eh.Sample(tracker(), base_weight="weight"), options, wave="wave").estimate("y")
    assert table["se"].max() < 0.08


@pytest.mark.parametrize("cluster", [None, "point"])
def test_base_weights_undo_selection_on_the_outcome(cluster):
    sample = poll().with_columns(weight=1 / pl.col("keen"), point=pl.int_range(pl.len()) % 80)
    fit = mrp(eh.Sample(sample, base_weight="weight", cluster=cluster))
    assert_finds(fit.estimate("left", "area"), truth("left", "area"))


def test_clusters_that_differ_widen_the_interval_to_their_own_spread():
    random = np.random.default_rng(0)
    point = np.arange(3000) % 60
    effects = random.normal(size=60)
    sample = poll(chances=None).with_columns(
        point=point, y=effects[point] + random.normal(size=3000)
    )
    error = mrp(eh.Sample(sample, cluster="point")).estimate("y")["se"][0]
    assert error == pytest.approx(effects.std() / 60**0.5, rel=0.25)


def test_a_saved_fit_keeps_estimates_among_voters_apart_from_everyones(tmp_path):
    fit = mrp(poll(500), PAST_VOTE)
    tables = fit.estimate("left", multiply_by="voted"), fit.estimate("left")
    fit.save_fit(tmp_path / "poll.fit")
    loaded = eh.load(tmp_path / "poll.fit")
    assert loaded.estimate("left", multiply_by="voted").equals(tables[0])
    assert loaded.estimate("left").equals(tables[1])


def test_a_panels_repeated_answers_still_adjust_for_a_variable_that_changes():
    """A few respondents change age between waves, and none changes their answer."""
    sample = PEOPLE.filter(pl.col("age") == "old").head(600).vstack(poll(600, None))
    sample = sample.with_columns(y=(pl.col("age") == "old") + pl.col("spend") / 20).with_row_index(
        "id"
    )
    later = sample.with_columns(
        age=pl.when(pl.col("id") % 40 == 0).then(pl.lit("young")).otherwise("age")
    )
    waves = pl.concat([own.with_columns(wave=n) for n, own in enumerate([sample] * 5 + [later])])
    fit = mrp(eh.Sample(waves, id="id"), {"model": "y ~ rw(wave)"}, wave="wave")
    right = PEOPLE.select((pl.col("age") == "old") + pl.col("spend") / 20).mean().item()
    assert_finds(fit.estimate("y").head(5), right)


@pytest.mark.parametrize("seed", range(3))
def test_a_party_that_stands_in_few_areas_and_keeps_its_voters_is_fitted(seed):
    """Area and past vote each nearly separate its voters from the rest."""
    random = np.random.default_rng(0)
    area = random.integers(24, size=2000)
    past = np.where((area < 7) & (random.random(2000) < 0.25), 4, random.integers(4, size=2000))
    chances = (area < 7) * np.where(past == 4, 0.8, 0.08)
    rows = pl.DataFrame({"area": area, "past": past, "y": random.random(2000) < chances})
    fit = eh.adjust(
        rows.filter(area != 12),
        rows,
        "area,past",
        "mrp",
        {"draws": 1000},
        categorical="area,past",
        seed=seed,
    )
    assert fit.run("y", "area").answer.mixing.passes
    assert fit.estimate("y", "area")["estimate"][7:].max() < 0.03


def test_shares_add_up_under_a_design():
    sample = poll(600).with_columns(weight=1 / pl.col("keen"), point=pl.int_range(pl.len()) % 30)
    table = mrp(eh.Sample(sample, base_weight="weight", cluster="point")).estimate("vote", "area")
    assert_allclose(table.group_by("area").agg(pl.sum("estimate"))["estimate"], 1)


@pytest.mark.parametrize("share", [0, 0.9])
def test_under_a_design_a_shift_leaves_the_blank_areas_as_they_were(share):
    rows = poll().with_columns(
        weight=1 / pl.col("keen"), y=pl.col("left") * (pl.col("area") != "a")
    )
    sample = eh.Sample(rows, base_weight="weight")
    areas = {"area": list("abcdef"), "known": [share] + [None] * 5}
    shifted = mrp(sample, {"shift": "y:known", "areas": areas}).estimate("y", "area")
    plain = mrp(sample).estimate("y", "area")
    assert shifted["lower", "upper"].row(0) == pytest.approx((share, share), abs=1e-3)
    assert_allclose(shifted["estimate", "se"][1:], plain["estimate", "se"][1:], atol=1e-3)
