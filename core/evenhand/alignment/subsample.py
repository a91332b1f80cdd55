"""Rows that stand for a large frame: their weights, and the error that drawing them adds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evenhand.alignment.cells import Cells, cross_keys
from evenhand.arrays import Floats, Integers
from evenhand.memo import Memo
from evenhand.spec.variables import Rows, Term

_LEAST_IN_LEVEL = 50  # Rows. Rarer levels are pooled, since raking to them would add noise.
_MOST_SWEEPS = 20
_TOLERANCE = 1e-7
_EXCERPT_ROWS = 5_000
_LEAST_EXCERPT_OF_STRATUM = 30
_EXCERPT_ROWS_PER_LEVEL = 5


@dataclass(frozen=True)
class Subsample:
    """Rows in a random order, whose weights give each stratum its exact size.

    `chances` are those with which they were drawn. Each of `factors` gives their levels in a
    margin whose exact counts the weights meet too.
    """

    rows: Rows
    chances: Floats
    stratum_of_row: Integers
    note: str
    factors: Sequence[Integers] = ()
    _memo: Memo = field(default_factory=Memo, init=False, repr=False, compare=False)

    def cells(self, cross: Term) -> Cells:
        """The weighted count of each cell of these categories that has any rows."""

        def count() -> Cells:
            variables: list[Any] = [self.rows.variables[name] for name in cross]
            keys = cross_keys(variables, [self.rows[name] for name in cross], len(self.rows))
            return Cells.gather(variables, keys, self.rows.weights)

        return self._memo.get(cross, count)

    def excerpt(self) -> Excerpt:
        """Enough rows of each stratum to show how its values vary."""
        counts = np.bincount(self.stratum_of_row)
        most = max(_LEAST_EXCERPT_OF_STRATUM, _EXCERPT_ROWS // len(counts))
        order = np.argsort(self.stratum_of_row, kind="stable")
        ranks = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
        kept = order[ranks < most]
        strata = self.stratum_of_row[kept]
        taken = np.minimum(counts, most)[strata]
        shares = taken / counts[strata]
        rows = self.rows.take(kept)
        factors = []
        levels = 1
        for factor in sorted((factor[kept] for factor in self.factors), key=np.max):
            if _EXCERPT_ROWS_PER_LEVEL * (levels + factor.max()) <= len(kept):
                factors.append(factor)
                levels += int(factor.max())
        freedom = np.maximum(taken - levels, 1)
        scales = np.sqrt((1 - self.chances[kept]) * shares * taken / freedom)
        return Excerpt(rows.weighted(rows.weights / shares), scales, factors)


@dataclass(frozen=True)
class Excerpt:
    """Some of a subsample's rows, weighted to the population."""

    rows: Rows
    scales: Floats
    factors: Sequence[Integers]

    def residuals(self, values: Floats) -> Floats:
        """What the margins leave of a value for each row, by backfitting."""
        weights = self.rows.weights
        left = values.copy()
        for _ in range(_MOST_SWEEPS):
            for factor in self.factors:
                sizes = np.bincount(factor, weights).clip(min=np.finfo(float).tiny)
                left -= (np.bincount(factor, weights * left) / sizes)[factor]
        return left

    def deviations(self, values: Floats, size: float) -> Floats:
        """Their squares add up to at least the variance of a total over this many units."""
        weights = self.rows.weights * (size / self.rows.weights.sum())
        return self.scales * weights * (values - np.average(values, weights=weights))


def raked(
    rows: Rows,
    size: float,
    margins: Sequence[tuple[Cells, Integers]],
) -> tuple[Rows, list[Integers]]:
    """The rows weighted to exact margins, and their levels in those, with the rare ones pooled.

    Each margin comes with the cell of each row. The total of a sum of their effects is then exact.
    """
    weights = rows.weights * (size / rows.weights.sum())
    pooled = [_pooled(cells.counts, cell_of_row) for cells, cell_of_row in margins]
    for _ in range(_MOST_SWEEPS):
        furthest = 0.0
        for counts, factor in pooled:
            ratios = counts / np.bincount(factor, weights)
            weights *= ratios[factor]
            furthest = max(furthest, np.abs(ratios - 1).max())
        if furthest < _TOLERANCE:
            break
    return rows.weighted(weights), [factor for _, factor in pooled]


def _pooled(counts: Floats, cell_of_row: Integers) -> tuple[Floats, Integers]:
    seen = np.bincount(cell_of_row, minlength=len(counts))
    is_rare = seen < _LEAST_IN_LEVEL
    pool = len(counts) if seen[is_rare].sum() >= _LEAST_IN_LEVEL else seen.argmax()
    _, levels = np.unique(np.where(is_rare, pool, np.arange(len(counts))), return_inverse=True)
    return np.bincount(levels, counts).astype(np.float64), levels[cell_of_row]
