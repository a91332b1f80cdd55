"""An outcome as a reference survey's own respondents gave it, in the sample's codes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from evenhand.alignment.aligner import align
from evenhand.alignment.outcomes import Outcome, require_answers
from evenhand.alignment.population import AlignedPopulation
from evenhand.alignment.reader import SampleReader
from evenhand.arrays import Floats
from evenhand.errors import DataError, UsageError, listing
from evenhand.population.from_table import TableTabulator
from evenhand.population.missing_codes import require_no_missing_code
from evenhand.population.tabulator import Kind, Tabulator
from evenhand.problem.problem import Problem
from evenhand.spec.variables import Category
from evenhand.tables.dataset import Dataset
from evenhand.tables.levels import Level, match_key, show
from evenhand.usage import usage


def reference_outcome(problem: Problem, outcome: Outcome) -> Outcome:
    """The same outcome, with a value for each row of the reference survey and NaN for blanks.

    Its levels are matched as those of an adjustment variable are.
    """
    population = problem.population
    name = outcome.name
    if population.kind != Kind.SURVEY:
        raise UsageError(
            f"{population.name} is not a reference survey, so it has no answers to {name}.",
            f"If it is one, add {usage('population_weight')}.",
        )
    reader = outcome.reader
    if reader is None:
        raise UsageError(
            f"{name} is not a column, so {population.name} has no answers to it.",
            "Give both sides a column that holds it.",
        )
    return population.memo.get(
        ("outcome", name, outcome.levels),
        lambda: _read(population, reader, outcome),
    )


def _read(population: AlignedPopulation, reader: SampleReader, outcome: Outcome) -> Outcome:
    name = outcome.name
    try:
        population.tabulator.require(name)
    except DataError, UsageError:
        raise DataError(
            f"{population.name} has no column {name}, so it gives no estimate of its own.",
            "If it has the outcome under another name, rename that column. Otherwise use a method "
            f"that needs only the sample's answers, such as {usage('method', 'calibrate')}.",
            variable=name,
        ) from None
    values = _values(population, reader, outcome)
    theirs = Outcome(name, values, outcome.levels, outcome.is_ordered)
    require_answers(theirs.answered, name, population.name)
    _require_same_codes(outcome, theirs, population.name)
    return theirs


def _values(population: AlignedPopulation, reader: SampleReader, outcome: Outcome) -> Floats:
    name = outcome.name
    tabulator = population.tabulator
    column = population.survey_column(name)
    if outcome.levels is not None:
        return _matched(tabulator, reader, outcome, column)
    if isinstance(tabulator, TableTabulator) and tabulator.bands(name):
        raise DataError(
            f"{population.name} has {name} only in bands, so it has no mean.",
            f"Make a column of the same bands in the sample with {usage('define')}.",
            variable=name,
        )
    recode = reader.recode_of(name) or {}
    recoded = column.recoded(name, recode)
    is_plain = recoded.column(name).dtype == pl.Boolean or recoded.holds_numbers(name)
    has_labels = any(book.codes for book in reader.codebooks(name))
    if reader.edges_of(name) or (is_plain and not (recode or has_labels)):
        values = recoded.numbers(name)
    else:
        values = _matched(tabulator, reader, outcome, column)
    if not reader.vouches_for(name):
        require_no_missing_code(name, values, population.name)
    return values


def _matched(
    tabulator: Tabulator,
    reader: SampleReader,
    outcome: Outcome,
    column: Dataset,
) -> Floats:
    """By spelling, labels and recodes."""
    name = outcome.name
    unmerged = reader.against(tabulator, replace(reader.settings, merge_below=None))
    coding = align(unmerged, tabulator, [(name,)]).codings[name]
    codes = coding.of_rows(column)
    if not isinstance(coding.variable, Category):
        return codes
    levels = coding.variable.levels
    blanks = {None, *(level for book in reader.codebooks(name) for level in book.missing)}
    meanings = _meanings(outcome, levels)
    answers = [code for code in np.unique(codes) if levels[code] not in blanks]
    if unknown := [levels[code] for code in answers if np.isnan(meanings[code])]:
        raise _unmatched_error(outcome, unknown, tabulator.name)
    return np.where(np.isin(codes, answers), meanings[codes], np.nan)


def _meanings(outcome: Outcome, levels: Sequence[Level]) -> Floats:
    """The outcome's value for each level of either side, or NaN where it has none."""
    if outcome.levels is None:
        keys = map(match_key, levels)
        return np.array([key if isinstance(key, float) else np.nan for key in keys])
    # Levels that differ only in case can both be the sample's, so an exact match comes first.
    exact = {level: place for place, level in enumerate(outcome.levels)}
    loose = {match_key(level): place for level, place in exact.items()}
    places = (exact.get(level, loose.get(match_key(level), np.nan)) for level in levels)
    return np.fromiter(places, dtype=np.float64)


def _unmatched_error(outcome: Outcome, unknown: Sequence[Level], survey: str) -> DataError:
    name = outcome.name
    ours = "numbers" if outcome.levels is None else f"only {listing(map(show, outcome.levels))}"
    example = usage("recode", {name: {unknown[0]: "VALUE"}})
    return DataError(
        f"{name} has {listing(map(show, unknown))} in {survey}, where the sample has {ours}.",
        f"Give each the sample's value, as in {example}, or blank it with "
        f"{usage('recode', {name: {unknown[0]: None}})}.",
        variable=name,
        level=unknown[0],
    )


def _require_same_codes(ours: Outcome, theirs: Outcome, survey: str) -> None:
    """A yes or no that is 0 and 1 on one side and 1 and 2 on the other would pass for a bias."""
    if ours.is_share == theirs.is_share:
        return
    other = theirs if ours.is_share else ours
    codes = np.unique(other.values[other.answered])
    if ours.is_share or len(codes) == 2:
        zero_one, otherwise = ("the sample", survey) if ours.is_share else (survey, "the sample")
        stray = codes[~np.isin(codes, (0, 1))][0]
        raise DataError(
            f"{ours.name} is 0 or 1 in {zero_one}, but has {stray:g} in {otherwise}.",
            f"Code both sides alike, as with {usage('recode', {ours.name: {f'{stray:g}': 0}})}.",
            variable=ours.name,
        )
