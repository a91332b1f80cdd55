"""Decides what kind each variable is, and puts the sample and the population in the same codes."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evenhand.alignment.cells import MAX_CELLS
from evenhand.alignment.coding import (
    Coding,
    code_bands,
    code_category,
    require_no_stray_text,
    require_recoded_levels,
)
from evenhand.alignment.merging import merge_small_levels
from evenhand.alignment.population import AlignedPopulation
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Floats
from evenhand.errors import DataError, collect
from evenhand.population.combined import source_for
from evenhand.population.from_table import TableTabulator, is_past_limit
from evenhand.population.missing_codes import FarValues
from evenhand.population.tabulator import Kind, Split, Tabulator, Tally
from evenhand.spec.variables import Category, Quantity, Term, names_in
from evenhand.tables.dataset import matching_name
from evenhand.tables.factors import Factor, factorize_all
from evenhand.tables.labels import matches_by_code
from evenhand.tables.leading_zeros import codes_among, has_leading_zeros
from evenhand.tables.levels import FEW_VALUES, MAX_LEVELS, levels_of, match_key, require_few_levels
from evenhand.usage import usage

# A quick look needs slack for the spellings of a blank, which the exact count leaves out.
_MANY_VALUES = FEW_VALUES + 3


@dataclass(frozen=True)
class _Reading:
    """How a variable will be read, as far as that is known before the population is counted."""

    name: str
    by_value: bool = False  # Each distinct value is a level.
    values: Factor | None = None  # The sample's, once they are read.
    numbers: Floats | None = None
    edges: tuple[float, ...] | None = None
    # Numbers that stay a category only if the population has few values too.
    undecided: bool = False

    @property
    def is_counted(self) -> bool:
        return self.by_value or self.edges is not None


class _Coded(NamedTuple):
    """A variable's coding, and the sample's column in it."""

    coding: Coding
    column: NDArray[Any]


class Alignment(NamedTuple):
    """Each variable's coding, the sample's columns in it, and the population."""

    codings: dict[str, Coding]
    columns: dict[str, NDArray[Any]]
    population: AlignedPopulation | None


def align(reader: SampleReader, tabulator: Tabulator | None, terms: Sequence[Term]) -> Alignment:
    return _Aligner(reader, tabulator).align(terms)


@dataclass(frozen=True)
class _Aligner:
    reader: SampleReader
    tabulator: Tabulator | None

    def align(self, terms: Sequence[Term]) -> Alignment:
        names = names_in(terms)
        collect(self._require, names)
        readings = self._read_sample(names)
        tallies = self._count(readings, terms)
        coded = collect(
            lambda reading: self._code_and_merge(reading, tallies.get((reading.name,))),
            readings.values(),
        )
        codings = {name: own.coding for name, own in zip(names, coded, strict=True)}
        columns = {name: own.column for name, own in zip(names, coded, strict=True)}
        if self.tabulator is None:
            return Alignment(codings, columns, None)
        usable = {
            term: tally
            for term, tally in tallies.items()
            if not any(isinstance(codings[name].variable, Quantity) for name in term)
        }
        population = AlignedPopulation.of_tallies(
            self.tabulator,
            codings,
            usable or {(): self.tabulator.tally([[]])[0]},
            respondents=int(np.count_nonzero(self.reader.rows)),
            size=self.reader.settings.population_size,
        )
        return Alignment(codings, columns, population)

    def _require(self, name: str) -> None:
        try:
            self.reader.sample.find(name)
        except DataError as error:
            if not self._is_in_population(name):
                raise
            copy = usage("define", {name: "COLUMN"})
            way_out = f"{error.way_out} If it is there under another name, add {copy}."
            raise DataError(error.faults[0].message, way_out, variable=name) from None
        if self.tabulator:
            self.tabulator.require(name)

    def _is_in_population(self, name: str) -> bool:
        if self.tabulator is None:
            return False
        try:
            self.tabulator.require(name)
        except DataError:
            return False
        return True

    def _read_sample(self, names: Sequence[str]) -> dict[str, _Reading]:
        decided = collect(lambda name: self._with_numbers(self._reading(name)), names)
        readings = {reading.name: reading for reading in decided}
        by_value = [reading for reading in decided if reading.by_value]
        factors = factorize_all([self.reader.answers.column(reading.name) for reading in by_value])
        for reading, factor in zip(by_value, factors, strict=True):
            readings[reading.name] = self._with_values(reading, factor)
        return readings

    def _reading(self, name: str) -> _Reading:
        if edges := self.reader.edges_of(name):
            return _Reading(name, edges=edges)
        nature = self.tabulator.nature(name) if self.tabulator else "number"
        if nature == "quantity" and self.reader.is_categorical(name):
            message = f"{name} is to be read as codes, but the margins give its mean or total."
            raise DataError(
                message,
                f"List its levels there, or leave out {usage('categorical', name)}.",
                variable=name,
            )
        if self.reader.is_numeric(name) or nature == "quantity":
            return _Reading(name)
        sample = self.reader.recoded(name)
        if (
            nature == "category"
            or self.reader.is_categorical(name)
            or matching_name(name, [self.reader.settings.within or ""])
            or not sample.holds_numbers(name)
            or self._has_zeros_further_down(name)
        ):
            return _Reading(name, by_value=True)
        if sample.column(name).head(200).n_unique() > _MANY_VALUES:
            return _Reading(name)
        few = not (self.tabulator and self.tabulator.has_many_values(name, _MANY_VALUES))
        return _Reading(name, by_value=few, undecided=few)

    def _has_zeros_further_down(self, name: str) -> bool:
        """The population's first rows may hide that its numbers are codes.

        Those rows then have one width, and some of the sample's numbers are shorter.
        """
        tabulator = self.tabulator and source_for(self.tabulator, name)
        if not isinstance(tabulator, TableTabulator) or self.reader.recode_of(name):
            return False
        first = list(filter(None, tabulator.first_texts(name)))
        widths = set(map(len, first))
        if len(widths) != 1 or codes_among(first) != first or (width := widths.pop()) < 2:
            return False
        is_shorter = self.reader.recoded(name).numbers(name) < 10 ** (width - 1)
        return bool(is_shorter.any()) and has_leading_zeros(tabulator.all_texts(name))

    def _with_numbers(self, reading: _Reading) -> _Reading:
        if reading.by_value:
            return reading
        return replace(reading, numbers=self.reader.numbers(reading.name))

    def _with_values(self, reading: _Reading, values: Factor) -> _Reading:
        name = reading.name
        count = len(values.values)
        if reading.undecided and count > _MANY_VALUES + len(self.reader.recode_of(name) or ()):
            return _Reading(name)
        require_few_levels(name, count, self.reader.sample.name)
        # Grouping a large population by an identifier would take minutes, so look first.
        mostly_distinct = count > max(FEW_VALUES, self.reader.sample.frame.height / 2)
        if self.tabulator and mostly_distinct and self.tabulator.has_many_values(name, MAX_LEVELS):
            require_few_levels(name, MAX_LEVELS + 1, self.tabulator.name)
        return replace(reading, values=values)

    def _count(self, readings: Mapping[str, _Reading], terms: Sequence[Term]) -> dict[Term, Tally]:
        """One pass over the population, for each category and each cross that was asked for."""
        if self.tabulator is None:
            return {}
        wanted: list[Term] = [(name,) for name, reading in readings.items() if reading.is_counted]
        wanted += [
            term for term in terms if self._is_small_cross([readings[name] for name in term])
        ]
        asked = {term: [Split(name, readings[name].edges) for name in term] for term in wanted}
        watched = [far for reading in readings.values() if (far := self._far_values(reading))]
        asked |= {(far.name,): [far.split] for far in watched}
        if not asked:
            return {}
        tallies = dict(zip(asked, self.tabulator.tally(list(asked.values())), strict=True))
        for far in watched:
            tallies[far.name,] = far.checked(tallies[far.name,])
        return tallies

    def _is_small_cross(self, readings: Sequence[_Reading]) -> bool:
        """A larger one is counted only if the method asks for it."""
        has_repeats = len({reading.name for reading in readings}) < len(readings)
        if len(readings) < 2 or has_repeats or not all(reading.is_counted for reading in readings):
            return False
        size = math.prod(
            len(reading.values.values) if reading.values else len(reading.edges or ()) + 1
            for reading in readings
        )
        return size <= MAX_CELLS and not is_past_limit(self.tabulator, 2 * size)

    def _far_values(self, reading: _Reading) -> FarValues | None:
        tabulator = self.tabulator and source_for(self.tabulator, reading.name)
        if reading.numbers is None or not isinstance(tabulator, TableTabulator):
            return None
        if self.reader.vouches_for(reading.name) or tabulator.bands(reading.name):
            return None
        return FarValues.beyond(
            tabulator,
            reading.name,
            reading.edges or (),
            reading.numbers,
            self.reader.recode_of(reading.name),
        )

    def _code(self, reading: _Reading, tally: Tally | None) -> _Coded:
        name = reading.name
        in_population = tally.keys[0].values if tally else []
        recode = self.reader.recode_of(name)
        if reading.edges and reading.numbers is not None:
            coding, codes = code_bands(name, reading.numbers, reading.edges, None in in_population)
            return _Coded(replace(coding, recode=recode), codes)
        if reading.values is not None:
            has_many = reading.undecided and (
                _distinct(recode, reading.values.values, in_population) > FEW_VALUES
            )
            if not has_many:
                return self._code_levels(name, reading.values, in_population)
        numbers = self.reader.numbers(name) if reading.numbers is None else reading.numbers
        return _Coded(Coding(Quantity(name), recode=recode), numbers)

    def _code_levels(self, name: str, sample: Factor, population: Sequence[object]) -> _Coded:
        require_few_levels(name, len(population), "the population")
        recode = self.reader.recode_of(name)
        aliases = self._matches_by_code(name, sample.values, population)
        has_margins = self.tabulator and source_for(self.tabulator, name).kind == Kind.MARGINS
        if recode and not self.reader.is_inherited(name):
            others = [*aliases.values(), *self.reader.values_left_out(name)]
            require_recoded_levels(name, recode, sample.values, population, others)
        elif not (recode or aliases or self.reader.is_categorical(name) or has_margins):
            require_no_stray_text(name, sample.values, population)
        coding, codes = code_category(
            name, sample, population, recode, aliases, stated_order=self.reader.level_order(name)
        )
        if coding.respellings:
            known = self.reader.options.respellings
            column = self.reader.sample.find(name)
            known[column] = {**known.get(column, {}), **coding.respellings}
        return _Coded(coding, codes)

    def _matches_by_code(
        self,
        name: str,
        sample: Sequence[object],
        population: Sequence[object],
    ) -> dict[object, object]:
        sample_book, population_book = self.reader.codebooks(name)
        if not (sample_book.codes or population_book.codes):
            return {}
        ours = {level: sample_book.codes.get(level, level) for level in levels_of(sample)}
        theirs = {level: population_book.codes.get(level, level) for level in levels_of(population)}
        match_by = self.reader.settings.match_by
        return matches_by_code(name, {**sample_book.codes, **ours}, theirs, match_by)

    def _code_and_merge(self, reading: _Reading, tally: Tally | None) -> _Coded:
        coding, column = self._code(reading, tally)
        least = self.reader.settings.merge_below
        if least and isinstance(coding.variable, Category):
            with_target = coding.of_groups(tally.keys[0])[tally.counts > 0] if tally else None
            coding = merge_small_levels(coding, column[self.reader.rows], least, with_target)
        return _Coded(coding, coding.after_merging(column))


def one_spelling(terms: Iterable[Term]) -> list[Term]:
    """Terms without repeats, each variable spelt as where it first stands."""
    names: list[str] = []
    distinct: dict[Term, Term] = {}
    for term in terms:
        names += [name for name in dict.fromkeys(term) if matching_name(name, names) is None]
        respelt = tuple(matching_name(name, names) or name for name in term)
        distinct.setdefault(tuple(sorted(respelt)), respelt)
    return list(distinct.values())


def _distinct(recode: Mapping[object, object] | None, *sides: Sequence[object]) -> int:
    keys = {match_key(level) for values in sides for level in levels_of(values, recode)}
    return len(keys - {None})
