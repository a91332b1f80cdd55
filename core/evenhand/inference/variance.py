"""Linearised variance under the sample's design."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.design import Design
from evenhand.data.problem import Problem
from evenhand.inference.statistics import Statistic


def variance_of_total(scores: Floats, design: Design) -> float:
    """Between units within strata, with replacement but for the finite population correction."""
    strata, sizes = design.stratum_of_unit, design.units_per_stratum
    totals = np.bincount(design.unit_of_row, scores, len(strata))
    deviations = totals - (np.bincount(strata, totals) / sizes)[strata]
    factors = (1 - design.fractions) * sizes / np.maximum(sizes - 1, 1)
    return float(factors @ np.bincount(strata, deviations**2))


@dataclass(frozen=True)
class Linearisation:
    problem: Problem
    weights: Floats
    residuals: Callable[[Floats], Floats]

    def standard_errors(self, statistic: Statistic) -> Floats:
        self.problem.design.require_two_units()
        return np.sqrt([self._variance(self.residuals(values)) for values in statistic.influences(self.weights)])

    def _variance(self, residuals: Floats) -> float:
        weights, design = self.weights, self.problem.design
        if self.problem.link and not design.stated and self.problem.total == self.problem.population.size:
            # Each respondent is one unit of the frame, and stands for w - 1 others that were not seen.
            return float((weights * (weights - 1)).clip(min=0) @ residuals**2)
        return variance_of_total(weights * residuals, design)
