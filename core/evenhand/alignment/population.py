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
from evenhand.alignment.subsample import Subsample, raked
from evenhand.arrays import Flags, Floats, Integers
from evenhand.design.design import Design
from evenhand.errors import DataError
from evenhand.memo import Memo
from evenhand.population.combined import source_for
from evenhand.population.from_table import TableTabulator, is_past_limit, subsampler_of
from evenhand.population.tabulator import Kind, Split, Tabulator, Tally
from evenhand.spec.cuts import band_codes
from evenhand.spec.variables import Category, Rows, Term, names_in
from evenhand.tables.dataset import Dataset
from evenhand.tables.table import Draw
from evenhand.usage import usage

BATCH_ROWS = 100_000
QUINTILES = (0.2, 0.4, 0.6, 0.8)
# Twentieths, and finer in the tails, where a sample is apt to be thin.
FINE_SHARES = (0.005, 0.01, 0.025, *(step / 20 for step in range(1, 20)), 0.975, 0.99, 0.995)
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

    def is_tabulated(self, name: str) -> bool:
        """Whether a table gives the variable, so that it can be cut and crossed at will."""
        return source_for(self.tabulator, name).kind != Kind.MARGINS

    def cells(self, terms: Sequence[Term]) -> list[Cells]:
        """The cells that hold anyone, for each cross of categories. All are counted in one pass."""
        if missing := [term for term in dict.fromkeys(terms) if term not in self._cells]:
            for term, tally in zip(missing, self._tally(missing, ()), strict=True):
                self._cells[term] = self._align(term, tally)[0]
        return [self._cells[term] for term in terms]

    def require_few_cells(self, cross: Term) -> None:
        """For a cross that needs respondents in every cell, before its cells are fetched."""
        if cross in self._cells or not set(cross).isdisjoint(self.added):
            return
        if not is_past_limit(self.tabulator, math.prod(cross_shape(self._categories(cross)))):
            return
        count = self._frame.count_cells([self.codings[name].split for name in cross])
        if is_past_limit(self.tabulator, count):
            raise DataError(
                f"{':'.join(cross)} has {count:,} cells in {self.name}, too many for each to have "
                "a respondent.",
                f"Cross fewer variables, merge levels with {usage('recode')}, or use an outcome "
                f"model. {usage('population_rows', 'all')} shows which cells have none.",
                variable=":".join(cross),
            )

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
        if not self._has_few_cells(term, _SMALL_CROSS):
            yield from (rows for rows, _ in self.stream(term, size=size))
            return
        yield from self.cells([term])[0].rows.in_batches(size)

    def representatives(self, names: Term | None = None, by: Term = ()) -> Iterator[Rows]:
        """As `batches`, but of the subsample where there is one."""
        if (subsample := self.subsample(names, by)) is None:
            return self.batches(names)
        rows = subsample.rows if names is None else subsample.rows.only(names)
        return rows.in_batches(BATCH_ROWS)

    def subsample(self, names: Term | None = None, by: Term = ()) -> Subsample | None:
        """Of a frame past the limit, unless the cells of `names` are few enough to be counted.

        It is raked to the exact margins of all variables. With `by`, each cell of that cross then
        has rows enough and its exact size.
        """
        if (subsampler := subsampler_of(self.tabulator)) is None:
            return None
        most_cells = min(_SMALL_CROSS, subsampler.limit / 2 / self._frame.parts)
        if self._has_few_cells(tuple(self.variables if names is None else names), most_cells):
            return None
        whole = self.memo.get(("subsample", ()), self._raked)
        return (
            self.memo.get(("subsample", by), lambda: self._stratified(whole, by)) if by else whole
        )

    def subsample_for(self, crosses: Sequence[Term]) -> Subsample | None:
        """The subsample, if the tables of these categories may be too large to fetch together."""
        if (subsampler := subsampler_of(self.tabulator)) is None:
            return None
        cells = sum(math.prod(cross_shape(self._categories(cross))) for cross in crosses)
        # The other half is for margins and groups.
        if cells * self._frame.parts <= subsampler.spare_rows / 2:
            return None
        return self.subsample(names_in(crosses))

    def rows_drawn(self, names: Term, also: Term = ()) -> tuple[Rows, Dataset, Floats]:
        """The subsample before it is raked, aligned and as read, and the chance of each row."""
        (whole,) = self.cells([()])
        table, chances = self._frame.drawn((*self.variables, *also))
        draw = self._frame.for_small_groups([])
        if draw and self._is_small(whole, draw).all():
            table, chances = self._frame.drawn((*self.variables, *also), draw)
        self._require_rows(whole, np.zeros(len(chances), dtype=np.intp), chances)
        return self._rows(names, table, 1 / chances), table, chances

    def completed(self, rows: Rows) -> Rows:
        """Rows of the table, with any variables that a model has added and that they lack."""
        return rows

    @property
    def _frame(self) -> TableTabulator:
        assert isinstance(self.tabulator, TableTabulator)
        return self.tabulator

    def _raked(self) -> Subsample:
        names = tuple(self.variables)
        rows, _, chances = self.rows_drawn(names)
        quantities = [name for name in names if not isinstance(self.variables[name], Category)]
        # One that is blank in every row drawn may have no quantiles.
        quantities = [name for name in quantities if not np.isnan(rows[name]).all()]
        banded = self.banded(tuple(quantities), FINE_SHARES)
        codes = {
            name: band_codes(rows[name], banded.codings[name].edges or ()) for name in quantities
        }
        in_bands = Rows(banded.variables, {**rows.columns, **codes}, rows.weights)
        tables = banded.cells([(own.name,) for own in banded._categories(names)])
        margins = [(cells, self._cell_of_row(cells, in_bands)) for cells in tables]
        rows, factors = raked(rows, self.size or 1.0, margins)
        assert self._frame.subsampler is not None
        note = self._frame.subsampler.note
        return Subsample(rows, chances, np.zeros(len(rows), dtype=np.intp), note, factors)

    def _stratified(self, whole: Subsample, by: Term) -> Subsample:
        """The rows of a small cell give way to those of a draw from the small cells alone."""
        (cells,) = self.cells([by])
        rows = whole.rows
        chances = whole.chances
        draw = self._frame.for_small_groups([self.codings[name].split for name in by])
        if draw and (is_small := self._is_small(cells, draw)).any():
            names = tuple(self.variables)
            table, own_chances = self._frame.drawn(names, draw)
            own = self._rows(names, table, 1 / own_chances)
            kept = ~is_small[self._cell_of_row(cells, rows)]
            added = is_small[self._cell_of_row(cells, own)]
            rows = Rows.stack([rows.take(kept), own.take(added)])
            chances = np.append(chances[kept], own_chances[added])
        cell_of_row = self._cell_of_row(cells, rows)
        self._require_rows(cells, cell_of_row, chances)
        ratios = cells.counts / np.bincount(cell_of_row, rows.weights)
        rows = rows.weighted(rows.weights * ratios[cell_of_row])
        return Subsample(rows, chances, cell_of_row, whole.note)

    def _is_small(self, cells: Cells, draw: Draw) -> Flags:
        """Whether each cell is certain to lie within the groups that the draw is from."""
        return np.round(cells.counts / self._scale) < draw.rows / draw.chance

    def _cell_of_row(self, cells: Cells, rows: Rows) -> Integers:
        found = cells.locate(rows).astype(np.intp)
        if (found < 0).any():
            raise DataError(f"{self.name} changed while it was read.", "Try again.")
        return found

    def _require_rows(self, cells: Cells, cell_of_row: Integers, chances: Floats) -> None:
        """Two rows show an error, and a cell that was taken whole has none."""
        seen = np.bincount(cell_of_row, minlength=len(cells))
        certain = np.bincount(cell_of_row, chances == 1, len(cells))
        if ((seen < 2) & (certain == 0)).any():
            raise DataError(
                f"The subsample of {self.name} has too few rows of some group.",
                f"Add {usage('population_rows', 'all')}.",
            )

    def _has_few_cells(self, term: Term, most: float) -> bool:
        categories = self._categories(term)
        cross_size = math.prod(len(category.levels) for category in categories)
        return len(categories) == len(term) and cross_size <= most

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
        names = tuple(filter(self.is_tabulated, self.variables))
        table, weights, design = self.tabulator.survey(names)
        return self._rows(names, table, weights), design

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
        if subsampler_of(self.tabulator):
            names = tuple(self.variables)
            *found, greatest = self._frame.quantiles_of_subsample(names, name, [*shares, 1])
        else:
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
