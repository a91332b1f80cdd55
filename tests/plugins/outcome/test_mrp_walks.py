"""Random walks in MRP's formula."""

import itertools

import numpy as np
import polars as pl
import pytest

import evenhand as eh
from evenhand.plugin import Category
from evenhand_plugins.outcome.mrp.formula import parse_formula
from evenhand_plugins.outcome.mrp.walks import walk_structure


def steps(levels, model="rw(x)", *, is_declared=False, is_wave=False):
    """The variance of each step over the least, by the pair of levels that it links."""
    category = Category("x", tuple(levels), has_declared_order=is_declared)
    effect = parse_formula(model).effects[1]
    precision = walk_structure(effect, category, is_wave=is_wave).precision.toarray()
    links = -np.triu(precision, 1)
    return {
        frozenset([levels[first], levels[second]]): links.max() / links[first, second]
        for first, second in zip(*np.nonzero(links), strict=True)
    }


def chain(levels, gaps=None):
    pairs = map(frozenset, itertools.pairwise(levels))
    return pytest.approx(dict(zip(pairs, gaps or [1] * (len(levels) - 1), strict=True)))


@pytest.mark.parametrize(
    "levels",
    [
        ["<18", "18 to 24 years", "25-64", "65+"],
        ["Under 5 years", "5 to 9 years", "10 to 84 years", "85 years and over"],
        ["Less than $10,000", "$10,000 to $99,999", "$100k-$150k", "More than $150,000"],
        ["0", "1", "2-9", "10 or more"],
        ["1. Poor", "2. Fair", "3. Good", "10. Superb"],
        ["Wave 1", "Wave 2", "Wave 10"],
    ],
)
def test_labels_that_lead_with_numbers_are_put_in_order(levels):
    assert steps(sorted(levels)) == chain(levels)


@pytest.mark.parametrize(
    "levels",
    [
        ["High", "Low", "Middle"],
        ["1 year", "2 years", "6 months"],
        ["1 Mar", "2 Jan", "3 Feb"],
        ["01/03/2026", "02/01/2026", "03/02/2026"],
        ["18-24", "25-34", "Refused"],
        ["1.000+", "100 to 499", "500 to 999"],
    ],
)
@pytest.mark.parametrize("is_declared", [False, True])
def test_the_alphabet_is_no_order(levels, is_declared):
    with pytest.raises(eh.UsageError, match=r"rw\(x, order=FIRST,SECOND,THIRD\)"):
        steps(levels, is_declared=is_declared)


def test_a_declared_order_is_kept():
    assert steps(["Low", "Middle", "High"], is_declared=True) == chain(["Low", "Middle", "High"])
    assert steps(["52", "1", "2"], is_declared=True) == chain(["52", "1", "2"])
    assert steps(list("abc"), is_declared=True, is_wave=True) == chain("abc")


@pytest.mark.parametrize(
    ("levels", "gaps"),
    [(["-1", "1", "7"], [1, 3]), (["2026-01-30", "2026-02-06", "2026-02-20"], [1, 2])],
)
def test_a_steps_variance_is_its_gap_and_a_blank_stands_apart(levels, gaps):
    assert steps([*levels, None]) == chain(levels, gaps)


@pytest.mark.parametrize(
    "order",
    ["low, `some, not all`, High (4)", "c('Low', 'Some, not all', 'High (4)')"],
)
def test_the_formula_may_state_the_order(order):
    levels = ["Low", "Some, not all", "High (4)"]
    model = f"y ~ rw(x, order={order})"
    assert steps(sorted(levels), model) == chain(levels)
    assert parse_formula(str(parse_formula(model))) == parse_formula(model)
    with pytest.raises(eh.UsageError, match="does not so list 'Other'"):
        steps([*levels, "Other"], model)


@pytest.mark.parametrize(
    "model",
    ["rw(a + b)", "rw(a:b)", "rw()", "sex:rw(a)", "rw(a | a)", "bym2(a | b)", "(rw(a) | b)"],
)
def test_a_misused_prior_is_refused(model):
    with pytest.raises(eh.UsageError, match="cannot be read"):
        parse_formula(model)


def test_each_groups_walk_comes_with_its_level():
    assert str(parse_formula("y ~ rw(t | g)")) == "y ~ rw(t | g) + (1 | g)"
    assert str(parse_formula("y ~ g + rw(t | g)")) == "y ~ g + rw(t | g)"


CELLS = pl.DataFrame({"week": np.repeat(range(20), 2), "side": ["a", "b"] * 20, "n": 1e5})
TRUTH = np.repeat(np.linspace(-1, 1, 20), 2) * np.tile([1, -1], 20)


def fit_weeks(model, **shared):
    random = np.random.default_rng(0)
    cells = random.choice(np.flatnonzero(CELLS["week"] != 3), 2000)
    sample = CELLS[cells].with_columns(y=random.normal(TRUTH[cells]))
    population = eh.Population(CELLS, count="n")
    return eh.adjust(sample, population, "week,side", "mrp", {"model": model}, **shared)


def test_each_group_follows_its_own_walk_through_a_week_without_respondents():
    fit = fit_weeks("~ rw(week | side)", categorical="week")
    table = fit.estimate("y", "week,side")
    assert "~ rw(week | side) + (1 | side)\n" in repr(fit)
    assert np.abs(table["estimate"].to_numpy() - TRUTH).max() < 0.3


def test_a_walk_over_a_quantity_has_a_way_out():
    with pytest.raises(eh.UsageError, match=r"week is a quantity(.|\n)*categorical"):
        fit_weeks("~ rw(week)").estimate("y")
