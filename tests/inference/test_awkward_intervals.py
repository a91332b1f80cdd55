"""Intervals where the usual formula gives one that is too narrow, or of no width."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import evenhand as eh

SEXES = eh.Margins({"sex": {"F": 40_000, "M": 60_000}})


def thin_areas(random, levels=100, mean_size=2.5):
    area = np.repeat(np.arange(levels), 1 + random.poisson(mean_size - 1, levels))
    effects = np.linspace(-3, 3, levels)
    sample = {
        "area": [f"a{code}" for code in area],
        "y": effects[area] + random.normal(size=len(area)),
    }
    return sample, eh.Population(
        {"area": [f"a{code}" for code in range(levels)], "n": [9000] * levels},
        count="n",
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings", "samples"),
    [
        ("rake", {}, 20),
        ("rake", {"variance": "bootstrap"}, 10),
        ("logit", {"options": {"select": "none"}}, 10),
        ("sklearn", {"replicates": 60}, 6),
        ("doubly-robust", {"variance": "taylor"}, 10),
    ],
)
def test_errors_with_thin_levels_are_the_true_ones(method, settings, samples):
    random = np.random.default_rng(0)
    ratios = []
    for _ in range(samples):
        sample, cells = thin_areas(random)
        sizes = np.unique(sample["area"], return_counts=True)[1]
        fit = eh.adjust(sample, cells, "area", method, **settings)
        ratios.append(fit.estimate("y")["se"][0] / (np.sqrt((1 / sizes).sum()) / 100))
        assert any("leverage" in note for note in fit.notes)
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)


def test_with_thin_levels_each_level_gets_students_interval_and_exports_agree():
    sample, cells = thin_areas(np.random.default_rng(1))
    table = eh.adjust(sample, cells, "area").estimate("y", by="area")
    expected = (
        pl.DataFrame(sample).group_by("area").agg(expected=pl.col("y").std() / pl.len().sqrt())
    )
    joined = table.join(expected, "area")
    assert_allclose(
        joined["se"],
        joined["expected"] * (1 - 1 / len(sample["y"])) ** -0.5,
        rtol=1e-6,
    )

    fit = eh.adjust(sample, cells, "area", variance="bootstrap")
    weights, scales, _ = fit.replicates
    row = fit.estimate("y").row(0, named=True)
    deviations = sample["y"] @ weights / weights.sum(axis=0) - row["estimate"]
    assert np.sqrt(scales @ deviations**2) == pytest.approx(row["se"])


def test_leverages_are_the_diagonal_of_the_hat_matrix(volunteers, population):
    sample = volunteers.head(150)
    fit = eh.adjust(sample, population, "race,health,sex,age", "calibrate", {"distance": "linear"})
    columns = (
        sample.select("race", "health", "sex").to_dummies().with_columns(sample["age"]).to_numpy()
    )
    assert_allclose(
        fit.weighting.result.leverage.of_rows(),
        np.diag(columns @ np.linalg.pinv(columns)),
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("method", "options", "described"),
    [
        ("multilevel", {"penalty": 1}, {}),
        ("rake", {}, {"base_weight": "base"}),
        ("rake", {}, {"link": "id"}),
    ],
)
def test_with_thin_levels_the_variance_of_noise_is_unbiased(method, options, described):
    """A variance is quadratic in the answers, so its mean is its sum over unit vectors."""
    random = np.random.default_rng(0)
    area = np.repeat(np.arange(20), 7)
    frame = pl.DataFrame({"id": range(140), "area": [f"a{code}" for code in area]})
    frame = frame.with_columns(sex=pl.Series(random.choice(["f", "m"], 140)))
    sample = frame.filter(np.arange(140) % 7 < np.where(area % 2, 6, 2))
    units = {f"y{row}": 0.5 * own for row, own in enumerate(np.eye(sample.height))}
    sample = sample.with_columns(**units, base=random.choice([1.0, 3.0], sample.height))
    population = frame if "link" in described else pl.concat([frame] * 100)
    fit = eh.adjust(eh.Sample(sample, **described), population, "area,sex", method, options)

    weights = fit.weighting.weights
    squares = weights * (weights - 1) if "link" in described else weights**2
    stated = (fit.estimate(list(units))["se"] ** 2).sum()
    assert stated == pytest.approx(0.25 * squares.sum() / weights.sum() ** 2, rel=0.04)


def test_a_top_quantile_has_no_upper_end():
    sample = {"sex": ["F", "M"] * 6, "y": np.arange(12.0) + 0.5}
    row = eh.adjust(sample, SEXES).estimate("y", stat="quantile:0.95").row(0, named=True)
    assert (row["estimate"], row["lower"], row["upper"], row["se"]) == (11.5, 9.5, None, None)


def test_the_median_of_counts_may_be_the_value_just_below():
    sample = {"sex": ["F", "M"] * 200, "y": np.repeat([0, 1, 2, 3], [98, 100, 100, 102])}
    row = eh.adjust(sample, SEXES).estimate("y", stat="median").row(0, named=True)
    assert (row["lower"], row["estimate"], row["upper"]) == (1, 2, 2)


@pytest.mark.parametrize("events", [0, 1, 3, 198, 200])
def test_a_total_of_few_events_has_the_shares_interval_scaled(events):
    sample = {
        "sex": ["F"] * 200 + ["M"] * 200,
        "y": [1] * events + [0] * (200 - events) + [0, 1] * 100,
    }
    fit = eh.adjust(sample, SEXES)
    total, share = (
        fit.estimate("y", "sex", stat).select("lower", "upper").row(0) for stat in ("total", "mean")
    )
    assert total == pytest.approx(np.multiply(share, 40_000), abs=1e-3)
    assert total[1] > total[0] >= 0


def test_numbers_that_are_all_alike_in_a_group_claim_no_precision():
    sample = {"sex": ["F"] * 5 + ["M"] * 5, "visits": [0, 0, 0, 0, 0, 0, 2, 5, 1, 0]}
    cells = eh.Population({"sex": ["F", "M"], "n": [500, 500]}, count="n")
    for method in ("rake", "sklearn"):
        fit = eh.adjust(sample, cells, "sex", method, replicates=5)
        for stat in ("mean", "total"):
            assert fit.estimate("visits", "sex", stat)["upper"].is_null().to_list() == [True, False]


@pytest.mark.parametrize("blanks", ["answered", "adjust"])
def test_a_group_in_which_nobody_answered_has_no_total(blanks):
    sample = {
        "sex": ["F", "M"] * 15,
        "team": list("abc") * 10,
        "y": [None, 2.0, 3.5, None, 1.0, 2.5] * 5,
    }
    table = eh.adjust(sample, SEXES).estimate("y", "team", "total", blanks=blanks)
    assert table.select("estimate", "se", "n").row(0) == (None, None, 0)


@pytest.mark.parametrize("variance", ["taylor", "bootstrap", "jackknife"])
def test_a_large_constant_changes_no_error(volunteers, population, variance):
    sample = volunteers.head(300).with_columns(far=pl.col("systolic") + 1e9)
    fit = eh.adjust(sample, population, "sex,health", variance=variance)
    for stat in ("mean", "total", "median"):
        near, far = (fit.estimate(name, "sex", stat)["se"] for name in ("systolic", "far"))
        assert_allclose(far, near, rtol=1e-4)
    near, far = (fit.regress(f"{name} ~ age")["se"] for name in ("systolic", "far"))
    assert_allclose(far, near, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("method", "settings"), [("none", {}), ("sklearn", {"replicates": 50})])
def test_means_of_a_skewed_outcome_cover_in_small_groups(method, settings, sign):
    teams = [f"team {number}" for number in range(400)]
    sample = {"team": teams * 12, "y": sign * np.random.default_rng(0).lognormal(size=4800)}
    cells = eh.Population({"team": teams, "n": [10**4] * 400}, count="n")
    table = eh.adjust(sample, cells, "team", method, **settings).estimate("y", by="team")
    truth = sign * float(np.exp(0.5))
    assert ((table["estimate"] - truth).abs() < 2.2 * table["se"]).mean() < 0.88
    assert ((table["lower"] < truth) & (truth < table["upper"])).mean() > 0.9


@pytest.mark.parametrize(("size", "share"), [(39, 0.95), (190, 0.99), (190, 0.01), (9, 0.5)])
def test_a_quantile_with_few_respondents_beyond_it_covers(size, share):
    sample = {
        "group": np.repeat(np.arange(400), size),
        "y": np.random.default_rng(0).random(400 * size),
    }
    table = eh.adjust(sample, method="none").estimate("y", "group", f"quantile:{share}")
    assert (table["lower"] > share).sum() < 20
    assert (table["upper"] < share).sum() < 20
    assert table["lower" if share > 0.1 else "upper"].count() == 400


def test_a_logistic_slope_on_few_events_has_their_degrees_of_freedom():
    sample = {"x": np.random.default_rng(0).normal(size=500), "y": np.arange(500) < 6}
    slope = eh.adjust(sample, method="none").regress("y ~ x", "binomial").row(1, named=True)
    assert (slope["upper"] - slope["estimate"]) / slope["se"] == pytest.approx(2.5706, abs=1e-4)


def test_a_difference_of_rare_shares_reaches_as_far_as_the_groups_own_intervals():
    fit = eh.adjust(
        {"g": ["a"] * 40 + ["b"] * 50 + ["c"] * 60, "y": np.arange(150) == 149},
        method="none",
    )
    neither = fit.differences("y", "g").row(0, named=True)
    assert (neither["lower"], neither["upper"]) == pytest.approx(
        (0.025 ** (1 / 50) - 1, 1 - 0.025 ** (1 / 40)),
    )
    assert neither["p_value"] == 1


def test_a_regressions_level_has_the_degrees_of_freedom_of_its_own_clusters():
    cluster = np.repeat(np.arange(30), 10)
    rows = {
        "cluster": cluster,
        "g": np.select([cluster < 1, cluster < 4], ["one", "three"], "many"),
    }
    sample = eh.Sample(rows | {"y": np.random.default_rng(0).normal(size=300)}, cluster="cluster")
    table = eh.adjust(sample, method="none").regress("y ~ g")
    assert table["se"].is_null().to_list() == [False, True, False]
    assert_allclose(
        ((table["upper"] - table["estimate"]) / table["se"])[[0, 2]],
        [2.0518, 4.3027],
        atol=1e-4,
    )
