"""The matrix X of calibration, used but never built: factors' indicators, then dense columns.

Factors are packed into a few blocks, each with one joint key per row. A product with X then costs
one pass over the rows for each block, and X'WX one for each pair of blocks; the rest happens in
small tables.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from evenhand.plugin import Floats, Integers
from evenhand.toolkit import chunks, in_halves, over_rows
from evenhand_plugins.numerics.gram import Gram, factorise

_MAX_BLOCK_CELLS = 512  # A pair of blocks then has a table that stays in the processor's cache.
# With more blocks and fewer rows than these, one sparse product beats a pass for each pair.
_MANY_BLOCKS = 12
_FEW_ROWS = 20_000
_COLUMNS_AT_ONCE = 64


@dataclass(frozen=True)
class Block:
    """`members` (cells x columns of X) says which levels each cell has.

    None means one level per cell.
    """

    keys: Integers
    cells: int
    columns: Integers
    members: Floats | None

    def spread(self, coefficients: Floats) -> Floats:
        """Each cell's sum of coefficients."""
        own = coefficients[self.columns]
        return own if self.members is None else self.members @ own

    def fold(self, table: Floats) -> Floats:
        """From sums by cell, along the first axis, to sums by level."""
        return table if self.members is None else self.members.T @ table

    @property
    def columns_of_cells(self) -> Integers:
        """As cells x factors."""
        if self.members is None:
            return self.columns[:, None]
        return self.columns[np.nonzero(self.members)[1]].reshape(self.cells, -1)


class _Pair(NamedTuple):
    """Two blocks, by their places, and their crossed cells."""

    one: int
    other: int
    keys: Integers
    cells: int


class DesignMatrix:
    """`factors` are codes below `sizes`, at least one, and `dense` is columns x rows."""

    def __init__(self, factors: Sequence[Integers], sizes: Sequence[int], dense: Floats) -> None:
        self.dense = dense
        self._rows = len(factors[0])
        self.factor_count = len(factors)
        self.levels = sum(sizes)
        self.width = self.levels + len(dense)
        starts = np.cumsum([0, *sizes])
        capacity = min(_MAX_BLOCK_CELLS, math.isqrt(self._rows))
        self.blocks = over_rows(
            lambda group: _block(group, factors, sizes, starts),
            _pack(sizes, capacity),
            self._rows,
        )
        first = self.blocks[0]
        # The columns of a factor that is too large to be held as a square.
        self.lead = first.columns if first.members is None else first.columns[:0]

    def times(self, coefficients: Floats) -> Floats:
        """X b"""
        return self._combine(
            np.add,
            [block.spread(coefficients) for block in self.blocks],
            self._dense(coefficients),
        )

    def exp_times(self, coefficients: Floats) -> Floats:
        """exp(X b), with the exponentials taken in the tables rather than for every row."""
        tables = [block.spread(coefficients) for block in self.blocks]
        # Blocks can trade a constant without changing X b. Keep that from overflowing.
        centres = [table[block.keys[0]] for table, block in zip(tables, self.blocks, strict=True)]
        tables = [
            np.exp(table - centre + np.mean(centres))
            for table, centre in zip(tables, centres, strict=True)
        ]
        dense = self._dense(coefficients)
        return self._combine(np.multiply, tables, None if dense is None else np.exp(dense))

    def totals(self, weights: Floats) -> Floats:
        """X'w"""
        return np.concatenate([self._level_totals(weights), self.dense @ weights])

    def group_totals(self, weights: Floats, groups: Integers, count: int) -> Floats:
        """X'w in each of `count` groups of rows, as groups x width."""
        totals = np.empty((self.width, count))
        for block in self.blocks:
            table = np.bincount(block.keys * count + groups, weights, block.cells * count)
            totals[block.columns] = block.fold(
                table.reshape(block.cells, count).astype(np.float64, copy=False),
            )
        for column, values in enumerate(self.dense, self.levels):
            totals[column] = np.bincount(groups, values * weights, count)
        return totals.T

    def gram(self, weights: Floats, ridge: Floats) -> Gram:
        """X'WX + diag(ridge), ready to solve with."""
        return factorise(self.lead, *self.cross_products_beside(weights, self.lead), ridge)

    @property
    def is_dear_to_factorise(self) -> bool:
        """Whether some hundreds of products with X cost less than a few factorisations of X'WX."""
        entries = self._rows * (self.factor_count + len(self.dense))
        return (self.width - len(self.lead)) ** 3 > 5000 * max(entries, 5000)

    def leverages(self, weights: Floats, gram: Gram) -> Floats:
        """The diagonal of the hat matrix, X (X'WX)^-1 X'W."""
        whitening = gram.whitening()
        forms = 1 / gram.diagonal[self.blocks[0].keys] if len(gram.lead) else np.zeros(len(weights))
        if self._prefers_sparse:
            for start in range(0, whitening.shape[1], _COLUMNS_AT_ONCE):
                some = self._sparse @ whitening[:, start : start + _COLUMNS_AT_ONCE]
                forms += np.einsum("ij,ij->i", some, some)
        else:
            for column in whitening.T:
                forms += self.times(column) ** 2
        return np.asarray(weights * forms)

    def cross_products(self, weights: Floats) -> Floats:
        """X'WX in full."""
        return self.cross_products_beside(weights, np.arange(0))[1]

    def as_sparse(self) -> Any:
        return self._sparse

    def cross_products_beside(self, weights: Floats, lead: Integers) -> tuple[Floats, Floats]:
        """X'WX as the diagonal of the columns `lead`, and all the other columns."""
        rest = np.delete(np.arange(self.width), lead)
        if self._prefers_sparse:
            products = self._sparse.T @ (self._sparse * weights[:, None])
            return products.diagonal()[lead], products.tocsc()[:, rest].toarray(order="C")
        # Rows of the matrix are all of X's columns; its columns leave out the leading factor.
        matrix = np.zeros((self.width, len(rest)))
        place = np.searchsorted(rest, np.arange(self.width))

        def put(rows: Integers, columns: Integers, part: Floats) -> None:
            matrix[rows[:, None], place[columns]] = part
            if rows is not lead:
                matrix[columns[:, None], place[rows]] = part.T

        tables: dict[int, Floats] = {}
        for pair in self._pairs:
            left = self.blocks[pair.one]
            right = self.blocks[pair.other]
            # One at a time, since the pairs are many and their tables may be large.
            (sums,) = _tabulate([pair], weights)
            joint = sums.reshape(left.cells, right.cells)
            tables[pair.one] = joint.sum(axis=1)
            tables[pair.other] = joint.sum(axis=0)
            put(left.columns, right.columns, right.fold(left.fold(joint).T).T)
        tables = tables or dict(enumerate(_tabulate(self.blocks, weights)))
        for index, block in enumerate(self.blocks):
            if block.columns is not lead:
                own = (
                    np.diag(tables[index])
                    if block.members is None
                    else block.fold(block.members * tables[index][:, None])
                )
                put(block.columns, block.columns, own)
        if len(self.dense):
            columns = np.arange(self.levels, self.width)
            weighted = self.dense * weights
            put(columns, columns, weighted @ self.dense.T)
            by_level = np.column_stack([self._level_totals(row) for row in weighted])
            for block in self.blocks:
                put(block.columns, columns, by_level[block.columns])
        return tables[0][: len(lead)], matrix

    @property
    def _prefers_sparse(self) -> bool:
        return len(self.blocks) > _MANY_BLOCKS and self._rows < _FEW_ROWS

    @cached_property
    def _sparse(self) -> Any:
        from scipy import sparse

        columns = np.hstack([block.columns_of_cells[block.keys] for block in self.blocks])
        columns.sort(axis=1)
        starts = np.arange(0, columns.size + 1, self.factor_count)
        levels = sparse.csr_array(
            (np.ones(columns.size), columns.ravel(), starts), (len(columns), self.levels)
        )
        if not len(self.dense):
            return levels
        return sparse.hstack([levels, sparse.csr_array(self.dense.T)], format="csr")

    @cached_property
    def _pairs(self) -> list[_Pair]:
        def crossed(places: tuple[int, int]) -> _Pair:
            left, right = (self.blocks[place] for place in places)
            keys = left.keys * right.cells
            keys += right.keys
            return _Pair(*places, keys, left.cells * right.cells)

        places = itertools.combinations(range(len(self.blocks)), 2)
        return over_rows(crossed, places, self._rows)

    def _level_totals(self, weights: Floats) -> Floats:
        totals = np.empty(self.levels)
        for block, table in zip(self.blocks, _tabulate(self.blocks, weights), strict=True):
            totals[block.columns] = block.fold(table)
        return totals

    def _dense(self, coefficients: Floats) -> Floats | None:
        return coefficients[self.levels :] @ self.dense if len(self.dense) else None

    def _combine(
        self,
        operation: np.ufunc,
        tables: Sequence[Floats],
        dense: Floats | None,
    ) -> Floats:
        parts = list(zip(self.blocks, tables, strict=True))
        result = np.empty(self._rows)

        def fill(half: slice) -> None:
            for rows in chunks(half.stop, half.start):
                own = operation.identity if dense is None else dense[rows]
                for block, table in parts:
                    term = table.take(block.keys[rows], mode="wrap")
                    own = operation(own, term, out=result[rows])

        in_halves(fill, self._rows)
        return result


