"""The chance of being in the sample, from any propensity model and any population with rows.

With a linked frame, or the fit that the sample was drawn from, the model compares the sample with
everyone else, so its odds are those of p. Otherwise it compares the sample with a population that
already contains it, so its odds are p itself.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from evenhand.arrays import Flags, Floats
from evenhand.errors import DataError
from evenhand.methods.contracts import Classifier, PropensityModel
from evenhand.population.from_table import subsampler_of
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.problem.reference import (
    nested_places,
    resample,
    response_rate,
    subsample,
    survey_reference,
)
from evenhand.problem.support import covered
from evenhand.spec.variables import Rows, Term
from evenhand.tables.dataset import Dataset
from evenhand.usage import usage

# Beyond these, more of the population tells a model next to nothing about a sample of that size.
_ROWS_PER_RESPONDENT = 5
_LEAST_ROWS = 10_000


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
    classifier: Classifier
    stack: Stack
    sample: Rows

    def score(self, rows: Rows) -> Floats:
        """logit p in a linked frame, and otherwise log p, which is the same where p is small."""
        return self.classifier.log_odds(rows.only(self.stack.rows.variables)) + self.stack.offset

    def inverse(self, rows: Rows) -> Floats:
        """1 / p"""
        return np.exp(-self.score(rows)) + self.stack.linked

    def inverse_of_sample(self) -> Floats:
        """1 / p for the respondents, cross-fitted where the model is."""
        if (held_out := self.classifier.held_out) is None:
            return self.inverse(self.sample)
        return np.exp(-held_out - self.stack.offset) + self.stack.linked


def fit_propensity(
    model: PropensityModel,
    problem: Problem,
    names: Term,
    context: Context,
) -> Propensity:
    def fit() -> Propensity:
        own = context.afresh()
        stack = stack_rows(problem, names, own, weighted=model.takes_weights)
        return Propensity(model.fit(stack.rows, stack.sampled, own), stack, problem.sample)

    return problem.memo.get((model, names), fit)


def stack_rows(problem: Problem, names: Term, context: Context, *, weighted: bool = True) -> Stack:
    """Rows for a model of selection, each one observation.

    Only base and survey weights remain, if `weighted`.
    """
    population = problem.population
    sample = problem.sample.only(names)
    random = context.random
    # Base weights make the sample stand for others than its own rows, so the link says nothing of
    # use.
    linked = problem.link is not None and not problem.has_base_weights and population.counts_units
    rate = response_rate(problem)
    if survey := survey_reference(problem):
        is_other = survey.rows.weights > 0
        if (places := nested_places(problem)) is not None:
            linked = True
            is_other[places] = False
            _require_others(int(is_other.sum()))
        others = survey.rows.only(names).take(is_other)
    else:
        others = covered(problem, _units(problem, names, linked, context))
        others = others.take(others.weights > 0)
    parts = [rows.weighted(rows.weights / rows.weights.mean()) for rows in (sample, others)]
    parts = parts if weighted else [resample(rows, random) for rows in parts]
    stacked = Rows.stack(parts)
    if rate is None:
        true_odds = len(sample) / (problem.total - linked * len(sample))
    else:
        true_odds = rate / (1 - rate)
    offset = np.log(true_odds * len(parts[1]) / len(parts[0]))
    return Stack(stacked, np.arange(len(stacked)) < len(parts[0]), float(offset), linked)


def _units(problem: Problem, names: Term, linked: bool, context: Context) -> Rows:
    """One row for each unit, of the population or of a seeded subsample.

    It is read once for all replicates.
    """
    population = problem.population
    respondents = len(problem.sample)
    size = (population.size or 1.0) - linked * respondents
    _require_others(size)
    enough = max(_LEAST_ROWS, _ROWS_PER_RESPONDENT * respondents)
    wanted = min(size, enough) if population.counts_units else enough

    subsampler = subsampler_of(population.tabulator)
    is_subsampled = subsampler is not None and (linked or population.subsample(names) is not None)
    if subsampler and is_subsampled:
        context.note(subsampler.note)

    def draw() -> Rows:
        batches = _outside_rows(problem, names) if linked else population.representatives(names)
        if not is_subsampled:
            return subsample(batches, size, wanted, context).rows
        # Copies of a row would pass for evidence.
        rows = Rows.stack(list(batches))
        return subsample([rows], rows.weights.sum(), min(wanted, len(rows)), context).rows

    return population.memo.get(
        ("units", names, problem.positions.tobytes() if linked else None),
        draw,
    )


def _require_others(count: float) -> None:
    if count <= 0:
        raise DataError(
            "The sample is the whole population, so there is no selection to model.",
            f"Use {usage('method', 'none')}.",
        )


def _outside_rows(problem: Problem, names: Term) -> Iterable[Rows]:
    assert problem.link is not None
    population = problem.population
    key = (problem.link.key,)
    if subsampler_of(population.tabulator):
        rows, batch, _ = population.rows_drawn(names, also=key)
        batches: Iterable[tuple[Rows, Dataset]] = [(rows, batch)]
    else:
        batches = population.stream(names, also=key)
    for rows, batch in batches:
        yield rows.take(~np.isin(problem.link.respondents(batch), problem.positions))
