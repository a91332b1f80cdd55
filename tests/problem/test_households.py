"""One weight for each household. fixtures/make_household_parity.R makes R's answers."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import evenhand as eh
from places import EXAMPLE, FIXTURES

CASES = json.loads((FIXTURES / "household_parity.json").read_text())["cases"]
PERSONS = 4341
TENURE = {"own": 0.4, "rent": 0.35, "other": 0.25}
COUNTS = {"own": 0.2 * PERSONS, "rent": 0.17 * PERSONS, "other": 0.15 * PERSONS}
DESIGNS = {"homes": {}, "clusters": {"strata": "area", "cluster": "psu"}}
HOUSEHOLDS = {
    "none": {},
    "counts": {"household_margins": eh.Margins({"tenure": COUNTS})},
    "shares": {
        "household_margins": {"tenure": TENURE, "size": {"1": 0.45, "2": 0.3, "3+": 0.25}},
        "cut": {"size": "margins"},
    },
}
ADJUSTMENTS = {
    "rake": {"on": "sex:smoker,health"},
    "bounded": {"on": "sex,health", "bounds": (0.3, 4)},
    "linear": {
        "method": "calibrate",
        "on": "health,age",
        "options": {"distance": "linear", "squares": True},
    },
    "logit": {
        "method": "calibrate",
        "on": "sex,sex:age",
        "options": {"distance": "logit"},
        "bounds": (0.1, 6),
    },
}


@pytest.fixture(scope="module")
def members(volunteers):
    home = pl.col("home")
    return volunteers.with_columns(home=(pl.col("id") % 2 == 0).cum_sum()).with_columns(
        size=pl.len().over("home"),
        tenure=(home % 3).replace_strict(dict(enumerate(TENURE))),
        psu=home // 6,
        area=home // 6 % 4,
        base=2.0 + home % 4,
    )


@pytest.fixture
def adjust(members, population):
    def fit(rows=members, to=population, on="sex,health", design=None, **settings):
        sample = eh.Sample(rows, household="home", base_weight="base", **design or {})
        return eh.adjust(sample, to, on, **settings)

    return fit


def households_of(fit):
    """A row for each household that has any weight, which must be one weight."""
    rows = fit.weighted_sample().filter(pl.col("adjusted_weight") != 0)
    distinct = rows.group_by("home").agg(pl.col("adjusted_weight").n_unique())
    assert distinct["adjusted_weight"].max() == 1
    return rows.unique("home")


def shares(rows, name):
    weight = pl.col("adjusted_weight")
    totals = rows.filter(weight != 0).group_by(name).agg(weight.sum())
    return dict(totals.with_columns(weight / weight.sum()).rows())


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("households", HOUSEHOLDS)
@pytest.mark.parametrize("adjustment", ADJUSTMENTS)
def test_weights_estimates_and_errors_match_r(adjust, design, households, adjustment):
    settings = HOUSEHOLDS[households] | ADJUSTMENTS[adjustment]
    fit = adjust(design=DESIGNS[design], scale="population", **settings)
    expected = CASES[design][households][adjustment]

    assert_allclose(fit.weights[:8], expected["first_weights"], rtol=1e-6)
    tables = {
        "mean": fit.estimate("systolic"),
        "total": fit.estimate("diabetes", stat="total"),
        "domains": fit.estimate("bmi", by="race"),
    }
    for question, table in tables.items():
        for column, values in expected[question].items():
            assert_allclose(table[column], values, rtol=1e-6, err_msg=f"{question} {column}")


@given(st.integers(0, 10_000), st.sampled_from(["raking", "linear"]), st.booleans())
def test_any_reachable_targets_are_met_with_one_weight_each(seed, distance, as_counts):
    random = np.random.default_rng(seed)
    home = random.permutation(np.repeat(np.arange(60), random.integers(1, 5, 60)))
    rows = pl.DataFrame(
        {
            "home": home,
            "g": random.choice(list("abc"), len(home)),
            "tenure": np.array(list("uvw"))[home % 3],
            "adjusted_weight": random.uniform(5, 15, 60)[home],
        },
    )
    persons = dict(rows.group_by("g").agg(pl.col("adjusted_weight").sum()).rows())
    heads = rows.unique("home")
    counts = dict(heads.group_by("tenure").agg(pl.col("adjusted_weight").sum()).rows())
    fit = eh.adjust(
        eh.Sample(rows.drop("adjusted_weight"), household="home"),
        eh.Margins({"g": persons}),
        method="calibrate",
        options={"distance": distance},
        household_margins={"tenure": counts if as_counts else shares(heads, "tenure")},
        scale="population",
    )
    found = households_of(fit)
    assert shares(fit.weighted_sample(), "g") == pytest.approx(shares(rows, "g"))
    assert shares(found, "tenure") == pytest.approx(shares(heads, "tenure"))
    if as_counts:
        assert found["adjusted_weight"].sum() == pytest.approx(sum(counts.values()))


@pytest.mark.parametrize("method", ["multilevel", "lasso-rake"])
def test_other_calibrating_methods_share_weights(adjust, method):
    fit = adjust(method=method, household_margins={"tenure": TENURE})
    assert shares(households_of(fit), "tenure") == pytest.approx(TENURE)


@pytest.mark.parametrize("method", ["poststratify", "logit", "bart"])
def test_other_methods_refuse_and_name_those_that_can(adjust, method):
    with pytest.raises(eh.UsageError, match=rf"(?s){method} cannot give each household.*calibrate"):
        adjust(method=method)


def test_a_wide_matrix_gives_the_same_weights(adjust, monkeypatch):
    usual = adjust().weights
    monkeypatch.setattr("evenhand_plugins.numerics.household_matrix._MOST_DENSE_COLUMNS", 0)
    assert_allclose(adjust().weights, usual)


def test_replicates_are_adjusted_afresh(adjust, members):
    settings = {"household_margins": {"tenure": TENURE}, "design": {"cluster": "psu"}}
    fit = adjust(variance="jackknife", scale="population", **settings)
    first = fit.replicates.weights[:, 0]
    afresh = adjust(members.filter(first > 0), scale="population", **settings)
    assert_allclose(first[first > 0], afresh.weights, rtol=1e-6)
    linearised = adjust(**settings).estimate("systolic")["se"][0]
    assert fit.estimate("systolic")["se"][0] == pytest.approx(linearised, rel=0.05)


def test_imported_replicates_give_the_error_of_their_design(adjust, population):
    design = {"cluster": "psu"}
    rows = adjust(design=design, method="none", variance="jackknife").weighted_sample("w")
    sample = eh.Sample(
        rows, household="home", base_weight="w", replicate_weights="w_*", replicate_type="jk1"
    )
    imported = eh.adjust(sample, population, "sex,health", **HOUSEHOLDS["counts"])
    made = adjust(design=design, variance="jackknife", **HOUSEHOLDS["counts"])
    assert imported.estimate("bmi")["se"][0] == pytest.approx(made.estimate("bmi")["se"][0])


@pytest.mark.slow
def test_held_persons_add_the_same_error_by_both_routes(adjust):
    margins = eh.Margins({"health": {"Good": 0.55, "Very good": 0.45}})
    settings = {"to": margins, "on": "health", "unmatched": "keep", **HOUSEHOLDS["shares"]}
    linearised, replicated = (
        adjust(**settings, variance=variance).estimate("health")["se"].to_numpy()
        for variance in ("taylor", "bootstrap")
    )
    assert_allclose(linearised, replicated, rtol=0.12)


@pytest.mark.slow
@pytest.mark.parametrize("households", ["counts", "shares"])
def test_a_reference_survey_adds_the_same_error_by_both_routes(adjust, population, households):
    survey = eh.Population(population[::10].with_columns(w=10.0), weight="w")
    settings = {"to": survey, "on": "sex,walking_difficulty", **HOUSEHOLDS[households]}
    linearised, replicated = (
        adjust(**settings, **variance).estimate("age")["se"][0]
        for variance in ({}, {"replicates": 200})
    )
    assert linearised == pytest.approx(replicated, rel=0.12)


def test_groups_have_their_own_margins(adjust, members):
    of_groups = {"0": TENURE, "1": {"own": 0.3, "rent": 0.3, "other": 0.4}}
    rows = members.with_columns(half=pl.col("psu") % 2)
    persons = {half: {"sex": {"Male": 900, "Female": 1100}} for half in of_groups}
    margins = {half: {"tenure": own} for half, own in of_groups.items()}
    fit = adjust(rows, eh.Margins(persons), "sex", within="half", household_margins=margins)
    for half, own in of_groups.items():
        assert shares(households_of(fit).filter(half=int(half)), "tenure") == pytest.approx(own)
    del margins["1"]
    with pytest.raises(eh.DataError, match=r"In half '1': .* margins of households"):
        adjust(rows, eh.Margins(persons), "sex", within="half", household_margins=margins)


def test_dropped_members_leave_their_households_counted_once(adjust, members):
    rows = members.with_columns(age=pl.when(pl.col("id") % 7 > 0).then("age"))
    fit = adjust(
        rows,
        on="sex,age",
        method="calibrate",
        unmatched="drop",
        scale="population",
        **HOUSEHOLDS["counts"],
    )
    assert households_of(fit)["adjusted_weight"].sum() == pytest.approx(sum(COUNTS.values()))


def test_blank_outcomes_do_not_shrink_households(adjust, members):
    """If they did, the counts would push the weight towards the large ones."""
    rows = members.with_columns(answer=pl.when(pl.col("id") % 7 > 1).then("size"))
    fit = adjust(rows, blanks="adjust", numeric="size,answer", **HOUSEHOLDS["counts"])
    whole, answered = fit.estimate(["size", "answer"])["estimate"]
    assert answered == pytest.approx(whole, rel=0.03)


def test_unmatched_households_are_dropped_whole_or_refused(adjust):
    margins = {"tenure": {"own": 0.6, "rent": 0.4}}
    fit = adjust(household_margins=margins, unmatched="drop")
    assert shares(households_of(fit), "tenure") == pytest.approx(margins["tenure"])
    for policy in ("error", "keep"):
        with pytest.raises(eh.DataError, match=r"Among households: .*tenure 'other' \(193"):
            adjust(household_margins=margins, unmatched=policy)


def test_recodes_apply_to_the_margins_of_households(adjust):
    margins = {"TENURE": {"owner": 0.4, "rent": 0.35, "other": 0.25}}
    fit = adjust(household_margins=margins, recode={"tenure": {"owner": "own"}})
    assert shares(households_of(fit), "tenure") == pytest.approx(TENURE)


def test_only_shares_can_lose_a_level(adjust):
    shrunk = {level: share * 0.9 for level, share in TENURE.items()}
    fit = adjust(household_margins={"tenure": {**shrunk, "boat": 0.1}}, unsampled="drop")
    assert shares(households_of(fit), "tenure") == pytest.approx(TENURE)
    with pytest.raises(eh.DataError, match="no respondents: tenure 'boat'"):
        adjust(household_margins={"tenure": {**COUNTS, "boat": 50}}, unsampled="drop")


def test_counts_of_households_need_a_number_of_persons(adjust):
    settings = {"to": eh.Margins({"sex": {"Male": 0.5, "Female": 0.5}}), "on": "sex"}
    with pytest.raises(eh.DataError, match="number of persons is unknown"):
        adjust(**settings, **HOUSEHOLDS["counts"])
    with pytest.raises(eh.DataError, match=r"is 0\.443 to each"):
        adjust(**settings, **HOUSEHOLDS["counts"], population_size=1000)
    fit = adjust(**settings, **HOUSEHOLDS["counts"], population_size=PERSONS, scale="population")
    assert households_of(fit)["adjusted_weight"].sum() == pytest.approx(sum(COUNTS.values()))


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"home": pl.when(pl.col("id") != 93723).then("home")}, {}, "home .* blank in row 2"),
        ({"base": pl.col("id")}, {}, "base weights differ within a household"),
        ({"home": pl.col("home") % 6}, {"design": {"cluster": "psu"}}, "more than one stratum"),
        ({}, {"design": {"strata": "sex"}}, "more than one stratum"),
        ({}, {"within": "smoker"}, "more than one group of smoker"),
        ({}, {"household_margins": {"smoker": {"yes": 0.2, "no": 0.8}}}, "smoker differs within"),
        ({}, {"household_margins": {"size": {"mean": 2}}}, "size is a quantity"),
    ],
)
def test_unsound_households_are_refused(adjust, members, change, settings, message):
    with pytest.raises(eh.DataError, match=message):
        adjust(members.with_columns(**change), **settings)


def test_couples_cannot_meet_an_uneven_margin_of_sex():
    couples = eh.Sample({"home": [1, 1, 2, 2], "sex": list("FMFM")}, household="home")
    with pytest.raises(eh.FitError, match=r"one weight for each household.* targets for sex"):
        eh.adjust(couples, eh.Margins({"sex": {"F": 0.6, "M": 0.4}}))


def test_margins_of_households_need_households(members, population):
    with pytest.raises(eh.UsageError, match=r"needs Sample\(household"):
        eh.adjust(members, population, "sex", household_margins={"tenure": TENURE})


def test_the_balance_and_the_report_show_households(adjust, members, tmp_path):
    margins = pl.DataFrame({"variable": "tenure", "level": [*TENURE], "share": [*TENURE.values()]})
    fit = adjust(household_margins=margins)
    rows = fit.diagnostics()["balance"].table.filter(statistic="share of households")
    heads = members.unique("home").rename({"base": "adjusted_weight"})
    assert dict(rows["level", "before"].rows()) == pytest.approx(shares(heads, "tenure"))
    assert dict(rows["level", "after"].rows()) == pytest.approx(TENURE)
    assert rows["n"].sum() == heads.height
    fit.report(tmp_path / "report.html")
    assert "Households by tenure" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_no_output_overwrites_the_margins_of_households(adjust, tmp_path):
    path = tmp_path / "homes.csv"
    path.write_text("variable,level,share\ntenure,own,.4\ntenure,rent,.3\ntenure,other,.3\n")
    with pytest.raises(eh.UsageError, match=r"homes\.csv"):
        adjust(household_margins=path).save_weights(path, replace=True)


def test_few_households_to_a_target_widen_the_errors(adjust, members):
    fit = adjust(
        members.head(150),
        on="sex,health,race,smoker",
        method="calibrate",
        options={"distance": "linear"},
    )
    fit.estimate("systolic")
    assert any("leverage" in note for note in fit.notes)


def test_commands_take_households(run, members):
    members.write_csv("members.csv")
    sides = ("members.csv", "--household", "home", "--margins", EXAMPLE / "margins.csv")
    assert "Nothing stops a fit" in run("check", *sides, "--on", "sex").output
    compared = run("compare", *sides, "--on", "sex", "-y", "bmi").output
    assert "poststratify cannot give each household one weight" in compared
