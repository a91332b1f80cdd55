"""A column as small integer codes and the distinct values that they stand for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Integers
from evenhand.tables.numbers import as_shown
from evenhand.threads import in_halves, over_rows

_PROBE_ROWS = 512
_SLOTS = 1 << 14
_CHUNK_ROWS = 1 << 15


class Factor(NamedTuple):
    codes: Integers
    values: Sequence[Any]
    declared_order: Sequence[str] = ()


def chunks(stop: int, start: int = 0) -> list[slice]:
    """Stretches of rows whose temporary arrays stay in the processor's cache."""
    firsts = range(start, stop, _CHUNK_ROWS)
    return [slice(first, min(first + _CHUNK_ROWS, stop)) for first in firsts]


def translate(codes: Integers, new_codes: Sequence[int]) -> Integers:
    """Replace each code by its new one.

    The result has the least type that holds them, since long passes are bound by memory.
    """
    table = np.array(new_codes, dtype=np.min_scalar_type(max(new_codes, default=0)))
    if np.array_equal(table, np.arange(len(table))):
        return codes.astype(table.dtype, copy=False)
    translated = np.empty(len(codes), table.dtype)

    def fill(half: slice) -> None:
        for rows in chunks(half.stop, half.start):
            translated[rows] = table.take(codes[rows])

    in_halves(fill, len(codes))
    return translated


def group_rows(group_of_row: Integers, groups: int) -> list[Integers]:
    """The rows of each group, in order. A row of group -1 is in none."""
    order: Integers = np.argsort(group_of_row, kind="stable")
    return np.split(order, np.searchsorted(group_of_row[order], np.arange(groups)))[1:]


def first_alike(frame: pl.DataFrame) -> Integers:
    """For each row, the first with the same values. No column may be named `row`."""
    first = pl.col("row").first().over(frame.columns)
    return frame.with_row_index("row").select(first).to_series().to_numpy()


def factorize(column: pl.Series) -> Factor:
    if column.dtype == pl.Float32:
        codes, values = _by_hash(column)
        return Factor(codes, as_shown(pl.Series(values, dtype=pl.Float32)).to_list())
    declared = column.dtype.categories.to_list() if isinstance(column.dtype, pl.Enum) else ()
    codes, values = _by_offset(column) or _by_hash(column)
    return Factor(codes, values, declared)


def _by_offset(column: pl.Series) -> tuple[Integers, list[Any]] | None:
    """Whole numbers in a narrow range are nearly their own codes."""
    fits_numpy = column.dtype.is_integer() and column.dtype != pl.Int128
    if not fits_numpy or column.is_empty() or column.has_nulls():
        return None
    numbers = column.to_numpy()
    least = numbers.min()
    span = int(numbers.max()) - int(least) + 1
    if span > 127:
        return None
    offsets = (numbers - least).astype(np.uint8)
    present = np.arange(span) if span <= 2 else np.flatnonzero(np.bincount(offsets))
    codes: Integers = offsets
    if len(present) < span:
        codes = translate(offsets, np.searchsorted(present, range(span)).tolist())
    return codes, [int(least) + offset for offset in present.tolist()]


def _by_hash(column: pl.Series) -> tuple[Integers, list[Any]]:
    """Code a column by its 64-bit hashes, several times faster than by its strings.

    A probe of the rows finds the common values, and a direct table codes those. Only the rest are
    sorted.
    """
    hashes = column.hash().to_numpy().view(np.int64)
    stride = max(1, len(hashes) // _PROBE_ROWS)
    common, first_rows = np.unique(hashes[::stride], return_index=True)
    first_rows *= stride
    table = np.zeros(_SLOTS, dtype=np.intp)
    table[common & (_SLOTS - 1)] = np.arange(len(common))
    codes: Integers = np.empty(len(hashes), dtype=np.uint16)
    wrong = np.empty(len(hashes), dtype=bool)
    for rows in chunks(len(hashes)):
        guess = table.take(hashes[rows] & (_SLOTS - 1), mode="wrap")
        codes[rows] = guess
        wrong[rows] = common.take(guess, mode="wrap") != hashes[rows]
    if len(missed := np.flatnonzero(wrong)):
        found, rare_rows, rare_codes = np.unique(
            hashes[missed],
            return_index=True,
            return_inverse=True,
        )
        # A common value that lost its slot to another keeps the code that it has.
        places = np.searchsorted(common, found).clip(max=len(common) - 1)
        new = common[places] != found
        places[new] = len(common) + np.arange(new.sum())
        codes = codes.astype(np.intp)
        codes[missed] = places[rare_codes]
        first_rows = np.concatenate([first_rows, missed[rare_rows[new]]])
    # Taking a few values one by one is quicker than starting a polars query.
    if len(first_rows) < 50:
        return codes, [column.item(row) for row in first_rows.tolist()]
    return codes, column.gather(first_rows).to_list()


def factorize_all(columns: Sequence[pl.Series]) -> list[Factor]:
    return over_rows(factorize, columns, max(map(len, columns), default=0))
