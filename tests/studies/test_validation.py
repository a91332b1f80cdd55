import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import norm

import evenhand as eh
from elections import country

LAND = country(districts=20, respondents=1500)
CELLS = eh.Population(LAND.cells, count="n")
FORMULAS = {"true": "~ age + (1|district)", "flat": "~ age", "ageless": "~ (1|district)"}


def formulas(**options):
    return {
        label: eh.Candidate("mrp", {"model": model, "draws": 300, **options})
        for label, model in FORMULAS.items()
    }


@pytest.fixture(scope="module")
def compared():
    poll = country(districts=20, respondents=4000).poll
    return eh.compare(poll, CELLS, None, "red", methods=formulas(), cross_validate="respondent")


@pytest.mark.slow
def test_the_true_formula_wins(compared):
    for (_,), rows in compared.validation.group_by("score"):
        assert rows.filter(difference=0)["method"].to_list() == ["true"]
        others = rows.filter(pl.col("method") != "true")
        assert (others["difference"].abs() > 2 * others["difference_se"]).all()
    logs = compared.validation.filter(score="log_score")
    assert compared.table["log_score_difference_se"].to_list() == logs["difference_se"].to_list()


@pytest.mark.slow
def test_arviz_leave_one_out_agrees_with_the_folds(compared):
    import arviz_stats

    trees = {
        label: compared.fits[label].to_arviz("red", log_likelihood=True)
        for label in ("flat", "true")
    }
    ranked = arviz_stats.compare(trees, round_to="none")
    assert ranked.index[0] == "true"
    for row in compared.validation.filter(score="log_score").head(2).to_dicts():
        loo = ranked.loc[row["method"]]
        assert loo["elpd"] / 4000 == pytest.approx(row["estimate"], abs=0.002)
        assert loo["dse"] / 4000 == pytest.approx(row["difference_se"], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["vote", "income"])
def test_levels_and_numbers_have_a_likelihood_too(outcome):
    import arviz_stats

    noise = np.random.default_rng(0).normal(size=1500)
    poll = LAND.poll.with_columns(income=50 + 9 * (pl.col("age") == "old") + 7 * pl.Series(noise))
    fit = LAND.fit(options={"draws": 300}, on="age", poll=poll)
    loo = arviz_stats.loo(fit.to_arviz(outcome, log_likelihood=True))
    score = fit.cross_validate(outcome, folds=5).filter(score="log_score")["estimate"].item()
    assert loo.elpd / 1500 == pytest.approx(score, abs=0.005)


@pytest.fixture(scope="module")
def clustered():
    random = np.random.default_rng(1)
    town = np.repeat(np.arange(8), 15)
    x = random.normal(size=120)
    y = x + random.normal(size=8)[town] + random.normal(size=120)
    return pl.DataFrame({"town": town, "x": x, "y": y, "w": random.uniform(1, 4, 120)})


@pytest.mark.parametrize(("design", "held"), [({"cluster": "town"}, "respondent"), ({}, "town")])
def test_scores_are_those_of_least_squares_without_each_town(clustered, design, held):
    town, x, y, w = (column.to_numpy() for column in clustered)
    residuals = np.empty(120)
    for own in (town == place for place in range(8)):
        line = np.polyfit(x[~own], y[~own], 1, w=np.sqrt(w[~own]))
        residuals[own] = y[own] - np.polyval(line, x[own])
    error = np.average(residuals**2, weights=w)
    totals = np.bincount(town, w * (residuals**2 - error)) / w.sum()
    sample = eh.Sample(clustered, base_weight="w", **design)
    fit = eh.adjust(sample, clustered.select("x"), "x", "sklearn", variance="jackknife")
    scores = {row["score"]: row for row in fit.cross_validate("y", hold_out=held).to_dicts()}
    assert scores["squared_error"]["estimate"] == pytest.approx(error)
    assert scores["squared_error"]["se"] == pytest.approx(np.sqrt(8 / 7 * totals @ totals))
    densities = norm.logpdf(residuals, scale=np.sqrt(error))
    assert scores["log_score"]["estimate"] == pytest.approx(np.average(densities, weights=w))
    assert ("area_error" in scores) == (held == "town")
    if held == "town":
        sizes = np.bincount(town, w)
        gaps = np.bincount(town, w * residuals) / sizes
        assert scores["area_error"]["estimate"] == pytest.approx(np.average(gaps**2, weights=sizes))


