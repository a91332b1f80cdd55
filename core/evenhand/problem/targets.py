"""What weights must add up to: the population's margins and totals, under the user's policies."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evenhand.alignment.cells import Cells
from evenhand.alignment.subsample import Subsample
from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, Note, collect
from evenhand.population.tabulator import Kind
from evenhand.problem.features import Feature, features_of
from evenhand.problem.households import HouseholdMargin
from evenhand.problem.overlapping_margins import reconcile, require_agreement
from evenhand.problem.problem import Problem
from evenhand.problem.support import (
    describe_unmatched,
    drop_unmatched,
    note_unsampled,
    percent,
    require_support,
    unsampled_cells,
    with_unsampled,
)
from evenhand.problem.unmatched import Dependence, dependences, hold_unmatched, no_dependences
from evenhand.spec.variables import Term, names_in
from evenhand.usage import usage

MAX_TOTALS = 1_000


@dataclass(frozen=True)
class Margin:
    """The weights of the rows in each cell must add up to its count.

    A margin with a `penalty` is met only in part: a cell of n respondents closes about n / (n +
    penalty) of its gap. In any other, every cell has a row.
    """

    cells: Cells
    cell_of_row: Integers
    penalty: float = 0.0

    @property
    def name(self) -> str:
        return self.cells.name


@dataclass(frozen=True)
class Total:
    """The weighted sum of `values` must be `target`."""

    name: str
    feature: Feature
    values: Floats
    target: float
    penalty: float = 0.0


@dataclass(frozen=True)
class Targets:
    """Targets for the rows of `problem`, which are the rows `kept` of the one asked about."""

    problem: Problem
    kept: Flags
    margins: Sequence[Margin]
    totals: Sequence[Total]
    # Of the margins on the sample, if any. Only a variance needs them, so they are found on demand.
    dependences: Callable[[], Iterable[Dependence]] = no_dependences
    subsample: Subsample | None = None  # In which the relaxed margins were counted, if any.

    @property
    def household_margins(self) -> Sequence[HouseholdMargin]:
        households = self.problem.households
        return households.margins if households else ()

    @property
    def listed(self) -> list[Margin | Total | HouseholdMargin]:
        return [*self.margins, *self.totals, *self.household_margins]

    @property
    def depend_on_sample(self) -> bool:
        return self.dependences is not no_dependences


def targets_for(
    problem: Problem,
    terms: Sequence[Term],
    note: Note,
    *,
    features: Sequence[Feature] = (),
    relaxed: Sequence[Term] = (),
    penalty: float = 0.0,
    subsample: Subsample | None = None,
) -> Targets:
    """A margin for each cross of categories, and a total for each feature and other term.

    The terms `relaxed` are added with a penalty. They may have cells that either side lacks.
    Their cells are counted in the `subsample`, if one is given.
    """
    population = problem.population
    crosses = _without_quantities(problem, terms)
    penalties = _penalties(problem, features, terms, relaxed, penalty)
    quantities = problem.quantities(names_in(feature.term for feature in penalties))
    if problem.settings.unsampled == "error":
        collect(population.require_few_cells, crosses)
    tables = population.cells(crosses)
    if population.kind == Kind.MARGINS:
        require_agreement(tables, population.name, note)
    problem, kept = drop_unmatched(problem, tables, note, filled=quantities)
    require_support(problem, tables)

    collect(lambda name: require_filled(problem, name), quantities)

    one_way = [(name,) for name in problem.categories() if (name,) not in crosses]
    has_others = bool(features or relaxed) and problem.settings.unsampled == "drop"
    others = population.cells(one_way) if has_others else []
    gaps = with_unsampled(problem, [*tables, *others])
    note_unsampled(problem, gaps, note)
    covered = _CoveredPopulation(problem, gaps)
    tables = [cells.scaled_to(problem.total) for cells in covered.cells(tables, note)]
    if population.kind == Kind.MARGINS:
        tables = reconcile(tables)
    of_margins: Callable[[], Iterable[Dependence]] = no_dependences
    if held := describe_unmatched(problem, tables):
        note(f"Held at their sample share: {held}.")
        of_margins = partial(dependences, problem, tables)
        tables = hold_unmatched(problem, tables, problem.base_weights)
    margins = [Margin(cells, cells.locate(problem.sample)) for cells in tables]
    for cells in covered.tables(_without_quantities(problem, relaxed), subsample):
        margins.append(_relaxed_margin(problem, cells, penalty))
    if subsample:
        note(subsample.note)
    totals = _totals(problem, penalties, covered)
    targets = Targets(problem, kept, margins, totals, of_margins, subsample)
    for of_households in targets.household_margins:
        _require_one_population(problem, of_households)
    return targets


def _require_one_population(problem: Problem, margin: HouseholdMargin) -> None:
    """Counts of households fix the persons to a household, so both must count the same people."""
    assert problem.households is not None
    if not margin.is_counted:
        return
    as_shares = f"give shares in {usage('household_margins')}"
    if problem.population.size is None:
        size = "" if problem.settings.within else f" or add {usage('population_size')}"
        raise DataError(
            "The households are counted, but the number of persons is unknown.",
            f"Give counts of persons too{size}, or {as_shares}.",
        )
    if problem.covered < 1:
        raise DataError(
            "Part of the population is left out, and the number of households in the rest is "
            "unknown.",
            f"Merge levels with {usage('recode')}, or {as_shares}.",
        )
    count = margin.cells.counts.sum()
    sizes = 1 / problem.households.portions
    mean = problem.total / count
    if not sizes.min() * (1 - 1e-9) <= mean <= sizes.max() * (1 + 1e-9):
        raise DataError(
            f"{problem.total:,.0f} persons in {count:,.0f} households is {mean:.3g} to each, but "
            f"the sample's have {sizes.min():.0f} to {sizes.max():.0f} respondents.",
            f"Count both in one unit, with a row for every member who counts, or {as_shares}.",
        )


def _without_quantities(problem: Problem, terms: Sequence[Term]) -> list[Term]:
    return [tuple(dict.fromkeys(term)) for term in terms if not problem.quantities(term)]


def _penalties(
    problem: Problem,
    features: Sequence[Feature],
    exact: Sequence[Term],
    relaxed: Sequence[Term],
    penalty: float,
) -> dict[Feature, float]:
    """The penalty of each total. One that is asked for in both ways is met exactly."""
    penalties = dict.fromkeys(features, 0.0)
    for terms, amount in ((relaxed, penalty), (exact, 0.0)):
        for term in filter(problem.quantities, terms):
            penalties |= dict.fromkeys(features_of(term, problem.variables), amount)
    if len(penalties) > MAX_TOTALS:
        raise DataError(
            f"These terms make {len(penalties):,} totals; the limit is {MAX_TOTALS:,}.",
            "Use fewer crosses.",
        )
    return penalties


def covered_share(problem: Problem, terms: Sequence[Term]) -> float:
    """What `--unsampled drop` leaves of the population, for weights that meet these terms."""
    return 1.0 if problem.known_population is None else _covered_population(problem, terms).share()


def covered_cells(problem: Problem, crosses: Sequence[Term]) -> list[Cells]:
    """The population's tables, without the levels that `--unsampled drop` leaves out."""
    singles = [(name,) for name in problem.names]
    return _covered_population(problem, singles).tables(crosses)


