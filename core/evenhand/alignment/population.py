"""The population as methods see it: cells, totals and batches of rows in the sample's codes."""

import decimal
import enum
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.alignment.cells import Cells, cross_keys, cross_shape
from evenhand.alignment.coding import Coding, band_coding
from evenhand.arrays import Floats
from evenhand.design.design import Design
from evenhand.errors import DataError
from evenhand.memo import Memo
from evenhand.population.combined import source_for
from evenhand.population.tabulator import Kind, Split, Tabulator, Tally
from evenhand.spec.variables import Category, Rows, Term
from evenhand.tables.dataset import Dataset

BATCH_ROWS = 100_000
QUINTILES = (0.2, 0.4, 0.6, 0.8)
_SMALL_CROSS = 1_000_000


class Need(enum.StrEnum):
    """The least that a method must know about the population."""

    NOTHING = "nothing"
    MARGINS = "margins"
    CELLS = "cells"
    ROWS = "rows or cells"
    SURVEY = "reference survey"


class Size(NamedTuple):
    """The number of `units`, if it is known, and what the population's own counts add up to."""

    units: float | None
    counted: float


class SharesOutside(NamedTuple):
    """The shares of the population that a range of a quantity leaves out."""

    below: float
    above: float
    blank: float


class AlignedPopulation:
    """Counts add up to `size`, or to 1 where only shares are known and `size` is None.

    `counts_units` means that they are real numbers of units, among which are the respondents.
    """

    added: Term = ()  # The variables that a model has brought to it.

    def __init__(self, tabulator: Tabulator, codings: Mapping[str, Coding], size: Size) -> None:
        self.tabulator = tabulator
        self.codings = codings
        self.name = tabulator.name
        self.kind = tabulator.kind
        self.variables = {name: coding.variable for name, coding in codings.items()}
        self.sizing = size
        self.size = size.units
        self.counts_units = self.kind in (Kind.FRAME, Kind.CELLS) and size.units == size.counted
        self.memo = Memo()  # For work that replicates and outcomes share.
        self._scale = (size.units or 1.0) / size.counted
        self._cells: dict[Term, Cells] = {
            (): Cells((), np.zeros(1, dtype=np.intp), np.array([size.units or 1.0])),
        }

    @classmethod
    def of_tallies(
        cls,
        tabulator: Tabulator,
        codings: Mapping[str, Coding],
        tallies: Mapping[Term, Tally],
        *,
        respondents: int,
        size: float | None,
    ) -> AlignedPopulation:
        """From what has been counted already, which is at least one tally."""
        counted = float(next(iter(tallies.values())).counts.sum())
        # Counts that add up to less than the sample are shares, percentages or thousands.
        has_scale = bool(size) or (counted >= respondents and tabulator.has_scale(counted))
        units = (size or counted) if has_scale else None
        population = cls(tabulator, codings, Size(units, counted))
        population._cells |= {
            term: population._align(term, tally)[0] for term, tally in tallies.items() if term
        }
        return population

    @property
    def extent(self) -> str:
        return f"of {self.size:,.0f} units" if self.size else "of unknown size"

    def cells(self, terms: Sequence[Term]) -> list[Cells]:
        """The cells that hold anyone, for each cross of categories. All are counted in one pass."""
        if missing := [term for term in dict.fromkeys(terms) if term not in self._cells]:
            for term, tally in zip(missing, self._tally(missing, ()), strict=True):
                self._cells[term] = self._align(term, tally)[0]
        return [self._cells[term] for term in terms]

    def totals(self, crosses: Sequence[Term], products: Sequence[Term]) -> list[list[Cells]]:
        """For each cross of categories: its counts, then each product's total in those cells."""

        def count() -> list[list[Cells]]:
            tallies = self._tally(crosses, products)
            return [
                self._align(cross, tally) for cross, tally in zip(crosses, tallies, strict=True)
            ]

        return list(self.memo.get(("totals", tuple(crosses), tuple(products)), count))

    def banded(self, names: Term, shares: tuple[float, ...] = QUINTILES) -> AlignedPopulation:
        """The same population, with these quantities cut at its quantiles."""

        def cut() -> AlignedPopulation:
            bands = {
                name: replace(self._bands(name, shares), recode=self.codings[name].recode)
                for name in names
            }
            banded = AlignedPopulation(self.tabulator, {**self.codings, **bands}, self.sizing)
            banded._cells |= self._cells
            return banded

        return self.memo.get(("banded", names, shares), cut)

    def shares_outside(self, ranges: Mapping[str, tuple[float, float]]) -> list[SharesOutside]:
        """For each quantity, the population's shares below its range, above it, and blank."""
        if not ranges:
            return []
        splits = [
            [Split(name, (low, math.nextafter(high, math.inf)))]
            for name, (low, high) in ranges.items()
        ]
        shares = []
        for tally in self.tabulator.tally(splits):
            (bands,) = tally.keys
            by_band = {
                bands.values[code]: count / tally.counts.sum()
                for code, count in zip(bands.codes, tally.counts, strict=True)
            }
            shares.append(
                SharesOutside(
                    below=by_band.get(0, 0.0),
                    above=by_band.get(2, 0.0),
                    blank=by_band.get(None, 0.0),
                ),
            )
        return shares

    def batches(self, names: Sequence[str] | None = None, size: int = BATCH_ROWS) -> Iterator[Rows]:
        """The population in bounded batches of rows, each weighted by the units it stands for.

        Categories with a small cross are counted in place, and arrive as cells.
        """
        term = tuple(self.variables if names is None else names)
        categories = self._categories(term)
        has_quantity = len(categories) < len(term)
        cross_size = math.prod(len(category.levels) for category in categories)
        if has_quantity or cross_size > _SMALL_CROSS:
            yield from (rows for rows, _ in self.stream(term, size=size))
            return
        cells = self.cells([term])[0].rows
        for start in range(0, len(cells), size):
            yield cells.take(slice(start, start + size))

    def stream(
        self,
        names: Term,
        also: Term = (),
        size: int = BATCH_ROWS,
    ) -> Iterator[tuple[Rows, Dataset]]:
        """The table's own rows, aligned, beside the batch as read with the columns `also`."""
        for batch, weights in self.tabulator.batches(names + also, size):
            yield self._rows(names, batch, weights), batch

    @cached_property
    def survey(self) -> tuple[Rows, Design]:
        """A reference survey's rows and design. It is a sample too, and so is held in memory."""
        names = tuple(
            name for name in self.variables if source_for(self.tabulator, name).kind != Kind.MARGINS
        )
        table, weights, design = self.tabulator.survey(names)
        return self._rows(names, table, weights), design

    def with_joined(self, rows: Rows) -> Rows:
        """With any columns that were looked up in another table."""
        return rows

    def survey_column(self, name: str) -> Dataset:
        """A table that holds another column of a reference survey, for the rows of `survey`."""
        names = tuple(self.variables)
        table, weights, design = self.tabulator.survey((*names, name))
        rows = self._rows(names, table, weights)
        known, known_design = self.survey
        pairs = [
            (rows.weights, known.weights),
            (design.unit_of_row, known_design.unit_of_row),
            *((rows[variable], known[variable]) for variable in names),
        ]
        if not all(np.array_equal(new, old, equal_nan=True) for new, old in pairs):
            raise DataError(
                f"{self.name} gave other rows, or another order, when {name} was read from it.",
                "Copy the survey to a file, and use that.",
            )
        return table

    def _bands(self, name: str, shares: Sequence[float]) -> Coding:
        *found, greatest = self.tabulator.quantiles(name, [*shares, 1])
        if greatest is None:
            raise DataError(f"{name} is blank throughout {self.name}.", variable=name)
        edges = {edge for edge in found if edge is not None} or {greatest}
        # Eight digits, rounded down, keep the labels readable and each edge's own value above it.
        shortened = decimal.Context(prec=8, rounding=decimal.ROUND_FLOOR).create_decimal
        readable = {float(shortened(repr(edge))) for edge in edges}
        edges = readable if len(readable) == len(edges) else edges
        return band_coding(name, tuple(sorted(edges)), has_blanks=True)

    def _rows(self, names: Term, table: Dataset, weights: Floats) -> Rows:
        columns = {name: self.codings[name].of_rows(table) for name in names}
        return Rows({name: self.variables[name] for name in names}, columns, weights * self._scale)

    def _categories(self, term: Term) -> list[Category]:
        return [variable for name in term if isinstance(variable := self.variables[name], Category)]

    def _tally(self, crosses: Sequence[Term], products: Sequence[Term]) -> list[Tally]:
        for cross in crosses:
            cross_shape(self._categories(cross))
        return self.tabulator.tally(
            [[self.codings[name].split for name in cross] for cross in crosses],
            products,
        )

    def _align(self, term: Term, tally: Tally) -> list[Cells]:
        variables = self._categories(term)
        codes = [
            self.codings[name].of_groups(key) for name, key in zip(term, tally.keys, strict=True)
        ]
        keys = cross_keys(variables, codes, len(tally.counts))
        tables = [
            Cells.gather(variables, keys, values * self._scale)
            for values in (tally.counts, *tally.sums)
        ]
        rounding = tally.rounding * (1 + len(keys) - len(tables[0]))
        return [replace(table, rounding=rounding).select(tables[0].counts > 0) for table in tables]
