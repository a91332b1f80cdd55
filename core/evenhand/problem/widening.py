"""Variables that a model adds to the population's table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.alignment.cells import Cells, cross_keys
from evenhand.alignment.coding import Coding
from evenhand.alignment.population import BATCH_ROWS, AlignedPopulation
from evenhand.alignment.reader import SampleReader
from evenhand.alignment.subsample import Subsample
from evenhand.arrays import Flags, Floats
from evenhand.design.design import Design
from evenhand.errors import DataError, UsageError
from evenhand.population.combined import holds_survey
from evenhand.problem.joins import Join, join
from evenhand.problem.problem import Problem
from evenhand.spec.variables import Category, Rows, Term, names_in
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.usage import usage

MAX_MODELLED_LEVELS = 30


class Additions(NamedTuple):
    """`modelled` are the sample's variables by which a model splits each cell of the population.

    The columns of `lookup`, a table with a row for each level of a variable, may make groups.
    """

    modelled: Sequence[str] = ()
    lookup: Dataset | None = None


class WidenedPopulation(AlignedPopulation):
    """Each row is repeated for the levels of the `crossed` variables, and gains the `joined` ones.

    `crossed` gives each level's share of a row, which is 1 for a wave. A modelled variable's shares
    are even, and its model's `membership` corrects them in each draw.
    """

    def __init__(
        self,
        own: AlignedPopulation,
        crossed: Mapping[Category, Floats],
        joined: Join | None,
    ) -> None:
        added = [*crossed, *(joined.variables.values() if joined else ())]
        codings = {**own.codings, **{variable.name: Coding(variable) for variable in added}}
        super().__init__(own.tabulator, codings, own.sizing)
        self.added = tuple(variable.name for variable in added)
        self._own = own
        self._crossed = crossed
        self._joined = joined

    def cells(self, terms: Sequence[Term]) -> list[Cells]:
        tables = []
        for term, own in zip(terms, self._own.cells([*map(self._behind, terms)]), strict=True):
            if own.term != term:
                rows = self._widened(own.rows, term)
                variables = self._categories(term)
                keys = cross_keys(variables, [rows[name] for name in term], len(rows))
                own = Cells.gather(variables, keys, rows.weights)
            tables.append(own)
        return tables

    def batches(self, names: Sequence[str] | None = None, size: int = BATCH_ROWS) -> Iterator[Rows]:
        term = tuple(self.variables if names is None else names)
        return self._in_batches(self._own.batches(self._behind(term), size), term, size)

    def representatives(self, names: Term | None = None, by: Term = ()) -> Iterator[Rows]:
        term = tuple(self.variables if names is None else names)
        own = self._own.representatives(self._behind(term), self._behind(by))
        return self._in_batches(own, term, BATCH_ROWS)

    def subsample(self, names: Term | None = None, by: Term = ()) -> Subsample | None:
        """Of the table's own rows, which are yet to be `completed`."""
        term = tuple(self.variables if names is None else names)
        return self._own.subsample(self._behind(term), self._behind(by))

    def completed(self, rows: Rows) -> Rows:
        return self._widened(rows, tuple(self.variables))

    def _in_batches(self, batches: Iterable[Rows], term: Term, size: int) -> Iterator[Rows]:
        for rows in batches:
            copies = len(self._widened(rows.take(slice(1)), term))
            for some in rows.in_batches(max(size // copies, 1)):
                yield self._widened(some, term)

    @cached_property
    def survey(self) -> tuple[Rows, Design]:
        rows, design = self._own.survey
        return self.completed(rows), design

    def _behind(self, term: Term) -> Term:
        """The population's own variables that these follow from."""
        names = [name for name in term if name not in self.added]
        if self._joined and not set(term).isdisjoint(self._joined.variables):
            names.append(self._joined.key)
        return tuple(dict.fromkeys(names))

    def _widened(self, rows: Rows, term: Term) -> Rows:
        if self._joined and self._joined.key in rows.variables:
            rows = self._joined.extend(rows)
        for variable, shares in self._crossed.items():
            if variable.name in term and variable.name not in rows.variables:
                levels = np.flatnonzero(shares)
                codes = np.tile(levels, len(rows))
                rows = rows.take(np.repeat(np.arange(len(rows)), len(levels)))
                rows = rows.with_column(variable, codes).weighted(rows.weights * shares[codes])
        return rows


def widened(
    problem: Problem,
    reader: SampleReader,
    terms: Sequence[Term],
    additions: Additions,
    looked_up: Term = (),
) -> Problem:
    """With all of `terms`, which may name modelled variables and the waves.

    `looked_up` are columns of the additions' table.
    """
    wave = reader.wave and matching_name(reader.wave, names_in(terms))
    if wave:
        problem = _with_waves_alike(problem, reader, wave)
    crossed: dict[Category, Floats] = {}
    sample = problem.sample
    for name in names_in(terms):
        if name in problem.variables:
            continue
        category, codes = reader.sample_category(name)
        category = replace(category, name=name)
        codes = codes[problem.positions]
        sample = sample.with_column(category, codes)
        is_given = np.bincount(codes, minlength=len(category.levels)) > 0
        crossed[category] = (
            is_given.astype(float) if name == wave else _even(reader, category, is_given)
        )
    if crossed and holds_survey(problem.population.tabulator):
        raise UsageError(
            f"A reference survey's error cannot be followed through {next(iter(crossed)).name}, "
            "which it lacks.",
            f"Give it as cells, with {usage('population_count')}, if that error is small.",
        )
    joined = None
    if looked_up and additions.lookup:
        joined = join(problem, additions.lookup, looked_up, codes=looked_up)
        sample = joined.extend(sample)
    if not (crossed or joined):
        return problem
    population = WidenedPopulation(problem.population, crossed, joined)
    return replace(problem, sample=sample, terms=tuple(terms), known_population=population)


def _even(reader: SampleReader, category: Category, is_given: Flags) -> Floats:
    """Shares of the levels that anyone gave. A blank is no level of the population."""
    name = category.name
    is_answer = is_given & ~reader.blank_levels(category)
    if not 2 <= (count := int(is_answer.sum())) <= MAX_MODELLED_LEVELS:
        raise DataError(
            f"A variable that joins the table needs 2 to {MAX_MODELLED_LEVELS} levels, and {name} "
            f"has {count:,}.",
            f"Merge them with {usage('recode')} or {usage('cut')}." if count > 1 else "",
            variable=name,
        )
    return np.asarray(is_answer / count)


def _with_waves_alike(problem: Problem, reader: SampleReader, wave: str) -> Problem:
    """Each wave's base weights may be on a scale of their own, which says nothing of its worth."""
    _, codes = reader.sample_category(wave)
    codes = codes[problem.positions]
    means = np.bincount(codes, problem.base_weights) / np.bincount(codes).clip(min=1)
    weights = problem.base_weights / means[codes]
    problem = problem.reweighted(weights * (problem.total / weights.sum()))
    return _in_order_of_time(problem, reader, wave) if wave in problem.variables else problem


def _in_order_of_time(problem: Problem, reader: SampleReader, wave: str) -> Problem:
    """For a population that has rows for each wave."""
    population = problem.population
    coding = population.codings[wave]
    if coding.merged:
        raise UsageError(f"{usage('merge_below')} would merge waves.", "Leave it out.")
    assert isinstance(coding.variable, Category)
    category, places = reader.in_order(coding.variable, np.arange(len(coding.variable.levels)))
    codes = {level: int(places[code]) for level, code in coding.codes.items()}
    codings = {**population.codings, wave: replace(coding, variable=category, codes=codes)}
    return replace(
        problem,
        sample=problem.sample.with_column(category, places[problem.sample[wave]]),
        known_population=AlignedPopulation(population.tabulator, codings, population.sizing),
    )
