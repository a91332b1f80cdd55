"""What weights must add up to: the population's margins and totals, after the user's policies are applied."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from evenhand.arrays import Flags, Floats, Integers
from evenhand.data.cells import Cells
from evenhand.data.census import Kind
from evenhand.data.holding import Dependence, dependences, hold_unmatched
from evenhand.data.problem import Note, Problem
from evenhand.data.reconcile import reconcile, require_agreement
from evenhand.data.support import (
    describe_unmatched,
    describe_unsampled,
    drop_unmatched,
    percent,
    require_support,
    unsampled_cells,
)
from evenhand.data.variables import Term
from evenhand.errors import DataError, collect, name_rows

MAX_TOTALS = 1_000


@dataclass(frozen=True)
class Margin:
    """The weights of the rows in each cell must add up to its count. Every cell has a row."""

    cells: Cells
    cell_of_row: Integers

    @property
    def name(self) -> str:
        return self.cells.name


@dataclass(frozen=True)
class Total:
    """The weighted sum of `values` must be `target`."""

    name: str
    values: Floats
    target: float


@dataclass(frozen=True)
class Targets:
    """Targets for the rows of `problem`, which are the rows `kept` of the problem that was asked about."""

    problem: Problem
    kept: Flags
    margins: Sequence[Margin]
    totals: Sequence[Total]
    dependences: Callable[[], Iterable[Dependence]] = tuple  # Of the margins on the sample, if any.


def targets_for(problem: Problem, terms: Sequence[Term], note: Note) -> Targets:
    """A margin for each cross of categories, and totals for each term with a quantity in it."""
    population = problem.population
    crosses = [tuple(dict.fromkeys(problem.categories(term))) for term in terms]
    products = [problem.quantities(term) for term in terms]
    plain = list(dict.fromkeys(cross for cross, product in zip(crosses, products, strict=True) if not product))
    tables = population.cells(plain)
    if population.kind == Kind.MARGINS:
        require_agreement(tables, population.name, note)
    problem, kept = drop_unmatched(problem, tables, note, filled=tuple(dict.fromkeys(sum(products, ()))))
    require_support(problem, tables)

    gaps = [cells for cells in tables if unsampled_cells(problem, cells).any()]
    for cells in gaps:
        note(f"Left out for want of respondents: {describe_unsampled(cells, unsampled_cells(problem, cells))}.")
    reachable = _Reachable(problem, gaps)
    tables = [cells.scaled_to(problem.total) for cells in reachable.cells(tables, note)]
    if population.kind == Kind.MARGINS:
        tables = reconcile(tables)
    moving: Callable[[], Iterable[Dependence]] = tuple
    if held := describe_unmatched(problem, tables):
        note(f"Held at their sample share: {held}.")
        moving, tables = partial(dependences, problem, tables), hold_unmatched(problem, tables, problem.base_weights)
    margins = [Margin(cells, cells.locate(problem.sample)) for cells in tables]
    with_quantities = [pair for pair in zip(crosses, products, strict=True) if pair[1]]
    return Targets(problem, kept, margins, _totals(problem, with_quantities, reachable), moving)


class _Reachable:
    """The population without the units in cells that have no respondents.

    A table is counted again without them, so the other margins change too. Margins can only lose the cell.
    """

    def __init__(self, problem: Problem, gaps: Sequence[Cells]) -> None:
        self.population = problem.population
        self.sampled = [cells.select(~unsampled_cells(problem, cells)) for cells in gaps]
        names = dict.fromkeys(name for cells in gaps for name in cells.term)
        self.names = () if self.population.kind == Kind.MARGINS else tuple(names)

    def cells(self, tables: Sequence[Cells], note: Note) -> list[Cells]:
        if not self.sampled:
            return list(tables)
        wider = self.population.cells([self._widen(cells.term) for cells in tables])
        left = [self._restrict(wide, cells.term) for wide, cells in zip(wider, tables, strict=True)]
        lost = 1 - min(cells.counts.sum() for cells in left) / tables[0].counts.sum()
        at_least = "" if self.names or len(self.sampled) == 1 else "at least "
        note(f"The weights leave out {at_least}{percent(lost)} of the population and scale up the rest.")
        return left

    def totals(self, crosses: Sequence[Term], products: Sequence[Term]) -> list[list[Cells]]:
        wider = self.population.totals([self._widen(cross) for cross in crosses], products)
        return [[self._restrict(wide, cross) for wide in tables] for tables, cross in zip(wider, crosses, strict=True)]

    def _widen(self, term: Term) -> Term:
        return tuple(dict.fromkeys(term + self.names))

    def _restrict(self, wide: Cells, term: Term) -> Cells:
        for sampled in self.sampled:
            if set(sampled.term) <= set(wide.term):
                wide = wide.select(sampled.locate(wide.rows) >= 0)
        if not len(wide):
            raise DataError("No part of the population has respondents.", "Check that the levels match.")
        return wide.collapse(term)


def _totals(problem: Problem, terms: Sequence[tuple[Term, Term]], reachable: _Reachable) -> list[Total]:
    if not terms:
        return []
    crosses, products = (list(dict.fromkeys(side)) for side in zip(*terms, strict=True))
    collect(lambda name: _require_filled(problem, name), dict.fromkeys(sum(products, ())))
    summed = dict(zip(crosses, reachable.totals(crosses, products), strict=True))
    if (count := sum(len(summed[cross][0]) for cross, _ in terms)) > MAX_TOTALS:
        raise DataError(f"These terms make {count:,} totals; the limit is {MAX_TOTALS:,}.", "Use fewer crosses.")
    totals = []
    for cross, product in terms:
        counts, *sums = summed[cross]
        cells = replace(counts, counts=sums[products.index(product)].counts * (problem.total / counts.counts.sum()))
        values = np.prod([problem.sample[name] for name in product], axis=0)
        cell_of_row = cells.locate(problem.sample)
        for cell, (key, target) in enumerate(zip(cells.keys, cells.counts, strict=True)):
            name = ":".join(product) + (f" in {cells.name} {cells.label(key)}" if cross else "")
            totals.append(Total(name, values * (cell_of_row == cell), float(target)))
    return totals


def _require_filled(problem: Problem, name: str) -> None:
    blank = np.isnan(problem.sample[name])
    if blank.any():
        rows = np.bincount(problem.positions[blank]) > 0
        raise DataError(
            f"The quantity {name} is blank in {name_rows(rows)} of the sample.",
            "Fill those in, or give those respondents no weight with --unmatched drop.",
            variable=name,
        )
