"""The problem that a model is given: for some groups, and among those who answered."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evenhand.alignment.outcomes import Outcome
from evenhand.errors import DataError, Note, counted
from evenhand.fits.setup import Setup
from evenhand.memo import Memo
from evenhand.methods.multiplied_weights import read_probabilities
from evenhand.problem.joins import key_of
from evenhand.problem.problem import Problem
from evenhand.problem.support import note_unsampled, require_support
from evenhand.spec.variables import Term
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


class ModelProblems:
    """Each is made once, since it remembers the models that were fitted to it."""

    def __init__(self, setup: Setup, note: Note) -> None:
        self._setup = setup
        self._made = Memo()
        self._with((), (), note)

    def added_by(self, by: Sequence[str]) -> Term:
        """Those of the groups' variables that are neither adjusted on nor looked up."""
        setup = self._setup
        known = [*(name for term in setup.model_terms for name in term), *setup.looked_up(by)]
        return tuple(name for name in by if matching_name(name, known) is None)

    def for_groups(self, by: Sequence[str], multiply_by: str | None, note: Note) -> Problem:
        """A model that ignored the groups would deny their differences, and be too sure of it."""
        looked_up = self._setup.looked_up(by)
        problem = self._with(self.added_by(by), looked_up, note)
        names = [problem.spelling(name) for name in by]
        for name in problem.quantities(names):
            way_out = f"Add {usage('cut', {name: 'q5'})} or {usage('categorical', name)}."
            raise DataError(f"{name} is a quantity, so it makes no groups.", way_out, variable=name)
        if looked_up and (table := self._setup.additions.lookup):
            key = key_of(table, problem.categories())
            names = [key if name in looked_up else name for name in names]
        cross = tuple(sorted(set(names))) if len(set(names)) > 1 else ()
        if not (cross or multiply_by):
            return problem

        def make() -> Problem:
            reader = self._setup.reader
            factors = multiply_by and read_probabilities(reader, multiply_by, problem.positions)
            return replace(problem, groups=cross, multiplier=factors or None)

        return problem.memo.get(("groups", cross, multiply_by), make)

    def _with(self, added: Term, looked_up: Term, note: Note) -> Problem:
        def make() -> Problem:
            problem = self._setup.model_problem(added, looked_up)
            if added:
                problem = replace(problem, added_for_groups=tuple(map(problem.spelling, added)))
            return _supported(problem, note)

        return self._made.get((added, looked_up), make)


def among_answers(whole: Problem, outcome: Outcome, note: Note) -> Problem:
    """Those who answered, each as far as the multiplier says that they count."""
    factors = whole.factors
    is_counted = factors > 0
    kept = outcome.answered[whole.positions] & is_counted
    if blanks := int((is_counted & ~kept).sum()):
        note(
            f"{outcome.subject} is blank for {counted(blanks, 'respondent')}; the model is fitted "
            "to the others.",
        )
    if kept.all() and whole.multiplier is None:
        return whole

    def make() -> Problem:
        problem = whole
        if kept.any() and np.ptp(factors[kept]) > 0:
            weights = whole.base_weights * np.where(kept, factors, 1)
            problem = whole.reweighted(weights, has_base_weights=True)
        problem = replace(problem.take(kept), everyone=whole)
        return _supported(problem, note, f" of {outcome.name}")

    return whole.memo.get(("answered", outcome.name), make)


def _supported(problem: Problem, note: Note, of: str = "") -> Problem:
    """A model may predict levels that have no respondents, unless the user drops them."""
    population = problem.population
    names = [name for name in problem.categories() if name not in population.added]
    tables = population.cells([(name,) for name in names])
    require_support(problem, tables, unsampled=False, can_hold=False)
    if problem.settings.unsampled == "drop":
        note_unsampled(problem, tables, note, of)
    return problem