def _covered_population(problem: Problem, terms: Sequence[Term]) -> _CoveredPopulation:
    if problem.settings.unsampled != "drop":
        return _CoveredPopulation(problem, [])
    tables = problem.population.cells(problem.crosses_of_categories(terms))
    return _CoveredPopulation(problem, with_unsampled(problem, tables))


def _relaxed_margin(problem: Problem, cells: Cells, penalty: float) -> Margin:
    """Of a cross, the cells that have respondents: the others may be too many to hold."""
    keys, cell_of_row = np.unique(cells.keys_of(problem.sample), return_inverse=True)
    if len(cells.term) == 1:
        keys = np.union1d(keys, cells.keys)
        cell_of_row = np.searchsorted(keys, problem.sample[cells.name])
    sampled = replace(cells, keys=keys, counts=np.zeros(len(keys)))
    counts = np.append(cells.scaled_to(problem.total).counts, 0)[cells.locate(sampled.rows)]
    return Margin(replace(sampled, counts=counts), cell_of_row, penalty)


class _CoveredPopulation:
    """The population without the units in cells that have no respondents.

    A table is counted again without them, so the other margins change too. Margins can only lose
    the cell.
    """

    def __init__(self, problem: Problem, gaps: Sequence[Cells]) -> None:
        self.population = problem.population
        self.sampled = [cells.select(~unsampled_cells(problem, cells)) for cells in gaps]
        names = names_in(cells.term for cells in gaps)
        self.names = () if self.population.kind == Kind.MARGINS else names

    def cells(self, tables: Sequence[Cells], note: Note) -> list[Cells]:
        if not (self.sampled and tables):
            return list(tables)
        wider = self.population.cells([self._widen(cells.term) for cells in tables])
        left = [self._restrict(wide, cells.term) for wide, cells in zip(wider, tables, strict=True)]
        about = "" if self.names or len(self.sampled) == 1 else "about "
        note(f"The weights leave out {about}{percent(1 - self.share())} of the population.")
        return left

    def share(self) -> float:
        """Margins do not say how their gaps overlap, so those count as independent."""
        whole = float(self.population.cells([()])[0].counts[0])
        if self.names:
            return float(self.totals([()], ())[0][0].counts[0]) / whole
        return math.prod(float(cells.counts.sum()) / whole for cells in self.sampled)

    def tables(self, crosses: Sequence[Term], subsample: Subsample | None = None) -> list[Cells]:
        if subsample is None:
            return [cells for cells, *_ in self.totals(crosses, ())]
        return [self._restrict(subsample.cells(self._widen(cross)), cross) for cross in crosses]

    def totals(self, crosses: Sequence[Term], products: Sequence[Term]) -> list[list[Cells]]:
        widened = [self._widen(cross) for cross in crosses]
        if products:
            wider = self.population.totals(widened, products)
        else:
            wider = [[cells] for cells in self.population.cells(widened)]
        return [
            [self._restrict(wide, cross) for wide in tables]
            for tables, cross in zip(wider, crosses, strict=True)
        ]

    def _widen(self, term: Term) -> Term:
        return tuple(dict.fromkeys(term + self.names))

    def _restrict(self, wide: Cells, term: Term) -> Cells:
        for sampled in self.sampled:
            if set(sampled.term) <= set(wide.term):
                wide = wide.select(sampled.locate(wide.rows) >= 0)
        if not len(wide):
            raise DataError(
                "No part of the population has respondents.",
                "Check that the levels match.",
            )
        return wide.collapse(term)


