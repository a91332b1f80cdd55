"""A table behind any SQL engine. An engine supplies only an executor."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Protocol

import polars as pl
from sqlglot import exp

from evenhand.plugin import Key, Labels, Measure, Number, TextFormat
from evenhand_connectors import queries


class Executor(Protocol):
    """Runs one SELECT. Whatever goes wrong is raised as a `DataError`."""

    @property
    def dialect(self) -> str: ...

    def fetch(self, sql: str) -> pl.DataFrame: ...

    def stream(self, sql: str, size: int) -> Iterator[pl.DataFrame]: ...


class SqlTable:
    def __init__(
        self,
        name: str,
        executor: Executor,
        base: exp.Expr,
        where: str | None = None,
        text_format: TextFormat | None = None,
        labels: Mapping[str, Labels] | None = None,
    ) -> None:
        self.labels = labels or {}
        self.name = name
        self.text_format = text_format
        self._executor = executor
        self._source = queries.relation(base, where, executor.dialect, text_format)

    @cached_property
    def schema(self) -> pl.Schema:
        return self.read(limit=0).schema

    def read(self, columns: Sequence[str] | None = None, limit: int | None = None) -> pl.DataFrame:
        return self._executor.fetch(self._sql(queries.rows(self._source, columns, limit)))

    def batches(self, columns: Sequence[str], size: int) -> Iterator[pl.DataFrame]:
        return self._executor.stream(self._sql(queries.rows(self._source, columns)), size)

    def aggregate(self, groupings: Sequence[Sequence[Key]], measures: Sequence[Measure]) -> list[pl.DataFrame]:
        keys = list(dict.fromkeys(key for grouping in groupings for key in grouping))
        positions = [[keys.index(key) for key in grouping] for grouping in groupings]
        distinct = list(dict.fromkeys(tuple(sorted(grouping)) for grouping in positions))
        result = self._executor.fetch(self._sql(queries.aggregate(self._source, keys, distinct, measures)))
        flags = [f"g{index}" for index in range(len(keys))]
        parts: dict[tuple[int, ...], pl.DataFrame] = result.partition_by(flags, as_dict=True) if keys else {(): result}
        sums = [f"m{index}" for index in range(len(measures))]
        return [
            parts.get(tuple(int(index not in grouping) for index in range(len(keys))), result.clear())[
                [*(f"k{index}" for index in grouping), *sums]
            ]
            for grouping in positions
        ]

    def quantiles(self, number: Number, shares: Sequence[float], weight: Number | None) -> list[float | None]:
        return list(self._executor.fetch(self._sql(queries.quantiles(self._source, number, shares, weight))).row(0))

    def _sql(self, query: exp.Select) -> str:
        return query.sql(self._executor.dialect, copy=False)
