"""From a sample's table and a population to the problem that a method solves."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from evenhand.alignment.aligner import align, one_spelling
from evenhand.alignment.link import Link
from evenhand.alignment.outcomes import read_outcome
from evenhand.alignment.population import AlignedPopulation, Need
from evenhand.alignment.reader import SampleReader
from evenhand.alignment.sample_design import read_sample_design
from evenhand.design.design import Design
from evenhand.errors import DataError, Note
from evenhand.population.from_margins import MarginsTabulator
from evenhand.population.tabulator import Tabulator
from evenhand.problem.excess_blanks import settle_excess_blanks
from evenhand.problem.filling.blanks import with_blanks_filled
from evenhand.problem.filling.stacks import require_no_stack
from evenhand.problem.household_ids import with_households
from evenhand.problem.household_margins import with_household_margins
from evenhand.problem.problem import Problem
from evenhand.problem.support import drop_unmatched, note_merged_levels, within_limits
from evenhand.spec.sides import Sample
from evenhand.spec.variables import Rows, Term
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.tables.levels import is_total, level_of
from evenhand.usage import usage


class Wanted(NamedTuple):
    """A method's terms, the variables that its options name, and its need of the population."""

    terms: Sequence[Term]
    other_variables: Sequence[str]
    need: Need


def build_problem(
    reader: SampleReader,
    tabulator: Tabulator | None,
    sample: Sample,
    wanted: Wanted,
    note: Note,
    household_margins: MarginsTabulator | None = None,
    imported: Design | None = None,
) -> Problem:
    table = reader.sample
    count = table.frame.height
    if not count:
        raise DataError(f"There are no rows in {table.name}.")
    _require_no_total_row(table)
    require_no_stack(table)
    design, weights = read_sample_design(reader, sample, note, imported)
    base = reader.rows * (1.0 if weights is None else weights)
    if not base.any():
        raise DataError(
            f"Every {sample.base_weight} in {table.name} is 0.",
            variable=sample.base_weight,
        )
    link = Link(reader.recoded(sample.link), sample.link) if sample.link else None
    if link:
        link.verify(tabulator, reader.rows)

    aligned = one_spelling([*wanted.terms, *((name,) for name in wanted.other_variables)])
    of_households = household_margins.terms if household_margins else []
    # A method that reads the survey's outcomes applies the recodes there too.
    if wanted.need != Need.SURVEY:
        reader.require_other_recodes([*aligned, *of_households])
    codings, columns, population = align(reader, tabulator, aligned)
    if population and not link:
        _require_frame(population, table, codings, note)
    note_merged_levels(codings, note)
    given = float(base.sum())
    total = given
    # Base weights that nothing adjusts keep their own total.
    size = population.size if population else reader.settings.population_size
    if size and not (wanted.need == Need.NOTHING and weights is not None):
        total = size
    variables = {name: coding.variable for name, coding in codings.items()}
    problem = Problem(
        sample=Rows(variables, columns, base * (total / given)),
        terms=tuple(wanted.terms),
        total=total,
        positions=np.arange(count),
        design=design,
        settings=reader.settings,
        known_population=population,
        read_outcome=partial(read_outcome, reader),
        name_table_rows=table.name_rows,
        has_base_weights=weights is not None,
        link=link,
    )
    if not base.all():
        problem = problem.take(base > 0)
    fill = partial(with_blanks_filled, reader=reader, sample=sample, note=note)
    problem = fill(problem)
    if population:
        problem = _settle_unmatched(problem, reader, note)
    if sample.household:
        problem = with_households(problem, reader, sample)
    if household_margins:
        problem = with_household_margins(problem, reader, household_margins, note, fill)
    return problem


def _settle_unmatched(problem: Problem, reader: SampleReader, note: Note) -> Problem:
    """Apply the user's policy to respondents whom a single variable leaves without a target."""
    codings = problem.population.codings
    uncut = {name: reader.numbers(name) for name, coding in codings.items() if coding.edges}
    problem = within_limits(problem, uncut, note)
    problem = settle_excess_blanks(problem, reader.keeps_blanks, note)
    problem, _ = drop_unmatched(problem, problem.one_way_cells(), note)
    return problem


def _require_no_total_row(table: Dataset) -> None:
    first = table.frame.to_series()
    if not (table.text_format and len(first) > 1 and is_total(level_of(first[-1]))):
        return
    is_only_one = (first == first[-1]).sum() == 1
    if is_only_one:
        raise DataError(f"The last row of {table.name} is a total, not a respondent.", "Remove it.")


def _require_frame(
    population: AlignedPopulation,
    sample: Dataset,
    adjusted: Collection[str],
    note: Note,
) -> None:
    """A reference survey taken for a frame gives a plausible and wrong answer."""
    for name in population.tabulator.unused_weights:
        if matching_name(name, adjusted):
            continue
        way_out = f"If {name} is a survey's weight, add {usage('population_weight', name)}."
        if population.size is None:
            message = f"{population.name} has fewer rows than the sample, so it is hardly a frame."
            raise DataError(
                message,
                f"{way_out} If its rows count alike, add {usage('population_size')}.",
            )
        # What both sides hold is more likely a trait, such as body weight.
        if not matching_name(name, sample.frame.columns):
            note(f"Each row of {population.name} counts once. {way_out}")
