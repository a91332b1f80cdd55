import math
from typing import Literal

import numpy as np

from evenhand.plugin import (
    Context,
    Need,
    Problem,
    Term,
    UsageError,
    Weighter,
    Weights,
    features_of,
    option,
    targets_for,
)
from evenhand.toolkit import Feature, listing, parse_terms, percent, usage
from evenhand_plugins.calibration.solving import meet, meet_in_turn
from evenhand_plugins.numerics.distances import Distance, Linear, Logit, Raking

DISTANCES: dict[str, type[Distance]] = {"raking": Raking, "linear": Linear, "logit": Logit}


class Calibrate(Weighter):
    """Meet the margins of categories and the totals of quantities.

    A cross with a quantity (sex:age, age:age) targets the total of the product. Deville and Sarndal
    (1992); Bradley and Nichols (2022), appendix B.2.
    """

    name = "calibrate"
    described_as = "calibration to population totals"
    needs = Need.MARGINS
    honours_bounds = True
    honours_base_weights = True
    honours_households = True

    distance: Literal["raking", "linear", "logit"] = option(
        "raking",
        "raking is entropy balancing; linear is the regression estimator; logit needs --bounds.",
    )
    squares: bool = option(
        False,
        "Also meet the total of each quantity's square, and so its variance.",
    )
    penalty: float = option(
        0.0,
        "Relax targets (ridge): n respondents close n / (n + penalty) of their gap.",
        ge=0,
    )
    relax: str | tuple[str, ...] = option(
        (),
        "The terms that the penalty applies to; all, if unset.",
    )
    pool: float = option(
        0.0,
        "Pool levels below this share of either side with the largest. The paper has 0.02.",
        ge=0,
        lt=1,
    )
    stages: Literal[1, 2] = option(
        1,
        "With 2, meet the smaller half of the levels first and then only the rest, as the paper "
        "does.",
    )

    def weigh(self, problem: Problem, context: Context) -> Weights:
        bounds = problem.settings.bounds
        if self.distance == "logit" and (bounds is None or bounds[1] == math.inf):
            raise UsageError(
                "The logit distance needs finite bounds.",
                f"Add them, as in {usage('bounds', (0.3, 3))}.",
            )
        squares = [(name, name) for name in problem.quantities() if self.squares]
        terms = list(dict.fromkeys([*problem.terms, *squares]))
        relaxed = self._relaxed(problem, terms)
        if self.pool or self.stages == 2:
            if self.penalty or (bounds and self.stages == 2):
                raise UsageError(
                    "pool and stages go with no penalty, and two stages with no bounds.",
                )
            stages = papers_stages(problem, terms, self.pool, self.stages, context)
            return meet_in_turn(problem, stages, DISTANCES[self.distance], context)
        exact = [term for term in terms if term not in relaxed]
        targets = targets_for(problem, exact, context.note, relaxed=relaxed, penalty=self.penalty)
        return meet(targets, DISTANCES[self.distance], context)

    def _relaxed(self, problem: Problem, terms: list[Term]) -> list[Term]:
        named = [sorted(map(problem.spelling, term)) for term in parse_terms(self.relax)]
        if named and not self.penalty:
            raise UsageError(
                "relax needs a penalty.",
                f"Add one, as in {usage('options', {'penalty': 10})}.",
            )
        unknown = [term for term in named if term not in map(sorted, terms)]
        if unknown:
            name = ":".join(unknown[0])
            raise UsageError(f"relax names {name}, which is not a term of {usage('on')}.")
        if not self.penalty:
            return []
        return [term for term in terms if not named or sorted(term) in named]


def papers_stages(
    problem: Problem,
    terms: list[Term],
    pool: float,
    stages: int,
    context: Context,
) -> list[list[Feature]]:
    """Indicators of all but each margin's largest level and those pooled; then the quantities."""
    sized: list[tuple[float, Feature]] = []
    for cells in problem.population.cells([term for term in terms if not problem.quantities(term)]):
        shares = cells.counts / cells.counts.sum()
        rows = cells.rows
        features = [
            Feature(cells.term, tuple(int(rows[name][cell]) for name in cells.term))
            for cell in range(len(cells))
        ]
        in_sample = [
            np.average(feature.of(problem.sample), weights=problem.base_weights)
            for feature in features
        ]
        small = np.minimum(shares, in_sample) < pool
        if small.any():
            pooled = listing(map(cells.label, cells.keys[small]))
            context.note(
                f"Pooled {cells.name} {pooled} ({percent(shares[small].sum())} of units) with the "
                "largest level.",
            )
        sized += [
            (shares[cell], features[cell])
            for cell in np.flatnonzero(~small)
            if cell != shares.argmax()
        ]
    ordered = [feature for _, feature in sorted(sized, key=lambda pair: pair[0])]
    quantities = [
        feature
        for term in filter(problem.quantities, terms)
        for feature in features_of(term, problem.variables)
    ]
    if stages == 1:
        return [ordered + quantities]
    half = len(ordered) // 2
    return [ordered[:half], ordered[half:] + quantities]
