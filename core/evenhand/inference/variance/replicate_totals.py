"""Totals of several columns by cell under every replicate, in one pass over the weights."""

from collections.abc import Sequence

import numpy as np

from evenhand.arrays import Floats, Integers
from evenhand.threads import in_halves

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

    def of_half(half: slice) -> Floats:
        totals = np.zeros((cells, len(replicates), len(columns)))
        values = np.empty((len(columns), length))
        weights = np.empty((at_once, length))
        for start in range(half.start, half.stop, length):
            stretch = slice(start, min(start + length, half.stop))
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

    return np.asarray(np.sum(in_halves(of_half, rows), axis=0).T)


def _gather(arrays: Sequence[Floats], stretch: slice, order: Integers, out: Floats) -> None:
    for array, own in zip(arrays, out, strict=False):
        array[stretch].take(order, out=own[: len(order)], mode="wrap")
