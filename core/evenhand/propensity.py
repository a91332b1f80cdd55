"""The chance of being in the sample, for every kind of population that has rows, from any propensity model.

With a linked frame the model compares the sample with everyone else, so its odds are those of p. Otherwise it
compares the sample with a population that already contains it, so its odds are p itself.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Flags, Floats
from evenhand.context import Context
from evenhand.contracts import PropensityModel
from evenhand.data.census import Kind
from evenhand.data.problem import Problem
from evenhand.data.support import covered
from evenhand.data.variables import Rows, Term
from evenhand.errors import DataError

# Beyond these, more of the population tells a model next to nothing about a sample of that size.
_ROWS_PER_RESPONDENT = 5
_LEAST_ROWS = 20_000


@dataclass(frozen=True)
class Stack:
    """The sample on top of the population's rows, or of some of them.

    Adding `offset` to the log odds in the stack gives those at the true sizes of both.
    """

    rows: Rows
    sampled: Flags
    offset: float
    linked: bool


@dataclass(frozen=True)
class Propensity:
    log_odds: Callable[[Rows], Floats]
    stack: Stack

    def score(self, rows: Rows) -> Floats:
        """logit p in a linked frame, and otherwise log p, which is the same where p is small."""
        return self.log_odds(rows.only(self.stack.rows.variables)) + self.stack.offset

    def inverse(self, rows: Rows) -> Floats:
        """1 / p"""
        return np.exp(-self.score(rows)) + self.stack.linked


def fit_propensity(model: PropensityModel, problem: Problem, names: Term, context: Context) -> Propensity:
    key = (model, names)
    if key not in problem.memo:
        context = context.afresh()
        stack = stack_rows(problem, names, context, weighted=model.takes_weights)
        problem.memo[key] = Propensity(model.fit(stack.rows, stack.sampled, context), stack)
    propensity: Propensity = problem.memo[key]
    return propensity


def stack_rows(problem: Problem, names: Term, context: Context, *, weighted: bool = True) -> Stack:
    """Rows for a model of selection. Each weight is about the number of observations that its row is worth."""
    population, sample, random = problem.population, problem.sample.only(names), context.random
    sample = sample.weighted(sample.weights / sample.weights.mean())
    # Base weights make the sample stand for others than its own rows, so the link says nothing of use.
    linked = problem.link is not None and not problem.has_base_weights and population.counts_units
    size = (population.size or 1.0) - linked * len(sample)
    if size <= 0:
        raise DataError("The sample is the whole population, so there is no selection to model.", "Use -m none.")
    worth = min(size if population.counts_units else np.inf, max(_LEAST_ROWS, _ROWS_PER_RESPONDENT * len(sample)))
    if population.kind == Kind.SURVEY:
        worth = min(worth, float(np.count_nonzero(population.survey[0].weights)))
    parts, done = [sample if weighted else _resample(sample, random)], 0.0
    for rows in _outside_rows(problem, names) if linked else population.batches(names):
        context.progress("reading the population", done, size)
        done += rows.weights.sum()
        rows = covered(problem, rows)
        rows = rows.weighted(rows.weights * (worth / size))
        # A table that fits is taken whole. Of a larger one, only a seeded subsample is kept.
        is_whole = weighted and len(rows) <= worth and np.isclose(done, size) and len(parts) == 1
        parts.append(rows.take(rows.weights > 0) if is_whole else _resample(rows, random))
    stacked = Rows.stack(parts)
    sampled = np.arange(len(stacked)) < len(parts[0])
    true_odds = len(sample) / (problem.total - linked * len(sample))
    offset = np.log(true_odds * stacked.weights[~sampled].sum() / stacked.weights[sampled].sum())
    return Stack(stacked, sampled, float(offset), linked)


def _outside_rows(problem: Problem, names: Term) -> Iterable[Rows]:
    assert problem.link is not None
    for rows, batch in problem.population.stream(names, also=(problem.link.key,)):
        yield rows.take(~np.isin(problem.link.respondents(batch), problem.positions))


def _resample(rows: Rows, random: np.random.Generator) -> Rows:
    """Each row as often as its weight says, by systematic sampling in a random order."""
    order = random.permutation(len(rows))
    times = np.diff(np.floor(np.cumsum(rows.weights[order]) + random.random()), prepend=0).astype(np.intp)
    chosen = np.sort(np.repeat(order, times))
    return rows.take(chosen).weighted(np.ones(len(chosen)))
