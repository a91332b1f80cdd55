"""A fit as the sample or the population of another."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand as eh
from evenhand.fits.reporting.rerun import python_call
from places import EXAMPLE, FIXTURES

R = json.loads((FIXTURES / "steps_parity.json").read_text())
DRAWN = pl.DataFrame(R["sample"], strict=False)
ANSWERED = DRAWN.filter(responded=1)
MARGINS = eh.Margins(R["margins"])
DESIGN = {"base_weight": "w", "strata": "stratum", "cluster": "cluster"}
RESPONDED = {"sample_where": "responded = 1"}
PLAIN = {"select": "none"}


@pytest.fixture(scope="module")
def first():
    return eh.adjust(eh.Sample(DRAWN, **DESIGN), method="none", variance="jackknife")


def errors(fit, *arguments, **keywords):
    return fit.estimate("y", *arguments, **keywords).select("estimate", "se").to_numpy()


def assert_like_r(fit, name):
    expected = R["answers"][name]
    assert fit.weights == pytest.approx(np.array(expected["weights"]) * len(fit.weights) / 6000)
    slope = fit.regress("y ~ x").select("estimate", "se").to_numpy()[1:]
    found = np.vstack([errors(fit), errors(fit, stat="total"), slope])
    assert found[:, 0] == pytest.approx(expected["estimate"], rel=1e-6)
    assert found[:, 1] == pytest.approx(expected["se"], rel=1e-5)
    assert fit.replicates.degrees_of_freedom == R["freedom"]


@pytest.mark.parametrize(
    ("method", "on", "options"),
    [("logit", "x,sex", PLAIN), ("poststratify", "sex,age", {})],
)
def test_nonresponse_then_calibration_matches_a_full_jackknife(first, method, on, options):
    second = eh.adjust(first, first, on, method, options, **RESPONDED)
    assert_like_r(eh.adjust(second, MARGINS), method)


def test_calibration_then_a_linked_subsample_matches_a_full_jackknife():
    cohort = eh.Sample(DRAWN.drop("y"), id="id", **DESIGN)
    raked = eh.adjust(cohort, MARGINS, variance="jackknife")
    later = eh.Sample(ANSWERED.select("y", person="id"), id="person")
    assert_like_r(eh.adjust(later, raked, "sex,age", "poststratify"), "raked_first")


@pytest.mark.slow
@settings(max_examples=8)
@given(seed=st.integers(0, 10_000))
def test_a_linked_table_in_any_order_is_the_same_as_a_condition(first, seed):
    random = np.random.default_rng(seed)
    ids = random.permutation(DRAWN["id"])[:200]
    table = eh.Sample(pl.DataFrame({"ID": ids}), link="id")
    linked = eh.adjust(table, first, "sex,age")
    by_condition = eh.adjust(first, first, "sex,age", sample_where=f"id IN {tuple(ids.tolist())}")
    assert linked.weights[np.argsort(ids)] == pytest.approx(by_condition.weights)
    assert errors(linked, "sex") == pytest.approx(errors(by_condition, "sex"))


def test_respondents_give_the_groups_own_estimate_of_what_they_are_adjusted_on(first):
    high = {"define": {"high": "(x > 0)::int"}}
    second = eh.adjust(first, first, "high", **high, **RESPONDED)
    whole = eh.adjust(first, method="none", **high)
    found, expected = (fit.estimate("high").select("estimate", "se") for fit in (second, whole))
    assert found.row(0) == pytest.approx(expected.row(0))


@pytest.mark.parametrize("kind", ["fpc", "link", "imported"])
def test_a_correction_does_not_shrink_the_later_selection(kind):
    """Of a census, the respondents' variance is that of a simple random subsample."""
    census = DRAWN.with_columns(N=DRAWN.height, one=pl.lit(1.0), all=pl.lit("all"))
    if kind == "link":
        whole = eh.adjust(eh.Sample(census, link="id"), census, "all")
    else:
        whole = eh.adjust(eh.Sample(census, fpc="N"), method="none", replicates=20)
    if kind == "imported":
        names = [f"r{number}" for number in range(10)]
        fixed = census.with_columns(
            (1 - 1e-3 * (pl.col("id") % 10 == place)).alias(name)
            for place, name in enumerate(names)
        )
        described = {"replicate_weights": names, "replicate_type": "bootstrap"}
        whole = eh.adjust(eh.Sample(fixed, base_weight="one", **described), method="none")
    second = eh.adjust(whole, whole, "all", **RESPONDED)
    expected = ANSWERED["y"].std() * np.sqrt(1 / ANSWERED.height - 1 / DRAWN.height)
    assert errors(second)[0, 1] == pytest.approx(expected, rel=0.15)

    third = eh.adjust(second, second, "all", sample_where="id % 2 = 0")
    half = ANSWERED.filter(pl.col("id") % 2 == 0)["y"]
    expected = half.std() * np.sqrt(1 / len(half) - 1 / DRAWN.height)
    assert errors(third)[0, 1] == pytest.approx(expected, rel=0.15)


