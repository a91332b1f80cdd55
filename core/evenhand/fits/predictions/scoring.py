"""The columns that a batch of the population gains. It needs no table, so it can run anywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.alignment.coding import Coding
from evenhand.alignment.population import AlignedPopulation
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Integers
from evenhand.fits.predictions.summaries import RowModel
from evenhand.memo import Memo
from evenhand.population.from_table import TableTabulator
from evenhand.problem.context import Context
from evenhand.problem.problem import Problem
from evenhand.spec.margins import Margins
from evenhand.spec.sides import Population, Sample
from evenhand.spec.variables import Rows
from evenhand.tables.caching import CachedTable
from evenhand.tables.dataset import Dataset
from evenhand.tables.table import TextFormat


@dataclass(frozen=True)
class RowCoder:
    """Finds a model's own rows in a batch of the whole table, and puts them in its codes.

    `known` has the levels of each category that hold anyone, on either side.
    """

    tabulator: TableTabulator
    names: Sequence[str]  # Also of the variables that tell its rows from the others.
    codings: dict[str, Coding]
    known: dict[str, Integers]

    @classmethod
    def of(cls, problem: Problem) -> RowCoder:
        population = problem.population
        tabulator = population.tabulator
        assert isinstance(tabulator, TableTabulator)
        codings = {
            name: coding
            for name, coding in population.codings.items()
            if name not in population.added
        }
        names = list(dict.fromkeys([*codings, *tabulator.deciding_names]))
        for name in names:
            tabulator.bands(name)  # It remembers them, and so asks the table nothing more.
        known = {
            name: np.union1d(population.cells([(name,)])[0].keys, problem.sample[name])
            for name in problem.categories([name for name in problem.names if name in codings])
        }
        return cls(tabulator, names, codings, known)

    def code(self, batch: Dataset) -> tuple[Integers, Rows]:
        """The places of its rows, and those rows."""
        batch = self.tabulator.with_numbers_for_bands(batch, self.names)
        places = np.flatnonzero(self.tabulator.own_rows(batch))
        if len(places) < batch.frame.height:
            batch = replace(batch, frame=batch.frame[places])
        if not len(places):
            return places, Rows({}, {}, np.ones(0))
        rows = Rows(
            {name: coding.variable for name, coding in self.codings.items()},
            {name: coding.of_rows(batch) for name, coding in self.codings.items()},
            np.ones(len(places)),
        )
        is_known = np.ones(len(rows), dtype=bool)
        for name, levels in self.known.items():
            is_known &= np.isin(rows[name], levels)
        return places[is_known], rows.take(is_known)


class Part(NamedTuple):
    """A model of one outcome, for all rows or for those of a group or a wave.

    It fills the `copy` of each row that is its wave's. In a model of all waves, `wave` is the name
    of their variable and that one's code.
    """

    subjects: Sequence[str]  # What its columns are of: the outcome, or each of its levels.
    coder: RowCoder
    model: RowModel
    copy: int = 0
    wave: tuple[str, int] | None = None

    def rows_of(self, batch: Dataset) -> tuple[Integers, Rows]:
        places, rows = self.coder.code(batch)
        if self.wave:
            name, code = self.wave
            rows = rows.with_column(self.model.problem.variables[name], np.full(len(rows), code))
        return places, rows


@dataclass(frozen=True)
class Scorer:
    """`waves` is set where one population serves them all, so that each row has a copy for each.

    `multiplier` names the share of a row's units who count.
    """

    parts: Sequence[Part]
    reads: Sequence[str]
    keeps: Sequence[str]
    waves: pl.Series | None
    multiplier: str | None
    table_name: str
    text_format: TextFormat | None

    # Predicting needs none of these, and they hold tables, connections and the sample's answers.
    stays_behind = (
        *(Context, Memo, SampleReader, AlignedPopulation, CachedTable),
        *(Sample, Population, Margins, Dataset),
    )

    @property
    def copies(self) -> int:
        return 1 if self.waves is None else len(self.waves)

    @property
    def names(self) -> list[str]:
        """Of the columns of numbers."""
        of_outcomes = dict.fromkeys(part.subjects for part in self.parts)
        subjects = [subject for own in of_outcomes for subject in own]
        subjects += [self.multiplier] if self.multiplier else []
        statistics = self.parts[0].model.statistics
        return [f"{subject}_{statistic}" for subject in subjects for statistic in statistics]

    @property
    def schema(self) -> pl.Schema:
        waves = {} if self.waves is None else {self.waves.name: self.waves.dtype}
        return pl.Schema(waves | dict.fromkeys(self.names, pl.Float64()))

    def __call__(self, frame: pl.DataFrame, offset: int = 0) -> pl.DataFrame:
        batch = Dataset(frame, self.table_name, self.text_format, offset)
        columns = {name: np.full((frame.height, self.copies), np.nan) for name in self.names}
        # The first outcome has the last word on the multiplier.
        for part in reversed(self.parts):
            places, rows = part.rows_of(batch)
            if not len(places):
                continue
            outcome, members = part.model.summarise(rows)
            of_subject = dict(zip(part.subjects, outcome.swapaxes(0, 1), strict=True))
            if self.multiplier:
                of_subject[self.multiplier] = members[:, 0]
            for subject, found in of_subject.items():
                for statistic, values in zip(part.model.statistics, found, strict=True):
                    has = ~np.isnan(values)
                    columns[f"{subject}_{statistic}"][places[has], part.copy] = values[has]
        added = [pl.Series(name, own.ravel(), nan_to_null=True) for name, own in columns.items()]
        if self.waves is not None:
            added.insert(0, self.waves.gather(np.tile(np.arange(self.copies), frame.height)))
        return pl.DataFrame(added)
