import itertools
from bisect import bisect_left
from dataclasses import replace
from functools import cache

import numpy as np

from evenhand.plugin import Context, Need, Problem, Weighter, Weights, option, targets_for
from evenhand.toolkit import Targets, counted, usage
from evenhand_plugins.calibration.constraints import calibration_to
from evenhand_plugins.calibration.infeasibility import explain_failure
from evenhand_plugins.calibration.solving import checked_distance, meet
from evenhand_plugins.numerics.distances import Linear

_PENALTIES = (10_000, 3000, 1000, 300, 100, 30, 10, 3, 1)
_TO_COMPARE = 1e-5  # The tolerance of fits that serve only to compare penalties.


class MultilevelCalibration(Weighter):
    """Meet the margins exactly, and their interactions as far as the sample can afford.

    Ben-Michael, Feller and Hartman, Multilevel calibration weighting for survey data (arXiv
    2102.09052).
    """

    name = "multilevel"
    described_as = "multilevel calibration of margins and their interactions"
    needs = Need.CELLS
    honours_bounds = True
    honours_base_weights = True
    honours_households = True
    takes_quantities = False

    order: int = option(2, "The most variables in an interaction.", ge=2)
    penalty: float | None = option(
        None,
        "A cell of n respondents closes about n / (n + penalty) of its gap.",
        gt=0,
    )
    reduction: float = option(
        0.95,
        "With no penalty given, take the largest that gains this share of the possible balance.",
        gt=0,
        le=1,
    )

    def prepare(self, problem: Problem, context: Context) -> tuple[Weighter, Problem]:
        _, problem = super().prepare(problem, context)
        problem = problem.banded(context.note) if self.select else problem
        if self.penalty:
            return self, problem
        penalty = self._largest_sufficient_penalty(problem, context)
        context.note(
            f"Chose the penalty {penalty}, the largest that gains {self.reduction:.0%} of the "
            "possible balance.",
        )
        return replace(self, penalty=penalty), problem

    def weigh(self, problem: Problem, context: Context) -> Weights:
        targets = self._targets(problem, context)
        weights = meet(targets, _not_negative, context)
        if dropped := int((weights.values[targets.kept] == 0).sum()):
            context.note(
                f"The weight is 0 for {counted(dropped, 'respondent')}; a lower bound in "
                f"{usage('bounds')} prevents that.",
            )
        return weights

    def _targets(self, problem: Problem, context: Context) -> Targets:
        problem.require_categories(self.name)
        crosses = [
            cross
            for size in range(2, self.order + 1)
            for cross in itertools.combinations(problem.names, size)
        ]
        relaxed = [cross for cross in crosses if set(cross) not in map(set, problem.terms)]
        return targets_for(
            problem,
            problem.terms,
            context.note,
            relaxed=relaxed,
            penalty=self.penalty or 0.0,
            subsample=problem.population.subsample_for(relaxed),
        )

    def _largest_sufficient_penalty(self, problem: Problem, context: Context) -> int:
        targets = replace(self, penalty=1.0)._targets(problem, context)
        distance = checked_distance(targets, _not_negative)
        calibration = calibration_to(targets.problem, targets.listed)

        @cache
        def imbalance(penalty: int) -> float:
            penalised = replace(calibration, ridge=penalty * calibration.ridge)
            point = penalised.optimum(distance, lambda: context.progress("fitting"), _TO_COMPARE)
            if point is None:
                raise explain_failure(targets, distance, context)
            return float(np.square(penalised.ridge * point.coefficients).sum())

        def gain(penalty: int) -> float:
            return imbalance(_PENALTIES[0]) - imbalance(penalty)

        # The gain grows as the penalty falls.
        enough = self.reduction * gain(_PENALTIES[-1])
        return _PENALTIES[bisect_left(_PENALTIES, enough, hi=len(_PENALTIES) - 1, key=gain)]


def _not_negative(lower: float = 0.0, upper: float = np.inf) -> Linear:
    return Linear(lower, upper)