def test_only_an_area_predictor_helps_where_there_is_no_respondent():
    areas = LAND.cells.select(pl.col("district").unique(maintain_order=True), past=LAND.red)
    methods = formulas()
    del methods["ageless"]
    informed = {"model": "~ age + past + (1|district)", "areas": areas, "draws": 300}
    methods["informed"] = eh.Candidate("mrp", informed)
    found = eh.compare(
        LAND.poll, CELLS, None, "red", methods=methods, cross_validate="district", folds=5
    )
    errors = dict(found.validation.filter(score="area_error")["method", "estimate"].rows())
    assert errors["true"] == pytest.approx(errors["flat"], rel=0.15)
    assert errors["informed"] < errors["true"] / 2


@pytest.mark.parametrize("apart", [{"within": "age"}, {"wave": "week"}])
def test_groups_with_their_own_models_score_every_respondent(apart):
    fit = LAND.fit("gp", on="district", **apart)
    scores = fit.cross_validate("red", folds=3)
    assert scores["n"].to_list() == [1500, 1500]
    assert -0.7 < scores["estimate"][0] < -0.55


def test_respondents_count_as_far_as_they_are_likely_to_vote():
    poll = LAND.poll.with_columns(likely=0.02 + 0.98 * pl.col("red"))
    fit = LAND.fit(options={"draws": 200}, on="age", poll=poll, multiply_by="likely")
    share = np.average(poll["red"], weights=poll["likely"])
    error = fit.cross_validate("red", folds=3).filter(score="squared_error")["estimate"].item()
    assert error == pytest.approx(share * (1 - share), rel=0.05)


def test_an_answer_that_one_respondent_gave_leaves_the_score_finite():
    poll = LAND.poll.head(200).with_columns(rare=(pl.int_range(200) == 9).cast(int))
    scores = LAND.fit("gp", on="age", poll=poll).cross_validate("rare", folds=3)
    assert -0.06 < scores["estimate"][0] < -np.log(400) / 200


@pytest.mark.parametrize("method", ["rake", "auto", "doubly-robust"])
def test_what_is_not_one_model_says_so(method):
    with pytest.raises(eh.UsageError, match="needs one model"):
        LAND.fit(method, on="age").cross_validate("red")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"folds": 5}, "needs cross_validate"),
        ({"cross_validate": "respondent", "folds": 1}, "folds cannot be 1"),
        ({"cross_validate": "region"}, "no column 'region'"),
        ({"cross_validate": "week"}, "2 units to hold out"),
        ({"cross_validate": "respondent", "methods": "rake"}, "needs one model"),
        ({"methods": "a=gp,a=rake"}, "Two methods have the label a"),
        ({"methods": "=gp"}, "LABEL=METHOD"),
    ],
)
def test_a_wrong_call_is_refused(keywords, message):
    with pytest.raises(eh.EvenhandError, match=message):
        eh.compare(LAND.poll, CELLS, "age", "red", **{"methods": "gp", **keywords})


def test_a_pseudo_likelihood_does_not_reach_arviz():
    fit = LAND.fit("gp", on="age", poll=eh.Sample(LAND.poll, base_weight="week"))
    with pytest.raises(eh.UsageError, match="under a design"):
        fit.to_arviz("red", log_likelihood=True)


@pytest.mark.slow
def test_labelled_formulas_on_the_command_line_and_in_a_job(run, tmp_path):
    LAND.poll.write_csv("poll.csv")
    LAND.cells.write_csv("cells.csv")
    sides = ["poll.csv", "-p", "cells.csv", "--population-count", "n", "--on", "age", "-y", "red"]
    models = ["-m", "a=mrp,b=mrp,rake", "--set", "b.model=~ age + (1|district)"]
    folds = ["--cross-validate", "respondent", "--folds", 2]
    saving = ["-o", "a.csv", "--report", "page.html", "--save-job", "job.toml"]
    first = run("compare", *sides, *models, *folds, *saving)
    assert "No scores for rake" in first.stderr
    assert "red: held-out log score" in (tmp_path / "page.html").read_text()
    table = pl.read_csv("a.csv")
    assert table["log_score"].is_null().to_list() == [False, False, True]
    assert table["unscored"].is_null().to_list() == [True, True, False]
    assert run("run", "job.toml", "-o", "b.csv").exit_code == 0
    assert_frame_equal(table.drop("seconds"), pl.read_csv("b.csv").drop("seconds"))
