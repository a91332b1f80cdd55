"""A column as small integer codes and the distinct values that they stand for."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from evenhand.arrays import Integers

_PROBE_ROWS = 512
_SLOTS = 1 << 14


class Factor(NamedTuple):
    codes: Integers
    values: Sequence[Any]

    @classmethod
    def of(cls, values: Sequence[Hashable]) -> "Factor":
        positions: dict[Hashable, int] = {}
        codes = [positions.setdefault(value, len(positions)) for value in values]
        return cls(np.array(codes, dtype=np.intp), list(positions))


def narrow(codes: Sequence[int]) -> Integers:
    """Codes in the least type that holds them: passes over many rows are bound by memory."""
    return np.array(codes, dtype=np.min_scalar_type(max(codes, default=0)))


def factorize(column: pl.Series) -> Factor:
    """Code a column by its 64-bit hashes, several times faster than by its strings.

    A probe of the rows finds the common values, and a direct table codes those. Only the rest are sorted.
    """
    hashes = column.hash().to_numpy().view(np.int64)
    stride = max(1, len(hashes) // _PROBE_ROWS)
    common, first_rows = np.unique(hashes[::stride], return_index=True)
    first_rows *= stride
    table = np.zeros(_SLOTS, dtype=np.intp)
    table[common & (_SLOTS - 1)] = np.arange(len(common))
    codes = table.take(hashes & (_SLOTS - 1))
    missed = np.flatnonzero(common.take(codes) != hashes)
    if len(missed):
        found, rare_rows, rare_codes = np.unique(hashes[missed], return_index=True, return_inverse=True)
        # A common value that lost its slot to another keeps the code that it has.
        places = np.searchsorted(common, found).clip(max=len(common) - 1)
        new = common[places] != found
        places[new] = len(common) + np.arange(new.sum())
        codes[missed] = places[rare_codes]
        first_rows = np.concatenate([first_rows, missed[rare_rows[new]]])
    return Factor(codes, column.gather(first_rows).to_list())
