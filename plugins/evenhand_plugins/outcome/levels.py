"""An outcome with levels as a sequence of yes-or-no outcomes: this level, or a later one?"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evenhand.plugin import Integers, Outcome, Predictor, Rows
from evenhand.toolkit import Parameter, PseudoLikelihood
from evenhand_plugins.outcome.wrapping import Wrapper


def model_levels(
    rows: Rows,
    outcome: Outcome,
    likelihood: PseudoLikelihood | None,
    fit: Callable[[Rows, Outcome, PseudoLikelihood | None], Predictor],
) -> Predictor:
    """`fit` need only handle numbers and 0/1 outcomes. It is given its rows' part of a design."""
    if outcome.levels is None:
        return fit(rows, outcome, likelihood)
    counts = np.bincount(outcome.values.astype(np.intp), minlength=len(outcome.levels))
    # The rarest first, so that every model has the commonest level among its noes.
    order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
    steps = []
    left = np.ones(len(rows), dtype=bool)
    for level in order[:-1]:
        chosen = outcome.values == level
        yes_or_no = Outcome(f"{outcome.name} {outcome.levels[level]}", chosen[left].astype(float))
        steps.append(fit(rows.take(left), yes_or_no, likelihood and likelihood.take(left)))
        left &= ~chosen
    return Sequential(steps, order, len(counts))


class Sequential(Wrapper):
    def __init__(self, steps: Sequence[Predictor], order: Integers, parts: int) -> None:
        super().__init__(steps[0])
        self._steps = steps
        self._order = order
        self.parts = parts

    def predict(self, rows: Rows) -> Any:
        shares = np.zeros((self.parts, self.draws, len(rows)), np.float32)
        left = shares[self._order[-1]]
        left += 1
        for level, step in zip(self._order, self._steps, strict=False):
            left -= np.multiply(left, step.predict(rows)[0], out=shares[level])
        return shares

    def parameters(self) -> dict[str, Parameter]:
        return {
            f"{name} (level {level + 1})": parameter
            for level, step in zip(self._order, self._steps, strict=False)
            for name, parameter in step.parameters().items()
        }

    def longer(self) -> Predictor:
        return Sequential([step.longer() for step in self._steps], self._order, self.parts)
