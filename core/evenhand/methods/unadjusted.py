"""The weighter that leaves the base weights as they are."""

import numpy as np

from evenhand.arrays import Floats, Integers
from evenhand.inference.variance.linear_form import LinearForm
from evenhand.methods.contracts import Weighter, Weights
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.problem.reference import survey_reference


class Unadjusted(Weighter):
    """The sample as it stands, for the engine to show beside any method."""

    name = "unadjusted"
    honours_bounds = True
    honours_base_weights = True
    honours_households = True

    def weigh(self, problem: Problem, context: Context) -> Weights:
        no_deviations = (lambda _: np.zeros(0)) if survey_reference(problem) else None
        no_columns = np.zeros((len(problem.sample), 0))
        return Weights(
            problem.base_weights,
            lambda values: values,
            no_deviations,
            replicate=lambda bases: np.ones(len(bases), dtype=bool),
            projection=_NoColumns(),
            linear_form=lambda: LinearForm.of(no_columns, no_columns, np.zeros((0, 0))),
        )


class _NoColumns:
    width = 0

    def totals(self, values: Floats, groups: Integers, count: int) -> Floats:
        return np.zeros((count, 0))

    def cross_products(self, weights: Floats) -> Floats:
        return np.zeros((0, 0))

    coefficients = totals

    def fitted_deviations(self, coefficients: Floats) -> Floats:
        return np.zeros(0)
