"""From a model's draws to a few numbers for each row, some rows at a time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.arrays import Floats, Integers
from evenhand.fits.predictions.known_rows import KnownRows
from evenhand.inference.models.answers import Posterior, Run
from evenhand.inference.models.mixture import Mixture, mixture
from evenhand.inference.models.predictors import Predictor
from evenhand.problem.problem import Problem
from evenhand.problem.support import covered
from evenhand.spec.variables import Rows

type Draws = NDArray[Any]  # parts x draws x rows

_DRAWS_AT_ONCE = 4_000_000


class Summaries(NamedTuple):
    """As statistics x parts x rows: the mean, the standard deviation, and any interval's ends.

    `members` are those of the share of a row's units who count, which has one part.
    """

    outcome: Floats
    members: Floats


@dataclass(frozen=True)
class RowModel:
    """The `predictors` behind an estimate, which are several in a mixture.

    `modelled` has the levels of each variable by which the model splits a row.
    """

    predictors: Sequence[Predictor]
    problem: Problem
    modelled: dict[str, Integers]
    interval: float | None
    _known: KnownRows = field(default_factory=KnownRows)

    @classmethod
    def of(cls, run: Run, wave: str | None, interval: float | None) -> RowModel:
        answer = run.answer
        members = answer.members if isinstance(answer, Mixture) else [answer]
        problem = run.question.problem
        population = problem.population
        names = [name for name in population.added if name != wave]
        modelled = {name: population.cells([(name,)])[0].keys for name in names}
        predictors = [member.predictor for member in members if member.predictor]
        return cls(predictors, problem, modelled, interval)

    @property
    def statistics(self) -> Sequence[str]:
        if self.predictors[0].draws == 1:
            return ("predicted",)
        return ("predicted", "sd", "lower", "upper") if self.interval else ("predicted", "sd")

    def summarise(self, rows: Rows) -> Summaries:
        """NaN for the rows that `--unsampled drop` leaves out."""
        found = self._known.look_up(rows, self._summarise_new)
        return Summaries(found[:, :-1], found[:, -1:])

    def _summarise_new(self, rows: Rows) -> Floats:
        """The members follow the outcome's parts."""
        parts = self.predictors[0].parts
        found = np.full((len(self.statistics), parts + 1, len(rows)), np.nan)
        places = np.flatnonzero(covered(self.problem, rows).weights)
        size = max(1, _DRAWS_AT_ONCE // (parts * max(own.draws for own in self.predictors)))
        for start in range(0, len(places), size):
            some = places[start : start + size]
            found[:, :parts, some], found[:, parts:, some] = self._summarise(rows.take(some))
        return found

    def _summarise(self, rows: Rows) -> Summaries:
        first = self.predictors[0]
        if first.membership is None and not self.modelled:
            outcome = self._statistics([own.predict(rows) for own in self.predictors])
            return Summaries(outcome, np.array([1.0, 0, 1, 1])[: len(outcome), None, None])
        totals, members = _totals_and_members(first, list(self._splits(rows)))
        with np.errstate(invalid="ignore"):
            outcome = self._statistics([totals / members])
            # A draw counts by its members, so that these means add up as the estimate's do.
            outcome[0] = totals.sum(axis=1) / members.sum(axis=1)
        return Summaries(outcome, self._statistics([members]))

    def _splits(self, rows: Rows) -> Iterator[Rows]:
        """The rows with each combination of the modelled levels, which all weigh alike."""
        combinations = list(itertools.product(*self.modelled.values()))
        for codes in combinations:
            split = rows.weighted(rows.weights / len(combinations))
            for name, code in zip(self.modelled, codes, strict=True):
                split = split.with_column(self.problem.variables[name], np.full(len(rows), code))
            yield covered(self.problem, split)

    def _statistics(self, draws: Sequence[Draws]) -> Floats:
        """Of the even mixture, whose members differ as much as they do in an estimate."""
        means, variances = np.array(list(map(_moments, draws))).swapaxes(0, 1)
        variance = variances.mean(axis=0)
        if (count := len(draws)) > 1:
            variance += (1 + 1 / count) * means.var(axis=0, ddof=1)
        found = [means.mean(axis=0), np.sqrt(variance)]
        if self.interval:
            found += _interval(draws, self.interval)
        return np.array(found[: len(self.statistics)])


def _totals_and_members(predictor: Predictor, splits: Sequence[Rows]) -> tuple[Draws, Draws]:
    """For one unit of each row."""
    totals = np.zeros((predictor.parts, predictor.draws, len(splits[0])))
    members = np.zeros((1, *totals.shape[1:]))
    for rows in splits:
        shares = rows.weights
        if predictor.membership:
            shares = shares * predictor.membership.predict(rows)
        totals += shares * predictor.predict(rows)
        members += shares
    return totals, members


def _moments(draws: Draws) -> tuple[Floats, Floats]:
    """Measured from the first draw, since single precision has no room for a large mean."""
    first = draws[:, 0]
    deviations = np.subtract(draws, first[:, None], out=np.empty_like(draws, np.float32))
    count = draws.shape[1]
    shift = deviations.sum(axis=1).astype(np.float64) / count
    squares = np.einsum("pdr,pdr->pr", deviations, deviations) / count
    return first + shift, (squares - shift**2).clip(min=0)


def _interval(draws: Sequence[Draws], level: float) -> list[Floats]:
    members = [Posterior(own.transpose(0, 2, 1)[:, :, None]) for own in draws]
    mixed = (mixture(members) if len(members) > 1 else members[0]).draws[:, :, 0]
    # Sorting is vectorised, and so faster than the selection that np.quantile uses.
    ordered = np.array(mixed, order="C")
    ordered.sort(axis=2)
    ends = []
    for share in ((1 - level) / 2, (1 + level) / 2):
        place, rest = divmod(share * (ordered.shape[2] - 1), 1)
        below, above = np.moveaxis(ordered.take([int(place), int(place) + 1], 2, mode="clip"), 2, 0)
        ends.append(below + rest * (above - below))
    return ends
