"""Hands sources and destinations to the connector that knows them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from evenhand.data.dataset import Dataset
from evenhand.data.tables import Connector, Destination, Source, Table, mentions
from evenhand.errors import DataError, UsageError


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

    def write(self, rows: Dataset, destination: Destination, inputs: Sequence[Source]) -> None:
        if destination.table is None:
            require_no_input(destination.path, inputs)
        elif destination.replace and destination.key is None and any(_is_same(destination, read) for read in inputs):
            way_out = "Add --id to update it." if destination.columns else "Name another table."
            raise UsageError(f"{destination.table} is an input, and would be replaced.", way_out)
        if not any(connector.write(rows, destination) for connector in reversed(self.connectors)):
            way_out = "Name a .csv, .tsv, .json, .parquet, .xlsx, .sav or .dta file, or a database with --output-table."
            raise UsageError(f"No connector writes {_describe(destination)}.", way_out)


def require_no_input(path: Path | None, inputs: Sequence[Source]) -> None:
    read = [source.file for source in inputs if source.file and source.file.exists()]
    if path and path.exists() and any(map(path.samefile, read)):
        way_out = "Write to another file, or if it is a database add --output-table."
        raise UsageError(f"{path} is an input, and would be overwritten.", way_out)


def page_path(name: str | os.PathLike[str]) -> Path:
    """A slip must not turn a file of data into a page."""
    if (path := Path(name).expanduser()).suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"A report's name ends in .html, and {name} does not.", "A browser can print it to PDF.")
    return path


def _is_same(destination: Source, read: Source) -> bool:
    """Errs towards yes: one table has many spellings, and so has one database."""
    if not mentions(read.table or read.query, str(destination.table).rpartition(".")[2]):
        return False
    return not (destination.file and read.file and destination.file.resolve() != read.file.resolve())


def _describe(source: Source) -> str:
    # The rest of a URL may hold a password.
    if source.url:
        return f"{source.url.partition('://')[0]}:// addresses"
    return str(source.path or f"a {type(source.location).__name__}")
