"""Tables that answer each question once, for fitting many methods or groups to one source."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
import polars as pl

from evenhand.errors import DataError
from evenhand.tables.connector import Destination, Source
from evenhand.tables.dataset import Dataset
from evenhand.tables.table import Draw, DrawingTable, Drawn, Key, Measure, Number, Table


class CachedTable:
    """Batches are not kept, since memory must not follow the population."""

    def __init__(self, table: Table) -> None:
        self.name = table.name
        self.schema = table.schema
        self.text_format = table.text_format
        self.labels = table.labels
        self.batches = table.batches
        self.distinct = functools.cache(table.distinct)
        self._read = functools.cache(table.read)
        self._quantiles = functools.cache(table.quantiles)
        self._aggregate = table.aggregate
        self._groups: dict[tuple[tuple[Key, ...], tuple[Measure, ...]], pl.DataFrame] = {}
        self.can_draw: bool = getattr(table, "can_draw", False)
        self._table = cast(DrawingTable, table)
        self._drawn: dict[Draw, Drawn] = {}
        self._counted: dict[tuple[Key, ...], int] = {}
        self._found: dict[tuple[str, tuple[str, ...]], pl.DataFrame] = {}

    def draw(
        self,
        columns: Sequence[str],
        draw: Draw,
        spare_columns: Callable[[], Sequence[str]] = tuple,
    ) -> Drawn:
        """In a random order that the engine's own has no part in, and perhaps with more columns."""
        if isinstance(self._table, CachedTable):
            return self._table.draw(columns, draw, spare_columns)
        held = self._drawn[draw].rows.columns if draw in self._drawn else []
        if not set(columns) <= set(held):
            needed = list(dict.fromkeys([*held, *columns]))
            spare = [name for name in spare_columns() if name not in needed]
            try:
                drawn = self._table.draw([*needed, *spare], draw)
            except DataError:
                # A column that the job does not use must not stop it.
                if not spare:
                    raise
                drawn = self._table.draw(needed, draw)
            self._drawn[draw] = _shuffled(drawn, draw.seed)
        return self._drawn[draw]

    def count_groups(self, keys: Sequence[Key]) -> int:
        if (question := tuple(keys)) not in self._counted:
            self._counted[question] = self._table.count_groups(keys)
        return self._counted[question]

    def find(self, column: str, keys: Sequence[str]) -> pl.DataFrame:
        question = (column, tuple(keys))
        if question not in self._found:
            self._found[question] = self._table.find(column, keys)
        return self._found[question]

    def read(self, columns: Sequence[str] | None = None, limit: int | None = None) -> pl.DataFrame:
        return self._read(None if columns is None else tuple(columns), limit)

    def quantiles(
        self,
        number: Number,
        shares: Sequence[float],
        weight: Number | None,
    ) -> list[float | None]:
        return self._quantiles(number, tuple(shares), weight)

    def aggregate(
        self,
        groupings: Sequence[Sequence[Key]],
        measures: Sequence[Measure],
    ) -> list[pl.DataFrame]:
        asked = [(tuple(keys), tuple(measures)) for keys in groupings]
        for question in asked:
            if question not in self._groups and (found := self._added_up(*question)) is not None:
                self._groups[question] = found
        if new := [question for question in asked if question not in self._groups]:
            answers = self._aggregate([keys for keys, _ in new], measures)
            self._groups |= zip(new, answers, strict=True)
        return [self._groups[question] for question in asked]

    def _added_up(self, keys: Sequence[Key], measures: Sequence[Measure]) -> pl.DataFrame | None:
        """From the smallest earlier answer that has these keys and measures among its own."""
        finer = [
            (known, groups)
            for known, groups in self._groups.items()
            if {*keys} <= {*known[0]} and {*measures} <= {*known[1]}
        ]
        if not finer:
            return None
        (known_keys, known_measures), groups = min(finer, key=lambda pair: pair[1].height)
        known = [*known_keys, *known_measures]
        wanted = [*keys, *measures]
        own = groups.select(
            pl.nth(known.index(part)).alias(str(n)) for n, part in enumerate(wanted)
        )
        if not keys:
            return own.sum()
        return own.group_by(own.columns[: len(keys)], maintain_order=True).sum()


def _shuffled(drawn: Drawn, seed: int) -> Drawn:
    rows, chances = drawn
    # polars would read a name such as `*` as a pattern.
    keys = pl.DataFrame(
        [
            rows.get_column(name).alias(str(place))
            for place, name in enumerate(sorted(rows.columns))
        ],
    )
    order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()
    order = np.random.default_rng(seed).permutation(order)
    return Drawn(rows[order], chances[order])


class CachingConnector:
    """Stands before the other connectors, and has them open each source once."""

    def __init__(self, open_table: Callable[[Source], Table]) -> None:
        self._open_table = open_table
        # Holding the source keeps its id from being reused.
        self._opened: dict[object, tuple[Source, Table]] = {}

    def open(self, source: Source) -> Table:
        location = source.location
        is_name = isinstance(location, str | os.PathLike)
        key = (location if is_name else id(location), repr(source))
        if key not in self._opened:
            self._opened[key] = source, CachedTable(self._open_table(source))
        return self._opened[key][1]

    def write(self, rows: Dataset, destination: Destination) -> bool:
        return False
