"""Models' intervals where a design, a scale, a cross or a second outcome meets them."""

import numpy as np
import polars as pl
import pytest

import evenhand as eh

CELLS = pl.DataFrame(
    {"sex": ["F", "M"] * 3, "age": ["young"] * 2 + ["mid"] * 2 + ["old"] * 2, "n": [10**6] * 6},
)
POPULATION = eh.Population(CELLS, count="n")


def respondents(random, count):
    return CELLS[random.integers(0, 6, count)].drop("n")


@pytest.mark.parametrize(
    ("method", "options"),
    [("mrp", {}), ("mrp", {"model": "~ sex + (1|age)"}), ("sklearn", {}), ("bart", {})],
)
def test_the_groups_that_are_asked_for_are_in_the_model(method, options):
    random = np.random.default_rng(0)
    sample = respondents(random, 3000)
    gap = ((sample["age"] == "young") & (sample["sex"] == "F")).to_numpy()
    sample = sample.with_columns(y=gap + random.normal(size=3000))
    settings = {"replicates": 30} if method == "sklearn" else {}
    table = eh.adjust(sample, POPULATION, "sex,age", method, options, **settings).estimate(
        "y",
        "sex,age",
    )
    truth = ((table["age"] == "young") & (table["sex"] == "F")).cast(float)
    assert ((table["estimate"] - truth).abs() < 3 * table["se"]).all()


@pytest.mark.parametrize(
    ("method", "options"),
    [("sklearn", {}), ("mrp", {"model": "~ sex + (1|age)"})],
)
def test_a_cross_of_on_is_in_the_model(method, options):
    random = np.random.default_rng(0)
    sample = CELLS[random.choice(6, 3000, p=[0.5, 0.1, 0.1, 0.1, 0.1, 0.1])].drop("n")
    gap = ((sample["age"] == "young") & (sample["sex"] == "F")).to_numpy()
    sample = sample.with_columns(y=3 * gap + random.normal(size=3000))
    row = eh.adjust(sample, POPULATION, "sex:age", method, options).estimate("y").row(0, named=True)
    assert abs(row["estimate"] - 0.5) < 3 * row["se"]


@pytest.mark.parametrize("method", ["bart", "mrp"])
@pytest.mark.parametrize("count", [166, 183.4])
def test_counts_near_the_samples_size_gain_nothing(method, count):
    random = np.random.default_rng(0)
    sample = respondents(random, 996).with_columns(y=random.normal(size=996))
    cells = eh.Population(CELLS.with_columns(n=count), count="n")
    assert eh.adjust(sample, cells, "sex,age", method).estimate("y")["se"][0] == pytest.approx(
        996**-0.5,
        rel=0.1,
    )


@pytest.mark.parametrize("method", ["bart", "mrp"])
def test_two_outcomes_have_draws_of_their_own_in_any_order(method):
    random = np.random.default_rng(0)
    sample = respondents(random, 500).with_columns(
        vote=random.random(500) < 0.5,
        coin=random.random(500) < 0.5,
    )
    first, second = (eh.adjust(sample, POPULATION, "sex,age", method) for _ in range(2))
    vote, coin = (first.draws(name, "age")[..., 0].ravel() for name in ("vote", "coin"))
    assert abs(np.corrcoef(vote, coin)[0, 1]) < 0.1
    assert np.array_equal(second.draws("coin", "age")[..., 0].ravel(), coin)


@pytest.mark.slow
def test_auto_with_a_design_takes_its_errors_from_residuals_out_of_sample():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(3000, 6)))
    noise = random.normal(size=200)
    signal = frame.head(200).sum_horizontal().to_numpy()
    sample = eh.Sample(frame.head(200).with_columns(y=signal + noise, base=1.0), base_weight="base")
    se = eh.adjust(sample, frame, frame.columns, "auto").estimate("y")["se"][0]
    # No model can leave less than the noise.
    assert 1 < se / (noise.std() / 200**0.5) < 1.7


def test_a_model_that_follows_every_respondent_leaves_their_base_weights_their_effect():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"x": random.normal(size=20_000), "y": random.normal(size=20_000)})
    chances = np.where(frame["y"] > 0, 0.08, 0.02)
    sample = frame.with_columns(base=1 / chances).filter(random.random(20_000) < chances)
    options = {"outcome_model.model": "DecisionTreeRegressor"}
    fit = eh.adjust(eh.Sample(sample, base_weight="base"), frame, "x", "doubly-robust", options)
    row = fit.estimate("y").row(0, named=True)
    assert abs(row["estimate"] - frame["y"].mean()) < 3 * row["se"] < 0.25


def by_groups_of_few_clusters(method):
    random = np.random.default_rng(0)
    cluster = np.repeat(np.arange(15), 20)
    age = np.repeat(["young", "mid", "old"], [1, 2, 12])[cluster]
    sample = {
        "cluster": cluster,
        "age": age,
        "y": random.normal(size=15)[cluster] + random.normal(size=300),
    }
    fit = eh.adjust(eh.Sample(sample, cluster="cluster"), POPULATION, "age", method)
    return fit.estimate("y", "age")


def test_auto_gives_each_group_the_error_of_its_few_clusters():
    errors = dict(by_groups_of_few_clusters("auto").select("age", "se").rows())
    # Taking the respondents as independent would give about a quarter of the true error.
    for age, clusters in {"young": 1, "mid": 2, "old": 12}.items():
        assert 0.5 < errors[age] / np.sqrt((1 + 1 / 20) / clusters) < 2


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sklearn", "doubly-robust"])
def test_each_group_has_the_degrees_of_freedom_of_its_own_clusters(method):
    table = by_groups_of_few_clusters(method).with_columns(
        t=(pl.col("upper") - pl.col("estimate")) / pl.col("se"),
    )
    assert dict(table.select("age", pl.col("t").round(2)).rows()) == {
        "young": None,
        "mid": 12.71,
        "old": 2.2,
    }


@pytest.mark.slow
def test_a_model_that_passes_through_its_respondents_still_has_an_error():
    random = np.random.default_rng(0)
    sample = {"x": random.random(400), "y": random.normal(size=400)}
    fit = eh.adjust(
        sample,
        {"x": random.random(5000)},
        "x",
        "sklearn",
        {"model": "DecisionTreeRegressor"},
    )
    # Each respondent stands for the gap about them, and the gaps' squares average 1.5 / n**2.
    assert fit.estimate("y")["se"][0] == pytest.approx(np.sqrt(1.5 / 400), rel=0.3)
