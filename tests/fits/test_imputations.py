"""Stacked imputations are each adjusted by itself, and pooled as R's mitools pools them."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from scipy import special, stats

import evenhand as eh
from evenhand.fits.imputations.rubin import pool, pool_tests
from evenhand.inference.table import Summary
from places import ROOT

PARITY = json.loads((ROOT / "tests/fixtures/imputation_parity.json").read_text())
STACK = pl.DataFrame(PARITY["stack"], strict=False)
R = {name: {key: np.array(own[key]) for key in own} for name, own in PARITY["results"].items()}
CELLS = eh.Population(pl.DataFrame({"sex": ["f", "m"], "n": [3200, 2800]}), count="n")
DESIGN = {"base_weight": "w", "strata": "stratum", "cluster": "cluster", "id": "id"}


def pooled(stack=STACK, name="imp", **options):
    return eh.adjust(eh.Sample(stack, imputation_id=name, **DESIGN), CELLS, "sex", **options)


def each(stack=STACK, **options):
    copies = stack.partition_by("imp")
    return [eh.adjust(eh.Sample(copy, **DESIGN), CELLS, "sex", **options) for copy in copies]


def changed(column, value, *rows):
    return STACK.with_columns(pl.when(*rows).then(pl.lit(value)).otherwise(column).alias(column))


@pytest.fixture(scope="module")
def fit():
    return pooled()


@pytest.mark.parametrize(
    ("name", "ask"),
    [
        ("mean", lambda fit: fit.estimate("y")),
        ("share", lambda fit: fit.estimate("ill")),
        ("total", lambda fit: fit.estimate("y", stat="total")),
        ("groups", lambda fit: fit.estimate("y", "arm")),
        ("difference", lambda fit: fit.differences("y", "arm").rename({"difference": "estimate"})),
        ("linear", lambda fit: fit.regress("y ~ x + arm")),
        ("logistic", lambda fit: fit.regress("ill ~ x", "binomial")),
    ],
)
def test_estimates_and_errors_match_mitools(fit, name, ask):
    table = ask(fit)
    assert table["estimate"].to_numpy() == pytest.approx(R[name]["estimate"], rel=1e-6)
    assert table["se"].to_numpy() == pytest.approx(R[name]["se"], rel=1e-6)


def test_intervals_have_the_degrees_of_freedom_of_mitools(fit):
    reach = {name: stats.t.ppf(0.975, own["df"]) * own["se"] for name, own in R.items()}
    assert fit.estimate("y")["upper"][0] == pytest.approx(R["mean"]["estimate"] + reach["mean"])
    linear = fit.regress("y ~ x + arm")
    assert (linear["upper"] - linear["estimate"]).to_numpy() == pytest.approx(reach["linear"])
    scores = np.abs(R["linear"]["estimate"]) / R["linear"]["se"]
    assert linear["p_value"].to_numpy() == pytest.approx(2 * stats.t.sf(scores, R["linear"]["df"]))
    share = R["share"]["estimate"]
    lower = special.expit(special.logit(share) - reach["share"] / (share * (1 - share)))
    assert fit.estimate("ill")["lower"].to_numpy() == pytest.approx(lower)


def test_ratios_are_pooled_as_logarithms(fit):
    ratios = fit.ratios("y", "arm")
    assert np.log(ratios["ratio"].to_numpy()) == pytest.approx(R["log_ratio"]["estimate"])
    assert (ratios["se"] / ratios["ratio"]).to_numpy() == pytest.approx(R["log_ratio"]["se"])
    odds = fit.regress("ill ~ x", "binomial", ratios=True)
    assert odds["ratio"].to_list() == [None, pytest.approx(np.exp(R["logistic"]["estimate"][1]))]
    assert odds["ratio_lower"][1] == pytest.approx(np.exp(odds["lower"][1]))


def test_a_crosstab_has_the_pooled_differences(fit):
    assert fit.crosstab("y", "arm").differences["se"][-1] == pytest.approx(R["difference"]["se"][0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "ask"),
    [
        ({}, lambda fit: fit.survival("years", "ill", [3, 6], "arm", confidence=0.9)),
        ({}, lambda fit: fit.estimate("y", stat="quantile:0.5", where="x > -1")),
        ({"variance": "jackknife"}, lambda fit: fit.estimate("y", stat="sd")),
        ({"within": "sex", "method": "none"}, lambda fit: fit.estimate("y", "sex")),
        ({"method": "doubly-robust"}, lambda fit: fit.estimate("y")),
    ],
)
def test_other_tables_follow_rubins_rules(options, ask):
    tables = [ask(own) for own in each(**options)]
    estimates, errors = (np.array([own[name] for own in tables]) for name in ("estimate", "se"))
    found = ask(pooled(**options))
    variance = np.mean(errors**2, axis=0) + 1.25 * estimates.var(axis=0, ddof=1)
    assert found.schema == tables[0].schema
    assert found["estimate"].to_numpy() == pytest.approx(estimates.mean(axis=0))
    assert found["se"].to_numpy() == pytest.approx(np.sqrt(variance))
    assert ((found["lower"] < found["estimate"]) & (found["estimate"] < found["upper"])).all()


def test_identical_imputations_give_the_tests_of_one():
    first = STACK.filter(imp=1)
    twice = pooled(pl.concat([first, first.with_columns(pl.col("imp") + 1)]))
    (once,) = each(first)
    for ask in (lambda fit: fit.test("y", "arm"), lambda fit: fit.joint_tests("y ~ x + arm")):
        assert ask(twice)["p_value"].to_numpy() == pytest.approx(ask(once)["p_value"].to_numpy())


def test_pooled_intervals_and_tests_keep_their_level():
    random = np.random.default_rng(1)
    shape = (5, 2_000, 3)
    # A fifth of the information is missing, and the imputations are proper.
    estimates = random.normal(0, 1.25**0.5, shape[1:]) + random.normal(0, 0.5, shape)
    ones = np.ones(shape)
    found = Summary(estimates, ones, estimates - 1.96, estimates + 1.96)
    summary, _, p_value = pool(found, np.inf * ones, 0.95)
    assert np.array_equal(p_value > 0.05, (summary.lower < 0) & (summary.upper > 0))
    assert np.mean(p_value < 0.05) == pytest.approx(0.05, abs=0.01)
    statistics = np.mean(estimates**2, axis=2).T
    tests = [pool_tests(own, np.full(5, 3), np.full(5, 1e6)) for own in statistics]
    assert np.mean([test.p_value < 0.05 for test in tests]) == pytest.approx(0.05, abs=0.02)


def test_each_row_gets_its_imputations_weight_in_any_order():
    expected = STACK.with_columns(expected=np.concatenate([own.weights for own in each()]))
    shuffled = expected.sample(fraction=1, shuffle=True, seed=1)
    weighted = pooled(shuffled, variance="jackknife").weighted_sample()
    assert weighted.select(shuffled.columns).equals(shuffled)
    assert weighted["adjusted_weight"].to_numpy() == pytest.approx(shuffled["expected"].to_numpy())
    assert "adjusted_weight_r40" in weighted.columns


@pytest.mark.parametrize("name", [".imp", "copy"])
def test_the_original_data_are_left_out(fit, name):
    original = changed("y", None, pl.col("id") < 9).filter(imp=1).with_columns(pl.col("imp") * 0)
    found = pooled(pl.concat([original, STACK]).rename({"imp": name}), name)
    assert found.estimate("y").equals(fit.estimate("y"))
    assert np.array_equal(found.weights, np.append(np.zeros(160), fit.weights))
    assert any("original data" in note for note in found.notes)


def test_imputations_may_be_numbered_from_0(fit):
    assert pooled(STACK.with_columns(pl.col("imp") - 1)).estimate("y").equals(fit.estimate("y"))


def test_a_condition_may_leave_out_rows_and_whole_imputations():
    found = pooled(sample_where="imp < 4 AND y > 8")
    parts = each(STACK.filter(pl.col("imp") < 4, pl.col("y") > 8))
    assert found.weights == pytest.approx(np.concatenate([own.weights for own in parts]))


def test_a_level_that_some_imputations_lack_has_no_share_there():
    stack = changed("arm", "a", pl.col("imp") == 2, pl.col("id") < 9)
    shares = pooled(stack).estimate("arm")
    assert shares["level"].to_list() == ["a", "p", "q"]
    assert shares["estimate"][0] == pytest.approx(each(stack)[1].estimate("arm")["estimate"][0] / 4)
    assert 0 <= shares["lower"][0] < shares["upper"][0] <= 1
    for ask in (lambda fit: fit.estimate("y", "arm"), lambda fit: fit.regress("y ~ arm")):
        with pytest.raises(eh.DataError, match="only some of the imputations"):
            ask(pooled(stack))
    sample = eh.Sample(stack, imputation_id="imp")
    assert not eh.check(sample, CELLS, "sex", outcomes="y", by="arm").ok


@pytest.mark.parametrize(
    ("stack", "message"),
    [
        (STACK[1:], "differ in their numbers of rows"),
        (STACK.filter(imp=2), "has 1 imputation"),
        (changed("imp", None, pl.col("id") == 3), "blank in rows 3, 163"),
        (changed("id", 999, pl.col("id") == 3, pl.col("imp") == 2), "same values of id"),
        (changed("sex", "x", pl.col("id") == 3, pl.col("imp") == 2), "In imputation 2: "),
    ],
)
def test_a_faulty_stack_is_refused(stack, message):
    with pytest.raises(eh.DataError, match=message):
        pooled(stack)


@pytest.mark.parametrize("name", [".imp", "_mi_m", "Imputation_", "imp", "implicate"])
def test_a_stack_is_not_taken_for_one_sample(name):
    stack = STACK.rename({"imp": name})
    with pytest.raises(eh.DataError, match="looks like stacked imputations"):
        eh.adjust(stack, CELLS, "sex")
    assert len(eh.adjust(stack, CELLS, "sex", sample_where=f'"{name}" = 1').weights) == 160


def test_a_column_that_is_merely_called_imp_is_no_stack():
    sample = STACK.filter(imp=1).with_columns(imp="years")
    assert len(eh.adjust(sample, CELLS, "sex").weights) == 160


def test_studies_and_the_report_use_the_pooled_results(fit, tmp_path):
    sample = eh.Sample(STACK, imputation_id="imp", **DESIGN)
    assert eh.check(sample, CELLS, "sex", outcomes="y").ok
    compared = eh.compare(sample, CELLS, "sex", "y", methods="rake")
    assert compared.table["se"][0] == pytest.approx(R["mean"]["se"][0])
    assert compared.table["effective_n"][0] < 160
    fit.estimate("y", "arm")
    fit.report(tmp_path / "report.html")
    assert "pool 4 imputations" in (tmp_path / "report.html").read_text()


def test_the_commands_read_and_write_a_stack(run, tmp_path):
    STACK.write_csv(tmp_path / "stack.csv")
    (tmp_path / "margins.csv").write_text("variable,level,count\nsex,f,3200\nsex,m,2800\n")
    given = "stack.csv --margins margins.csv --imputation-id imp --base-weight w"
    assert run("weight", *given.split(), "-o", "weighted.csv").exit_code == 0
    assert pl.read_csv(tmp_path / "weighted.csv")["adjusted_weight"].to_numpy() == pytest.approx(
        pooled().weights,
    )


def test_what_needs_one_adjustment_is_refused(fit, tmp_path):
    for ask in (
        lambda: fit.save_fit(tmp_path / "stack.fit"),
        lambda: pickle.dumps(fit),
        lambda: eh.adjust(fit, CELLS, "sex"),
    ):
        with pytest.raises(eh.UsageError, match="stacked imputations"):
            ask()


def test_compare_measures_the_weights_of_one_imputation(volunteers, population):
    copies = [volunteers.with_columns(pl.lit(number).alias(".imp")) for number in range(3)]
    stack = eh.Sample(pl.concat(copies).sort("id"), imputation_id=".imp")
    pooled, single = (
        eh.compare(sample, population, "sex,health", "bmi", methods="rake").table["design_effect"]
        for sample in (stack, volunteers)
    )
    assert pooled.item() == pytest.approx(single.item())
