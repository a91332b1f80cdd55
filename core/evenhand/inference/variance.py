"""The two kinds of variance of a statistic of the weights: linearised, and from replicates."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from evenhand.arrays import Floats
from evenhand.data.problem import Problem
from evenhand.inference.resampling import Resampling
from evenhand.inference.statistics import Statistic
from evenhand.reference import survey_reference


class Variance(Protocol):
    @property
    def freedom(self) -> float:
        """A ceiling on the degrees of freedom, besides that of the sample's own design."""

    def standard_errors(self, statistic: Statistic) -> Floats: ...


@dataclass(frozen=True)
class Linearisation:
    problem: Problem
    weights: Floats
    residuals: Callable[[Floats], Floats]
    reference_variance: Callable[[Floats], float] | None = None

    @property
    def freedom(self) -> float:
        survey = survey_reference(self.problem) if self.reference_variance else None
        return survey.design.freedom if survey and survey.design else math.inf

    def standard_errors(self, statistic: Statistic) -> Floats:
        self.problem.design.require_two_units()
        return np.sqrt([self._variance(values) for values in statistic.influences(self.weights)])

    def _variance(self, values: Floats) -> float:
        weights, residuals = self.weights, self.residuals(values)
        from_reference = self.reference_variance(values) if self.reference_variance else 0.0
        if self.problem.is_part_of_frame:
            # Each respondent is one unit of the frame, and stands for w - 1 others that were not seen.
            return float((weights * (weights - 1)).clip(min=0) @ residuals**2) + from_reference
        return self.problem.design.variance_of_total(weights * residuals) + from_reference


@dataclass(frozen=True)
class Replication:
    """`replicates` has a row of weights for each replicate."""

    weights: Floats
    replicates: Floats
    resampling: Resampling

    @property
    def freedom(self) -> float:
        return self.resampling.freedom

    def standard_errors(self, statistic: Statistic) -> Floats:
        return self.resampling.standard_errors(statistic.at(self.weights), statistic.at_each(self.replicates))
