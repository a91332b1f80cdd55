"""Totals and subtotals among a population's rows, which would count their people twice."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from evenhand.arrays import Floats, Integers
from evenhand.errors import DataError, listing
from evenhand.population.from_table import TableTabulator
from evenhand.population.tabulator import Kind, Split, Tally
from evenhand.tables.dataset import matching_name
from evenhand.tables.factors import Factor
from evenhand.tables.levels import (
    NAMES_OF_TOTALS,
    Level,
    is_total,
    level_of,
    show,
    sort_key,
    suggests_total,
)
from evenhand.tables.table import Measure, Number
from evenhand.usage import usage

# Up to this, a subtotal's parts may be any. Beyond it they stand beside it, or are all the others.
_FEW_LEVELS = 10
_ROUNDING = 1e-3
_NAMED_ROUNDING = 1e-2
_COINCIDENCE = 1e-3


class _Candidate(NamedTuple):
    """A level whose count equals the sum of some others', found among this many `tries`."""

    total: Level
    parts: list[Level]
    tries: int


def require_no_totals(tabulator: TableTabulator) -> None:
    """Each column's own margin shows which levels might be totals.

    Only then are the cells looked at.
    """
    if tabulator.kind != Kind.CELLS:
        _require_no_row_of_totals(tabulator)
        return
    columns = _key_columns(tabulator)
    if not columns:
        return
    margins = tabulator.tally([[Split(column)] for column in columns])
    cells = None
    for place, (column, margin) in enumerate(zip(columns, margins, strict=True)):
        if tabulator.settings.keeps_codes(column):
            continue
        first = tabulator.head_with(column).column(column)
        levels, counts = _in_order(margin, first.unique(maintain_order=True).to_list())
        # Its parts may fall short of it, where small cells are suppressed.
        if len(levels) > 1 and is_total(largest := levels[counts.argmax()]):
            raise _refusal(tabulator, column, largest, "is the largest")
        for total, parts, tries in _candidates(levels, counts):
            cells = cells or tabulator.tally([list(map(Split, columns))])[0]
            of_total, of_parts = _by_combination(cells, place, total, parts)
            if _is_total(of_total, of_parts, total, tries):
                evidence = f"is the sum of {listing(map(show, parts), 4)}"
                raise _refusal(tabulator, column, total, evidence)


def _require_no_row_of_totals(tabulator: TableTabulator) -> None:
    """A sheet of units may end in one, which is named where the others have their ids."""
    if tabulator.table.text_format is None:
        return
    ids = tabulator.head.frame.to_series()
    if 2 * ids.n_unique() <= len(ids) or tabulator.settings.keeps_codes(ids.name):
        return
    # The ids are too many to group by, so the engine counts the rows that these words would recode.
    plain = Number(ids.name, ".")
    recoded = Number(ids.name, ".", tuple((word, 0.0) for word in (*NAMES_OF_TOTALS, "total:")))
    (blanks,) = tabulator.table.aggregate(
        [[]], [Measure((own,), "nulls") for own in (plain, recoded)]
    )
    if len(set(blanks.row(0))) > 1:
        raise DataError(
            f"{tabulator.name} has a row of totals, named in {ids.name}, among its units.",
            f"Remove it. If it is no total, add {usage('keep_codes', ids.name)}.",
            variable=ids.name,
        )


def _refusal(tabulator: TableTabulator, name: str, total: Level, evidence: str) -> DataError:
    return DataError(
        f"{tabulator.name} has a total among the levels of {name}: {show(total)} {evidence}.",
        f"Remove its rows, or leave them out with {usage('population_where')}. If it is no total, "
        f"add {usage('keep_codes', name)}.",
        variable=name,
        level=total,
    )


def _key_columns(tabulator: TableTabulator) -> list[str]:
    """Not other counts and percentages."""
    head = tabulator.head
    count = matching_name(str(tabulator.description.count), head.frame.columns)
    plain = [
        name for name, dtype in head.frame.schema.items() if name != count and not dtype.is_nested()
    ]
    return [
        name
        for name in plain
        if 2 * head.column(name).n_unique() <= head.frame.height or not head.holds_numbers(name)
    ]


def _in_order(margin: Tally, first: Sequence[object]) -> tuple[list[Level], Floats]:
    """The levels that hold anyone, as the table has them."""
    (key,) = margin.keys
    levels = list(map(level_of, key.values))
    counts = np.bincount(key.codes, margin.counts, len(levels))
    places = {level_of(value): place for place, value in enumerate(first)}
    order = sorted(
        np.flatnonzero(counts),
        key=lambda code: (places.get(levels[code], math.inf), sort_key(levels[code])),
    )
    return [levels[code] for code in order], counts[order].astype(np.float64)


