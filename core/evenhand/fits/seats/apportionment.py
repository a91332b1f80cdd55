"""How many seats each area has."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Integers
from evenhand.errors import DataError, UsageError, listing
from evenhand.fits.provenance import plain
from evenhand.inference.domains import group_label
from evenhand.problem.context import Context
from evenhand.tables.dataset import Dataset, matching_name
from evenhand.tables.levels import level_of, match_key
from evenhand.usage import usage

_MOST_SEATS = 10**9

type Key = tuple[str | float | None, ...]


class Apportionment(NamedTuple):
    """A user's table, by the areas' keys."""

    name: str
    labels: dict[Key, str]
    seats: dict[Key, int]


def read_apportionment(
    source: object, table: str | None, by: Sequence[str], context: Context
) -> Apportionment | None:
    """`source` is a table with the areas' columns and their seats, or maps areas to seats."""
    if source is None:
        if table:
            raise UsageError(f"{usage('seats_table')} needs {usage('seats')}.")
        return None
    if pairs := _pairs(source):
        areas = [area if isinstance(area, tuple) else (area,) for area, _ in pairs]
        if any(len(area) != len(by) for area in areas):
            raise UsageError(f"Each key of seats must name one level of {listing(by)}.")
        rows = [
            (*map(level_of, area), level_of(count))
            for area, (_, count) in zip(areas, pairs, strict=True)
        ]
        schema = dict.fromkeys([*by, "seats"], pl.String)
        return _of_table(Dataset(pl.DataFrame(rows, schema, orient="row"), "the seats"), by)
    return _of_table(context.read(source, "seats", table), by)


def as_argument(source: object) -> object:
    """In a form that a record of the call can hold, and that gives the same seats again."""
    return _pairs(source) or plain(source if not isinstance(source, Mapping) else "dict")


def _pairs(source: object) -> tuple[tuple[object, object], ...]:
    """A mapping of columns is a table, and has none."""
    if isinstance(source, Mapping) and all(map(np.isscalar, source.values())):
        return tuple(source.items())
    return source if isinstance(source, tuple) else ()


def _of_table(table: Dataset, by: Sequence[str]) -> Apportionment:
    own = [table.find(name) for name in by]
    others = [name for name in table.frame.columns if name not in own]
    column = others[0] if len(others) == 1 else matching_name("seats", others)
    if column is None:
        raise DataError(
            f"{table.name} does not say which column holds the seats.",
            f"Name it seats, or keep only that column beside {listing(own)}.",
        )
    seats = table.numbers(column)
    is_count = (seats >= 0) & (seats <= _MOST_SEATS) & (seats == seats.round())
    if not is_count.all():
        raise DataError(
            f"{column} in {table.name} is no whole number of seats in "
            f"{table.name_rows(~is_count)}.",
            "Correct it; 0 gives an area no seat.",
            variable=column,
        )
    areas = pl.DataFrame([table.column(name) for name in own])
    found = Apportionment(table.name, {}, {})
    for key, label, count in zip(_keys(areas), map(group_label, areas.rows()), seats, strict=True):
        if key in found.seats:
            raise DataError(f"{table.name} lists {label} twice.", "Keep one row for each area.")
        found.labels[key] = label
        found.seats[key] = int(count)
    return found


def seats_of(areas: pl.DataFrame, given: Apportionment | None, context: Context) -> Integers:
    """One each, unless they are given. A blank is no area, and has none."""
    keys = _keys(areas)
    names = " and ".join(areas.columns)
    seats = {key: 0 for key in keys if None in key}
    if seats:
        context.note(f"Those in the population whose {names} is blank elect nobody.")
    if given is None:
        return np.array([seats.get(key, 1) for key in keys])
    seats |= given.seats
    labels = dict(zip(keys, map(group_label, areas.rows()), strict=True))
    if lacking := [label for key, label in labels.items() if key not in seats]:
        raise DataError(
            f"{given.name} has no seats for {names} {listing(lacking)}.",
            "Add a row for each; 0 gives an area no seat.",
        )
    if unknown := [own for key, own in given.labels.items() if seats[key] and key not in labels]:
        raise DataError(
            f"{given.name} has seats for {listing(unknown)}, where the population has nobody.",
            "Spell the areas as the population does, or leave those rows out.",
        )
    if not any(seats.values()):
        raise DataError(f"{given.name} gives no area a seat.")
    return np.array([seats[key] for key in keys])


def _keys(areas: pl.DataFrame) -> list[Key]:
    return [tuple(match_key(level_of(part)) for part in row) for row in areas.rows()]
