from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from evenhand.plugin import Context, Floats, Need, Problem, Term, Weighter, Weights, option
from evenhand.toolkit import covered_share, join_cross, matching_name, parse_terms
from evenhand_plugins.calibration.solving import meet
from evenhand_plugins.numerics.distances import PositiveLinear
from evenhand_plugins.weighting.kernel.checks import require_loose_limits
from evenhand_plugins.weighting.kernel.targets import kernel_targets


class Kernel(Weighter):
    """One set of positive weights for all outcomes, with nothing to choose or cut.

    They minimise the expected squared error of a weighted mean, for an outcome drawn from a
    Gaussian process on the variables and their pairs. So margins are met nearly, not exactly.
    """

    name = "kernel"
    described_as = "kernel balancing, which trades closeness to the targets against even weights"
    needs = Need.MARGINS
    honours_bounds = True
    honours_base_weights = True
    honours_households = True

    exact: str | tuple[str, ...] = option((), "Terms to meet exactly, as in sex,age or sex:region.")

    def terms(self, given: Sequence[Term], context: Context) -> Sequence[Term]:
        return list(dict.fromkeys([*given, *parse_terms(self.exact)]))

    def without(self, variable: str, problem: Problem, context: Context) -> Self:
        exact = [
            join_cross(name for name in term if not matching_name(name, [variable]))
            for term in parse_terms(self.exact)
        ]
        return replace(
            super().without(variable, problem, context), exact=tuple(filter(None, exact))
        )

    def prepare(self, problem: Problem, context: Context) -> tuple[Weighter, Problem]:
        method, problem = super().prepare(problem, context)
        return method, problem.counting_copies()

    def weigh(self, problem: Problem, context: Context) -> Weights:
        targets, columns = kernel_targets(problem, self._exact(problem), context.note)
        weights = meet(targets, PositiveLinear, context, columns)

        def unlimited() -> Floats:
            settings = replace(problem.settings, bounds=None, trim=None)
            return self.weigh(replace(problem, settings=settings), context.quiet()).values

        is_replicate = np.ptp(problem.copies) > 1e-9
        if (problem.settings.bounds or problem.multiples) and not is_replicate:
            require_loose_limits(targets, weights.values, unlimited)
        return weights

    def covered_share(self, problem: Problem) -> float:
        singles = [(name,) for name in problem.names]
        return covered_share(problem, [*singles, *self._exact(problem)])

    def _exact(self, problem: Problem) -> list[Term]:
        return [tuple(map(problem.spelling, term)) for term in parse_terms(self.exact)]