def test_groups_keep_the_first_designs_degrees_of_freedom(first):
    second = eh.adjust(first, MARGINS)
    direct = eh.adjust(eh.Sample(DRAWN, **DESIGN), MARGINS, variance="jackknife")
    found, expected = (fit.estimate("y", "stratum")["upper"].to_numpy() for fit in (second, direct))
    assert found == pytest.approx(expected)


def test_a_separate_sample_takes_the_fit_as_a_reference_survey(first):
    other = DRAWN.tail(150)
    found = eh.adjust(eh.Sample(other, link="none"), first, "sex,age", variance="jackknife")
    survey = eh.Population(DRAWN, weight="w", strata="stratum", cluster="cluster")
    assert errors(found) == pytest.approx(
        errors(eh.adjust(other, survey, "sex,age", variance="jackknife")),
    )


def test_a_condition_restricts_the_group(first):
    keywords = {"population_where": "sex = 'f'", **RESPONDED}
    with pytest.raises(eh.DataError, match="outside the population's condition"):
        eh.adjust(first, first, "age", **keywords)
    fit = eh.adjust(first, first, "age", unmatched="drop", scale="population", **keywords)
    assert fit.weights.sum() == pytest.approx(DRAWN.filter(sex="f")["w"].sum())
    assert not fit.weights[(ANSWERED["sex"] == "m").to_numpy()].any()


def test_a_text_files_columns_are_lent_as_numbers():
    cohort = eh.adjust(EXAMPLE / "volunteers.csv", EXAMPLE / "population.csv", "sex", replicates=10)
    scans = eh.Sample(pl.read_csv(EXAMPLE / "scans.csv"), link="id")
    second = eh.adjust(scans, cohort, "bmi,smoker", "calibrate")
    assert second.estimate("bmi")["estimate"][0] == pytest.approx(
        cohort.estimate("bmi")["estimate"][0],
    )


def test_every_step_is_told_of_and_replicates_are_written_on_request(first):
    second = eh.adjust(first, first, "sex", **RESPONDED)
    third = eh.adjust(second, MARGINS)
    assert [step["method"] for step in third.provenance["steps"]] == ["none", "rake"]
    assert [note[:6] for note in third.notes if note.startswith("Step")] == ["Step 1", "Step 2"]
    assert "In step 2: Kept" in " ".join(third.notes)
    assert third.weighted_sample().width == DRAWN.width + 1
    asked = eh.adjust(second, MARGINS, variance="jackknife")
    assert asked.weighted_sample().width == DRAWN.width + 1 + 40


@pytest.mark.parametrize("method", ["rake", "calibrate", "logit"])
@pytest.mark.parametrize(("link", "size"), [("id", None), ("id", 7_000), ("none", None)])
def test_replicates_made_at_once_are_those_made_in_turn(method, link, size):
    drawn = eh.Sample(DRAWN.with_columns(N=20), fpc="N", **DESIGN)
    first = eh.adjust(drawn, method="none", replicates=5)
    on = "sex,age" if method == "rake" else "sex,x"
    keywords = {"replicates": 5, "population_size": size}
    fit = eh.adjust(eh.Sample(ANSWERED, link=link), first, on, method, PLAIN, **keywords)
    weighting = fit.weighting
    for replicate in (0, len(weighting.resampling) - 1):
        in_turn = weighting.resampling.rerun(replicate, weighting.reweigh)
        assert weighting.replicates[replicate] == pytest.approx(in_turn, rel=1e-6)