def _candidates(levels: list[Level], counts: Floats) -> Iterator[_Candidate]:
    is_named = np.array(list(map(suggests_total, levels)))
    slacks = counts * np.where(is_named, _NAMED_ROUNDING, _ROUNDING)
    if len(levels) > 2:
        for total in np.flatnonzero(np.abs(counts.sum() - 2 * counts) <= slacks):
            yield _Candidate(levels[total], levels[:total] + levels[total + 1 :], tries=0)
    if len(levels) <= _FEW_LEVELS:
        yield from _sums_of_subsets(levels, counts, slacks)
    else:
        # Among many levels near misses are common, so only one whose label says so may be inexact.
        yield from _sums_of_runs(levels, counts, np.where(is_named, slacks, 1e-9 * counts))


def _sums_of_subsets(levels: list[Level], counts: Floats, slacks: Floats) -> Iterator[_Candidate]:
    """Levels that equal the sum of several others, but not of all."""
    size = len(levels)
    subsets = (np.arange(2**size)[:, None] >> np.arange(size)) % 2
    members = subsets.sum(axis=1)
    subsets = subsets[(members > 1) & (members < size - 1)]
    gaps = np.abs((subsets @ counts)[:, None] - counts)
    for subset, total in np.argwhere((gaps <= slacks) & (subsets == 0)):
        parts = list(itertools.compress(levels, subsets[subset]))
        yield _Candidate(levels[total], parts, tries=size * len(subsets))


def _sums_of_runs(levels: list[Level], counts: Floats, slacks: Floats) -> Iterator[_Candidate]:
    """Levels that equal the sum of a run that ends just before them, or starts just after."""
    size = len(levels)
    reached = np.append(0, np.cumsum(counts))
    for ends, sign in ((np.arange(size), -1), (np.arange(size) + 1, 1)):
        wanted = reached[ends] + sign * counts
        others = np.searchsorted(reached, wanted - slacks).clip(max=size)
        is_sum = (np.abs(reached[others] - wanted) <= slacks) & (np.abs(others - ends) > 1)
        for total in np.flatnonzero(is_sum):
            start, stop = sorted((ends[total], others[total]))
            yield _Candidate(levels[total], levels[start:stop], tries=2 * size)


def _by_combination(
    cells: Tally,
    place: int,
    total: Level,
    parts: list[Level],
) -> tuple[Floats, Floats]:
    """The total's counts, and as parts x combinations those of its parts."""
    key = cells.keys[place]
    rows = {level: row for row, level in enumerate([total, *parts])}
    row_of_cell = np.array([rows.get(level_of(value), -1) for value in key.values])[key.codes]
    kept = row_of_cell >= 0
    others = [other.codes[kept] for other in _telling_apart(cells.keys, key)]
    combination = _combinations(others, int(kept.sum()))
    table = np.zeros((len(rows), combination.max() + 1))
    np.add.at(table, (row_of_cell[kept], combination), cells.counts[kept])
    return table[0], table[1:]


def _telling_apart(columns: Sequence[Factor], key: Factor) -> list[Factor]:
    """The other columns that it takes to tell cells apart: not flags, nor second names."""
    cells = len(key.codes)
    needed = [column for column in columns if column is not key]
    for column in reversed(columns):
        rest = [other for other in needed if other is not column]
        distinct = _combinations([own.codes for own in (key, *rest)], cells).max() + 1
        if distinct == cells:
            needed = rest
    return needed


def _combinations(columns: Sequence[Integers], rows: int) -> Integers:
    combination: Integers = np.zeros(rows, dtype=np.intp)
    for codes in columns:
        crossed = combination * (int(codes.max()) + 1) + codes
        _, combination = np.unique(crossed, return_inverse=True)
    return combination


def _is_total(own: Floats, parts: Floats, label: Level, tries: float) -> bool:
    gaps = np.abs(parts.sum(axis=0) - own)
    # Among many tries, "All others" may be a sum by chance.
    if suggests_total(label) and (not tries or "total" in str(label).casefold()):
        rounding_of_parts = np.where(own > 100, 2.5 * len(parts), 0)
        return bool((gaps <= _NAMED_ROUNDING * own + rounding_of_parts).all())
    if np.unique(parts[:, own > 0], axis=1).shape[1] < 2 or (gaps > _ROUNDING * own).any():
        return False
    if not tries:
        return True
    # Combinations in the same proportions show no more than one, and small counts often add up by
    # chance.
    shares = parts[:, own > 0] / own[own > 0]
    proportions_differ = np.ptp(shares, axis=1).max() > _ROUNDING
    log_chance = np.log((1 + 2 * gaps) / (1 + own)).sum()
    return bool(proportions_differ and log_chance < math.log(_COINCIDENCE / tries))
