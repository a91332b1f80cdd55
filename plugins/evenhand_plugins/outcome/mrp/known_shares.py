"""The shares that each area is known to have, read from the columns of `areas`."""

from collections.abc import Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from evenhand.plugin import Context, DataError, Dataset, Floats, Outcome, Problem, UsageError
from evenhand.toolkit import Cells, join, listing, match_key, name_key, show, usage

Unit = Literal["share", "percent", "count"]

_ROUNDING = 0.011  # Of the sum of an area's printed shares.


class Shift(NamedTuple):
    """`column` has a 0/1 variable's share. Without it, each level's is in VARIABLE_LEVEL."""

    variable: str
    column: str | None = None

    def columns(self, table: Dataset) -> list[str]:
        if self.column:
            return [table.find(self.column)]
        prefix = f"{name_key(self.variable)} "
        return [name for name in table.frame.columns if name_key(name).startswith(prefix)]


class KnownShares(NamedTuple):
    """`shares` is areas x levels, which for a 0/1 outcome are no and yes.

    The levels that are NaN in an area share what is left, and there are always some.
    """

    areas: Cells
    shares: Floats


def read_known_shares(
    shift: Shift,
    unit: Unit,
    table: Dataset,
    problem: Problem,
    outcome: Outcome,
    context: Context,
) -> KnownShares:
    levels = outcome.levels or ("0", "1")
    columns = _column_of_each_level(shift, table, levels)
    named = [column for column in columns if column]
    joined = join(problem, table, named, blanks=True)
    (areas,) = problem.population.cells([(joined.key,)])
    values = np.full((len(areas), len(levels)), np.nan)
    for level, column in enumerate(columns):
        if column:
            values[:, level] = joined.columns[column][areas.keys]
    known = KnownShares(areas, _as_shares(values, unit, problem, areas))
    source = f"{listing(named)} in {table.name}"
    _require_shares(known, unit, source, named[0])
    _require_answers(known, outcome, levels)
    shifted = np.isfinite(values).any(axis=1).sum()
    if not shifted:
        raise DataError(
            f"No {joined.key} of the population has a value of {source}.",
            f"Spell {joined.key} there as the population does.",
            variable=joined.key,
        )
    if problem.settings.population_where:
        context.note(
            f"{listing(named)} is taken to describe only the part of each area that "
            f"{usage('population_where')} keeps.",
        )
    context.note(
        f"{outcome.name} is shifted to {listing(named)} in {shifted:,} of {len(areas):,} areas.",
    )
    return KnownShares(areas, _with_one_left_free(known.shares))


def _column_of_each_level(
    shift: Shift,
    table: Dataset,
    levels: Sequence[str | None],
) -> list[str | None]:
    candidates = shift.columns(table)
    if shift.column:
        is_yes = [match_key(level) in (1, "yes") for level in levels]
        if len(levels) != 2 or sum(is_yes) != 1:
            raise UsageError(
                f"Only a 0/1 outcome can meet one column, and {shift.variable} is not one.",
                f"Use {usage('options', {'shift': shift.variable})}, with a column "
                f"{shift.variable}_LEVEL for each level.",
            )
        return [candidates[0] if own else None for own in is_yes]
    start = len(name_key(shift.variable)) + 1
    by_key = {match_key(name_key(column)[start:]): column for column in candidates}
    columns = [by_key.get(match_key(name_key(str(level)))) for level in levels]
    expected = [
        f"{shift.variable}_{level}"
        for level, column in zip(levels, columns, strict=True)
        if column is None
    ]
    stray = [column for column in candidates if column not in columns]
    if expected and (stray or not candidates):
        has = f", but has {listing(stray)}, which fits no level" if stray else ""
        raise DataError(
            f"{table.name} has no column {listing(expected)}{has}.",
            f"Name the columns after the levels of {shift.variable}, or rename the levels with "
            f"{usage('recode')}. Levels without a column share what is left.",
            variable=shift.variable,
        )
    return columns


def _as_shares(values: Floats, unit: Unit, problem: Problem, areas: Cells) -> Floats:
    """Counts of all levels are their own base, and others are of the area's population."""
    if unit != "count":
        return values / (100 if unit == "percent" else 1)
    bases = values.sum(axis=1)
    is_partial = np.isnan(bases) & np.isfinite(values).any(axis=1)
    if is_partial.any() and problem.multiplier is not None:
        raise DataError(
            f"Under {usage('multiply_by')}, a count says no share unless every level has one.",
            "Give shares, or each level's count.",
        )
    if is_partial.any() and problem.population.size is None:
        raise DataError(
            "Known counts need the population's size.", f"Add {usage('population_size')}."
        )
    with np.errstate(invalid="ignore"):
        return np.asarray(values / np.where(is_partial, areas.counts, bases)[:, None])


def _require_shares(known: KnownShares, unit: Unit, source: str, variable: str) -> None:
    areas, shares = known
    way_out = "Correct it, or set shift_unit to share, percent or count."
    if (outside := ((shares < 0) | (shares > 1)).any(axis=1)).any():
        area = areas.label(areas.keys[outside][0])
        message = f"{source} is not a {unit} between none and all of {area}."
        raise DataError(message, way_out, variable=variable)
    sums = np.nansum(shares, axis=1)
    is_short = np.isfinite(shares).all(axis=1) & (sums < 1 - _ROUNDING)
    if (wrong := is_short | (sums > 1 + _ROUNDING)).any():
        raise DataError(
            f"{source} add up to {sums[wrong][0]:.1%} in {areas.label(areas.keys[wrong][0])}.",
            f"{way_out} If they leave some people out, make them shares of the rest.",
            variable=variable,
        )


def _require_answers(known: KnownShares, outcome: Outcome, levels: Sequence[str | None]) -> None:
    """A level that nobody gave is predicted to be 0, which no shift can raise."""
    if outcome.levels is None:
        return
    is_given = np.bincount(outcome.values.astype(np.intp), minlength=len(levels)) > 0
    is_reachable = is_given & np.isnan(known.shares)
    beyond = np.nansum(known.shares * is_given, axis=1) < 1 - _ROUNDING
    is_needed = (known.shares > 0) | (beyond & ~is_reachable.any(axis=1))[:, None]
    if lacking := list(compress(levels, is_needed.any(axis=0) & ~is_given)):
        raise DataError(
            f"No respondent has {outcome.name} {listing(map(show, lacking))}, so its known share "
            "cannot be met.",
            f"Merge it with another level, in the areas' table and with {usage('recode')}.",
            variable=outcome.name,
        )


def _with_one_left_free(shares: Floats) -> Floats:
    """Where nothing is left, the shares are made to add up to 1, and the largest takes the rest."""
    sums = np.nansum(shares, axis=1)
    is_full = np.isfinite(shares).all(axis=1) | (sums > 1 - 1e-6)
    full = np.nan_to_num(shares[is_full]) / sums[is_full, None]
    full[np.arange(len(full)), full.argmax(axis=1)] = np.nan
    freed = shares.copy()
    freed[is_full] = full
    return freed
