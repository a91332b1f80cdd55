"""DuckDB databases: files, which open read-only, and a caller's own connection or relation."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evenhand.plugin import DataError, Dataset, Destination, Source, Table, UsageError, listing, suggest
from evenhand_connectors.connections import Database, sql_table, starts_with
from evenhand_connectors.embedded import DuckDBExecutor, configuration


class DuckDBConnector:
    def open(self, source: Source) -> Table | None:
        location: Any = source.location
        if (path := source.path) is not None:
            if not starts_with(path, b"DUCK", 8):
                return None
            return _database_table(source, DuckDBExecutor(str(path), lambda sql: _run_in_file(path, sql)))
        # Whoever holds one of these objects has imported duckdb.
        if (duckdb := sys.modules.get("duckdb")) is None:
            return None
        name = f"the {source.role}"
        if isinstance(location, duckdb.DuckDBPyConnection):
            return _database_table(source, DuckDBExecutor(name, lambda sql: contextlib.nullcontext(location.sql(sql))))
        if isinstance(location, duckdb.DuckDBPyRelation):
            source.require_whole(f"{name} is a relation")
            view = "evenhand_relation"
            executor = DuckDBExecutor(name, lambda sql: contextlib.nullcontext(location.query(view, sql)))
            return sql_table(Source(location, view, where=source.where), executor, name)
        return None

    def write(self, rows: Dataset, destination: Destination) -> bool:
        path, location = destination.path, destination.location
        is_file = path is not None and (starts_with(path, b"DUCK", 8) or path.suffix.lower() == ".duckdb")
        if not (is_file or type(location).__name__ == "DuckDBPyConnection"):
            return False
        import duckdb

        from evenhand_connectors.table_writing import write_table

        def connect() -> Any:
            return duckdb.connect(path, config=configuration()) if path else location

        write_table(Database(str(path or "the database"), "duckdb", connect, borrowed=not path), rows, destination)
        return True


@contextlib.contextmanager
def _run_in_file(path: Path, sql: str) -> Iterator[Any]:
    """Attached for one query, so that a fit never holds the file's lock."""
    import duckdb
    from sqlglot import exp

    with duckdb.connect(config=configuration()) as connection:
        connection.sql(f"ATTACH {exp.Literal.string(str(path)).sql('duckdb')} AS attached (READ_ONLY)")
        connection.sql("USE attached")
        yield connection.sql(sql)


def _database_table(source: Source, executor: DuckDBExecutor) -> Table:
    if source.query:
        return sql_table(source, executor, f"the query on {executor.name}")
    listed = executor.fetch("SELECT table_name FROM information_schema.tables ORDER BY 1").to_series().to_list()
    if source.table is None:
        raise UsageError(
            f"No table of {executor.name} was named.",
            f"{source.how_to_name_table} Its tables are: {listing(listed, 20)}.",
        )
    if source.table.rpartition(".")[2].casefold() not in map(str.casefold, listed):
        raise DataError(f"There is no table {source.table!r} in {executor.name}.", suggest(source.table, listed))
    return sql_table(source, executor, source.table)
