"""A design that is known only by the replicate weights that came with the data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from evenhand.arrays import Flags, Floats, Integers
from evenhand.design.design import Design, SumOfSquares
from evenhand.design.replicates import KeepingCells, ReplicateFactors, Scheme
from evenhand.memo import Memo

_ROWS_PER_PROBE = 24  # For each replicate.
_KEY_ROWS = 500
_WEIGHTS_AT_ONCE = 200_000  # They stay in the processor's cache.
_MOST_RANKED = 500  # Past this, the rank is dear and makes no difference to an interval.
_DEPENDENT = 1e-10  # An eigenvalue of the replicates' cosines.


class ImportedFactors(ReplicateFactors):
    """`columns` are the table's own arrays, never copied, of which `rows` are in use, or all."""

    def __init__(
        self,
        columns: Sequence[Floats],
        base: Floats,
        scales: Floats,
        rows: Integers | None = None,
    ) -> None:
        self.scales = scales
        self._columns = columns
        self._base = base
        self._rows = rows
        # A row without weight has none in any replicate.
        self._per_base = np.divide(1, base, out=np.zeros(len(base)), where=base > 0)

    def __len__(self) -> int:
        return len(self._base)

    def take(self, rows: Integers) -> ImportedFactors:
        in_table = rows if self._rows is None else self._rows[rows]
        return ImportedFactors(self._columns, self._base[rows], self.scales, in_table)

    def of_rows(self, replicate: int) -> Floats:
        return self._column(replicate) * self._per_base

    def reweigh(self, weights: Floats, first: int, out: Floats) -> None:
        ratios = weights * self._per_base
        for replicate, row in enumerate(out, first):
            np.multiply(self._column(replicate), ratios, out=row)

    def as_they_are(self, weights: Floats) -> Sequence[Floats] | None:
        is_whole = self._rows is None and np.array_equal(weights, self._base)
        return self._columns if is_whole else None

    def changes_in_totals(self, values: Floats) -> Floats:
        ratios = values * self._per_base
        totals = [self._column(replicate) @ ratios for replicate in range(len(self.scales))]
        return np.asarray(np.array(totals) - self._base @ ratios)

    def blocks(self, rows: Integers) -> Iterator[Floats]:
        """The factors of these rows, a few at a time, as replicates x rows."""
        size = max(_WEIGHTS_AT_ONCE // len(self.scales), 256)
        for start in range(0, len(rows), size):
            some = rows[start : start + size]
            in_table = some if self._rows is None else self._rows[some]
            block = np.array([column.take(in_table) for column in self._columns])
            yield np.multiply(block, self._per_base[some], out=block)

    def _column(self, replicate: int) -> Floats:
        column = self._columns[replicate]
        return column if self._rows is None else column.take(self._rows)


@dataclass(frozen=True)
class ImportedDesign(Design):
    """`known_freedom` is that of the whole design, where its source states it."""

    factors: ImportedFactors
    known_freedom: int | None = None
    is_jackknife: bool = False
    _memo: Memo = field(default_factory=Memo, init=False, repr=False)

    stated = ("replicate weights",)
    is_imported = True

    @cached_property
    def unit_of_row(self) -> Integers:  # type: ignore[override]
        return np.unique(self._patterns(np.arange(len(self.factors))), return_inverse=True)[1]

    @cached_property
    def freedom(self) -> int:
        everyone = np.arange(len(self.factors))
        return self.known_freedom or self._freedom_of(everyone, len(self.factors.scales) - 1)

    def degrees_of_freedom(self, rows: Flags | Integers) -> int:
        members = np.flatnonzero(rows) if rows.dtype == bool else np.asarray(rows, dtype=np.intp)
        # Outcomes share their domains, which a few of the rows are enough to tell apart.
        key = (len(members), _spread(members, _KEY_ROWS).tobytes())
        return self._memo.get(key, lambda: self._freedom_of(members, self.freedom))

    def _freedom_of(self, rows: Integers, most: int) -> int:
        """One less than the rank of these rows' replicate weights, and so 0 in one cluster."""
        replicates = len(self.factors.scales)
        # The first rows usually have the full rank already, or else some from all parts do.
        for probe in (rows[: 3 * replicates // 2], _spread(rows, _ROWS_PER_PROBE * replicates)):
            if len(probe) < len(rows) and self._rank(probe, self._patterns(probe)) > most:
                return most
        is_few = len(rows) * len(self.factors.scales) < _WEIGHTS_AT_ONCE
        rank = self._rank(rows, self._patterns(rows) if is_few else self.unit_of_row[rows])
        return min(max(rank - 1, 0), most)

    def _patterns(self, rows: Integers) -> Integers:
        """A number that is the same for rows that lose most weight in the same replicates.

        Those are one cluster, although rounding and adjustment leave their factors unequal.
        """
        found = [np.zeros(0)]
        for factors in self.factors.blocks(rows):
            least = factors.min(axis=0)
            found.append(self._keys @ (factors < (1 + least) / 2))
        return np.concatenate(found).astype(np.int64)

    @cached_property
    def _keys(self) -> Floats:
        return (
            np.random.default_rng(0)
            .integers(1 << 38, size=len(self.factors.scales))
            .astype(np.float64)
        )

    def _rank(self, rows: Integers, units: Integers) -> int:
        examples = rows[np.unique(units, return_index=True)[1]]
        replicates = len(self.factors.scales)
        smaller = min(len(examples), replicates)
        if not 1 < smaller <= _MOST_RANKED:
            return smaller
        blocks = self.factors.blocks(examples)
        if len(examples) < replicates:
            factors = np.hstack(list(blocks))
            products = factors.T @ factors
        else:
            products = np.zeros((replicates, replicates))
            for factors in blocks:
                products += factors @ factors.T
        return _rank_of_products(products)

    def deviations(self, scores: Floats) -> Floats:
        return np.asarray(np.sqrt(self.factors.scales) * self.factors.changes_in_totals(scores))

    def sums_of_squares(self) -> list[SumOfSquares]:
        together = np.zeros(len(self.factors), dtype=np.intp)
        return [
            SumOfSquares(np.sqrt(scale) * (self.factors.of_rows(replicate) - 1), together, 1)
            for replicate, scale in enumerate(self.factors.scales)
        ]

    def replicates(self, scheme: Scheme) -> ReplicateFactors:
        """Its own, whichever kind is wanted."""
        return self.factors if scheme.cells is None else KeepingCells(self.factors, scheme.cells)

    def require_variance(self) -> None:
        """The replicates were checked when they were read."""

    def take(self, rows: Flags) -> ImportedDesign:
        return replace(self, factors=self.factors.take(np.flatnonzero(rows)))


def _rank_of_products(products: Floats) -> int:
    lengths = np.sqrt(products.diagonal().clip(min=1e-100))
    excess = products / np.outer(lengths, lengths) - _DEPENDENT * np.eye(len(products))
    try:
        # Full rank is usual, and this shows it more cheaply than the eigenvalues.
        return len(np.linalg.cholesky(excess))
    except np.linalg.LinAlgError:
        return int(np.count_nonzero(np.linalg.eigvalsh(excess) > 0))


def _spread(rows: Integers, count: int) -> Integers:
    """At least this many, from all parts."""
    return rows[:: max(1, len(rows) // count)]
