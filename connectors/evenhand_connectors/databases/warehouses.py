"""PostgreSQL and SQLite by URL, through ADBC; and any engine through the host's own connection."""

import importlib
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from evenhand.connector import Batches, secrets_of, without_password
from evenhand.plugin import DataError, Dataset, Destination, Source, Table, UsageError
from evenhand.toolkit import suggest
from evenhand_connectors.databases.connections import Database, sql_table, starts_with
from evenhand_connectors.databases.declared_types import NAME_THEIR_TYPES

_DIALECT_OF_DRIVER = {
    "sqlite3": "sqlite",
    "psycopg": "postgres",
    "psycopg2": "postgres",
    "pymysql": "mysql",
}
_DIALECT_SYNONYMS = {"postgresql": "postgres", "mariadb": "mysql"}


class WarehouseConnector:
    def open(self, source: Source) -> Table | None:
        if (database := _database(source, writing=False)) is None:
            return None
        if not (source.table or source.query):
            raise UsageError(f"No table of {database.name} was named.", source.how_to_name_table)
        return sql_table(source, database, f"{source.table or 'the query'} in {database.name}")

    def tables_read(self, source: Source) -> set[object] | None:
        if not (source.table or source.query):
            return None
        database = _database(source, writing=False)
        if database is None or database.dialect not in ("duckdb", "postgres", "sqlite"):
            return None
        from evenhand_connectors.databases.lineage import lineage

        return lineage(source, database).tables

    def files_read(self, source: Source) -> Sequence[str]:
        return []

    def write(self, rows: Dataset | Batches, destination: Destination) -> bool:
        if (database := _database(destination, writing=True)) is None:
            return False
        from evenhand_connectors.databases.table_writing import write_table

        write_table(database, rows, destination)
        return True

    write_batches = write


def _database(source: Source, *, writing: bool) -> Database | None:
    if source.scheme in ("postgresql", "postgres"):
        return _postgres(f"postgresql://{str(source.url).partition('://')[2]}", writing)
    if file := source.file:
        is_new = writing and file.suffix.lower() in (".sqlite", ".sqlite3")
        if source.scheme == "sqlite" or is_new or starts_with(file, b"SQLite format 3"):
            return _sqlite(file, writing)
    is_connection = callable(getattr(type(source.location), "cursor", None))
    return _borrowed(source) if is_connection else None


def _postgres(url: str, writing: bool) -> Database:
    driver = _driver("postgresql")

    def connect() -> Any:
        connection = driver.connect(url)
        if not writing:
            with connection.cursor() as cursor:
                cursor.execute("SET TRANSACTION READ ONLY")
        return connection

    return Database(
        without_password(url),
        "postgres",
        connect,
        knows_types=True,
        secrets=secrets_of(url),
    )


def _sqlite(path: Path, writing: bool) -> Database:
    driver = _driver("sqlite")
    if not (writing or path.is_file()):
        raise DataError(
            f"There is no file {path}.",
            "A URL has three slashes before a relative path, and four before a full one.",
        )
    uri = f"{path.resolve().as_uri()}?mode={'rwc' if writing else 'ro'}"
    # Any column of SQLite may mix types, and ADBC fails where a later batch's differ.
    return Database(
        str(path),
        "sqlite",
        lambda: driver.connect(uri),
        connect_to_stream=lambda: sqlite3.connect(uri, uri=True, check_same_thread=False),
    )


def _driver(engine: str) -> Any:
    try:
        return importlib.import_module(f"adbc_driver_{engine}.dbapi")
    except ImportError:
        raise DataError(
            f"The driver for {engine} is not installed.",
            f"Run pip install adbc-driver-{engine}.",
        ) from None


def _borrowed(source: Source) -> Database:
    from sqlglot.dialects import DIALECT_MODULE_NAMES

    connection = source.location
    driver = type(connection).__module__.partition(".")[0]
    dialect = source.dialect or _DIALECT_OF_DRIVER.get(driver, "")
    dialect = _DIALECT_SYNONYMS.get(dialect, dialect)
    if dialect not in DIALECT_MODULE_NAMES:
        way_out = suggest(dialect, sorted(DIALECT_MODULE_NAMES))
        if dialect:
            raise UsageError(f"There is no dialect {dialect!r}.", way_out)
        raise UsageError("A connection needs dialect=, naming its SQL.", way_out)
    has_arrow_types = dialect != "sqlite" and hasattr(connection, "adbc_connection")
    knows_types = dialect in NAME_THEIR_TYPES or has_arrow_types
    return Database(
        "the database",
        dialect,
        lambda: connection,
        borrowed=True,
        knows_types=knows_types,
    )
