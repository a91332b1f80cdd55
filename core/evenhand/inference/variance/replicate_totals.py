"""Totals of several columns by cell under every replicate, in one pass over the weights."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from evenhand.arrays import Floats, Integers

_ROWS_PER_CELL = 256  # In a stretch of rows, so that each product of matrices is worth its call.
_LEAST_ROWS = 8_192
_MOST_WEIGHTS = 2_000_000  # That are sorted at once.


def replicate_totals(
    replicates: Sequence[Floats],
    columns: Sequence[Floats],
    cell_of_row: Integers,
    cells: int,
) -> Floats:
    """As columns x replicates x cells.

    Once a stretch of rows is sorted by cell, each cell's totals are one product of matrices.
    """
    rows = len(cell_of_row)
    length = min(max(_LEAST_ROWS, cells * _ROWS_PER_CELL), rows)
    at_once = min(max(_MOST_WEIGHTS // length, 1), len(replicates))
    codes = cell_of_row.astype(np.min_scalar_type(cells))

    def of_stretches(starts: range) -> Floats:
        totals = np.zeros((cells, len(replicates), len(columns)))
        values = np.empty((len(columns), length))
        weights = np.empty((at_once, length))
        for start in starts:
            stretch = slice(start, start + length)
            order = np.argsort(codes[stretch], kind="stable")
            edges = np.searchsorted(codes[stretch][order], np.arange(cells + 1)).tolist()
            _gather(columns, stretch, order, values)
            for first in range(0, len(replicates), at_once):
                some = replicates[first : first + at_once]
                _gather(some, stretch, order, weights)
                for cell, own in enumerate(totals[:, first : first + at_once]):
                    inside = slice(edges[cell], edges[cell + 1])
                    own += weights[: len(some), inside] @ values[:, inside].T
        return totals

    starts = range(0, rows, length)
    # Two shares whatever the machine, so that sums are rounded alike everywhere.
    shares = [starts[::2], starts[1::2]] if len(starts) > 2 else [starts]
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return np.asarray(np.sum(list(pool.map(of_stretches, shares)), axis=0).T)


def _gather(arrays: Sequence[Floats], stretch: slice, order: Integers, out: Floats) -> None:
    for array, own in zip(arrays, out, strict=False):
        array[stretch].take(order, out=own[: len(order)], mode="wrap")