def test_saved_steps_serve_as_live_ones(first, tmp_path):
    first.save_fit(one := tmp_path / "one.fit")
    eh.adjust(one, str(one), "sex,x", "logit", PLAIN, **RESPONDED).save_fit(tmp_path / "two.fit")
    third = eh.adjust(tmp_path / "two.fit", MARGINS)
    assert_like_r(third, "logit")
    assert len(third.provenance["steps"]) == 2


def test_weights_without_a_scale_give_no_totals_later():
    shares = eh.adjust(DRAWN, eh.Margins({"sex": {"f": 0.5, "m": 0.5}}), replicates=5)
    nested = eh.adjust(shares, shares, "age", **RESPONDED)
    for later in (nested, eh.adjust(shares, method="none", **RESPONDED)):
        with pytest.raises(eh.DataError, match="population's size"):
            later.estimate("y", stat="total")


def test_the_reports_code_makes_the_whole_chain_again():
    cohort = eh.adjust(EXAMPLE / "volunteers.csv", EXAMPLE / "population.csv", "sex", replicates=5)
    scans = eh.adjust(eh.Sample(EXAMPLE / "scans.csv", link="id"), cohort, "diabetes")
    last = eh.adjust(scans, eh.Margins(EXAMPLE / "margins.csv"), "smoker")
    names = {"eh": eh}
    exec(python_call(last.record()), names)
    assert names["result"].estimate("bmi").equals(last.estimate("bmi"))


def linked(table):
    return eh.Sample(table, link="id")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: eh.adjust(ANSWERED, fit, "sex"), "nothing says whether"),
        (lambda fit: eh.adjust(fit, fit, "sex"), "Say who responded"),
        (lambda fit: eh.adjust(eh.adjust(fit, MARGINS), fit, "sex"), "different fits"),
        (lambda fit: eh.adjust(eh.Sample(fit, link="none"), fit, "sex"), "are one fit"),
        (lambda fit: eh.adjust(eh.Sample(fit, cluster="cluster"), MARGINS), "to the first step"),
        (lambda fit: eh.adjust(fit, MARGINS, variance="bootstrap"), "to the first step"),
        (lambda fit: eh.adjust(fit, MARGINS, variance="taylor"), "Leave out variance"),
        (lambda fit: eh.adjust(fit, eh.Population(fit, count="w"), "sex"), "its own rows"),
        (lambda fit: eh.adjust(linked(pl.DataFrame({"id": [1, 999]})), fit, "sex"), "is not in"),
        (lambda fit: eh.adjust(linked(pl.DataFrame({"id": [1, 1]})), fit, "sex"), "repeated"),
        (
            lambda fit: eh.adjust(linked(ANSWERED.with_columns(x=-pl.col("x"))), fit, "x", "logit"),
            "for the same respondents",
        ),
        (
            lambda fit: eh.adjust(eh.adjust(ANSWERED, DRAWN, "sex", "sklearn"), MARGINS),
            "gives no weights",
        ),
        (
            lambda fit: eh.adjust(
                ANSWERED,
                eh.Population(fit.weighted_sample(), count="adjusted_weight"),
                "sex",
            ),
            "not known counts",
        ),
    ],
)
def test_what_would_give_wrong_errors_is_refused(first, call, message):
    with pytest.raises(eh.EvenhandError, match=message):
        call(first)


def test_a_later_step_keeps_the_earlier_recodes(volunteers, population):
    coded = volunteers.with_columns(q=9 * (pl.col("id") % 7 == 0) + pl.col("id") % 2)
    recode = {"q": {9: None, 10: None}, "sex": {"Female": "F"}}
    first = eh.adjust(coded, population, "sex", recode=recode, replicates=10)
    again = eh.adjust(first, population, "sex", recode={"sex": {"F": "women"}})
    assert again.estimate("q")["estimate"].item() == pytest.approx(
        first.estimate("q")["estimate"].item()
    )
    assert set(again.estimate("bmi", "sex")["sex"]) == {"women", "Male"}
    # Nobody here has the recoded codes.
    some = eh.Sample(coded.filter(pl.col("q") < 9).select("id"), link="id")
    assert eh.adjust(some, first, "sex").estimate("q")["estimate"].item() < 1


def test_blanks_that_both_sides_share_are_not_imputed(volunteers):
    first = eh.adjust(volunteers, method="none", replicates=10)
    with pytest.raises(eh.UsageError, match="same blanks"):
        eh.adjust(first, first, "sex", sample_where="age > 40", impute="all")
