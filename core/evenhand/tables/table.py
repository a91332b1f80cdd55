"""The questions that the core asks of a table, as plain data, and the table that answers them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import polars as pl

from evenhand.arrays import Floats
from evenhand.tables.labels import Labels
from evenhand.tables.numbers import DecimalMark


@dataclass(frozen=True)
class TextFormat:
    """How a file without types is written.

    A sheet has no `separator`, and a file may leave `decimal` open. `spellings` pairs each name
    that had to be made distinct with the file's own, and `notes` say how it was read.
    """

    separator: str = ","
    decimal: DecimalMark | None = "."
    spellings: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Number:
    """A column read as a double, null where it holds none.

    `decimal` is set where the column is text. `recode` pairs old values, numbers or lower-case
    text, with the numbers or nulls that replace them.
    """

    column: str
    decimal: DecimalMark | None = None
    recode: tuple[tuple[float | str, float | None], ...] = ()


@dataclass(frozen=True)
class Band:
    """How many of `edges` are at or below a number: null for a blank, -1 for other text."""

    number: Number
    edges: tuple[float, ...]


@dataclass(frozen=True)
class Measure:
    """The sum over rows of a product of numbers, or the count of rows where it is null or negative.

    The empty product is 1, so `Measure()` counts rows.
    """

    product: tuple[Number, ...] = ()
    of: Literal["sum", "nulls", "negatives"] = "sum"


Key = str | Band


@dataclass(frozen=True)
class Draw:
    """Rows taken independently, each with this `chance`, whatever they hold.

    With `keys` it takes rows only from groups of which that would give fewer than `rows`. Each
    then has the chance that gives that many, or is certain.
    """

    seed: int
    chance: float
    keys: tuple[Key, ...] = ()
    rows: int = 0


class Drawn(NamedTuple):
    """Rows, and the chance that each had."""

    rows: pl.DataFrame
    chances: Floats


class Table(Protocol):
    """A table that stays where it is and answers questions. `name` appears in messages."""

    @property
    def name(self) -> str: ...

    @property
    def schema(self) -> pl.Schema: ...

    @property
    def text_format(self) -> TextFormat | None:
        """Set where every column arrives as text, so that text may stand for numbers."""

    @property
    def labels(self) -> Mapping[str, Labels]:
        """By column. A table that has any is read into memory."""

    def read(
        self,
        columns: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> pl.DataFrame: ...

    def distinct(self, column: str, limit: int) -> int:
        """The number of distinct values among the first `limit` rows."""

    def batches(self, columns: Sequence[str], size: int) -> Iterator[pl.DataFrame]:
        """Every row once, at most `size` at a time."""

    def aggregate(
        self,
        groupings: Sequence[Sequence[Key]],
        measures: Sequence[Measure],
    ) -> list[pl.DataFrame]:
        """For each grouping, one row per group: its keys in order, then the measures in order."""

    def quantiles(
        self,
        number: Number,
        shares: Sequence[float],
        weight: Number | None,
    ) -> list[float | None]:
        """For each share, the least value with at least that share of the weight strictly below it.

        A share of 1 gives the greatest value.
        """


def count_rows(table: Table) -> int:
    return int(table.aggregate([[]], [Measure()])[0].item())


class DrawingTable(Table, Protocol):
    """A table that can give some of its rows. Any other is streamed whole."""

    @property
    def can_draw(self) -> bool: ...

    def draw(self, columns: Sequence[str], draw: Draw) -> Drawn: ...

    def count_groups(self, keys: Sequence[Key]) -> int:
        """How many rows `aggregate` would give for these keys."""

    def find(self, column: str, keys: Sequence[str]) -> pl.DataFrame:
        """Values of the column and their numbers of rows: at least those that these keys spell.

        A key has no spaces around it, and a whole number has no `.0`.
        """
