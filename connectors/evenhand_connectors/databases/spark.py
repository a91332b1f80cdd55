"""A Spark DataFrame, counted and scored by Spark."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.connector import Distributed, NewColumns
from evenhand.plugin import DataError, Dataset, Destination, Source, Table
from evenhand_connectors.databases.connections import (
    frame_of_arrow,
    frame_of_rows,
    reason,
    sql_table,
)

_PLACEHOLDER = "evenhand_spark_frame"


class SparkConnector:
    def open(self, source: Source) -> Table | None:
        if not _is_frame(source):
            return None
        name = f"the {source.role}"
        source.require_whole(f"{name} is a frame")
        placeholder = Source(None, _PLACEHOLDER, where=source.where)
        return sql_table(placeholder, SparkExecutor(name, source.location), name)

    def write(self, rows: Dataset, destination: Destination) -> bool:
        return False

    def distributed(self, source: Source, new: NewColumns) -> Distributed | None:
        if not _is_frame(source):
            return None
        from evenhand_connectors.databases.spark_scoring import ScoredFrame
        from evenhand_connectors.sql.queries import Queries
        from evenhand_connectors.sql.relations import relation, table_named

        read = list(dict.fromkeys([*new.keeps, *new.reads]))
        rows = relation(table_named(_PLACEHOLDER), source.where, "spark", None, {})
        sql = Queries(rows, "spark", lambda _: pl.Null(), {}).rows(read).sql("spark")
        with SparkExecutor(f"the {source.role}", source.location).result(sql) as result:
            selected = result
        return ScoredFrame.of(selected, read, new)

    def tables_read(self, source: Source) -> set[object] | None:
        return None

    def files_read(self, source: Source) -> Sequence[str]:
        if not _is_frame(source):
            return []
        frame: Any = source.location
        try:
            addresses = frame.inputFiles()
        except Exception as error:  # The host may have stopped its session since the fit.
            raise DataError(f"Cannot read the {source.role}: {reason(error)}") from None
        return [str(Path.from_uri(own)) for own in addresses if own.startswith("file:")]


def _is_frame(source: Source) -> bool:
    return hasattr(type(source.location), "sparkSession")


@dataclass(frozen=True)
class SparkExecutor:
    name: str
    frame: Any
    dialect: str = "spark"
    knows_types: bool = True

    def fetch(self, sql: str) -> pl.DataFrame:
        with self.result(sql) as result:
            return frame_of_arrow(result.toArrow())

    def stream(self, sql: str, size: int) -> Iterator[pl.DataFrame]:
        with self.result(sql) as result:
            rows = result.toLocalIterator(prefetchPartitions=True)
            types = [pl.Float32 if kind == "float" else None for _, kind in result.dtypes]
            while batch := list(itertools.islice(rows, size)):
                yield frame_of_rows(result.columns, batch, types)

    @contextlib.contextmanager
    def result(self, sql: str) -> Iterator[Any]:
        # Passed as an argument, the frame leaves no view behind in the host's session.
        template = sql.replace("{", "{{").replace("}", "}}").replace(f"`{_PLACEHOLDER}`", "{frame}")
        try:
            yield self.frame.sparkSession.sql(template, frame=self.frame)
        except Exception as error:  # Spark's own, or those of the bridge to Java.
            raise DataError(f"Cannot read {self.name}: {reason(error)}") from None
