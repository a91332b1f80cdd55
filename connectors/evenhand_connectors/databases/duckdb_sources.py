"""DuckDB databases: files, which open read-only, and a caller's own connection or relation."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evenhand.connector import Batches
from evenhand.plugin import DataError, Dataset, Destination, Source, Table, UsageError
from evenhand.toolkit import listing, suggest
from evenhand_connectors.databases.connections import Database, sql_table, starts_with
from evenhand_connectors.embedded import DuckDBExecutor, configuration

if TYPE_CHECKING:
    from evenhand_connectors.databases.lineage import Lineage

_VIEW = "evenhand_relation"  # What queries call a caller's relation.


class DuckDBConnector:
    def open(self, source: Source) -> Table | None:
        if (executor := _executor(source)) is None:
            return None
        if _is_relation(source):
            source.require_whole(f"{executor.name} is a relation")
            view = Source(source.location, _VIEW, where=source.where)
            return sql_table(view, executor, executor.name)
        return _database_table(source, executor)

    def tables_read(self, source: Source) -> set[object] | None:
        found = _lineage(source)
        return found and found.tables

    def files_read(self, source: Source) -> Sequence[str]:
        found = _lineage(source)
        return found.files if found else []

    def write(self, rows: Dataset | Batches, destination: Destination) -> bool:
        path = destination.path
        location = destination.location
        is_file = path is not None and (_is_duckdb_file(path) or path.suffix.lower() == ".duckdb")
        if not (is_file or type(location).__name__ == "DuckDBPyConnection"):
            return False
        import duckdb

        from evenhand_connectors.databases.table_writing import write_table

        def connect() -> Any:
            return duckdb.connect(path, config=configuration()) if path else location

        database = Database(str(path or "the database"), "duckdb", connect, borrowed=not path)
        write_table(database, rows, destination)
        return True

    write_batches = write


def _executor(source: Source) -> DuckDBExecutor | None:
    location: Any = source.location
    if (path := source.path) is not None:
        if not _is_duckdb_file(path):
            return None
        return DuckDBExecutor(str(path), lambda sql: _run_in_file(path, sql))
    name = f"the {source.role}"
    if _is_relation(source):
        return DuckDBExecutor(name, lambda sql: contextlib.nullcontext(location.query(_VIEW, sql)))
    if _is_duckdb_object(source, "DuckDBPyConnection"):
        return DuckDBExecutor(name, lambda sql: contextlib.nullcontext(location.sql(sql)))
    return None


def _is_duckdb_file(path: Path) -> bool:
    return starts_with(path, b"DUCK", offset=8)


def _is_duckdb_object(source: Source, kind: str) -> bool:
    # Whoever holds one of these objects has imported duckdb.
    duckdb = sys.modules.get("duckdb")
    return duckdb is not None and isinstance(source.location, getattr(duckdb, kind))


def _is_relation(source: Source) -> bool:
    return _is_duckdb_object(source, "DuckDBPyRelation")


def _lineage(source: Source) -> Lineage | None:
    executor = _executor(source)
    if _is_relation(source):
        relation: Any = source.location
        # The view that stands for it has no SQL in the catalog.
        source = Source(relation, query=relation.sql_query(), where=source.where)
    if executor is None or not (source.table or source.query):
        return None
    from evenhand_connectors.databases.lineage import lineage

    return lineage(source, executor)


@contextlib.contextmanager
def _run_in_file(path: Path, sql: str) -> Iterator[Any]:
    """Attached for one query, so that a fit never holds the file's lock."""
    import duckdb
    from sqlglot import exp

    with duckdb.connect(config=configuration()) as connection:
        quoted = exp.Literal.string(str(path)).sql("duckdb")
        connection.sql(f"ATTACH {quoted} AS attached (READ_ONLY)")
        connection.sql("USE attached")
        yield connection.sql(sql)


def _database_table(source: Source, executor: DuckDBExecutor) -> Table:
    if source.query:
        return sql_table(source, executor, f"the query on {executor.name}")
    tables = executor.fetch("SELECT table_name FROM information_schema.tables ORDER BY 1")
    listed = tables.to_series().to_list()
    if source.table is None:
        raise UsageError(
            f"No table of {executor.name} was named.",
            f"{source.how_to_name_table} Its tables are: {listing(listed, 20)}.",
        )
    if source.table.rpartition(".")[2].casefold() not in map(str.casefold, listed):
        raise DataError(
            f"There is no table {source.table!r} in {executor.name}.",
            suggest(source.table, listed),
        )
    return sql_table(source, executor, source.table)
