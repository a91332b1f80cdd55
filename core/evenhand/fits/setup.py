"""A method and the two sides that it is to be run on."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from evenhand.alignment.aligner import one_spelling
from evenhand.alignment.population import Need
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags
from evenhand.design.design import Design
from evenhand.errors import DataError, UsageError, listing
from evenhand.methods.contracts import Account, Adjustment
from evenhand.population.from_margins import MarginsTabulator
from evenhand.population.tabulator import Kind, Tabulator
from evenhand.problem.building import Wanted, build_problem
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.problem.reference import require_same_answers
from evenhand.problem.widening import Additions, widened
from evenhand.spec.settings import Settings
from evenhand.spec.sides import Sample
from evenhand.spec.variables import On, Term, names_in, parse_terms
from evenhand.tables.connector import Source
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage


@dataclass
class Setup:
    """`inputs` are the sources that were read."""

    method: Adjustment
    sample: Sample
    population: object = field(repr=False)  # As it was given.
    on: On
    reader: SampleReader
    tabulator: Tabulator | None
    context: Context
    inputs: Sequence[Source]
    household_margins: MarginsTabulator | None = None
    imported: Design | None = None  # From the sample's own replicate weights, or its earlier step.
    earlier: Mapping[str, Any] = field(default_factory=dict)  # The provenance of earlier steps.
    is_one_wave: bool = False

    @property
    def wave(self) -> str | None:
        """The column of its waves, if it has several."""
        return None if self.is_one_wave else self.reader.wave

    @cached_property
    def additions(self) -> Additions:
        return self.method.additions(self.context)

    @cached_property
    def model_terms(self) -> list[Term]:
        """Also those of variables that the method adds to the population."""
        terms = self.method.terms(given_terms(self.on, self.tabulator), self.context)
        return one_spelling([*terms, *((name,) for name in self.additions.modelled)])

    @property
    def own_terms(self) -> list[Term]:
        """What is left of those for the population to count."""
        added = self._added_variables()
        of_population = [
            tuple(name for name in term if not matching_name(name, added))
            for term in self.model_terms
        ]
        return one_spelling(filter(None, of_population))

    @cached_property
    def terms(self) -> list[Term]:
        tabulator = self.tabulator
        method = self.method
        terms = self.own_terms
        if tabulator is not None and method.need != Need.NOTHING:
            require_terms(terms)
        if method.need not in (met := needs_met(tabulator, terms)):
            fitting = [
                other.name
                for other in self.context.registry.methods(Adjustment)
                if other.needs in met
            ]
            if tabulator is None:
                given = f"no {usage('population')} or {usage('margins')} was given"
            elif tabulator.kind == Kind.MARGINS:
                given = f"{tabulator.name} has only margins"
            else:
                given = f"{tabulator.name} was given without {usage('population_weight')}"
            raise UsageError(
                f"{method.name} needs the population's {method.need}, but {given}.",
                f"These methods fit: {listing(fitting, 30)}."
                if tabulator
                else f"Add one, or use {listing(usage('method', name) for name in fitting)}.",
            )
        self.require_options_honoured(method)
        return terms

    def _added_variables(self) -> list[str]:
        modelled = self.additions.modelled
        if name := next(filter(self._population_has, modelled), None):
            raise UsageError(
                f"The population has {name} already, so no model need add it.",
                f"Name it in {usage('on')} instead.",
                variable=name,
            )
        wave = self.wave if self.method.spans_waves else None
        return [*modelled, wave] if wave and not self._population_has(wave) else [*modelled]

    def _population_has(self, name: str) -> bool:
        try:
            if self.tabulator:
                self.tabulator.require(name)
        except DataError:
            return False
        return self.tabulator is not None

    def looked_up(self, by: Sequence[str]) -> Term:
        """Those that come from the method's table, since either side lacks them."""
        if (table := self.additions.lookup) is None:
            return ()
        named = [name for term in self.model_terms for name in term]
        return tuple(
            table.find(name)
            for name in by
            if matching_name(name, table.frame.columns)
            and not matching_name(name, named)
            and not (
                matching_name(name, self.reader.sample.frame.columns) and self._population_has(name)
            )
        )

    def model_problem(self, added: Term = (), looked_up: Term = ()) -> Problem:
        """With the variables that the method brings, and these others."""
        extra = [(name,) for name in added]
        problem = self.problem_on([*self.terms, *extra]) if added else self.problem
        terms = [*self.model_terms, *extra]
        if looked_up or self.additions.modelled or (self.wave and self.method.spans_waves):
            widen = partial(widened, problem, self.reader, terms, self.additions, looked_up)
            return problem.memo.get(("widened", looked_up), widen)
        return problem

    @property
    def options_of_weights(self) -> list[str]:
        """Those given that shape weights or their errors, as the user spells them."""
        settings = self.reader.settings
        given = {
            "bounds": settings.bounds,
            "trim": settings.trim,
            "household": self.sample.household,
            "variance": settings.variance,
            "replicates": settings.replicates,
        }
        return [usage(name) for name, value in given.items() if value]

    def require_options_honoured(self, method: Adjustment) -> None:
        if self.reader.settings.bounds:
            self._require(method, lambda kind: kind.honours_bounds, "hold weights within bounds")
        if self.sample.household:
            self._require(
                method,
                lambda kind: kind.honours_households,
                "give each household one weight",
                f" To count households only in the errors, use "
                f"{usage('cluster', self.sample.household)} in place of {usage('household')}.",
            )

    def _require(
        self,
        method: Adjustment,
        is_able: Callable[[Adjustment | type[Adjustment]], bool],
        task: str,
        alternative: str = "",
    ) -> None:
        if not is_able(method):
            able = [
                kind.name for kind in self.context.registry.methods(Adjustment) if is_able(kind)
            ]
            raise UsageError(
                f"{method.name} cannot {task}.",
                f"These can: {listing(able, 30)}.{alternative}",
            )

    @cached_property
    def problem(self) -> Problem:
        return self.problem_on(self.terms)

    def problem_on(self, terms: Sequence[Term]) -> Problem:
        self.context.progress("counting the population")
        wanted = Wanted(terms, self.method.other_variables(), self.method.need)
        problem = build_problem(
            self.reader,
            self.tabulator,
            self.sample,
            wanted,
            self.context.note,
            self.household_margins,
            self.imported,
        )
        require_same_answers(problem)
        return problem

    def description(self, method: Adjustment) -> tuple[str | None, Account]:
        """What the method says of itself on this problem, which it may also refuse."""
        problem = self.model_problem()
        return method.describe(problem, self.context), method.account(problem, self.context)

    def against(
        self,
        tabulator: Tabulator | None,
        settings: Settings,
        rows: Flags | None = None,
    ) -> Setup:
        """The same for some respondents, and the part of the population that they stand for."""
        return replace(
            self,
            reader=self.reader.against(tabulator, settings, rows),
            tabulator=tabulator,
        )

    def quiet(self) -> Setup:
        """With the same problem, and notes that nobody reads."""
        quiet = copy.copy(self)
        quiet.context = self.context.quiet()
        return quiet

    def note_unused_options(self) -> None:
        """For a caller that has asked all that it will."""
        if unused := self.reader.options.unused():
            self.context.note(unused)

    @property
    def writes_replicates(self) -> bool:
        """A later step always has replicates, but writes them only where a first step would."""
        steps = self.earlier.get("steps")
        is_imported = has_imported_replicates(steps[0]) if steps else self.imported is not None
        return is_imported or self.reader.settings.wants_replicates

    @property
    def inherits_shares(self) -> bool:
        """Whether its base weights come from a step whose population had no known size."""
        steps = self.earlier.get("steps") or ()
        populations = [step["population"] for step in steps if step["population"]]
        return bool(populations) and populations[-1]["size"] is None

    @property
    def sources(self) -> list[Source]:
        """Also those that the method has read."""
        return [*self.inputs, *(source for source, _ in self.context.tables.values())]