def _tabulate(tables: Sequence[Block | _Pair], values: Floats) -> list[Floats]:
    """The values' sums by cell, in each table."""

    def of_half(rows: slice) -> list[Floats]:
        return [np.bincount(table.keys[rows], values[rows], table.cells) for table in tables]

    halves = in_halves(of_half, len(values))
    return [np.sum(parts, axis=0, dtype=np.float64) for parts in zip(*halves, strict=True)]


def _pack(sizes: Sequence[int], capacity: int) -> list[list[int]]:
    """The fewest blocks within the capacity that a greedy, balanced packing finds.

    The largest factor is first.
    """

    def cells(group: Sequence[int]) -> int:
        return math.prod(sizes[factor] for factor in group)

    order = sorted(range(len(sizes)), key=lambda factor: -sizes[factor])
    too_large_to_share = sum(size**2 > capacity for size in sizes)
    for count in itertools.count(max(too_large_to_share, 1)):
        groups: list[list[int]] = [[] for _ in range(count)]
        for factor in order:
            smallest = min(groups, key=lambda group: (cells(group), len(group)))
            smallest.append(factor)
        if all(len(group) == 1 or cells(group) <= capacity for group in groups):
            break
    return groups


def _block(
    group: Sequence[int],
    factors: Sequence[Integers],
    sizes: Sequence[int],
    starts: Integers,
) -> Block:
    shape = [sizes[factor] for factor in group]
    columns = np.concatenate([np.arange(starts[factor], starts[factor + 1]) for factor in group])
    if len(group) == 1:
        return Block(factors[group[0]].astype(np.intp), shape[0], columns, None)
    keys = factors[group[0]].astype(np.uint16)
    for factor in group[1:]:
        keys *= sizes[factor]
        np.add(keys, factors[factor], out=keys, casting="unsafe")
    levels = np.unravel_index(np.arange(math.prod(shape)), shape)
    members = np.hstack([np.eye(size)[codes] for size, codes in zip(shape, levels, strict=True)])
    return Block(keys.astype(np.intp), len(members), columns, members)
