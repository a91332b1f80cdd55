"""The error of targets that were counted in a large frame's subsample."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from evenhand.plugin import Floats
from evenhand.toolkit import Excerpt, Targets
from evenhand_plugins.calibration.constraints import AddedColumns


@dataclass(frozen=True)
class DrawnTargets:
    """The calibration's last `width` columns, for rows of an excerpt that stand for `size` units.

    `times` multiplies them by coefficients. The column of an exact target is 0.
    """

    excerpt: Excerpt
    size: float
    width: int
    times: Callable[[Floats], Floats]
    columns: Callable[[], Iterable[Floats]]

    def deviations(self, coefficients: Floats) -> Floats:
        """Those of the subsample's total of the fitted values."""
        fitted = self.times(coefficients[len(coefficients) - self.width :])
        return self.excerpt.deviations(fitted, self.size)

    def of_each_target(self) -> Iterable[Floats]:
        return (self.excerpt.deviations(column, self.size) for column in self.columns())


def drawn_targets(targets: Targets, added: AddedColumns | None, width: int) -> DrawnTargets | None:
    """They are either the added columns or some of the margins."""
    problem = targets.problem
    if added and (excerpt := added.excerpt):
        own = added.for_rows(excerpt.rows)
        rows = np.arange(len(excerpt.rows))
        return DrawnTargets(excerpt, problem.total, own.width, own.times, lambda: own.at(rows).T)
    if targets.subsample is None:
        return None
    excerpt = problem.population.memo.get(Excerpt, targets.subsample.excerpt)
    # The excerpt has rows of any levels that the weights leave out, too.
    size = problem.total / problem.covered
    matrix = _indicators(targets, excerpt, width)
    return DrawnTargets(
        excerpt, size, width, matrix.dot, lambda: (column.toarray() for column in matrix.T)
    )


def _indicators(targets: Targets, excerpt: Excerpt, width: int) -> Any:
    from scipy import sparse

    rows = []
    columns = []
    start = 0
    for margin in targets.margins:
        if margin.penalty:
            cells = margin.cells.locate(excerpt.rows)
            rows.append(np.flatnonzero(cells >= 0))
            columns.append(start + cells[cells >= 0])
        start += len(margin.cells)
    places = (np.concatenate(rows), np.concatenate(columns))
    return sparse.csc_array((np.ones(len(places[0])), places), shape=(len(excerpt.rows), width))
