"""The even mixture of several models' posteriors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Floats
from evenhand.inference.models.answers import Posterior, Question
from evenhand.inference.models.convergence import Mixing
from evenhand.inference.models.predictors import Predictor
from evenhand.inference.table import Summary
from evenhand.spec.variables import Rows


@dataclass(frozen=True)
class Mixture(Posterior):
    """Its spread includes the members' disagreement, which is no failure to converge."""

    members: Sequence[Posterior] = ()

    @property
    def mixing(self) -> Mixing:
        return Mixing.worst_of(member.mixing for member in self.members)

    @property
    def is_pooled(self) -> bool:
        return any(member.is_pooled for member in self.members)

    def converged(self, what: str) -> Posterior:
        members = [member.converged(what) for member in self.members]
        return replace(mixture(members), sizes=self.sizes)

    def summaries(self, question: Question, confidence: float) -> list[Summary]:
        """The estimate is the members' average, since the median of two humps leaps about."""
        of_members = [member.summaries(question, confidence) for member in self.members]
        estimates = np.mean([[part.estimate for part in own] for own in of_members], axis=0)
        return [
            part._replace(estimate=estimate.clip(part.lower, part.upper))
            for part, estimate in zip(
                super().summaries(question, confidence), estimates, strict=True
            )
        ]


def mixture(members: Sequence[Posterior]) -> Posterior:
    """Answers to one question, each counting alike however many chains and draws it has."""
    predictors = [member.predictor for member in members if member.predictor]
    return Mixture(
        _in_turn(_spread_apart([member.draws for member in members])),
        predictor=_MixedPredictor(predictors) if len(predictors) == len(members) else None,
        sizes=members[0].sizes,
        members=tuple(members),
    )


def _spread_apart(members: Sequence[Floats]) -> list[Floats]:
    """A few models show only part of the doubt about which is right.

    Their means move apart until they add Rubin's (1 + 1/m) x the variance between m of them. No
    draw leaves the range of them all, so shares stay shares.
    """
    count = len(members)
    means = [own.mean(axis=(-2, -1), keepdims=True) for own in members]
    least = np.min([own.min(axis=(-2, -1), keepdims=True) for own in members], axis=0)
    most = np.max([own.max(axis=(-2, -1), keepdims=True) for own in members], axis=0)
    growth = np.sqrt((count + 1) / max(count - 1, 1)) - 1
    return [
        (own + growth * (mean - np.mean(means, axis=0))).clip(least, most)
        for own, mean in zip(members, means, strict=True)
    ]


def _in_turn(members: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Each is ... x chains x draws, and is thinned to the shortest.

    Every chain takes its draws from the members in turn, so that chains agree where each member's
    do.
    """
    chains = min(own.shape[-2] for own in members)
    count = min(own.shape[-2] * own.shape[-1] for own in members) // chains * chains
    thinned = []
    for own in members:
        flat = own.reshape(*own.shape[:-2], -1)
        thinned.append(flat[..., np.arange(count) * flat.shape[-1] // count])
    return np.stack(thinned, axis=-1).reshape(*members[0].shape[:-2], chains, -1)


class _MixedPredictor(Predictor):
    """For diagnostics. A member's parameters say nothing of the others' draws, so it has none."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self._members = members
        self.parts = members[0].parts
        layout = _in_turn([np.empty((own.chains, own.draws // own.chains)) for own in members])
        self.chains = len(layout)
        self.draws = layout.size

    def predict(self, rows: Rows) -> NDArray[np.floating[Any]]:
        by_chain = [
            own.predict(rows).transpose(0, 2, 1).reshape(self.parts, len(rows), own.chains, -1)
            for own in self._members
        ]
        return _in_turn(by_chain).reshape(self.parts, len(rows), -1).transpose(0, 2, 1)

    def mean(self, rows: Rows) -> Floats:
        return np.asarray(np.mean([own.mean(rows) for own in self._members], axis=0))
