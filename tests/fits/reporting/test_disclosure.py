"""What the report says was done, and the rule of three."""

import html

import numpy as np
import polars as pl
import pytest

import evenhand as eh

SECRET = ("987,6", "9876", "9.877e+05")


def staff(heads=1, top="board"):
    """The first rows are a team of their own, with a pay that stands out."""
    random = np.random.default_rng(0)
    rows = np.arange(120)
    return pl.DataFrame(
        {
            "team": np.where(rows < heads, top, np.where(rows % 3, "office", "shop")),
            "sex": np.where(rows % 2, "f", "m"),
            "wave": np.where(rows < 60, "early", "late"),
            "age": 20.0 + rows % 30,
            "w": random.uniform(1, 2, 120),
            "pay": np.where(rows < heads, 987_654.0, random.normal(30_000, 3000, 120).round()),
        },
    )


@pytest.fixture
def page(tmp_path):
    def written(result):
        result.report(tmp_path / "r.html")
        return html.unescape((tmp_path / "r.html").read_text())

    return written


def leaks(text):
    return any(spelling in text for spelling in SECRET)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["rake", "sklearn"])
@pytest.mark.parametrize("heads", [1, 2, 3])
def test_a_group_is_shown_from_three_respondents(page, method, heads):
    fit = eh.adjust(staff(heads), pl.concat([staff(heads)] * 9), "sex", method)
    board = fit.estimate("pay", "team")["estimate"][0]
    assert (f"{board:,.0f}" in page(fit)) == (heads == 3)


@pytest.mark.slow
def test_a_model_still_shows_a_group_without_respondents(page):
    fit = eh.adjust(staff(0), pl.concat([staff(3)] * 9), "sex", "sklearn")
    board = fit.estimate("pay", "team").row(0, named=True)
    assert board["n"] == 0
    assert f"{board['estimate']:,.0f}" in page(fit)


@pytest.mark.parametrize("heads", [1, 2, 3])
@pytest.mark.parametrize(("top", "hidden"), [("board", {0, 1, 2}), ("top", {2})])
def test_coefficients_that_single_out_a_few_are_withheld(page, heads, top, hidden):
    fit = eh.adjust(staff(heads, top), method="none")
    table = fit.regress("pay ~ team + age")
    text = page(fit)
    shown = [f">{value:,.0f}<" in text or f">{value:.4g}<" in text for value in table["estimate"]]
    assert shown == [heads == 3 or place not in hidden for place in range(4)]


def test_a_quantile_at_the_very_top_is_withheld_and_the_median_is_not(page):
    fit = eh.adjust(staff(), method="none")
    assert fit.estimate("pay", "wave", "quantile:0.999")["estimate"][0] == 987_654
    fit.estimate("pay", "wave", "quantile:0.95")
    median = fit.estimate("pay", stat="quantile:0.5")["estimate"][0]
    text = page(fit)
    assert not leaks(text)
    assert f"{median:,.0f}" in text


@pytest.mark.parametrize("within", [None, "wave"])
def test_a_range_keeps_only_the_ends_that_several_share(page, within):
    richer = staff().with_columns(pay=pl.col("pay") * 1.01)
    population = pl.concat([staff().slice(1)] * 9 + [richer.head(1)] * 12)
    text = page(eh.adjust(staff(), population, "pay,age", "calibrate", within=within))
    assert not leaks(text)
    assert "(withheld)" in text
    assert within or "20 to 49" in text


@pytest.mark.slow
def test_a_comparison_hides_small_groups_and_the_range_in_a_failure(page):
    population = pl.concat([staff()] * 3 + [staff().with_columns(pay=pl.lit(9e6))])
    found = eh.compare(staff(), population, "pay", "age", methods="none,calibrate")
    assert leaks(" ".join(found.warnings))
    assert not leaks(page(found))
    assert not leaks(
        page(eh.compare(staff(), population, "sex", "pay", "team", methods="sklearn,rake")),
    )


def test_an_outcome_that_two_answered_shows_in_no_diagnostic(page):
    sample = staff().with_columns(bonus=pl.Series([987_653.0, 987_655.0] + [None] * 118))
    fit = eh.adjust(sample, pl.concat([staff()] * 9), "sex", benchmark={"bonus": 5})
    assert leaks(str(fit.estimate("bonus")["estimate"][0]))
    assert not leaks(page(fit))


def test_the_balance_of_a_group_of_one_shows_no_mean(page):
    population = staff(9).with_columns(pay=pl.col("pay").clip(upper_bound=500_000))
    assert not leaks(page(eh.adjust(staff(), population, "pay", "none", within="team")))


@pytest.mark.parametrize(
    ("base_weight", "method", "within", "said"),
    [
        (None, "none", None, "not adjusted."),
        ("w", "none", None, "weighted by the base weights in w."),
        ("w", "rake", None, "weighted by the base weights in w, then adjusted by rake on sex."),
        (None, "rake", "wave", "adjusted by rake on sex within each wave."),
        (None, "none", "wave", "scaled to the size of each wave."),
    ],
)
def test_it_says_what_was_done(page, base_weight, method, within, said):
    fit = eh.adjust(
        eh.Sample(staff(), base_weight=base_weight),
        staff(),
        "sex",
        method,
        within=within,
    )
    assert f"From 120 respondents, {said}" in page(fit)


def test_its_python_code_reruns_a_fit_within_groups(page, tmp_path):
    staff().slice(7).write_csv(sample := str(tmp_path / "s.csv"))
    staff().write_csv(population := str(tmp_path / "p.csv"))
    fit = eh.adjust(sample, population, "sex", within="wave", within_shares={"early": 1, "late": 3})
    names = {"eh": eh}
    exec(page(fit).rpartition("<pre>")[2].partition("</pre>")[0], names)
    assert names["result"].weights == pytest.approx(fit.weights)


@pytest.mark.parametrize("deaths", [2, 3])
def test_a_regression_on_one_or_two_events_is_withheld(page, deaths):
    rows = pl.int_range(120)
    fit = eh.adjust(staff().with_columns(died=rows.is_between(4, 3 + deaths)), method="none")
    slope = fit.regress("Surv(w, died) ~ age", "cox")["estimate"][0]
    assert (f">{slope:.4g}<" in page(fit)) == (deaths == 3)
