from evenhand.plugin import Context, Problem, Weighter, Weights


class Unadjusted(Weighter):
    """The base weights as they are, or equal weights: the sample's own answer."""

    name = "none"

    def weigh(self, problem: Problem, context: Context) -> Weights:
        return Weights(problem.base_weights, residuals=lambda values: values, reference_variance=lambda values: 0.0)
