"""Errors where the adjustment has so many coefficients that it fits respondents' own noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evenhand.arrays import Flags, Floats, Integers
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem

# Below these the loss is slight, and errors stay those of R's survey.
_HIGH_MEAN = 0.1
_HIGH_SHARE_OF_VARIANCE = 0.2
_NEGLIGIBLE_MEAN = 0.002
_ALONE = 1 - 1e-4
_LEAST_UNSAMPLED = 1e-6  # Not 0, since all of a group may have answered.


class Leverage(NamedTuple):
    """`of_rows` gives the share of each row's variance that its residual hides.

    In least squares that is its pull on its own fitted value, and those add up to at most
    `coefficients`. Errors allow for high leverage, and for any if `always`.
    """

    coefficients: int
    of_rows: Callable[[], Floats]
    always: bool = False


class Allowance(NamedTuple):
    """For each domain, what multiplies its error, and a ceiling on its degrees of freedom."""

    factors: Floats
    freedom: Floats

    @classmethod
    def none(cls, domains: int) -> Allowance:
        return cls(np.ones(domains), np.full(domains, np.inf))


@dataclass(frozen=True)
class HighLeverage:
    """A row of leverage h shows 1 - h of its variance.

    What the rows of a domain hide is taken to be like the rest.

    So a respondent who is alone in a level, and shows nothing, gets the others' pooled variance.
    """

    leverages: Floats
    weights: Floats

    def allowance(self, rows: Flags, domain_of_row: Integers, domains: int) -> Allowance:
        """The degrees of freedom are Satterthwaite's."""
        squares = np.square(self.weights / self.weights.mean()) * rows
        shown = squares * (1 - self.leverages)
        in_all, seen, spread = (
            np.bincount(domain_of_row, part, domains) for part in (squares, shown, shown * squares)
        )
        seen = np.where(seen > 0, seen, np.nan)
        return Allowance(np.sqrt(in_all / seen), np.nan_to_num(seen**2 / spread))

    def overall(self, rows: Flags) -> Allowance:
        return self.allowance(rows, np.zeros(len(rows), dtype=np.intp), 1)


def high_leverage(
    leverage: Leverage | None,
    weights: Floats,
    problem: Problem,
    context: Context,
) -> HighLeverage | None:
    """The jackknife needs no allowance: a row left out has no pull on its own fitted value."""
    if leverage is None or problem.settings.variance == "jackknife" or problem.design.is_jackknife:
        return None
    weights = _parts_in_error(weights, problem)
    always = leverage.always and leverage.coefficients > _NEGLIGIBLE_MEAN * len(weights)
    if not (always or _may_be_high(leverage.coefficients, weights)):
        return None
    leverages = leverage.of_rows().clip(0, 1)
    leverages[leverages > _ALONE] = 1
    if leverage.always:
        return HighLeverage(leverages, weights)
    hidden = np.average(leverages, weights=weights**2)
    if leverages[weights != 0].mean() <= _HIGH_MEAN and hidden <= _HIGH_SHARE_OF_VARIANCE:
        return None
    context.note(
        f"Some levels have so few respondents that the adjustment hides {hidden:.0%} of the "
        "variance. The errors allow for that leverage, and so are larger than those of R's "
        "survey.",
    )
    return HighLeverage(leverages, weights)


def _parts_in_error(weights: Floats, problem: Problem) -> Floats:
    """In a linked frame, a respondent adds w(w - 1) times its variance, not w squared."""
    if not problem.is_part_of_frame:
        return weights
    return np.sqrt(np.maximum(weights * (weights - 1), _LEAST_UNSAMPLED * weights**2))


def _may_be_high(coefficients: int, weights: Floats) -> bool:
    """At worst, all the leverage lies on the largest weights."""
    if coefficients > _HIGH_MEAN * np.count_nonzero(weights):
        return True
    squares = np.square(weights)
    limit = _HIGH_SHARE_OF_VARIANCE * squares.sum()
    if coefficients * squares.max() <= limit:
        return False
    return bool(np.partition(squares, -coefficients)[-coefficients:].sum() > limit)
