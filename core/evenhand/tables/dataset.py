"""Rows in memory, and how their columns are found and read."""

import functools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import IO, NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Flags, Floats
from evenhand.errors import DataError, listing, name_rows, suggest
from evenhand.tables.factors import factorize
from evenhand.tables.labels import Codebook, Labels, decode
from evenhand.tables.levels import levels_of
from evenhand.tables.numbers import (
    LEADING_ZERO,
    DecimalMark,
    as_shown,
    could_be_ticks,
    dwarfs_decimals,
    is_missing,
    marks_that_read,
    parse_numbers,
    whole_if_possible,
)
from evenhand.tables.table import Table, TextFormat
from evenhand.tables.times import spell_times


@functools.lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def matching_name(name: str, names: Collection[str]) -> str | None:
    """The name as typed, or else the only one that differs from it by case and spacing alone."""
    if name in names:
        return name
    alike = [other for other in names if name_key(other) == name_key(name)]
    return alike[0] if len(alike) == 1 else None


def find_column(name: str, columns: Collection[str], owner: str) -> str:
    found = matching_name(name, columns)
    if found is not None:
        return found
    repeats = [column for column in columns if _without_number(column) == name_key(name)]
    if len(repeats) > 1:
        message = f"{owner} has {len(repeats)} columns named {name!r}."
        raise DataError(message, f"Name one of {listing(map(repr, repeats))}.", variable=name)
    message = f"There is no column {name!r} in {owner}."
    raise DataError(message, suggest(name, columns), variable=name)


def _without_number(name: str) -> str:
    """Repeated names are read with a number after them."""
    return name_key(re.sub(r" \[[0-9]+\]$", "", name))


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


class Selection(NamedTuple):
    """The rows that were `kept` of a `whole` table."""

    whole: Dataset
    kept: Flags


