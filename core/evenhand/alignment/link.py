"""Finds the respondents in the population's frame by their key."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from evenhand.arrays import Flags, Floats, Integers
from evenhand.errors import DataError, UsageError
from evenhand.population.from_table import TableTabulator, subsampler_of
from evenhand.population.tabulator import Kind, Tabulator
from evenhand.tables.dataset import Dataset, find_column
from evenhand.tables.leading_zeros import has_leading_zeros
from evenhand.usage import usage

_BATCH_KEYS = 1_000_000


class Link:
    def __init__(self, sample: Dataset, key: str) -> None:
        self.key = key
        self._sample = sample
        self._given = sample.column(key)
        self._keys = key_texts(self._given)
        for fault, rows in (
            ("blank", self._keys.is_null()),
            ("repeated", self._keys.is_duplicated()),
        ):
            if rows.any():
                raise DataError(
                    f"The key {key} in {sample.name} is {fault} in "
                    f"{sample.name_rows(rows.to_numpy())}.",
                    f"Give each respondent a key of their own, or leave out {usage('link')}.",
                    variable=key,
                )

    def respondents(self, batch: Dataset) -> Integers:
        """The sample's row for each row of the frame, or -1."""
        keys = batch.column(self.key)
        rows = pl.int_range(len(self._keys), eager=True)
        # Whole numbers match several times faster than their text.
        are_alike = keys.dtype == self._given.dtype and keys.dtype.is_integer()
        theirs = keys if are_alike else key_texts(keys)
        ours = self._given if are_alike else self._keys
        return theirs.replace_strict(ours, rows, default=-1).fill_null(-1).to_numpy()

    def verify(self, tabulator: Tabulator | None, among: Flags) -> None:
        if tabulator is None or tabulator.kind != Kind.FRAME:
            raise UsageError(
                f"{usage('link')} needs a population with one row per unit.",
                "Leave it out.",
            )
        times_found = np.zeros(len(self._keys) + 1)
        for batch, counts in self._candidates(tabulator):
            times_found += np.bincount(self.respondents(batch) + 1, counts, len(times_found))
        for fault, rows in (
            ("is not", among & (times_found[1:] == 0)),
            ("is more than once", times_found[1:] > 1),
        ):
            if rows.any():
                raise DataError(
                    f"The key {self.key} of {self._sample.name_rows(rows)} of {self._sample.name} "
                    f"{fault} in {tabulator.name}.{self._about_zeros(tabulator)}",
                    f"Correct the keys, or leave out {usage('link')}.",
                    variable=self.key,
                )

    def _about_zeros(self, tabulator: Tabulator) -> str:
        theirs = tabulator.first_texts(self.key) if isinstance(tabulator, TableTabulator) else []
        if (in_sample := has_leading_zeros(self._keys)) == has_leading_zeros(theirs):
            return ""
        name = self._sample.name if in_sample else tabulator.name
        return f" Keys have leading zeros in {name}, which the other side may have lost."

    def _candidates(self, tabulator: Tabulator) -> Iterable[tuple[Dataset, Floats]]:
        """Keys of the frame, and their numbers of rows. A large one is sent the sample's keys."""
        if (subsampler := subsampler_of(tabulator)) is None:
            return tabulator.batches([self.key], _BATCH_KEYS)
        table = subsampler.table
        column = find_column(self.key, table.schema, table.name)
        keys, counts = table.find(column, self._keys.to_list()).get_columns()
        found = Dataset(keys.alias(column).to_frame(), table.name, table.text_format)
        return [(found, counts.cast(pl.Float64).to_numpy())] if len(keys) else []


def key_texts(keys: pl.Series) -> pl.Series:
    """One spelling for 7, 7.0 and " 7", whichever types the two sides use."""
    texts = keys.cast(pl.String)
    if keys.dtype.is_integer():
        return texts
    return texts.str.strip_chars().str.strip_suffix(".0").replace("", None)
