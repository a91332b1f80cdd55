"""Any DB-API or ADBC connection as an executor."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.plugin import DataError, EvenhandError, Source, Table

_ALL_ROWS = 2**31 - 1
_UUID = "^(.{8})(.{4})(.{4})(.{4})"


@dataclass(frozen=True)
class Database:
    """`connect` opens a connection for one task, or gives the host's, which is `borrowed` and never closed."""

    name: str
    dialect: str
    connect: Callable[[], Any]
    borrowed: bool = False
    knows_types: bool = False
    secrets: Sequence[str] = ()

    @contextlib.contextmanager
    def session(self, task: str) -> Iterator[Any]:
        try:
            connection = self.connect()
            with contextlib.nullcontext() if self.borrowed else contextlib.closing(connection):
                yield connection
        except EvenhandError:
            raise
        except Exception as error:  # Each driver has errors of its own.
            raise DataError(f"Cannot {task} {self.name}: {reason(error, self.secrets)}") from None

    def fetch(self, sql: str) -> pl.DataFrame:
        return pl.concat(self.stream(sql, _ALL_ROWS))

    def stream(self, sql: str, size: int) -> Iterator[pl.DataFrame]:
        """At least one frame, so that an empty result has its columns."""
        with self.session("read") as connection, contextlib.closing(connection.cursor()) as cursor:
            is_adbc = hasattr(cursor, "adbc_statement")
            if is_adbc and self.dialect == "sqlite":
                # The driver settles each column's type from its first batch.
                cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(min(size, 50_000_000))})
            cursor.execute(sql)
            yield from (_arrow_batches if is_adbc else _row_batches)(cursor, size)


def _arrow_batches(cursor: Any, size: int) -> Iterator[pl.DataFrame]:
    reader, is_empty = cursor.fetch_record_batch(), True
    for batch in reader:
        is_empty &= not batch.num_rows
        yield from frame_of_arrow(batch).iter_slices(size)
    if is_empty:
        yield frame_of_arrow(reader.schema.empty_table())


def frame_of_arrow(table: Any) -> pl.DataFrame:
    import pyarrow

    columns = []
    for field, values in zip(table.schema, table.columns, strict=True):
        kind = getattr(field.type, "type_name", None) or getattr(field.type, "extension_name", None)
        if isinstance(field.type, pyarrow.BaseExtensionType):
            values = values.cast(field.type.storage_type)
        if (field.metadata or {}).get(b"POSTGRESQL:type") == b"money" and len(values):
            raise DataError(f"{field.name} holds money, whose unit is not sent.", "Cast it to numeric in a query.")
        if pyarrow.types.is_interval(field.type):
            values = [
                span and f"{span.months} months {span.days} days {span.nanoseconds / 1e9:g} s"
                for span in values.to_pylist()
            ]
        column = pl.Series(field.name, values)
        # PostgreSQL's NUMERIC arrives as text, and its UUID as bytes.
        if kind == "arrow.uuid":
            column = column.bin.encode("hex").str.replace(_UUID, "$1-$2-$3-$4-")
        if kind == "numeric":
            column = column.cast(pl.Decimal(38, 0) if column.str.contains("^-?[0-9]{1,38}$").all() else pl.Float64)
        columns.append(column)
    return pl.DataFrame(columns)


def _row_batches(cursor: Any, size: int) -> Iterator[pl.DataFrame]:
    names = [column[0] for column in cursor.description]
    yield frame_of_rows(names, rows := cursor.fetchall() if size == _ALL_ROWS else cursor.fetchmany(size))
    while len(rows) == size and (rows := cursor.fetchmany(size)):
        yield frame_of_rows(names, rows)


def frame_of_rows(names: Sequence[str], rows: Sequence[Any]) -> pl.DataFrame:
    def column(name: str, cells: Sequence[Any]) -> pl.Series:
        typed = pl.Series(name, cells, strict=False)
        return pl.Series(name, [cell and str(cell) for cell in cells]) if typed.dtype == pl.Object else typed

    values = [list(row.values()) if isinstance(row, dict) else row for row in rows]
    return pl.DataFrame([column(name, [row[place] for row in values]) for place, name in enumerate(names)])


def reason(error: Exception, secrets: Sequence[str] = ()) -> str:
    """The first line of a driver's error, without the query that it may quote."""
    text = str(error).strip().partition("\n")[0].partition(" Query was")[0] or type(error).__name__
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def sql_table(source: Source, executor: Any, name: str) -> Table:
    from evenhand_connectors.relations import database_relation
    from evenhand_connectors.sql_table import SqlTable

    return SqlTable(name, executor, database_relation(source, executor.dialect), source.where)


def starts_with(path: Path, signature: bytes, offset: int = 0) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(offset + len(signature))[offset:] == signature
    except OSError:
        return False