@dataclass(frozen=True)
class Dataset:
    """A table as it was read, or one batch of it with `offset` rows before it.

    Columns with `labels` are decoded when asked for, except that those `by_code` keep their
    numbers, and missing codes that `recodes` name are left for those to act on. `defined` columns
    were computed, and have types of their own even where the file's are all text.
    """

    frame: pl.DataFrame
    name: str
    text_format: TextFormat | None = None
    offset: int = 0
    labels: Mapping[str, Labels] = field(default_factory=dict)
    by_code: Collection[str] = ()
    recodes: Mapping[str, Mapping[object, object]] = field(default_factory=dict)
    defined: tuple[str, ...] = ()
    selection: Selection | None = field(default=None, repr=False)
    _decoded: dict[str, tuple[pl.Series, Codebook]] = field(
        default_factory=dict,
        init=False,
        repr=False,
    )

    @classmethod
    def read(cls, table: Table, by_code: Collection[str] = ()) -> Dataset:
        return cls(
            table.read(),
            table.name,
            table.text_format,
            labels=table.labels,
            by_code=by_code,
        )

    def for_recodes(self, recodes: Mapping[str, Mapping[object, object]]) -> Dataset:
        return replace(self, recodes=recodes) if recodes and self.labels else self

    def keeping(self, kept: Flags, whole: Dataset) -> Dataset:
        """Some rows, which messages still number as in the `whole`."""
        return replace(self, frame=self.frame.filter(kept), selection=Selection(whole, kept))

    def name_rows(self, flagged: Flags) -> str:
        """As the user's own table numbers them."""
        if self.selection is not None:
            positions = np.flatnonzero(self.selection.kept)[np.flatnonzero(flagged)]
            flagged = np.bincount(positions) > 0
        return name_rows(flagged, self.offset)

    def with_defined(self, name: str, values: pl.Series) -> Dataset:
        frame = self.frame.hstack([values.alias(name)])
        return replace(self, frame=frame, defined=(*self.defined, name))

    def is_defined(self, name: str) -> bool:
        return bool(self.defined) and self.find(name) in self.defined

    def _format_of(self, name: str) -> TextFormat | None:
        return None if self.is_defined(name) else self.text_format

    def codebook(self, name: str) -> Codebook:
        column = matching_name(name, self._names) if self.labels else None
        return self._decode(column)[1] if column and column in self.labels else Codebook()

    def decoded(self) -> pl.DataFrame:
        """For formats that have no place for labels."""
        return self.frame.with_columns(
            self.column(name).alias(name) for name in self.labels if name in self._names
        )

    @property
    def header(self) -> list[str]:
        """The columns' names as their file spells them, which may be repeated or empty."""
        spellings = dict(self.text_format.spellings if self.text_format else ())
        return [spellings.get(name, name) for name in self.frame.columns]

    def write_csv(
        self,
        file: IO[bytes],
        separator: str = ",",
        *,
        decimal_comma: bool = False,
    ) -> None:
        header = pl.DataFrame([[name or None for name in self.header]], orient="row")
        header.write_csv(file, separator=separator, include_header=False)
        spell_times(self.decoded()).write_csv(
            file,
            separator=separator,
            include_header=False,
            decimal_comma=decimal_comma,
        )

    def _decode(self, column: str) -> tuple[pl.Series, Codebook]:
        if column not in self._decoded:
            as_numbers = any(matching_name(name, self._names) == column for name in self.by_code)
            raw = self.frame.get_column(column).alias("")
            rules = [
                own
                for name, own in self.recodes.items()
                if matching_name(name, self._names) == column
            ]
            recoded = [old for own in rules for old in own]
            self._decoded[column] = decode(
                raw,
                self.labels[column],
                as_numbers=as_numbers,
                recoded=recoded,
            )
        return self._decoded[column]

    @functools.cached_property
    def _names(self) -> Collection[str]:
        return dict.fromkeys(self.frame.columns)

    def find(self, name: str) -> str:
        return find_column(name, self._names, self.name)

    def column(self, name: str) -> pl.Series:
        found = self.find(name)
        if found in self.labels:
            column, _ = self._decode(found)
        else:
            # Nameless, because polars reads a name such as ^a$ as a pattern.
            column = self.frame.get_column(found).alias("")
        if isinstance(column.dtype, pl.List | pl.Array | pl.Struct | pl.Object):
            raise DataError(
                f"{name} in {self.name} holds {column.dtype}, not single values.",
                variable=name,
            )
        return column

    def recoded(self, name: str, rules: Mapping[object, object] | None) -> Dataset:
        """One column after the user's recodes, as text that may stand for numbers."""
        if not rules:
            return self
        codes, values, _ = factorize(self.column(name))
        text_format = self._format_of(name) or TextFormat()
        levels = pl.Series(levels_of(values, rules), dtype=pl.String)
        frame = levels.gather(codes).to_frame(name)
        return Dataset(frame, self.name, text_format, self.offset, selection=self.selection)

    def with_recoded(self, name: str, rules: Mapping[object, object] | None) -> Dataset:
        """The whole table, with that column recoded."""
        return self.with_column(name, self.recoded(name, rules).column(name)) if rules else self

    def with_column(self, name: str, values: pl.Series) -> Dataset:
        found = self.find(name)
        labels = {other: own for other, own in self.labels.items() if other != found}
        return replace(self, frame=self.frame.with_columns(values.alias(found)), labels=labels)

    def holds_numbers(self, name: str) -> bool:
        """Whether a column is numeric. Text from a typed source, and codes like 04, are not."""
        column = self.column(name)
        text_format = self._format_of(name)
        if column.dtype != pl.String or text_format is None:
            return column.dtype.is_numeric()
        if not marks_that_read(column.head(100)):
            return False
        distinct = column.unique()
        if text_format.decimal != "," and could_be_ticks(distinct):
            return False
        return bool(marks_that_read(distinct)) and not distinct.str.contains(LEADING_ZERO).any()

    def decimal_mark(self, name: str) -> DecimalMark:
        """The mark that a text column's numbers use.

        Raises where it holds other text or could be either.
        """
        texts = self.column(name).cast(pl.String)
        distinct = texts.unique(maintain_order=True)
        text_format = self._format_of(name)
        usual = text_format.decimal if text_format else "."
        marks = marks_that_read(distinct)
        if not marks:
            mark = usual or "."
            wrong = ~(is_missing(texts) | parse_numbers(texts, mark).is_finite().fill_null(False))
            raise DataError(
                f"{name} in {self.name} must hold numbers, but has {texts.filter(wrong)[0]!r} "
                f"({self.name_rows(wrong.to_numpy())}).",
                "Correct or blank those values.",
                variable=name,
            )
        ambiguous = distinct.clear()
        if len(marks) == 2:
            ambiguous = distinct.filter(distinct.str.contains("[0-9][.,][0-9]"))
        if usual in marks:
            may_be_thousands = len(ambiguous) and text_format and dwarfs_decimals(distinct, usual)
            if not may_be_thousands:
                return usual
        if len(ambiguous):
            raise DataError(
                f"{name} in {self.name} has {ambiguous[0]!r}, whose mark may set off decimals or "
                "thousands.",
                "Save the file without thousands separators, or with another number of decimals.",
                variable=name,
            )
        return marks[0]

    def numbers(self, name: str) -> Floats:
        """A column as doubles, NaN where it is blank."""
        column = self.column(name)
        if is_text(column.dtype):
            column = parse_numbers(column.cast(pl.String), self.decimal_mark(name))
        elif column.dtype.is_temporal():
            raise DataError(
                f"{name} in {self.name} holds dates or times, not numbers.",
                variable=name,
            )
        values = as_shown(column).cast(pl.Float64).to_numpy()
        if (infinite := np.isinf(values)).any():
            rows = self.name_rows(infinite)
            raise DataError(
                f"{name} in {self.name} is infinite in {rows}.",
                "Correct it.",
                variable=name,
            )
        return values

    def typed(self, name: str) -> pl.Series:
        """With a text file's numbers as numbers, so that they stay so in another table."""
        column = self.frame.get_column(name)
        if not (column.dtype == pl.String and self.holds_numbers(name)):
            return column
        return whole_if_possible(pl.Series(name, self.numbers(name), nan_to_null=True))

    def weights(self, name: str) -> Floats:
        """A column of weights or counts: never blank, never negative."""
        values = self.numbers(name)
        found = [
            f"{fault} in {self.name_rows(rows)}"
            for fault, rows in (("blank", np.isnan(values)), ("negative", values < 0))
            if rows.any()
        ]
        if found:
            raise DataError(
                f"{name} in {self.name} is {' and '.join(found)}.",
                "Correct those rows; 0 leaves a row out.",
                variable=name,
            )
        return values
