"""Hands sources and destinations to the connector that knows them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from evenhand.errors import DataError, UsageError
from evenhand.tables.batches import Batches
from evenhand.tables.connector import (
    BatchWriter,
    Connector,
    Destination,
    Distributed,
    Distributor,
    NewColumns,
    Source,
    Tracer,
)
from evenhand.tables.dataset import Dataset
from evenhand.tables.overwriting import require_apart, stored_tables
from evenhand.tables.passwords import without_password
from evenhand.tables.table import Table
from evenhand.usage import usage


class Storage(ABC):
    """Later connectors are asked first, so that a third party can take over a kind of source."""

    connectors: list[Connector]

    @abstractmethod
    def describe_broken(self) -> str: ...

    def open(self, source: Source) -> Table:
        if source.table and source.query:
            raise UsageError("A source has a table or a query, not both.")
        for connector in reversed(self.connectors):
            if (table := connector.open(source)) is not None:
                return table
        raise DataError(
            f"No connector reads {_describe(source)}.{self.describe_broken()}",
            "Give a CSV, Parquet, Excel, SPSS, Stata, SAS or DuckDB file, "
            "a postgresql:// or sqlite:// URL, a frame or a connection.",
        )

    def require_apart(self, destination: Destination, inputs: Sequence[Source]) -> None:
        """Refuse a destination that is an input, or would become part of one."""
        require_apart(destination, inputs, self._tracers)

    def exists(self, source: Source) -> bool:
        """Asked without reading a table, since a failed query spoils the host's transaction."""
        if source.table is None:
            return source.path is not None and source.path.is_file()
        return bool(stored_tables(source, self._tracers))

    @property
    def _tracers(self) -> list[Tracer]:
        return [
            connector for connector in reversed(self.connectors) if isinstance(connector, Tracer)
        ]

    def write(self, rows: Dataset, destination: Destination, inputs: Sequence[Source]) -> None:
        self.require_apart(destination, inputs)
        if not any(connector.write(rows, destination) for connector in reversed(self.connectors)):
            way_out = (
                "Name a .csv, .tsv, .json, .parquet, .xlsx, .sav or .dta file, or a database "
                f"with {usage('output_table')}."
            )
            if destination.table is not None and destination.path is not None:
                way_out = "Only a database has tables. A new one's name ends in .duckdb or .sqlite."
            raise UsageError(f"No connector writes {_describe(destination)}.", way_out)

    def write_batches(
        self, batches: Batches, destination: Destination, inputs: Sequence[Source]
    ) -> None:
        """They are read into memory only for a format that must be written at once."""
        self.require_apart(destination, inputs)
        writers = [own for own in reversed(self.connectors) if isinstance(own, BatchWriter)]
        if not any(writer.write_batches(batches, destination) for writer in writers):
            self.write(batches.whole(), destination, inputs)

    def distributed(self, source: Source, new: NewColumns) -> Distributed | None:
        """None unless the source's engine has workers of its own."""
        for connector in reversed(self.connectors):
            if isinstance(connector, Distributor) and (rows := connector.distributed(source, new)):
                return rows
        return None


def file_path(name: str | os.PathLike[str], what: str) -> Path:
    """For what only a file can hold.

    Later messages give the path in full, so it must have no password.
    """
    shown = without_password(str(name))
    if "://" in shown or shown != str(name):
        raise UsageError(
            f"A {what} is a file, and {shown} is an address.",
            "Give the name of a file.",
        )
    return Path(name).expanduser()


def page_path(name: str | os.PathLike[str]) -> Path:
    """A slip must not turn a file of data into a page."""
    path = file_path(name, "report")
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            f"A report's name ends in .html, and {name} does not.",
            "A browser can print it to PDF.",
        )
    return path


def _describe(source: Source) -> str:
    # The rest of a URL may hold a password.
    if source.url:
        return f"{source.url.partition('://')[0]}:// addresses"
    return without_password(str(source.path or f"a {type(source.location).__name__}"))
