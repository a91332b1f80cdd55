"""A sample and a population in one set of codes: everything that a method is given."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from evenhand.alignment.cells import Cells
from evenhand.alignment.link import Link
from evenhand.alignment.outcomes import Outcome
from evenhand.alignment.population import QUINTILES, AlignedPopulation
from evenhand.arrays import Flags, Floats, Integers
from evenhand.design.design import Design
from evenhand.design.stratified import LinkedDesign, independent_rows
from evenhand.errors import DataError, Fault, Note, UsageError, listing
from evenhand.memo import Memo
from evenhand.problem.features import Choice, variables_of
from evenhand.problem.households import Households
from evenhand.spec.cuts import band_codes
from evenhand.spec.settings import Settings
from evenhand.spec.trim import Multiples, Percentiles, read_trim
from evenhand.spec.variables import Category, Quantity, Rows, Term, Variable, names_in
from evenhand.tables.dataset import find_column
from evenhand.usage import usage


@dataclass(frozen=True)
class Problem:
    """`sample.weights` are the base weights, all positive, scaled to add up to `total`.

    `positions` says where each row stands in the user's table, since rows without weight are left
    out. `link` is set where the respondents are known to be rows of the population's frame.
    `groups` are the variables whose cross is being estimated, if they are several: a model must
    tell its cells apart. `covered` is the share of the population that `total` stands for, where
    the user has dropped the rest. `households` is set where their members are to share a weight.
    """

    sample: Rows
    terms: tuple[Term, ...]
    total: float
    positions: Integers
    design: Design
    settings: Settings
    known_population: AlignedPopulation | None
    read_outcome: Callable[[str], Outcome]
    name_table_rows: Callable[[Flags], str]
    has_base_weights: bool = False
    selection: tuple[Choice, ...] = ()
    link: Link | None = None
    households: Households | None = None
    # Variables whose blanks have no target, for `require_support` to refuse.
    excess_blanks: tuple[Fault, ...] = ()
    groups: Term = ()
    # Variables that are among the terms only because estimates are asked for by them.
    added_for_groups: Term = ()
    covered: float = 1.0
    # By position, the base weights before any replicate varied them. Only trimming keeps them.
    unvaried: Floats | None = None
    # By position, the probability that a respondent counts, for a model that honours one.
    multiplier: Outcome | None = None
    # The problem of all respondents, where a model is given only those who answered and count.
    everyone: Problem | None = None
    # For work that outcomes share.
    memo: Memo = field(default_factory=Memo, init=False, repr=False)

    @property
    def population(self) -> AlignedPopulation:
        if self.known_population is None:
            raise UsageError(
                "No population was given.",
                f"Add {usage('population')} or {usage('margins')}.",
            )
        return self.known_population

    @property
    def has_population(self) -> bool:
        return self.known_population is not None

    @property
    def population_size(self) -> float | None:
        """Without a population, any that the user has stated."""
        return self.population.size if self.has_population else self.settings.population_size

    @property
    def variables(self) -> Mapping[str, Variable]:
        return self.sample.variables

    @property
    def names(self) -> Term:
        """The variables of the terms. `variables` also holds any that a method's options name."""
        return names_in(self.terms)

    @property
    def crosses(self) -> list[Term]:
        """What a model needs besides main effects: terms of several variables, and the groups."""
        terms = {tuple(sorted(term)): term for term in (self.groups, *self.terms) if len(term) > 1}
        return list(terms.values())

    @property
    def base_weights(self) -> Floats:
        return self.sample.weights

    @property
    def factors(self) -> Floats:
        """Each row's value of the `multiplier`."""
        if self.multiplier is None:
            return np.ones(len(self.sample))
        return self.multiplier.values[self.positions]

    @property
    def trim(self) -> Multiples | Percentiles | None:
        return read_trim(self.settings)

    @property
    def multiples(self) -> Multiples | None:
        """Limits on weight / mean weight, for a method that meets targets to hold with them."""
        return trim if isinstance(trim := self.trim, Multiples) else None

    @property
    def copies(self) -> Floats:
        """How many respondents each row counts as in a replicate, up to a common factor."""
        if self.unvaried is None:
            return np.ones(len(self.sample))
        return self.base_weights / self.unvaried[self.positions]

    def counting_copies(self) -> Problem:
        """With its rows as one copy each, unless it is a replicate already."""
        if self.unvaried is not None:
            return self
        return replace(self, unvaried=np.bincount(self.positions, self.base_weights).astype(float))

    @property
    def is_part_of_frame(self) -> bool:
        """Whether the respondents count as drawn from the frame one by one, without replacement."""
        if self.link is None or self.design.stated:
            return False
        return math.isclose(self.total, self.covered * (self.population.size or 0))

    def design_under(self, weights: Floats) -> Design:
        """In a linked frame, the final weights give each respondent's sampling fraction."""
        return LinkedDesign.of(self.design, weights) if self.is_part_of_frame else self.design

    def categories(self, names: Sequence[str] | None = None) -> Term:
        return self._of_type(Category, names)

    def quantities(self, names: Sequence[str] | None = None) -> Term:
        return self._of_type(Quantity, names)

    def crosses_of_categories(self, terms: Sequence[Term]) -> list[Term]:
        """The terms without their quantities and repeats. One of quantities alone becomes ()."""
        return list(dict.fromkeys(names_in([self.categories(term)]) for term in terms))

    def one_way_cells(self) -> list[Cells]:
        """The population's margin of each category."""
        return self.population.cells([(name,) for name in self.categories()])

    def take(self, rows: Flags) -> Problem:
        """The same problem with fewer respondents, who must stand for the same total."""
        if not rows.any():
            raise DataError(
                "No respondent is left to adjust.",
                "Check that the levels of both sides match.",
            )
        sample = self.sample.take(rows)
        weights = sample.weights * (self.total / sample.weights.sum())
        return self._of_rows(rows, sample.weighted(weights))

    def reweighted(self, base: Floats, **changes: Any) -> Problem:
        """The same problem under other base weights, which are not rescaled.

        Rows with none are left out.
        """
        kept = base > 0
        if kept.all():
            return replace(self, sample=self.sample.weighted(base), **changes)
        return self._of_rows(kept, self.sample.weighted(base).take(kept), **changes)

    def _of_rows(self, kept: Flags, sample: Rows, **changes: Any) -> Problem:
        return replace(
            self,
            sample=sample,
            positions=self.positions[kept],
            design=self.design.take(kept),
            households=self.households and self.households.take(kept),
            **changes,
        )

    def covering(self, share: float) -> Problem:
        """Standing for this share of the population."""
        if (share == 1 and self.covered == 1) or self.population.size is None:
            return self
        total = share * self.population.size
        return self.reweighted(self.base_weights * (total / self.total), total=total, covered=share)

    def selecting(self, choices: Sequence[Choice]) -> Problem:
        """With the chosen variables as its terms."""
        return replace(
            self,
            terms=tuple((name,) for name in variables_of(choices)),
            selection=tuple(choices),
        )

    def banded(self, note: Note) -> Problem:
        """With each quantity cut at the population's quintiles."""
        if not (names := self.quantities()):
            return self
        note(
            f"Cut {listing(names)} at the population's quintiles, for the steps that need "
            "categories.",
        )
        return self.cut_at(names, QUINTILES)

    def cut_at(self, names: Term, shares: tuple[float, ...]) -> Problem:
        """With these quantities in bands between the population's quantiles."""
        population = self.population.banded(names, shares)
        codes = {
            name: band_codes(self.sample[name], population.codings[name].edges or ())
            for name in names
        }
        sample = Rows(population.variables, {**self.sample.columns, **codes}, self.base_weights)
        return replace(self, sample=sample, known_population=population)

    def without_design(self) -> Problem:
        """As if the respondents were independent and alike."""
        equal = np.full(len(self.sample), self.total / len(self.sample))
        return self.reweighted(equal, design=independent_rows(len(equal)), has_base_weights=False)

    def outcome(self, name: str) -> Outcome:
        """A column of the sample, for the problem's rows."""
        return self.read_outcome(name).take(self.positions)

    def name_rows(self, rows: Flags) -> str:
        """Some of the problem's rows, as the user's table numbers them."""
        return self.name_table_rows(np.bincount(self.positions[rows]) > 0)

    def spelling(self, name: str) -> str:
        """The key in `variables` of a name that the user typed."""
        return find_column(name, self.variables, "the adjustment variables")

    def require_categories(self, method: str) -> None:
        """Stop at an uncut quantity: 1..56 may be ages or state codes, and only the user knows."""
        faults = []
        for name in self.quantities():
            message = f"{method} works on categories, and {name} is a quantity."
            calibrate = usage("method", "calibrate")
            if not self.population.is_tabulated(name):
                way_out = f"Use {calibrate}, or leave it out of {usage('on')}."
                raise DataError(message, way_out, variable=name)
            way_out = (
                f"Cut it into bands ({usage('cut', {name: 'q5'})}, or at edges as in "
                f"{usage('cut', {name: [30, 45, 65]})}), or say that its values are codes "
                f"({usage('categorical', name)}). {calibrate} takes it as it is."
            )
            faults.append(Fault(message, way_out, name))
        if faults:
            raise DataError(faults)

    def _of_type(self, kind: type, names: Sequence[str] | None) -> Term:
        listed = self.names if names is None else names
        return tuple(name for name in listed if isinstance(self.variables[name], kind))
