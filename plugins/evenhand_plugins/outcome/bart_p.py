from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from evenhand.plugin import (
    Category,
    Context,
    DataError,
    Floats,
    Integers,
    Outcome,
    Predictor,
    Problem,
    PropensityModel,
    Rows,
    UsageError,
    option,
    part,
)
from evenhand.toolkit import Totals, fit_propensity, matching_name, pseudo_likelihood, split_names
from evenhand_plugins.numerics.odds import log_odds
from evenhand_plugins.outcome.bart import Bart, SoftBart
from evenhand_plugins.outcome.wrapping import Wrapper

PROPENSITY = "(propensity)"


class BartP(Bart):
    """As bart, with the chance of being in the sample as one more covariate, on the logit scale.

    That protects against leaving out of the outcome model a variable that drives selection. Chen
    (2024).
    """

    name = "bart-p"
    described_as = "Bayesian trees with a propensity score, averaged over the population"

    propensity_model: PropensityModel = part("bart", "The model of who is in the sample.")
    propensity_on: str | tuple[str, ...] = option((), "Its variables, if not those of --on.")
    propensity_column: str | None = option(
        None,
        "A column, on both sides, that already holds the propensity.",
    )

    def without(self, variable: str, problem: Problem, context: Context) -> Self:
        names = split_names(self.propensity_on)
        kept = tuple(name for name in names if not matching_name(name, [variable]))
        return replace(super().without(variable, problem, context), propensity_on=kept)

    def other_variables(self) -> Sequence[str]:
        if not self.propensity_column:
            return split_names(self.propensity_on)
        if self.propensity_on:
            raise UsageError("Give propensity_on or propensity_column, not both.")
        return [self.propensity_column]

    def fit(self, problem: Problem, outcome: Outcome, context: Context) -> Predictor:
        likelihood = pseudo_likelihood(problem)
        names = tuple(map(problem.spelling, self.other_variables()))
        if self.propensity_column:
            score = _given_score(problem, names[0])
        else:
            names = names or problem.names
            score = fit_propensity(self.propensity_model, problem, names, context).score

        def with_score(rows: Rows) -> Rows:
            return rows.only(problem.names).with_quantity(PROPENSITY, score(rows))

        trees = self.fit_rows(with_score(problem.sample), outcome, likelihood, context)
        return Augmented(trees, with_score)


class SoftBartP(BartP):
    """As sbart, with the chance of being in the sample as one more covariate, on the logit scale.

    Chen (2024).
    """

    name = "sbart-p"
    described_as = "soft Bayesian trees with a propensity score, averaged over the population"
    soft = True

    trees: int = option(SoftBart().trees, "The number of trees.", ge=1, le=1000)


def _given_score(problem: Problem, name: str) -> Callable[[Rows], Floats]:
    variable = problem.variables[name]

    def score(rows: Rows) -> Floats:
        try:
            chances = (
                np.array(variable.levels, dtype=float)[rows[name]]
                if isinstance(variable, Category)
                else rows[name]
            )
        except ValueError:
            chances = np.array([np.nan])
        if not ((chances >= 0) & (chances <= 1)).all():
            raise DataError(f"{name} must hold a chance from 0 to 1 in every row.", variable=name)
        return log_odds(chances)

    return score


class Augmented(Wrapper):
    """A predictor whose rows first gain a column."""

    def __init__(self, inner: Predictor, augment: Callable[[Rows], Rows]) -> None:
        super().__init__(inner)
        self._augment = augment

    def predict(self, rows: Rows) -> Any:
        return self._inner.predict(self._augment(rows))

    def totals(self, rows: Rows, edges: Integers) -> Totals:
        return self._inner.totals(self._augment(rows), edges)

    def longer(self) -> Predictor:
        return Augmented(self._inner.longer(), self._augment)
