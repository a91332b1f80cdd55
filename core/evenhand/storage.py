"""Hands sources and destinations to the connector that knows them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

from evenhand.data.dataset import Dataset
from evenhand.data.tables import Connector, Source, Table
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
            "Give a CSV, Parquet, Excel, SPSS, Stata, SAS or DuckDB file, or a polars, pandas or Arrow table.",
        )

    def write(self, rows: Dataset, destination: Source, inputs: Sequence[Source], key: str | None = None) -> None:
        if destination.table is None:
            require_no_input(destination.path, inputs)
        if not any(connector.write(rows, destination, key) for connector in reversed(self.connectors)):
            way_out = "Name a .csv, .tsv, .json, .parquet, .xlsx, .sav or .dta file."
            raise UsageError(f"No connector writes {_describe(destination)}.", way_out)


def require_no_input(path: Path | None, inputs: Sequence[Source]) -> None:
    read = [source.path for source in inputs if source.path and source.path.exists()]
    if path and path.exists() and any(map(path.samefile, read)):
        raise UsageError(f"{path} is an input, and would be overwritten.", "Write to another file.")


def _describe(source: Source) -> str:
    if isinstance(source.location, str) and "://" in source.location:
        # The rest of a URL may hold a password.
        return f"{source.location.partition('://')[0]}:// addresses"
    return str(source.path or f"a {type(source.location).__name__}")
