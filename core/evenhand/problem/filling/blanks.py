"""Finds the blanks that the user wants filled, and what may fill them."""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np

from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Flags, Integers
from evenhand.errors import DataError, Note, UsageError, counted, listing, suggest
from evenhand.problem.excess_blanks import without_population_blanks
from evenhand.problem.filling.chain import Gap, as_predictor, filled
from evenhand.problem.filling.predictors import OtherColumns, Predictor, read_predictor
from evenhand.problem.household_ids import household_of_row
from evenhand.problem.problem import Problem
from evenhand.problem.support import percent
from evenhand.spec.names import names_among
from evenhand.spec.sides import Sample
from evenhand.spec.variables import Category, Rows
from evenhand.tables.dataset import matching_name
from evenhand.usage import usage

MOST_BLANK = 0.5
_STREAM = 0x1F11  # Keeps these draws apart from the method's.


def require_imputable(reader: SampleReader, adjusted: Collection[str]) -> None:
    settings = reader.settings
    columns = reader.sample.frame.columns
    if settings.impute_from and not settings.impute:
        raise UsageError(f"{usage('impute_from')} needs {usage('impute')}.")
    if settings.impute and not adjusted:
        raise UsageError(
            "There is no adjustment variable to fill.",
            f"Name some with {usage('on')}, or leave out {usage('impute')}.",
        )
    _named_predictors(reader)
    for name in names_among(settings.impute, columns):
        if _is_word("all", name, columns):
            continue
        if not matching_name(name, adjusted):
            raise UsageError(
                f"{usage('impute')} fills adjustment variables, and {name} is none.",
                suggest(name, adjusted),
                variable=name,
            )
        if reader.keeps_blanks(name):
            raise UsageError(
                f"The blanks of {name} cannot be both filled and kept.",
                f"Leave it out of {usage('impute')} or of {usage('keep_blanks')}.",
                variable=name,
            )


def with_blanks_filled(
    problem: Problem,
    reader: SampleReader,
    sample: Sample,
    note: Note,
) -> Problem:
    if not reader.settings.impute:
        return problem
    names = [name for name in sorted(problem.variables) if _is_to_fill(reader, name)]
    blanks = {name: _blank_rows(problem, reader, name) for name in names}
    if gaps := [_gap(problem, name, blank) for name, blank in blanks.items() if blank.any()]:
        random = np.random.default_rng([reader.settings.seed, _STREAM, *problem.positions[:1]])
        gaps = _with_predictors(gaps, problem, reader, sample, random)
        rows = filled(problem.sample, gaps, random)
        if sample.household:
            households = household_of_row(problem, reader, sample.household)
            rows = _alike_in_households(rows, gaps, households)
        problem = replace(problem, sample=rows)
    if names and not gaps:
        note(f"There was no blank to fill in {listing(names)}.")
    for gap in gaps:
        others = [name for name in problem.variables if name != gap.name]
        used = listing([*others, *(own.name for own in gap.others)], 12)
        note(
            f"Filled {counted(len(gap.blank), 'blank')} of {gap.name} "
            f"({percent(len(gap.blank) / len(problem.sample))}), for the adjustment only, "
            f"{f'from {used}' if used else 'at random'}.",
        )
    if problem.known_population:
        for name in problem.categories(names):
            problem = without_population_blanks(problem, name, note)
    return problem


def _is_word(word: str, given: str, columns: Collection[str]) -> bool:
    """Unless a column has that name."""
    return given.lower() == word and not matching_name(given, columns)


def _is_to_fill(reader: SampleReader, name: str) -> bool:
    columns = reader.sample.frame.columns
    given = names_among(reader.settings.impute, columns)
    if any(_is_word("all", own, columns) for own in given):
        return not reader.keeps_blanks(name)
    return matching_name(name, given) is not None


def _blank_rows(problem: Problem, reader: SampleReader, name: str) -> Flags:
    variable = problem.variables[name]
    if not isinstance(variable, Category):
        return np.asarray(np.isnan(problem.sample[name]))
    return np.asarray(reader.blank_levels(variable)[problem.sample[name]])


def _gap(problem: Problem, name: str, blank: Flags) -> Gap:
    """Only a value that has a target is given, so that nobody is dropped for what was drawn."""
    gives = ~blank
    crosses = []
    population = problem.known_population
    if population and problem.categories([name]):
        gives &= population.cells([(name,)])[0].locate(problem.sample) >= 0
        terms = [term for term in problem.crosses if name in term and not problem.quantities(term)]
        crosses = population.cells([term for term in terms if population.tabulator.knows(term)])
    elif population:
        low, high = population.tabulator.limits(name)
        gives &= (problem.sample[name] >= low) & (problem.sample[name] <= high)
    if blank.mean() > MOST_BLANK:
        raise DataError(
            f"{name} is blank for {percent(blank.mean())} of the respondents, too many to fill.",
            f"Leave it out of {usage('on')}, or give stacked imputations with "
            f"{usage('imputation_id')}.",
            variable=name,
        )
    if not gives.any():
        raise DataError(
            f"No respondent has a value of {name} that the population has, to fill blanks with.",
            f"Match the two sides' levels with {usage('recode')}.",
            variable=name,
        )
    partial = [cells for cells in crosses if not cells.is_full]
    return Gap(name, np.flatnonzero(blank), np.flatnonzero(gives), crosses=partial)


def _named_predictors(reader: SampleReader) -> list[str] | None:
    """None where the choice is left to the data."""
    columns = reader.sample.frame.columns
    given = names_among(reader.settings.impute_from, columns)
    names = {reader.sample.find(name) for name in given if not _is_word("none", name, columns)}
    return sorted(names) if given else None


def _with_predictors(
    gaps: list[Gap],
    problem: Problem,
    reader: SampleReader,
    sample: Sample,
    random: np.random.Generator,
) -> list[Gap]:
    if (named := _named_predictors(reader)) is not None:
        others = [name for name in named if not matching_name(name, problem.variables)]
        read = [read_predictor(reader, name).take(problem.positions) for name in others]
        return [replace(gap, others=read) for gap in gaps]
    blank = np.zeros(len(problem.sample), dtype=bool)
    blank[np.concatenate([gap.blank for gap in gaps])] = True
    columns = OtherColumns(
        reader, sample, list(problem.variables), problem.positions, blank, random
    )
    own_rows = reader.of_rows(problem.positions)

    @cache
    def if_readable(name: str) -> list[Predictor]:
        with contextlib.suppress(DataError):
            return [read_predictor(own_rows, name)]
        return []

    def chosen(gap: Gap) -> list[Predictor]:
        names = columns.best_for(as_predictor(problem.sample, gap.name, gap.blank))
        return [predictor for name in names for predictor in if_readable(name)]

    return [replace(gap, others=chosen(gap)) for gap in gaps]


def _alike_in_households(rows: Rows, gaps: list[Gap], households: Integers) -> Rows:
    """A variable on which housemates never differ keeps one value in each household."""
    columns = dict(rows.columns)
    for gap in gaps:
        values = columns[gap.name]
        known = np.ones(len(values), dtype=bool)
        known[gap.blank] = False
        # Each household's first member who answered, or else its first.
        order = np.lexsort((~known, households))
        first = order[np.unique(households[order], return_index=True)[1]]
        shared = values[first][households]
        if (shared == values)[known].all():
            columns[gap.name] = shared
    return Rows(rows.variables, columns, rows.weights)
