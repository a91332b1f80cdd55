"""Which columns of the areas' table join the model."""

import re
from collections.abc import Sequence

from evenhand.plugin import Category, Dataset, Problem
from evenhand.toolkit import Join, join, key_of, matching_name
from evenhand_plugins.outcome.mrp.formula import Effect


def join_areas(problem: Problem, table: Dataset, effects: Sequence[Effect] | None) -> Join:
    """Those that a formula's `effects` name, or without one all that tell of the areas."""
    key = table.find(key_of(table, problem.categories()))
    columns = [column for column in table.frame.columns if column != key]
    if effects is not None:
        named = {matching_name(name, columns) for effect in effects for name in effect.names}
        groups = {matching_name(name, columns) or name for own in effects for name in own.group}
        return join(problem, table, [name for name in columns if name in named], codes=groups)
    predictors = [column for column in columns if not numbers_the_rows(table, column)]
    areas = join(problem, table, predictors)
    # A column that only names the areas again says nothing more of them.
    count = len(problem.population.cells([(areas.key,)])[0])
    kept = {
        name: variable
        for name, variable in areas.variables.items()
        if not isinstance(variable, Category) or len(variable.levels) < count
    }
    return Join(areas.key, kept, {name: areas.columns[name] for name in kept})


def numbers_the_rows(table: Dataset, column: str) -> bool:
    """As pandas and R do when they save a table."""
    is_unnamed = re.fullmatch(r"column_1|Unnamed: 0|index|id", column, re.IGNORECASE)
    return bool(is_unnamed) and table.column(column).is_unique().all()
