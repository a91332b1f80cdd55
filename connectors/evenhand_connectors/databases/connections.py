"""Any DB-API or ADBC connection as an executor."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.plugin import DataError, EvenhandError, Source, Table
from evenhand_connectors.databases.declared_types import declared_type

_ALL_ROWS = 2**31 - 1
_SQLITE_BATCHES = (2**21, 2**25, _ALL_ROWS - 1)
_UUID = "^(.{8})(.{4})(.{4})(.{4})"


@dataclass(frozen=True)
class Database:
    """A database, and how to reach it.

    `connect` opens a connection for one task, or gives the host's, which is `borrowed` and never
    closed. `connect_to_stream` stands in for it where its driver cannot give a result in batches.
    """

    name: str
    dialect: str
    connect: Callable[[], Any]
    borrowed: bool = False
    knows_types: bool = False
    secrets: Sequence[str] = ()
    connect_to_stream: Callable[[], Any] | None = None

    @contextlib.contextmanager
    def session(self, task: str, connect: Callable[[], Any] | None = None) -> Iterator[Any]:
        try:
            connection = (connect or self.connect)()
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
        connect = None if size == _ALL_ROWS else self.connect_to_stream
        with (
            self.session("read", connect) as connection,
            contextlib.closing(connection.cursor()) as cursor,
        ):
            is_adbc = hasattr(cursor, "adbc_statement")
            if is_adbc and self.dialect == "sqlite":
                whole = _in_one_batch(connection, sql)
                yield from whole.iter_slices(size) if whole.height else [whole]
                return
            cursor.execute(sql)
            if is_adbc:
                yield from _arrow_batches(cursor, size)
            else:
                yield from _row_batches(cursor, size, self.dialect)


def _in_one_batch(connection: Any, sql: str) -> pl.DataFrame:
    """SQLite's driver takes the types from its first batch, so there must be no second.

    It reserves memory for all that a batch may hold, so a larger one is tried only if need be.
    """
    for most in _SQLITE_BATCHES:
        # A cursor that is run again would go on from where it stopped.
        with contextlib.closing(connection.cursor()) as cursor:
            cursor.adbc_statement.set_options(**{"adbc.sqlite.query.batch_rows": str(most)})
            cursor.execute(sql)
            first = next(_arrow_batches(cursor, most))
        if first.height < most:
            break
    return first


def _arrow_batches(cursor: Any, size: int) -> Iterator[pl.DataFrame]:
    reader = cursor.fetch_record_batch()
    is_empty = True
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
            raise DataError(
                f"{field.name} holds money, whose unit is not sent.",
                "Cast it to numeric in a query.",
            )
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
            column = _from_digits(column)
        columns.append(column)
    return pl.DataFrame(columns)


def _from_digits(texts: pl.Series) -> pl.Series:
    """Exact numbers of any size. Whole ones may be codes, which a double would merge."""
    texts = texts.set(texts.str.to_lowercase().eq_missing("nan"), None)
    whole = texts.str.replace(r"\.0*$", "")
    if whole.str.contains("^-?[0-9]{1,38}$").all():
        return whole.cast(pl.Decimal(38, 0))
    return whole if whole.str.contains("^-?[0-9]+$").all() else texts.cast(pl.Float64)


def _row_batches(cursor: Any, size: int, dialect: str) -> Iterator[pl.DataFrame]:
    names = [column[0] for column in cursor.description]
    types = [declared_type(column, dialect) for column in cursor.description]
    rows = cursor.fetchall() if size == _ALL_ROWS else cursor.fetchmany(size)
    yield frame_of_rows(names, rows, types)
    while len(rows) == size and (rows := cursor.fetchmany(size)):
        yield frame_of_rows(names, rows, types)


def frame_of_rows(
    names: Sequence[str],
    rows: Sequence[Any],
    types: Sequence[type[pl.DataType] | None] = (),
) -> pl.DataFrame:
    """`types` are those that the driver declares."""
    values = [list(row.values()) for row in rows] if rows and isinstance(rows[0], dict) else rows
    columns = []
    for place, name in enumerate(names):
        cells = [row[place] for row in values]
        declared = types[place] if types else None
        columns.append(_column_of_cells(cells, declared).alias(name))
    return pl.DataFrame(columns)


def _column_of_cells(cells: Sequence[Any], declared: type[pl.DataType] | None) -> pl.Series:
    first = next((cell for cell in cells if cell is not None), None)
    if isinstance(first, Decimal):
        return _from_digits(pl.Series([None if cell is None else f"{cell:f}" for cell in cells]))
    if declared and (first is None or declared is pl.Float32):
        return pl.Series(cells, dtype=declared, strict=False)
    typed = pl.Series(cells, strict=False)
    return pl.Series([cell and str(cell) for cell in cells]) if typed.dtype == pl.Object else typed


def reason(error: Exception, secrets: Sequence[str] = ()) -> str:
    """The first line of a driver's error, without the query that it may quote."""
    first_line = str(error).strip().partition("\n")[0]
    text = first_line.partition(" Query was")[0] or type(error).__name__
    for secret in secrets:
        text = text.replace(secret, "***")
    return text


def sql_table(source: Source, executor: Any, name: str) -> Table:
    from evenhand_connectors.sql.relations import database_relation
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
