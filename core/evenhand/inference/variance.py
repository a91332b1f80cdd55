"""The two kinds of variance of a statistic of the weights: linearised, and from replicates."""

import itertools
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

    def covariances(self, statistic: Statistic) -> Floats: ...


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

    def covariances(self, statistic: Statistic) -> Floats:
        influences = list(statistic.influences(self.weights))
        deviations = np.array([self._deviations(values) for values in influences])
        covariances = deviations @ deviations.T
        if of_total := self.reference_variance:
            own = [of_total(values) for values in influences]
            for first, second in itertools.combinations_with_replacement(range(len(own)), 2):
                shared = (of_total(influences[first] + influences[second]) - own[first] - own[second]) / 2
                covariances[first, second] = covariances[second, first] = covariances[first, second] + shared
        return np.asarray(covariances)

    def _variance(self, values: Floats) -> float:
        from_reference = self.reference_variance(values) if self.reference_variance else 0.0
        return float(np.square(self._deviations(values)).sum()) + from_reference

    def _deviations(self, values: Floats) -> Floats:
        weights, residuals = self.weights, self.residuals(values)
        if self.problem.is_part_of_frame:
            # Each respondent is one unit of the frame, and stands for w - 1 others that were not seen.
            return np.asarray(np.sqrt((weights * (weights - 1)).clip(min=0)) * residuals)
        return self.problem.design.deviations(weights * residuals)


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

    def covariances(self, statistic: Statistic) -> Floats:
        deviations = statistic.at_each(self.replicates) - statistic.at(self.weights)
        return np.asarray(deviations.T * self.resampling.scales @ deviations)
