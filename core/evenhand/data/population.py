"""The population as methods see it: in the sample's codes, answering with cells, totals and batches of rows."""

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from evenhand.data.cells import Cells, cross_keys, cross_shape
from evenhand.data.census import Census, Tally
from evenhand.data.coding import Coding
from evenhand.data.variables import Category, Rows, Term

BATCH_ROWS = 100_000


class Need(enum.StrEnum):
    """The least that a method must know about the population."""

    NOTHING = "nothing"
    MARGINS = "margins"
    CELLS = "cells"
    ROWS = "rows or cells"


class AlignedPopulation:
    """Counts add up to `size`, or to 1 where only shares are known and `size` is None."""

    def __init__(
        self,
        census: Census,
        codings: Mapping[str, Coding],
        tallies: Mapping[Term, Tally],
        *,
        respondents: int,
        size: float | None,
    ) -> None:
        self.census = census
        self.codings = codings
        self.name = census.name
        self.kind = census.kind
        self.variables = {name: coding.variable for name, coding in codings.items()}
        counted = float(next(iter(tallies.values())).counts.sum())
        # Counts that add up to less than the sample are shares, percentages or thousands.
        self.size = size or (counted if counted >= respondents and census.has_scale(counted) else None)
        self._scale = (self.size or 1.0) / counted
        self._cells = {term: self._align(term, tally)[0] for term, tally in tallies.items()}

    def cells(self, terms: Sequence[Term]) -> list[Cells]:
        """The cells that hold anyone, for each cross of categories. All are counted in one pass."""
        if missing := [term for term in dict.fromkeys(terms) if term not in self._cells]:
            for term, tally in zip(missing, self._tally(missing, ()), strict=True):
                self._cells[term] = self._align(term, tally)[0]
        return [self._cells[term] for term in terms]

    def totals(self, crosses: Sequence[Term], products: Sequence[Term]) -> list[list[Cells]]:
        """For each cross of categories: its counts, then the total in those cells of each product."""
        return [self._align(*pair) for pair in zip(crosses, self._tally(crosses, products), strict=True)]

    def batches(self, names: Sequence[str] | None = None, size: int = BATCH_ROWS) -> Iterator[Rows]:
        """The population's rows, or its cells weighted by their counts, a bounded number at a time."""
        variables = {name: self.variables[name] for name in (self.variables if names is None else names)}
        for batch, weights in self.census.batches(list(variables), size):
            columns = {name: self.codings[name].of_rows(batch) for name in variables}
            yield Rows(variables, columns, weights * self._scale)

    def _categories(self, term: Term) -> list[Category]:
        return [variable for name in term if isinstance(variable := self.variables[name], Category)]

    def _tally(self, crosses: Sequence[Term], products: Sequence[Term]) -> list[Tally]:
        for cross in crosses:
            cross_shape(self._categories(cross))
        return self.census.tally([[self.codings[name].split for name in cross] for cross in crosses], products)

    def _align(self, term: Term, tally: Tally) -> list[Cells]:
        variables = self._categories(term)
        codes = [self.codings[name].of_groups(key) for name, key in zip(term, tally.keys, strict=True)]
        keys = cross_keys(variables, codes, len(tally.counts))
        tables = [Cells.gather(variables, keys, values * self._scale) for values in (tally.counts, *tally.sums)]
        rounding = tally.rounding * (1 + len(keys) - len(tables[0]))
        return [replace(table, rounding=rounding).select(tables[0].counts > 0) for table in tables]
