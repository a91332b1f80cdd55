import math
from typing import Literal

from evenhand.plugin import Context, Need, Problem, UsageError, Weighter, Weights, option, targets_for
from evenhand_plugins.numerics.distances import Distance, Linear, Logit, Raking
from evenhand_plugins.weighting.solving import meet

DISTANCES: dict[str, type[Distance]] = {"raking": Raking, "linear": Linear, "logit": Logit}


class Calibrate(Weighter):
    """Meet the margins of categories and the totals of quantities.

    A cross with a quantity (sex:age, age:age) targets the total of the product. Deville and Sarndal (1992);
    Bradley and Nichols (2022), appendix B.2.
    """

    name = "calibrate"
    needs = Need.MARGINS
    honours_bounds = True

    distance: Literal["raking", "linear", "logit"] = option(
        "raking", "raking is entropy balancing; linear is the regression estimator; logit needs --bounds."
    )
    squares: bool = option(False, "Also meet the total of each quantity's square, and so its variance.")

    def weigh(self, problem: Problem, context: Context) -> Weights:
        bounds = problem.settings.bounds
        if self.distance == "logit" and (bounds is None or bounds[1] == math.inf):
            raise UsageError("The logit distance needs finite bounds.", "Add them, as in --bounds 0.3,3.")
        squares = [(name, name) for name in problem.quantities() if self.squares]
        terms = list(dict.fromkeys([*problem.terms, *squares]))
        return meet(targets_for(problem, terms, context.note), DISTANCES[self.distance], context)
