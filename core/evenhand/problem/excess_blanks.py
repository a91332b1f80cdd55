"""Blanks that are far more common in the sample than in the population.

They are mostly answers withheld, and the population's few blanks are no target for them.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from evenhand.alignment.coding import band_coding
from evenhand.alignment.population import AlignedPopulation
from evenhand.alignment.subpopulation import GroupTabulator
from evenhand.arrays import Flags
from evenhand.errors import Fault, Note, counted
from evenhand.population.combined import CombinedTabulator, source_for
from evenhand.population.from_table import TableTabulator
from evenhand.problem.problem import Problem
from evenhand.problem.support import percent
from evenhand.spec.variables import Category
from evenhand.usage import usage

MOST_TIMES_AS_COMMON = 5


def settle_excess_blanks(problem: Problem, is_kept: Callable[[str], bool], note: Note) -> Problem:
    """Makes them unmatched.

    Margins have a blank level only where the user wrote one, so they are left alone.
    """
    given = problem
    policy = problem.settings.unmatched
    dropped = np.zeros(len(problem.sample), dtype=bool)
    for name, variable in given.variables.items():
        if not given.population.is_tabulated(name):
            continue
        blank = _blank_rows(given, name)
        if blank is None or is_kept(name):
            continue
        ours = float(np.average(blank, weights=given.base_weights))
        theirs = _blank_share(given.population, name)
        is_category = isinstance(variable, Category)
        # A level that the population lacks is unmatched already.
        if ours <= MOST_TIMES_AS_COMMON * theirs * (1 + 1e-9) or (is_category and not theirs):
            continue
        respondents = counted(int(blank.sum()), "respondent")
        found = (
            f"{name} is blank for {respondents} ({percent(ours)}) and for {percent(theirs)} of "
            "the population"
        )
        if policy == "error":
            faults = (*problem.excess_blanks, _fault(name, found, is_category))
            problem = replace(problem, excess_blanks=faults)
        elif policy == "keep" and not is_category:
            note(f"{found}; they are kept, and may get almost no weight.")
        else:
            if theirs:
                problem = replace(problem, known_population=_without_blanks(problem, name))
                note(
                    f"{found}, which is no target for them. That part is left out, and the rest "
                    "scaled up.",
                )
            if not is_category:
                dropped |= blank
                note(f"Dropped {respondents} whose {name} is blank.")
    return problem.take(~dropped) if dropped.any() else problem


def without_population_blanks(problem: Problem, name: str, note: Note) -> Problem:
    """For a category whose blanks in the sample are filled, so that nobody stands for these."""
    variable = problem.variables[name]
    assert isinstance(variable, Category)
    is_table = isinstance(problem.population.tabulator, TableTabulator)
    if not (is_table and None in variable.levels):
        return problem
    if not (theirs := _blank_share(problem.population, name)):
        return problem
    note(
        f"{name} is blank for {percent(theirs)} of the population. That part is left out, and the "
        "rest scaled up.",
    )
    return replace(problem, known_population=_without_blanks(problem, name))


def _blank_rows(problem: Problem, name: str) -> Flags | None:
    variable = problem.variables[name]
    values = problem.sample[name]
    if not isinstance(variable, Category):
        blank = np.isnan(values)
    elif None in variable.levels:
        blank = values == variable.levels.index(None)
    else:
        return None
    return blank if blank.any() else None


def _blank_share(population: AlignedPopulation, name: str) -> float:
    variable = population.variables[name]
    if not isinstance(variable, Category):
        return population.shares_outside({name: (0.0, 0.0)})[0].blank
    cells = population.cells([(name,)])[0]
    return float(cells.counts[cells.keys == variable.levels.index(None)].sum() / cells.counts.sum())


def _fault(name: str, found: str, is_category: bool) -> Fault:
    hold = ""
    if is_category:
        hold = (
            f"hold them at their sample share with {usage('method', 'rake')} and "
            f"{usage('unmatched', 'keep')}, "
        )
    return Fault(
        f"{found}, so they have no target.",
        f"Fill them in with {usage('impute', name)}, {hold}or give them no weight with "
        f"{usage('unmatched', 'drop')}. "
        f"If the population's blanks do stand for them, add {usage('keep_blanks', name)}.",
        name,
    )


def _without_blanks(problem: Problem, name: str) -> AlignedPopulation:
    population = problem.population
    whole = source_for(population.tabulator, name)
    assert isinstance(whole, TableTabulator)
    coding = population.codings[name]
    if not isinstance(coding.variable, Category):
        # Any edge will do to tell numbers from blanks.
        coding = replace(band_coding(name, (0.0,), has_blanks=True), recode=coding.recode)
    assert isinstance(coding.variable, Category)
    filled = [code for code, level in enumerate(coding.variable.levels) if level is not None]
    part = GroupTabulator(whole, coding, filled)
    both = population.tabulator
    tabulator = both.with_table(part) if isinstance(both, CombinedTabulator) else part
    everyone = tabulator.tally([[]])[0]
    return AlignedPopulation.of_tallies(
        tabulator,
        population.codings,
        {(): everyone},
        respondents=len(problem.sample),
        size=population.size,
    )
