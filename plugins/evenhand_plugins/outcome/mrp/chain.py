"""Models in a chain: each variable that joins the table, then turnout, then the outcome.

Each is given those before it, and is shifted within each draw before the next one uses it.
Kastellec, Lax, Malecki and Phillips (2015); Kuriwaki, Ansolabehere, Dagonel and Yamauchi (2024).
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from evenhand.plugin import Category, Context, Outcome, Predictor, Problem, Rows
from evenhand.toolkit import counted, covered, matching_name
from evenhand_plugins.outcome.mrp.coefficients import CoefficientMap
from evenhand_plugins.outcome.mrp.fitting import coefficient_map_of, draws_for, fit_multilevel
from evenhand_plugins.outcome.mrp.formula import formula_without
from evenhand_plugins.outcome.mrp.known_shares import KnownShares
from evenhand_plugins.outcome.mrp.membership import Membership, Split, WithMembership
from evenhand_plugins.outcome.mrp.shift import Shifted
from evenhand_plugins.outcome.mrp.specification import MrpOptions


@dataclass(frozen=True)
class Chain:
    """`extended` are spelt as in the problem, whose rows are those of the outcome."""

    options: MrpOptions
    problem: Problem
    extended: Sequence[str]
    known_shares: Callable[[Problem, Outcome], KnownShares | None]
    context: Context

    def fit(self, outcome: Outcome) -> Predictor:
        if name := matching_name(outcome.name, self.extended):
            place = self.extended.index(name)
            options, problem = self._without(self.problem, self.extended[place:])
            splits = self._splits(self.extended[:place])
            return self._fit(options, problem, outcome, splits, self.context)
        splits = [*self._splits(self.extended), *self._turnout()]
        return self._fit(self.options, self.problem, outcome, splits, self.context)

    @property
    def _everyone(self) -> Problem:
        return self.problem.everyone or self.problem

    @cached_property
    def _outcome_map(self) -> CoefficientMap:
        return coefficient_map_of(self.options, self.problem, self.context)

    def _fit(
        self,
        options: MrpOptions,
        problem: Problem,
        outcome: Outcome,
        splits: Sequence[Split],
        context: Context,
    ) -> Predictor:
        known = self.known_shares(problem, outcome)
        own_map = self._outcome_map
        draws = draws_for(self.options, own_map)
        if problem is not self.problem:
            own_map = coefficient_map_of(options, problem, context.quiet())
        model = fit_multilevel(options, own_map, problem, outcome, context, draws)
        if splits:
            model = WithMembership(model, Membership(splits))

        def population() -> Iterator[Rows]:
            for rows in problem.population.batches(problem.names):
                context.progress(f"shifting {outcome.name}")
                yield covered(problem, rows)

        return Shifted(model, known, population) if known else model

    def _splits(self, names: Sequence[str]) -> list[Split]:
        return [self._shared(name, partial(self._split, name)) for name in names]

    def _shared(self, name: str | None, fit: Callable[[], Split]) -> Split:
        """By all outcomes."""
        return self._everyone.memo.get((id(self.options), Split, name), fit)

    def _split(self, name: str) -> Split:
        """The waves share one population, so they are left out of its model."""
        place = self.extended.index(name)
        everyone = replace(self._everyone, multiplier=None)
        category = everyone.variables[name]
        assert isinstance(category, Category)
        levels = everyone.population.cells([(name,)])[0].keys
        part_of_level = np.full(len(category.levels), -1)
        part_of_level[levels] = np.arange(len(levels))
        parts = part_of_level[everyone.sample[name]]
        answered = parts >= 0
        if blanks := int((~answered).sum()):
            self.context.note(
                f"{name} is blank for {counted(blanks, 'respondent')}; the table takes its shares "
                "from the others.",
            )
        outcome = Outcome(name, parts * 1.0, tuple(category.levels[own] for own in levels))
        left_out = [*self.extended[place:], everyone.settings.wave or ""]
        options, problem = self._without(everyone.take(answered), left_out)
        splits = self._splits(self.extended[:place])
        context = self.context.afresh("split", name)
        model = self._fit(_plain(options), problem, outcome.take(answered), splits, context)
        return Split(name, problem.names, model, part_of_level)

    def _turnout(self) -> list[Split]:
        everyone = self._everyone
        if everyone.multiplier is None or (everyone.factors == 1).all():
            return []
        outcome = everyone.multiplier.take(everyone.positions)

        def fit() -> Split:
            context = self.context.afresh("turnout", outcome.name)
            problem = replace(everyone, multiplier=None)
            splits = self._splits(self.extended)
            model = self._fit(_plain(self.options), problem, outcome, splits, context)
            return Split(outcome.name, problem.names, model)

        return [self._shared(None, fit)]

    def _without(self, problem: Problem, names: Collection[str]) -> tuple[MrpOptions, Problem]:
        """With no term that has any of these variables."""

        def is_kept(term: Sequence[str]) -> bool:
            return not any(matching_name(name, names) for name in term)

        singles = [(name,) for name in problem.names]
        terms = tuple(filter(is_kept, dict.fromkeys([*problem.terms, *singles])))
        groups = problem.groups if is_kept(problem.groups) else ()
        model = formula_without(self.options.model, names)
        return replace(self.options, model=model), replace(problem, terms=terms, groups=groups)


def _plain(options: MrpOptions) -> MrpOptions:
    """The family and the order are the outcome's."""
    return replace(options, family="auto", order=())
