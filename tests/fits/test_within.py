"""Groups that are adjusted separately."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh
from places import EXAMPLE

MARGINS = """country,variable,level,percent
UK,age,under 40,50
,,40+,50
US,age,under 30,20
,,30-59,50
,,60+,30
"""
SAMPLE = "country,age,y\n" + "".join(
    f"{country},{age},{age / 10 + extra}\n"
    for country in ("uk", "us")
    for age in (20, 35, 50, 70)
    for extra in (-1, 1)
)


def test_two_countries_with_their_own_bands(run, tmp_path):
    (tmp_path / "m.csv").write_text(MARGINS)
    (tmp_path / "s.csv").write_text(SAMPLE)
    job = ["weight", "s.csv", "--margins", "m.csv", "--cut", "age=margins", "--within", "country"]
    assert "add --within-shares" in run(*job).stderr
    result = run(*job, "--within-shares", "UK=70,US=30")
    shares = np.repeat([0.7 * 0.25] * 4 + [0.3 * share for share in (0.2, 0.25, 0.25, 0.3)], 2) / 2
    assert_allclose(pl.read_csv(result.stdout.encode())["adjusted_weight"], 16 * shares)
    assert "In country 'uk': Design effect 1.00" in result.stderr
    assert "In country 'us': Design effect 1.02" in result.stderr


@pytest.mark.parametrize("variance", ["taylor", "bootstrap"])
@pytest.mark.parametrize("from_margins", [False, True])
def test_it_equals_crossing_every_margin_with_the_group(
    volunteers,
    population,
    variance,
    from_margins,
):
    given = population
    if from_margins:
        tables = [
            eh.count(part, "health,smoker").with_columns(sex=pl.lit(sex))
            for (sex,), part in population.group_by("sex")
        ]
        given = eh.Margins(pl.concat(tables))
    sample = volunteers.with_columns(bmi=pl.when(pl.col("id") % 5 > 0).then("bmi"))
    shared = {
        "variance": variance,
        "blanks": "adjust",
        "replicates": 20 if variance == "bootstrap" else None,
    }
    within = eh.adjust(sample, given, "health,smoker", within="sex", **shared)
    crossed = eh.adjust(sample, population, "sex:health,sex:smoker", **shared)
    assert_allclose(within.weights, crossed.weights, rtol=1e-7)
    for stat in ("mean", "total"):
        tables = (
            fit.estimate(["systolic", "bmi"], "race", stat).select("estimate", "se")
            for fit in (within, crossed)
        )
        assert_allclose(*tables, rtol=1e-6)


@pytest.mark.parametrize("method", ["sklearn", "mrp"])
def test_models_are_mixed_by_the_groups_sizes(volunteers, population, method):
    shared = {"replicates": 10} if method == "sklearn" else {}
    fit = eh.adjust(volunteers, population, "health,smoker", method, within="sex", **shared)
    table = fit.estimate("systolic", "smoker")
    sizes = (
        population.group_by("sex", "smoker")
        .len()
        .sort("sex", "smoker")["len"]
        .to_numpy()
        .reshape(2, 2)
    )
    shares, parts = (
        sizes / sizes.sum(axis=0),
        [own.estimate("systolic", "smoker") for own in fit.groups.values()],
    )
    assert_allclose(
        table["estimate"],
        (shares * [part["estimate"] for part in parts]).sum(axis=0),
        atol=0.05,
    )
    assert_allclose(table["se"], np.hypot(*(shares * [part["se"] for part in parts])), rtol=0.05)
    assert_allclose(
        fit.estimate("systolic", "sex")["estimate"],
        [own.estimate("systolic")["estimate"][0] for own in fit.groups.values()],
    )


def test_a_models_groups_are_not_mixed_by_levels_that_only_some_have_merged(volunteers, population):
    is_rare = (pl.col("sex") == "Male") & (pl.col("race") == "Other")
    sample = pl.concat([volunteers.remove(is_rare), volunteers.filter(is_rare).head(2)])
    fit = eh.adjust(
        sample, population, "race", "sklearn", within="sex", merge_below=5, replicates=5
    )
    assert fit.estimate("systolic")["se"][0] > 0
    with pytest.raises(eh.DataError, match=r"In sex 'Male': .*Other.*cannot be matched"):
        fit.estimate("systolic", "race")


def test_a_level_that_one_group_has_dropped_rests_on_the_others(volunteers, population):
    sample = volunteers.head(600).remove((pl.col("sex") == "Male") & (pl.col("race") == "Other"))
    fit = eh.adjust(sample, population, "race", "mrp", within="sex", unsampled="drop")
    whole, women = (
        own.estimate("systolic", "race").filter(race="Other").select("estimate", "se")
        for own in (fit, fit.groups["sex 'Female'"])
    )
    assert_allclose(whole, women)


def test_a_propensity_method_sees_only_its_group(volunteers, population):
    sample, women = eh.Sample(volunteers, link="id"), (pl.col("sex") == "Female")
    within = eh.adjust(
        sample,
        EXAMPLE / "population.csv",
        "age,health",
        "logit",
        {"select": "none"},
        within="sex",
    )
    alone = eh.adjust(
        volunteers.filter(women),
        population.filter(women),
        "age,health",
        "logit",
        {"select": "none"},
    )
    own = within.weights[volunteers.select(women).to_series()]
    assert_allclose(own / own.mean(), alone.weights, rtol=1e-6)


def test_every_groups_faults_are_listed():
    margins = eh.Margins({"a": {"x": {"u": 500, "v": 500}}, "b": {"x": {"u": 200, "w": 200}}})
    with pytest.raises(eh.DataError, match=r"(?s)In g 'a': .*'v'.*In g 'b': .*'w'"):
        eh.adjust({"g": ["a", "b"], "x": ["u", "u"]}, margins, within="g")


def test_the_provenance_names_the_variables_of_the_groups(volunteers, population):
    assert eh.adjust(volunteers, population, "health,smoker", within="sex").provenance["on"] == [
        "health",
        "smoker",
    ]
