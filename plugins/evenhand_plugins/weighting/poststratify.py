from evenhand.plugin import Context, Need, Problem, Weighter, Weights, targets_for
from evenhand_plugins.numerics.distances import Linear
from evenhand_plugins.weighting.solving import meet


class Poststratify(Weighter):
    """Give each cell of the variables' full cross its population count.

    Bradley and Nichols (2022), appendix B.1.
    """

    name = "poststratify"
    needs = Need.CELLS
    honours_bounds = True

    def weigh(self, problem: Problem, context: Context) -> Weights:
        problem.require_categories(self.name)
        # On a single margin all distances agree, and the linear one is exact in one step.
        return meet(targets_for(problem, [problem.categories()], context.note), Linear, context)