def has_imported_replicates(provenance: Mapping[str, Any]) -> bool:
    return not {"replicate_type", "replicate_scales"}.isdisjoint(provenance["sample"])


def needs_met(tabulator: Tabulator | None, terms: Sequence[Term]) -> set[Need]:
    if tabulator is None:
        return {Need.NOTHING}
    if tabulator.kind != Kind.MARGINS:
        return set(Need) if tabulator.kind == Kind.SURVEY else set(Need) - {Need.SURVEY}
    has_cells = tabulator.knows(names_in(terms))
    return {Need.NOTHING, Need.MARGINS, *[Need.CELLS] * has_cells}


def adjusted_names(method: Adjustment, terms: Sequence[Term], context: Context) -> list[str]:
    """The variables of the given terms, and those that the method's options add."""
    return [
        *(name for term in method.terms(terms, context) for name in term),
        *method.other_variables(),
        *method.additions(context).modelled,
    ]


def given_terms(on: On, tabulator: Tabulator | None) -> list[Term]:
    if on is None and isinstance(tabulator, MarginsTabulator):
        return one_spelling(tabulator.terms)
    return one_spelling(parse_terms(() if on is None else on))


def require_terms(terms: list[Term]) -> list[Term]:
    if not terms:
        raise UsageError(
            "No adjustment variable was named.",
            f"Name some, as in {usage('on', 'sex,age')}.",
        )
    return terms
