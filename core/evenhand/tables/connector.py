"""Where tables are, and the connectors that open and write them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable
from urllib.parse import unquote

import polars as pl

from evenhand.errors import UsageError
from evenhand.tables.batches import Batches
from evenhand.tables.dataset import Dataset
from evenhand.tables.table import Table
from evenhand.usage import usage


@dataclass(frozen=True)
class Source:
    """Where a table is: a path, URL, frame or connection, and which rows of which table there."""

    location: object = field(repr=False)
    table: str | None = None
    query: str | None = None
    where: str | None = None
    role: str = "table"  # What messages call a source that has no name.
    dialect: str | None = None  # sqlglot's name for an open connection's SQL.
    encoding: str | None = None  # Of text that is not UTF-8.
    header_rows: int | None = None  # Of text or a sheet, where the user has said.

    @property
    def how_to_name_table(self) -> str:
        table = f"{self.role}_table"
        if self.role in ("sample", "population"):
            return f"Add {usage(table)}, or for a database {usage(f'{self.role}_query')}."
        if self.role == "margins":
            return f"Add {usage(table)}."
        return f"Add {usage('options', {table: 'NAME'})}."

    @property
    def url(self) -> str | None:
        return self.location if isinstance(self.location, str) and "://" in self.location else None

    @property
    def path(self) -> Path | None:
        if self.url or not isinstance(self.location, str | os.PathLike):
            return None
        return Path(self.location).expanduser()

    @property
    def scheme(self) -> str:
        """A URL's, without the driver that SQLAlchemy's spelling adds."""
        return re.split(r"[+:]", self.url or "")[0].lower()

    @property
    def file(self) -> Path | None:
        """The path, or the file that a URL names."""
        if self.url and self.scheme == "sqlite":
            return Path(unquote(self.url.partition("://")[2].removeprefix("/"))).expanduser()
        return self.path

    @property
    def pattern(self) -> str | None:
        """The glob of its Parquet files, where the path is a folder or a glob."""
        if (path := self.path) is None:
            return None
        literal = glob.escape(str(path))
        if path.is_dir():
            return str(Path(literal, "**", "*.parquet"))
        is_glob = literal != str(path) and not path.exists()
        return str(path) if is_glob else None

    def require_whole(self, what: str) -> None:
        if self.table or self.query:
            raise UsageError(f"Only a database has tables and queries, and {what}.")


@dataclass(frozen=True)
class Destination(Source):
    """Where to write.

    A database's table that exists already gains the `columns`, its rows matched by `key`. Only
    `replace` lets those columns, or without a key the whole table, be overwritten.
    """

    key: str | None = None
    columns: tuple[str, ...] = ()
    replace: bool = False
    # Of replicates: a second table, NAME_scales.
    scales: pl.DataFrame | None = field(default=None, repr=False)

    @classmethod
    def of(cls, given: object) -> Destination:
        return given if isinstance(given, Destination) else cls(given)


def mentions(sql: str | None, name: str) -> bool:
    """Whether the name stands in it as a whole word, in any case."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", sql or "", re.IGNORECASE))


def holds_scales(columns: Iterable[str]) -> bool:
    """Whether these are the columns of the table that lists written replicates and their scales."""
    return {"column", "scale"} <= set(columns)


def is_weight_column(column: str, weight_name: str) -> bool:
    """Whether it holds the weights of that name, or one of their replicates."""
    return bool(re.fullmatch(rf"{re.escape(weight_name)}(_r[0-9]+)?", column))


class Connector(Protocol):
    """Opens and writes the sources that it knows, and passes on the others."""

    def open(self, source: Source) -> Table | None: ...

    def write(self, rows: Dataset, destination: Destination) -> bool:
        """Write the rows whole or not at all.

        False where the destination is not this connector's.
        """


@runtime_checkable
class Tracer(Protocol):
    """A connector that says what lies behind a view or a query, so that no result overwrites it."""

    def tables_read(self, source: Source) -> set[object] | None:
        """An identity for each table, equal by any route to it.

        None where the connector cannot tell.
        """

    def files_read(self, source: Source) -> Sequence[str]:
        """The paths and globs that its SQL reads."""


@runtime_checkable
class BatchWriter(Protocol):
    """A connector that writes a result without holding all its rows."""

    def write_batches(self, batches: Batches, destination: Destination, /) -> bool:
        """As `write`. Where it is False, `write` is asked with the rows in memory."""


class NewColumns(Protocol):
    """Works out columns from those of a batch that it `reads`, to follow those that it `keeps`."""

    @property
    def reads(self) -> Sequence[str]: ...

    @property
    def keeps(self) -> Sequence[str]: ...

    @property
    def schema(self) -> pl.Schema: ...

    @property
    def copies(self) -> int:
        """How many rows it gives for each, one after another."""

    @property
    def stays_behind(self) -> tuple[type, ...]:
        """The types that it holds and never uses, which are to be left out when it is pickled."""

    def __call__(self, frame: pl.DataFrame) -> pl.DataFrame: ...


class Distributed(Protocol):
    """Rows with new columns that an engine's own workers are yet to work out."""

    @property
    def frame(self) -> object:
        """In the engine's own type."""

    def batches(self) -> Iterator[pl.DataFrame]: ...

    def write(self, destination: Destination) -> bool:
        """False where the destination is not in that engine."""


@runtime_checkable
class Distributor(Protocol):
    """A connector whose engine can run Python where the rows lie."""

    def distributed(self, source: Source, new: NewColumns) -> Distributed | None: ...