def _totals(
    problem: Problem,
    penalties: Mapping[Feature, float],
    covered: _CoveredPopulation,
) -> list[Total]:
    sides = {
        feature: (problem.categories(feature.term), problem.quantities(feature.term))
        for feature in penalties
    }
    crosses = list(dict.fromkeys(cross for cross, _ in sides.values()))
    products = list(dict.fromkeys(product for _, product in sides.values() if product))
    # A table is read once for them all. Margins know only some crosses with some products.
    requests = [(crosses, products)]
    if problem.population.kind == Kind.MARGINS:
        requests = [([cross], [own] if own else []) for cross, own in dict.fromkeys(sides.values())]
    summed = {
        (cross, product): (tables[0], cells)
        for some, own in requests
        for cross, tables in zip(some, covered.totals(some, own), strict=True)
        for product, cells in zip([(), *own], tables, strict=True)
    }
    totals = []
    for feature, (cross, product) in sides.items():
        counts, cells = summed[cross, product]
        indicator = Feature(cross, tuple(code for code in feature.codes if code is not None))
        if (in_cell := indicator.of(cells.rows)).any():
            target = in_cell @ cells.counts * problem.total / counts.counts.sum()
            values = feature.of(problem.sample)
            name = feature.label(problem.variables)
            totals.append(Total(name, feature, values, float(target), penalties[feature]))
    return totals


def require_filled(problem: Problem, name: str) -> None:
    blank = np.isnan(problem.sample[name])
    if blank.any():
        raise DataError(
            f"The quantity {name} is blank in {problem.name_rows(blank)} of the sample.",
            "Fill those in, or give those respondents no weight with "
            f"{usage('unmatched', 'drop')}.",
            variable=name,
        )
