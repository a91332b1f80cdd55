"""A table behind any SQL engine. An engine supplies only an executor."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

import numpy as np
import polars as pl
from sqlglot import exp

from evenhand.connector import Draw, Drawn, Key, Labels, Measure, Number, TextFormat
from evenhand_connectors.sql import lots
from evenhand_connectors.sql.aliases import aliases_of, with_column_names
from evenhand_connectors.sql.queries import Queries
from evenhand_connectors.sql.relations import ALIAS, relation
from evenhand_connectors.sql.single_floats import shown

_ROWS_THAT_SHOW_TYPES = 200
_KEYS_AT_ONCE = 20_000  # Engines limit the length of a statement.
_GROUPINGS_AT_ONCE = 24  # Each holds a table as wide as all of them, so more scans soon cost less.
_HAVE_GROUPING_SETS = (
    "duckdb",
    "postgres",
    "spark",
    "databricks",
    "redshift",
    "snowflake",
    "bigquery",
    "trino",
    "tsql",
)


class Executor(Protocol):
    """Runs one SELECT. Whatever goes wrong is raised as a `DataError`."""

    @property
    def dialect(self) -> str: ...

    @property
    def knows_types(self) -> bool:
        """Whether a result without rows still says what its columns hold."""

    def fetch(self, sql: str) -> pl.DataFrame: ...

    def stream(self, sql: str, size: int) -> Iterator[pl.DataFrame]: ...


class SqlTable:
    """A table whose questions become queries on `base`.

    `names` are the true names of its columns, by position, where the engine may change them.
    """

    def __init__(
        self,
        name: str,
        executor: Executor,
        base: exp.Expr,
        where: str | None = None,
        text_format: TextFormat | None = None,
        labels: Mapping[str, Labels] | None = None,
        *,
        names: Sequence[str] = (),
    ) -> None:
        self.labels = labels or {}
        self.name = name
        self.text_format = text_format
        self._executor = executor
        self._table = base.copy() if isinstance(base, exp.Table) else None
        self._where = where
        self.can_draw = executor.dialect in lots.DIALECTS
        self._aliases = aliases_of(names)
        if self._aliases:
            named = with_column_names(base, [self._aliases.get(name, name) for name in names])
            base = exp.select("*").from_(named, copy=False).subquery("aliased", copy=False)
        source = relation(base, where, executor.dialect, text_format, self._aliases)
        self._queries = Queries(
            source,
            executor.dialect,
            lambda column: self.schema[column],
            self._aliases,
        )

    @cached_property
    def schema(self) -> pl.Schema:
        limit = 0 if self._executor.knows_types else _ROWS_THAT_SHOW_TYPES
        head = self._with_true_names(self._fetch(self._queries.rows(None, limit)))
        schema = dict(head.schema)
        blank = [column.name for column in head if not column.count()]
        if self._executor.dialect == "sqlite" and blank and head.height == limit:
            # Its drivers declare no types.
            schema |= self._fetch(self._queries.first_values(blank)).schema
        return pl.Schema(
            {name: pl.String if dtype == pl.Null else dtype for name, dtype in schema.items()},
        )

    def read(self, columns: Sequence[str] | None = None, limit: int | None = None) -> pl.DataFrame:
        if columns is None and self._executor.dialect == "mysql":
            columns = self.schema.names()  # Some may need widening.
        return self._restored(self._fetch(self._queries.rows(columns, limit)))

    def distinct(self, column: str, limit: int) -> int:
        return int(self._fetch(self._queries.distinct(column, limit)).item())

    def batches(self, columns: Sequence[str], size: int) -> Iterator[pl.DataFrame]:
        sql = self._queries.rows(columns).sql(self._executor.dialect, copy=False)
        frames = self._executor.stream(sql, size)
        return (self._restored(frame) for frame in frames if frame.height)

    def draw(self, columns: Sequence[str], draw: Draw) -> Drawn:
        queries = self._queries
        ticket = lots.ticket(self._executor.dialect, draw.seed)
        if self._table and self._is_stored_in_postgres and not self._aliases:
            place = lots.stored_place(_postgres_identity(self._table))
            source = relation(self._table, self._where, "postgres", self.text_format, {}, place)
            queries = replace(queries, source=source)
            ticket = exp.column(lots.STORED_PLACE, exp.to_identifier(ALIAS, quoted=True))
        found = self._fetch(queries.draw(columns, draw, ticket)).get_columns()
        rows = pl.DataFrame(
            [
                (values.cast(pl.Float32) if queries.is_widened(name) else values).alias(name)
                for name, values in zip(columns, found, strict=False)
            ],
        )
        if not draw.keys:
            return Drawn(rows, np.full(rows.height, draw.chance))
        return Drawn(rows, (draw.rows / found[-1].cast(pl.Float64).to_numpy()).clip(max=1))

    def count_groups(self, keys: Sequence[Key]) -> int:
        return int(self._fetch(self._queries.count_groups(keys)).item())

    def find(self, column: str, keys: Sequence[str]) -> pl.DataFrame:
        parts = [
            self._fetch(self._queries.find(column, some))
            for some in itertools.batched(keys, _KEYS_AT_ONCE, strict=False)
        ]
        # A part without rows may not know its types.
        found = pl.concat(
            [part for part in parts if part.height] or parts[:1], how="vertical_relaxed"
        )
        if self._queries.is_widened(column):
            found = found.cast({found.columns[0]: pl.Float32})
        return found.unique(maintain_order=True)

    def aggregate(
        self,
        groupings: Sequence[Sequence[Key]],
        measures: Sequence[Measure],
    ) -> list[pl.DataFrame]:
        results = []
        for start in range(0, len(groupings), _GROUPINGS_AT_ONCE):
            results += self._aggregate_at_once(
                groupings[start : start + _GROUPINGS_AT_ONCE],
                measures,
            )
        return results

    def quantiles(
        self,
        number: Number,
        shares: Sequence[float],
        weight: Number | None,
    ) -> list[float | None]:
        found = self._fetch(self._queries.quantiles(number, shares, weight)).row(0)
        if self.schema[number.column] == pl.Float32:
            return [value and shown(value) for value in found]
        return list(found)

    def _aggregate_at_once(
        self,
        groupings: Sequence[Sequence[Key]],
        measures: Sequence[Measure],
    ) -> list[pl.DataFrame]:
        keys = list(dict.fromkeys(key for grouping in groupings for key in grouping))
        positions = [[keys.index(key) for key in grouping] for grouping in groupings]
        distinct = list(dict.fromkeys(tuple(sorted(grouping)) for grouping in positions))
        if len(distinct) > 1 and self._scans_apart:
            query = self._queries.aggregate_apart(keys, distinct, measures)
        else:
            query = self._queries.aggregate(keys, distinct, measures)
        result = self._fetch(query)
        for name, key in zip(result.columns, keys, strict=False):
            if isinstance(key, str) and self._queries.is_widened(key):
                result = result.cast({name: pl.Float32})
        return _split_by_grouping(result, positions, len(keys), len(measures))

    @cached_property
    def _scans_apart(self) -> bool:
        """PostgreSQL runs grouping sets on one core.

        Plain groupings use several, which pays if scans are cheap.
        """
        if self._executor.dialect not in _HAVE_GROUPING_SETS:
            return True
        return not self._where and self._is_stored_in_postgres

    @cached_property
    def _is_stored_in_postgres(self) -> bool:
        if self._executor.dialect != "postgres" or self._table is None:
            return False
        name = _postgres_identity(self._table)
        stored = (
            exp.select("COUNT(*) AS n")
            .from_("pg_class")
            .where(exp.column("oid").eq(name), "relkind IN ('r', 'p', 'm')")
        )
        return bool(self._fetch(stored).item())

    def _restored(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = self._with_true_names(rows)
        for place in range(rows.width):
            column = rows.to_series(place)
            if self._queries.is_widened(column.name):
                rows.replace_column(place, column.cast(pl.Float32))
        return rows

    def _with_true_names(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self._aliases:
            true_names = {alias: name for name, alias in self._aliases.items()}
            rows.columns = [true_names.get(name, name) for name in rows.columns]
        return rows

    def _fetch(self, query: exp.Query) -> pl.DataFrame:
        return self._executor.fetch(query.sql(self._executor.dialect, copy=False))


def _postgres_identity(table: exp.Table) -> exp.Expr:
    return exp.Anonymous(this="to_regclass", expressions=[exp.convert(table.sql("postgres"))])


def _split_by_grouping(
    result: pl.DataFrame,
    groupings: Sequence[Sequence[int]],
    key_count: int,
    measure_count: int,
) -> list[pl.DataFrame]:
    """Columns are found by position, since some engines change the case of names."""
    keys = result.columns[:key_count]
    sums = result.columns[key_count : key_count + measure_count]
    flags = result.columns[key_count + measure_count :]
    by_flags = result.partition_by(flags, as_dict=True) if flags else {(0,) * key_count: result}
    frames = []
    for grouping in groupings:
        left_out = tuple(int(index not in grouping) for index in range(key_count))
        groups = by_flags.get(left_out, result.clear())
        own_keys = [keys[index] for index in grouping]
        frames.append(groups[own_keys + sums])
    return frames
