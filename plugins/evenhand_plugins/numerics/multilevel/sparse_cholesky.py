"""L S L' of a sparse symmetric matrix whose pattern is fixed, where S is a diagonal of signs.

A sign is negative for a Lagrange multiplier, which holds some of the other nodes to a sum of zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from evenhand.plugin import Floats, Integers
from evenhand_plugins.numerics.kernels import kernel


class Pattern(NamedTuple):
    """Where L has entries. They are stored by column, and each column starts with its diagonal."""

    starts: Integers
    rows: Integers
    columns: Integers
    # The entries left of the diagonal, listed by row.
    row_starts: Integers
    row_entries: Integers
    signs: Floats

    @classmethod
    def of(cls, links: Any, signs: Floats) -> Pattern:
        below = _filled(links)
        lengths = [len(rows) for rows in below]
        rows = np.concatenate(below)
        columns = np.repeat(np.arange(len(below)), lengths)
        off_diagonal = np.flatnonzero(rows > columns)
        row_entries = off_diagonal[np.argsort(rows[off_diagonal], kind="stable")]
        row_starts = np.searchsorted(rows[row_entries], np.arange(len(below) + 1))
        indices = (np.cumsum([0, *lengths]), rows, columns, row_starts, row_entries)
        # Unsigned, so that the kernels need not look for negative indices.
        return cls._make([*(index.astype(np.uint32) for index in indices), signs])

    def locate(self, first: Integers, second: Integers) -> Integers:
        """The entry that links each pair of nodes."""
        size = np.int64(len(self.signs))
        wanted = np.minimum(first, second) * size + np.maximum(first, second)
        return np.searchsorted(self.columns * size + self.rows, wanted)


def thrifty_ranks(links: Any) -> Integers:
    """Each node's turn in an order of elimination that fills few entries: minimum degree."""
    from scipy import sparse
    from scipy.sparse.linalg import splu

    dominant = links + sparse.diags_array(links.sum(axis=1) + 1.0)
    options = {"SymmetricMode": True}
    factor = splu(dominant.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)
    return np.asarray(factor.perm_c)


def _filled(links: Any) -> list[list[int]]:
    """Each column's rows. A column passes its rows on to the first of them below the diagonal."""
    starts = links.indptr.tolist()
    linked = links.indices.tolist()
    inherited: dict[int, set[int]] = {}
    filled = []
    for node in range(links.shape[0]):
        own = (row for row in linked[starts[node] : starts[node + 1]] if row > node)
        rows = sorted({node, *own, *inherited.pop(node, ())})
        if len(rows) > 1:
            inherited.setdefault(rows[1], set()).update(rows[1:])
        filled.append(rows)
    return filled


@kernel
def decompose(pattern: Pattern, entries: Floats, room: Floats) -> float:
    """Turn the matrix's `entries` into L's, with the diagonal inverted. Returns -log |L|."""
    starts = pattern.starts
    rows = pattern.rows
    height = 0.0
    for node in range(len(pattern.signs)):
        for entry in range(starts[node], starts[node + 1]):
            room[rows[entry]] = entries[entry]
        for place in range(pattern.row_starts[node], pattern.row_starts[node + 1]):
            first = pattern.row_entries[place]
            column = pattern.columns[first]
            factor = entries[first] * pattern.signs[column]
            for entry in range(first, starts[column + 1]):
                room[rows[entry]] -= factor * entries[entry]
        inverse = 1 / math.sqrt(pattern.signs[node] * room[node])
        for entry in range(starts[node], starts[node + 1]):
            entries[entry] = room[rows[entry]] * inverse * pattern.signs[node]
        entries[starts[node]] = inverse
        height += math.log(inverse)
    return height


@kernel
def solve_forward(pattern: Pattern, entries: Floats, sides: Floats, out: Floats) -> None:
    """The inverse of L times `sides`, which is nodes x columns."""
    for node in range(len(out)):
        own = out[node]
        given = sides[node]
        for side in range(len(own)):
            own[side] = given[side]
        for place in range(pattern.row_starts[node], pattern.row_starts[node + 1]):
            entry = pattern.row_entries[place]
            factor = entries[entry]
            earlier = out[pattern.columns[entry]]
            for side in range(len(own)):
                own[side] -= factor * earlier[side]
        inverse = entries[pattern.starts[node]]
        for side in range(len(own)):
            own[side] *= inverse


@kernel
def constrain(pattern: Pattern, entries: Floats, deviates: Floats) -> None:
    """Give each multiplier the deviate that cancels the others' noise in its sum."""
    for node in range(len(deviates)):
        if pattern.signs[node] < 0:
            total = 0.0
            for place in range(pattern.row_starts[node], pattern.row_starts[node + 1]):
                entry = pattern.row_entries[place]
                total += entries[entry] * deviates[pattern.columns[entry]]
            deviates[node] = -total * entries[pattern.starts[node]]


@kernel
def solve_backward(pattern: Pattern, entries: Floats, values: Floats) -> None:
    """Multiply `values` by the inverse of S L'."""
    for node in range(len(values) - 1, -1, -1):
        diagonal = pattern.starts[node]
        total = pattern.signs[node] * values[node]
        for entry in range(diagonal + np.uint32(1), np.uint64(pattern.starts[node + 1])):
            total -= entries[entry] * values[pattern.rows[entry]]
        values[node] = total * entries[diagonal]
