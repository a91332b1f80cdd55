from evenhand.context import Context
from evenhand.contracts import Weighter, Weights
from evenhand.data.problem import Problem


class Unadjusted(Weighter):
    """The sample as it stands, for the engine to show beside any method."""

    name = "unadjusted"
    honours_bounds = True

    def weigh(self, problem: Problem, context: Context) -> Weights:
        return Weights(problem.base_weights, lambda values: values, lambda _: 0.0)
