"""A net, a lead or a scale's mean under a model, made to agree with the levels beside it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.arrays import Floats
from evenhand.inference.models.answers import Approximation, Posterior, Question, Run
from evenhand.inference.table import Summary


@dataclass(frozen=True)
class _Centred(Posterior):
    """Its `estimate` is given, since the median of a sum is not the sum of the medians."""

    estimate: Floats = field(kw_only=True)

    def summaries(self, question: Question, confidence: float) -> list[Summary]:
        (found,) = super().summaries(question, confidence)
        return [found._replace(estimate=self.estimate)]


def scored_run(levels: Run, scores: Floats, own_model: Callable[[], Run]) -> Run:
    """From the draws of the levels' shares. Without draws, the error is that of its own model."""
    answer = levels.answer
    shares = np.array([own.estimate for own in answer.summaries(levels.question, 0.95)])
    estimate = _mean_score(shares, scores)
    if isinstance(answer, Approximation):
        own = own_model()
        assert isinstance(own.answer, Approximation)
        return Run(own.question, replace(own.answer, estimates=estimate[None]))
    outcome = levels.question.outcome
    values = scores[outcome.values.astype(np.intp)]
    question = replace(levels.question, outcome=replace(outcome, values=values, levels=None))
    draws = _mean_score(answer.draws, scores)[None]
    return Run(question, _Centred(draws, sizes=answer.sizes, units=answer.units, estimate=estimate))


def _mean_score(shares: Floats, scores: Floats) -> Floats:
    """`shares` has the levels along its first axis. Those without a score are left out."""
    has_score = ~np.isnan(scores)
    scored = shares[has_score]
    return np.asarray(np.tensordot(scores[has_score], scored, 1) / scored.sum(axis=0))
